"""Bounds from the observed range of each element."""

import numpy as np

from specnest._base.bounds import Array
from specnest._base.dtypes import FINITE_LIMITS, FORMATS, NUMPY
from specnest._ops.summary.layout import Layout, layout_of
from specnest._ops.summary.moments import Moments
from specnest._ops.summary.stored import on_host
from specnest._plan.base_spec import BaseSpec
from specnest._plan.leaf import LeafKind
from specnest._specs.spec import Spec


def observed_spec(
    margin: float, kind: LeafKind, spec: BaseSpec, moments: Moments | None
) -> BaseSpec:
    if moments is None or not isinstance(spec, Spec) or not kind.is_plain:
        return spec
    layout = layout_of(kind)
    low, high = _observed_bounds(on_host(moments, layout), layout, margin)
    return spec.replace(minimum=low, maximum=high)


def _observed_bounds(moments: Moments, layout: Layout, margin: float) -> tuple[Array, Array]:
    """From figures on the host. An element with no finite value keeps the bounds that it has."""
    least, greatest = FINITE_LIMITS[layout.dtype]
    low, high = (np.clip(x, least, greatest).ravel() for x in (moments.minimum, moments.maximum))
    if layout.dtype in FORMATS:
        with np.errstate(over="ignore"):
            extra = (high / 2 - low / 2) * margin * 2
            low, high = np.maximum(low - extra, least), np.minimum(high + extra, greatest)
    else:
        low, high = _widened_integers(low, high, margin, int(least), int(greatest))
        low, high = low.astype(NUMPY[layout.dtype]), high.astype(NUMPY[layout.dtype])
    was_seen = (moments.count.value > 0).reshape(layout.aligned_shape)
    low, high = (
        np.where(was_seen, new.reshape(was_seen.shape), old.unpack().astype(new.dtype))
        for new, old in ((low, layout.low), (high, layout.high))
    )
    return low, high


def _widened_integers(
    low: Array, high: Array, margin: float, least: int, greatest: int
) -> tuple[Array, Array]:
    """In uint64, which holds the distance between any two integers of one dtype."""
    floor, ceiling = (np.array([end % 2**64], np.uint64) for end in (least, greatest))
    start, stop = low.astype(np.uint64), high.astype(np.uint64)
    # A little is added before rounding down, because 0.29 * 100 is a little under 29.
    extra = np.minimum((stop - start) * margin + 1e-9, np.nextafter(2.0**64, 0)).astype(np.uint64)
    start, stop = start - np.minimum(extra, start - floor), stop + np.minimum(extra, ceiling - stop)
    return start.astype(low.dtype), stop.astype(low.dtype)
