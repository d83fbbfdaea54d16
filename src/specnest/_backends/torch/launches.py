"""Lay out a plan for the sampling kernel, once for each device, and launch it."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from specnest._backends.torch import kernel
from specnest._backends.torch.memory import DTYPES, as_signed, lend, upload_to_keep
from specnest._base.bounds import Array, as_runs
from specnest._base.dtypes import FORMATS, NUMPY
from specnest._random.plan import DrawPlan
from specnest._random.stream import BLOCK_BITS, WORD, Draw, split_table

_ALIGNMENT, _SPARE_TILES = kernel.ALIGNMENT.value, kernel.SPARE_TILES.value
# The common path counts blocks and columns in 32 bits.
_MOST_BLOCKS = 2**31 - 1
# A table is repeated until it ends on a block only if it then has no more columns than this.
_LONGEST_REPEATED_TABLE = 2**18


class _Leaf(NamedTuple):
    """Element `i` has its bounds in column `i // unit // repeat % columns * unit + i % unit`."""

    before: int  # the sum of the sizes of the earlier leaves in its group
    size: int  # elements for each row
    stream: int
    table: int  # where its bounds begin, in steps of the alignment
    repeat: int
    columns: int
    unit: int  # the elements of a block if its bounds can be read a block at a time, else 1


class Kind(NamedTuple):
    """What the leaves of one launch have in common."""

    dtype: str
    width: int
    method: int
    by_blocks: bool


class Group(NamedTuple):
    kind: Kind
    positions: list[int]  # in the plan
    leaves: list[_Leaf]
    is_constant: bool
    arguments: tuple[Any, Any]  # the kernel's `leaves` and `tables`


def sample(
    plan: DrawPlan,
    key: int | torch.Tensor,
    outer: tuple[int, ...],
    start: int,
    device: torch.device,
) -> list[torch.Tensor]:
    if not plan.draws:
        return []
    memory, groups = plan.cache.get(device) or plan.cache.keep(device, _upload(plan, device))
    lend(memory)
    key_on_device, key = (None, key) if isinstance(key, int) else (_as_int64(key).to(device), 0)
    rows, skipped_rows = math.prod(outer), start * math.prod(outer[1:])
    # Working out each leaf's strides takes as long as making its tensor, so the last are kept.
    last_outer, views = plan.cache.get("views", (None, None))
    if outer != last_outer:
        views = [_views(plan, group, outer) for group in groups]
        plan.cache["views"] = outer, views
    drawn: list[Any] = [None] * len(plan.draws)
    for group, places in zip(groups, views, strict=True):
        last, count = group.leaves[-1], len(group.leaves)
        total = (last.before + last.size) * rows
        length = (total // _ALIGNMENT + count) * _ALIGNMENT
        buffer = torch.empty(length, dtype=DTYPES[group.kind.dtype], device=device)
        if total:
            options = kernel_options(group, total, skipped_rows)
            per_tile = options["blocks"] * BLOCK_BITS // group.kind.width
            kernel.fill[(total // per_tile + count * _SPARE_TILES,)](
                buffer.view(DTYPES[f"int{8 * buffer.itemsize}"]),
                *group.arguments,
                key_on_device,
                count,
                rows,
                as_signed(skipped_rows),
                as_signed(key),
                **options,
            )
        for position, place in zip(group.positions, places, strict=True):
            # Unlike a view, `.data` has its own version counter, so autograd sees no alias.
            drawn[position] = buffer.as_strided(*place).data
    return drawn


def kernel_options(group: Group, total: int, skipped_rows: int) -> dict[str, int]:
    """What the kernel is compiled for, to make `total` elements."""
    dtype, width, method, by_blocks = group.kind
    per_block = BLOCK_BITS // width
    by_blocks = by_blocks and total // per_block < _MOST_BLOCKS
    if skipped_rows % per_block:
        by_blocks = by_blocks and not any(x.size * skipped_rows % per_block for x in group.leaves)
    if method == kernel.RAW.value and not by_blocks:
        method = kernel.INTEGER.value
    # Four blocks for each of a program's 128 threads, but no more elements than fit its registers.
    most_elements = 512 if not by_blocks else 8192 if method == kernel.RAW.value else 2048
    return {
        "method": method,
        "width": width,
        "fraction_bits": FORMATS[dtype].fraction_bits if dtype in FORMATS else 0,
        "is_constant": group.is_constant,
        "by_blocks": by_blocks,
        "blocks": min(512, most_elements // per_block),
    }


def _as_int64(seed: torch.Tensor) -> torch.Tensor:
    seed = seed.to(torch.int64)
    return seed[0] << 32 | seed[1] & WORD if seed.ndim else seed


def _views(plan: DrawPlan, group: Group, outer: tuple[int, ...]) -> list[tuple[Any, Any, int]]:
    """Each leaf's shape, strides and offset in the group's buffer, where the kernel puts it."""
    views, rows = [], math.prod(outer)
    for number, (position, leaf) in enumerate(zip(group.positions, group.leaves, strict=True)):
        shape = outer + plan.draws[position].shape
        strides = [math.prod(shape[axis + 1 :]) or 1 for axis in range(len(shape))]
        views.append((shape, strides, (leaf.before * rows // _ALIGNMENT + number) * _ALIGNMENT))
    return views


def group_draws(plan: DrawPlan) -> list[Group]:
    """The groups, with their arguments still on the host."""
    laid_out: dict[object, tuple[Kind, _Bounds]] = {}
    members: dict[Kind, dict[int, _Bounds]] = {}
    for position, draw in enumerate(plan.draws):
        like = draw._replace(stream=0)
        if like not in laid_out:
            bounds = _lay_out(draw)
            by_blocks = bounds.unit == BLOCK_BITS // draw.width
            laid_out[like] = Kind(draw.dtype, draw.width, _method(draw), by_blocks), bounds
        kind, bounds = laid_out[like]
        members.setdefault(kind, {})[position] = bounds
    return [_group(plan, kind, bounds) for kind, bounds in members.items()]


class _Bounds(NamedTuple):
    words: Array  # the rows of the table, end to end and padded to the alignment
    repeat: int
    columns: int
    unit: int


def _lay_out(draw: Draw) -> _Bounds:
    unit = BLOCK_BITS // draw.width
    repeat, runs = as_runs(draw.table.unpack(), draw.shape)
    columns = runs.shape[1]
    if not math.prod(draw.shape):
        runs, repeat = np.zeros((len(runs), unit), runs.dtype), 1
    elif columns == 1 or repeat % unit == 0:
        runs, repeat = runs.repeat(unit, 1), max(1, repeat // unit)
    elif math.lcm(repeat * columns, unit) <= _LONGEST_REPEATED_TABLE:
        copies = unit // math.gcd(repeat * columns, unit)
        runs, repeat = np.tile(runs.repeat(repeat, 1), copies), 1
    elif repeat > 1 or columns % unit or columns > _MOST_BLOCKS:
        unit = 1
    return _Bounds(_padded(runs), repeat, runs.shape[1] // unit, unit)


def _method(draw: Draw) -> int:
    if draw.dtype in FORMATS:
        return kernel.FLOAT_BY_BITS.value if draw.by_bits else kernel.FLOAT.value
    base, span, _ = split_table(draw.table.unpack(), draw.dtype)
    fills_its_bits = draw.width == 8 * NUMPY[draw.dtype].itemsize
    is_raw = fills_its_bits and not base.any() and (span == min(2**draw.width - 1, WORD)).all()
    return kernel.RAW.value if is_raw else kernel.INTEGER.value


def _group(plan: DrawPlan, kind: Kind, members: dict[int, _Bounds]) -> Group:
    leaves, tables, begins = [], [], {}
    before = end = 0
    for position, bounds in members.items():
        if id(bounds) not in begins:  # like leaves share a table
            begins[id(bounds)] = end
            tables.append(bounds.words)
            end += len(bounds.words) // _ALIGNMENT
        draw = plan.draws[position]
        size = math.prod(draw.shape)
        leaves.append(_Leaf(before, size, as_signed(draw.stream), begins[id(bounds)], *bounds[1:]))
        before += size
    is_constant = all(math.prod(plan.draws[i].table.shape[1:]) == 1 for i in members)
    arguments = np.array(leaves, np.int64), np.concatenate(tables)
    return Group(kind, list(members), leaves, is_constant, arguments)


def _upload(plan: DrawPlan, device: torch.device) -> tuple[torch.Tensor, list[Group]]:
    """One tensor with all the tables, and the groups with their arguments as views of it."""
    groups = group_draws(plan)
    parts = [_padded(array.view(np.int32)) for group in groups for array in group.arguments]
    memory = upload_to_keep(np.concatenate(parts), device)
    views = memory.split([len(part) for part in parts])
    return memory, [
        group._replace(arguments=(leaves.view(torch.int64), tables))
        for group, leaves, tables in zip(groups, views[::2], views[1::2], strict=True)
    ]


def _padded(words: Array) -> Array:
    return np.pad(words.reshape(-1), (0, -words.size % _ALIGNMENT))
