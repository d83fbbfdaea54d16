"""Casts that may round a float, but never wrap, overflow or drop a fraction."""

import math
from typing import Any

import numpy as np

from specnest._arrays.casting import is_between, is_finite, limits_in
from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array
from specnest._base.bounds import Array, first_index
from specnest._base.dims import MAX_RANK
from specnest._base.dtypes import (
    COMPLEX_PARTS,
    FINITE_LIMITS,
    FORMATS,
    INTEGERS,
    LIMITS,
    NUMPY,
    holds_masked,
    is_masked,
    name_of,
)
from specnest._base.errors import brief, misfit, no_array, raise_for
from specnest._base.tracing import compiling

Index = tuple[int, ...]

# From here on a number rounds to infinity: half a step beyond the largest float.
_OVERFLOWS_AT = {
    name: int(form.largest) + 2 ** (-form.least_normal_exponent - form.fraction_bits)
    for name, form in FORMATS.items()
}


def as_dtype(xp: Backend, leaf: Any, dtype: str, device: Any) -> Any:
    """A Python scalar, nested lists, NumPy data or an array of `xp`, as a checked array of `xp`."""
    owner = backend_of_array(leaf)
    if owner is None and compiling():
        return xp.scalar(_checked_items(leaf, dtype, ()), dtype, device)
    if owner is None:
        return xp.from_host(read_lists(leaf, dtype), device)
    if owner.stored_values(leaf) is not None:
        raise misfit("type", "expected a dense array, got a sparse one", "sparse", "dense")
    if owner is NUMPY_BACKEND:
        return xp.from_host(checked_host_cast(leaf, dtype), device)
    if owner is not xp:
        raise misfit(
            "type", f"got a {owner.name} array in a nest of {xp.name} arrays", owner.name, xp.name
        )
    return checked_cast(xp, leaf, dtype)


def checked_host_cast(data: Array | np.generic, dtype: str) -> Array:
    """As `checked_cast`, for NumPy data in either byte order, or an array of Python objects."""
    if is_masked(data):
        raise_for([no_array(data)])
    array = np.asarray(data)
    if array.dtype == object and (dtype != "string" or not _holds_strings(array)):
        return read_lists(array.tolist(), dtype).reshape(array.shape)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return np.asarray(checked_cast(NUMPY_BACKEND, array, dtype))


def _holds_strings(objects: Array) -> bool:
    return all(isinstance(item, str | bytes) for item in objects.flat)


def checked_cast(xp: Backend, x: Any, dtype: str) -> Any:
    """The array in `dtype`, which is `x` itself if it has that dtype."""
    source = xp.dtype(x)
    if source == dtype:
        return x
    is_real = source in LIMITS and dtype != "string"
    if not is_real and not (source in COMPLEX_PARTS and dtype in COMPLEX_PARTS):
        raise misfit("dtype", f"expected {dtype} values, got {source}", source, dtype, of_type=True)
    if may_not_fit(source, dtype):
        if xp.is_traced(x):
            raise misfit(
                "dtype",
                f"{source} values may not fit {dtype}, and there are none to look at while "
                f"tracing; cast them to {dtype} yourself",
                source,
                dtype,
            )
        require_fit(xp, x, dtype)
    return xp.cast(x, dtype)


def may_not_fit(source: str, target: str) -> bool:
    """Whether some value of one dtype would wrap, overflow or lose its fraction in the other."""
    source, target = COMPLEX_PARTS.get(source, source), COMPLEX_PARTS.get(target, target)
    if source in FORMATS and target not in FORMATS:
        return True
    (least, greatest), (low, high) = FINITE_LIMITS[source], FINITE_LIMITS[target]
    return bool(least < low or greatest > high)


def require_fit(xp: Backend, x: Any, dtype: str) -> None:
    """Raise for the first element that `dtype` cannot hold. The array must not be traced."""
    if xp.on_host(x):
        xp, x = NUMPY_BACKEND, xp.to_host(x)
    part = COMPLEX_PARTS.get(dtype, dtype)
    with np.errstate(all="ignore"):
        if xp.dtype(x) in COMPLEX_PARTS:
            fits = _stays_finite(xp, xp.complex_parts(x), part)
            fits = fits[..., 0] & fits[..., 1]
        elif part in FORMATS:
            fits = _stays_finite(xp, x, part)
        else:
            fits = is_between(xp, x, *limits_in(xp.dtype(x), *LIMITS[dtype]))
        require_all(xp, x, fits, f"is outside the range of {dtype}")
        if xp.dtype(x) in FORMATS and part not in FORMATS:
            require_all(xp, x, xp.equal(xp.np.round(x), x), _not_whole(dtype))


