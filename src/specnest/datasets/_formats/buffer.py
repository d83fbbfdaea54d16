"""The folders that `allocate` makes."""

import functools
from collections.abc import Iterator

import numpy as np

from specnest._arrays.lazy.base import SlicedArray
from specnest._base.errors import Path
from specnest._io.files import load
from specnest._ops.allocate import allocate
from specnest._ops.outer_shape import get_outer_shape
from specnest._plan.frozen import plan_of
from specnest._plan.plan import Plan, gather
from specnest.datasets._place import Place
from specnest.datasets._protocol import Conventions, DataSet, Episode, Part, Stored
from specnest.datasets._report import Source


def recognises(place: Place) -> bool:
    return (place / "spec.json").exists() and any(place.find(".npy", 0))


def open_data_set(place: Place, episodes: str | None) -> DataSet:
    nbytes = place.bytes_inside()
    declared = plan_of(load((place / "spec.json").inside()))
    outer = get_outer_shape(allocate(declared, path=place.inside(), mode="r"), declared)
    part = Part(Source(place.shown), nbytes, functools.partial(_read, place, declared))
    return DataSet([part], declared=declared, conventions=Conventions(outer_rank=len(outer)))


def _read(place: Place, declared: Plan) -> Iterator[Episode]:
    arrays: list[np.ndarray] = gather(declared, allocate(declared, path=place.inside(), mode="r"))
    leaves: dict[Path, Stored] = dict(zip(declared.paths, map(SlicedArray, arrays), strict=True))
    yield Episode(Source(place.shown), leaves)
