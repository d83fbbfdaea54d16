"""JAX's `ShapeDtypeStruct`, which is only read."""

from specnest._plan.registry import Reader
from specnest.interop._convert import read_array_spec

__all__: list[str] = []

READERS = {"ShapeDtypeStruct": Reader(read_array_spec)}
