"""Zarr stores of versions 2 and 3, as folders or zip files.

The metadata is read here first, so that Zarr never meets a codec that unpickles or imports.
"""

import contextlib
import functools
import json
import posixpath
import zipfile
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.lazy.base import SlicedArray
from specnest._base.dtypes import name_of
from specnest._base.errors import brief
from specnest._base.versions import require
from specnest._io.features.fields import Field
from specnest._io.json.text import MAX_BYTES
from specnest._io.place import Place, Refusal, Remote
from specnest.datasets._formats.groups import open_groups
from specnest.datasets._protocol import (
    Allowance,
    DataSet,
    Encoded,
    Refused,
    Selection,
    Stored,
    recording,
)
from specnest.datasets._report import Source

_METADATA = ("zarr.json", ".zarray", ".zgroup")
_NO_METADATA = "its folder has no zarr.json, .zgroup or .zarray, so Zarr cannot open it"
_CODEC_FIELDS = ("codecs", "index_codecs", "compressor", "filters")
_PLAIN_CODECS = {
    *("bytes", "transpose", "sharding_indexed", "vlen-utf8", "vlen-bytes"),
    *("blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd"),
    *("adler32", "crc32", "crc32c", "fletcher32", "jenkins_lookup3"),
    *("astype", "bitround", "delta", "fixedscaleoffset", "packbits", "quantize", "shuffle"),
}


def recognises(place: Place) -> bool:
    if place.is_folder():
        return place.suffix == ".zarr" or any((place / name).exists() for name in _METADATA)
    if place.head(2) != b"PK":
        return False
    # What is wrong with a damaged zip file is for the reader of .npz files to say.
    with recording([], Source("")), place.open() as file, zipfile.ZipFile(file) as archive:
        return any(posixpath.basename(name) in _METADATA for name in archive.namelist())
    return False


def open_data_set(place: Place, selection: Selection) -> DataSet:
    require("zarr", "zarr")
    nbytes = place.bytes_inside() if place.is_folder() else place.size()
    return open_groups(functools.partial(_open_store, nbytes), place, selection, nbytes)


class _Store(NamedTuple):
    open_array: Callable[[str], Any]
    list_folder: Callable[[str], list[str]]
    read_file: Callable[[str], bytes | None]
    allowance: Allowance


@contextlib.contextmanager
def _open_store(nbytes: int, place: Place) -> Iterator["_Node"]:
    with contextlib.ExitStack() as stack:
        if place.is_folder():
            store, top = _open_folder(place, Allowance(nbytes)), ""
        else:
            store, top = _open_zip(place, Allowance(nbytes), stack)
        if not (root := _Node(store, top)).has_metadata:
            raise Refusal(_NO_METADATA)
        yield root


def _open_folder(root: Place, allowance: Allowance) -> _Store:
    def folders_in(folder: str) -> list[str]:
        children = (root / folder if folder else root).children()
        return [child.name for child in children if child.is_folder()]

    def read(name: str) -> bytes | None:
        return (root / name).head(MAX_BYTES) if (root / name).exists() else None

    if isinstance(root, Remote):
        open_array = functools.partial(_open_with_fsspec, *root.located())
    else:
        open_array = functools.partial(_open_array, root.inside())
    return _Store(open_array, folders_in, read, allowance)


def _open_array(store: object, folder: str) -> Any:
    return require("zarr", "zarr").open_array(store, mode="r", path=folder)


def _open_with_fsspec(system: Any, root: str, folder: str) -> Any:
    return _open_array(system.get_mapper(posixpath.join(root, folder)), "")


def _open_zip(
    place: Place, allowance: Allowance, stack: contextlib.ExitStack
) -> tuple[_Store, str]:
    """The store, and the folder in the zip file that is its root."""
    file = stack.enter_context(place.open())
    if isinstance(place, Remote):
        system = require("fsspec", "urls").filesystem("zip", fo=file)
        archive = stack.enter_context(system.zip)
        open_array = functools.partial(_open_with_fsspec, system, "")
    else:
        archive = stack.enter_context(zipfile.ZipFile(file))
        zipped = require("zarr.storage", "zarr").ZipStore(place.inside(), mode="r")
        stack.callback(_close, zipped)
        open_array = functools.partial(_open_array, zipped)
    names = {name for name in archive.namelist() if not name.startswith("__MACOSX/")}
    children: dict[str, set[str]] = defaultdict(set)
    for folder in set(map(posixpath.dirname, names)):
        while folder.strip("/") and not (name := posixpath.basename(folder)).startswith("."):
            children[folder := posixpath.dirname(folder)].add(name)

    def read(name: str) -> bytes | None:
        return archive.open(name).read(MAX_BYTES) if name in names else None

    top = ""
    while len(children[top]) == 1 and not names & {posixpath.join(top, x) for x in _METADATA}:
        top = posixpath.join(top, *children[top])
    return _Store(open_array, lambda folder: sorted(children[folder]), read, allowance), top


def _close(zipped: Any) -> None:
    with contextlib.suppress(AttributeError):  # Zarr 3 cannot close a store that it never used
        zipped.close()


class _Node:
    """A group. A store that is one array is a group with that one child, named `arr_0`."""

    def __init__(self, store: _Store, folder: str) -> None:
        self._store, self._folder, self._metadata = store, folder, []
        for name in _METADATA:
            if (data := store.read_file(posixpath.join(folder, name))) is not None:
                try:
                    self._metadata.append(dict(json.loads(data)))
                except (ValueError, TypeError, RecursionError) as error:
                    raise Refusal(f"its {name} is damaged: {error}") from None
        self.has_metadata = bool(self._metadata)
        self._is_array = any("shape" in metadata for metadata in self._metadata)

    @property
    def identity(self) -> Hashable:
        return self._folder

    def names(self) -> list[str]:
        return ["arr_0"] if self._is_array else self._store.list_folder(self._folder)

    def child(self, name: str) -> "_Node | Stored":
        node = self if self._is_array else _Node(self._store, posixpath.join(self._folder, name))
        if not node.has_metadata:
            return Refused(_NO_METADATA, "missing")
        return node._array() if node._is_array else node

    def _array(self) -> Stored:
        codecs = {name for metadata in self._metadata for name in _codecs_of(metadata)}
        if "pickle" in codecs:
            raise Refusal("it holds Python objects, which are never unpickled")
        if others := sorted(codecs - _PLAIN_CODECS):
            return _undecoded(f"encoded with {brief(others[0])}", Field(self._metadata[0]))
        array = SlicedArray(self._store.open_array(self._folder))
        self._store.allowance.spend(array.shape, array.dtype.itemsize, array.chunk())
        return array


def _undecoded(reason: str, metadata: Field) -> Encoded:
    shape = tuple(dim.integer() for dim in metadata["shape"].items())
    dtype = np.dtype((metadata.get("data_type") or metadata["dtype"]).text())
    return Encoded(reason, shape[1:], shape[0] if shape else None, dtype=name_of(dtype))


def _codecs_of(metadata: dict[str, Any]) -> Iterator[str]:
    for listed in filter(None, map(metadata.get, _CODEC_FIELDS)):
        for codec in listed if isinstance(listed, list) else [listed]:
            codec = codec if isinstance(codec, dict) else {"name": codec}
            settings = codec.get("configuration") or {}
            for name in filter(None, (codec.get("name"), codec.get("id"), settings.get("id"))):
                yield str(name).removeprefix("numcodecs.")
            yield from _codecs_of(settings)
