"""The rule `stats`: LeRobot normalises by stored statistics, so they must be the data's."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.lazy import Hole, LazyArray
from specnest._base.bounds import Array
from specnest._base.dims import Shape
from specnest._base.errors import Path
from specnest._io.features.fields import Field
from specnest._io.features.lerobot import Feature
from specnest._io.json import text
from specnest._io.place import Place
from specnest.datasets._formats.lerobot_metadata import BOOKKEEPING, Metadata, missing, read_lines
from specnest.datasets._formats.parquet import open_parquet
from specnest.datasets._protocol import recording
from specnest.datasets._report import DataWarning, Fault, Finding, Source, Unchecked
from specnest.datasets._rules.base import Survey, name_elements
from specnest.datasets._rules.watching import MOST_ELEMENTS, Figures

_NEEDED = ("min", "max", "mean", "std")
_QUANTILE = re.compile("q[0-9]{2}")
_OF_RANGE = 1e-3
_OF_VARIANCE = 0.02
_OF_SIZE = 1e-4  # LeRobot adds up values and squares in float32, so its error grows with their size
_COMPUTE = "compute the statistics again"


class _Stored(NamedTuple):
    source: Source  # without an episode, they are of the whole data set
    features: Mapping[str, Any]  # each an object of statistics


def check_stats(survey: Survey) -> Iterator[Finding]:
    if (metadata := survey.metadata) is None:
        return
    features = {
        key: feature
        for key, feature in metadata.features.items()
        if feature.spec is not None and feature.spec.dtype.kind in "biuf"
        if key not in metadata.excluded
    }
    # Nothing is normalised by the counters' figures, and LeRobot's own tools leave them stale.
    figures = {path[0]: x for path, x in survey.figures.items() if path[0] not in BOOKKEEPING}
    places = {key: {x.episode: at for at, x in enumerate(figures[key].sources)} for key in figures}
    problems: list[Finding] = []
    for stored in _read_all(metadata, features, problems):
        number = stored.source.episode
        episodes = [x.number for x in metadata.episodes] if number is None else [number]
        if number is None and len(metadata.chosen) < len(set(episodes)):
            yield Unchecked(("stats",), "those of the whole data set, since only a part was read")
        for key, feature in features.items():
            if key not in stored.features:
                if feature.is_encoded:
                    why = f"{key!r} has none, which LeRobot 0.4 and older need in order to train"
                    yield Unchecked(("stats",), why)
                elif key not in BOOKKEEPING:
                    detail = f"it has no stored statistics; {_COMPUTE}"
                    yield DataWarning.at(stored.source, (key,), "stats", detail)
            elif isinstance(arrays := _as_arrays(stored.features[key], feature), str):
                yield Fault.at(stored.source, (key,), "stats", f"{arrays}; {_COMPUTE}")
            elif key not in BOOKKEEPING and (lacking := [x for x in _NEEDED if x not in arrays]):
                detail = f"its stored statistics lack {', '.join(lacking)}; {_COMPUTE}"
                yield DataWarning.at(stored.source, (key,), "stats", detail)
            elif feature.is_encoded:
                yield from _image_doubts(stored.source, (key,), feature, arrays)
            elif key in figures and figures[key].is_pooled:
                why = f"those of features with over {MOST_ELEMENTS} elements, such as {key!r}"
                yield Unchecked(("stats",), why)
            elif key in figures and episodes and all(each in places[key] for each in episodes):
                rows = [places[key][each] for each in episodes]
                yield from _differences(stored.source, figures[key], rows, arrays)
    yield from problems


def _read_all(
    metadata: Metadata, features: Mapping[str, Feature], problems: list[Finding]
) -> Iterator[_Stored]:
    faults: list[Fault] = []
    whole, lines = metadata.root / "meta/stats.json", metadata.root / "meta/episodes_stats.jsonl"
    is_by_line = (2, 1) <= metadata.version < (3,)
    if is_by_line and not lines.exists():
        faults.append(missing(lines, "the statistics of each episode", "stats"))
    elif is_by_line:
        with recording(faults, Source(lines.shown)):
            yield from _read_lines(lines, metadata, problems)
    for table in metadata.tables:
        with recording(faults, Source(table.shown)):
            yield from _read_table(table, metadata, features)
    if whole.exists():
        with recording(faults, Source(whole.shown)), whole.open() as file:
            text.require_small(whole.size())
            # Not our strict parser: Python writes NaN where the data has one.
            yield _Stored(Source(whole.shown), Field(json.load(file)).expect(dict, "an object"))
    elif not is_by_line:
        detail = f"it is missing, so a policy has nothing to normalise by; {_COMPUTE}"
        problems.append(DataWarning.at(Source(whole.shown), (), "stats", detail))
    problems += faults


def _read_lines(place: Place, metadata: Metadata, problems: list[Finding]) -> Iterator[_Stored]:
    listed, seen = {episode.number for episode in metadata.episodes}, set()
    for line in read_lines(place, json.loads):
        source = Source(place.shown, number := line["episode_index"].integer())
        seen.add(number)
        if number in metadata.chosen:
            yield _Stored(source, line["stats"].expect(dict, "an object"))
        elif listed and number not in listed:
            detail = f"it has statistics, which LeRobot counts in, but is no episode; {_COMPUTE}"
            problems.append(DataWarning.at(source, (), "stats", detail))
    for number in sorted(set(metadata.chosen) - seen):
        detail = f"it has no stored statistics; {_COMPUTE}"
        problems.append(DataWarning.at(Source(place.shown, number), (), "stats", detail))


def _read_table(
    table: Place, metadata: Metadata, features: Mapping[str, Feature]
) -> Iterator[_Stored]:
    numbers = [x.number for x in metadata.episodes if x.listed_in == table.shown]
    if not numbers:  # it cannot be read, which is a fault already
        return
    with open_parquet(table) as columns:
        rows: dict[str, dict[str, list[object]]] = {}
        for key in features.keys() - BOOKKEEPING:
            for name in (*_NEEDED, "count"):
                if isinstance(column := columns.get((f"stats/{key}/{name}",)), LazyArray):
                    rows.setdefault(key, {})[name] = list(_rows_of(column))
    for at, number in enumerate(numbers if rows else ()):
        if number in metadata.chosen:
            own = {key: {name: x[at] for name, x in each.items()} for key, each in rows.items()}
            yield _Stored(Source(table.shown, number), own)


def _rows_of(column: LazyArray) -> Iterator[object]:
    for piece in column.fitting(len(column.shape) - 1, [None] * (len(column.shape) - 1)):
        yield from [None] * piece.rows if isinstance(piece, Hole) else piece.values


def _as_arrays(stored: object, feature: Feature) -> dict[str, Array] | str:
    """One feature's statistics, or what is wrong with their form."""
    if not isinstance(stored, dict):
        return "its stored statistics are no object of min, max, mean and std"
    assert feature.spec is not None
    shape = feature.spec.shape
    allowed: list[Shape]
    if feature.is_encoded:  # one for each channel
        allowed = [(n, 1, 1) for n in (*shape[2:], *shape[:1]) if n in (1, 3, 4)] or [(1, 1, 1)]
    else:  # LeRobot 0.4 pools all dims but the last
        allowed = [shape or (1,), shape[-1:], () if shape == (1,) else shape]
    arrays = {}
    for name, value in stored.items():
        try:
            arrays[name] = np.asarray(value).astype(np.float64, casting="same_kind")
        except (TypeError, ValueError):
            return f"its stored statistic {name[:60]!r} is no array of numbers"
        fitting = [(1,), ()] if name == "count" else allowed
        if arrays[name].shape not in fitting and None not in shape:
            return (
                f"its stored statistic {name[:60]!r} has shape {arrays[name].shape}, "
                f"where {fitting[0]} is expected"
            )
    return arrays


