"""Tables in plain text, whose cells may hold a user's own words."""

import unicodedata
from collections.abc import Sequence


def printable(text: str) -> str:
    """A name as it is, or quoted and escaped if a terminal would hide it or act on it."""
    return text if text and text.isprintable() and text == text.strip() else repr(text)


def width_of(text: str) -> int:
    """In a terminal's columns."""
    if text.isascii():
        return len(text)
    shown = [letter for letter in text if not unicodedata.combining(letter)]
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in shown)


def format_table(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    """One line for each row. `right` lists the columns that are aligned to the right."""
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - width_of(cell))
        return gap + cell if column in right else cell + gap

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]
