"""A folder of HDF5 or .npz files, each of which is an episode or holds some."""

import dataclasses
import functools
import re
from fnmatch import fnmatchcase

from specnest._base.errors import brief
from specnest._io.place import Place
from specnest.datasets._formats import groups, hdf5, npz
from specnest.datasets._protocol import Conventions, DataSet, Misuse, Part, Selection, recording
from specnest.datasets._report import Fault, Source

_FOLDERS_DEEP = 8
_READ = (*hdf5.SUFFIXES, ".npz")
_NOT_READ = (".arrow", ".npy", ".parquet", ".pkl", ".tfrecord", ".zarr", ".zip")


def recognises(place: Place) -> bool:
    return any(place.find(_READ, _FOLDERS_DEEP))


def open_data_set(place: Place, selection: Selection) -> DataSet:
    found = list(place.find(_READ + _NOT_READ, _FOLDERS_DEEP))
    data_set = _open_files(place, [file for file in found if file.suffix in _READ], selection)
    if others := [file.relative for file in found if file.suffix not in _READ]:
        reason = f"{len(others):,} of another format, such as {brief(others[0])}"
        return dataclasses.replace(data_set, unchecked={("files",): reason})
    return data_set


def _open_files(place: Place, files: list[Place], selection: Selection) -> DataSet:
    faults: list[Fault] = []
    if selection.episodes is not None:
        items = [item.strip() for item in selection.episodes.split(",")]
        named = {item: _named(files, item) for item in items}
        if not any(named.values()) and all(file.suffix != ".npz" for file in files):
            return _open_groups(files, selection)
        for item in (item for item, found in named.items() if not found):
            detail = f"no episode matches {brief(item)}; the first is {brief(files[0].relative)}"
            faults.append(Fault.at(Source(place.shown), (), "missing", detail))
        chosen = set().union(*named.values())
        files = [file for file in files if file in chosen]
    are_npz = {file.suffix == ".npz" for file in files}
    if len(are_npz) > 1:
        raise Misuse(
            f"{place.shown}: it has both HDF5 and .npz files; "
            "say which are its episodes, as in episodes='*.npz'"
        )
    if True in are_npz:
        return DataSet(list(map(npz.part_of, files)), faults, conventions=npz.CONVENTIONS)
    read = functools.partial(groups.read_groups, hdf5.open_file, [()])
    parts = [Part(Source(x.shown), x.size(), functools.partial(read, x)) for x in files]
    return DataSet(parts, faults)


def _named(files: list[Place], item: str) -> list[Place]:
    """By a pattern, or by the last number in their names."""
    if ends := re.fullmatch(r"([0-9]{1,18})(?: *- *([0-9]{1,18}))?", item):
        numbers = range(int(ends[1]), int(ends[2] or ends[1]) + 1)
        return [file for file in files if _number_of(file) in numbers]
    return [
        file
        for file in files
        if any(
            name == item or fnmatchcase(name, item)
            for name in (file.relative, file.name, _stem(file.relative), _stem(file.name))
        )
    ]


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _number_of(file: Place) -> int:
    return int([-1, *re.findall("[0-9]{1,18}", _stem(file.relative))][-1])


def _open_groups(files: list[Place], selection: Selection) -> DataSet:
    """Where each file holds many episodes, as in robomimic."""
    parts, faults, conventions = list[Part](), list[Fault](), Conventions()
    for file in files:
        with recording(faults, Source(file.shown)):
            data_set = hdf5.open_data_set(file, selection)
            parts += data_set.parts
            faults += data_set.faults
            conventions = data_set.conventions
    return DataSet(parts, faults, conventions=conventions)
