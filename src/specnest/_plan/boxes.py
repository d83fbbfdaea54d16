"""Reach the arrays inside the values of sequences, unions and graphs."""

from collections.abc import Callable
from typing import Any

from specnest._arrays.checked_cast import checked_cast
from specnest._backends.base import Dims
from specnest._base.errors import Violation, at_leaf
from specnest._plan.batch import build_like, read_batch, require_dtypes
from specnest._plan.leaf import CheckContext, LeafKind
from specnest._plan.plan import Plan, each_leaf
from specnest._plan.shapes import check_shapes
from specnest._plan.values import line_up


def map_inside(kind: LeafKind, x: Any, function: Callable[[Any, Plan, Dims], Any]) -> Any:
    """As `record.map_inner`. The results' numbers of items, nodes and edges must fit too."""
    if not kind.holds_nests:
        return x
    mapped = kind.map_inner(x, function)
    if faults := kind.faults(CheckContext(False, _measure_part), (), mapped):
        raise at_leaf(faults[0].path, ValueError(faults[0].detail))
    return mapped


def _measure_part(part: Any, plan: Plan, outer: Dims) -> tuple[Dims | None, list[Violation]]:
    leaves, faults = line_up(plan.tree, plan.paths, plan.kinds, part, False, outer)
    faults += check_shapes(plan, leaves, outer)[1]
    return None if faults or not leaves else check_shapes(plan, leaves)[0], faults


def copy_inside(kind: LeafKind, x: Any, may_cast: bool = False) -> Any:
    """Values that fit the leaf, bounds aside, and share no array with those of `x`."""

    def copy_part(part: Any, plan: Plan, outer: Dims) -> Any:
        batch = read_batch(part, plan, required=outer)
        if not may_cast:
            require_dtypes(batch)

        def copy(inner: LeafKind, leaf: Any) -> Any:
            if inner.holds_nests:
                return copy_inside(inner, leaf, may_cast)
            on = inner.backend_within(batch.xp)
            return on.copy(checked_cast(on, leaf, inner.dtype))

        return build_like(batch.xp, batch.plan, each_leaf(batch.plan, copy, batch.leaves), part)

    return map_inside(kind, x, copy_part)
