"""Write a file so that readers see the old one or the new one, and never a part."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

FilePath = str | os.PathLike[str]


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
        with open(draft, "xb") as file:
            if mode is not None:
                os.chmod(draft, stat.S_IMODE(mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if overwrite else _link_new)(draft, target)
    except OSError as error:
        if error.errno and error.filename == draft:
            raise _error(error.errno, path) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def _link_new(draft: str, target: str) -> None:
    try:
        os.link(draft, target)  # unlike a rename, it fails if the target has appeared meanwhile
    except OSError:
        if os.path.lexists(target):
            raise _error(errno.EEXIST, target) from None
        os.replace(draft, target)  # the file system has no hard links


def _error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)
