"""Buffers in a folder: `spec.json`, and `0.npy`, `1.npy`, ... for the leaves in layout order.

Files are numbered, so no key ever becomes part of a path.
"""

import errno
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.lib import format as npy

from specnest._core.bounds import Array
from specnest._core.dtypes import NUMPY
from specnest._core.errors import brief, locate
from specnest._core.freezing import as_spec, freeze
from specnest._core.frozen import FrozenNest
from specnest._core.match import match
from specnest._core.record import Record
from specnest._io.buffers import folder as folders
from specnest._io.buffers import space
from specnest._io.buffers.folder import SPEC, Version, leaf_name
from specnest._io.files import load
from specnest._io.json.writer import write_json
from specnest._io.support.atomic import FilePath
from specnest._ops.support.measure import agree

StoredShape = tuple[int, ...]
Access = Literal["r", "r+"]

_HEADER_BYTES = 128  # of a .npy file with a few dims


def create(
    path: FilePath,
    nest: FrozenNest,
    shapes: list[StoredShape],
    overwrite: bool,
    prepare: Callable[[list[Array]], object],
) -> list[Array]:
    """`prepare` may write to the new leaves before anybody else can see them."""
    folder, spec = Path(path).resolve(), write_json(nest)
    dtypes = [_stored_dtype(record) for record in nest._records]

    def make_leaves(draft: Path) -> None:
        sizes = [math.prod(s) * dtype.itemsize for s, dtype in zip(shapes, dtypes, strict=True)]
        place = f"{folder}, beside the buffer that it replaces" if old_names else str(folder)
        space.require_room(sum(sizes), space.free_bytes(folder), place)
        for number, (dtype, shape) in enumerate(zip(dtypes, shapes, strict=True)):
            _write_zeros(draft / leaf_name(number), dtype, shape)
        prepare(_open(draft, nest, "r+"))  # if it cannot be opened, the old buffer must stay

    if folders.visible_names(folder) and not overwrite:
        folders.tidy(folder)
        raise _not_empty(folder)  # with no need of the right to write there
    with folders.writing(folder):
        if old_names := folders.visible_names(folder):
            if not overwrite:
                raise _not_empty(folder)
            _require_buffer(folder, old_names)
        folders.replace(folder, old_names, spec, make_leaves)
        return _open(folder, nest, "r+")


def reopen(path: FilePath, nest: FrozenNest, access: Access) -> list[Array]:
    if access == "r+":
        folders.tidy(Path(path))
    return _open(Path(path), nest, access)


def _not_empty(folder: Path) -> FileExistsError:
    return FileExistsError(f"{folder} is not empty: mode='r+' reopens it, mode='w' replaces it")


def _write_zeros(path: Path, dtype: np.dtype[Any], shape: StoredShape) -> None:
    with open(path, "xb") as file:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        npy.write_array_header_1_0(file, header)
        size = file.truncate(file.tell() + math.prod(shape) * dtype.itemsize)
        space.reserve(file.fileno(), size)
        os.fsync(file.fileno())


def _require_buffer(folder: Path, names: list[str]) -> None:
    """A name proves nothing: each file must be the very leaf that `spec.json` describes."""
    try:
        records = freeze(load(folder / SPEC))._records
    except (FileNotFoundError, IsADirectoryError, ValueError):
        others = names
    else:
        leaves = {leaf_name(number): record for number, record in enumerate(records)}
        others = [n for n in names if n != SPEC and not _holds_leaf(folder / n, leaves.get(n))]
        if leaves and names == [SPEC]:  # a spec file that was saved here
            others = names
    if others:
        raise FileExistsError(
            f"{folder} holds other files than a buffer's, so it is not replaced: {brief(others)}"
        )


def _holds_leaf(path: Path, record: Record | None) -> bool:
    if record is None or not path.is_file():
        return False
    with open(path, "rb") as file:
        start = file.read(_HEADER_BYTES)
        if len(start) < _HEADER_BYTES:  # ours if it was cut short, and then it holds no data
            return npy.MAGIC_PREFIX.startswith(start[: len(npy.MAGIC_PREFIX)])
        file.seek(0)
        try:
            npy.read_magic(file)
            shape, _, dtype = npy.read_array_header_1_0(file)
        except ValueError:
            return False
    inner = shape[max(len(shape) - len(record.shape), 0) :]
    return dtype == _stored_dtype(record) and agree(record.shape, inner)


def _open(folder: Path, nest: FrozenNest, access: Access) -> list[Array]:
    return folders.read(folder, lambda version: _open_version(version, nest, access))


def _open_version(version: Version, nest: FrozenNest, access: Access) -> list[Array]:
    stored = freeze(load(version.folder / SPEC))
    _require_same_spec(version.folder, stored, nest)
    numbers = {path: number for number, path in enumerate(stored._paths)}
    leaves: list[Array] = []
    try:
        for path, record in zip(nest._paths, nest._records, strict=True):
            leaves.append(_open_leaf(version.leaf(numbers[path]), record, access))
    except BaseException as error:
        leaves.clear()  # the traceback would keep their files open
        if isinstance(error, ValueError):
            raise ValueError(f"{locate(path)}: {error}") from None
        if isinstance(error, OSError) and error.errno == errno.EMFILE:
            advice = f"each of the buffer's {len(numbers):,} leaves keeps one open; see ulimit -n"
            raise OSError(errno.EMFILE, f"{error.strerror}: {advice}") from None
        raise
    return leaves


def _require_same_spec(folder: Path, stored: FrozenNest, nest: FrozenNest) -> None:
    specs, faults = match(nest._tree, as_spec(stored))
    if faults:
        raise ValueError(f"{folder} was made for another spec: {faults[0]}")
    for path, spec, other in zip(nest._paths, nest._specs, specs, strict=True):
        if spec != other:
            raise ValueError(
                f"{folder} was made for another spec: {locate(path)} is {other!r}, not {spec!r}"
            )


def _open_leaf(file: Path, record: Record, access: Access) -> Array:
    try:
        npy.open_memmap(file, "r")  # opening for writing would pad a truncated file with zeros
        array = npy.open_memmap(file, access)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{file} is damaged: {error}") from None
    if array.dtype != _stored_dtype(record):
        raise ValueError(f"{file} holds {brief(array.dtype)}, not {record.dtype}")
    return array.view(record.numpy_dtype)


def _stored_dtype(record: Record) -> np.dtype[Any]:
    """The .npy format has no name for bfloat16, so its bits are stored."""
    return NUMPY["uint16"] if record.dtype == "bfloat16" else record.numpy_dtype
