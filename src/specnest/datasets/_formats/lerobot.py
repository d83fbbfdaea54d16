"""LeRobot's folders: Parquet files of one episode each (version 2), or of many (version 3)."""

import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from specnest._arrays.lazy import Hole, LazyArray, Piece
from specnest._base.errors import Path, brief
from specnest._io.features import lerobot
from specnest._io.features.lerobot import Feature
from specnest._io.place import Place, natural_order
from specnest._plan.frozen import plan_of
from specnest.datasets._formats.lerobot_metadata import (
    BOOKKEEPING,
    FOLDERS_DEEP,
    Metadata,
    missing,
    read_metadata,
)
from specnest.datasets._formats.parquet import Reshaped, open_parquet, require_pyarrow
from specnest.datasets._protocol import (
    Conventions,
    Count,
    DataSet,
    Encoded,
    Episode,
    Part,
    Refused,
    Selection,
    Stored,
    recording,
    rows_between,
)
from specnest.datasets._report import Fault, Source

_CONVENTIONS = Conventions(1, optional=BOOKKEEPING)
_INFO = "meta/info.json"
_LISTS = ("meta/episodes.jsonl", "meta/tasks.jsonl", "meta/tasks.parquet")
_RESTORE = "restore the file, or correct the metadata"
_MOST_KEPT_ROWS = 2**16
_EPISODE_FILE = re.compile(r"episode_([0-9]{1,18})\.parquet$")

Spans = list[tuple[int, int]]  # the first row of each episode in a file, and its number


class _File(NamedTuple):
    place: Place
    source: Source
    lengths: dict[int, int] | None  # of the episodes that are listed in it, if that is known
    chosen: Collection[int] | None  # of its episodes, unless all are


class _Kept(Reshaped):
    """A short column is read once, since both the validator and the rules go through it."""

    _pieces: list[Piece | Hole] | None = None

    def read(self, whole_dims: int) -> Iterator[Piece | Hole]:
        if self._pieces is None:
            self._pieces = list(super().read(1))
        return iter(self._pieces)


def recognises(place: Place) -> bool:
    """By any of its metadata, so that a lost info.json is a fault of a LeRobot data set."""
    return any((place / name).exists() for name in (_INFO, *_LISTS))


def open_data_set(place: Place, selection: Selection) -> DataSet:
    if not (place / _INFO).exists():
        return DataSet(faults=[missing(place / _INFO, "its features")])
    faults: list[Fault] = []
    with recording(faults, Source((place / _INFO).shown)):
        info = (place / _INFO).read_json()
        features = lerobot.read_features(info)
        if (storage := info.get("storage_format")) and storage.value != "lerobot":
            storage.fail(f"only Parquet and video files are read, and not {brief(storage.value)}")
    if faults:
        return DataSet(faults=faults)
    excluded = {key for key in features if selection.excludes((key,))}
    metadata = read_metadata(place, info, features, excluded, faults)
    parts = [
        Part(file.source, file.place.size(), functools.partial(_read, file, features))
        for file in _data_files(metadata, selection, faults)
    ]
    if not parts and not faults:
        faults.append(Fault.at(Source(place.shown), (), "missing", "it has no episodes"))
    specs = {key: x.spec for key, x in features.items() if x.spec is not None}
    counts = _counts(metadata) if metadata.episodes else []
    return DataSet(parts, faults, plan_of(specs), _CONVENTIONS, metadata=metadata, counts=counts)


def _counts(metadata: Metadata) -> list[Count]:
    episodes, info = metadata.episodes, metadata.info.value
    found = {"total_episodes": len(episodes), "total_frames": sum(x.length for x in episodes)}
    if metadata.tasks is not None:
        found["total_tasks"] = len(metadata.tasks)
    if metadata.version < (3,):
        found["total_videos"] = len(episodes) * len(metadata.cameras)
    return [
        Count(metadata.root / _INFO, key, info[key], found[key]) for key in found if key in info
    ]


def _data_files(metadata: Metadata, selection: Selection, faults: list[Fault]) -> list[_File]:
    """Those that are there or should be, and have a chosen episode."""
    root, is_complete = metadata.root, not faults
    listed: dict[str, dict[int, int]] = defaultdict(dict)
    for episode in metadata.episodes:
        listed[episode.file][episode.number] = episode.length
    lengths: dict[str, dict[int, int] | None] = dict(listed)
    with recording(faults, Source((root / "data").shown)):
        for found in (root / "data").find(".parquet", FOLDERS_DEEP):
            lengths.setdefault(found.relative, {} if is_complete else None)
    metadata.chosen = {episode.number for episode in metadata.episodes}
    if selection.episodes is not None:
        names = {n: [f"episode_{n:06d}", f"episode_{n}"] for n in sorted(metadata.chosen)}
        chosen, unmatched = selection.choose(Source(root.shown), names)
        metadata.chosen = set(chosen)
        faults += unmatched
    files = []
    for name in sorted(lengths, key=natural_order):
        place, named = root / name, _EPISODE_FILE.search(name)
        source = Source(place.shown, int(named[1]) if named else None)
        if selection.episodes is None:
            files.append(_File(place, source, lengths[name], None))
        elif own := {number for number in lengths[name] or () if number in metadata.chosen}:
            files.append(_File(place, source, lengths[name], own))
    return files


