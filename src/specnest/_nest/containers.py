"""Take one container apart, and put one together."""

import dataclasses
import enum
import sys
from collections import OrderedDict, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from specnest._base.errors import brief
from specnest._base.tracing import compiling, precomputed
from specnest._nest import groups, tensordicts
from specnest._nest.tensordicts import is_tensordict as is_tensordict

# Containers of one kind can stand for each other. loops/nests.h has the same numbers.
LEAF, NONE, MAPPING, LIST, TUPLE, NAMED_TUPLE, RECORD = range(7)

TENSORCLASS = "tensorclass"

_PLAINLY_LEAVES = (np.ndarray, int, float, complex, str, bytes)


class Form(NamedTuple):
    """A container without its children."""

    kind: int
    cls: Any
    keys: tuple[Any, ...]  # in the container's own order
    extra: Any = None  # a defaultdict's factory, a JAX tree definition, or TENSORCLASS


def open_container(obj: Any) -> tuple[Form, Sequence[Any]] | None:
    """The form and children of a container, or `None` for anything else."""
    if obj is None:
        return Form(NONE, None, ()), ()
    if isinstance(obj, _PLAINLY_LEAVES):
        return None
    # tf.Module wraps dicts and tuples in proxies, which only `__class__` sees through.
    cls = type(obj) if compiling() else obj.__class__
    if cls is dict:
        return Form(MAPPING, cls, tuple(obj)), list(obj.values())
    if isinstance(obj, tuple) and hasattr(cls, "_fields"):
        return Form(NAMED_TUPLE, cls, tuple(cls._fields)), tuple(obj)
    if isinstance(obj, list | tuple):
        return Form(LIST if isinstance(obj, list) else TUPLE, cls, tuple(range(len(obj)))), obj
    if _is_of_storage_library(cls):
        members = groups.members_of(obj)  # None for their arrays
        if members is None:
            return None
        return Form(MAPPING, dict, tuple(members)), list(members.values())
    if tensordicts.is_wrapper(cls):
        return None
    if isinstance(obj, Mapping):
        if is_tensordict(cls):
            entries = tensordicts.entries(obj)
            return Form(MAPPING, cls, tuple(entries)), list(entries.values())
        keys = tuple(obj.keys())
        factory = obj.default_factory if isinstance(obj, defaultdict) else None
        return Form(MAPPING, cls, keys, factory), [obj[key] for key in keys]
    return _open_pytree(obj) or _open_record(obj, cls)


def _open_record(obj: Any, cls: Any) -> tuple[Form, Sequence[Any]] | None:
    if dataclasses.is_dataclass(cls):
        names = tuple(field.name for field in dataclasses.fields(obj))
    elif hasattr(cls, "__attrs_attrs__"):
        names = tuple(field.name for field in cls.__attrs_attrs__)
    else:
        return None
    if tensordicts.is_tensorclass(cls):
        return Form(RECORD, cls, names, TENSORCLASS), [
            tensordicts.entry(obj, name) for name in names
        ]
    return Form(RECORD, cls, names), [getattr(obj, name) for name in names]


def _open_pytree(obj: Any) -> tuple[Form, Sequence[Any]] | None:
    trees = sys.modules.get("jax.tree_util")
    if trees is None or type(obj).__module__.startswith(("jax.experimental.sparse", "torch")):
        return None
    if not (_is_pytree_class(type(obj)) if compiling() else _is_pytree(obj)):
        return None
    visited: list[Any] = []

    def is_child(node: Any) -> bool:
        visited.append(node)
        return len(visited) > 1

    pairs, definition = trees.tree_flatten_with_path(obj, is_leaf=is_child)
    keys = tuple(
        next((getattr(entry, a) for a in ("name", "key", "idx") if hasattr(entry, a)), position)
        for position, ((entry,), _) in enumerate(pairs)
    )
    return Form(RECORD, type(obj), keys, definition), [child for _, child in pairs]


@precomputed
def _is_of_storage_library(cls: type) -> bool:
    return groups.is_of_storage_library(cls)


def _is_pytree(obj: Any) -> bool:
    """Whether JAX is loaded, and takes this for a container."""
    all_leaves = getattr(sys.modules.get("jax.tree_util"), "all_leaves", None)
    return all_leaves is not None and not all_leaves([obj])


@precomputed
def _is_pytree_class(cls: type) -> bool:
    """As `_is_pytree`, for where there is only a class. Before 0.10 JAX cannot say."""
    is_tree_node = getattr(sys.modules.get("jax.tree_util"), "is_tree_node", None)
    return is_tree_node is not None and bool(is_tree_node(cls))


def rebuild(form: Form, children: list[Any], outer: Sequence[Any] | None, like: Any = None) -> Any:
    """A fresh container of this form. `children` are in the order of `form.keys`.

    `outer` is the `batch_size` of a TensorDict. It takes what is not given from `like`.
    """
    kind, cls, keys, extra = form
    if kind == NONE:
        return None
    if kind in (LIST, TUPLE):
        return cls(children)
    if kind == NAMED_TUPLE:
        return cls._make(children)
    if kind == RECORD and extra is not None and not isinstance(extra, str):
        return extra.unflatten(children)
    items = dict(zip(keys, children, strict=True))
    if kind == RECORD and tensordicts.is_tensorclass(cls):
        return tensordicts.make_tensorclass(cls, items, outer, like)
    if kind == RECORD:
        # Skips __init__, whose checks and converters were written for other contents.
        record = object.__new__(cls)
        for name, child in items.items():
            object.__setattr__(record, name, child)
        return record
    if cls is dict:
        return items
    if cls is OrderedDict:  # PyTorch 2.14 can trace a call of this class only by its name
        return OrderedDict(items)
    if is_tensordict(cls):
        return tensordicts.make_tensordict(items, outer, like)
    if issubclass(cls, defaultdict):
        return cls(extra, items)
    try:
        return cls(items)
    except TypeError:
        return cls(**items)


def same_type(a: Form, b: Form) -> bool:
    """Classes go by their name, so that a stand-in from a file matches the user's own class."""
    if a.kind != b.kind or a.kind not in (NAMED_TUPLE, RECORD):
        return a.kind == b.kind
    is_reordered = a.kind == NAMED_TUPLE and a.keys != b.keys and set(a.keys) == set(b.keys)
    return a.cls.__name__ == b.cls.__name__ and not is_reordered


def canonical_key(key: Any) -> tuple[str, Any]:
    """A tag and a plain value: equal for equal keys, sortable, and the same in every process."""
    if isinstance(key, str):
        return "s", key if type(key) is str else str.__str__(key)
    if isinstance(key, int | np.integer | np.bool_):
        return "i", int(key)
    if isinstance(key, float | np.floating) and key == key:
        return ("i", int(key)) if float(key).is_integer() else ("f", float(key))
    if isinstance(key, tuple):
        return "t", tuple(canonical_key(part) for part in key)
    if isinstance(key, bytes):
        return "b", bytes(key)
    if isinstance(key, enum.Enum):
        return "e", f"{type(key).__name__}.{key.name}"
    if key is None:
        return "n", 0
    raise TypeError(
        f"key {brief(key)} has no stable order; "
        "use strings, numbers, bytes, enums, None or tuples of those"
    )
