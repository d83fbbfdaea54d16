"""Read TF-Agents' spec files: the text form of TensorFlow's `StructuredValue` message."""

import re
import textwrap
from collections.abc import Iterator
from typing import IO, Any

from specnest._io.pbtxt import messages
from specnest._io.pbtxt.schema import Message, structured_value
from specnest._io.place import Place
from specnest._specs.sparse import SparseSpec
from specnest._specs.spec import Spec

_MAX_BYTES = 16 * 2**20


def load_pbtxt(place: Place) -> Any:
    """The plain nest of native specs in a file. It needs protobuf, but not TensorFlow."""
    with place.open() as file:
        return read_pbtxt(file, place.shown, _native_leaf)


def read_pbtxt(file: IO[bytes], name: str, read_leaf: messages.ReadLeaf) -> Any:
    """The nest in an open file. Every fault of its content is a `ValueError` that names it."""
    try:
        return messages.read_nest(_parse(file.read(_MAX_BYTES + 1)), read_leaf, messages.Padding())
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


def _parse(data: bytes) -> Message:
    """A `StructuredValue`, or a `ValueError` that names the line."""
    try:
        from google.protobuf import text_format
    except ImportError as error:  # `require` would say to install "google"
        raise ImportError(
            "reading a .pbtxt file needs the package protobuf: pip install protobuf "
            "(it is the extra specnest[pbtxt])"
        ) from error
    if len(data) > _MAX_BYTES:
        raise ValueError(f"the file is larger than the limit of {_MAX_BYTES // 2**20} MiB")
    try:
        lines = re.split(r"\r\n?|\n", data.decode("utf-8-sig").rstrip())
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line}: not UTF-8 text") from None

    reached = 0  # not all of the parser's errors carry a line

    def counted() -> Iterator[str]:
        nonlocal reached
        for line in lines:
            reached += 1
            # The same byte in octal: the parser is quadratic in a run of backslashes.
            yield line.replace("\\\\", "\\134")

    try:
        message = text_format.ParseLines(counted(), structured_value()())
    except RecursionError:
        raise ValueError(f"line {reached}: {messages.TOO_DEEP}") from None
    # An unknown escape is a warning, which a filter may turn into an error.
    except (text_format.ParseError, ValueError, DeprecationWarning) as error:
        line = getattr(error, "GetLine", lambda: None)() or reached
        raise ValueError(f"line {line}: not a complete spec file: {_cause(error)}") from None
    if message.WhichOneof("kind") is None:
        raise ValueError(f"line {reached}: the file ends without holding a spec")
    return message


def _cause(error: Exception) -> str:
    """The parser's words, without their position or a quoted line of any length."""
    text = re.sub(r"^\d+:\d+ : ", "", str(error))
    return textwrap.shorten(text if len(text) < 160 else f"{text[:60]}...{text[-90:]}", 160)
