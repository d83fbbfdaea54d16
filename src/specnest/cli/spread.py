"""How each element's values are spread: over the episodes, and over its own range.

Each takes a pass over the data. The arrays here have a last dim for the elements of one leaf.
"""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from specnest._base.bounds import Array
from specnest._base.dtypes import COMPLEX_PARTS, INTEGERS
from specnest._base.errors import Path
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan
from specnest.datasets._report import Source
from specnest.datasets._summarizing import ALL, Pieces, Rows, measure_rows

BINS = 40
FAR = 4  # widths of an element's usual range, beyond it

Limits = tuple[Array, Array]


class Spread(NamedTuple):
    """Of one leaf in one episode. Stacked, the arrays have a row for each episode."""

    counts: Array  # of finite values
    nonfinite: Array
    below: Array  # the lower of the limits that were given
    above: Array
    means: Array
    least: Array  # infinite where there is no finite value
    greatest: Array

    def usual_range(self) -> Limits:
        """What all but the widest quarter of the episodes keep within, on each side."""
        return _from_widest(self.least), -_from_widest(-self.greatest)

    def reach(self) -> Array:
        """How far each episode goes beyond the usual range, in widths of that."""
        low, high = self.usual_range()
        with np.errstate(all="ignore"):
            beyond = np.maximum(self.greatest / 2 - high / 2, low / 2 - self.least / 2)
            reach: Array = np.nan_to_num(beyond / self.half_width(), nan=0, neginf=0)
        return reach

    def half_width(self) -> Array:
        """Of the usual range. An element that is mostly constant has that of all its values."""
        low, high = self.usual_range()
        whole = self.greatest.max(0) / 2 - self.least.min(0) / 2
        return np.where(high > low, high / 2 - low / 2, whole)


def _from_widest(least: Array) -> Array:
    ranks = np.isfinite(least).sum(0, keepdims=True)
    return np.take_along_axis(np.sort(least, 0), (ranks + 1) // 4, 0)[0]


class Histogram(NamedTuple):
    low: Array
    high: Array
    counts: Array  # BINS rows, between one for values below `low` and one for those above `high`


def spreads(rows: Rows, limits: Mapping[Path, Limits]) -> tuple[list[Source], dict[Path, Spread]]:
    """The episodes, and the spread of each leaf that has limits."""
    measure = functools.partial(_measure_spreads, rows.plan, limits)
    found, _ = measure_rows(rows._replace(wanted=list(limits)), measure, True, _known)
    stacked = {
        path: Spread(*map(np.stack, zip(*(x.leaves[path] for x in found.values()), strict=True)))
        for path in (limits if found else ())
    }
    return list(found), stacked


def histograms(rows: Rows, spread_of: Mapping[Path, Spread]) -> dict[Path, Histogram]:
    """Each spans the episodes that are not far out, or those would squeeze it into one bar."""
    limits, kinds = {}, dict(zip(rows.plan.paths, rows.plan.kinds, strict=True))
    for path, spread in spread_of.items():
        is_near = spread.reach() <= FAR
        low = spread.least.min(0, where=is_near, initial=np.inf)
        high = spread.greatest.max(0, where=is_near, initial=-np.inf)
        if kinds[path].dtype in INTEGERS:  # or the bars would hold unequal numbers of values
            with np.errstate(invalid="ignore"):
                wider = low + np.ceil((high - low + 1) / BINS) * BINS
                high = np.where(high - low >= BINS, wider, high)
        limits[path] = low, high
    measure = functools.partial(_count_bins, rows.plan, limits)
    found, _ = measure_rows(rows._replace(wanted=list(limits)), measure, False, _known)
    return {path: Histogram(*limits[path], found[ALL].leaves[path]) for path in limits}


def _known(fault: object) -> None:
    """The first pass has reported it."""


@dataclasses.dataclass(frozen=True)
class _Spreads:
    leaves: dict[Path, Spread]

    def __add__(self, other: "_Spreads") -> "_Spreads":
        return _Spreads({path: _merged(x, other.leaves[path]) for path, x in self.leaves.items()})


@dataclasses.dataclass(frozen=True)
class _Counts:
    leaves: dict[Path, Array]

    def __add__(self, other: "_Counts") -> "_Counts":
        return _Counts({path: x + other.leaves[path] for path, x in self.leaves.items()})


def _measure_spreads(plan: Plan, limits: Mapping[Path, Limits], pieces: Pieces) -> _Spreads:
    leaves = {}
    for path, kind, arrays in zip(plan.paths, plan.kinds, pieces, strict=True):
        if path in limits:
            size = len(limits[path][0])
            parts = [_spread(table, *limits[path]) for table in _tables(arrays, kind, size)]
            nothing = [] if parts else [_spread(np.empty((0, size)), *limits[path])]
            leaves[path] = functools.reduce(_merged, parts + nothing)
    return _Spreads(leaves)


def _spread(table: Array, low: Array, high: Array) -> Spread:
    is_finite = np.isfinite(table)
    counts = is_finite.sum(0)
    return Spread(
        counts=counts,
        nonfinite=len(table) - counts,
        below=(table < low).sum(0),
        above=(table > high).sum(0),
        means=(table / np.maximum(counts, 1)).sum(0, where=is_finite),
        least=table.min(0, where=is_finite, initial=np.inf),
        greatest=table.max(0, where=is_finite, initial=-np.inf),
    )


def _merged(a: Spread, b: Spread) -> Spread:
    share = b.counts / np.maximum(a.counts + b.counts, 1)
    return Spread(
        counts=a.counts + b.counts,
        nonfinite=a.nonfinite + b.nonfinite,
        below=a.below + b.below,
        above=a.above + b.above,
        means=a.means * (1 - share) + b.means * share,
        least=np.minimum(a.least, b.least),
        greatest=np.maximum(a.greatest, b.greatest),
    )


def _count_bins(plan: Plan, limits: Mapping[Path, Limits], pieces: Pieces) -> _Counts:
    leaves = {}
    for path, kind, arrays in zip(plan.paths, plan.kinds, pieces, strict=True):
        if path in limits:
            low, high = limits[path]
            counts = np.zeros((BINS + 2) * len(low), np.int64)
            for table in _tables(arrays, kind, len(low)):
                places = _bins(table, low, high) * len(low) + np.arange(len(low))
                counts += np.bincount(places[np.isfinite(table)], minlength=len(counts))
            leaves[path] = counts.reshape(BINS + 2, len(low))
    return _Counts(leaves)


def _bins(table: Array, low: Array, high: Array) -> Array:
    with np.errstate(all="ignore"):  # halved, so that their distance is finite
        share = np.nan_to_num((table / 2 - low / 2) / (high / 2 - low / 2), nan=0.5)
        inside = np.clip(share * BINS, 0, BINS - 1).astype(np.intp) + 1
    return np.where(table < low, 0, np.where(table > high, BINS + 1, inside))


def _tables(arrays: Iterable[Array] | None, kind: LeafKind, size: int) -> Iterator[Array]:
    """The values in float64, with a column for each element, as a summary has them."""
    fixed = [axis for axis, dim in enumerate(kind.shape, -len(kind.shape)) if isinstance(dim, int)]
    is_complex = kind.dtype in COMPLEX_PARTS
    for array in arrays or ():
        if array.size:
            array = np.moveaxis(array, fixed, range(-len(fixed), 0))
            wide = np.ascontiguousarray(array, complex if is_complex else float)
            yield wide.view(float).reshape(-1, size)
