"""Arrow's columns as arrays: each level of lists is a dim."""

import abc
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from specnest._arrays.lazy import base
from specnest._arrays.lazy.base import Hole, LazyArray, Piece
from specnest._base.bounds import Array
from specnest._nest.groups import is_instance

Column = Any  # a pyarrow.Array; pyarrow has no type annotations

# The usual shape of a row is that of most of the first rows.
SAMPLED_ROWS = 64


class ArrowColumn(LazyArray):
    """A column that comes in batches. `head` is its first rows."""

    def __init__(self, rows: int, head: Column) -> None:
        self.shape = (rows,)
        while _is_list(head := _unwrapped(tensor := head)):
            self.shape += _tensor_shape(tensor) or (_usual_length(head),)
            self.may_be_ragged |= not is_instance(head, "pyarrow", "FixedSizeListArray")
            head = head.flatten()
        self.dtype = head.slice(0, 0).to_numpy(zero_copy_only=False).dtype

    @abc.abstractmethod
    def batches(self, rows: int) -> Iterable[Column]:
        """The whole column in order, at most so many rows at a time."""

    def rows_in_a_piece(self) -> int:
        row_bytes = max(math.prod(self.shape[1:]), 1) * base.bytes_of_item(self.dtype)
        return max(base.PIECE_BYTES // row_bytes, 1)

    def read(self, whole_dims: int) -> Iterator[Piece | Hole]:
        in_one = whole_dims >= len(self.shape)
        row, batches = 0, self.batches(self.rows_in_a_piece())
        for batch in _joined(list(batches)) if in_one else batches:
            yield from _pieces(batch, row)
            row += len(batch)


class ArrowArray(ArrowColumn):
    """A column in memory, or mapped into it."""

    def __init__(self, column: Any) -> None:
        self._chunks = getattr(column, "chunks", [column])
        head = column.slice(0, SAMPLED_ROWS)
        super().__init__(len(column), head.combine_chunks() if hasattr(head, "chunks") else head)

    def batches(self, rows: int) -> Iterator[Column]:
        for chunk in self._chunks:
            # The first rows can be far shorter than the others.
            step = max(min(rows, base.PIECE_BYTES * len(chunk) // max(chunk.nbytes, 1)), 1)
            for start in range(0, len(chunk), step):
                yield chunk.slice(start, step)


def _joined(batches: list[Column]) -> list[Column]:
    import pyarrow

    return [pyarrow.concat_arrays(batches)] if batches else []


def _pieces(column: Column, row: int) -> Iterator[Piece | Hole]:
    """A batch that is no one array is halved, until its odd rows stand alone."""
    found = _to_numpy(column)
    if isinstance(found, np.ndarray):
        yield Piece((row, *[0] * (found.ndim - 1)), found)
    elif len(column) in (1, column.null_count):
        yield Hole(row, len(column), *found)
    else:
        half = len(column) // 2
        yield from _pieces(column.slice(0, half), row)
        yield from _pieces(column.slice(half), row + half)


def _to_numpy(column: Column) -> Array | tuple[str, str]:
    """The array, or the kind of fault and the reason why there is none."""
    shape: tuple[int, ...] = (len(column),)
    while not (column := _unwrapped(tensor := column)).null_count:
        if not _is_list(column):
            values: Array = column.to_numpy(zero_copy_only=False).reshape(shape)
            return values
        if is_instance(column, "pyarrow", "FixedSizeListArray"):
            shape += _tensor_shape(tensor) or (column.type.list_size,)
        else:
            lengths = np.diff(column.offsets.to_numpy())
            if (lengths != lengths[:1]).any():
                return "shape", "has lists of different lengths"
            shape += (int(lengths[0]) if len(lengths) else 0,)
        column = column.flatten()
    return "null", "is null" if len(shape) == 1 else "holds a null"


def _unwrapped(column: Column) -> Column:
    if is_instance(column, "pyarrow", "ExtensionArray"):
        return column.storage
    is_dictionary = is_instance(column, "pyarrow", "DictionaryArray")
    return column.dictionary_decode() if is_dictionary else column


def _is_list(column: Column) -> bool:
    lists = is_instance(column, "pyarrow", "FixedSizeListArray", "ListArray", "LargeListArray")
    return lists and not is_instance(column, "pyarrow", "MapArray")


def _tensor_shape(column: Column) -> tuple[int, ...]:
    is_tensor = is_instance(column.type, "pyarrow", "FixedShapeTensorType")
    return tuple(column.type.shape) if is_tensor else ()


def _usual_length(lists: Column) -> int:
    if is_instance(lists, "pyarrow", "FixedSizeListArray"):
        return int(lists.type.list_size)
    lengths, counts = np.unique(lists.value_lengths().drop_null().to_numpy(), return_counts=True)
    return int(lengths[counts.argmax()]) if len(lengths) else 0
