"""The parts of the stream that every engine shares. docs/stream.md defines it; it never changes."""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from specnest._base.bounds import Array, Packed
from specnest._base.dtypes import FORMATS, NUMPY
from specnest._base.errors import Path
from specnest._nest.containers import canonical_key

WORD = 2**32 - 1
BLOCK_BITS = 128
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
ROUNDS = 10


class Draw(NamedTuple):
    """One dense array of numbers. An element with `width` random bits `x` is `k * 2**exponent`,
    where `k = base + (x * (span + 1) >> width)`.

    `table` has rows of uint32, each of which broadcasts to `shape`: `base` (two's complement),
    `span`, and for floats `exponent`. In a dtype of 64 bits the first two take two rows each, low
    word first.
    """

    stream: int
    dtype: str
    shape: tuple[int, ...]
    width: int
    table: Packed
    # Whether to build floats with integer operations, since float units may flush subnormals.
    by_bits: bool


def words_per_number(dtype: str) -> int:
    """How many rows of a table its `base` takes, and its `span`."""
    return 2 if NUMPY[dtype].itemsize == 8 else 1


def split_table(table: Array, dtype: str) -> tuple[Array, Array, Array | None]:
    """The rows of `base`, the rows of `span`, and the exponents of a float."""
    words = words_per_number(dtype)
    exponent = table[2 * words].astype("int32") if dtype in FORMATS else None
    return table[:words], table[words : 2 * words], exponent


def key_of(seed: int | list[int]) -> int:
    """The key for the contents of a seed tensor: one integer, or a high and a low word."""
    return seed % 2**64 if isinstance(seed, int) else (seed[0] & WORD) << 32 | seed[1] & WORD


def stream_of(path: Path, suffix: bytes = b"") -> int:
    """The 64 bits of the counter that set one leaf apart from the others."""
    import hashlib  # loads OpenSSL, which would be a tenth of `import specnest`

    message = b"".join(_encode(*canonical_key(key)) for key in path) + suffix
    return int.from_bytes(hashlib.blake2b(message, digest_size=8).digest(), "little")


def _encode(tag: str, value: Any) -> bytes:
    if tag == "t":
        payload = b"".join(_encode(*part) for part in value)
    elif tag == "f":
        payload = struct.pack("<d", value)
    else:
        payload = value if tag == "b" else str(value).encode("utf-8", "surrogatepass")
    return tag.encode() + len(payload).to_bytes(8, "little") + payload


def philox(counter: list[Any], key: list[Any], multiply: Callable[..., Any]) -> list[Any]:
    """Philox4x32-10 on arrays of words. `multiply(a, b, c)` is `a * b + c` as (high, low) words."""
    c0, c1, c2, c3 = counter
    for _ in range(ROUNDS):
        high0, low0 = multiply(c0, MULTIPLIERS[0], 0)
        high1, low1 = multiply(c2, MULTIPLIERS[1], 0)
        c0, c1, c2, c3 = high1 ^ c1 ^ key[0], low1, high0 ^ c3 ^ key[1], low0
        key = [multiply(word, 1, step)[1] for word, step in zip(key, KEY_STEPS, strict=True)]
    return [c0, c1, c2, c3]
