"""Write NumPy's .npz files, a piece at a time."""

import zipfile
from collections.abc import Callable, Iterable
from typing import NamedTuple

from numpy.lib import format as npy

from specnest._base.atomic import open_atomically
from specnest._base.bounds import Array
from specnest._base.errors import brief


class Member(NamedTuple):
    name: str
    shape: tuple[int, ...]
    pieces: Iterable[Array]  # at least one; together they are the array, in row-major order


def write_npz(
    path: str, members: Iterable[Member], show: Callable[[int], None], *, overwrite: bool
) -> None:
    """`show` is told how many bytes have been written."""
    done = 0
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
                    show(done := done + piece.nbytes)
