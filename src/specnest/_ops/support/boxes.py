"""Reach the arrays inside the values of sequences, unions and graphs."""

from collections.abc import Callable
from typing import Any

from specnest._arrays.checked_cast import checked_cast
from specnest._backends.base import Dims
from specnest._core.errors import Violation, at_leaf
from specnest._core.frozen import FrozenNest, each_leaf
from specnest._core.record import Checking, Record
from specnest._core.values import line_up
from specnest._ops.support.batch import build_like, read_batch, require_dtypes
from specnest._ops.support.measure import measure


def map_inside(record: Record, x: Any, function: Callable[[Any, FrozenNest, Dims], Any]) -> Any:
    """As `record.map_inner`. The results' numbers of items, nodes and edges must fit too."""
    if not record.is_boxed:
        return x
    mapped = record.map_inner(x, function)
    if faults := record.faults(Checking(False, _measure_part), (), mapped):
        raise at_leaf(faults[0].path, ValueError(faults[0].detail))
    return mapped


def _measure_part(part: Any, nest: FrozenNest, outer: Dims) -> tuple[Dims | None, list[Violation]]:
    leaves, faults = line_up(nest._tree, nest._paths, nest._records, part, False, outer)
    faults += measure(nest, leaves, outer)[1]
    return None if faults or not leaves else measure(nest, leaves)[0], faults


def copy_inside(record: Record, x: Any, may_cast: bool = False) -> Any:
    """Values that fit the leaf, bounds aside, and share no array with those of `x`."""

    def copy_part(part: Any, nest: FrozenNest, outer: Dims) -> Any:
        batch = read_batch(part, nest, required=outer)
        if not may_cast:
            require_dtypes(batch)

        def copy(inner: Record, leaf: Any) -> Any:
            if inner.is_boxed:
                return copy_inside(inner, leaf, may_cast)
            on = inner.backend_within(batch.xp)
            return on.copy(checked_cast(on, leaf, inner.dtype))

        return build_like(batch.xp, batch.nest, each_leaf(batch.nest, copy, batch.leaves), part)

    return map_inside(record, x, copy_part)
