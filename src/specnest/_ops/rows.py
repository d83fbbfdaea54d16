"""Read rows of a batch, write them, and arrange them in other outer dims."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from specnest._arrays.checked_cast import as_dtype
from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array
from specnest._backends.base import Dims
from specnest._core.dims import is_static
from specnest._core.errors import Path, locate
from specnest._core.frozen import each_leaf, freeze, gather
from specnest._core.record import Record
from specnest._ops.support import fast_rows
from specnest._ops.support.arguments import parse_outer_dims
from specnest._ops.support.batch import Batch, NestT, build_like, read_batch, require_dtypes
from specnest._ops.support.entry import takes_data
from specnest._ops.support.index import Index, Selection, is_view, read_index, select, tracer_of
from specnest._ops.support.measure import agree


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
    nest = freeze(spec)
    if (taken := fast_rows.take(nest, value, index)) is not None:
        return taken
    batch = read_batch(value, nest, tracer_of(index))
    require_dtypes(batch)
    xp, nest, leaves, _, device = batch
    entries = read_index(batch, index) if leaves else []
    if is_view(entries):
        return build_like(xp, nest, [leaf[(*entries, ...)] for leaf in leaves], value)
    selection = select(batch, entries)

    def take_leaf(record: Record, leaf: Any) -> Any:
        on = record.backend_within(xp)
        rows = on.take_rows(leaf, selection.coordinates_for(on, device))
        return on.reshape(rows, (*selection.shape, *on.dims(leaf)[len(entries) :]))

    return build_like(xp, nest, each_leaf(nest, take_leaf, leaves), value)


@takes_data("buffer")
def put(buffer: NestT, spec: Any, index: Index, rows: Any) -> NestT:
    """The buffer with some rows set: in place for NumPy and PyTorch, a new nest for the others.

    Nothing is written unless every leaf fits.

    Args:
        buffer: A nest with outer dims, in the spec's dtypes.
        spec: The spec of one row.
        index: As for `take`.
        rows: Of just the shape that `take` would give, since nothing is broadcast. They may be
            NumPy data or Python scalars, and of other dtypes if no value would wrap, overflow or
            lose a fraction.

    Example:
        >>> spec = {"reward": sn.Spec((), "float32")}
        >>> sn.put(sn.zero_spec_nest(spec, 3), spec, 1, {"reward": 0.5})
        {'reward': array([0. , 0.5, 0. ], dtype=float32)}
    """
    nest = freeze(spec)
    if fast_rows.put(nest, buffer, index, rows):
        return buffer
    batch = read_batch(buffer, nest)
    require_dtypes(batch)
    xp, nest, leaves, _, _ = batch
    sources = gather(nest, rows)
    if not leaves:
        return buffer
    entries = read_index(batch, index)
    selection = select(batch, entries) if entries else None  # an index of () sets the whole buffer
    kept = selection.drop_repeats() if selection else None
    targets = gather(nest, buffer) if xp.is_mutable else leaves

    def prepare(record: Record, path: Path, target: Any, source: Any) -> tuple[Any, ...]:
        # A NumPy leaf among tensors is written where it is, and one among JAX arrays is copied.
        on = _backend_of_target(target)
        if on is NUMPY_BACKEND:
            target = np.asarray(target) if xp.is_mutable else np.array(target)
        new = _read_rows(on, record, path, selection, target, source)
        if kept is not None:
            new = on.take_rows(new, [on.from_host(kept, on.device_of(target))])
        if reason := on.why_unwritable(target, new):
            raise ValueError(f"buffer {reason}")
        coordinates = selection and selection.coordinates_for(on, on.device_of(target))
        # The rows may be views of the buffer, which an earlier leaf's write would change.
        return on, target, coordinates, on.copy(new)

    writes = each_leaf(nest, prepare, nest._paths, targets, sources)
    leaves = [_write(*write) for write in writes]
    return buffer if xp.is_mutable else build_like(xp, nest, leaves, buffer)


def _backend_of_target(target: Any) -> Backend:
    xp = backend_of_array(target)
    if xp is None or isinstance(target, np.generic):
        raise TypeError(f"buffer must hold arrays, got {type(target).__name__}")
    return xp


def _read_rows(
    xp: Backend, record: Record, path: Path, selection: Selection | None, target: Any, source: Any
) -> Any:
    """One leaf's new rows, in the buffer's dtype, with one first dim for all of them."""
    device = xp.device_of(target)
    new = source if record.is_boxed else xp.move(as_dtype(xp, source, record.dtype, device), device)
    row = xp.dims(target)[len(selection.sizes) if selection else 0 :]
    wanted, got = (*(selection.shape if selection else ()), *row), xp.dims(new)
    if not agree(wanted, got):
        raise ValueError(f"rows must have shape {wanted}, got {got}")
    new = xp.assuming_equal(new, wanted, got, f"{locate(path)}: the rows have another shape")
    return xp.reshape(new, (math.prod(selection.shape), *row)) if selection else new


def _write(xp: Backend, target: Any, coordinates: list[Any] | None, new: Any) -> Any:
    if coordinates:
        return xp.put_rows(target, coordinates, new)
    if not xp.is_mutable:
        return new
    xp.overwrite(target, new)
    return target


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
    xp, nest, leaves, outer, _ = batch
    new_outer = _resolve_dims(batch, outer_dims)

    def reshape(record: Record, leaf: Any) -> Any:
        on = record.backend_within(xp)
        return on.reshape(leaf, (*new_outer, *on.dims(leaf)[len(outer) :]))

    return build_like(xp, nest, each_leaf(nest, reshape, leaves), value)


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
        where = locate(batch.nest._paths[0])
        raise ValueError(f"{where}: outer shape {batch.outer} cannot become {wanted}")
    return tuple([rows // known if i in free else dim for i, dim in enumerate(dims)])
