"""TensorFlow, imported on first use so that the array functions work without it."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from specnest._base.versions import BOUNDED_SPEC_MODULE


def load(module: str = "tensorflow") -> ModuleType:
    try:
        return sys.modules.get(module) or importlib.import_module(module)
    except ImportError as error:
        if "tensorflow" in module and sys.modules.get("tensorflow"):
            raise ImportError(f"this needs {module}, which this TensorFlow lacks") from error
        raise ImportError(
            "this part of the drop-in needs the package tensorflow: pip install tensorflow "
            "(it is the extra specnest[tensorflow])"
        ) from error


def passing_on(source: str, *names: str) -> Callable[[str], Any]:
    """A module's `__getattr__` that offers these names of a TensorFlow module."""

    def find(name: str) -> Any:
        if name not in names:
            raise AttributeError(name)
        return getattr(load(source), name)

    return find


def is_tensor(x: object) -> bool:
    return sys.modules.get("tensorflow") is not None and bool(tf.is_tensor(x))


class _Lazy:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # introspection must not import it
            raise AttributeError(name)
        return getattr(load(), name)


tf: Any = _Lazy()
spec_classes = passing_on(BOUNDED_SPEC_MODULE, "TensorSpec", "BoundedTensorSpec")
