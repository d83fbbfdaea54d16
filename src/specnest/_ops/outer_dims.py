"""Add leading dims to specs, and take them away."""

from collections.abc import Iterable
from typing import Any

from specnest._core.frozen import build, each_leaf, freeze
from specnest._core.spec import BaseSpec, Dim, parse_shape, parse_size, reshaped
from specnest._core.tracing import public


@public
def add_outer_dims(spec: Any, dims: Iterable[Dim] | int) -> Any:
    """A plain nest whose specs begin with `dims`: sizes, names or `None`. No bound is copied.

    Example:
        >>> sn.add_outer_dims({"x": sn.Spec((3,), "int8", 0, 1)}, ("T", 8))
        {'x': Spec(('T', 8, 3), 'int8', minimum=0, maximum=1)}
    """
    nest, outer = freeze(spec), parse_shape(dims, "dims")
    return build(nest, each_leaf(nest, lambda leaf: reshaped(leaf, outer + leaf.shape)))


@public
def remove_outer_dims(spec: Any, count: int) -> Any:
    """A plain nest whose specs lack their first `count` dims.

    Raises:
        ValueError: A leaf has too few dims, or bounds that vary along one of them.

    Example:
        >>> sn.remove_outer_dims([sn.Spec((8, 3), "float32")], 1)
        [Spec((3,), 'float32')]
    """
    nest, count = freeze(spec), parse_size(count, "count")

    def remove(leaf: BaseSpec) -> BaseSpec:
        if len(leaf.shape) < count:
            raise ValueError(f"cannot remove {count} dims from shape {leaf.shape}")
        return reshaped(leaf, leaf.shape[count:])

    return build(nest, each_leaf(nest, remove))
