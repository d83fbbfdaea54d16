"""Several values of one spec, which are to become one batch. An error names the item too."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from specnest._backends import Backend, backend_of_array
from specnest._backends.base import Dims
from specnest._base.errors import SpecError, brief, each_at, raise_for, within
from specnest._plan.batch import as_backend_array, device_of_leaves
from specnest._plan.boxes import copy_inside
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, each_leaf, gather
from specnest._plan.shapes import agree, backend_of_leaves, check_shapes
from specnest._plan.storable import as_storable


class Items(NamedTuple):
    xp: Backend
    plan: Plan  # as the backend holds it
    columns: list[list[Any]]  # for each leaf, its array in each item
    device: Any


def list_items(values: Iterable[Any]) -> tuple[Any, ...]:
    if type(values) is not list and (
        isinstance(values, Mapping) or not isinstance(values, Iterable)
    ):
        raise TypeError(f"values must be a list of nests, got {type(values).__name__}")
    return tuple(values)


def gather_items(plan: Plan, items: Sequence[Any]) -> tuple[list[Any], ...]:
    """The leaves of each item."""
    rows: list[list[Any]] = []
    try:
        for item in items:
            rows.append(gather(plan, item))
    except SpecError as error:
        raise SpecError(within((len(rows),), error.violations)) from None
    except TypeError as error:
        raise TypeError(f"item {len(rows)}: {error}") from None
    return tuple(rows)


def read_items(
    plan: Plan, rows: Sequence[list[Any]], measured: int, beside: Sequence[Any] = ()
) -> Items:
    """Arrays of one framework and the spec's dtypes. The first `measured` items fit its shapes.

    `beside` holds other arrays of the call, which have a say in the framework and the device.
    """
    everything = [*beside, *[leaf for row in rows for leaf in row]]
    xp = backend_of_leaves(everything)
    device = device_of_leaves(xp, everything)
    rows = list(rows)
    for position in range(measured):
        outer, faults = check_shapes(plan, rows[position])
        raise_for(within((position,), faults))
        rows[position] = xp.checked(outer, plan, rows[position])
    for position in range(len(rows) if plan.holds_nests else 0):
        paths = [(position, *path) for path in plan.paths]
        rows[position] = each_at(paths, copy_inside, plan.kinds, rows[position])
    plan = as_storable(xp, plan, device)

    def read(kind: LeafKind, column: Sequence[Any]) -> list[Any]:
        kind.require_dense()
        return [
            _read_leaf(xp, kind, leaf, position, device) for position, leaf in enumerate(column)
        ]

    return Items(xp, plan, each_leaf(plan, read, list(zip(*rows, strict=True))), device)


def _read_leaf(xp: Backend, leaf_kind: LeafKind, leaf: Any, position: int, device: Any) -> Any:
    try:
        array = as_backend_array(leaf_kind.backend_within(xp), leaf, leaf_kind.dtype, device)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"item {position}: {error}") from None
    if (dtype := leaf_kind.backend_within(xp).dtype(array)) == leaf_kind.dtype:
        return array
    if backend_of_array(leaf) is None:
        raise ValueError(f"item {position}: {brief(leaf)} is no value of {leaf_kind.dtype}")
    raise ValueError(f"item {position} has dtype {dtype}, but the spec has {leaf_kind.dtype}")


def require_alike(xp: Backend, column: list[Any], free_axes: Sequence[int] = ()) -> None:
    """Refuse arrays whose shapes differ, other than along the free axes."""
    first = xp.dims(column[0])
    wanted: Dims = tuple([None if axis in free_axes else dim for axis, dim in enumerate(first)])
    for position, array in enumerate(column):
        if not agree(wanted, shape := xp.dims(array)):
            raise ValueError(f"item {position} has shape {shape}, but item 0 has {first}")
