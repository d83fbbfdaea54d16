"""Read masks, which say what values of a leaf are allowed. Every operation reads them here.

A mask lies in one of two ways. In *columns*, each element has a flag for every value from the
leaf's least minimum to its greatest maximum. In *places*, the elements lie side by side, each with
flags for its own values only, as in a one-hot vector. What users give is one of those two, or
Gymnasium's: a tuple with a mask for each element, or the values that a `MultiBinary` is to take.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.columns import MAX_COLUMNS
from specnest._backends import NUMPY_BACKEND, Backend, backend_named, backend_of_array
from specnest._backends.base import Dims
from specnest._base.bounds import Packed, pack
from specnest._base.dtypes import INTEGERS, LIMITS, holds_masked
from specnest._base.errors import Path, brief, locate, misfit
from specnest._base.tracing import compiling
from specnest._nest.containers import LEAF, LIST, MAPPING, NONE, TUPLE, open_container
from specnest._nest.match import describe_form, near_keys
from specnest._nest.tree import Node, paths_of
from specnest._plan.leaf import LeafKind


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


class MaskForm(NamedTuple):
    """What it takes to read one leaf's mask."""

    shape: tuple[int, ...]  # of its elements; each vector of a one-hot leaf counts as one
    columns: int
    places: int
    # Each element's first column and its number of values. Empty where all have every column.
    spans: tuple[tuple[int, int], ...] = ()
    # Then also, unless the columns are too many: where each place is among all elements' columns,
    # and the place that each element's column 0 would have.
    column_of_place: Packed | None = None
    place_of_column_0: Packed | None = None
    groups: tuple[int, ...] = ()  # the sizes of a one-hot leaf's groups
    is_multi_binary: bool = False


def mask_form(kind: LeafKind, shape: tuple[int, ...]) -> MaskForm:
    """`shape` is the leaf's, with a size for every dim. Call this through `cached`."""
    if kind.has_fixed_size and (groups := kind.flat_form().groups):
        return MaskForm(shape[:-1], shape[-1], math.prod(shape), groups=groups)
    if not kind.is_plain or kind.dtype not in INTEGERS:
        raise TypeError(f"only a dense integer leaf can have a mask, got {kind.summary()}")
    low, high = kind.bounds
    least, greatest = int(low.min()), int(high.max())
    columns = greatest - least + 1
    if int(low.max()) == least and int(high.min()) == greatest:
        places = math.prod(shape) * columns
        return MaskForm(shape, columns, places, is_multi_binary=kind.is_multi_binary)
    # As Python's ints, so that no difference wraps.
    lows, highs = (np.broadcast_to(end, shape).ravel().tolist() for end in (low, high))
    spans = tuple([(a - least, b - a + 1) for a, b in zip(lows, highs, strict=True)])
    form = MaskForm(shape, columns, sum(count for _, count in spans), spans)
    if columns > MAX_COLUMNS or len(spans) * columns >= 2**31:
        return form
    firsts, counts = np.array(spans, np.int64).reshape(-1, 2).T
    place_of_column_0 = np.cumsum(counts) - counts - firsts
    shifts = np.arange(len(spans)) * columns - place_of_column_0
    return form._replace(
        column_of_place=pack(np.arange(form.places) + np.repeat(shifts, counts), "int32"),
        place_of_column_0=pack(place_of_column_0.reshape(*shape, 1), "int32"),
    )


def allowed_places(xp: Backend, mask: object, form: MaskForm, outer: Dims, device: Any) -> Any:
    """Bools of shape `outer + (places,)`."""
    allowed, is_in_places = _read(xp, mask, form, outer, device)
    if is_in_places:
        return _broadcast(xp, allowed, (*outer, form.places))
    allowed = _broadcast(xp, allowed, (*outer, *form.shape, form.columns))
    allowed = xp.reshape(allowed, (*outer, math.prod(form.shape) * form.columns))
    if not form.spans:
        return allowed
    return xp.take_columns(allowed, xp.constant(_table(form, form.column_of_place), device))


def allowed_columns(xp: Backend, mask: object, form: MaskForm, outer: Dims, device: Any) -> Any:
    """Bools that broadcast to `outer + shape + (columns,)`.

    Outside an element's own bounds they may say anything.
    """
    allowed, is_in_places = _read(xp, mask, form, outer, device)
    if not is_in_places:
        return allowed
    shape = (*xp.dims(allowed)[:-1], *form.shape, form.columns)
    if form.spans:
        place_of_column_0 = xp.constant(_table(form, form.place_of_column_0), device)
        columns = xp.cast(xp.positions(slice(None), form.columns, device), "int32")
        with xp.broadcasting():
            places = (place_of_column_0 + columns) % form.places
        allowed = xp.take_columns(allowed, xp.reshape(places, (-1,)))
    return xp.reshape(allowed, shape)


