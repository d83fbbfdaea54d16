"""Find the leaves of a spec among those of an episode."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from specnest._base.errors import Path, Violation, brief
from specnest._nest.match import near_keys
from specnest._plan.base_spec import BaseSpec
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build, each_leaf
from specnest._specs.spec import Spec
from specnest.datasets._names import (
    find_members,
    is_under,
    joined,
    path_of,
    words_of,
    words_of_path,
)
from specnest.datasets._protocol import Conventions, Encoded, Episode, Refused

# Each search for a near name reads all the others.
_MOST_HINTS = 20
_MOST_CANDIDATES = 1000

UNDECLARED = "the data set declares no spec for it, and no other spec has it"


class Matched(NamedTuple):
    paths: list[Path | None]  # for each leaf of the spec, where the episode has it
    missing: list[Violation]  # or refused
    extra: list[Violation]
    undeclared: dict[Path, str]  # those that no spec describes, which are no fault


def as_stored(plan: Plan, conventions: Conventions | None = None) -> Plan:
    """The spec of the arrays in a file: a sparse leaf is dense, and a class label may be -1."""
    labels = conventions.class_labels if conventions else ()

    def stored(kind: LeafKind, spec: BaseSpec, path: Path) -> BaseSpec:
        if kind.holds_nests:
            raise TypeError(f"a file holds arrays, and the values of {kind.summary()} are none")
        is_label = path in labels and kind.dtype == "int64" and kind.has_bounds
        if is_label and isinstance(spec, Spec) and np.all(spec.minimum == 0):
            return spec.replace(minimum=-1)
        return Spec(kind.shape, kind.dtype) if kind.is_sparse else spec

    specs = each_leaf(plan, stored, plan.specs, plan.paths)
    return plan if tuple(specs) == plan.specs else plan_of(build(plan, specs))


def locate_leaves(
    wanted: Sequence[Path],
    stored: Sequence[Path],
    rename: Mapping[str, str],
    names_are_paths: bool = False,
) -> list[Path | None]:
    """For each wanted path, the stored one that stands for it.

    A leaf that is renamed to it comes first, then the very same path, then a like name.
    """
    found: dict[Path, Path] = {}
    if rename:
        new = {path: words for path in stored if (words := _new_words(path, rename)) is not None}
        by_words = {words: path for path, words in new.items()}
        found = {x: by_words.pop(words) for x in wanted if (words := words_of_path(x)) in by_words}
        stored = [path for path in stored if path not in new]
    same = set() if names_are_paths else set(stored).intersection(wanted) - found.keys()
    found |= {path: path for path in same}
    by_name = {joined(path): path for path in stored if path not in same}
    others = [path for path in wanted if path not in found]
    for path, name in zip(others, find_members(others, by_name), strict=True):
        if name is not None:
            found[path] = by_name[name]
    return list(map(found.get, wanted))


def renamed(path: Path, rename: Mapping[str, str]) -> str:
    """The name of a stored leaf after renaming."""
    words = _new_words(path, rename)
    return joined(path if words is None else words)


def is_renamed_by(path: Path, old: str) -> bool:
    return words_of_path(path)[: len(words_of(old))] == words_of(old)


def _new_words(path: Path, rename: Mapping[str, str]) -> tuple[str, ...] | None:
    """The longest name that fits applies, so a leaf can go elsewhere than its group."""
    fitting = [old for old in rename if is_renamed_by(path, old)]
    if (old := max(fitting, key=lambda name: len(words_of(name)), default=None)) is None:
        return None
    return words_of(rename[old]) + words_of_path(path)[len(words_of(old)) :]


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
        if paths[position] is None and not any(is_under(wanted, x) for x in conventions.exclude):
            hint = _hint(wanted, unused, is_whole_file) if len(missing) < _MOST_HINTS else ""
            missing.append(Violation(wanted, "missing", f"missing{hint}"))
    found = [path for path, at in zip(plan.paths, paths, strict=True) if at is not None]
    for entry in plan.optional:  # it may be absent, but not half there
        if not any(path[: len(entry)] == entry for path in found):
            missing = [fault for fault in missing if fault.path[: len(entry)] != entry]
    used = set(paths)
    refused = {
        path: Violation(path, leaf.kind, leaf.reason)
        for path, leaf in leaves.items()
        if isinstance(leaf, Refused) and (leaf.kind == "unreadable" or path in used)
    }
    missing += refused.values()
    extra = [
        path
        for path in unused
        if not isinstance(leaves[path], Encoded)
        and path not in refused
        and joined(path[:1]) not in conventions.optional + conventions.undeclared
    ]
    undeclared = [
        path for path in unused if path not in used and joined(path[:1]) in conventions.undeclared
    ]
    places = (
        map(path_of, map(joined, extra)) if conventions.names_are_paths else _tops(extra, paths)
    )
    faults = [Violation(place, "extra", "not in the spec") for place in places]
    return Matched(paths, missing, faults, dict.fromkeys(_tops(undeclared, paths), UNDECLARED))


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
    if not extra:
        return []
    known = {path[:depth] for path in used if path for depth in range(len(path))} | {()}
    tops = (
        next((path[:depth] for depth in range(len(path)) if path[:depth] not in known), path)
        for path in extra
    )
    return list(dict.fromkeys(tops))
