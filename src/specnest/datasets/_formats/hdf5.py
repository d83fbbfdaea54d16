"""HDF5 files, through h5py."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from specnest._arrays.lazy import LazyArray, Piece, base
from specnest._base.versions import require
from specnest.datasets._formats.groups import open_groups
from specnest.datasets._place import Place, Refusal
from specnest.datasets._protocol import DataSet, Encoded

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SIGNATURE_PLACES = (0, 512, 1024, 2048)  # a header of the user's, such as MATLAB's, can come first
_MOST_SOFT_LINKS = 16  # in a row, as in HDF5 itself


def recognises(place: Place) -> bool:
    if place.is_folder():
        return False
    with open(place.absolute, "rb") as file:
        head = file.read(4096)
    return not head.startswith((b"PK", b"PAR1")) and any(
        head.startswith(_SIGNATURE, start) for start in _SIGNATURE_PLACES
    )


def open_data_set(place: Place, episodes: str | None) -> DataSet:
    require("h5py", "hdf5")
    return open_groups(open_file, place, episodes, place.size())


@contextlib.contextmanager
def open_file(place: Place) -> Iterator["Hdf5Group"]:
    h5py = require("h5py", "hdf5")
    with h5py.File(place.inside(), "r") as file:
        yield Hdf5Group(h5py, h5py.h5o.open(file.id, b"/"))


class Hdf5Group:
    """It uses h5py's low level, whose objects cost a fraction of the usual ones to make."""

    def __init__(self, h5py: Any, identity: Any) -> None:
        self._h5py, self.identity = h5py, identity

    def names(self) -> list[str]:
        return [name.decode(errors="surrogateescape") for name in self.identity]

    def attribute(self, name: str) -> Any:
        return self._h5py.Group(self.identity).attrs.get(name)

    def child(self, name: str) -> "Hdf5Group | LazyArray | Encoded":
        h5py, found = self._h5py, self._follow([name.encode(errors="surrogateescape")])
        if isinstance(found, h5py.h5g.GroupID):
            return Hdf5Group(h5py, found)
        if not isinstance(found, h5py.h5d.DatasetID) or (shape := found.shape) is None:
            return Encoded("it has no shape and no values")
        settings, dtype = found.get_create_plist(), found.dtype
        if (layout := settings.get_layout()) == h5py.h5d.VIRTUAL or settings.get_external_count():
            raise Refusal("its values are kept in other files, which are not opened")
        if dtype.subdtype or (dtype.kind == "O" and not h5py.check_string_dtype(dtype)):
            reason = "each row is an array of its own, such as an encoded image"
            return Encoded(reason, rows=shape[0] if shape else None)
        if dtype.kind not in "iuf" or not shape:
            return base.SlicedArray(h5py.Dataset(found))
        chunk = settings.get_chunk() if layout == h5py.h5d.CHUNKED else None
        return _Numbers(h5py, found, shape, dtype, chunk)

    def _follow(self, steps: list[bytes]) -> Any:
        """Soft links are followed here, as HDF5 would follow them through external ones."""
        h5py, found, followed = self._h5py, self.identity, 0
        while steps:
            name = steps.pop(0)
            kind = found.links.get_info(name).type
            if kind == h5py.h5l.TYPE_HARD:
                found = h5py.h5o.open(found, name)
                continue
            if kind != h5py.h5l.TYPE_SOFT:
                raise Refusal("it links to another file, which is not opened")
            if (followed := followed + 1) > _MOST_SOFT_LINKS:
                raise Refusal("its link goes round in a circle")
            target = found.links.get_val(name)
            found = h5py.h5o.open(found, b"/") if target.startswith(b"/") else found
            steps = [step for step in target.split(b"/") if step not in (b"", b".")] + steps
        return found


class _Numbers(LazyArray):
    def __init__(
        self, h5py: Any, array: Any, shape: tuple[int, ...], dtype: np.dtype[Any], chunk: Any
    ) -> None:
        self._spaces, self._array, self._chunk = h5py.h5s, array, chunk
        self.shape, self.dtype = shape, base.native(dtype)
        # Where nothing was written, HDF5 may leave the memory as it is.
        self._new = np.empty if not chunk and array.get_storage_size() else np.zeros

    def read(self, whole_dims: int) -> Iterator[Piece]:
        in_file = self._array.get_space()
        for box in base.boxes(self.shape, self.dtype, whole_dims, self._chunk):
            start, sizes = base.corner(box), base.sizes(box)
            in_file.select_hyperslab(start, sizes)
            values = self._new(sizes, self.dtype)
            self._array.read(self._spaces.create_simple(sizes), in_file, values)
            yield Piece(start, values)
