"""From a nest to vectors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from specnest._arrays.casting import cast_to_nearest, clip_to, is_between, limits_in, reads_as
from specnest._arrays.checked_cast import may_not_fit, require_all, require_fit
from specnest._arrays.scaling import Scale, to_unit_range
from specnest._backends import Backend
from specnest._backends.base import Dims
from specnest._base.bounds import first_index
from specnest._base.dtypes import INTEGERS, LIMITS
from specnest._base.errors import SpecError, Violation, misfit, raise_for
from specnest._native import NO_LOOPS, native
from specnest._ops.flatten.one_hot import OneHot, mark_values, runs_in
from specnest._ops.flatten.plan import (
    Coding,
    Options,
    Shift,
    VectorPlan,
    exact_up_to,
    host_slopes,
    host_steps,
    stored_vector_plan,
    times_slopes,
    vector_plan,
)
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached, each_leaf
from specnest._plan.shapes import agree
from specnest._plan.walker import Batch, read_batch


def encode(value: object, spec: Plan, options: Options) -> Any:
    batch = read_batch(value, spec)
    if spec.optional and len(batch.leaves) != len(spec.paths):
        raise _absent_entries(spec, batch.plan)
    if options.sizes:
        _require_sizes(batch, cached(spec, vector_plan, options))
    if batch.loops is NO_LOOPS:
        return _encode_rest(batch, spec, options, [None] * len(batch.leaves))

    host = cached(spec, host_steps, options)
    vector, spans, tracked = native.flatten(
        batch.leaves, batch.outer, host.encode, host.plan.order, host.dtype
    )
    if tracked:
        vector = _with_gradient(batch, options, vector, spans, tracked)
    if spans is None or None not in spans:
        return vector
    pieces = [span and vector[..., span[0] : span[1]] for span in spans]
    return _encode_rest(batch, spec, options, pieces)


def _with_gradient(
    batch: Batch, options: Options, vector: Any, spans: Any, tracked: Sequence[int]
) -> Any:
    xp, spec, leaves = batch.xp, batch.plan, [batch.leaves[i] for i in tracked]
    shapes = [leaf.shape for leaf in leaves]

    def derivative(gradient: Any) -> list[Any]:
        slopes = cached(spec, host_slopes, options, False)
        parts = [gradient[..., spans[i][0] : spans[i][1]] for i in tracked]
        return [
            times_slopes(xp, xp.reshape(part, shape), slopes[i])
            for i, part, shape in zip(tracked, parts, shapes, strict=True)
        ]

    return xp.attach_gradients([vector], leaves, derivative)[0]


def _encode_rest(batch: Batch, spec: Plan, options: Options, pieces: list[Any]) -> Any:
    """Have the backend make each piece of the vector that is still `None`, and join them all."""
    xp, outer = batch.xp, batch.outer
    if options.dtype == "float64" and xp.index_dtype() == "int32":
        raise TypeError(f"{xp.name} holds no float64 while its 64-bit mode is off")
    plan = stored_vector_plan(spec, batch.plan, options)

    def encode_leaf(kind: LeafKind, x: Any, coding: Coding, shape: Dims, piece: Any) -> Any:
        if piece is not None:
            return piece
        dims = xp.dims(x)[len(outer) :]
        if plan.spans and not all(isinstance(dim, int) for dim in dims):
            x = xp.reshape(x, (*outer, *shape))  # checks a dim that is unknown while tracing
        numbers = _as_numbers(xp, kind, x, outer, coding, plan.dtype)
        return xp.reshape(numbers, (*outer, math.prod(xp.dims(numbers)[len(outer) :])))

    with xp.broadcasting():
        pieces = each_leaf(batch.plan, encode_leaf, batch.leaves, plan.codings, plan.shapes, pieces)
    if not pieces:
        return xp.zeros((plan.dtype,), ((0,),), outer, batch.device)[0]
    return xp.concat([pieces[position] for position in plan.order])


def _absent_entries(spec: Plan, present: Plan) -> SpecError:
    detail = "is absent, but has places in the vector; `pad` fills absent entries with zeros"
    found = set(present.paths)
    return SpecError([Violation(it, "missing", detail) for it in spec.paths if it not in found])


def _require_sizes(batch: Batch, plan: VectorPlan) -> None:
    """The walker lets a named dim have any size."""
    rank, faults = len(batch.outer), []
    for position in plan.sized:
        shape, dims = plan.shapes[position], batch.xp.dims(batch.leaves[position])[rank:]
        if not agree(shape, dims):
            detail = f"the layout has places for shape {shape}, got {dims}"
            faults.append(Violation(batch.plan.paths[position], "shape", detail, dims, shape))
    raise_for(faults)


def _as_numbers(
    xp: Backend, kind: LeafKind, x: Any, outer: Dims, coding: Coding, dtype: str
) -> Any:
    given = xp.dtype(x)
    if not reads_as(given, kind.dtype):
        detail = f"expected {kind.dtype} values, got {given}"
        raise misfit("dtype", detail, given, kind.dtype, of_type=True)
    if coding.is_unbounded and given in INTEGERS:
        _require_unrounded(xp, x, dtype, coding.scale)
    if coding.is_complex:
        _require_no_overflow(xp, x, kind.dtype, is_promised=False)
        x = xp.complex_parts(cast_to_nearest(xp, x, kind.dtype))
    elif coding.one_hot is not None and not coding.one_hot.is_groups:
        x = _one_hot(xp, kind, x, outer, coding.one_hot)
    elif coding.scale is not None:
        x = _normalized(xp, kind, x, coding.scale, coding.shift)
    elif given in INTEGERS:
        if not coding.is_unbounded and (xp.on_host(x) or not coding.is_exact):
            _require_exact(xp, x, dtype)
        return xp.cast(x, dtype)
    _require_no_overflow(xp, x, dtype, coding.is_in_range)
    return xp.cast(x, dtype)


def _require_no_overflow(xp: Backend, x: Any, dtype: str, is_promised: bool) -> None:
    """Bounds that rule it out are trusted on a device. While tracing there is nothing to see."""
    source = xp.dtype(x)
    if may_not_fit(source, dtype) and not xp.is_traced(x) and (xp.on_host(x) or not is_promised):
        require_fit(xp, x, dtype)


def _rounds_from(dtype: str) -> str:
    return f"{dtype} holds integers exactly only up to {exact_up_to(dtype):,}"


def _require_exact(xp: Backend, x: Any, dtype: str) -> None:
    reach = exact_up_to(dtype)
    least, greatest = LIMITS[xp.dtype(x)]
    if max(-least, greatest) <= reach:
        return
    limit = _rounds_from(dtype)
    if xp.is_traced(x):
        raise ValueError(f"{limit}; give the spec bounds within that, or pass a wider dtype=")
    fits = is_between(xp, x, *limits_in(xp.dtype(x), -reach, reach))
    require_all(xp, x, fits, f"would be rounded: {limit}; pass a wider dtype=")


def _require_unrounded(xp: Backend, x: Any, dtype: str, scale: Scale | None) -> None:
    """For integers that `normalize` leaves as they are. Like floats, they pass while tracing."""
    if xp.is_traced(x):
        return
    with np.errstate(over="ignore"):
        floats = xp.cast(x, dtype)
    fits = xp.equal(cast_to_nearest(xp, floats, xp.dtype(x)), x)
    fits = fits & is_between(xp, floats, *limits_in(dtype, *LIMITS[xp.dtype(x)]))
    if scale is not None and scale.bounded is not None:
        fits = fits | xp.constant(scale.bounded, xp.device_of(x))
    advice = "give the spec bounds to scale it by, or pass a wider dtype="
    require_all(xp, x, fits, f"would be rounded: {_rounds_from(dtype)}; {advice}")


def _one_hot(xp: Backend, kind: LeafKind, x: Any, outer: Dims, one_hot: OneHot) -> Any:
    integers = cast_to_nearest(xp, x, kind.dtype)
    if xp.on_host(x):
        _require_placed(xp, kind, x, integers)
    runs = runs_in(one_hot, xp.dims(x)[len(outer) :])
    return mark_values(xp, xp.reshape(integers, (*outer, runs, one_hot.counts.shape[0])), one_hot)


def _require_placed(xp: Backend, kind: LeafKind, x: Any, integers: Any) -> None:
    assert kind.low and kind.high
    is_same = xp.equal(cast_to_nearest(xp, integers, xp.dtype(x)), x)
    has_place = is_same & is_between(xp, integers, kind.low, kind.high)
    if not xp.all(has_place):
        index = first_index(~xp.to_host(has_place))
        number, at = xp.to_host(x)[index].item(), f" at {list(index)}" * bool(index)
        ends = tuple(np.broadcast_to(end, xp.dims(x))[index].item() for end in kind.bounds)
        raise misfit("bounds", f"{number}{at} is not one of the spec's values", number, ends)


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
