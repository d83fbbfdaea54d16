"""The faults of a lazy array's elements, as if the array had been checked whole."""

import bisect
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence

from specnest._arrays.lazy.base import Hole, LazyArray, Piece
from specnest._base.bounds import Array
from specnest._base.errors import Path, Violation

# The faults of a NumPy array's elements.
Check = Callable[[Array], list[Violation]]

_TALLY = re.compile(r"\([\d,]+ of [\d,]+(?= [^()]*\)$)")  # as in "is NaN (3 of 10 values)"


def find_faults(
    path: Path, array: LazyArray, inner: Sequence[object], whole_dims: int, check: Check
) -> list[Violation]:
    """`inner` is the spec's shape, of which `check` needs the last `whole_dims` dims whole."""
    return [fault for _, fault in faults_by_span(path, array, inner, whole_dims, check, [0])]


def faults_by_span(
    path: Path,
    array: LazyArray,
    inner: Sequence[object],
    whole_dims: int,
    check: Check,
    starts: Sequence[int],
) -> list[tuple[int, Violation]]:
    """The faults of each span of rows, such as an episode, with rows counted from its start."""
    found: dict[tuple[int, str], Violation] = {}
    for piece in array.fitting(whole_dims, inner):
        for span, fault in _faults_of(path, piece, check, starts, whole_dims < len(array.shape)):
            if earlier := found.get((span, fault.kind)):
                first = min(earlier, fault, key=lambda each: each.index or ())
                fault = first._replace(count=earlier.count + fault.count)
            found[span, fault.kind] = fault
    ends = [*starts[1:], array.shape[0] if array.shape else 1]
    return [
        (span, _with_tally(fault, ends[span] - starts[span], array.shape[1:]))
        for (span, _), fault in sorted(found.items())
    ]


def _faults_of(
    path: Path, piece: Piece | Hole, check: Check, starts: Sequence[int], has_rows: bool
) -> Iterator[tuple[int, Violation]]:
    if isinstance(piece, Hole):
        for span, low, high in split_rows(starts, piece.row, piece.row + piece.rows):
            index, detail = (low - starts[span],), f"{piece.detail} (1 of 1 rows)"
            yield span, Violation(path, piece.kind, detail, None, None, index, high - low)
        return
    faults = check(piece.values)
    if not faults or not has_rows:
        yield from ((0, fault) for fault in faults)
        return
    row, rows = piece.start[0], len(piece.values)
    for span, low, high in split_rows(starts, row, row + rows):
        start = (low - starts[span], *piece.start[1:])
        for fault in faults if high - low == rows else check(piece.values[low - row : high - row]):
            if fault.index:
                fault = fault._replace(index=tuple(map(operator.add, start, fault.index)))
            yield span, fault


def split_rows(starts: Sequence[int], low: int, high: int) -> Iterator[tuple[int, int, int]]:
    """Each span that has some of these rows, and which."""
    first, stop = bisect.bisect_right(starts, low) - 1, bisect.bisect_left(starts, high)
    edges = [low, *starts[first + 1 : stop], high]
    return zip(range(first, stop), edges, edges[1:], strict=False)


def _with_tally(fault: Violation, rows: int, row_shape: tuple[int, ...]) -> Violation:
    # An index that stops short, as that of a row does, counts what it points at.
    total = rows * math.prod(row_shape[: len(fault.index or (0,)) - 1])
    return fault._replace(detail=_TALLY.sub(f"({fault.count:,} of {total:,}", fault.detail))
