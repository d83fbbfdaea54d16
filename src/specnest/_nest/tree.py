"""The structure of a nest, apart from its leaves.

Leaves are always listed in layout order: mapping keys sorted, fields and positions as declared.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from specnest._base.errors import Path, at_leaf, locate
from specnest._native import native
from specnest._nest.containers import (
    LEAF,
    MAPPING,
    NONE,
    Form,
    canonical_key,
    open_container,
    rebuild,
    same_type,
)
from specnest._nest.tensordicts import (
    batch_size_for,
    entries,
    is_tensorclass,
    is_tensordict,
    make_tensordict,
)

MAX_DEPTH = 128
MAX_ENTRIES = 1_000_000


class Node(NamedTuple):
    """A container and all below it. loops/nests.h reads the first three fields."""

    form: Form
    keys: tuple[Any, ...]  # in layout order
    children: tuple["Node", ...]
    # 1, 1.0 and True are one key to Python, but a result must have the key that the user wrote.
    spelling: str = ""
    # For an entry of a mapping that a value may lack, the class that marks it so among specs.
    optional: Callable[[Any], object] | None = None


LEAF_NODE = Node(Form(LEAF, None, ()), (), ())


class MayBeAbsent:
    """The base of `OptionalSpec`. Neither a leaf nor a container, it marks its nest's node."""

    __slots__ = ()

    @property
    def nest(self) -> Any:
        raise NotImplementedError


def split(
    nest: Any, leaf_types: tuple[type, ...] = (), convert: Callable[[Any], Any] | None = None
) -> tuple[Node, list[Any]]:
    """The structure and the leaves of a nest. `convert` sees each object before it is opened."""
    walk = _Walk(leaf_types, convert)
    return walk.visit(nest), walk.leaves


class _Walk:
    def __init__(self, leaf_types: tuple[type, ...], convert: Callable[[Any], Any] | None) -> None:
        self.leaf_types, self.convert = leaf_types, convert
        self.leaves: list[Any] = []
        self.path: list[Any] = []
        self.ancestors: list[Any] = []
        self.entries = 0

    def visit(self, given: Any, is_in_mapping: bool = False) -> Node:
        try:
            obj = given if self.convert is None or type(given) is dict else self.convert(given)
            opened = None if isinstance(obj, self.leaf_types) else open_container(obj)
            is_optional = isinstance(obj, MayBeAbsent) and not isinstance(obj, self.leaf_types)
            if is_optional and not is_in_mapping:
                raise TypeError("only an entry of a mapping can be an OptionalSpec")
            if opened is None and not is_optional:
                self.leaves.append(obj)
                return LEAF_NODE
            form, children = opened or (LEAF_NODE.form, ())
            keys, spelling = _sort(form.keys) if form.kind == MAPPING else (form.keys, "")
        except (TypeError, ValueError, NotImplementedError) as error:
            raise at_leaf(tuple(self.path), error) from None
        if is_optional:
            inner = self.visit(obj.nest)
            return Node(inner.form, inner.keys, inner.children, inner.spelling, type(obj))
        self.ancestors.append(given)
        self.entries += len(keys)
        if len(self.ancestors) > MAX_DEPTH or self.entries > MAX_ENTRIES:
            raise _past_limit(self.path, self.ancestors)
        by_key = dict(zip(form.keys, children, strict=True))
        nodes = []
        for key in keys:
            if isinstance(child := by_key[key], self.leaf_types):
                self.leaves.append(child)
                nodes.append(LEAF_NODE)
            else:
                self.path.append(key)
                nodes.append(self.visit(child, form.kind == MAPPING))
                self.path.pop()
        self.ancestors.pop()
        return Node(form, keys, tuple(nodes), spelling)


def _sort(keys: tuple[Any, ...]) -> tuple[tuple[Any, ...], str]:
    for key in keys:
        if type(key) is not str:
            return tuple(sorted(keys, key=canonical_key)), repr([(type(key), key) for key in keys])
    return tuple(sorted(keys)), ""


def _past_limit(path: list[Any], ancestors: list[Any]) -> ValueError:
    for depth, obj in enumerate(ancestors):
        if any(obj is earlier for earlier in ancestors[:depth]):
            return ValueError(f"{locate(tuple(path[:depth]))}: the nest contains itself (a cycle)")
    if len(ancestors) > MAX_DEPTH:
        return ValueError(f"{locate(tuple(path))}: the nest is more than {MAX_DEPTH} levels deep")
    return ValueError(f"{locate(tuple(path))}: the nest has more than {MAX_ENTRIES:,} entries")


