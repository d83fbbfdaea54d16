"""Bounds: exact conversion to a dtype, and a compact form that ignores broadcasting."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from specnest._base.dtypes import FORMATS, LIMITS, NUMPY, holds_masked, name_of
from specnest._base.errors import brief
from specnest._native import with_default_floats

Array = NDArray[Any]

# Compiled loops restart where a table of bounds ends, so short tables are repeated to this length.
_SHORTEST_RUN = 128


class Packed(NamedTuple):
    """An immutable, hashable array."""

    dtype: str
    shape: tuple[int, ...]
    data: bytes

    def unpack(self) -> Array:
        """A view that nothing can make writeable."""
        return np.frombuffer(self.data, NUMPY[self.dtype]).reshape(self.shape)


def pack(values: Any, dtype: str) -> Packed:
    array = np.asarray(values, NUMPY[dtype])
    return Packed(dtype, array.shape, array.tobytes())


# The bounds that exclude no value, for each ordered dtype.
OPEN = {
    name: (pack(low, name), pack(high, name))
    for name, (low, high) in LIMITS.items()
    if name != "bfloat16"
}
# Written out, since naming that dtype to NumPy would import ml_dtypes.
OPEN["bfloat16"] = Packed("bfloat16", (), b"\x80\xff"), Packed("bfloat16", (), b"\x80\x7f")


def compact(array: Array) -> Array:
    """The smallest array that broadcasts to the same values."""
    for axis in range(array.ndim):
        first = array[(slice(None),) * axis + (slice(1),)]
        if array.strides[axis] == 0:
            array = first
    for axis in range(array.ndim):
        first = array[(slice(None),) * axis + (slice(1),)]
        if array.shape[axis] > 1 and (array == first).all():
            array = first
    while array.shape[:1] == (1,):
        array = array.reshape(array.shape[1:])
    return array


def broadcasts(source: tuple[int, ...], shape: tuple[Any, ...]) -> bool:
    spare = len(shape) - len(source)
    return spare >= 0 and all(a == 1 or a == b for a, b in zip(source, shape[spare:], strict=True))


def read_numbers(value: Any, what: str) -> Array:
    """Real numbers from a scalar, list or tensor, with no integer rounded on the way."""
    if type(value).__module__.startswith("torch"):
        value = value.tolist()  # NumPy reads neither bfloat16 nor other devices
    elif type(value).__module__.startswith("tensorflow"):
        known = sys.modules["tensorflow"].get_static_value(value)
        value = value if known is None else known
    try:
        array = np.asarray(value, object if isinstance(value, list | tuple) else None)
        if holds_masked(value):
            raise TypeError
        if array.dtype == object:
            items = [item if type(item) in (int, float) else _item(item) for item in array.flat]
            array = np.array(items, object).reshape(array.shape)
        elif name_of(array.dtype) not in LIMITS:
            raise TypeError
    except (TypeError, ValueError, NotImplementedError):
        raise TypeError(
            f"{what} must be a number or an array of numbers, known before any graph runs; "
            f"got {brief(value)}"
        ) from None
    return array


def _item(item: Any) -> int | float:
    array = np.asarray(item)
    if array.ndim or name_of(array.dtype) not in LIMITS:
        raise TypeError
    return array.item()


def round_floats(values: Array, dtype: str, rounding: Callable[[Array], Array]) -> Array:
    """Round to values of `dtype`, held as float64. What is too large for it stays too large."""
    form = FORMATS[dtype]
    values = _nearest_float64(values)
    exponent = np.maximum(np.frexp(values)[1] - 1 - form.fraction_bits, form.least_step_exponent)
    with np.errstate(over="ignore", under="ignore"):
        return np.asarray(np.ldexp(rounding(np.ldexp(values, -exponent)), exponent) + 0.0)


def _nearest_float64(values: Array) -> Array:
    if values.dtype == object:  # Python ints have no upper limit
        huge = 2**1024 - 2**970
        values = np.where(abs(values) < huge, values, np.where(values > 0, np.inf, -np.inf))
    return values.astype(np.float64)


def round_inward(values: Array, dtype: str, is_minimum: bool) -> Array:
    """Round a bound towards the inside of its range: as float64, or else as Python numbers."""
    if dtype in FORMATS:
        near = _nearest_float64(values)
        if values.dtype.kind in "Oiu":  # a large integer may just have been rounded outward
            exact, rounded = values.astype(object), near.astype(object)
            is_outside = rounded < exact if is_minimum else rounded > exact
            with np.errstate(all="ignore"):
                inside = np.nextafter(near, np.inf if is_minimum else -np.inf)
            near = np.where(is_outside, inside, near)
        return round_floats(near, dtype, np.ceil if is_minimum else np.floor)
    rounding = math.ceil if is_minimum else math.floor
    whole = [x if abs(x) == math.inf else rounding(x) for x in values.ravel().tolist()]
    return np.array(whole, object).reshape(values.shape)


def convert_bound(given: Array, dtype: str, is_minimum: bool) -> Packed:
    """A spec's bound in the spec's dtype."""
    what = "minimum" if is_minimum else "maximum"
    outward = LIMITS[dtype][0 if is_minimum else 1]
    values = compact(given) if given.size else np.asarray(outward)
    if np.any(values != values):
        raise ValueError(f"{what} is NaN")
    if dtype not in FORMATS and values.dtype == NUMPY[dtype]:
        return pack(values, dtype)
    is_open = np.asarray(values == (-math.inf if is_minimum else math.inf))
    if dtype in FORMATS:
        rounded = round_floats(values, dtype, np.rint)
        fits = abs(rounded) <= FORMATS[dtype].largest
    else:
        rounded = round_inward(values, dtype, is_minimum)
        fits = (rounded >= LIMITS[dtype][0]) & (rounded <= LIMITS[dtype][1])
    if (outside := ~(is_open | fits)).any():
        raise ValueError(f"{what} {brief(values[outside].item(0))} is outside the range of {dtype}")
    return pack(compact(np.where(is_open, np.asarray(outward, rounded.dtype), rounded)), dtype)


def read_bound(
    value: Any, shape: tuple[Any, ...], dtype: str, is_minimum: bool
) -> tuple[Packed | None, tuple[int, ...] | None]:
    """The bound, and the shape in which it was given."""
    what = "minimum" if is_minimum else "maximum"
    if value is None:
        return OPEN[dtype][not is_minimum] if dtype in OPEN else None, None
    if dtype not in OPEN:
        raise ValueError(f"{dtype} values have no order, so the spec cannot have a {what}")
    if type(value) in (int, float):
        return _scalar_bound(value, dtype, is_minimum), ()
    given = read_numbers(value, what)
    if not broadcasts(given.shape, shape):
        raise ValueError(f"{what} of shape {given.shape} does not broadcast to shape {shape}")
    return with_default_floats(convert_bound, given, dtype, is_minimum), given.shape


@functools.lru_cache(maxsize=1024)
def _scalar_bound(value: float, dtype: str, is_minimum: bool) -> Packed:
    return with_default_floats(convert_bound, np.array(value, object), dtype, is_minimum)


def first_index(flags: Array) -> tuple[int, ...]:
    """The index of the first true element."""
    return tuple(int(i) for i in np.unravel_index(np.argmax(flags), np.shape(flags)))


def closest_pairs(low: Array, high: Array) -> tuple[Array, Array]:
    """Two arrays of one shape that cross somewhere exactly if `low` and `high` do.

    Broadcasting would do, but makes a whole table of a row and a column.
    """
    rank = max(low.ndim, high.ndim)
    low, high = (x.reshape((1,) * (rank - x.ndim) + x.shape) for x in (low, high))
    greatest = low.max(tuple(i for i in range(rank) if high.shape[i] == 1), keepdims=True)
    least = high.min(tuple(i for i in range(rank) if low.shape[i] == 1), keepdims=True)
    return np.asarray(greatest), np.asarray(least)


def require_ordered(low: Array, high: Array) -> None:
    is_elementwise = not low.ndim or not high.ndim or low.shape == high.shape
    if not is_elementwise:
        low, high = closest_pairs(low, high)
    if (crossed := low > high).any():
        index = first_index(crossed)
        low, high = np.broadcast_arrays(low, high)
        where = f" at {list(index)}" if index and is_elementwise else ""
        raise ValueError(f"minimum {low[index]!s} is above maximum {high[index]!s}{where}")


def as_runs(table: Array, shape: tuple[Any, ...]) -> tuple[int, Array]:
    """Lay out rows of bounds for compiled loops. Each row of `table` broadcasts to `shape`.

    Element `i` of the flattened data has its bounds in column `i // repeat % columns`.
    """
    rows, dims = len(table), table.shape[1:]
    if math.prod(dims) == 1:
        return 1, table.reshape(rows, 1)
    shape = shape[len(shape) - len(dims) :]
    varying = 1 + max(axis for axis, size in enumerate(dims) if size != 1)
    repeat = math.prod(shape[varying:])
    if repeat < _SHORTEST_RUN:
        repeat, varying = 1, len(dims)
    runs = np.broadcast_to(table, (rows, *shape[:varying], *dims[varying:])).reshape(rows, -1)
    if repeat == 1 and 0 < runs.shape[1] < _SHORTEST_RUN:
        runs = np.tile(runs, -(-_SHORTEST_RUN // runs.shape[1]))
    return repeat, runs
