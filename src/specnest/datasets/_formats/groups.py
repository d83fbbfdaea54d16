"""Files of groups within groups, as in HDF5 and Zarr: one nest, or one for each episode."""

import fnmatch
import functools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from specnest._arrays.lazy import LazyArray, base
from specnest._base.bounds import Array
from specnest._base.errors import Path, brief
from specnest._io.place import Place, Refusal, natural_order
from specnest._nest.tree import MAX_DEPTH
from specnest.datasets._formats import images
from specnest.datasets._protocol import (
    Conventions,
    DataSet,
    Episode,
    Part,
    Refused,
    Selection,
    Stored,
    batches,
    recording,
    row_count,
    rows_between,
)
from specnest.datasets._report import Fault, Source

_MOST_LEAVES = 100_000  # of one nest
_MOST_EPISODE_ENDS = 10**7


NO_DATA = Refused("it is no array and no group", "type")  # as HDF5's named datatypes


class Group(Protocol):
    @property
    def identity(self) -> Hashable:
        """The same for every link to this group."""

    def names(self) -> list[str]: ...

    def child(self, name: str) -> "Group | Stored":
        """It raises `Refusal` for what must not be read."""


Opener = Callable[[Place], AbstractContextManager[Group]]


def open_groups(opener: Opener, place: Place, selection: Selection, nbytes: int) -> DataSet:
    source, pattern = Source(place.shown), selection.episodes
    found: list[Path] = [()]
    faults = []
    with opener(place) as root:
        if pattern != "/" and _has_episode_ends(root):
            return _open_joined(opener, place, root, selection, nbytes)
        if pattern is not None:
            found = list(_matching(root, pattern))
        # A comma parts several patterns, unless a group has it in its name.
        for item in (pattern or "").split(",") if not found else ():
            if not (more := list(_matching(root, item.strip())) if item.strip() else []):
                detail = f"no group matches {brief(item)}; at the top are {brief(root.names())}"
                faults.append(Fault.at(source, (), "missing", detail))
            found += more
    parts = [
        Part(source, size, functools.partial(read_groups, opener, batch, place))
        for batch, size in batches(list(dict.fromkeys(found)), nbytes)
    ]
    return DataSet(parts, faults)


def _matching(group: Group, pattern: str, path: Path = ()) -> Iterator[Path]:
    step, _, rest = pattern.lstrip("/").partition("/")
    if not step:
        yield path
        return
    for name in sorted(group.names(), key=natural_order):
        if name == step or fnmatch.fnmatchcase(name, step):
            faults: list[Fault] = []
            with recording(faults, Source("")):
                if isinstance(child := group.child(name), Refused) and child.kind == "missing":
                    yield (*path, name)
                elif not isinstance(child, Stored):
                    yield from _matching(child, rest, (*path, name))
            if faults:  # reading it will say what is wrong
                yield (*path, name)


def read_groups(opener: Opener, paths: Sequence[Path], place: Place) -> Iterator[Episode | Fault]:
    with opener(place) as root:
        parent = functools.lru_cache(1)(functools.partial(descend, root))
        for path in paths:
            source = Source(place.shown, "/".join(path) or None)
            faults: list[Fault] = []
            with recording(faults, source):
                leaves = with_images(leaves_of(descend(parent(path[:-1]), path[-1:])))
            yield faults[0] if faults else Episode(source, leaves)


def with_images(leaves: Mapping[Path, Stored]) -> dict[Path, Stored]:
    return {path: images.recognised(leaf) for path, leaf in leaves.items()}


def descend(group: Group, path: Path) -> Group:
    for name in path:
        if isinstance(child := group.child(name), Stored):
            raise Refusal(child.reason if isinstance(child, Refused) else f"{name!r} is no group")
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
            if child is NO_DATA:
                continue
            if isinstance(child, Stored):
                leaves[(*path, name)] = child
            elif child.identity in above:
                leaves[(*path, name)] = Refused("it links to a group that it is in")
            else:
                visit(child, (*path, name), (*above, child.identity))

    visit(root, (), (root.identity,))
    return leaves


# Diffusion Policy joins all episodes in the arrays of `data`. `meta/episode_ends` parts them.


