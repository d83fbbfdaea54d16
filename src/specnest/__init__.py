"""Nested tensor specs for NumPy, PyTorch, JAX and TensorFlow."""

import importlib as _importlib
import typing as _typing

from specnest._core.dims import Dim
from specnest._core.errors import SpecError, Violation
from specnest._core.freezing import as_spec, freeze
from specnest._core.frozen import FrozenNest
from specnest._core.registry import register_spec_type
from specnest._core.spec import Spec
from specnest._kinds.graph import GraphSpec
from specnest._kinds.one_hot import OneHotSpec
from specnest._kinds.one_of import OneOfSpec
from specnest._kinds.sequence import SequenceSpec
from specnest._kinds.sparse import SparseSpec
from specnest._kinds.text import TextSpec
from specnest._random.host import kernel_info, set_num_threads

# Operations are loaded on first use, to keep `import specnest` quick.
_LOADED_LATER = {
    "_io.allocate": ("allocate",),
    "_io.describe": ("describe",),
    "_io.files": ("load", "save"),
    "_ops.convert": ("convert",),
    "_ops.diff": ("diff",),
    "_ops.flatten": ("FlatLayout", "flat_slices", "flatten", "unflatten"),
    "_ops.infer": ("infer",),
    "_ops.leaves": ("leaves", "map_leaves"),
    "_ops.outer_dims": ("add_outer_dims", "remove_outer_dims"),
    "_ops.outer_shape": ("get_outer_shape",),
    "_ops.pad": ("pad",),
    "_ops.rows": ("put", "reshape_outer", "take"),
    "_ops.sample": ("sample_spec_nest",),
    "_ops.scale": ("clip", "denormalize", "normalize"),
    "_ops.stack": ("concatenate", "stack", "unstack"),
    "_ops.summary": ("Summary", "summarize"),
    "_ops.validate": ("conforms", "validate"),
    "_ops.where": ("where",),
    "_ops.zeros": ("zero_spec_nest",),
}

if _typing.TYPE_CHECKING:
    from specnest._io.allocate import allocate
    from specnest._io.describe import describe
    from specnest._io.files import load, save
    from specnest._ops.convert import convert
    from specnest._ops.diff import diff
    from specnest._ops.flatten import FlatLayout, flat_slices, flatten, unflatten
    from specnest._ops.infer import infer
    from specnest._ops.leaves import leaves, map_leaves
    from specnest._ops.outer_dims import add_outer_dims, remove_outer_dims
    from specnest._ops.outer_shape import get_outer_shape
    from specnest._ops.pad import pad
    from specnest._ops.rows import put, reshape_outer, take
    from specnest._ops.sample import sample_spec_nest
    from specnest._ops.scale import clip, denormalize, normalize
    from specnest._ops.stack import concatenate, stack, unstack
    from specnest._ops.summary import Summary, summarize
    from specnest._ops.validate import conforms, validate
    from specnest._ops.where import where
    from specnest._ops.zeros import zero_spec_nest
else:

    def __getattr__(name: str) -> object:
        for module, names in _LOADED_LATER.items():
            if name in names:
                globals()[name] = getattr(_importlib.import_module(f"specnest.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'specnest' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


__all__ = [
    "Dim",
    "FlatLayout",
    "FrozenNest",
    "GraphSpec",
    "OneHotSpec",
    "OneOfSpec",
    "SequenceSpec",
    "SparseSpec",
    "Spec",
    "SpecError",
    "Summary",
    "TextSpec",
    "Violation",
    "add_outer_dims",
    "allocate",
    "as_spec",
    "clip",
    "concatenate",
    "conforms",
    "convert",
    "denormalize",
    "describe",
    "diff",
    "flat_slices",
    "flatten",
    "freeze",
    "get_outer_shape",
    "infer",
    "kernel_info",
    "leaves",
    "load",
    "map_leaves",
    "normalize",
    "pad",
    "put",
    "register_spec_type",
    "remove_outer_dims",
    "reshape_outer",
    "sample_spec_nest",
    "save",
    "set_num_threads",
    "stack",
    "summarize",
    "take",
    "unflatten",
    "unstack",
    "validate",
    "where",
    "zero_spec_nest",
]
