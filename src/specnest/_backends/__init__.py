"""Find the backend for a name, an array or a device. No framework is imported until it is used."""

import importlib
import sys
from typing import Any

import numpy as np

from specnest._backends.base import Backend, BackendName
from specnest._backends.numpy import BACKEND as NUMPY_BACKEND
from specnest._base.dtypes import is_masked
from specnest._base.errors import brief
from specnest._base.tracing import compiling
from specnest._base.versions import FLOORS, require_version
from specnest._native import array_types

__all__ = [
    "NUMPY_BACKEND",
    "Backend",
    "BackendName",
    "active_trace",
    "backend_named",
    "backend_of_array",
    "backend_of_array_or_scalar",
    "for_device",
]

# A module, its classes of array, and their backend.
_ARRAY_CLASSES = (
    ("torch", ("Tensor",), "torch"),
    ("jax", ("Array",), "jax"),
    ("jax.experimental.sparse", ("JAXSparse",), "jax"),
    ("tensorflow", ("Tensor", "Variable", "SparseTensor"), "tensorflow"),
    ("scipy.sparse", ("sparray", "spmatrix"), "numpy"),
)
_FRAMEWORKS = tuple(FLOORS)
_loaded: dict[str, Backend] = {"numpy": NUMPY_BACKEND}
_PYTHON_TYPES = (int, float, complex, str, bytes)
_HOST_TYPES = (np.ndarray, np.generic, *_PYTHON_TYPES)


def backend_named(name: str) -> Backend:
    if compiling() and name == "torch":  # Dynamo follows an import statement, but not importlib
        from specnest._backends.torch import BACKEND

        return BACKEND
    if isinstance(name, str) and name in _loaded:
        return _loaded[name]
    if name not in _FRAMEWORKS:
        known = ", ".join(map(repr, ("numpy", *_FRAMEWORKS)))
        raise ValueError(f"backend must be one of {known}; got {brief(name)}")
    try:
        framework = importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"backend={name!r} needs the package {name}: pip install {name} "
            f"(it is the extra specnest[{name}])"
        ) from error
    require_version(name, framework.__version__, FLOORS[name], f"specnest's {name} backend")
    _loaded[name] = importlib.import_module(f"{__name__}.{name}").BACKEND
    return _loaded[name]


def backend_of_array_or_scalar(x: Any) -> Backend | None:
    """The backend whose array or scalar this is, if any."""
    if compiling():
        if isinstance(x, sys.modules["torch"].Tensor):
            return backend_named("torch")
        return NUMPY_BACKEND if isinstance(x, _HOST_TYPES) else None
    backend: Backend | None = array_types.get(type(x))
    if backend is None and (name := _framework_of(x)):
        backend = array_types[type(x)] = backend_named(name)
    return backend


def backend_of_array(x: Any) -> Backend | None:
    """As `backend_of_array_or_scalar`, but `None` for Python's own scalars, which have no dtype."""
    is_python = isinstance(x, _PYTHON_TYPES) and not isinstance(x, np.generic)
    return None if is_python else backend_of_array_or_scalar(x)


def _framework_of(x: Any) -> str | None:
    if isinstance(x, _HOST_TYPES):
        return None if is_masked(x) else "numpy"
    for module, classes, name in _ARRAY_CLASSES:
        if any(isinstance(x, getattr(sys.modules.get(module), cls, ())) for cls in classes):
            return name
    return None


def for_device(device: Any) -> Backend:
    """The backend whose way of naming a device this is."""
    package = type(device).__module__.partition(".")[0]
    if package in ("jax", "jaxlib"):
        return backend_named("jax")
    if package == "tensorflow" or (isinstance(device, str) and device[:1] in "/CGT"):
        return backend_named("tensorflow")
    if package == "torch" or isinstance(device, str | int):
        return backend_named("torch")
    raise TypeError(f"device must be a framework's device or its name, got {brief(device)}")


def active_trace() -> str | None:
    """The framework that is tracing this call, if any."""
    if compiling():
        return "torch"
    for name in _FRAMEWORKS:
        try:
            if sys.modules.get(name) and backend_named(name).tracing():
                return name
        except Exception:  # a framework that we cannot use must not stop a NumPy call
            continue
    return None