def _has_episode_ends(root: Group) -> bool:
    if {"data", "meta"} <= set(root.names()):
        with recording([], Source("")):  # a damaged `meta` is a fault of the whole nest instead
            return "episode_ends" in descend(root, ("meta",)).names()
    return False


def _open_joined(
    opener: Opener, place: Place, root: Group, selection: Selection, nbytes: int
) -> DataSet:
    source, meta = Source(place.shown), descend(root, ("meta",))
    edges = _edges(meta.child("episode_ends"))
    names = dict.fromkeys(range(len(edges) - 1), ())
    numbers, faults = selection.choose(source, names)
    for path, leaf in leaves_of(descend(root, ("data",))).items():
        if (rows := row_count(leaf)) not in (None, edges[-1]) and not selection.excludes(path):
            detail = f"has {rows:,} rows, but meta/episode_ends ends at {edges[-1]:,}"
            faults.append(Fault.at(source, path, "length", detail, rows, edges[-1]))
    episodes = [(number, edges[number], edges[number + 1]) for number in numbers]
    parts = [
        Part(source, size, functools.partial(_read_joined, opener, place, batch))
        for batch, size in batches(episodes, nbytes)
    ]
    others: list[Path] = [("meta", name) for name in meta.names() if name != "episode_ends"]
    others += [(name,) for name in root.names() if name not in ("data", "meta")]
    unchecked: dict[Path, str] = dict.fromkeys(others, "it is part of no episode")
    return DataSet(parts, faults, conventions=Conventions(outer_rank=1), unchecked=unchecked)


def _edges(ends: Group | Stored) -> list[int]:
    """Where each episode starts, and where the last one ends."""
    if isinstance(ends, Refused):
        raise Refusal(f"meta/episode_ends: {ends.reason}")
    if not isinstance(ends, LazyArray) or len(ends.shape) != 1 or ends.dtype.kind not in "iu":
        raise Refusal("meta/episode_ends is no list of integers")
    if ends.shape[0] > _MOST_EPISODE_ENDS:
        raise Refusal(f"meta/episode_ends is longer than the limit of {_MOST_EPISODE_ENDS:,}")
    edges = np.concatenate([[0], *ends.pieces()], dtype=np.int64)
    if len(wrong := np.flatnonzero(np.diff(edges) <= 0)):
        at = wrong[0]
        raise Refusal(f"meta/episode_ends[{at}] is {edges[at + 1]:,}, and not above {edges[at]:,}")
    return list(edges.tolist())


def _read_joined(
    opener: Opener, place: Place, episodes: Sequence[tuple[int, int, int]]
) -> Iterator[Episode]:
    with opener(place) as root:
        whole = with_images(leaves_of(descend(root, ("data",))))
        whole = {path: _read_ahead(leaf) for path, leaf in whole.items()}
        for number, start, stop in episodes:
            leaves = {path: rows_between(leaf, start, stop) for path, leaf in whole.items()}
            yield Episode(Source(place.shown, number), leaves)


def _read_ahead(leaf: Stored) -> Stored:
    if isinstance(leaf, base.SlicedArray) and leaf.shape and (chunk := leaf.chunk()):
        row_bytes = max(math.prod(leaf.shape[1:]) * base.bytes_of_item(leaf.dtype), 1)
        if chunk[0] * row_bytes <= base.LARGEST_PIECE_BYTES:
            return _ReadAhead(leaf, chunk[0] * max(base.PIECE_BYTES // (chunk[0] * row_bytes), 1))
    return leaf


class _ReadAhead(base.SlicedArray):
    """A chunk holds many episodes, so the last block of rows is kept for the next one."""

    def __init__(self, array: base.SlicedArray, rows: int) -> None:
        super().__init__(array)
        self._array, self._rows = array, rows
        self._block = functools.lru_cache(1)(self._read_block)

    def _read_block(self, start: int) -> Array:
        rows = slice(start, min(start + self._rows, self.shape[0]))
        return self._array.values_in((rows, *(slice(0, size) for size in self.shape[1:])))

    def values_in(self, box: base.Box) -> Array:
        rows, *inside = box
        starts = range(rows.start - rows.start % self._rows, rows.stop, self._rows)
        cuts = ((at, slice(max(rows.start - at, 0), rows.stop - at)) for at in starts)
        return np.concatenate([self._block(at)[(cut, *inside)] for at, cut in cuts])
