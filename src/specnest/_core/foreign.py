"""Read other libraries' specs. They are known by their class names, so nothing is imported."""

from collections.abc import Callable
from typing import Any

from specnest._core.errors import RaggedError
from specnest._core.spec import SparseSpec, Spec, as_scalar
from specnest._core.tracing import precomputed

# The backend that a library's specs imply.
BACKENDS = {"tensorflow": "tensorflow", "torchrl": "torch"}

# Package and base class of each family of specs.
_FAMILIES = {
    ("gymnasium", "Space"),
    ("dm_env", "Array"),
    ("tf_agents", "ArraySpec"),
    ("specnest", "ArraySpec"),
    ("torchrl", "TensorSpec"),
    ("tensorflow", "TypeSpec"),
    ("jax", "ShapeDtypeStruct"),
}


@precomputed
def source_of(cls: type) -> str | None:
    """The package whose kind of spec this class is, if any."""
    for base in cls.__mro__:
        package = base.__module__.partition(".")[0]
        if (package, base.__name__) in _FAMILIES:
            return package
    return None


def read(source: str, obj: Any) -> Any:
    """A spec, or a plain container whose children may still be foreign."""
    kinds = {cls.__name__ for cls in type(obj).__mro__}
    converted = _READERS.get(source, _read_array_spec)(obj, kinds)
    if converted is None:
        raise TypeError(f"a {source} {type(obj).__name__} cannot be represented as a spec")
    return converted


def _read_array_spec(spec: Any, kinds: set[str]) -> Any:
    minimum, maximum = getattr(spec, "minimum", None), getattr(spec, "maximum", None)
    return Spec(spec.shape, spec.dtype, minimum, maximum, getattr(spec, "name", None))


def _read_tensorflow(spec: Any, kinds: set[str]) -> Any:
    if not kinds & {"TensorSpec", "SparseTensorSpec"}:
        if "RaggedTensorSpec" in kinds:
            raise RaggedError("a ragged tensor has no shape, so it cannot be represented as a spec")
        return None
    if spec.shape.rank is None:
        raise ValueError("a spec needs a known rank")
    if "SparseTensorSpec" in kinds:
        return SparseSpec(spec.shape.as_list(), spec.dtype)
    minimum, maximum = getattr(spec, "minimum", None), getattr(spec, "maximum", None)
    return Spec(spec.shape.as_list(), spec.dtype, minimum, maximum, spec.name)


def _read_gymnasium(space: Any, kinds: set[str]) -> Any:
    if "Dict" in kinds:
        return dict(space.spaces)
    if "Tuple" in kinds:
        return tuple(space.spaces)
    if "Box" in kinds:
        return Spec(space.shape, space.dtype, space.low, space.high)
    if "Discrete" in kinds:
        first = int(space.start)
        return as_scalar(Spec((), space.dtype, first, first + int(space.n) - 1))
    if "MultiDiscrete" in kinds:
        return Spec(space.shape, space.dtype, space.start, space.start + (space.nvec - 1))
    if "MultiBinary" in kinds:
        return Spec(space.shape, space.dtype, 0, 1)
    if "Text" in kinds:
        return as_scalar(Spec((), "string"))
    return None


def _read_torchrl(spec: Any, kinds: set[str]) -> Any:
    if "Composite" in kinds:
        return dict(spec.items())
    if getattr(spec, "mask", None) is not None:
        raise TypeError("a spec cannot hold a mask; remove it, and pass mask= when sampling")
    shape = [None if dim < 0 else dim for dim in spec.shape]
    if "Bounded" in kinds:
        return Spec(shape, spec.dtype, spec.space.low, spec.space.high)
    if "Unbounded" in kinds:
        return Spec(shape, spec.dtype)
    if "MultiCategorical" in kinds:
        return Spec(shape, spec.dtype, 0, spec.nvec - 1)
    if "Categorical" in kinds and spec.space.n > 0:
        return Spec(shape, spec.dtype, 0, int(spec.space.n) - 1)
    if "NonTensor" in kinds and isinstance(spec.example_data, str):
        return Spec(shape, "string")
    return None


_READERS: dict[str, Callable[[Any, set[str]], Any]] = {
    "tensorflow": _read_tensorflow,
    "gymnasium": _read_gymnasium,
    "torchrl": _read_torchrl,
}
