"""The functions of `tensor_spec` that make tensors, other specs and placeholders."""

from __future__ import annotations

import numbers
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import specnest
from specnest._base.errors import brief
from specnest._base.tracing import skip_autograph
from specnest._ops.sample import takes_limits
from specnest._plan.frozen import plan_of
from specnest.compat.tf_agents._leaves import (
    UnknownShapeError,
    bounds_of,
    fillable,
    ranked_dims,
    require_spec,
    wrong_leaf,
)
from specnest.compat.tf_agents._nests import map_leaves
from specnest.compat.tf_agents._tensorflow import tf
from specnest.compat.tf_agents._types import (
    Bound,
    Composite,
    DType,
    OuterDims,
    Seed,
    Shaped,
    Sizes,
    Tensor,
    TensorLike,
    TensorSpec,
)
from specnest.compat.tf_agents.specs._conversion import dense_spec, tensor_spec_of


@skip_autograph
def sample_bounded_spec(spec: Shaped, seed: Seed = None, outer_dims: OuterDims = None) -> Composite:
    """A random tensor within one spec. The arguments are those of `sample_spec_nest`.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> spec = specs.BoundedTensorSpec([2], "int32", 3, 3)
        >>> specs.tensor_spec.sample_bounded_spec(spec).numpy()
        array([3, 3], dtype=int32)
    """
    return sample_spec_nest(require_spec(spec), seed, outer_dims)


@skip_autograph
def sample_spec_nest(
    structure: Any,
    seed: Seed = None,
    outer_dims: OuterDims = (),
    minimum: Bound = None,
    maximum: Bound = None,
) -> Any:
    """A nest of random tensors. `minimum` and `maximum` narrow every numeric leaf.

    `seed` is an operation seed, as in `tf.random.uniform`: each call gives new values, and
    `tf.random.set_seed` makes the sequence repeatable.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.sample_spec_nest({"x": specs.TensorSpec([2])}, seed=1, outer_dims=[5])["x"].shape
        TensorShape([5, 2])
    """
    specs = map_leaves(fillable, structure)
    if (minimum is not None or maximum is not None) and not takes_limits(plan_of(specs)):
        minimum = maximum = None  # TF-Agents accepts them for any nest
    key = _key(seed)
    return _with_outer_dims(
        outer_dims,
        lambda outer: specnest.sample_spec_nest(
            specs, key, outer, minimum, maximum, backend="tensorflow"
        ),
    )


@skip_autograph
def zero_spec_nest(specs: Any, outer_dims: OuterDims = None) -> Any:
    """A nest of zero tensors, whatever the bounds.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.zero_spec_nest(specs.TensorSpec([2], "int32"), [1]).numpy()
        array([[0, 0]], dtype=int32)
    """

    def dense(leaf: object) -> Any:
        if isinstance(leaf, tf.SparseTensorSpec):
            raise wrong_leaf("a dense spec", leaf)
        return fillable(leaf, keep_bounds=False)

    nest = map_leaves(dense, specs)
    return _with_outer_dims(
        outer_dims, lambda outer: specnest.zero_spec_nest(nest, outer, backend="tensorflow")
    )


def _key(seed: Seed) -> Tensor:
    """The core's seed is stateless, so draw it from a stateful op."""
    if tf.is_tensor(seed):
        return seed
    if seed is not None:
        seed = int(seed) if isinstance(seed, numbers.Integral) else zlib.crc32(str(seed).encode())
    return tf.random.uniform((2,), 0, 2**32, tf.int64, seed)


def _with_outer_dims(outer_dims: Any, make: Callable[[Any], Any]) -> Any:
    """`make(outer_dims)`, also where not even the number of outer dims is known while tracing."""
    if not tf.is_tensor(outer_dims) or outer_dims.shape.is_fully_defined():
        return make(outer_dims)
    outer = tf.cast(tf.reshape(outer_dims, [-1]), tf.int64)

    def unfold(rows: Tensor | None) -> Tensor | None:
        if rows is None:
            return None
        return tf.reshape(rows, tf.concat([outer, tf.shape(rows, tf.int64)[1:]], 0))

    return map_leaves(unfold, make([tf.reduce_prod(outer)]))


# Other dims, or another dtype


def _edited(
    leaf: object, added: Sequence[int | None] = (), removed: int = 0, dtype: DType = None
) -> TensorSpec:
    """A tensor spec of the same kind, with the same name and bounds."""
    is_data = tf.is_tensor(leaf) or isinstance(leaf, np.ndarray)
    spec = tf.type_spec_from_value(leaf) if is_data else tensor_spec_of(leaf)
    if not isinstance(spec, tf.TensorSpec | tf.SparseTensorSpec | tf.RaggedTensorSpec):
        raise wrong_leaf("a dense, sparse or ragged spec", spec)
    shape = tf.TensorShape(added).concatenate(spec.shape[removed:] if removed else spec.shape)
    dtype = spec.dtype if dtype is None else dtype
    if isinstance(spec, tf.SparseTensorSpec):
        return tf.SparseTensorSpec(shape, dtype)
    if isinstance(spec, tf.RaggedTensorSpec):
        if (ragged_rank := spec.ragged_rank + len(added) - removed) > 0:
            return tf.RaggedTensorSpec(shape, dtype, ragged_rank, spec.row_splits_dtype)
        return tf.TensorSpec(shape, dtype)
    low, high = bounds_of(spec, shape.rank)
    if removed and max(np.ndim(low), np.ndim(high)) > shape.rank:
        raise ValueError("its bounds vary along a dim that would be removed")
    return dense_spec(shape, dtype, low, high, spec.name)


@skip_autograph
def add_outer_dims_nest(specs: Any, outer_dims: Sequence[int | None]) -> Any:
    """A nest of tensor specs whose shapes begin with `outer_dims`, a list or a tuple.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.tensor_spec.add_outer_dims_nest(specs.TensorSpec([2]), [None, 5]).shape
        TensorShape([None, 5, 2])
    """
    if not isinstance(outer_dims, list | tuple):
        raise ValueError(f"outer_dims must be a list or a tuple, got {brief(outer_dims)}")
    return map_leaves(lambda leaf: _edited(leaf, added=outer_dims), specs)


@skip_autograph
def add_outer_dim(specs: Any, dim: int | None = None) -> Any:
    """A nest of tensor specs with one more leading dim.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.tensor_spec.add_outer_dim(specs.TensorSpec([2])).shape
        TensorShape([None, 2])
    """
    return add_outer_dims_nest(specs, [dim])


@skip_autograph
def remove_outer_dims_nest(specs: Any, num_outer_dims: int) -> Any:
    """A nest of tensor specs without their first dims.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.tensor_spec.remove_outer_dims_nest(specs.TensorSpec([5, 2]), 1).shape
        TensorShape([2])
    """

    def remove(leaf: Shaped) -> TensorSpec:
        dims = ranked_dims(leaf)
        if not 0 <= num_outer_dims <= len(dims):
            raise ValueError(f"cannot remove {num_outer_dims} dims from shape {dims}")
        return _edited(leaf, removed=num_outer_dims)

    return map_leaves(remove, specs)


@skip_autograph
def with_dtype(specs: Any, dtype: DType) -> Any:
    """A nest of tensor specs that all have this dtype.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.tensor_spec.with_dtype(specs.TensorSpec([2]), "int32").dtype
        tf.int32
    """
    return map_leaves(lambda leaf: _edited(leaf, dtype=dtype), specs)


# Placeholders for v1 graphs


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
