"""Add leading dims to specs, and take them away."""

from typing import Any

from specnest._base.dims import ShapeLike, parse_shape, parse_size
from specnest._base.tracing import skip_autograph
from specnest._ops.arguments import hashable_dims
from specnest._plan.base_spec import BaseSpec, wrap
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build, cached, each_leaf


@skip_autograph
def add_outer_dims(spec: Any, dims: ShapeLike) -> Any:
    """A plain nest whose specs begin with `dims`: sizes, names or `None`. No bound is copied.

    Example:
        >>> sn.add_outer_dims({"x": sn.Spec((3,), "int8", 0, 1)}, ("T", 8))
        {'x': Spec(('T', 8, 3), 'int8', minimum=0, maximum=1)}
    """
    plan = plan_of(spec)
    return build(plan, cached(plan, _reshaped, _classes(plan), 0, hashable_dims(dims)))


@skip_autograph
def remove_outer_dims(spec: Any, count: int) -> Any:
    """A plain nest whose specs lack their first `count` dims.

    Raises:
        ValueError: A leaf has too few dims, or bounds that vary along one of them.

    Example:
        >>> sn.remove_outer_dims([sn.Spec((8, 3), "float32")], 1)
        [Spec((3,), 'float32')]
    """
    plan = plan_of(spec)
    return build(plan, cached(plan, _reshaped, _classes(plan), parse_size(count, "count"), ()))


def _classes(plan: Plan) -> tuple[type[BaseSpec], ...]:
    return tuple([type(spec) for spec in plan.specs])


def _reshaped(
    plan: Plan, classes: tuple[type[BaseSpec], ...], removed: int, added: ShapeLike
) -> tuple[BaseSpec, ...]:
    outer = parse_shape(added, "dims")

    def reshape(kind: LeafKind, cls: type[BaseSpec]) -> BaseSpec:
        if len(kind.shape) < removed:
            raise ValueError(f"cannot remove {removed} dims from shape {kind.shape}")
        return wrap(cls, kind.with_shape(parse_shape(outer + kind.shape[removed:])))

    return tuple(each_leaf(plan, reshape, classes))
