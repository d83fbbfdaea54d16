"""What the specs of every kind share. Each wraps one `LeafKind`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from specnest._base.bounds import Array, Packed
from specnest._base.dims import Shape
from specnest._base.element_names import Names, Units
from specnest._base.tracing import precomputed, skip_autograph
from specnest._plan.leaf import LeafKind

if TYPE_CHECKING:
    from typing_extensions import Self

AnySpec = TypeVar("AnySpec", bound="BaseSpec")

# The default of each argument of `replace`.
UNCHANGED: Any = ...

# Fields of a kind that its readers set, and no constructor takes.
_FLAGS = ("is_scalar", "is_multi_binary", "is_decoded")


class BaseSpec:
    """The class of every leaf of a nest of specs, whatever its kind.

    Example:
        >>> isinstance(sn.OneHotSpec(3), sn.BaseSpec)
        True
    """

    __slots__ = ("__weakref__", "_key", "_kind", "dtype", "maximum", "minimum", "name", "shape")

    shape: Shape
    dtype: np.dtype[Any]
    minimum: Array | None
    maximum: Array | None
    name: str | None
    _kind: LeafKind
    _key: tuple[Any, ...]  # the kind's, worked out once

    @property
    def element_names(self) -> Names | None:
        """The name of each place in the last dim, if they have names."""
        return self._kind.element_names

    @property
    def units(self) -> Units | None:
        """As they were given: one unit, or one for each place in the last dim."""
        return self._kind.given_units

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseSpec) and self._kind == other._kind

    def __hash__(self) -> int:
        return hash(self._kind)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is immutable; use .replace({name}=...)")

    __delattr__ = __setattr__
    # Without this, `array == spec` would compare element by element.
    __array_ufunc__ = None

    def _arguments(self) -> dict[str, Any]:
        """What the constructor needs to make it again."""
        return {"shape": self.shape, "dtype": self._kind.dtype}

    def _replace(self, **changes: Any) -> Self:
        given = {name: value for name, value in changes.items() if value is not UNCHANGED}
        changed = type(self)(**(self._arguments() | given))
        flags = self._flags()
        if "is_multi_binary" in flags and not changed._kind.is_binary:
            del flags["is_multi_binary"]
        return with_fields(changed, **flags) if flags else changed

    def _flags(self) -> dict[str, Any]:
        return {flag: True for flag in _FLAGS if getattr(self._kind, flag)}

    def __repr__(self) -> str:
        options = self._arguments()
        return self._format_call(options.pop("shape"), options.pop("dtype"), **options)

    def _format_call(self, *arguments: object, **options: object) -> str:
        named = [f"{name}={_show(value)}" for name, value in options.items() if value is not None]
        return f"{type(self).__name__}({', '.join([*map(repr, arguments), *named])})"

    def __reduce__(self) -> tuple[Any, ...]:
        arguments, state = self._arguments(), self._flags()
        # These two are keyword-only, so they travel with the flags.
        state |= {it: arguments.pop(it) for it in ("element_names", "units") if it in arguments}
        return type(self), tuple(arguments.values()), state or None

    def _reduce_by_keywords(self) -> tuple[Any, ...]:
        labels = {"is_scalar": self._kind.is_scalar, "name": self.name}
        return functools.partial(type(self), **self._arguments()), (), labels

    def __setstate__(self, state: bool | dict[str, Any]) -> None:
        labels = state if isinstance(state, dict) else {"is_scalar": state}
        kind = dataclasses.replace(self._kind, **labels)
        _fill(self, kind.with_names(kind.element_names, kind.units))


@precomputed
@skip_autograph
def create(cls: type[AnySpec], make_kind: Callable[..., LeafKind], *arguments: Any) -> AnySpec:
    """A spec of `make_kind(*arguments)`, which no tracer sees being made."""
    return wrap(cls, make_kind(*arguments))


def wrap(cls: type[AnySpec], kind: LeafKind) -> AnySpec:
    return _fill(object.__new__(cls), kind)


def _fill(spec: AnySpec, kind: LeafKind) -> AnySpec:
    put = functools.partial(object.__setattr__, spec)
    put("_kind", kind)
    put("_key", kind.key())
    put("shape", kind.shape)
    put("dtype", kind.numpy_dtype)
    put("name", kind.name)
    put("minimum", _as_given(kind.low, kind.given_shapes[0]))
    put("maximum", _as_given(kind.high, kind.given_shapes[1]))
    return spec


def _as_given(bound: Packed | None, shape: tuple[int, ...] | None) -> Array | None:
    if bound is None or shape is None:
        return None
    return bound.unpack() if bound.shape == shape else np.broadcast_to(bound.unpack(), shape)


def with_fields(spec: AnySpec, **changes: Any) -> AnySpec:
    """The same class of spec, with some fields of its kind changed."""
    return wrap(type(spec), dataclasses.replace(spec._kind, **changes))


def as_scalar(spec: AnySpec) -> AnySpec:
    """The same spec, whose unbatched NumPy results are scalars rather than 0-d arrays."""
    return with_fields(spec, is_scalar=True)


def _show(option: object) -> str:
    if not isinstance(option, np.ndarray):
        return repr(option)
    text = np.array2string(option, separator=", ", threshold=16, formatter={"all": str})
    return " ".join(text.split())
