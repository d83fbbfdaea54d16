"""What reading a lazy array gives: pieces, holes, and rows that each have a shape of their own."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from specnest._base.bounds import Array

Index = tuple[int, ...]

# Why a row makes no array. Zero stands for a sound row.
NULL, HOLDS_NULL, UNEVEN, MISSHAPEN = range(1, 5)
_FLAWS = {NULL: "is null", HOLDS_NULL: "holds a null", UNEVEN: "has lists of different lengths"}
UNKNOWN = -1  # the size of a dim inside an empty list


class Piece(NamedTuple):
    start: Index  # of its first element in the whole array
    values: Array  # of the whole array's rank
    # Where rows were joined: from an index into `values` to the one into the whole array.
    origin: Callable[[Index], Index] | None = None

    def index_in_array(self, index: Index) -> Index:
        return self.origin(index) if self.origin else tuple(map(operator.add, self.start, index))


class Hole(NamedTuple):
    """Rows of a table that make no array."""

    row: int
    rows: int
    kind: str  # of the violation
    detail: str


class Lists(NamedTuple):
    """Rows that differ in shape, or of which some are null."""

    row: int  # the first one's, in the whole array
    shapes: Array  # a line for each row
    flaws: Array  # for each row
    values: Array  # of the rows without a flaw, flat

    @classmethod
    def of(cls, row: int, arrays: Sequence[Array]) -> "Lists":
        shapes = np.array([array.shape for array in arrays], np.int64)
        values = np.concatenate([array.reshape(-1) for array in arrays])
        return cls(row, shapes, np.zeros(len(arrays), np.int8), values)

    def ends(self) -> Array:
        """Where each row starts in `values`, and where the last one ends."""
        sizes = np.where(self.flaws, 0, self.shapes.clip(0).prod(axis=1))
        return np.concatenate([[0], np.cumsum(sizes)])

    def cut(self, low: int, high: int, ends: Array) -> "Lists":
        """The rows from `low` to `high` of the whole array. `ends` is what `ends()` gave."""
        rows = slice(low - self.row, high - self.row)
        values = self.values[ends[rows.start] : ends[rows.stop]]
        return Lists(low, self.shapes[rows], self.flaws[rows], values)

    def held_to(self, wanted: Sequence[object], usual: Index) -> "Lists":
        """With a flaw in each row that is not of the shape `wanted`, and with no unknown size."""
        is_fixed = np.array([isinstance(dim, int) for dim in wanted], bool)
        sizes = [a if isinstance(a, int) else b for a, b in zip(wanted, usual, strict=True)]
        shapes = np.where(self.shapes == UNKNOWN, np.array(sizes, np.int64), self.shapes)
        is_misshapen = ((shapes != sizes) & is_fixed).any(axis=1) & (self.flaws == 0)
        flaws = np.where(is_misshapen, MISSHAPEN, self.flaws)
        return Lists(self.row, shapes, flaws, self._values_of(~is_misshapen))

    def runs(self, wanted: Sequence[object]) -> Iterator[Piece | Hole]:
        """A piece or a hole for each run of like rows."""
        changes = np.diff(self.shapes, axis=0).any(axis=1) | (np.diff(self.flaws) != 0)
        edges = [0, *(np.flatnonzero(changes) + 1).tolist(), len(self.flaws)]
        ends, inside = self.ends().tolist(), [0] * len(wanted)
        for low, high in itertools.pairwise(edges):
            if self.flaws[low]:
                yield self._hole(low, high - low, wanted)
            else:
                values = self.values[ends[low] : ends[high]].reshape(high - low, *self.shapes[low])
                yield Piece((self.row + low, *inside), values)

    def joined(self, wanted: Sequence[object], kept: int) -> Iterator[Piece | Hole]:
        """One hole for each kind of flaw, and one piece for each shape of the last `kept` dims."""
        for flaws in (NULL, HOLDS_NULL), (UNEVEN, MISSHAPEN):
            if len(rows := np.flatnonzero((self.flaws == flaws[0]) | (self.flaws == flaws[1]))):
                yield self._hole(int(rows[0]), len(rows), wanted)
        if kept > len(wanted):  # the bounds differ by row, so no part can stand for the whole
            return
        cut, left = len(wanted) - kept, self.flaws == 0
        while len(rows := np.flatnonzero(left)):
            last_dims = self.shapes[rows[0], cut:]
            is_alike = left & (self.shapes[:, cut:] == last_dims).all(axis=1)
            left = left & ~is_alike
            rows = np.flatnonzero(is_alike)
            first_dims = self.shapes[rows, :cut]
            total = first_dims.prod(axis=1).sum()
            values = self._values_of(is_alike).reshape(*[1] * cut, total, *last_dims)
            origin = functools.partial(_origin, self.row + rows, first_dims)
            yield Piece((self.row + int(rows[0]), *[0] * len(wanted)), values, origin)

    def _values_of(self, chosen: Array) -> Array:
        if chosen[self.flaws == 0].all():
            return self.values
        values: Array = self.values[np.repeat(chosen, np.diff(self.ends()))]
        return values

    def _hole(self, first: int, rows: int, wanted: Sequence[object]) -> Hole:
        flaw, shape = int(self.flaws[first]), tuple(self.shapes[first].tolist())
        detail = _FLAWS.get(flaw) or f"has shape {shape}, not {tuple(wanted)}"
        return Hole(self.row + first, rows, "null" if flaw <= HOLDS_NULL else "shape", detail)


def _origin(rows: Array, first_dims: Array, index: Index) -> Index:
    cut, counts = first_dims.shape[1], first_dims.prod(axis=1)
    at = int(np.searchsorted(np.cumsum(counts), index[cut], "right"))
    inside = np.unravel_index(index[cut] - counts[:at].sum(), tuple(first_dims[at]))
    return (int(rows[at]), *map(int, inside), *index[cut + 1 :])
