"""What a summary holds for a whole nest, and how two are added."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from specnest._base.bounds import Array
from specnest._base.errors import locate
from specnest._ops.summary import arithmetic, sketch
from specnest._ops.summary.moments import (
    Layout,
    Moments,
    extremes_of,
    layouts_of,
    on_host,
    stacked_shape,
)
from specnest._ops.summary.sketch import Sketch
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached, each_leaf

T = TypeVar("T")


class Gaps(NamedTuple):
    """How a leaf that came from another project's file falls short of one that we measured."""

    lacks: tuple[str, ...] = ()  # the names of figures; stand-ins take their places
    levels: tuple[float, ...] = ()  # the only quantiles that it has, as the columns of its sketch


StoredLeaf = tuple[Moments | None, Sketch | None, Gaps]


class Contents(NamedTuple):
    """An entry for each leaf of the plan, which is `None` if the leaf has no such figures."""

    plan: Plan
    moments: Sequence[Moments | None]
    sketches: Sequence[Sketch | None] | None = None
    gaps: tuple[Gaps, ...] | None = None

    @property
    def has_all_quantiles(self) -> bool:
        return self.sketches is not None and self.gaps is None


def from_stored_leaves(plan: Plan, leaves: Sequence[StoredLeaf], has_sketches: bool) -> Contents:
    sketches = [sample for _, sample, _ in leaves] if has_sketches else None
    gaps = tuple([gaps for _, _, gaps in leaves])
    has_gaps = any(leaf.lacks for leaf in gaps)
    return Contents(plan, [it for it, _, _ in leaves], sketches, gaps if has_gaps else None)


def by_path(source: Plan, entries: Sequence[T], target: Plan) -> Sequence[T | None]:
    """The entries of one plan's leaves for those of another, where one lacks optional leaves."""
    if len(source.paths) == len(target.paths):
        return entries
    found = dict(zip(source.paths, entries, strict=True))
    return [found.get(path) for path in target.paths]


def require_figures(contents: Contents, *names: str) -> None:
    if contents.gaps is None:
        return
    for path, gaps in zip(contents.plan.paths, contents.gaps, strict=True):
        for name in names:
            if name in gaps.lacks:
                raise ValueError(f"{locate(path)}: the file of these statistics has no {name}")


def require_single(contents: Contents, purpose: str) -> None:
    for moments in contents.moments:
        if moments is not None and (shape := stacked_shape(moments)):
            raise ValueError(
                f"{purpose} needs one summary, but this is a stack of shape {shape}: "
                "take one with jax.tree.map(lambda x: x[i], summary)"
            )


def quantile_on_host(contents: Contents, position: int, q: float) -> Array:
    """For each element of a leaf that has figures: a float64, or an exact extreme."""
    layout, moments = cached(contents.plan, layouts_of)[position], contents.moments[position]
    assert layout and moments
    gaps = contents.gaps[position] if contents.gaps else None
    if q in (0, 1) and not (gaps and ("maximum" if q else "minimum") in gaps.lacks):
        return np.asarray(extremes_of(on_host(moments, layout))[int(q)])
    if gaps and q not in gaps.levels:
        listed = ", ".join(map(str, gaps.levels)) or "none"
        raise ValueError(f"the file of these statistics has no quantile {q}; it has {listed}")
    sample = contents.sketches[position] if contents.sketches else None
    assert sample
    if gaps:
        return sketch.on_host(sample).values[:, gaps.levels.index(q)].astype(np.float64)
    return sketch.quantile(sketch.on_host(sample), q)


def add(a: Contents, b: Contents) -> Contents:
    plan = a.plan
    _require_same_specs(plan, b.plan)
    if a.has_all_quantiles != b.has_all_quantiles:
        raise ValueError("cannot merge a summary with quantiles and one without")
    moments = each_leaf(plan, _add_moments, cached(plan, layouts_of), a.moments, b.moments)
    if a.gaps is not None or b.gaps is not None:
        return Contents(plan, moments, None, _gaps_of_sum(a, b))
    if a.sketches is None or b.sketches is None:
        return Contents(plan, moments)
    require_single(a, "adding quantiles")
    require_single(b, "adding quantiles")
    return Contents(plan, moments, each_leaf(plan, _add_sketches, a.sketches, b.sketches))


def _require_same_specs(a: Plan, b: Plan) -> None:
    if a is b or (a.paths == b.paths and a.kinds == b.kinds):
        return
    first, second = (dict(zip(plan.paths, plan.kinds, strict=True)) for plan in (a, b))
    for path in first | second:
        if first.get(path) == second.get(path):
            continue
        if path in first and path in second and (changes := second[path].name_changes(first[path])):
            cause = f"whose elements differ: {'; '.join(changes)}"
        else:
            one, other = (s[path].summary() if path in s else "absent" for s in (first, second))
            cause = f"of {one} and of {other}"
        raise ValueError(f"{locate(path)}: cannot merge summaries {cause}")
    raise ValueError("cannot merge summaries whose specs have their fields in different orders")


def _add_moments(
    kind: LeafKind, layout: Layout, a: Moments | None, b: Moments | None
) -> Moments | None:
    if a is None or b is None:
        return b if a is None else a
    return arithmetic.merge(layout, a, b)


def _add_sketches(kind: LeafKind, a: Sketch | None, b: Sketch | None) -> Sketch | None:
    if a is None or b is None:
        return b if a is None else a
    return sketch.merge(sketch.on_host(a), sketch.on_host(b))


def _gaps_of_sum(a: Contents, b: Contents) -> tuple[Gaps, ...]:
    """Listed quantiles are lost, since those of a sum do not follow from those of its parts."""
    require_figures(a, "count")
    require_figures(b, "count")
    none = [Gaps()] * len(a.moments)
    pairs = zip(a.gaps or none, b.gaps or none, strict=True)
    return tuple([Gaps(tuple(sorted({*x.lacks, *y.lacks}))) for x, y in pairs])
