"""Write rows into a buffer."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.checked_cast import as_dtype
from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array
from specnest._backends.base import Dims
from specnest._base.errors import Path, Violation, locate, misfit, raise_for
from specnest._nest.containers import open_container
from specnest._nest.lists import RowsOfAView
from specnest._ops.convert import Request, converted
from specnest._ops.index import Index, Selection, read_index, select
from specnest._plan.boxes import copy_inside
from specnest._plan.entry import takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import finish, present_in
from specnest._plan.shapes import agree
from specnest._plan.walker import (
    AS_GIVEN,
    EXACT_DTYPES,
    IN_PLACE,
    Batch,
    NestT,
    as_traceable,
    build_like,
    read_batch,
    walk,
)

TO_WRITE = EXACT_DTYPES | AS_GIVEN | IN_PLACE


@takes_data("buffer")
def put(buffer: NestT, spec: object, index: Index, rows: object, *, partial: bool = False) -> NestT:
    """The buffer with some rows set: in place for NumPy and PyTorch, a new nest for the others.

    Nothing is written unless every leaf fits.

    Args:
        buffer: A nest with outer dims, in the spec's dtypes.
        spec: The spec of one row.
        index: As for `take`.
        rows: Of just the shape that `take` would give, since nothing is broadcast. They are read
            as `convert` reads a value: lists, Python scalars and other dtypes will do, if no value
            would wrap, overflow or lose a fraction.
        partial: Set only the leaves that `rows` has. A key that the spec lacks is still an error.

    Example:
        >>> spec = {"reward": sn.Spec((), "float32")}
        >>> sn.put(sn.zero_spec_nest(spec, 3), spec, 1, {"reward": 0.5})
        {'reward': array([0. , 0.5, 0. ], dtype=float32)}
    """
    plan = plan_of(spec)
    into = read_batch(buffer, plan, TO_WRITE)
    if partial or plan.optional:
        plan = present_in(plan, rows, partial)
    new = walk(plan, rows, EXACT_DTYPES)
    if not new or new.xp is not into.xp:
        new = converted(rows, plan, Request(into.xp, checks_shapes=False))
    if into.leaves and not new.leaves:
        read_index(into, index)  # a wrong one is an error also with nothing to write
    result: NestT = write_rows(buffer, into, index, new, "buffer")
    return result


def write_rows(buffer: Any, into: Batch, index: Index, new: Batch, name: str) -> Any:
    """`into` is the buffer as read `TO_WRITE`, and `name` what errors call it."""
    targets, sources = into.leaves, new.leaves
    if new.plan is not into.plan and new.plan.paths != into.plan.paths:
        sources = _by_leaf_of(into, new, name)
        targets = [None if row is None else x for x, row in zip(targets, sources, strict=True)]
    rest = into.loops.put_rows(targets, sources, into.outer, index)
    if not rest:
        return buffer

    # The loop has written nothing. Each leaf that it left is made ready before any is written.
    rest = [position for position in rest if sources[position] is not None]
    writes = _prepare_rest(buffer, into, index, sources, rest, name)
    others = [x if write is None else None for x, write in zip(targets, writes, strict=True)]
    into.loops.put_rows(others, sources, into.outer, index)
    written = [x if it is None else _write(it) for x, it in zip(into.leaves, writes, strict=True)]
    if not into.xp.is_mutable:
        return build_like(into.xp, into.plan, written, buffer)
    for kind, path, write in zip(into.plan.kinds, into.plan.paths, writes, strict=True):
        if write is not None and write.parent is not None:
            write.parent[path[-1]] = kind.to_user_value(into.xp, write.target)
    return buffer


def _by_leaf_of(into: Batch, new: Batch, name: str) -> list[Any]:
    """The rows for each leaf of the buffer, or `None` where there are none."""
    by_path = dict(zip(new.plan.paths, new.leaves, strict=True))
    sources = [by_path.pop(path, None) for path in into.plan.paths]
    raise_for(
        [Violation(path, "extra", f"the rows have this, but {name} does not") for path in by_path]
    )
    return sources


class _Write(NamedTuple):
    """One leaf's part, of which nothing can fail any more."""

    xp: Backend
    target: Any
    coordinates: list[Any]
    rows: Any
    parent: Any  # the dict or list in which the result replaces a tuple, which cannot change


