"""Values for the elements that the source lacks, or the error that lists those elements."""

import itertools
import numbers
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from specnest._base.bounds import Packed, broadcasts, pack
from specnest._base.dims import is_static
from specnest._base.errors import Path, at_leaf, brief, format_path, locate
from specnest._nest.containers import LEAF, open_container
from specnest._nest.match import near_keys
from specnest._nest.tree import Node, paths_of
from specnest._ops.adapter.matching import Route, format_element, suggest
from specnest._ops.convert import convert
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan
from specnest._specs.spec import Spec

_MOST_SEARCHES = 100  # for a near miss, each of which reads all the source's names


def read_fills(
    source: Plan, target: Plan, routes: Sequence[Route], fill: object
) -> list[Packed | None]:
    """For each target leaf that lacks an element, values that broadcast to its shape."""
    given = dict(_by_leaf(target.tree, fill, ()))
    fills: list[Packed | None] = []
    lacking: list[tuple[int, int | None]] = []
    for leaf, (path, kind, route) in enumerate(
        zip(target.paths, target.kinds, routes, strict=True)
    ):
        places = [place for place, feed in enumerate(route.feeds) if feed is None]
        own = given.get(path)
        try:
            if isinstance(own, Mapping):
                own, filled = _by_place(kind, own)
                places = [place for place in places if place not in filled]
            elif own is not None:
                places = []
            is_needed = own is not None and None in route.feeds
            fills.append(_as_values(kind, own, route) if is_needed else None)
        except (TypeError, ValueError) as error:
            kind_of_error = TypeError if isinstance(error, TypeError) else ValueError
            raise kind_of_error(f"fill: {at_leaf(path, error)}") from None
        lacking += [(leaf, None if route.is_whole else place) for place in places]
    if lacking:
        raise ValueError(_describe_lack(source, target, routes, lacking))
    if fill is not None and not _is_number(fill) and not any(fills):
        raise ValueError("fill has no effect: the source has every element that it gives")
    return fills


def _is_number(fill: object) -> bool:
    return isinstance(fill, numbers.Number) or getattr(fill, "shape", None) == ()


def _by_leaf(node: Node, fill: object, path: Path) -> Iterator[tuple[Path, object]]:
    """A number in place of a container is for every leaf in it."""
    if fill is None:
        return
    if node.form.kind == LEAF or _is_number(fill):
        yield from ((it, fill) for it in paths_of(node, path))
        return
    if (opened := open_container(fill)) is None:
        raise TypeError(f"fill: {locate(path)}: expected a number or a nest, got {brief(fill)}")
    children = dict(zip(node.keys, node.children, strict=True))
    for key, part in zip(opened[0].keys, opened[1], strict=True):
        if key not in children:
            hint = suggest(key, node.keys)
            raise ValueError(f"fill: the target has no {locate((*path, key))}{hint}")
        yield from _by_leaf(children[key], part, (*path, key))


def _by_place(kind: LeafKind, by_name: Mapping[str, object]) -> tuple[list[object], set[int]]:
    names = kind.element_names or ()
    for name in by_name.keys() - set(names):
        raise ValueError(f"has no element {brief(name)}{suggest(name, names)}")
    filled = {place for place, name in enumerate(names) if name in by_name}
    return [by_name.get(name, 0) for name in names], filled


def _as_values(kind: LeafKind, given: object, route: Route) -> Packed:
    if not kind.has_fixed_size or not (any(route.feeds) or is_static(kind.shape)):
        raise ValueError(f"numbers cannot fill {kind.summary()}")
    values = convert(given, Spec((), kind.dtype), backend="numpy")
    if not broadcasts(np.shape(values), kind.shape):
        raise ValueError(f"shape {np.shape(values)} does not broadcast to {kind.shape}")
    return pack(values, kind.dtype)


def _describe_lack(
    source: Plan, target: Plan, routes: Sequence[Route], lacking: list[tuple[int, int | None]]
) -> str:
    used = {(feed.leaf, feed.place) for route in routes for feed in route.feeds if feed}
    used_leaves = {leaf for leaf, _ in used}
    spare_leaves = [
        format_path(it) for leaf, it in enumerate(source.paths) if leaf not in used_leaves
    ]
    spare: dict[str, list[tuple[int, int]]] = {}
    for leaf, kind in enumerate(source.kinds):
        for place, name in enumerate(kind.element_names or ()):
            if (leaf, place) not in used:
                spare.setdefault(name, []).append((leaf, place))

    def hint(leaf: int, place: int | None) -> str:
        name = None if place is None else target.kinds[leaf].element_at((place,))
        if near := name is not None and near_keys(name, list(spare)):
            return f"; the source has {format_element(source, *spare[near[0]][0])}"
        feeds = [feed for feed in routes[leaf].feeds if feed]
        if feeds and not feeds[0].is_by_name:
            return (
                f"; by position, the source has only {len(feeds):,} of {len(routes[leaf].feeds):,}"
            )
        near = [] if feeds else near_keys(format_path(target.paths[leaf]), spare_leaves)
        return f"; the source has {near[0]}" if near else ""

    hints = [hint(*element) for element in lacking[:_MOST_SEARCHES]]
    lines = [
        f"{format_element(target, *element)}: no source{near}"
        for element, near in itertools.zip_longest(lacking, hints, fillvalue="")
    ]
    return "\n".join([*lines, "Say where they come from with sources= or rename=, or give fill="])
