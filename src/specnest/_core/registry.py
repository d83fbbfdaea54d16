"""The table of other libraries' classes of spec."""

import functools
import importlib
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from specnest._core.tracing import precomputed

# A library is known by its package and the name of its base class, so nothing is imported to look
# for it. Its file in `interop` has READERS, which maps the names of its classes to a `Reader`.
_LIBRARIES = {
    ("dm_env", "Array"): "dm_env",
    ("gymnasium", "Space"): "gymnasium",
    ("jax", "ShapeDtypeStruct"): "jax",
    ("specnest", "ArraySpec"): "tf_agents",
    ("tensorflow", "TypeSpec"): "tensorflow",
    ("tf_agents", "ArraySpec"): "tf_agents",
    ("torchrl", "TensorSpec"): "torchrl",
}


class Reader(NamedTuple):
    """How to read one class of foreign specs."""

    # Gives a spec, or a container whose children may still be foreign.
    read: Callable[[Any], object]
    # The framework that such a spec implies.
    backend: str | None = None

    def fingerprint(self, obj: object) -> Hashable | None:
        """Equal only for objects that read alike. `None` if there is no cheap way to tell."""
        return None


@precomputed
def library_of(cls: type) -> Reader | None:
    """The reader for objects of this class, if they are foreign specs."""
    return _find_reader(cls)


@functools.lru_cache(maxsize=1024)
def _find_reader(cls: type) -> Reader | None:
    # The package counts as well as the name: a user's space may be called Box and be none.
    names = [(base.__module__.partition(".")[0], base.__name__) for base in cls.__mro__]
    files = {name[0]: _LIBRARIES[name] for name in names if name in _LIBRARIES}
    for package, name in names:
        if package in files:
            readers = importlib.import_module(f"specnest.interop.{files[package]}").READERS
            if name in readers:
                return readers[name]
    return None
