"""Check numbers against their bounds, with no temporary as large as the array."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from specnest._arrays.casting import is_between, is_finite, limits_in, overflow_limits
from specnest._backends import NUMPY_BACKEND, Backend
from specnest._base.bounds import OPEN, Array, Packed
from specnest._base.dtypes import COMPLEX_PARTS, FORMATS, LIMITS
from specnest._base.errors import Path, Tallied, Violation, brief
from specnest._base.tables import printable
from specnest._plan.leaf import LeafKind

HOST_CHUNK = 2**15  # elements
_DEVICE_CHUNK = 2**24


def verdicts(xp: Backend, x: Any, kind: LeafKind, finite: bool) -> list[Any]:
    """Scalars, computed where `x` is, that are all true if its elements are valid."""
    ends = _ends(kind)
    if (verdict := xp.all_between(x, *ends, finite)) is not None:
        return [verdict]
    low, high = (xp.constant(end, xp.device_of(x)) for end in ends)
    bounds_rank = max(len(ends[0].shape), len(ends[1].shape))
    parts = [x] if xp.is_traced(x) else _device_chunks(xp, x, bounds_rank)
    with xp.broadcasting():
        return [xp.all(_are_valid(xp, part, low, high, finite)) for part in parts]


def _ends(kind: LeafKind) -> tuple[Packed, Packed]:
    """The bounds. Those of a complex number hold for each of its parts."""
    if kind.low is None or kind.high is None:
        return OPEN[COMPLEX_PARTS[kind.dtype]]
    return kind.low, kind.high


def _are_valid(xp: Backend, x: Any, low: Any, high: Any, finite: bool) -> Any:
    """Element by element. `x` may have another dtype than the bounds."""
    source, dtype = xp.dtype(x), xp.dtype(low)
    if source in COMPLEX_PARTS:
        parts = xp.complex_parts(x)
        real, imaginary = [_are_valid(xp, parts[..., i], low, high, finite) for i in (0, 1)]
        return real & imaginary
    same = x if source == dtype else xp.cast(x, dtype)
    valid = xp.at_most(low, same) & xp.at_most(same, high)
    if finite and source in FORMATS:
        valid = valid & is_finite(xp, x)
    if source == dtype:
        return valid
    if dtype not in FORMATS:
        return valid & is_between(xp, x, *limits_in(source, *LIMITS[dtype]))
    ends = overflow_limits(source, dtype)
    return valid & (is_between(xp, x, *ends) | ~is_finite(xp, x)) if ends else valid


def _device_chunks(xp: Backend, x: Any, bounds_rank: int) -> list[Any]:
    shape = xp.dims(x)
    if len(shape) <= bounds_rank or math.prod(shape) <= _DEVICE_CHUNK:
        return [x]
    halves = [x[0]] if shape[0] == 1 else [x[: shape[0] // 2], x[shape[0] // 2 :]]
    return [chunk for half in halves for chunk in _device_chunks(xp, half, bounds_rank)]


def find_faults(path: Path, x: Array, leaf_kind: LeafKind, finite: bool) -> list[Violation]:
    """What is wrong with the elements of a host array whose dtype can be read as the spec's."""
    low, high = _ends(leaf_kind)
    if x.dtype == object:  # one Python int, too large for any array of integers
        if low.dtype not in FORMATS or _overflows(x.item(), low.dtype):
            return [_describe(path, x, leaf_kind, "bounds", 0, 1)]
        found = tally(_host_flags(x.astype(np.float64), low, high, finite))
    else:
        found = tally(_host_flags(x, low, high, finite))
    return [_describe(path, x, leaf_kind, kind, *found[kind]) for kind in sorted(found)]


def tally(chunks: Iterable[dict[str, Array]]) -> dict[str, tuple[int, int]]:
    """For each kind of fault in consecutive flags: where it first occurs, and how often."""
    found: dict[str, tuple[int, int]] = {}
    done = 0
    for flags in chunks:
        for kind, faulty in flags.items():
            if count := int(np.count_nonzero(faulty)):
                first, earlier = found.get(kind, (done + int(np.argmax(faulty)), 0))
                found[kind] = first, earlier + count
        done += faulty.size
    return found


def index_at(position: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(position, shape))


def _host_flags(x: Array, low: Packed, high: Packed, finite: bool) -> Iterator[dict[str, Array]]:
    options: Any = ["external_loop", "buffered", "zerosize_ok"]
    operands = [x, low.unpack(), high.unpack()]
    for values, lows, highs in np.nditer(operands, options, order="C", buffersize=HOST_CHUNK):
        with np.errstate(all="ignore"):
            faulty = ~_are_valid(NUMPY_BACKEND, values, lows, highs, finite)
            flags = {"bounds": faulty}
            if faulty.any():
                nan = values != values
                infinite = np.isinf(values) & ~nan & finite
                flags = {"bounds": faulty & ~nan & ~infinite, "nan": nan, "infinite": infinite}
        yield flags


def _overflows(number: complex, dtype: str) -> bool:
    """Whether a number is finite, but too large for a float dtype."""
    return any(FORMATS[dtype].largest < abs(x) < math.inf for x in (number.real, number.imag))


def _describe(
    path: Path, x: Array, leaf_kind: LeafKind, kind: str, at: int, count: int
) -> Violation:
    index = index_at(at, x.shape)
    value = x[index]
    element = leaf_kind.element_at(index)
    if kind != "bounds":
        detail = Tallied(f"is {'NaN' if kind == 'nan' else kind}", count, x.size, "values")
        return Violation(path, kind, detail, x.item(at), None, index, count, element)
    unit = leaf_kind.unit_at(index[-1] if index else 0)
    unit = f" {printable(unit[:60])}" if unit else ""
    ends = _ends(leaf_kind)
    low, high = (np.broadcast_to(end.unpack(), x.shape)[index] for end in ends)
    if ends[0].dtype in FORMATS and _overflows(x.item(at), ends[0].dtype):
        side = f"outside the range of {leaf_kind.dtype}"
    elif x.item(at) < low.item():
        side = f"below the minimum {low!s}{unit}"
    else:
        side = f"above the maximum {high!s}{unit}"
    shown = brief(value) if isinstance(value, int) else str(value)
    detail = Tallied(f"{shown}{unit} is {side}", count, x.size, "values out of bounds")
    return Violation(
        path, kind, detail, x.item(at), (low.item(), high.item()), index, count, element
    )
