"""From vectors to a nest."""

import math
from typing import Any

import numpy as np

from specnest._arrays.casting import cast_to_nearest, clip_to
from specnest._arrays.columns import Choices, Columns, choices_of, within_bounds
from specnest._arrays.mask import read_mask
from specnest._arrays.scaling import Scale, from_unit_range
from specnest._backends import Backend, backend_of_array
from specnest._backends.base import Dims
from specnest._base.bounds import Packed, first_index, pack
from specnest._base.dtypes import COMPLEX_PARTS, FORMATS
from specnest._base.errors import brief
from specnest._base.tracing import precomputed
from specnest._ops.flatten.plan import Coding, Options, Shift, Unequal, make_plan, plan_for
from specnest._ops.flatten.segments import Segments, best_places, reduce_each, spread
from specnest._plan.batch import as_backend_array
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build, cached, each_leaf, to_user_values
from specnest._plan.storable import as_storable


def decode(vector: Any, spec: Plan, options: Options, masks: list[Any] | None) -> Any:
    """`masks` has each leaf's mask, or `None`."""
    if (xp := backend_of_array(vector)) is None:
        raise TypeError(f"vector must be an array, got {brief(vector)}")
    device = xp.device_of(vector)
    nest = as_storable(xp, spec, device)
    plan = plan_for(xp, spec, nest, options)
    vector = as_backend_array(xp, vector, xp.dtype(vector), device)
    dims = xp.dims(vector)
    if not dims or (isinstance(dims[-1], int) and dims[-1] != plan.size):
        raise ValueError(f"vector must have {plan.size} numbers in its last dim, got shape {dims}")
    outer = dims[:-1]
    vector = xp.reshape(vector, (*outer, plan.size))  # checks a last dim unknown while tracing

    def decode_leaf(kind: LeafKind, coding: Coding, shape: Any, span: Any, mask: Any) -> Any:
        places = vector[..., span[0] : span[1]]
        if coding.columns is not None:
            leaf = _most_likely(xp, places, shape, coding.columns, mask)
        elif coding.unequal is not None:
            leaf = _most_likely_unequal(xp, places, shape, coding.unequal, mask)
        elif coding.groups is not None:
            leaf = xp.cast(_one_in_each_group(xp, places, shape, coding.groups, mask), kind.dtype)
        elif mask is not None:
            raise ValueError("it has a mask, but is not one-hot in this layout")
        else:
            leaf = _from_numbers(xp, kind, places, shape, coding)
        return xp.as_array(leaf)

    def join_mask(kind: LeafKind, shape: Any, mask: Any, choices: Choices | None) -> Any:
        """One array from Gymnasium's tuple, with a mask for each element or group."""
        if choices is None:
            return mask
        columns = () if choices.columns.groups else choices.columns.values.shape
        return read_mask(xp, mask, (*outer, *shape, *columns), device, choices)

    masks = masks or [None] * len(plan.codings)
    if any(are_tuples := tuple([isinstance(mask, tuple) for mask in masks])):
        choices = cached(nest, _choices, options, are_tuples)
        masks = each_leaf(nest, join_mask, plan.shapes, masks, choices)
    with xp.broadcasting():
        leaves = each_leaf(nest, decode_leaf, plan.codings, plan.shapes, plan.spans, masks)
    return build(nest, to_user_values(xp, nest, leaves), outer)


def _choices(plan: Plan, options: Options, wanted: tuple[bool, ...]) -> tuple[Any, ...]:
    def choices(kind: LeafKind, shape: Any, is_wanted: bool) -> Choices | None:
        columns = kind.columns() if is_wanted else None
        return columns and choices_of(columns, columns, kind.choices_in(shape))

    return tuple(each_leaf(plan, choices, cached(plan, make_plan, *options).shapes, wanted))


def _from_numbers(xp: Backend, kind: LeafKind, places: Any, shape: Dims, coding: Coding) -> Any:
    outer = xp.dims(places)[:-1]
    if coding.is_complex:
        parts = xp.reshape(places, (*outer, *shape, 2))
        return xp.complex(xp.copy(cast_to_nearest(xp, parts, COMPLEX_PARTS[kind.dtype])))
    numbers = xp.reshape(places, (*outer, *shape))
    if coding.scale is not None:
        return _denormalized(xp, kind, numbers, coding.scale, coding.shift)
    leaf = cast_to_nearest(xp, numbers, kind.dtype)
    return xp.copy(leaf) if leaf is numbers else leaf


def _denormalized(xp: Backend, kind: LeafKind, x: Any, scale: Scale, shift: Shift | None) -> Any:
    mapped = from_unit_range(xp, cast_to_nearest(xp, x, scale.low.dtype), scale)
    leaf = cast_to_nearest(xp, mapped, kind.dtype)
    if shift is None:
        return leaf
    shifted = xp.bitcast(clip_to(xp, leaf, shift.low, shift.high), shift.by.dtype)
    return xp.bitcast(shifted + xp.constant(shift.by, xp.device_of(x)), kind.dtype)


