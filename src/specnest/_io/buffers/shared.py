"""Arrays in shared memory, which `multiprocessing` passes to other processes by reference."""

import math
import os
import weakref
from collections.abc import Sequence
from multiprocessing.reduction import ForkingPickler
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import numpy as np

from specnest._core.bounds import Array

_ALIGNMENT = 64

# One mapping of each block in a process, however many of its arrays arrive.
_blocks: weakref.WeakValueDictionary[str, "_Block"] = weakref.WeakValueDictionary()


class _Block:
    """The base of every array in one piece of shared memory. It lives as long as they do."""

    def __init__(self, memory: SharedMemory) -> None:
        self.memory = memory
        # By address, since a memory with an exported buffer refuses to close.
        self.address = np.frombuffer(memory.buf, np.uint8).ctypes.data  # type: ignore[arg-type]
        self.__array_interface__ = {
            "version": 3,
            "data": (self.address, False),
            "shape": (memory.size,),
            "typestr": "|u1",
        }
        _blocks[memory.name] = self


class SharedArray(np.ndarray[Any, Any]):
    """A class of its own, so that `multiprocessing` can treat it apart. `pickle` copies it."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array  # what is computed from it is not shared

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


def zeros(dtypes: Sequence[np.dtype[Any]], shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    offsets = [0]
    for dtype, shape in zip(dtypes, shapes, strict=True):
        offsets.append(
            offsets[-1] - (-math.prod(shape) * dtype.itemsize // _ALIGNMENT) * _ALIGNMENT
        )
    block = _Block(SharedMemory(create=True, size=max(offsets[-1], 1)))
    weakref.finalize(block, _unlink, block.memory, os.getpid())
    return [
        _view(block.memory.name, shape, dtype, offset, None)
        for dtype, shape, offset in zip(dtypes, shapes, offsets[:-1], strict=True)
    ]


def _unlink(memory: SharedMemory, owner: int) -> None:
    if os.getpid() == owner:  # a forked child inherits the finalizer
        memory.unlink()


def _view(name: str, shape: Any, dtype: Any, offset: int, strides: Any) -> Array:
    block = _blocks.get(name) or _Block(SharedMemory(name))
    return SharedArray(shape, dtype, np.asarray(block), offset, strides)


def _send(array: SharedArray) -> Any:
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    if not isinstance(base, _Block) or not array.size:
        return np.asarray(array).__reduce__()
    offset = array.ctypes.data - base.address
    return _view, (base.memory.name, array.shape, array.dtype, offset, array.strides)


ForkingPickler.register(SharedArray, _send)
