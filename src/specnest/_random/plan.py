"""Reduce the leaves of a nest to plain draws, which is all that an engine has to make."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from specnest._core.bounds import Packed
from specnest._core.dtypes import COMPLEX_PARTS, LIMITS
from specnest._core.errors import Path
from specnest._core.frozen import BoundedCache
from specnest._core.spec import BaseSpec, SparseSpec, Spec
from specnest._random import ranges
from specnest._random.ranges import Limit
from specnest._random.stream import LETTERS, SPARSE_ENTRIES, STRING_LENGTH, Draw, stream_of

_CACHED_PER_PLAN = 32
_LARGEST_CACHED_BOUNDS = 4096  # bytes


class Plan:
    """The draws of a nest, and whatever the engines have derived from them."""

    def __init__(self, draws: Sequence[Draw]) -> None:
        self.draws = tuple(draws)
        self.cache = BoundedCache(_CACHED_PER_PLAN)
        self._largest = max((math.prod(draw.shape) for draw in draws), default=0)

    def require_room(self, outer: Sequence[int], start: int) -> None:
        """Refuse a `start` that would make an element's index overflow the counter."""
        if max(start, (start + outer[0]) * math.prod(outer[1:]) * self._largest - 1) >= 2**64:
            raise ValueError(f"start={start} is too large: a leaf's stream has 2**64 elements")


def draws_for(
    spec: BaseSpec,
    path: Path,
    shape: tuple[int, ...],
    masked: bool,
    limits: tuple[Limit | None, Limit | None],
    index_dtype: str,
) -> list[Draw]:
    """One draw for a dense leaf. Two for a sparse one: its flat indices, then its values."""
    stream = stream_of(path)
    if masked:
        return [_draw(stream, Spec((*shape, 2), "uint32"))]
    if not isinstance(spec, SparseSpec):
        return [_values(stream, spec, shape, limits)]
    if any(limit and limit[0] for limit in limits):
        raise ValueError("a sparse leaf takes only a scalar minimum= and maximum=")
    size = math.prod(shape)
    if size > LIMITS[index_dtype][1]:
        raise ValueError(f"its {size:,} elements cannot be indexed with {index_dtype}")
    # One entry in each of several equal stretches, so they come sorted and distinct.
    entries = min(SPARSE_ENTRIES, (size + 1) // 2)
    edges = np.array([size * j // max(entries, 1) for j in range(entries + 1)])
    indices = Spec((entries,), index_dtype, edges[:-1], edges[1:] - 1)
    return [_draw(stream_of(path, b"x"), indices), _values(stream, spec, (entries,), limits)]


def _values(
    stream: int, spec: BaseSpec, shape: tuple[int, ...], limits: tuple[Limit | None, ...]
) -> Draw:
    if spec._dtype == "string":
        return _draw(stream, Spec((*shape, STRING_LENGTH), "uint8", *LETTERS))
    if spec._dtype in COMPLEX_PARTS:
        both = [limit and ((*limit[0], 1), limit[1]) for limit in limits]
        return _draw(stream, Spec((*shape, 2), COMPLEX_PARTS[spec._dtype]), *both)
    return _draw(stream, spec, *limits, shape=shape)


def _draw(
    stream: int,
    spec: BaseSpec,
    minimum: Limit | None = None,
    maximum: Limit | None = None,
    *,
    shape: tuple[int, ...] | None = None,
) -> Draw:
    dims = tuple(map(int, spec.shape)) if shape is None else shape  # type: ignore[arg-type]
    size = len(spec._low.data) + len(spec._high.data)
    size += sum(8 * len(limit[1]) for limit in (minimum, maximum) if limit)
    tabulate = _tabulate if size <= _LARGEST_CACHED_BOUNDS else _tabulate.__wrapped__
    return Draw(stream, spec._dtype, dims, *tabulate(spec._low, spec._high, dims, minimum, maximum))


@functools.lru_cache(maxsize=256)
def _tabulate(
    low: Packed, high: Packed, shape: tuple[int, ...], minimum: Limit | None, maximum: Limit | None
) -> tuple[int, Packed, bool]:
    return ranges.tabulate(*ranges.narrow(low, high, shape, minimum, maximum), low.dtype)
