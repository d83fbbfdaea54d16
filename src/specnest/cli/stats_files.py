"""LeRobot's and openpi's statistics files: `--format` writes one, and `--against` reads one."""

import dataclasses
import json
import os
import pathlib
import tempfile
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from specnest._base.bounds import Array
from specnest._base.errors import Path, brief, format_path
from specnest._io.files import load
from specnest._io.json.text import MAX_BYTES
from specnest._io.place import Place
from specnest._ops.summary import Summary, read_stats_file
from specnest._ops.summary.stats_files import Format
from specnest._plan.frozen import plan_of
from specnest.cli import figures, spread, terminal
from specnest.cli.figures import Leaf, format_number
from specnest.datasets._aligning import Orders, line_up
from specnest.datasets._protocol import recording
from specnest.datasets._report import Source
from specnest.datasets._summarizing import Rows

# Of the training data itself, 1% lies beyond each of the quantiles that openpi keeps.
_MOST_BEYOND_A_QUANTILE = 0.05
_ROUNDING = 1e-6  # of a figure that was kept in float32
_SHOWN_EPISODES = 5
_NO_FIGURES = "missing; LeRobot 0.4 and older need them in order to train"


def as_text(file_format: Format, rows: Rows, summaries: Sequence[Summary]) -> str:
    """Each leaf has the figures of the last summary that has any for it."""
    entries: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as folder:
        draft = pathlib.Path(folder, "stats.json")
        for summary in summaries:
            if any(count is not None for count in figures.by_leaf(rows.plan, summary.count)):
                summary.save(draft, format=file_format)
                document = json.loads(draft.read_bytes())
                entries |= document["norm_stats"] if file_format == "openpi" else document
    if not entries:
        raise ValueError("no leaf has numbers, so there are no statistics to write")
    if file_format == "openpi":
        return json.dumps({"norm_stats": entries}, indent=2)
    return json.dumps(entries | _cameras(rows, entries.keys()), indent=2)


def _cameras(rows: Rows, measured: Collection[str]) -> dict[str, object]:
    """Their frames are not decoded, but LeRobot's training stops if a camera has no entry."""
    stored = Place.of(rows.opened[0][0]) / "meta/stats.json"
    leaves = zip(rows.plan.paths, rows.plan.kinds, strict=True)
    cameras = [path[0] for path, kind in leaves if kind.is_decoded and path[0] not in measured]
    entries = {}
    # That file may be lost, damaged or full of NaN, and so be the reason for writing this one.
    with recording([], Source(stored.shown)):
        entries = dict(json.loads(stored.head(MAX_BYTES))) if cameras else {}
    for name in cameras:
        fate = f"copied from {stored.shown}" if name in entries else _NO_FIGURES
        terminal.note(f"{name} is not decoded, so its figures are {fate}")
    return {name: entries[name] for name in cameras if name in entries}


class Range(NamedTuple):
    """Of each element of one leaf."""

    low: Array
    high: Array
    is_whole: bool  # else it is from the 1% to the 99% quantile


class Trained(NamedTuple):
    file: str
    ranges: Mapping[Path, Range]
    not_compared: Mapping[Path, str]


class Stray(NamedTuple):
    text: str
    fields: dict[str, Any]


class Comparison(NamedTuple):
    trained: Trained
    strays: list[Stray]

    def lines(self) -> list[str]:
        compared = ", ".join(map(format_path, self.trained.ranges))
        verdict = f"within the training range of {self.trained.file}: {compared}"
        others = self.trained.not_compared.items()
        lines = [stray.text for stray in self.strays] or [verdict] * bool(compared)
        return lines + [f"not compared: {format_path(path)} ({why})" for path, why in others]

    def as_json(self) -> dict[str, Any]:
        others = self.trained.not_compared.items()
        return {
            "file": self.trained.file,
            "outside": [stray.fields for stray in self.strays],
            "not_compared": [{"path": format_path(path), "reason": why} for path, why in others],
        }


