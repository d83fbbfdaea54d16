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

from specnest._arrays.lazy import LazyArray
from specnest._arrays.lazy.base import SlicedArray
from specnest._base.errors import brief
from specnest._base.versions import require
from specnest._io.json.text import MAX_BYTES
from specnest.datasets._formats.groups import open_groups
from specnest.datasets._place import Place, Refusal
from specnest.datasets._protocol import DataSet, Encoded

_METADATA = ("zarr.json", ".zarray", ".zgroup")
_CODEC_FIELDS = ("codecs", "index_codecs", "compressor", "filters")
_PLAIN_CODECS = {
    *("bytes", "transpose", "sharding_indexed", "vlen-utf8", "vlen-bytes"),
    *("blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd"),
    *("adler32", "crc32", "crc32c", "fletcher32", "jenkins_lookup3"),
    *("astype", "bitround", "delta", "fixedscaleoffset", "packbits", "quantize", "shuffle"),
}


def recognises(place: Place) -> bool:
    if place.is_folder():
        return any((place / name).exists() for name in _METADATA)
    # What is wrong with a damaged zip file is for the reader of .npz files to say.
    with contextlib.suppress(Exception), zipfile.ZipFile(place.absolute) as archive:
        return not set(archive.namelist()).isdisjoint(_METADATA)
    return False


def open_data_set(place: Place, episodes: str | None) -> DataSet:
    require("zarr", "zarr")
    nbytes = place.bytes_inside() if place.is_folder() else place.size()
    return open_groups(_open_store, place, episodes, nbytes)


class _Store(NamedTuple):
    for_zarr: Any
    list_folder: Callable[[str], list[str]]
    read_file: Callable[[str], bytes | None]


@contextlib.contextmanager
def _open_store(place: Place) -> Iterator["_Node"]:
    if place.is_folder():
        folders = functools.partial(_folders_in, place)
        yield _Node(_Store(place.inside(), folders, functools.partial(_read_file, place)), "")
        return
    zipped = require("zarr.storage", "zarr").ZipStore(place.inside(), mode="r")
    with zipfile.ZipFile(place.inside()) as archive, zipped:
        known = {name for name in archive.namelist() if name.endswith(_METADATA)}
        children = defaultdict(set)
        for folder in filter(None, map(posixpath.dirname, known)):
            children[posixpath.dirname(folder)].add(posixpath.basename(folder))

        def read(name: str) -> bytes | None:
            return archive.open(name).read(MAX_BYTES) if name in known else None

        yield _Node(_Store(zipped, lambda folder: sorted(children[folder]), read), "")


def _folders_in(root: Place, folder: str) -> list[str]:
    return [child.name for child in (root / folder).children() if _is_node(child)]


def _is_node(place: Place) -> bool:
    return place.is_folder() and recognises(place)


def _read_file(root: Place, name: str) -> bytes | None:
    if not (root / name).exists():
        return None
    with open((root / name).inside(), "rb") as file:
        return file.read(MAX_BYTES)


class _Node:
    """A group. A store that is one array is a group with that one child, named `arr_0`."""

    def __init__(self, store: _Store, folder: str) -> None:
        self._store, self._folder = store, folder
        texts = [store.read_file(posixpath.join(folder, name)) for name in _METADATA]
        self._metadata = [json.loads(text) for text in texts if text is not None]
        self._is_array = any("shape" in metadata for metadata in self._metadata)

    @property
    def identity(self) -> Hashable:
        return self._folder

    def names(self) -> list[str]:
        return ["arr_0"] if self._is_array else self._store.list_folder(self._folder)

    def child(self, name: str) -> "_Node | LazyArray | Encoded":
        node = self if self._is_array else _Node(self._store, posixpath.join(self._folder, name))
        return node._array() if node._is_array else node

    def _array(self) -> LazyArray | Encoded:
        codecs = {name for metadata in self._metadata for name in _codecs_of(metadata)}
        if "pickle" in codecs:
            raise Refusal("it holds Python objects, which are never unpickled")
        if others := sorted(codecs - _PLAIN_CODECS):
            return Encoded(f"encoded with {brief(others[0])}")
        open_array = require("zarr", "zarr").open_array
        return SlicedArray(open_array(self._store.for_zarr, mode="r", path=self._folder))


def _codecs_of(metadata: dict[str, Any]) -> Iterator[str]:
    for listed in filter(None, map(metadata.get, _CODEC_FIELDS)):
        for codec in listed if isinstance(listed, list) else [listed]:
            codec = codec if isinstance(codec, dict) else {"name": codec}
            settings = codec.get("configuration") or {}
            for name in filter(None, (codec.get("name"), codec.get("id"), settings.get("id"))):
                yield str(name).removeprefix("numcodecs.")
            yield from _codecs_of(settings)
