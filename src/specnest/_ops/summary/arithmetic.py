"""One leaf's figures, other than quantiles: from data, and from the figures of two parts."""

import math
from typing import Literal

import numpy as np

from specnest._arrays.checked_cast import checked_cast
from specnest._backends import NUMPY_BACKEND, Backend
from specnest._base.dtypes import FORMATS
from specnest._native import LOOPS
from specnest._ops.summary.moments import (
    DIGIT,
    MEAN,
    MEAN_REST,
    STD,
    STD_REST,
    Layout,
    Moments,
    Tensor,
    backend_of_figure,
    count_as,
    exact_sum,
    extreme_dtype,
    extremes_of,
    map_arrays,
    moved,
    of_nothing,
    on_host,
)
from specnest._plan.walker import loops_for

# Floats are shrunk by this before they are subtracted, so that no difference overflows, and no
# reciprocal of one (by which XLA divides) is flushed to zero.
SHRINK = 0.125

# For each float: the integer as wide, and a mask of that integer's bits that the float lacks.
_SIGNED = {"float32": "int32", "float64": "int64"}
_EXCESS_BITS = {"float32": 2**8 - 1, "float64": 2**11 - 1}
_BLOCK_COLUMNS = 1024


def pooled_axes(layout: Layout, rank: int) -> tuple[int, ...]:
    """The outer axes of a value of this rank, and those of unknown size."""
    outer = rank - len(layout.dims)
    return tuple([i for i in range(rank) if i < outer or layout.dims[i - outer] is None])


