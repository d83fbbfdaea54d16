"""The names that cases are written with. It runs in both environments."""

import collections
import os
import pickle
import tempfile

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.tensor_spec import BoundedTensorSpec as BT

OD = collections.OrderedDict
TS, SS, RS = tf.TensorSpec, tf.SparseTensorSpec, tf.RaggedTensorSpec
Pair = collections.namedtuple("Pair", "a b")
Twin = collections.namedtuple("Pair", "a b")
Other = collections.namedtuple("Other", "a b")
inf = float("inf")


class Form:
    """A random result, of which only structure, dtypes and shapes are compared."""

    def __init__(self, value):
        self.value = value


def arr(*shape, dtype="float32"):
    return np.arange(int(np.prod(shape))).reshape(shape).astype(dtype)


def ten(*shape, dtype="float32"):
    return tf.constant(arr(*shape, dtype=dtype))


def hide(value, static):
    """A tensor of which a graph knows only the `static` shape."""
    return tf.compat.v1.placeholder_with_default(value, static)


def dyn(*shape):
    return hide(ten(*shape), [None] * len(shape))


def rows(*shape):
    return hide(ten(*shape), [None, *shape[1:]])


def rankless(*shape):
    return hide(ten(*shape), None)


def sparse(*shape, hidden=False):
    dense = arr(*shape) % 3
    size = tf.constant(shape, tf.int64)
    return tf.SparseTensor(
        np.argwhere(dense), dense[dense != 0], hide(size, [len(shape)]) if hidden else size
    )


def ragged(*shape):
    return tf.RaggedTensor.from_tensor(ten(*shape), ragged_rank=len(shape) - 1)


def wrap(nest):
    """The nest as an attribute of a `tf.Module` holds it."""
    module = tf.Module()
    module.nest = nest
    return module.nest


def rng():
    return np.random.RandomState(0)


def repickled(value):
    return pickle.loads(pickle.dumps(value))


def packed(message):
    from google.protobuf import any_pb2

    box = any_pb2.Any()
    box.Pack(message)
    return box


def scratch(text=None):
    path = os.path.join(tempfile.mkdtemp(dir="."), "spec.pbtxt")
    if text is not None:
        with open(path, "w") as file:
            file.write(text)
    return path


def written(write, spec):
    """The text of the file that `write` makes."""
    write(path := scratch(), spec)
    with open(path) as file:
        return file.read()


__all__ = ["BT", *[name for name in dir() if not name.startswith("_")]]
