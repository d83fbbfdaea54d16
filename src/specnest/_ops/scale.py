"""Clip values into their bounds, and map bounded floats to [-1, 1] and back."""

from collections.abc import Callable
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
from specnest._base.dtypes import FORMATS
from specnest._base.errors import misfit
from specnest._native import NO_LOOPS, native
from specnest._ops import steps
from specnest._ops.steps import CLIP, DENORMALIZE, NORMALIZE
from specnest._plan.entry import takes_data
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached, each_leaf
from specnest._plan.walker import Batch, NestT, build_like, read_batch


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
    if batch.loops is NO_LOOPS:
        results = _apply_to_rest(action, batch, [None] * len(leaves))
    else:
        results, left = native.map_values(leaves, *cached(plan, _host_steps, action, xp))
        results = _apply_to_rest(action, batch, results) if left else results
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


def _host_steps(plan: Plan, action: int, xp: Backend) -> tuple[Any, Any]:
    """Each leaf's step, or `None` to leave it to the backend; and the model for its gradient."""

    def step(kind: LeafKind, scale: Scale | None) -> steps.Step | None:
        if kind.holds_nests or kind.is_sparse:
            return None
        if action == CLIP and kind.has_fixed_size:
            return steps.cast_step(kind) if kind.is_open else steps.clip_step(kind)
        if scale is None:
            return steps.Step(steps.COPY, kind.numpy_dtype)
        return steps.scale_step(action, kind, kind.shape, scale)

    def model(kind: LeafKind, scale: Scale | None) -> Callable[[Any], Any]:
        """One operation that has the step's derivative, where the step itself is a dozen."""
        if action == CLIP and kind.low and kind.high and kind.dtype in FORMATS:
            low, high = xp.constant(kind.low, host), xp.constant(kind.high, host)
            return lambda x: xp.clip_for_gradient(x, low, high)
        if scale is None:
            return xp.copy
        slopes = xp.constant(slopes_of(scale, action == DENORMALIZE), host)
        return lambda x: x * slopes

    scales, host = cached(plan, _scales), xp.parse_device("cpu")
    return tuple(map(step, plan.kinds, scales)), tuple(map(model, plan.kinds, scales))
