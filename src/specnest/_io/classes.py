"""Choose the class for a name in a file: the user's own, a standard one or a stand-in."""

import collections
import dataclasses
import enum
import types
from collections.abc import Iterable
from typing import Any

from specnest._base.errors import brief
from specnest._io.stand_ins import stand_in_form, stand_in_member
from specnest._nest.containers import (
    LIST,
    MAPPING,
    NAMED_TUPLE,
    RECORD,
    TUPLE,
    Form,
    open_container,
    rebuild,
)
from specnest._nest.tree import Node

PLAIN: dict[int, type] = {MAPPING: dict, LIST: list, TUPLE: tuple}

_STANDARD_MAPPINGS = {
    cls.__name__: cls
    for cls in (collections.OrderedDict, collections.defaultdict, types.MappingProxyType)
}


class Classes:
    def __init__(self, classes: Iterable[type] | type) -> None:
        self._by_name: dict[str, list[type]] = {}
        is_many = isinstance(classes, Iterable) and not isinstance(classes, type | str)
        for cls in classes if is_many else [classes]:  # type: ignore[union-attr]
            if not isinstance(cls, type):
                raise TypeError(f"classes must be a list of classes, got {brief(cls)}")
            self._by_name.setdefault(cls.__name__, []).append(cls)

    def form(self, kind: int, name: str | None, keys: tuple[Any, ...]) -> Form:
        if name is not None and name in self._by_name:
            for cls in self._by_name[name]:
                if form := _own_form(cls, kind, keys):
                    return form
            raise ValueError(f"the given class {name} cannot be made from the fields {brief(keys)}")
        if name is not None and kind not in PLAIN:
            return stand_in_form(kind, name, keys)
        standard = _STANDARD_MAPPINGS.get(name or "") if kind == MAPPING else None
        return Form(kind, standard or PLAIN[kind], keys)

    def member(self, name: str, member: str, value: object = None) -> object:
        """`value` is that of a member which is a number or a string as well."""
        if name not in self._by_name:
            return stand_in_member(name, member) if value is None else value
        for cls in self._by_name[name]:
            if issubclass(cls, enum.Enum) and member in cls.__members__:
                return cls[member]
        raise ValueError(f"the given class {name} has no member {brief(member)}")

    def adopt(self, node: Node) -> Node:
        """The same structure, with the user's classes or stand-ins for those that it names."""
        form = node.form
        if form.kind in (NAMED_TUPLE, RECORD):
            form = self.form(form.kind, form.cls.__name__, form.keys)
        return node._replace(form=form, children=tuple(map(self.adopt, node.children)))


def _own_form(cls: type, kind: int, keys: tuple[Any, ...]) -> Form | None:
    """Make a blank of the class, and see whether it opens to these keys."""
    blanks = [None] * len(keys)
    try:
        if kind != RECORD or dataclasses.is_dataclass(cls) or hasattr(cls, "__attrs_attrs__"):
            blank = rebuild(Form(kind, cls, keys), blanks, ())
        else:
            blank = cls(*blanks)
        opened = open_container(blank)
    except (TypeError, ValueError, AttributeError):
        return None
    if opened is None or opened[0].kind != kind:
        return None
    form = opened[0]
    if kind in (MAPPING, RECORD):
        return form if set(form.keys) == set(keys) else None
    return form if form.keys == keys else None
