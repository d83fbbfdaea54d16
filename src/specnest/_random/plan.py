"""Plain draws, which the kinds of leaf ask for, and which are all that an engine has to make."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from specnest._base import bounds
from specnest._base.bounds import Array, Packed, read_bound
from specnest._base.cache import BoundedCache
from specnest._base.dtypes import FINITE_LIMITS, FORMATS, NUMPY
from specnest._base.errors import brief
from specnest._random.stream import Draw, words_per_number

_CACHED_PER_PLAN = 32
_LARGEST_CACHED_BOUNDS = 1024  # bytes
# No integer's probability is off by more than 2**-_BIAS_BITS of itself.
_BIAS_BITS = 16
_CHUNK = 2**16  # elements at a time, so that only the table itself is as large as the bounds

# A `minimum=` or `maximum=` argument, exact and hashable: its shape and its flat values.
Limit = tuple[tuple[int, ...], tuple[int | float, ...]]


class DrawPlan:
    """The draws of a nest, and whatever the engines have derived from them."""

    def __init__(self, draws: Sequence[Draw]) -> None:
        self.draws = tuple(draws)
        self.cache = BoundedCache(_CACHED_PER_PLAN)
        self._largest = max((math.prod(draw.shape) for draw in draws), default=0)

    def require_room(self, outer: Sequence[int], start: int) -> None:
        """Refuse a `start` that would make an element's index overflow the counter."""
        if max(start, (start + outer[0]) * math.prod(outer[1:]) * self._largest - 1) >= 2**64:
            raise ValueError(f"start={start} is too large: a leaf's stream has 2**64 elements")


def draw_integers(
    stream: int,
    shape: tuple[int, ...],
    dtype: str,
    least: ArrayLike | None = None,
    greatest: ArrayLike | None = None,
) -> Draw:
    """Integers between two bounds, which default to the dtype's limits."""
    low, high = (
        read_bound(least, shape, dtype, True)[0],
        read_bound(greatest, shape, dtype, False)[0],
    )
    assert low and high
    return draw_between(stream, shape, low, high)


def draw_between(
    stream: int,
    shape: tuple[int, ...],
    low: Packed,
    high: Packed,
    minimum: Limit | None = None,
    maximum: Limit | None = None,
) -> Draw:
    size = len(low.data) + len(high.data)
    size += sum(8 * len(limit[1]) for limit in (minimum, maximum) if limit)
    tabulate = _tabulate if size <= _LARGEST_CACHED_BOUNDS else _tabulate.__wrapped__
    return Draw(stream, low.dtype, shape, *tabulate(low, high, shape, minimum, maximum))


@functools.lru_cache(maxsize=256)
def _tabulate(
    low: Packed, high: Packed, shape: tuple[int, ...], minimum: Limit | None, maximum: Limit | None
) -> tuple[int, Packed, bool]:
    return tabulate(*narrow(low, high, shape, minimum, maximum), low.dtype)


# From a leaf's bounds to the range of integers that is drawn for it


def narrow(
    low: Packed, high: Packed, shape: tuple[int, ...], minimum: Limit | None, maximum: Limit | None
) -> tuple[Array, Array]:
    """The bounds that are left. Those of a float leaf may have become float64."""
    if minimum is None and maximum is None:
        return low.unpack(), high.unpack()
    dtype = low.dtype
    held = np.dtype(np.float64) if dtype in FORMATS else NUMPY[dtype]
    ends = [end.unpack().astype(held, copy=False) for end in (low, high)]
    least, greatest = FINITE_LIMITS[dtype]
    for side, (what, limit) in enumerate([("minimum", minimum), ("maximum", maximum)]):
        if limit is None or dtype == "bool":
            continue
        given = np.array(limit[1], object).reshape(limit[0])
        if np.any(given != given):
            raise ValueError(f"{what} is NaN")
        if not bounds.broadcasts(given.shape, shape):
            raise ValueError(f"{what}= of shape {given.shape} does not broadcast to shape {shape}")
        rounded = bounds.round_inward(given, dtype, side == 0)
        beyond = np.any(rounded < least if side else rounded > greatest)
        saturated = np.array(np.clip(rounded, least, greatest), held)
        ends[side] = np.asarray((np.minimum if side else np.maximum)(ends[side], saturated))
        if beyond or np.any(ends[0] > ends[1]):
            raise ValueError(
                f"{what}={brief(given.tolist())} leaves no {dtype} value between "
                f"{brief(ends[0].tolist() if side else low.unpack().tolist())} and "
                f"{brief(high.unpack().tolist())}"
            )
    return ends[0], ends[1]


