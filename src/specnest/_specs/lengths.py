"""The range of lengths that a string or a sequence may have."""

from specnest._base.dims import SizeRange, allows, format_range
from specnest._base.errors import Path, Violation

# How far beyond the least length a sample goes: with a greatest length, and without one.
_SPREAD, _OPEN_SPREAD = 32, 8


def longest_sample(lengths: SizeRange) -> int:
    if lengths.greatest is None:
        return lengths.least + _OPEN_SPREAD
    return min(lengths.greatest, lengths.least + _SPREAD)


def length_faults(path: Path, length: int, lengths: SizeRange) -> list[Violation]:
    if allows(lengths, length):
        return []
    detail = f"has length {length:,}, but must have {format_range(lengths)}"
    return [Violation(path, "length", detail, length, tuple(lengths))]


def format_lengths(lengths: SizeRange) -> str:
    return "" if lengths == SizeRange() else f"length {format_range(lengths)}"
