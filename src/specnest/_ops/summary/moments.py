"""How one leaf's figures are held, read, and moved between backends.

Running figures must not stall where a backend has only 32 bits: a float32 stops growing at 2**24 if
ones are added to it. So a count is two int32 digits, and a mean or deviation is a float and the
"rest" that rounding took from it. They lie in as few arrays as will do, since each array costs a
compiled function more time than the arithmetic on it.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.casting import reads_as
from specnest._arrays.checked_cast import checked_cast
from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array
from specnest._base.bounds import OPEN, Packed, pack
from specnest._base.dtypes import COMPLEX_PARTS, FORMATS, LIMITS
from specnest._base.errors import misfit
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan

Tensor = Any  # an array of any backend

# The rows of `Moments.counts` and of `Moments.floats`. loops/moments.h has the same.
COUNTS = ("count", "nonfinite", "below", "above")
MEAN, MEAN_REST, STD, STD_REST, MINIMUM, MAXIMUM = range(6)
DIGIT = 2**30

# Dtypes that loops/moments.h lacks, and those in which it reads their values.
READ_AS = {
    **dict.fromkeys(["float16", "bfloat16"], "float32"),
    **dict.fromkeys(["int8", "int16", "uint16"], "int32"),
    "bool": "uint8",
    "uint32": "int64",
}


class Layout(NamedTuple):
    """A leaf with numbers. A complex one has a last dim for its real and imaginary parts."""

    dtype: str  # never complex
    is_complex: bool
    dims: tuple[int | None, ...]  # None where the size is unknown, and so pooled over
    shape: tuple[int, ...]  # of each figure
    aligned_shape: tuple[int, ...]  # of a figure that is to broadcast against the leaf
    elements: int
    is_table: bool  # whether the leaf's memory is rows of its elements
    low: Packed
    high: Packed
    host_low: bytes  # for the C loop: one bound, or one for each element
    host_high: bytes


class Moments(NamedTuple):
    """Arrays of one backend, with a row for each figure and a column for each element.

    `jax.vmap` puts more dims before the rows. Where the count is 0, so are all other figures of
    finite values. A leaf of size 0 has one idle column, since Orbax cannot save an empty array.
    """

    counts: Tensor  # int32: the low digit of each of `COUNTS`, then the high digits
    floats: Tensor  # from `MEAN` on. The deviation, since one outlier would overflow the variance
    extremes: Tensor | None  # an integer leaf has its minimum and maximum here, to keep them exact


def layouts_of(plan: Plan) -> tuple[Layout | None, ...]:
    """`None` for a leaf without numbers. Ask for it through `cached`."""
    return tuple(_layout_of(kind) if kind.has_fixed_size else None for kind in plan.kinds)


def _layout_of(kind: LeafKind) -> Layout:
    dims = tuple(dim if isinstance(dim, int) else None for dim in kind.shape)
    if kind.low is not None and kind.high is not None:
        dtype, low, high = kind.dtype, kind.low, kind.high
    else:
        dtype, dims = COMPLEX_PARTS[kind.dtype], (*dims, 2)
        low, high = OPEN[dtype]
    shape = tuple(dim for dim in dims if dim is not None)
    aligned = tuple(1 if dim is None else dim for dim in dims)

    def for_host(bound: Packed) -> bytes:
        values = np.broadcast_to(bound.unpack(), aligned if bound.shape else ())
        return pack(values, READ_AS.get(dtype, dtype)).data

    return Layout(
        dtype=dtype,
        is_complex=dtype != kind.dtype,
        dims=dims,
        shape=shape,
        aligned_shape=aligned,
        elements=math.prod(shape),
        is_table=dims[len(dims) - len(shape) :] == shape,
        low=low,
        high=high,
        host_low=for_host(low),
        host_high=for_host(high),
    )


def require_readable(given: str, wanted: str) -> None:
    """Data may have any dtype whose values mean the same in the spec's."""
    if not reads_as(given, wanted):
        detail = f"cannot read {given} values as {wanted}"
        raise misfit("dtype", detail, given, wanted, of_type=True)


def float_dtype_on(xp: Backend, device: object) -> str:
    return "float64" if xp.has_64_bits(device) else "float32"


def extreme_dtype(layout: Layout, float_dtype: str) -> str:
    """Of the minimum and maximum, where the mean is of `float_dtype`."""
    if layout.dtype in FORMATS:
        return float_dtype
    if float_dtype == "float64":
        return "uint64" if layout.dtype == "uint64" else "int64"
    return "uint32" if layout.dtype in ("uint32", "uint64") else "int32"


def of_nothing(xp: Backend, layout: Layout, device: object, float_dtype: str) -> Moments:
    columns = max(layout.elements, 1)
    if layout.dtype in FORMATS:
        counts, floats = xp.zeros(["int32", float_dtype], [(8, columns), (6, columns)], (), device)
        return Moments(counts, floats, None)
    dtypes = ["int32", float_dtype, extreme_dtype(layout, float_dtype)]
    return Moments(*xp.zeros(dtypes, [(8, columns), (4, columns), (2, columns)], (), device))


