"""Where `allocate` keeps its arrays: in files, or in shared memory."""

import errno
import os
import shutil
from pathlib import Path

# A write to mapped memory that finds no room kills the process with SIGBUS, so both check first.


def free_bytes(folder: Path) -> int | None:
    usage = shutil.disk_usage(folder)
    return usage.free if usage.total else None  # some network file systems report no sizes


def require_room(needed: int, free: int | None, place: str) -> None:
    if free is not None and needed > free:
        message = f"the buffer needs {needed:,} bytes, but only {free:,} are free in {place}"
        raise OSError(errno.ENOSPC, message)


def reserve(descriptor: int, size: int) -> None:
    """Take a file's space now, where the system can, so that no other file gets it first."""
    if hasattr(os, "posix_fallocate"):
        try:
            os.posix_fallocate(descriptor, 0, size)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):
                raise
