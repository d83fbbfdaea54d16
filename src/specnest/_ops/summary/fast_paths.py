"""The C code for a table with a column for each element. `None` leaves the work to NumPy."""

import numpy as np

from specnest._base.bounds import Array
from specnest._native import native
from specnest._ops.summary.layout import Layout
from specnest._ops.summary.moments import Moments
from specnest._ops.summary.pairs import Pair, exact_sum

MOST_SORTED_ROWS = 2**16  # as in loops/ranks.h


def moments(table: Array, layout: Layout) -> Moments | None:
    if not native:
        return None
    bounds = np.empty((2, *layout.aligned_shape), table.dtype)
    bounds[0], bounds[1] = layout.low.unpack(), layout.high.unpack()
    if (found := native.moments(table, *bounds.reshape(2, -1))) is None:
        return None
    *counts, center, offset, std = found[0].reshape(-1, *layout.shape)
    zeros = np.zeros(layout.shape)
    counts = [Pair(count, zeros) for count in counts]
    extremes = found[1].reshape(2, *layout.shape)
    return Moments._make([*counts, exact_sum(center, offset), Pair(std, zeros), *extremes])


def at_ranks(table: Array, ranks: Array) -> Array | None:
    return native.at_ranks(table, ranks) if native else None
