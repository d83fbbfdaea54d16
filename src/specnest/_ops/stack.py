"""From a list of nests to one batch, and back."""

import operator
from collections.abc import Iterable
from typing import Any

from specnest._base.errors import SpecError, Violation, brief, raise_for
from specnest._ops.arguments import least_sizes, sizes_within
from specnest._ops.put import TO_WRITE, write_rows
from specnest._ops.zeros import zero_spec_nest
from specnest._plan.entry import takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.items import list_items, read_items
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import build, build_each, finish, to_user_values
from specnest._plan.walker import EXACT_DTYPES, Batch, NestT, build_like, read_batch


@takes_data("values")
def stack(values: Iterable[NestT], spec: object, *, out: Any = None) -> NestT:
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
        if out is not None:
            read_batch(out, plan, EXACT_DTYPES, required=(0,))
        return (
            zero_spec_nest(plan, (0,), sizes=sizes_within(plan, least_sizes(plan)))
            if out is None
            else out
        )
    read = read_items(plan, items)
    stacked, outer = _join(read, None), (len(items), *read.outer)
    result: NestT
    if out is None:
        result = build(read.plan, to_user_values(read.xp, read.plan, stacked), outer, items[0])
        return result
    try:
        into = read_batch(out, plan, TO_WRITE, required=outer)
    except SpecError as error:
        raise type(error)(
            it._replace(detail=f"in out, {it.detail}") for it in error.violations
        ) from None
    if not into.xp.is_mutable:
        raise TypeError(f"out must hold NumPy or PyTorch arrays, got those of {into.xp.name}")
    raise_for(
        [
            Violation(it, "missing", "out has this, but the items do not")
            for it in into.plan.optional
            if it not in read.plan.optional
        ]
    )
    result = write_rows(
        out, into, (), Batch(read.xp, read.plan, stacked, outer, read.device, read.loops), "out"
    )
    return result


def _join(items: Batch, axis: int | None) -> list[Any]:
    """Each leaf's arrays joined along an axis, or for `None` stacked along a new first one."""

    def join(kind: LeafKind, column: list[Any]) -> Any:
        xp = kind.backend_within(items.xp)
        return xp.stack(column) if axis is None else xp.concat(column, axis)

    joined, rest = items.loops.join(items.leaves, axis)
    if rest:
        finish(items.plan, joined, rest, join, items.leaves)
    return joined


@takes_data("value")
def unstack(value: NestT, spec: object) -> list[NestT]:
    """A nest for each row of the first outer dim. In NumPy and PyTorch the leaves are views.

    Example:
        >>> sn.unstack({"x": np.eye(2)}, {"x": sn.Spec((2,), "float64")})
        [{'x': array([1., 0.])}, {'x': array([0., 1.])}]
    """
    xp, plan, leaves, outer, _, loops = read_batch(value, spec, EXACT_DTYPES)
    if not leaves:
        return []
    if not outer or not isinstance(outer[0], int):
        raise ValueError("unstack needs a value with an outer dim whose size is known")
    columns, rest = loops.split_rows(leaves)
    if rest:
        finish(plan, columns, rest, lambda kind, x: kind.backend_within(xp).unstack(x), leaves)
    rows: Iterable[Any] = zip(*columns, strict=True)
    if plan.has_own_forms:
        rows = [to_user_values(xp, plan, list(row)) for row in rows]
    return build_each(plan, rows, outer[1:], value)


@takes_data("values")
def concatenate(values: Iterable[NestT], spec: object, *, axis: int = 0) -> NestT:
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
    read = read_items(plan, items, axis)
    joined = _join(read, axis % len(read.outer)) if read.leaves else []
    result: NestT = build_like(read.xp, read.plan, joined, items[0])
    return result
