"""NumPy's .npz files: a zip of .npy files, each read as a stream."""

import contextlib
import functools
import math
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
from numpy.lib import format as npy

from specnest._arrays.lazy import LazyArray, Piece, base
from specnest._base.dtypes import NUMPY
from specnest._base.errors import Path, brief
from specnest._io.place import Place, Refusal
from specnest.datasets._formats import images
from specnest.datasets._protocol import (
    Allowance,
    Conventions,
    DataSet,
    Episode,
    Part,
    Refused,
    Selection,
    Stored,
)
from specnest.datasets._report import Source

CONVENTIONS = Conventions(names_are_paths=True)

_PICKLED = (
    "it holds Python objects, which are never unpickled; "
    "save strings as array.astype(str), and one plain array for each leaf"
)


def recognises(place: Place) -> bool:
    return place.head(4) in (b"PK\x03\x04", b"PK\x05\x06")


def open_data_set(place: Place, selection: Selection) -> DataSet:
    with _open_zip(place):  # first, as a zipped Zarr store that is cut short ends up here
        selection.require_no_episodes(place, "an .npz file")
    return DataSet([part_of(place)], conventions=CONVENTIONS)


def part_of(place: Place) -> Part:
    return Part(Source(place.shown), place.size(), functools.partial(_read, place))


@contextlib.contextmanager
def _open_zip(place: Place) -> Iterator[zipfile.ZipFile]:
    with place.open() as file:
        if not zipfile.is_zipfile(file):
            raise Refusal(
                "not an .npz file, or one cut short; numpy.savez writes one"
                if place.suffix == ".npz"
                else "not a zip file, or one cut short"
            )
        with zipfile.ZipFile(file) as archive:
            yield archive


def _read(place: Place) -> Iterator[Episode]:
    with _open_zip(place) as archive:
        arrays: dict[Path, Stored] = {}
        allowance = Allowance(place.size())
        for entry in archive.infolist():
            name = entry.filename.removesuffix(".npy")
            try:
                if (name,) in arrays:
                    raise ValueError("its name is there twice")
                array = NpyArray(functools.partial(archive.open, entry), entry.file_size)
                allowance.spend(array.shape, array.dtype.itemsize, None)
                arrays[name,] = images.recognised(array)
            except Refusal as refusal:
                arrays[name,] = Refused(str(refusal))
            except ValueError as error:
                raise ValueError(f"array {brief(name)}: {error}") from None
        yield Episode(Source(place.shown), arrays)


class NpyArray(LazyArray):
    def __init__(
        self, open_stream: Callable[[], contextlib.AbstractContextManager[IO[bytes]]], size: int
    ) -> None:
        self._open = open_stream
        with self._open() as stream:
            is_first = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            self.shape, self._is_transposed, self._stored = read_header(stream)
            self._header_bytes = stream.tell()
        if self._stored.hasobject:
            raise Refusal(_PICKLED)
        nbytes = math.prod(self.shape) * self._stored.itemsize
        if min(self.shape, default=0) < 0 or self._header_bytes + nbytes != size:
            raise ValueError(f"its size is not that of shape {self.shape}")
        if math.prod(self.shape) > max(nbytes, base.PIECE_BYTES):  # its items take no room
            raise ValueError(f"it declares the shape {self.shape}, and holds nothing")
        if self._stored == np.dtype("V2"):  # how NumPy stores bfloat16, for which it has no name
            self._stored = NUMPY["bfloat16"]
        self.dtype = base.native(self._stored)

    def read(self, whole_dims: int) -> Iterator[Piece]:
        if self._is_transposed and len(self.shape) > 1:
            return self._by_rows(whole_dims)
        return self._stream(self.shape, whole_dims)

    def _stream(self, shape: tuple[int, ...], whole_dims: int) -> Iterator[Piece]:
        with self._open() as stream:
            stream.read(self._header_bytes)  # a seek would turn off the checksum
            for box in base.boxes(shape, self.dtype, whole_dims, None):
                data = stream.read(math.prod(base.sizes(box)) * self._stored.itemsize)
                values = np.ndarray(base.sizes(box), self._stored, data)
                yield Piece(base.corner(box), base.as_native(values, self.dtype))

    def _by_rows(self, whole_dims: int) -> Iterator[Piece]:
        """In Fortran's order each row is spread over the whole stream, which cannot seek.

        So its tiles are put aside, each in the usual order, and blocks of rows gathered from them.
        """
        with tempfile.SpooledTemporaryFile(base.LARGEST_PIECE_BYTES // 4) as aside:
            tiles = []
            for piece in self._stream(self.shape[::-1], 0):
                tiles.append((piece.start[::-1], piece.values.shape[::-1], aside.tell()))
                aside.write(piece.values.T.tobytes())
            kept = max(whole_dims, len(self.shape) - 1)
            for rows, *_ in base.boxes(self.shape, self.dtype, kept, self.shape):
                block = np.empty((rows.stop - rows.start, *self.shape[1:]), self.dtype)
                for (first, *corner), (count, *sizes), offset in tiles:
                    low, high = max(first, rows.start), min(first + count, rows.stop)
                    if low < high:
                        row_bytes = math.prod(sizes) * self.dtype.itemsize
                        aside.seek(offset + (low - first) * row_bytes)
                        data = aside.read((high - low) * row_bytes)
                        there = map(slice, corner, np.add(corner, sizes))
                        block[(slice(low - rows.start, high - rows.start), *there)] = np.ndarray(
                            (high - low, *sizes), self.dtype, data
                        )
                for box in base.boxes(block.shape, self.dtype, kept, None):
                    yield Piece((rows.start + box[0].start, *base.corner(box)[1:]), block[box])
