"""Other packages: their oldest versions, their private modules, and importing optional ones."""

import importlib
import re
from typing import Any

FLOORS = {"torch": "2.6", "jax": "0.4.38", "tensorflow": "2.15"}

# TensorFlow's modules without a public name. Each is imported by the one feature that needs it.
BOUNDED_SPEC_MODULE = "tensorflow.python.framework.tensor_spec"
NEST_MODULE = "tensorflow.python.util.nest"
SPEC_CODER_MODULE = "tensorflow.python.saved_model.nested_structure_coder"
SPEC_MESSAGES_MODULE = "tensorflow.core.protobuf.struct_pb2"

# What pip calls a module, where that differs.
_PACKAGES = {"PIL": "pillow", "google_crc32c": "google-crc32c", "yaml": "pyyaml"}


def parse_version(text: str) -> tuple[int, ...]:
    """The leading numbers: `(2, 7, 0)` for `"2.7.0a0+git1234"`."""
    return tuple(int(number) for number in re.findall(r"\d+", text)[:3])


def require_version(package: str, installed: str, floor: str, user: str) -> None:
    if parse_version(installed) < parse_version(floor):
        raise ImportError(f"{user} needs {package} {floor} or later, but {installed} is installed")


class MissingPackage(ImportError):
    """Unlike any other error while reading, it is no fault of the data."""


def require(module: str, extra: str) -> Any:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        package = _PACKAGES.get(package, package)
        raise MissingPackage(
            f"this needs the package {package}: pip install {package} (it is the extra {extra!r})"
        ) from error