def measure(xp: Backend, x: Tensor, mask: Tensor | None, layout: Layout, dtype: str) -> Moments:
    """The figures of real numbers `x`, computed where they are. `mask` broadcasts against them."""
    device = xp.device_of(x)
    if any(isinstance(dim, int) and dim == 0 for dim in xp.dims(x)):
        return of_nothing(xp, layout, device, dtype)
    x = xp.stop_gradient(x)[None]  # so that there is an axis to pool over
    axes = pooled_axes(layout, len(xp.dims(x)))
    low, high = xp.constant(layout.low, device), xp.constant(layout.high, device)
    if layout.dtype in FORMATS:
        wide, rounded = xp.cast(x, dtype), xp.cast(x, layout.dtype)  # compared as in `validate`
        finite, below, above = abs(wide) < math.inf, rounded < low, rounded > high
    else:
        wide = checked_cast(xp, x, extreme_dtype(layout, dtype))
        finite = xp.equal(wide, wide)
        below = ~xp.at_most(xp.cast(low, xp.dtype(wide)), wide)
        above = ~xp.at_most(wide, xp.cast(high, xp.dtype(wide)))
    flags = [finite, ~finite, below, above]
    if mask is not None:
        flags = [flag & mask for flag in flags]
    totals = _pooled(xp, [xp.cast(flag, _SIGNED[dtype]) for flag in flags], "sum", axes)
    count = xp.cast(totals[0], dtype)

    def rows(stacked: Tensor) -> Tensor:
        return xp.reshape(stacked, (-1, layout.elements))

    counts = rows(xp.cast(xp.concat([totals & (DIGIT - 1), totals // DIGIT], 0), "int32"))
    if layout.dtype in FORMATS:
        return Moments(counts, rows(xp.stack(_of_floats(xp, wide, flags[0], axes, count))), None)
    floats, extremes = _of_integers(xp, wide, flags[0], axes, count)
    return Moments(counts, rows(xp.stack(floats)), rows(xp.stack(extremes)))


def _pooled(
    xp: Backend, arrays: list[Tensor], how: Literal["sum", "min"], axes: tuple[int, ...]
) -> Tensor:
    """Several reductions as one, since on a small batch it is their number that takes the time."""
    return xp.reduce(xp.stack(arrays), how, tuple([axis + 1 for axis in axes]))


def _of_floats(
    xp: Backend, x: Tensor, counted: Tensor, axes: tuple[int, ...], count: Tensor
) -> list[Tensor]:
    zero, inf = (xp.scalar(number, xp.dtype(x), xp.device_of(x)) for number in (0.0, math.inf))
    ends = _pooled(xp, [xp.where(counted, x, inf), xp.where(counted, -x, inf)], "min", axes)
    least, greatest = xp.where(count > 0, ends[0], zero), xp.where(count > 0, -ends[1], zero)
    count = _or_one(xp, count)
    center = xp.clip(xp.reduce(xp.where(counted, x, zero) / count, "sum", axes), least, greatest)
    unit = _or_one(xp, greatest * SHRINK - least * SHRINK)
    distances = (xp.where(counted, x, center) * SHRINK - center * SHRINK) / unit
    offset, std = _offset_and_std(xp, distances, axes, count)
    std = _unshrunk(xp, std, unit)
    return [*exact_sum(center, _unshrunk(xp, offset, unit)), std, std * 0.0, least, greatest]


def _of_integers(
    xp: Backend, x: Tensor, counted: Tensor, axes: tuple[int, ...], count: Tensor
) -> tuple[list[Tensor], list[Tensor]]:
    dtype, device = xp.dtype(count), xp.device_of(x)
    # The opposite extreme of all values stands in for those that do not count.
    least = xp.reduce(xp.where(counted, x, xp.reduce(x, "max", axes)), "min", axes)
    greatest = xp.reduce(xp.where(counted, x, least), "max", axes)
    nothing, zero = xp.scalar(0, xp.dtype(x), device), xp.scalar(0.0, dtype, device)
    extremes = [xp.where(count > 0, end, nothing) for end in (least, greatest)]
    # Two floats whose sum is exactly `x`. PyTorch has no arithmetic for wide unsigned dtypes.
    signed = xp.cast(x, _SIGNED[dtype])
    excess = signed & _EXCESS_BITS[dtype]
    coarse, fine = xp.cast(xp.cast(signed - excess, xp.dtype(x)), dtype), xp.cast(excess, dtype)
    count = _or_one(xp, count)
    center = xp.np.round(xp.reduce(xp.where(counted, coarse + fine, zero), "sum", axes) / count)
    distances = xp.where(counted, (coarse - center) + fine, zero)
    # The first guess may be off by far more than large integers differ, so it is corrected first.
    offset = xp.reduce(distances, "sum", axes) / count
    _, std = _offset_and_std(xp, xp.where(counted, distances - offset, zero), axes, count)
    return [*exact_sum(center, offset), std, std * 0.0], extremes


def _offset_and_std(
    xp: Backend, distances: Tensor, axes: tuple[int, ...], count: Tensor
) -> tuple[Tensor, Tensor]:
    """From the distances to a first guess at the mean, which are 0 where a value does not count."""
    averages = _pooled(xp, [distances, distances * distances], "sum", axes) / count
    return averages[0], xp.np.sqrt(abs(averages[1] - averages[0] * averages[0]))


def merge(layout: Layout, a: Moments, b: Moments) -> Moments:
    """The figures of both parts, wherever each is."""
    first, second = backend_of_figure(a.floats), backend_of_figure(b.floats)
    if merged := loops_for(second if first is NUMPY_BACKEND else first).merge_moments(a, b):
        return Moments(*merged)
    xp, model = (first, a.floats) if _claim(first, a) >= _claim(second, b) else (second, b.floats)
    place = xp, xp.device_of(model), xp.dtype(model)
    if first.on_host(a.floats) and second.on_host(b.floats):
        return moved(merge_on_host(layout, on_host(a, layout), on_host(b, layout)), layout, *place)
    with xp.broadcasting():
        return _merge(xp, moved(a, layout, *place), moved(b, layout, *place))


def _claim(xp: Backend, moments: Moments) -> int:
    """The result goes where a trace needs it, else where it loses no bits, else to a framework."""
    x = moments.floats
    return 4 * xp.is_traced(x) + 2 * (xp.dtype(x) == "float64") + (xp is not NUMPY_BACKEND)


def merge_on_host(layout: Layout, a: Moments, b: Moments) -> Moments:
    if merged := LOOPS.merge_moments(a, b):
        return Moments(*merged)
    a, b = on_host(a, layout), on_host(b, layout)
    total = map_arrays(np.empty_like, a if a.floats.ndim >= b.floats.ndim else b)
    with np.errstate(all="ignore"):
        for block in column_blocks(a.floats.shape[-1]):
            set_columns(total, block, _merge(NUMPY_BACKEND, _columns(a, block), _columns(b, block)))
    return total


def column_blocks(columns: int) -> list[slice]:
    """NumPy takes these in turn, or its temporaries would outweigh the summaries of an image."""
    return [slice(start, start + _BLOCK_COLUMNS) for start in range(0, columns, _BLOCK_COLUMNS)]


def set_columns(moments: Moments, block: slice, part: Moments) -> None:
    for whole, new in zip(moments, part, strict=True):
        if whole is not None:
            whole[..., block] = new


def _columns(moments: Moments, block: slice) -> Moments:
    return map_arrays(lambda x: x[..., block], moments)


def _merge(xp: Backend, a: Moments, b: Moments) -> Moments:
    """Chan's update, as a step away from the figures of the part with more values."""
    dtype = xp.dtype(a.floats)
    in_a, in_b = count_as(xp, a, dtype), count_as(xp, b, dtype)
    a_is_major = in_a >= in_b
    share = xp.where(a_is_major, in_b, in_a) / _or_one(xp, in_a + in_b)
    more = xp.where(a_is_major[..., None, :], a.floats, b.floats)
    fewer = xp.where(a_is_major[..., None, :], b.floats, a.floats)

    gap = fewer[..., MEAN, :] * SHRINK - more[..., MEAN, :] * SHRINK
    gap = gap + (fewer[..., MEAN_REST, :] - more[..., MEAN_REST, :]) * SHRINK
    major, minor = more[..., STD, :] * SHRINK, fewer[..., STD, :] * SHRINK
    unit = _or_one(xp, _larger(xp, _larger(xp, major, minor), abs(gap)))
    major, minor, apart = major / unit, minor / unit, gap / unit
    added_variance = share * ((minor - major) * (minor + major) + (1.0 - share) * apart * apart)
    added_std = added_variance / _or_one(xp, xp.np.sqrt(major * major + added_variance) + major)
    mean = _add(more[..., MEAN, :], more[..., MEAN_REST, :], _unshrunk(xp, share, gap))
    std = _add(more[..., STD, :], more[..., STD_REST, :], _unshrunk(xp, added_std, unit))
    if dtype == "float64":  # the stored format has no rest for it, and a resumed run must not drift
        std = std[0], std[0] * 0.0

    (least_a, greatest_a), (least_b, greatest_b) = extremes_of(a), extremes_of(b)
    has_a, lacks_b = in_a > 0, in_b <= 0
    least = xp.where(lacks_b | (has_a & xp.at_most(least_a, least_b)), least_a, least_b)
    keeps_greatest = lacks_b | (has_a & xp.at_most(greatest_b, greatest_a))
    extremes = [least, xp.where(keeps_greatest, greatest_a, greatest_b)]

    digits = a.counts + b.counts
    low, high = digits[..., :4, :], digits[..., 4:, :]
    counts = xp.concat([low & (DIGIT - 1), high + xp.cast(low >= DIGIT, "int32")], -2)
    if a.extremes is None:
        return Moments(counts, xp.stack([*mean, *std, *extremes], -2), None)
    return Moments(counts, xp.stack([*mean, *std], -2), xp.stack(extremes, -2))


def _add(value: Tensor, rest: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
    total, lost = exact_sum(value, step)
    return exact_sum(total, lost + rest)


def _or_one(xp: Backend, x: Tensor) -> Tensor:
    """A divisor from `x`, which is never negative: 1 in place of 0."""
    return x + xp.cast(x <= 0, xp.dtype(x))


def _unshrunk(xp: Backend, factor: Tensor, shrunk: Tensor) -> Tensor:
    """The `where` keeps TensorFlow from growing `shrunk` first, which could overflow."""
    return xp.where(abs(factor) > 0, factor * shrunk, factor) / SHRINK


def _larger(xp: Backend, a: Tensor, b: Tensor) -> Tensor:
    return xp.where(a > b, a, b)