def _most_likely(xp: Backend, places: Any, shape: Dims, columns: Columns, mask: Any) -> Any:
    device, outer = xp.device_of(places), xp.dims(places)[:-1]
    full = (*outer, *shape, columns.values.shape[0])
    scores, allowed = _as_floats(xp, xp.reshape(places, full)), within_bounds(xp, columns, device)
    if mask is not None:
        allowed = _read_mask(xp, mask, places, full)
        _require_a_choice(xp, xp.sum(xp.cast(allowed, "int32")))
        scores = _nan_first(xp, scores)
    if allowed is not None:
        scores = _only_allowed(xp, scores, allowed)
    return xp.take(xp.constant(columns.values, device), xp.argmax(scores))


def _most_likely_unequal(xp: Backend, places: Any, shape: Dims, unequal: Unequal, mask: Any) -> Any:
    device, outer, allowed = xp.device_of(places), xp.dims(places)[:-1], None
    if mask is not None and _has_own_places(xp, mask, places, unequal.span):
        allowed = _read_mask(xp, mask, places, xp.dims(places))
    elif mask is not None:
        if unequal.mask_places is None:
            raise ValueError(f"its mask must have the shape of its places, {xp.dims(places)}")
        columns = _read_mask(xp, mask, places, (*outer, *shape, unequal.span))
        columns = xp.reshape(columns, (*outer, math.prod(shape) * unequal.span))
        allowed = xp.take_columns(columns, xp.constant(unequal.mask_places, device))
    best = _best_allowed(xp, places, unequal.segments, allowed)
    return xp.reshape(xp.take(xp.constant(unequal.values, device), best), (*outer, *shape))


def _one_in_each_group(xp: Backend, places: Any, shape: Dims, groups: Segments, mask: Any) -> Any:
    full = (*xp.dims(places)[:-1], *shape)
    allowed = None if mask is None else _read_mask(xp, mask, places, full)
    best = _best_allowed(xp, xp.reshape(places, full), groups, allowed)
    return xp.equal(spread(xp, best, groups), xp.constant(groups.places, xp.device_of(places)))


def _best_allowed(xp: Backend, scores: Any, segments: Segments, allowed: Any) -> Any:
    scores = _as_floats(xp, scores)
    if allowed is not None:
        _require_a_choice(xp, reduce_each(xp, xp.cast(allowed, "int32"), segments, xp.sum))
        scores = _only_allowed(xp, _nan_first(xp, scores), allowed)
    return best_places(xp, scores, segments)


def _has_own_places(xp: Backend, mask: Any, places: Any, columns: int) -> bool:
    """Whether a mask lies as the leaf does in the vector, rather than as for sampling."""
    owner, width = backend_of_array(mask), xp.dims(places)[-1]
    return owner is not None and width != columns and owner.dims(mask)[-1:] == (width,)


def _read_mask(xp: Backend, mask: Any, places: Any, shape: Dims) -> Any:
    given = xp.dims(places) if _has_own_places(xp, mask, places, shape[-1]) else shape
    allowed = read_mask(xp, mask, given, xp.device_of(places))
    return xp.reshape(xp.broadcast_to(allowed, given), shape)


def _require_a_choice(xp: Backend, counts: Any) -> None:
    if not xp.is_traced(counts) and not xp.all(counts > 0):
        index = list(first_index(xp.to_host(counts) == 0))
        raise ValueError(f"the mask allows no value{f' in row {index}' * bool(index)}")


def _as_floats(xp: Backend, scores: Any) -> Any:
    return scores if xp.dtype(scores) in FORMATS else cast_to_nearest(xp, scores, "float32")


def _nan_first(xp: Backend, scores: Any) -> Any:
    """TensorFlow's arg-max passes over NaN, and might then take a value that is not allowed."""
    highest = xp.constant(_extremes(xp.dtype(scores))[2], xp.device_of(scores))
    return xp.where(xp.equal(scores, scores), scores, highest)


def _only_allowed(xp: Backend, scores: Any, allowed: Any) -> Any:
    never, low, high = _extremes(xp.dtype(scores))
    scores = clip_to(xp, scores, low, high)
    return xp.where(allowed, scores, xp.constant(never, xp.device_of(scores)))


@precomputed
def _extremes(dtype: str) -> tuple[Packed, ...]:
    # Half the least float, since TensorFlow's arg-max takes the least one for no candidate.
    return tuple(pack(x, dtype) for x in (-np.inf, -FORMATS[dtype].largest / 2, np.inf))
