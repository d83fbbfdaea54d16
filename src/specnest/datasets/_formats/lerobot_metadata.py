"""What the folder `meta` of a LeRobot data set says, in versions 2.0, 2.1 and 3.0."""

import dataclasses
import math
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from specnest._arrays.lazy import LazyArray
from specnest._base.dims import Shape
from specnest._base.errors import Path, brief
from specnest._io.features.fields import Field
from specnest._io.features.lerobot import Feature
from specnest._io.json import text
from specnest._io.place import Place
from specnest.datasets._formats.parquet import open_parquet
from specnest.datasets._protocol import Stored, recording
from specnest.datasets._report import Fault, Source

BOOKKEEPING = ("timestamp", "frame_index", "episode_index", "index", "task_index")
TOLERANCE = 1e-4  # seconds: the default of `LeRobotDataset`, for timestamps and video frames alike
FOLDERS_DEEP = 3

_FASTEST = 1e9  # frames a second
_PLACEHOLDER = re.compile(r"\{(\w+)(?::(0?[0-9]?d))?\}")
_OF_VIDEO = ("chunk_index", "file_index", "from_timestamp", "to_timestamp")


class Listed(NamedTuple):
    """An episode, as the metadata has it."""

    number: int
    length: int
    listed_in: str
    file: str  # of its rows, from the data set's root
    rows: range | None = None  # among those of the whole data set


class Clip(NamedTuple):
    """An episode's part of a video, in seconds."""

    episode: int
    rows: int
    start: float = 0.0
    stop: float | None = None


class Video(NamedTuple):
    place: Place
    path: Path  # of its feature
    shape: Shape
    fps: float
    details: Mapping[str, object]  # that info.json has about the feature's videos
    clips: list[Clip]


class Timing(NamedTuple):
    """The little that each episode is held to, which travels with every task."""

    fps: float | None
    tasks: Collection[int] | None
    has_videos: bool


@dataclasses.dataclass
class Metadata:
    root: Place
    info: Field
    features: Mapping[str, Feature]
    version: tuple[int, ...]
    fps: float | None
    excluded: Collection[str]  # features
    episodes: list[Listed] = dataclasses.field(default_factory=list)
    chosen: Collection[int] = ()  # of those
    tables: Sequence[Place] = ()  # that list the episodes in version 3
    videos: dict[str, Video] = dataclasses.field(default_factory=dict)  # by file
    tasks: Collection[int] | None = None
    # These are no obstacle to reading the rows, so only the rules report them.
    video_faults: list[Fault] = dataclasses.field(default_factory=list)
    task_faults: list[Fault] = dataclasses.field(default_factory=list)

    @property
    def source(self) -> Source:
        return Source((self.root / "meta/info.json").shown)

    @property
    def cameras(self) -> list[str]:
        return [key for key, feature in self.features.items() if feature.dtype == "video"]

    @property
    def timing(self) -> Timing:
        return Timing(self.fps, self.tasks, bool(self.cameras))

    def chosen_videos(self) -> Iterator[Video]:
        for video in self.videos.values():
            if clips := [clip for clip in video.clips if clip.episode in self.chosen]:
                yield video._replace(clips=clips)


def read_metadata(
    root: Place,
    info: Field,
    features: Mapping[str, Feature],
    excluded: Collection[str],
    faults: list[Fault],
) -> Metadata:
    metadata = Metadata(root, info, features, _version(info), None, excluded)
    with recording(faults, metadata.source):
        fps = info["fps"]
        is_rate = type(fps.value) in (int, float) and 0 < fps.value < _FASTEST
        metadata.fps = fps.value if is_rate else fps.fail(f"{brief(fps.value)} is no frame rate")
    (_list_from_tables if metadata.version >= (3,) else _list_from_lines)(metadata, faults)
    if "task_index" in features:
        _read_tasks(metadata)
    return metadata


def _version(info: Field) -> tuple[int, ...]:
    if found := re.match(r"v?(\d{1,9})\.(\d{1,9})", str(info.value.get("codebase_version"))):
        return int(found[1]), int(found[2])
    return (3, 0) if "file_index" in str(info.value.get("data_path")) else (2, 0)


def missing(place: Place, what: str, kind: str = "missing") -> Fault:
    detail = f"it is missing, and LeRobot cannot open a data set without {what}; restore it"
    return Fault.at(Source(place.shown), (), kind, detail)


def read_lines(place: Place, parse: Callable[[bytes], object] = text.parse) -> Iterator[Field]:
    """The documents of a .jsonl file. The path of each, and so of its errors, is its line."""
    with place.open() as file:
        lines = iter(lambda: file.readline(text.MAX_BYTES + 1), b"")
        for number, line in enumerate(lines, 1):
            text.require_small(len(line))
            if line.strip(b"\xef\xbb\xbf \t\r\n"):
                try:
                    document = parse(line)
                except ValueError:  # again, so that the error has the number of the line
                    document = parse(b"\n" * (number - 1) + line)
                yield Field(document, (f"line {number}",))


