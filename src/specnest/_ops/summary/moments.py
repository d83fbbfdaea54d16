"""One leaf's figures, other than quantiles: from data, and from the figures of two parts."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from specnest._backends import Backend
from specnest._base.dtypes import FORMATS
from specnest._ops.summary.layout import Layout, widened
from specnest._ops.summary.pairs import (
    SIGNED,
    Pair,
    add,
    add_counts,
    backend_of_figure,
    choose,
    exact_sum,
    split_integers,
    transfer,
    transfer_pair,
)

# Floats are shrunk by this before they are subtracted, so that no difference overflows, and no
# reciprocal of one (by which XLA divides) is flushed to zero.
_SHRINK = 0.125


class Moments(NamedTuple):
    """Arrays of one backend and shape. Where the count is 0, so are the last four."""

    count: Pair  # type: ignore[assignment]
    nonfinite: Pair
    below: Pair
    above: Pair
    mean: Pair
    std: Pair  # and not the variance, which one large outlier would overflow
    minimum: Any
    maximum: Any

    def each(self, function: Callable[[Any], Any]) -> "Moments":
        """The same with `function` applied to every array."""
        pairs = [Pair(function(pair.value), function(pair.rest)) for pair in self[:-2]]
        return Moments._make([*pairs, function(self.minimum), function(self.maximum)])


def of_nothing(xp: Backend, layout: Layout, device: Any, float_dtype: str) -> Moments:
    dtypes = [float_dtype] * 12 + [layout.extreme_dtype(float_dtype)] * 2
    # Each is an array of its own, or a compiled function could not be given them to overwrite.
    zeros = xp.zeros(dtypes, [layout.shape] * len(dtypes), (), device)
    return Moments._make([*[Pair(zeros[i], zeros[i + 1]) for i in range(0, 12, 2)], *zeros[12:]])


def of_values(xp: Backend, x: Any, layout: Layout, float_dtype: str) -> Moments:
    """The figures of real numbers `x`, computed where they are."""
    device = xp.device_of(x)
    if any(isinstance(dim, int) and dim == 0 for dim in xp.dims(x)):
        return of_nothing(xp, layout, device, float_dtype)
    x = xp.stop_gradient(x)[None]  # so that there is an axis to pool over
    axes = layout.pooled_axes(len(xp.dims(x)))
    wide = widened(xp, x, layout, float_dtype)

    def count_of(flags: Any) -> Pair:
        total = xp.reduce(xp.cast(flags, SIGNED[float_dtype]), "sum", axes)
        if float_dtype == "float64":
            return Pair(xp.cast(total, float_dtype), xp.cast(total * 0, float_dtype))
        return exact_sum(*split_integers(xp, total, float_dtype))

    low, high = xp.constant(layout.low, device), xp.constant(layout.high, device)
    if layout.dtype in FORMATS:
        finite, measure = abs(wide) < math.inf, _measure_floats
        rounded = xp.cast(x, layout.dtype)  # as in `validate`
        below, above = rounded < low, rounded > high
    else:
        finite, measure = xp.equal(wide, wide), _measure_integers
        below = ~xp.at_most(xp.cast(low, xp.dtype(wide)), wide)
        above = ~xp.at_most(wide, xp.cast(high, xp.dtype(wide)))
    counts = [count_of(flags) for flags in (finite, ~finite, below, above)]
    mean, std, least, greatest = measure(xp, wide, finite, axes, counts[0].value)
    moments = Moments._make([*counts, mean, Pair(std, std * 0.0), least, greatest])
    return moments.each(lambda figure: xp.reshape(figure, layout.shape))


def _measure_floats(
    xp: Backend, x: Any, finite: Any, axes: tuple[int, ...], count: Any
) -> tuple[Pair, Any, Any, Any]:
    zero, inf = (xp.scalar(number, xp.dtype(x), xp.device_of(x)) for number in (0.0, math.inf))
    least = xp.where(count > 0, xp.reduce(xp.where(finite, x, inf), "min", axes), zero)
    greatest = xp.where(count > 0, xp.reduce(xp.where(finite, x, -inf), "max", axes), zero)
    count = _or_one(xp, count)
    center = xp.clip(xp.reduce(xp.where(finite, x, zero) / count, "sum", axes), least, greatest)
    unit = _or_one(xp, greatest * _SHRINK - least * _SHRINK)
    distances = (xp.where(finite, x, center) * _SHRINK - center * _SHRINK) / unit
    offset, std = _offset_and_std(xp, distances, finite, axes, count)
    mean = exact_sum(center, _unshrunk(xp, offset, unit))
    return mean, _unshrunk(xp, std, unit), least, greatest


def _measure_integers(
    xp: Backend, x: Any, finite: Any, axes: tuple[int, ...], count: Any
) -> tuple[Pair, Any, Any, Any]:
    coarse, fine = split_integers(xp, x, xp.dtype(count))
    # A batch whose size is unknown while tracing may turn out to be empty.
    zero = xp.scalar(0, xp.dtype(x), xp.device_of(x))
    least, greatest = (xp.where(count > 0, xp.reduce(x, how, axes), zero) for how in _EXTREMES)
    count = _or_one(xp, count)
    center = xp.round(xp.reduce(coarse + fine, "sum", axes) / count)
    offset, std = _offset_and_std(xp, (coarse - center) + fine, finite, axes, count)
    return exact_sum(center, offset), std, least, greatest


_EXTREMES: tuple[Any, Any] = ("min", "max")


def _offset_and_std(
    xp: Backend, distances: Any, finite: Any, axes: tuple[int, ...], count: Any
) -> tuple[Any, Any]:
    """From the distances to a first guess at the mean, which are 0 where a value is not finite."""
    offset = xp.reduce(distances, "sum", axes) / count
    deviations = xp.where(finite, distances - offset, distances)
    return offset, xp.sqrt(xp.reduce(deviations * deviations, "sum", axes) / count)


def _or_one(xp: Backend, x: Any) -> Any:
    """A divisor from `x`, which is never negative: 1 in place of 0."""
    return x + xp.cast(x <= 0, xp.dtype(x))


def _unshrunk(xp: Backend, factor: Any, shrunk: Any) -> Any:
    """The `where` keeps TensorFlow from growing `shrunk` first, which could overflow."""
    return xp.where(abs(factor) > 0, factor * shrunk, factor) / _SHRINK


def _larger(xp: Backend, a: Any, b: Any) -> Any:
    return xp.where(a > b, a, b)


def merge(xp: Backend, a: Moments, b: Moments) -> Moments:
    """Chan's update, as a step away from the figures of the part with more values."""
    count = add_counts(xp, a.count, b.count)
    a_is_major = a.count.value >= b.count.value
    share = xp.where(a_is_major, b.count.value, a.count.value) / _or_one(xp, count.value)
    mean, minor_mean = (
        choose(xp, a_is_major, a.mean, b.mean),
        choose(xp, a_is_major, b.mean, a.mean),
    )
    std, minor_std = choose(xp, a_is_major, a.std, b.std), choose(xp, a_is_major, b.std, a.std)

    gap = minor_mean.value * _SHRINK - mean.value * _SHRINK
    gap = gap + (minor_mean.rest - mean.rest) * _SHRINK
    major, minor = std.value * _SHRINK, minor_std.value * _SHRINK
    unit = _or_one(xp, _larger(xp, _larger(xp, major, minor), abs(gap)))
    major, minor, apart = major / unit, minor / unit, gap / unit
    added_variance = share * ((minor - major) * (minor + major) + (1.0 - share) * apart * apart)
    added_std = added_variance / _or_one(xp, xp.sqrt(major * major + added_variance) + major)

    has_a, lacks_b = a.count.value > 0, b.count.value <= 0
    return Moments(
        count,
        add_counts(xp, a.nonfinite, b.nonfinite),
        add_counts(xp, a.below, b.below),
        add_counts(xp, a.above, b.above),
        add(mean, _unshrunk(xp, share, gap)),
        add(std, _unshrunk(xp, added_std, unit)),
        xp.where(lacks_b | (has_a & xp.at_most(a.minimum, b.minimum)), a.minimum, b.minimum),
        xp.where(lacks_b | (has_a & xp.at_most(b.maximum, a.maximum)), a.maximum, b.maximum),
    )


def moved(moments: Moments, layout: Layout, xp: Backend, device: Any, float_dtype: str) -> Moments:
    """The figures as arrays of this backend, device and width."""
    dtype, owner = layout.extreme_dtype(float_dtype), backend_of_figure(moments.minimum)
    is_here = owner is xp and xp.device_of(moments.minimum) == device
    if is_here and (xp.dtype(moments.mean.value), xp.dtype(moments.minimum)) == (
        float_dtype,
        dtype,
    ):
        return moments
    extremes = [moments.minimum, moments.maximum]
    if float_dtype == "float32":  # before the move, since the other side may have no 64 bits
        extremes = [widened(owner, x, layout, float_dtype) for x in extremes]
    pairs = [transfer_pair(pair, xp, device, float_dtype) for pair in moments[:-2]]
    return Moments._make([*pairs, *[xp.cast(transfer(x, xp, device), dtype) for x in extremes]])
