"""The figures that `stats` shows: a row for each element of each leaf."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from specnest._base.bounds import Array
from specnest._base.errors import Path, format_path
from specnest._base.tables import width_of
from specnest._nest.match import match
from specnest._ops.summary import Summary
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan
from specnest.cli import terminal
from specnest.datasets._matching import locate_leaves
from specnest.datasets._protocol import DataSet
from specnest.datasets._report import Report

# A larger leaf, such as an image, has one row for all its elements, and rows for a few faulty ones.
_MOST_ROWS = 512
_FAULTY_ROWS = 10
_COUNTS = ("count", "nonfinite", "below", "above")
_MEMBERS = (*_COUNTS, "mean", "std", "minimum", "maximum")
_QUANTILES = {"q01": 0.01, "q99": 0.99}


class Element(NamedTuple):
    name: str
    place: tuple[int, ...] | None  # None for all elements together
    figures: dict[str, Any]  # Python numbers, by the names of the summary's members
    bounds: tuple[Any, Any]  # None for a side without one
    flags: list[str]


class Leaf(NamedTuple):
    path: Path
    kind: LeafKind
    elements: list[Element]

    def heading(self) -> str:
        return f"{format_path(self.path)}  {self.kind.shape}  {self.kind.format_dtype()}"


def leaves_of(
    plan: Plan,
    summary: Summary,
    data_set: DataSet,
    report: Report,
    rename: Mapping[str, str],
    quantiles: bool,
) -> list[Leaf]:
    """Without those that have no numbers, or were not read."""
    members = {name: getattr(summary, name) for name in _MEMBERS}
    members |= {name: summary.quantile(q) for name, q in _QUANTILES.items() if quantiles}
    columns = {name: match(plan.tree, member)[0] for name, member in members.items()}
    unread = locate_leaves(plan.paths, list(report.unchecked), rename)
    named = locate_leaves(plan.paths, list(data_set.element_names), rename)
    leaves = []
    for position, (path, kind) in enumerate(zip(plan.paths, plan.kinds, strict=True)):
        arrays = {name: column[position] for name, column in columns.items()}
        if isinstance(arrays["count"], np.ndarray | np.generic) and unread[position] is None:
            names = data_set.element_names.get(named[position] or (), ())
            leaves.append(Leaf(path, kind, _elements(kind, arrays, names)))
    return leaves


def _elements(kind: LeafKind, arrays: dict[str, Array], names: Sequence[str]) -> list[Element]:
    shape, size = np.shape(arrays["count"]), np.size(arrays["count"])
    bounds = [end.reshape(shape) for end in kind.full_bounds] if kind.has_bounds else None
    names = names if len(names) == size else ()

    def element(position: int) -> Element:
        place = tuple(map(int, np.unravel_index(position, shape)))
        figures = {name: np.asarray(array).item(position) for name, array in arrays.items()}
        name = names[position] if names else str(list(place)) if place else "value"
        ends = [end.item(position) for end in bounds or ()]
        return _element(name, place, figures, ends, int(_is_constant(figures)))

    if size <= _MOST_ROWS or names:
        return [element(position) for position in range(size)]
    ends = [bounds[0].min().item(), bounds[1].max().item()] if bounds else []
    constant = int(np.count_nonzero(_is_constant(arrays)))
    whole = _element(f"all {size:,}", None, _pooled(arrays), ends, constant)
    faulty = np.flatnonzero(arrays["nonfinite"] + arrays["below"] + arrays["above"])
    return [whole, *map(element, faulty[:_FAULTY_ROWS].tolist())]


def _is_constant(figures: Mapping[str, Any]) -> Any:
    return (figures["count"] > 1) & (figures["minimum"] == figures["maximum"])


def _element(
    name: str,
    place: tuple[int, ...] | None,
    figures: dict[str, Any],
    ends: list[Any],
    constant: int,
) -> Element:
    if not figures["count"]:
        figures |= {member: None for member in figures if member not in _COUNTS}
    flags = [f"{constant:,} constant" if place is None else "constant"] * bool(constant)
    words = {"nonfinite": "non-finite", "below": "below the minimum", "above": "above the maximum"}
    flags += [f"{figures[member]:,} {word}" for member, word in words.items() if figures[member]]
    low, high = [end if math.isfinite(end) else None for end in ends] or (None, None)
    return Element(name, place, figures, (low, high), flags)


def _pooled(arrays: dict[str, Array]) -> dict[str, Any]:
    figures: dict[str, Any] = dict.fromkeys(arrays) | {x: int(arrays[x].sum()) for x in _COUNTS}
    if (seen := arrays["count"] > 0).any():
        weights, means = arrays["count"][seen], arrays["mean"][seen]
        mean = np.average(means, weights=weights)
        variance = np.average(arrays["std"][seen] ** 2 + (means - mean) ** 2, weights=weights)
        figures |= {"mean": float(mean), "std": math.sqrt(variance)}
        figures["minimum"] = arrays["minimum"][seen].min().item()
        figures["maximum"] = arrays["maximum"][seen].max().item()
    return figures


def as_json(leaves: list[Leaf]) -> list[dict[str, Any]]:
    return [
        {
            "path": format_path(leaf.path),
            "shape": leaf.kind.shape,
            "dtype": leaf.kind.dtype,
            "elements": [
                {
                    "name": x.name,
                    "index": x.place,
                    **x.figures,
                    "bounds": x.bounds,
                    "flags": x.flags,
                }
                for x in leaf.elements
            ],
        }
        for leaf in leaves
    ]


def cells_of(leaf: Leaf) -> list[list[str]]:
    """The headings, and a row for each element. The last column has its flags."""
    present = leaf.elements[0].figures if leaf.elements else ()
    members = [name for name in present if name not in _COUNTS[1:]]
    rows = [["element", *members, "bounds", "flags"]]
    for element in leaf.elements:
        low, high = map(_spell, element.bounds)
        bounds = f"[{low or '-inf'}, {high or 'inf'}]" if low or high else ""
        numbers = [_spell(element.figures[name]) for name in members]
        name = terminal.printable(element.name).replace("\n", r"\n")
        rows.append([name, *numbers, bounds, ", ".join(element.flags)])
    return rows


def _spell(number: float | None) -> str:
    if number is None:
        return ""
    return f"{number:,}" if isinstance(number, int) else f"{number:.5g}"


def as_text(leaves: list[Leaf]) -> str:
    tables = []
    for leaf in leaves:
        rows, lines = cells_of(leaf), [leaf.heading()]
        widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            gaps = [" " * (width - width_of(x)) for x, width in zip(row, widths, strict=True)]
            cells = [x + gap for x, gap in zip(row, gaps, strict=True)]
            cells[1:-2] = [gap + x for x, gap in zip(row[1:-2], gaps[1:-2], strict=True)]
            lines.append(f"  {'  '.join(cells)}".rstrip())
        tables.append("\n".join(lines))
    return "\n\n".join(tables) or "no leaf has numbers"
