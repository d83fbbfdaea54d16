"""The names and units of the places in a leaf's last dim: how they are read and worded."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import islice

from specnest._base.dims import Shape
from specnest._base.errors import brief
from specnest._base.tables import printable

Names = tuple[str, ...]
Units = str | tuple[str | None, ...]  # one for all places, or one for each

_LISTED = 8  # names in a message


def parse_names(names: object, shape: Shape) -> Names | None:
    if names is None:
        return None
    parsed = tuple(_text(it, "element_names") for it in _per_place(names, shape, "element_names"))
    if repeated := [name for name, count in Counter(parsed).items() if count > 1]:
        raise ValueError(f"element_names must be distinct, but repeat {format_names(repeated)}")
    return parsed


def parse_units(units: object, shape: Shape) -> Units | None:
    if units is None or isinstance(units, str):
        return None if units is None else _text(units, "units")
    return tuple(
        it if it is None else _text(it, "units") for it in _per_place(units, shape, "units")
    )


def _per_place(given: object, shape: Shape, what: str) -> list[object]:
    """A set has no order, and a mapping may have another than the one that its values give."""
    if isinstance(given, str | bytes | Mapping | set | frozenset) or not isinstance(
        given, Iterable
    ):
        raise TypeError(f"{what} must be a sequence of strings, got {brief(given)}")
    if not shape or not isinstance(shape[-1], int):
        raise ValueError(f"{what} for each place need a last dim of fixed size, got shape {shape}")
    items = list(given if isinstance(given, Sequence | Set) else islice(given, shape[-1] + 1))
    if len(items) != shape[-1]:
        raise ValueError(
            f"{what} must have one entry for each of the {shape[-1]:,} places in the last dim of "
            f"shape {shape}, got {len(items):,}: {brief(tuple(items))}"
        )
    return items


def _text(item: object, what: str) -> str:
    if not isinstance(item, str):
        raise TypeError(f"{what} must hold strings, got {brief(item)}")
    return str.__str__(item)


def compact_units(units: Units | None) -> Units | None:
    """One spelling for each meaning: a unit that all places have is a string."""
    if isinstance(units, tuple) and len(set(units)) <= 1:
        return units[0] if units else None
    return units


def format_names(names: Sequence[str | None]) -> str:
    """As in `(pan, lift)`, at a length fit for a message."""
    shown = ["none" if name is None else printable(name[:60]) for name in names[:_LISTED]]
    more = [f"and {len(names) - _LISTED:,} more"] * (len(names) > _LISTED)
    return f"({', '.join(shown + more)})"


def format_units(units: Units | None) -> str:
    if isinstance(units, tuple):
        return format_names(units)
    return "none" if units is None else printable(units[:60])


def format_name_change(old: Names | None, new: Names | None) -> str:
    if old is None or new is None:
        before, after = ("none" if it is None else format_names(it) for it in (old, new))
        return f"element names {before} -> {after}"
    old_set, new_set = set(old), set(new)
    if old_set == new_set:
        moved = [place for place, name in enumerate(old) if name != new[place]]
        places = range(len(old)) if len(old) <= _LISTED else moved
        before, after = (format_names([names[place] for place in places]) for names in (old, new))
        share = f" in {len(moved):,} of {len(old):,} places" * (len(old) > _LISTED)
        return f"elements reordered{share} {before} -> {after}"
    lost = [name for name in old if name not in new_set]
    gained = [name for name in new if name not in old_set]
    kept_order = [it for it in old if it in new_set] == [it for it in new if it in old_set]
    parts = [f"{format_names(lost)} removed"] * bool(lost)
    parts += [f"{format_names(gained)} added"] * bool(gained)
    return "elements " + ", ".join(parts + ["the rest in another order"] * (not kept_order))
