"""Shapes of Arrow's lists, in which each row has sizes of its own."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from specnest._arrays.lazy import Hole, LazyArray, as_lazy, outline_of
from specnest._arrays.lazy.faults import split_rows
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

    @functools.lru_cache(1024)
    def faults_of(rows: tuple[_Row, ...]) -> list[Violation]:
        outlines = list(others)
        for (position, array), row in zip(named.items(), rows, strict=True):
            if row is not None:
                outlines[position] = np.broadcast_to(False, (array.shape[0], *row))
        return list(
            {x.path: x for x in _named_faults(plan, outlines) if x.path not in known}.values()
        )

    found: dict[tuple[int, Path], Violation] = {}
    for start, stop, rows in _abreast([_runs(x, plan.shapes[at]) for at, x in named.items()]):
        for fault in faults_of(rows):
            for span, low, high in split_rows(starts, start, stop):
                new = fault._replace(index=(low - starts[span],), count=0)
                first = found.get((span, fault.path), new)
                found[span, fault.path] = first._replace(count=first.count + high - low)
    return [*((None, x) for x in whole), *((span, x) for (span, _), x in found.items())]


def _named_faults(plan: Plan, outlines: list[object]) -> list[Violation]:
    return [fault for fault in check_shapes(plan, outlines)[1] if fault.kind == "named_dim"]


def _runs(array: LazyArray, inner: Shape) -> Iterator[tuple[int, _Row]]:
    """Where each run of like rows ends, and their shape."""
    for piece in array.fitting(0, inner):
        if isinstance(piece, Hole):
            yield piece.row + piece.rows, None
        else:
            yield piece.start[0] + len(piece.values), piece.values.shape[1:]


def _abreast(
    columns: list[Iterator[tuple[int, _Row]]],
) -> Iterator[tuple[int, int, tuple[_Row, ...]]]:
    """The ranges of rows in which no column changes its shape, until the shortest ends."""
    start, current = 0, [next(column, None) for column in columns]
    while len(runs := [run for run in current if run]) == len(columns):
        stop = min(end for end, _ in runs)
        yield start, stop, tuple(row for _, row in runs)
        pairs = zip(runs, columns, strict=True)
        start, current = stop, [run if run[0] > stop else next(rest, None) for run, rest in pairs]
