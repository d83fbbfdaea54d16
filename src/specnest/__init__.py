"""Nested tensor specs for NumPy, PyTorch, JAX and TensorFlow.

`__init__.pyi` lists the public names. Each is imported on first use, to keep this import quick.
"""

import importlib as _importlib
import os as _os

from specnest import _moved, _specs  # noqa: F401

__version__ = "0.2.0"

with open(_os.path.join(__path__[0], "__init__.pyi"), encoding="utf-8") as _stub:
    _HOMES = {words[3]: words[1] for words in map(str.split, _stub) if words[:1] == ["from"]}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'specnest' has no attribute {name!r}")
    globals()[name] = getattr(_importlib.import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
