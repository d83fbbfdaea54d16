"""Reach the arrays inside the values of sequences, unions and graphs."""

from collections.abc import Callable
from typing import Any

from specnest._backends.base import Dims
from specnest._base.errors import Violation, raise_for
from specnest._plan.leaf import CheckContext, LeafKind
from specnest._plan.plan import Plan, each_leaf, present_in
from specnest._plan.shapes import check_shapes
from specnest._plan.walker import EXACT_DTYPES, build_like, line_up, read_batch


def map_inside(kind: LeafKind, x: Any, function: Callable[[Any, Plan, Dims], Any]) -> Any:
    """As `record.map_inner`. The results' numbers of items, nodes and edges must fit too."""
    if not kind.holds_nests:
        return x
    mapped = kind.map_inner(x, function)
    raise_for(kind.faults(CheckContext(False, _measure_part), (), mapped))
    return mapped


def _measure_part(part: Any, plan: Plan, outer: Dims) -> tuple[Dims | None, list[Violation]]:
    plan = present_in(plan, part)
    leaves, faults = line_up(plan, part, False, outer)
    faults += check_shapes(plan, leaves, outer)[1]
    return None if faults or not leaves else check_shapes(plan, leaves)[0], faults


def copy_inside(kind: LeafKind, x: Any, how: int = EXACT_DTYPES) -> Any:
    """Values that fit the leaf, bounds aside, and share no array with those of `x`."""

    def copy_part(part: Any, plan: Plan, outer: Dims) -> Any:
        batch = read_batch(part, plan, how, required=outer)

        def copy(inner: LeafKind, leaf: Any) -> Any:
            if inner.holds_nests:
                return copy_inside(inner, leaf, how)
            return inner.backend_within(batch.xp).copy(leaf)

        return build_like(batch.xp, batch.plan, each_leaf(batch.plan, copy, batch.leaves), part)

    return map_inside(kind, x, copy_part)
