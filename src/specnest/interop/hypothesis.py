"""A Hypothesis strategy for the values of any nest of specs."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from specnest._backends import NUMPY_BACKEND, Backend
from specnest._base.bounds import Array
from specnest._base.dims import (
    Shape,
    SizeRange,
    SpecDim,
    narrow_ranges,
    parse_shape,
    parse_size,
    tie_of,
)
from specnest._base.dtypes import COMPLEX_PARTS, FORMATS, NUMPY
from specnest._base.tracing import skip_autograph
from specnest._ops.arguments import (
    choose_backend,
    lay_out,
    least_sizes,
    parse_sizes,
    plans_in,
    require_known_dims,
)
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import (
    Plan,
    build,
    cached,
    each_leaf,
    named_ranges,
    to_user_values,
    without,
)
from specnest._plan.storable import as_storable
from specnest._specs.boxed import boxes_of
from specnest._specs.graph import Graph, graph_class, link_spec
from specnest._specs.one_hot import OneHot
from specnest._specs.one_of import OneOf
from specnest._specs.sequence import SequenceOf
from specnest._specs.spec import dense_kind

__all__ = ["from_spec"]

Sizes = tuple[int, ...]

# An example can afford only so many draws. An array of n elements takes about sqrt(n).
_DRAWS_PER_NEST = 48
_DISTINCT_ITEMS = 8
_RANGES_PER_LEAF = 16
_LETTERS_PER_STRING = 16

# NumPy drops a NUL from the end of a string, and no framework can encode a surrogate.
_LETTERS = st.characters(codec="utf-8", exclude_characters="\0")


class _Elements(NamedTuple):
    strategies: list[st.SearchStrategy[Any]]
    groups: Array | int = 0  # which of them each element is drawn from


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

    It reaches the bounds, zero, empty dims and absent entries. It shrinks towards small dims, few
    entries and the valid value nearest zero.

    Args:
        spec: A nest of specs: plain, frozen or another library's.
        outer_dims: Leading dims for every leaf. A dim that is `None` or a name is drawn.
        sizes: Fixed sizes for named dims. The key `None` stands for unnamed ones.
        max_size: How far to go beyond the least size of a dim, a sequence or a graph. The least is
            0, unless the spec has a range.
        backend: Whose arrays to give. Left out, it follows the specs, and else is NumPy.

    Example:
        >>> from hypothesis import find
        >>> from specnest.interop.hypothesis import from_spec
        >>> find(from_spec({"x": sn.Spec(("T",), "int8", 3, 9)}), lambda value: value["x"].size)
        {'x': array([3], dtype=int8)}
    """
    plan = plan_of(spec)
    xp = choose_backend(plan, backend, None) or NUMPY_BACKEND
    outer_shape = parse_shape(() if outer_dims is None else outer_dims, "outer_dims")
    fixed, spread = dict(parse_sizes(sizes)), parse_size(max_size, "max_size")
    outer_names = [(tie_of(dim) or (None,))[0] for dim in outer_shape if not isinstance(dim, int)]
    require_known_dims(plan, tuple(it for it in fixed.items() if it[0] not in outer_names))
    ranges = 0
    for part in plans_in(plan):
        lay_out(part, tuple((least_sizes(part) | fixed).items()))  # refuses a size out of range
        ranges += sum(len(it.strategies) for it in cached(as_storable(xp, part, None), _elements))
    period = max(3, _DRAWS_PER_NEST // max(1, ranges)) ** 2

    @st.composite
    def nests(draw: st.DrawFn) -> Any:
        return _Example(draw, xp, spread, period, fixed).value(plan, outer_shape)

    return nests()


def _named_sizes(plan: Plan, outer_shape: Shape) -> dict[str, SizeRange]:
    """The range of each name in the nest. Its size also holds for the nests inside the leaves."""
    ranges = dict(named_ranges(plan))
    narrow_ranges(ranges, outer_shape)
    for part in plans_in(plan):
        for shape in part.shapes:
            bound = [dim for dim in shape if (tie := tie_of(dim)) and tie[0] in ranges]
            narrow_ranges(ranges, tuple(bound))
    return ranges


class _Example(NamedTuple):
    """One example, while it is being drawn."""

    draw: st.DrawFn
    xp: Backend
    spread: int
    period: int
    known_sizes: dict[str | None, int]

    def size(self, least: int = 0, greatest: int | None = None) -> int:
        most = least + self.spread
        return self.draw(st.integers(least, most if greatest is None else min(most, greatest)))

    def size_of(self, dim: SpecDim) -> int:
        if isinstance(dim, int):
            return dim
        name, offset = tie_of(dim) or (None, 0)
        return self.known_sizes[name] + offset if name in self.known_sizes else self.size()

    def value(self, plan: Plan, outer_shape: Shape = ()) -> Any:
        if absent := tuple([path for path in plan.optional if not self.draw(st.booleans())]):
            plan = without(plan, absent)
        known = dict(self.known_sizes)
        for name, sizes in _named_sizes(plan, outer_shape).items():
            if name not in known:
                known[name] = self.size(*sizes)
        example, plan = self._replace(known_sizes=known), as_storable(self.xp, plan, None)
        outer = tuple(map(example.size_of, outer_shape))

        def leaf(kind: LeafKind, elements: _Elements) -> Any:
            shape = outer + tuple(map(example.size_of, kind.shape))
            return _KINDS[kind.tag].make(example, kind, shape, elements)

        leaves = each_leaf(plan, leaf, cached(plan, _elements))
        return build(plan, to_user_values(self.xp, plan, leaves), outer)


def _dense(example: _Example, kind: LeafKind, shape: Sizes, elements: _Elements) -> Any:
    array = _draw_array(example.draw, kind, shape, elements, example.period)
    return kind.backend_within(example.xp).from_host(array, None)


def _sparse(example: _Example, kind: LeafKind, shape: Sizes, elements: _Elements) -> Any:
    if not shape:
        raise ValueError("a sparse array needs at least one dim")
    xp = kind.backend_within(example.xp)
    array = _draw_array(example.draw, kind, shape, elements, example.period)
    stored = array != np.zeros((), array.dtype)
    indices = np.argwhere(stored).astype(xp.index_dtype())
    return xp.sparse(xp.from_host(indices, None), xp.from_host(array[stored], None), shape)


def _places(kind: OneHot) -> LeafKind:
    """Of the 1 in each group."""
    return dense_kind((len(kind.counts),), "int64", *kind.places())


def _one_hot(example: _Example, kind: OneHot, shape: Sizes, elements: _Elements) -> Any:
    groups = kind.choices_in(shape)
    places = _draw_array(example.draw, _places(kind), groups, elements, example.period)
    array = np.zeros(shape, kind.numpy_dtype)
    np.put_along_axis(array, places, 1, -1)
    return example.xp.from_host(array, None)


def _several(make: Callable[[], object], count: int) -> list[object]:
    """After the first few, the values repeat."""
    values = [make() for _ in range(min(count, _DISTINCT_ITEMS))]
    return values + [copy.deepcopy(values[i % _DISTINCT_ITEMS]) for i in range(len(values), count)]


def _sequence(example: _Example, kind: SequenceOf) -> object:
    item, length = kind.nests[0], example.size(*kind.lengths)
    if kind.is_stacked:
        return example.value(item, (length,))
    return tuple(_several(lambda: example.value(item), length))


def _one_of(example: _Example, kind: OneOf) -> object:
    index = example.draw(st.integers(0, len(kind.nests) - 1))
    return index, example.value(kind.nests[index])


def _graph(example: _Example, kind: Graph) -> object:
    count = example.size()
    nodes = example.value(kind.nests[0], (count,))
    if not kind.has_edges or not example.draw(st.booleans()):
        return graph_class()(nodes, None, None)
    rows = (example.size() if count else 0,)
    link = link_spec(count)
    return graph_class()(nodes, example.value(kind.nests[1], rows), example.value(link, rows))


class _Kind(NamedTuple):
    elements: Callable[[Any], _Elements]
    make: Callable[[_Example, Any, Sizes, _Elements], Any]


def _boxed(make_one: Callable[[_Example, Any], object]) -> _Kind:
    def make(example: _Example, kind: LeafKind, shape: Sizes, _: _Elements) -> Array:
        values = _several(lambda: make_one(example, kind), math.prod(shape))
        return boxes_of(values, shape)

    return _Kind(lambda _: _Elements([]), make)


def _elements(plan: Plan) -> list[_Elements]:
    return each_leaf(plan, lambda kind: _KINDS[kind.tag].elements(kind))


# The elements of a leaf, and the arrays that are made of them


def _strings(least: int = 0, greatest: int | None = None, alphabet: str | None = None) -> _Elements:
    """A string that must be long repeats its first letters."""
    drawn = st.text(
        alphabet or _LETTERS, min_size=min(least, _LETTERS_PER_STRING), max_size=greatest
    )
    return _Elements(
        [drawn.map(lambda text: text if len(text) >= least else (text * least)[:least])]
    )


def _elements_of(kind: LeafKind) -> _Elements:
    """Where a leaf has very many ranges, neighbours share a strategy, and its draws are clipped."""
    if kind.dtype == "string":
        return _strings()
    if kind.dtype in COMPLEX_PARTS:
        finite = arrays.from_dtype(kind.numpy_dtype, allow_nan=False, allow_infinity=False)
        return _Elements([finite])
    low, high = np.broadcast_arrays(*kind.bounds)
    pairs = list(zip(low.ravel().tolist(), high.ravel().tolist(), strict=True))
    distinct = sorted(set(pairs))
    step = -(-len(distinct) // _RANGES_PER_LEAF)
    group_of = {pair: position // step for position, pair in enumerate(distinct)}
    strategies = []
    for first in range(0, len(distinct), step):
        lows, highs = zip(*distinct[first : first + step], strict=True)
        strategies.append(_numbers(kind.dtype, min(lows), max(highs)))
    return _Elements(strategies, np.reshape([group_of[pair] for pair in pairs], low.shape))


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


def _draw_array(
    draw: st.DrawFn, kind: LeafKind, shape: tuple[int, ...], elements: _Elements, period: int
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


_KINDS = {
    "numeric": _Kind(_elements_of, _dense),
    "complex": _Kind(_elements_of, _dense),
    "text": _Kind(lambda it: _strings(it.min_length, it.max_length, it.alphabet), _dense),
    "sparse": _Kind(_elements_of, _sparse),
    "one_hot": _Kind(lambda kind: _elements_of(_places(kind)), _one_hot),
    "sequence": _boxed(_sequence),
    "one_of": _boxed(_one_of),
    "graph": _boxed(_graph),
}
