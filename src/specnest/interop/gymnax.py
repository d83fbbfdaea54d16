"""gymnax's spaces, which are only read."""

import functools

import jax
from gymnax.environments import spaces

from specnest._plan.registry import Reader
from specnest._specs.spec import Spec
from specnest.interop._convert import refuse

__all__: list[str] = []

# A space may say int64 or float64 while JAX gives 32 bits, as it does by default.
_dtype_in_jax = jax.dtypes.canonicalize_dtype


def _read_box(space: spaces.Box) -> Spec:
    return Spec(space.shape, _dtype_in_jax(space.dtype), space.low, space.high)


def _read_discrete(space: spaces.Discrete) -> Spec:
    return Spec((), _dtype_in_jax(space.dtype), 0, int(space.n) - 1)


READERS = {
    "Box": Reader(_read_box, "jax"),
    "Dict": Reader(lambda space: dict(space.spaces), "jax"),
    "Discrete": Reader(_read_discrete, "jax"),
    "Tuple": Reader(lambda space: tuple(space.spaces), "jax"),
    "Space": Reader(functools.partial(refuse, "gymnax")),
}
