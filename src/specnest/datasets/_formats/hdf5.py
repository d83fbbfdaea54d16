"""HDF5 files, through h5py."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from specnest._arrays.lazy import base
from specnest._base.bounds import Array
from specnest._base.errors import brief
from specnest._base.versions import require
from specnest._io.place import Place, Refusal, Remote
from specnest.datasets._formats.groups import NO_DATA, open_groups
from specnest.datasets._protocol import Allowance, DataSet, Refused, Selection, Stored

SUFFIXES = (".h5", ".hdf5")

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SIGNATURE_PLACES = (0, 512, 1024, 2048)  # a header of the user's, such as MATLAB's, can come first
_MOST_LINKS = 16  # in a row, as in HDF5 itself
_LARGE_BYTES = 2**30
_ELSEWHERE = "its values are kept in other files, which are not opened"


def recognises(place: Place) -> bool:
    head = place.head(4096)
    return not head.startswith((b"PK", b"PAR1")) and any(
        head.startswith(_SIGNATURE, start) for start in _SIGNATURE_PLACES
    )


def open_data_set(place: Place, selection: Selection) -> DataSet:
    require("h5py", "hdf5")
    return open_groups(open_file, place, selection, place.size())


@contextlib.contextmanager
def open_file(place: Place) -> Iterator["Hdf5Group"]:
    h5py = require("h5py", "hdf5")
    with (
        place.open() as stream,
        h5py.File(stream if isinstance(place, Remote) else place.inside(), "r") as file,
    ):
        yield Hdf5Group(h5py, h5py.h5o.open(file.id, b"/"), Allowance(place.size()))


class Hdf5Group:
    """It uses h5py's low level, whose objects cost a fraction of the usual ones to make."""

    def __init__(self, h5py: Any, identity: Any, allowance: Allowance) -> None:
        self._h5py, self.identity, self._allowance = h5py, identity, allowance

    def names(self) -> list[str]:
        return [name.decode(errors="surrogateescape") for name in self.identity]

    def attribute(self, name: str) -> Any:
        return self._h5py.Group(self.identity).attrs.get(name)

    def child(self, name: str) -> "Hdf5Group | Stored":
        h5py, found = self._h5py, self._follow(name.encode(errors="surrogateescape"))
        if isinstance(found, h5py.h5g.GroupID):
            return Hdf5Group(h5py, found, self._allowance)
        if not isinstance(found, h5py.h5d.DatasetID):
            return NO_DATA
        if (shape := found.shape) is None:
            return Refused("it has no shape and no values", "shape")
        settings, dtype = found.get_create_plist(), found.dtype
        self._require_own_values(found, settings, ())
        layout = settings.get_layout()
        chunk = settings.get_chunk() if layout == h5py.h5d.CHUNKED else None
        if math.prod(shape) * dtype.itemsize > _LARGE_BYTES and layout != h5py.h5d.VIRTUAL:
            # The room that other arrays take does not excuse this one.
            Allowance(found.get_storage_size()).spend(shape, dtype.itemsize, chunk)
        self._allowance.spend(shape, dtype.itemsize, chunk)
        if dtype.kind not in "iuf" or not shape:
            return base.array_of_storage(h5py.Dataset(found))
        return _Numbers(h5py, found, shape, dtype, chunk)

    def _require_own_values(self, array: Any, settings: Any, above: tuple[Any, ...]) -> None:
        """A virtual dataset is read if all that it is made of is in this file."""
        if settings.get_external_count():
            raise Refusal(_ELSEWHERE)
        if settings.get_layout() != self._h5py.h5d.VIRTUAL:
            return
        if array in above or len(above) >= _MOST_LINKS:
            raise Refusal("its sources go round in a circle")
        mappings = range(settings.get_virtual_count())
        if any(settings.get_virtual_filename(at) != "." for at in mappings):
            raise Refusal(_ELSEWHERE)
        for name in dict.fromkeys(map(settings.get_virtual_dsetname, mappings)):
            # HDF5 would give the fill value for a source that is lost.
            source = self._follow(b"/" + name.encode()) if "%" not in name else None
            if not isinstance(source, self._h5py.h5d.DatasetID):
                raise Refusal(f"its source {brief(name)} is no dataset of this file")
            self._allowance.spend((1,), 1, None)  # or sources of sources could be countless
            self._require_own_values(source, source.get_create_plist(), (*above, array))

    def _follow(self, target: bytes) -> Any:
        """Soft links are followed here, as HDF5 would follow them through external ones."""
        h5py, found, steps = self._h5py, self.identity, list[bytes]()
        is_listed = not target.startswith(b"/")  # by this group, so it is there
        for _ in range(_MOST_LINKS):
            found = h5py.h5o.open(found, b"/") if target.startswith(b"/") else found
            steps = [step for step in target.split(b"/") if step not in (b"", b".")] + steps
            while steps:
                name = steps.pop(0)
                if not (
                    is_listed or (isinstance(found, h5py.h5g.GroupID) and found.links.exists(name))
                ):
                    shown = brief(target.decode(errors="replace"))
                    raise Refusal(f"it links to {shown}, which is not there")
                if (kind := found.links.get_info(name).type) == h5py.h5l.TYPE_SOFT:
                    target, is_listed = found.links.get_val(name), False
                    break
                if kind != h5py.h5l.TYPE_HARD:
                    raise Refusal("it links to another file, which is not opened")
                found = h5py.h5o.open(found, name)
            else:
                return found
        raise Refusal("its link goes round in a circle")


class _Numbers(base.SlicedArray):
    def __init__(
        self,
        h5py: Any,
        array: Any,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        chunk: tuple[int, ...] | None,
    ) -> None:
        self._spaces, self._source, self._chunk = h5py.h5s, array, chunk
        self.shape, self.dtype = shape, base.native(dtype)
        # Where nothing was written, HDF5 may leave the memory as it is.
        self._new = np.empty if not chunk and array.get_storage_size() else np.zeros

    def chunk(self) -> tuple[int, ...] | None:
        return self._chunk

    def values_in(self, box: base.Box) -> Array:
        in_file, sizes = self._source.get_space(), base.sizes(box)
        in_file.select_hyperslab(base.corner(box), sizes)
        values = self._new(sizes, self.dtype)
        self._source.read(self._spaces.create_simple(sizes), in_file, values)
        return values
