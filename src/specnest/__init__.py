"""Nested tensor specs for NumPy, PyTorch, JAX and TensorFlow."""

from specnest._core.dims import Dim
from specnest._core.errors import SpecError, Violation
from specnest._core.frozen import FrozenNest, as_spec, freeze
from specnest._core.spec import Spec
from specnest._io.allocate import allocate
from specnest._io.describe import describe
from specnest._io.files import load, save
from specnest._kinds.sparse import SparseSpec
from specnest._ops.diff import diff
from specnest._ops.flatten import flat_slices, flatten, unflatten
from specnest._ops.infer import infer
from specnest._ops.outer_dims import add_outer_dims, remove_outer_dims
from specnest._ops.outer_shape import get_outer_shape
from specnest._ops.sample import sample_spec_nest
from specnest._ops.scale import clip, denormalize, normalize
from specnest._ops.stack import stack, unstack
from specnest._ops.validate import conforms, validate
from specnest._ops.where import where
from specnest._ops.zeros import zero_spec_nest
from specnest._random.host import kernel_info, set_num_threads

__all__ = [
    "Dim",
    "FrozenNest",
    "SparseSpec",
    "Spec",
    "SpecError",
    "Violation",
    "add_outer_dims",
    "allocate",
    "as_spec",
    "clip",
    "conforms",
    "denormalize",
    "describe",
    "diff",
    "flat_slices",
    "flatten",
    "freeze",
    "get_outer_shape",
    "infer",
    "kernel_info",
    "load",
    "normalize",
    "remove_outer_dims",
    "sample_spec_nest",
    "save",
    "set_num_threads",
    "stack",
    "unflatten",
    "unstack",
    "validate",
    "where",
    "zero_spec_nest",
]
