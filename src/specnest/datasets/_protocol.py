"""What a format's reader gives: a data set, which has parts, which have episodes.

A reader is a module with `recognises(place)` and `open_data_set(place, selection)`.
"""

import contextlib
import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, Protocol, TypeVar

from specnest._arrays.lazy import LazyArray
from specnest._arrays.lazy.base import RowRange
from specnest._base.dims import Shape
from specnest._base.errors import Path, brief
from specnest._base.versions import MissingPackage
from specnest._io.place import Place, Refusal
from specnest._plan.plan import Plan
from specnest.datasets._names import is_under
from specnest.datasets._report import Fault, Source

T = TypeVar("T")

Episodes = str | int | Iterable[int] | Iterable[str]  # as the user gives them

_PART_BYTES = 2**26
_ENOUGH_PARTS = 32
_MOST_EPISODES_IN_A_PART = 256
# What was never written takes no room, so a tiny file can declare arrays that take years to read.
_FREE_BYTES, _BYTES_FOR_EACH_STORED = 2**32, 10_000
_FREE_CHUNKS = 100_000  # and one more for each stored byte


class Encoded(NamedTuple):
    """A leaf that is not read as an array: images, a video, or what is left out on purpose."""

    reason: str
    shape: Shape | None = None  # of one frame, if the data set or the first frame tells it
    rows: int | None = None  # if the file tells them
    # For images: the bytes of each of some rows, which ascend, and `None` for a null.
    frames: Callable[[Sequence[int]], Iterator[bytes | None]] | None = None
    dtype: str = "uint8"  # of what it decodes to


EXCLUDED = Encoded("excluded")


class Refused(NamedTuple):
    """A leaf or a group that is not read, which is a fault."""

    reason: str
    # Of the violation. Any but "unreadable" is a fault only if the spec has the leaf, and else the
    # leaf is an extra one.
    kind: str = "unreadable"


Stored = LazyArray | Encoded | Refused


def row_count(leaf: Stored | None) -> int | None:
    if isinstance(leaf, LazyArray):
        return leaf.shape[0] if leaf.shape else 0
    return leaf.rows if isinstance(leaf, Encoded) else None


def rows_between(leaf: Stored, start: int, stop: int) -> Stored:
    if (rows := row_count(leaf)) is None or isinstance(leaf, Refused) or (start, stop) == (0, rows):
        return leaf
    start, stop = min(start, rows), min(stop, rows)
    if isinstance(leaf, LazyArray):
        return RowRange(leaf, start, stop) if leaf.shape else leaf
    if frames := leaf.frames:
        leaf = leaf._replace(frames=lambda wanted: frames([start + row for row in wanted]))
    return leaf._replace(rows=stop - start)


class Episode(NamedTuple):
    """One nest. Its arrays can be read until the next episode is asked for."""

    source: Source
    leaves: Mapping[Path, Stored]
    steps: int | None = None  # as the metadata has it
    # Where a table holds several episodes: the first row of each, and its number.
    spans: Sequence[tuple[int, int]] = ()

    def episode_count(self) -> int:
        return len({number for _, number in self.spans}) or 1

    def starts(self) -> list[int]:
        return [row for row, _ in self.spans] or [0]

    def source_of(self, span: int | None) -> Source:
        if span is None or not self.spans:
            return self.source
        return Source(self.source.file, self.spans[span][1])

    def unread(self) -> dict[Path, str]:
        return {path: x.reason for path, x in self.leaves.items() if isinstance(x, Encoded)}


class Part(NamedTuple):
    """The work of one task. It is pickled, to be read on another machine."""

    source: Source
    nbytes: int
    read: Callable[[], Iterator[Episode | Fault]]
    frees_the_gil: bool = False  # for most of its time, so that threads share the work


class Conventions(NamedTuple):
    """What a format does otherwise than a plain file of arrays."""

    outer_rank: int = 0  # how many leading dims are known to be rows
    names_are_paths: bool = False  # whether `a.b[0]` stands for a place in a nest
    exclude: tuple[str, ...] = ()  # the user's patterns
    class_labels: tuple[Path, ...] = ()  # leaves in which -1 stands for no label
    # These list keys at the top of the nest.
    optional: tuple[str, ...] = ()  # bookkeeping, which a spec may leave out
    one_row_more: tuple[str, ...] = ()  # than the episode has steps
    undeclared: tuple[str, ...] = ()  # read only where a spec has them, with or without that row
    any_number_type: tuple[str, ...] = ()
    converts_channels: bool = False  # whether its reader makes a grey image a coloured one


class Count(NamedTuple):
    """A total that a file of metadata states."""

    file: Place
    key: str
    stated: object
    found: int


