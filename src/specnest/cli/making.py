"""Make a spec's data in pieces, so that a file can be larger than memory."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from specnest._backends import NUMPY_BACKEND
from specnest._core.bounds import Array
from specnest._core.errors import Path, locate
from specnest._core.frozen import FrozenNest, with_records
from specnest._core.spec import BaseSpec, Spec
from specnest._kinds.sparse import SparseSpec
from specnest._ops.sample import sample_spec_nest
from specnest._ops.support.arguments import item_bytes, lay_out, require_possible
from specnest._ops.zeros import zero_spec_nest
from specnest.cli.members import member_name
from specnest.cli.npz import Member

Sizes = dict[str | None, int]
# From a leaf's path and spec, the outer dims of a piece, the rows before it, and the sizes.
Maker = Callable[[Path, BaseSpec, tuple[int, ...], int, Sizes], Array]

_PIECE_BYTES = 2**24


def plan_members(
    nest: FrozenNest, make: Maker, outer: tuple[int, ...], sizes: Sizes, *, whole: bool = False
) -> tuple[list[Member], int]:
    """The arrays, still to be made, and about how many bytes they will take."""
    _require_sizes(nest, sizes)
    layout = lay_out(nest, tuple(sizes.items()))
    require_possible(NUMPY_BACKEND, nest, layout, outer, None)

    def pieces(path: Path, spec: BaseSpec, nbytes: int) -> Iterator[Array]:
        if whole or not outer or nbytes <= _PIECE_BYTES:
            yield make(path, spec, outer, 0, sizes)
            return
        step = max(1, _PIECE_BYTES * outer[0] // nbytes)
        for row in range(0, outer[0], step):
            yield make(path, spec, (min(step, outer[0] - row), *outer[1:]), row, sizes)

    members, total = [], 0
    for path, spec, shape in zip(nest._paths, nest._specs, layout.shapes, strict=True):
        nbytes = math.prod(outer + shape) * item_bytes(spec._record)
        members.append(Member(member_name(path), outer + shape, pieces(path, spec, nbytes)))
        total += nbytes
    return members, total


def _require_sizes(nest: FrozenNest, sizes: Sizes) -> None:
    dims = set()
    for path, shape in zip(nest._paths, nest._shapes, strict=True):
        for dim in shape:
            dims.add(dim)
            if not isinstance(dim, int) and dim not in sizes:
                option = "--size N" if dim is None else f"--size {dim}=N"
                raise ValueError(f"{locate(path)}: shape {shape} needs a size: pass {option}")
    for name in sizes.keys() - dims - {None}:
        raise ValueError(f"--size: the spec has no dim named {name!r}")


def sampler(seed: int, start: int) -> Maker:
    def make(path: Path, spec: Any, outer: tuple[int, ...], row: int, sizes: Sizes) -> Array:
        for key in reversed(path):  # a leaf's values depend on its path, and not on other leaves
            spec = {key: spec}
        value = sample_spec_nest(spec, seed, outer, start=start + row, sizes=sizes)
        for key in path:
            value = value[key]
        return value.toarray() if hasattr(value, "toarray") else np.asarray(value)

    return make


def make_zeros(path: Path, spec: BaseSpec, outer: tuple[int, ...], row: int, sizes: Sizes) -> Array:
    return np.asarray(zero_spec_nest(_dense(spec), outer, sizes=sizes))


def as_dense(nest: FrozenNest) -> FrozenNest:
    """An .npz file holds a sparse leaf as a dense array."""
    return with_records(nest, [_dense(spec)._record for spec in nest._specs])


def _dense(spec: BaseSpec) -> BaseSpec:
    return Spec(spec.shape, spec.dtype) if isinstance(spec, SparseSpec) else spec
