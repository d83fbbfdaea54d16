"""Buffers in a folder: `spec.json`, and `0.npy`, `1.npy`, ... for the leaves in layout order.

Files are numbered, so no key ever becomes part of a path.
"""

import os
import re
import shutil
import uuid
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap

from specnest._core.bounds import Array
from specnest._core.dtypes import NUMPY
from specnest._core.errors import brief, locate
from specnest._core.frozen import FrozenNest, as_spec, each_leaf, freeze
from specnest._core.match import match
from specnest._core.record import Record
from specnest._io.files import load, save

_SPEC = "spec.json"
_OURS = re.compile(r"spec\.json|\d+\.npy")


def create(path: Any, nest: FrozenNest, shapes: Any, overwrite: bool) -> None:
    """The folder is made beside its place and then renamed, so it is never seen half made."""
    folder = Path(path).resolve()
    names = os.listdir(folder) if folder.exists() else []
    if names and not overwrite:
        raise FileExistsError(f"{folder} is not empty: mode='r+' reopens it, mode='w' replaces it")
    if names and (_SPEC not in names or not all(map(_OURS.fullmatch, names))):
        raise FileExistsError(f"{folder} holds other files than a buffer's, so it is not replaced")
    scratch = folder.with_name(f".{folder.name}.{uuid.uuid4().hex}")
    (scratch / "new").mkdir(parents=True)
    try:
        save(nest, scratch / "new" / _SPEC)
        for number, (record, shape) in enumerate(zip(nest._records, shapes, strict=True)):
            open_memmap(scratch / "new" / f"{number}.npy", "w+", _stored_dtype(record), shape)
        if names:
            folder.rename(scratch / "old")
        elif folder.exists():
            folder.rmdir()
        (scratch / "new").rename(folder)
    finally:
        if (scratch / "old").exists() and not folder.exists():
            (scratch / "old").rename(folder)
        shutil.rmtree(scratch)


def reopen(where: Any, nest: FrozenNest, mode: Any) -> list[Array]:
    folder = Path(where)
    stored = freeze(load(folder / _SPEC))
    specs, faults = match(nest._tree, as_spec(stored))
    if faults:
        raise ValueError(f"{folder} was made for another spec: {faults[0]}")
    for path, spec, other in zip(nest._paths, nest._specs, specs, strict=True):
        if spec != other:
            raise ValueError(
                f"{folder} was made for another spec: {locate(path)} is {other!r}, not {spec!r}"
            )
    numbers = {path: number for number, path in enumerate(stored._paths)}

    def open_leaf(record: Record, path: Any) -> Array:
        file = folder / f"{numbers[path]}.npy"
        try:
            open_memmap(file, "r")  # opening for writing would pad a truncated file with zeros
            array = open_memmap(file, mode)
        except (ValueError, EOFError) as error:
            raise ValueError(f"{file} is damaged: {error}") from None
        if array.dtype != _stored_dtype(record):
            raise ValueError(f"{file} holds {brief(array.dtype)}, not {record.dtype}")
        return array.view(record.numpy_dtype)

    return each_leaf(nest, open_leaf, nest._paths)


def _stored_dtype(record: Record) -> np.dtype[Any]:
    """The .npy format has no name for bfloat16, so its bits are stored."""
    return NUMPY["uint16"] if record.dtype == "bfloat16" else record.numpy_dtype
