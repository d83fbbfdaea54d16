"""The plan of a part of a nest, as in `frozen["obs"]`."""

from collections.abc import Hashable

from specnest._base.errors import Path, brief, locate
from specnest._base.tracing import compiling
from specnest._nest import tree
from specnest._nest.containers import LIST, NAMED_TUPLE, TUPLE
from specnest._plan.plan import Plan, fill, with_specs


def part_of(plan: Plan, key: Hashable) -> tuple[Plan, slice]:
    """The plan of the child under a key, or under a path of keys, and which leaves are its own."""
    # A cache must not keep specs alive, since plans that differ only in them share it.
    if not compiling() and (found := plan.cache.get((part_of, key))) is not None:
        return with_specs(found[0], plan.specs[found[1]]), found[1]
    node, first = plan.tree, 0
    is_path = isinstance(key, tuple) and key not in node.keys
    path: Path = key if isinstance(key, tuple) and is_path else (key,)
    for depth in range(len(path)):
        position = _position_in(node, path[:depth], path[depth])
        first += sum([len(tree.paths_of(child)) for child in node.children[:position]])
        node = node.children[position]
    leaves = slice(first, first + len(tree.paths_of(node)))
    node = tree.Node(node.form, node.keys, node.children, node.spelling)  # no longer optional
    part = fill(object.__new__(Plan), node, plan.specs[leaves], plan.backend)
    if not compiling():
        plan.cache.keep((part_of, key), (with_specs(part, ()), leaves))
    return part, leaves


def _position_in(node: tree.Node, path: Path, key: Hashable) -> int:
    is_sequence = node.form.kind in (LIST, TUPLE, NAMED_TUPLE)
    if is_sequence and isinstance(key, int) and -len(node.keys) <= key < len(node.keys):
        return key % len(node.keys)
    if key in node.keys:
        return node.keys.index(key)
    raise KeyError(f"{locate((*path, key))}: the spec has no such part, only {brief(node.keys)}")
