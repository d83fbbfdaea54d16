"""The stream in plain NumPy: the oracle for every other engine, and the fallback without C."""

import math
from typing import Any

import numpy as np

from specnest._base.bounds import Array, as_runs
from specnest._base.dtypes import NUMPY
from specnest._random.stream import BLOCK_BITS, WORD, Draw, philox, split_table

_CHUNK = 2**14  # elements at a time, which keeps the temporaries small
_HALF, _WORD = np.uint64(32), np.uint64(WORD)


def sample(draw: Draw, key: int, outer: tuple[int, ...], start: int) -> Array:
    out = np.empty(outer + draw.shape, NUMPY[draw.dtype])
    if out.size == 0:
        return out
    first = start * math.prod(out.shape[1:])
    repeat, table = as_runs(draw.table.unpack(), draw.shape)
    for done in range(0, out.size, _CHUNK):
        count = min(_CHUNK, out.size - done)
        columns = np.arange(done, done + count) // repeat % table.shape[1]
        rows = table[:, columns if table.shape[1] > 1 else [0]]
        base, span, exponent = split_table(rows, draw.dtype)
        bits = _random_bits(draw, key, first + done, count)
        k = _join(base) + _scale(bits, _join(span), draw.width)
        if exponent is not None:
            k = np.ldexp(k.astype(f"int{32 * len(base)}").astype(np.float64), exponent)
        out.reshape(-1)[done : done + count] = k.astype(out.dtype)
    return out


def _join(words: Array) -> Array:
    """Numbers from their rows of words, low word first."""
    words = words.astype(np.uint64)
    return words[0] | words[1] << _HALF if len(words) == 2 else words[0]


def _random_bits(draw: Draw, key: int, first: int, count: int) -> Array:
    """The bits of elements `first` to `first + count`, as rows of at most 64, low bits first."""
    per_block = BLOCK_BITS // draw.width
    block, skip = divmod(first, per_block)
    blocks = np.uint64(block) + np.arange(-(-(skip + count) // per_block), dtype=np.uint64)
    stream, seed = np.uint64(draw.stream), np.uint64(key)
    counter = [blocks & _WORD, blocks >> _HALF, stream & _WORD, stream >> _HALF]
    words = np.stack(philox(counter, [seed & _WORD, seed >> _HALF], _multiply), -1).astype("<u4")
    size = min(draw.width, 64)
    elements = words.view(f"<u{size // 8}").reshape(-1, draw.width // size)
    return elements[skip : skip + count].astype(np.uint64).T


def _multiply(a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    total = a * np.uint64(b) + np.uint64(c)
    return total >> _HALF, total & _WORD


def _scale(bits: Array, span: Array, width: int) -> Array:
    """`bits * (span + 1) >> width`"""
    if width <= 32:
        return bits[0] * (span + np.uint64(1)) >> np.uint64(width)
    high = np.zeros_like(span)
    for part in bits:
        high = _high_half(part, span, part, high)
    return high


def _high_half(a: Array, b: Array, c: Array, d: Array) -> Array:
    """`a * b + c + d >> 64`"""
    a0, a1, b0, b1 = a & _WORD, a >> _HALF, b & _WORD, b >> _HALF
    low = a0 * b0 + (c & _WORD) + (d & _WORD)
    middle = a1 * b0 + (c >> _HALF) + (low >> _HALF)
    upper = a0 * b1 + (d >> _HALF) + (middle & _WORD)
    return a1 * b1 + (middle >> _HALF) + (upper >> _HALF)
