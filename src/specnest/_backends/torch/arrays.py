"""Move arrays between NumPy and PyTorch without copying."""

from typing import Any

import numpy as np
import torch

from specnest._base.bounds import Array
from specnest._base.dtypes import NUMPY

DTYPES = {name: getattr(torch, name) for name in NUMPY if name != "string"}
_BFLOAT16 = NUMPY["bfloat16"]


def as_signed(number: int) -> int:
    """The int64 with the same low 64 bits, since operators and kernels take no larger int."""
    return (number + 2**63) % 2**64 - 2**63


def wrap(array: Array) -> torch.Tensor:
    if array.dtype is _BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def unwrap(tensor: torch.Tensor) -> Array:
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy(force=True).view(_BFLOAT16)
    return tensor.numpy(force=True)


def upload(array: Array, device: Any) -> torch.Tensor:
    """A copy that autograd may save even if it was first asked for in inference mode."""
    with torch.inference_mode(False):
        return wrap(np.array(array)).to(device)
