"""A Hypothesis strategy for the values of any nest of specs."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from specnest._backends import NUMPY_BACKEND, Backend
from specnest._core.bounds import Array
from specnest._core.dims import (
    Shape,
    SizeRange,
    SpecDim,
    narrow_ranges,
    parse_shape,
    parse_size,
    tie_of,
)
from specnest._core.freezing import freeze
from specnest._core.frozen import FrozenNest, build, cached, each_leaf, named_ranges
from specnest._core.record import Record
from specnest._core.spec import dense_record
from specnest._core.tracing import skip_autograph
from specnest._kinds.boxed import boxes_of
from specnest._kinds.graph import Graph, graph_class, link_spec
from specnest._kinds.one_hot import OneHot
from specnest._kinds.one_of import OneOf
from specnest._kinds.sequence import SequenceOf
from specnest._ops.support.arguments import (
    choose_backend,
    deliver,
    lay_out,
    least_sizes,
    parse_sizes,
)
from specnest.interop._strategies import Elements, draw_array, elements_of, strings

__all__ = ["from_spec"]

Sizes = tuple[int, ...]

# An example can afford only so many draws. An array of n elements takes about sqrt(n).
_DRAWS_PER_NEST = 48
_DISTINCT_ITEMS = 8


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
        max_size: How far to go beyond the least size of a dim, a sequence or a graph. The least is
            0, unless the spec has a range.
        backend: Whose arrays to give. Left out, it follows the specs, and else is NumPy.

    Example:
        >>> from hypothesis import find
        >>> from specnest.interop.hypothesis import from_spec
        >>> find(from_spec({"x": sn.Spec(("T",), "int8", 3, 9)}), lambda value: value["x"].size)
        {'x': array([3], dtype=int8)}
    """
    nest = freeze(spec)
    xp = choose_backend(nest, backend, None) or NUMPY_BACKEND
    outer_shape = parse_shape(() if outer_dims is None else outer_dims, "outer_dims")
    fixed, spread = dict(parse_sizes(sizes)), parse_size(max_size, "max_size")
    ranges = 0
    for part in _nests_in(nest):
        lay_out(part, tuple((least_sizes(part) | fixed).items()))  # refuses a size out of range
        ranges += sum(len(it.strategies) for it in cached(xp.as_storable(part, None), _elements))
    period = max(3, _DRAWS_PER_NEST // max(1, ranges)) ** 2

    @st.composite
    def nests(draw: st.DrawFn) -> Any:
        return _Example(draw, xp, spread, period, fixed).value(nest, outer_shape)

    return nests()


def _nests_in(nest: FrozenNest) -> Iterator[FrozenNest]:
    """The nest itself, and those inside its leaves."""
    yield nest
    for record in nest._records:
        for inner in record.inner().values():
            yield from _nests_in(inner)


def _named_sizes(nest: FrozenNest, outer_shape: Shape) -> dict[str, SizeRange]:
    """The range of each name in the nest. Its size also holds for the nests inside the leaves."""
    ranges = dict(named_ranges(nest))
    narrow_ranges(ranges, outer_shape)
    for part in _nests_in(nest):
        for shape in part._shapes:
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

    def value(self, nest: FrozenNest, outer_shape: Shape = ()) -> Any:
        known = dict(self.known_sizes)
        for name, sizes in _named_sizes(nest, outer_shape).items():
            if name not in known:
                known[name] = self.size(*sizes)
        example, nest = self._replace(known_sizes=known), self.xp.as_storable(nest, None)
        outer = tuple(map(example.size_of, outer_shape))

        def leaf(record: Record, elements: Elements) -> Any:
            shape = outer + tuple(map(example.size_of, record.shape))
            return _KINDS[record.kind].make(example, record, shape, elements)

        leaves = each_leaf(nest, leaf, cached(nest, _elements))
        return build(nest, deliver(self.xp, nest, leaves), outer)


def _dense(example: _Example, record: Record, shape: Sizes, elements: Elements) -> Any:
    array = draw_array(example.draw, record, shape, elements, example.period)
    return record.backend_within(example.xp).from_host(array, None)


def _sparse(example: _Example, record: Record, shape: Sizes, elements: Elements) -> Any:
    if not shape:
        raise ValueError("a sparse array needs at least one dim")
    xp = record.backend_within(example.xp)
    array = draw_array(example.draw, record, shape, elements, example.period)
    stored = array != np.zeros((), array.dtype)
    indices = np.argwhere(stored).astype(xp.index_dtype())
    return xp.sparse(xp.from_host(indices, None), xp.from_host(array[stored], None), shape)


def _places(record: OneHot) -> Record:
    """Of the 1 in each group."""
    return dense_record((len(record.counts),), "int64", *record.places())


def _one_hot(example: _Example, record: OneHot, shape: Sizes, elements: Elements) -> Any:
    groups = record.choices_in(shape)
    places = draw_array(example.draw, _places(record), groups, elements, example.period)
    array = np.zeros(shape, record.numpy_dtype)
    np.put_along_axis(array, places, 1, -1)
    return example.xp.from_host(array, None)


def _several(make: Callable[[], object], count: int) -> list[object]:
    """After the first few, the values repeat."""
    values = [make() for _ in range(min(count, _DISTINCT_ITEMS))]
    return values + [copy.deepcopy(values[i % _DISTINCT_ITEMS]) for i in range(len(values), count)]


def _sequence(example: _Example, record: SequenceOf) -> object:
    item, length = record.nests[0], example.size(*record.lengths)
    if record.is_stacked:
        return example.value(item, (length,))
    return tuple(_several(lambda: example.value(item), length))


def _one_of(example: _Example, record: OneOf) -> object:
    index = example.draw(st.integers(0, len(record.nests) - 1))
    return index, example.value(record.nests[index])


def _graph(example: _Example, record: Graph) -> object:
    count = example.size()
    nodes = example.value(record.nests[0], (count,))
    if not record.has_edges or not example.draw(st.booleans()):
        return graph_class()(nodes, None, None)
    rows = (example.size() if count else 0,)
    link = link_spec(count)
    return graph_class()(nodes, example.value(record.nests[1], rows), example.value(link, rows))


class _Kind(NamedTuple):
    elements: Callable[[Any], Elements]
    make: Callable[[_Example, Any, Sizes, Elements], Any]


def _boxed(make_one: Callable[[_Example, Any], object]) -> _Kind:
    def make(example: _Example, record: Record, shape: Sizes, _: Elements) -> Array:
        values = _several(lambda: make_one(example, record), math.prod(shape))
        return boxes_of(values, shape)

    return _Kind(lambda _: Elements([]), make)


_KINDS = {
    "numeric": _Kind(elements_of, _dense),
    "complex": _Kind(elements_of, _dense),
    "text": _Kind(lambda it: strings(it.min_length, it.max_length, it.alphabet), _dense),
    "sparse": _Kind(elements_of, _sparse),
    "one_hot": _Kind(lambda record: elements_of(_places(record)), _one_hot),
    "sequence": _boxed(_sequence),
    "one_of": _boxed(_one_of),
    "graph": _boxed(_graph),
}


def _elements(nest: FrozenNest) -> list[Elements]:
    return each_leaf(nest, lambda record: _KINDS[record.kind].elements(record))
