"""What 64-bit leaves become while JAX's 64-bit mode is off."""

import dataclasses

import numpy as np

from specnest._core.bounds import Array, round_inward
from specnest._core.dtypes import FINITE_LIMITS, LIMITS
from specnest._core.frozen import FrozenNest, each_leaf, with_records
from specnest._core.record import Record
from specnest._core.spec import dense_record

_NARROWER = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": "complex64"}
_ADVICE = "JAX holds 64 bits only with jax_enable_x64"


def to_32_bits(nest: FrozenNest) -> FrozenNest:
    return with_records(nest, each_leaf(nest, _narrow))


def _narrow(record: Record) -> Record:
    if record.dtype not in _NARROWER:
        return record
    dtype = _NARROWER[record.dtype]
    low, high = (None, None) if record.is_open else _narrow_bounds(record, dtype)
    try:
        narrow = dense_record(record.shape, dtype, low, high)
    except ValueError as error:
        raise ValueError(f"its bounds do not fit {dtype}: {error}. {_ADVICE}") from None
    return dataclasses.replace(record, dtype=dtype, low=narrow.low, high=narrow.high)


def _narrow_bounds(record: Record, dtype: str) -> tuple[Array, Array]:
    least, greatest = FINITE_LIMITS[record.dtype]
    low, high = record.bounds
    minimum = np.where(low <= least, -np.inf, round_inward(low, dtype, True))
    maximum = np.where(high >= greatest, np.inf, round_inward(high, dtype, False))
    return minimum, maximum


def require_32_bit_integers(array: Array) -> None:
    """JAX would wrap them without a word."""
    if array.size and array.dtype.kind in "iu" and array.itemsize == 8:
        least, greatest = LIMITS[_NARROWER[array.dtype.name]]
        if int(array.min()) < least or int(array.max()) > greatest:
            raise ValueError(f"its values do not fit 32 bits. {_ADVICE}")