def read_ranges(file: str, rows: Rows) -> Trained:
    if os.path.isdir(file):  # a LeRobot data set
        folder, file = file, os.path.join(file, "meta", "stats.json")
        if not os.path.exists(file):  # as in version 2.1
            raise ValueError(
                f"{folder} has no meta/stats.json; `specnest stats {folder} --format lerobot "
                f"-o {file}` writes one"
            )
    _, entries = read_stats_file(file)
    orders, ranges, not_compared = _orders(file, rows), {}, {}
    for path, spec in zip(rows.named.paths, rows.named.specs, strict=True):
        if path not in rows.wanted or figures.is_counter(path) or not spec._kind.has_fixed_size:
            continue
        spellings = (mark.join(map(str, path)) for mark in "./")
        if (name := next((x for x in spellings if x in entries), None)) is None:
            not_compared[path] = "the file has no figures of that name"
        elif not figures.has_element_rows(spec._kind):
            not_compared[path] = "too many elements"
        elif (found := _range(Summary.load(file, {name: spec})[name], entries[name])) is None:
            not_compared[path] = "the file has no range for it"
        else:
            low, high = (x[..., orders[path]] if path in orders else x for x in found[:2])
            ranges[path] = Range(low.ravel(), high.ravel(), found.is_whole)
    if not ranges:
        raise ValueError(
            f"{file} has a range for no leaf of the data. Its entries are {brief(list(entries))}; "
            "--rename OLD=NEW gives a leaf another name"
        )
    return Trained(file, ranges, not_compared)


def _orders(file: str, rows: Rows) -> Orders:
    """The file has no names of elements, but in a LeRobot data set the one beside it does."""
    info = os.path.join(os.path.dirname(file), "info.json")
    if os.path.basename(file) != "stats.json" or not os.path.exists(info):
        return {}
    trained = [(info, dataclasses.replace(rows.opened[0][1], declared=plan_of(load(info))))]
    return line_up(rows.named, rows.opened[0][0], trained, rows.reading.rename).orders[0]


def _range(summary: Summary, entry: Mapping[str, object]) -> Range | None:
    if {"min", "max"} <= entry.keys():
        return Range(np.asarray(summary.minimum, float), np.asarray(summary.maximum, float), True)
    if {"q01", "q99"} <= entry.keys():
        return Range(np.asarray(summary.quantile(0.01)), np.asarray(summary.quantile(0.99)), False)
    return None


def compare(trained: Trained, rows: Rows, leaves: Sequence[Leaf]) -> Comparison:
    read = {leaf.path: leaf for leaf in leaves if any(x.figures["count"] for x in leaf.elements)}
    unread = {path: "no finite value was read" for path in trained.ranges if path not in read}
    ranges = {path: found for path, found in trained.ranges.items() if path in read}
    limits = {
        path: (low - abs(low) * _ROUNDING, high + abs(high) * _ROUNDING)
        for path, (low, high, _) in ranges.items()
    }
    episodes, spreads = spread.spreads(rows, limits)
    strays = [
        stray
        for path, found in spreads.items()
        for position in range(len(read[path].elements))
        if (stray := _stray(read[path], position, ranges[path], found, episodes))
    ]
    return Comparison(Trained(trained.file, ranges, {**trained.not_compared, **unread}), strays)


def _stray(
    leaf: Leaf, position: int, trained: Range, found: spread.Spread, episodes: list[Source]
) -> Stray | None:
    low, high = trained.low.item(position), trained.high.item(position)
    column = spread.Spread(*(array[:, position] for array in found))
    total = int((column.counts + column.nonfinite).sum())
    below, above = int(column.below.sum()), int(column.above.sum())
    least, greatest = column.least.min().item(), column.greatest.max().item()
    is_out = column.below + column.above > 0
    if not trained.is_whole:
        is_far = (column.least < low - (high - low)) | (column.greatest > high + (high - low))
        is_many = max(below, above) > _MOST_BEYOND_A_QUANTILE * total + 1
        is_out &= is_many | (is_far & (high > low))
    if not is_out.any():
        return None
    # The episodes with most values outside come first.
    order = np.argsort(-(column.below + column.above), kind="stable")
    sources = [episodes[at] for at in order if is_out[at]]
    names = [str(x.file if x.episode is None else x.episode) for x in sources]
    more = f" and {len(names) - _SHOWN_EPISODES:,} more" * (len(names) > _SHOWN_EPISODES)
    element = leaf.elements[position]
    unit = f" {element.unit}" if element.unit else ""
    ends = [format_number(number) for number in (low, high, least, greatest)]
    text = figures.one_line(
        f"{leaf.label(position)}: {below + above:,} of {total:,} values are outside "
        f"{'the training range' if trained.is_whole else 'the middle 98% of the training data'}, "
        f"[{ends[0]}, {ends[1]}]{unit}. The data spans [{ends[2]}, {ends[3]}]. "
        f"Episode{'s' * (len(names) > 1)}: {', '.join(names[:_SHOWN_EPISODES])}{more}"
    )
    fields = {"path": format_path(leaf.path), "name": element.name, "index": element.place}
    counts = {"range": (low, high), "below": below, "above": above}
    return Stray(text, fields | counts | {"episodes": [x._asdict() for x in sources]})
