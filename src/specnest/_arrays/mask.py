"""Sampling among the values that a mask allows."""

from typing import Any

import numpy as np

from specnest._arrays.columns import Columns, within_bounds
from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array
from specnest._backends.base import Dims
from specnest._core.bounds import first_index
from specnest._core.containers import LEAF, LIST, MAPPING, NONE, TUPLE, open_container
from specnest._core.dtypes import LIMITS
from specnest._core.errors import Path, brief, locate
from specnest._core.match import describe_form, near_keys
from specnest._core.tree import Node, paths_of
from specnest._random import words


def masks_by_leaf(node: Node, mask: Any, path: Path = ()) -> list[Any]:
    """Each leaf's mask, or `None`. The mask may leave out keys, or hold `None` for any part."""
    if mask is None:
        return [None] * len(paths_of(node))
    if node.form.kind == LEAF:
        return [mask]
    opened = open_container(mask)
    kind, sequences = node.form.kind, (LIST, TUPLE)
    if opened is None or kind == NONE or (kind in sequences) != (opened[0].kind in sequences):
        expected = describe_form(node.form)
        raise ValueError(f"{locate(path)}: the spec has {expected}, the mask {type(mask).__name__}")
    given = dict(zip(opened[0].keys, opened[1], strict=True))
    masks = []
    for key, child in zip(node.keys, node.children, strict=True):
        masks += masks_by_leaf(child, given.pop(key, None), (*path, key))
    for key in given:
        near = near_keys(key, list(node.keys)) if opened[0].kind == MAPPING else []
        hint = f"; did you mean {brief(near[0])}?" if near else ""
        raise ValueError(f"{locate((*path, key))}: the mask has this, but the spec does not{hint}")
    return masks


def choose(xp: Backend, bits: Any, mask: Any, columns: Columns, device: Any) -> Any:
    """For each pair of random words in `bits`, one of the allowed values."""
    shape = (*xp.dims(bits)[:-1], columns.values.shape[0])
    allowed = _read_mask(xp, mask, shape, device)
    in_bounds = within_bounds(xp, columns, device)
    if in_bounds is not None:
        allowed = allowed & in_bounds
    seen = xp.cumsum(xp.cast(xp.broadcast_to(allowed, shape), "int32"))
    count = seen[..., -1:]
    is_empty = count < 1
    if not xp.is_traced(is_empty) and not xp.all(~is_empty):
        row = list(first_index(xp.to_host(is_empty))[:-1])
        raise ValueError(
            f"the mask allows no value within the bounds{f' in row {row}' * bool(row)}"
        )
    pair = [xp.to_word(bits[..., :1]), xp.to_word(bits[..., 1:])]
    rank = xp.cast(words.scale(xp, pair, [xp.to_word(count - 1)])[0], "int32")
    column = xp.sum(xp.cast((seen <= rank) & ~is_empty, "int32"))
    chosen = xp.take(xp.constant(columns.values, device), column)
    if columns.limits is None:
        return chosen
    return xp.where(is_empty[..., 0], xp.constant(columns.limits[0], device)[..., 0], chosen)


def _read_mask(xp: Backend, mask: Any, shape: Dims, device: Any) -> Any:
    if (owner := backend_of_array(mask)) is None:
        owner, mask = NUMPY_BACKEND, np.asarray(mask)
    if owner.dtype(mask) not in LIMITS:
        raise TypeError(f"a mask must hold bools or 0 and 1, got {brief(mask)}")
    given = owner.dims(mask)
    spare = len(shape) - len(given)
    if spare < 0 or any(
        isinstance(a, int) and isinstance(b, int) and a != b and a != 1
        for a, b in zip(given, shape[spare:], strict=True)
    ):
        raise ValueError(
            f"a mask of shape {given} does not broadcast to {shape}, "
            "which is outer_dims + shape + (number of values,)"
        )
    allowed = owner.cast(mask, "bool")
    if owner.dtype(mask) != "bool" and owner.on_host(mask):
        values = owner.to_host(mask)
        if np.any(odd := values != values.astype(bool)):
            raise ValueError(f"a mask must hold bools or 0 and 1, got {values[odd][0]}")
    if owner is xp:
        return xp.move(allowed, device)
    return xp.from_host(allowed if owner is NUMPY_BACKEND else owner.to_host(allowed), device)
