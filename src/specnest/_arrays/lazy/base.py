"""What every lazy array can do, and how one is cut into pieces."""

import abc
import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from specnest._base.bounds import Array

# Small enough to be in the processor's cache still, when it is looked at after being read.
PIECE_BYTES = 2**21
# A piece grows up to this to hold a whole compressed chunk, which is then unpacked only once.
LARGEST_PIECE_BYTES = 2**26
_MAPPED_BYTES = 2**25
_OBJECT_BYTES = 1024  # a guess, for strings of any length

_NUMBERS = "biufc"

Box = tuple[slice, ...]


class Piece(NamedTuple):
    start: tuple[int, ...]  # the index of its first element in the whole array
    values: Array  # of the whole array's rank


class Hole(NamedTuple):
    """Rows of a table that make no array."""

    row: int
    rows: int
    kind: str  # of the violation
    detail: str


class LazyArray(abc.ABC):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    # Whether rows, as in Arrow's lists, can have other shapes than `shape`, the usual one, says.
    may_be_ragged = False

    @abc.abstractmethod
    def read(self, whole_dims: int) -> Iterator[Piece | Hole]:
        """Every element once, in pieces that do not cut the last `whole_dims` dims."""

    def outline(self) -> Array:
        """An array of the same shape and dtype that takes no memory. Its values mean nothing."""
        return np.broadcast_to(np.zeros((), self.dtype.base), self.shape)

    def pieces(self, inner: Sequence[object] | None = None) -> Iterator[Array]:
        """The values, in NumPy arrays of bounded size. A null or misshapen row is a `ValueError`.

        Given the shape `inner` of the leaf's spec, only outer dims and leading dims of unknown
        size are cut, and rows may differ in the dims of unknown size.
        """
        for piece in self.fitting(dims_to_keep(inner or ()), inner or ()):
            if isinstance(piece, Hole):
                raise ValueError(f"row {piece.row:,} {piece.detail}")
            yield piece.values

    def fitting(self, whole_dims: int, inner: Sequence[object]) -> Iterator[Piece | Hole]:
        """As `read`, with a hole for rows of a shape that the spec's shape does not allow."""
        wanted = (*self.shape[: len(self.shape) - len(inner)], *inner)[1:]
        for piece in self.read(whole_dims):
            if self.may_be_ragged and isinstance(piece, Piece):
                rows, got = len(piece.values), piece.values.shape[1:]
                if 0 in got:  # an empty list has whatever dims are expected inside it
                    pairs = list(zip(wanted, self.shape[1:], strict=True))[got.index(0) + 1 :]
                    inside = [a if isinstance(a, int) else b for a, b in pairs]
                    got = (*got[: got.index(0) + 1], *inside)
                    piece = Piece(piece.start, piece.values.reshape(rows, *got))
                if any(isinstance(a, int) and a != b for a, b in zip(wanted, got, strict=True)):
                    piece = Hole(piece.start[0], rows, "shape", f"has shape {got}, not {wanted}")
            yield piece


def dims_to_keep(inner: Sequence[object]) -> int:
    """How many of a spec's dims there are from the first one of known size on."""
    return len(list(itertools.dropwhile(lambda dim: not isinstance(dim, int), inner)))


class SlicedArray(LazyArray):
    """An array that is read by indexing with slices, as in h5py, Zarr and NumPy."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self.shape, self.dtype = tuple(source.shape), native(source.dtype)

    def read(self, whole_dims: int) -> Iterator[Piece]:
        chunk = getattr(self._source, "chunks", None)
        held = 0
        for box in boxes(self.shape, self.dtype, whole_dims, chunk):
            values = as_native(self._source[box], self.dtype)
            yield Piece(corner(box), values)
            if (held := held + values.nbytes) >= _MAPPED_BYTES:
                _release(self._source)
                held = 0
        if held >= PIECE_BYTES:
            _release(self._source)


def _release(source: object) -> None:
    """Give back the pages of a read-only map, which would count as this process's memory."""
    if isinstance(source, np.memmap) and source.mode == "r" and sys.platform != "win32":
        import mmap

        source._mmap.madvise(mmap.MADV_DONTNEED)  # type: ignore[attr-defined]


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """In this machine's byte order. For numbers, the very object that the fast paths look for."""
    if dtype.kind in _NUMBERS:
        return np.dtype(dtype.name)
    return dtype if dtype.isnative else dtype.newbyteorder("=")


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
