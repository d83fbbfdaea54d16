"""What differs between versions of JAX."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import jax


def is_tracing() -> bool:
    return _trace_detector()()


@functools.cache
def _trace_detector() -> Callable[[], bool]:
    import jax.extend.core

    name = "get_opaque_trace_state"  # it moved in 0.10
    get_state = getattr(jax.extend.core, name, None) or getattr(jax.core, name, None)
    if get_state is None or not hasattr(jax.core, "eval_context"):
        return lambda: isinstance(jax.numpy.add(0, 0), jax.core.Tracer)  # right, but slow
    with jax.core.eval_context():
        at_rest = get_state("flax")
    return lambda: bool(get_state("flax") != at_rest)


def multiply_high(a: Any, b: Any) -> Any:
    """The high word of the product of two uint32. Call it under `jax.jit`.

    `lax.mulhi` does not compile for more than one device.
    """
    if hasattr(jax, "enable_x64"):  # before 0.8, 64-bit mode cannot be on for part of a program
        with jax.enable_x64(True):
            return (a.astype("uint64") * b.astype("uint64") >> 32).astype("uint32")
    a_high, a_low, b_high, b_low = a >> 16, a & 0xFFFF, b >> 16, b & 0xFFFF
    middle = a_high * b_low + (a_low * b_low >> 16)
    carry = a_low * b_high + (middle & 0xFFFF) >> 16
    return a_high * b_high + (middle >> 16) + carry


def shard_map(function: Callable[..., Any], sharding: Any) -> Callable[..., Any]:
    """`function` on each device: all get the whole input, and each makes its part of the output."""
    layout = {
        "mesh": sharding.mesh,
        "in_specs": jax.sharding.PartitionSpec(),
        "out_specs": sharding.spec,
    }
    if hasattr(jax, "shard_map"):  # from 0.6.1
        return jax.shard_map(function, **layout, check_vma=False)
    experimental = importlib.import_module("jax.experimental.shard_map")
    return experimental.shard_map(function, **layout, check_rep=False)


def take(table: Any, indices: Any) -> Any:
    """`table[indices]`. A mesh with explicit axes, which came in 0.5, must be told its sharding."""
    sharding = jax.typeof(indices).sharding if hasattr(jax, "typeof") else None
    if sharding is None or not any(sharding.spec):
        return table[indices]
    return table.at[indices].get(out_sharding=sharding)
