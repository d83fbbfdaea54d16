"""From one unit to another, by Pint."""

import functools
import re
from fractions import Fraction
from typing import Any, NamedTuple

from specnest._base.errors import brief
from specnest._base.versions import require

# Pint does the arithmetic that it reads, and "m**9**9**9" would never end. So a unit from a file
# may have no number but 1 and small exponents, and no power of a power.
_EXPONENT = re.compile(r"(?:\*\*|\^) ?(\()?-?\d(?:[./]\d)?(?(1)\))(?![\d.]| ?(?:\*\*|\^))")
_ARITHMETIC = re.compile(r"\*\*|\^|(?<![\w])(?!1\b)\d|[⁰¹²³⁴⁵⁶⁷⁸⁹]{2}")
_LONGEST_UNIT, _MOST_POWERS = 100, 4


class Conversion(NamedTuple):
    """`x * factor + offset`."""

    factor: Fraction = Fraction(1)
    offset: Fraction = Fraction(0)


UNCONVERTED = Conversion()


@functools.lru_cache(maxsize=1024)
def conversion(source: str | None, target: str | None) -> Conversion:
    """Nothing is converted unless both sides have a unit, and they are spelt differently."""
    if source is None or target is None or source == target:
        return UNCONVERTED
    registry = _registry()
    old, new = _parse(registry, source), _parse(registry, target)
    refusal = f"cannot convert {brief(source)} to {brief(target)}"
    try:
        # To Pint an angle is a plain number, so it would take 1 Hz for 9.55 rpm, and 1 rad for
        # 100 %. Root units keep the radian.
        is_alike = registry.get_root_units(old)[1] == registry.get_root_units(new)[1]
        if is_alike:
            zero, one, two = (Fraction(registry.convert(Fraction(x), old, new)) for x in range(3))
    except (TypeError, ArithmeticError):  # as for decibels, whose conversion is no factor
        raise ValueError(f"{refusal} by a factor and an offset") from None
    if not is_alike:
        raise ValueError(f"{refusal}: they do not measure the same thing")
    if two - one != one - zero:
        raise ValueError(f"{refusal} by a factor and an offset")
    return Conversion(one - zero, zero)


@functools.cache
def _registry() -> Any:
    """With fractions, so that 1 m is exactly 1,000 mm."""
    return require("pint", "units").UnitRegistry(non_int_type=Fraction)


def _parse(registry: Any, unit: str) -> Any:
    rest, powers = _EXPONENT.subn(" ", unit[: _LONGEST_UNIT + 1])
    if len(unit) > _LONGEST_UNIT or powers > _MOST_POWERS or _ARITHMETIC.search(rest):
        raise ValueError(f"unknown unit {brief(unit)}: write names of units, with powers up to 9")
    try:
        return registry.parse_units(unit)
    except Exception:  # Pint's parser lets errors of many kinds through
        raise ValueError(f"unknown unit {brief(unit)}") from None
