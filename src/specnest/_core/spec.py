"""The leaves of a nest of specs."""

import ast
import functools
import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, Self, TypeVar

import numpy as np

from specnest._core import bounds
from specnest._core.bounds import Array, Packed
from specnest._core.compiled import with_default_floats
from specnest._core.dtypes import LIMITS, NUMPY, parse_dtype
from specnest._core.errors import brief
from specnest._core.tracing import compiling, pinned, precomputed, skip_autograph

Dim = int | str | None
Shape = tuple[Dim, ...]
Leaf = TypeVar("Leaf", bound="BaseSpec")

MAX_RANK = 32
MAX_SIZE = 2**63 - 1

_OPEN = {name: tuple(bounds.pack(end, name) for end in ends) for name, ends in LIMITS.items()}


def parse_shape(shape: Any, what: str = "shape") -> Shape:
    """Dims from an int or a sequence of ints, names and `None`."""
    if isinstance(shape, int | np.integer):
        shape = (shape,)
    if isinstance(shape, str | bytes | Mapping | set) or not isinstance(shape, Iterable):
        raise TypeError(f"{what} must be a sequence of dims, got {brief(shape)}")
    dims: list[Dim] = []
    for dim in shape:
        if len(dims) == MAX_RANK:
            raise ValueError(f"{what} has more than {MAX_RANK} dims")
        is_name = isinstance(dim, str) and dim
        dims.append(None if dim is None else str.__str__(dim) if is_name else parse_size(dim, what))
    if math.prod(dim for dim in dims if isinstance(dim, int) and dim) > MAX_SIZE:
        raise ValueError(f"{what} {brief(tuple(dims))} is too large: over 2**63 - 1 elements")
    return tuple(dims)


def parse_size(size: Any, what: str) -> int:
    try:
        if isinstance(size, bool | np.bool_):
            raise TypeError
        number = operator.index(size)
    except TypeError:
        raise TypeError(f"{what}: expected a whole number, got {brief(size)}") from None
    if number < 0:
        raise ValueError(f"{what} cannot be negative, got {brief(number)}")
    return number


class BaseSpec:
    """What dense and sparse specs share."""

    __slots__ = (
        *("shape", "dtype", "minimum", "maximum", "name"),
        *("_dtype", "_low", "_high", "_scalar", "_meaning", "_exact"),
    )

    shape: Shape
    dtype: np.dtype[Any]
    minimum: Array | None
    maximum: Array | None
    name: str | None
    _dtype: str
    # Compact, with the dtype's limit for an absent bound. None where the dtype has no order.
    _low: Any
    _high: Any
    # Whether unbatched NumPy results are scalars, as Gymnasium's Discrete needs.
    _scalar: bool
    _meaning: tuple[Any, ...]  # all that == compares
    _exact: tuple[str, bytes, bytes]  # all there is to it, as the key of a cache

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseSpec) and self._meaning == other._meaning

    def __hash__(self) -> int:
        return hash(self._meaning)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is immutable; use .replace({name}=...)")

    __delattr__ = __setattr__
    # Without this, `array == spec` would compare element by element.
    __array_ufunc__ = None

    def _arguments(self) -> dict[str, Any]:
        return {"shape": self.shape, "dtype": self._dtype}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self._arguments().values()), self._scalar or None

    def __setstate__(self, scalar: bool) -> None:
        _fill(self, self.shape, self._dtype, *_sides(self), self.name, scalar)

    def __repr__(self) -> str:
        shape, dtype, *options = self._arguments().items()
        shown = [
            f", {name}={_show(value) if isinstance(value, np.ndarray) else repr(value)}"
            for name, value in options
            if value is not None
        ]
        return f"{type(self).__name__}({shape[1]}, {dtype[1]!r}{''.join(shown)})"

    @skip_autograph
    def replace(self, **changes: Any) -> Self:
        """A copy with some of the constructor's arguments changed.

        Example:
            >>> sn.Spec((2,), "int32", 0, 5).replace(maximum=9)
            Spec((2,), 'int32', minimum=0, maximum=9)
        """
        changed = type(self)(**(self._arguments() | changes))
        return as_scalar(changed) if self._scalar else changed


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

    def __new__(
        cls,
        shape: Iterable[Dim] | int,
        dtype: Any,
        minimum: Any = None,
        maximum: Any = None,
        name: str | None = None,
    ) -> Self:
        if compiling():
            shape, minimum, maximum = pinned((shape, minimum, maximum))
        return _create(cls, shape, dtype, minimum, maximum, name)

    def _arguments(self) -> dict[str, Any]:
        options = {"minimum": self.minimum, "maximum": self.maximum, "name": self.name}
        return super()._arguments() | options


class SparseSpec(BaseSpec):
    """What a sparse array will be: its dense shape and the dtype of its stored values.

    Example:
        >>> sn.sample_spec_nest(sn.SparseSpec((100, 100), "float32"), seed=0).nnz
        8
    """

    __slots__ = ()

    def __new__(cls, shape: Iterable[Dim] | int, dtype: Any) -> Self:
        return _create(cls, shape, dtype, None, None, None)


