"""Nodes, and edges that link them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from specnest._backends import backend_of_array
from specnest._base.dtypes import INTEGERS, LIMITS
from specnest._base.errors import Violation, within
from specnest._base.tracing import skip_autograph
from specnest._plan.base_spec import UNCHANGED, BaseSpec, wrap
from specnest._plan.frozen import as_spec, plan_of
from specnest._plan.leaf import CheckContext, LeafKind, SampleContext
from specnest._plan.plan import Plan
from specnest._specs.boxed import Boxed, MapPart, structure_fault
from specnest._specs.spec import Spec

if TYPE_CHECKING:
    from typing_extensions import Self

_MOST_SAMPLED_NODES, _MOST_SAMPLED_EDGES = 8, 16


class GraphSpec(BaseSpec):
    """A graph `(nodes, edges, edge_links)`. It works only in eager code.

    `nodes` and `edges` have a row for each node and edge. `edge_links` has shape `(edges, 2)`, and
    holds the numbers of the nodes that each edge links. The last two may both be `None`.

    Args:
        nodes: The nest of specs of one node.
        edges: That of one edge. Left out, there are no edges.

    Example:
        >>> roads = sn.GraphSpec(sn.Spec((2,), "float32"), sn.Spec((), "float32", 0, 130))
        >>> graph = sn.sample_spec_nest(roads, seed=0)
        >>> graph.edge_links.shape == (len(graph.edges), 2)
        True
    """

    __slots__ = ()
    _kind: Graph

    @skip_autograph
    def __new__(cls, nodes: object, edges: object = None) -> Self:
        if nodes is None:
            raise TypeError("a GraphSpec needs a spec for its nodes")
        return wrap(cls, Graph.holding([nodes] if edges is None else [nodes, edges]))

    @property
    def nodes(self) -> Any:
        return as_spec(self._kind.nests[0])

    @property
    def edges(self) -> Any:
        return as_spec(self._kind.nests[1]) if self._kind.has_edges else None

    def _arguments(self) -> dict[str, Any]:
        return {"nodes": self.nodes, "edges": self.edges}

    def __repr__(self) -> str:
        return self._format_call(self.nodes, edges=self.edges)

    @skip_autograph
    def replace(self, *, nodes: object = UNCHANGED, edges: object = UNCHANGED) -> Self:
        """A copy with some of the constructor's arguments changed."""
        return self._replace(nodes=nodes, edges=edges)


GraphSpec.__module__ = "specnest"


class GraphInstance(NamedTuple):
    """Stands for Gymnasium's class where that is not installed. Pickles name this module."""

    nodes: Any
    edges: Any
    edge_links: Any


@functools.cache
def graph_class() -> Callable[..., tuple[Any, Any, Any]]:
    try:
        from gymnasium import spaces
    except ImportError:
        return GraphInstance
    return spaces.GraphInstance


@functools.lru_cache(maxsize=256)
def link_spec(nodes: int | None, dtype: str = "int32") -> Plan:
    """The spec of one link in a graph of so many nodes."""
    return plan_of(Spec((2,), dtype, 0, None if nodes is None else max(nodes - 1, 0)))


class Graph(Boxed):
    tag = "graph"
    spec_class = GraphSpec

    @property
    def has_edges(self) -> bool:
        return len(self.nests) > 1

    @staticmethod
    def steps(count: int) -> Sequence[Hashable]:
        return ["nodes", "edges"][:count]

    def count_ranges(self) -> list[tuple[int, int]]:
        if self.nesting > 2:  # each level multiplies the size of a sample
            return [(1, 1), (0, 1)]
        return [(1, _MOST_SAMPLED_NODES), (1, _MOST_SAMPLED_EDGES)]

    def smallest_counts(self) -> list[int]:
        return [0, 0]

    def make(self, context: SampleContext, counts: list[int], seed: int) -> object:
        nodes = self.make_inner(context, 0, (counts[0],), seed)
        if not self.has_edges:
            return graph_class()(nodes, None, None)
        edges = self.make_inner(context, 1, (counts[1],), seed + 1)
        links = context.make_inner(link_spec(counts[0]), (counts[1],), seed + 2)
        return graph_class()(nodes, edges, links)

    def faults_of(self, context: CheckContext, value: Any) -> list[Violation]:
        if not isinstance(value, tuple) or len(value) != 3:
            return structure_fault("a graph (nodes, edges, edge_links)", value)
        nodes, edges, links = value
        node_rows, faults = context.inspect_inner(nodes, self.nests[0], (None,))
        faults = within(("nodes",), faults)
        if edges is None and links is None:
            return faults
        if not self.has_edges:
            name, part = ("edge_links", links) if edges is None else ("edges", edges)
            return faults + within((name,), structure_fault("None, as the spec has no edges", part))
        edge_rows, edge_faults = context.inspect_inner(edges, self.nests[1], (None,))
        link_faults = _link_faults(context, links, node_rows and node_rows[0], edge_rows or (None,))
        return faults + within(("edges",), edge_faults) + within(("edge_links",), link_faults)

    def map_value(self, value: Any, function: MapPart) -> object:
        nodes, edges, links = value
        nodes = function(("nodes",), nodes, self.nests[0], (None,))
        if edges is not None:
            edges = function(("edges",), edges, self.nests[1], (None,))
            links = function(("edge_links",), links, link_spec(None, _link_dtype(links)), (None,))
        return graph_class()(nodes, edges, links)

    def file_fields(self) -> dict[str, Any]:
        return {"kind": self.tag, **{str(step): nest for step, nest in self.inner().items()}}

    def format_limits(self) -> str:
        return "" if self.has_edges else "no edges"

    def contains(self, other: LeafKind) -> bool:
        return isinstance(other, Graph) and self.has_edges >= other.has_edges


def _link_dtype(links: Any) -> str:
    """Links may be of any integer dtype."""
    xp = backend_of_array(links)
    return xp.dtype(links) if xp and xp.dtype(links) in INTEGERS else "int32"


def _link_faults(context: CheckContext, links: Any, nodes: Any, rows: Any) -> list[Violation]:
    """`nodes` is their number, if it is known, and `rows` the outer shape of the edges."""
    dtype = _link_dtype(links)
    count = min(nodes, LIMITS[dtype][1] + 1) if isinstance(nodes, int) else None
    link_rows, faults = context.inspect_inner(links, link_spec(count, dtype), rows)
    if not faults and count == 0 and link_rows and link_rows[0]:
        return [Violation((), "bounds", "the graph has no nodes to link")]
    return [
        fault._replace(detail=f"names no node: {fault.detail}") if fault.kind == "bounds" else fault
        for fault in faults
    ]
