"""Move values between dtypes without wrapping around."""

import math
from typing import Any

import numpy as np

from specnest._backends import Backend
from specnest._base.bounds import Packed, pack, round_inward
from specnest._base.dtypes import COMPLEX_PARTS, FINITE_LIMITS, FORMATS, INTEGERS, LIMITS
from specnest._base.errors import Path, Violation, misfit
from specnest._base.tracing import trace_safe_cache

# A value can be read as any dtype of its own rank or above.
_RANKS = {
    "bool": 0,
    **dict.fromkeys(INTEGERS, 1),
    **dict.fromkeys(FORMATS, 2),
    **dict.fromkeys(COMPLEX_PARTS, 3),
}


def reads_as(source: str, target: str) -> bool:
    """Whether values of one dtype mean the same in another, range and rounding aside."""
    return source == target or _RANKS.get(source, 4) <= _RANKS.get(target, -1)


def dtype_fault(path: Path, got: str, wanted: str, is_lenient: bool) -> Violation | None:
    if got == wanted or (is_lenient and reads_as(got, wanted)):
        return None
    return Violation(path, "dtype", f"expected dtype {wanted}, got {got}", got, wanted)


@trace_safe_cache
def limits_in(dtype: str, least: float, greatest: float) -> tuple[Packed, Packed]:
    """The finite values of `dtype` that come nearest to a range around zero without leaving it."""
    low, high = FINITE_LIMITS[dtype]
    return (
        pack(round_inward(np.array(max(least, low), object), dtype, True), dtype),
        pack(round_inward(np.array(min(greatest, high), object), dtype, False), dtype),
    )


def is_between(xp: Backend, x: Any, low: Packed, high: Packed) -> Any:
    """Element by element. NaN is not."""
    device = xp.device_of(x)
    return xp.at_most(xp.constant(low, device), x) & xp.at_most(x, xp.constant(high, device))


def clip_to(xp: Backend, x: Any, low: Packed, high: Packed) -> Any:
    device = xp.device_of(x)
    return xp.clip(x, xp.constant(low, device), xp.constant(high, device))


def overflow_limits(source: str, target: str) -> tuple[Packed, Packed] | None:
    """The ends of a float dtype `target` as values of `source`, if that has any beyond them."""
    least, greatest = FINITE_LIMITS[target]
    return limits_in(source, least, greatest) if FINITE_LIMITS[source][1] > greatest else None


def is_finite(xp: Backend, x: Any) -> Any:
    return is_between(xp, x, *limits_in(xp.dtype(x), -math.inf, math.inf))


def cast_to_nearest(xp: Backend, x: Any, dtype: str) -> Any:
    """The nearest values of `dtype`. A finite value stays finite."""
    source = xp.dtype(x)
    if source == dtype:
        return x
    if source not in _RANKS or dtype not in _RANKS or _RANKS[source] == 3 > _RANKS[dtype]:
        raise misfit(
            "dtype", f"cannot read {source} values as {dtype}", source, dtype, of_type=True
        )
    if source in COMPLEX_PARTS:
        return xp.complex(cast_to_nearest(xp, xp.complex_parts(x), COMPLEX_PARTS[dtype]))
    if dtype in COMPLEX_PARTS or dtype in FORMATS:
        return xp.cast(_without_overflow(xp, x, COMPLEX_PARTS.get(dtype, dtype)), dtype)
    low, high = limits_in(source, *LIMITS[dtype])
    if source not in FORMATS:
        return xp.cast(clip_to(xp, x, low, high), dtype)
    if xp.on_host(x) and not xp.all(xp.equal(x, x)):
        raise misfit("nan", f"NaN has no nearest {dtype}")
    # The ends of the integers may lie between two floats, so they are put in after the cast.
    x, device = xp.np.round(x), xp.device_of(x)
    least, greatest = (xp.constant(end, device) for end in limits_in(dtype, *LIMITS[dtype]))
    nearest = xp.cast(clip_to(xp, x, low, high), dtype)
    nearest = xp.where(xp.at_most(x, xp.constant(high, device)), nearest, greatest)
    return xp.where(xp.at_most(xp.constant(low, device), x), nearest, least)


def _without_overflow(xp: Backend, x: Any, dtype: str) -> Any:
    """The values with each finite one brought within the range of a float dtype."""
    if (xp.dtype(x), dtype) == ("bfloat16", "float16"):  # it is too coarse for the ends of float16
        x = xp.cast(x, "float32")
    limits = overflow_limits(xp.dtype(x), dtype)
    return xp.where(is_finite(xp, x), clip_to(xp, x, *limits), x) if limits else x
