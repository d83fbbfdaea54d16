"""A summary from data."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from specnest._arrays.lazy import Hole, as_lazy, outline_of
from specnest._arrays.lazy.base import SlicedArray, dims_to_keep
from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array
from specnest._backends.base import Dims
from specnest._base.bounds import Array, pack
from specnest._base.dtypes import COMPLEX_PARTS, holds_masked
from specnest._base.errors import Violation, misfit, raise_for
from specnest._base.tracing import compiling
from specnest._native import LOOPS, Loops
from specnest._ops.summary import arithmetic, sketch
from specnest._ops.summary.contents import Contents, by_path
from specnest._ops.summary.moments import (
    READ_AS,
    Layout,
    Moments,
    Tensor,
    count_as,
    float_dtype_on,
    layouts_of,
    moved,
    of_nothing,
    require_readable,
    transfer,
)
from specnest._ops.summary.sketch import Sketch
from specnest._ops.summary.summary import Summary, make_summary
from specnest._plan.entry import takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached, each_leaf, present_in
from specnest._plan.ragged import by_row
from specnest._plan.shapes import check_shapes
from specnest._plan.walker import as_backend_array, gather, read_batch

_TABLE_BYTES = 2**24
_FEWEST_ROWS = 64  # or merging would cost more than measuring
_PLAIN_VALUES = 2**18  # at a time without the C loop, which needs no temporaries

Figures = tuple[Moments | None, Sketch | None]  # of one leaf


@takes_data("value")
def summarize(
    value: object, spec: object, *, quantiles: bool = False, mask: object = None
) -> Summary:
    """The statistics of each element, pooled over outer dims and over dims of unknown size.

    Args:
        value: A batch of any backend, or of lazy arrays, which are read in chunks.
        spec: Its nest of specs.
        quantiles: Also keep what `Summary.quantile` needs. Not inside compiled code.
        mask: A bool array of the outer shape. Only the rows where it is true count.

    Example:
        >>> rows, spec = np.float32([[1, 10], [3, 10]]), sn.Spec((2,), "float32")
        >>> summary = sn.summarize(rows, spec)
        >>> summary.mean, summary.std
        (array([ 2., 10.]), array([1., 0.]))
        >>> sn.summarize(rows, spec, mask=np.array([False, True])).mean
        array([ 3., 10.])
    """
    plan = plan_of(spec)
    present = present_in(plan, value) if plan.optional else plan
    leaves = gather(present, value)
    if any(type(leaf) is not np.ndarray and as_lazy(leaf) is not None for leaf in leaves):
        found = _of_lazy_leaves(present, leaves, quantiles, mask)
        return _assemble(plan, present, found, quantiles)
    owner = None if mask is None else backend_of_array(mask)
    batch = read_batch(value, plan, xp=owner if owner and owner.is_traced(mask) else None)
    xp, device = batch.xp, batch.device
    float_dtype = float_dtype_on(xp, device)
    rows = None if mask is None or not leaves else read_mask(mask, batch.outer, xp, device)
    rows_are_known = rows is None or not xp.is_traced(rows)

    def of_leaf(kind: LeafKind, x: Tensor, layout: Layout | None) -> Figures:
        if layout is None:
            if not kind.holds_nests:
                require_readable(kind.backend_within(xp).dtype(x), kind.dtype)
            return None, None
        is_one_table = layout.is_table and layout.dtype not in READ_AS and not layout.is_complex
        if is_one_table and rows is None and not quantiles:
            moments = _measure_natively(batch.loops, x, xp.dtype(x), layout)
            if moments:
                return moments, None
        if quantiles and (xp.is_traced(x) or not rows_are_known):
            raise TypeError("quantiles=True needs the values, which a traced array does not have")
        if quantiles or (rows_are_known and xp.on_host(x)):
            array = xp.to_host(x) if rows is None else xp.to_host(x)[xp.to_host(rows)]
            moments, sample = _of_pieces([array], layout, quantiles)
            return moved(moments, layout, xp, device, float_dtype), sample
        counted = None if rows is None else rows[(..., *[None] * len(layout.dims))]
        with xp.broadcasting():
            x = _real_numbers(xp, x, layout)
            return arithmetic.measure(xp, x, counted, layout, float_dtype), None

    found = each_leaf(batch.plan, of_leaf, batch.leaves, cached(batch.plan, layouts_of))
    return _assemble(plan, present, found, quantiles, xp, device)


def summarize_pieces(
    plan: Plan, pieces: Sequence[Iterable[Array] | None], *, quantiles: bool = False
) -> Summary:
    """From the pieces of each leaf: NumPy arrays that fit its shape after any outer dims.

    A leaf that has `None` in place of pieces is not read, and has no figures.
    """
    return _assemble(plan, plan, _of_all_pieces(plan, pieces, quantiles), quantiles)


def _assemble(
    plan: Plan,
    present: Plan,
    found: Sequence[Figures],
    quantiles: bool,
    xp: Backend = NUMPY_BACKEND,
    device: object = None,
) -> Summary:
    """From the figures of the leaves that are present. An absent one has had no values."""

    def of_absent(layout: Layout | None) -> Figures:
        if layout is None:
            return None, None
        moments = of_nothing(xp, layout, device, float_dtype_on(xp, device))
        return moments, sketch.of_nothing(layout.elements) if quantiles else None

    if present is not plan:
        pairs = zip(by_path(present, found, plan), cached(plan, layouts_of), strict=True)
        found = [figures or of_absent(layout) for figures, layout in pairs]
    sketches = [sample for _, sample in found] if quantiles else None
    return make_summary(Contents(plan, [moments for moments, _ in found], sketches))


def read_mask(mask: Any, outer: Dims, xp: Backend, device: object) -> Tensor:
    """As an array of `xp`."""
    if compiling():  # Dynamo cannot read a NumPy array's dtype
        mask = xp.from_host(mask, device)
    owner, given = backend_of_array(mask) or NUMPY_BACKEND, mask
    mask = np.asarray(mask) if owner is NUMPY_BACKEND else mask
    if holds_masked(given):
        detail = "the mask of a MaskedArray would be lost; pass its .filled(False)"
        raise_for([Violation(("mask",), "type", detail)])
    if (dtype := owner.dtype(mask)) != "bool":
        detail = f"expected dtype bool, got {dtype}"
        raise_for([Violation(("mask",), "dtype", detail, dtype, "bool")])
    dims = owner.dims(mask)
    # A size that is itself a tensor is known only when the graph runs.
    if len(dims) != len(outer) or any(
        backend_of_array(a) is None and backend_of_array(b) is None and a != b
        for a, b in zip(dims, outer, strict=True)
    ):
        detail = f"expected the value's outer shape {tuple(outer)}, got {dims}"
        raise_for([Violation(("mask",), "shape", detail, dims, tuple(outer))])
    message = "mask: expected the value's outer shape"
    return xp.assuming_equal(transfer(mask, xp, device), dims, outer, message)


def _real_numbers(xp: Backend, x: Tensor, layout: Layout) -> Tensor:
    """A leaf's data in the layout's dims."""
    given = xp.dtype(x)
    if not layout.is_complex:
        require_readable(given, layout.dtype)
        return x
    whole = "complex64" if layout.dtype == "float32" else "complex128"
    require_readable(given, whole)
    return xp.complex_parts(x if given in COMPLEX_PARTS else xp.cast(x, whole))


# Lazy arrays


def _of_lazy_leaves(plan: Plan, leaves: list[Any], quantiles: bool, mask: object) -> list[Figures]:
    outer, faults = check_shapes(plan, list(map(outline_of, leaves)))
    raise_for(by_row(plan, leaves, faults))
    rows = None if mask is None else read_mask(mask, outer or (), NUMPY_BACKEND, None)

    def pieces(kind: LeafKind, leaf: Any) -> Iterator[Array]:
        if (lazy := as_lazy(leaf)) is None:
            xp = backend_of_array(leaf) or NUMPY_BACKEND
            lazy = SlicedArray(xp.to_host(as_backend_array(xp, leaf, kind.dtype, None)))
        for piece in lazy.fitting(dims_to_keep(kind.shape), kind.shape):
            if isinstance(piece, Hole):
                if rows is None or not rows.ndim or rows[piece.row : piece.row + piece.rows].any():
                    raise misfit(piece.kind, f"row {piece.row:,} {piece.detail}")
            elif rows is None:
                yield piece.values
            else:
                sides = zip(piece.start[: rows.ndim], piece.values.shape, strict=False)
                yield piece.values[rows[tuple(slice(at, at + size) for at, size in sides)]]

    return _of_all_pieces(plan, each_leaf(plan, pieces, leaves), quantiles)


def _of_all_pieces(
    plan: Plan, pieces: Sequence[Iterable[Array] | None], quantiles: bool
) -> list[Figures]:
    def of_leaf(kind: LeafKind, parts: Iterable[Array] | None, layout: Layout | None) -> Figures:
        kind.require_dense()
        if parts is None or layout is None:
            return None, None
        return _of_pieces(parts, layout, quantiles)

    return each_leaf(plan, of_leaf, pieces, cached(plan, layouts_of))


# One leaf in host memory, a bounded number of rows at a time


def _of_pieces(
    pieces: Iterable[Array], layout: Layout, quantiles: bool
) -> tuple[Moments, Sketch | None]:
    total, sample = None, sketch.of_nothing(layout.elements) if quantiles else None
    with np.errstate(all="ignore"):
        for table in _regrouped(_tables(pieces, layout), quantiles):
            dtype = NUMPY_BACKEND.dtype(table)
            wider = table.astype(READ_AS.get(dtype, dtype), copy=False)
            part = _measure_natively(LOOPS, wider, dtype, layout)
            part = part or _measure_with_numpy(table, layout)
            total = part if total is None else arithmetic.merge_on_host(layout, total, part)
            if sample is not None:
                counts = count_as(NUMPY_BACKEND, part, "float64")
                sample = sketch.merge(sample, sketch.of_table(wider, counts))
    return total or of_nothing(NUMPY_BACKEND, layout, None, "float64"), sample


def _tables(pieces: Iterable[Array], layout: Layout) -> Iterator[Array]:
    """The values in contiguous arrays, with a column for each element."""
    own_dims = layout.dims[:-1] if layout.is_complex else layout.dims
    for piece in pieces:
        is_ready = piece.flags.c_contiguous and piece.dtype.isnative and layout.is_table
        for part in [piece] if is_ready or not piece.size else SlicedArray(piece).pieces(own_dims):
            x = _real_numbers(NUMPY_BACKEND, part, layout)
            if x.size:
                pooled = arithmetic.pooled_axes(layout, x.ndim)
                x = x.transpose([*pooled, *(axis for axis in range(x.ndim) if axis not in pooled)])
                yield np.ascontiguousarray(x).reshape(-1, layout.elements)


def _regrouped(tables: Iterable[Array], quantiles: bool) -> Iterator[Array]:
    """The same rows, with large tables cut and small ones joined."""
    held: list[Array] = []
    held_rows = 0
    for table in tables:
        most = max(_TABLE_BYTES // table[0].nbytes, _FEWEST_ROWS)
        if quantiles:  # the sorting network pads its rows to a power of two
            most = min(2 ** (most.bit_length() - 1), sketch.MOST_SORTED_ROWS)
        for start in range(0, len(table), most):
            part = table[start : start + most]
            if held and (held_rows + len(part) > most or part.dtype != held[0].dtype):
                yield held[0] if len(held) == 1 else np.concatenate(held)
                held, held_rows = [], 0
            held.append(part)
            held_rows += len(part)
    if held:
        yield held[0] if len(held) == 1 else np.concatenate(held)


def _measure_natively(loops: Loops, x: Tensor, dtype: str, layout: Layout) -> Moments | None:
    """`x` is a table of values of `dtype`, in that dtype's `READ_AS`. `None` if C declines."""
    if dtype != layout.dtype:
        return None
    found = loops.measure_moments(x, layout.elements, layout.host_low, layout.host_high)
    return Moments(*found) if found else None


def _measure_with_numpy(table: Array, layout: Layout) -> Moments:
    """A block at a time, since each value and each element takes many temporaries."""
    total = of_nothing(NUMPY_BACKEND, layout, None, "float64")
    low, high = (
        np.broadcast_to(bound.unpack(), layout.aligned_shape).reshape(-1)
        for bound in (layout.low, layout.high)
    )
    for block in arithmetic.column_blocks(layout.elements):
        columns = table[:, block]
        width, step = columns.shape[1], _PLAIN_VALUES // columns.shape[1]
        flat = layout._replace(
            dims=(width,),
            elements=width,
            low=pack(low[block], layout.dtype),
            high=pack(high[block], layout.dtype),
        )
        parts = (
            arithmetic.measure(NUMPY_BACKEND, columns[start : start + step], None, flat, "float64")
            for start in range(0, len(table), step)
        )
        part = functools.reduce(functools.partial(arithmetic.merge_on_host, flat), parts)
        arithmetic.set_columns(total, block, part)
    return total
