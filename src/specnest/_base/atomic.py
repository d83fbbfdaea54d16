"""Write a file so that readers see the old one or the new one, and never a part."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

FilePath = str | os.PathLike[str]

_OPEN_FILES = "/proc/self/fd"


def write_atomically(path: FilePath, data: bytes, *, overwrite: bool = True) -> None:
    with open_atomically(path, overwrite=overwrite) as file:
        file.write(data)


@contextlib.contextmanager
def open_atomically(path: FilePath, *, overwrite: bool = True) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path`, or of what it links to, if the block succeeds."""
    path = os.fsdecode(path)
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):
        # A device or a pipe must be written to, not replaced. A directory raises here.
        with open(path, "wb") as stream:
            yield stream
        return
    if mode is not None and not overwrite:
        raise _error(errno.EEXIST, path)
    if mode is not None and not os.access(path, os.W_OK):  # a rename would not ask
        raise _error(errno.EACCES, path)
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".specnest-{os.urandom(8).hex()}.tmp")
    try:
        with _open_draft(draft, mode) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if overwrite else _link_new)(draft, target)
    except OSError as error:
        if error.errno and draft in (error.filename, error.filename2):
            raise _error(error.errno, path) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


@contextlib.contextmanager
def _open_draft(draft: str, mode: int | None) -> Iterator[BinaryIO]:
    """On Linux the file gets its name only once it is whole, so a killed process leaves nothing."""
    descriptor = _create_nameless(os.path.dirname(draft))
    with open(draft, "xb") if descriptor is None else open(descriptor, "wb") as file:
        if mode is not None:
            os.chmod(draft if descriptor is None else descriptor, stat.S_IMODE(mode))
        yield file
        if descriptor is not None:
            # Any `src_dir_fd` makes this the call that follows the link to the open file.
            os.link(f"{_OPEN_FILES}/{descriptor}", draft, src_dir_fd=descriptor)


def _create_nameless(folder: str) -> int | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_OPEN_FILES):
        with contextlib.suppress(OSError):  # not every file system can
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666)
    return None


def _link_new(draft: str, target: str) -> None:
    try:
        os.link(draft, target)  # unlike a rename, it fails if the target has appeared meanwhile
    except OSError:
        if os.path.lexists(target):
            raise _error(errno.EEXIST, target) from None
        os.replace(draft, target)  # the file system has no hard links


def _error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)
