"""An array's content at one moment, as part of a cache's key."""

from collections.abc import Hashable
from typing import NamedTuple

from specnest._base.bounds import Array

# Sizes in bytes. Hashing is some twenty times slower than copying or comparing.
_LONGEST_HASHED = 256
_LONGEST_ALWAYS_COPIED = 2**16


class _Unhashed(NamedTuple):
    data: bytes

    def __hash__(self) -> int:
        return 0


def snapshot(array: Array) -> Hashable:
    """Equal only for arrays of equal shape, dtype and values."""
    if array.nbytes <= _LONGEST_HASHED:
        return array.shape, array.dtype, array.tobytes()
    # The bounds of an image are mostly one number, which is not worth keeping a million times.
    if array.nbytes > _LONGEST_ALWAYS_COPIED and _is_one_number(array):
        return array.shape, array.dtype, array.item(0)
    return array.shape, array.dtype, _Unhashed(array.tobytes())


def _is_one_number(array: Array) -> bool:
    return bool(array.item(0) == array.item(-1) and array.argmin() == array.argmax() == 0)
