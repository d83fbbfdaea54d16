"""LeRobot's folders: Parquet files of one episode each (version 2), or of many (version 3)."""

import functools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple, NoReturn

import numpy as np

from specnest._arrays.lazy import Hole, LazyArray
from specnest._base.dims import Shape
from specnest._base.errors import Path, brief
from specnest._io.features import lerobot
from specnest._io.features.fields import Field
from specnest._io.json import text
from specnest._io.place import Place, natural_order
from specnest._plan.frozen import plan_of
from specnest.datasets._formats.parquet import Reshaped, open_parquet, require_pyarrow
from specnest.datasets._protocol import (
    Conventions,
    DataSet,
    Encoded,
    Episode,
    Part,
    Stored,
    recording,
)
from specnest.datasets._report import Fault, Source

_CONVENTIONS = Conventions(
    1, optional=("timestamp", "frame_index", "episode_index", "index", "task_index")
)
_INFO = os.path.join("meta", "info.json")
_FOLDERS_DEEP = 3
_EPISODE_FILE = re.compile(r"episode_([0-9]{1,18})\.parquet$")
_PLACEHOLDER = re.compile(r"\{(\w+)(?::(0?[0-9]?d))?\}")


class _Layout(NamedTuple):
    """How the features are stored."""

    scalars: list[Path]  # of shape [1], which are plain columns
    numbers: dict[Path, Shape]
    encoded: dict[Path, Encoded]


class _Listed(NamedTuple):
    """An episode, as the files in `meta` have it."""

    number: int
    length: int
    fields: dict[str, int]  # for the template of its file's name