def _read(file: _File, features: Mapping[str, Feature]) -> Iterator[Episode | Fault]:
    require_pyarrow()
    if not file.place.exists():
        detail = f"the metadata lists this file{_held(file)}, but it is not there; {_RESTORE}"
        yield Fault.at(file.source, (), "missing", detail)
        return
    images = {(key,) for key, feature in features.items() if feature.dtype == "image"}
    with open_parquet(file.place, images=images) as columns:
        rows = next((x.shape[0] for x in columns.values() if isinstance(x, LazyArray)), 0)
        spans = _spans(file, columns, rows)
        if file.lengths is not None and (spans or not rows):
            yield from _length_faults(file, spans, rows, file.lengths)
        leaves = _as_declared(columns, features, rows)
        for start, stop, own in _chosen_runs(spans, rows, file.chosen):
            part = {path: rows_between(leaf, start, stop) for path, leaf in leaves.items()}
            if len(own) == 1:
                yield Episode(Source(file.place.shown, own[0][1]), part)
            else:
                yield Episode(file.source, part, spans=own)


def _held(file: _File) -> str:
    """Which episodes a file of version 3 should hold."""
    if file.source.episode is not None or not file.lengths:
        return ""
    first, last = min(file.lengths), max(file.lengths)
    return f" (episode {first})" if first == last else f" (episodes {first} to {last})"


def _as_declared(
    columns: Mapping[Path, Stored], features: Mapping[str, Feature], rows: int
) -> dict[Path, Stored]:
    """The leaves as LeRobot's own reader gives them."""
    leaves = dict(columns)
    for key, feature in features.items():
        leaf, spec = leaves.get((key,)), feature.spec
        if spec is None:
            leaves = {path: leaf for path, leaf in leaves.items() if path[0] != key}
            leaves[key,] = Encoded(f"its dtype {brief(feature.dtype)} is not one that we know")
        elif feature.dtype == "video":  # which is in files of its own
            leaves[key,] = Encoded("video", spec.shape, rows, dtype=spec.dtype.name)
        elif feature.dtype == "image" and isinstance(leaf, Encoded):
            leaves[key,] = leaf._replace(reason="image", shape=spec.shape, dtype=spec.dtype.name)
        elif feature.dtype == "image" and leaf is not None:
            leaves[key,] = Refused("info.json declares encoded images, but it holds none", "dtype")
        elif spec.shape == (1,) and isinstance(leaf, LazyArray) and len(leaf.shape) == 1:
            leaves[key,] = (_Kept if rows <= _MOST_KEPT_ROWS else Reshaped)(leaf, rows, (1,))
    return leaves


def _spans(file: _File, columns: Mapping[Path, Stored], rows: int) -> Spans:
    if isinstance(file.source.episode, int):
        return [(0, file.source.episode)]
    spans, lengths = _runs_of_episode_index(columns), file.lengths or {}
    # Where the column is at odds with a list that adds up, the rule `indices` says in which rows.
    is_as_listed = sorted(number for _, number in spans) == sorted(lengths)
    if not is_as_listed and sum(lengths.values()) == rows and min(lengths.values(), default=0) > 0:
        return list(zip(itertools.accumulate([0, *lengths.values()]), lengths, strict=False))
    return spans


def _runs_of_episode_index(columns: Mapping[Path, Stored]) -> Spans:
    """None, if checking will find that column bad."""
    column = columns.get(("episode_index",))
    if not isinstance(column, LazyArray) or column.dtype.kind not in "iu":
        return []
    spans: Spans = []
    for piece in column.fitting(len(column.shape) - 1, column.shape[1:]):
        if isinstance(piece, Hole) or piece.values.size != len(piece.values):
            return []
        numbers = piece.values.reshape(-1)
        for row in [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist()]:
            if not spans or spans[-1][1] != numbers[row]:
                spans.append((piece.start[0] + row, int(numbers[row])))
    return spans


def _length_faults(
    file: _File, spans: Spans, rows: int, lengths: dict[int, int]
) -> Iterator[Fault]:
    found: Counter[int] = Counter()
    for (start, episode), (stop, _) in itertools.pairwise([*spans, (rows, 0)]):
        found[episode] += stop - start
    for episode in sorted(file.chosen or found.keys() | lengths.keys()):
        source, got, listed = (
            Source(file.place.shown, episode),
            found[episode],
            lengths.get(episode),
        )
        if got != listed:
            said = "does not list it in this file" if listed is None else f"says {listed:,}"
            detail = f"its length is {got:,} rows, but the metadata {said}; {_RESTORE}"
            yield Fault.at(source, (), "length", detail, got, listed)
        elif not got:
            yield Fault.at(source, (), "length", "it has no rows; remove the episode", got)


def _chosen_runs(
    spans: Spans, rows: int, chosen: Collection[int] | None
) -> Iterator[tuple[int, int, Spans]]:
    """The rows of each run of chosen episodes, and their spans within it."""
    if chosen is None or not spans:
        yield 0, rows, spans
        return
    pairs = itertools.pairwise([*spans, (rows, 0)])
    for is_chosen, group in itertools.groupby(pairs, lambda pair: pair[0][1] in chosen):
        if is_chosen:
            run = list(group)
            start, stop = run[0][0][0], run[-1][1][0]
            yield start, stop, [(row - start, number) for (row, number), _ in run]
