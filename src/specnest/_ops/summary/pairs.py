"""Running figures with twice the precision of their dtype.

A float32 stops growing at 2**24 if ones are added to it, and no float64 is the mean of 2**62 and
2**62 + 2. So each figure keeps what rounding took from it.
"""

from typing import Any, NamedTuple

from specnest._backends import Backend, backend_of_array

# For each float: the integer as wide, and a mask of that integer's bits that the float lacks.
SIGNED = {"float32": "int32", "float64": "int64"}
_EXCESS_BITS = {"float32": 2**8 - 1, "float64": 2**11 - 1}


class Pair(NamedTuple):
    """The number `value + rest`, where `value` is the float nearest to it."""

    value: Any
    rest: Any


def exact_sum(a: Any, b: Any) -> Pair:
    """Knuth's two-sum. Do not simplify it: the rest is the rounding error of the value."""
    value = a + b
    from_b = value - a
    return Pair(value, (a - (value - from_b)) + (b - from_b))


def add(pair: Pair, value: Any, rest: Any = 0.0) -> Pair:
    total = exact_sum(pair.value, value)
    return exact_sum(total.value, total.rest + (pair.rest + rest))


def add_counts(xp: Backend, a: Pair, b: Pair) -> Pair:
    """A float64 holds any count by itself."""
    return Pair(a.value + b.value, a.rest) if xp.dtype(a.value) == "float64" else add(a, *b)


def choose(xp: Backend, condition: Any, a: Pair, b: Pair) -> Pair:
    return Pair(xp.where(condition, a.value, b.value), xp.where(condition, a.rest, b.rest))


def split_integers(xp: Backend, x: Any, dtype: str) -> tuple[Any, Any]:
    """Two arrays of the float `dtype` whose sum is exactly `x`, an integer array as wide."""
    signed = xp.cast(x, SIGNED[dtype])  # PyTorch has no arithmetic for the wide unsigned dtypes
    fine = signed & _EXCESS_BITS[dtype]
    return xp.cast(xp.cast(signed - fine, xp.dtype(x)), dtype), xp.cast(fine, dtype)


def backend_of_figure(x: Any) -> Backend:
    if (xp := backend_of_array(x)) is None:
        raise TypeError(f"this Summary holds a {type(x).__name__} in place of an array")
    return xp


def transfer(x: Any, xp: Backend, device: Any) -> Any:
    """An array of any backend as one of `xp`."""
    owner = backend_of_figure(x)
    if owner is xp:
        return xp.move(x, device)
    if owner.is_traced(x):
        raise TypeError(f"a Summary traced by {owner.name} cannot be used with {xp.name} arrays")
    return xp.from_host(owner.to_host(x), device)


def transfer_pair(pair: Pair, xp: Backend, device: Any, dtype: str) -> Pair:
    """A pair of any backend and width as one of `xp` and `dtype`, as precise as that allows."""
    owner = backend_of_figure(pair.value)
    if owner.dtype(pair.value) == "float64" and dtype == "float32":
        value = owner.cast(pair.value, dtype)
        lost = pair.value - owner.cast(value, "float64")
        pair = Pair(value, owner.cast(lost + pair.rest, dtype))
    pair = Pair(transfer(pair.value, xp, device), transfer(pair.rest, xp, device))
    if xp.dtype(pair.value) == dtype:
        return pair
    return exact_sum(xp.cast(pair.value, dtype), xp.cast(pair.rest, dtype))
