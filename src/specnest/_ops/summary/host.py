"""Summarise one leaf in host memory, a bounded number of rows at a time."""

import functools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from specnest._arrays.lazy.base import SlicedArray
from specnest._backends import NUMPY_BACKEND
from specnest._base.bounds import Array
from specnest._ops.summary import fast_paths, moments, sketch
from specnest._ops.summary.layout import Layout, real_numbers
from specnest._ops.summary.moments import Moments
from specnest._ops.summary.sketch import Sketch

_TABLE_BYTES = 2**24
_FEWEST_ROWS = 64  # or merging would cost more than measuring
_PLAIN_VALUES = 2**18  # at a time without the C code, which needs no temporaries

# Dtypes that loops/moments.h lacks, and those in which it reads their values.
_READ_AS = {
    **dict.fromkeys(["float16", "bfloat16"], "float32"),
    **dict.fromkeys(["int8", "int16", "uint16"], "int32"),
    "bool": "uint8",
    "uint32": "int64",
}


def summarize_leaf(
    pieces: Iterable[Array], layout: Layout, quantiles: bool
) -> tuple[Moments, Sketch | None]:
    """The figures of all the pieces, each of which has any outer dims."""
    elements = math.prod(layout.shape)
    total, sample = None, sketch.of_nothing(elements) if quantiles else None
    with np.errstate(all="ignore"):
        for table in _regrouped(_tables(pieces, layout), quantiles):
            dtype = NUMPY_BACKEND.dtype(table)
            wider = table.astype(_READ_AS.get(dtype, dtype), copy=False)
            part = fast_paths.moments(wider, layout) if dtype == layout.dtype else None
            part = part or _measure_plainly(table, layout)
            total = part if total is None else moments.merge(NUMPY_BACKEND, total, part)
            if sample is not None:
                more = sketch.of_table(wider, part.count.value.ravel())
                sample = sketch.merge(sample, more) if sample.values.size else more
    return total or moments.of_nothing(NUMPY_BACKEND, layout, None, "float64"), sample


def _tables(pieces: Iterable[Array], layout: Layout) -> Iterator[Array]:
    """The values in contiguous arrays, with a column for each element."""
    own_dims = layout.dims[:-1] if layout.is_complex else layout.dims
    for piece in pieces:
        is_ready = piece.flags.c_contiguous and piece.dtype.isnative and None not in layout.dims
        for part in [piece] if is_ready else SlicedArray(piece).pieces(own_dims):
            x = real_numbers(NUMPY_BACKEND, part, layout)
            if x.size:
                pooled = layout.pooled_axes(x.ndim)
                x = x.transpose([*pooled, *(axis for axis in range(x.ndim) if axis not in pooled)])
                yield np.ascontiguousarray(x).reshape(-1, math.prod(layout.shape))


def _regrouped(tables: Iterable[Array], quantiles: bool) -> Iterator[Array]:
    """The same rows, with large tables cut and small ones joined."""
    held: list[Array] = []
    held_rows = 0
    for table in tables:
        most = max(_TABLE_BYTES // table[0].nbytes, _FEWEST_ROWS)
        if quantiles:  # the sorting network pads its rows to a power of two
            most = min(2 ** (most.bit_length() - 1), fast_paths.MOST_SORTED_ROWS)
        for start in range(0, len(table), most):
            part = table[start : start + most]
            if held and (held_rows + len(part) > most or part.dtype != held[0].dtype):
                yield held[0] if len(held) == 1 else np.concatenate(held)
                held, held_rows = [], 0
            held.append(part)
            held_rows += len(part)
    if held:
        yield held[0] if len(held) == 1 else np.concatenate(held)


def _measure_plainly(table: Array, layout: Layout) -> Moments:
    step = max(_PLAIN_VALUES // table.shape[1], 1)
    values = table.reshape(-1, *layout.aligned_shape)
    parts = (
        moments.of_values(NUMPY_BACKEND, values[start : start + step], layout, "float64")
        for start in range(0, len(values), step)
    )
    return functools.reduce(functools.partial(moments.merge, NUMPY_BACKEND), parts)
