"""Read, write and arrange the rows of a batch."""

from specnest._ops.rows.read import reshape_outer, take
from specnest._ops.rows.write import put

__all__ = ["put", "reshape_outer", "take"]
