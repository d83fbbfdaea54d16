"""JAX."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from specnest._backends.base import Backend, Dims
from specnest._backends.jax import sampling, versions
from specnest._base.bounds import Array, Packed
from specnest._base.dtypes import LIMITS, NUMPY, name_of
from specnest._base.errors import brief
from specnest._random import host
from specnest._random.plan import DrawPlan

_NARROWER = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": "complex64"}
_ODD_MULTIPLIER = np.uint32(0x9E3779B1)


class JaxBackend(Backend):
    name = "jax"
    np = jnp
    is_mutable = False

    def to_host(self, x: Any) -> Array:
        return np.asarray(x)

    def from_host(self, array: Array, device: Any) -> Any:
        array = np.array(array)  # JAX may keep the memory, which its owner could then change
        if not jax.config.jax_enable_x64:
            _require_32_bit_integers(array)
        return jax.device_put(array, None if sampling.is_split(device) else device)

    def dtype(self, x: Any) -> str:
        return name_of(x.dtype) if isinstance(x.dtype, np.dtype) else str(x.dtype)

    def broadcasting(self) -> Any:
        return jax.numpy_rank_promotion("allow")

    def bitcast(self, x: Any, dtype: str) -> Any:
        return lax.bitcast_convert_type(x, NUMPY[dtype])

    def copy(self, x: Any) -> Any:
        return x

    def take(self, table: Any, indices: Any) -> Any:
        return versions.take(table, indices)

    def complex(self, parts: Any) -> Any:
        return lax.complex(parts[..., 0], parts[..., 1])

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

    def is_traced(self, x: Any) -> bool:
        return isinstance(x if isinstance(x, jax.Array) else x.data, jax.core.Tracer)

    def on_host(self, x: Any) -> bool:
        if self.is_traced(x):
            return False
        return [device.platform for device in x.devices()] == ["cpu"]

    def stored_values(self, x: Any) -> Any:
        return None if isinstance(x, jax.Array) else x.data

    def tracing(self) -> bool:
        return versions.is_tracing()

    def parse_device(self, device: Any) -> Any:
        if isinstance(device, str):
            platform, _, index = device.partition(":")
            try:
                return jax.local_devices(backend=platform)[int(index or 0)]
            except (IndexError, RuntimeError, ValueError):
                raise ValueError(f"JAX has no device {brief(device)}") from None
        if device is None or isinstance(device, jax.Device | jax.sharding.Sharding):
            return device
        raise TypeError(f"device must be a JAX device or sharding, got {brief(device)}")

    def holds_every_dtype(self, device: Any) -> bool:
        return bool(jax.config.jax_enable_x64)

    def stored_dtype(self, dtype: str, device: Any) -> str:
        return _NARROWER.get(dtype, dtype)

    def require_placeable(self, shape: Dims, device: Any) -> None:
        if sampling.is_split(device):
            sampling.require_divisible(device, shape)

    def index_dtype(self) -> str:
        return "int64" if jax.config.jax_enable_x64 else "int32"

    def sizes_in(self, x: Any) -> list[Any]:
        if self.is_traced(x):
            raise TypeError("JAX needs outer_dims before it traces: pass ints, not a traced array")
        return super().sizes_in(x)

    def fresh_seed(self, device: Any) -> Any:
        raise ValueError("the jax backend needs a seed: pass an int or a JAX key")

    def seed_data(self, seed: Any) -> Any:
        if jnp.issubdtype(seed.dtype, jax.dtypes.prng_key):
            data = jax.random.key_data(seed)
            if seed.ndim:  # several keys are no seed
                return data
            return _as_two_words(data)
        return _as_two_words(seed) if seed.shape == (4,) and seed.dtype == np.uint32 else seed

    def draw(self, plan: DrawPlan, key: Any, outer: Dims, start: Any, device: Any) -> list[Any]:
        if isinstance(key, int) and isinstance(start, int) and self._is_eager_cpu(device):
            return jax.device_put(host.sample(plan, key % 2**64, outer, start), device)
        # A start of 0 is worth a program of its own, which needs no run-time offsets.
        first = None if isinstance(start, int) and not start else sampling.as_words(self, start)
        which = ("jax", outer, device)
        program = plan.cache.get(which) or plan.cache.keep(
            which, jax.jit(functools.partial(sampling.trace, self, plan.draws, outer, device))
        )
        arrays = program(sampling.as_words(self, key), first)
        is_in_place = device is None or sampling.is_split(device)
        return arrays if is_in_place else jax.device_put(arrays, device)

    def _is_eager_cpu(self, device: Any) -> bool:
        if self.tracing() or isinstance(device, jax.sharding.Sharding):
            return False
        return bool((device.platform if device else jax.default_backend()) == "cpu")

    def zeros(self, dtypes: Sequence[str], shapes: Sequence[Dims], outer: Dims, device: Any) -> Any:
        def make(shape: Dims, dtype: str) -> Any:
            if device is None or not self.tracing():
                return jnp.zeros(shape, NUMPY[dtype], device=device)
            # While tracing, `jnp.zeros` would drop its device.
            if sampling.is_split(device):
                return sampling.split_zeros(shape, NUMPY[dtype], device)
            return jax.device_put(jnp.zeros(shape, NUMPY[dtype]), device)

        return [make(outer + shape, dtype) for dtype, shape in zip(dtypes, shapes, strict=True)]

    def move(self, x: Any, device: Any) -> Any:
        return x if device is None else jax.device_put(x, device)

    def constant(self, packed: Packed, device: Any) -> Any:
        return jnp.asarray(packed.unpack())

    def sparse(self, indices: Any, values: Any, shape: tuple[int, ...]) -> Any:
        from jax.experimental.sparse import BCOO

        return BCOO((values, indices), shape=shape, indices_sorted=True, unique_indices=True)


def _require_32_bit_integers(array: Array) -> None:
    """JAX would wrap them without a word."""
    if array.size and array.dtype.kind in "iu" and array.itemsize == 8:
        least, greatest = LIMITS[_NARROWER[array.dtype.name]]
        if int(array.min()) < least or int(array.max()) > greatest:
            raise ValueError(
                "its values do not fit 32 bits. JAX holds 64 bits only with jax_enable_x64"
            )


def _as_two_words(key: Any) -> Any:
    """A key of any generator. Equal pairs, as an `rbg` key has, give that pair."""
    pairs = jnp.pad(key, (len(key) % 2, 0)).reshape(-1, 2) if len(key) != 2 else [key]
    return functools.reduce(lambda a, b: a ^ (a ^ b) * _ODD_MULTIPLIER, pairs)


BACKEND = JaxBackend(sampling.JaxWords)
