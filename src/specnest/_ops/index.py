"""Read an index as NumPy does, in a form that all four frameworks take in the same way."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex

import numpy as np

from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array
from specnest._backends.base import Dims
from specnest._base.bounds import Array
from specnest._base.dims import is_static
from specnest._base.dtypes import INTEGERS, holds_masked
from specnest._base.errors import brief, locate
from specnest._base.tracing import compiling
from specnest._nest.lists import unnest
from specnest._plan.shapes import agree
from specnest._plan.walker import Batch, as_traceable


class _AnyArray(Protocol):
    @property
    def shape(self) -> Any: ...


_Part = SupportsIndex | slice | _AnyArray | Sequence[int]
Index = _Part | tuple[_Part, ...]

# What an index asks of one outer dim: an int, a slice or an integer array.
Entry = Any


class RowError(IndexError, ValueError):
    """A wrong index. NumPy's users expect the first base, and ours the second."""


class Selection:
    """The rows that an index takes from the first few outer dims."""

    def __init__(self, xp: Backend, coordinates: list[Any], shape: Dims, sizes: Dims) -> None:
        self.shape = shape  # of the rows, in place of those dims
        self.sizes = sizes  # of those dims
        self.kept: Array | None = None  # which of the rows are left, if any was dropped
        # For each of those dims, a vector with every row's place in it.
        self._xp, self._coordinates = xp, coordinates
        self._moved: dict[tuple[str, Any], list[Any]] = {}

    def coordinates_for(self, xp: Backend, device: Any) -> list[Any]:
        if xp is self._xp or not self._coordinates:
            return self._coordinates
        if self._xp is not NUMPY_BACKEND:
            raise TypeError(f"it is {xp.name} data, whose rows cannot be chosen while tracing")
        if (key := (xp.name, device)) not in self._moved:
            self._moved[key] = [xp.from_host(vector, device) for vector in self._coordinates]
        return self._moved[key]

    def drop_repeats(self) -> None:
        """Keep only the last mention of each row: NumPy writes that, and the others any."""
        if self._xp is not NUMPY_BACKEND or math.prod(self.shape) < 2:
            return
        backwards = np.ravel_multi_index(self._coordinates, self.sizes)[::-1]
        ordered = np.sort(backwards)
        if (ordered[1:] == ordered[:-1]).any():
            self.kept = len(backwards) - 1 - np.unique(backwards, return_index=True)[1]
            self._coordinates = [vector[self.kept] for vector in self._coordinates]


def tracer_of(index: Any) -> Backend | None:
    """The framework that is tracing any part of the index."""
    for part in index if isinstance(index, tuple) else (index,):
        if (owner := backend_of_array(part)) is not None and owner.is_traced(part):
            return owner
    return None


def read_index(batch: Batch, index: Any) -> list[Entry]:
    """An entry for each indexed dim. What is not traced is checked, and held in NumPy."""
    entries: list[Entry] = []
    try:
        for part in index if isinstance(index, tuple) else (index,):
            if len(entries) >= len(batch.outer):
                raise RowError(f"the index has more entries than the outer shape {batch.outer}")
            entries += _read_part(batch, part, len(entries))
        _require_broadcastable([entry for entry in entries if _is_array(entry)])
        return entries
    except (TypeError, RowError) as error:
        kind = RowError if isinstance(error, RowError) else TypeError
        cause = error.args[0]
    # Raised out here because PyTorch 2.11 cannot trace `from None` on a class of ours.
    raise kind(f"{locate(batch.plan.paths[0])}: {cause}")


def _is_array(entry: Entry) -> bool:
    return not isinstance(entry, slice) and backend_of_array(entry) is not None


def _is_int(x: Any) -> bool:
    return not isinstance(x, bool) if isinstance(x, int) else type(x).__name__ == "SymInt"


def _read_part(batch: Batch, part: Any, axis: int) -> list[Entry]:
    size = batch.outer[axis]
    if isinstance(part, slice):
        return [_read_slice(part)]
    if _is_int(part):
        _require_in_range(part, axis, size)
        return [part]
    if isinstance(part, list | tuple | range):
        if compiling() and (entries := _read_constants(batch, part, axis)) is not None:
            return entries
        part = _read_list(batch, part)
    part = as_traceable(batch.xp, part, batch.device)
    if (owner := backend_of_array(part)) is None or owner.stored_values(part) is not None:
        raise _no_index(brief(part))
    dtype = owner.dtype(part)
    if dtype not in INTEGERS and (dtype != "bool" or owner.shape(part) == ()):
        raise _no_index(f"{dtype} of shape {owner.shape(part)}")
    if owner.is_traced(part):
        if dtype == "bool":
            raise TypeError("a traced bool index selects an unknown number of rows; use where")
        return [part]
    array = owner.to_host(part)
    if dtype == "bool":
        return _read_flags(batch, array, axis)
    for extreme in (array.min(), array.max()) if array.size else ():
        _require_in_range(int(extreme), axis, size)
    return [array.astype(np.int64) if array.ndim else int(array)]


def _read_flags(batch: Batch, flags: Array, axis: int) -> list[Entry]:
    xp, sizes = batch.xp, _sizes_under_flags(batch, flags.shape, axis)
    if is_static(sizes):
        return list(np.nonzero(flags))
    message = f"{locate(batch.plan.paths[0])}: the bool index does not fit the outer shape"
    vectors = [xp.from_host(vector, batch.device) for vector in np.nonzero(flags)]
    return [xp.assuming_equal(vector, flags.shape, sizes, message) for vector in vectors]


