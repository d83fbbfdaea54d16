"""Work out, once for a nest, where each leaf lies in the vector and how it is written there."""

import math
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.scaling import Scale, scale_between, scale_of_floats, slopes_of, working_dtype
from specnest._backends import Backend
from specnest._base.bounds import Array, Packed, compact, pack
from specnest._base.dims import Shape, is_static
from specnest._base.dtypes import FORMATS, INTEGERS, LIMITS, NUMPY
from specnest._ops import steps
from specnest._ops.arguments import Sizes, lay_out, require_known_dims
from specnest._ops.flatten.one_hot import OneHot, one_hot_of_groups, one_hot_of_integers, runs_in
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached, each_leaf
from specnest._specs.spec import Spec

# People write these for "no bound", also in a wider dtype. The 0 of an unsigned dtype is a bound.
NO_MINIMUM = (-(2**31), -(2**63))
NO_MAXIMUM = (2**31 - 1, 2**32 - 1, 2**63 - 1, 2**64 - 1)


class Options(NamedTuple):
    """A layout's arguments, read."""

    dtype: str
    one_hot: bool | tuple[bool, ...]  # for the whole nest, or for each leaf
    normalize: bool
    order: tuple[int, ...] | None  # the leaves' positions from first to last; None if sorted
    sizes: Sizes | None  # None leaves each value to give its own
    # A layout that an earlier release stored takes the limit of a wide dtype for a bound.
    scales_by_limits: bool = False


class Shift(NamedTuple):
    """Brings integer bounds towards zero, where floats are fine enough to tell values apart."""

    by: Packed  # in the signed dtype of the same width
    low: Packed  # the bounds afterwards
    high: Packed


class Coding(NamedTuple):
    """How one leaf is written. With none of the first three, each element is one number."""

    is_complex: bool = False
    one_hot: OneHot | None = None
    scale: Scale | None = None
    shift: Shift | None = None  # before the scale
    is_unbounded: bool = False  # an integer leaf that `normalize` cannot scale, or not all of
    # What the bounds promise, for values that cannot be looked at without a wait.
    is_exact: bool = True  # no integer is rounded
    is_in_range: bool = True  # no float overflows


class VectorPlan(NamedTuple):
    dtype: str
    codings: tuple[Coding, ...]
    order: tuple[int, ...]
    shapes: tuple[Any, ...]
    sized: tuple[int, ...]  # the leaves whose shapes come from `sizes`
    # The rest needs a size for every dim, and is empty without.
    spans: tuple[tuple[int, int], ...] = ()  # where each leaf's places begin and end
    size: int = 0


def vector_plan(spec: Plan, options: tuple[Any, ...], stored: Plan | None = None) -> VectorPlan:
    """Ask for it through `cached`. `stored` is the spec in a backend's narrower dtypes."""
    dtype, one_hot, normalize, order, sizes, scales_by_limits = options
    require_known_dims(spec, sizes or ())
    shapes = spec.shapes if sizes is None else lay_out(spec, sizes).shapes
    if not isinstance(one_hot, tuple):
        is_named = spec.paths == ((),)
        one_hot = each_leaf(spec, lambda kind: one_hot and expands(kind, is_named))

    def code(stated: LeafKind, kind: LeafKind, shape: Shape, is_one_hot: bool) -> Coding:
        form = kind.flat_form()
        if form.groups:
            return Coding(one_hot=one_hot_of_groups(form.groups))
        if is_one_hot:
            return Coding(one_hot=None if 0 in shape else one_hot_of_integers(kind, shape))
        if form.parts == 2:
            return Coding(is_complex=True, is_in_range=False)
        if not normalize:
            return _numbers(kind, dtype)
        if kind.is_scalable:
            return _scaled_floats(kind, dtype, scales_by_limits)
        bounded = np.True_ if scales_by_limits else has_both_bounds(stated)
        return _scaled_integers(kind, stated, bounded, dtype)

    codings = tuple(each_leaf(spec, code, (stored or spec).kinds, shapes, one_hot))
    sized = tuple(i for i, shape in enumerate(shapes) if shape != spec.shapes[i])
    plan = VectorPlan(dtype, codings, order or tuple(range(len(codings))), shapes, sized)
    return _with_spans(plan) if all(map(is_static, shapes)) else plan


def stored_vector_plan(spec: Plan, stored: Plan, options: Options) -> VectorPlan:
    """The plan for `stored`, which is the spec as a backend holds it."""
    if stored is spec:
        return cached(spec, vector_plan, options)
    return cached(spec, vector_plan, options, stored)


def _with_spans(plan: VectorPlan) -> VectorPlan:
    spans, size = [(0, 0)] * len(plan.shapes), 0
    for position in plan.order:
        coding, shape = plan.codings[position], plan.shapes[position]
        width = math.prod(shape) * (2 if coding.is_complex else 1)
        if coding.one_hot:
            width = runs_in(coding.one_hot, shape) * coding.one_hot.values.shape[0]
        spans[position] = size, size + width
        size += width
    return plan._replace(spans=tuple(spans), size=size)


def expands(kind: LeafKind, is_named: bool) -> bool:
    """Whether `one_hot=True` applies to a leaf, if said of it or only of a container around it."""
    if not kind.flat_form().can_be_one_hot:
        return False
    # Pixels fill their dtype, and counters have no bound. Neither is a choice among a few.
    return is_named or (not kind.is_open and bool(has_both_bounds(kind).all()))


