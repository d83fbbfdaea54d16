"""Nests of tensors and arrays. The functions on arrays work without TensorFlow."""

from specnest._base.versions import NEST_MODULE
from specnest.compat.tf_agents._tensorflow import passing_on
from specnest.compat.tf_agents.utils._arrays import (
    batch_nested_array,
    get_outer_array_shape,
    stack_nested_arrays,
    unbatch_nested_array,
    unbatch_nested_tensors_to_arrays,
    unstack_nested_arrays,
    unstack_nested_arrays_into_flat_items,
)
from specnest.compat.tf_agents.utils._checks import (
    assert_matching_dtypes_and_inner_shapes,
    assert_tensors_matching_dtypes_and_shapes,
    assert_value_spec,
    flatten_and_check_shape_nested_specs,
    get_outer_rank,
    get_outer_shape,
    is_batched_nested_tensors,
    spec_shape,
)
from specnest.compat.tf_agents.utils._structure import (
    assert_same_structure,
    fast_map_structure,
    fast_map_structure_flatten,
    flatten_with_joined_paths,
    has_tensors,
    prune_extra_keys,
)
from specnest.compat.tf_agents.utils._tensors import (
    batch_nested_tensors,
    flatten_multi_batched_nested_tensors,
    remove_singleton_batch_spec_dim,
    split_nested_tensors,
    stack_nested_tensors,
    tile_batch,
    unbatch_nested_tensors,
    unstack_nested_tensors,
    where,
)

_PASSED_ON = (
    "flatten_up_to",
    "flatten_with_tuple_paths",
    "map_structure_up_to",
    "map_structure_with_paths",
)
__getattr__ = passing_on(NEST_MODULE, *_PASSED_ON)

__all__ = [
    "assert_matching_dtypes_and_inner_shapes",
    "assert_same_structure",
    "assert_tensors_matching_dtypes_and_shapes",
    "assert_value_spec",
    "batch_nested_array",
    "batch_nested_tensors",
    "fast_map_structure",
    "fast_map_structure_flatten",
    "flatten_and_check_shape_nested_specs",
    "flatten_multi_batched_nested_tensors",
    "flatten_with_joined_paths",
    "get_outer_array_shape",
    "get_outer_rank",
    "get_outer_shape",
    "has_tensors",
    "is_batched_nested_tensors",
    "prune_extra_keys",
    "remove_singleton_batch_spec_dim",
    "spec_shape",
    "split_nested_tensors",
    "stack_nested_arrays",
    "stack_nested_tensors",
    "tile_batch",
    "unbatch_nested_array",
    "unbatch_nested_tensors",
    "unbatch_nested_tensors_to_arrays",
    "unstack_nested_arrays",
    "unstack_nested_arrays_into_flat_items",
    "unstack_nested_tensors",
    "where",
]
__all__ += _PASSED_ON
