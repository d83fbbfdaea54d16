"""Tell a data set's format, and open it."""

import dataclasses
import errno
import functools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from specnest._base.errors import Path, brief
from specnest._io.place import Place, Refusal, as_path
from specnest._nest.match import near_keys
from specnest.datasets._formats import (
    buffer,
    folder,
    hdf5,
    lerobot,
    minari,
    npz,
    parquet,
    tfds,
    zarr,
)
from specnest.datasets._matching import is_renamed_by
from specnest.datasets._names import is_under, joined
from specnest.datasets._protocol import (
    EXCLUDED,
    DataSet,
    Episode,
    Episodes,
    Format,
    Selection,
    recording,
)
from specnest.datasets._report import Fault, Source

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
# An option, one of its entries, and what tells whether that stands for a leaf.
_Test = tuple[str, str, Callable[[Path, str], bool]]

_FOLDERS: tuple[Format, ...] = (lerobot, minari, tfds, buffer, zarr, folder)
# A zipped Zarr store is a zip file, as an .npz file is, so it is asked first.
_FILES: tuple[Format, ...] = (hdf5, parquet, zarr, npz)
# A file so damaged that its content tells nothing is a fault of the format that its name has.
_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys(hdf5.SUFFIXES, hdf5),
    ".parquet": parquet,
    ".npz": npz,
    ".zip": npz,
}
SPEC_SUFFIXES = (".json", ".pbtxt", ".yaml", ".yml", ".onnx")


def format_of(path: str) -> Format | None:
    place, readers = Place.of(path), tuple[Format, ...]()
    if place.is_folder():
        readers = _FOLDERS
    elif place.is_file():
        readers = _FILES
    try:
        found = next((reader for reader in readers if reader.recognises(place)), None)
    except Refusal:  # as for a Git LFS pointer, and any reader will say the same
        return None if place.suffix in SPEC_SUFFIXES else readers[-1]
    if found is None and not place.exists():  # that is the user's mistake, and no fault of the data
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return found or (_BY_SUFFIX.get(place.suffix) if readers is _FILES else None)


def open_all(
    paths: Paths,
    *,
    episodes: Episodes | None = None,
    exclude: str | Iterable[str] = (),
    rename: Mapping[str, str] | None = None,
) -> list[tuple[str, DataSet]]:
    """Each data set, after its name. An option that would have no effect is an error."""
    selection = Selection(_parse_episodes(episodes), _parse_exclude(exclude))
    opened = [(name, open_data_set(name, selection)) for name in _parse_paths(paths)]
    if not all(isinstance(name, str) for pair in (rename or {}).items() for name in pair):
        raise TypeError(f"rename takes names to names, as strings; got {brief(rename)}")
    tests: list[_Test] = [("exclude", pattern, is_under) for pattern in selection.exclude]
    tests += [("rename", old, is_renamed_by) for old in rename or ()]
    _require_matches([data_set for _, data_set in opened], tests)
    return [(name, _excluding(data_set, selection)) for name, data_set in opened]


def _parse_paths(paths: Any) -> list[str]:
    is_one = isinstance(paths, str | bytes | Mapping) or hasattr(paths, "close")
    is_many = isinstance(paths, Iterator) and not hasattr(paths, "read")
    names = list(paths) if is_many or (isinstance(paths, Iterable) and not is_one) else [paths]
    for name in names:
        if not isinstance(name, str | bytes | os.PathLike) and not hasattr(name, "close"):
            raise TypeError(
                f"expected a path, got {type(name).__name__}; the data comes before the spec"
            )
    if not names:
        raise ValueError("no path was given")
    return list(map(as_path, names))


def _parse_episodes(episodes: Any) -> str | None:
    if episodes is None or isinstance(episodes, str):
        return episodes
    items = list(episodes) if isinstance(episodes, Iterable) else [episodes]
    if not items:
        raise ValueError("episodes is empty, so nothing would be read")
    if not all(isinstance(x, str) or (hasattr(x, "__index__") and x is not True) for x in items):
        raise TypeError(f"episodes takes a pattern or numbers; got {brief(episodes)}")
    return ",".join(x if isinstance(x, str) else str(operator.index(x)) for x in items)


def _parse_exclude(exclude: str | Iterable[str] | None) -> tuple[str, ...]:
    patterns = (exclude,) if isinstance(exclude, str) else tuple(exclude or ())
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise TypeError(f"exclude takes patterns, as strings; got {brief(exclude)}")
    return patterns


def open_data_set(path: str, selection: Selection | None = None) -> DataSet:
    place = Place.of(path)
    if (reader := format_of(path)) is None:
        raise ValueError(
            f"{path}: this directory is no Zarr store, none of LeRobot, Minari, TFDS or allocate, "
            "and holds no HDF5 or .npz files"
            if place.is_folder()
            else f"{path}: not an .npz file, an HDF5 or Parquet file, or a zipped Zarr store"
        )
    faults: list[Fault] = []
    with recording(faults, Source(path)):
        return reader.open_data_set(place, selection or Selection())
    return DataSet(faults=faults)


def _require_matches(data_sets: Sequence[DataSet], tests: list[_Test]) -> None:
    seen: dict[Path, None] = {}
    for paths in _leaf_paths(data_sets) if tests else ():
        new = [path for path in paths if path not in seen]
        seen |= dict.fromkeys(new)
        tests = [test for test in tests if not any(test[2](path, test[1]) for path in new)]
        if not tests:
            return
    if seen:  # or else nothing can be read, and the report will say why
        option, entry, _ = tests[0]
        names = [joined(path) for path in seen]
        near = near_keys(entry, names[:1000])
        hint = f"did you mean {near[0]!r}?" if near else f"they are {brief(tuple(names))}"
        raise ValueError(f"{option}: {brief(entry)} matches none of the data's leaves; {hint}")


def _leaf_paths(data_sets: Sequence[DataSet]) -> Iterator[Iterable[Path]]:
    """Of one episode after another. No values are read."""
    yield from (x.declared.paths for x in data_sets if x.declared is not None)
    for part in (part for data_set in data_sets for part in data_set.parts):
        with recording([], part.source):  # checking it will meet the same fault
            yield from (item.leaves for item in part.read() if isinstance(item, Episode))


def _excluding(data_set: DataSet, selection: Selection) -> DataSet:
    if not selection.exclude:
        return data_set
    parts = [
        part._replace(read=functools.partial(_read_excluding, part.read, selection))
        for part in data_set.parts
    ]
    declared = data_set.declared.paths if data_set.declared is not None else ()
    excluded = {path: EXCLUDED.reason for path in declared if selection.excludes(path)}
    return dataclasses.replace(
        data_set,
        parts=parts,
        conventions=data_set.conventions._replace(exclude=selection.exclude),
        unchecked={**data_set.unchecked, **excluded},
    )


def _read_excluding(
    read: Callable[[], Iterator[Episode | Fault]], selection: Selection
) -> Iterator[Episode | Fault]:
    for item in read():
        if isinstance(item, Episode):
            excluded = dict.fromkeys(filter(selection.excludes, item.leaves), EXCLUDED)
            yield item._replace(leaves={**item.leaves, **excluded})
        elif not (item.path and selection.excludes(item.path)):
            yield item
