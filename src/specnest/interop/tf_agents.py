"""The array specs of TF-Agents and of our drop-in. Its tensor specs are TensorFlow's."""

from specnest._plan.registry import Reader
from specnest.interop._convert import read_array_spec

__all__: list[str] = []

READERS = {"ArraySpec": Reader(read_array_spec)}
