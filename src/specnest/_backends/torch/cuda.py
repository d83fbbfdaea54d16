"""Sample on a CUDA device: one Triton launch for each dtype, and no wait for the device."""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np
import torch

from specnest._backends.torch import kernel
from specnest._backends.torch.arrays import DTYPES, as_signed, wrap
from specnest._core.bounds import Array, as_runs
from specnest._core.dtypes import FORMATS, NUMPY
from specnest._random.plan import Plan
from specnest._random.stream import BLOCK_BITS, WORD, Draw

_BLOCKS_PER_TILE = 512
_ALIGNMENT = 128  # bytes between the starts of two leaves, as other kernels expect of a tensor


class _Launch(NamedTuple):
    """The leaves of one dtype, which lie in one buffer."""

    dtype: str
    size: int
    views: list[tuple[int, Any, Any, int]]  # position in the plan, shape, strides and offset
    arguments: list[torch.Tensor]  # tiles, leaves and tables, on the device
    widths: int


def sample(plan: Plan, key: Any, outer: tuple[int, ...], start: int, device: Any) -> list[Any]:
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", torch.cuda.current_device())
    which = ("triton", outer, device)
    launches = plan.cache.get(which) or plan.cache.keep(which, _lay_out(plan, outer, device))
    key_on_device, key = (None, key) if isinstance(key, int) else (_as_int64(key).to(device), 0)
    leaves: list[Any] = [None] * len(plan.draws)
    # Triton's interpreter runs this same code on the CPU.
    with torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext():
        for launch in launches:
            buffer = torch.empty(launch.size, dtype=DTYPES[launch.dtype], device=device)
            if tiles := len(launch.arguments[0]):
                kernel.fill[(tiles,)](
                    buffer.view(DTYPES[f"int{8 * buffer.itemsize}"]),
                    *launch.arguments,
                    key_on_device,
                    as_signed(key),
                    as_signed(start),
                    launch.widths,
                    FORMATS[launch.dtype].fraction_bits if launch.dtype in FORMATS else 0,
                    _BLOCKS_PER_TILE,
                )
            storage = buffer.untyped_storage()
            for position, shape, strides, offset in launch.views:
                # Unlike a view, this has its own version counter, so autograd sees no alias.
                leaves[position] = buffer.new_empty(0).set_(storage, offset, shape, strides)
    return leaves


def _as_int64(seed: torch.Tensor) -> torch.Tensor:
    seed = seed.to(torch.int64)
    return seed[0] << 32 | seed[1] & WORD if seed.ndim else seed


def _lay_out(plan: Plan, outer: tuple[int, ...], device: Any) -> list[_Launch]:
    groups: dict[str, dict[int, Draw]] = {}
    for position, draw in enumerate(plan.draws):
        groups.setdefault(draw.dtype, {})[position] = draw
    return [_launch_for(dtype, draws, outer, device) for dtype, draws in groups.items()]


def _launch_for(dtype: str, draws: dict[int, Draw], outer: tuple[int, ...], device: Any) -> _Launch:
    views, tiles, leaves, tables = [], [], [], []
    size = entries = 0
    step = _ALIGNMENT // NUMPY[dtype].itemsize
    for number, (position, draw) in enumerate(draws.items()):
        shape, per_block = outer + draw.shape, BLOCK_BITS // draw.width
        count, row = math.prod(shape), math.prod(shape[1:])
        views.append((position, shape, torch.empty(shape, device="meta").stride(), size))
        # `start` can put the first element anywhere in its block, unless rows are whole blocks.
        spare = per_block - 1 if row % per_block and count else 0
        first_blocks = np.arange(0, -(-(count + spare) // per_block), _BLOCKS_PER_TILE)
        tiles.append(np.stack([np.full_like(first_blocks, number), first_blocks], 1))
        repeat, runs = as_runs(draw.table.unpack(), draw.shape)
        low, high = runs[[0, 2]].astype(np.int64), runs[[1, 3]].astype(np.int64)
        tables.append(np.stack([*(low | high << 32), runs[4].astype(np.int32)], 1))
        stream = as_signed(draw.stream)
        leaves.append([size, count, row, stream, draw.width, entries, repeat, runs.shape[1]])
        size += -(-count // step) * step
        entries += runs.shape[1]
    arguments = [np.concatenate(tiles), np.array(leaves), np.concatenate(tables)]
    widths = sum({draw.width for draw in draws.values()})
    return _Launch(dtype, size, views, [_upload(array, device) for array in arguments], widths)


def _upload(array: Array, device: Any) -> torch.Tensor:
    """This waits, once for each plan and shape, so that every stream may then read the result."""
    return wrap(np.ascontiguousarray(array, np.int64)).to(device)
