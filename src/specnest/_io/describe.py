"""A nest of specs as a table: in plain text, in HTML and for rich."""

from collections.abc import Iterator
from typing import Any

from specnest._base.errors import Path, format_path
from specnest._base.tracing import skip_autograph
from specnest._plan.frozen import plan_of
from specnest._plan.plan import Plan

_HEADINGS = ("path", "shape", "dtype", "bounds", "bytes")


@skip_autograph
def describe(spec: Any) -> "Description":
    """A table of each leaf's path, shape, dtype, bounds and bytes. Notebooks show it as HTML.

    A bound with many different elements is shown as their range, such as `1..9`. The bytes of a
    leaf are `?` if its values differ in size, as strings and sparse arrays do.

    Example:
        >>> sn.describe({"joints": sn.Spec((3,), "float32", -1, 1)})
        path    shape  dtype    bounds       bytes
        joints  (3,)   float32  [-1.0, 1.0]     12
        1 leaf, 12 bytes
    """
    return Description(plan_of(spec))


class Description:
    """What `describe` returns. `nbytes` is the sum over the leaves whose bytes are known."""

    def __init__(self, plan: Plan) -> None:
        sizes = [kind.nbytes for kind in plan.kinds]
        self.nbytes = sum(size or 0 for size in sizes)
        self._rows = list(_rows(plan, ()))
        leaves = "1 leaf" if len(sizes) == 1 else f"{len(sizes):,} leaves"
        total = "1 byte" if self.nbytes == 1 else f"{self.nbytes:,} bytes"
        self._summary = f"{leaves}, {'at least ' * (None in sizes)}{total}"

    def __repr__(self) -> str:
        rows = [_HEADINGS, *self._rows]
        widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
        lines = []
        for *cells, size in rows:
            padded = [
                x + " " * (width - width_of(x)) for x, width in zip(cells, widths, strict=False)
            ]
            lines.append("  ".join([*padded, size.rjust(widths[-1])]))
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

        head = f"<caption>{self._summary}</caption><thead>{row('th', _HEADINGS)}</thead>"
        body = "\n".join(row("td", cells) for cells in self._rows)
        return f"<table>{head}<tbody>\n{body}\n</tbody></table>"

    def __rich__(self) -> Any:
        from rich import box
        from rich.table import Table
        from rich.text import Text

        table = Table(box=box.SIMPLE_HEAD, caption=self._summary, show_edge=False)
        for heading in _HEADINGS:
            table.add_column(
                heading, overflow="fold", justify="right" if heading == "bytes" else "left"
            )
        for cells in self._rows:
            table.add_row(*map(Text, cells))  # a str would be read as markup
        return table


def _rows(plan: Plan, prefix: Path) -> Iterator[tuple[str, ...]]:
    """One for each leaf, and after it those of the nests inside it."""
    for path, kind in zip(plan.paths, plan.kinds, strict=True):
        shape = "" if kind.holds_nests else str(kind.shape)
        cells = kind.format_dtype(), kind.format_limits(), _count(kind.nbytes)
        yield format_path(prefix + path), shape, *cells
        for step, inner in kind.inner().items():
            yield from _rows(inner, (*prefix, *path, step))


def _count(size: int | None) -> str:
    return "?" if size is None else f"{size:,}"


def width_of(text: str) -> int:
    """In a terminal's columns."""
    if text.isascii():
        return len(text)
    import unicodedata

    shown = [letter for letter in text if not unicodedata.combining(letter)]
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in shown)