def paths_of(node: Node, prefix: Path = ()) -> list[Path]:
    if node.form.kind == LEAF:
        return [prefix]
    paths = []
    for key, child in zip(node.keys, node.children, strict=True):
        paths += paths_of(child, (*prefix, key))
    return paths


def forms_of(node: Node) -> list[Form]:
    """The form of every container."""
    forms = [] if node.form.kind == LEAF else [node.form]
    for child in node.children:
        forms += forms_of(child)
    return forms


def optional_paths(node: Node, prefix: Path = ()) -> list[Path]:
    paths = [] if node.optional is None else [prefix]
    for key, child in zip(node.keys, node.children, strict=True):
        paths += optional_paths(child, (*prefix, key))
    return paths


def without(node: Node, absent: Sequence[Path]) -> Node:
    """The structure less some entries. A record that loses a field becomes a dict."""
    if not absent:
        return node
    keys = tuple([key for key in node.keys if (key,) not in absent])
    children = [
        without(child, [path[1:] for path in absent if path[0] == key])
        for key, child in zip(node.keys, node.children, strict=True)
        if key in keys
    ]
    form = node.form
    if len(keys) < len(node.keys):
        own = tuple([key for key in form.keys if key in keys])
        form = (
            Form(MAPPING, form.cls, own, form.extra)
            if form.kind == MAPPING
            else Form(MAPPING, dict, own)
        )
    return Node(form, keys, tuple(children), node.spelling, node.optional)


def children_of(node: Node, value: Any, extra_keys: bool = False) -> list[Any] | None:
    """A container's children in layout order, or `None` unless it has the node's type and keys."""
    if node.form.kind == MAPPING and _is_plain_tensordict(value):
        by_key = entries(value)
    elif (opened := open_container(value)) is not None and same_type(node.form, opened[0]):
        by_key = dict(zip(opened[0].keys, opened[1], strict=True))
    else:
        return None
    if len(by_key) < len(node.keys) and is_tensordict(type(value)):  # it leaves out what is None
        pairs = zip(node.keys, node.children, strict=True)
        by_key = {key: None for key, child in pairs if child.form.kind == NONE} | by_key
    if len(by_key) != len(node.keys) and not (extra_keys and node.form.kind == MAPPING):
        return None
    try:
        return [by_key[key] for key in node.keys]
    except KeyError:
        return None


def build(
    node: Node,
    leaves: Iterator[Any],
    outer: Sequence[Any] | None,
    like: Any = None,
    of_specs: bool = False,
) -> Any:
    """Put leaves in fresh containers: those of the matching nest `like` if given, else the node's.

    `outer` begins the `batch_size` of each TensorDict; `None` leaves that to `like` and the leaves.
    Among specs, optional entries are marked as such.
    """
    if node.form.kind == LEAF:
        built = next(leaves)
    else:
        models = None if like is None else children_of(node, like)
        children = [
            build(child, leaves, outer, model, of_specs)
            for child, model in zip(node.children, models or [None] * len(node.keys), strict=True)
        ]
        built = build_container(node, children, outer, like)
    return node.optional(built) if of_specs and node.optional is not None else built


def build_container(node: Node, children: list[Any], outer: Sequence[Any] | None, like: Any) -> Any:
    """One container, from its children in layout order."""
    form, built = node.form, dict(zip(node.keys, children, strict=True))
    if _is_plain_tensordict(like):
        return _tensordict_like(like, entries(like), built, outer)
    if like is not None and (opened := open_container(like)) is not None:
        form, old = opened
        if form.kind == MAPPING and is_tensordict(form.cls):
            return _tensordict_like(like, dict(zip(form.keys, old, strict=True)), built, outer)
        if form.keys and is_tensorclass(form.cls):
            size = batch_size_for(like, old, [built[key] for key in form.keys], outer)
            outer = outer if size is None else size
    return rebuild(form, [built[key] for key in form.keys], outer, like)


def _is_plain_tensordict(obj: object) -> bool:
    """Asked first, since the general questions take longer than a TensorDict's own operations."""
    return type(obj).__name__ == "TensorDict" and is_tensordict(type(obj))


def _tensordict_like(
    like: Any, old: dict[Any, Any], built: dict[Any, Any], outer: Sequence[Any] | None
) -> Any:
    new = {key: built[key] for key in old}
    size = batch_size_for(like, old.values(), new.values(), outer)
    # A TensorDict would wrap or convert what is no tensor.
    return new if size is None else make_tensordict(new, size, like)


if native:
    native.know_containers(children_of, build_container)
