"""Specs of TensorFlow tensors."""

from specnest.compat.tf_agents._tensorflow import spec_classes
from specnest.compat.tf_agents.specs._conversion import (
    from_spec,
    is_bounded,
    is_continuous,
    is_discrete,
    to_array_spec,
    to_nest_array_spec,
)
from specnest.compat.tf_agents.specs._files import (
    from_packed_proto,
    from_pbtxt_file,
    from_proto,
    to_pbtxt_file,
    to_proto,
)
from specnest.compat.tf_agents.specs._tensor_specs import (
    add_outer_dim,
    add_outer_dims_nest,
    remove_outer_dims_nest,
    sample_bounded_spec,
    sample_spec_nest,
    to_nest_placeholder,
    to_placeholder,
    to_placeholder_with_default,
    with_dtype,
    zero_spec_nest,
)

__getattr__ = spec_classes

__all__ = [  # noqa: F822
    "BoundedTensorSpec",
    "TensorSpec",
    "add_outer_dim",
    "add_outer_dims_nest",
    "from_packed_proto",
    "from_pbtxt_file",
    "from_proto",
    "from_spec",
    "is_bounded",
    "is_continuous",
    "is_discrete",
    "remove_outer_dims_nest",
    "sample_bounded_spec",
    "sample_spec_nest",
    "to_array_spec",
    "to_nest_array_spec",
    "to_nest_placeholder",
    "to_pbtxt_file",
    "to_placeholder",
    "to_placeholder_with_default",
    "to_proto",
    "with_dtype",
    "zero_spec_nest",
]
