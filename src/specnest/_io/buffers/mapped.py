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

from specnest._base.atomic import FilePath
from specnest._base.bounds import Array
from specnest._base.dtypes import NUMPY
from specnest._base.errors import Path as LeafPath
from specnest._base.errors import SpecError, Violation, brief, locate
from specnest._io.buffers import folder as folders
from specnest._io.buffers import free_bytes, require_room, reserve
from specnest._io.buffers.folder import SPEC, Version, leaf_name
from specnest._io.files import load
from specnest._io.json.writer import write_json
from specnest._nest import tree
from specnest._nest.match import ABSENT, match
from specnest._plan.base_spec import BaseSpec
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan
from specnest._plan.shapes import agree

StoredShape = tuple[int, ...]
Access = Literal["r", "r+"]

_HEADER_BYTES = 128  # of a .npy file with a few dims


def create(
    path: FilePath,
    plan: Plan,
    shapes: list[StoredShape],
    overwrite: bool,
    prepare: Callable[[list[Array]], object],
) -> list[Array]:
    """`prepare` may write to the new leaves before anybody else can see them."""
    folder, spec = Path(path).resolve(), write_json(plan)
    dtypes = [_stored_dtype(kind) for kind in plan.kinds]

    def make_leaves(draft: Path) -> None:
        sizes = [math.prod(s) * dtype.itemsize for s, dtype in zip(shapes, dtypes, strict=True)]
        place = f"{folder}, beside the buffer that it replaces" if old_names else str(folder)
        require_room(sum(sizes), free_bytes(folder), place)
        for number, (dtype, shape) in enumerate(zip(dtypes, shapes, strict=True)):
            _write_zeros(draft / leaf_name(number), dtype, shape)
        prepare(_open(draft, plan, "r+"))  # if it cannot be opened, the old buffer must stay

    if folders.visible_names(folder) and not overwrite:
        folders.tidy(folder)
        raise _not_empty(folder)  # with no need of the right to write there
    with folders.writing(folder):
        if old_names := folders.visible_names(folder):
            if not overwrite:
                raise _not_empty(folder)
            _require_buffer(folder, old_names)
        folders.replace(folder, old_names, spec, make_leaves)
        return _open(folder, plan, "r+")


def reopen(path: FilePath, plan: Plan, access: Access) -> list[Array]:
    if access == "r+":
        folders.tidy(Path(path))
    return _open(Path(path), plan, access)


def _not_empty(folder: Path) -> FileExistsError:
    return FileExistsError(f"{folder} is not empty: mode='r+' reopens it, mode='w' replaces it")


def _write_zeros(path: Path, dtype: np.dtype[Any], shape: StoredShape) -> None:
    with open(path, "xb") as file:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        npy.write_array_header_1_0(file, header)
        size = file.truncate(file.tell() + math.prod(shape) * dtype.itemsize)
        reserve(file.fileno(), size)
        os.fsync(file.fileno())


def _require_buffer(folder: Path, names: list[str]) -> None:
    """A name proves nothing: each file must be the very leaf that `spec.json` describes."""
    try:
        kinds = plan_of(load(folder / SPEC)).kinds
    except (FileNotFoundError, IsADirectoryError, ValueError):
        others = names
    else:
        leaves = {leaf_name(number): kind for number, kind in enumerate(kinds)}
        others = [n for n in names if n != SPEC and not _holds_leaf(folder / n, leaves.get(n))]
        if leaves and names == [SPEC]:  # a spec file that was saved here
            others = names
    if others:
        raise FileExistsError(
            f"{folder} holds other files than a buffer's, so it is not replaced: {brief(others)}"
        )


def _holds_leaf(path: Path, kind: LeafKind | None) -> bool:
    if kind is None or not path.is_file():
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
    inner = shape[max(len(shape) - len(kind.shape), 0) :]
    return dtype == _stored_dtype(kind) and agree(kind.shape, inner)


def _open(folder: Path, plan: Plan, access: Access) -> list[Array]:
    return folders.read(folder, lambda version: _open_version(version, plan, access))


def _open_version(version: Version, plan: Plan, access: Access) -> list[Array]:
    stored = plan_of(load(version.folder / SPEC))
    _require_same_spec(version.folder, stored, plan)
    numbers = {path: number for number, path in enumerate(stored.paths)}
    leaves: list[Array] = []
    try:
        for path, kind in zip(plan.paths, plan.kinds, strict=True):
            leaves.append(_open_leaf(version.leaf(numbers[path]), kind, access))
    except BaseException as error:
        leaves.clear()  # the traceback would keep their files open
        if isinstance(error, ValueError):
            raise ValueError(f"{locate(path)}: {error}") from None
        if isinstance(error, OSError) and error.errno == errno.EMFILE:
            advice = f"each of the buffer's {len(numbers):,} leaves keeps one open; see ulimit -n"
            raise OSError(errno.EMFILE, f"{error.strerror}: {advice}") from None
        raise
    return leaves


def _require_same_spec(folder: Path, stored: Plan, plan: Plan) -> None:
    specs, faults = match(plan.tree, tree.build(stored.tree, iter(stored.specs), ()))
    if not faults:
        found = map(_difference, plan.paths, plan.specs, specs)
        faults = [fault for fault in found if fault]
    if faults:
        error = SpecError(faults)
        error.args = (f"{folder} was made for another spec: {error}",)
        raise error


def _difference(path: LeafPath, spec: BaseSpec, stored: BaseSpec) -> Violation | None:
    """Element names and units count only where both have them, since older folders have none."""
    if stored is ABSENT:  # an optional entry, which every buffer for this spec has
        return Violation(path, "missing", "missing")
    wanted, got = spec._kind, stored._kind
    is_equal = wanted.with_names(None, None) == got.with_names(None, None)
    if is_equal and not wanted.contradicts(got):
        return None
    kind = "dtype" if got.dtype != wanted.dtype else "structure" if is_equal else "bounds"
    kind = "shape" if got.shape != wanted.shape else kind
    return Violation(path, kind, f"is {stored!r}, not {spec!r}", stored, spec)


def _open_leaf(file: Path, kind: LeafKind, access: Access) -> Array:
    try:
        npy.open_memmap(file, "r")  # opening for writing would pad a truncated file with zeros
        array = npy.open_memmap(file, access)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{file} is damaged: {error}") from None
    if array.dtype != _stored_dtype(kind):
        raise ValueError(f"{file} holds {brief(array.dtype)}, not {kind.dtype}")
    return array.view(kind.numpy_dtype)


def _stored_dtype(kind: LeafKind) -> np.dtype[Any]:
    """The .npy format has no name for bfloat16, so its bits are stored."""
    return NUMPY["uint16"] if kind.dtype == "bfloat16" else kind.numpy_dtype
