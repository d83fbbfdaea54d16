"""Sample in JAX's own operations, on one device or across a mesh."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import NamedSharding

from specnest._backends.base import Backend, Dims
from specnest._backends.jax.versions import multiply_high, shard_map
from specnest._random.stream import Draw
from specnest._random.words import Wide, WordEngine


class JaxWords(WordEngine):
    dtype = "uint32"

    def to_word(self, x: Any) -> Any:
        return x.astype(np.uint32)

    def multiply(self, a: Any, b: Any, c: Any = 0, d: Any = 0) -> Wide:
        if isinstance(b, int) and b == 1:
            high, low = _as_word(0), _as_word(a)
        else:
            high, low = _multiply_wide(_as_word(a), _as_word(b))
        for addend in (c, d):
            if not isinstance(addend, int) or addend:
                low = low + _as_word(addend)
                high = high + (low < _as_word(addend)).astype(np.uint32)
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
def _multiply_wide(a: Any, b: Any) -> Wide:
    return multiply_high(a, b), a * b


def _as_word(x: Any) -> Any:
    """JAX reads a Python int as signed, and so refuses the upper half of the words."""
    return np.uint32(x) if isinstance(x, int) else x


def as_words(xp: Backend, number: Any) -> Wide:
    high, low = xp.words.split(number)
    return _as_word(high), _as_word(low)


def trace(
    xp: Backend, draws: Sequence[Draw], outer: Dims, device: Any, key: Wide, start: Wide | None
) -> list[Any]:
    with xp.broadcasting():
        if is_split(device):
            return _sample_split(xp.words, draws, key, outer, start or (0, 0), device)
        return xp.words.sample(draws, key, outer, start or (0, 0), None)


def is_split(device: Any) -> bool:
    return isinstance(device, NamedSharding)


def _sample_split(
    words: WordEngine, draws: Sequence[Draw], key: Wide, outer: Dims, start: Any, sharding: Any
) -> list[Any]:
    """Each device works out where its shard lies in the stream, and makes it."""
    axes = tuple(sharding.spec)
    while axes and axes[-1] is None:
        axes = axes[:-1]
    # A shard is contiguous in the stream from the last split outer dim on.
    depth = max((dim + 1 for dim, axis in enumerate(axes[: len(outer)]) if axis), default=0)

    def place(dim: int, size: int) -> tuple[Any, int]:
        """Where this device's part of a dim begins, and its length."""
        if not axes[dim]:
            return 0, size
        length = size // _parts(sharding, axes[dim])
        return lax.axis_index(axes[dim]) * length, length

    def make(key: Wide, position: Wide, dim: int) -> list[Any]:
        """The shard from `dim` on. `position` counts slices of that dim since the stream began."""
        begin, length = place(dim, outer[dim])
        begin = words.to_word(jax.numpy.asarray(begin))
        if dim + 1 == depth:
            first = words.scale_wide(position, 1, begin)
            return words.sample(draws, key, (length, *outer[depth:]), first, None)

        def make_slice(index: Any) -> list[Any]:
            here = words.scale_wide(position, 1, index)
            return make(key, words.scale_wide(here, outer[dim + 1]), dim + 1)

        return jax.vmap(make_slice)(begin + np.arange(length, dtype=np.uint32))

    def on_each_device(key: Wide) -> list[Any]:
        arrays = make(key, start, 0) if depth else words.sample(draws, key, outer, start, None)
        for dim in range(len(outer), len(axes)):  # a split of the leaves' own dims
            arrays = [lax.dynamic_slice_in_dim(x, *place(dim, x.shape[dim]), dim) for x in arrays]
        return arrays

    return shard_map(on_each_device, sharding)(key)


def split_zeros(shape: Dims, dtype: Any, sharding: Any) -> Any:
    part = sharding.shard_shape(shape)
    return shard_map(lambda: jax.numpy.zeros(part, dtype), sharding)()


def _parts(sharding: Any, axis: str | tuple[str, ...] | None) -> int:
    """Into how many parts one entry of a partition spec splits its dim."""
    names = (axis,) if isinstance(axis, str) else axis or ()
    return math.prod(sharding.mesh.shape[name] for name in names)


def require_divisible(sharding: Any, shape: tuple[int, ...]) -> None:
    for dim, axis in enumerate(sharding.spec):
        if dim >= len(shape) or shape[dim] % _parts(sharding, axis):
            raise ValueError(f"shape {shape} cannot be split as {sharding.spec}")
