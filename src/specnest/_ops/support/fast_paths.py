"""The commonest calls of sampling, zeros and validation: NumPy arrays, and no options.

Each gives the general code's answer, or `None` to leave the call to it. None reports a fault, so
every message has one source.
"""

from typing import Any

import numpy as np

from specnest._backends import NUMPY_BACKEND, active_trace
from specnest._backends.base import Dims
from specnest._core.bounds import Array, as_runs
from specnest._core.compiled import array_types, shortcuts
from specnest._core.dims import is_static
from specnest._core.dtypes import FINITE_LIMITS, FORMATS, NUMPY
from specnest._core.frozen import FrozenNest, build, cached
from specnest._core.record import Record
from specnest._core.tracing import compiling
from specnest._kinds.text import Text
from specnest._ops.support.arguments import deliver, plainly_fit
from specnest._ops.support.host import (
    PICK,
    build_plainly,
    deliver_host,
    plan_of,
    read_host_array,
    read_leaves,
)
from specnest._ops.support.measure import agree
from specnest._ops.support.recipe import make_recipe
from specnest._random import host

# A leaf as `suspects` in shortcuts/within.h reads it: a dtype, a repeat and a table of bounds.
_Check = tuple[np.dtype[Any], int, bytes | None]
_ANY_BOOL: _Check = (NUMPY["bool"], 1, None)
_NOTHING_PASSES: _Check = (NUMPY["string"], 1, None)


def sample(nest: FrozenNest, seed: Any, outer: Any, masks: list[Any] | None) -> Any:
    if compiling() or (type(seed) is not int and (seed is not None or active_trace())):
        return None
    if masks is None:
        recipe = cached(nest, _plain_recipe, ())
    else:
        recipe = shortcuts and cached(nest, _plain_recipe, tuple([m is not None for m in masks]))
    outer = (outer,) if type(outer) is int else outer
    if not recipe or not plainly_fit(outer, recipe.layout):
        return None
    key = NUMPY_BACKEND.fresh_seed(None) if seed is None else seed % 2**64
    leaves, xp = host.sample(recipe.plan, key, outer, 0), NUMPY_BACKEND
    for position, mask in enumerate(masks or ()):
        if mask is None:
            continue
        if type(mask) is not np.ndarray:
            # A tensor makes the sample PyTorch's, which has its own source of fresh seeds.
            if seed is None or (view := read_host_array(mask)) is None:
                return None
            mask, xp = view.arrays[0], xp if view.xp is NUMPY_BACKEND else view.xp
        choices = recipe.choices[position].compiled
        if (chosen := shortcuts.choose(leaves[position], mask, choices)) is None:
            return None
        leaves[position] = chosen
    if xp is not NUMPY_BACKEND:
        is_on_host = xp.parse_device(None).type == "cpu"
        return deliver_host(nest, xp, leaves, outer) if is_on_host else None
    leaves = deliver(xp, nest, leaves) if recipe.has_scalars and not outer else leaves
    return build_plainly(nest._tree, leaves, (), None) if shortcuts else build(nest, leaves)


def _plain_recipe(nest: FrozenNest, masked: tuple[bool, ...]) -> Any:
    """The recipe, if the draws and the masks' choices are the leaves. Else nothing."""
    if nest._backend or not all(map(is_static, nest._shapes)):
        return ()
    if not all(it.is_plain and not (masked and it.is_multi_binary) for it in nest._records):
        return ()
    return cached(nest, make_recipe, (), None, None, masked, "numpy", NUMPY_BACKEND.index_dtype())


def zeros(nest: FrozenNest, outer: Any) -> Any:
    if not shortcuts or compiling():
        return None
    plain = cached(nest, _plain_leaves)
    leaves = plain and shortcuts.zeros(*plain, () if outer is None else outer)
    return build(nest, leaves) if leaves else None


def _plain_leaves(nest: FrozenNest) -> tuple[Any, ...]:
    if nest._backend or any(not it.is_plain or it.is_scalar for it in nest._records):
        return ()
    return tuple(record.numpy_dtype for record in nest._records), nest._shapes


def outer_shape(nest: FrozenNest, leaves: list[Any]) -> Dims | None:
    if not leaves or not shortcuts or compiling():
        return None
    return shortcuts.outer_shape(leaves, nest._shapes)


def conforms(nest: FrozenNest, value: Any, required: Dims | None, finite: bool) -> bool:
    """False where it cannot tell."""
    if not shortcuts or nest._has_boxes or compiling():
        return False
    leaves = shortcuts.gather(nest._tree, value, array_types)
    if leaves is None:
        return False
    checks, strings = cached(nest, _checks_of_nest, finite)
    for position, record in strings:
        if not isinstance(leaves[position], str) or not record.allows(leaves[position]):
            return False
        leaves[position] = True  # an unbatched value that passes
    outer = shortcuts.outer_shape(leaves, nest._shapes)
    if leaves and outer is None and (plan := plan_of(nest)):  # tensors on the host, maybe
        read = read_leaves((leaves,), plan, PICK)
        leaves, outer = (read[0][0], read[1]) if read else (leaves, None)
    if outer is None or (required is not None and not agree(required, outer)):
        return False
    return not shortcuts.suspects(leaves, checks)


def leaf_conforms(nest: FrozenNest, position: int, array: Array, finite: bool) -> bool:
    """The same for the elements of one array."""
    if not shortcuts:
        return False
    return not shortcuts.suspects([array], (cached(nest, _checks, finite)[position],))


def _checks_of_nest(
    nest: FrozenNest, finite: bool
) -> tuple[tuple[_Check, ...], tuple[tuple[int, Text], ...]]:
    """Also the leaves of one string, as many environments have, which Python checks."""
    strings = {i: it for i, it in enumerate(nest._records) if isinstance(it, Text) and not it.shape}
    checks = enumerate(cached(nest, _checks, finite))
    return tuple(_ANY_BOOL if i in strings else check for i, check in checks), (*strings.items(),)


def _checks(nest: FrozenNest, finite: bool) -> tuple[_Check, ...]:
    made = {record: _check(record, finite) for record in set(nest._records)}
    return tuple(made[record] for record in nest._records)


def _check(record: Record, finite: bool) -> _Check:
    if not record.is_plain:
        return _NOTHING_PASSES
    if record.is_open and record.dtype not in FORMATS:
        return record.numpy_dtype, 1, None
    table = np.stack(np.broadcast_arrays(*record.bounds))
    # Along a dim of unknown size the bounds are constant, so a known shape is not always there.
    if not is_static(record.shape[len(record.shape) + 1 - table.ndim :]):
        return _NOTHING_PASSES
    if finite and record.dtype in FORMATS:
        table = np.clip(table, *FINITE_LIMITS[record.dtype]).astype(table.dtype)
    repeat, runs = as_runs(table, record.shape)
    return record.numpy_dtype, repeat, runs.tobytes()
