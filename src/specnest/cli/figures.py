"""The figures that `stats` shows: a row for each element of each leaf."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from specnest._base.bounds import Array
from specnest._base.errors import Path, format_path
from specnest._base.tables import format_table
from specnest._nest.match import match
from specnest._ops.summary import Summary
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan
from specnest.cli import terminal
from specnest.datasets._summarizing import size_of

# A larger leaf, such as an image, has one row for all its elements, and rows for a few faulty ones.
_MOST_ROWS = 512
_FAULTY_ROWS = 10
_COUNTS = ("count", "nonfinite", "below", "above")
_MEMBERS = (*_COUNTS, "mean", "std", "minimum", "maximum")
_QUANTILES = {"q01": 0.01, "q99": 0.99}
_OPEN = (None, None)
# They count rows, episodes or time, so new data always leaves the range of the old.
_COUNTERS = {
    *("index", "frame_index", "episode_index", "task_index", "episode_id"),
    *("step", "time", "timestamp", "timestamps"),
}


class Element(NamedTuple):
    name: str
    unit: str | None
    place: tuple[int, ...] | None  # None for all elements together
    figures: dict[str, Any]  # Python numbers, by the names of the summary's members
    bounds: tuple[float | None, float | None]  # None for a side without one
    flags: list[str]


class Leaf(NamedTuple):
    path: Path
    kind: LeafKind
    elements: list[Element]

    def heading(self) -> str:
        return f"{format_path(self.path)}  {self.kind.shape}  {self.kind.format_dtype()}"

    def label(self, position: int) -> str:
        """Of one element, for a sentence."""
        element, path = self.elements[position], format_path(self.path)
        if len(self.elements) == 1 and not self.kind.element_names:
            return path
        return f"{path} ({element.name})" if self.kind.element_names else path + element.name


def is_counter(path: Path) -> bool:
    return bool(path) and str(path[-1]).rpartition(".")[2].lower() in _COUNTERS


def has_element_rows(kind: LeafKind) -> bool:
    return 0 < size_of(kind) <= max(_MOST_ROWS, len(kind.element_names or ()))


def by_leaf(plan: Plan, figure: object) -> list[Array | None]:
    """A figure of a summary, as a list."""
    leaves = match(plan.tree, figure)[0]
    return [np.asarray(x) if isinstance(x, np.ndarray | np.generic) else None for x in leaves]


def leaves_of(plan: Plan, summary: Summary, quantiles: Summary | None) -> list[Leaf]:
    """Without those that have no numbers, or were not read."""
    members = {name: getattr(summary, name) for name in _MEMBERS}
    if quantiles is not None:
        members |= {name: quantiles.quantile(q) for name, q in _QUANTILES.items()}
    columns = {name: by_leaf(plan, member) for name, member in members.items()}
    leaves = []
    for at, (path, kind) in enumerate(zip(plan.paths, plan.kinds, strict=True)):
        arrays = {name: x for name, column in columns.items() if (x := column[at]) is not None}
        if arrays:
            leaves.append(Leaf(path, kind, _elements(kind, arrays)))
    return leaves


def _elements(kind: LeafKind, arrays: dict[str, Array]) -> list[Element]:
    shape, size = arrays["count"].shape, arrays["count"].size
    bounds = [end.reshape(shape) for end in kind.full_bounds] if kind.has_bounds else None

    def element(position: int) -> Element:
        place = tuple(map(int, np.unravel_index(position, shape)))
        figures = {name: array.item(position) for name, array in arrays.items()}
        ends = [end.item(position) for end in bounds or ()]
        flags = ["constant"] * bool(_is_constant(figures))
        return _completed(Element(*_name_and_unit(kind, place), place, figures, _OPEN, flags), ends)

    if has_element_rows(kind) or not size:
        return [element(position) for position in range(size)]
    constant = int(np.count_nonzero(_is_constant(arrays)))
    flags = [f"{constant:,} constant"] * bool(constant)
    unit = kind.units if isinstance(kind.units, str) else None
    whole = Element(f"all {size:,}", unit, None, _pooled(arrays), _OPEN, flags)
    ends = [bounds[0].min().item(), bounds[1].max().item()] if bounds else []
    faulty = np.flatnonzero(arrays["nonfinite"] + arrays["below"] + arrays["above"])
    return [_completed(whole, ends), *map(element, faulty[:_FAULTY_ROWS].tolist())]


def _name_and_unit(kind: LeafKind, place: tuple[int, ...]) -> tuple[str, str | None]:
    own = place[:-1] if kind.dtype.startswith("complex") else place  # less the real or imaginary
    unit = kind.unit_at(own[-1] if own else 0)
    if not kind.element_names:
        return str(list(place)) if place else "value", unit
    name = kind.element_names[own[-1]]
    return name if len(place) == 1 else f"{name} {list(place)}", unit


def _is_constant(figures: Mapping[str, Any]) -> Any:
    return (figures["count"] > 1) & (figures["minimum"] == figures["maximum"])


def _completed(element: Element, ends: list[float]) -> Element:
    """With its bounds, and a flag for each kind of fault."""
    figures = element.figures
    if not figures["count"]:
        figures = figures | {member: None for member in figures if member not in _COUNTS}
    words = {"nonfinite": "non-finite", "below": "below the minimum", "above": "above the maximum"}
    flags = [f"{figures[member]:,} {word}" for member, word in words.items() if figures[member]]
    low, high = [end if math.isfinite(end) else None for end in ends] or _OPEN
    return element._replace(figures=figures, bounds=(low, high), flags=element.flags + flags)


def _pooled(arrays: dict[str, Array]) -> dict[str, Any]:
    figures: dict[str, Any] = dict.fromkeys(arrays) | {x: int(arrays[x].sum()) for x in _COUNTS}
    if not (seen := arrays["count"] > 0).any():
        return figures
    least, greatest = arrays["minimum"][seen].min().item(), arrays["maximum"][seen].max().item()
    # Scaled by a power of two, so that no sum or square overflows or vanishes.
    largest, exponent = math.frexp(max(-least, greatest))
    means, stds = (np.ldexp(arrays[name][seen], -exponent) for name in ("mean", "std"))
    weights = arrays["count"][seen]
    mean = np.clip(np.average(means, weights=weights), means.min(), means.max())
    std = min(math.sqrt(np.average(stds**2 + (means - mean) ** 2, weights=weights)), largest)
    pooled = {"mean": math.ldexp(mean, exponent), "std": math.ldexp(std, exponent)}
    return figures | pooled | {"minimum": least, "maximum": greatest}


def as_json(leaves: list[Leaf]) -> list[dict[str, Any]]:
    return [
        {
            "path": format_path(leaf.path),
            "shape": leaf.kind.shape,
            "dtype": leaf.kind.dtype,
            "elements": [
                {"name": x.name, "unit": x.unit, "index": x.place}
                | x.figures
                | {"bounds": x.bounds, "flags": x.flags}
                for x in leaf.elements
            ],
        }
        for leaf in leaves
    ]


def cells_of(leaf: Leaf) -> list[list[str]]:
    """The headings, and a row for each element. The last column has its flags."""
    present = leaf.elements[0].figures if leaf.elements else ()
    members = [name for name in present if name not in _COUNTS[1:]]
    has_units = leaf.kind.units is not None
    rows = [["element", *["unit"] * has_units, *members, "bounds", "flags"]]
    for element in leaf.elements:
        low, high = map(format_number, element.bounds)
        bounds = f"[{low or '-inf'}, {high or 'inf'}]" if low or high else ""
        numbers = [format_number(element.figures[name]) for name in members]
        words = map(one_line, [element.name, *[element.unit or ""] * has_units])
        rows.append([*words, *numbers, bounds, ", ".join(element.flags)])
    return rows


def one_line(text: str) -> str:
    return terminal.printable(text).replace("\n", r"\n")


def format_number(number: float | None, digits: int = 5) -> str:
    if number is None:
        return ""
    return f"{number:,}" if isinstance(number, int) else f"{number:.{digits}g}"


def as_text(leaves: list[Leaf]) -> str:
    tables = []
    for leaf in leaves:
        rows = cells_of(leaf)
        lines = format_table(rows, right=range(1, len(rows[0]) - 2))
        tables.append("\n  ".join([leaf.heading(), *lines]))
    return "\n\n".join(tables) or "no leaf has numbers"
