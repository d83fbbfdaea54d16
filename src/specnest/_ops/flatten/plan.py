"""Work out, once for a nest, where each leaf lies in the vector and how it is written there."""

import math
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.columns import MAX_COLUMNS, Columns
from specnest._arrays.scaling import Scale, scale_between, scale_of_floats, working_dtype
from specnest._backends import Backend
from specnest._base.bounds import Array, Packed, pack
from specnest._base.dtypes import FORMATS, INTEGERS, LIMITS, parse_dtype
from specnest._ops.arguments import Sizes, lay_out
from specnest._ops.flatten.segments import Segments, segments_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached, each_leaf

# The arguments of `make_plan` after the nest. A plain tuple, which every tracer can follow.
Options = tuple[Any, bool | tuple[bool, ...], bool, tuple[int, ...] | None, Sizes | None]


class Unequal(NamedTuple):
    """A one-hot leaf whose elements differ in their bounds."""

    segments: Segments
    values: Packed  # that each place stands for
    # A mask has a column for each value from the least to the greatest, for every element.
    span: int
    mask_places: Packed | None  # where each place is in such a mask; None if it is too large


class Shift(NamedTuple):
    """Brings integer bounds towards zero, where floats are fine enough to tell values apart."""

    by: Packed  # in the signed dtype of the same width
    low: Packed  # the bounds afterwards
    high: Packed


class Coding(NamedTuple):
    """How one leaf is written. With none of the first five, each element is one number."""

    is_complex: bool = False
    columns: Columns | None = None  # one-hot, with the same places for every element
    unequal: Unequal | None = None
    groups: Segments | None = None  # one-hot already
    scale: Scale | None = None
    shift: Shift | None = None  # before the scale
    # What the bounds promise, for values that cannot be looked at without a wait.
    is_exact: bool = True  # no integer is rounded
    is_in_range: bool = True  # no float overflows


class VectorPlan(NamedTuple):
    dtype: str
    codings: tuple[Coding, ...]
    order: tuple[int, ...]  # the leaves' positions, from the first places to the last
    # The rest needs a size for every dim, and is empty without.
    shapes: tuple[tuple[int, ...], ...] = ()
    spans: tuple[tuple[int, int], ...] = ()  # where each leaf's places begin and end
    size: int = 0


def parse_vector_dtype(dtype: object) -> str:
    if (name := parse_dtype(dtype)) not in FORMATS:
        raise TypeError(f"dtype must be a float dtype, got {name}")
    return name


def make_plan(
    nest: Plan,
    dtype: object,
    one_hot: bool | tuple[bool, ...],
    normalize: bool,
    order: tuple[int, ...] | None,
    sizes: Sizes | None,
    stated: Plan | None = None,
) -> VectorPlan:
    """The plan for these `Options`.

    `one_hot` has a flag for each leaf. The functions pass one for all, which also gives every
    element of a leaf the same places. With no `sizes`, dims may stay unknown. `stated` is the
    user's spec, if `nest` has narrower dtypes.
    """
    name, count = parse_vector_dtype(dtype), len(nest.kinds)
    shapes = nest.shapes if sizes is None else lay_out(nest, sizes).shapes
    flags = one_hot if isinstance(one_hot, tuple) else (one_hot,) * count

    def code(kind: LeafKind, shape: Any, is_one_hot: bool, original: LeafKind) -> Coding:
        form = kind.flat_form()
        if form.groups:
            return Coding(groups=segments_of(np.array(form.groups)))
        if is_one_hot and form.can_be_one_hot:
            is_padded = not isinstance(one_hot, tuple)
            return Coding(columns=kind.columns()) if is_padded else _one_hot(kind, shape)
        if form.parts == 2:
            return Coding(is_complex=True, is_in_range=False)
        return _scaled(kind, original, name) if normalize else _numbers(kind, name)

    codings = tuple(
        each_leaf(nest, code, shapes, flags, (nest if stated is None else stated).kinds)
    )
    plan = VectorPlan(name, codings, tuple(range(count)) if order is None else order)
    return plan if sizes is None else _with_places(plan, shapes)