def _table(form: MaskForm, table: Packed | None) -> Packed:
    if table is None:
        raise ValueError(
            f"it has too many values for a column each, so its mask must be a tuple or have "
            f"{form.places:,} flags: one for each value of each element"
        )
    return table


def _read(xp: Backend, mask: Any, form: MaskForm, outer: Dims, device: Any) -> tuple[Any, bool]:
    """Bools of `xp`, and whether they lie in places rather than in columns."""
    if isinstance(mask, tuple) and _holds_masks(mask, form):
        if form.groups:
            return _join_groups(xp, mask, form, outer, device), False
        return _join_elements(xp, mask, form, outer, device), True
    owner, array = _as_array(mask)
    given = owner.dims(array)
    if form.is_multi_binary and owner.dtype(array) != "bool" and _has_own_shape(given, form, outer):
        _require_shape(given, (*outer, *form.shape), "outer_dims + shape")
        return _to_backend(xp, owner, _flags_for_values(owner, array), device), False
    is_in_places = _lies_in_places(given, form, outer)
    return _to_backend(xp, owner, _as_bools(owner, array), device), is_in_places


def _lies_in_places(given: Dims, form: MaskForm, outer: Dims) -> bool:
    """The last dim tells. No size of a batch turns one meaning into the other."""
    in_columns, in_places = (*outer, *form.shape, form.columns), (*outer, form.places)
    has_places = len(given) > 0 and isinstance(given[-1], int) and given[-1] == form.places
    if has_places and form.places != form.columns:
        _require_shape(given, in_places, "outer_dims + (the values of all elements,)")
        return True
    fits_columns = _broadcasts(given, in_columns)
    # With one element, or with ranges that do not overlap, places are as many as columns.
    if has_places and form.shape and len(given) == len(in_places) and _same(given, in_places):
        if not fits_columns:
            return True
        if math.prod(form.shape) > 1 and not _same(given[:-1], (1,) * len(outer)):
            raise ValueError(
                f"a mask of shape {given} may have a row for each element, or one for each item "
                f"of the batch; give it the shape {in_columns}, or a tuple of masks"
            )
    if not fits_columns:
        others = f", nor to {in_places}" * (form.places != form.columns)
        _require_shape(given, in_columns, f"outer_dims + shape + (number of values,){others}")
    return False


def _require_shape(given: Dims, shape: Dims, meaning: str) -> None:
    if not _broadcasts(given, shape):
        detail = f"a mask of shape {given} does not broadcast to {shape}, which is {meaning}"
        raise misfit("shape", detail, given, shape)


def _broadcasts(given: Dims, shape: Dims) -> bool:
    spare = len(shape) - len(given)
    return spare >= 0 and not any(
        isinstance(a, int) and isinstance(b, int) and a != b and a != 1
        for a, b in zip(given, shape[spare:], strict=True)
    )


def _same(a: Dims, b: Dims) -> bool:
    """A size that is unknown until a graph runs counts as the same as any."""
    return _broadcasts(a, b) and _broadcasts(b, a)


def _broadcast(xp: Backend, x: Any, shape: Dims) -> Any:
    is_as_it_should_be = xp is NUMPY_BACKEND and x.shape == shape  # spares a slow call
    return x if is_as_it_should_be else xp.np.broadcast_to(x, shape)


# One array


def _as_array(mask: Any) -> tuple[Backend, Any]:
    if compiling() and isinstance(mask, np.ndarray):  # Dynamo cannot read its dtype
        mask = backend_named("torch").from_host(mask, None)
    if (owner := backend_of_array(mask)) is None:
        try:
            array = np.asarray(mask)
        except ValueError:
            raise ValueError(
                "the rows of a mask differ in length; only a tuple can hold a mask for each element"
            ) from None
        if holds_masked(mask):
            raise TypeError("a mask cannot be a numpy.ma array; pass mask.filled(False)")
        owner, mask = NUMPY_BACKEND, array
    if owner.dtype(mask) not in LIMITS:
        detail = f"a mask must hold bools or 0 and 1, got {brief(mask)}"
        raise misfit("dtype", detail, owner.dtype(mask), "bool", of_type=True)
    return owner, mask


