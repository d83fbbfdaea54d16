"""A Hypothesis strategy for the values of any nest of specs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from specnest._backends import NUMPY_BACKEND, Backend
from specnest._core.bounds import Array
from specnest._core.dims import parse_shape, parse_size
from specnest._core.dtypes import COMPLEX_PARTS, FORMATS, NUMPY
from specnest._core.frozen import build, each_leaf, freeze
from specnest._core.record import Record
from specnest._core.tracing import skip_autograph
from specnest._ops.support.arguments import choose_backend, deliver, parse_sizes

__all__ = ["from_spec"]

# An example can afford only so many draws. An array of n elements takes about sqrt(n).
_RANGES_PER_LEAF = 16
_DRAWS_PER_NEST = 48

# NumPy drops a NUL from the end of a string, and no framework can encode a surrogate.
_STRINGS = st.text(st.characters(codec="utf-8", exclude_characters="\0"))


@skip_autograph
def from_spec(
    spec: Any,
    *,
    outer_dims: Any = (),
    sizes: Mapping[Any, int] | None = None,
    max_size: int = 4,
    backend: str | None = None,
) -> st.SearchStrategy[Any]:
    """A strategy for nests that conform to `spec`, with finite values.

    It reaches the bounds, zero and empty dims, and shrinks towards small dims and the valid value
    nearest zero.

    Args:
        spec: A nest of specs: plain, frozen or another library's.
        outer_dims: Leading dims for every leaf. A dim that is `None` or a name is drawn.
        sizes: Fixed sizes for named dims. The key `None` stands for unnamed ones.
        max_size: The greatest size to draw for a dim. The least is 0.
        backend: Whose arrays to give. Left out, it follows the specs, and else is NumPy.

    Example:
        >>> from hypothesis import find
        >>> from specnest.interop.hypothesis import from_spec
        >>> find(from_spec({"x": sn.Spec(("T",), "int8", 3, 9)}), lambda value: value["x"].size)
        {'x': array([3], dtype=int8)}
    """
    nest = freeze(spec)
    xp = choose_backend(nest, backend, None) or NUMPY_BACKEND
    nest = xp.as_storable(nest, None)
    outer_shape = parse_shape(() if outer_dims is None else outer_dims, "outer_dims")
    fixed, any_size = dict(parse_sizes(sizes)), st.integers(0, parse_size(max_size, "max_size"))
    ranges = each_leaf(nest, _ranges)
    draws_per_range = _DRAWS_PER_NEST // max(1, sum(len(each) for _, each in ranges))
    period = max(3, draws_per_range) ** 2

    @st.composite
    def nests(draw: st.DrawFn) -> Any:
        known = dict(fixed)

        def size(dim: int | str | None) -> int:
            if isinstance(dim, int):
                return dim
            if dim is not None and dim not in known:
                known[dim] = draw(any_size)
            return known[dim] if dim in known else draw(any_size)

        outer = tuple(map(size, outer_shape))
        values = [
            _draw_array(draw, leaf, outer + tuple(map(size, leaf.shape)), period, *its_ranges)
            for leaf, its_ranges in zip(nest._records, ranges, strict=True)
        ]
        leaves = each_leaf(nest, lambda leaf, array: _on_backend(xp, leaf, array), values)
        return build(nest, deliver(xp, nest, leaves), outer)

    return nests()


def _ranges(record: Record) -> tuple[Array, list[st.SearchStrategy[Any]]]:
    """Strategies for elements, and which of them each element is drawn from.

    Where a leaf has very many ranges, neighbours share a strategy, and its draws are clipped.
    """
    if record.dtype == "string":
        return np.array(0), [_STRINGS]
    if record.dtype in COMPLEX_PARTS:
        finite = arrays.from_dtype(record.numpy_dtype, allow_nan=False, allow_infinity=False)
        return np.array(0), [finite]
    low, high = np.broadcast_arrays(*record.bounds)
    pairs = list(zip(low.ravel().tolist(), high.ravel().tolist(), strict=True))
    distinct = sorted(set(pairs))
    step = -(-len(distinct) // _RANGES_PER_LEAF)
    group_of = {pair: position // step for position, pair in enumerate(distinct)}
    strategies = []
    for first in range(0, len(distinct), step):
        lows, highs = zip(*distinct[first : first + step], strict=True)
        strategies.append(_elements(record.dtype, min(lows), max(highs)))
    return np.reshape([group_of[pair] for pair in pairs], low.shape), strategies


def _elements(dtype: str, low: Any, high: Any) -> st.SearchStrategy[Any]:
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


def _draw_array(
    draw: st.DrawFn,
    record: Record,
    shape: tuple[int, ...],
    period: int,
    groups: Array,
    strategies: list[st.SearchStrategy[Any]],
) -> Array:
    """The elements of one range repeat after `period`."""
    drawn_as = {"string": object, "bfloat16": np.float32}.get(record.dtype, record.numpy_dtype)
    array = np.empty(shape, drawn_as)
    for group, elements in enumerate(strategies):
        members = np.broadcast_to(groups == group, shape)
        count = int(np.count_nonzero(members))
        drawn = arrays.arrays(drawn_as, min(count, period), elements=elements, fill=elements)
        array[members] = np.resize(draw(drawn), count)
    array = array.astype(NUMPY[record.dtype])
    if len(strategies) > 1:
        array = NUMPY_BACKEND.clip(array, *record.bounds)
    return array


def _on_backend(xp: Backend, record: Record, array: Array) -> Any:
    xp = record.backend_within(xp)
    if not record.is_sparse:
        return xp.from_host(array, None)
    if not array.ndim:
        raise ValueError("a sparse array needs at least one dim")
    stored = array != np.zeros((), array.dtype)
    indices = np.argwhere(stored).astype(xp.index_dtype())
    return xp.sparse(xp.from_host(indices, None), xp.from_host(array[stored], None), array.shape)
