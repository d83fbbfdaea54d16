"""The structure of a value that comes with no spec. A loop passes the same one again and again."""

from typing import Any, NamedTuple

from specnest._backends import backend_of_array_or_scalar
from specnest._base.cache import SharedCache
from specnest._base.tracing import current_loops
from specnest._native import NO_LOOPS, array_types
from specnest._nest import tree
from specnest._nest.containers import TUPLE

# Recent structures, by the class and size of their top container. Each is only a guess, which the
# walker checks against the whole value.
_recent = SharedCache(32)
_GUESSES = 4


class Structure(NamedTuple):
    node: tree.Node
    tuple_lengths: list[int]  # of its plain tuples with several items, which `where` is wary of


def arrays_at(node: tree.Node, value: object) -> list[Any] | None:
    """The leaves, if the value has this structure and all are arrays or scalars of known types."""
    leaves: list[Any] | None = current_loops().gather(node, value, array_types)
    return leaves


def known_structure(value: Any) -> tuple[Structure, list[Any]] | None:
    """The structure and the leaves of a value like one that was remembered."""
    if (loops := current_loops()) is not NO_LOOPS:
        for guess in _recent.get(_key(value), ()):
            if (leaves := loops.gather(guess.node, value, array_types)) is not None:
                return guess, leaves
    return None


def remember(node: tree.Node, value: Any, leaves: list[Any]) -> Structure:
    lengths = [len(form.keys) for form in tree.forms_of(node) if form.kind == TUPLE]
    structure = Structure(node, [length for length in lengths if length > 1])
    if all(map(backend_of_array_or_scalar, leaves)) and arrays_at(node, value):
        _recent.keep(_key(value), (structure, *_recent.get(_key(value), ()))[:_GUESSES])
    return structure


def _key(value: Any) -> tuple[type, int]:
    return type(value), len(value) if isinstance(value, (dict, list, tuple)) else 0


def build_as(node: tree.Node, leaves: list[Any], like: object) -> Any:
    """The leaves in fresh containers like those of a value that has this structure."""
    built = current_loops().build(node, leaves, None, like)
    return tree.build(node, iter(leaves), None, like) if built is NotImplemented else built
