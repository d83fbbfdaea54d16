"""Where computing with JAX differs from the defaults."""

from typing import Any

import jax
import numpy as np
from jax import lax

from specnest._backends.base import Backend
from specnest._core.dtypes import NUMPY
from specnest._random import words


class JaxComputing(Backend):
    def broadcasting(self) -> Any:
        return jax.numpy_rank_promotion("allow")

    def bitcast(self, x: Any, dtype: str) -> Any:
        return lax.bitcast_convert_type(x, NUMPY[dtype])

    def take(self, table: Any, indices: Any) -> Any:
        sharding = jax.typeof(indices).sharding  # a mesh with explicit axes must be told
        return table.at[indices].get(out_sharding=sharding if any(sharding.spec) else None)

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
    """`lax.mulhi` does not compile for more than one device. No 64-bit array leaves this jit."""
    with jax.enable_x64(True):
        product = a.astype(np.uint64) * b.astype(np.uint64)
        return (product >> 32).astype(np.uint32), a * b


def as_word(x: Any) -> Any:
    """JAX reads a Python int as signed, and so refuses the upper half of the words."""
    return np.uint32(x) if isinstance(x, int) else x
