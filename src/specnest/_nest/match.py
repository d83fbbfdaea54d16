"""Line a nest of values up with a structure, by key and never by position in a mapping."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from specnest._base.errors import Path, Violation, brief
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
    same_type,
)
from specnest._nest.tree import Node, paths_of

# Stands for each leaf that a faulty value does not have.
ABSENT = object()

# Each search for a near key reads all the others, and a message shows only a few.
_SUGGESTIONS_PER_MAPPING = 5


_BY_NAME, _BY_POSITION = (MAPPING, NAMED_TUPLE, RECORD), (LIST, TUPLE, NAMED_TUPLE)


def match(
    node: Node,
    value: Any,
    extra_keys: bool = False,
    is_leaf: Callable[[int, object], bool] | None = None,
    loosely: bool = False,
) -> tuple[list[Any], list[Violation]]:
    """The leaves of `value` in layout order, and every way in which its structure differs.

    `is_leaf(position, value)` says whether to take it whole, even if it is a container. `loosely`,
    as for values from JSON, any container with names can stand for another, so can any with
    positions, and whatever is at a leaf is taken whole.
    """
    found = _Found([], [], is_leaf, loosely)
    _visit(node, value, (), found)
    return found.leaves, [it for it in found.faults if not (extra_keys and it.kind == "extra")]


class _Found(NamedTuple):
    leaves: list[Any]
    faults: list[Violation]
    is_leaf: Callable[[int, object], bool] | None
    loosely: bool


def _visit(node: Node, value: Any, path: Path, found: _Found) -> None:
    leaves, faults, is_leaf, loosely = found
    is_whole = node.form.kind == LEAF and (
        loosely or (is_leaf is not None and is_leaf(len(leaves), value))
    )
    opened = None if is_whole else open_container(value)
    children = _children_loosely(node, *opened) if loosely and opened is not None else None
    if children is None and (
        fault := _mismatch(node.form, None if opened is None else opened[0], value, path)
    ):
        faults.append(fault)
        leaves.extend([ABSENT] * len(paths_of(node)))
    elif opened is None:
        leaves.append(value)
    else:
        if children is None:
            children = dict(zip(opened[0].keys, opened[1], strict=True))
        faults += _key_faults(node, opened[0], children, path)
        for key, child in zip(node.keys, node.children, strict=True):
            if key in children:
                _visit(child, children[key], (*path, key), found)
            else:
                leaves.extend([ABSENT] * len(paths_of(child)))


def _children_loosely(node: Node, form: Form, children: Sequence[Any]) -> dict[Any, Any] | None:
    """The children under the node's keys, or `None` if their container cannot stand for it."""
    if form.kind in _BY_NAME and node.form.kind in _BY_NAME:
        # JSON spells an int key as a string.
        numbers = {str(key): key for key in node.keys if type(key) is int and key not in form.keys}
        spelt = {text: key for text, key in numbers.items() if text not in node.keys}
        return {spelt.get(key, key): child for key, child in zip(form.keys, children, strict=True)}
    if (
        form.kind in _BY_POSITION
        and node.form.kind in _BY_POSITION
        and len(children) == len(node.keys)
    ):
        return dict(zip(node.keys, children, strict=True))
    return None


def left_out(node: Node, value: Any, of_any: bool = False, path: Path = ()) -> list[Path]:
    """The optional entries that a value lacks or, `of_any`, all the named entries that it lacks."""
    children = (
        value if type(value) is dict and not node.spelling and node.form.kind == MAPPING else None
    )
    if children is None and (opened := open_container(value)) is not None:
        children = _children_loosely(node, *opened)
    if children is None:
        return []
    paths = []
    for key, child in zip(node.keys, node.children, strict=True):
        if key not in children:
            if of_any or child.optional is not None:
                paths.append((*path, key))
        elif child.children:
            paths += left_out(child, children[key], of_any, (*path, key))
    return paths


def _mismatch(expected: Form, actual: Form | None, value: Any, path: Path) -> Violation | None:
    kind = LEAF if actual is None else actual.kind
    if kind != expected.kind:
        both_hold = kind not in (LEAF, NONE) and expected.kind not in (LEAF, NONE)
        fault = "container" if both_hold else "structure"
    elif actual is None:
        return None
    elif kind in (LIST, TUPLE) and len(actual.keys) != len(expected.keys):
        fault = "structure"
    elif kind in (NAMED_TUPLE, RECORD) and not (
        same_type(expected, actual) and set(expected.keys) == set(actual.keys)
    ):
        fault = "container"
    else:
        return None
    wanted = describe_form(expected)
    got = type(value).__name__ if actual is None else describe_form(actual)
    return Violation(path, fault, f"expected {wanted}, got {got}", got, wanted)


def describe_form(form: Form) -> str:
    if form.kind in (LEAF, NONE):
        return "an array" if form.kind == LEAF else "None"
    if form.kind in (LIST, TUPLE):
        return f"a {'list' if form.kind == LIST else 'tuple'} of {len(form.keys)}"
    if form.kind == MAPPING:
        return f"a mapping with keys {brief(form.keys)}"
    return f"{form.cls.__name__} with fields {brief(form.keys)}"


def _key_faults(node: Node, form: Form, children: dict[Any, Any], path: Path) -> list[Violation]:
    missing = [key for key in node.keys if key not in children]
    if not missing and len(children) == len(node.keys):
        return []
    known = dict(zip(node.keys, node.children, strict=True))
    extra = [key for key in children if key not in known]
    if is_tensordict(form.cls):  # it leaves out what is None
        missing = [key for key in missing if known[key].form.kind != NONE]
    faults = []
    for position, key in enumerate(missing):
        detail = "missing"
        if position < _SUGGESTIONS_PER_MAPPING and (near := near_keys(key, extra)):
            detail += f"; the value has {brief(near[0])} instead, did you mean {brief(key)}?"
        faults.append(Violation((*path, key), "missing", detail, expected=key))
    return faults + [Violation((*path, key), "extra", "not in the spec", key) for key in extra]


def near_keys(key: Any, others: list[Any]) -> list[Any]:
    """The one of `others` that looks most like a misspelling of `key`, if any does."""
    if not others:
        return []
    import difflib

    spelt = {str(other).lower()[:100]: other for other in others}
    return [spelt[text] for text in difflib.get_close_matches(str(key).lower()[:100], spelt, 1)]
