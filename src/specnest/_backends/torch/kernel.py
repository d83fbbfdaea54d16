"""The Triton kernel. One launch fills every leaf of one dtype; `cuda.py` lays out its arguments."""

import triton
import triton.language as tl

# The columns of a tile, which is the work of one program.
LEAF, FIRST_BLOCK, TILE_COLUMNS = (tl.constexpr(i) for i in range(3))
# The columns of a leaf.
OFFSET, COUNT, ROW, STREAM, WIDTH, TABLE, REPEAT, PERIOD, LEAF_COLUMNS = (
    tl.constexpr(i) for i in range(9)
)


@triton.jit(do_not_specialize=["key", "start"])
def fill(
    out: tl.tensor,  # signed integers of the dtype's width, which receive its bits
    tiles: tl.tensor,
    leaves: tl.tensor,
    tables: tl.tensor,
    key_on_device: tl.tensor,  # None, or what replaces `key`
    key: tl.int64,
    start: tl.int64,
    widths: tl.constexpr,  # the sum of the distinct widths among the leaves
    fraction_bits: tl.constexpr,  # 0 for integers
    blocks: tl.constexpr,  # per tile
) -> None:
    tile = tiles + tl.program_id(0).to(tl.int64) * TILE_COLUMNS
    leaf = leaves + tl.load(tile + LEAF) * LEAF_COLUMNS
    if key_on_device is not None:
        key = tl.load(key_on_device)
    first = _unsigned(start) * _unsigned(tl.load(leaf + ROW))
    local = tl.load(tile + FIRST_BLOCK) + tl.arange(0, blocks)
    width = tl.load(leaf + WIDTH)
    for power in tl.static_range(3, 8):
        if widths & (1 << power):  # noqa: SIM102 (the outer test is made while compiling)
            if width == 1 << power:
                _fill_tile(out, leaf, tables, key, first, local, 1 << power, fraction_bits)


@triton.jit
def _unsigned(x: tl.tensor) -> tl.tensor:
    return (x + tl.zeros((), tl.int64)).to(tl.uint64, bitcast=True)


@triton.jit
def _fill_tile(
    out: tl.tensor,
    leaf: tl.tensor,
    tables: tl.tensor,
    key: tl.tensor,
    first: tl.tensor,
    local: tl.tensor,
    width: tl.constexpr,
    fraction_bits: tl.constexpr,
) -> None:
    """Each row is one Philox block, and each column one of its elements."""
    per_block: tl.constexpr = 128 // width
    block = first // per_block + _unsigned(local)
    stream = _unsigned(tl.load(leaf + STREAM)) + tl.zeros_like(block)
    w0, w1, w2, w3 = tl.philox(
        _unsigned(key),
        block.to(tl.uint32),
        (block >> 32).to(tl.uint32),
        stream.to(tl.uint32),
        (stream >> 32).to(tl.uint32),
    )
    low = (w0.to(tl.uint64) | w1.to(tl.uint64) << 32)[:, None]
    high = (w2.to(tl.uint64) | w3.to(tl.uint64) << 32)[:, None]
    lane = tl.arange(0, per_block)[None, :]
    index = local[:, None] * per_block + lane - (first % per_block).to(tl.int64)
    wanted = (index >= 0) & (index < tl.load(leaf + COUNT))

    period = tl.load(leaf + PERIOD)
    entry = tl.zeros_like(index)
    if period > 1:
        entry = tl.maximum(index, 0) // tl.load(leaf + REPEAT) % period
    entry += tl.load(leaf + TABLE)
    base, span = _unsigned(tl.load(tables + 3 * entry)), _unsigned(tl.load(tables + 3 * entry + 1))

    if width == 128:
        offset = _high_half(high, span, _high_half(low, span, tl.zeros_like(span)))
    else:
        bits = tl.where(lane < per_block // 2, low, high)
        if width == 64:
            offset = _high_half(bits, span, tl.zeros_like(span))
        else:
            bits = bits >> (lane * width % 64).to(tl.uint64) & ((1 << width) - 1)
            offset = (bits * span + bits) >> width
    k = (base + offset).to(tl.int64, bitcast=True)
    if fraction_bits:
        size: tl.constexpr = out.dtype.element_ty.primitive_bitwidth
        k = _compose(k, tl.load(tables + 3 * entry + 2), size, fraction_bits)
    tl.store(out + tl.load(leaf + OFFSET) + index, k.to(out.dtype.element_ty), mask=wanted)


@triton.jit
def _high_half(bits: tl.tensor, span: tl.tensor, addend: tl.tensor) -> tl.tensor:
    """`bits * (span + 1) + addend >> 64`"""
    bits += tl.zeros_like(span)
    once = bits * span + bits
    return (
        tl.umulhi(bits, span) + (once < bits).to(tl.uint64) + (once + addend < once).to(tl.uint64)
    )


@triton.jit
def _compose(
    k: tl.tensor, exponent: tl.tensor, size: tl.constexpr, fraction_bits: tl.constexpr
) -> tl.tensor:
    """The bits of `k * 2**exponent`, as `compose` in the C kernel makes them."""
    bias: tl.constexpr = (1 << (size - fraction_bits - 2)) - 1
    if size == 64:
        magnitude = tl.abs(k)
        normal = magnitude.to(tl.float64).to(tl.int64, bitcast=True) + (exponent << 52)
    else:
        magnitude, exponent = tl.abs(k.to(tl.int32)), exponent.to(tl.int32)
        exact = magnitude.to(tl.float32).to(tl.int32, bitcast=True)
        normal = (exact >> (23 - fraction_bits)) + ((exponent + (bias - 127)) << fraction_bits)
    shift = tl.minimum(exponent + (bias - 1 + fraction_bits), fraction_bits)
    bits = tl.where(magnitude >> (fraction_bits - shift) == 0, magnitude << shift, normal)
    return bits | (k < 0).to(bits.dtype) << (size - 1)