# A bound as the user sees it, and in compact form.
_Side = tuple[Array | None, Packed | None]


@precomputed
def _create(cls: type[Leaf], shape: Any, dtype: Any, minimum: Any, maximum: Any, name: Any) -> Leaf:
    shape, dtype = parse_shape(shape), parse_dtype(dtype)
    if name is not None and not isinstance(name, str):
        raise TypeError(f"name must be a string, got {brief(name)}")
    low, high = _side(minimum, shape, dtype, True), _side(maximum, shape, dtype, False)
    if minimum is not None and maximum is not None:
        assert low[1] and high[1]
        bounds.require_ordered(low[1].unpack(), high[1].unpack())
    return _fill(object.__new__(cls), shape, dtype, low, high, name and str.__str__(name), False)


def _side(value: Any, shape: Shape, dtype: str, is_minimum: bool) -> _Side:
    what = "minimum" if is_minimum else "maximum"
    if value is None:
        return None, _OPEN[dtype][not is_minimum] if dtype in _OPEN else None
    if dtype not in _OPEN:
        raise ValueError(f"{dtype} values have no order, so the spec cannot have a {what}")
    if type(value) in (int, float):
        packed = _scalar_bound(value, dtype, is_minimum)
        return packed.unpack(), packed
    given = bounds.read_numbers(value, what)
    if not bounds.broadcasts(given.shape, shape):
        raise ValueError(f"{what} of shape {given.shape} does not broadcast to shape {shape}")
    packed = with_default_floats(bounds.convert_bound, given, dtype, is_minimum)
    return _spread(packed, given.shape), packed


@functools.lru_cache(maxsize=1024)
def _scalar_bound(value: float, dtype: str, is_minimum: bool) -> Packed:
    return with_default_floats(bounds.convert_bound, np.array(value, object), dtype, is_minimum)


def _fill(
    spec: Leaf, shape: Shape, dtype: str, low: _Side, high: _Side, name: str | None, scalar: bool
) -> Leaf:
    meaning = (isinstance(spec, SparseSpec), shape, dtype, low[1], high[1])
    shapes = [(None if a is None else a.shape, b and b.shape) for a, b in (low, high)]
    header = repr((meaning[0], shape, dtype, shapes, name, scalar))
    exact = (header, *[packed.data if packed else b"" for _, packed in (low, high)])
    values = (
        *(shape, NUMPY[dtype], low[0], high[0], name),
        *(dtype, low[1], high[1], scalar, meaning, exact),
    )
    for slot, value in zip(BaseSpec.__slots__, values, strict=True):
        object.__setattr__(spec, slot, value)
    return spec


def from_exact(header: str, *data: bytes) -> BaseSpec:
    """The spec that has this `_exact`."""
    sparse, shape, dtype, shapes, name, scalar = ast.literal_eval(header)
    sides: list[_Side] = []
    for (shown, compact), values in zip(shapes, data, strict=True):
        packed = None if compact is None else Packed(dtype, compact, values)
        sides.append((None if shown is None else _spread(packed, shown), packed))
    new = object.__new__(SparseSpec if sparse else Spec)
    return _fill(new, shape, dtype, sides[0], sides[1], name, scalar)


def _spread(packed: Any, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(packed.unpack(), shape)


def _sides(spec: BaseSpec) -> tuple[_Side, _Side]:
    return (spec.minimum, spec._low), (spec.maximum, spec._high)


def as_scalar(spec: Leaf) -> Leaf:
    """The same spec, whose unbatched NumPy results are scalars rather than 0-d arrays."""
    new = object.__new__(type(spec))
    return _fill(new, spec.shape, spec._dtype, *_sides(spec), spec.name, True)


def reshaped(spec: Leaf, shape: Shape) -> Leaf:
    """The same spec with leading dims added or removed. It shares the bounds' memory."""
    shape = parse_shape(shape)
    sides = []
    for shown, packed in _sides(spec):
        if shown is not None and packed and (spare := shown.ndim - len(shape)) > 0:
            if len(packed.shape) > len(shape):
                raise ValueError("its bounds vary along a dim that would be removed")
            shown = _spread(packed, shown.shape[spare:])
        sides.append((shown, packed))
    new = object.__new__(type(spec))
    return _fill(new, shape, spec._dtype, sides[0], sides[1], spec.name, spec._scalar)


def full_bounds(spec: BaseSpec) -> tuple[Array, Array]:
    """Fresh arrays of the leaf's shape, with 1 for a dim of unknown size."""
    sizes = [dim if isinstance(dim, int) else 1 for dim in spec.shape]
    low, high = (np.broadcast_to(end.unpack(), sizes).copy() for end in (spec._low, spec._high))
    return low, high


def is_open(spec: BaseSpec) -> bool:
    """Whether the bounds exclude no value of the dtype."""
    return spec._low is None or (spec._low, spec._high) == _OPEN[spec._dtype]


def _show(bound: Array) -> str:
    text = np.array2string(bound, separator=", ", threshold=16, formatter={"all": str})
    return " ".join(text.split())


# Pickles name the public module, so that they outlive our layout.
Spec.__module__ = SparseSpec.__module__ = "specnest"
