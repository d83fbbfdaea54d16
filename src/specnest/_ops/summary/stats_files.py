"""LeRobot's `stats.json` and openpi's `norm_stats.json`.

Both map a feature's name to its figures as nested lists. openpi puts that under `norm_stats`, has
no count or extremes, and may pad the last dim. LeRobot pools an image over all but its channels.
"""

import json
import os
import re
from collections.abc import Mapping
from typing import Literal

import numpy as np

from specnest._base.atomic import FilePath, write_atomically
from specnest._base.bounds import Array
from specnest._base.dtypes import FORMATS
from specnest._base.errors import Path, Violation, brief, locate, misfit, raise_for
from specnest._ops.summary import sketch
from specnest._ops.summary.bounds import as_integers
from specnest._ops.summary.contents import (
    Contents,
    Gaps,
    StoredLeaf,
    from_stored_leaves,
    quantile_on_host,
)
from specnest._ops.summary.moments import COUNTS, Layout, Moments, layouts_of
from specnest._ops.summary.sketch import Sketch
from specnest._ops.summary.stored import moments_from, named_figures
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached, each_leaf

Format = Literal["lerobot", "openpi"]
Entry = dict[str, Array]  # one feature's figures, by the file's names for them

_MAX_BYTES = 64 * 2**20
_OUR_NAMES = {"min": "minimum", "max": "maximum", "mean": "mean", "std": "std", "count": "count"}
_QUANTILE_NAME = re.compile(r"q\d\d")
_WRITTEN = {
    "lerobot": ("min", "max", "mean", "std", "count", "q01", "q10", "q50", "q90", "q99"),
    "openpi": ("mean", "std", "q01", "q99"),
}
_SEPARATORS = {"lerobot": ".", "openpi": "/"}


def _level(name: str) -> float:
    return int(name[1:]) / 100


def _channel_axis(layout: Layout, name: str) -> int | None:
    """Among the figures' dims, if LeRobot would take this leaf for an image."""
    if len(layout.dims) != 3 or (layout.dtype != "uint8" and "image" not in name):
        return None
    if layout.dims[-1] in (1, 3):
        return len(layout.shape) - 1
    return 0 if layout.dims[0] in (1, 3) else None


def _pixel_scale(layout: Layout) -> int:
    """LeRobot gives colours in [0, 1], and depths as they are stored."""
    return 255 if layout.dtype == "uint8" else 1


# Reading


def read_stats_file(path: FilePath) -> tuple[Format, dict[str, Entry]]:
    """Each feature's figures as float64 arrays, with the names and shapes that the file has."""
    with open(os.fspath(path), "rb") as file:
        data = file.read(_MAX_BYTES + 1)
    try:
        if len(data) > _MAX_BYTES:
            raise ValueError(f"the file is larger than the limit of {_MAX_BYTES // 2**20} MiB")
        if data.startswith(b"version https://git-lfs"):
            raise ValueError("this is a Git LFS pointer: run `git lfs pull`")
        document = json.loads(data, object_pairs_hook=_without_repeats)
        is_openpi = isinstance(document, dict) and "norm_stats" in document
        features = document["norm_stats"] if is_openpi else document
        if not isinstance(features, dict):
            raise ValueError("this is neither LeRobot's stats.json nor openpi's norm_stats.json")
        entries = {name: _read_entry(name, figures) for name, figures in features.items()}
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"{os.fsdecode(path)}: not valid JSON: {error}") from None
    except ValueError as error:
        raise ValueError(f"{os.fsdecode(path)}: {error}") from None
    return "openpi" if is_openpi else "lerobot", entries


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"{brief(name)} occurs twice")
        fields[name] = value
    return fields


def _read_entry(feature: str, figures: object) -> Entry:
    if not isinstance(figures, dict):
        raise ValueError(f"{brief(feature)} is no object of statistics, but {brief(figures)}")
    entry = {}
    for name, value in figures.items():
        if value is not None and (name in _OUR_NAMES or _QUANTILE_NAME.fullmatch(name)):
            try:
                entry[name] = np.asarray(value).astype(np.float64, casting="same_kind")
            except (TypeError, ValueError):
                cause = f"the {name} of {brief(feature)} is no array of numbers: {brief(value)}"
                raise ValueError(cause) from None
    if not entry:
        raise ValueError(f"{brief(feature)} has none of {', '.join(_OUR_NAMES)}")
    return entry


