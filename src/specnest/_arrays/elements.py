"""Check one leaf's elements against its bounds, with no temporary as large as the leaf."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from specnest._arrays.casting import is_between, is_finite, limits_in, overflow_limits
from specnest._backends import Backend
from specnest._core.bounds import Array, as_runs
from specnest._core.dtypes import COMPLEX_PARTS, FORMATS, LIMITS, NUMPY
from specnest._core.errors import Path, Violation, brief
from specnest._core.spec import BaseSpec, SparseSpec, is_open

_HOST_CHUNK = 2**15  # elements
_DEVICE_CHUNK = 2**24


def compiled_check(spec: BaseSpec) -> tuple[Any, int, bytes | None]:
    """The leaf as `suspects` in shortcuts/within.h reads it."""
    if spec._low is None or isinstance(spec, SparseSpec):
        return NUMPY["string"], 1, None  # nothing plainly passes for a string
    if is_open(spec) and spec._dtype not in FORMATS:
        return spec.dtype, 1, None
    table = np.stack(np.broadcast_arrays(spec._low.unpack(), spec._high.unpack()))
    # Along a dim of unknown size the bounds are constant, so a known shape is not always there.
    if any(not isinstance(dim, int) for dim in spec.shape[len(spec.shape) + 1 - table.ndim :]):
        return NUMPY["string"], 1, None
    repeat, runs = as_runs(table, spec.shape)
    return spec.dtype, repeat, runs.tobytes()


def is_within(xp: Backend, x: Any, spec: BaseSpec) -> list[Any]:
    """Scalar verdicts, computed where `x` is, that are all true if its elements are valid."""
    parts = [x] if xp.is_traced(x) else _device_chunks(xp, x, spec)
    with xp.broadcasting():
        return [xp.all(_are_valid(xp, part, spec)) for part in parts]


def _are_valid(xp: Backend, x: Any, spec: BaseSpec) -> Any:
    dtype = xp.dtype(x)
    if spec._dtype in COMPLEX_PARTS:
        return xp.equal(x, x)
    if dtype == spec._dtype:
        return is_between(xp, x, spec._low, spec._high)
    valid = is_between(xp, xp.cast(x, spec._dtype), spec._low, spec._high)
    if spec._dtype not in FORMATS:
        return valid & is_between(xp, x, *limits_in(dtype, *LIMITS[spec._dtype]))
    ends = overflow_limits(dtype, spec._dtype)
    return valid & (is_between(xp, x, *ends) | ~is_finite(xp, x)) if ends else valid


def _device_chunks(xp: Backend, x: Any, spec: BaseSpec) -> list[Any]:
    shape = xp.dims(x)
    bounds_rank = max(len(spec._low.shape), len(spec._high.shape)) if spec._low else 0
    if len(shape) <= bounds_rank or math.prod(shape) <= _DEVICE_CHUNK:
        return [x]
    if shape[0] == 1:
        return _device_chunks(xp, x[0], spec)
    half = shape[0] // 2
    return _device_chunks(xp, x[:half], spec) + _device_chunks(xp, x[half:], spec)


def find_faults(path: Path, x: Array, spec: BaseSpec) -> list[Violation]:
    """What is wrong with the elements of a host array whose dtype can be read as the spec's."""
    if spec._dtype == "string":
        return _find_non_strings(path, x)
    first: dict[str, int] = {}
    counts = {"nan": 0, "bounds": 0}
    done = 0
    for flags in _host_flags(x, spec):
        for kind, faulty in flags.items():
            if count := int(np.count_nonzero(faulty)):
                first.setdefault(kind, done + int(np.argmax(faulty)))
                counts[kind] += count
        done += len(flags["nan"])
    return [_describe(path, x, spec, kind, first[kind], counts[kind]) for kind in sorted(first)]


def _host_flags(x: Array, spec: BaseSpec) -> Iterator[dict[str, Array]]:
    operands = [x] if spec._low is None else [x, spec._low.unpack(), spec._high.unpack()]
    chunks = np.nditer(
        operands,
        ["external_loop", "buffered", "zerosize_ok", "refs_ok"],
        order="C",
        buffersize=_HOST_CHUNK,
    )
    flags: dict[str, Any]
    for chunk in chunks:
        with np.errstate(all="ignore"):
            if spec._low is None:
                flags = {"nan": chunk != chunk}
            else:
                values, low, high = chunk
                too_large = False
                if spec._dtype in FORMATS and values.dtype != spec.dtype:
                    too_large = _overflows(values, spec)
                    values = np.where(too_large, 0, values).astype(spec.dtype)
                outside = (values < low) | (values > high) | too_large
                flags = {"nan": values != values, "bounds": outside}
        yield flags


def _overflows(values: Any, spec: BaseSpec) -> Any:
    """Whether each value is finite, but too large for the spec's float dtype."""
    return (abs(values) > FORMATS[spec._dtype].largest) & (abs(values) != np.inf)


def _describe(path: Path, x: Array, spec: BaseSpec, kind: str, at: int, count: int) -> Violation:
    index = tuple(int(i) for i in np.unravel_index(at, x.shape))
    value, expected = x[index], None
    if kind == "nan":
        detail = f"is NaN ({count:,} of {x.size:,} values)"
    else:
        low, high = (
            np.broadcast_to(end.unpack(), x.shape)[index] for end in (spec._low, spec._high)
        )
        if spec._dtype in FORMATS and _overflows(x.item(at), spec):
            side = f"outside the range of {spec._dtype}"
        else:
            side = f"below the minimum {low!s}" if value < low else f"above the maximum {high!s}"
        shown = brief(value) if isinstance(value, int) else str(value)
        detail = f"{shown} is {side} ({count:,} of {x.size:,} values out of bounds)"
        expected = (low.item(), high.item())
    if isinstance(spec, SparseSpec):
        return Violation(path, kind, f"stored value {at} {detail}", x.item(at), None, None, count)
    return Violation(path, kind, detail, x.item(at), expected, index, count)


def _find_non_strings(path: Path, x: Array) -> list[Violation]:
    """An array of objects passes for strings by its dtype, whatever it holds."""
    if x.dtype != object:
        return []
    for index, item in np.ndenumerate(x):
        if not isinstance(item, str | bytes):
            count = sum(not isinstance(other, str | bytes) for other in x.flat)
            got = type(item).__name__
            detail = f"expected a string, got {got}"
            return [Violation(path, "dtype", detail, got, "string", index, count)]
    return []
