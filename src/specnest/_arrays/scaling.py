"""Map bounded numbers onto [-1, 1] and back. `_ops/steps.py` must give the same bits."""

from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.casting import clip_to, is_between
from specnest._backends import Backend
from specnest._base.bounds import Array, Packed, compact, pack
from specnest._base.dtypes import FORMATS, name_of


class Scale(NamedTuple):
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


def working_dtype(*dtypes: str) -> str:
    """The float dtype to compute in."""
    return "float64" if "float64" in dtypes else "float32"


def scale_of_floats(
    bounds: tuple[Array, Array], dtype: str, by_limits: bool = False
) -> Scale | None:
    """The scale of a float leaf, in `dtype`; `None` unless some element has two finite bounds.

    The largest number of its dtype is no bound. Nor, unless `by_limits`, is that of float32, which
    environments give for "no bound" in float64 too.
    """
    low, high = (end.astype(dtype) for end in bounds)
    largest = FORMATS[name_of(bounds[0].dtype)].largest
    bounded = (low > -largest) & (high < largest)
    if not by_limits:
        with np.errstate(over="ignore"):
            largest = FORMATS["float32"].largest
            bounded &= (low.astype("float32") != -largest) & (high.astype("float32") != largest)
    if not bounded.any():
        return None
    scale = scale_between(np.where(bounded, low, -1), np.where(bounded, high, 1), dtype)
    return scale if bounded.all() else scale._replace(bounded=pack(bounded, "bool"))


def scale_between(low: Array, high: Array, dtype: str) -> Scale:
    low, high = low.astype(dtype), high.astype(dtype)
    reach = -FORMATS[dtype].least_normal_exponent - 2
    exponent = np.clip(np.frexp(np.maximum(abs(low), abs(high)))[1], -reach, reach)
    unit = np.ldexp(1.0, -exponent).astype(dtype)
    half_width = np.where(low == high, 1, (high * unit - low * unit) / 2)
    constants = (low, high, -1, 1, unit, low * unit, half_width, low != high)
    return Scale(None, *(pack(compact(np.asarray(constant)), dtype) for constant in constants))


def slopes_of(scale: Scale, is_inverse: bool) -> Packed:
    """The derivative of `to_unit_range`, or of `from_unit_range`."""
    unit, half_width, shift = (it.unpack() for it in (scale.unit, scale.half_width, scale.shift))
    with np.errstate(over="ignore"):
        slopes = half_width * shift / unit if is_inverse else unit / half_width
    bounded = True if scale.bounded is None else scale.bounded.unpack()
    return pack(np.where(bounded, slopes, 1), scale.low.dtype)


def to_unit_range(xp: Backend, x: Any, scale: Scale) -> Any:
    """`x` has the scale's dtype, and so does the result."""
    needed = scale.unit, scale.origin, scale.half_width, scale.shift
    unit, origin, half_width, shift = (xp.constant(c, xp.device_of(x)) for c in needed)
    mapped = (x * unit - origin) / half_width - shift
    return _settle(xp, scale, x, mapped, (scale.low, scale.high), (scale.minus_one, scale.one))


def from_unit_range(xp: Backend, x: Any, scale: Scale) -> Any:
    needed = scale.high, scale.one, scale.unit, scale.origin, scale.half_width, scale.shift
    high, one, unit, origin, half_width, shift = (xp.constant(c, xp.device_of(x)) for c in needed)
    # Measuring from the nearer end reaches each end exactly.
    slope = half_width * shift
    from_low, from_high = origin + (x + one) * slope, high * unit + (x - one) * slope
    mapped = xp.where(x < 0, from_low, from_high) / unit
    return _settle(xp, scale, x, mapped, (scale.minus_one, scale.one), (scale.low, scale.high))


def _settle(
    xp: Backend,
    scale: Scale,
    x: Any,
    mapped: Any,
    source: tuple[Packed, Packed],
    target: tuple[Packed, Packed],
) -> Any:
    """Undo rounding that took a value of the source range out of the target range."""
    mapped = xp.where(is_between(xp, x, *source), clip_to(xp, mapped, *target), mapped)
    if scale.bounded is None:
        return mapped
    return xp.where(xp.constant(scale.bounded, xp.device_of(x)), mapped, x)
