"""The stream in a framework's own operations on 32-bit words, for tracers and other devices.

`xp` is a backend. Wherever a word is known in advance it is a Python int.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from specnest._base.bounds import compact, pack
from specnest._base.dtypes import FORMATS, NUMPY
from specnest._random.stream import BLOCK_BITS, WORD, Draw, philox, split_table

# A 64-bit number as its high and low word.
Wide = tuple[Any, Any]

_LONGEST_TILE = 2**14


class Run(NamedTuple):
    """Consecutive blocks of one stream."""

    stream: int
    first: Wide
    blocks: Any


def split(xp: Any, number: Any) -> Wide:
    """The words of an int or a scalar tensor modulo 2**64, or of a tensor that holds two words."""
    if isinstance(number, int):
        return number >> 32 & WORD, number & WORD
    if xp.shape(number):
        return xp.to_word(number[0]), xp.to_word(number[1])
    if NUMPY[xp.dtype(number)].itemsize == 8:
        return xp.to_word(xp.shift_right(xp.cast(number, "int64"), 32)), xp.to_word(number)
    if xp.dtype(number).startswith("u"):
        return 0, xp.to_word(number)
    return xp.to_word(xp.shift_right(xp.cast(number, "int32"), 31)), xp.to_word(number)


def scale_wide(xp: Any, number: Wide, factor: Any, addend: Any = 0) -> Wide:
    """`number * factor + addend`, where the last two are single words unless all is known."""
    high, low = number
    if all(isinstance(part, int) for part in (high, low, addend)):
        if isinstance(factor, int):
            return split(xp, (high << 32 | low) * factor + addend)
        if not (high or low or addend):
            return 0, 0
    carry, low = xp.multiply(low, factor, addend)
    return xp.multiply(high, factor, carry)[1], low


def sample(
    xp: Any, draws: Sequence[Draw], key: Wide, outer: tuple[Any, ...], start: Wide, device: Any
) -> list[Any]:
    runs, skips, places = [], [], {}
    for draw in draws:
        place = (draw.shape, draw.width)
        if place not in places:
            places[place] = _locate(xp, outer + draw.shape, start, BLOCK_BITS // draw.width)
        first, blocks, skip = places[place]
        runs.append(Run(draw.stream, first, blocks))
        skips.append(skip)
    words = xp.random_words(key, runs, device) if runs else []
    return [
        _values(xp, draw, _elements(xp, draw, run, skip, outer, device), device)
        for draw, run, skip in zip(draws, words, skips, strict=True)
    ]


def _locate(xp: Any, shape: tuple[Any, ...], start: Wide, per_block: int) -> tuple[Wide, Any, Any]:
    """An array's first block, its number of blocks, and how many elements to skip in the first."""
    row = math.prod(shape[1:])
    high, low = scale_wide(xp, start, row)
    shift = per_block.bit_length() - 1
    if isinstance(low, int):
        first, skip = split(xp, (high << 32 | low) >> shift), low % per_block
        most = skip
    else:
        first, skip, most = (high, low), 0, 0
        if shift:
            low_part = xp.shift_right(low, shift) | xp.to_word(xp.shift_left(high, 32 - shift))
            first = xp.shift_right(high, shift), low_part
        if not isinstance(row, int) or row % per_block:
            skip, most = low & (per_block - 1), per_block - 1
    return first, (math.prod(shape) + most + per_block - 1) // per_block, skip


