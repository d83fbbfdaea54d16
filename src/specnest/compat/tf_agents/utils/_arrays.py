"""Batches of NumPy arrays. Nothing here needs TensorFlow."""

from typing import Any

import numpy as np

import specnest
from specnest._base.errors import Violation, locate, raise_for
from specnest._base.tracing import skip_autograph
from specnest.compat.tf_agents._leaves import ranked_dims, shape_only, to_numpy
from specnest.compat.tf_agents._nests import Flat, flatten, map_leaves


@skip_autograph
def batch_nested_array(nested_array: Any) -> Any:
    """Each leaf with a leading dim of size 1.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.batch_nested_array({"x": 1.5})
        {'x': array([1.5])}
    """
    return map_leaves(lambda leaf: np.expand_dims(leaf, 0), nested_array)


@skip_autograph
def unbatch_nested_array(nested_array: Any) -> Any:
    """Each leaf without its leading dim of size 1.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.unbatch_nested_array({"x": np.zeros((1, 2))})
        {'x': array([0., 0.])}
    """
    return map_leaves(lambda leaf: np.squeeze(leaf, 0), nested_array)


@skip_autograph
def unbatch_nested_tensors_to_arrays(nested_tensors: Any) -> Any:
    """Each eager tensor as an array without its leading dim of size 1.

    Example:
        >>> import tensorflow as tf
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.unbatch_nested_tensors_to_arrays({"x": tf.zeros((1, 2))})
        {'x': array([0., 0.], dtype=float32)}
    """
    return map_leaves(lambda leaf: np.squeeze(to_numpy(leaf), 0), nested_tensors)


@skip_autograph
def unstack_nested_arrays(nested_array: Any) -> list[Any]:
    """One nest for each row of a batch.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.unstack_nested_arrays({"x": np.eye(2)})
        [{'x': array([1., 0.])}, {'x': array([0., 1.])}]
    """
    flat = flatten(nested_array)
    return [flat.pack(row) for row in rows_of(flat, flat.each(list))]


@skip_autograph
def unstack_nested_arrays_into_flat_items(nested_array: Any) -> list[tuple[Any, ...]]:
    """One tuple of leaves for each row of a batch.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.unstack_nested_arrays_into_flat_items({"x": np.eye(2)})
        [(array([1., 0.]),), (array([0., 1.]),)]
    """
    flat = flatten(nested_array)
    return rows_of(flat, flat.each(list))


def rows_of(flat: Flat, columns: list[list[Any]]) -> list[tuple[Any, ...]]:
    """The rows of a batch from each leaf's own. No leaf may run out early."""
    for position, column in enumerate(columns):
        if len(column) != len(columns[0]):
            rows, first = len(column), len(columns[0])
            detail = f"has {rows} rows, but {locate(flat.paths[0])} has {first}"
            raise_for([Violation(flat.paths[position], "outer_shape", detail, (rows,), (first,))])
    return list(zip(*columns, strict=True))


@skip_autograph
def stack_nested_arrays(nested_arrays: Any) -> Any:
    """One batch from a list of nests.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.stack_nested_arrays([{"x": 1.0}, {"x": 2.0}])
        {'x': array([1., 2.])}
    """
    if not len(nested_arrays):
        raise _NoNestsError("there must be at least one nest to stack")
    return map_leaves(lambda *leaves: np.stack(leaves), *nested_arrays)


class _NoNestsError(ValueError, IndexError):
    """TF-Agents' users catch the second."""


@skip_autograph
def get_outer_array_shape(nested_array: Any, spec: Any) -> tuple[int, ...]:
    """The leading dims that every array has beyond its spec.

    Example:
        >>> from specnest.compat.tf_agents import specs, utils
        >>> utils.nest_utils.get_outer_array_shape(np.zeros((5, 2)), specs.ArraySpec([2], float))
        (5,)
    """
    specs = flatten(spec)
    arrays = specs.each(
        lambda _, leaf: np.broadcast_to(False, ranked_dims(leaf)),  # type: ignore[arg-type]
        specs.leaves_of(nested_array),
    )
    return specnest.get_outer_shape(specs.pack(arrays), specs.pack(specs.each(shape_only)))
