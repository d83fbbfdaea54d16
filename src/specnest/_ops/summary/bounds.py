"""Bounds from the observed range, or from two quantiles, of each element."""

import numpy as np

from specnest._backends import NUMPY_BACKEND
from specnest._base.bounds import Array
from specnest._base.dtypes import FINITE_LIMITS, FORMATS, NUMPY
from specnest._ops.summary.contents import Contents, quantile_on_host
from specnest._ops.summary.moments import Layout, count_as, layouts_of, on_host
from specnest._plan.base_spec import BaseSpec
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import cached, each_leaf
from specnest._specs.spec import Spec


def observed_specs(
    contents: Contents, quantiles: tuple[float, float], margin: float
) -> list[BaseSpec]:
    """An element with no finite value keeps the bounds that it has."""

    def of_leaf(kind: LeafKind, spec: BaseSpec, layout: Layout, position: int) -> BaseSpec:
        moments = contents.moments[position]
        if moments is None or not (isinstance(spec, Spec) and kind.is_plain and layout.elements):
            return spec
        low, high = (quantile_on_host(contents, position, q) for q in quantiles)
        widen = _widened_floats if layout.dtype in FORMATS else _widened_integers
        counts = count_as(NUMPY_BACKEND, on_host(moments, layout), "int64")
        was_seen = (counts > 0).reshape(layout.aligned_shape)
        low, high = (
            np.where(was_seen, new.reshape(was_seen.shape), old.unpack().astype(new.dtype))
            for new, old in zip(
                widen(low, high, margin, layout.dtype), (layout.low, layout.high), strict=True
            )
        )
        return spec.replace(minimum=low, maximum=high)

    plan = contents.plan
    return each_leaf(plan, of_leaf, plan.specs, cached(plan, layouts_of), range(len(plan.paths)))


def _widened_floats(low: Array, high: Array, margin: float, dtype: str) -> tuple[Array, Array]:
    least, greatest = FINITE_LIMITS[dtype]
    low, high = np.clip(low, least, greatest), np.clip(high, least, greatest)
    with np.errstate(over="ignore"):
        extra = (high / 2 - low / 2) * margin * 2
        return np.maximum(low - extra, least), np.minimum(high + extra, greatest)


def _widened_integers(low: Array, high: Array, margin: float, dtype: str) -> tuple[Array, Array]:
    """In uint64, which holds the distance between any two integers of one dtype."""
    floor, ceiling = (np.array([int(end) % 2**64], np.uint64) for end in FINITE_LIMITS[dtype])
    start = as_integers(np.floor(low) if low.dtype.kind == "f" else low, dtype).astype(np.uint64)
    stop = as_integers(np.ceil(high) if high.dtype.kind == "f" else high, dtype).astype(np.uint64)
    # A little is added before rounding down, because 0.29 * 100 is a little under 29.
    extra = np.minimum((stop - start) * margin + 1e-9, np.nextafter(2.0**64, 0)).astype(np.uint64)
    start, stop = start - np.minimum(extra, start - floor), stop + np.minimum(extra, ceiling - stop)
    return start.astype(NUMPY[dtype]), stop.astype(NUMPY[dtype])


def as_integers(x: Array, dtype: str) -> Array:
    """Whole numbers as the nearest that `dtype` has, in 64 bits."""
    wide = np.dtype(np.uint64 if dtype == "uint64" else np.int64)
    least, greatest = (wide.type(end) for end in FINITE_LIMITS[dtype])
    with np.errstate(invalid="ignore"):
        return np.where(x >= greatest, greatest, np.where(x <= least, least, x.astype(wide)))