def map_arrays(function: Callable[[Tensor], Tensor], moments: Moments) -> Moments:
    counts, floats, extremes = moments
    return Moments(
        function(counts), function(floats), None if extremes is None else function(extremes)
    )


# Reading


def backend_of_figure(x: Tensor) -> Backend:
    if (xp := backend_of_array(x)) is None:
        raise TypeError(f"this Summary holds a {type(x).__name__} in place of an array")
    return xp


def stacked_shape(moments: Moments) -> tuple[int, ...]:
    """The dims that `jax.vmap` has added."""
    return tuple(moments.floats.shape[:-2])


def count_as(xp: Backend, moments: Moments, dtype: str, row: int = 0) -> Tensor:
    low, high = moments.counts[..., row, :], moments.counts[..., len(COUNTS) + row, :]
    return xp.cast(low, dtype) + xp.cast(high, dtype) * DIGIT


def extremes_of(moments: Moments) -> tuple[Tensor, Tensor]:
    if moments.extremes is None:
        return moments.floats[..., MINIMUM, :], moments.floats[..., MAXIMUM, :]
    return moments.extremes[..., 0, :], moments.extremes[..., 1, :]


def shaped(xp: Backend, row: Tensor, layout: Layout) -> Tensor:
    """A row in the shape of a figure."""
    row = row if layout.elements else row[..., :0]
    return xp.reshape(row, (*row.shape[:-1], *layout.shape))


def figure(name: str, layout: Layout, moments: Moments) -> Tensor:
    """As users get it: a copy, in which a float is NaN if the element had no finite value."""
    xp = backend_of_figure(moments.floats)
    if name in COUNTS:
        counts = _whole_numbers(xp, moments, COUNTS.index(name))
        return shaped(backend_of_figure(counts), counts, layout)
    if name in ("mean", "std"):
        row = moments.floats[..., MEAN if name == "mean" else STD, :]
    else:
        row = extremes_of(moments)[0 if name == "minimum" else 1]
    if (dtype := xp.dtype(row)) not in FORMATS:
        return xp.copy(shaped(xp, row, layout))
    nan = xp.scalar(math.nan, dtype, xp.device_of(row))
    return shaped(xp, xp.where(count_as(xp, moments, dtype) > 0, row, nan), layout)


def _whole_numbers(xp: Backend, moments: Moments, row: int) -> Tensor:
    """As int64, or as the best that a backend without 64 bits has."""
    device = xp.device_of(moments.counts)
    if xp.has_64_bits(device):
        return count_as(xp, moments, "int64", row)
    if xp.is_traced(moments.counts):
        return count_as(xp, moments, "float32", row)
    exact = count_as(NUMPY_BACKEND, map_arrays(xp.to_host, moments), "int64", row)
    if exact.max(initial=0) > LIMITS["int32"][1]:
        return exact
    return xp.from_host(exact.astype(np.int32), device)


# Moving


def exact_sum(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Knuth's two-sum: the nearest float, and its rounding error. Do not simplify it."""
    value = a + b
    from_b = value - a
    return value, (a - (value - from_b)) + (b - from_b)


def recast(xp: Backend, value: Tensor, rest: Tensor, dtype: str) -> tuple[Tensor, Tensor]:
    """`value + rest` in another float dtype, as precise as that allows."""
    if xp.dtype(value) == dtype:
        return value, rest
    if dtype == "float64":
        return exact_sum(xp.cast(value, dtype), xp.cast(rest, dtype))
    narrow = xp.cast(value, dtype)
    return narrow, xp.cast((value - xp.cast(narrow, "float64")) + rest, dtype)


def transfer(x: Tensor, xp: Backend, device: object) -> Tensor:
    """An array of any backend as one of `xp`. It may share the memory of `x`."""
    owner = backend_of_figure(x)
    if owner is xp:
        return xp.move(x, device)
    if owner.is_traced(x):
        raise TypeError(f"a Summary traced by {owner.name} cannot be used with {xp.name} arrays")
    return xp.share(owner.to_host(x), device)


def moved(
    moments: Moments, layout: Layout, xp: Backend, device: object, float_dtype: str
) -> Moments:
    """The figures as arrays of this backend, device and width."""
    # The width changes on the side that has 64 bits.
    if float_dtype == "float32":
        moments = _with_width(backend_of_figure(moments.floats), moments, layout, float_dtype)
    moments = map_arrays(lambda x: transfer(x, xp, device), moments)
    return _with_width(xp, moments, layout, float_dtype)


def on_host(moments: Moments, layout: Layout) -> Moments:
    return moved(moments, layout, NUMPY_BACKEND, None, "float64")


def _with_width(xp: Backend, moments: Moments, layout: Layout, dtype: str) -> Moments:
    counts, floats, extremes = moments
    if xp.dtype(floats) == dtype:
        return moments
    rows = [
        *recast(xp, floats[..., MEAN, :], floats[..., MEAN_REST, :], dtype),
        *recast(xp, floats[..., STD, :], floats[..., STD_REST, :], dtype),
    ]
    if extremes is None:
        rows += [xp.cast(row, dtype) for row in extremes_of(moments)]
    else:
        extremes = checked_cast(xp, extremes, extreme_dtype(layout, dtype))
    return Moments(counts, xp.stack(rows, -2), extremes)
