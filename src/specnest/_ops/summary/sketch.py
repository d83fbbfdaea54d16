"""Quantiles in bounded memory, for all the elements of a leaf at once.

A sketch is a sample of the observed values, each with the number of values that it stands for.
Ranks are cut into buckets, which are narrowest at both ends, and a bucket keeps one of its values.
No value is ever averaged, so the size of an outlier has no effect on any other quantile.
"""

import zlib
from typing import NamedTuple

import numpy as np

from specnest._backends import NUMPY_BACKEND
from specnest._base.bounds import Array
from specnest._native import native
from specnest._ops.summary.moments import backend_of_figure, transfer

# A bucket is 0.0006 of the ranks wide at the quantiles 0.01 and 0.99, and 0.003 at the median.
_BUCKETS = 512
# Buckets of twice that width will do for a single table, whose ranks are known exactly.
_TABLE_EDGES = (1 - np.cos(np.linspace(0, np.pi, _BUCKETS // 2 + 1))) / 2
_CAPACITY = 2 * _BUCKETS  # up to here, every value is kept
_BLOCK = 2**16  # entries that are worked on at a time
MOST_SORTED_ROWS = 2**16  # as in loops/ranks.h


class Sketch(NamedTuple):
    """A row for each element, in no order. An entry of weight 0 is a blank."""

    values: Array
    weights: Array  # whole numbers, as float64


def of_nothing(elements: int) -> Sketch:
    """One blank, and at least one row, since Orbax cannot save an empty array."""
    shape = max(elements, 1), 1
    return Sketch(np.zeros(shape, np.float32), np.zeros(shape))


def on_host(sketch: Sketch) -> Sketch:
    """A sketch is made of NumPy arrays, but JAX may have been asked to move them."""
    if backend_of_figure(sketch.values).is_traced(sketch.values):
        raise TypeError("quantiles are not for compiled code: summarize without quantiles=True")
    values, weights = (transfer(x, NUMPY_BACKEND, None) for x in sketch)
    return Sketch(values, weights.astype(np.float64, copy=False))


def of_table(table: Array, counts: Array) -> Sketch:
    """From a column of values for each element, of which `counts` are finite."""
    table = table.astype(np.promote_types(table.dtype, np.float32), copy=False)
    if len(table) <= _CAPACITY:
        is_finite = np.isfinite(table.T)
        return Sketch(np.where(is_finite, table.T, 0), is_finite.astype(np.float64))
    sizes = (counts[:1] if (counts == counts[0]).all() else counts)[:, None]
    edges = np.rint(sizes * _TABLE_EDGES)
    middles = np.minimum((edges[:, :-1] + edges[:, 1:]) / 2, np.maximum(sizes - 1, 0))
    values = _at_ranks(table, middles.astype(np.int64))
    values[counts == 0] = 0
    return Sketch(values, np.broadcast_to(np.diff(edges), values.shape))


def _at_ranks(table: Array, ranks: Array) -> Array:
    """A row for each column. `ranks` may have one row for all. What is not finite ranks last."""
    if native and (values := native.at_ranks(table, ranks)) is not None:
        return values
    columns = table.T.copy()
    columns[np.isinf(columns)] = np.nan
    columns.sort()
    return np.take_along_axis(columns, ranks, 1)


def merge(a: Sketch, b: Sketch) -> Sketch:
    if not (has_a := a.weights.any()) or not b.weights.any():
        return a if has_a else b
    width = a.values.shape[1] + b.values.shape[1]
    if width <= _CAPACITY:
        return _joined(a, b, slice(None))
    parts = [_thinned(_joined(a, b, rows)) for rows in _blocks(len(a.values), width)]
    return Sketch(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def _joined(a: Sketch, b: Sketch, rows: slice) -> Sketch:
    return Sketch(*(np.concatenate([x[rows], y[rows]], 1) for x, y in zip(a, b, strict=True)))


def _blocks(elements: int, width: int) -> list[slice]:
    step = max(_BLOCK // width, 1)
    return [slice(start, start + step) for start in range(0, elements, step)]


def _sorted(values: Array, weights: Array) -> Sketch:
    order = np.argsort(values, kind="stable")  # quick for the sorted runs that merges leave
    order += values.shape[1] * np.arange(len(values))[:, None]
    return Sketch(values.take(order), weights.take(order))


def _thinned(sketch: Sketch) -> Sketch:
    """One entry for each bucket."""
    values, weights = _sorted(*sketch)
    shape = (len(values), _BUCKETS)
    ends = weights.cumsum(1)
    middles = (ends - weights / 2) / np.maximum(ends[:, -1:], 1)
    buckets = (np.arccos(1 - 2 * middles.astype(np.float32)) * (_BUCKETS / np.pi)).astype(np.intp)
    buckets = np.minimum(buckets, _BUCKETS - 1) + _BUCKETS * np.arange(len(values))[:, None]
    totals = np.bincount(buckets.ravel(), weights.ravel(), shape[0] * shape[1]).reshape(shape)
    # A bucket keeps a value by lot, in proportion to its weight, so that the errors of many merges
    # cancel. The lots are seeded by the data, so the same merges give the same result.
    lots = np.random.default_rng(zlib.crc32(np.ascontiguousarray(values[0]).data)).random(_BUCKETS)
    drawn = (totals.cumsum(1) - totals + np.floor(lots * totals)).ravel()[buckets]
    is_kept = (ends - weights <= drawn) & (drawn < ends)
    kept = np.repeat(values[:, :1], _BUCKETS, 1)
    kept.ravel()[buckets[is_kept]] = values[is_kept]
    return Sketch(np.maximum.accumulate(kept, 1), totals)  # blanks repeat the value before them


def quantile(sketch: Sketch, q: float) -> Array:
    """For each element, the least value with a share `q` of the weight at or below it."""
    found = np.zeros(len(sketch.values))
    for rows in _blocks(*sketch.values.shape):
        values, weights = _sorted(sketch.values[rows], sketch.weights[rows])
        ends = weights.cumsum(1)
        is_past = ends >= np.maximum(q * ends[:, -1:], 1)
        found[rows] = values[np.arange(len(values)), is_past.argmax(1)]
    return found
