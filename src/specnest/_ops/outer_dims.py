"""Add leading dims to specs, and take them away."""

from collections.abc import Iterable
from typing import Any

from specnest._core.frozen import FrozenNest, build, cached, each_leaf, freeze
from specnest._core.spec import BaseSpec, Dim, parse_shape, parse_size, reshaped
from specnest._core.tracing import compiling, skip_autograph


@skip_autograph
def add_outer_dims(spec: Any, dims: Iterable[Dim] | int) -> Any:
    """A plain nest whose specs begin with `dims`: sizes, names or `None`. No bound is copied.

    Example:
        >>> sn.add_outer_dims({"x": sn.Spec((3,), "int8", 0, 1)}, ("T", 8))
        {'x': Spec(('T', 8, 3), 'int8', minimum=0, maximum=1)}
    """
    nest = freeze(spec)
    outer: Any = dims if compiling() else parse_shape(dims, "dims")
    return build(nest, cached(nest, _added, outer))


def _added(nest: FrozenNest, dims: Any) -> tuple[BaseSpec, ...]:
    outer = parse_shape(dims, "dims")
    return tuple(each_leaf(nest, lambda leaf: reshaped(leaf, outer + leaf.shape)))


@skip_autograph
def remove_outer_dims(spec: Any, count: int) -> Any:
    """A plain nest whose specs lack their first `count` dims.

    Raises:
        ValueError: A leaf has too few dims, or bounds that vary along one of them.

    Example:
        >>> sn.remove_outer_dims([sn.Spec((8, 3), "float32")], 1)
        [Spec((3,), 'float32')]
    """
    nest = freeze(spec)
    return build(nest, cached(nest, _removed, parse_size(count, "count")))


def _removed(nest: FrozenNest, count: int) -> tuple[BaseSpec, ...]:
    def remove(leaf: BaseSpec) -> BaseSpec:
        if len(leaf.shape) < count:
            raise ValueError(f"cannot remove {count} dims from shape {leaf.shape}")
        return reshaped(leaf, leaf.shape[count:])

    return tuple(each_leaf(nest, remove))
