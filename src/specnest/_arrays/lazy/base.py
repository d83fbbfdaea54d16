"""What every lazy array can do, and how one is cut into pieces."""

import abc
import bisect
import collections
import functools
import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import EllipsisType
from typing import Any

import numpy as np

from specnest._arrays.lazy.pieces import UNKNOWN, Hole, Lists, Piece
from specnest._base.bounds import Array

# Small enough to be in the processor's cache still, when it is looked at after being read.
PIECE_BYTES = 2**21
# A piece grows up to this to hold a whole compressed chunk, which is then unpacked only once.
LARGEST_PIECE_BYTES = 2**26
# The usual shape of a row is that of most of the first rows.
SAMPLED_ROWS = 64
_ROWS_AT_ONCE = 16  # where nothing tells how large they are
_MAPPED_BYTES = 2**25
_OBJECT_BYTES = 1024  # a guess, for strings of any length

_NUMBERS = "biufc"

Box = tuple[slice, ...]


class LazyArray(abc.ABC):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    # Whether rows, as in Arrow's lists, can have other shapes than `shape`, the usual one, says.
    may_be_ragged = False

    @abc.abstractmethod
    def read(self, whole_dims: int) -> Iterator[Piece | Hole | Lists]:
        """Every element once, in pieces that do not cut the last `whole_dims` dims."""

    def read_rows(self, start: int, stop: int, whole_dims: int) -> Iterator[Piece | Hole | Lists]:
        """As `read`, for those rows alone. An array that can seek does better than this."""
        for piece in self.read(max(whole_dims, len(self.shape) - 1)):
            if (first := _first_row(piece)) >= stop:
                return
            if (low := max(first, start)) >= (high := min(first + _rows_in(piece), stop)):
                continue
            if isinstance(piece, Lists):
                yield piece.cut(low, high, piece.ends())
            elif isinstance(piece, Hole):
                yield piece._replace(row=low, rows=high - low)
            else:
                yield Piece((low, *piece.start[1:]), piece.values[low - first : high - first])

    def take(self, rows: Sequence[int]) -> Iterator[Array | None]:
        """These rows, which ascend, each as an array. A row that makes none gives `None`."""
        pieces, piece = self.fitting(len(self.shape) - 1, [None] * len(self.shape)), None
        for row in rows:
            while piece is None or row >= _first_row(piece) + _rows_in(piece):
                if (piece := next(pieces, None)) is None:
                    raise ValueError(f"it has no row {row:,}")
            yield None if isinstance(piece, Hole) else piece.values[row - piece.start[0], ...]

    def outline(self) -> Array:
        """An array of the same shape and dtype that takes no memory. Its values mean nothing."""
        return np.broadcast_to(np.zeros((), self.dtype), self.shape)

    def shape_held_to(self, inner: Sequence[object]) -> tuple[int, ...]:
        """The usual shape, with the sizes that the spec's shape `inner` fixes."""
        pairs = zip(self.shape[::-1], (*inner[::-1], *self.shape[::-1][len(inner) :]), strict=False)
        return tuple(b if isinstance(b, int) else a for a, b in pairs)[::-1]

    def common_shape(self) -> tuple[int | None, ...]:
        """The shape, with `None` where rows differ. An empty list says nothing of dims inside."""
        if not self.may_be_ragged:
            return self.shape
        seen: list[set[int]] = [set() for _ in self.shape[1:]]
        for _, shapes in self.row_shapes():
            for sizes, column in zip(seen, shapes.T, strict=True):
                if len(known := column[column != UNKNOWN]):
                    sizes |= {int(known.min()), int(known.max())}
        pairs = zip(seen, self.shape[1:], strict=True)
        return self.shape[0], *(None if len(x) > 1 else min(x, default=usual) for x, usual in pairs)

    def row_shapes(self) -> Iterator[tuple[int, Array]]:
        """A first row, and the shapes from it on. A row that makes no array has unknown sizes."""
        for piece in self.read(len(self.shape) - 1):
            if isinstance(piece, Lists):
                yield piece.row, np.where(piece.flaws[:, None], UNKNOWN, piece.shapes)
                continue
            shape = np.full(len(self.shape) - 1, UNKNOWN)
            if isinstance(piece, Piece):
                known = (*piece.values.shape[1:], 0).index(0) + 1
                shape[:known] = piece.values.shape[1 : known + 1]
            yield _first_row(piece), np.broadcast_to(shape, (_rows_in(piece), len(shape)))

    def pieces(self, inner: Sequence[object] | None = None) -> Iterator[Array]:
        """The values, in NumPy arrays of bounded size. A null or misshapen row is a `ValueError`.

        Given the shape `inner` of the leaf's spec, only outer dims and leading dims of unknown
        size are cut or joined, and rows may differ in the dims of unknown size.
        """
        for piece in self.fitting(dims_to_keep(inner or ()), inner or (), [0]):
            if isinstance(piece, Hole):
                raise ValueError(f"row {piece.row:,} {piece.detail}")
            yield piece.values

    def fitting(
        self, whole_dims: int, inner: Sequence[object], starts: Sequence[int] | None = None
    ) -> Iterator[Piece | Hole]:
        """As `read`, with a hole for rows of a shape that the spec's shape does not allow.

        Rows that differ come one by one, which is slow. Given `starts`, the first row of each span,
        those of a span are joined. Such a piece or hole starts at its first row, and may skip some.
        """
        wanted = (*self.shape[: max(len(self.shape) - len(inner), 0)], *inner)[1:]
        for piece in self.read(whole_dims):
            if isinstance(piece, Piece) and self.may_be_ragged:
                yield self._held_to(piece, wanted)
            elif not isinstance(piece, Lists):
                yield piece
            elif starts is None:
                yield from piece.held_to(wanted, self.shape[1:]).runs(wanted)
            else:
                lists = piece.held_to(wanted, self.shape[1:])
                ends, kept = lists.ends(), max(whole_dims, dims_to_keep(wanted))
                for _, low, high in split_rows(starts, lists.row, lists.row + _rows_in(lists)):
                    yield from lists.cut(low, high, ends).joined(wanted, kept)

    def _held_to(self, piece: Piece, wanted: Sequence[object]) -> Piece | Hole:
        rows, got = len(piece.values), piece.values.shape[1:]
        if 0 in got:  # an empty list has whatever dims are expected inside it
            pairs = list(zip(wanted, self.shape[1:], strict=True))[got.index(0) + 1 :]
            got = (*got[: got.index(0) + 1], *(a if isinstance(a, int) else b for a, b in pairs))
            piece = Piece(piece.start, piece.values.reshape(rows, *got))
        if any(isinstance(a, int) and a != b for a, b in zip(wanted, got, strict=True)):
            return Hole(piece.start[0], rows, "shape", f"has shape {got}, not {wanted}")
        return piece


