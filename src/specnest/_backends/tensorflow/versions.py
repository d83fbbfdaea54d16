"""The private names of TensorFlow that the backend uses."""

import tensorflow as tf


def is_compiling_with_xla() -> bool:
    """Only for a clearer error, so it is false where TensorFlow does not say."""
    get_context = getattr(tf.__internal__, "get_enclosing_xla_context", None)
    return get_context is not None and get_context() is not None
