"""From vectors to a nest: of values, or of scores for the user's own distributions."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from specnest._arrays.casting import cast_to_nearest, clip_to
from specnest._arrays.scaling import Scale, from_unit_range
from specnest._backends import Backend, backend_of_array
from specnest._backends.base import Dims
from specnest._base.bounds import Packed, first_index, pack
from specnest._base.dtypes import COMPLEX_PARTS, FORMATS, LIMITS
from specnest._base.errors import brief, misfit
from specnest._base.tracing import current_loops, trace_safe_cache
from specnest._native import NO_LOOPS, native
from specnest._ops.flatten.one_hot import (
    OneHot,
    best_values,
    mark_values,
    padded_places,
    reduce_each,
    runs_in,
    shape_of_choices,
)
from specnest._ops.flatten.plan import (
    Coding,
    HostSteps,
    Options,
    Shift,
    host_slopes,
    host_steps,
    stored_vector_plan,
    times_slopes,
    vector_plan,
)
from specnest._ops.masks import MaskForm, allowed_places, mask_form, masks_by_leaf
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build, cached, each_leaf
from specnest._plan.storable import as_storable
from specnest._plan.walker import Batch, as_backend_array, build_like, loops_for, walk


def decode(vector: object, spec: Plan, options: Options, mask: object) -> Any:
    batch, host = _read_vector(vector, spec, options)
    masks = None if mask is None else _read_masks(batch, spec, options, mask)
    if host is None:
        leaves = _decode_rest(batch, spec, options, masks, [None] * len(spec.paths))
    else:
        plan, flags = host.plan, _as_host_flags(batch.xp, masks) if masks else None
        leaves, left, tracked = native.unflatten(
            batch.leaves[0], plan.shapes, host.decode, plan.spans, flags
        )
        if tracked:
            _attach_gradients(batch, spec, options, leaves, tracked)
        if left:
            leaves = _decode_rest(batch, spec, options, masks, leaves)
    return build_like(batch.xp, spec, leaves, None)


def _decode_rest(
    batch: Batch, spec: Plan, options: Options, masks: list[Any] | None, leaves: list[Any]
) -> list[Any]:
    """Have the backend make each leaf that is still `None`."""
    xp, vector = batch.xp, batch.leaves[0]
    _require_dtype(xp.dtype(vector), LIMITS, "real numbers")
    stored = as_storable(xp, spec, batch.device)
    plan = stored_vector_plan(spec, stored, options)

    def decode_leaf(
        kind: LeafKind, coding: Coding, shape: Dims, span: Any, allowed: Any, leaf: Any
    ) -> Any:
        if leaf is not None:
            return leaf
        places = vector[..., span[0] : span[1]]
        if coding.one_hot is None:
            return xp.as_array(_from_numbers(xp, kind, places, shape, coding))
        return xp.as_array(_most_likely(xp, kind, places, shape, coding.one_hot, allowed))

    masks = masks or [None] * len(leaves)
    with xp.broadcasting():
        return each_leaf(stored, decode_leaf, plan.codings, plan.shapes, plan.spans, masks, leaves)


def _attach_gradients(
    batch: Batch, spec: Plan, options: Options, leaves: list[Any], tracked: Sequence[int]
) -> None:
    xp, outer, device = batch.xp, batch.outer, batch.device
    dtype = xp.dtype(batch.leaves[0])

    def derivative(*gradients: Any) -> list[Any]:
        plan, slopes = cached(spec, vector_plan, options), cached(spec, host_slopes, options, True)
        by_leaf, pieces = dict(zip(tracked, gradients, strict=True)), []
        for position in plan.order:
            width = plan.spans[position][1] - plan.spans[position][0]
            if position in by_leaf:
                piece = times_slopes(xp, by_leaf[position], slopes[position])
                pieces.append(xp.cast(xp.reshape(piece, (*outer, width)), dtype))
            else:
                pieces += xp.zeros((dtype,), ((width,),), outer, device)
        return [xp.concat(pieces)]

    attached = xp.attach_gradients([leaves[i] for i in tracked], batch.leaves, derivative)
    for position, leaf in zip(tracked, attached, strict=True):
        leaves[position] = leaf


def split(vector: object, spec: Plan, options: Options, mask: object) -> Any:
    batch, plan = _read_vector(vector, spec, options)[0], cached(spec, vector_plan, options)
    xp, scores, outer, device = batch.xp, batch.leaves[0], batch.outer, batch.device
    _require_dtype(xp.dtype(scores), FORMATS, "floats")
    masks = _read_masks(batch, spec, options, mask)

    def split_leaf(
        _: LeafKind, coding: Coding, shape: Dims, span: Any, allowed: Any, padding: Any
    ) -> Any:
        places, one_hot = scores[..., span[0] : span[1]], coding.one_hot
        if one_hot is None:
            return xp.reshape(places, (*outer, *shape, *((2,) if coding.is_complex else ())))
        lowest = xp.constant(_extremes(xp.dtype(scores))[1], device)
        if allowed is not None:
            _require_a_choice(xp, allowed, shape, one_hot)
            places = xp.where(allowed, places, lowest)
        if padding is not None:
            columns, is_own = xp.constant(padding[0], device), xp.constant(padding[1], device)
            padded = xp.take_columns(_as_runs(xp, places, shape, one_hot), columns)
            places = xp.where(is_own, padded, lowest)
        return xp.reshape(places, (*outer, *shape_of_choices(one_hot, shape), one_hot.largest))

    paddings = cached(spec, _paddings, options)
    with xp.broadcasting():
        parts = each_leaf(spec, split_leaf, plan.codings, plan.shapes, plan.spans, masks, paddings)
    return build(spec, parts, outer)


def _paddings(spec: Plan, options: Options) -> tuple[tuple[Packed, Packed] | None, ...]:
    def padding(_: LeafKind, coding: Coding) -> tuple[Packed, Packed] | None:
        return padded_places(coding.one_hot) if coding.one_hot and coding.one_hot.uneven else None

    return tuple(each_leaf(spec, padding, cached(spec, vector_plan, options).codings))


def _read_vector(vector: Any, spec: Plan, options: Options) -> tuple[Batch, HostSteps | None]:
    """The vector as a batch of one leaf, and the steps for it if the loops may touch it."""
    host = cached(spec, host_steps, options) if current_loops() is not NO_LOOPS else None
    if host is None or not (batch := walk(host.vector, vector, 0)):
        batch = _read_any_vector(vector, spec, cached(spec, vector_plan, options).size)
    return batch, None if batch.loops is NO_LOOPS else host


def _read_any_vector(vector: Any, spec: Plan, size: int) -> Batch:
    if isinstance(vector, np.ma.MaskedArray):
        detail = "the vector is a masked array, whose mask would be lost; fill it, or pass mask="
        raise misfit("type", detail, type(vector).__name__)
    if (xp := backend_of_array(vector)) is None:
        detail = f"the vector must be an array, got {brief(vector)}"
        raise misfit("type", detail, type(vector).__name__)
    device = xp.device_of(vector)
    vector = as_backend_array(xp, vector, xp.dtype(vector), device)
    dims = xp.dims(vector)
    if dims and not isinstance(dims[-1], int):
        vector = xp.reshape(vector, (*dims[:-1], size))  # checks it when the graph runs
    elif not dims or dims[-1] != size:
        detail = f"the vector must have {size} numbers in its last dim, got shape {dims}"
        raise misfit("shape", detail, dims, (size,))
    return Batch(xp, spec, [vector], dims[:-1], device, loops_for(xp))


def _require_dtype(dtype: str, allowed: Container[str], words: str) -> None:
    if dtype not in allowed:
        raise misfit("dtype", f"the vector must hold {words}, got {dtype}", dtype, of_type=True)


def _read_masks(batch: Batch, spec: Plan, options: Options, mask: object) -> list[Any]:
    """For each leaf, `None` or a bool for each of its places."""
    xp, outer, device = batch.xp, batch.outer, batch.device

    def read(_: LeafKind, mask: Any, form: MaskForm | None) -> Any:
        return None if form is None else allowed_places(xp, mask, form, outer, device)

    masks = masks_by_leaf(spec.tree, mask)
    are_masked = tuple([it is not None for it in masks])
    return each_leaf(spec, read, masks, cached(spec, _mask_forms, options, are_masked))


def _mask_forms(spec: Plan, options: Options, are_masked: tuple[bool, ...]) -> tuple[Any, ...]:
    def form(kind: LeafKind, coding: Coding, shape: Dims, is_masked: bool) -> MaskForm | None:
        if is_masked and coding.one_hot is None:
            raise ValueError("it has a mask, but is not one-hot in this layout")
        return mask_form(kind, shape) if is_masked else None

    plan = cached(spec, vector_plan, options)
    return tuple(each_leaf(spec, form, plan.codings, plan.shapes, are_masked))


def _as_host_flags(xp: Backend, masks: list[Any]) -> tuple[Any, ...]:
    """A mask on a device stays there, and so leaves its leaf to the backend."""
    return tuple(
        np.ascontiguousarray(xp.to_host(it)) if it is not None and xp.on_host(it) else it
        for it in masks
    )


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


def _most_likely(
    xp: Backend, kind: LeafKind, places: Any, shape: Dims, one_hot: OneHot, allowed: Any
) -> Any:
    scores = places if xp.dtype(places) in FORMATS else cast_to_nearest(xp, places, "float32")
    if allowed is not None:
        _require_a_choice(xp, allowed, shape, one_hot)
        scores = _only_allowed(xp, scores, allowed)
    best = best_values(xp, _as_runs(xp, scores, shape, one_hot), one_hot)
    if one_hot.is_groups:
        best = xp.cast(mark_values(xp, best, one_hot), kind.dtype)
    return xp.reshape(best, (*xp.dims(places)[:-1], *shape))


def _as_runs(xp: Backend, places: Any, shape: Dims, one_hot: OneHot) -> Any:
    outer = xp.dims(places)[:-1]
    return xp.reshape(places, (*outer, runs_in(one_hot, shape), one_hot.values.shape[0]))


def _require_a_choice(xp: Backend, allowed: Any, shape: Dims, one_hot: OneHot) -> None:
    if xp.is_traced(allowed):
        return
    flags = _as_runs(xp, xp.cast(allowed, "int32"), shape, one_hot)
    has_choice = reduce_each(xp, flags, one_hot, xp.sum) > 0
    if not xp.all(has_choice):
        dims = (*xp.dims(allowed)[:-1], *shape_of_choices(one_hot, shape))
        index = list(first_index(~np.reshape(xp.to_host(has_choice), dims)))
        raise ValueError(f"the mask allows no value{f' in row {index}' * bool(index)}")


def _only_allowed(xp: Backend, scores: Any, allowed: Any) -> Any:
    """Scores whose arg-max is an allowed place, whatever they were."""
    device = xp.device_of(scores)
    never, _, low, highest = _extremes(xp.dtype(scores))
    # TensorFlow's arg-max passes over NaN, and takes the least float for no candidate.
    scores = xp.where(xp.equal(scores, scores), scores, xp.constant(highest, device))
    return xp.where(allowed, clip_to(xp, scores, low, highest), xp.constant(never, device))


@trace_safe_cache
def _extremes(dtype: str) -> tuple[Packed, ...]:
    lowest = -FORMATS[dtype].largest
    return tuple(pack(x, dtype) for x in (-np.inf, lowest, lowest / 2, np.inf))
