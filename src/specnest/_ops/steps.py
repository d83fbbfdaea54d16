"""What the compiled loops of loops/steps.h and flat.h are to do with each leaf."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.scaling import Scale
from specnest._base.bounds import Array, as_runs
from specnest._base.dims import Shape, is_static
from specnest._plan.leaf import LeafKind

# steps.h has the same numbers. The rows of each action's table are:
CAST, COPY = 0, 1  # none. A copy keeps the dtype that the data has
CLIP = 2  # the minima and the maxima
NORMALIZE, DENORMALIZE = 3, 4  # see `scale_step`
ONE_HOT = 5  # each element's least value, and its number of values
GROUPS = 6  # zeros, and each group's number of places


class Step(NamedTuple):
    action: int
    dtype: np.dtype[Any]  # the leaf's
    table_dtype: np.dtype[Any] | None = None
    repeat: int = 1  # as in bounds.as_runs
    table: bytes | None = None


def cast_step(kind: LeafKind) -> Step:
    return Step(CAST, kind.numpy_dtype)


def clip_step(kind: LeafKind) -> Step | None:
    return _table_step(CLIP, kind, kind.shape, kind.bounds)


def scale_step(action: int, kind: LeafKind, shape: Shape, scale: Scale) -> Step | None:
    """`_arrays/scaling.py` with all left out that changes no bit for ordinary bounds.

    Its `unit` is a power of two, and so matters only near overflow and underflow. Without those,
    rounding keeps the order of values, and none leaves the range. `None` for other bounds.
    """
    low, high, unit, half_width, shift = (
        it.unpack() for it in (scale.low, scale.high, scale.unit, scale.half_width, scale.shift)
    )
    larger = np.maximum(abs(low), abs(high)).astype(float)
    least = np.maximum(2.0**-40, larger * 2.0**-100)
    if larger.max() > 2.0**100 or any(
        ((end != 0) & (abs(end) < least)).any() for end in (low, high)
    ):
        return None
    half_width = half_width / unit
    # Each row, and what stands in it to leave an element as it is, even the sign of its zero.
    if action == NORMALIZE:  # (x - low) / half_width - shift
        rows = [(low, 0.0), (half_width, 1.0), (shift, 0.0)]
    else:  # low + (x + 1) * slope below 0, and else high + (x - 1) * slope
        rows = [(low, -0.0), (high, -0.0), (half_width * shift, 1.0), (np.ones(()), 0.0)]
    bounded = True if scale.bounded is None else scale.bounded.unpack()
    return _table_step(
        action, kind, shape, [np.where(bounded, *row).astype(low.dtype) for row in rows]
    )


def _table_step(action: int, kind: LeafKind, shape: Shape, rows: Sequence[Array]) -> Step | None:
    """A step with constants for each element. The rows broadcast to the leaf's shape.

    `None` if they cannot be laid out, since a dim that they span is unknown or empty.
    """
    table = np.stack(np.broadcast_arrays(*rows))
    spanned = shape[len(shape) + 1 - table.ndim :]
    if not is_static(spanned) or 0 in spanned:
        return None
    repeat, runs = as_runs(table, shape)
    return Step(action, kind.numpy_dtype, runs.dtype, repeat, runs.tobytes())
