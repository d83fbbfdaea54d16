"""Merge the figures of two summaries, wherever each is."""

from typing import Any

from specnest._backends import NUMPY_BACKEND
from specnest._base.errors import locate
from specnest._ops.summary import moments, sketch
from specnest._ops.summary.layout import layout_of
from specnest._ops.summary.moments import Moments
from specnest._ops.summary.pairs import backend_of_figure
from specnest._ops.summary.sketch import Sketch
from specnest._ops.summary.stored import AllMoments, AllSketches, sketch_on_host
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, each_leaf

Parts = tuple[Plan, AllMoments, AllSketches]


def merge(a: Parts, b: Parts) -> tuple[AllMoments, AllSketches]:
    (nest, moments_a, sketches_a), (other_nest, moments_b, sketches_b) = a, b
    _require_same_specs(nest, other_nest)
    if (sketches_a is None) != (sketches_b is None):
        raise ValueError("cannot merge a summary with quantiles and one without")
    merged = each_leaf(nest, _merge_moments, moments_a, moments_b)
    if sketches_a is None or sketches_b is None:
        return merged, None
    return merged, each_leaf(nest, _merge_sketches, sketches_a, sketches_b)


def _require_same_specs(a: Plan, b: Plan) -> None:
    if a is b or (a.paths == b.paths and a.kinds == b.kinds):
        return
    first, second = (dict(zip(nest.paths, nest.kinds, strict=True)) for nest in (a, b))
    for path in first | second:
        if first.get(path) != second.get(path):
            one, other = (s[path].summary() if path in s else "absent" for s in (first, second))
            raise ValueError(f"{locate(path)}: cannot merge summaries of {one} and of {other}")
    raise ValueError("cannot merge summaries whose specs have their fields in different orders")


def _merge_moments(kind: LeafKind, a: Moments | None, b: Moments | None) -> Moments | None:
    if a is None or b is None:
        return b if a is None else a
    layout = layout_of(kind)
    model = (a if _claim(a) >= _claim(b) else b).mean.value
    xp = backend_of_figure(model)
    place = xp, xp.device_of(model), xp.dtype(model)
    return moments.merge(xp, moments.moved(a, layout, *place), moments.moved(b, layout, *place))


def _claim(figures: Moments) -> int:
    """The result goes where a trace needs it, else where it loses no bits, else to a framework."""
    x: Any = figures.mean.value
    xp = backend_of_figure(x)
    return 4 * xp.is_traced(x) + 2 * (xp.dtype(x) == "float64") + (xp is not NUMPY_BACKEND)


def _merge_sketches(kind: LeafKind, a: Sketch | None, b: Sketch | None) -> Sketch | None:
    if a is None or b is None:
        return b if a is None else a
    return sketch.merge(sketch_on_host(a), sketch_on_host(b))
