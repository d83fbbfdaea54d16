"""What a rule is, and what it is shown."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from specnest._arrays.lazy import LazyArray
from specnest._base.errors import Path
from specnest._base.tables import printable
from specnest._plan.leaf import LeafKind
from specnest.datasets._formats.lerobot_metadata import Metadata, Timing
from specnest.datasets._protocol import Conventions, Count, Episode, Stored
from specnest.datasets._report import Finding, Source
from specnest.datasets._rules.footage import Footage
from specnest.datasets._rules.watching import Figures

_MOST_NAMED = 6  # elements in one message


class Leaf(NamedTuple):
    """A leaf of the spec, and what an episode has for it."""

    path: Path
    kind: LeafKind
    stored: Stored


class Visit(NamedTuple):
    """An episode, or a table of several, whose arrays have been validated."""

    episode: Episode
    leaves: Sequence[Leaf]
    conventions: Conventions
    timing: Timing | None  # of a LeRobot data set
    all_frames: bool
    has_fellows: bool  # other episodes, to be compared with


class Counterpart(NamedTuple):
    """A leaf of the spec, and the leaf that the data set declares for it."""

    path: Path
    wanted: LeafKind
    declared: LeafKind


@dataclasses.dataclass(frozen=True)
class Survey:
    """A data set, once all of its episodes have been read."""

    source: Source
    figures: Mapping[Path, Figures]  # by the path under which the leaf is stored
    metadata: Metadata | None = None
    counterparts: Sequence[Counterpart] = ()
    counts: Sequence[Count] = ()


def _nothing(*_: object) -> Iterable[Finding]:
    return ()


class Rule(NamedTuple):
    summary: str
    reads_values: bool = True  # so that `shapes_only` turns it off
    # The first two run where the data is read, which may be on another machine.
    of_episode: Callable[[Visit], Iterable[Finding]] = _nothing
    of_video: Callable[[Footage], Iterable[Finding]] = _nothing
    of_data_set: Callable[[Survey], Iterable[Finding]] = _nothing


def numbers_in(episode: Episode, key: str) -> LazyArray | None:
    """A column with one number in each row. Of any other, the validator has complained."""
    column = episode.leaves.get((key,))
    if isinstance(column, LazyArray) and column.shape[1:] in ((), (1,)):
        return column if column.dtype.kind in "iuf" else None
    return None


def name_elements(figures: Figures, places: Iterable[int]) -> str:
    """As in "elbow, wrist and 3 more", for places in a flattened row. A lone value has no name."""
    chosen, shape, names = list(places), figures.shape, figures.element_names
    if figures.is_pooled or (math.prod(shape) == 1 and not names):
        return "it"

    def name(place: int) -> str:
        index = [int(at) for at in np.unravel_index(place, shape)]
        if not names:
            return f"element {index}"
        return printable(names[index[-1]]) + (f" {index}" if len(index) > 1 else "")

    more = f" and {len(chosen) - _MOST_NAMED:,} more" * (len(chosen) > _MOST_NAMED)
    return ", ".join(map(name, chosen[:_MOST_NAMED])) + more
