"""Clip, scale and convert host arrays in loops/steps.h. `None` means that it declined."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from specnest._backends import NUMPY_BACKEND
from specnest._base.tracing import compiling
from specnest._native import native
from specnest._ops import steps
from specnest._plan.host import (
    READ,
    deliver_host,
    make_plan,
    read_values,
)
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached

T = TypeVar("T")

# Each leaf's bounds or scale, or None for a leaf that needs neither.
Constants = Callable[[Plan], tuple[Any, ...]]


def prepared(plan: Plan, make: Callable[..., T], *options: Hashable) -> T | None:
    """`cached`, or `None` where no compiled loop can run. On a small nest each call counts."""
    if not native or compiling():
        return None
    found: T | None = plan.cache.get((make, options))
    return cached(plan, make, *options) if found is None else found


def map_values(plan: Plan, value: object, action: int, constants: Constants) -> Any:
    program = prepared(plan, _mapping, action, constants)
    if program and (seen := read_values(plan, (value,), READ, True, program[0])):
        (arrays,), _, xp = seen
        arrays = native.map_values(arrays, program[1], xp is NUMPY_BACKEND)
        return arrays and deliver_host(plan, xp, arrays, None, value)
    return None


def _mapping(nest: Plan, action: int, constants: Constants) -> tuple[Any, ...]:
    """The nest's plan and each leaf's step, or nothing."""

    def step(kind: LeafKind, entry: Any) -> steps.Step | None:
        if entry is None:
            return steps.cast_step(kind.dtype if action == steps.CLIP else None)
        if action == steps.CLIP:
            return steps.clip_step(kind)
        return steps.scale_step(action, kind, kind.shape, entry)

    if not (plan := cached(nest, make_plan)):
        return ()
    program = tuple(map(step, nest.kinds, constants(nest)))
    return (plan, program) if all(program) else ()
