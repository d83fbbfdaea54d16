"""Line a value up with its spec when its containers are looser, as those from JSON are."""

from typing import Any

from specnest._base.errors import Path, Violation, raise_for, within
from specnest._nest.containers import (
    LEAF,
    LIST,
    MAPPING,
    NAMED_TUPLE,
    NONE,
    RECORD,
    TUPLE,
    Form,
    is_tensordict,
    open_container,
)
from specnest._nest.match import match
from specnest._nest.tree import LEAF_NODE, Node
from specnest._plan.plan import Plan

_BY_NAME, _BY_POSITION = (MAPPING, NAMED_TUPLE, RECORD), (LIST, TUPLE, NAMED_TUPLE)


def gather_loosely(plan: Plan, value: object, allow_extra_keys: bool) -> list[Any]:
    """Whatever the value has at each leaf of the spec, lists included.

    Any container with names can stand for another, and so can any with positions.
    """
    leaves: list[Any] = []
    faults: list[Violation] = []
    _visit(plan.tree, value, (), leaves, faults)
    raise_for([fault for fault in faults if not (allow_extra_keys and fault.kind == "extra")])
    return leaves


def _visit(node: Node, value: Any, path: Path, leaves: list[Any], faults: list[Violation]) -> None:
    if node.form.kind == LEAF:
        leaves.append(value)
        return
    children = _children_by_key(node, value)
    if children is None:
        found = match(node, value)[1]
    else:
        keys_alone = Node(Form(MAPPING, dict, node.keys), node.keys, (LEAF_NODE,) * len(node.keys))
        found = match(keys_alone, dict.fromkeys(children, 0))[1]
    faults += within(path, found)
    for key, child in zip(node.keys, node.children, strict=True):
        if children is not None and key in children:
            _visit(child, children[key], (*path, key), leaves, faults)


def _children_by_key(node: Node, value: Any) -> dict[Any, Any] | None:
    """The value's children under the spec's keys, or `None` if it cannot stand for the node."""
    if (opened := open_container(value)) is None:
        return None
    (kind, cls, keys, _), children = opened
    if kind in _BY_NAME and node.form.kind in _BY_NAME:
        # JSON spells an int key as a string.
        numbers = {str(key): key for key in node.keys if type(key) is int and key not in keys}
        spelt = {text: key for text, key in numbers.items() if text not in node.keys}
        found = {spelt.get(key, key): child for key, child in zip(keys, children, strict=True)}
        for key, child in zip(node.keys, node.children, strict=True):
            if child.form.kind == NONE and is_tensordict(cls):  # which leaves out what is None
                found.setdefault(key, None)
        return found
    if kind in _BY_POSITION and node.form.kind in _BY_POSITION and len(keys) == len(node.keys):
        return dict(zip(node.keys, children, strict=True))
    return None