@dataclasses.dataclass(frozen=True)
class DataSet:
    parts: Sequence[Part] = ()
    faults: Sequence[Fault] = ()  # found while the parts were listed
    declared: Plan | None = None
    conventions: Conventions = dataclasses.field(default_factory=Conventions)
    unchecked: Mapping[Path, str] = dataclasses.field(default_factory=dict)  # of the metadata
    metadata: object = None  # the format's own record, for the rules that know it
    counts: Sequence[Count] = ()


class Selection(NamedTuple):
    """What the user asks for of a data set."""

    episodes: str | None = None
    exclude: tuple[str, ...] = ()

    def excludes(self, path: Path) -> bool:
        return any(is_under(path, pattern) for pattern in self.exclude)

    def choose(
        self, source: Source, names: Mapping[int, Sequence[str]]
    ) -> tuple[list[int], list[Fault]]:
        """The chosen ones among episodes that have these numbers, and those other names."""
        if self.episodes is None:
            return list(names), []
        chosen: set[int] = set()
        faults = []
        for item in map(str.strip, self.episodes.split(",")):
            if not (found := _episodes_named(item, names)):
                there = (
                    f"they are numbered {min(names)} to {max(names)}" if names else "it has none"
                )
                detail = f"no episode matches {brief(item)}; {there}"
                faults.append(Fault.at(source, (), "missing", detail))
            chosen.update(found)
        return [number for number in names if number in chosen], faults

    def require_no_episodes(self, place: Place, what: str) -> None:
        if self.episodes is not None:
            raise Misuse(f"{place.shown}: {what} has no episodes, so `episodes` cannot select any")


def _episodes_named(item: str, names: Mapping[int, Sequence[str]]) -> list[int]:
    if re.fullmatch(r"[0-9]{1,18}", item):
        return [int(item)] * (int(item) in names)
    if ends := re.fullmatch(r"([0-9]{1,18}) *- *([0-9]{1,18})", item):
        return [number for number in names if int(ends[1]) <= number <= int(ends[2])]
    return [
        number
        for number, others in names.items()
        if any(name == item or fnmatchcase(name, item) for name in (str(number), *others))
    ]


class Format(Protocol):
    def recognises(self, place: Place) -> bool: ...

    def open_data_set(self, place: Place, selection: Selection) -> DataSet: ...


class Misuse(ValueError):
    """The call is at fault, and not the data."""


class Unreadable(ValueError):
    """Whatever went wrong while an array's values were read."""


@contextlib.contextmanager
def recording(
    faults: list[Fault], source: Source, path: Path = (), kind: type[Exception] = Exception
) -> Iterator[None]:
    """Turn an error into a fault. Each library has its own errors, so by default all count."""
    try:
        yield
    except (MissingPackage, Misuse):
        raise
    except kind as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        detail = reason if isinstance(error, Refusal) else f"cannot be read: {reason}"
        faults.append(Fault.at(source, path, "unreadable", " ".join(detail.split())[:300]))


class Allowance:
    """How much the arrays of one file may declare, all together."""

    def __init__(self, stored_bytes: int) -> None:
        self._stored = stored_bytes
        self._bytes = _FREE_BYTES + _BYTES_FOR_EACH_STORED * stored_bytes
        self._chunks = _FREE_CHUNKS + stored_bytes

    def spend(self, shape: Sequence[int], itemsize: int, chunk: Sequence[int] | None) -> None:
        chunks = math.prod(-(-a // max(b, 1)) for a, b in zip(shape, chunk or shape, strict=True))
        nbytes = max(math.prod(shape), math.prod(chunk or ()) * bool(chunks)) * max(itemsize, 1)
        if nbytes > self._bytes or chunks > self._chunks:
            raise Refusal(
                f"it declares the shape {tuple(shape)}, and stores {self._stored:,} bytes; "
                f"the limit is {_FREE_BYTES // 2**30} GiB and {_FREE_CHUNKS:,} chunks, and "
                f"{_BYTES_FOR_EACH_STORED:,} bytes and one chunk more for each stored byte"
            )
        self._bytes -= nbytes
        self._chunks -= chunks


def batches(episodes: Sequence[T], nbytes: int) -> Iterator[tuple[Sequence[T], int]]:
    """The episodes of one file, and their bytes, in parts that are each worth a task."""
    each = nbytes // max(len(episodes), 1) + 1
    size = min(len(episodes) // _ENOUGH_PARTS, _PART_BYTES // each, _MOST_EPISODES_IN_A_PART) or 1
    for start in range(0, len(episodes), size):
        batch = episodes[start : start + size]
        yield batch, each * len(batch)