def _image_doubts(
    source: Source, path: Path, feature: Feature, arrays: Mapping[str, Array]
) -> Iterator[Finding]:
    """Few frames are decoded, so only what no frames could have is found."""
    for name in _NEEDED:
        most = math.inf if feature.is_depth else 1 + _OF_RANGE
        if not ((arrays[name] >= -_OF_RANGE) & (arrays[name] <= most)).all():
            said = ", ".join(f"{number:.4g}" for number in arrays[name].ravel()[:4])
            detail = (
                f"its stored {name} is [{said}], but LeRobot "
                f"hands over {'depths from 0' if feature.is_depth else 'pixels from 0 to 1'}; "
                f"{_COMPUTE}"
            )
            yield DataWarning.at(source, path, "stats", detail)
            return


def _differences(
    source: Source, figures: Figures, rows: Sequence[int], stored: Mapping[str, Array]
) -> Iterator[Finding]:
    count = int(figures.rows[rows].sum())
    width = stored["mean"].size
    if not width or figures.low.shape[1] % width or {stored[x].size for x in _NEEDED} != {width}:
        return  # the data has another shape than is declared, which is a fault already
    low = figures.low[rows].reshape(-1, width).min(axis=0).astype(np.float64)
    high = figures.high[rows].reshape(-1, width).max(axis=0).astype(np.float64)
    pooled = count * figures.low.shape[1] // width
    with np.errstate(all="ignore"):
        mean, squares = (
            figures.sums[rows].reshape(len(rows), 2, -1, width).sum(axis=(0, 2)) / pooled
        )
        std = np.sqrt(np.maximum(squares - mean**2, 0))
        slack = _OF_RANGE * (high - low) + _OF_SIZE * np.maximum(abs(low), abs(high)) + 1e-8
        actual = np.stack([low, high, mean, std])
        said = np.stack([stored[name].ravel() for name in _NEEDED])
        close = abs(said - actual) <= slack
        close[3] = abs(said[3] * abs(said[3]) - std**2) <= (
            _OF_VARIANCE * std**2 + _OF_SIZE * mean**2 + 1e-16
        )
    wrong = ~close & np.isfinite(low) & np.isfinite(high)
    names = figures if width == figures.low.shape[1] else figures.of_last_dim()
    if wrong.any():
        # The mean and the deviation are what policies use most, so they are told first.
        which = next(at for at in (2, 3, 0, 1) if wrong[at].any())
        first, places = int(wrong[which].argmax()), np.flatnonzero(wrong.any(axis=0))
        others = f" (they differ for {name_elements(names, places)})" * (places.size > 1)
        detail = (
            f"the stored {_NEEDED[which]} of {name_elements(names, [first])} is "
            f"{said[which, first]:.6g}, but the data's is {actual[which, first]:.6g}{others}; "
            f"the statistics are stale, so {_COMPUTE}"
        )
        values = float(actual[which, first]), float(said[which, first])
        yield DataWarning.at(source, figures.path, "stats", detail, *values, None, places.size)
    elif "count" in stored and stored["count"].item() not in (count, pooled):
        detail = (
            f"the stored statistics count {stored['count'].item():,.0f} rows, but the data has "
            f"{count:,}; they are stale, so {_COMPUTE}"
        )
        yield DataWarning.at(source, figures.path, "stats", detail, count, stored["count"].item())
    else:
        yield from _stray_quantile(source, names, stored, low - slack, high + slack)


def _stray_quantile(
    source: Source, figures: Figures, stored: Mapping[str, Array], low: Array, high: Array
) -> Iterator[Finding]:
    """LeRobot only estimates its quantiles, but each must lie within the data."""
    for name in filter(_QUANTILE.fullmatch, stored):
        if (said := stored[name].ravel()).size == low.size:
            outside = ~((low <= said) & (said <= high)) & np.isfinite(high - low)
            if (places := np.flatnonzero(outside)).size:
                detail = (
                    f"the stored {name} of {name_elements(figures, places[:1])} is "
                    f"{said[places[0]]:.6g}, which is outside the data's range; "
                    f"the statistics are stale, so {_COMPUTE}"
                )
                yield DataWarning.at(source, figures.path, "stats", detail)
                return
