"""The faults of a lazy array's elements, as if the array had been checked whole."""

import math
from collections.abc import Callable, Iterator, Sequence

from specnest._arrays.lazy.base import LazyArray, split_rows
from specnest._arrays.lazy.pieces import Hole, Piece
from specnest._base.bounds import Array
from specnest._base.errors import Path, Tallied, Violation

# The faults of a NumPy array's elements.
Check = Callable[[Array], list[Violation]]


def faults_by_span(
    path: Path,
    array: LazyArray,
    inner: Sequence[object],
    whole_dims: int,
    check: Check,
    starts: Sequence[int],
) -> list[tuple[int, Violation]]:
    """The faults of each span of rows, such as an episode, with rows counted from its start.

    `inner` is the spec's shape, of which `check` needs the last `whole_dims` dims whole.
    """
    found: dict[tuple[int, str], Violation] = {}
    sizes: dict[int, int] = {}  # how many values each span has, where rows may have any size
    has_free_rows = array.may_be_ragged and not all(
        isinstance(dim, int) for dim in inner[1 - len(array.shape) :]
    )
    for piece in array.fitting(whole_dims, inner, starts):
        if has_free_rows and isinstance(piece, Piece):
            for span, part in _split(piece, starts):
                sizes[span] = sizes.get(span, 0) + part.values.size
        for span, fault in _faults_of(path, piece, check, starts, whole_dims < len(array.shape)):
            if earlier := found.get((span, fault.kind)):
                first = min(earlier, fault, key=lambda each: each.index or ())
                fault = first._replace(count=earlier.count + fault.count)
            found[span, fault.kind] = fault
    faults = []
    for (span, _), fault in sorted(found.items()):
        # An index that stops short, as that of a row does, counts what it points at.
        shape, depth = array.shape_held_to(inner) or (1,), len(fault.index or (0,))
        stop = starts[span + 1] if span + 1 < len(starts) else shape[0]
        total = (stop - starts[span]) * math.prod(shape[1:depth])
        if has_free_rows and depth > 1:
            total = sizes[span] // max(math.prod(shape[depth:]), 1)
        if isinstance(fault.detail, Tallied):
            fault = fault._replace(detail=fault.detail.recounted(fault.count, total))
        faults.append((span, fault))
    return faults


def _faults_of(
    path: Path, piece: Piece | Hole, check: Check, starts: Sequence[int], has_rows: bool
) -> Iterator[tuple[int, Violation]]:
    """Each fault after its span, counted in this piece alone."""
    if isinstance(piece, Hole):
        detail = Tallied(piece.detail, piece.rows, piece.rows, "rows")
        for span, low, high in split_rows(starts, piece.row, piece.row + piece.rows):
            index = (low - starts[span],)
            yield span, Violation(path, piece.kind, detail, index=index, count=high - low)
        return
    if not (faults := check(piece.values)):
        return
    parts = list(_split(piece, starts)) if has_rows else [(0, piece)]
    for span, part in parts:
        for fault in faults if len(parts) == 1 else check(part.values):
            if fault.index:
                row, *inside = part.index_in_array(fault.index)
                fault = fault._replace(index=(row - starts[span], *inside))
            yield span, fault


def _split(piece: Piece, starts: Sequence[int]) -> Iterator[tuple[int, Piece]]:
    row = piece.start[0]
    for span, low, high in split_rows(starts, row, row + len(piece.values)):
        values = piece.values[low - row : high - row]
        yield span, piece._replace(start=(low, *piece.start[1:]), values=values)
