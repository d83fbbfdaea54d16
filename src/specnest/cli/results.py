"""What a command gives back."""

import errno
import os
from typing import Any, NamedTuple


class Result(NamedTuple):
    failed: bool
    report: Any  # for --json
    text: Any  # for people
    error: str = ""  # which did not stop the work


def require_free(path: str | None, force: bool) -> None:
    """Refuse before the work, and not only after it."""
    if path is not None and not force and os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)


def written(path: str) -> Result:
    size = os.path.getsize(path)
    return Result(False, {"file": path, "bytes": size}, f"wrote {path} ({size:,} bytes)")
