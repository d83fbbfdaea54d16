"""Load the optional C extensions. Everything has the same result without them."""

import importlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

# Best first. One that the CPU lacks gives way to the next; loops/cpu.h does the choosing.
KERNELS = ("avx512", "avx2", "neon", "portable", "numpy")

requested = os.environ.get("SPECNEST_KERNEL", "").lower() or KERNELS[0]
if requested not in KERNELS:
    raise ValueError(f"SPECNEST_KERNEL must be one of {', '.join(KERNELS)}; got {requested!r}")


def load(module: str) -> Any:
    """The extension, or `None` if it was not built or is switched off."""
    if requested == "numpy":
        return None
    try:
        extension = importlib.import_module(module)
    except ModuleNotFoundError:
        return None
    extension.use_instruction_set(requested)
    return extension


# Shortcuts for plain containers of NumPy arrays. They decline whatever else they meet.
native = load("specnest._native._loops")

# Each class of array met so far, with its backend. The loops take these for leaves.
array_types: dict[type, Any] = {}


class TensorClass(NamedTuple):
    """What loops/tensors.h must know of PyTorch to read its tensors."""

    cls: type
    numpy_dtypes: dict[Any, Any]
    dense_layout: Any
    backend: Any
    exchange: Any  # DLPack's table of C functions, where PyTorch has one


# The PyTorch backend sets this when it is loaded.
tensor_class: TensorClass | None = None


def with_default_floats(function: Callable[..., T], *args: Any) -> T:
    """`function(*args)`, safe from a thread that flushes subnormals, as TensorFlow's threads do."""
    return native.with_default_floats(function, *args) if native else function(*args)
