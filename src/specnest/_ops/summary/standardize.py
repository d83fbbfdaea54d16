"""Scale data by a summary's mean and deviation."""

import math
from typing import Any

from specnest._arrays.casting import limits_in
from specnest._backends import NUMPY_BACKEND, Backend
from specnest._backends.base import Dims
from specnest._base.errors import misfit
from specnest._base.tracing import trace_safe_cache
from specnest._ops.summary.arithmetic import SHRINK
from specnest._ops.summary.contents import Contents, by_path, require_figures
from specnest._ops.summary.moments import (
    MEAN,
    MEAN_REST,
    STD,
    Layout,
    Moments,
    Tensor,
    backend_of_figure,
    layouts_of,
    recast,
    require_readable,
    stacked_shape,
    transfer,
)
from specnest._plan.boxes import copy_inside
from specnest._plan.entry import takes_data
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import cached, each_leaf
from specnest._plan.walker import build_like, loops_for, read_batch

LEAST_DEVIATION = 1e-4  # as in loops/moments.h


@takes_data("value")
def rescale(value: Any, contents: Contents, inverse: bool, clip: float | None) -> Any:
    """Standardize the float leaves, or undo that. The others are copied."""
    require_figures(contents, "mean", "std")
    batch = read_batch(value, contents.plan)
    xp, plan = batch.xp, batch.plan

    def of_leaf(kind: LeafKind, x: Tensor, layout: Layout, moments: Moments | None) -> Tensor:
        if kind.holds_nests:
            return copy_inside(kind, x, how=0)
        own = kind.backend_within(xp)
        given = own.dtype(x)
        if given != kind.dtype:
            require_readable(given, kind.dtype)
        if not kind.is_scalable:
            return own.copy(x)
        if moments is None:
            raise ValueError("this summary has no figures for it, since it was not read")
        limit = math.inf if clip is None else _nearest_within(kind.dtype, clip)
        if not inverse and given == kind.dtype and layout.is_table:
            scaled = batch.loops.standardize(x, moments.floats, limit)
            if scaled is not None:
                return scaled
        with xp.broadcasting():
            shape = _figure_shape(layout, moments, batch.outer)
            return xp.as_array(_rescale(xp, x, moments, shape, kind.dtype, inverse, limit))

    all_moments = by_path(contents.plan, contents.moments, plan)
    leaves = each_leaf(plan, of_leaf, batch.leaves, cached(plan, layouts_of), all_moments)
    return build_like(xp, plan, leaves, value)


@trace_safe_cache
def _nearest_within(dtype: str, clip: float) -> float:
    """So that rounding to the dtype cannot take a result past `clip`."""
    return clip if clip == math.inf else float(limits_in(dtype, -clip, clip)[1].unpack())


def _figure_shape(layout: Layout, moments: Moments, outer: Dims) -> tuple[int, ...]:
    """In which a figure broadcasts against the leaf. Each summary of a stack has its own rows."""
    stack = stacked_shape(moments)
    if not stack:
        return layout.aligned_shape
    if tuple(outer[: len(stack)]) != stack:
        detail = f"a stack of summaries needs outer dims that begin with {stack}, got {outer}"
        raise misfit("outer_shape", detail, outer, stack)
    return (*stack, *[1] * (len(outer) - len(stack)), *layout.aligned_shape)


def _rescale(
    xp: Backend,
    x: Tensor,
    moments: Moments,
    shape: tuple[int, ...],
    result_dtype: str,
    inverse: bool,
    limit: float,
) -> Tensor:
    dtype = "float64" if "float64" in (xp.dtype(x), result_dtype) else "float32"
    if 0 in shape:
        return xp.copy(xp.cast(x, result_dtype))
    device = xp.device_of(x)
    rows = xp.cast(transfer(_mean_rest_and_std(moments.floats, dtype), xp, device), dtype)
    mean, rest, std = xp.unstack(xp.reshape(rows * SHRINK, (3, *shape)))
    x = xp.cast(x, dtype)
    if inverse:
        return xp.cast(
            _kept_apart(xp, _kept_apart(xp, x * std + rest) + mean) / SHRINK, result_dtype
        )
    scaled = (_kept_apart(xp, x * SHRINK - mean) - rest) / std
    if limit < math.inf:
        scaled = xp.clip(scaled, xp.scalar(-limit, dtype, device), xp.scalar(limit, dtype, device))
    return xp.cast(scaled, result_dtype)


def _mean_rest_and_std(floats: Tensor, dtype: str) -> Tensor:
    """No wider than `dtype`, since the values' side may have no 64 bits."""
    xp = backend_of_figure(floats)
    # NumPy is the quickest at such small work. Inside torch.func.grad, only C can view a tensor.
    (view,), _ = loops_for(xp).host_views([floats], False)
    if view is not None or (not xp.is_mutable and xp.on_host(floats)):
        xp, floats = NUMPY_BACKEND, xp.to_host(floats) if view is None else view
    mean, rest, std = floats[..., MEAN, :], floats[..., MEAN_REST, :], floats[..., STD, :]
    std = xp.where(std < LEAST_DEVIATION, xp.scalar(1.0, xp.dtype(std), xp.device_of(std)), std)
    if dtype == "float32":
        (mean, rest), std = recast(xp, mean, rest, dtype), xp.cast(std, dtype)
    return xp.stack([mean, rest, std])


def _kept_apart(xp: Backend, x: Tensor) -> Tensor:
    """`x`, which a compiler cannot see into. XLA would add `rest` to a constant mean first."""
    if not xp.is_traced(x):
        return x
    return xp.where(x == x, x, xp.scalar(math.nan, xp.dtype(x), xp.device_of(x)))
