"""Move arrays between NumPy and PyTorch, and keep constants on their devices."""

import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from specnest._base.bounds import Array, Packed
from specnest._base.cache import SharedCache
from specnest._base.dtypes import NUMPY

DTYPES = {name: getattr(torch, name) for name in NUMPY if name != "string"}
_BFLOAT16 = NUMPY["bfloat16"]
_LARGE = 2**16  # bytes

_small = SharedCache(1024)
# The copies of each large constant's bytes. They stay while a spec or a plan has those bytes.
_large: dict[bytes, dict[object, torch.Tensor]] = {}
# What CUDA graphs read. Nothing tells us when a graph is dropped, so these stay for good.
_captured: dict[int, torch.Tensor] = {}


def as_signed(number: int) -> int:
    """The int64 with the same low 64 bits, since operators and kernels take no larger int."""
    return (number + 2**63) % 2**64 - 2**63


def wrap(array: Array) -> torch.Tensor:
    if array.dtype is _BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def wrap_all(arrays: list[Array]) -> list[torch.Tensor]:
    try:
        return list(map(torch.from_numpy, arrays))
    except TypeError:  # bfloat16
        return list(map(wrap, arrays))


def unwrap(tensor: torch.Tensor) -> Array:
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy(force=True).view(_BFLOAT16)
    return tensor.numpy(force=True)


def upload(array: Array, device: Any) -> torch.Tensor:
    """A copy that autograd may save even if it was first asked for in inference mode."""
    with torch.inference_mode(False):
        return wrap(np.array(array)).to(device)


# Constants and tables are copied to a device once, and read by many later calls.


def indexed(device: torch.device | str | None) -> torch.device:
    """The device itself: a plain "cuda" means whichever GPU is current."""
    if isinstance(device, torch.device) and (device.index is not None or device.type == "cpu"):
        return device
    return torch.empty(0, device=device).device


def is_capturing(device: torch.device) -> bool:
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        return torch.cuda.is_current_stream_capturing()


def upload_to_keep(array: Array, device: torch.device) -> torch.Tensor:
    """A copy that is complete on return, so that any stream may read it. Read it through `lend`."""
    if device.type != "cuda":
        return upload(array, device)
    # `mode="reduce-overhead"` sends all that this thread allocates to a CUDA graph's own pool.
    with ThreadPoolExecutor(1) as other_thread:
        return other_thread.submit(upload, array, device).result()


def lend(tensor: torch.Tensor) -> torch.Tensor:
    """Keep a cached tensor's memory for the work about to be queued, even if it is evicted."""
    if is_capturing(tensor.device):
        _captured[id(tensor)] = tensor
    elif tensor.device.type == "cuda":
        tensor.record_stream(torch.cuda.current_stream(tensor.device))
    return tensor


def cached_constant(packed: Packed, device: torch.device | None) -> torch.Tensor:
    device = indexed(device)
    if len(packed.data) >= _LARGE:
        return _view(packed) if device.type == "cpu" else lend(_large_constant(packed, device))
    tensor = _small.get((packed, device))
    if tensor is None:
        tensor = _small.keep((packed, device), upload_to_keep(packed.unpack(), device))
    return tensor if tensor.is_cpu else lend(tensor)


def _view(packed: Packed) -> torch.Tensor:
    """No copy. PyTorch warns of read-only memory, so it is not told, and nothing writes to it."""
    array = packed.unpack()
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    owner = SimpleNamespace(__array_interface__=interface, array=array)
    return wrap(np.asarray(owner).view(array.dtype))


def _large_constant(packed: Packed, device: torch.device) -> torch.Tensor:
    which = (packed.dtype, packed.shape, device)
    tensor = _large.get(packed.data, {}).get(which)
    if tensor is None:
        _forget_orphans()
        tensor = upload_to_keep(packed.unpack(), device)
        _large.setdefault(packed.data, {})[which] = tensor
    return tensor


def _forget_orphans() -> None:
    """Drop the copies of bytes that only `_large` has. Bytes take no weak reference."""
    held_once = {object(): None}
    keys = [*held_once, *_large]
    orphan_count, *counts = map(sys.getrefcount, keys)
    for key, count in zip(keys[1:], counts, strict=True):
        if count <= orphan_count:
            _large.pop(key, None)  # type: ignore[call-overload]
