"""Read TF-Agents' spec files: the text form of TensorFlow's `StructuredValue` message."""

from typing import IO, Any

from specnest._io.pbtxt import messages
from specnest._io.pbtxt.schema import Message
from specnest._io.pbtxt.text import MAX_BYTES, parse
from specnest._io.place import Place
from specnest._specs.sparse import SparseSpec
from specnest._specs.spec import Spec


def load_pbtxt(place: Place) -> Any:
    """The plain nest of native specs in a file. It needs protobuf, but not TensorFlow."""
    with place.open() as file:
        return read_pbtxt(file, place.shown, _native_leaf)


def read_pbtxt(file: IO[bytes], name: str, read_leaf: messages.ReadLeaf) -> Any:
    """The nest in an open file. Every fault of its content is a `ValueError` that names it."""
    try:
        return messages.read_nest(parse(file.read(MAX_BYTES + 1)), read_leaf, messages.Padding())
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _native_leaf(value: Message, padding: messages.Padding) -> Spec | SparseSpec:
    if dense := messages.read_dense(value, padding):
        return Spec(_ranked(dense.shape), *dense[1:])
    family = messages.read_family(value)
    if family != "SPARSE_TENSOR_SPEC":
        raise ValueError(f"a {family.lower().replace('_', ' ')} has no native form")
    state = value.type_spec_value.type_state.tuple_value.values
    if [part.WhichOneof("kind") for part in state] != ["tensor_shape_value", "tensor_dtype_value"]:
        raise ValueError("a sparse spec must hold a shape and a dtype")
    shape = messages.read_shape(state[0].tensor_shape_value)
    return SparseSpec(_ranked(shape), messages.read_dtype(state[1].tensor_dtype_value))


def _ranked(shape: messages.Shape | None) -> messages.Shape:
    if shape is None:
        raise ValueError("a spec of unknown rank has no native form")
    return shape
