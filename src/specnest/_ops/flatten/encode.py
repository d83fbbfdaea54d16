"""From a nest to vectors."""

import math
from typing import Any

from specnest._arrays.casting import cast_to_nearest, clip_to, is_between, limits_in, reads_as
from specnest._arrays.checked_cast import may_not_fit, require_all, require_fit
from specnest._arrays.columns import Columns
from specnest._arrays.scaling import Scale, to_unit_range
from specnest._backends import Backend
from specnest._base.dtypes import INTEGERS, LIMITS
from specnest._ops.flatten.plan import (
    Coding,
    Options,
    Shift,
    Unequal,
    exact_up_to,
    parse_vector_dtype,
    plan_for,
)
from specnest._ops.flatten.segments import reduce_each, spread
from specnest._plan.batch import read_batch
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, each_leaf
from specnest._plan.shapes import agree


def encode(value: object, spec: Plan, options: Options) -> Any:
    xp, nest, leaves, outer, device, _ = read_batch(value, spec)
    dtype = parse_vector_dtype(options[0])
    if dtype == "float64" and xp.index_dtype() == "int32":
        raise TypeError(f"{xp.name} holds no float64 while its 64-bit mode is off")
    plan = plan_for(xp, spec, nest, (dtype, *options[1:]))

    def encode_leaf(kind: LeafKind, x: Any, coding: Coding, shape: tuple[Any, ...]) -> Any:
        if not agree(shape, dims := xp.dims(x)[len(outer) :]):
            raise ValueError(f"the layout has places for shape {shape}, got {dims}")
        if plan.shapes and not all(isinstance(dim, int) for dim in dims):
            x = xp.reshape(x, (*outer, *shape))  # checks a dim that is unknown while tracing
        if coding.unequal is not None:
            x = xp.reshape(x, (*outer, math.prod(shape)))
        numbers = _as_numbers(xp, kind, x, coding, dtype)
        return xp.reshape(numbers, (*outer, math.prod(xp.dims(numbers)[len(outer) :])))

    with xp.broadcasting():
        pieces = each_leaf(nest, encode_leaf, leaves, plan.codings, plan.shapes or nest.shapes)
    if not pieces:
        return xp.zeros((dtype,), ((0,),), outer, device)[0]
    return xp.concat([pieces[position] for position in plan.order])


def _as_numbers(xp: Backend, kind: LeafKind, x: Any, coding: Coding, dtype: str) -> Any:
    if not reads_as(xp.dtype(x), kind.dtype if coding.is_complex else dtype):
        raise TypeError(f"expected {kind.dtype} values, got {xp.dtype(x)}")
    if coding.is_complex:
        _require_no_overflow(xp, x, kind.dtype, is_promised=False)
        x = xp.complex_parts(cast_to_nearest(xp, x, kind.dtype))
    elif coding.columns is not None:
        x = _one_hot(xp, kind, x, coding.columns)
    elif coding.unequal is not None:
        x = _one_hot_unequal(xp, kind, x, coding.unequal)
    elif coding.scale is not None:
        x = _normalized(xp, kind, x, coding.scale, coding.shift)
    elif xp.dtype(x) in INTEGERS:
        if xp.on_host(x) or not coding.is_exact:
            _require_exact(xp, x, dtype)
        return xp.cast(x, dtype)
    _require_no_overflow(xp, x, dtype, coding.is_in_range)
    return xp.cast(x, dtype)


def _require_no_overflow(xp: Backend, x: Any, dtype: str, is_promised: bool) -> None:
    """Bounds that rule it out are trusted on a device. While tracing there is nothing to see."""
    source = xp.dtype(x)
    if may_not_fit(source, dtype) and not xp.is_traced(x) and (xp.on_host(x) or not is_promised):
        require_fit(xp, x, dtype)


def _require_exact(xp: Backend, x: Any, dtype: str) -> None:
    reach = exact_up_to(dtype)
    least, greatest = LIMITS[xp.dtype(x)]
    if max(-least, greatest) <= reach:
        return
    limit = f"{dtype} holds integers exactly only up to {reach:,}"
    if xp.is_traced(x):
        raise ValueError(f"{limit}; give the spec bounds within that, or pass a wider dtype=")
    fits = is_between(xp, x, *limits_in(xp.dtype(x), -reach, reach))
    require_all(xp, x, fits, f"would be rounded: {limit}; pass a wider dtype=")


def _one_hot(xp: Backend, kind: LeafKind, x: Any, columns: Columns) -> Any:
    integers = cast_to_nearest(xp, x, kind.dtype)
    hot = xp.equal(integers[..., None], xp.constant(columns.values, xp.device_of(x)))
    if xp.on_host(x):
        _require_placed(xp, x, integers, xp.sum(xp.cast(hot, "int32")))
    return hot


def _one_hot_unequal(xp: Backend, kind: LeafKind, x: Any, unequal: Unequal) -> Any:
    integers = cast_to_nearest(xp, x, kind.dtype)
    values = xp.constant(unequal.values, xp.device_of(x))
    hot = xp.equal(spread(xp, integers, unequal.segments), values)
    if xp.on_host(x):
        ones = reduce_each(xp, xp.cast(hot, "int32"), unequal.segments, xp.sum)
        _require_placed(xp, x, integers, ones)
    return hot


def _require_placed(xp: Backend, x: Any, integers: Any, ones: Any) -> None:
    is_same = xp.equal(cast_to_nearest(xp, integers, xp.dtype(x)), x)
    require_all(xp, x, is_same & (ones > 0), "is not one of the spec's values")


def _normalized(xp: Backend, kind: LeafKind, x: Any, scale: Scale, shift: Shift | None) -> Any:
    work = scale.low.dtype
    _require_no_overflow(xp, x, work, is_promised=scale.bounded is None)
    if shift is None:
        return to_unit_range(xp, xp.cast(x, work), scale)
    # Only the part within the bounds is shifted as an integer, since that cannot wrap.
    assert kind.low and kind.high
    inside = clip_to(xp, cast_to_nearest(xp, x, kind.dtype), kind.low, kind.high)
    shifted = xp.bitcast(inside, shift.by.dtype) - xp.constant(shift.by, xp.device_of(x))
    beyond = xp.cast(x, work) - xp.cast(inside, work)
    return to_unit_range(xp, xp.cast(xp.bitcast(shifted, kind.dtype), work) + beyond, scale)
