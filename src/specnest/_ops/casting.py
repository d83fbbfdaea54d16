"""Move values between dtypes without wrapping around."""

from typing import Any

import numpy as np

from specnest._backends import Backend
from specnest._core.bounds import Packed, pack, round_inward
from specnest._core.dtypes import COMPLEX_PARTS, FORMATS, INTEGERS, LIMITS
from specnest._core.tracing import precomputed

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


@precomputed
def limits_in(dtype: str, least: int, greatest: int) -> tuple[Packed, Packed]:
    """The values of `dtype` that come nearest to a range around zero without leaving it."""
    low, high = LIMITS[dtype]
    if dtype in FORMATS:
        low, high = -FORMATS[dtype].largest, FORMATS[dtype].largest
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


def convert(xp: Backend, x: Any, dtype: str) -> Any:
    """The nearest values of `dtype`."""
    source = xp.dtype(x)
    if source == dtype:
        return x
    if source not in _RANKS or dtype not in _RANKS or _RANKS[source] == 3 > _RANKS[dtype]:
        raise TypeError(f"cannot read {source} values as {dtype}")
    if _RANKS[dtype] >= 2:
        return xp.cast(x, dtype)
    if source in FORMATS:
        if xp.on_host(x) and not xp.all(xp.equal(x, x)):
            raise ValueError(f"NaN has no nearest {dtype}")
        x = xp.round(x)
    return xp.cast(clip_to(xp, x, *limits_in(source, *LIMITS[dtype])), dtype)