def _stays_finite(xp: Backend, x: Any, dtype: str) -> Any:
    return is_finite(xp, xp.cast(x, dtype)) | ~is_finite(xp, x)


def require_all(xp: Backend, x: Any, passes: Any, complaint: str) -> None:
    """Raise a `SpecError` that shows the first element of `x` that does not pass."""
    if not xp.all(passes):
        index = first_index(~xp.to_host(passes))
        value = xp.to_host(x)[index]
        raise misfit("bounds", f"{value!s}{_at(index)} {complaint}", value.item())


def _at(index: Index) -> str:
    return f" at {list(index)}" if index else ""


def _not_whole(dtype: str) -> str:
    return f"is not a whole number, as {dtype} needs"


def read_lists(data: Any, dtype: str) -> Array:
    """A Python scalar or nested lists as a NumPy array of `dtype`. Strings are held as objects."""
    if dtype != "string" and (array := _read_exactly(data, dtype)) is not None:
        return np.asarray(checked_cast(NUMPY_BACKEND, array, dtype))
    items = _checked_items(data, dtype, ())
    try:
        array = np.array(items, object if dtype == "string" else NUMPY[dtype])
        if dtype != "string" or _holds_strings(array):
            return array
    except ValueError:
        pass
    raise misfit("shape", f"its lists differ in length or depth: {brief(data)}")


def _read_exactly(data: Any, dtype: str) -> Array | None:
    """NumPy's own reading of a list, which is quick, if that surely changed no number."""
    if not isinstance(data, list | tuple):
        return None
    first = data
    for _ in range(MAX_RANK):
        first = first[0] if isinstance(first, list | tuple) and first else first
    if isinstance(first, list | tuple) and first:
        raise misfit("shape", f"its lists are more than {MAX_RANK} deep")
    if not isinstance(first, int | float | complex | np.ndarray | np.generic):
        return None
    try:
        array = np.array(data)
    except (TypeError, ValueError, RuntimeError):
        return None
    source = name_of(array.dtype)
    if (source not in LIMITS and source not in COMPLEX_PARTS) or holds_masked(data):
        return None
    # Among floats, or integers of both signs, a large integer has just become a float.
    if source in FORMATS and dtype in INTEGERS and np.any(abs(array.astype(float)) >= 2**53):
        return None
    return array


def _checked_items(data: Any, dtype: str, index: Index) -> Any:
    """The same lists, holding Python's own values of `dtype`. Dynamo can follow this."""
    if (owner := backend_of_array(data)) is not None:
        if owner is not NUMPY_BACKEND:
            raise misfit("type", f"a list holds a {owner.name} array; stack its items into one")
        data = (data.astype(float) if name_of(data.dtype) == "bfloat16" else data).tolist()
    if not isinstance(data, list | tuple):
        return _checked_scalar(data, dtype, index)
    if len(index) == MAX_RANK:
        raise misfit("shape", f"its lists are more than {MAX_RANK} deep")
    return [_checked_items(item, dtype, (*index, i)) for i, item in enumerate(data)]


def _checked_scalar(item: Any, dtype: str, index: Index) -> Any:
    if dtype == "string" and isinstance(item, str | bytes):
        return item
    if dtype in COMPLEX_PARTS and isinstance(item, int | float | complex):
        parts = [item.real, item.imag] if isinstance(item, complex) else [item, 0]
        return complex(*[_checked_scalar(part, COMPLEX_PARTS[dtype], index) for part in parts])
    if dtype == "string" or not isinstance(item, int | float):
        detail = f"expected {dtype} values, got {brief(item)}{_at(index)}"
        raise misfit("dtype", detail, type(item).__name__, dtype, of_type=True)
    if dtype in FORMATS:
        if not _OVERFLOWS_AT[dtype] <= abs(item) < math.inf:
            return float(item)
    elif LIMITS[dtype][0] <= item <= LIMITS[dtype][1]:
        if item != int(item):
            raise misfit("bounds", f"{brief(item)}{_at(index)} {_not_whole(dtype)}", item)
        return bool(item) if dtype == "bool" else int(item)
    raise misfit("bounds", f"{brief(item)}{_at(index)} is outside the range of {dtype}", item)
