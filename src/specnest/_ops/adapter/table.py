"""An adapter as a table, for a person to sign off."""

from collections.abc import Iterator, Sequence

import numpy as np

from specnest._base.bounds import Packed
from specnest._base.tables import format_table, printable
from specnest._ops.adapter.matching import Feed, Route, format_element
from specnest._ops.adapter.recipes import conversion_for
from specnest._plan.plan import Plan


def format_adapter(
    source: Plan, target: Plan, routes: Sequence[Route], fills: Sequence[Packed | None]
) -> str:
    rows = [("target", "source", "factor", "note")]
    for leaf, (route, fill) in enumerate(zip(routes, fills, strict=True)):
        for place, feed in enumerate(route.feeds):
            own = None if route.is_whole else place
            cells = _fed(source, target, leaf, place, feed) if feed else _filled(fill, own)
            rows.append((format_element(target, leaf, own), *cells))
    dropped = ", ".join(_dropped(source, routes)) or "nothing"
    return "\n".join([*format_table(rows), f"dropped: {dropped}"])


def _fed(source: Plan, target: Plan, leaf: int, place: int, feed: Feed) -> tuple[str, str, str]:
    old, new = source.kinds[feed.leaf], target.kinds[leaf]
    factor, offset = conversion_for(source.kinds, new, place, feed)
    shift = f" {'+' if offset > 0 else '-'} {abs(float(offset)):.6g}" if offset else ""
    units = old.unit_at(feed.place or 0), new.unit_at(place)
    notes = []
    if units[0] != units[1]:
        notes.append(" -> ".join("no unit" if it is None else printable(it) for it in units))
    if old.dtype != new.dtype:
        notes.append(f"{old.dtype} -> {new.dtype}")
    if not feed.is_by_name and (old.shape or new.shape):
        notes.append("by position")
    origin = format_element(source, feed.leaf, feed.place)
    return origin, f"{float(factor):.6g}{shift}", ", ".join(notes)


def _filled(fill: Packed | None, place: int | None) -> tuple[str, str, str]:
    assert fill is not None, "an adapter that lacks an element is never made"
    values = fill.unpack()
    if place is not None and values.ndim and values.shape[-1] > 1:
        values = values[..., place]
    distinct = np.unique(values)
    return "", "", f"filled with {distinct[0]!s}" if len(distinct) == 1 else "filled"


def _dropped(source: Plan, routes: Sequence[Route]) -> Iterator[str]:
    used: list[set[int | None]] = [set() for _ in source.paths]
    for route in routes:
        for feed in filter(None, route.feeds):
            used[feed.leaf].add(feed.place)
    for leaf, (kind, places) in enumerate(zip(source.kinds, used, strict=True)):
        if not places and not kind.element_names:
            yield format_element(source, leaf, None)
        elif None not in places and kind.shape and isinstance(width := kind.shape[-1], int):
            yield from (format_element(source, leaf, it) for it in range(width) if it not in places)
