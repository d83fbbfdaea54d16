"""Clip values into their bounds, and map bounded floats to [-1, 1] and back."""

from collections.abc import Callable
from typing import Any

from specnest._arrays.casting import cast_to_nearest, clip_to
from specnest._arrays.scaling import (
    Scale,
    from_unit_range,
    scale_of_floats,
    to_unit_range,
    working_dtype,
)
from specnest._backends import Backend
from specnest._backends.base import Dims
from specnest._base.bounds import Packed
from specnest._ops import fast_values, steps
from specnest._plan.batch import NestT, read_batch
from specnest._plan.entry import takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build, cached, each_leaf, to_user_values

Bounds = tuple[Packed, Packed]


@takes_data("value")
def clip(value: NestT, spec: object) -> NestT:
    """The nearest value within the bounds, in the spec's dtypes. A NaN stays NaN.

    Each element is clipped alone, so a one-hot leaf with two ones keeps both.

    Example:
        >>> sn.clip(np.array([-3, 2, 300]), sn.Spec((), "uint8", 1, 9))
        array([1, 2, 9], dtype=uint8)
    """
    return _apply(value, spec, steps.CLIP, _clip, _bounds)


@takes_data("value")
def normalize(value: NestT, spec: object) -> NestT:
    """Map each float with two finite bounds onto [-1, 1]. All else is copied as it is.

    A value outside its bounds lands outside [-1, 1]. Equal bounds map to 0.

    Example:
        >>> sn.normalize(np.float32([0, 5, 10]), sn.Spec((), "float32", 0, 10))
        array([-1.,  0.,  1.], dtype=float32)
    """
    return _apply(value, spec, steps.NORMALIZE, _normalize, _scales)


@takes_data("value")
def denormalize(value: NestT, spec: object) -> NestT:
    """The inverse of `normalize`. Whatever is within [-1, 1] comes out within the bounds.

    Example:
        >>> sn.denormalize(np.float32([-1, 0, 1]), sn.Spec((), "float32", 0, 10))
        array([ 0.,  5., 10.], dtype=float32)
    """
    return _apply(value, spec, steps.DENORMALIZE, _denormalize, _scales)


def _apply(
    value: NestT,
    spec: object,
    action: int,
    function: Callable[[Backend, LeafKind, Any, Any], Any],
    constants: Callable[[Plan], tuple[Any, ...]],
    required: Dims | None = None,
) -> NestT:
    """`action` in compiled loops if they take the value, and else `function` for each leaf."""
    plan = plan_of(spec)
    if required is None:
        result: NestT = fast_values.map_values(plan, value, action, constants)
        if result is not None:
            return result
    xp, plan, leaves, _, _, _ = read_batch(value, plan, required=required)

    def apply_to_part(part: Any, inner: Plan, outer: Dims) -> Any:
        return _apply(part, inner, action, function, constants, outer)

    def apply(kind: LeafKind, leaf: Any, entry: object) -> Any:
        if kind.holds_nests:
            return kind.map_inner(leaf, apply_to_part)
        owner = kind.backend_within(xp)
        with owner.broadcasting():
            new = function(owner, kind, leaf, entry)
        return owner.copy(leaf) if new is leaf else owner.as_array(new)

    leaves = each_leaf(plan, apply, leaves, cached(plan, constants))
    result = build(plan, to_user_values(xp, plan, leaves), None, value)
    return result


def _bounds(plan: Plan) -> tuple[Any, ...]:
    return tuple(None if kind.is_open else (kind.low, kind.high) for kind in plan.kinds)


def _clip(xp: Backend, kind: LeafKind, x: Any, bounds: Bounds | None) -> Any:
    x = cast_to_nearest(xp, x, kind.dtype)
    return x if bounds is None else clip_to(xp, x, *bounds)


def _scales(plan: Plan) -> tuple[Scale | None, ...]:
    return tuple(
        scale_of_floats(kind.bounds, working_dtype(kind.dtype)) if kind.is_scalable else None
        for kind in plan.kinds
    )


def _normalize(xp: Backend, kind: LeafKind, x: Any, scale: Scale | None) -> Any:
    if scale is None:
        return x
    wide = cast_to_nearest(xp, x, scale.low.dtype)
    return xp.cast(to_unit_range(xp, wide, scale), kind.dtype)


def _denormalize(xp: Backend, kind: LeafKind, x: Any, scale: Scale | None) -> Any:
    if scale is None:
        return x
    wide = cast_to_nearest(xp, x, scale.low.dtype)
    return xp.cast(from_unit_range(xp, wide, scale), kind.dtype)
