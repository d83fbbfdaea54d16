"""Make a spec's data a few rows at a time, so that it can be larger than memory."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from specnest._backends import NUMPY_BACKEND
from specnest._base.bounds import Array
from specnest._base.dims import tie_of
from specnest._base.errors import Path, locate
from specnest._ops.arguments import item_bytes, lay_out, require_possible, sizes_within
from specnest._ops.sample import sample_spec_nest
from specnest._ops.zeros import zero_spec_nest
from specnest._plan.base_spec import BaseSpec
from specnest._plan.frozen import plan_of
from specnest._plan.plan import Plan
from specnest.cli.npz import Member
from specnest.datasets._names import member_name

Sizes = dict[str | None, int]

_PIECE_BYTES = 2**24
# NumPy prints only the edges of an array with more elements than this.
_PRINTED_WHOLE = 1000
_EDGE = 3


class Request(NamedTuple):
    seed: int | None  # None for zeros
    outer: tuple[int, ...]
    start: int
    sizes: Sizes


class Leaf(NamedTuple):
    request: Request
    path: Path
    spec: BaseSpec
    shape: tuple[int, ...]

    @property
    def name(self) -> str:
        return member_name(self.path)

    @property
    def nbytes(self) -> int:
        return math.prod(self.request.outer + self.shape) * item_bytes(self.spec._kind)

    def whole(self) -> Any:
        return self._values(self.request.outer, self.request.start)

    def rows(self, first: int, count: int) -> Array:
        """Of the outer dims taken as one. The stream gives them the same values either way."""
        skipped = self.request.start * math.prod(self.request.outer[1:])
        rows: Array = self._values((count,), skipped + first)
        return rows

    def _values(self, outer: tuple[int, ...], start: int) -> Any:
        seed, kind = self.request.seed, self.spec._kind
        sizes = sizes_within(plan_of(self.spec), self.request.sizes)
        if seed is None and kind.is_sparse:
            return np.zeros(outer + self.shape, kind.numpy_dtype)
        spec: Any = self.spec
        for key in reversed(self.path):  # a leaf's values depend on its path, and not on others
            spec = {key: spec}
        if seed is None:
            value = zero_spec_nest(spec, outer, sizes=sizes)
        else:
            value = sample_spec_nest(spec, seed, outer, start=start, sizes=sizes)
        for key in self.path:
            value = value[key]
        if kind.holds_nests:
            return value
        array = value.toarray() if kind.is_sparse else np.asarray(value)
        return array.astype(str) if array.dtype.kind in "OT" else array

    def as_member(self) -> Member:
        if self.spec._kind.holds_nests:
            raise ValueError(
                f"{locate(self.path)}: an .npz file holds arrays, and the values of "
                f"{self.spec._kind.summary()} are none; use --json"
            )
        return Member(self.name, self.request.outer + self.shape, self._pieces_of_one_dtype())

    def _pieces_of_one_dtype(self) -> Iterator[Array]:
        if self.spec._kind.dtype != "string":
            yield from self._pieces()
            return
        widest = max((piece.dtype for piece in self._pieces()), key=lambda dtype: dtype.itemsize)
        yield from (piece.astype(widest) for piece in self._pieces())

    def _pieces(self) -> Iterator[Array]:
        if not self.request.outer or self.nbytes <= _PIECE_BYTES:
            yield self.whole()
            return
        total = math.prod(self.request.outer)
        step = max(1, _PIECE_BYTES * total // self.nbytes)
        for row in range(0, total, step):
            yield self.rows(row, min(step, total - row))

    def __str__(self) -> str:
        prefix, outer = f"{self.name}: ", self.request.outer
        if self.spec._kind.holds_nests:
            return prefix + repr(self.whole()).replace("\n", "\n" + " " * len(prefix))
        is_long = bool(outer) and math.prod(outer + self.shape) > _PRINTED_WHOLE
        return prefix + np.array2string(
            self._edges() if is_long else self.whole(),
            separator=", ",
            prefix=prefix,
            threshold=0 if is_long else _PRINTED_WHOLE,
            edgeitems=_EDGE,
        )

    def _edges(self) -> Array:
        """The rows that are printed. Along a long dim, one more stands for those between."""
        outer = self.request.outer
        kept = [
            [*range(_EDGE + 1), *range(size - _EDGE, size)] if size > 2 * _EDGE else range(size)
            for size in outer
        ]
        strides = [math.prod(outer[axis + 1 :]) for axis in range(len(outer))]
        rows = [
            self.rows(sum(map(math.prod, zip(index, strides, strict=True))), 1)
            for index in itertools.product(*kept)
        ]
        return np.concatenate(rows).reshape(*map(len, kept), *self.shape)


def plan(plan: Plan, request: Request) -> list[Leaf]:
    """The leaves, still to be made."""
    _require_sizes(plan, request.sizes)
    layout = lay_out(plan, tuple(request.sizes.items()))
    require_possible(NUMPY_BACKEND, plan, layout, request.outer, None)
    return [Leaf(request, *x) for x in zip(plan.paths, plan.specs, layout.shapes, strict=True)]


def _require_sizes(plan: Plan, sizes: Sizes) -> None:
    names: set[str | None] = {None}
    for path, shape in zip(plan.paths, plan.shapes, strict=True):
        for dim in shape:
            name, _ = tie_of(dim) or (None, 0)
            names.add(name)
            if not isinstance(dim, int) and name not in sizes:
                option = "--size N" if name is None else f"--size {name}=N"
                raise ValueError(f"{locate(path)}: shape {shape} needs a size: pass {option}")
    if not plan.holds_nests:  # those have dims inside them
        for name in sizes.keys() - names:
            raise ValueError(f"--size: the spec has no dim named {name!r}")
