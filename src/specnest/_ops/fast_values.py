"""Clip, scale and convert host arrays in loops/steps.h. `None` means that it declined."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from specnest import _native
from specnest._backends import NUMPY_BACKEND, backend_named
from specnest._base.tracing import compiling
from specnest._native import array_types, native
from specnest._ops import steps
from specnest._plan.host import (
    ANY_LAYOUT,
    CONTIGUOUS_ONLY,
    READ,
    LeafTable,
    build_plainly,
    deliver_host,
    make_plan,
    read_leaves,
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


def convert(nest: Plan, value: object, backend: str | None) -> Any:
    """Within and between NumPy and PyTorch, where the result is to be on the host."""
    plan = prepared(nest, make_plan)
    if not plan or not (leaves := native.gather(nest.tree, value, array_types)):
        return None
    tensors: Any = _native.tensor_class
    if tensors and type(leaves[0]) is tensors.cls:
        if backend is None or backend == "torch":
            return _convert_tensors(nest, plan, leaves)
        try:
            leaves = list(map(tensors.cls.numpy, leaves))
        except (TypeError, RuntimeError):  # a gradient, a device or a dtype that NumPy lacks
            return None
    seen = read_leaves((leaves,), plan, ANY_LAYOUT, True)
    if not seen or seen[2] is not NUMPY_BACKEND:
        return None
    if backend == "numpy" or (backend is None and not nest.backend):
        arrays = native.cast_values(seen[0][0], plan.dtypes, False)
        return arrays and deliver_host(nest, NUMPY_BACKEND, arrays, seen[1])
    if backend == "torch" and (xp := backend_named("torch")).defaults_to_host():
        arrays = native.cast_values(seen[0][0], plan.dtypes, True)
        return arrays and deliver_host(nest, xp, arrays, seen[1])
    return None


def _convert_tensors(nest: Plan, plan: LeafTable, leaves: list[Any]) -> Any:
    if seen := read_leaves((leaves,), plan, ANY_LAYOUT):  # nothing to cast, so any device will do
        return build_plainly(nest.tree, leaves, seen[1], None)
    seen = (
        read_leaves((leaves,), plan, CONTIGUOUS_ONLY, True)
        if len(set(map(type, leaves))) == 1
        else None
    )
    if not seen or not (arrays := native.cast_values(seen[0][0], plan.dtypes, False)):
        return None
    (views,), outer, xp = seen
    triples = zip(leaves, views, arrays, strict=True)
    leaves = [leaf if new is view else xp.share_host(new) for leaf, view, new in triples]
    return build_plainly(nest.tree, leaves, outer, None)
