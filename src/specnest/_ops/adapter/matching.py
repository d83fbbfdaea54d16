"""Which element of the source feeds each element of the target."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from specnest._base.dims import SpecDim
from specnest._base.dtypes import COMPLEX_PARTS
from specnest._base.errors import Path, at_leaf, brief, format_path, locate
from specnest._base.tables import printable
from specnest._nest.match import near_keys
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, each_leaf

_MOST_PLACES = 2**20


class Feed(NamedTuple):
    """Where a target element comes from."""

    leaf: int  # its position among the source's
    place: int | None  # in the last dim; None if the leaf is passed whole
    is_by_name: bool = False


class Route(NamedTuple):
    """What feeds one target leaf."""

    feeds: tuple[Feed | None, ...]  # for each place of the last dim; None where the source lacks it
    is_whole: bool = False  # then there is one entry, for all places


def width_of(kind: LeafKind) -> int:
    """How many elements a leaf has. A scalar has one."""
    size = kind.shape[-1] if kind.shape else 1
    if not is_divisible(kind) or not isinstance(size, int):
        raise ValueError(f"{kind.summary()} can only be passed whole, to a leaf of the same kind")
    if size > _MOST_PLACES:
        raise ValueError(f"a last dim of {size:,} is past the limit of {_MOST_PLACES:,} elements")
    return size


def is_divisible(kind: LeafKind) -> bool:
    """Whether each of its elements is valid or not by itself."""
    return kind.tag in ("numeric", "complex", "text")


def format_element(plan: Plan, leaf: int, place: int | None) -> str:
    """As in `joints[3] (elbow)`."""
    kind, path = plan.kinds[leaf], format_path(plan.paths[leaf])
    if place is None or not kind.shape:
        return path
    name = f" ({printable(kind.element_names[place])})" if kind.element_names else ""
    return f"{path}[{place}]{name}"


def suggest(wanted: object, others: Sequence[str]) -> str:
    near = near_keys(wanted, list(others))
    return f"; did you mean {brief(near[0])}?" if near else ""


def match(source: Plan, target: Plan, sources: object, rename: object) -> list[Route]:
    listed, new_names = _read_sources(source, target, sources), _read_rename(rename)
    position_of = {path: leaf for leaf, path in enumerate(source.paths)}
    routes = []
    for leaf, (path, kind) in enumerate(zip(target.paths, target.kinds, strict=True)):
        feeding = listed.get(leaf, [position_of[path]] if path in position_of else [])
        try:
            routes.append(_route(source, feeding, kind, new_names))
            if listed.get(leaf) and routes[-1].feeds and not any(routes[-1].feeds):
                names = ", ".join(locate(source.paths[it]) for it in feeding)
                raise ValueError(f"sources gives it {names}, in which no element has its names")
        except ValueError as error:
            raise at_leaf(path, error) from None
    _require_renamed(source, target, routes, new_names)
    return routes


def invert(source: Plan, target: Plan, routes: Sequence[Route]) -> list[Route]:
    """The routes from `target` back to `source`."""
    fed: list[dict[int | None, Feed]] = [{} for _ in source.paths]
    for leaf, route in enumerate(routes):
        for place, feed in enumerate(route.feeds):
            if feed is None:
                continue
            back = Feed(leaf, None if route.is_whole else place, feed.is_by_name)
            known = fed[feed.leaf]
            # A leaf that was passed whole clashes with any other use of it.
            is_whole = route.is_whole or None in known
            if other := next(iter(known.values()), None) if is_whole else known.get(feed.place):
                both = [format_element(target, it.leaf, it.place) for it in (other, back)]
                element = format_element(source, feed.leaf, feed.place)
                raise ValueError(f"{element}: has two sources, {both[0]} and {both[1]}")
            known[feed.place] = back
    return [_route_of(kind, feeds) for kind, feeds in zip(source.kinds, fed, strict=True)]


def _route_of(kind: LeafKind, feeds: dict[int | None, Feed]) -> Route:
    if None in feeds or not (feeds or kind.tells_places_apart):
        return Route((feeds.get(None),), is_whole=True)
    return Route(tuple(feeds.get(place) for place in range(width_of(kind))))


def _route(source: Plan, feeding: list[int], kind: LeafKind, rename: Mapping[str, str]) -> Route:
    kinds = [source.kinds[leaf] for leaf in feeding]
    if not feeding:
        return _route_of(kind, {})
    if len(kinds) == 1 and _passes_whole(kinds[0], kind):
        return Route((Feed(feeding[0], None),), is_whole=True)
    width = width_of(kind)
    elements = list(_elements(source, feeding, rename))
    if kind.element_names is not None and all(it.element_names is not None for it in kinds):
        return _by_name(source, elements, kind.element_names)
    if len(elements) > width:
        raise ValueError(
            f"has {width:,} elements, and its source has {len(elements):,}; without element "
            "names on both sides they are matched by position, so the sizes must agree"
        )
    for (feed, name), wanted in zip(elements, kind.element_names or (), strict=False):
        if name is not None and name != wanted:
            raise ValueError(
                f"by position, {format_element(source, feed.leaf, feed.place)} would feed "
                f"{printable(wanted)}; give element names to all its sources, to match by name"
            )
    return Route((*[feed for feed, _ in elements], *[None] * (width - len(elements))))


def _passes_whole(old: LeafKind, new: LeafKind) -> bool:
    if old.tells_places_apart or new.tells_places_apart or len(old.shape) != len(new.shape):
        return False
    is_fixed = all(isinstance(dim, int) for dim in old.shape[-1:] + new.shape[-1:])
    return old.shape[-1:] == new.shape[-1:] or not (is_fixed and is_divisible(new))


def _elements(
    source: Plan, feeding: list[int], rename: Mapping[str, str]
) -> Iterator[tuple[Feed, str | None]]:
    """Those of some source leaves in order, each with the name that the target would give it."""
    for leaf in feeding:
        names = source.kinds[leaf].element_names
        for place in range(width_of(source.kinds[leaf])):
            yield (
                Feed(leaf, place),
                None if names is None else rename.get(names[place], names[place]),
            )


def _by_name(source: Plan, elements: list[tuple[Feed, str | None]], names: Sequence[str]) -> Route:
    found = defaultdict(list)
    for feed, name in elements:
        found[name].append(feed._replace(is_by_name=True))
    clashes = [
        f"{printable(name)} has two sources, "
        + " and ".join(format_element(source, it.leaf, it.place) for it in found[name][:2])
        for name in names
        if len(found[name]) > 1
    ]
    if clashes:
        raise ValueError("; ".join(clashes))
    return Route(tuple(found[name][0] if found[name] else None for name in names))


def require_passable(source: Plan, target: Plan, routes: Sequence[Route]) -> None:
    """Refuse a source leaf whose values no gather and cast could make values of its target."""
    sizes: dict[str, object] = {}  # the source's dim behind each of the target's named ones

    def fits(given: SpecDim, wanted: SpecDim) -> bool:
        if not isinstance(wanted, str):
            return wanted is None or given == wanted
        size = object() if given is None else given
        return sizes.setdefault(wanted, size) == size

    def check(new: LeafKind, route: Route) -> None:
        for old in [source.kinds[it] for it in sorted({it.leaf for it in route.feeds if it})]:
            kept = slice(None if route.is_whole else -1)
            given, wanted = old.shape[kept], new.shape[kept]
            if len(given) != len(wanted) or not all(map(fits, given, wanted)):
                raise ValueError(
                    f"has shape {new.shape}, which its source's {old.shape} does not fit"
                )
            if old.holds_nests and type(old) is type(new) and not _can_become(old, new):
                raise ValueError(
                    "its source holds other specs; what is inside a sequence, union or graph is "
                    "passed as it is, so give that an adapter of its own"
                )
            if not _can_become(old, new):
                raise ValueError(f"cannot make {new.summary()} from {old.summary()}")

    for plan in (source, target):
        each_leaf(plan, lambda kind: kind.require_dense())
    each_leaf(target, check, routes)


def _can_become(old: LeafKind, new: LeafKind) -> bool:
    if new.holds_nests or old.holds_nests:
        return old == new
    if "string" in (old.dtype, new.dtype):
        return new.contains(old)
    if new.tag == "one_hot":
        return old.flat_form() == new.flat_form()
    return new.dtype in COMPLEX_PARTS or old.dtype not in COMPLEX_PARTS


def _read_sources(source: Plan, target: Plan, sources: object) -> dict[int, list[int]]:
    if sources is None:
        return {}
    if not isinstance(sources, Mapping):
        raise TypeError(f"sources must map target paths to source paths, got {brief(sources)}")
    in_source, in_target = _Paths(source, "source"), _Paths(target, "target")
    listed = {}
    for key, paths in sources.items():
        if (leaf := in_target.find(key)) in listed:
            raise ValueError(f"sources: {locate(target.paths[leaf])} is there twice")
        listed[leaf] = [
            in_source.find(it) for it in (paths if isinstance(paths, list) else [paths])
        ]
    return listed


class _Paths:
    """Finds a leaf by its path: a tuple, a string as `describe` prints it, or a top-level key."""

    def __init__(self, plan: Plan, side: str) -> None:
        self.side = side
        self.printed = {format_path(path): leaf for leaf, path in enumerate(plan.paths)}
        self.positions: dict[Path, int] = {path: leaf for leaf, path in enumerate(plan.paths)}

    def find(self, path: object) -> int:
        if not isinstance(path, str | tuple):
            raise TypeError(f"sources: a path must be a string or a tuple, got {brief(path)}")
        if isinstance(path, str) and path in self.printed:
            return self.printed[path]
        keys = (path,) if isinstance(path, str) else path
        if keys in self.positions:
            return self.positions[keys]
        hint = suggest(path if isinstance(path, str) else format_path(path), list(self.printed))
        if len(keys) > 1 and all(key in self.printed for key in keys):
            hint = "; a tuple is one path, so put several in a list"
        raise ValueError(f"sources: the {self.side} has no leaf {brief(path)}{hint}")


def _read_rename(rename: object) -> dict[str, str]:
    if rename is None:
        return {}
    if not isinstance(rename, Mapping) or not all(
        isinstance(name, str) for pair in rename.items() for name in pair
    ):
        raise TypeError(f"rename must map source names to target names, got {brief(rename)}")
    return dict(rename)


def _require_renamed(
    source: Plan, target: Plan, routes: list[Route], rename: Mapping[str, str]
) -> None:
    used = {
        source.kinds[feed.leaf].element_at((feed.place or 0,))
        for route, kind in zip(routes, target.kinds, strict=True)
        for feed in route.feeds
        if feed and kind.element_names
    }
    for old, new in rename.items():
        if old in used:
            continue
        for side, plan, name in (("source", source, old), ("target", target, new)):
            names = [it for kind in plan.kinds for it in kind.element_names or ()]
            if name not in names:
                hint = suggest(name, names)
                raise ValueError(f"rename: the {side} has no element {brief(name)}{hint}")
        raise ValueError(
            f"rename: no leaf that has {brief(old)} feeds one that has {brief(new)}; see sources="
        )
