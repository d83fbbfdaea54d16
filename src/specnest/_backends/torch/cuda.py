"""The way in to the Triton kernels. Each function gives `None` where Triton cannot do the job, and
its caller then uses PyTorch's own operations, which give the same result."""

import contextlib
import functools
import importlib
import importlib.util
import warnings
from typing import Any

import torch

from specnest._backends.torch.memory import indexed, is_capturing
from specnest._base.bounds import Packed
from specnest._random.plan import DrawPlan

_failed_devices: set[torch.device] = set()


def sample(
    plan: DrawPlan,
    key: int | torch.Tensor,
    outer: tuple[int, ...],
    start: int,
    device: torch.device,
) -> list[torch.Tensor] | None:
    """The plan's draws, with one launch for each group of like leaves and no wait."""
    device = indexed(device)
    return _run("launches", "sample", device, plan, key, outer, start, device)


def all_between(x: torch.Tensor, low: Packed, high: Packed, finite: bool) -> torch.Tensor | None:
    """Whether every element is within the bounds, from one pass and with no wait."""
    return _run("within", "all_between", x.device, x, low, high, finite)


def _run(module: str, function: str, device: torch.device, *arguments: object) -> Any:
    if device in _failed_devices or not _has_triton():
        return None
    try:
        # Triton's interpreter runs this same code on the CPU.
        with torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext():
            return getattr(_load(module), function)(*arguments)
    except Exception as error:  # a missing C compiler, an old GPU and so on have no common class
        if isinstance(error, torch.cuda.OutOfMemoryError | MemoryError) or is_capturing(device):
            raise
        _failed_devices.add(device)
        warnings.warn(
            f"Triton does not work on {device}, so specnest uses slower PyTorch operations there, "
            f"with the same results. {type(error).__name__}: {error}",
            stacklevel=2,
        )
        return None


@functools.cache
def _has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


@functools.cache
def _load(module: str) -> Any:
    return importlib.import_module(f"specnest._backends.torch.{module}")
