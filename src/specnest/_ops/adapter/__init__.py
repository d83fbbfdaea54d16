"""Turn values of one nest into values of another, by element names and units.

`matching` and `filling` decide where each element comes from, `recipes` turns that into array
operations, and `table` into words.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from specnest._arrays.casting import dtype_fault
from specnest._arrays.checked_cast import checked_cast
from specnest._backends import Backend
from specnest._base.cache import BoundedCache
from specnest._base.errors import Path, at_leaf, misfit
from specnest._base.tracing import outside_graph, skip_autograph
from specnest._ops.adapter import matching
from specnest._ops.adapter.filling import read_fills
from specnest._ops.adapter.matching import Route
from specnest._ops.adapter.recipes import Recipe, bind, conversion_for, recipe_for, run
from specnest._ops.adapter.table import format_adapter
from specnest._plan.batch import read_batch
from specnest._plan.entry import takes_data
from specnest._plan.frozen import freeze, plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build, each_leaf, to_user_values
from specnest._plan.storable import as_storable

# For each target leaf, the backend that holds it, and its recipe in that backend's terms.
Bound = list[tuple[Backend, Recipe]]


class Adapter:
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

    autograph_info__ = None  # as `skip_autograph` marks a function, for `tf.function(adapter)`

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
        batch = read_batch(value, self._source)
        xp, outer = batch.xp, batch.outer
        leaves = each_leaf(batch.plan, lambda kind, x: _as_declared(xp, kind, x), batch.leaves)
        results: list[Any] = []
        recipes = self._bound_recipes(xp, batch.plan, batch.device)
        try:
            with xp.broadcasting():
                for owner, recipe in recipes:
                    results.append(run(owner, recipe, leaves, outer))
        except (TypeError, ValueError) as error:
            raise at_leaf(self._target.paths[len(results)], error) from None
        return build(self._target, to_user_values(xp, self._target, results), outer)

    def _bound_recipes(self, xp: Backend, plan: Plan, device: Any) -> Bound:
        if xp.tracing():  # its constants belong to the one trace
            return self._bind(xp, plan, device)
        key = xp, id(plan), device
        found = self._bound.get(key) or self._bound.keep(key, (self._bind(xp, plan, device), plan))
        return found[0]  # the plan is kept only so that its id stays its own

    def _bind(self, xp: Backend, plan: Plan, device: Any) -> Bound:
        recipes = self._recipes
        if not xp.has_64_bits(device):
            recipes = self._recipes_for(plan, as_storable(xp, self._target, device), False)
        owners = [kind.backend_within(xp) for kind in self._target.kinds]
        return [(it, bind(it, device, recipe)) for it, recipe in zip(owners, recipes, strict=True)]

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


def _as_declared(xp: Backend, kind: LeafKind, x: Any) -> Any:
    """A source leaf in its spec's dtype, as a driver that gives float64 for float32 needs."""
    owner = kind.backend_within(xp)
    if fault := dtype_fault((), owner.dtype(x), kind.dtype, is_lenient=True):
        raise misfit("dtype", fault.detail, fault.value, fault.expected)
    return checked_cast(owner, x, kind.dtype)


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
