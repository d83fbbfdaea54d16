"""Files of groups within groups, as in HDF5 and Zarr: one nest, or one for each episode."""

import fnmatch
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from specnest._arrays.lazy import LazyArray
from specnest._base.errors import Path, brief
from specnest._nest.tree import MAX_DEPTH
from specnest.datasets._place import Place, Refusal, natural_order
from specnest.datasets._protocol import (
    DataSet,
    Encoded,
    Episode,
    Part,
    Refused,
    Stored,
    batches,
    recording,
)
from specnest.datasets._report import Fault, Source

_MOST_LEAVES = 100_000  # of one nest


class Group(Protocol):
    @property
    def identity(self) -> Hashable:
        """The same for every link to this group."""

    def names(self) -> list[str]: ...

    def child(self, name: str) -> "Group | LazyArray | Encoded":
        """It raises `Refusal` for what must not be read."""


Opener = Callable[[Place], AbstractContextManager[Group]]


def open_groups(opener: Opener, place: Place, pattern: str | None, nbytes: int) -> DataSet:
    source = Source(place.shown)
    if pattern is None:
        return DataSet([Part(source, nbytes, functools.partial(_read, opener, place, [()]))])
    with opener(place) as root:
        found = list(_matching(root, [step for step in pattern.split("/") if step], ()))
        if not found:
            detail = f"no group matches {brief(pattern)}; at the top are {brief(root.names())}"
            return DataSet(faults=[Fault.at(source, (), "missing", detail)])
    parts = [
        Part(source, size, functools.partial(_read, opener, place, batch))
        for batch, size in batches(found, nbytes)
    ]
    return DataSet(parts)


def _matching(group: Group, steps: list[str], path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if not steps:
        yield path
        return
    for name in sorted(group.names(), key=natural_order):
        if name == steps[0] or fnmatch.fnmatchcase(name, steps[0]):
            faults: list[Fault] = []
            with recording(faults, Source("")):
                if not isinstance(child := group.child(name), LazyArray | Encoded):
                    yield from _matching(child, steps[1:], (*path, name))
            if faults:  # reading it will say what is wrong
                yield (*path, name)


def _read(opener: Opener, place: Place, paths: Sequence[Path]) -> Iterator[Episode | Fault]:
    with opener(place) as root:
        for path in paths:
            source = Source(place.shown, "/".join(path) or None)
            faults: list[Fault] = []
            with recording(faults, source):
                leaves = leaves_of(descend(root, path))
            yield faults[0] if faults else Episode(source, leaves)


def descend(group: Group, path: Path) -> Group:
    for name in path:
        if isinstance(child := group.child(name), LazyArray | Encoded):
            raise ValueError(f"{brief(name)} is no group")
        group = child
    return group


def leaves_of(root: Group) -> dict[Path, Stored]:
    leaves: dict[Path, Stored] = {}
    entries = 0

    def visit(group: Group, path: Path, above: tuple[Hashable, ...]) -> None:
        nonlocal entries
        names = group.names()
        entries += len(names)
        if entries > _MOST_LEAVES or len(path) >= MAX_DEPTH:
            raise Refusal(
                f"one nest can have {_MOST_LEAVES:,} entries and {MAX_DEPTH} levels; "
                "if its groups are episodes, say so with the option `episodes`"
            )
        for name in names:
            try:
                child = group.child(name)
            except Refusal as refusal:
                leaves[(*path, name)] = Refused(str(refusal))
                continue
            if isinstance(child, LazyArray | Encoded):
                leaves[(*path, name)] = child
            elif child.identity in above:
                leaves[(*path, name)] = Refused("it links to a group that it is in")
            else:
                visit(child, (*path, name), (*above, child.identity))

    visit(root, (), (root.identity,))
    return leaves
