"""Dense arrays of bools, integers or floats, within bounds."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from specnest._arrays.columns import Columns, columns_of
from specnest._backends import Backend
from specnest._base.bounds import Array, Packed, closest_pairs, first_index
from specnest._base.dtypes import FORMATS, INTEGERS
from specnest._base.errors import Path, Violation
from specnest._plan.leaf import CheckContext, FlatForm, LeafKind, Request, SampleContext
from specnest._random.plan import draw_between, narrow
from specnest._random.stream import Draw, stream_of
from specnest._specs import elements

_SHOWN_ELEMENTS = 4


class Numeric(LeafKind):
    tag = "numeric"
    is_plain = has_fixed_size = True
    low: Packed
    high: Packed

    def draws(self, request: Request) -> list[Draw]:
        stream, limits = stream_of(request.path), (request.minimum, request.maximum)
        return [draw_between(stream, request.shape, self.low, self.high, *limits)]

    def columns(self, narrowed_by: Request | None = None) -> Columns:
        if self.dtype not in INTEGERS:
            return super().columns()
        if narrowed_by is None:
            return columns_of(self.bounds, self.bounds)
        limits = narrowed_by.minimum, narrowed_by.maximum
        return columns_of(self.bounds, narrow(self.low, self.high, narrowed_by.shape, *limits))

    def finish(self, context: SampleContext, drawn: Iterator[Any], shape: tuple[int, ...]) -> Any:
        return next(drawn)

    def faults(self, context: CheckContext, path: Path, x: Array) -> list[Violation]:
        return elements.find_faults(path, x, self, context.finite)

    def verdicts(self, context: CheckContext, xp: Backend, x: Any) -> list[Any]:
        return elements.verdicts(xp, x, self, context.finite)

    def flat_form(self) -> FlatForm:
        return FlatForm(can_be_one_hot=self.dtype in INTEGERS)

    @property
    def is_scalable(self) -> bool:
        return self.dtype in FORMATS

    def format_limits(self) -> str:
        return "[{}, {}]".format(*map(_format_bound, self.bounds)) if self.has_bounds else ""

    def contains(self, other: LeafKind) -> bool:
        if other.dtype != self.dtype or not other.has_fixed_size:
            return False
        (low, high), (other_low, other_high) = self.bounds, other.bounds
        pairs = closest_pairs(low, other_low), closest_pairs(other_high, high)
        return 0 in other.shape or all(np.less_equal(*pair).all() for pair in pairs)

    def format_changes(self, old: LeafKind) -> list[str]:
        if not isinstance(old, Numeric):
            return super().format_changes(old)
        changes = (
            _format_change(side, _given(old, position), _given(self, position))
            for position, side in enumerate(["minimum", "maximum"])
            if (old.low, old.high)[position] != (self.low, self.high)[position]
        )
        return [change for change in changes if change]


def _given(kind: Numeric, position: int) -> Array | None:
    return None if kind.given_shapes[position] is None else kind.bounds[position]


def _format_change(side: str, before: Array | None, after: Array | None) -> str:
    if before is None and after is None:
        return ""
    if before is not None and after is not None and before.shape == after.shape:
        differs = before.astype(object) != after.astype(object)
        if not np.any(differs):
            return ""
        if index := first_index(differs):
            more = f" (and {count - 1:,} more)" if (count := differs.sum()) > 1 else ""
            return f"{side}{list(index)} {before[index]!s} -> {after[index]!s}{more}"
    return f"{side} {_format_bound(before)} -> {_format_bound(after)}"


def _format_bound(bound: Array | None) -> str:
    if bound is None:
        return "none"
    if not bound.ndim:
        return str(bound[()])
    if bound.ndim == 1 and bound.size <= _SHOWN_ELEMENTS:
        return f"[{', '.join(map(str, bound))}]"
    return f"{bound.min()!s}..{bound.max()!s}"
