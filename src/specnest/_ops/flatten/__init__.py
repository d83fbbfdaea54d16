"""Between a nest and one vector for each outer element, as networks take and give."""

from specnest._ops.flatten.functions import flat_slices, flatten, unflatten
from specnest._ops.flatten.layout import FlatLayout

__all__ = ["FlatLayout", "flat_slices", "flatten", "unflatten"]