def load(path: FilePath, plan: Plan) -> Contents:
    file_format, entries = read_stats_file(path)
    source, layouts = os.fsdecode(path), cached(plan, layouts_of)
    names = [_find_entry(leaf_path, entries) for leaf_path in plan.paths]
    # `standardize` needs the figures of floats. Counters and undecoded videos are often left out.
    absent = [
        (leaf_path, layout.dtype in FORMATS and _channel_axis(layout, locate(leaf_path)) is None)
        for leaf_path, layout, name in zip(plan.paths, layouts, names, strict=True)
        if layout and name is None
    ]
    detail = f"{source} has no statistics for it, but for {brief(tuple(entries))}"
    raise_for([Violation(at, "missing", detail) for at, vital in absent if vital or not any(names)])

    def of_leaf(kind: LeafKind, layout: Layout | None, name: str | None) -> StoredLeaf:
        if layout is None or name is None:
            return None, None, Gaps()
        figures = {
            figure: _fitted(x, layout, file_format, figure, name, source)
            for figure, x in entries[name].items()
        }
        for low, high in (("min", "max"), ("q01", "q99")):
            if (figures.get(low, -np.inf) > figures.get(high, np.array(np.inf))).any():
                raise ValueError(f"the {low} in {source} is above its {high}")
        return _leaf_from(layout, figures)

    found = each_leaf(plan, of_leaf, layouts, names)
    return from_stored_leaves(plan, found, has_sketches=True)


def _find_entry(path: Path, entries: Mapping[str, Entry]) -> str | None:
    names = [separator.join(map(str, path)) for separator in _SEPARATORS.values()]
    return next((name for name in names if name in entries), None)


def _fitted(
    x: Array, layout: Layout, file_format: Format, figure: str, feature: str, source: str
) -> Array:
    """One figure of a file, for each element of its leaf."""
    what, shape, stored_shape = f"the {figure} in {source}", layout.shape, x.shape
    if not np.isfinite(x).all():
        raise ValueError(f"{what} holds a NaN or an infinity")
    if figure in ("count", "std") and (x < 0).any():
        raise ValueError(f"{what} holds a negative number")
    if figure == "count":
        if x.size != 1 or x.item() % 1 or x.item() >= 2**53:
            raise ValueError(f"{what} must be one whole number, got {brief(x.tolist())}")
        return np.full(shape, x.item(), np.int64)
    axis = _channel_axis(layout, feature)
    if file_format == "lerobot" and axis is not None and x.shape == (shape[axis], 1, 1):
        along_axis = [size if i == axis else 1 for i, size in enumerate(shape)]
        return np.broadcast_to(x.reshape(along_axis) * _pixel_scale(layout), shape)
    x, wanted = np.atleast_1d(x), shape or (1,)
    if file_format == "openpi":
        x = x[..., : wanted[-1]]
    if x.shape not in (wanted, wanted[-1:]):  # both projects pool all dims but the last
        detail = f"{what} has shape {stored_shape}, expected {wanted}"
        raise misfit("shape", detail, stored_shape, wanted)
    return np.broadcast_to(x, wanted).reshape(shape)


def _leaf_from(layout: Layout, entry: Entry) -> tuple[Moments, Sketch, Gaps]:
    figures = {ours: entry[theirs] for theirs, ours in _OUR_NAMES.items() if theirs in entry}
    lacks = sorted({*COUNTS, *_OUR_NAMES.values()} - set(figures))
    figures.setdefault("count", np.ones(layout.shape, np.int64))  # 0 would mean that it is empty
    if layout.dtype not in FORMATS:
        for name in {"minimum", "maximum"} & set(figures):
            wide = "uint64" if layout.dtype == "uint64" else "int64"
            figures[name] = as_integers(np.rint(figures[name]), wide)
    listed = sorted(name for name in entry if name not in _OUR_NAMES)
    sample = sketch.of_nothing(layout.elements)
    if listed and layout.elements:
        values = np.stack([entry[name].ravel() for name in listed], -1)
        sample = Sketch(values, np.ones_like(values))
    return moments_from(layout, figures, ()), sample, Gaps(tuple(lacks), tuple(map(_level, listed)))


