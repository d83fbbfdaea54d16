"""Plain draws, which the kinds of leaf ask for, and which are all that an engine has to make."""

import functools
import math
from collections.abc import Sequence

from numpy.typing import ArrayLike

from specnest._base.bounds import Packed, read_bound
from specnest._base.cache import BoundedCache
from specnest._random import ranges
from specnest._random.ranges import Limit
from specnest._random.stream import Draw

_CACHED_PER_PLAN = 32
_LARGEST_CACHED_BOUNDS = 1024  # bytes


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
    return ranges.tabulate(*ranges.narrow(low, high, shape, minimum, maximum), low.dtype)
