"""The table of foreign specs: those of other libraries, and the classes that users register."""

import contextvars
import functools
import importlib
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

from specnest._base.cache import forget_shared
from specnest._base.errors import brief
from specnest._base.tracing import precomputed, skip_autograph
from specnest._plan.base_spec import BaseSpec

Foreign = TypeVar("Foreign")

# A library is known by its package and the name of its base class, so nothing is imported to look
# for it. Its file in `interop` has READERS, which maps the names of its classes to a `Reader`.
_LIBRARIES = {
    ("dm_env", "Array"): "dm_env",
    ("gym", "Space"): "gymnasium",
    ("gymnasium", "Space"): "gymnasium",
    ("gymnax", "Space"): "gymnax",
    ("jax", "ShapeDtypeStruct"): "jax",
    ("jumanji", "Spec"): "jumanji",
    ("specnest", "ArraySpec"): "tf_agents",
    ("tensorflow", "TypeSpec"): "tensorflow",
    ("tf_agents", "ArraySpec"): "tf_agents",
    ("torchrl", "TensorSpec"): "torchrl",
}

# Also what ends the fingerprint of a spec that contains itself.
_MOST_PARTS_IN_A_FINGERPRINT = 10_000
_LONGEST_QUOTED_ERROR = 200
_CONVERTER = "the converter for"


class Reader(NamedTuple):
    """How to read one class of foreign specs."""

    # Gives a spec, or a container whose children may still be foreign.
    convert: Callable[[Any], object]
    # The framework that such a spec implies.
    backend: str | None = None
    # Gives all that `convert` looks at: a hashable copy of the object's own part, and its foreign
    # children. Without it, the object is read again on every call.
    content: Callable[[Any], tuple[Hashable, Iterable[object]]] | None = None

    def read(self, obj: object) -> object:
        if _is_reading.get():
            return self.convert(obj)
        # Only the outermost reader reports, or the message would name each of a hundred levels.
        outermost = _is_reading.set(True)
        try:
            return self.convert(obj)
        except RecursionError:
            raise ValueError(f"the {type(obj).__name__} nests without end") from None
        finally:
            _is_reading.reset(outermost)

    def fingerprint(self, obj: object) -> Hashable | None:
        """Equal only for objects that read the same. `None` if there is no cheap way to tell."""
        contents: list[tuple[type, Hashable]] = []
        parts = [obj]
        for part in parts:
            reader = library_of(type(part))
            if not reader or not reader.content or len(parts) > _MOST_PARTS_IN_A_FINGERPRINT:
                return None
            try:
                content, children = reader.content(part)
            except (AttributeError, TypeError):  # not as its library makes it, so leave it to read
                return None
            contents.append((type(part), content))
            parts += children
        return tuple(contents)


_registered: dict[type, Reader] = {}
# By the id of a class, so that it can be freed. A WeakKeyDictionary is too slow for fingerprints.
_found: dict[int, Reader | None] = {}
_UNSEEN = Reader(repr)
_is_reading = contextvars.ContextVar("is_reading", default=False)


@precomputed
def library_of(cls: type) -> Reader | None:
    """The reader for objects of this class, if they are foreign specs."""
    if (reader := _found.get(id(cls), _UNSEEN)) is _UNSEEN:
        reader = _found[id(cls)] = _find_reader(cls)
        weakref.finalize(cls, _found.pop, id(cls), None)
    return reader


def _find_reader(cls: type) -> Reader | None:
    # The package counts as well as the name: a user's space may be called Box and be none.
    names = [(base.__module__.partition(".")[0], base.__name__) for base in cls.__mro__]
    files = {name[0]: _LIBRARIES[name] for name in names if name in _LIBRARIES}
    for base, (package, name) in zip(cls.__mro__, names, strict=True):
        if base in _registered:
            return _registered[base]
        if package in files:
            readers = importlib.import_module(f"specnest.interop.{files[package]}").READERS
            if name in readers:
                return readers[name]
    return None


@skip_autograph
def register_spec_type(cls: type[Foreign], read: Callable[[Foreign], object]) -> None:
    """Teach every function to take objects of `cls`, and of its subclasses, as specs.

    The most specific class wins, and registering a class again replaces its converter.

    Args:
        cls: Your own class, or another library's.
        read: Given such an object, returns a spec, or a container of specs and foreign objects.

    Example:
        >>> class Die:
        ...     sides = 6
        >>> sn.register_spec_type(Die, lambda die: sn.Spec((), "int32", 1, die.sides))
        >>> sn.as_spec({"roll": Die()})
        {'roll': Spec((), 'int32', minimum=1, maximum=6)}
    """
    if not issubclass(type(cls), type):
        raise TypeError(f"cls must be a class, got {brief(cls)}")
    if cls.__module__ in ("builtins", "specnest") or issubclass(cls, BaseSpec):
        raise TypeError(f"{cls.__name__} is part of Python or a spec, so it cannot be registered")
    if not callable(read):
        raise TypeError(f"read must be a function, got {brief(read)}")
    _registered[cls] = Reader(functools.partial(_convert_with, read))
    _found.clear()
    forget_shared()


def _convert_with(read: Callable[[Any], object], obj: object) -> object:
    converter = f"{_CONVERTER} {type(obj).__name__}"
    try:
        converted = read(obj)
    except RecursionError:
        raise
    except Exception as error:
        if _CONVERTER in str(error):  # one that it called in turn, which is named already
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        cause = " ".join(str(error)[:_LONGEST_QUOTED_ERROR].split())
        raise kind(f"{converter} raised {type(error).__name__}: {cause}") from error
    if converted is None:  # it would pass for an empty nest
        raise TypeError(f"{converter} returned None, not a spec or a container")
    return converted