def _first_row(piece: Piece | Hole | Lists) -> int:
    return piece.start[0] if isinstance(piece, Piece) else piece.row


def _rows_in(piece: Piece | Hole | Lists) -> int:
    if isinstance(piece, Hole):
        return piece.rows
    return len(piece.flaws if isinstance(piece, Lists) else piece.values)


def split_rows(starts: Sequence[int], low: int, high: int) -> Iterator[tuple[int, int, int]]:
    """Each span that has some of these rows, and which."""
    first, stop = bisect.bisect_right(starts, low) - 1, bisect.bisect_left(starts, high)
    edges = [low, *starts[first + 1 : stop], high]
    return zip(range(first, stop), edges, edges[1:], strict=False)


def dims_to_keep(inner: Sequence[object]) -> int:
    """How many of a spec's dims there are from the first one of known size on."""
    return len(list(itertools.dropwhile(lambda dim: not isinstance(dim, int), inner)))


class RowRange(LazyArray):
    """Some rows of another array."""

    def __init__(self, array: LazyArray, start: int, stop: int) -> None:
        self._array, self._start, self._stop = array, start, stop
        self.shape, self.dtype = (stop - start, *array.shape[1:]), array.dtype
        self.may_be_ragged = array.may_be_ragged

    def read(self, whole_dims: int) -> Iterator[Piece | Hole | Lists]:
        for piece in self._array.read_rows(self._start, self._stop, whole_dims):
            if isinstance(piece, Piece):
                yield Piece((piece.start[0] - self._start, *piece.start[1:]), piece.values)
            else:
                yield piece._replace(row=piece.row - self._start)