def _as_bools(owner: Backend, mask: Any) -> Any:
    if owner.dtype(mask) == "bool":
        return mask
    if owner.on_host(mask):
        values = owner.to_host(mask)
        if np.count_nonzero(odd := values != values.astype(bool)):
            raise ValueError(f"a mask must hold bools or 0 and 1, got {values[odd][0]}")
    return owner.cast(mask, "bool")


def _to_backend(xp: Backend, owner: Backend, allowed: Any, device: Any) -> Any:
    if owner is xp:
        return allowed if xp.device_of(allowed) is None else xp.move(allowed, device)
    return xp.from_host(allowed if owner is NUMPY_BACKEND else owner.to_host(allowed), device)


# Gymnasium's masks


def _has_own_shape(given: Dims, form: MaskForm, outer: Dims) -> bool:
    """Whether a mask has the dims of a value of the leaf, and none more for flags."""
    rank = min(len(given), len(form.shape))
    is_short = 0 < len(given) <= len(outer) + len(form.shape)
    return is_short and _same(given[len(given) - rank :], form.shape[len(form.shape) - rank :])


def _flags_for_values(owner: Backend, values: Any) -> Any:
    """A `MultiBinary`'s mask holds the value that each element is to take, or 2 for either."""
    if owner.on_host(values):
        seen = owner.to_host(values)
        if np.any(odd := (seen != 0) & (seen != 1) & (seen != 2)):
            raise ValueError(f"a MultiBinary's mask holds 0, 1 or 2 for either, got {seen[odd][0]}")
    values = owner.cast(values, "int32")
    return owner.stack([values != 1, values != 0], -1)


def _holds_masks(mask: tuple[Any, ...], form: MaskForm) -> bool:
    """Whether a tuple has a mask for each element or group, rather than an array's rows."""
    if len(mask) == 0 or not (isinstance(mask[0], tuple | list) or _rank(mask[0])):
        return False
    if form.groups:
        return len(form.groups) > 1 or len(mask) == 1
    return len(form.shape) > 0


def _rank(x: object) -> int:
    owner = backend_of_array(x)
    return 0 if owner is None else len(owner.dims(x))


def _join_groups(xp: Backend, masks: Any, form: MaskForm, outer: Dims, device: Any) -> Any:
    if len(masks) != len(form.groups):
        raise misfit("shape", f"expected {len(form.groups)} masks, one a group, got {len(masks)}")
    parts = []
    for mask, count in zip(masks, form.groups, strict=True):
        owner, array = _as_array(mask)
        parts.append(_part(xp, owner, array, (*outer, *form.shape, count), device, "its group"))
    return xp.concat(parts)


def _join_elements(xp: Backend, masks: Any, form: MaskForm, outer: Dims, device: Any) -> Any:
    parts: list[Any] = []
    for index, mask in _by_element(masks, form.shape, ()):
        first, count = form.spans[len(parts)] if form.spans else (0, form.columns)
        owner, array = _as_array(mask)
        width = owner.dims(array)[-1] if _rank(array) else None
        if isinstance(width, int) and width == form.columns and width != count:
            array = array[..., first : first + count]
        parts.append(_part(xp, owner, array, (*outer, count), device, f"element {list(index)}"))
    return xp.concat(parts)


def _by_element(
    masks: Any, shape: tuple[int, ...], index: tuple[int, ...]
) -> list[tuple[tuple[int, ...], Any]]:
    if len(index) == len(shape):
        return [(index, masks)]
    if _rank(masks) == len(shape) - len(index) + 1:  # one array for the rest, with no outer dims
        masks = [masks[i] for i in range(masks.shape[0])]
    if not isinstance(masks, tuple | list) or len(masks) != shape[len(index)]:
        wanted = f"a tuple of {shape[len(index)]} masks{f' at {list(index)}' * bool(index)}"
        raise misfit("shape", f"expected {wanted}, one for each element, got {brief(masks)}")
    return [pair for i, mask in enumerate(masks) for pair in _by_element(mask, shape, (*index, i))]


def _part(xp: Backend, owner: Backend, mask: Any, shape: Dims, device: Any, whose: str) -> Any:
    _require_shape(owner.dims(mask), shape, f"the rows, and a flag for each value of {whose}")
    return _broadcast(xp, _to_backend(xp, owner, _as_bools(owner, mask), device), shape)
