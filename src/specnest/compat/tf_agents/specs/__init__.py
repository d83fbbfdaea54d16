"""Specs of arrays and of tensors. The functions here are those of `tensor_spec`."""

from specnest.compat.tf_agents._tensorflow import spec_classes
from specnest.compat.tf_agents.specs import array_spec, tensor_spec
from specnest.compat.tf_agents.specs.array_spec import ArraySpec, BoundedArraySpec
from specnest.compat.tf_agents.specs.tensor_spec import (
    from_spec,
    is_bounded,
    is_continuous,
    is_discrete,
    sample_spec_nest,
    zero_spec_nest,
)

__getattr__ = spec_classes

__all__ = [
    "ArraySpec",
    "BoundedArraySpec",
    "BoundedTensorSpec",
    "TensorSpec",
    "array_spec",
    "from_spec",
    "is_bounded",
    "is_continuous",
    "is_discrete",
    "sample_spec_nest",
    "tensor_spec",
    "zero_spec_nest",
]
