"""What 64-bit leaves become while JAX's 64-bit mode is off."""

import numpy as np

from specnest._core.bounds import Array, round_inward
from specnest._core.dtypes import FINITE_LIMITS, LIMITS
from specnest._core.frozen import FrozenNest, each_leaf, with_specs
from specnest._core.spec import BaseSpec, is_open

_NARROWER = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": "complex64"}
_ADVICE = "JAX holds 64 bits only with jax_enable_x64"


def to_32_bits(nest: FrozenNest) -> FrozenNest:
    return with_specs(nest, each_leaf(nest, _narrow))


def _narrow(spec: BaseSpec) -> BaseSpec:
    if spec._dtype not in _NARROWER:
        return spec
    dtype = _NARROWER[spec._dtype]
    if is_open(spec):
        return type(spec)(spec.shape, dtype)  # type: ignore[call-arg]
    least, greatest = FINITE_LIMITS[spec._dtype]
    low, high = spec._low.unpack(), spec._high.unpack()
    minimum = np.where(low <= least, -np.inf, round_inward(low, dtype, True))
    maximum = np.where(high >= greatest, np.inf, round_inward(high, dtype, False))
    try:
        return spec.replace(dtype=dtype, minimum=minimum, maximum=maximum)
    except ValueError as error:
        raise ValueError(f"its bounds do not fit {dtype}: {error}. {_ADVICE}") from None


def require_32_bit_integers(array: Array) -> None:
    """JAX would wrap them without a word."""
    if array.size and array.dtype.kind in "iu" and array.itemsize == 8:
        least, greatest = LIMITS[_NARROWER[array.dtype.name]]
        if int(array.min()) < least or int(array.max()) > greatest:
            raise ValueError(f"its values do not fit 32 bits. {_ADVICE}")
