"""The values of an integer leaf as columns, for masks and one-hot vectors."""

from typing import Any, NamedTuple

import numpy as np

from specnest._backends import Backend
from specnest._base.bounds import Array, Packed, pack
from specnest._base.dtypes import name_of

MAX_COLUMNS = 2**20


class Columns(NamedTuple):
    """One column for each value, from the least minimum of any element to the greatest maximum."""

    values: Packed
    # Each element's own range, with a last dim of 1. None where every element has every column.
    limits: tuple[Packed, Packed] | None
    # For a one-hot leaf, the sizes of its groups.
    groups: tuple[int, ...] = ()


def columns_of(bounds: tuple[Array, Array], narrowed: tuple[Array, Array]) -> Columns:
    """A column for each integer within `bounds`. Elements may take only those within `narrowed`."""
    dtype, least, greatest = name_of(bounds[0].dtype), int(bounds[0].min()), int(bounds[1].max())
    if greatest - least >= MAX_COLUMNS:
        raise ValueError(
            f"[{least}, {greatest}] has too many values for a column each; "
            f"the limit is {MAX_COLUMNS:,}, so give the spec tighter bounds"
        )
    values = pack(np.arange(greatest - least + 1).astype(dtype) + bounds[0].min(), dtype)
    low, high = narrowed
    if int(low.max()) == least and int(high.min()) == greatest:
        return Columns(values, None)
    return Columns(values, (pack(low[..., None], dtype), pack(high[..., None], dtype)))


def within_bounds(xp: Backend, columns: Columns, device: Any) -> Any:
    """Which columns each element may take; `None` if all."""
    if columns.limits is None:
        return None
    values = xp.constant(columns.values, device)
    low, high = (xp.constant(limit, device) for limit in columns.limits)
    return xp.at_most(low, values) & xp.at_most(values, high)
