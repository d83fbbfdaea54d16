"""Read `seed=` and `start=`. Each becomes an int, or stays a tensor if reading it would not do."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from specnest._backends import Backend, active_trace, backend_of_array, backend_of_array_or_scalar
from specnest._backends.base import Dims
from specnest._base.dims import is_static, parse_size
from specnest._base.dtypes import INTEGERS
from specnest._base.errors import brief
from specnest._base.tracing import compiling, refuse
from specnest._ops.arguments import is_torch_generator
from specnest._random.plan import DrawPlan
from specnest._random.stream import key_of


def parse_seed(xp: Backend, seed: Any, device: Any, backend_was_chosen: bool) -> Any:
    if seed is None or _is_generator(seed):
        if not backend_was_chosen and (tracer := active_trace()):
            refuse(
                f"a NumPy sample would be frozen into the {tracer} trace: pass backend={tracer!r}"
            )
        if seed is not None and xp.tracing():
            refuse("a generator would be frozen into the trace: pass a tensor as seed")
        seed = xp.fresh_seed(device) if seed is None else _advance(seed)
    if isinstance(seed, int) and not isinstance(seed, bool):
        return seed
    if (owner := backend_of_array(seed)) is None:
        raise TypeError(
            f"seed must be an int, an integer tensor, a JAX key, a generator or None; "
            f"got {brief(seed)}"
        )
    data = owner.seed_data(seed)
    if owner.dtype(data) not in INTEGERS:
        raise TypeError(f"seed must hold integers, got {owner.dtype(data)}")
    if owner.shape(data) not in ((), (2,)):
        raise ValueError(f"seed must be one integer or two words, got shape {owner.shape(data)}")
    if owner is xp and not owner.on_host(data):
        return data
    return read_key(data)


def read_key(seed: Any) -> int:
    """The key as an int, even if that waits for a device."""
    return seed if isinstance(seed, int) else key_of(_read(seed, "seed"))


def _read(tensor: Any, what: str) -> Any:
    owner = backend_of_array_or_scalar(tensor)
    assert owner is not None
    if owner.is_traced(tensor):
        raise TypeError(f"a {what} traced by {owner.name} needs backend={owner.name!r}")
    return owner.to_host(tensor).tolist()


def _is_generator(seed: Any) -> bool:
    if backend_of_array_or_scalar(seed):
        return False
    return is_torch_generator(seed) or isinstance(seed, np.random.Generator | np.random.RandomState)


def _advance(generator: Any) -> int:
    if is_torch_generator(generator):
        torch = sys.modules["torch"]
        words = torch.randint(2**32, (2,), generator=generator, device=generator.device)
        return key_of(words.tolist())
    return int.from_bytes(generator.bytes(8), "little")


def parse_start(xp: Backend, start: Any, outer: Dims, plans: Sequence[DrawPlan]) -> Any:
    if (owner := backend_of_array(start)) is not None:
        if owner.dtype(start) not in INTEGERS or owner.shape(start) != ():
            raise TypeError(f"start must be one integer, got {brief(start)}")
        if owner is not xp or not owner.is_traced(start):
            start = parse_size(_read(start, "start"), "start")
    elif not (compiling() and type(start) is int):
        start = parse_size(start, "start")
    if not outer and not (isinstance(start, int) and start == 0):
        raise ValueError("start counts rows of the first outer dim, so it needs outer_dims")
    if not compiling() and is_static((start, *outer)) and start:
        for plan in plans:
            plan.require_room(outer, start)
    return start
