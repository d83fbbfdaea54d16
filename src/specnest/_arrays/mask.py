"""Read masks, which say what values of a leaf are allowed."""

import itertools
from typing import Any

import numpy as np

from specnest._arrays.columns import Choices
from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array
from specnest._backends.base import Dims
from specnest._base.dtypes import LIMITS
from specnest._base.errors import Path, brief, locate
from specnest._nest.containers import LEAF, LIST, MAPPING, NONE, TUPLE, open_container
from specnest._nest.match import describe_form, near_keys
from specnest._nest.tree import Node, paths_of


def masks_by_leaf(node: Node, mask: Any, path: Path = ()) -> list[Any]:
    """Each leaf's mask, or `None`. The mask may leave out keys, or hold `None` for any part."""
    if node.form.kind == LEAF:
        return [mask]
    if mask is None:
        return [None] * len(paths_of(node))
    masks = []
    for key, child, part in zip(node.keys, node.children, parts_of(node, mask, path), strict=True):
        masks += [part] if child.form.kind == LEAF else masks_by_leaf(child, part, (*path, key))
    return masks


def parts_of(node: Node, partial: Any, path: Path, what: str = "the mask") -> list[Any]:
    """What a partial nest holds for each child of a container; `None` for one it leaves out."""
    kind, sequences = node.form.kind, (LIST, TUPLE)
    if type(partial) is dict and kind == MAPPING:
        given, is_mapping = dict(partial), True
    else:
        opened = open_container(partial)
        if opened is None or kind == NONE or (kind in sequences) != (opened[0].kind in sequences):
            expected, got = describe_form(node.form), type(partial).__name__
            raise ValueError(f"{locate(path)}: the spec has {expected}, {what} {got}")
        given = dict(zip(opened[0].keys, opened[1], strict=True))
        is_mapping = opened[0].kind == MAPPING
    parts = [given.pop(key, None) for key in node.keys]
    for key in given:
        near = near_keys(key, list(node.keys)) if is_mapping else []
        hint = f"; did you mean {brief(near[0])}?" if near else ""
        raise ValueError(f"{locate((*path, key))}: {what} has this, but the spec does not{hint}")
    return parts


def read_mask(
    xp: Backend, mask: Any, shape: Dims, device: Any, choices: Choices | None = None
) -> Any:
    """Bools that broadcast to `shape`. With `choices` it reads Gymnasium's tuples of masks."""
    if choices is not None and isinstance(mask, tuple) and not _is_one_array(mask, shape):
        return _join(xp, mask, shape, device, choices)
    if (owner := backend_of_array(mask)) is None:
        owner, mask = NUMPY_BACKEND, _as_array(mask)
    if owner.dtype(mask) not in LIMITS:
        raise TypeError(f"a mask must hold bools or 0 and 1, got {brief(mask)}")
    if not _broadcasts(given := owner.dims(mask), shape):
        raise ValueError(
            f"a mask of shape {given} does not broadcast to {shape}, "
            "which is outer_dims + shape + (number of values,)"
        )
    allowed = mask if owner.dtype(mask) == "bool" else owner.cast(mask, "bool")
    if allowed is not mask and owner.on_host(mask):
        values = owner.to_host(mask)
        if np.any(odd := values != values.astype(bool)):
            raise ValueError(f"a mask must hold bools or 0 and 1, got {values[odd][0]}")
    if owner is xp:
        return xp.move(allowed, device)
    return xp.from_host(allowed if owner is NUMPY_BACKEND else owner.to_host(allowed), device)


def _as_array(mask: object) -> Any:
    try:
        return np.asarray(mask)
    except ValueError:
        raise ValueError(
            "the rows of a mask differ in length; only a tuple can hold a mask for each element"
        ) from None


def _broadcasts(given: Dims, shape: Dims) -> bool:
    spare = len(shape) - len(given)
    return spare >= 0 and not any(
        isinstance(a, int) and isinstance(b, int) and a != b and a != 1
        for a, b in zip(given, shape[spare:], strict=True)
    )


def _is_one_array(mask: tuple[Any, ...], shape: Dims) -> bool:
    """Whether NumPy reads the tuple as an array that fits. Then that is what it means."""
    return (given := _even_shape(mask)) is not None and _broadcasts(given, shape)


def _even_shape(mask: Any) -> Dims | None:
    if not isinstance(mask, tuple | list):
        owner = backend_of_array(mask)
        return () if owner is None else owner.dims(mask) if owner.on_host(mask) else None
    shapes = [_even_shape(part) for part in mask] or [()]
    is_even = shapes[0] is not None and all(shape == shapes[0] for shape in shapes)
    return (len(mask), *(shapes[0] or ())) if is_even else None


def _join(xp: Backend, masks: tuple[Any, ...], shape: Dims, device: Any, choices: Choices) -> Any:
    """One array from a mask for each element or group, which lists only its own values."""
    if groups := choices.columns.groups:
        if len(masks) != len(groups):
            raise ValueError(f"expected {len(groups)} masks, one a group, got {len(masks)}")
        sizes = [(*shape[:-1], count) for count in groups]
        pairs = zip(masks, sizes, strict=True)
        return xp.concat([xp.broadcast_to(read_mask(xp, m, s, device), s) for m, s in pairs])
    outer, inner = shape[: len(shape) - 1 - len(choices.shape)], choices.shape
    spans = itertools.cycle(choices.spans)

    def join(mask: Any, index: tuple[int, ...]) -> Any:
        if len(index) < len(inner):
            if not isinstance(mask, tuple) or len(mask) != inner[len(index)]:
                wanted = f"a tuple of {inner[len(index)]} masks{f' at {list(index)}' * bool(index)}"
                raise ValueError(f"expected {wanted}, one for each element, got {brief(mask)}")
            return xp.stack([join(it, (*index, i)) for i, it in enumerate(mask)], len(outer))
        first, last = next(spans)
        count = last - first + 1
        try:
            own = xp.broadcast_to(read_mask(xp, mask, (*outer, count), device), (*outer, count))
        except ValueError as error:
            raise ValueError(f"{f'element {list(index)}: ' * bool(index)}{error}") from None
        before, after = xp.zeros(
            ("bool",) * 2, [(first,), (shape[-1] - first - count,)], outer, device
        )
        return xp.concat([before, own, after])

    return join(masks, ())
