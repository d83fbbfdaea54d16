"""Read one leaf: a spec of either family, a tensor or an array."""

import functools
from typing import Any

import numpy as np

from specnest._base.bounds import compact
from specnest._base.dims import Dim
from specnest._base.dtypes import name_of
from specnest._base.errors import brief
from specnest._plan.base_spec import BaseSpec
from specnest._plan.registry import library_of
from specnest._specs.spec import Spec
from specnest.compat.tf_agents._tensorflow import is_tensor
from specnest.compat.tf_agents._types import Shaped

Dims = tuple[int | None, ...]


class WrongLeafError(TypeError, ValueError, NotImplementedError, AttributeError):
    """A leaf of the wrong kind. TF-Agents raises any of the four, depending on the function."""

    def __init__(self, message: str) -> None:
        TypeError.__init__(self, message)


class UnknownShapeError(ValueError, TypeError):
    """TF-Agents raises either, depending on the function."""


def wrong_leaf(expected: str, leaf: object) -> WrongLeafError:
    return WrongLeafError(f"expected {expected}, got {type(leaf).__name__} {brief(leaf)}")


def require_spec(leaf: Any) -> Any:
    if not isinstance(leaf, BaseSpec) and library_of(type(leaf)) is None:
        raise wrong_leaf("a spec", leaf)
    if isinstance(leaf, BaseSpec) and leaf._kind.holds_nests:
        raise wrong_leaf("the spec of an array", leaf)
    return leaf


def require_shaped(leaf: Any) -> Shaped:
    if not (hasattr(leaf, "shape") and hasattr(leaf, "dtype")):
        raise wrong_leaf("something with a shape and a dtype", leaf)
    return leaf


def has_bounds(spec: object) -> bool:
    return any(getattr(spec, side, None) is not None for side in ("minimum", "maximum"))


def _as_shaped(leaf: object) -> object:
    return np.asarray(leaf) if isinstance(leaf, int | float | complex | str | bytes) else leaf


def dims_of(leaf: object) -> Dims | None:
    """The static shape, or `None` for an unknown rank."""
    shape = require_shaped(_as_shaped(leaf)).shape
    if getattr(shape, "rank", 0) is None:
        return None
    sizes = shape.as_list() if hasattr(shape, "as_list") else shape
    return tuple(None if isinstance(size, str | Dim) else size for size in sizes)


def ranked_dims(leaf: object) -> Dims:
    if (dims := dims_of(leaf)) is None:
        raise UnknownShapeError("its rank must be known")
    return dims


def dtype_of(leaf: object) -> str:
    """The dtype's name. A Python number has the dtype that TensorFlow would give it."""
    if type(leaf) in (int, float):
        return "int32" if type(leaf) is int else "float32"
    dtype = require_shaped(_as_shaped(leaf)).dtype
    return name_of(dtype) if isinstance(dtype, np.dtype) else dtype.base_dtype.name


def bounds_of(spec: object, rank: int | None) -> list[Any]:
    """Both bounds. A `BoundedTensorSpec` may give them more dims than its shape has."""
    sides: list[Any] = [getattr(spec, side, None) for side in ("minimum", "maximum")]
    return [compact(x) if rank is not None and np.ndim(x) > rank else x for x in sides]


def known_dims(spec: object) -> Dims:
    if None in (dims := ranked_dims(require_spec(spec))):
        raise UnknownShapeError(f"every dim must be known, but the shape is {dims}")
    return dims


def fillable(leaf: Any, keep_bounds: bool = True) -> Any:
    """A leaf that the core can sample or zero. `None` holds nothing, so it stays."""
    if leaf is None or hasattr(leaf, "ragged_rank"):  # the core has the error for the second
        return leaf
    dims = known_dims(leaf)
    if not has_bounds(leaf):
        return leaf
    # The core remembers what it made of a Python number.
    sides = bounds_of(leaf, len(dims)) if keep_bounds else (None, None)
    low, high = (x.item() if isinstance(x, np.ndarray) and not x.ndim else x for x in sides)
    return Spec(dims, leaf.dtype, low, high)


@functools.lru_cache(maxsize=1024)
def _of_shape(dims: Dims) -> Spec:
    return Spec(dims, "bool")


def shape_only(leaf: object) -> Spec:
    """A native spec with the leaf's shape, for dtypes and kinds of spec that the core lacks."""
    return _of_shape(ranked_dims(require_shaped(leaf)))


def to_numpy(leaf: Any) -> Any:
    if not is_tensor(leaf):
        return leaf
    if not hasattr(leaf, "numpy"):
        raise wrong_leaf("an eager, dense tensor", leaf)
    return leaf.numpy()