class SlicedArray(LazyArray):
    """An array that is read by indexing with slices, as in h5py, Zarr and NumPy."""

    def __init__(self, source: Any) -> None:
        self._source = source
        # In HDF5, some dims can be part of the dtype.
        self.shape, self.dtype = (*source.shape, *source.dtype.shape), native(source.dtype.base)

    def chunk(self) -> tuple[int, ...] | None:
        """The shape of the parts that are each unpacked whole."""
        chunk = getattr(self._source, "chunks", None)
        return (*chunk, *self._source.dtype.shape) if chunk else None

    def values_in(self, box: Box) -> Array:
        rank = len(self._source.shape)
        of_dtype: tuple[EllipsisType | slice, ...] = (..., *box[rank:])
        return as_native(self._source[box[:rank]], self.dtype)[of_dtype]

    def read(self, whole_dims: int) -> Iterator[Piece]:
        return self._read(boxes(self.shape, self.dtype, whole_dims, self.chunk()))

    def read_rows(self, start: int, stop: int, whole_dims: int) -> Iterator[Piece]:
        tiles = boxes((stop - start, *self.shape[1:]), self.dtype, whole_dims, self.chunk())
        return self._read((slice(x.start + start, x.stop + start), *rest) for x, *rest in tiles)

    def take(self, rows: Sequence[int]) -> Iterator[Array]:
        inside = [slice(0, size) for size in self.shape[1:]]
        row_bytes = max(math.prod(self.shape[1:]) * bytes_of_item(self.dtype), 1)
        # Rows of one chunk are read together, or it would be unpacked for each.
        block = max(min((self.chunk() or (1,))[0], LARGEST_PIECE_BYTES // row_bytes), 1)
        for _, group in itertools.groupby(rows, lambda row: row // block):
            near = list(group)
            values = self.values_in((slice(near[0], near[-1] + 1), *inside))
            yield from (values[row - near[0], ...] for row in near)

    def _read(self, tiles: Iterable[Box]) -> Iterator[Piece]:
        held = 0
        for box in tiles:
            values = self.values_in(box)
            yield Piece(corner(box), values)
            if (held := held + values.nbytes) >= _MAPPED_BYTES:
                self._release()
                held = 0
        if held >= PIECE_BYTES:
            self._release()

    def _release(self) -> None:
        """Give back the pages of a read-only map, which would count as this process's memory."""
        source = self._source
        if isinstance(source, np.memmap) and source.mode == "r" and sys.platform != "win32":
            import mmap

            source._mmap.madvise(mmap.MADV_DONTNEED)  # type: ignore[attr-defined]


class RowArrays(LazyArray):
    """Rows that are each stored as an array of their own, such as HDF5's of variable length."""

    may_be_ragged = True

    def __init__(self, rows: Any, dtype: np.dtype[Any]) -> None:
        """A slice of `rows` gives those arrays."""
        self._rows, self.dtype = rows, dtype
        first = collections.Counter(row.shape for row in rows[:_ROWS_AT_ONCE])
        self.shape = (len(rows), *max(first, key=first.__getitem__, default=(0,)))

    def read(self, whole_dims: int) -> Iterator[Piece | Lists]:
        return self.read_rows(0, self.shape[0], whole_dims)

    def read_rows(self, start: int, stop: int, whole_dims: int) -> Iterator[Piece | Lists]:
        nbytes, held = 0, list[Array]()
        for first in range(start, stop, _ROWS_AT_ONCE):
            end = min(first + _ROWS_AT_ONCE, stop)
            held += [as_native(row, self.dtype) for row in self._rows[first:end]]
            nbytes += sum(row.nbytes + _OBJECT_BYTES for row in held[first - end :])
            if end == stop or (nbytes >= PIECE_BYTES and whole_dims < len(self.shape)):
                if len({row.shape for row in held}) == 1:
                    yield Piece((end - len(held), *[0] * held[0].ndim), np.stack(held))
                else:
                    yield Lists.of(end - len(held), held)
                nbytes, held = 0, []

    def take(self, rows: Sequence[int]) -> Iterator[Array]:
        return (as_native(self._rows[row], self.dtype) for row in rows)


def array_of_storage(source: Any) -> LazyArray:
    """An array of h5py or Zarr."""
    element = (source.dtype.metadata or {}).get("vlen")  # how h5py marks rows of any length
    if not isinstance(element, np.dtype) or len(source.shape) != 1:
        return SlicedArray(source)
    return RowArrays(source, native(element))


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """In this machine's byte order. For numbers, the very object that the fast paths look for."""
    if dtype.kind in _NUMBERS:
        return _by_name(dtype)
    return dtype if dtype.isnative else dtype.newbyteorder("=")


@functools.lru_cache(64)
def _by_name(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(dtype.name)  # which NumPy works out slowly


def as_native(values: object, dtype: np.dtype[Any]) -> Array:
    array = np.asarray(values, dtype)
    return array.view(dtype) if dtype.kind in _NUMBERS else array


def bytes_of_item(dtype: np.dtype[Any]) -> int:
    return _OBJECT_BYTES if dtype.kind in "OT" else max(dtype.itemsize, 1)


def corner(box: Box) -> tuple[int, ...]:
    return tuple(side.start for side in box)


def sizes(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def boxes(
    shape: tuple[int, ...], dtype: np.dtype[Any], whole_dims: int, chunk: Sequence[int] | None
) -> Iterator[Box]:
    """Tile an array. Without a `chunk`, the tiles follow each other in row-major memory."""
    if 0 in shape:
        return
    cut, item = max(len(shape) - whole_dims, 0), bytes_of_item(dtype)
    tile = [*map(min, chunk or [1] * cut, shape[:cut]), *shape[cut:]]
    for axis in range(cut):
        excess = -(-math.prod(tile) * item // LARGEST_PIECE_BYTES)
        tile[axis] = -(-tile[axis] // excess)
    for axis in reversed(range(cut)):
        room = max(PIECE_BYTES // (math.prod(tile) * item), 1)
        tile[axis] = min(tile[axis] * room, shape[axis])
    yield from _tiles(shape, tile)


def _tiles(shape: Sequence[int], tile: Sequence[int]) -> Iterator[Box]:
    if not shape:
        yield ()
        return
    for start in range(0, shape[0], tile[0]):
        for rest in _tiles(shape[1:], tile[1:]):
            yield (slice(start, min(start + tile[0], shape[0])), *rest)
