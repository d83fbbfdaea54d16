"""Turn values of one nest into values of another, by element names and units.

`matching` and `filling` decide where each element comes from, `recipes` turns that into array
operations, and `table` into words.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from specnest._backends import Backend
from specnest._base.cache import BoundedCache
from specnest._base.errors import Path, Violation, at_leaf, locate, raise_for
from specnest._base.tracing import SkipsAutograph, outside_graph, skip_autograph
from specnest._native import NO_LOOPS
from specnest._ops.adapter import matching
from specnest._ops.adapter.filling import read_fills
from specnest._ops.adapter.matching import Route
from specnest._ops.adapter.recipes import Recipe, bind, conversion_for, recipe_for, run
from specnest._ops.adapter.table import format_adapter
from specnest._ops.convert import Request, converted
from specnest._plan.entry import takes_data
from specnest._plan.frozen import freeze, plan_of
from specnest._plan.plan import Plan, build, each_leaf, present_in, to_user_values, without
from specnest._plan.storable import as_storable
from specnest._plan.walker import EXACT_DTYPES, Batch, outer_of, walk


class _Bound(NamedTuple):
    """An adapter for one backend and device, and for values that have the same entries."""

    source: Plan  # kept so that its id, by which this is found, stays its own
    target: Plan
    recipes: list[Recipe]


class Adapter(SkipsAutograph):
    """Turns values of the nest `source` into values of the nest `target`. It never guesses.

    Elements are matched by name, or by position where a side has no names. Units are converted
    where both sides have them. Print it to see where each element comes from.

    Args:
        source: A nest of specs. Its leaves and elements that feed nothing are dropped.
        target: Likewise.
        sources: From a target leaf's path to the path, or list of paths, of the source leaves that
            feed it. A path is a tuple, or a string as `describe` prints it. By default, the same.
        rename: From names of the source's elements to the target's.
        fill: For elements that the source lacks: a number, or a partial nest over `target` of
            numbers, arrays, or dicts from element names to numbers.

    Raises:
        ValueError: An element has no source or two, its unit cannot be converted, or an entry of
            `sources`, `rename` or `fill` matches nothing.

    Example:
        >>> robot = sn.Spec((2,), "float32", element_names=["lift", "pan"], units="mm")
        >>> policy = sn.Spec((2,), "float32", element_names=["pan", "lift"], units="m")
        >>> sn.Adapter(robot, policy)(np.float32([500, 2000]))
        array([2. , 0.5], dtype=float32)
    """

    @skip_autograph
    def __init__(
        self,
        source: object,
        target: object,
        *,
        sources: Mapping[Any, str | Path | list[Any]] | None = None,
        rename: Mapping[str, str] | None = None,
        fill: object = None,
    ) -> None:
        outside_graph(self._match)(source, target, sources, rename, fill)

    def _match(
        self, source: object, target: object, sources: Any, rename: Any, fill: object
    ) -> None:
        source, target = freeze(source), freeze(target)
        old, new = plan_of(source), plan_of(target)
        self._connect(old, new, matching.match(old, new, sources, rename), fill)
        options = copy.deepcopy((sources and dict(sources), rename and dict(rename), fill))
        self._made_by: tuple[Any, ...] = Adapter._remake, (source, target, *options)

    def _connect(self, source: Plan, target: Plan, routes: Sequence[Route], fill: object) -> None:
        self._source, self._target, self._routes = source, target, routes
        matching.require_passable(source, target, routes)
        _require_convertible(source, target, routes)
        self._fills = read_fills(source, target, routes, fill)
        self._recipes = self._recipes_for(source, target, has_64_bits=True)
        self._bound = BoundedCache(32)

    def _recipes_for(self, source: Plan, target: Plan, has_64_bits: bool) -> list[Recipe]:
        return each_leaf(
            target,
            lambda kind, route, fill: recipe_for(source.kinds, kind, route, fill, has_64_bits),
            self._routes,
            self._fills,
        )

    @takes_data("self", "value")
    def __call__(self, value: object) -> Any:
        """A value of the target, with the same outer dims, on the same framework.

        Casts are those of `convert`, and nothing is clipped.
        """
        if batch := walk(self._source, value, EXACT_DTYPES):
            return self._apply(batch)
        batch = converted(value, present_in(self._source, value), Request())
        outer = outer_of(batch.xp, batch.plan, batch.leaves)  # with sizes that only a run will know
        with batch.xp.broadcasting():
            return self._apply(batch._replace(outer=outer))

    def _apply(self, batch: Batch) -> Any:
        xp, plan, leaves, outer, device, loops = batch
        if loops is NO_LOOPS and xp.tracing():  # its constants belong to the one trace
            _, target, recipes = self._bind(xp, plan, device)
        else:
            key = xp, id(plan), device
            _, target, recipes = self._bound.get(key) or self._bound.keep(
                key, self._bind(xp, plan, device), nbytes=0
            )
        results: list[Any] = []
        try:
            for recipe in recipes:
                results.append(run(recipe, leaves, outer))
        except (TypeError, ValueError) as error:
            raise at_leaf(target.paths[len(results)], error) from None
        return build(target, to_user_values(xp, target, results), outer)

    def _bind(self, xp: Backend, plan: Plan, device: Any) -> _Bound:
        recipes = self._recipes
        if not xp.has_64_bits(device):
            old, new = (as_storable(xp, it, device) for it in (self._source, self._target))
            recipes = self._recipes_for(old, new, has_64_bits=False)
        position_of = {path: position for position, path in enumerate(plan.paths)}
        positions = [position_of.get(path) for path in self._source.paths]
        target = self._fed_by(positions) if None in positions else self._target
        by_path = dict(zip(self._target.paths, recipes, strict=True))
        bound = [
            bind(kind.backend_within(xp), device, by_path[path], positions)
            for path, kind in zip(target.paths, target.kinds, strict=True)
        ]
        return _Bound(plan, target, bound)

    def _fed_by(self, positions: list[int | None]) -> Plan:
        """The target, less the optional entries that need a leaf which the value lacks."""
        absent = []
        for path, route in zip(self._target.paths, self._routes, strict=True):
            lacked = [it.leaf for it in route.feeds if it and positions[it.leaf] is None]
            entries = [it for it in self._target.optional if path[: len(it)] == it]
            if lacked and not entries:
                detail = f"missing, and {locate(path)} is made from it"
                raise_for([Violation(self._source.paths[lacked[0]], "missing", detail)])
            if lacked:
                absent.append(entries[-1])
        return without(self._target, tuple(absent))

    @skip_autograph
    def inverse(self, fill: object = None) -> Adapter:
        """The adapter back, which cuts off padding. `fill` is for the elements that were dropped.

        Example:
            >>> padded = sn.Adapter(sn.Spec((2,), "int8"), sn.Spec((4,), "int8"), fill=0)
            >>> padded.inverse()(padded(np.int8([7, 9])))
            array([7, 9], dtype=int8)
        """
        return outside_graph(self._invert)(fill)

    def _invert(self, fill: object) -> Adapter:
        back = object.__new__(Adapter)
        routes = matching.invert(self._source, self._target, self._routes)
        back._connect(self._target, self._source, routes, fill)
        back._made_by = Adapter.inverse, (self, copy.deepcopy(fill))
        return back

    def __repr__(self) -> str:
        return format_adapter(self._source, self._target, self._routes, self._fills)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds only the arguments, so that it outlives our internals."""
        return self._made_by

    @staticmethod
    def _remake(source: object, target: object, sources: Any, rename: Any, fill: object) -> Adapter:
        return Adapter(source, target, sources=sources, rename=rename, fill=fill)


Adapter.__module__ = Adapter._remake.__module__ = Adapter.inverse.__module__ = "specnest"


def _require_convertible(source: Plan, target: Plan, routes: Sequence[Route]) -> None:
    faults = []
    for leaf, (kind, route) in enumerate(zip(target.kinds, routes, strict=True)):
        for place, feed in enumerate(route.feeds):
            try:
                if feed:
                    conversion_for(source.kinds, kind, place, feed)
            except ValueError as error:
                element = matching.format_element(target, leaf, None if route.is_whole else place)
                faults.append(f"{element}: {error}")
    if faults:
        raise ValueError("\n".join(faults))
