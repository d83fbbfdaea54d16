"""One leaf's figures in the form that users get."""

import math
from typing import Any

import numpy as np

from specnest._base.dtypes import FORMATS, LIMITS
from specnest._ops.summary import sketch
from specnest._ops.summary.layout import layout_of
from specnest._ops.summary.moments import Moments
from specnest._ops.summary.pairs import Pair, backend_of_figure
from specnest._ops.summary.sketch import Sketch
from specnest._ops.summary.stored import on_host, sketch_on_host
from specnest._plan.leaf import LeafKind


def whole_number(count: Pair) -> Any:
    """As int64, or as the best that a backend without 64 bits has."""
    xp = backend_of_figure(count.value)
    if xp.dtype(count.value) == "float64":
        return xp.as_array(xp.cast(count.value, "int64"))
    if xp.is_traced(count.value):
        return count.value
    exact = np.asarray(sum(xp.to_host(part).astype(np.int64) for part in count))
    if exact.size and exact.max() > LIMITS["int32"][1]:
        return exact
    return xp.from_host(exact.astype(np.int32), xp.device_of(count.value))


def unless_empty(moments: Moments, figure: Any) -> Any:
    """A copy, in which a float is NaN if the element had no finite value."""
    xp = backend_of_figure(figure)
    if (dtype := xp.dtype(figure)) not in FORMATS:
        return xp.copy(figure)
    return xp.where(
        moments.count.value > 0, figure, xp.scalar(math.nan, dtype, xp.device_of(figure))
    )


def quantile(q: float, kind: LeafKind, moments: Moments | None, sample: Sketch) -> Any:
    """As an array like the mean."""
    if moments is None:
        return None
    layout = layout_of(kind)
    found = sketch.quantile(sketch_on_host(sample), q).reshape(layout.shape)
    exact = on_host(moments, layout)
    if q in (0, 1):
        found = exact.maximum if q else exact.minimum
    model = moments.mean.value
    xp = backend_of_figure(model)
    found = np.where(exact.count.value > 0, found, np.nan).astype(xp.dtype(model))
    return xp.from_host(found, xp.device_of(model))