def has_both_bounds(kind: LeafKind) -> Array:
    """For each element of an integer or bool leaf."""
    low, high = kind.bounds
    least, greatest = LIMITS[kind.dtype]
    no_minimum = np.array([end for end in NO_MINIMUM if end >= least], low.dtype)
    no_maximum = np.array([end for end in NO_MAXIMUM if end <= greatest], high.dtype)
    return np.asarray(~np.isin(low, no_minimum) & ~np.isin(high, no_maximum))


def exact_up_to(dtype: str) -> int:
    """The float dtype holds every integer up to this one."""
    return int(2 ** (FORMATS[dtype].fraction_bits + 1))


def fits_float32(kind: LeafKind) -> bool:
    """Whether a float32 vector holds every value of the leaf exactly."""
    if kind.dtype in INTEGERS:
        return _numbers(kind, "float32").is_exact
    return kind.dtype not in ("float64", "complex128")


def _numbers(kind: LeafKind, dtype: str) -> Coding:
    low, high = kind.bounds
    if kind.dtype in INTEGERS:
        return Coding(is_exact=max(-int(low.min()), int(high.max())) <= exact_up_to(dtype))
    return Coding(is_in_range=max(-float(low.min()), float(high.max())) <= FORMATS[dtype].largest)


def _scaled_floats(kind: LeafKind, dtype: str, by_limits: bool) -> Coding:
    scale = scale_of_floats(kind.bounds, working_dtype(kind.dtype, dtype), by_limits)
    if scale is None:
        return _numbers(kind, dtype)
    return Coding(scale=scale, is_in_range=scale.bounded is None)


def _scaled_integers(kind: LeafKind, stated: LeafKind, bounded: Any, dtype: str) -> Coding:
    """They are scaled by the bounds that were `stated`, so that every backend gives one vector."""
    if not bounded.any():
        return Coding(is_unbounded=True)
    work = working_dtype(kind.dtype, dtype)
    shift = _shift(kind, bounded, work)
    by = 0 if shift is None else shift.by.unpack().view(kind.dtype).astype(stated.dtype)
    low, high = (np.asarray(end - by) for end in stated.bounds)
    if bounded.all():
        return Coding(scale=scale_between(low, high, work), shift=shift)
    low, high = np.where(bounded, low.astype(work), -1), np.where(bounded, high.astype(work), 1)
    scale = scale_between(low, high, work)._replace(bounded=pack(bounded, "bool"))
    return Coding(scale=scale, shift=shift, is_unbounded=True)


def _shift(kind: LeafKind, bounded: Any, work: str) -> Shift | None:
    """Needed where floats would round a bound, unless the dtype ends there anyway."""
    least, greatest = np.array(LIMITS[kind.dtype], kind.dtype)
    low = compact(np.where(bounded, kind.bounds[0], least))
    high = compact(np.where(bounded, kind.bounds[1], greatest))
    ends = np.concatenate([low[low != least], high[high != greatest]])
    if not ends.size or max(-int(ends.min()), int(ends.max())) <= exact_up_to(work):
        return None
    by = np.minimum(np.maximum(np.zeros(1, kind.dtype), low), high)
    by = by.reshape(np.broadcast_shapes(low.shape, high.shape))
    signed = kind.dtype.removeprefix("u")
    ends_after = pack(low - by, kind.dtype), pack(high - by, kind.dtype)
    return Shift(pack(by.view(signed), signed), *ends_after)


class HostSteps(NamedTuple):
    """The plan as loops/flat.h reads it. A leaf with no step is left to the backend."""

    plan: VectorPlan
    dtype: np.dtype[Any]
    vector: Plan  # of the vector as one leaf
    encode: tuple[steps.Step | None, ...]
    decode: tuple[steps.Step | None, ...]


def host_steps(spec: Plan, options: Options) -> HostSteps:
    """Ask for them through `cached`."""
    plan = cached(spec, vector_plan, options)
    leaves = list(zip(spec.kinds, plan.codings, plan.shapes, strict=True))
    encode = tuple(_step(*leaf, is_encoding=True) for leaf in leaves)
    decode = tuple(_step(*leaf, is_encoding=False) for leaf in leaves)
    vector = plan_of(Spec((plan.size,), plan.dtype))
    return HostSteps(plan, NUMPY[plan.dtype], vector, encode, decode)


def host_slopes(spec: Plan, options: Options, is_decoding: bool) -> tuple[Packed | None, ...]:
    """The derivative of each leaf's step, where that scales. Ask for them through `cached`."""
    codings = cached(spec, vector_plan, options).codings
    return tuple(coding.scale and slopes_of(coding.scale, is_decoding) for coding in codings)


def times_slopes(xp: Backend, gradient: Any, slopes: Packed | None) -> Any:
    """A gradient, taken back through a step that scaled by these slopes or not at all."""
    return gradient if slopes is None else gradient * xp.constant(slopes, xp.device_of(gradient))


def _step(kind: LeafKind, coding: Coding, shape: Shape, is_encoding: bool) -> steps.Step | None:
    if coding.is_complex or coding.shift or (coding.scale and coding.is_unbounded and is_encoding):
        return None
    if coding.scale:
        action = steps.NORMALIZE if is_encoding else steps.DENORMALIZE
        return steps.scale_step(action, kind, shape, coding.scale)
    if (one_hot := coding.one_hot) is None or (one_hot.is_groups and is_encoding):
        return steps.cast_step(kind)
    least = one_hot.values.unpack()[one_hot.starts.unpack()]
    if int(least.max()) >= 2**62:  # the table is of int64
        return None
    table = np.stack([least.astype(np.int64), one_hot.counts.unpack().astype(np.int64)])
    action = steps.GROUPS if one_hot.is_groups else steps.ONE_HOT
    return steps.Step(action, kind.numpy_dtype, table.dtype, 1, table.tobytes())
