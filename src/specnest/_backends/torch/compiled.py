"""Custom operators for `torch.compile`: the graph holds one call, which runs the eager engine.

That keeps compile time flat in the number of leaves, and seeds and batch sizes out of the guards.
Each call carries its whole plan as text, so a cached or exported graph needs no other state.
"""

import json
from typing import Any

import numpy as np
import torch

from specnest._backends.torch.memory import DTYPES, as_signed, cached_constant
from specnest._backends.torch.versions import is_exporting
from specnest._base.bounds import Packed, pack
from specnest._base.cache import SharedCache
from specnest._base.dtypes import FORMATS, NUMPY
from specnest._base.tracing import as_trace_constants, compiling, precomputed
from specnest._random.plan import DrawPlan
from specnest._random.stream import Draw, words_per_number

# PyTorch 2.6 cannot infer a schema with lists.
_DRAW_SCHEMA = (
    "(str plan, Tensor? seed, SymInt key, SymInt[] outer, SymInt start, str device) -> Tensor[]"
)

_plans, _constants = SharedCache(128), SharedCache(1024)


@precomputed
def _as_text(tuples: Any) -> str:
    return json.dumps(tuples, default=bytes.hex)


def _packed(dtype: str, shape: list[int], data: str) -> Packed:
    return Packed(dtype, tuple(shape), bytes.fromhex(data))


def _read_plan(text: str) -> DrawPlan:
    plan = _plans.get(text)
    if plan is None:
        draws = [
            Draw(stream, dtype, tuple(shape), width, _needed_rows(_packed(*table), dtype), by_bits)
            for stream, dtype, shape, width, table, by_bits in json.loads(text)
        ]
        plan = _plans.keep(text, DrawPlan(draws))
    return plan


def _needed_rows(table: Packed, dtype: str) -> Packed:
    """A graph that version 0.1 exported has the five rows of float64, whatever the dtype."""
    if table.shape[0] < 5 or dtype == "float64":
        return table
    rows = [0, 1, 2, 3] if words_per_number(dtype) == 2 else [0, 2, 4][: 2 + (dtype in FORMATS)]
    return pack(table.unpack()[rows], table.dtype)


def _read_packed(text: str) -> Packed:
    return _constants.get(text) or _constants.keep(text, _packed(*json.loads(text)))


@torch.library.custom_op("specnest::draw", mutates_args=(), schema=_DRAW_SCHEMA)
def _draw(
    plan: str,
    seed: torch.Tensor | None,
    key: int,
    outer: list[int],
    start: int,
    device: str,
) -> list[torch.Tensor]:
    from specnest._backends.torch import BACKEND

    parsed = _read_plan(plan)
    if start < 0:
        raise ValueError(f"start cannot be negative, got {start}")
    if start:
        parsed.require_room(outer, start)
    place = torch.device(device)
    drawn = BACKEND.draw_eagerly(parsed, key if seed is None else seed, tuple(outer), start, place)
    # The outputs of an operator may not share storage, as those of the CUDA kernel do.
    return [tensor.clone() if tensor.storage_offset() else tensor for tensor in drawn]


@_draw.register_fake
def _(plan: str, seed: Any, key: int, outer: Any, start: int, device: Any) -> list[torch.Tensor]:
    return [
        torch.empty((*outer, *draw.shape), dtype=DTYPES[draw.dtype], device=device)
        for draw in _read_plan(plan).draws
    ]


@torch.library.custom_op("specnest::constant", mutates_args=())
def _constant(packed: str, device: str) -> torch.Tensor:
    return cached_constant(_read_packed(packed), torch.device(device)).clone()


@_constant.register_fake
def _(packed: str, device: str) -> torch.Tensor:
    dtype, shape, _ = _read_packed(packed)
    return torch.empty(shape, dtype=DTYPES[dtype], device=device)


def draw(plan: DrawPlan, key: Any, outer: Any, start: Any, device: Any) -> list[torch.Tensor]:
    seed, key = (key, 0) if isinstance(key, torch.Tensor) else (None, key)
    if not -(2**63) <= key < 2**63:  # a symbolic key stays free of the arithmetic
        key = as_signed(key)
    if isinstance(start, torch.Tensor):
        start = start.item()
    text = _as_text(as_trace_constants(plan.draws))
    return torch.ops.specnest.draw(text, seed, key, list(outer), start, str(device))


def constant(packed: Packed, device: Any) -> torch.Tensor:
    """An operator of ours for `torch.compile`. What is exported must run without them."""
    dtype, shape, data = as_trace_constants(packed)
    if compiling() and not is_exporting():
        return torch.ops.specnest.constant(_as_text((dtype, shape, data)), str(device))
    return torch.tensor(_items(dtype, data), dtype=DTYPES[dtype], device=device).reshape(shape)


@precomputed
def _items(dtype: str, data: bytes) -> tuple[complex, ...]:
    values = np.frombuffer(data, NUMPY[dtype])
    return tuple((values.astype(np.float32) if dtype == "bfloat16" else values).tolist())
