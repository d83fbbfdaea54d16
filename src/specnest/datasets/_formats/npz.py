"""NumPy's .npz files: a zip of .npy files, each read as a stream."""

import functools
import math
import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np
from numpy.lib import format as npy

from specnest._arrays.lazy import LazyArray, Piece, base
from specnest._base.bounds import Array
from specnest._base.dtypes import NUMPY
from specnest._base.errors import Path, brief
from specnest.datasets._place import Place, Refusal
from specnest.datasets._protocol import Conventions, DataSet, Episode, Part
from specnest.datasets._report import Source


def recognises(place: Place) -> bool:
    return zipfile.is_zipfile(place.absolute)


def open_data_set(place: Place, episodes: str | None) -> DataSet:
    part = Part(Source(place.shown), place.size(), functools.partial(_read, place))
    return DataSet([part], conventions=Conventions(names_are_paths=True))


def _read(place: Place) -> Iterator[Episode]:
    with open(place.inside(), "rb") as file:
        if not zipfile.is_zipfile(file):
            raise Refusal("not an .npz file, or one cut short; numpy.savez writes one")
        with zipfile.ZipFile(file) as archive:
            arrays: dict[Path, LazyArray] = {}
            for entry in archive.infolist():
                name = entry.filename.removesuffix(".npy")
                try:
                    if (name,) in arrays:
                        raise Refusal("its name is there twice")
                    arrays[name,] = _Member(archive, entry)
                except ValueError as error:
                    raise type(error)(f"array {brief(name)}: {error}") from None
            yield Episode(Source(place.shown), arrays)


class _Member(LazyArray):
    def __init__(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
        self._open = functools.partial(archive.open, entry)
        with self._open() as stream:
            is_first = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            self.shape, self._is_transposed, self._stored = read_header(stream)
            self._header_bytes = stream.tell()
        if self._stored.hasobject:
            raise Refusal(
                "it holds Python objects, which are never unpickled; save one plain array a leaf"
            )
        nbytes = math.prod(self.shape) * self._stored.itemsize
        if min(self.shape, default=0) < 0 or self._header_bytes + nbytes != entry.file_size:
            raise ValueError(f"its size is not that of shape {self.shape}")
        if self._stored == np.dtype("V2"):  # how NumPy stores bfloat16, for which it has no name
            self._stored = NUMPY["bfloat16"]
        self.dtype = base.native(self._stored)

    def read(self, whole_dims: int) -> Iterator[Piece]:
        if not self._is_transposed:
            yield from self._stream(self.shape, whole_dims)
            return
        # Each row is spread over the whole stream, so many rows are gathered in each pass.
        for box in base.boxes(self.shape, self.dtype, whole_dims, self.shape):
            yield Piece(base.corner(box), self._gather(box[::-1]).T)

    def _stream(self, shape: tuple[int, ...], whole_dims: int) -> Iterator[Piece]:
        with self._open() as stream:
            stream.read(self._header_bytes)  # a seek would turn off the checksum
            for box in base.boxes(shape, self.dtype, whole_dims, None):
                yield Piece(base.corner(box), self._next(stream, base.sizes(box)))

    def _next(self, stream: IO[bytes], shape: tuple[int, ...]) -> Array:
        data = stream.read(math.prod(shape) * self._stored.itemsize)
        return base.as_native(np.ndarray(shape, self._stored, data), self.dtype)

    def _gather(self, box: base.Box) -> Array:
        gathered = np.empty(base.sizes(box), self.dtype)
        for start, values in self._stream(self.shape[::-1], 0):
            low = np.maximum(start, base.corner(box))
            high = np.minimum(np.add(start, values.shape), [side.stop for side in box])
            if (low < high).all():
                there = tuple(map(slice, low - base.corner(box), high - base.corner(box)))
                gathered[there] = values[tuple(map(slice, low - start, high - start))]
        return gathered
