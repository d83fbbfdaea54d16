"""Walk several values of one spec, which are to become one batch. An error names the item too."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from specnest._backends import Backend
from specnest._backends.base import Dims
from specnest._base.dims import tie_of
from specnest._base.errors import Violation, each_at, locate, raise_for, within
from specnest._base.tracing import current_loops
from specnest._nest.match import ABSENT
from specnest._plan.boxes import copy_inside
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, present_in
from specnest._plan.shapes import agree, backend_of_leaves, check_shapes
from specnest._plan.storable import as_storable
from specnest._plan.walker import (
    EXACT_DTYPES,
    Batch,
    device_of_leaves,
    line_up,
    loops_for,
    read_leaf,
    table_of,
)


def list_items(values: Iterable[Any]) -> tuple[Any, ...]:
    if type(values) is not list and (
        isinstance(values, Mapping) or not isinstance(values, Iterable)
    ):
        raise TypeError(f"values must be a list of nests, got {type(values).__name__}")
    return tuple(values)


def read_items(
    plan: Plan, items: tuple[Any, ...], axis: int | None = None, to_pad: bool = False
) -> Batch:
    """A batch with the first item's outer shape, each of whose leaves lists that of every item.

    The items have the spec's dtypes, and equal shapes but for an outer `axis`. Items `to_pad` may
    also differ in their named dims and their optional entries; an absent leaf is `ABSENT`.
    """
    if plan.optional and not to_pad:
        plan = present_in_all(plan, items)
    batch: Batch | None = current_loops().walk_items(
        plan, table_of, items, EXACT_DTYPES, axis, to_pad
    )
    if batch:
        return batch

    rows, outers = [], []
    for position, item in enumerate(items):
        leaves, faults = _line_up_whole(plan, item)
        outer, misshapen = check_shapes(plan, leaves)
        raise_for(within((position,), faults or misshapen))
        if not any([leaf is ABSENT for leaf in leaves]):
            leaves = backend_of_leaves(leaves).checked(outer, plan, leaves)
        rows.append(leaves)
        outers += [] if outer is None else [outer]
    everything = [leaf for row in rows for leaf in row]
    xp = backend_of_leaves(everything)
    device = device_of_leaves(xp, everything)
    plan, outer = as_storable(xp, plan, device), outers[0] if outers else ()
    if axis is not None and plan.paths and not -len(outer) <= axis < len(outer):
        raise ValueError(
            f"{locate(plan.paths[0])}: axis {axis} is no dim of the outer shape {outer}"
        )

    def read(kind: LeafKind, leaf: Any) -> Any:
        if leaf is ABSENT:
            return leaf
        return read_leaf(xp, kind, copy_inside(kind, leaf), device, EXACT_DTYPES)

    for position, row in enumerate(rows):
        rows[position] = each_at([(position, *path) for path in plan.paths], read, plan.kinds, row)
    columns = [list(column) for column in zip(*rows, strict=True)]
    for kind, path, column in zip(plan.kinds, plan.paths, columns, strict=True):
        free = [i for i, dim in enumerate(kind.shape, len(outer)) if to_pad and tie_of(dim)]
        free += [] if axis is None else [axis % len(outer)]
        raise_for(
            [
                it._replace(path=it.path + path)
                for it in _unlike(kind.backend_within(xp), column, free)
            ]
        )
    return Batch(xp, plan, columns, outer, device, loops_for(xp))


def present_in_all(plan: Plan, items: Sequence[Any]) -> Plan:
    """The plan of the entries that the items have, which must be the same for all."""
    parts = [present_in(plan, item) for item in items]
    for position, part in enumerate(parts):
        if part.optional != parts[0].optional:
            odd = next(
                it for it in plan.optional if (it in part.optional) != (it in parts[0].optional)
            )
            lacking, having = (0, position) if odd in part.optional else (position, 0)
            detail = f"is absent, but item {having} has it; pad fills in absent entries"
            raise_for([Violation((lacking, *odd), "missing", detail, expected=odd[-1])])
    return parts[0]


def _line_up_whole(plan: Plan, item: object) -> tuple[list[Any], list[Violation]]:
    """With `ABSENT` for each leaf of an optional entry that the item lacks."""
    part = present_in(plan, item)
    leaves, faults = line_up(part, item)
    if part is plan:
        return leaves, faults
    by_path = dict(zip(part.paths, leaves, strict=True))
    return [by_path.get(path, ABSENT) for path in plan.paths], faults


def _unlike(xp: Backend, column: list[Any], free_axes: Sequence[int]) -> list[Violation]:
    """The fault of the first array whose shape differs, other than along the free axes."""
    shapes = [(position, xp.dims(x)) for position, x in enumerate(column) if x is not ABSENT]
    for position, shape in shapes[1:]:
        model, first = shapes[0]
        wanted: Dims = tuple([None if axis in free_axes else dim for axis, dim in enumerate(first)])
        if not agree(wanted, shape):
            detail = f"has shape {shape}, but item {model} has {first}"
            return [Violation((position,), "shape", detail, shape, wanted)]
    return []
