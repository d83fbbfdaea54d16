"""Hypothesis strategies for the elements of a leaf, and the arrays that are made of them."""

from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from specnest._backends import NUMPY_BACKEND
from specnest._base.bounds import Array
from specnest._base.dtypes import COMPLEX_PARTS, FORMATS, NUMPY
from specnest._plan.leaf import LeafKind

# An example can afford only so many draws.
_RANGES_PER_LEAF = 16
_LETTERS_PER_STRING = 16

# NumPy drops a NUL from the end of a string, and no framework can encode a surrogate.
_LETTERS = st.characters(codec="utf-8", exclude_characters="\0")


class Elements(NamedTuple):
    strategies: list[st.SearchStrategy[Any]]
    groups: Array | int = 0  # which of them each element is drawn from


def strings(least: int = 0, greatest: int | None = None, alphabet: str | None = None) -> Elements:
    """A string that must be long repeats its first letters."""
    drawn = st.text(
        alphabet or _LETTERS, min_size=min(least, _LETTERS_PER_STRING), max_size=greatest
    )
    return Elements(
        [drawn.map(lambda text: text if len(text) >= least else (text * least)[:least])]
    )


def elements_of(kind: LeafKind) -> Elements:
    """Where a leaf has very many ranges, neighbours share a strategy, and its draws are clipped."""
    if kind.dtype == "string":
        return strings()
    if kind.dtype in COMPLEX_PARTS:
        finite = arrays.from_dtype(kind.numpy_dtype, allow_nan=False, allow_infinity=False)
        return Elements([finite])
    low, high = np.broadcast_arrays(*kind.bounds)
    pairs = list(zip(low.ravel().tolist(), high.ravel().tolist(), strict=True))
    distinct = sorted(set(pairs))
    step = -(-len(distinct) // _RANGES_PER_LEAF)
    group_of = {pair: position // step for position, pair in enumerate(distinct)}
    strategies = []
    for first in range(0, len(distinct), step):
        lows, highs = zip(*distinct[first : first + step], strict=True)
        strategies.append(_numbers(kind.dtype, min(lows), max(highs)))
    return Elements(strategies, np.reshape([group_of[pair] for pair in pairs], low.shape))


def _numbers(dtype: str, low: Any, high: Any) -> st.SearchStrategy[Any]:
    """Draws overshoot and are clipped. A bound drawn as a choice of its own would not shrink."""
    wider: st.SearchStrategy[Any]
    if dtype in FORMATS:
        largest = FORMATS[dtype].largest
        low, high = max(low, -largest), min(high, largest)
        margin = high / 4 - low / 4
        ends = np.array([max(low - margin, -largest), min(high + margin, largest)], NUMPY[dtype])
        width: Any = 32 if dtype == "bfloat16" else FORMATS[dtype].bits
        wider = st.floats(*ends.tolist(), width=width)
    else:
        margin = (high - low) // 4
        wider = st.integers(low - margin, high + margin)
    zero_or_not = st.integers(0, 5)
    return st.builds(lambda n, x: min(max(x if n else 0, low), high), zero_or_not, wider)


def draw_array(
    draw: st.DrawFn, kind: LeafKind, shape: tuple[int, ...], elements: Elements, period: int
) -> Array:
    """The elements of one range repeat after `period`."""
    drawn_as = {"string": object, "bfloat16": np.float32}.get(kind.dtype, kind.numpy_dtype)
    array = np.empty(shape, drawn_as)
    for group, element in enumerate(elements.strategies):
        members = np.broadcast_to(elements.groups == group, shape)
        count = int(np.count_nonzero(members))
        drawn = arrays.arrays(drawn_as, min(count, period), elements=element, fill=element)
        array[members] = np.resize(draw(drawn), count)
    if kind.dtype == "string" and any(text.endswith("\0") for text in array.flat):
        return array
    array = array.astype(kind.numpy_dtype)
    return NUMPY_BACKEND.clip(array, *kind.bounds) if len(elements.strategies) > 1 else array
