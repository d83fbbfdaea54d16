"""The private names of TensorFlow that we use."""

import sys
from typing import TypeVar

T = TypeVar("T")

# Modules without a public name. Each is imported on first use, by the one feature that needs it.
BOUNDED_SPEC_MODULE = "tensorflow.python.framework.tensor_spec"
NEST_MODULE = "tensorflow.python.util.nest"
SPEC_CODER_MODULE = "tensorflow.python.saved_model.nested_structure_coder"
SPEC_MESSAGES_MODULE = "tensorflow.core.protobuf.struct_pb2"


def do_not_convert(function: T) -> T:
    """The mark of `tf.autograph.experimental.do_not_convert`, without its import or its wrapper."""
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function


def is_compiling_with_xla() -> bool:
    """Only for a clearer error, so it is false where TensorFlow does not say."""
    internal = getattr(sys.modules["tensorflow"], "__internal__", None)
    get_context = getattr(internal, "get_enclosing_xla_context", None)
    return get_context is not None and get_context() is not None