def plan_for(xp: Backend, spec: Plan, stored: Plan, options: Options) -> VectorPlan:
    """The plan for `stored`, which is the spec as `xp` holds it."""
    if xp.index_dtype() == "int32":
        return cached(spec, _narrow_plan, stored, options)
    return cached(stored, make_plan, *options)


def _narrow_plan(spec: Plan, stored: Plan, options: Options) -> VectorPlan:
    return make_plan(stored, *options, stated=spec)


def _with_places(plan: VectorPlan, shapes: Any) -> VectorPlan:
    spans, size = [(0, 0)] * len(shapes), 0
    for position in plan.order:
        coding, width = plan.codings[position], math.prod(shapes[position])
        if coding.unequal:
            width = coding.unequal.values.shape[0]
        elif coding.columns:
            width *= coding.columns.values.shape[0]
        elif coding.is_complex:
            width *= 2
        spans[position] = size, size + width
        size += width
    return plan._replace(shapes=shapes, spans=tuple(spans), size=size)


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


def _one_hot(kind: LeafKind, shape: tuple[int, ...]) -> Coding:
    if 0 in shape:
        return Coding()
    if not any(end.ndim for end in kind.bounds):
        return Coding(columns=kind.columns())
    low, high = (np.broadcast_to(end, shape).ravel() for end in kind.bounds)
    if (gaps := _distance(low, high)).max() >= MAX_COLUMNS:
        widest = gaps.argmax()
        raise ValueError(
            f"[{low[widest]}, {high[widest]}] has too many values for a column each; "
            f"the limit is {MAX_COLUMNS:,}, so give the spec tighter bounds"
        )
    segments = segments_of(gaps.astype(np.int64) + 1)
    owners = segments.owners.unpack()
    steps = segments.places.unpack() - segments.starts.unpack()[owners]
    values = low[owners] + steps.astype(kind.dtype)
    span, mask_places = int(high.max()) - int(low.min()) + 1, None
    if span * len(low) <= LIMITS["int32"][1]:
        columns = _distance(low.min(keepdims=True), values).astype(np.int32)
        mask_places = pack(owners * span + columns, "int32")
    return Coding(unequal=Unequal(segments, pack(values, kind.dtype), span, mask_places))


def _distance(low: Array, high: Array) -> Array:
    """`high - low` for integers, which may be too large for their own dtype."""
    return high.astype(np.uint64) - low.astype(np.uint64)


def _scaled(kind: LeafKind, original: LeafKind, dtype: str) -> Coding:
    """Integers are scaled by the bounds of `original`, so that every backend gives one vector."""
    work = working_dtype(kind.dtype, dtype)
    if kind.is_scalable:
        if not kind.is_scalable or (scale := scale_of_floats(kind.bounds, work)) is None:
            return _numbers(kind, dtype)
        return Coding(scale=scale, is_in_range=scale.bounded is None)
    low, high = kind.bounds
    reach, (least, greatest) = exact_up_to(work), LIMITS[kind.dtype]
    # A bound that floats round could be overstepped, unless the dtype ends there anyway.
    ends = np.concatenate([low[low != least], high[high != greatest]])
    if not ends.size or max(-int(ends.min()), int(ends.max())) <= reach:
        return Coding(scale=scale_between(*original.bounds, work))
    by = np.minimum(np.maximum(np.zeros(1, kind.dtype), low), high)
    by = by.reshape(np.broadcast_shapes(low.shape, high.shape))
    low, high = np.asarray(low - by), np.asarray(high - by)
    signed = kind.dtype.removeprefix("u")
    shift = Shift(pack(by.view(signed), signed), pack(low, kind.dtype), pack(high, kind.dtype))
    low, high = (np.asarray(end - by.astype(original.dtype)) for end in original.bounds)
    return Coding(scale=scale_between(low, high, work), shift=shift)
