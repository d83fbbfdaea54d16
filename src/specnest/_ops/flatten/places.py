"""What each place of a vector holds, in words: its name, range and unit, and how that changed."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from specnest._base.bounds import round_floats
from specnest._base.dtypes import FORMATS, INTEGERS
from specnest._base.errors import format_path
from specnest._ops.flatten.one_hot import runs_in
from specnest._ops.flatten.plan import (
    NO_MAXIMUM,
    NO_MINIMUM,
    Coding,
    Options,
    VectorPlan,
    vector_plan,
)
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached
from specnest._specs.spec import Spec

_LONGEST_LIST = 32  # of neighbours with the same change. More than that share one line.


class Place(NamedTuple):
    number: int
    name: str
    element: tuple[int, ...]  # its index in the leaf
    element_name: str | None
    suffix: str  # `=2` for a one-hot value, `.real` or `.imag` for a part
    low: float  # of the element, or of the mark or part
    high: float
    is_scaled: bool
    unit: str | None


def flat_spec(spec: Plan, options: Options) -> Spec:
    """Ask for it through `cached`."""
    plan = cached(spec, vector_plan, options)
    places = [it for position in plan.order for it in _places(spec, plan, position)]
    ends = np.array([(-1, 1) if it.is_scaled else (it.low, it.high) for it in places], object)
    ends = round_floats(ends.reshape(-1, 2), plan.dtype, np.rint)  # as the values are rounded
    low, high = np.clip(ends, -FORMATS[plan.dtype].largest, FORMATS[plan.dtype].largest).T
    low = np.where(ends[:, 0] < low, -np.inf, low)
    high = np.where(ends[:, 1] > high, np.inf, high)
    units = [None if it.is_scaled else it.unit for it in places]
    return Spec(
        (plan.size,),
        plan.dtype,
        low if np.isfinite(low).any() else None,
        high if np.isfinite(high).any() else None,
        element_names=[it.name for it in places],
        units=units if any(units) else None,
    )


def _places(spec: Plan, plan: VectorPlan, position: int) -> list[Place]:
    kind, coding, shape = spec.kinds[position], plan.codings[position], plan.shapes[position]
    prefix = format_path(path) if (path := spec.paths[position]) else ""
    places: list[Place] = []
    elements = zip(np.ndindex(*shape), _meanings(kind, coding, shape), strict=False)
    for index, meanings in elements:
        own_name = kind.element_names[index[-1]] if kind.element_names else None
        shown = index[:-1] if own_name else index
        name = prefix + (str(list(shown)) if shown else "")
        name = f"{name}.{own_name}" if name and own_name else name or own_name or format_path(())
        unit = None if coding.one_hot else kind.unit_at(index[-1] if index else 0)
        for suffix, low, high, is_scaled in meanings:
            number = plan.spans[position][0] + len(places)
            identity = number, name + suffix, index, own_name, suffix
            places.append(Place(*identity, low, high, is_scaled, unit))
    return places


def _meanings(kind: LeafKind, coding: Coding, shape: tuple[int, ...]) -> Iterator[list[Any]]:
    """For each element: the suffix, bounds and `is_scaled` of each of its places."""
    if coding.is_complex:
        return itertools.repeat([(part, -np.inf, np.inf, False) for part in (".real", ".imag")])
    if (one_hot := coding.one_hot) and not one_hot.is_groups:
        choices = np.split(one_hot.values.unpack(), one_hot.starts.unpack()[1:])
        run = [[(f"={value}", 0, 1, False) for value in it.tolist()] for it in choices]
        return iter(run * runs_in(one_hot, shape))
    scale = coding.scale
    is_scaled = scale is not None and (scale.bounded is None or scale.bounded.unpack())
    bounds = kind.bounds if kind.dtype in INTEGERS else [end.astype(float) for end in kind.bounds]
    columns = [np.broadcast_to(it, shape).ravel().tolist() for it in (*bounds, is_scaled)]

    def meaning(low: float, high: float, is_scaled: bool) -> list[Any]:
        if kind.dtype in INTEGERS and not is_scaled:
            low, high = (
                -np.inf if low in NO_MINIMUM else low,
                np.inf if high in NO_MAXIMUM else high,
            )
        return [("", low, high, is_scaled)]

    return map(meaning, *columns)


def changes(
    old: Plan, old_options: Options, new: Plan, new_options: Options
) -> Iterator[tuple[Any, ...]]:
    """The first five fields of a `Change`, for each place that differs."""
    before, after = cached(old, vector_plan, old_options), cached(new, vector_plan, new_options)
    if before.dtype != after.dtype:
        yield (), "changed", f"the vector's dtype {before.dtype} -> {after.dtype}", None, None
    olds = {old.paths[position]: position for position in before.order}
    news = {new.paths[position]: position for position in after.order}
    for path in olds | news:
        was = _places(old, before, olds[path]) if path in olds else []
        now = _places(new, after, news[path]) if path in news else []
        old_leaf = old.specs[olds[path]] if path in olds else None
        new_leaf = new.specs[news[path]] if path in news else None
        for kind, detail in _changes_in_leaf(was, now):
            yield path, kind, detail, old_leaf, new_leaf


class _Difference(NamedTuple):
    kind: str
    what: object  # equal for places that changed alike
    place: Place
    words: str


def _changes_in_leaf(was: list[Place], now: list[Place]) -> Iterator[tuple[str, str]]:
    differences = sorted(_differences(was, now), key=lambda it: it.kind)
    for (kind, _), group in itertools.groupby(differences, lambda it: it[:2]):
        alike = list(group)
        if len(alike) <= _LONGEST_LIST:
            yield from ((kind, f"{it.place.name} {it.words}") for it in alike)
        else:
            first, last = alike[0], alike[-1]
            more = f"likewise {len(alike) - 1:,} more places, up to {last.place.name}"
            yield kind, f"{first.place.name} {first.words}; {more}"


def _differences(was: list[Place], now: list[Place]) -> Iterator[_Difference]:
    by_name = all(places and places[0].element_name for places in (was, now))

    def key(place: Place) -> tuple[object, ...]:
        element = (*place.element[:-1], place.element_name) if by_name else place.element
        return element, place.suffix

    unmatched = {key(place): place for place in now}
    for old in was:
        if (new := unmatched.pop(key(old), None)) is None:
            yield _Difference("removed", None, old, f"was removed from place {old.number}")
            continue
        if new.number != old.number:
            words = f"moved from place {old.number} to {new.number}"
            yield _Difference("moved", new.number - old.number, new, words)
        has_other_unit = old.unit and new.unit and old.unit != new.unit
        if has_other_unit or _scaled_from(old) != _scaled_from(new):
            words = f"was {_format_scale(old)}, and is {_format_scale(new)}"
            yield _Difference("scaled", words, new, words)
    for new in unmatched.values():
        yield _Difference("added", None, new, f"was added at place {new.number}")


def _scaled_from(place: Place) -> tuple[float, float] | None:
    return (place.low, place.high) if place.is_scaled else None


def _format_scale(place: Place) -> str:
    if not place.is_scaled:
        return f"unscaled in {place.unit}" if place.unit else "unscaled"
    return f"scaled from [{_short(place.low)}, {_short(place.high)}] {place.unit or ''}".rstrip()


def _short(bound: float) -> str:
    """0.1 rather than 0.10000000149011612, where it is a float32."""
    with np.errstate(over="ignore"):
        single = np.float32(bound)
    return str(single if isinstance(bound, float) and float(single) == bound else bound)
