"""The Triton kernel that samples. One launch fills a group of like leaves; see `launches.py`.

A program makes one tile of one leaf. Each row of a tile is a Philox block, and each column one of
that block's elements. Only what is the same for the whole tile is worked out in 64 bits.
"""

import triton
import triton.language as tl

from specnest._random.stream import KEY_STEPS, MULTIPLIERS, ROUNDS

_M0, _M1, _STEP0, _STEP1, _ROUNDS = map(tl.constexpr, (*MULTIPLIERS, *KEY_STEPS, ROUNDS))
# The fields of `launches._Leaf`.
BEFORE, SIZE, STREAM, TABLE, REPEAT, COLUMNS, UNIT, FIELDS = (tl.constexpr(i) for i in range(8))
# How bits become values.
RAW, INTEGER, FLOAT, FLOAT_BY_BITS = (tl.constexpr(i) for i in range(4))
# Each leaf and each table begins at a multiple of this many elements.
ALIGNMENT = tl.constexpr(128)
# The tiles that a leaf has beyond its share: one for rounding, and one for a start inside a block.
SPARE_TILES = tl.constexpr(2)


@triton.jit(do_not_specialize=["leaf_count", "rows", "skipped_rows", "key"])
def fill(
    out: tl.tensor,  # signed integers of the dtype's width, which receive its bits
    leaves: tl.tensor,
    tables: tl.tensor,
    key_on_device: tl.tensor,  # None, or what replaces `key`
    leaf_count: tl.int32,
    rows: tl.int64,  # the product of the outer dims
    skipped_rows: tl.int64,
    key: tl.int64,
    method: tl.constexpr,
    width: tl.constexpr,
    fraction_bits: tl.constexpr,  # 0 for integers
    is_constant: tl.constexpr,  # whether each leaf has one pair of bounds
    by_blocks: tl.constexpr,  # whether leaves and their bounds begin on blocks: the common path
    blocks: tl.constexpr,  # per tile
) -> None:
    per_block: tl.constexpr = 128 // width
    number, tile = _find_tile(leaves, leaf_count, _unsigned(rows), blocks * per_block)
    leaf = leaves + number * FIELDS
    count = _field(leaf, SIZE) * _unsigned(rows)
    first = _field(leaf, SIZE) * _unsigned(skipped_rows)
    skip = first % per_block
    if tile * (blocks * per_block) >= count + skip:
        return
    if key_on_device is not None:
        key = tl.load(key_on_device)
    local = tl.arange(0, blocks)[:, None]
    lane = tl.arange(0, per_block)[None, :]
    words = _philox(key, _field(leaf, STREAM), first // per_block + tile * blocks, blocks)
    out += (_field(leaf, BEFORE) * _unsigned(rows) // ALIGNMENT + number) * ALIGNMENT

    if by_blocks:
        # The last block is stored whole, into the padding after the leaf.
        block = (tile * blocks).to(tl.uint32) + local.to(tl.uint32)
        wanted = block < ((count + (per_block - 1)) // per_block).to(tl.uint32)
        out += tile * (blocks * per_block)
        index = local * per_block + lane
    else:
        index = (tile * (blocks * per_block) - skip).to(tl.int64) + (local * per_block + lane)
        wanted = (index >= 0) & (index < count.to(tl.int64))

    if method == RAW:
        out = out.to(tl.pointer_type(tl.int32)) + (local * 4 + tl.arange(0, 4)[None, :])
        tl.store(out, words.to(tl.int32, bitcast=True), mask=wanted)
    else:
        table = tables + _field(leaf, TABLE) * ALIGNMENT
        repeat, columns = _field(leaf, REPEAT), _field(leaf, COLUMNS)
        unit = _field(leaf, UNIT)
        if is_constant:
            row_length = unit
        elif by_blocks:
            column = block // repeat.to(tl.uint32) % columns.to(tl.uint32)
            table += column.to(tl.int32) * per_block + lane
            row_length = columns * per_block
        else:
            element = tl.maximum(index, 0).to(tl.uint64)
            table += element // (repeat * unit) % columns * unit + (element & (unit - 1))
            row_length = columns * unit
        size: tl.constexpr = out.dtype.element_ty.primitive_bitwidth
        values = _values(words, table, row_length, method, width, size, fraction_bits)
        tl.store(out + index, values.to(out.dtype.element_ty), mask=wanted)


@triton.jit
def _unsigned(x: tl.tensor) -> tl.tensor:
    return (x + tl.zeros((), tl.int64)).to(tl.uint64, bitcast=True)


@triton.jit
def _halves(x: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    return (x >> 32).to(tl.uint32), x.to(tl.uint32)


@triton.jit
def _field(leaf: tl.tensor, field: tl.constexpr) -> tl.tensor:
    return _unsigned(tl.load(leaf + field))


@triton.jit
def _find_tile(
    leaves: tl.tensor, leaf_count: tl.tensor, rows: tl.tensor, per_tile: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """This program's leaf, by bisection, and its tile within that leaf.

    A list of the tiles would have to be copied to the device for each new batch size.
    """
    program = _unsigned(tl.program_id(0))
    low, high = _unsigned(0), _unsigned(leaf_count)
    tile = program
    while high - low > 1:
        middle = (low + high) // 2
        begin = _field(leaves + middle * FIELDS, BEFORE) * rows // per_tile + middle * SPARE_TILES
        tile = tl.where(begin <= program, program - begin, tile)
        low = tl.where(begin <= program, middle, low)
        high = tl.where(begin <= program, high, middle)
    return low, tile


@triton.jit
def _philox(key: tl.tensor, stream: tl.tensor, first: tl.tensor, blocks: tl.constexpr) -> tl.tensor:
    """The words of consecutive blocks, four to a row."""
    block = first + tl.arange(0, blocks).to(tl.uint64)
    w1, w0 = _halves(block)
    w3, w2 = _halves(stream + tl.zeros_like(block))
    k1, k0 = _halves(_unsigned(key))
    # `tl.philox` gives the same bits, but makes each half of a product with its own instruction.
    for _ in tl.static_range(_ROUNDS):
        high0, low0 = _halves(w0.to(tl.uint64) * _M0)
        high1, low1 = _halves(w2.to(tl.uint64) * _M1)
        w0, w1, w2, w3 = high1 ^ w1 ^ k0, low1, high0 ^ w3 ^ k1, low0
        k0, k1 = tl.add(k0, _STEP0, False), tl.add(k1, _STEP1, False)
    return tl.reshape(tl.join(tl.join(w0, w2), tl.join(w1, w3)), (blocks, 4))


@triton.jit
def _values(
    words: tl.tensor,
    table: tl.tensor,  # where each element's bounds are in the first row
    row_length: tl.tensor,
    method: tl.constexpr,
    width: tl.constexpr,
    size: tl.constexpr,
    fraction_bits: tl.constexpr,
) -> tl.tensor:
    """The bits of the values, as `stream.Draw` defines them."""
    rows: tl.constexpr = 2 if size == 64 else 1
    base = _number(table, row_length, size)
    span = _number(table + rows * row_length, row_length, size)
    k = base + _scale(words, span, width).to(base.dtype)
    k = k.to(tl.int64 if size == 64 else tl.int32, bitcast=True)
    if method != INTEGER:
        exponent = tl.load(table + 2 * rows * row_length).to(k.dtype)
        if method == FLOAT_BY_BITS:
            k = _compose(k, exponent, size, fraction_bits)
        else:
            real: tl.constexpr = tl.float64 if size == 64 else tl.float32
            step = (exponent + (1023 if size == 64 else 127)) << fraction_bits
            k = (k.to(real) * step.to(real, bitcast=True)).to(k.dtype, bitcast=True)
    return k


@triton.jit
def _number(table: tl.tensor, row_length: tl.tensor, size: tl.constexpr) -> tl.tensor:
    number = tl.load(table).to(tl.uint32, bitcast=True)
    if size == 64:
        high = tl.load(table + row_length).to(tl.uint32, bitcast=True)
        number = high.to(tl.uint64) << 32 | number.to(tl.uint64)
    return number


@triton.jit
def _scale(words: tl.tensor, span: tl.tensor, width: tl.constexpr) -> tl.tensor:
    """Each element's `bits * (span + 1) >> width`."""
    blocks: tl.constexpr = words.shape[0]
    if width < 32:
        shifts = (tl.arange(0, 32 // width) * width).to(tl.uint32)
        bits = words[:, :, None] >> shifts[None, None, :] & ((1 << width) - 1)
        offset = tl.reshape(bits, (blocks, 128 // width)) * (span.to(tl.uint32) + 1) >> width
    elif width == 32:
        bits = words.to(tl.uint64)
        offset = (bits * span.to(tl.uint32).to(tl.uint64) + bits) >> 32
    else:
        low, high = tl.split(tl.reshape(words.to(tl.uint64), (blocks, 2, 2)))
        bits, offset = high << 32 | low, _unsigned(0)
        if width == 128:
            low, high = tl.split(bits)
            bits, offset = high[:, None], _high_half(low[:, None], span, offset)
        offset = _high_half(bits, span, offset)
    return offset


@triton.jit
def _high_half(bits: tl.tensor, span: tl.tensor, addend: tl.tensor) -> tl.tensor:
    """`bits * (span + 1) + addend >> 64`"""
    span = span.to(tl.uint64) + tl.zeros_like(bits)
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
    magnitude = tl.abs(k)
    if size == 64:
        normal = magnitude.to(tl.float64).to(tl.int64, bitcast=True) + (exponent << 52)
    else:
        exact = magnitude.to(tl.float32).to(tl.int32, bitcast=True)
        normal = (exact >> (23 - fraction_bits)) + ((exponent + (bias - 127)) << fraction_bits)
    shift = tl.minimum(exponent + (bias - 1 + fraction_bits), fraction_bits)
    bits = tl.where(magnitude >> (fraction_bits - shift) == 0, magnitude << shift, normal)
    return bits | (k < 0).to(bits.dtype) << (size - 1)
