"""The faults of a lazy array's elements, as if the array had been checked whole."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from specnest._arrays.lazy.base import LazyArray, split_rows
from specnest._arrays.lazy.pieces import Hole, Piece
from specnest._base.bounds import Array
from specnest._base.errors import Path, Violation

# The faults of a NumPy array's elements.
Check = Callable[[Array], list[Violation]]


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
    first: dict[tuple[int, str], tuple[Violation, str]] = {}
    counts: Counter[tuple[int, str]] = Counter()
    sizes: Counter[int] = Counter()  # of the spans, where rows may have any size
    has_free_rows = array.may_be_ragged and not all(
        isinstance(dim, int) for dim in inner[1 - len(array.shape) :]
    )
    has_rows = whole_dims < len(array.shape)
    for piece in array.fitting(whole_dims, inner, starts):
        if has_free_rows and isinstance(piece, Piece):
            for span, part in _split(piece, starts):
                sizes[span] += part.values.size
        for span, fault, tally in _faults_of(path, piece, check, starts, has_rows):
            counts[key := (span, fault.kind)] += fault.count
            if key not in first or (fault.index or ()) < (first[key][0].index or ()):
                first[key] = fault, tally
    pairs = zip(array.shape[::-1], (*inner[::-1], *[None] * len(array.shape)), strict=False)
    shape = [b if isinstance(b, int) else a for a, b in pairs][::-1]
    ends, found = [*starts[1:], array.shape[0] if array.shape else 1], []
    for key, (fault, tally) in sorted(first.items()):
        # An index that stops short, as that of a row does, counts what it points at.
        span, depth = key[0], len(fault.index or (0,))
        total = (ends[span] - starts[span]) * math.prod(shape[1:depth])
        if has_free_rows and depth > 1:
            total = sizes[span] // max(math.prod(shape[depth:]), 1)
        detail = _tally(counts[key], total).join(fault.detail.rsplit(tally, 1))
        found.append((span, fault._replace(detail=detail, count=counts[key])))
    return found


def _faults_of(
    path: Path, piece: Piece | Hole, check: Check, starts: Sequence[int], has_rows: bool
) -> Iterator[tuple[int, Violation, str]]:
    """Each fault, between its span and the tally that it has of this piece alone."""
    if isinstance(piece, Hole):
        tally = _tally(piece.rows, piece.rows)
        for span, low, high in split_rows(starts, piece.row, piece.row + piece.rows):
            fields = f"{piece.detail} {tally}rows)", None, None, (low - starts[span],), high - low
            yield span, Violation(path, piece.kind, *fields), tally
        return
    if not (faults := check(piece.values)):
        return
    parts = list(_split(piece, starts)) if has_rows else [(0, piece)]
    for span, part in parts:
        for fault in faults if len(parts) == 1 else check(part.values):
            tally = _tally(fault.count, math.prod(part.values.shape[: len(fault.index or ())]))
            if fault.index:
                row, *inside = part.index_in_array(fault.index)
                fault = fault._replace(index=(row - starts[span], *inside))
            yield span, fault, tally


def _split(piece: Piece, starts: Sequence[int]) -> Iterator[tuple[int, Piece]]:
    row = piece.start[0]
    for span, low, high in split_rows(starts, row, row + len(piece.values)):
        values = piece.values[low - row : high - row]
        yield span, piece._replace(start=(low, *piece.start[1:]), values=values)


def _tally(count: int, total: int) -> str:
    """As every kind of leaf words it, in "is NaN (3 of 10 values)"."""
    return f"({count:,} of {total:,} "