# Writing


def save(contents: Contents, path: FilePath, file_format: Format) -> None:
    if not isinstance(file_format, str) or file_format not in _WRITTEN:
        raise ValueError(f"format must be 'lerobot' or 'openpi', got {brief(file_format)}")
    plan = contents.plan
    entries: dict[str, object] = {}

    def write_leaf(kind: LeafKind, leaf_path: Path, layout: Layout, position: int) -> None:
        if contents.moments[position] is None or not layout.elements:
            return
        name = _SEPARATORS[file_format].join(map(str, leaf_path))
        if not name:
            raise ValueError("the file has a name for each leaf: use a spec like {'state': spec}")
        if name in entries:
            raise ValueError(f"it would have the name of another leaf, {brief(name)}")
        if file_format == "lerobot" and "/" in name:
            raise ValueError("LeRobot allows no '/' in the name of a feature")
        entry = _entry_of(contents, position, layout, file_format, name)
        entries[name] = {figure: np.atleast_1d(x).tolist() for figure, x in entry.items()}

    each_leaf(plan, write_leaf, plan.paths, cached(plan, layouts_of), range(len(plan.paths)))
    if not entries:
        raise ValueError("this summary has no figures to save")
    document = {"norm_stats": entries} if file_format == "openpi" else entries
    write_atomically(path, f"{json.dumps(document, indent=2, allow_nan=False)}\n".encode())


def _entry_of(
    contents: Contents, position: int, layout: Layout, file_format: Format, feature: str
) -> Entry:
    moments, gaps = contents.moments[position], contents.gaps[position] if contents.gaps else Gaps()
    assert moments
    figures = named_figures(layout, moments)
    if not figures["count"].all():
        raise ValueError("it has an element with no finite value, and so no statistics to save")
    if file_format == "openpi" and {"mean", "std"} & set(gaps.lacks):
        raise ValueError("openpi needs a mean and a std, which the file of these statistics lacks")
    entry = {}
    for name in _WRITTEN[file_format]:
        if name in _OUR_NAMES:
            if _OUR_NAMES[name] not in gaps.lacks:
                entry[name] = figures[_OUR_NAMES[name]]
        elif contents.has_all_quantiles or _level(name) in gaps.levels:
            entry[name] = quantile_on_host(contents, position, _level(name)).reshape(layout.shape)
    if file_format == "lerobot" and (axis := _channel_axis(layout, feature)) is not None:
        sample = contents.sketches[position] if contents.sketches and not contents.gaps else None
        entry = _by_channel(entry, figures["count"], sample, layout, axis)
    if "count" in entry:  # LeRobot has one for a feature: its frames
        entry["count"] = (figures["count"] + figures["nonfinite"]).max()
    return entry


def _by_channel(
    entry: Entry, counts: Array, sample: Sketch | None, layout: Layout, axis: int
) -> Entry:
    """An image's figures as LeRobot has them."""

    def channels(x: Array) -> Array:
        return np.moveaxis(x, axis, 0).reshape(layout.shape[axis], -1)

    def average(x: Array) -> Array:
        return np.asarray(np.average(x, 1, channels(counts)))

    if sample is not None:
        sample = Sketch._make(
            channels(x.reshape(*layout.shape, -1)) for x in sketch.on_host(sample)
        )
    pooled = {}
    for name, x in entry.items():
        if name in ("min", "max"):
            pooled[name] = getattr(channels(x), name)(1)
        elif name == "std":
            means = channels(entry.get("mean", x * 0))
            pooled[name] = np.sqrt(
                average(channels(x) ** 2 + (means - average(means)[:, None]) ** 2)
            )
        elif sample is not None and name not in _OUR_NAMES:
            pooled[name] = sketch.quantile(sample, _level(name))
        else:  # the mean, or a quantile from a file, which is the same all over a channel
            pooled[name] = average(channels(x))
    return {name: x.reshape(-1, 1, 1) / _pixel_scale(layout) for name, x in pooled.items()}
