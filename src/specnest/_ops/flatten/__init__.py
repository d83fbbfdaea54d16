"""Between a nest and one vector for each outer element, as networks take and give."""

from specnest._ops.flatten.layout import (
    FlatLayout,
    flat_slices,
    flatten,
    layout_changes,
    unflatten,
)

__all__ = ["FlatLayout", "flat_slices", "flatten", "layout_changes", "unflatten"]
