"""A file or folder of a data set, on disk or at a URL. It opens only if it really lies inside."""

import contextlib
import errno
import io
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple
from urllib.parse import quote, unquote

from specnest._base.versions import require
from specnest._io.features.fields import Field
from specnest._io.json import text

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+._-]+(://|::)")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LFS_POINTER_BYTES = range(120, 200)
_GUESSED_BYTES = 2**20  # of a file whose server lists no sizes
# Where a data set's folder has its spec: LeRobot, Minari, TFDS, `allocate`, a LeRobot policy.
_SPEC_FILES = (
    *("meta/info.json", "data/metadata.json", "features.json", "spec.json"),
    *("metadata.json", "config.json"),
)


class Refusal(ValueError):
    """Why something is not read, in words for the user."""


def is_url(path: str) -> bool:
    return bool(_URL.match(path)) and not os.path.lexists(path)


def as_path(path: object) -> str:
    """The path or URL as a string."""
    if isinstance(path, str | bytes | os.PathLike):
        return os.fsdecode(path)
    if hasattr(path, "read") or hasattr(path, "close"):
        raise TypeError(f"expected a path, got an open {type(path).__name__}; pass the file's name")
    raise TypeError(f"expected a path, got {type(path).__name__}")


class Place(NamedTuple):
    """On this machine's disks. It is pickled, so it does not depend on the current folder."""

    shown: str  # as the user spelt it
    root: str  # the data set's own real path, or its URL
    relative: str = ""  # from there, with forward slashes

    @staticmethod
    def of(path: str) -> "Place":
        if not is_url(path):
            return Place(path, os.path.realpath(path))
        system, inner = require("fsspec.core", "urls").url_to_fs(path)
        if "file" in _protocols(system):
            return Place(path, os.path.realpath(inner))
        system.invalidate_cache()
        return Remote(path, path)

    def __truediv__(self, name: str) -> "Place":
        shown = os.path.join(self.shown, *name.split("/"))
        return self._replace(shown=shown, relative=posixpath.join(self.relative, name))

    @property
    def absolute(self) -> str:
        return os.path.join(self.root, self.relative) if self.relative else self.root

    @property
    def name(self) -> str:
        return os.path.basename(self.absolute.rstrip("/"))

    @property
    def suffix(self) -> str:
        """Of the name as it was given, since that of a link's target can have none."""
        return os.path.splitext(self.shown.rstrip("/"))[1].lower()

    def exists(self) -> bool:
        return os.path.lexists(self.absolute)

    def is_folder(self) -> bool:
        return os.path.isdir(self.absolute)

    def is_file(self) -> bool:
        return os.path.isfile(self.absolute)

    def size(self) -> int:
        return os.stat(self.absolute).st_size if self.is_file() else 0

    def inside(self) -> str:
        """The path to open, for a library that takes no open file."""
        real = os.path.realpath(self.absolute)
        if os.path.commonpath([real, self.root]) != self.root and not _is_blob(real, self.root):
            raise Refusal(f"{self.shown} leads out of the data set, and is not followed")
        # A pipe would be read for ever. One that the user names, such as /dev/stdin, is theirs.
        if self.relative and os.path.exists(real) and not (self.is_file() or self.is_folder()):
            raise Refusal(f"{self.shown} is no regular file")
        return real

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._open() as file:
            if file.seekable():
                require_no_pointer(file.read(len(_LFS_POINTER)), self.name)
                file.seek(0)
            yield file

    def _open(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        # The real path of a pipe such as /dev/stdin cannot be opened.
        return open(self.inside() if self.relative or self.exists() else self.shown, "rb")

    def head(self, nbytes: int) -> bytes:
        with self.open() as file:
            return file.read(nbytes)

    def read_json(self) -> Field:
        with self.open() as file:
            return Field(text.parse(file.read(text.MAX_BYTES + 1)))

    def children(self) -> list["Place"]:
        """Without hidden files, such as the `._x` that macOS leaves in archives."""
        names = [name for name in self._names() if not name.startswith(".")]
        return [self / name for name in sorted(names, key=natural_order)]

    def _names(self) -> list[str]:
        return os.listdir(self.inside())

    def find(self, suffix: str | tuple[str, ...], depth: int) -> Iterator["Place"]:
        """The files with this suffix, at most `depth` folders further down."""
        seen: set[str] = set()  # links can lead to a folder twice

        def search(folder: Place, depth: int) -> Iterator[Place]:
            if (real := folder.inside()) in seen:
                return
            seen.add(real)
            for child in folder.children():
                if child.name.lower().endswith(suffix):
                    yield child
                elif depth and child.is_folder():
                    yield from search(child, depth - 1)

        return search(self, depth) if self.is_folder() else iter(())

    def bytes_inside(self) -> int:
        """The size of all that is in this folder, after making sure that all of it may be read."""
        total, seen, folders = 0, set(), [self]
        while folders:
            if (real := (folder := folders.pop()).inside()) in seen:
                continue
            seen.add(real)
            with os.scandir(real) as entries:
                for entry in entries:
                    if entry.is_dir():
                        folders.append(folder / entry.name)
                        continue
                    if not entry.is_file(follow_symlinks=False):
                        (folder / entry.name).inside()
                    total += (size := entry.stat().st_size)
                    if size in _LFS_POINTER_BYTES:
                        (folder / entry.name).head(0)
        return total


class Remote(Place):
    """At a URL that fsspec opens."""

    def __truediv__(self, name: str) -> Place:
        shown = f"{self.shown.rstrip('/')}/{name}"
        return self._replace(shown=shown, relative=posixpath.join(self.relative, name))

    def located(self) -> tuple[Any, str]:
        """fsspec's file system, and the path in it."""
        system, path = require("fsspec.core", "urls").url_to_fs(self.root)
        if not self.relative:
            return system, path
        if self.relative.startswith("/") or ".." in self.relative.split("/"):
            raise Refusal(f"{self.shown} leads out of the data set, and is not followed")
        relative = quote(self.relative) if _is_http(system) else self.relative
        return system, posixpath.join(path, relative)

    def _info(self) -> dict[str, Any]:
        system, path = self.located()
        try:
            info: dict[str, Any] = system.info(path)
        except FileNotFoundError:
            return {}
        is_listing = _is_http(system) and info.get("mimetype") == "text/html"
        return info | {"type": "directory"} if is_listing else info

    def exists(self) -> bool:
        return bool(self._info())

    def is_folder(self) -> bool:
        # A web server may hand out a folder's files, and yet deny that there is the folder.
        return self._info().get("type", None if self.relative else "directory") == "directory"

    def is_file(self) -> bool:
        return self._info().get("type", "directory") != "directory"

    def size(self) -> int:
        return self._info().get("size") or 0

    def inside(self) -> str:
        return self.located()[1]

    @contextlib.contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        system, path = self.located()
        if not self.exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.shown)
        with system.open(path, "rb") as file:
            if isinstance(file, io.BytesIO):  # the memory file system has one for all its readers
                yield io.BytesIO(file.getvalue())
                return
            if not _is_http(system) or _serves_ranges(file):
                yield io.BufferedReader(file)  # fsspec's own files lack some of a file's arguments
                return
        with system.open(path, "rb", block_size=0) as stream, tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            yield copy

    def head(self, nbytes: int) -> bytes:
        system, path = self.located()
        if not _is_http(system):
            return super().head(nbytes)
        with system.open(path, "rb", block_size=0) as file:  # so that it is not all downloaded
            head: bytes = file.read(max(nbytes, len(_LFS_POINTER)))
        require_no_pointer(head, self.name)
        return head[:nbytes]

    def _listing(self) -> dict[str, dict[str, Any]]:
        system, path = self.located()
        if not self.exists():
            return {}
        listing = {}
        for entry in system.ls(path, detail=True):
            folder, name = posixpath.split(entry["name"].rstrip("/"))
            # A web page can link to anything, and only what is in this folder counts.
            if folder.strip("/") == path.strip("/") and not (_is_http(system) and "?" in name):
                listing[unquote(name) if _is_http(system) else name] = entry
        return {name: entry for name, entry in listing.items() if name not in ("", ".", "..")}

    def _names(self) -> list[str]:
        return list(self._listing())

    def bytes_inside(self) -> int:
        return sum(
            (self / name).bytes_inside()
            if entry["type"] == "directory"
            else entry["size"] or _GUESSED_BYTES
            for name, entry in self._listing().items()
        )


def _protocols(system: Any) -> tuple[str, ...]:
    return (system.protocol,) if isinstance(system.protocol, str) else tuple(system.protocol)


def _is_http(system: Any) -> bool:
    return "http" in _protocols(system)


def _serves_ranges(file: Any) -> bool:
    """Whether a part of the file can be asked for. Python's own server gives only the whole."""
    try:
        file.seek(max((file.size or 1) - 1, 1))
        file.read(1)
        file.seek(0)
    except ValueError:
        return False
    return True


def _is_blob(real: str, root: str) -> bool:
    """Whether a file is where Hugging Face's cache keeps the content of this data set's files.

    In the cache, `REPO/snapshots/REVISION` holds links to `REPO/blobs`. Those can be links in turn,
    to `blobs/XX` beside `REPO`, which all repositories share.
    """
    repository, found, _ = (root + os.sep).rpartition(f"{os.sep}snapshots{os.sep}")
    folder, shared = os.path.dirname(real), os.path.join(os.path.dirname(repository), "blobs")
    is_shared = os.path.dirname(folder) == shared and os.path.exists(
        os.path.join(shared, ".huggingface-shared-blobs")
    )
    is_own = folder == os.path.join(repository, "blobs")
    return bool(found) and (is_own or is_shared) and not os.path.isdir(real)


def require_no_pointer(head: bytes, name: str) -> None:
    if head.startswith(_LFS_POINTER):
        raise Refusal(f"{name} is a Git LFS pointer, and not the file itself; run `git lfs pull`")


def natural_order(name: str) -> list[str]:
    """A key by which `demo_2` comes before `demo_10`."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def tfds_folder(place: Place) -> Place:
    """TFDS keeps each version of a data set in a folder. Where there is one, it is meant."""
    if (place / "features.json").exists():
        return place
    versions = [x for x in place.children() if re.fullmatch(r"\d+\.\d+\.\d+", x.name)]
    found = [version for version in versions if (version / "features.json").exists()]
    if len(found) > 1:
        names = ", ".join(version.name for version in found)
        raise ValueError(f"{place.shown}: this folder holds the versions {names}; name one")
    return found[0] if found else place


def find_spec_file(path: object) -> Place:
    """The file itself, or the one in which a data set's folder declares its spec."""
    place = Place.of(as_path(path))
    if not place.is_folder():
        return place
    for name in _SPEC_FILES:
        if (place / name).exists():
            return place / name
    if (folder := tfds_folder(place)) != place:
        return folder / "features.json"
    if not place.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), place.shown)
    raise ValueError(
        f"{place.shown}: this directory declares no spec, as it has none of "
        f"{', '.join(_SPEC_FILES)}; `datasets.infer` works one out from data"
    )
