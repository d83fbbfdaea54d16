"""Clip values into their bounds, and map bounded floats to [-1, 1] and back."""

from collections.abc import Callable, Sized
from functools import partial
from typing import Any

from specnest._arrays.casting import cast_to_nearest, clip_to, reads_as
from specnest._arrays.scaling import (
    Scale,
    from_unit_range,
    scale_of_floats,
    slopes_of,
    to_unit_range,
    working_dtype,
)
from specnest._backends import Backend
from specnest._backends.base import Dims
from specnest._base.bounds import Packed
from specnest._base.errors import misfit
from specnest._native import NO_LOOPS, native
from specnest._ops import steps
from specnest._ops.steps import CLIP, DENORMALIZE, NORMALIZE
from specnest._plan.batch import Batch, NestT, build_like, read_batch
from specnest._plan.entry import takes_data
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached, each_leaf


@takes_data("value")
def clip(value: NestT, spec: object) -> NestT:
    """The nearest value within the bounds, in the spec's dtypes. A NaN stays NaN.

    Each element is clipped alone, so a one-hot leaf with two ones keeps both.

    Example:
        >>> sn.clip(np.array([-3, 2, 300]), sn.Spec((), "uint8", 1, 9))
        array([1, 2, 9], dtype=uint8)
    """
    return _apply(CLIP, value, spec)


@takes_data("value")
def normalize(value: NestT, spec: object) -> NestT:
    """Map each float with two finite bounds onto [-1, 1]. All else is copied as it is.

    A value outside its bounds lands outside [-1, 1]. Equal bounds map to 0.

    Example:
        >>> sn.normalize(np.float32([0, 5, 10]), sn.Spec((), "float32", 0, 10))
        array([-1.,  0.,  1.], dtype=float32)
    """
    return _apply(NORMALIZE, value, spec)


@takes_data("value")
def denormalize(value: NestT, spec: object) -> NestT:
    """The inverse of `normalize`. Whatever is within [-1, 1] comes out within the bounds.

    Example:
        >>> sn.denormalize(np.float32([-1, 0, 1]), sn.Spec((), "float32", 0, 10))
        array([ 0.,  5., 10.], dtype=float32)
    """
    return _apply(DENORMALIZE, value, spec)


def _apply(action: int, value: NestT, spec: object, required: Dims | None = None) -> NestT:
    batch = read_batch(value, spec, required=required)
    xp, plan, leaves = batch.xp, batch.plan, batch.leaves

    results: list[Any] = [None] * len(leaves)
    left: Sized = leaves
    if batch.loops is not NO_LOOPS:
        results, left, tracked = native.map_values(leaves, cached(plan, _host_steps, action))
        if tracked:
            derivatives = cached(plan, _derivatives, action, xp)
            for i in tracked:  # a node for each, so that no leaf's backward pass frees another's
                results[i] = xp.attach_gradients((results[i], *derivatives[i]), leaves[i])
    if left:
        results = _apply_to_rest(action, batch, results)
    built: NestT = build_like(xp, plan, results, value)
    return built


def _apply_to_rest(action: int, batch: Batch, results: list[Any]) -> list[Any]:
    """By the backend, for each leaf that has no result yet."""

    def apply_to_part(part: Any, inner: Plan, outer: Dims) -> Any:
        return _apply(action, part, inner, outer)

    def apply(kind: LeafKind, leaf: Any, scale: Scale | None, result: Any) -> Any:
        if result is not None:
            return result
        if kind.holds_nests:
            return kind.map_inner(leaf, apply_to_part)
        on = kind.backend_within(batch.xp)
        with on.broadcasting():
            new = _clip(on, kind, leaf) if action == CLIP else _scale(on, kind, leaf, scale, action)
        return on.copy(leaf) if new is leaf else on.as_array(new)

    return each_leaf(batch.plan, apply, batch.leaves, cached(batch.plan, _scales), results)


def _require_dtype(given: str, wanted: str, is_usable: bool) -> None:
    if not is_usable:
        detail = f"expected {wanted} values, got {given}"
        raise misfit("dtype", detail, given, wanted, of_type=True)


def _clip(xp: Backend, kind: LeafKind, x: Any) -> Any:
    given = xp.dtype(x)
    are_real = reads_as(given, "float64") and reads_as(kind.dtype, "float64")
    _require_dtype(given, kind.dtype, are_real or reads_as(given, kind.dtype))
    x = cast_to_nearest(xp, x, kind.dtype)
    return clip_to(xp, x, kind.low, kind.high) if kind.low and kind.high and not kind.is_open else x


def _scale(xp: Backend, kind: LeafKind, x: Any, scale: Scale | None, action: int) -> Any:
    _require_dtype(xp.dtype(x), kind.dtype, reads_as(xp.dtype(x), kind.dtype))
    if scale is None:
        return x
    function = to_unit_range if action == NORMALIZE else from_unit_range
    return xp.cast(function(xp, cast_to_nearest(xp, x, scale.low.dtype), scale), kind.dtype)


def _scales(plan: Plan) -> tuple[Scale | None, ...]:
    return tuple(
        scale_of_floats(kind.bounds, working_dtype(kind.dtype)) if kind.is_scalable else None
        for kind in plan.kinds
    )


def _host_steps(plan: Plan, action: int) -> tuple[steps.Step | None, ...]:
    """A leaf with no step is left to the backend."""

    def step(kind: LeafKind, scale: Scale | None) -> steps.Step | None:
        if not kind.has_fixed_size:
            is_text = not kind.holds_nests and not kind.is_sparse
            return steps.Step(steps.COPY, kind.numpy_dtype) if is_text else None
        if action == CLIP:
            return steps.cast_step(kind) if kind.is_open else steps.clip_step(kind)
        if scale is None:
            return steps.Step(steps.COPY, kind.numpy_dtype)
        return steps.scale_step(action, kind, kind.shape, scale)

    return tuple(map(step, plan.kinds, cached(plan, _scales)))


def _derivatives(plan: Plan, action: int, xp: Backend) -> list[tuple[Callable[..., Any], bool]]:
    """Of each leaf's host step, and whether it needs the leaf. See `Backend.attach_gradients`."""

    def of_scaling(slopes: Packed | None, gradient: Any) -> list[Any]:
        return [steps.times_slopes(xp, gradient, slopes)]

    def of_clipping(low: Packed, high: Packed, gradient: Any, x: Any) -> list[Any]:
        device = xp.device_of(x)
        is_clipped = (x < xp.constant(low, device)) | (x > xp.constant(high, device))
        return [xp.where(is_clipped, xp.scalar(0, xp.dtype(gradient), device), gradient)]

    def derivative(kind: LeafKind, scale: Scale | None) -> tuple[Callable[..., Any], bool]:
        if action == CLIP and kind.low and kind.high and not kind.is_open:
            return partial(of_clipping, kind.low, kind.high), True
        slopes = slopes_of(scale, action == DENORMALIZE) if scale and action != CLIP else None
        return partial(of_scaling, slopes), False

    return list(map(derivative, plan.kinds, cached(plan, _scales)))
