"""Read rows of a batch, and arrange them in other outer dims."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from specnest._backends import backend_of_array
from specnest._backends.base import Dims
from specnest._base.dims import is_static
from specnest._base.errors import locate
from specnest._ops import fast_rows
from specnest._ops.arguments import parse_outer_dims
from specnest._ops.rows.index import Index, is_view, read_index, select, tracer_of
from specnest._plan.batch import Batch, NestT, build_like, read_batch, require_dtypes
from specnest._plan.boxes import copy_inside
from specnest._plan.entry import takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import each_leaf


@takes_data("value")
def take(value: NestT, spec: Any, index: Index) -> NestT:
    """Rows of a batch. In NumPy and PyTorch, ints and forward slices give views.

    Args:
        value: A nest with outer dims, in the spec's dtypes.
        spec: The spec of one row.
        index: An int, a slice, an integer or bool array, or a tuple of them, as in NumPy.

    Raises:
        IndexError: The index is out of range, or reaches past the outer dims.

    Example:
        >>> sn.take({"x": np.eye(3)}, {"x": sn.Spec((3,), "float64")}, np.array([2, 0]))["x"]
        array([[0., 0., 1.],
               [1., 0., 0.]])
    """
    plan = plan_of(spec)
    if (taken := fast_rows.take(plan, value, index)) is not None:
        return taken
    batch = read_batch(value, plan, tracer_of(index))
    require_dtypes(batch)
    xp, plan, leaves, _, device = batch
    entries = read_index(batch, index) if leaves else []
    if is_view(entries):
        return build_like(xp, plan, [leaf[(*entries, ...)] for leaf in leaves], value)
    selection = select(batch, entries)

    def take_leaf(kind: LeafKind, leaf: Any) -> Any:
        on = kind.backend_within(xp)
        rows = copy_inside(kind, on.take_rows(leaf, selection.coordinates_for(on, device)))
        return on.reshape(rows, (*selection.shape, *on.dims(leaf)[len(entries) :]))

    return build_like(xp, plan, each_leaf(plan, take_leaf, leaves), value)


@takes_data("value")
def reshape_outer(value: NestT, spec: Any, outer_dims: Iterable[Any] | int) -> NestT:
    """The same rows in other outer dims, one of which may be -1. Views, where a reshape gives them.

    Example:
        >>> rollout = {"x": np.zeros((128, 8, 3))}
        >>> sn.reshape_outer(rollout, {"x": sn.Spec((3,), "float64")}, -1)["x"].shape
        (1024, 3)
    """
    batch = read_batch(value, spec)
    require_dtypes(batch)
    xp, plan, leaves, outer, _ = batch
    new_outer = _resolve_dims(batch, outer_dims)

    def reshape(kind: LeafKind, leaf: Any) -> Any:
        on = kind.backend_within(xp)
        return on.reshape(leaf, (*new_outer, *on.dims(leaf)[len(outer) :]))

    return build_like(xp, plan, each_leaf(plan, reshape, leaves), value)


def _resolve_dims(batch: Batch, given: Any) -> Dims:
    """The new outer shape, with a size in place of -1."""
    if (owner := backend_of_array(given)) is not None and not owner.is_traced(given):
        given = owner.to_host(given).tolist()
    if isinstance(given, int):
        given = (given,)
    free = []
    if isinstance(given, list | tuple):
        free = [i for i, dim in enumerate(given) if isinstance(dim, int | np.integer) and dim == -1]
    if len(free) > 1:
        raise ValueError(f"outer_dims can have only one -1, got {tuple(given)}")
    stated = [1 if i in free else dim for i, dim in enumerate(given)] if free else given
    dims = list(parse_outer_dims(batch.xp, stated))
    rows, known = math.prod(batch.outer), math.prod(dims)
    if not batch.leaves:
        return tuple(dims)
    if is_static((rows, known)) and not (known and rows % known == 0 if free else rows == known):
        wanted = tuple([-1 if i in free else dim for i, dim in enumerate(dims)])
        where = locate(batch.plan.paths[0])
        raise ValueError(f"{where}: outer shape {batch.outer} cannot become {wanted}")
    return tuple([rows // known if i in free else dim for i, dim in enumerate(dims)])
