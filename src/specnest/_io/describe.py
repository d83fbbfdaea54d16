"""A nest of specs as a table: in plain text, in HTML and for rich."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from specnest._base.bounds import Array
from specnest._base.errors import Path, format_path
from specnest._base.tables import format_table, printable
from specnest._base.tracing import skip_autograph
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan

_SHOWN_ELEMENTS = 100  # of one leaf


@skip_autograph
def describe(spec: object) -> "Description":
    """A table of each leaf's path, shape, dtype, bounds and bytes. Notebooks show it as HTML.

    A bound with many different elements is shown as their range, such as `1..9`. The bytes of a
    leaf are `?` if its values differ in size, as strings and sparse arrays do. Units get a column,
    and named elements a row each.

    Example:
        >>> sn.describe({"joints": sn.Spec((3,), "float32", -1, 1)})
        path    shape  dtype    bounds       bytes
        joints  (3,)   float32  [-1.0, 1.0]     12
        1 leaf, 12 bytes
    """
    return Description(plan_of(spec))


class Description:
    """What `describe` returns. `nbytes` is the sum over the leaves whose bytes are known.

    Example:
        >>> sn.describe([sn.Spec((3,), "float32")]).nbytes
        12
    """

    _headings: tuple[str, ...] = ("path", "shape", "dtype", "bounds", "bytes")

    def __init__(self, plan: Plan) -> None:
        sizes = [kind.nbytes for kind in plan.kinds]
        self.nbytes = sum(size or 0 for size in sizes)
        rows = list(_rows(plan, ()))
        if any(row.units for row in rows):
            self._headings = _Row._fields
        self._rows = [tuple(getattr(row, column) for column in self._headings) for row in rows]
        leaves = "1 leaf" if len(sizes) == 1 else f"{len(sizes):,} leaves"
        total = "1 byte" if self.nbytes == 1 else f"{self.nbytes:,} bytes"
        self._summary = f"{leaves}, {'at least ' * (None in sizes)}{total}"

    def __repr__(self) -> str:
        lines = format_table([self._headings, *self._rows], right=[len(self._headings) - 1])
        return "\n".join([*lines, self._summary])

    def _repr_html_(self) -> str:
        from html import escape

        def row(tag: str, cells: tuple[str, ...]) -> str:
            sides = ["left"] * (len(cells) - 1) + ["right"]
            # Within <code>, a notebook does not read dollar signs as mathematics.
            marked = [
                f'<{tag} style="text-align:{side}"><code>{escape(cell)}</code></{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            ]
            return f"<tr>{''.join(marked)}</tr>"

        head = f"<caption>{self._summary}</caption><thead>{row('th', self._headings)}</thead>"
        body = "\n".join(row("td", cells) for cells in self._rows)
        return f"<table>{head}<tbody>\n{body}\n</tbody></table>"

    def __rich__(self) -> Any:
        from rich import box
        from rich.table import Table
        from rich.text import Text

        table = Table(box=box.SIMPLE_HEAD, caption=self._summary, show_edge=False)
        for heading in self._headings:
            table.add_column(
                heading, overflow="fold", justify="right" if heading == "bytes" else "left"
            )
        for cells in self._rows:
            table.add_row(*map(Text, cells))  # a str would be read as markup
        return table


class _Row(NamedTuple):
    path: str
    shape: str = ""
    dtype: str = ""
    bounds: str = ""
    units: str = ""
    bytes: str = ""


def _rows(plan: Plan, prefix: Path) -> Iterator[_Row]:
    """One for each leaf, and after it those of its elements, or of the nests inside it."""
    optional = set(plan.optional)
    for path, kind in zip(plan.paths, plan.kinds, strict=True):
        is_optional = any(path[: end + 1] in optional for end in range(len(path)))
        yield _Row(
            format_path(prefix + path),
            "" if kind.holds_nests else str(kind.shape),
            "optional " * is_optional + kind.format_dtype(),
            kind.format_limits(),
            printable(kind.units) if isinstance(kind.units, str) else "",
            "?" if kind.nbytes is None else f"{kind.nbytes:,}",
        )
        yield from _element_rows(kind)
        for step, inner in kind.inner().items():
            yield from _rows(inner, (*prefix, *path, step))


def _element_rows(kind: LeafKind) -> Iterator[_Row]:
    """Each with the bounds and the unit that are its own."""
    units = kind.units if isinstance(kind.units, tuple) else ()
    count = len(kind.element_names or units)
    has_own_bounds = kind.has_bounds and any(end.shape[-1:] == (count,) for end in kind.bounds)
    for place in range(min(count, _SHOWN_ELEMENTS)):
        name = f" {printable(kind.element_names[place])}" if kind.element_names else ""
        ends = [_format_end(end, place) for end in kind.bounds] if has_own_bounds else None
        unit = units[place] if units else None
        yield _Row(
            f"  [{place}]{name}",
            bounds=f"[{', '.join(ends)}]" if ends else "",
            units="" if unit is None else printable(unit),
        )
    if count > _SHOWN_ELEMENTS:
        yield _Row(f"  and {count - _SHOWN_ELEMENTS:,} more")


def _format_end(bound: Array, place: int) -> str:
    own = bound[..., place] if bound.ndim and bound.shape[-1] > 1 else bound
    return str(own.min()) if own.min() == own.max() else f"{own.min()!s}..{own.max()!s}"
