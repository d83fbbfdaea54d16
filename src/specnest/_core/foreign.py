"""Read other libraries' specs. They are known by their class names, so nothing is imported."""

from collections.abc import Callable
from typing import Any

import numpy as np

from specnest._core.errors import RaggedError
from specnest._core.spec import Spec, as_scalar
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
    # Only the library's own classes count: a user's space may be called Box and be none.
    kinds = {c.__name__ for c in type(obj).__mro__ if c.__module__.partition(".")[0] == source}
    converted = _READERS.get(source, _read_array_spec)(obj, kinds)
    if converted is None:
        raise TypeError(f"{source}'s {type(obj).__name__} cannot be represented as a spec")
    return converted


def _read_array_spec(spec: Any, kinds: set[str]) -> Any:
    minimum, maximum = getattr(spec, "minimum", None), getattr(spec, "maximum", None)
    return Spec(spec.shape, spec.dtype, minimum, maximum, getattr(spec, "name", None))


def _read_dm_env(spec: Any, kinds: set[str]) -> Any:
    if spec.dtype.kind in "OSU" and getattr(spec, "string_type", None) is not str:
        raise TypeError("of dm_env's arrays of objects, only a StringArray of str can be a spec")
    return _read_array_spec(spec, kinds)


def _read_tensorflow(spec: Any, kinds: set[str]) -> Any:
    if not kinds & {"TensorSpec", "SparseTensorSpec"}:
        if "RaggedTensorSpec" in kinds:
            raise RaggedError("a ragged tensor has no shape, so it cannot be represented as a spec")
        return None
    if spec.shape.rank is None:
        raise ValueError("a spec needs a known rank")
    if "SparseTensorSpec" in kinds:
        from specnest._kinds.sparse import SparseSpec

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
    if "Text" in kinds or (space.dtype == np.dtype(str) and not space.shape):
        return as_scalar(Spec((), "string"))
    return None


def _read_torchrl(spec: Any, kinds: set[str]) -> Any:
    if "StackedComposite" in kinds:
        # Its items() would silently leave out the keys that some of its parts lack.
        keys = {frozenset(part.keys()) for part in spec.unbind(spec.dim)}
        if len(keys) > 1:
            raise TypeError("stacked specs with different keys cannot be represented as a spec")
    if "Composite" in kinds:
        return dict(spec.items())
    if "Stacked" in kinds:
        return _stack([read("torchrl", part) for part in spec.unbind(spec.dim)], spec.dim)
    if "OneHot" in kinds:
        raise TypeError("a one-hot constraint cannot be represented; use .to_categorical_spec()")
    if getattr(spec, "mask", None) is not None:
        raise TypeError("a spec cannot hold a mask; remove it, and pass mask= when sampling")
    shape = [None if dim < 0 else dim for dim in spec.shape]
    if "Bounded" in kinds:
        return Spec(shape, spec.dtype, spec.space.low, spec.space.high)
    if "Unbounded" in kinds:
        return Spec(shape, spec.dtype)
    if "NonTensor" in kinds and isinstance(spec.example_data, str):
        return Spec([] if shape == [1] else shape, "string")  # [1] is its default, for one string
    if "Categorical" not in kinds:
        return None
    if spec.dtype.is_floating_point:
        raise TypeError(f"whole numbers held as {spec.dtype} cannot be represented as a spec")
    if "MultiCategorical" in kinds:
        if shape == [1] and spec.remove_singleton:  # its own samples lose that dim
            return Spec((), spec.dtype, 0, spec.nvec[0] - 1)
        return Spec(shape, spec.dtype, 0, spec.nvec - 1)
    if spec.space.n < 1:
        raise TypeError("a Categorical with no fixed number of values cannot be a spec")
    return Spec(shape, spec.dtype, 0, int(spec.space.n) - 1)


def _stack(parts: list[Spec], axis: int) -> Spec:
    first = parts[0]
    if any((part.shape, part.dtype) != (first.shape, first.dtype) for part in parts):
        raise TypeError("stacked specs of different shapes or dtypes cannot be one spec")
    shape = (*first.shape[:axis], len(parts), *first.shape[axis:])
    if all(part.minimum is None for part in parts):
        return first.replace(shape=shape)
    low, high = (
        np.stack(ends, axis) for ends in zip(*[p._record.full_bounds for p in parts], strict=True)
    )
    return Spec(shape, first.dtype, low, high)


_READERS: dict[str, Callable[[Any, set[str]], Any]] = {
    "dm_env": _read_dm_env,
    "tensorflow": _read_tensorflow,
    "gymnasium": _read_gymnasium,
    "torchrl": _read_torchrl,
}
