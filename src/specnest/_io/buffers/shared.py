"""Arrays in shared memory, which `multiprocessing` passes to other processes by reference."""

import contextlib
import importlib
import math
import mmap
import os
import re
import sys
import weakref
from collections.abc import Sequence
from multiprocessing.reduction import ForkingPickler
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np

from specnest._base.bounds import Array
from specnest._io.buffers import free_bytes, require_room, reserve

_ALIGNMENT = 64
# Linux keeps shared memory here, and finds it short only when it is written.
_LINUX_FOLDER = Path("/dev/shm")

# One mapping of each block in a process, however many of its arrays arrive.
_blocks: weakref.WeakValueDictionary[str, "_Block"] = weakref.WeakValueDictionary()


class _Block:
    """The base of every array in one piece of shared memory. It lives as long as they do."""

    def __init__(self, name: str, memory: SharedMemory | mmap.mmap) -> None:
        self.name, self.memory = name, memory
        content: Any = memory.buf if isinstance(memory, SharedMemory) else memory
        # By address, since a memory with an exported buffer refuses to close.
        self.address = np.frombuffer(content, np.uint8).ctypes.data
        self.__array_interface__ = {
            "version": 3,
            "data": (self.address, False),
            "shape": (len(content),),
            "typestr": "|u1",
        }
        _blocks[name] = self


class SharedArray(np.ndarray[Any, Any]):
    """A class of its own, so that `multiprocessing` can treat it apart. `pickle` copies it."""

    def __array_wrap__(
        self, array: Array, context: object = None, return_scalar: bool | None = None
    ) -> Any:
        # What is computed from it is not shared. NumPy 1 does not say when it wants a scalar.
        return array[()] if return_scalar or (return_scalar is None and not array.ndim) else array

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return np.asarray(self).__reduce_ex__(protocol)


def zeros(dtypes: Sequence[np.dtype[Any]], shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    offsets = [0]
    for dtype, shape in zip(dtypes, shapes, strict=True):
        size = math.prod(shape) * dtype.itemsize
        offsets.append(offsets[-1] + size + -size % _ALIGNMENT)
    memory = _create(max(offsets[-1], 1))
    block = _Block(memory.name, memory)
    weakref.finalize(block, _unlink, memory, os.getpid())
    return [
        _view(block.name, shape, dtype, offset, None)
        for dtype, shape, offset in zip(dtypes, shapes, offsets[:-1], strict=True)
    ]


def _create(size: int) -> SharedMemory:
    if sys.platform != "linux":
        return SharedMemory(create=True, size=size)
    require_room(size, free_bytes(_LINUX_FOLDER), f"shared memory ({_LINUX_FOLDER})")
    require_room(size, _free_memory(), "memory")
    memory = SharedMemory(create=True, size=size)
    try:
        with open(_LINUX_FOLDER / memory.name, "r+b") as file:
            reserve(file.fileno(), size)
    except BaseException:
        memory.close()
        memory.unlink()
        raise
    return memory


def _free_memory() -> int | None:
    """Linux may offer more shared memory than the machine has left."""
    with contextlib.suppress(OSError):
        text = Path("/proc/meminfo").read_text()
        if "MemAvailable" in text:
            return 1024 * sum(map(int, re.findall(r"(?:MemAvailable|SwapFree): *(\d+)", text)))
    return None


def _unlink(memory: SharedMemory, owner: int) -> None:
    if os.getpid() == owner:  # a forked child inherits the finalizer
        memory.unlink()


def _attach(name: str) -> SharedMemory | mmap.mmap:
    """Tell no resource tracker: a worker's own would remove the memory when that worker exits."""
    if sys.version_info >= (3, 13):
        return SharedMemory(name, track=False)
    if sys.platform == "win32":  # which has no tracker
        return SharedMemory(name)
    # Before Python 3.13 there is no public way.
    descriptor = importlib.import_module("_posixshmem").shm_open(f"/{name}", os.O_RDWR)
    try:
        return mmap.mmap(descriptor, os.fstat(descriptor).st_size)
    finally:
        os.close(descriptor)


def _view(
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    offset: int,
    strides: tuple[int, ...] | None,
) -> Array:
    block = _blocks.get(name) or _Block(name, _attach(name))
    return SharedArray(shape, dtype, np.asarray(block), offset, strides)


def _send(array: SharedArray) -> Any:
    base: object = array
    while isinstance(base, np.ndarray):
        base = base.base
    if not isinstance(base, _Block) or not array.size:
        return np.asarray(array).__reduce__()
    offset = array.ctypes.data - base.address
    return _view, (base.name, array.shape, array.dtype, offset, array.strides)


ForkingPickler.register(SharedArray, _send)
