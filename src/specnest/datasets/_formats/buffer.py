"""The folders that `allocate` makes."""

import functools
from collections.abc import Iterator

from specnest._arrays.lazy.base import LazyArray, SlicedArray
from specnest._base.errors import Path
from specnest._io.buffers.folder import SPEC, leaf_name
from specnest._io.files import load
from specnest._io.place import Place, Remote
from specnest._ops.allocate import allocate
from specnest._plan.frozen import plan_of
from specnest._plan.plan import Plan
from specnest._plan.walker import gather
from specnest.datasets._formats.npz import NpyArray
from specnest.datasets._protocol import Conventions, DataSet, Episode, Part, Selection, Stored
from specnest.datasets._report import Source


def recognises(place: Place) -> bool:
    return (place / SPEC).exists() and any(place.find(".npy", 0))


def open_data_set(place: Place, selection: Selection) -> DataSet:
    selection.require_no_episodes(place, "a buffer")
    nbytes = place.bytes_inside()
    declared = plan_of(load(place.shown if isinstance(place, Remote) else (place / SPEC).inside()))
    ranks = (
        len(a.shape) - len(b)
        for a, b in zip(_arrays(place, declared), declared.shapes, strict=True)
    )
    part = Part(Source(place.shown), nbytes, functools.partial(_read, place, declared))
    return DataSet([part], declared=declared, conventions=Conventions(next(ranks, 0)))


def _arrays(place: Place, declared: Plan) -> list[LazyArray]:
    if isinstance(place, Remote):
        files = [place / leaf_name(number) for number in range(len(declared.paths))]
        return [NpyArray(file.open, file.size()) for file in files]
    mapped = allocate(declared, path=place.inside(), mode="r")
    return list(map(SlicedArray, gather(declared, mapped)))


def _read(place: Place, declared: Plan) -> Iterator[Episode]:
    leaves: dict[Path, Stored] = dict(zip(declared.paths, _arrays(place, declared), strict=True))
    yield Episode(Source(place.shown), leaves)
