"""Clip values into their bounds, and map bounded floats to [-1, 1] and back."""

from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.casting import cast_to_nearest, clip_to, is_between
from specnest._backends import Backend
from specnest._core.bounds import Packed, compact, pack
from specnest._core.dtypes import FORMATS
from specnest._core.frozen import FrozenNest
from specnest._core.record import Record
from specnest._ops.support.batch import map_leaves
from specnest._ops.support.entry import takes_data


@takes_data("value")
def clip(value: Any, spec: Any) -> Any:
    """The nearest value within the bounds, in the spec's dtypes. A NaN stays NaN.

    Example:
        >>> sn.clip(np.array([-3, 2, 300]), sn.Spec((), "uint8", 1, 9))
        array([1, 2, 9], dtype=uint8)
    """
    return map_leaves(value, spec, _clip, _bounds)


@takes_data("value")
def normalize(value: Any, spec: Any) -> Any:
    """Map each float with two finite bounds onto [-1, 1]. All else is copied as it is.

    A value outside its bounds lands outside [-1, 1]. Equal bounds map to 0.

    Example:
        >>> sn.normalize(np.float32([0, 5, 10]), sn.Spec((), "float32", 0, 10))
        array([-1.,  0.,  1.], dtype=float32)
    """
    return map_leaves(value, spec, _normalize, _scales)


@takes_data("value")
def denormalize(value: Any, spec: Any) -> Any:
    """The inverse of `normalize`. Whatever is within [-1, 1] comes out within the bounds.

    Example:
        >>> sn.denormalize(np.float32([-1, 0, 1]), sn.Spec((), "float32", 0, 10))
        array([ 0.,  5., 10.], dtype=float32)
    """
    return map_leaves(value, spec, _denormalize, _scales)


def _bounds(nest: FrozenNest) -> tuple[Any, ...]:
    return tuple(None if record.is_open else (record.low, record.high) for record in nest._records)


def _clip(xp: Backend, record: Record, x: Any, bounds: Any) -> Any:
    x = cast_to_nearest(xp, x, record.dtype)
    return x if bounds is None else clip_to(xp, x, *bounds)


class _Scale(NamedTuple):
    """The constants of one leaf. An element that is not bounded has harmless ones."""

    bounded: Packed | None  # None if every element is
    low: Packed
    high: Packed
    minus_one: Packed
    one: Packed
    # A power of two that brings the bounds near 1, so that no range overflows or is flushed.
    unit: Packed
    origin: Packed  # low * unit
    half_width: Packed  # times unit
    shift: Packed  # 1, or 0 where the bounds are equal


def _scales(nest: FrozenNest) -> tuple[_Scale | None, ...]:
    return tuple(_scale(record) if record.is_scalable else None for record in nest._records)


def _scale(record: Record) -> _Scale | None:
    dtype = "float64" if record.dtype == "float64" else "float32"
    low, high = (end.astype(dtype) for end in record.bounds)
    largest = FORMATS[record.dtype].largest
    bounded = (low > -largest) & (high < largest)
    if not bounded.any():
        return None
    low, high = np.where(bounded, low, -1).astype(dtype), np.where(bounded, high, 1).astype(dtype)
    reach = -FORMATS[dtype].least_normal_exponent - 2
    exponent = np.clip(np.frexp(np.maximum(abs(low), abs(high)))[1], -reach, reach)
    unit = np.ldexp(1.0, -exponent).astype(dtype)
    half_width = np.where(low == high, 1, (high * unit - low * unit) / 2)
    constants = (low, high, -1, 1, unit, low * unit, half_width, low != high)
    return _Scale(
        None if bounded.all() else pack(bounded, "bool"),
        *(pack(compact(np.asarray(constant)), dtype) for constant in constants),
    )


def _normalize(xp: Backend, record: Record, x: Any, scale: _Scale | None) -> Any:
    if scale is None:
        return x
    wide = cast_to_nearest(xp, x, scale.low.dtype)
    needed = scale.unit, scale.origin, scale.half_width, scale.shift
    unit, origin, half_width, shift = (xp.constant(c, xp.device_of(x)) for c in needed)
    mapped = (wide * unit - origin) / half_width - shift
    ranges = (scale.low, scale.high), (scale.minus_one, scale.one)
    return _settle(xp, record, scale, wide, mapped, *ranges)


def _denormalize(xp: Backend, record: Record, x: Any, scale: _Scale | None) -> Any:
    if scale is None:
        return x
    wide = cast_to_nearest(xp, x, scale.low.dtype)
    needed = scale.high, scale.one, scale.unit, scale.origin, scale.half_width, scale.shift
    high, one, unit, origin, half_width, shift = (xp.constant(c, xp.device_of(x)) for c in needed)
    # Measuring from the nearer end reaches each end exactly.
    slope = half_width * shift
    from_low, from_high = origin + (wide + one) * slope, high * unit + (wide - one) * slope
    mapped = xp.where(wide < 0, from_low, from_high) / unit
    ranges = (scale.minus_one, scale.one), (scale.low, scale.high)
    return _settle(xp, record, scale, wide, mapped, *ranges)


def _settle(
    xp: Backend, record: Record, scale: _Scale, x: Any, mapped: Any, source: Any, target: Any
) -> Any:
    """Undo rounding that took a value of the source range out of the target range."""
    mapped = xp.where(is_between(xp, x, *source), clip_to(xp, mapped, *target), mapped)
    if scale.bounded is not None:
        mapped = xp.where(xp.constant(scale.bounded, xp.device_of(x)), mapped, x)
    return xp.cast(mapped, record.dtype)
