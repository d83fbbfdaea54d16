"""One place for each value of each choice, with no padding between choices of unequal counts."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.columns import MAX_COLUMNS
from specnest._backends import Backend
from specnest._base.bounds import Array, Packed, pack
from specnest._base.dims import Shape, is_static
from specnest._plan.leaf import LeafKind

MAX_PLACES = 2**26  # each has an entry in several tables


class Uneven(NamedTuple):
    """The tables that choices need if their counts differ."""

    owners: Packed  # each place's choice
    # The choices that have one count, as a table of their places with a row for each.
    tables: tuple[Packed, ...]
    rows: Packed  # where each choice is among all those rows


class OneHot(NamedTuple):
    """A run of choices, which repeats along the leaf's dims before its last `rank`.

    A choice is an element of an integer leaf, or a group of a `OneHotSpec`.
    """

    rank: int
    counts: Packed  # of each choice's places
    starts: Packed  # each choice's first place
    values: Packed  # that each place stands for
    largest: int  # count
    uneven: Uneven | None
    is_groups: bool = False  # the leaf is one-hot already, and `values` count from 0 in each group


def one_hot_of_integers(kind: LeafKind, shape: Shape) -> OneHot:
    rank = max(end.ndim for end in kind.bounds)
    run: Any = shape[len(shape) - rank :]
    if not is_static(run):
        raise ValueError(f"to be one-hot, shape {shape} needs a size: pass sizes= to FlatLayout")
    low, high = (np.broadcast_to(end, run).ravel() for end in kind.bounds)
    gaps = high.astype(np.uint64) - low.astype(np.uint64)  # may be too large for their own dtype
    if gaps.max() >= MAX_COLUMNS:
        widest = gaps.argmax()
        raise ValueError(
            f"[{low[widest]}, {high[widest]}] has too many values for a column each; "
            f"the limit is {MAX_COLUMNS:,}, so give the spec tighter bounds"
        )
    return _one_hot(rank, low, gaps.astype(np.int64) + 1, kind.dtype)


def one_hot_of_groups(counts: tuple[int, ...]) -> OneHot:
    least = np.zeros(len(counts), np.int32)
    return _one_hot(1, least, np.array(counts), "int32")._replace(is_groups=True)


def _one_hot(rank: int, least: Array, counts: Array, dtype: str) -> OneHot:
    if (total := int(counts.sum())) > MAX_PLACES:
        raise ValueError(f"it would take {total:,} places; the limit is {MAX_PLACES:,}")
    starts, owners = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)
    values = least[owners] + (np.arange(total) - starts[owners]).astype(dtype)
    uneven, distinct = None, np.unique(counts)
    if len(distinct) > 1:
        tables = [starts[counts == count, None] + np.arange(count) for count in distinct]
        uneven = Uneven(
            owners=pack(owners, "int32"),
            tables=tuple(pack(table, "int32") for table in tables),
            rows=pack(np.argsort(np.argsort(counts, kind="stable")), "int32"),
        )
    packed = pack(counts, "int32"), pack(starts, "int32"), pack(values, dtype)
    return OneHot(rank, *packed, int(distinct[-1]), uneven)


def runs_in(one_hot: OneHot, shape: tuple[Any, ...]) -> Any:
    """How often the run repeats in a leaf of this shape."""
    return math.prod(shape[: len(shape) - one_hot.rank])


def shape_of_choices(one_hot: OneHot, shape: tuple[int, ...]) -> tuple[int, ...]:
    if not one_hot.is_groups:
        return shape
    groups = one_hot.counts.shape[0]
    return (*shape[:-1], groups) if groups > 1 else shape[:-1]


def padded_places(one_hot: OneHot) -> tuple[Packed, Packed]:
    """Each choice's places, filled up to the largest count with its last; and which are its own."""
    counts, starts = one_hot.counts.unpack()[:, None], one_hot.starts.unpack()[:, None]
    if (total := len(counts) * one_hot.largest) > MAX_PLACES:
        raise ValueError(f"padded, it would take {total:,} places; the limit is {MAX_PLACES:,}")
    steps = np.arange(one_hot.largest)
    places = starts + np.minimum(steps, counts - 1)
    return pack(places.ravel(), "int32"), pack((steps < counts).ravel(), "bool")


# The last dim of the arrays below is one run.


def mark_values(xp: Backend, chosen: Any, one_hot: OneHot) -> Any:
    """From a value for each choice to a bool for each place."""
    device = xp.device_of(chosen)
    values = xp.constant(one_hot.values, device)
    if one_hot.uneven is not None:
        return xp.equal(xp.take_columns(chosen, xp.constant(one_hot.uneven.owners, device)), values)
    marks = xp.equal(chosen[..., None], xp.reshape(values, (-1, one_hot.largest)))
    return xp.reshape(marks, (*xp.dims(chosen)[:-1], one_hot.values.shape[0]))


def best_values(xp: Backend, scores: Any, one_hot: OneHot) -> Any:
    """From a score for each place to each choice's value with the highest."""
    device = xp.device_of(scores)
    within = xp.cast(reduce_each(xp, scores, one_hot, lambda runs: xp.np.argmax(runs, -1)), "int32")
    places = within + xp.constant(one_hot.starts, device)
    return xp.take(xp.constant(one_hot.values, device), places)


def reduce_each(xp: Backend, x: Any, one_hot: OneHot, reduce: Callable[[Any], Any]) -> Any:
    """From an entry for each place to one for each choice. `reduce` removes a last dim."""
    device, lead, results = xp.device_of(x), xp.dims(x)[:-1], []
    if one_hot.uneven is None:
        return reduce(xp.reshape(x, (*lead, one_hot.counts.shape[0], one_hot.largest)))
    for table in one_hot.uneven.tables:
        entries = xp.take_columns(x, xp.reshape(xp.constant(table, device), (-1,)))
        results.append(reduce(xp.reshape(entries, (*lead, *table.shape))))
    return xp.take_columns(xp.concat(results), xp.constant(one_hot.uneven.rows, device))