def _prepare_rest(
    buffer: Any, into: Batch, index: Index, sources: list[Any], rest: Sequence[int], name: str
) -> list[_Write | None]:
    selection = select(into, read_index(into, index))
    selection.drop_repeats()

    def prepare(kind: LeafKind, path: Path, target: Any, source: Any) -> _Write:
        xp, parent = backend_of_array(target), None
        if xp is None or isinstance(target, np.generic):
            got = type(target).__name__
            raise misfit("type", f"{name} must hold arrays, got {got}", got)
        if not into.xp.is_mutable or (
            not kind.has_fixed_size and (parent := _parent_of_tuple(buffer, into, path, name))
        ):  # strings among JAX's arrays are NumPy's, and must not change
            target = xp.copy(target)
        target = xp.as_array(target)
        rows = _rows_for(xp, kind, path, selection, target, source)
        if reason := xp.why_unwritable(target, rows):
            raise ValueError(f"{name} {reason}")
        # The rows may be views of the buffer, which an earlier leaf's write would change.
        return _Write(
            xp, target, selection.coordinates_for(xp, xp.device_of(target)), xp.copy(rows), parent
        )

    writes: list[_Write | None] = [None] * len(sources)
    finish(into.plan, writes, rest, prepare, into.plan.paths, into.leaves, sources)
    return writes


def _parent_of_tuple(buffer: Any, into: Batch, path: Path, name: str) -> Any:
    """The container to update, if the buffer has this leaf as a tuple of values."""
    parent, held = None, buffer
    for key in path:
        form, children = open_container(held)  # type: ignore[misc]
        parent, held = held, children[form.keys.index(key)]
    if isinstance(held, np.ndarray):
        return None
    if not isinstance(parent, dict | list):
        raise TypeError(f"{name} does not hold it as one array, so it cannot be written in place")
    arrays = [
        x for kind, x in zip(into.plan.kinds, into.leaves, strict=True) if not kind.holds_nests
    ]
    if isinstance(held, RowsOfAView) or any(_is_view(x, into.outer) for x in arrays):
        raise ValueError(
            f"{name} is a view of another batch, which its arrays would reach but this tuple "
            "would not; write into that batch itself"
        )
    return parent


def _is_view(x: Any, outer: Dims) -> bool:
    """Whether it is some rows of another array, or the only one."""
    whole = x.base if isinstance(x, np.ndarray) else getattr(x, "_base", None)
    if not outer and getattr(whole, "ndim", 0) > getattr(x, "ndim", 0):
        return True
    return getattr(whole, "nbytes", 0) > getattr(x, "nbytes", 0)


def _rows_for(
    xp: Backend, kind: LeafKind, path: Path, selection: Selection, target: Any, source: Any
) -> Any:
    """The rows on the target's device, with one dim for all that are selected."""
    device = xp.device_of(target)
    if kind.holds_nests:
        rows = copy_inside(kind, source)
    else:
        if xp is NUMPY_BACKEND and (owner := backend_of_array(source)):  # among a buffer's tensors
            source = owner.to_host(source)
        rows = xp.move(as_dtype(xp, as_traceable(xp, source, device), kind.dtype, device), device)
        if xp is NUMPY_BACKEND and rows.dtype == object and target.dtype != object:
            # NumPy would write an enum's name. A slice of it is its value.
            rows = np.array([text[:] for text in rows.flat], object).reshape(rows.shape)
    row_shape = xp.dims(target)[len(selection.sizes) :]
    wanted, got = (*selection.shape, *row_shape), xp.dims(rows)
    if not agree(wanted, got):
        raise misfit("shape", f"rows must have shape {wanted}, got {got}", got, wanted)
    rows = xp.assuming_equal(rows, wanted, got, f"{locate(path)}: the rows have another shape")
    if selection.sizes:
        rows = xp.reshape(rows, (math.prod(selection.shape), *row_shape))
    if selection.kept is not None:
        rows = xp.take_rows(rows, [xp.from_host(selection.kept, device)])
    return rows


def _write(write: _Write) -> Any:
    xp, target, coordinates, rows, _ = write
    if coordinates:
        return xp.put_rows(target, coordinates, rows)
    # An index of () stands for the whole buffer.
    if xp.is_mutable:
        target[...] = rows
    return target if xp.is_mutable else rows
