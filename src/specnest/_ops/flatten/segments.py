"""One-hot places for choices that have different numbers of values, with no padding."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from specnest._backends import Backend
from specnest._base.bounds import Array, Packed, pack

MAX_PLACES = 2**26  # each has an entry in several tables


class Segments(NamedTuple):
    """A last dim cut into one stretch of places for each choice."""

    counts: Packed  # of each choice's places
    starts: Packed  # each choice's first place
    owners: Packed  # each place's choice
    places: Packed  # 0, 1, 2, ...
    # The choices that have one count, as a table of their places with a row for each.
    tables: tuple[Packed, ...]
    rows: Packed  # where each choice is among all those rows


def segments_of(counts: Array) -> Segments:
    if (total := int(counts.sum())) > MAX_PLACES:
        raise ValueError(f"it would take {total:,} places; the limit is {MAX_PLACES:,}")
    starts = np.cumsum(counts) - counts
    tables = [starts[counts == count, None] + np.arange(count) for count in np.unique(counts)]
    return Segments(
        counts=pack(counts, "int32"),
        starts=pack(starts, "int32"),
        owners=pack(np.repeat(np.arange(len(counts)), counts), "int32"),
        places=pack(np.arange(total), "int32"),
        tables=tuple(pack(table, "int32") for table in tables),
        rows=pack(np.argsort(np.argsort(counts, kind="stable")), "int32"),
    )


def spread(xp: Backend, x: Any, segments: Segments) -> Any:
    """From an entry for each choice to a copy of it in each of that choice's places."""
    return xp.take_columns(x, xp.constant(segments.owners, xp.device_of(x)))


def reduce_each(xp: Backend, x: Any, segments: Segments, reduce: Callable[[Any], Any]) -> Any:
    """From an entry for each place to one for each choice. `reduce` removes a last dim."""
    device, lead, results = xp.device_of(x), xp.dims(x)[:-1], []
    for table in segments.tables:
        entries = xp.take_columns(x, xp.reshape(xp.constant(table, device), (-1,)))
        results.append(reduce(xp.reshape(entries, (*lead, *table.shape))))
    return xp.take_columns(xp.concat(results), xp.constant(segments.rows, device))


def best_places(xp: Backend, scores: Any, segments: Segments) -> Any:
    """The place of each choice's highest score."""
    within = xp.cast(reduce_each(xp, scores, segments, xp.argmax), "int32")
    return within + xp.constant(segments.starts, xp.device_of(scores))
