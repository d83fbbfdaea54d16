"""Classes that stand in for a user's own, made from a name and fields alone.

`collections.namedtuple` and the methods of a dataclass will not do. They compile their field names,
and a file's text must never become code; and `pickle` finds their classes by import, where a
stand-in has no home. So the few methods that they would write are here.
"""

import dataclasses
import enum
import keyword
import operator
import re
import weakref
from collections.abc import Iterable
from typing import Any, ClassVar

from specnest._base.errors import brief
from specnest._nest.containers import NAMED_TUPLE, RECORD, Form, open_container

# Two loads give one class, since JAX and frozen nests tell containers apart by class.
_made: weakref.WeakValueDictionary[tuple[Any, ...], type] = weakref.WeakValueDictionary()


def stand_in_form(kind: int, name: str, fields: tuple[Any, ...]) -> Form:
    """The form of a named tuple or record with this name and these fields."""
    cls = _made.get((kind, name, fields))
    if cls is None:
        if kind == NAMED_TUPLE:
            cls = _named_tuple(name, fields)
        else:
            cls = (_dataclass if all(map(_is_attribute, fields)) else _pytree)(name, fields)
        cls.__module__ = __name__
        _made[kind, name, fields] = cls
    if kind == RECORD and not dataclasses.is_dataclass(cls):
        return open_container(cls(*fields))[0]  # type: ignore[index]
    return Form(kind, cls, fields)


def stand_in_member(name: str, member: str) -> enum.Enum:
    """A key that equals this member of any enum of this name."""
    cls: Any = _made.get((name, member))
    try:
        if cls is None:
            cls = _made[name, member] = _Member(name, [(member, member)])  # type: ignore[assignment, call-arg]
        return cls[member]
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError):
        raise ValueError(f"{brief(member)} cannot name a member of an enum") from None


def _is_attribute(field: object) -> bool:
    if not isinstance(field, str):
        return False
    return field.isidentifier() and not keyword.iskeyword(field) and not field.startswith("__")


def _named_tuple(name: str, fields: tuple[Any, ...]) -> type:
    for field in fields:
        if not _is_attribute(field) or re.match(r"_(?!\d+$)", field):
            raise ValueError(f"{brief(field)} cannot name a field of a named tuple")
    getters = {field: property(operator.itemgetter(i)) for i, field in enumerate(fields)}
    declared = {"__slots__": (), "_fields": fields, "__match_args__": fields}
    return type(name, (_NamedTuple,), getters | declared)


def _dataclass(name: str, fields: tuple[Any, ...]) -> type:
    base = type(name, (_Record,), {"__fields__": fields})
    return dataclasses.make_dataclass(name, fields, bases=(base,), init=False, repr=False, eq=False)


def _pytree(name: str, fields: tuple[Any, ...]) -> type:
    """Only JAX has records whose fields are no attributes, so only it can open one."""
    try:
        from jax import tree_util
    except ImportError:
        raise ValueError(f"a record with fields {brief(fields)} needs JAX installed") from None
    cls = type(name, (_Record,), {"__fields__": fields})
    tree_util.register_pytree_with_keys(
        cls,
        lambda record: ([(tree_util.DictKey(key), vars(record)[key]) for key in fields], None),
        lambda _, children: cls(*children),
    )
    return cls


def _restore(kind: int, name: str, fields: tuple[Any, ...], children: list[Any]) -> Any:
    return stand_in_form(kind, name, fields).cls(*children)


def _bind(
    cls: type, fields: tuple[Any, ...], args: tuple[object, ...], named: dict[Any, Any]
) -> list[Any]:
    rest = fields[len(args) :]
    if len(args) > len(fields) or named.keys() != set(rest):
        raise TypeError(f"{cls.__name__} takes the fields {brief(fields)}")
    return [*args, *[named[field] for field in rest]]


def _show(obj: object, items: dict[Any, Any]) -> str:
    return f"{type(obj).__name__}({', '.join(f'{key}={item!r}' for key, item in items.items())})"


class _NamedTuple(tuple[Any, ...]):
    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]]
    _field_defaults: ClassVar[dict[str, Any]] = {}

    def __new__(cls, /, *args: object, **named: object) -> "_NamedTuple":
        return super().__new__(cls, _bind(cls, cls._fields, args, named))

    @classmethod
    def _make(cls, children: Iterable[Any]) -> "_NamedTuple":
        return cls(*children)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def _replace(self, /, **changes: object) -> "_NamedTuple":
        return type(self)(**(self._asdict() | changes))

    def __repr__(self) -> str:
        return _show(self, self._asdict())

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (NAMED_TUPLE, type(self).__name__, self._fields, list(self))


class _Record:
    __fields__: tuple[Any, ...]

    def __init__(self, /, *args: object, **named: object) -> None:
        children = _bind(type(self), self.__fields__, args, named)
        vars(self).update(zip(self.__fields__, children, strict=True))

    def __eq__(self, other: object) -> bool:
        opened = open_container(other) if type(other).__name__ == type(self).__name__ else None
        if opened is None or opened[0].kind != RECORD:
            return NotImplemented
        return vars(self) == dict(zip(opened[0].keys, opened[1], strict=True))

    def __repr__(self) -> str:
        return _show(self, vars(self))

    def __reduce__(self) -> tuple[Any, ...]:
        children = [vars(self)[field] for field in self.__fields__]
        return _restore, (RECORD, type(self).__name__, self.__fields__, children)


class _Member(enum.Enum):
    def __eq__(self, other: object) -> bool:
        same_class = type(other).__name__ == type(self).__name__
        return same_class and isinstance(other, enum.Enum) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self._name_)  # as every enum does

    def __repr__(self) -> str:
        return f"<{self}>"

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return stand_in_member, (type(self).__name__, self.name)
