"""What takes a spec of either family: conversions between the two, and questions."""

from __future__ import annotations

from typing import Any

import numpy as np

from specnest._base.dtypes import FLOATS, INTEGERS, name_of
from specnest._base.tracing import skip_autograph
from specnest._plan.base_spec import BaseSpec
from specnest.compat.tf_agents import _leaves
from specnest.compat.tf_agents._leaves import dtype_of, has_bounds, require_spec
from specnest.compat.tf_agents._nests import map_leaves
from specnest.compat.tf_agents._tensorflow import spec_classes, tf
from specnest.compat.tf_agents._types import (
    Bound,
    DType,
    Shaped,
    Sizes,
    TensorSpec,
)
from specnest.compat.tf_agents.specs._classes import ArraySpec, BoundedArraySpec


def dense_spec(
    shape: Sizes | None, dtype: DType, minimum: Bound, maximum: Bound, name: str | None
) -> TensorSpec:
    if minimum is None:
        return tf.TensorSpec(shape, dtype, name)
    return spec_classes("BoundedTensorSpec")(shape, dtype, minimum, maximum, name)


def array_spec_of(leaf: Any) -> ArraySpec:
    if ArraySpec in type(_leaves.require_spec(leaf)).__mro__:  # the original's pass `isinstance`
        return leaf
    return (BoundedArraySpec if _leaves.has_bounds(leaf) else ArraySpec).from_spec(leaf)


def tensor_spec_of(leaf: object) -> TensorSpec:
    if isinstance(leaf, tf.TypeSpec):
        return leaf
    if isinstance(leaf, BaseSpec) and leaf._kind.is_sparse:
        return tf.SparseTensorSpec(_leaves.dims_of(leaf), _leaves.dtype_of(leaf))
    spec = array_spec_of(leaf)
    low, high = _leaves.bounds_of(spec, len(spec.shape))
    return dense_spec(spec.shape, _leaves.dtype_of(spec), low, high, spec.name)


@skip_autograph
def from_spec(spec: Any) -> Any:
    """A nest of specs as tensor specs.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.from_spec([specs.ArraySpec([2], "int32")])
        [TensorSpec(shape=(2,), dtype=tf.int32, name=None)]
    """
    return map_leaves(tensor_spec_of, spec)


@skip_autograph
def to_array_spec(tensor_spec: Any) -> Any:
    """A dense spec, or a nest of them, as array specs.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.tensor_spec.to_array_spec(specs.TensorSpec([2], "int32"))
        ArraySpec(shape=(2,), dtype=dtype('int32'), name=None)
    """
    return map_leaves(array_spec_of, tensor_spec)


@skip_autograph
def to_nest_array_spec(nest_array_spec: Any) -> Any:
    """The same as `to_array_spec`.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.tensor_spec.to_nest_array_spec([specs.TensorSpec([2], "int32")])
        [ArraySpec(shape=(2,), dtype=dtype('int32'), name=None)]
    """
    return to_array_spec(nest_array_spec)


@skip_autograph
def is_bounded(spec: object) -> bool:
    """Whether the spec has bounds.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.is_bounded(specs.ArraySpec([2], "int32"))
        False
    """
    return has_bounds(spec)


@skip_autograph
def is_discrete(spec: Shaped | DType) -> bool:
    """Whether a spec's dtype, or a NumPy dtype, is an integer.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.is_discrete(specs.ArraySpec([2], "int32"))
        True
    """
    return _dtype_name(spec) in INTEGERS


@skip_autograph
def is_continuous(spec: Shaped | DType) -> bool:
    """Whether a spec's dtype, or a NumPy dtype, is a real float.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.is_continuous(specs.ArraySpec([2], "int32"))
        False
    """
    return _dtype_name(spec) in FLOATS


def _dtype_name(spec: object) -> str:
    if isinstance(spec, np.dtype | type | str):
        return name_of(np.dtype(spec))
    return dtype_of(require_spec(spec))
