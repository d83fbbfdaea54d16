"""The commonest calls of validation: NumPy arrays, and no options.

Each gives the general code's answer, or `None` to leave the call to it. None reports a fault, so
every message has one source.
"""

from typing import Any

import numpy as np

from specnest._backends.base import Dims
from specnest._base.bounds import Array, as_runs
from specnest._base.dims import is_static
from specnest._base.dtypes import FINITE_LIMITS, FORMATS, NUMPY
from specnest._base.tracing import compiling
from specnest._native import array_types, native
from specnest._plan.host import (
    CONTIGUOUS_ONLY,
    read_leaves,
    table_of,
)
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached
from specnest._plan.shapes import agree
from specnest._specs.text import Text

# A leaf as `suspects` in loops/within.h reads it: a dtype, a repeat and a table of bounds.
_Check = tuple[np.dtype[Any], int, bytes | None]
_ANY_BOOL: _Check = (NUMPY["bool"], 1, None)
_NOTHING_PASSES: _Check = (NUMPY["string"], 1, None)


def outer_shape(plan: Plan, leaves: list[Any]) -> Dims | None:
    if not leaves or not native or compiling():
        return None
    return native.outer_shape(leaves, plan.shapes)


def conforms(nest: Plan, value: Any, required: Dims | None, finite: bool) -> bool:
    """False where it cannot tell."""
    if not native or nest.holds_nests or compiling():
        return False
    leaves = native.gather(nest.tree, value, array_types)
    if leaves is None:
        return False
    checks, strings = cached(nest, _checks_of_nest, finite)
    for position, kind in strings:
        if not isinstance(leaves[position], str) or not kind.allows(leaves[position]):
            return False
        leaves[position] = True  # an unbatched value that passes
    outer = native.outer_shape(leaves, nest.shapes)
    if leaves and outer is None and (plan := table_of(nest)):  # tensors on the host, maybe
        read = read_leaves((leaves,), plan, CONTIGUOUS_ONLY)
        leaves, outer = (read[0][0], read[1]) if read else (leaves, None)
    if outer is None or (required is not None and not agree(required, outer)):
        return False
    return not native.suspects(leaves, checks)


def leaf_conforms(plan: Plan, position: int, array: Array, finite: bool) -> bool:
    """The same for the elements of one array."""
    if not native:
        return False
    return not native.suspects([array], (cached(plan, _checks, finite)[position],))


def _checks_of_nest(
    plan: Plan, finite: bool
) -> tuple[tuple[_Check, ...], tuple[tuple[int, Text], ...]]:
    """Also the leaves of one string, as many environments have, which Python checks."""
    strings = {i: it for i, it in enumerate(plan.kinds) if isinstance(it, Text) and not it.shape}
    checks = enumerate(cached(plan, _checks, finite))
    return tuple(_ANY_BOOL if i in strings else check for i, check in checks), (*strings.items(),)


def _checks(plan: Plan, finite: bool) -> tuple[_Check, ...]:
    made = {kind: _check(kind, finite) for kind in set(plan.kinds)}
    return tuple(made[kind] for kind in plan.kinds)


def _check(kind: LeafKind, finite: bool) -> _Check:
    if not kind.is_plain:
        return _NOTHING_PASSES
    if kind.is_open and kind.dtype not in FORMATS:
        return kind.numpy_dtype, 1, None
    table = np.stack(np.broadcast_arrays(*kind.bounds))
    # Along a dim of unknown size the bounds are constant, so a known shape is not always there.
    if not is_static(kind.shape[len(kind.shape) + 1 - table.ndim :]):
        return _NOTHING_PASSES
    if finite and kind.dtype in FORMATS:
        table = np.clip(table, *FINITE_LIMITS[kind.dtype]).astype(table.dtype)
    repeat, runs = as_runs(table, kind.shape)
    return kind.numpy_dtype, repeat, runs.tobytes()
