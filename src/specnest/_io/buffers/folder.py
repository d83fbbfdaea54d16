"""Replace the files of a buffer's folder, so that it holds one whole buffer at every moment.

At rest the folder has `spec.json` and `0.npy`, `1.npy`, ... A writer, holding the lock:

1. makes the new buffer in the subfolder `DRAFT`, `spec.json` first;
2. moves that `spec.json` over the folder's. This one step is the change from old to new;
3. moves the new leaves up, and removes the old ones that are left over.

So a draft with a `spec.json` counts for nothing, and in a draft without one are leaves that
outrank the folder's own. Whatever a killed writer left, the next one undoes or finishes.
"""

import contextlib
import errno
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

T = TypeVar("T")

SPEC = "spec.json"
DRAFT = ".specnest-draft"
LOCK = ".specnest-lock"
CLAIM = ".specnest-claim"  # in place of a lock, where the file system has none

_PATIENCE_SECONDS = 5
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)

# In the draft, an empty `7.gone` says that the old `7.npy` has no successor.
_DRAFT_ENTRY = re.compile(r"[0-9]+\.(npy|gone)")
# Systems put these, and hidden files, into folders without asking.
_SYSTEM_NAMES = {
    "lost+found",
    "Thumbs.db",
    "desktop.ini",
    "$RECYCLE.BIN",
    "System Volume Information",
}


def leaf_name(number: int) -> str:
    return f"{number}.npy"


def visible_names(folder: Path) -> list[str]:
    """What the folder holds, apart from the files that are never read, replaced or in the way."""
    names = [name for name in _names(folder) if not name.startswith(".")]
    return sorted(set(names) - _SYSTEM_NAMES)


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Hold the folder alone, and at rest. One made for a block that fails is removed again."""
    existed = folder.exists()
    try:
        with _locked(folder):
            _settle(folder)
            yield
    except BaseException:
        if not existed:
            with contextlib.suppress(OSError):
                folder.rmdir()
        raise


def tidy(folder: Path) -> None:
    """Wait for a writer to finish, or clear up after one that was killed, if we may."""
    if {LOCK, CLAIM, DRAFT} & set(_names(folder)):
        with contextlib.suppress(OSError), writing(folder):
            pass


def replace(
    folder: Path, old_names: list[str], spec: bytes, make_leaves: Callable[[Path], None]
) -> None:
    """Put a new buffer in the place of the files `old_names`. Call this within `writing`."""
    draft = folder / DRAFT
    draft.mkdir()
    try:
        with open(draft / SPEC, "xb") as file:
            file.write(spec)
            file.flush()
            os.fsync(file.fileno())
        make_leaves(draft)
        for name in set(old_names) - set(_names(draft)):
            (draft / name).with_suffix(".gone").touch()
        _sync(draft)
        os.replace(draft / SPEC, folder / SPEC)
        _sync(folder)
    finally:
        _settle(folder)


def _settle(folder: Path) -> None:
    """Undo or finish a draft. Each step leaves a state from which this can start again."""
    draft = folder / DRAFT
    if not os.path.lexists(draft):
        return
    names = _draft_names(folder)
    for entry in [draft / name for name in names if _DRAFT_ENTRY.fullmatch(name)]:
        if SPEC in names:
            entry.unlink()
        elif entry.suffix == ".npy":
            os.replace(entry, folder / entry.name)
        else:
            (folder / entry.name).with_suffix(".npy").unlink(missing_ok=True)
            entry.unlink()
    shutil.rmtree(draft)


class Version(NamedTuple):
    """Where a buffer's files are at one moment."""

    folder: Path
    spec_identity: tuple[int, int]
    in_draft: frozenset[str]

    def leaf(self, number: int) -> Path:
        name = leaf_name(number)
        return self.folder / DRAFT / name if name in self.in_draft else self.folder / name


def read(folder: Path, open_version: Callable[[Version], T]) -> T:
    """Open the buffer, again if a writer changed it meanwhile. This needs no right to write."""
    while True:
        version = _version(folder)
        try:
            result = open_version(version)
        except (OSError, ValueError):
            if _version(folder) == version:
                raise
        else:
            if _version(folder) == version:
                return result
            del result  # its open files


def _version(folder: Path) -> Version:
    status = os.stat(folder / SPEC)  # first, so that any later change shows in it
    names = _draft_names(folder)
    in_draft = frozenset(() if SPEC in names else names)
    return Version(folder, (status.st_ino, status.st_mtime_ns), in_draft)


def _draft_names(folder: Path) -> list[str]:
    # A link could lead to anybody's files.
    return [] if (folder / DRAFT).is_symlink() else _names(folder / DRAFT)


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def _sync(folder: Path) -> None:
    """Keep the order of steps across a power cut, where the system can sync a folder."""
    if sys.platform == "win32":
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise
    finally:
        os.close(descriptor)


# One writer at a time. The system releases the lock of a process that dies.


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, after a short wait if another has it. A missing folder is made."""
    path, deadline = folder / LOCK, time.monotonic() + _PATIENCE_SECONDS
    advice = ""
    while time.monotonic() < deadline:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as held:
            file = held.enter_context(open(path, "ab"))
            try:
                if is_ours := _take(file, path):
                    held.callback(_release, file, path)
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise
                path.unlink(missing_ok=True)
                advice = f"; if none is, one was killed, so delete {folder / CLAIM}"
                if is_ours := _claim(folder / CLAIM):
                    held.callback((folder / CLAIM).unlink)
            if is_ours:
                yield
                return
        time.sleep(0.01)
    raise FileExistsError(f"another process is making a buffer in {folder}{advice}")


def _claim(path: Path) -> bool:
    """Only one process can create a file. Unlike a lock, it outlives a process that is killed."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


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
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _release(file: BinaryIO, path: Path) -> None:
        path.unlink(missing_ok=True)  # while it is still locked
