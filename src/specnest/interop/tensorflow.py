"""Specs as TensorFlow specs."""

from typing import Any

import tensorflow as tf

# TensorFlow has no public name for it, though SavedModels and TF-Agents both use it.
from tensorflow.python.framework.tensor import BoundedTensorSpec

from specnest._core.record import Record
from specnest._core.tracing import skip_autograph
from specnest.interop._convert import convert

__all__ = ["to_tensorflow"]


@skip_autograph
def to_tensorflow(spec: Any) -> Any:
    """The same nest with TensorFlow's specs at its leaves, fit for an `input_signature`.

    A leaf with a bound is a `BoundedTensorSpec`, a subclass of `tf.TensorSpec`. A named dim
    becomes `None`.

    Example:
        >>> from specnest.interop.tensorflow import to_tensorflow
        >>> to_tensorflow({"ids": sn.Spec(("T",), "int32")})
        {'ids': TensorSpec(shape=(None,), dtype=tf.int32, name=None)}
    """
    return convert(spec, _leaf)


def _leaf(record: Record) -> Any:
    shape = [dim if isinstance(dim, int) else None for dim in record.shape]
    dtype = tf.as_dtype(record.dtype)
    if record.is_sparse:
        return tf.SparseTensorSpec(shape, dtype)
    if record.has_bounds:
        return BoundedTensorSpec(shape, dtype, *record.bounds, record.name)
    return tf.TensorSpec(shape, dtype, record.name)
