"""The page of `stats`: one HTML file, which needs no other and runs no script."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from specnest._base.bounds import Array
from specnest._base.dtypes import FLOATS, INTEGERS
from specnest._base.errors import Path, format_path
from specnest.cli.figures import Leaf, cells_of, format_number, is_counter, one_line
from specnest.cli.spread import BINS, FAR, Histogram, Spread
from specnest.datasets._report import (
    Fault,
    Report,
    Source,
    fault_lines,
    unchecked_lines,
    warning_lines,
)

# Sizes in pixels.
_BAR_WIDTH, _BAR_HEIGHT = 4, 22
_GRID_WIDTH, _LABEL_WIDTH, _WIDEST_CELL, _AXIS_HEIGHT, _LETTER_WIDTH = 1000, 215, 28, 22, 7
_NARROWEST_MARK, _TICK_GAP = 4, 25

_MOST_ELEMENTS = 300  # in the grid; of more, the oddest are shown
_LONGEST_LABEL = 26
_MOST_CONSTANTS = 8
_STILL = 1 / 20  # of its usual movement

# What a cell of the grid can show, from the least to the most telling.
_CELLS = {
    "usual": "usual",
    "low": "slightly lower mean",
    "high": "slightly higher mean",
    "lowest": "lower mean",
    "highest": "higher mean",
    "empty": "no values",
    "still": "barely moves",
    "far": "far outside the usual range",
    "faulty": "NaN, infinite or out of bounds",
}
_LEVEL = {name: level for level, name in enumerate(_CELLS)}

_STYLE = """
:root { color-scheme: light dark; }
body { font: 14px/1.45 system-ui, sans-serif; margin: 1.5em 2em; }
h1 { font-size: 1.5em; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 1.15em; margin: 1.4em 0 0.4em; }
h3 { font: bold 1em ui-monospace, monospace; margin: 1.2em 0 0.2em; white-space: pre-wrap; }
p { margin: 0.3em 0; max-width: 1215px; }
.note, small { color: color-mix(in srgb, currentColor 70%, transparent); }
ul { list-style: none; margin: 0; padding: 0; max-width: 1215px; }
li { margin: 3px 0; padding: 2px 10px; border-left: 4px solid #999; overflow-wrap: anywhere; }
li.fault { border-color: #c81e3c; background: #c81e3c14; }
li.warning { border-color: #e69f00; background: #e69f0018; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 1px 9px; text-align: right; white-space: nowrap; min-width: 4.6em; }
tr { border-bottom: 1px solid #8883; }
tr > :first-child { text-align: left; min-width: 9em; }
tr > :last-child { text-align: left; }
td:last-child { color: #d55e00; font-weight: 600; }
.plot { text-align: center; }
small { display: inline-block; width: 5em; text-align: left; }
small:first-child { text-align: right; }
svg { vertical-align: middle; }
svg.grid { display: block; max-width: 100%; height: auto; font-size: 12px; }
text { fill: currentColor; }
.key { margin-right: 1.1em; white-space: nowrap; }
.leaf, .odd { font-weight: bold; }
.episode { fill: transparent; }
.episode:hover { fill: #8885; }
.inside { fill: #2b7bba; }
.usual { fill: #8882; }
.low { fill: #2b7bba28; }
.lowest { fill: #2b7bba70; }
.high { fill: #3a9a6228; }
.highest { fill: #3a9a6270; }
.empty { fill: #8888; }
.still { fill: #8a4fd0; }
.far { fill: #e69f00; }
.faulty { fill: #c81e3c; }
"""


class Page(NamedTuple):
    paths: Sequence[str]
    leaves: list[Leaf]
    report: Report  # of `check`
    strays: list[str]  # where the data has left a training range
    left_out: int  # files or episodes that the figures lack
    episodes: list[Source]
    spreads: Mapping[Path, Spread]
    histograms: Mapping[Path, Histogram]


def as_html(page: Page) -> str:
    title = escape(page.paths[0] + f" and {len(page.paths) - 1:,} more" * (len(page.paths) > 1))
    count = len(page.episodes)
    size = f"The figures are of {count:,} episode{'s' * (count != 1)}."
    size += f" Left out for their faults: {page.left_out:,}." * bool(page.left_out)
    leaves = sorted(page.leaves, key=lambda leaf: is_counter(leaf.path))
    tables = "".join(_table(leaf, page.histograms.get(leaf.path)) for leaf in leaves)
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n"
        f'<h1>{title}</h1>\n<p class="note">{size}</p>\n'
        f"<h2>Findings</h2>\n{_findings(page)}{_episodes(page)}<h2>Elements</h2>\n"
        '<p class="note">A bar\'s height is the square root of its count. Red bars are out of '
        "bounds. An orange bar holds what lies far beyond that end.</p>\n"
        f"{tables}</body>\n</html>\n"
    )


# Findings


def _findings(page: Page) -> str:
    def shortened(faults: list[Fault]) -> list[Fault]:
        """With one data set, an episode's name is enough."""
        return [
            x._replace(source=Source(f"episode {x.source.episode}"))
            if x.source.episode is not None and len(page.paths) == 1
            else x
            for x in faults
        ]

    found = page.report
    report = dataclasses.replace(
        found, violations=shortened(found.violations), warnings=shortened(found.warnings)
    )
    items = [("fault", line) for line in fault_lines(report)]
    items += [("warning", line) for line in page.strays + warning_lines(report)]
    items += [("warning", line) for line in map(_constants, page.leaves) if line]
    items = items or [("", "Nothing wrong was found in what was checked.")]
    items += [("note", line) for line in unchecked_lines(report)]
    listed = (f'<li class="{style}">{escape(one_line(text))}</li>\n' for style, text in items)
    return f"<ul>\n{''.join(listed)}</ul>\n"


def _constants(leaf: Leaf) -> str:
    names = [x.name for x in leaf.elements if "constant" in x.flags]
    if not names or is_counter(leaf.path):
        return ""
    if len(names) == len(leaf.elements):
        return f"{format_path(leaf.path)} never changes"
    more = f" and {len(names) - _MOST_CONSTANTS:,} more" * (len(names) > _MOST_CONSTANTS)
    return f"{format_path(leaf.path)} never changes in {', '.join(names[:_MOST_CONSTANTS])}{more}"


# Episodes against elements


class _Row(NamedTuple):
    leaf: Leaf
    position: int  # of the element
    levels: Array  # for each episode


def _episodes(page: Page) -> str:
    rows = [
        _Row(leaf, position, levels)
        for leaf in page.leaves
        if leaf.path in page.spreads and not is_counter(leaf.path)
        for position, levels in enumerate(_levels(leaf, page.spreads[leaf.path]).T)
    ]
    if len(page.episodes) < 2 or not rows:
        return ""
    note = "A column is an episode; point at it for its name."
    if len(rows) > _MOST_ELEMENTS:
        note += f" These are the {_MOST_ELEMENTS} oddest of {len(rows):,} elements."
        oddest = np.argsort([-row.levels.max() for row in rows], kind="stable")[:_MOST_ELEMENTS]
        rows = [rows[at] for at in sorted(oddest)]
    keys = " ".join(
        f'<span class="key"><svg width="12" height="12"><rect class="{name}" width="12" '
        f'height="12"/></svg> {_CELLS[name]}</span>'
        for name in ("faulty", "far", "still", "highest", "lowest", "empty")
    )
    return (
        f'<h2>Episodes against elements</h2>\n<p class="note">{note}</p>\n'
        f"<p>{keys}</p>\n{_grid(rows, _episode_names(page.episodes))}\n"
    )


def _levels(leaf: Leaf, spread: Spread) -> Array:
    """What each episode's cell shows, for each element."""
    with np.errstate(all="ignore"):  # halved, so that distances are finite
        shift = (spread.means / 2 - np.median(spread.means / 2, 0)) / spread.half_width()
        movement = np.where(spread.counts > 1, spread.greatest / 2 - spread.least / 2, np.inf)
        is_still = movement < _STILL * np.sort(movement, 0)[(len(movement) + 1) // 4]
    conditions = {
        "faulty": spread.nonfinite + spread.below + spread.above > 0,
        "empty": spread.counts == 0,
        "far": spread.reach() > FAR,
        "still": is_still & (spread.counts > 1) & (leaf.kind.dtype in FLOATS),
        "highest": shift > 0.4,
        "lowest": shift < -0.4,
        "high": shift > 0.15,
        "low": shift < -0.15,
    }
    return np.select(list(conditions.values()), [_LEVEL[name] for name in conditions])


def _episode_names(sources: list[Source]) -> list[str]:
    """The shortest that tell them apart."""
    for names in (
        [str(x.episode if x.episode is not None else x.file).split("/")[-1] for x in sources],
        [str(x.episode if x.episode is not None else x.file) for x in sources],
    ):
        if len(set(names)) == len(names):
            return names
    return list(map(str, sources))


def _grid(rows: list[_Row], names: list[str]) -> str:
    # Where there are more episodes than pixels, a column shows the most telling of several.
    starts = range(0, len(names), math.ceil(len(names) / _GRID_WIDTH))
    width, height = min(_GRID_WIDTH / len(starts), _WIDEST_CELL), 16 if len(rows) <= 40 else 12
    cells: dict[int, list[str]] = {level: [] for level in _LEVEL.values()}
    labels, y = [], _AXIS_HEIGHT
    for _, group in itertools.groupby(rows, lambda row: row.leaf.path):
        of_leaf = list(group)
        if has_heading := len(of_leaf[0].leaf.elements) > 1:
            heading = escape(format_path(of_leaf[0].leaf.path))
            labels.append(f'<text class="leaf" y="{y + 12}">{heading}</text>')
        y += 16 if has_heading else 0
        for leaf, position, levels in of_leaf:
            name = leaf.elements[position].name if has_heading else leaf.label(position)
            labels.append(_label(name, y + height - 3, has_heading))
            for level, cell in _cells(np.maximum.reduceat(levels, starts), width, y, height - 1):
                cells[level].append(cell)
            y += height
        y += 4
    paths = [f'<path class="{name}" d="{"".join(cells[x])}"/>' for name, x in _LEVEL.items()]
    columns = _columns(rows, names, starts, width, y)
    size = _LABEL_WIDTH + _GRID_WIDTH
    return (
        f'<svg class="grid" width="{size}" height="{y}" viewBox="0 0 {size} {y}">{"".join(labels)}'
        f'<g transform="translate({_LABEL_WIDTH})">{"".join(paths)}{columns}</g></svg>'
    )


def _label(name: str, y: int, is_indented: bool) -> str:
    text = one_line(name)
    short = text if len(text) <= _LONGEST_LABEL else f"…{text[1 - _LONGEST_LABEL :]}"
    place = 'x="10"' if is_indented else 'class="leaf"'
    return f'<text {place} y="{y}">{escape(short)}<title>{escape(text)}</title></text>'


def _cells(levels: Array, width: float, y: int, height: int) -> Iterator[tuple[int, str]]:
    """The outline of each run of like cells. An odd one is wide enough to be seen."""
    yield _LEVEL["usual"], _box(0, y, len(levels) * width, height)
    starts = np.flatnonzero(np.diff(levels, prepend=-1)).tolist()
    for start, stop in itertools.pairwise([*starts, len(levels)]):
        if level := int(levels[start]):
            size = (stop - start) * width
            extra = max(_NARROWEST_MARK - size, 0) if level >= _LEVEL["still"] else 0
            yield level, _box(start * width - extra / 2, y, size + extra, height)


def _box(x: float, y: float, width: float, height: float) -> str:
    x, y, width, height = (round(number, 1) for number in (x, y, width, height))
    return f"M{x:g} {y:g}h{width:g}v{height:g}h{-width:g}z"


def _columns(rows: list[_Row], names: list[str], starts: range, width: float, bottom: int) -> str:
    """The names above the grid, the oddest first where not all fit, and what pointing shows."""
    levels = np.stack([row.levels for row in rows])
    worst, odd_cells = levels.max(0), (levels >= _LEVEL["still"]).sum(0)
    every = next(step for step in (1, 2, 5, 10, 20, 50, 100) if step * width >= _TICK_GAP)
    tips, captions = [], []
    for column, start in enumerate(starts):
        among = slice(start, start + starts.step)
        episode = start + int(np.lexsort((-odd_cells[among], -worst[among]))[0])
        tip = f"episode {names[episode]}"
        if odd := int(odd_cells[episode]):
            row = rows[int(levels[:, episode].argmax())]
            tip += f": {row.leaf.label(row.position)}: {list(_CELLS.values())[worst[episode]]}"
            tip += f", and {odd - 1:,} more" * (odd > 1)
        box = f'x="{column * width:.1f}" width="{width:.2f}" height="{bottom}"'
        tips.append(f'<rect class="episode" {box}><title>{escape(one_line(tip))}</title></rect>')
        if odd or not column % every:
            captions.append((-odd, (column + 0.5) * width, one_line(names[episode])))
    taken: list[tuple[float, float]] = []
    for odd, x, name in sorted(captions):
        half = _LETTER_WIDTH * len(name := name[-_LONGEST_LABEL:]) / 2 + 4
        x = min(x, _GRID_WIDTH - half)
        if all(abs(x - other) >= half + its_half for other, its_half in taken):
            taken.append((x, half))
            style = f'class="{"odd" if odd else "note"}" text-anchor="middle"'
            tips.append(f'<text {style} x="{x:.1f}" y="{_AXIS_HEIGHT - 6}">{escape(name)}</text>')
    return "".join(tips)


# Elements


def _table(leaf: Leaf, histogram: Histogram | None) -> str:
    headings, *rows = cells_of(leaf)
    lines = [_row("th", headings, "histogram" if histogram else "")]
    for position, cells in enumerate(rows):
        lines.append(_row("td", cells, _plot(leaf, position, histogram) if histogram else ""))
    return f"<h3>{escape(leaf.heading())}</h3>\n<table>\n{''.join(lines)}</table>\n"


def _row(tag: str, cells: list[str], plot: str) -> str:
    marked = [f"<{tag}>{escape(cell)}</{tag}>" for cell in cells]
    marked.insert(1, f'<{tag} class="plot">{plot}</{tag}>')
    return f"<tr>{''.join(marked)}</tr>\n"


def _plot(leaf: Leaf, position: int, histogram: Histogram) -> str:
    low, high = histogram.low.item(position), histogram.high.item(position)
    if not (counts := histogram.counts[:, position]).any():
        return ""
    heights = np.ceil(np.sqrt(counts / counts.max()) * _BAR_HEIGHT)
    least, greatest = leaf.elements[position].bounds
    bars: dict[str, str] = {}
    for at in np.flatnonzero(counts).tolist():
        is_far = at in (0, BINS + 1)
        # A bar is out of bounds if all that it can hold is.
        start, stop = (low * (1 - x / BINS) + high * (x / BINS) for x in (at - 1, at))
        start, stop = (-math.inf if not at else start), (math.inf if at > BINS else stop)
        is_faulty = (least is not None and stop < least) or (
            greatest is not None and start > greatest
        )
        style = "faulty" if is_faulty else "far" if is_far else "inside"
        x = (at + (at > 0) + (at > BINS)) * _BAR_WIDTH  # with a gap before and after the range
        bar = _box(x, _BAR_HEIGHT - heights[at], _BAR_WIDTH, heights[at])
        bars[style] = bars.get(style, "") + bar
    paths = "".join(f'<path class="{style}" d="{outline}"/>' for style, outline in bars.items())
    size = f'width="{(BINS + 4) * _BAR_WIDTH}" height="{_BAR_HEIGHT}"'
    is_whole = leaf.kind.dtype in INTEGERS
    ends = [
        f"<small>{format_number(int(end) if is_whole else end, 3)}</small>" for end in (low, high)
    ]
    return f" <svg {size}>{paths}</svg> ".join(ends)
