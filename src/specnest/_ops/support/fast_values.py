"""Clip, scale and convert host arrays in shortcuts/steps.h. `None` means that it declined."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from specnest._backends import NUMPY_BACKEND, backend_named
from specnest._core import compiled
from specnest._core.compiled import array_types, shortcuts
from specnest._core.frozen import FrozenNest, cached
from specnest._core.record import Record
from specnest._core.tracing import compiling
from specnest._ops.support import steps
from specnest._ops.support.host import (
    LOOK,
    PICK,
    READ,
    Plan,
    build_plainly,
    deliver_host,
    make_plan,
    read_leaves,
    read_values,
)

T = TypeVar("T")

# Each leaf's bounds or scale, or None for a leaf that needs neither.
Constants = Callable[[FrozenNest], tuple[Any, ...]]


def prepared(nest: FrozenNest, make: Callable[..., T], *options: Hashable) -> T | None:
    """`cached`, or `None` where no compiled loop can run. On a small nest each call counts."""
    if not shortcuts or compiling():
        return None
    found: T | None = nest._cache.get((make, options))
    return cached(nest, make, *options) if found is None else found


def map_values(nest: FrozenNest, value: object, action: int, constants: Constants) -> Any:
    program = prepared(nest, _mapping, action, constants)
    if program and (seen := read_values(nest, (value,), READ, True, program[0])):
        (arrays,), _, xp = seen
        arrays = shortcuts.map_values(arrays, program[1], xp is NUMPY_BACKEND)
        return arrays and deliver_host(nest, xp, arrays, None, value)
    return None


def _mapping(nest: FrozenNest, action: int, constants: Constants) -> tuple[Any, ...]:
    """The nest's plan and each leaf's step, or nothing."""

    def step(record: Record, entry: Any) -> steps.Step | None:
        if entry is None:
            return steps.cast_step(record.dtype if action == steps.CLIP else None)
        if action == steps.CLIP:
            return steps.clip_step(record)
        return steps.scale_step(action, record, record.shape, entry)

    if not (plan := cached(nest, make_plan)):
        return ()
    program = tuple(map(step, nest._records, constants(nest)))
    return (plan, program) if all(program) else ()


def convert(nest: FrozenNest, value: object, backend: str | None) -> Any:
    """Within and between NumPy and PyTorch, where the result is to be on the host."""
    plan = prepared(nest, make_plan)
    if not plan or not (leaves := shortcuts.gather(nest._tree, value, array_types)):
        return None
    tensors: Any = compiled.tensor_class
    if tensors and type(leaves[0]) is tensors.cls:
        if backend is None or backend == "torch":
            return _convert_tensors(nest, plan, leaves)
        try:
            leaves = list(map(tensors.cls.numpy, leaves))
        except (TypeError, RuntimeError):  # a gradient, a device or a dtype that NumPy lacks
            return None
    seen = read_leaves((leaves,), plan, LOOK, True)
    if not seen or seen[2] is not NUMPY_BACKEND:
        return None
    if backend == "numpy" or (backend is None and not nest._backend):
        arrays = shortcuts.cast_values(seen[0][0], plan.dtypes, False)
        return arrays and deliver_host(nest, NUMPY_BACKEND, arrays, seen[1])
    if backend == "torch" and (xp := backend_named("torch")).defaults_to_host():
        arrays = shortcuts.cast_values(seen[0][0], plan.dtypes, True)
        return arrays and deliver_host(nest, xp, arrays, seen[1])
    return None


def _convert_tensors(nest: FrozenNest, plan: Plan, leaves: list[Any]) -> Any:
    if seen := read_leaves((leaves,), plan, LOOK):  # nothing to cast, so any device will do
        return build_plainly(nest._tree, leaves, seen[1], None)
    seen = read_leaves((leaves,), plan, PICK, True) if len(set(map(type, leaves))) == 1 else None
    if not seen or not (arrays := shortcuts.cast_values(seen[0][0], plan.dtypes, False)):
        return None
    (views,), outer, xp = seen
    triples = zip(leaves, views, arrays, strict=True)
    leaves = [leaf if new is view else xp.share_host(new) for leaf, view, new in triples]
    return build_plainly(nest._tree, leaves, outer, None)
