"""Work on each leaf of a nest of data, or of specs."""

from collections.abc import Callable
from typing import Any

from specnest._base.errors import Path, raise_for
from specnest._base.tracing import skip_autograph
from specnest._nest import tree
from specnest._nest.match import left_out, match
from specnest._plan import registry
from specnest._plan.base_spec import BaseSpec
from specnest._plan.frozen import FrozenNest, as_spec
from specnest._plan.structure import arrays_at, build_as, known_structure, remember


@skip_autograph
def map_leaves(function: Callable[..., Any], nest: Any, *others: Any) -> Any:
    """A nest like `nest`, of `function(leaf, *other_leaves)`. Mappings are matched by key.

    Each nest may hold data or specs. A frozen nest or another library's spec is read as by
    `as_spec`.

    Example:
        >>> sn.map_leaves(lambda a, b: a + b, {"x": 1, "y": [2]}, {"y": [20], "x": 10})
        {'x': 11, 'y': [22]}
    """
    if (known := known_structure(nest)) is not None:
        (node, _), firsts = known
    else:
        node, firsts, nest = _split(nest)
        if tree.optional_paths(node):
            return _map_present(function, node, firsts, others)
        remember(node, nest, firsts)
    if not others:
        return build_as(node, list(map(function, firsts)), nest)
    columns = [arrays_at(node, other) or _line_up(node, firsts, other) for other in others]
    return build_as(node, [function(*row) for row in zip(firsts, *columns, strict=True)], nest)


def _map_present(
    function: Callable[..., Any], node: tree.Node, specs: list[Any], others: tuple[Any, ...]
) -> Any:
    """Over specs with optional entries, less those that the first of the other nests lacks."""
    by_path = dict(zip(tree.paths_of(node), specs, strict=True))
    node = tree.without(node, left_out(node, _split(others[0])[2]) if others else [])
    specs = [by_path[path] for path in tree.paths_of(node)]
    columns = [_line_up(node, specs, other) for other in others]
    results = [function(*row) for row in zip(specs, *columns, strict=True)]
    return tree.build(
        node, iter(results), (), of_specs=all(isinstance(it, BaseSpec) for it in results)
    )


def _line_up(node: tree.Node, firsts: list[Any], other: Any) -> list[Any]:
    def is_leaf(position: int, container: object) -> bool:
        """The value of a sequence's spec is a tuple, which is then one leaf."""
        spec = firsts[position]
        return isinstance(spec, BaseSpec) and spec._kind.takes_whole(container)

    other_node, _, plain = _split(other)
    found, faults = match(node, plain, is_leaf=is_leaf)
    optional = tree.optional_paths(other_node)  # which the first nest may lack
    faults = [it for it in faults if not (it.kind == "extra" and it.path in optional)]
    raise_for(faults)
    return found


@skip_autograph
def leaves(nest: Any) -> dict[Path, Any]:
    """A dict from each path, a tuple of keys, to its leaf, in the order of `flatten`.

    Example:
        >>> sn.leaves({"pole": (0.1, 0.2), "cart": 3.0})
        {('cart',): 3.0, ('pole', 0): 0.1, ('pole', 1): 0.2}
    """
    node, found, _ = _split(nest)
    return dict(zip(tree.paths_of(node), found, strict=True))


def _split(nest: Any) -> tuple[tree.Node, list[Any], Any]:
    """The structure, the leaves, and the nest with all its specs made plain."""
    converted = []

    def convert(obj: Any) -> Any:
        if type(obj) is not FrozenNest and registry.library_of(type(obj)) is None:
            return obj
        converted.append(obj)
        return as_spec(obj)

    node, found = tree.split(nest, (BaseSpec,), convert)
    return (
        node,
        found,
        tree.build(node, iter(found), ()) if converted or tree.optional_paths(node) else nest,
    )
