"""Scale data by a summary's mean and deviation."""

from typing import Any

from specnest._arrays.casting import reads_as
from specnest._backends import Backend
from specnest._ops.summary.layout import Layout, layout_of
from specnest._ops.summary.moments import Moments
from specnest._ops.summary.pairs import backend_of_figure, transfer, transfer_pair
from specnest._ops.summary.stored import AllMoments
from specnest._plan.batch import read_batch
from specnest._plan.entry import takes_data
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build, each_leaf, to_user_values

LEAST_DEVIATION = 1e-4


@takes_data("value")
def rescale(value: Any, plan: Plan, all_moments: AllMoments, inverse: bool) -> Any:
    """Standardize the float leaves, or undo that. The others are copied."""
    batch = read_batch(value, plan)

    def of_leaf(kind: LeafKind, x: Any, moments: Moments | None) -> Any:
        xp = kind.backend_within(batch.xp)
        if moments is None or not kind.is_scalable:
            return xp.copy(x)
        with xp.broadcasting():
            return xp.as_array(_rescale_leaf(xp, x, moments, layout_of(kind), inverse))

    leaves = each_leaf(batch.plan, of_leaf, batch.leaves, all_moments)
    return build(plan, to_user_values(batch.xp, plan, leaves), None, value)


def _rescale_leaf(xp: Backend, x: Any, moments: Moments, layout: Layout, inverse: bool) -> Any:
    given, device = xp.dtype(x), xp.device_of(x)
    if not reads_as(given, layout.dtype):
        raise TypeError(f"cannot read {given} values as {layout.dtype}")
    dtype = "float64" if "float64" in (given, layout.dtype) else "float32"
    owner = backend_of_figure(moments.std.value)
    one = owner.scalar(1.0, owner.dtype(moments.std.value), owner.device_of(moments.std.value))
    std = owner.where(moments.std.value < LEAST_DEVIATION, one, moments.std.value)
    std = xp.cast(
        transfer(std if dtype == "float64" else owner.cast(std, dtype), xp, device), dtype
    )
    mean, rest = transfer_pair(moments.mean, xp, device, dtype)
    if layout.shape != layout.aligned_shape:
        mean, rest, std = (xp.reshape(part, layout.aligned_shape) for part in (mean, rest, std))
    x = xp.cast(x, dtype)
    if inverse:
        return xp.cast((x * std + rest) + mean, layout.dtype)
    centred = x - mean
    if xp.is_traced(x):  # or XLA would add the two constants first, which rounds the rest away
        centred = xp.where(x == x, centred, x)
    return xp.cast((centred - rest) / std, layout.dtype)