def generate(xp: Any, key: Wide, runs: Sequence[Run], device: Any) -> list[Any]:
    """The words of every run from one generator, since each generator is slow to compile."""
    sizes = np.array([run.blocks for run in runs])
    # Runs are padded to whole tiles, so the counters are a short table plus a broadcast range.
    tile = int(np.clip(sizes.sum() // (8 * len(runs)), 1, _LONGEST_TILE))
    tiles = -(-sizes // tile)
    begins = np.cumsum(tiles) - tiles
    owners = np.repeat(np.arange(len(runs)), tiles)

    def column(values: Any) -> Any:
        return xp.constant(pack(np.reshape(values, (-1, 1)), xp.word), device)

    def by_tile(per_run: list[Any]) -> Any:
        if all(isinstance(word, int) for word in per_run):
            return column(np.array(per_run)[owners])
        known = [
            xp.constant(pack(w, xp.word), device) if isinstance(w, int) else w for w in per_run
        ]
        return xp.take(xp.stack(known), xp.constant(pack(owners[:, None], "int32"), device))

    offsets = column((np.arange(len(owners)) - begins[owners]) * tile)
    offsets = offsets + xp.constant(pack(np.arange(tile), xp.word), device)
    carry, low = xp.multiply(offsets, 1, by_tile([run.first[1] for run in runs]))
    high = xp.to_word(carry + by_tile([run.first[0] for run in runs]))
    streams = [by_tile([run.stream >> shift & WORD for run in runs]) for shift in (0, 32)]
    seed = [xp.constant(pack(w, xp.word), device) if isinstance(w, int) else w for w in key[::-1]]
    flat = xp.reshape(xp.stack(philox([low, high, *streams], seed, xp.multiply), -1), (-1,))
    return [
        xp.window(flat, xp.offset(4 * tile * begin), 4 * run.blocks)
        for begin, run in zip(begins.tolist(), runs, strict=True)
    ]


def _elements(
    xp: Any, draw: Draw, words: Any, skip: Any, outer: tuple[Any, ...], device: Any
) -> list[Any]:
    """Each element's bits as words, low word first. Fewer than 32 are moved to the word's top."""
    shape, length = outer + draw.shape, max(1, draw.width // 32)
    if draw.width < 32:
        shifts = xp.constant(pack(range(0, 32, draw.width), xp.word), device)
        parts = xp.shift_right(xp.reshape(words, (-1, 1)), shifts) & (2**draw.width - 1)
        words = xp.reshape(xp.shift_left(parts, 32 - draw.width), (-1,))
    words = xp.window(words, skip * length, math.prod(shape) * length)
    if length == 1:
        return [xp.reshape(words, shape)]
    words = xp.reshape(words, (-1, length))
    return [xp.reshape(words[:, position], shape) for position in range(length)]


def scale(xp: Any, bits: list[Any], span: list[Any]) -> list[Any]:
    """`bits * (span + 1)` without its lowest `len(bits)` words, by long multiplication."""
    total = list(bits)
    for j, factor in enumerate(span):
        carry: Any = 0
        for i, word in enumerate(bits):
            carry, total[i + j] = xp.multiply(word, factor, total[i + j], carry)
        total.append(carry)
    return total[len(bits) :]


def _values(xp: Any, draw: Draw, bits: list[Any], device: Any) -> Any:
    def constant(values: Any, dtype: str = xp.word) -> Any:
        return xp.constant(pack(compact(np.asarray(values)), dtype), device)

    base, span, exponent = split_table(draw.table.unpack(), draw.dtype)
    offset = scale(xp, bits, [constant(span[0]), *(constant(row) for row in span[1:] if row.any())])
    if len(base) == 2:
        carry, low = xp.multiply(offset[0], 1, constant(base[0]))
        high = xp.cast(sum(offset[1:], carry + constant(base[1])), "int64")
        k = xp.shift_left(high, 32) | xp.cast(low, "int64")
    else:
        k = xp.cast(offset[0] + constant(base[0]), "int32")
    if exponent is None:
        return xp.cast(k, draw.dtype)
    if draw.by_bits:
        return _compose(xp, k, exponent, draw.dtype, constant)
    return xp.cast(k, draw.dtype) * constant(np.ldexp(1.0, exponent), draw.dtype)


def _compose(xp: Any, k: Any, exponent: Any, dtype: str, constant: Any) -> Any:
    """`k * 2**exponent` with no subnormal float on the way, which XLA and TensorFlow flush."""
    form = FORMATS[dtype]
    carrier = "float64" if form.bits == 64 else "float32"
    wide, integer = FORMATS[carrier], carrier.replace("float", "int")
    shift = np.minimum(exponent - form.least_step_exponent, form.fraction_bits).astype(np.int64)
    rebias = exponent.astype(np.int64) + wide.least_normal_exponent - form.least_normal_exponent
    magnitude = xp.where(k < 0, -k, k)
    exact = xp.bitcast(xp.cast(magnitude, carrier), integer)
    normal = xp.shift_right(exact, wide.fraction_bits - form.fraction_bits)
    bits = xp.where(
        magnitude < constant(1 << (form.fraction_bits - shift), integer),
        xp.shift_left(magnitude, constant(shift, integer)),
        normal + constant(rebias << form.fraction_bits, integer),
    )
    signed = xp.where(k < 0, bits + constant(-(2 ** (form.bits - 1)), integer), bits)
    return xp.bitcast(xp.cast(signed, f"int{form.bits}"), dtype)
