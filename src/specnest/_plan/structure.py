"""The structure of a value that comes with no spec. A loop passes the same one again and again."""

from typing import Any

from specnest._base.cache import SharedCache
from specnest._base.errors import raise_for
from specnest._base.tracing import compiling
from specnest._native import array_types, native
from specnest._nest import tree
from specnest._nest.match import match
from specnest._plan.host import build_plainly

# Recent structures, by the class and size of their top container. Each is only a guess, which the
# compiled pass checks against the whole value.
_recent = SharedCache(32)
_GUESSES = 4


def plain_leaves(node: tree.Node, value: object) -> list[Any] | None:
    """The leaves, if the value plainly is built-in containers of arrays with this structure."""
    return native.gather(node, value, array_types) if native and not compiling() else None


def plain_structure(value: Any) -> tuple[tree.Node, list[Any]] | None:
    """The structure and the leaves of a value like one that was remembered."""
    if not native or compiling() or not isinstance(value, dict | list | tuple):
        return None
    for node in _recent.get((type(value), len(value)), ()):
        if (leaves := native.gather(node, value, array_types)) is not None:
            return node, leaves
    return None


def remember(node: tree.Node, value: Any) -> None:
    if plain_leaves(node, value) and isinstance(value, dict | list | tuple):
        key = type(value), len(value)
        _recent.keep(key, (node, *_recent.get(key, ()))[:_GUESSES])


def split_value(value: object) -> tuple[tree.Node, list[Any]]:
    """As `tree.split`, for a result that is built like the value: the node may be another's."""
    if (known := plain_structure(value)) is not None:
        return known
    node, leaves = tree.split(value)
    remember(node, value)
    return node, leaves


def match_value(node: tree.Node, value: object) -> list[Any]:
    """The leaves of a value, which must have this structure."""
    if (leaves := plain_leaves(node, value)) is None:
        leaves, faults = match(node, value)
        raise_for(faults)
    return leaves


def build_value(node: tree.Node, leaves: list[Any], like: object) -> Any:
    """The leaves in fresh containers like those of a value."""
    if native and not compiling():
        return build_plainly(node, leaves, None, like)
    return tree.build(node, iter(leaves), None, like)
