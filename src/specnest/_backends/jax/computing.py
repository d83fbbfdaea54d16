"""Where computing with JAX differs from the defaults."""

from typing import Any

import jax
import numpy as np
from jax import lax

from specnest._backends.base import Backend
from specnest._backends.jax import versions as jax_versions
from specnest._base.dtypes import NUMPY
from specnest._random import words


class JaxComputing(Backend):
    def broadcasting(self) -> Any:
        return jax.numpy_rank_promotion("allow")

    def bitcast(self, x: Any, dtype: str) -> Any:
        return lax.bitcast_convert_type(x, NUMPY[dtype])

    def take(self, table: Any, indices: Any) -> Any:
        return jax_versions.take(table, indices)

    def positions(self, part: slice, size: Any, device: Any) -> Any:
        if isinstance(size, int):
            return super().positions(part, size, device)
        return self.np.arange(size)[part]  # a symbolic size

    def put_rows(self, x: Any, coordinates: list[Any], rows: Any) -> Any:
        return x.at[tuple(coordinates)].set(rows)

    def stop_gradient(self, x: Any) -> Any:
        return lax.stop_gradient(x)

    def has_64_bits(self, device: Any) -> bool:
        return bool(jax.config.jax_enable_x64)

    def complex(self, parts: Any) -> Any:
        return lax.complex(parts[..., 0], parts[..., 1])

    def to_word(self, x: Any) -> Any:
        return x.astype(np.uint32)

    def multiply(self, a: Any, b: Any, c: Any = 0, d: Any = 0) -> words.Wide:
        if isinstance(b, int) and b == 1:
            high, low = as_word(0), as_word(a)
        else:
            high, low = _multiply_wide(as_word(a), as_word(b))
        for addend in (c, d):
            if not isinstance(addend, int) or addend:
                low = low + as_word(addend)
                high = high + (low < as_word(addend)).astype(np.uint32)
        return high, low

    def offset(self, position: int) -> Any:
        """Hidden from XLA, so that like leaves become one compiled kernel and not one each."""
        zero = lax.optimization_barrier(np.int32(0))
        return lax.dynamic_index_in_dim(np.array([position, 0], np.uint32), zero, keepdims=False)

    def window(self, x: Any, first: Any, length: Any) -> Any:
        if isinstance(first, int):
            return super().window(x, first, length)
        return lax.dynamic_slice(x, (first,), (length,))


@jax.jit
def _multiply_wide(a: Any, b: Any) -> words.Wide:
    return jax_versions.multiply_high(a, b), a * b


def as_word(x: Any) -> Any:
    """JAX reads a Python int as signed, and so refuses the upper half of the words."""
    return np.uint32(x) if isinstance(x, int) else x
