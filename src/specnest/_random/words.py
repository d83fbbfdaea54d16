"""The stream in a framework's own operations on 32-bit words, for tracers and other devices.

Wherever a word is known in advance it is a Python int.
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


class WordEngine:
    """A backend's `words`. A framework's subclass may replace `generate`, and the small steps."""

    dtype = "int64"  # which holds an unsigned 32-bit word

    def __init__(self, xp: Any) -> None:
        self.xp = xp  # the backend

    def shift_left(self, x: Any, bits: Any) -> Any:
        return x << bits

    def shift_right(self, x: Any, bits: Any) -> Any:
        return x >> bits

    def to_word(self, x: Any) -> Any:
        """The low 32 bits of an integer."""
        return self.xp.cast(x, "int64") & WORD

    def multiply(self, a: Any, b: Any, c: Any = 0, d: Any = 0) -> Wide:
        """`a * b + c + d`. It may pass the sign bit of an int64, which leaves the bits right."""
        total = a * b + c + d
        return self.shift_right(total, 32) & WORD, total & WORD

    def offset(self, position: int) -> Any:
        """Where one leaf's words begin among those of a whole nest, as `window` should see it."""
        return position

    def window(self, x: Any, first: Any, length: Any) -> Any:
        if isinstance(first, int):
            return x[first : first + length]
        return x[first + self.xp.np.arange(length, device=x.device)]

    def split(self, number: Any) -> Wide:
        """The words of an int or a scalar tensor modulo 2**64, or of a tensor that holds both."""
        if isinstance(number, int):
            return number >> 32 & WORD, number & WORD
        xp = self.xp
        if xp.shape(number):
            return self.to_word(number[0]), self.to_word(number[1])
        if NUMPY[xp.dtype(number)].itemsize == 8:
            high = self.shift_right(xp.cast(number, "int64"), 32)
        elif xp.dtype(number).startswith("u"):
            return 0, self.to_word(number)
        else:
            high = self.shift_right(xp.cast(number, "int32"), 31)
        return self.to_word(high), self.to_word(number)

    def scale_wide(self, number: Wide, factor: Any, addend: Any = 0) -> Wide:
        """`number * factor + addend`, where the last two are single words unless all is known."""
        high, low = number
        if all(isinstance(part, int) for part in (high, low, addend)):
            if isinstance(factor, int):
                return self.split((high << 32 | low) * factor + addend)
            if not (high or low or addend):
                return 0, 0
        carry, low = self.multiply(low, factor, addend)
        return self.multiply(high, factor, carry)[1], low

    def sample(
        self, draws: Sequence[Draw], key: Wide, outer: tuple[Any, ...], start: Wide, device: Any
    ) -> list[Any]:
        runs, skips, places = [], [], {}
        for draw in draws:
            place = (draw.shape, draw.width)
            if place not in places:
                places[place] = self._locate(outer + draw.shape, start, BLOCK_BITS // draw.width)
            first, blocks, skip = places[place]
            runs.append(Run(draw.stream, first, blocks))
            skips.append(skip)
        words = self.generate(key, runs, device) if runs else []
        return [
            self._values(draw, self._elements(draw, run, skip, outer, device), device)
            for draw, run, skip in zip(draws, words, skips, strict=True)
        ]

    def _locate(self, shape: tuple[Any, ...], start: Wide, per_block: int) -> tuple[Wide, Any, Any]:
        """An array's first block, its number of blocks, and the elements to skip in the first."""
        row = math.prod(shape[1:])
        high, low = self.scale_wide(start, row)
        shift = per_block.bit_length() - 1
        if isinstance(low, int):
            first, skip = self.split((high << 32 | low) >> shift), low % per_block
            most = skip
        else:
            first, skip, most = (high, low), 0, 0
            if shift:
                moved_down = self.to_word(self.shift_left(high, 32 - shift))
                first = self.shift_right(high, shift), self.shift_right(low, shift) | moved_down
            if not isinstance(row, int) or row % per_block:
                skip, most = low & (per_block - 1), per_block - 1
        return first, (math.prod(shape) + most + per_block - 1) // per_block, skip

    def generate(self, key: Wide, runs: Sequence[Run], device: Any) -> list[Any]:
        """The words of every run from one generator, since each generator is slow to compile."""
        xp = self.xp
        sizes = np.array([run.blocks for run in runs])
        # Runs are padded to whole tiles, so the counters are a short table plus a broadcast range.
        tile = int(np.clip(sizes.sum() // (8 * len(runs)), 1, _LONGEST_TILE))
        tiles = -(-sizes // tile)
        begins = np.cumsum(tiles) - tiles
        owners = np.repeat(np.arange(len(runs)), tiles)

        def column(values: Any) -> Any:
            return xp.constant(pack(np.reshape(values, (-1, 1)), self.dtype), device)

        def as_tensor(word: Any) -> Any:
            return xp.constant(pack(word, self.dtype), device) if isinstance(word, int) else word

        def by_tile(per_run: list[Any]) -> Any:
            if all(isinstance(word, int) for word in per_run):
                return column(np.array(per_run)[owners])
            known = xp.stack([as_tensor(word) for word in per_run])
            return xp.take(known, xp.constant(pack(owners[:, None], "int32"), device))

        offsets = column((np.arange(len(owners)) - begins[owners]) * tile)
        offsets = offsets + xp.constant(pack(np.arange(tile), self.dtype), device)
        carry, low = self.multiply(offsets, 1, by_tile([run.first[1] for run in runs]))
        high = self.to_word(carry + by_tile([run.first[0] for run in runs]))
        streams = [by_tile([run.stream >> shift & WORD for run in runs]) for shift in (0, 32)]
        blocks = philox([low, high, *streams], [as_tensor(w) for w in key[::-1]], self.multiply)
        flat = xp.reshape(xp.stack(blocks, -1), (-1,))
        return [
            self.window(flat, self.offset(4 * tile * begin), 4 * run.blocks)
            for begin, run in zip(begins.tolist(), runs, strict=True)
        ]

    def _elements(
        self, draw: Draw, words: Any, skip: Any, outer: tuple[Any, ...], device: Any
    ) -> list[Any]:
        """Each element's bits as words, low word first. Fewer than 32 go to the word's top."""
        xp = self.xp
        shape, length = outer + draw.shape, max(1, draw.width // 32)
        if draw.width < 32:
            shifts = xp.constant(pack(range(0, 32, draw.width), self.dtype), device)
            parts = self.shift_right(xp.reshape(words, (-1, 1)), shifts) & (2**draw.width - 1)
            words = xp.reshape(self.shift_left(parts, 32 - draw.width), (-1,))
        words = self.window(words, skip * length, math.prod(shape) * length)
        if length == 1:
            return [xp.reshape(words, shape)]
        words = xp.reshape(words, (-1, length))
        return [xp.reshape(words[:, position], shape) for position in range(length)]

    def scale(self, bits: list[Any], span: list[Any]) -> list[Any]:
        """`bits * (span + 1)` without its lowest `len(bits)` words, by long multiplication."""
        total = list(bits)
        for j, factor in enumerate(span):
            carry: Any = 0
            for i, word in enumerate(bits):
                carry, total[i + j] = self.multiply(word, factor, total[i + j], carry)
            total.append(carry)
        return total[len(bits) :]

    def _values(self, draw: Draw, bits: list[Any], device: Any) -> Any:
        xp = self.xp

        def constant(values: Any, dtype: str = self.dtype) -> Any:
            return xp.constant(pack(compact(np.asarray(values)), dtype), device)

        base, span, exponent = split_table(draw.table.unpack(), draw.dtype)
        offset = self.scale(
            bits, [constant(span[0]), *(constant(row) for row in span[1:] if row.any())]
        )
        if len(base) == 2:
            carry, low = self.multiply(offset[0], 1, constant(base[0]))
            high = xp.cast(sum(offset[1:], carry + constant(base[1])), "int64")
            k = self.shift_left(high, 32) | xp.cast(low, "int64")
        else:
            k = xp.cast(offset[0] + constant(base[0]), "int32")
        if exponent is None:
            return xp.cast(k, draw.dtype)
        if draw.by_bits:
            return self._compose(k, exponent, draw.dtype, constant)
        return xp.cast(k, draw.dtype) * constant(np.ldexp(1.0, exponent), draw.dtype)

    def _compose(self, k: Any, exponent: Any, dtype: str, constant: Any) -> Any:
        """`k * 2**exponent` with no subnormal float on the way, which XLA and TensorFlow flush."""
        xp, form = self.xp, FORMATS[dtype]
        carrier = "float64" if form.bits == 64 else "float32"
        wide, integer = FORMATS[carrier], carrier.replace("float", "int")
        shift = np.minimum(exponent - form.least_step_exponent, form.fraction_bits).astype(np.int64)
        rebias = exponent.astype(np.int64) + wide.least_normal_exponent - form.least_normal_exponent
        magnitude = xp.where(k < 0, -k, k)
        exact = xp.bitcast(xp.cast(magnitude, carrier), integer)
        normal = self.shift_right(exact, wide.fraction_bits - form.fraction_bits)
        bits = xp.where(
            magnitude < constant(1 << (form.fraction_bits - shift), integer),
            self.shift_left(magnitude, constant(shift, integer)),
            normal + constant(rebias << form.fraction_bits, integer),
        )
        signed = xp.where(k < 0, bits + constant(-(2 ** (form.bits - 1)), integer), bits)
        return xp.bitcast(xp.cast(signed, f"int{form.bits}"), dtype)
