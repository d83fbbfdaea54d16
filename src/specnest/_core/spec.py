"""The leaves of a nest of specs, as users see them. Each wraps one record."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from specnest._core import bounds
from specnest._core.bounds import OPEN, Array, Packed
from specnest._core.compiled import with_default_floats
from specnest._core.dims import Shape, ShapeLike, parse_shape, pinned_shape
from specnest._core.dtypes import parse_dtype
from specnest._core.errors import brief
from specnest._core.record import KIND_OF_DTYPE, Record
from specnest._core.tracing import pinned, precomputed, skip_autograph

if TYPE_CHECKING:
    from typing_extensions import Self

AnySpec = TypeVar("AnySpec", bound="BaseSpec")

# The default of each argument of `replace`.
UNCHANGED: Any = ...


class BaseSpec:
    """What the specs of every kind share."""

    __slots__ = ("__weakref__", "_key", "_record", "dtype", "maximum", "minimum", "name", "shape")

    shape: Shape
    dtype: np.dtype[Any]
    minimum: Array | None
    maximum: Array | None
    name: str | None
    _record: Record
    _key: tuple[Any, ...]  # the record's, worked out once

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseSpec) and self._record == other._record

    def __hash__(self) -> int:
        return hash(self._record)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is immutable; use .replace({name}=...)")

    __delattr__ = __setattr__
    # Without this, `array == spec` would compare element by element.
    __array_ufunc__ = None

    def _arguments(self) -> dict[str, Any]:
        """What the constructor needs to make it again."""
        return {"shape": self.shape, "dtype": self._record.dtype}

    def _replace(self, **changes: Any) -> Self:
        given = {name: value for name, value in changes.items() if value is not UNCHANGED}
        changed = type(self)(**(self._arguments() | given))
        return as_scalar(changed) if self._record.is_scalar else changed

    def __repr__(self) -> str:
        options = self._arguments()
        return self._spell_call(options.pop("shape"), options.pop("dtype"), **options)

    def _spell_call(self, *arguments: object, **options: object) -> str:
        named = [f"{name}={_show(value)}" for name, value in options.items() if value is not None]
        return f"{type(self).__name__}({', '.join([*map(repr, arguments), *named])})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self._arguments().values()), self._record.is_scalar or None

    def _reduce_by_keywords(self) -> tuple[Any, ...]:
        labels = {"is_scalar": self._record.is_scalar, "name": self.name}
        return functools.partial(type(self), **self._arguments()), (), labels

    def __setstate__(self, state: bool | dict[str, Any]) -> None:
        labels = state if isinstance(state, dict) else {"is_scalar": state}
        _fill(self, dataclasses.replace(self._record, **labels))


class Spec(BaseSpec):
    """What an array will be: its shape, dtype and inclusive bounds. Immutable and hashable.

    Args:
        shape: Each dim is an int, `None` (any size) or a name (one size wherever it recurs).
        dtype: In any framework's spelling, or `"string"`.
        minimum: A number or an array that broadcasts to `shape`. May be infinite or absent.
        maximum: Likewise.
        name: A label, ignored by `==`.

    Example:
        >>> sn.Spec((2,), np.float32, minimum=0, maximum=[1, 2])
        Spec((2,), 'float32', minimum=0.0, maximum=[1.0, 2.0])
    """

    __slots__ = ()

    @skip_autograph
    def __new__(
        cls,
        shape: ShapeLike,
        dtype: object,
        minimum: object = None,
        maximum: object = None,
        name: str | None = None,
    ) -> Self:
        minimum, maximum = pinned((minimum, maximum))
        return create(cls, dense_record, pinned_shape(shape), dtype, minimum, maximum, name)

    def _arguments(self) -> dict[str, Any]:
        options = {"minimum": self.minimum, "maximum": self.maximum, "name": self.name}
        return super()._arguments() | options

    @skip_autograph
    def replace(
        self,
        *,
        shape: ShapeLike = UNCHANGED,
        dtype: object = UNCHANGED,
        minimum: object = UNCHANGED,
        maximum: object = UNCHANGED,
        name: str | None = UNCHANGED,
    ) -> Self:
        """A copy with some of the constructor's arguments changed.

        Example:
            >>> sn.Spec((2,), "int32", 0, 5).replace(maximum=9)
            Spec((2,), 'int32', minimum=0, maximum=9)
        """
        return self._replace(shape=shape, dtype=dtype, minimum=minimum, maximum=maximum, name=name)


@precomputed
@skip_autograph
def create(cls: type[AnySpec], make_record: Callable[..., Record], *arguments: Any) -> AnySpec:
    """A spec of `make_record(*arguments)`, which no tracer sees being made."""
    return wrap(cls, make_record(*arguments))


def wrap(cls: type[AnySpec], record: Record) -> AnySpec:
    return _fill(object.__new__(cls), record)


def _fill(spec: AnySpec, record: Record) -> AnySpec:
    put = functools.partial(object.__setattr__, spec)
    put("_record", record)
    put("_key", record.key())
    put("shape", record.shape)
    put("dtype", record.numpy_dtype)
    put("name", record.name)
    put("minimum", _as_given(record.low, record.given_shapes[0]))
    put("maximum", _as_given(record.high, record.given_shapes[1]))
    return spec


def _as_given(bound: Packed | None, shape: tuple[int, ...] | None) -> Array | None:
    if bound is None or shape is None:
        return None
    return bound.unpack() if bound.shape == shape else np.broadcast_to(bound.unpack(), shape)


def dense_record(
    shape: Any, dtype: Any, minimum: Any = None, maximum: Any = None, name: Any = None
) -> Record:
    """The record of a `Spec` with these arguments."""
    shape, dtype = parse_shape(shape), parse_dtype(dtype)
    if name is not None and not isinstance(name, str):
        raise TypeError(f"name must be a string, got {brief(name)}")
    low, low_shape = _read_bound(minimum, shape, dtype, True)
    high, high_shape = _read_bound(maximum, shape, dtype, False)
    if low and high and minimum is not None and maximum is not None:
        bounds.require_ordered(low.unpack(), high.unpack())
    kind = KIND_OF_DTYPE[dtype]
    return kind(shape, dtype, low, high, (low_shape, high_shape), name and str.__str__(name))


def _read_bound(
    value: Any, shape: Shape, dtype: str, is_minimum: bool
) -> tuple[Packed | None, tuple[int, ...] | None]:
    """The bound, and the shape in which it was given."""
    what = "minimum" if is_minimum else "maximum"
    if value is None:
        return OPEN[dtype][not is_minimum] if dtype in OPEN else None, None
    if dtype not in OPEN:
        raise ValueError(f"{dtype} values have no order, so the spec cannot have a {what}")
    if type(value) in (int, float):
        return _scalar_bound(value, dtype, is_minimum), ()
    given = bounds.read_numbers(value, what)
    if not bounds.broadcasts(given.shape, shape):
        raise ValueError(f"{what} of shape {given.shape} does not broadcast to shape {shape}")
    return with_default_floats(bounds.convert_bound, given, dtype, is_minimum), given.shape


@functools.lru_cache(maxsize=1024)
def _scalar_bound(value: float, dtype: str, is_minimum: bool) -> Packed:
    return with_default_floats(bounds.convert_bound, np.array(value, object), dtype, is_minimum)


def with_fields(spec: AnySpec, **changes: Any) -> AnySpec:
    """The same class of spec, with some fields of its record changed."""
    return wrap(type(spec), dataclasses.replace(spec._record, **changes))


def as_scalar(spec: AnySpec) -> AnySpec:
    """The same spec, whose unbatched NumPy results are scalars rather than 0-d arrays."""
    return with_fields(spec, is_scalar=True)


def _show(option: object) -> str:
    if not isinstance(option, np.ndarray):
        return repr(option)
    text = np.array2string(option, separator=", ", threshold=16, formatter={"all": str})
    return " ".join(text.split())


# Pickles name the public module, so that they outlive our layout.
Spec.__module__ = "specnest"
