"""Sample across a mesh. Each device works out where its shard lies in the stream, and makes it."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import NamedSharding

from specnest._backends.base import Backend, Dims
from specnest._backends.jax.versions import shard_map
from specnest._random import words
from specnest._random.stream import Draw


def is_split(device: Any) -> bool:
    return isinstance(device, NamedSharding)


def sample(
    xp: Backend, draws: Sequence[Draw], key: words.Wide, outer: Dims, start: Any, sharding: Any
) -> list[Any]:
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

    def make(key: words.Wide, position: words.Wide, dim: int) -> list[Any]:
        """The shard from `dim` on. `position` counts slices of that dim since the stream began."""
        begin, length = place(dim, outer[dim])
        begin = xp.to_word(jax.numpy.asarray(begin))
        if dim + 1 == depth:
            first = words.scale_wide(xp, position, 1, begin)
            return words.sample(xp, draws, key, (length, *outer[depth:]), first, None)

        def make_slice(index: Any) -> list[Any]:
            here = words.scale_wide(xp, position, 1, index)
            return make(key, words.scale_wide(xp, here, outer[dim + 1]), dim + 1)

        return jax.vmap(make_slice)(begin + np.arange(length, dtype=np.uint32))

    def on_each_device(key: words.Wide) -> list[Any]:
        arrays = make(key, start, 0) if depth else words.sample(xp, draws, key, outer, start, None)
        for dim in range(len(outer), len(axes)):  # a split of the leaves' own dims
            arrays = [lax.dynamic_slice_in_dim(x, *place(dim, x.shape[dim]), dim) for x in arrays]
        return arrays

    return shard_map(on_each_device, sharding)(key)


def zeros(shape: Dims, dtype: Any, sharding: Any) -> Any:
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
