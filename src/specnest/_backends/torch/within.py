"""The Triton kernel that checks bounds. It reads each element once, and makes no temporary."""

import math

import torch
import triton
import triton.language as tl

from specnest._backends.torch.memory import DTYPES, cached_constant
from specnest._base.bounds import Packed

_PER_TILE = 2048
_LONGEST_PERIOD = 2**30  # the kernel finds an element's bounds in 32 bits


def all_between(x: torch.Tensor, low: Packed, high: Packed, finite: bool) -> torch.Tensor | None:
    # A subclass may have no memory of its own, and a lazy negation is not yet in the memory.
    if type(x) not in (torch.Tensor, torch.nn.Parameter) or x.is_neg() or x.is_conj():
        return None
    x = torch.view_as_real(x) if x.is_complex() else x
    trailing = x.shape[x.ndim - max(len(low.shape), len(high.shape)) :]
    if x.dtype != DTYPES[low.dtype] or math.prod(trailing) > _LONGEST_PERIOD:
        return None
    if not trailing:  # then the order of the elements does not matter, as in a channels-last image
        x = x.permute(sorted(range(x.ndim), key=x.stride, reverse=True))
    if not x.is_contiguous():
        return None
    verdict = torch.ones((), dtype=torch.bool, device=x.device)
    if count := x.numel():
        bounds = *_as_runs(low, x), *_as_runs(high, x)
        tiles = triton.cdiv(count, _PER_TILE)
        finite = finite and x.is_floating_point()
        check[(tiles,)](verdict, _numbers(x), count, *bounds, finite, _PER_TILE)
    return verdict


def _numbers(x: torch.Tensor) -> torch.Tensor:
    """Bools are compared as the bytes that they are."""
    return x.view(torch.uint8) if x.dtype == torch.bool else x


def _as_runs(bound: Packed, x: torch.Tensor) -> tuple[torch.Tensor, int, int]:
    """A table, `repeat` and `columns`: element `i` has entry `i // repeat % columns`."""
    table = _numbers(cached_constant(bound, x.device))
    if table.numel() == 1:
        return table, 1, 1
    shape = x.shape[x.ndim - table.ndim :]
    varying = 1 + max(axis for axis, size in enumerate(bound.shape) if size != 1)
    table = table.expand(*shape[:varying], *bound.shape[varying:]).contiguous()
    return table, math.prod(shape[varying:]), table.numel()


@triton.jit
def check(
    verdict: tl.tensor,  # true before the launch
    x: tl.tensor,
    count: tl.tensor,
    low: tl.tensor,
    low_repeat: tl.tensor,
    low_columns: tl.tensor,
    high: tl.tensor,
    high_repeat: tl.tensor,
    high_columns: tl.tensor,
    finite: tl.constexpr,
    per_tile: tl.constexpr,
) -> None:
    first, local = tl.program_id(0).to(tl.int64) * per_tile, tl.arange(0, per_tile)
    wanted = local < tl.minimum(count - first, per_tile).to(tl.int32)
    values = _comparable(tl.load(x + first + local, mask=wanted))
    inside = values >= _bound(low, low_repeat, low_columns, first, local)
    inside &= values <= _bound(high, high_repeat, high_columns, first, local)
    if finite:
        inside &= tl.abs(values) < float("inf")
    if tl.max((wanted & ~inside).to(tl.int32)):
        tl.store(verdict, False)


@triton.jit
def _bound(
    table: tl.tensor, repeat: tl.tensor, columns: tl.tensor, first: tl.tensor, local: tl.tensor
) -> tl.tensor:
    """Triton compiles an argument that is 1 as a constant, so a single bound costs no division."""
    phase = (first % (repeat * columns)).to(tl.int32)
    return _comparable(tl.load(table + (phase + local) // repeat % columns))


@triton.jit
def _comparable(x: tl.tensor) -> tl.tensor:
    if x.dtype == tl.bfloat16:  # older GPUs cannot compare it; it is the upper half of a float32
        x = (x.to(tl.uint16, bitcast=True).to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    return x