def tabulate(low: Array, high: Array, dtype: str) -> tuple[int, Packed, bool]:
    """The `width`, `table` and `by_bits` of a `Draw` between these bounds."""
    low, high = np.broadcast_arrays(np.atleast_1d(low), np.atleast_1d(high))
    words, form = words_per_number(dtype), FORMATS.get(dtype)
    table = np.empty((2 * words + bool(form), low.size), np.uint32)
    width, by_bits = (max(form.bits, 32), form.bits == 16) if form else (8, False)
    for begin in range(0, low.size, _CHUNK):
        part = slice(begin, begin + _CHUNK)
        first, last = low.flat[part], high.flat[part]
        if form:
            ends = _close(first.astype(np.float64), last.astype(np.float64), form.largest)
            first, last, exponent = _grid(*ends, dtype)
            table[2 * words, part] = exponent
            by_bits |= bool(exponent.min() < form.least_normal_exponent)
        base = first.astype(np.uint64)
        span = last.astype(np.uint64) - base
        for word in range(words):
            table[word, part], table[words + word, part] = base >> 32 * word, span >> 32 * word
        if not form:
            width = max(width, _width(span))
    shape = low.shape[1:] if len(low) == 1 else low.shape
    return width, bounds.pack(table.reshape(len(table), *shape), "uint32"), by_bits


def _close(low: Array, high: Array, largest: float) -> tuple[Array, Array]:
    """Give each open end a bound that makes for usable dummy input."""
    open_low, open_high = low <= -largest, high >= largest

    def reach(bound: Array) -> Array:
        return np.maximum(1, 2 * np.minimum(abs(bound), largest / 2))

    return (
        np.where(open_low, np.where(open_high, -1, -reach(high)), low),
        np.where(open_high, np.where(open_low, 1, reach(low)), high),
    )


def _grid(low: Array, high: Array, dtype: str) -> tuple[Array, Array, Array]:
    """The finest even grid of exact floats: its first and last multiple, and the exponent."""
    form = FORMATS[dtype]
    fraction, exponent = np.frexp(np.maximum(abs(low), abs(high)))
    # The step is the gap just below the larger magnitude, which halves at a power of two.
    exponent = exponent - 1 - form.fraction_bits - (fraction == 0.5)
    exponent = np.maximum(exponent, form.least_step_exponent)
    with np.errstate(under="ignore"):
        first, last = np.ceil(np.ldexp(low, -exponent)), np.floor(np.ldexp(high, -exponent))
    # A bound that is far nearer to zero than one step underflows in that division.
    first = np.where((first == 0) & (low > 0), 1, first)
    last = np.where((last == 0) & (high < 0), -1, last)
    return first.astype(np.int64), last.astype(np.int64), exponent


def _width(span: Array) -> int:
    """The fewest bits that keep every element's bias within the promise."""
    is_exact = span & (span + 1) == 0  # a power of two has no bias
    exact, inexact = (int(span.max(where=w, initial=0)) for w in (is_exact, ~is_exact))
    needed = max(exact.bit_length(), inexact.bit_length() + _BIAS_BITS if inexact else 0)
    return next(width for width in (8, 16, 32, 64, 128) if width >= needed)