def _sizes_under_flags(batch: Batch, shape: Dims, axis: int) -> Dims:
    if not agree(shape, sizes := batch.outer[axis : axis + len(shape)]):
        raise RowError(f"a bool index of shape {shape} does not fit the outer shape {batch.outer}")
    return sizes


def _read_constants(batch: Batch, items: Any, axis: int) -> list[Entry] | None:
    """Lists of ints or bools under Dynamo, which can look at them only before they are tensors."""
    if (lists := unnest(items)) is None:
        raise _no_index("lists of different lengths")
    shape, level = lists

    def tensor(places: list[int]) -> Any:
        return batch.xp.np.tensor(places, dtype=batch.xp.np.int64, device=batch.device)

    if all(_is_int(item) for item in level):
        for item in level:
            _require_in_range(item, axis, batch.outer[axis])
        return [tensor(level).reshape(shape)]
    if not all(isinstance(item, bool) for item in level):
        return None
    _sizes_under_flags(batch, shape, axis)
    chosen = tensor([place for place, flag in enumerate(level) if flag])
    return [chosen // math.prod(shape[i + 1 :]) % size for i, size in enumerate(shape)]


def _no_index(got: str) -> TypeError:
    return TypeError(
        f"index must be an int, a slice, an integer or bool array, or a tuple of them; got {got}"
    )


def _read_list(batch: Batch, items: Any) -> Any:
    if compiling():
        return batch.xp.move(batch.xp.np.tensor(list(items)), batch.device)
    try:
        array = np.array(items)
    except (TypeError, ValueError):
        raise _no_index(brief(items)) from None
    if holds_masked(items):
        raise _no_index("a list of numpy.ma arrays, whose masks would be lost")
    return array if array.size else array.astype(np.int64)


def _read_slice(part: slice) -> slice:
    def read(end: Any) -> Any:
        if end is None or _is_int(end):
            return end
        if tracer_of(end):
            raise TypeError("a slice cannot have a traced end; pass start + arange(length)")
        try:
            return operator.index(end)
        except TypeError:
            raise TypeError(f"a slice must be of integers, got {brief(part)}") from None

    step = read(part.step)
    if step == 0:
        raise RowError("a slice's step cannot be 0")
    return slice(read(part.start), read(part.stop), step)


def _require_in_range(number: int, axis: int, size: Any) -> None:
    if isinstance(size, int) and not -size <= number < size:
        raise RowError(f"index {number} is out of range for outer dim {axis}, of size {size}")


def _require_broadcastable(arrays: list[Any]) -> None:
    shapes = [tuple(array.shape) for array in arrays]
    sizes: dict[int, int] = {}
    for shape in shapes if len(shapes) > 1 else ():
        for axis, size in enumerate(reversed(shape)):
            if isinstance(size, int) and size != 1 and sizes.setdefault(axis, size) != size:
                raise RowError(f"index arrays of shapes {brief(shapes)} do not broadcast together")


def is_view(entries: list[Entry]) -> bool:
    """Whether every framework takes these as NumPy does. PyTorch has no backward slice."""
    return all(
        (entry.step is None or entry.step > 0) if isinstance(entry, slice) else _is_int(entry)
        for entry in entries
    )


def select(batch: Batch, entries: list[Entry]) -> Selection:
    """The coordinates of the rows, worked out on the host unless something is traced."""
    sizes = batch.outer[: len(entries)]
    tracer = tracer_of(tuple(entries))
    is_known = tracer is None and not compiling() and is_static(sizes)
    if tracer is not None and tracer is not batch.xp:
        where = locate(batch.plan.paths[0])
        raise TypeError(f"{where}: it is {batch.xp.name} data, but the index is traced")
    xp, device = (NUMPY_BACKEND, None) if is_known else (batch.xp, batch.device)
    arrays = [_places(xp, entry, size, device) for entry, size in zip(entries, sizes, strict=True)]
    if len(arrays) == 1:
        return Selection(xp, [xp.reshape(arrays[0], (-1,))], xp.dims(arrays[0]), sizes)

    # Each slice has a dim of its own. The other entries broadcast together into shared dims, which
    # stand where those entries do, or first if a slice comes between them.
    sliced = [axis for axis, entry in enumerate(entries) if isinstance(entry, slice)]
    picked = [axis for axis in range(len(entries)) if axis not in sliced]
    first = picked[0] if picked and picked[-1] - picked[0] < len(picked) else 0
    with xp.broadcasting():
        shared = xp.dims(sum([arrays[axis] for axis in picked])) if picked else ()
    lengths = [xp.dims(arrays[axis])[0] for axis in sliced]
    shape = (*lengths[:first], *shared, *lengths[first:])

    coordinates = []
    for axis, array in enumerate(arrays):
        later_dims = len(lengths) - first
        if axis in sliced:
            position = sliced.index(axis)
            later_dims = len(lengths) - 1 - position + (len(shared) if position < first else 0)
        array = xp.reshape(array, (*xp.dims(array), *[1] * later_dims))
        coordinates.append(xp.reshape(xp.np.broadcast_to(array, shape), (-1,)))
    return Selection(xp, coordinates, shape, sizes)


def _places(xp: Backend, entry: Entry, size: Any, device: Any) -> Any:
    """The entry as an array of places from 0 up. It is never the user's own array."""
    if isinstance(entry, slice):
        return xp.positions(entry, size, device)
    if _is_int(entry):
        array = xp.zeros((xp.index_dtype(),), ((),), (), device)[0] + entry
    elif backend_of_array(entry) is NUMPY_BACKEND:
        array = xp.from_host(entry, device)
    else:
        array = xp.move(xp.cast(entry, xp.index_dtype()), device)
    # A traced place that is out of range stays so, or the framework would wrap it a second time.
    return xp.where((array < 0) & (array >= -size), array + size, array)