def _list_from_lines(metadata: Metadata, faults: list[Fault]) -> None:
    place, entries = metadata.root / "meta/episodes.jsonl", []
    if not place.exists():
        faults.append(missing(place, "its list of episodes"))
        return
    with recording(faults, Source(place.shown)):
        entries = [(x["episode_index"].integer(), x["length"].integer()) for x in read_lines(place)]
    with recording(faults, metadata.source):
        size = given.integer() if (given := metadata.info.get("chunks_size")) else 1000
        if size < 1:
            metadata.info["chunks_size"].fail(f"{size} is not positive")
        for number, length in sorted(entries):
            fields = {"episode_index": number, "episode_chunk": number // size}
            file = _fill(metadata.info["data_path"], fields)
            metadata.episodes.append(Listed(number, length, place.shown, file))
            for key in metadata.cameras:
                _add_clip(metadata, key, fields, Clip(number, length))


def _list_from_tables(metadata: Metadata, faults: list[Fault]) -> None:
    folder = metadata.root / "meta/episodes"
    with recording(faults, Source(folder.shown)):
        metadata.tables = list(folder.find(".parquet", FOLDERS_DEEP))
        if not metadata.tables:
            faults.append(missing(folder, "its tables of episodes"))
    for table in metadata.tables:
        with recording(faults, Source(table.shown)), open_parquet(table) as columns:
            _list_from_table(metadata, table, columns)


def _list_from_table(metadata: Metadata, table: Place, columns: Mapping[Path, Stored]) -> None:
    numbers, lengths, chunks, files = (
        _numbers(columns, name, int)
        for name in ("episode_index", "length", "data/chunk_index", "data/file_index")
    )
    ends = [f"dataset_{end}_index" for end in ("from", "to")]
    rows: list[range | None] = [None] * len(numbers)
    if all((name,) in columns for name in ends):
        rows[:] = map(range, *(_numbers(columns, name, int) for name in ends))
    names = {
        at: _fill(metadata.info["data_path"], {"chunk_index": at[0], "file_index": at[1]})
        for at in set(zip(chunks, files, strict=True))
    }
    for number, length, chunk, file, own in zip(numbers, lengths, chunks, files, rows, strict=True):
        metadata.episodes.append(Listed(number, length, table.shown, names[chunk, file], own))
    for key in metadata.cameras:
        if key in metadata.excluded:
            continue
        with recording(metadata.video_faults, Source(table.shown), (key,)):
            kinds = zip(_OF_VIDEO, (int, int, float, float), strict=True)
            found = [_numbers(columns, f"videos/{key}/{name}", kind) for name, kind in kinds]
            for number, length, chunk, file, *times in zip(numbers, lengths, *found, strict=True):
                fields = {"chunk_index": chunk, "file_index": file}
                _add_clip(metadata, key, fields, Clip(number, length, *times))


def _add_clip(metadata: Metadata, key: str, fields: Mapping[str, int], clip: Clip) -> None:
    feature = metadata.features[key]
    is_given_up = any(fault.path == (key,) for fault in metadata.video_faults)
    if key in metadata.excluded or is_given_up or metadata.fps is None or feature.spec is None:
        return
    with recording(metadata.video_faults, metadata.source, (key,)):
        name = _fill(metadata.info["video_path"], {**fields, "video_key": key})
        if name not in metadata.videos:
            about = (key,), feature.spec.shape, metadata.fps, feature.details
            metadata.videos[name] = Video(metadata.root / name, *about, [])
        metadata.videos[name].clips.append(clip)


def _read_tasks(metadata: Metadata) -> None:
    is_table = metadata.version >= (3,)
    place = metadata.root / f"meta/tasks.{'parquet' if is_table else 'jsonl'}"
    if not place.exists():
        metadata.task_faults.append(missing(place, "its tasks", "indices"))
        return
    with recording(metadata.task_faults, source := Source(place.shown)):
        if is_table:
            with open_parquet(place) as columns:
                tasks = _numbers(columns, "task_index", int)
        else:
            tasks = [(x["task_index"].integer(), x["task"])[0] for x in read_lines(place)]
        is_in_order = tasks == list(range(len(tasks)))
        metadata.tasks = range(len(tasks)) if is_in_order else frozenset(tasks)
        # Version 3 finds a task by its position, and version 2 by its number.
        if not is_in_order and (is_table or len(metadata.tasks) < len(tasks)):
            detail = (
                f"its task_index is {brief(tasks)}, so LeRobot would give frames the wrong task; "
                "number the tasks from 0, once each and in order"
            )
            metadata.task_faults.append(Fault.at(source, (), "indices", detail))


def _numbers(columns: Mapping[Path, Stored], name: str, kind: type) -> list[Any]:
    if not isinstance(column := columns.get((name,)), LazyArray):
        raise ValueError(f"it has no column {name!r}")
    values = [x for piece in column.pieces() for x in piece.reshape(len(piece)).tolist()]
    if not all(type(x) in (int, float) and math.isfinite(x) and kind(x) == x for x in values):
        raise ValueError(f"its column {name!r} holds other things than {kind.__name__} numbers")
    return list(map(kind, values))


def _fill(template: Field, fields: Mapping[str, int | str]) -> str:
    """Not with `str.format`, through which a template could reach into objects."""

    def field(found: re.Match[str]) -> str:
        if found[1] not in fields:
            template.fail(f"{brief(template.value)} has other fields than {', '.join(fields)}")
        return format(fields[found[1]], found[2] or "")

    if "{" in _PLACEHOLDER.sub("", template.text()):
        template.fail(f"{brief(template.value)} has other fields than {', '.join(fields)}")
    name = posixpath.normpath(_PLACEHOLDER.sub(field, template.text()))
    if name.startswith(("/", "..")):
        template.fail(f"{brief(template.value)} leads out of the data set")
    return name
