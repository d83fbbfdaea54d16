"""Shapes of Arrow's lists, in which each row has sizes of its own."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from specnest._arrays.lazy import LazyArray, as_lazy, outline_of
from specnest._arrays.lazy.base import split_rows
from specnest._arrays.lazy.pieces import UNKNOWN
from specnest._base.bounds import Array
from specnest._base.dims import Shape, tie_of
from specnest._base.errors import Path, Violation
from specnest._nest.match import ABSENT
from specnest._plan.plan import Plan
from specnest._plan.shapes import check_shapes

_Row = tuple[int, ...] | None  # its shape, unless it is null or misshapen


def by_row(plan: Plan, leaves: Sequence[object], faults: list[Violation]) -> list[Violation]:
    """Correct `check_shapes`'s faults, which judge a column of lists by its usual row."""
    return [fault for _, fault in by_row_and_span(plan, leaves, faults, [0])]


def by_row_and_span(
    plan: Plan, leaves: Sequence[object], faults: list[Violation], starts: Sequence[int]
) -> list[tuple[int | None, Violation]]:
    """Each fault of rows comes with its span, from whose start they are counted."""
    named: dict[int, LazyArray] = {}
    for position, (path, inner) in enumerate(zip(plan.paths, plan.shapes, strict=False)):
        array = as_lazy(leaves[position])
        if array is not None and array.may_be_ragged and len(array.shape) >= len(inner):
            if 0 in array.shape[1:-1]:  # an empty list tells nothing of the dims inside it
                faults = [x for x in faults if (x.path, x.kind) != (path, "shape")]
            if any(map(tie_of, inner[1 - len(array.shape) :])):
                named[position] = array
    if not named:
        return [(None, fault) for fault in faults]
    others = [ABSENT if at in named else outline_of(leaf) for at, leaf in enumerate(leaves)]
    whole = [x for x in faults if x.kind != "named_dim"] + _named_faults(plan, others)
    known = {fault.path for fault in whole if fault.kind in ("shape", "named_dim")}

    @functools.lru_cache(2**14)
    def faults_of(rows: tuple[_Row, ...]) -> list[Violation]:
        outlines = list(others)
        for (position, array), row in zip(named.items(), rows, strict=True):
            if row is not None:
                outlines[position] = np.broadcast_to(False, (array.shape[0], *row))
        return list(
            {x.path: x for x in _named_faults(plan, outlines) if x.path not in known}.values()
        )

    found: dict[tuple[int, Path], Violation] = {}
    cuts = np.cumsum([len(array.shape) - 1 for array in named.values()])[:-1]
    for start, shapes in _abreast([_shapes(x, plan.shapes[at]) for at, x in named.items()]):
        distinct, which = np.unique(shapes, axis=0, return_inverse=True)
        faults_of_each = [faults_of(tuple(map(_row, np.split(row, cuts)))) for row in distinct]
        for path in dict.fromkeys(fault.path for each in faults_of_each for fault in each):
            own = [next((x for x in each if x.path == path), None) for each in faults_of_each]
            is_faulty = np.array([fault is not None for fault in own])[which.reshape(-1)]
            for span, low, high in split_rows(starts, start, start + len(shapes)):
                rows = low + np.flatnonzero(is_faulty[low - start : high - start])
                if len(rows) and (fault := own[which.item(rows[0] - start)]):
                    new = fault._replace(index=(int(rows[0]) - starts[span],), count=0)
                    first = found.get((span, path), new)
                    found[span, path] = first._replace(count=first.count + len(rows))
    return [*((None, x) for x in whole), *((span, x) for (span, _), x in found.items())]


def _named_faults(plan: Plan, outlines: list[object]) -> list[Violation]:
    return [fault for fault in check_shapes(plan, outlines)[1] if fault.kind == "named_dim"]


def _row(sizes: Array) -> _Row:
    return None if sizes[0] == UNKNOWN else tuple(sizes.tolist())


def _shapes(array: LazyArray, inner: Shape) -> Iterator[Array]:
    """A line of sizes for each row. Those of a row that is null or misshapen are all unknown."""
    wanted = (*array.shape[: len(array.shape) - len(inner)], *inner)[1:]
    is_fixed = np.array([isinstance(dim, int) for dim in wanted])
    usual = array.shape_held_to(inner)[1:]
    for _, found in array.row_shapes():
        shapes = np.where(found == UNKNOWN, usual, found)
        shapes[(found[:, 0] == UNKNOWN) | ((shapes != usual) & is_fixed).any(axis=1)] = UNKNOWN
        yield shapes


def _abreast(columns: list[Iterator[Array]]) -> Iterator[tuple[int, Array]]:
    """A first row, and the lines of all columns side by side from there, until one ends."""
    start, held = 0, [next(column, None) for column in columns]
    while len(blocks := [block for block in held if block is not None]) == len(columns):
        rows = min(map(len, blocks))
        yield start, np.hstack([block[:rows] for block in blocks])
        pairs = zip(blocks, columns, strict=True)
        start, held = start + rows, [x[rows:] if len(x) > rows else next(y, None) for x, y in pairs]
