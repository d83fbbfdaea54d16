"""Read rows of a batch, and arrange them in other outer dims."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from specnest._backends import NUMPY_BACKEND, backend_of_array
from specnest._backends.base import Dims
from specnest._base.dims import is_static
from specnest._base.errors import locate
from specnest._ops.arguments import parse_outer_dims
from specnest._ops.index import Index, is_view, read_index, select, tracer_of
from specnest._plan.boxes import copy_inside
from specnest._plan.entry import takes_data
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import each_leaf, finish
from specnest._plan.walker import EXACT_DTYPES, Batch, NestT, build_like, read_batch


@takes_data("value")
def take(value: NestT, spec: object, index: Index) -> NestT:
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
    batch = read_batch(value, spec, EXACT_DTYPES)
    taken, rest = batch.loops.take_rows(batch.leaves, batch.outer, index)
    if rest:
        if batch.xp is NUMPY_BACKEND and (tracer := tracer_of(index)):  # a constant of its graph
            batch = read_batch(value, spec, EXACT_DTYPES, xp=tracer)
        _take_rest(batch, index, taken, rest)
    if batch.plan.holds_nests and not is_view(read_index(batch, index)):
        taken = each_leaf(batch.plan, copy_inside, taken)
    result: NestT = build_like(batch.xp, batch.plan, taken, value)
    return result


def _take_rest(batch: Batch, index: Index, taken: list[Any], rest: Sequence[int]) -> None:
    entries = read_index(batch, index)
    selection = None if is_view(entries) else select(batch, entries)

    def take_leaf(kind: LeafKind, leaf: Any) -> Any:
        if selection is None:
            return leaf[(*entries, ...)]
        xp = kind.backend_within(batch.xp)
        rows = xp.take_rows(leaf, selection.coordinates_for(xp, batch.device))
        return xp.reshape(rows, (*selection.shape, *xp.dims(leaf)[len(entries) :]))

    finish(batch.plan, taken, rest, take_leaf, batch.leaves)


@takes_data("value")
def reshape_outer(value: NestT, spec: object, outer_dims: Iterable[Any] | int) -> NestT:
    """The same rows in other outer dims, one of which may be -1. Views, where a reshape gives them.

    Example:
        >>> rollout = {"x": np.zeros((128, 8, 3))}
        >>> sn.reshape_outer(rollout, {"x": sn.Spec((3,), "float64")}, -1)["x"].shape
        (1024, 3)
    """
    batch = read_batch(value, spec, EXACT_DTYPES)
    reshaped, rest = batch.loops.reshape_rows(batch.leaves, batch.outer, outer_dims)
    if rest or not reshaped:
        _reshape_rest(batch, _resolve_dims(batch, outer_dims), reshaped, rest)
    result: NestT = build_like(batch.xp, batch.plan, reshaped, value)
    return result


def _reshape_rest(batch: Batch, outer: Dims, reshaped: list[Any], rest: Sequence[int]) -> None:
    def reshape(kind: LeafKind, leaf: Any) -> Any:
        xp = kind.backend_within(batch.xp)
        return xp.reshape(leaf, (*outer, *xp.dims(leaf)[len(batch.outer) :]))

    finish(batch.plan, reshaped, rest, reshape, batch.leaves)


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
