"""From a list of nests to one batch, and back."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array
from specnest._core.compiled import shortcuts
from specnest._core.errors import SpecError, brief, raise_for
from specnest._core.frozen import FrozenNest, build, cached, each_leaf, freeze, gather
from specnest._core.record import Record
from specnest._core.tracing import compiling
from specnest._ops.support.arguments import deliver, least_sizes
from specnest._ops.support.batch import adopt, device_of_leaves, read_batch
from specnest._ops.support.entry import takes_data
from specnest._ops.support.measure import agree, backend_of_leaves, measure
from specnest._ops.zeros import zero_spec_nest


@takes_data("values")
def stack(values: Iterable[Any], spec: Any, *, out: Any = None) -> Any:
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
    if isinstance(values, Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"values must be a list of nests, got {type(values).__name__}")
    nest, items = freeze(spec), list(values)
    if not items:
        empty = zero_spec_nest(nest, (0,), sizes=least_sizes(nest))
        if out is not None:
            raise_for(measure(nest, gather(nest, out), (0,))[1])
        return empty if out is None else out
    rows = _gather_rows(nest, items)
    stacked: list[Any] = [None] * len(nest._records)
    if out is None and shortcuts and not compiling():
        outer = shortcuts.outer_shape(rows[0], nest._shapes)
        if outer is not None:
            stacked = shortcuts.stack(rows, cached(nest, _dense_dtypes))
            if not any(leaf is None for leaf in stacked):
                return build(nest, stacked, (len(items), *outer), items[0])

    outer, faults = measure(nest, rows[0])
    raise_for([fault._replace(path=(0, *fault.path)) for fault in faults])
    targets = [] if out is None else gather(nest, out)
    everything = [*targets, *[leaf for row in rows for leaf in row]]
    xp = backend_of_leaves(everything)
    device = device_of_leaves(xp, everything)
    nest = xp.as_storable(nest, device)
    rows = (xp.checked(outer, nest, rows[0]), *rows[1:])

    def read(record: Record, done: Any, column: Any) -> list[Any]:
        return _read_column(xp, record, column, device) if done is None else []

    def join(record: Record, done: Any, column: list[Any]) -> Any:
        return record.backend_within(xp).stack(column) if done is None else done

    if xp is not NUMPY_BACKEND:
        stacked = [None] * len(stacked)
    columns = each_leaf(nest, read, stacked, list(zip(*rows, strict=True)))
    if out is None:
        leaves = each_leaf(nest, join, stacked, columns)
        return build(nest, leaves, (len(items), *(outer or ())), items[0])
    each_leaf(nest, lambda record, *pair: _require_room(xp, record, *pair), columns, targets)
    holders = [record.backend_within(xp) for record in nest._records]
    # Rows that are views of `out`, as `unstack` gives, would be overwritten before they are read.
    written = {on.memory_of(target) for on, target in zip(holders, targets, strict=True)}
    columns = [
        [on.copy(row) if on.memory_of(row) in written else row for row in column]
        for on, column in zip(holders, columns, strict=True)
    ]
    for on, column, target in zip(holders, columns, targets, strict=True):
        on.stack_into(column, target)
    return out


def _dense_dtypes(nest: FrozenNest) -> tuple[Any, ...]:
    each_leaf(nest, lambda record: record.require_dense())
    return tuple(record.numpy_dtype for record in nest._records)


def _gather_rows(nest: FrozenNest, items: list[Any]) -> tuple[list[Any], ...]:
    rows: list[list[Any]] = []
    try:
        for item in items:
            rows.append(gather(nest, item))
    except SpecError as error:
        faults = [fault._replace(path=(len(rows), *fault.path)) for fault in error.violations]
        raise SpecError(faults) from None
    except TypeError as error:
        raise TypeError(f"item {len(rows)}: {error}") from None
    return tuple(rows)


def _read_column(xp: Backend, record: Record, column: Any, device: Any) -> list[Any]:
    record.require_dense()
    on, arrays = record.backend_within(xp), []
    for position, leaf in enumerate(column):
        try:
            arrays.append(adopt(xp, leaf, record.dtype, device))
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"item {position}: {error}") from None
        shape, first, dtype = on.dims(arrays[-1]), on.dims(arrays[0]), on.dtype(arrays[-1])
        if not agree(shape, first):
            raise ValueError(f"item {position} has shape {shape}, but item 0 has {first}")
        if dtype != record.dtype:
            if backend_of_array(leaf) is None:
                raise ValueError(f"item {position}: {brief(leaf)} is no value of {record.dtype}")
            raise ValueError(f"item {position} has dtype {dtype}, but the spec has {record.dtype}")
    return arrays


def _require_room(xp: Backend, record: Record, column: list[Any], target: Any) -> None:
    on = record.backend_within(xp)
    if backend_of_array(target) is not on or not on.is_mutable:
        raise TypeError(
            f"out must hold NumPy or PyTorch arrays, as the values do; got {type(target)}"
        )
    wanted = (record.dtype, (len(column), *on.dims(column[0])))
    if (got := (on.dtype(target), on.dims(target))) != wanted:
        raise ValueError("out must be {} of shape {}, got {} of shape {}".format(*wanted, *got))
    if on is NUMPY_BACKEND and not target.flags.writeable:
        raise ValueError("out is read-only")
    is_fixed_width = on is NUMPY_BACKEND and target.dtype.kind in "US"
    if is_fixed_width and any(np.any(row.astype(target.dtype) != row) for row in column):
        raise ValueError(f"out, of dtype {target.dtype}, would cut a string short")


@takes_data("value")
def unstack(value: Any, spec: Any) -> list[Any]:
    """A nest for each row of the first outer dim. In NumPy and PyTorch the leaves are views.

    Example:
        >>> sn.unstack({"x": np.eye(2)}, {"x": sn.Spec((2,), "float64")})
        [{'x': array([1., 0.])}, {'x': array([0., 1.])}]
    """
    xp, nest, leaves, outer, _ = read_batch(value, spec)
    if not leaves:
        return []
    if not outer or not isinstance(outer[0], int):
        raise ValueError("unstack needs a value with an outer dim whose size is known")
    columns = each_leaf(nest, lambda record, leaf: record.backend_within(xp).unstack(leaf), leaves)
    return [
        build(nest, deliver(xp, nest, list(row)), outer[1:], value)
        for row in zip(*columns, strict=True)
    ]
