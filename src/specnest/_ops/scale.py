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
from specnest._core.bounds import Packed
from specnest._core.freezing import freeze
from specnest._core.frozen import FrozenNest, build, cached, each_leaf
from specnest._core.record import Record
from specnest._ops.support import fast_values, steps
from specnest._ops.support.arguments import deliver
from specnest._ops.support.batch import NestT, read_batch
from specnest._ops.support.entry import takes_data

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
    function: Callable[[Backend, Record, Any, Any], Any],
    constants: Callable[[FrozenNest], tuple[Any, ...]],
    required: Dims | None = None,
) -> NestT:
    """`action` in compiled loops if they take the value, and else `function` for each leaf."""
    nest = freeze(spec)
    if required is None:
        result: NestT = fast_values.map_values(nest, value, action, constants)
        if result is not None:
            return result
    xp, nest, leaves, _, _ = read_batch(value, nest, required=required)

    def apply_to_part(part: Any, inner: FrozenNest, outer: Dims) -> Any:
        return _apply(part, inner, action, function, constants, outer)

    def apply(record: Record, leaf: Any, entry: object) -> Any:
        if record.is_boxed:
            return record.map_inner(leaf, apply_to_part)
        owner = record.backend_within(xp)
        with owner.broadcasting():
            new = function(owner, record, leaf, entry)
        return owner.copy(leaf) if new is leaf else owner.as_array(new)

    leaves = each_leaf(nest, apply, leaves, cached(nest, constants))
    result = build(nest, deliver(xp, nest, leaves), None, value)
    return result


def _bounds(nest: FrozenNest) -> tuple[Any, ...]:
    return tuple(None if record.is_open else (record.low, record.high) for record in nest._records)


def _clip(xp: Backend, record: Record, x: Any, bounds: Bounds | None) -> Any:
    x = cast_to_nearest(xp, x, record.dtype)
    return x if bounds is None else clip_to(xp, x, *bounds)


def _scales(nest: FrozenNest) -> tuple[Scale | None, ...]:
    return tuple(scale_of_floats(record, working_dtype(record.dtype)) for record in nest._records)


def _normalize(xp: Backend, record: Record, x: Any, scale: Scale | None) -> Any:
    if scale is None:
        return x
    wide = cast_to_nearest(xp, x, scale.low.dtype)
    return xp.cast(to_unit_range(xp, wide, scale), record.dtype)


def _denormalize(xp: Backend, record: Record, x: Any, scale: Scale | None) -> Any:
    if scale is None:
        return x
    wide = cast_to_nearest(xp, x, scale.low.dtype)
    return xp.cast(from_unit_range(xp, wide, scale), record.dtype)
