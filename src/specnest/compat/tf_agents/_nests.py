"""The core's nests, with the leaves that `tf.nest` sees: `None` and plain dataclasses too."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from specnest._base.errors import Path, SpecError, at_leaf, locate, raise_for
from specnest._base.tracing import skip_autograph
from specnest._nest import tree
from specnest._nest.containers import open_container
from specnest._nest.match import match


class _Leaf(NamedTuple):
    value: Any


def _mark_leaf(obj: object) -> Any:
    is_container = (
        isinstance(obj, list | tuple | Mapping)
        or hasattr(obj.__class__, "__attrs_attrs__")
        or hasattr(obj.__class__, "__tf_flatten__")
    )
    return obj if is_container else _Leaf(obj)


class Flat(NamedTuple):
    """A nest's structure and its leaves."""

    node: tree.Node
    leaves: list[Any]

    @property
    def paths(self) -> list[Path]:
        return tree.paths_of(self.node)

    @skip_autograph
    def pack(self, leaves: Iterable[Any]) -> Any:
        leaves = list(leaves)
        if len(leaves) != len(self.leaves):
            raise ValueError(f"the nest has {len(self.leaves)} leaves, but {len(leaves)} came")
        return tree.build(self.node, iter(leaves), ())

    def leaves_of(self, other: Any) -> list[Any]:
        """The leaves of another nest, which must have this structure."""
        node, leaves = flatten(other)
        if node != self.node:
            opaque = [object() if open_container(leaf) else leaf for leaf in leaves]
            faults = match(self.node, tree.build(node, iter(opaque), ()))[1]
            # As in tf.nest, the first fault decides between TypeError and ValueError.
            raise_for([f for f in faults if f.kind != "container" or f is faults[0]])
        return leaves

    def each(self, function: Callable[..., Any], *others: list[Any]) -> list[Any]:
        """`function(leaf, ...)` for each leaf. An error keeps its type, and names the leaf."""
        results = []
        try:
            for arguments in zip(self.leaves, *others, strict=True):
                results.append(function(*arguments))
        except SpecError as error:
            raise at_leaf(self.paths[len(results)], error) from None
        except (TypeError, ValueError, NotImplementedError) as error:
            if path := self.paths[len(results)]:
                error.args = (f"{locate(path)}: {error}",)
            raise
        return results


@skip_autograph
def flatten(nest: Any) -> Flat:
    node, leaves = tree.split(nest, (_Leaf,), _mark_leaf)
    return Flat(node, [leaf.value if type(leaf) is _Leaf else leaf for leaf in leaves])


def map_leaves(function: Callable[..., Any], nest: Any, *others: Any) -> Any:
    flat = flatten(nest)
    return flat.pack(flat.each(function, *map(flat.leaves_of, others)))
