"""Find the leaves of a spec among those of an episode."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from specnest._base.errors import Path, Violation, brief
from specnest._nest.match import near_keys
from specnest._plan.base_spec import BaseSpec
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build, each_leaf
from specnest._specs.spec import Spec
from specnest.datasets._names import find_members, joined, path_of
from specnest.datasets._protocol import Conventions, Encoded, Episode, Refused

# Each search for a near name reads all the others.
_MOST_HINTS = 20
_MOST_CANDIDATES = 1000


class Matched(NamedTuple):
    paths: list[Path | None]  # for each leaf of the spec, where the episode has it
    missing: list[Violation]  # or refused
    extra: list[Violation]


def as_stored(plan: Plan) -> Plan:
    """The spec of the arrays in a file, where a sparse leaf is a dense array."""

    def stored(kind: LeafKind, spec: BaseSpec) -> BaseSpec:
        if kind.holds_nests:
            raise TypeError(f"a file holds arrays, and the values of {kind.summary()} are none")
        return Spec(kind.shape, kind.dtype) if kind.is_sparse else spec

    specs = each_leaf(plan, stored, plan.specs)
    return plan if tuple(specs) == plan.specs else plan_of(build(plan, specs))


def locate_leaves(
    wanted: Sequence[Path],
    stored: Sequence[Path],
    rename: Mapping[str, str],
    names_are_paths: bool = False,
) -> list[Path | None]:
    """For each wanted path, the stored one that stands for it. The very same path comes first."""
    names = {path: _renamed(joined(path), rename) for path in stored}
    new = {name for path, name in names.items() if name != joined(path)}
    same = set() if names_are_paths else {x for x in wanted if x in names and names[x] not in new}
    by_name = {name: path for path, name in names.items() if path not in same}
    found = iter(find_members([path for path in wanted if path not in same], by_name))
    return [
        path if path in same else None if (name := next(found)) is None else by_name[name]
        for path in wanted
    ]


def _renamed(name: str, rename: Mapping[str, str]) -> str:
    for old, new in rename.items():
        if name == old or name.startswith((f"{old}/", f"{old}.", f"{old}[")):
            return new + name[len(old) :]
    return name


def match_leaves(
    plan: Plan, episode: Episode, conventions: Conventions, rename: Mapping[str, str]
) -> Matched:
    leaves, is_whole_file = episode.leaves, episode.source.episode is None
    paths = locate_leaves(plan.paths, list(leaves), rename, conventions.names_are_paths)
    used = set(paths)
    unused = sorted((path for path in leaves if path not in used), key=joined)
    missing: list[Violation] = []
    for position, wanted in enumerate(plan.paths):
        if paths[position] is None:
            # All that is under a group that is not read has the fate of that group.
            above = (wanted[:depth] for depth in range(1, len(wanted)))
            unread = (x for x in above if isinstance(leaves.get(x), Encoded | Refused))
            paths[position] = next(unread, None)
        if paths[position] is None:
            hint = _hint(wanted, unused, is_whole_file) if len(missing) < _MOST_HINTS else ""
            missing.append(Violation(wanted, "missing", f"missing{hint}"))
    missing += [
        Violation(path, "unreadable", leaf.reason)
        for path, leaf in leaves.items()
        if isinstance(leaf, Refused)
    ]
    extra = [
        path
        for path in unused
        if not isinstance(leaves[path], Encoded | Refused)
        and joined(path[:1]) not in conventions.optional
    ]
    places = (
        map(path_of, map(joined, extra)) if conventions.names_are_paths else _tops(extra, paths)
    )
    return Matched(paths, missing, [Violation(x, "extra", "not in the spec") for x in places])


def _hint(wanted: Path, unused: list[Path], is_whole_file: bool) -> str:
    candidates = unused[:_MOST_CANDIDATES]
    for path in candidates:
        if wanted and len(path) > len(wanted) and path[-len(wanted) :] == wanted:
            if not is_whole_file:
                return f"; the episode has {brief(joined(path))} instead"
            pattern = joined((*path[: -len(wanted) - 1], "*"))
            return f"; the file has {brief(joined(path))}: are {brief(pattern)} its episodes?"
    near = near_keys(joined(wanted), [joined(path) for path in candidates])
    return f"; the file has {near[0]!r} instead" if near else ""


def _tops(extra: list[Path], used: list[Path | None]) -> list[Path]:
    """A group of which the spec has nothing is one fault."""
    known = {path[:depth] for path in used if path for depth in range(len(path))} | {()}
    tops = (
        next((path[:depth] for depth in range(len(path)) if path[:depth] not in known), path)
        for path in extra
    )
    return list(dict.fromkeys(tops))