class _Bytes(LazyArray):
    """A binary column where numbers are declared, which is a fault of its dtype."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.dtype = shape, np.dtype("S1")

    def read(self, whole_dims: int) -> NoReturn:
        raise ValueError("it holds bytes, where info.json declares numbers")


def recognises(place: Place) -> bool:
    return (place / _INFO).exists()


def open_data_set(place: Place, episodes: str | None) -> DataSet:
    faults: list[Fault] = []
    with recording(faults, Source((place / _INFO).shown)):
        info = (place / _INFO).read_json()
        specs, features = lerobot.read_info(info), info["features"].fields()
    if faults:
        return DataSet(faults=faults)
    scalars: list[Path] = [(key,) for key, spec in specs.items() if spec.shape == (1,)]
    encoded: dict[Path, Encoded] = {
        (key,): Encoded(encoding, specs[key].shape)
        for key, feature in features.items()
        if (encoding := lerobot.encoding_of(feature))
    }
    numbers: dict[Path, Shape] = {
        (key,): spec.shape
        for key, spec in specs.items()
        if (key,) not in encoded and spec._kind.dtype != "string"
    }
    parts, layout, files = [], _Layout(scalars, numbers, encoded), _data_files(place, info, faults)
    for name, lengths in files.items():
        file, episode = place / name, _EPISODE_FILE.search(name)
        source = Source(file.shown, int(episode[1]) if episode else None)
        read = functools.partial(_read, file, source, layout, lengths)
        parts.append(Part(source, file.size(), read))
    notes = {} if faults else _compare_totals(place, info, files, faults)
    names = {(key,): lerobot.element_names(feature) for key, feature in features.items()}
    named: dict[Path, list[str]] = {path: found for path, found in names.items() if found}
    return DataSet(parts, faults, plan_of(specs), _CONVENTIONS, named, notes)


def _compare_totals(
    place: Place, info: Field, files: Mapping[str, dict[int, int] | None], faults: list[Fault]
) -> dict[Path, str]:
    """Notes on the totals that differ. A subset lists its own episodes, and keeps the totals."""
    lengths = [length for listed in files.values() for length in (listed or {}).values()]
    found = {"total_episodes": len(lengths), "total_frames": sum(lengths)}
    if not lengths:
        unreadable: list[Fault] = []
        for name in files:
            with recording(unreadable, Source(name)), open_parquet(place / name) as leaves:
                is_one = _EPISODE_FILE.search(name)
                if not (count := 1 if is_one else len({number for _, number in _spans(leaves)})):
                    return {}
                found["total_episodes"] += count
                found["total_frames"] += _rows(leaves)
        if unreadable:  # reading them will say what is wrong
            return {}
    notes: dict[Path, str] = {}
    for key, count in found.items():
        if isinstance(said := info.value.get(key), int) and said != count:
            if key == "total_episodes" and count < said and not lengths:
                detail = f"info.json counts {said:,} episodes, but its files have {count:,}"
                detail = detail if files else "it has no data files"
                faults.append(Fault.at(Source(place.shown), (), "missing", detail, count, said))
                return {}
            notes[key,] = f"info.json says {said:,}, but there are {count:,}"
    return notes


def _rows(leaves: Mapping[Path, Stored]) -> int:
    return next((x.shape[0] for x in leaves.values() if isinstance(x, LazyArray)), 0)


def _data_files(place: Place, info: Field, faults: list[Fault]) -> dict[str, dict[int, int] | None]:
    """The files that are there or should be, each with the lengths of its episodes, if known."""
    before = len(faults)
    listed: dict[str, dict[int, int]] = defaultdict(dict)
    episodes = _listed_episodes(place, info, faults)
    with recording(faults, Source((place / _INFO).shown)):
        for episode in episodes:
            listed[_fill(info["data_path"], episode.fields)][episode.number] = episode.length
    is_complete = bool(listed) and len(faults) == before
    files: dict[str, dict[int, int] | None] = dict(listed)
    with recording(faults, Source((place / "data").shown)):
        for file in (place / "data").find(".parquet", _FOLDERS_DEEP):
            files.setdefault(
                os.path.relpath(file.absolute, place.absolute), {} if is_complete else None
            )
    return {name: files[name] for name in sorted(files, key=natural_order)}


def _listed_episodes(place: Place, info: Field, faults: list[Fault]) -> list[_Listed]:
    episodes: list[_Listed] = []
    if (lines := place / "meta" / "episodes.jsonl").exists():
        with recording(faults, Source(lines.shown)):
            size = info.get("chunks_size")
            episodes += _read_lines(lines, size.integer() if size else 1000)
    tables: list[Place] = []
    with recording(faults, Source((place / "meta" / "episodes").shown)):
        tables += (place / "meta" / "episodes").find(".parquet", _FOLDERS_DEEP)
    for table in tables:
        with recording(faults, Source(table.shown)), open_parquet(table) as columns:
            indices, lengths = (_integers(columns, name) for name in ("episode_index", "length"))
            chunks, files = (_integers(columns, f"data/{x}_index") for x in ("chunk", "file"))
            for index, length, chunk, file in zip(indices, lengths, chunks, files, strict=True):
                episodes.append(_Listed(index, length, {"chunk_index": chunk, "file_index": file}))
    return episodes


def _read_lines(place: Place, chunk_size: int) -> Iterator[_Listed]:
    with open(place.inside(), "rb") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                try:
                    entry = Field(text.parse(line))
                    index, length = entry["episode_index"].integer(), entry["length"].integer()
                except ValueError as error:
                    reason = str(error).removeprefix("line 1, ")
                    raise ValueError(f"line {number}: {reason}") from None
                numbers = {"episode_index": index, "episode_chunk": index // chunk_size}
                yield _Listed(index, length, numbers)


def _integers(columns: Mapping[Path, Stored], name: str) -> list[int]:
    if not isinstance(column := columns.get((name,)), LazyArray):
        raise ValueError(f"it has no column {name!r}")
    return [int(value) for piece in column.pieces() for value in piece.reshape(len(piece))]


def _fill(template: Field, numbers: dict[str, int]) -> str:
    """Not with `str.format`, through which a template could reach into objects."""

    def number(found: re.Match[str]) -> str:
        return format(numbers[found[1]], found[2] or "") if found[1] in numbers else found[0]

    name = os.path.normpath(_PLACEHOLDER.sub(number, template.text()))
    if "{" in name:
        template.fail(f"{brief(template.value)} has other fields than {', '.join(numbers)}")
    if os.path.isabs(name) or name.startswith(os.pardir):
        template.fail(f"{brief(template.value)} leads out of the data set")
    return name


def _read(
    file: Place, source: Source, layout: _Layout, lengths: dict[int, int] | None
) -> Iterator[Episode | Fault]:
    require_pyarrow()
    if not file.exists():
        yield Fault.at(source, (), "missing", "the metadata lists this file, but it is not there")
        return
    with open_parquet(file, layout.encoded) as leaves:
        rows = _rows(leaves)
        spans = _spans(leaves) if source.episode is None else [(0, int(source.episode))]
        if lengths is not None and (spans or not rows):
            yield from _length_faults(file, spans, rows, lengths)
        for path in layout.scalars:
            if isinstance(column := leaves.get(path), LazyArray) and len(column.shape) == 1:
                leaves[path] = Reshaped(column, rows, (1,))
        for path, shape in layout.numbers.items():
            if isinstance(leaves.get(path), Encoded):
                leaves[path] = _Bytes(
                    (rows, *(dim if isinstance(dim, int) else 0 for dim in shape))
                )
        for path, encoded in layout.encoded.items():
            if encoded.reason == "video" or path in leaves:  # videos are in files of their own
                leaves[path] = encoded
        if len(spans) == 1:
            source, spans = Source(file.shown, spans[0][1]), []
        yield Episode(source, leaves, spans=spans)


def _spans(leaves: Mapping[Path, Stored]) -> list[tuple[int, int]]:
    """The first row and the number of each episode; none, if checking will find that column bad."""
    column = leaves.get(("episode_index",))
    if not isinstance(column, LazyArray) or column.dtype.kind not in "iu":
        return []
    spans: list[tuple[int, int]] = []
    for piece in column.read(1 if len(column.shape) > 1 else 0):
        if isinstance(piece, Hole) or piece.values.size != len(piece.values):
            return []
        numbers = piece.values.reshape(-1)
        for row in [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist()]:
            if not spans or spans[-1][1] != numbers[row]:
                spans.append((piece.start[0] + row, int(numbers[row])))
    return spans


def _length_faults(
    file: Place, spans: list[tuple[int, int]], rows: int, lengths: dict[int, int]
) -> Iterator[Fault]:
    found: Counter[int] = Counter()
    for (start, episode), (stop, _) in zip(spans, [*spans[1:], (rows, 0)], strict=False):
        found[episode] += stop - start
    for episode in sorted(found.keys() | lengths.keys()):
        if (got := found[episode]) != (listed := lengths.get(episode)):
            said = "does not list it in this file" if listed is None else f"says {listed:,}"
            detail = f"its length is {got:,} rows, but the metadata {said}"
            yield Fault.at(Source(file.shown, episode), (), "length", detail, got, listed)
