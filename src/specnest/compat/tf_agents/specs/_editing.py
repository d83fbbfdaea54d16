"""Tensor specs with other dims or another dtype."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from specnest._base.errors import brief
from specnest._base.tracing import skip_autograph
from specnest.compat.tf_agents._leaves import bounds_of, ranked_dims, wrong_leaf
from specnest.compat.tf_agents._nests import map_leaves
from specnest.compat.tf_agents._tensorflow import tf
from specnest.compat.tf_agents._types import (
    DType,
    Shaped,
    TensorSpec,
)
from specnest.compat.tf_agents.specs._conversion import dense_spec, tensor_spec_of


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
