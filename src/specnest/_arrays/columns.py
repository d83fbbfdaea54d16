"""The values of an integer leaf as columns, for masks and one-hot vectors."""

from typing import Any, NamedTuple

import numpy as np

from specnest._backends import Backend
from specnest._core.bounds import Array, Packed, pack
from specnest._core.dtypes import INTEGERS
from specnest._core.spec import BaseSpec, SparseSpec

MAX_COLUMNS = 2**20


class Columns(NamedTuple):
    """Column `j` stands for the leaf's least minimum plus `j`."""

    values: Packed
    # Each element's own range, with a last dim of 1. None where every element has every column.
    limits: tuple[Packed, Packed] | None


def columns_of(spec: BaseSpec, narrowed: tuple[Array, Array] | None = None) -> Columns:
    if spec._dtype not in INTEGERS or isinstance(spec, SparseSpec):
        raise TypeError(f"only a dense integer leaf has a column for each value, got {spec!r}")
    low, high = spec._low.unpack(), spec._high.unpack()
    least, greatest = int(low.min()), int(high.max())
    if greatest - least >= MAX_COLUMNS:
        raise ValueError(
            f"[{least}, {greatest}] has too many values for a column each; "
            f"the limit is {MAX_COLUMNS:,}, so give the spec tighter bounds"
        )
    values = pack(np.arange(greatest - least + 1).astype(spec.dtype) + low.min(), spec._dtype)
    low, high = narrowed or (low, high)
    if int(low.max()) == least and int(high.min()) == greatest:
        return Columns(values, None)
    return Columns(values, (pack(low[..., None], spec._dtype), pack(high[..., None], spec._dtype)))


def within_bounds(xp: Backend, columns: Columns, device: Any) -> Any:
    """Which columns each element may take; `None` if all."""
    if columns.limits is None:
        return None
    values = xp.constant(columns.values, device)
    low, high = (xp.constant(limit, device) for limit in columns.limits)
    return xp.at_most(low, values) & xp.at_most(values, high)
