"""Specs as `StructuredValue` messages, and as text files of those."""

import functools
import os
from typing import Any

from specnest._base.atomic import FilePath, write_atomically
from specnest._base.errors import brief
from specnest._base.tracing import skip_autograph
from specnest._base.versions import SPEC_CODER_MODULE, SPEC_MESSAGES_MODULE
from specnest._io.pbtxt import messages, read_pbtxt
from specnest._io.pbtxt.schema import Message
from specnest.compat.tf_agents._leaves import wrong_leaf
from specnest.compat.tf_agents._tensorflow import load, tf
from specnest.compat.tf_agents._types import TensorSpec
from specnest.compat.tf_agents.specs._conversion import dense_spec, from_spec


@skip_autograph
def to_proto(spec: Any) -> Message:
    """A nest of specs as TensorFlow's `StructuredValue` message.

    Example:
        >>> from specnest.compat.tf_agents.specs import tensor_spec
        >>> tensor_spec.to_proto([tensor_spec.TensorSpec([2])]).WhichOneof("kind")
        'list_value'
    """
    return load(SPEC_CODER_MODULE).encode_structure(from_spec(spec))


@skip_autograph
def from_proto(spec_proto: Message) -> Any:
    """The nest of tensor specs in a `StructuredValue`.

    Example:
        >>> from specnest.compat.tf_agents.specs import tensor_spec
        >>> tensor_spec.from_proto(tensor_spec.to_proto([tensor_spec.TensorSpec([2])]))
        [TensorSpec(shape=(2,), dtype=tf.float32, name=None)]
    """
    if not isinstance(spec_proto, load(SPEC_MESSAGES_MODULE).StructuredValue):
        raise wrong_leaf("a StructuredValue message", spec_proto)
    return messages.read_nest(spec_proto, _read_leaf, messages.Padding())


@skip_autograph
def from_packed_proto(spec_packed_proto: Message) -> Any:
    """The nest of tensor specs in an `Any` message that holds a `StructuredValue`.

    Example:
        >>> from google.protobuf import any_pb2
        >>> from specnest.compat.tf_agents.specs import tensor_spec
        >>> packed = any_pb2.Any()
        >>> packed.Pack(tensor_spec.to_proto(tensor_spec.TensorSpec([2])))
        >>> tensor_spec.from_packed_proto(packed)
        TensorSpec(shape=(2,), dtype=tf.float32, name=None)
    """
    message = load(SPEC_MESSAGES_MODULE).StructuredValue()
    if not (hasattr(spec_packed_proto, "Unpack") and spec_packed_proto.Unpack(message)):
        raise wrong_leaf("an Any message that holds a StructuredValue", spec_packed_proto)
    return from_proto(message)


@skip_autograph
def to_pbtxt_file(output_path: FilePath, spec: Any) -> None:
    """Write a nest of specs, making folders as needed. A local file is replaced atomically.

    Example:
        >>> import tempfile
        >>> from specnest.compat.tf_agents.specs import tensor_spec
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     tensor_spec.to_pbtxt_file(f"{folder}/spec.pbtxt", [tensor_spec.TensorSpec([2])])
        ...     open(f"{folder}/spec.pbtxt").readline()
        'list_value {\\n'
    """
    path = os.fsdecode(output_path)
    text = load("google.protobuf.text_format").MessageToString(to_proto(spec), as_utf8=False)
    if folder := os.path.dirname(path):
        tf.io.gfile.makedirs(folder)
    if "://" in path:
        with tf.io.gfile.GFile(path, "wb") as file:
            file.write(text.encode())
    else:
        write_atomically(path, text.encode())


@skip_autograph
def from_pbtxt_file(spec_path: FilePath) -> Any:
    """The nest of tensor specs in a file. A fault in it is a `ValueError` and a `ParseError`.

    Example:
        >>> import tempfile
        >>> from specnest.compat.tf_agents.specs import tensor_spec
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     tensor_spec.to_pbtxt_file(f"{folder}/spec.pbtxt", [tensor_spec.TensorSpec([2])])
        ...     tensor_spec.from_pbtxt_file(f"{folder}/spec.pbtxt")
        [TensorSpec(shape=(2,), dtype=tf.float32, name=None)]
    """
    path = os.fsdecode(spec_path)
    with tf.io.gfile.GFile(path, "rb") as file:
        try:
            return read_pbtxt(file, path, _read_leaf)
        except ValueError as error:
            raise _file_error()(str(error)) from None


@functools.cache
def _file_error() -> type[Exception]:
    parse_error = load("google.protobuf.text_format").ParseError
    return type("SpecFileError", (parse_error, ValueError), {"__module__": __name__})


def _read_leaf(value: Message, padding: messages.Padding) -> TensorSpec:
    if dense := messages.read_dense(value, padding):
        return dense_spec(*dense)
    coder = load(SPEC_CODER_MODULE)
    try:
        message = load(SPEC_MESSAGES_MODULE).StructuredValue.FromString(value.SerializeToString())
        if message.HasField("type_spec_value"):
            # It may hold dense specs, whose bounds TensorFlow would expand to any size.
            state = message.type_spec_value.type_state
            state.CopyFrom(coder.encode_structure(messages.read_nest(state, _read_leaf, padding)))
        return coder.decode_proto(message)
    except Exception as error:  # each class of spec fails in its own way
        raise ValueError(f"TensorFlow cannot read this spec: {brief(str(error))}") from None
