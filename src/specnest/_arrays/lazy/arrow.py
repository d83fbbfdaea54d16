"""Arrow's columns as arrays: each level of lists is a dim.

Numbers and offsets are viewed in Arrow's buffers, as its own `to_numpy` imports pandas.
"""

import abc
import collections
import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from specnest._arrays.lazy import base
from specnest._arrays.lazy.base import SAMPLED_ROWS, LazyArray
from specnest._arrays.lazy.pieces import HOLDS_NULL, NULL, UNEVEN, UNKNOWN, Lists, Piece
from specnest._base.bounds import Array
from specnest._nest.groups import is_instance

Column = Any  # a pyarrow.Array; pyarrow has no type annotations


class ArrowColumn(LazyArray):
    """A column that comes in batches. `empty` is one of the same type, without rows."""

    def __init__(self, rows: int, empty: Column) -> None:
        self._rows, self._empty = rows, empty
        while _is_list(empty := _unwrapped(tensor := empty)):
            self.may_be_ragged |= not _fixed_shape(tensor, empty)
            empty = _items(empty)
        self.dtype = _to_numpy(empty).dtype

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        """Only the values tell the lengths of most lists, and many columns are never read."""
        shape, level = (
            [self._rows],
            self.head() if self.may_be_ragged and self._rows else self._empty,
        )
        while _is_list(level := _unwrapped(tensor := level)):
            shape += _fixed_shape(tensor, level) or (_usual_length(level),)
            level = _items(level)
        return tuple(shape)

    @abc.abstractmethod
    def head(self) -> Column:
        """The first rows."""

    @abc.abstractmethod
    def batches(self, rows: int) -> Iterable[Column]:
        """The whole column in order, at most so many rows at a time."""

    def rows_in_a_piece(self) -> int:
        row_bytes = max(math.prod(self.shape[1:]), 1) * base.bytes_of_item(self.dtype)
        return max(base.PIECE_BYTES // row_bytes, 1)

    def read(self, whole_dims: int) -> Iterator[Piece | Lists]:
        in_one = whole_dims >= len(self.shape)
        row, batches = 0, self.batches(self.rows_in_a_piece())
        for batch in _joined(list(batches)) if in_one else batches:
            if len(batch):
                yield _piece(batch, row)
            row += len(batch)


class ArrowArray(ArrowColumn):
    """A column in memory, or mapped into it."""

    def __init__(self, column: Any) -> None:
        self._column, self._chunks = column, getattr(column, "chunks", [column])
        super().__init__(len(column), self.head().slice(0, 0))

    def head(self) -> Column:
        head = self._column.slice(0, SAMPLED_ROWS)
        return head.combine_chunks() if hasattr(head, "chunks") else head

    def batches(self, rows: int) -> Iterator[Column]:
        for chunk in self._chunks:
            # The first rows can be far shorter than the others.
            step = max(min(rows, base.PIECE_BYTES * len(chunk) // max(chunk.nbytes, 1)), 1)
            for start in range(0, len(chunk), step):
                yield chunk.slice(start, step)


def _joined(batches: list[Column]) -> list[Column]:
    import pyarrow

    return [pyarrow.concat_arrays(batches)] if batches else []


def _piece(column: Column, row: int) -> Piece | Lists:
    shape, level = [len(column)], column
    while not (level := _unwrapped(tensor := level)).null_count:
        if not _is_list(level):
            return Piece((row, *[0] * len(shape[1:])), _elements(level, column).reshape(shape))
        if not (sizes := _fixed_shape(tensor, level)):
            lengths = np.diff(_offsets(level))
            if (lengths != lengths[:1]).any():
                break
            sizes = (int(lengths[0]) if len(lengths) else 0,)
        shape, level = [*shape, *sizes], _items(level)
    return _lists(column, row)


def _lists(column: Column, row: int) -> Lists:
    rows, level, dims = len(column), column, list[Array]()
    flaws = np.zeros(rows, np.int8)
    ends = np.arange(rows + 1)  # where each row's items are, at this level of lists

    def flag(items: Array, flaw: int) -> None:
        flagged = np.searchsorted(ends, np.flatnonzero(items), "right") - 1
        flaws[flagged[flaws[flagged] == 0]] = flaw

    while True:
        level = _unwrapped(tensor := level)
        if level.null_count:
            flag(_nulls(level), HOLDS_NULL if dims else NULL)
        if not _is_list(level):
            break
        offsets = _offsets(level)
        if sizes := _fixed_shape(tensor, level):
            dims += [np.full(rows, size) for size in sizes]
        else:
            lengths, counts = np.diff(offsets), np.diff(ends)
            dims.append(np.where(counts, np.append(lengths, 0)[ends[:-1]], UNKNOWN))
            flag((lengths != np.repeat(dims[-1], counts)) & ~_nulls(level), UNEVEN)
        ends, level = offsets[ends] - offsets[0], _items(level)
    values = _elements(level, column)
    if flaws.any():
        values = values[np.repeat(flaws == 0, np.diff(ends))]
    return Lists(row, np.array(dims, np.int64).reshape(len(dims), rows).T, flaws, values)


def _elements(innermost: Column, column: Column) -> Array:
    """The column's elements, flat. Tensors that are stored permuted are put in order."""
    values, kind = _to_numpy(innermost), column.type
    while not _is_tensor(kind) and hasattr(kind, "value_type"):
        kind = kind.value_type
    if _is_tensor(kind) and kind.permutation and values.size:
        axes = [axis + 1 for axis in kind.permutation]
        return values.reshape(-1, *kind.shape).transpose(0, *axes).reshape(-1)
    return values


def _to_numpy(column: Column) -> Array:
    """A column without lists. What stands for a null means nothing."""
    import pyarrow

    kind, types = column.type, pyarrow.types
    if types.is_boolean(kind):
        return _bits(column, 1)
    if types.is_floating(kind) or types.is_integer(kind):
        letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        return _view(column, np.dtype(f"{letter}{kind.bit_width // 8}"), len(column))
    if kind in (pyarrow.string(), pyarrow.large_string(), pyarrow.binary()):
        return np.array(column.to_pylist(), object)
    values: Array = column.to_numpy(zero_copy_only=False)
    return values


def _view(column: Column, dtype: np.dtype[Any], count: int) -> Array:
    if not len(column):  # then it may have no buffer
        return np.zeros(count, dtype)
    return np.frombuffer(column.buffers()[1], dtype, count, column.offset * dtype.itemsize)


def _bits(column: Column, buffer: int) -> Array:
    first, skipped = divmod(column.offset, 8)
    packed = np.frombuffer(column.buffers()[buffer] or b"", np.uint8)[first:]
    return np.unpackbits(packed, count=skipped + len(column), bitorder="little")[skipped:] != 0


def _nulls(column: Column) -> Array:
    if column.null_count in (0, len(column)):
        return np.full(len(column), bool(column.null_count))
    return ~_bits(column, 0)


def _offsets(lists: Column) -> Array:
    """Where each list starts among `lists.values`, and where the last one ends."""
    if is_instance(lists, "pyarrow", "FixedSizeListArray"):
        offsets: Array = (lists.offset + np.arange(len(lists) + 1)) * lists.type.list_size
        return offsets
    is_large = is_instance(lists, "pyarrow", "LargeListArray")
    return _view(lists, np.dtype("int64" if is_large else "int32"), len(lists) + 1)


def _items(lists: Column) -> Column:
    if is_instance(lists, "pyarrow", "FixedSizeListArray"):
        size = lists.type.list_size
        return lists.values.slice(lists.offset * size, len(lists) * size)
    offsets = _offsets(lists)
    return lists.values.slice(offsets[0], offsets[-1] - offsets[0])


def _unwrapped(column: Column) -> Column:
    if is_instance(column, "pyarrow", "ExtensionArray"):
        return column.storage
    is_dictionary = is_instance(column, "pyarrow", "DictionaryArray")
    return column.dictionary_decode() if is_dictionary else column


def _is_list(column: Column) -> bool:
    lists = is_instance(column, "pyarrow", "FixedSizeListArray", "ListArray", "LargeListArray")
    return lists and not is_instance(column, "pyarrow", "MapArray")


def _is_tensor(kind: object) -> bool:
    return is_instance(kind, "pyarrow", "FixedShapeTensorType")


def _fixed_shape(column: Column, lists: Column) -> tuple[int, ...]:
    """The dims that one level of lists stands for, if its type fixes them."""
    if _is_tensor(kind := column.type) and kind.shape:
        return tuple(kind.shape[axis] for axis in kind.permutation or range(len(kind.shape)))
    return (lists.type.list_size,) if is_instance(lists, "pyarrow", "FixedSizeListArray") else ()


def _usual_length(lists: Column) -> int:
    lengths = collections.Counter(np.diff(_offsets(lists))[~_nulls(lists)].tolist())
    return int(max(sorted(lengths), key=lengths.__getitem__, default=0))
