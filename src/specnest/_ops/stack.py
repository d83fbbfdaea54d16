"""From a list of nests to one batch, and back."""

import operator
from collections.abc import Iterable
from typing import Any

from specnest._backends import Backend, backend_of_array
from specnest._base.errors import brief, locate, raise_for
from specnest._ops import fast_rows
from specnest._ops.arguments import least_sizes
from specnest._ops.zeros import zero_spec_nest
from specnest._plan.batch import NestT, build_like, outer_of, read_batch
from specnest._plan.entry import takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.host import are_copies
from specnest._plan.items import gather_items, list_items, read_items, require_alike
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import build, each_leaf, gather, to_user_values
from specnest._plan.shapes import check_shapes


@takes_data("values")
def stack(values: Iterable[NestT], spec: Any, *, out: Any = None) -> NestT:
    """One nest whose leaves have a new first dim, with a row for each of `values`.

    Arrays must have the spec's dtype; Python scalars are given it.

    Args:
        values: Nests of equal shapes. They may have outer dims already.
        spec: The spec of each.
        out: A nest of NumPy or PyTorch arrays to write into and return. Nothing is written unless
            every leaf fits.

    Example:
        >>> sn.stack([{"r": 0.5}, {"r": 1.0}], {"r": sn.Spec((), "float32")})
        {'r': array([0.5, 1. ], dtype=float32)}
    """
    items, plan = list_items(values), plan_of(spec)
    if not items:
        empty = zero_spec_nest(plan, (0,), sizes=least_sizes(plan))
        if out is not None:
            raise_for(check_shapes(plan, gather(plan, out), (0,))[1])
        return empty if out is None else out
    if (stacked := fast_rows.stack(plan, items, out)) is not None:
        return stacked

    rows = gather_items(plan, items)
    targets = [] if out is None else gather(plan, out)
    xp, plan, columns, _ = read_items(plan, rows, 1, beside=targets)

    def join(kind: LeafKind, column: list[Any]) -> Any:
        require_alike(kind.backend_within(xp), column)
        return kind.backend_within(xp).stack(column)

    leaves = each_leaf(plan, join, columns)
    if out is None:
        outer = outer_of(xp, plan, leaves) or (len(items),)
        return build(plan, to_user_values(xp, plan, leaves), outer, items[0])
    # All is read before anything is written, since the items may be views of `out`.
    copies = are_copies(plan, out, targets)
    each_leaf(
        plan, lambda it, *row: _require_room(it.backend_within(xp), *row), leaves, targets, copies
    )
    for kind, leaf, target in zip(plan.kinds, leaves, targets, strict=True):
        kind.backend_within(xp).overwrite(target, leaf)
    return out


def _require_room(xp: Backend, stacked: Any, target: Any, is_copy: bool) -> None:
    if backend_of_array(target) is not xp or not xp.is_mutable:
        raise TypeError(
            f"out must hold NumPy or PyTorch arrays, as the values do; got {type(target)}"
        )
    if is_copy:
        raise TypeError(
            "out does not hold this leaf as one array, so it cannot be written in place"
        )
    wanted = (xp.dtype(stacked), xp.dims(stacked))
    if (got := (xp.dtype(target), xp.dims(target))) != wanted:
        raise ValueError("out must be {} of shape {}, got {} of shape {}".format(*wanted, *got))
    if reason := xp.why_unwritable(target, stacked):
        raise ValueError(f"out {reason}")


@takes_data("value")
def unstack(value: NestT, spec: Any) -> list[NestT]:
    """A nest for each row of the first outer dim. In NumPy and PyTorch the leaves are views.

    Example:
        >>> sn.unstack({"x": np.eye(2)}, {"x": sn.Spec((2,), "float64")})
        [{'x': array([1., 0.])}, {'x': array([0., 1.])}]
    """
    plan = plan_of(spec)
    if (rows := fast_rows.unstack(plan, value)) is not None:
        return rows
    xp, plan, leaves, outer, _ = read_batch(value, plan)
    if not leaves:
        return []
    if not outer or not isinstance(outer[0], int):
        raise ValueError("unstack needs a value with an outer dim whose size is known")
    columns = each_leaf(plan, lambda kind, leaf: kind.backend_within(xp).unstack(leaf), leaves)
    return [
        build(plan, to_user_values(xp, plan, list(row)), outer[1:], value)
        for row in zip(*columns, strict=True)
    ]


@takes_data("values")
def concatenate(values: Iterable[NestT], spec: Any, *, axis: int = 0) -> NestT:
    """Batches joined along an outer dim. A negative `axis` counts back from the last outer dim.

    Their other dims must be equal, and their dtypes the spec's.

    Example:
        >>> sn.concatenate([{"x": np.arange(2)}, {"x": np.arange(3)}], {"x": sn.Spec((), "int64")})
        {'x': array([0, 1, 0, 1, 2])}
    """
    items, plan = list_items(values), plan_of(spec)
    if type(axis) is not int:
        if isinstance(axis, bool) or not hasattr(axis, "__index__"):
            raise TypeError(f"axis must be an int, got {brief(axis)}")
        axis = operator.index(axis)
    if not items:
        raise ValueError("concatenate needs at least one batch")
    if (joined := fast_rows.concatenate(plan, items, axis)) is not None:
        return joined

    xp, plan, columns, _ = read_items(plan, gather_items(plan, items), len(items))
    outer = outer_of(xp, plan, [column[0] for column in columns])
    if columns and not -len(outer) <= axis < len(outer):
        where = locate(plan.paths[0])
        raise ValueError(f"{where}: axis {axis} is no dim of the outer shape {outer}")

    def join(kind: LeafKind, column: list[Any]) -> Any:
        require_alike(kind.backend_within(xp), column, free_axes=[axis % len(outer)])
        return kind.backend_within(xp).concat(column, axis % len(outer))

    return build_like(xp, plan, each_leaf(plan, join, columns), items[0])
