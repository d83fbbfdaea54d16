"""Placeholders for v1 graphs."""

from __future__ import annotations

from typing import Any

from specnest._base.tracing import skip_autograph
from specnest.compat.tf_agents._leaves import UnknownShapeError, ranked_dims, wrong_leaf
from specnest.compat.tf_agents._nests import map_leaves
from specnest.compat.tf_agents._tensorflow import tf
from specnest.compat.tf_agents._types import (
    Shaped,
    Sizes,
    Tensor,
    TensorLike,
    TensorSpec,
)
from specnest.compat.tf_agents.specs._conversion import tensor_spec_of


def _read(leaf: Shaped, outer_dims: Sizes) -> tuple[TensorSpec, list[int | None]]:
    if not isinstance(spec := tensor_spec_of(leaf), tf.TensorSpec):
        raise wrong_leaf("a dense spec", spec)
    return spec, [*outer_dims, *ranked_dims(spec)]


@skip_autograph
def to_placeholder(spec: TensorSpec, outer_dims: Sizes = ()) -> Tensor:
    """A placeholder with the spec's dtype and name.

    Example:
        >>> import tensorflow as tf
        >>> from specnest.compat.tf_agents.specs import tensor_spec
        >>> with tf.Graph().as_default():
        ...     tensor_spec.to_placeholder(tf.TensorSpec([2], name="x"), [None])
        <tf.Tensor 'x:0' shape=(None, 2) dtype=float32>
    """
    spec, shape = _read(spec, outer_dims)
    return tf.compat.v1.placeholder(spec.dtype, shape, spec.name)


@skip_autograph
def to_placeholder_with_default(
    default: TensorLike, spec: TensorSpec, outer_dims: Sizes = ()
) -> Tensor:
    """A placeholder that gives `default` when it is not fed.

    Example:
        >>> import tensorflow as tf
        >>> from specnest.compat.tf_agents.specs import tensor_spec
        >>> with tf.Graph().as_default():
        ...     tensor_spec.to_placeholder_with_default(0.5, tf.TensorSpec([], name="x"))
        <tf.Tensor 'x:0' shape=() dtype=float32>
    """
    spec, shape = _read(spec, outer_dims)
    return tf.compat.v1.placeholder_with_default(default, shape, spec.name)


@skip_autograph
def to_nest_placeholder(
    nested_tensor_specs: Any,
    default: TensorLike | None = None,
    name_scope: str = "",
    outer_dims: Sizes = (),
) -> Any:
    """A nest of placeholders. `default`, if given, is one value that fills every leaf.

    Example:
        >>> import tensorflow as tf
        >>> from specnest.compat.tf_agents.specs import tensor_spec
        >>> with tf.Graph().as_default():
        ...     tensor_spec.to_nest_placeholder([tf.TensorSpec([], name="x")], name_scope="step")
        [<tf.Tensor 'step/x:0' shape=() dtype=float32>]
    """

    def place(leaf: Shaped) -> Tensor:
        if default is None:
            return to_placeholder(leaf, outer_dims)
        spec, shape = _read(leaf, outer_dims)
        if None in shape:
            raise UnknownShapeError(f"a default needs every dim to be known, got {tuple(shape)}")
        value = tf.cast(tf.convert_to_tensor(default, dtype_hint=spec.dtype), spec.dtype)
        return to_placeholder_with_default(tf.broadcast_to(value, shape), spec, outer_dims)

    with tf.name_scope(name_scope):
        return map_leaves(place, nested_tensor_specs)
