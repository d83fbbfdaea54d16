"""Write rows into a buffer."""

import math
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.checked_cast import as_dtype
from specnest._backends import Backend, backend_of_array
from specnest._base.errors import Path, locate
from specnest._nest.containers import open_container
from specnest._ops import fast_rows
from specnest._ops.rows.index import Index, Selection, read_index, select
from specnest._plan.batch import NestT, as_traceable, build_like, read_batch, require_dtypes
from specnest._plan.boxes import copy_inside
from specnest._plan.entry import takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.host import are_copies
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import each_leaf, gather
from specnest._plan.shapes import agree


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
    plan = plan_of(spec)
    if fast_rows.put(plan, buffer, index, rows):
        return buffer
    batch = read_batch(buffer, plan)
    require_dtypes(batch)
    xp, plan, sources = batch.xp, batch.plan, gather(plan, rows)
    if not sources:
        return buffer
    selection = select(batch, read_index(batch, index))
    selection.drop_repeats()

    def prepare(kind: LeafKind, path: Path, target: Any, source: Any) -> _Write:
        return _prepare(kind, path, selection, target, source)

    if not xp.is_mutable:
        # Strings among JAX's arrays are NumPy's, and the caller's must not change.
        copies = each_leaf(plan, lambda it, leaf: it.backend_within(xp).copy(leaf), batch.leaves)
        writes = each_leaf(plan, prepare, plan.paths, copies, sources)
        return build_like(xp, plan, [_write(*write) for write in writes], buffer)

    targets = gather(plan, buffer)  # a NumPy leaf among tensors is written where it is
    copies = are_copies(plan, buffer, targets)
    parents = each_leaf(plan, lambda *row: _parent_to_update(buffer, *row), plan.paths, copies)
    writes = each_leaf(plan, prepare, plan.paths, targets, sources)
    for kind, path, parent, write in zip(plan.kinds, plan.paths, parents, writes, strict=True):
        written = _write(*write)
        if parent is not None:
            parent[path[-1]] = kind.to_user_value(xp, written)
    return buffer


def _parent_to_update(buffer: Any, kind: LeafKind, path: Path, is_copy: bool) -> Any:
    """Where a new tuple of values must go, since the old one cannot change."""
    if not is_copy:
        return None
    parent = buffer if path else None
    for key in path[:-1]:
        form, children = open_container(parent)  # type: ignore[misc]
        parent = children[form.keys.index(key)]
    if kind.has_fixed_size or not isinstance(parent, dict | list):
        raise TypeError("buffer does not hold it as one array, so it cannot be written in place")
    return parent


class _Write(NamedTuple):
    """One leaf's part, of which nothing can fail any more."""

    xp: Backend
    target: Any
    coordinates: list[Any]
    rows: Any


def _prepare(kind: LeafKind, path: Path, selection: Selection, target: Any, source: Any) -> _Write:
    xp = backend_of_array(target)
    if xp is None or isinstance(target, np.generic):
        raise TypeError(f"buffer must hold arrays, got {type(target).__name__}")
    target, device = xp.as_array(target), xp.device_of(target)
    if kind.holds_nests:
        rows = copy_inside(kind, source, may_cast=True)
    else:
        rows = as_dtype(xp, as_traceable(xp, source, device), kind.dtype, device)
        rows = xp.move(rows, device)
    row_shape = xp.dims(target)[len(selection.sizes) :]
    wanted, got = (*selection.shape, *row_shape), xp.dims(rows)
    if not agree(wanted, got):
        raise ValueError(f"rows must have shape {wanted}, got {got}")
    rows = xp.assuming_equal(rows, wanted, got, f"{locate(path)}: the rows have another shape")
    if coordinates := selection.coordinates_for(xp, device):
        rows = xp.reshape(rows, (math.prod(selection.shape), *row_shape))
    if selection.kept is not None:
        rows = xp.take_rows(rows, [xp.from_host(selection.kept, device)])
    if reason := xp.why_unwritable(target, rows):
        raise ValueError(f"buffer {reason}")
    # The rows may be views of the buffer, which an earlier leaf's write would change.
    return _Write(xp, target, coordinates, xp.copy(rows))


def _write(xp: Backend, target: Any, coordinates: list[Any], rows: Any) -> Any:
    if coordinates:
        return xp.put_rows(target, coordinates, rows)
    # An index of () stands for the whole buffer.
    if xp.is_mutable:
        xp.overwrite(target, rows)
    return target if xp.is_mutable else rows
