"""Add leading dims to specs, and take them away."""

from typing import Any

from specnest._core.dims import ShapeLike, parse_shape, parse_size
from specnest._core.freezing import freeze
from specnest._core.frozen import FrozenNest, build, cached, each_leaf
from specnest._core.record import Record
from specnest._core.spec import BaseSpec, wrap
from specnest._core.tracing import skip_autograph
from specnest._ops.support.arguments import hashable_dims


@skip_autograph
def add_outer_dims(spec: Any, dims: ShapeLike) -> Any:
    """A plain nest whose specs begin with `dims`: sizes, names or `None`. No bound is copied.

    Example:
        >>> sn.add_outer_dims({"x": sn.Spec((3,), "int8", 0, 1)}, ("T", 8))
        {'x': Spec(('T', 8, 3), 'int8', minimum=0, maximum=1)}
    """
    nest = freeze(spec)
    return build(nest, cached(nest, _reshaped, _classes(nest), 0, hashable_dims(dims)))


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
    return build(nest, cached(nest, _reshaped, _classes(nest), parse_size(count, "count"), ()))


def _classes(nest: FrozenNest) -> tuple[type[BaseSpec], ...]:
    return tuple([type(spec) for spec in nest._specs])


def _reshaped(
    nest: FrozenNest, classes: tuple[type[BaseSpec], ...], removed: int, added: ShapeLike
) -> tuple[BaseSpec, ...]:
    outer = parse_shape(added, "dims")

    def reshape(record: Record, cls: type[BaseSpec]) -> BaseSpec:
        if len(record.shape) < removed:
            raise ValueError(f"cannot remove {removed} dims from shape {record.shape}")
        return wrap(cls, record.with_shape(parse_shape(outer + record.shape[removed:])))

    return tuple(each_leaf(nest, reshape, classes))
