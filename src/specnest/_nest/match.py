"""Line a nest of values up with a structure, by key and never by position in a mapping."""

from collections.abc import Callable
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
)
from specnest._nest.tree import Node, paths_of

# Stands for each leaf that a faulty value does not have.
ABSENT = object()

# Each search for a near key reads all the others, and a message shows only a few.
_SUGGESTIONS_PER_MAPPING = 5


def match(
    node: Node,
    value: Any,
    extra_keys: bool = False,
    is_leaf: Callable[[int, object], bool] | None = None,
) -> tuple[list[Any], list[Violation]]:
    """The leaves of `value` in layout order, and every way in which its structure differs.

    `is_leaf(position, value)` says whether to take it whole, even if it is a container.
    """
    found = _Found([], [], is_leaf)
    _visit(node, value, (), found)
    return found.leaves, [it for it in found.faults if not (extra_keys and it.kind == "extra")]


class _Found(NamedTuple):
    leaves: list[Any]
    faults: list[Violation]
    is_leaf: Callable[[int, object], bool] | None


def _visit(node: Node, value: Any, path: Path, found: _Found) -> None:
    leaves, faults, is_leaf = found
    opened = open_container(value)
    if node.form.kind == LEAF and is_leaf is not None and is_leaf(len(leaves), value):
        opened = None
    if fault := _mismatch(node.form, None if opened is None else opened[0], value, path):
        faults.append(fault)
        leaves.extend([ABSENT] * len(paths_of(node)))
    elif opened is None:
        leaves.append(value)
    else:
        children = dict(zip(opened[0].keys, opened[1], strict=True))
        faults += _key_faults(node, opened[0], children, path)
        for key, child in zip(node.keys, node.children, strict=True):
            if key in children:
                _visit(child, children[key], (*path, key), found)
            else:
                leaves.extend([ABSENT] * len(paths_of(child)))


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


def same_type(a: Form, b: Form) -> bool:
    """Classes go by their name, so that a stand-in from a file matches the user's own class."""
    if a.kind != b.kind or a.kind not in (NAMED_TUPLE, RECORD):
        return a.kind == b.kind
    is_reordered = a.kind == NAMED_TUPLE and a.keys != b.keys and set(a.keys) == set(b.keys)
    return a.cls.__name__ == b.cls.__name__ and not is_reordered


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
