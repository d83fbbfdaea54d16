"""One writer at a time in a folder. The system releases the lock of a process that dies."""

import contextlib
import errno
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

LOCK = ".specnest-lock"

_PATIENCE_SECONDS = 5
# What a file system without locks answers. There, writers must keep apart by themselves.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, after a short wait if another has it. A missing folder is made."""
    path, deadline = folder / LOCK, time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        folder.mkdir(parents=True, exist_ok=True)
        with open(path, "ab") as file:
            if _take(file, path):
                try:
                    yield
                finally:
                    _release(file, path)
                return
        time.sleep(0.01)
    raise FileExistsError(f"another process is making a buffer in {folder}")


def _take(file: BinaryIO, path: Path) -> bool:
    try:
        _lock(file)
        # The last holder removes the file, and a lock on a removed file keeps nobody out.
        return os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    except (BlockingIOError, FileNotFoundError):
        return False


if sys.platform == "win32":
    import msvcrt

    def _lock(file: BinaryIO) -> None:
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        except PermissionError:
            raise BlockingIOError from None

    def _release(file: BinaryIO, path: Path) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)
        file.close()
        with contextlib.suppress(OSError):  # refused while the next writer has it open
            path.unlink()

else:
    import fcntl

    def _lock(file: BinaryIO) -> None:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise

    def _release(file: BinaryIO, path: Path) -> None:
        path.unlink(missing_ok=True)  # while it is still locked
