"""TensorFlow's specs, in both directions."""

import functools
import importlib
from typing import Any, NoReturn

import tensorflow as tf

from specnest._base.errors import RaggedError
from specnest._base.tracing import skip_autograph
from specnest._base.versions import BOUNDED_SPEC_MODULE
from specnest._plan.leaf import LeafKind
from specnest._plan.registry import Reader
from specnest._specs.sparse import SparseSpec
from specnest._specs.spec import Spec
from specnest.interop._convert import convert, refuse

__all__ = ["to_tensorflow"]


def _shape_of(spec: tf.TensorSpec | tf.SparseTensorSpec) -> list[int | None]:
    if spec.shape.rank is None:
        raise ValueError("a spec needs a known rank")
    return spec.shape.as_list()


def _read_dense(spec: tf.TensorSpec) -> Spec:
    minimum, maximum = getattr(spec, "minimum", None), getattr(spec, "maximum", None)
    return Spec(_shape_of(spec), spec.dtype, minimum, maximum, spec.name)


def _read_sparse(spec: tf.SparseTensorSpec) -> SparseSpec:
    return SparseSpec(_shape_of(spec), spec.dtype)


def _refuse_ragged(spec: tf.RaggedTensorSpec) -> NoReturn:
    raise RaggedError("a ragged tensor has no shape, so it cannot be represented as a spec")


READERS = {
    "TensorSpec": Reader(_read_dense, "tensorflow"),
    "SparseTensorSpec": Reader(_read_sparse, "tensorflow"),
    "RaggedTensorSpec": Reader(_refuse_ragged),
    "TypeSpec": Reader(functools.partial(refuse, "TensorFlow")),
}


@skip_autograph
def to_tensorflow(spec: Any) -> Any:
    """The same nest with TensorFlow's specs at its leaves, fit for an `input_signature`.

    A leaf with a bound is a `BoundedTensorSpec`, a subclass of `tf.TensorSpec`. A named dim
    becomes `None`, and the limits of a `TextSpec` are dropped.

    Raises:
        TypeError: A leaf is one-hot, a sequence, a one-of or a graph, or optional.

    Example:
        >>> from specnest.interop.tensorflow import to_tensorflow
        >>> to_tensorflow({"ids": sn.Spec(("T",), "int32")})
        {'ids': TensorSpec(shape=(None,), dtype=tf.int32, name=None)}
    """
    writers = {"numeric": _dense, "complex": _dense, "text": _dense, "sparse": _sparse}
    return convert(spec, "TensorFlow", writers)


def _sizes(kind: LeafKind) -> list[int | None]:
    return [dim if isinstance(dim, int) else None for dim in kind.shape]


def _sparse(kind: LeafKind) -> tf.SparseTensorSpec:
    return tf.SparseTensorSpec(_sizes(kind), tf.as_dtype(kind.dtype))


def _dense(kind: LeafKind) -> tf.TensorSpec:
    shape, dtype = _sizes(kind), tf.as_dtype(kind.dtype)
    if kind.has_bounds:
        bounded = importlib.import_module(BOUNDED_SPEC_MODULE).BoundedTensorSpec
        return bounded(shape, dtype, *kind.bounds, kind.name)
    return tf.TensorSpec(shape, dtype, kind.name)
