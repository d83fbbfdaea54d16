"""Read and write .npz files a piece at a time. Nothing is ever unpickled."""

import zipfile
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from specnest._core.bounds import Array
from specnest._core.dtypes import NUMPY
from specnest._core.errors import brief
from specnest._io.support.atomic import open_atomically
from specnest.cli.terminal import Advance


class Member(NamedTuple):
    name: str
    shape: tuple[int, ...]
    pieces: Iterable[Array]  # at least one; together they are the array, in row-major order


def write_npz(path: str, members: Iterable[Member], advance: Advance, *, overwrite: bool) -> None:
    with open_atomically(path, overwrite=overwrite) as file, zipfile.ZipFile(file, "w") as archive:
        for name, shape, pieces in members:
            if len(name.encode()) > 2**16 - 5:
                raise ValueError(f"{brief(name)} is too long a name for an .npz file")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                for position, piece in enumerate(pieces):
                    if not position:
                        header = npy.header_data_from_array_1_0(piece)
                        npy.write_array_header_1_0(
                            stream, header | {"shape": shape, "fortran_order": False}
                        )
                    stream.write(piece.tobytes())
                    advance(piece.nbytes)


def read_npz(path: str, advance: Advance) -> dict[str, Array]:
    """The arrays by name. `advance` is told of the bytes of the file as they are read."""
    arrays = {}
    with open(path, "rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError(f"{path}: not an .npz file, or one cut short; numpy.savez writes one")
        place = path
        try:
            with zipfile.ZipFile(file) as archive:
                for entry in archive.infolist():
                    name = entry.filename.removesuffix(".npy")
                    place = f"{path}: array {brief(name)}"
                    if name in arrays:
                        raise ValueError("its name is there twice")
                    with archive.open(entry) as stream:
                        arrays[name] = _read_array(_Metered(stream, entry, advance))
        except Exception as error:  # zipfile, its codecs and NumPy each have errors of their own
            raise ValueError(f"{place}: {_explain(error)}") from None
    return arrays


def _read_array(stream: Any) -> Array:
    array = npy.read_array(stream, allow_pickle=False)
    if array.dtype == np.dtype("V2"):  # how NumPy stores bfloat16, for which it has no name
        return array.view(NUMPY["bfloat16"])
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _explain(error: Exception) -> str:
    if "allow_pickle=False" in str(error):
        return "it holds Python objects, which are never unpickled; save one plain array a leaf"
    return f"cannot be read: {str(error)[:200] or type(error).__name__}"


class _Metered:
    def __init__(self, stream: IO[bytes], entry: zipfile.ZipInfo, advance: Advance) -> None:
        self._stream, self._advance = stream, advance
        self._ratio = entry.compress_size / max(entry.file_size, 1)

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._advance(round(len(data) * self._ratio))
        return data
