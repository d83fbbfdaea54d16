"""All that a leaf's spec says, and the questions that operations ask of it.

Each kind of leaf is a subclass, in a file of its own under `_specs`.
"""

from __future__ import annotations

import abc
import ast
import inspect
import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from specnest._arrays.columns import Columns
from specnest._backends.base import Backend, Dims
from specnest._base.bounds import OPEN, Array, Packed, pack
from specnest._base.dims import Dim, Shape, dim_from_fields, fields_of, is_static
from specnest._base.dtypes import INTEGERS, NUMPY
from specnest._base.element_names import (
    Names,
    Units,
    compact_units,
    format_name_change,
    format_names,
    format_units,
    parse_names,
    parse_units,
)
from specnest._base.errors import Path, Violation
from specnest._base.tables import printable
from specnest._random.plan import Limit
from specnest._random.stream import Draw

# The `Plan` of a nest inside a leaf. Plans are made of kinds, so this file cannot name the class.
InnerPlan = Any

# `_specs/__init__.py` fills these: every kind by name, and the one that `Spec` takes for a dtype.
KINDS: dict[str, type[LeafKind]] = {}
KIND_OF_DTYPE: dict[str, type[LeafKind]] = {}

# Given `OPEN` itself, Dynamo would guard on its being the bounds of a spec made in the graph.
_OPEN_BYTES = {dtype: (low.data, high.data) for dtype, (low, high) in OPEN.items()}


class Request(NamedTuple):
    """What is known of a leaf's sample before there is a seed."""

    path: Path
    shape: tuple[int, ...]  # with a size for every dim
    minimum: Limit | None
    maximum: Limit | None
    index_dtype: str


class SampleContext(NamedTuple):
    """One call that makes samples or zeros."""

    xp: Backend
    outer: Dims
    device: Any
    # The same call for a nest inside a leaf. It takes that nest, its outer dims, a seed and limits.
    make_inner: Callable[..., Any]
    limits: tuple[object, ...] = ()  # the call's minimum= and maximum=


class CheckContext(NamedTuple):
    """One call that validates."""

    finite: bool
    # The same call for a value inside a leaf. It takes that value, its nest and the outer dims
    # that it must have, and gives those that it has, if it can tell, and its faults.
    inspect_inner: Callable[[Any, InnerPlan, Dims], tuple[Dims | None, list[Violation]]]


class FlatForm(NamedTuple):
    """How a leaf lies in a vector of numbers."""

    parts: int = 1  # numbers for each element: 2 for a complex one
    can_be_one_hot: bool = False
    groups: tuple[int, ...] = ()  # the sizes of the groups in a last dim that is one-hot already


@dataclass(frozen=True)
class LeafKind(abc.ABC):
    """Immutable. Two are equal if they allow the same values, with the same meaning."""

    shape: Shape
    dtype: str
    # Compact, with the dtype's limit for an absent bound. None where the dtype has no order.
    low: Packed | None = None
    high: Packed | None = None
    # The shapes in which the minimum and the maximum were given; None for one that was not.
    given_shapes: tuple[tuple[int, ...] | None, ...] = field(default=(None, None), compare=False)
    name: str | None = field(default=None, compare=False)
    # Whether unbatched NumPy results are scalars, as Gymnasium's Discrete needs.
    is_scalar: bool = field(default=False, compare=False)
    # Whether it was Gymnasium's MultiBinary, whose masks mean something else than ours.
    is_multi_binary: bool = field(default=False, compare=False)
    # Whether it is a camera's frames, which a decoder hands over with channels first or last, and
    # as bytes or as floats.
    is_decoded: bool = field(default=False, compare=False)
    # Of the places in the last dim. `with_names` sets all three.
    element_names: Names | None = None
    units: Units | None = None  # compact
    given_units: Units | None = field(default=None, compare=False)

    tag: ClassVar[str]
    spec_class: ClassVar[type[Any]]  # for a file that names the kind
    # One draw is its sample, and its bounds are its only rule. The fast paths serve these.
    is_plain: ClassVar[bool] = False
    # A dense array of numbers, whose size in bytes follows from its shape.
    has_fixed_size: ClassVar[bool] = False
    is_sparse: ClassVar[bool] = False
    # Its values are no arrays, so operations carry them in a NumPy array of objects.
    holds_nests: ClassVar[bool] = False

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        return NUMPY[self.dtype]

    # Bounds

    @property
    def bounds(self) -> tuple[Array, Array]:
        """`low` and `high` as read-only arrays."""
        assert self.low and self.high, "only an ordered dtype has bounds"
        return self.low.unpack(), self.high.unpack()

    @property
    def full_bounds(self) -> tuple[Array, Array]:
        """Fresh arrays of the leaf's shape, with 1 for a dim of unknown size."""
        sizes = [dim if isinstance(dim, int) else 1 for dim in self.shape]
        low, high = (np.broadcast_to(end, sizes).copy() for end in self.bounds)
        return low, high

    @property
    def has_bounds(self) -> bool:
        """Whether a minimum or a maximum was given."""
        return self.given_shapes != (None, None)

    @property
    def is_open(self) -> bool:
        """Whether the bounds exclude no value of the dtype."""
        if self.low is None or self.high is None:
            return True
        return (self.low.data, self.high.data) == _OPEN_BYTES[self.dtype]

    @property
    def is_binary(self) -> bool:
        """Whether it holds integers that are 0 or 1."""
        ends = self.is_plain and self.dtype in INTEGERS and (self.low, self.high)
        return bool(ends) and ends == (pack(0, self.dtype), pack(1, self.dtype))

    def with_shape(self, shape: Shape) -> LeafKind:
        """The same with leading dims added or removed. It shares the bounds' memory."""
        if any(end and len(end.shape) > len(shape) for end in (self.low, self.high)):
            raise ValueError("its bounds vary along a dim that would be removed")
        given = tuple(dims and dims[max(0, len(dims) - len(shape)) :] for dims in self.given_shapes)
        if self.tells_places_apart and shape[-1:] != self.shape[-1:]:
            raise ValueError("its element names or units lie along a dim that would be removed")
        units = self.given_units if shape[-1:] == self.shape[-1:] else self.units
        return replace(self, shape=shape, given_shapes=given, given_units=units)

    # Element names and units

    def with_names(self, element_names: object, units: object) -> LeafKind:
        names, given = parse_names(element_names, self.shape), parse_units(units, self.shape)
        return replace(self, element_names=names, units=compact_units(given), given_units=given)

    @property
    def tells_places_apart(self) -> bool:
        """Whether the places of its last dim have names, or units that differ."""
        return self.element_names is not None or isinstance(self.units, tuple)

    def unit_at(self, place: int) -> str | None:
        return self.units[place] if isinstance(self.units, tuple) else self.units

    def element_at(self, index: tuple[int, ...] | None) -> str | None:
        """The name of the element at an index of a whole value, if it has one."""
        return self.element_names[index[-1]] if self.element_names and index else None

    @property
    def place_units(self) -> tuple[str | None, ...] | None:
        """A unit for each place of the last dim, or just one if that has no fixed size."""
        if not isinstance(self.units, str):
            return self.units
        size = self.shape[-1] if self.shape else None
        return (self.units,) * (size if isinstance(size, int) else 1)

    def contradicts(self, other: LeafKind) -> bool:
        """Whether both say what a place is, or what unit it has, and say different things."""
        names = self.element_names, other.element_names
        if None not in names and names[0] != names[1]:
            return True
        return any(old is not None and new is not None for _, old, new in self._unit_changes(other))

    def name_changes(self, old: LeafKind) -> list[str]:
        """How its element names and units differ from those of `old`."""
        changes = []
        if old.element_names != self.element_names:
            changes.append(format_name_change(old.element_names, self.element_names))
        if units := self._unit_changes(old):
            where, before, after = units[0]
            more = f" (and {len(units) - 1:,} more)" * (len(units) > 1)
            changes.append(f"{where} {format_units(before)} -> {format_units(after)}{more}")
        return changes

    def _unit_changes(self, old: LeafKind) -> list[tuple[str, str | None, str | None]]:
        """Where, from what and to what. Elements are paired by name, if both have names."""
        if not isinstance(old.units, tuple) and not isinstance(self.units, tuple):
            return [("units", old.units, self.units)] * (old.units != self.units)
        count = min(len(it) for it in (old.units, self.units) if isinstance(it, tuple))
        pairs = [(place, place) for place in range(count)]
        if old.element_names is not None and self.element_names is not None:
            was_at = {name: place for place, name in enumerate(old.element_names)}
            pairs = [(was_at[it], i) for i, it in enumerate(self.element_names) if it in was_at]
        return [
            (f"unit of {self.format_place(now)}", old.unit_at(was), self.unit_at(now))
            for was, now in pairs
            if old.unit_at(was) != self.unit_at(now)
        ]

    def format_place(self, place: int) -> str:
        names = self.element_names or ()
        return printable(names[place][:60]) if place < len(names) else f"[{place}]"

    # Where its values live

    def backend_within(self, xp: Backend) -> Backend:
        """The backend that holds this leaf in a nest of `xp`."""
        return xp

    def takes_whole(self, value: object) -> bool:
        """Whether this is a value of the leaf that is no array, such as a tuple."""
        return False

    def to_array(self, value: object, outer: Dims) -> Any:
        """Such a value as an array. `to_user_value` is the way back."""
        return value

    def to_user_value(self, xp: Backend, array: Any) -> Any:
        """A result in the form that users get."""
        return array[()] if self.is_scalar and xp.name == "numpy" and not array.ndim else array

    def require_dense(self) -> None:  # noqa: B027
        """Refuse, if this leaf is no dense array."""

    def require_eager(self, tracer: str | None) -> None:  # noqa: B027
        """Refuse, if this framework is tracing and this leaf cannot be traced."""

    def inner(self) -> dict[Hashable, InnerPlan]:
        """The nests inside it, by what stands for each in a path."""
        return {}

    def map_inner(self, array: Array, function: Callable[[Any, InnerPlan, Dims], Any]) -> Array:
        """The same values, with `function(part, nest, outer)` for each part that has a nest."""
        return array

    # Making values

    @abc.abstractmethod
    def draws(self, request: Request) -> list[Draw]:
        """The arrays of random numbers that a sample needs."""

    def columns(self, narrowed_by: Request | None = None) -> Columns:
        """The values that a mask, or a one-hot vector, chooses among."""
        raise TypeError(
            f"only a dense integer leaf has a column for each value, got {self.summary()}"
        )

    def choices_in(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of the choices among `columns` that make one value."""
        return shape

    def require_samplable(self, context: SampleContext) -> None:  # noqa: B027
        """Refuse, before anything is drawn, a call that cannot give this leaf."""

    @abc.abstractmethod
    def finish(self, context: SampleContext, drawn: Iterator[Any], shape: tuple[int, ...]) -> Any:
        """The sample, from this leaf's share of the draws."""

    def finish_chosen(self, context: SampleContext, chosen: Any) -> Any:
        """The sample, from the values of `columns` that were chosen under a mask."""
        return chosen

    def zeros(self, context: SampleContext, shape: tuple[int, ...]) -> Any:
        return context.xp.zeros((self.dtype,), (shape,), context.outer, context.device)[0]

    # Checking values, whose shape and dtype are known to fit

    @property
    def whole_dims(self) -> int:
        """How many of an array's last dims `faults` needs whole, if it is read in pieces."""
        bounded = max(len(self.low.shape), len(self.high.shape)) if self.low and self.high else 0
        return max(bounded, int(self.tells_places_apart))

    @abc.abstractmethod
    def faults(self, context: CheckContext, path: Path, x: Array) -> list[Violation]:
        """What is wrong with the elements of an array on the host."""

    @abc.abstractmethod
    def verdicts(self, context: CheckContext, xp: Backend, x: Any) -> list[Any]:
        """Scalars, computed where `x` is, that are all true if it has no faults."""

    # As numbers for a network

    def flat_form(self) -> FlatForm:
        raise TypeError(f"a {self.format_dtype()} leaf has no place in a vector of numbers")

    @property
    def is_scalable(self) -> bool:
        """Whether `normalize` maps its bounded elements."""
        return False

    # In files, tables and comparisons

    def file_fields(self) -> dict[str, Any]:
        """What a spec file holds of it. Fields that are `None` are left out."""
        minimum, maximum = self.given_shapes
        return {
            "shape": self.shape,
            "dtype": self.dtype,
            "minimum": None if minimum is None else self.low,
            "maximum": None if maximum is None else self.high,
            "name": self.name,
            "scalar": self.is_scalar or None,
            "multi_binary": self.is_multi_binary or None,
            "element_names": self.element_names,
            "units": self.given_units,
        }

    @classmethod
    def file_field_names(cls) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The fields that a file which names this kind must have, and those that it may."""
        parameters = inspect.signature(cls.spec_class).parameters.values()
        required = tuple(it.name for it in parameters if it.default is it.empty)
        return required, tuple(it.name for it in parameters if it.name not in required)

    @classmethod
    def spec_from_file(cls, **fields: Any) -> object:
        return cls.spec_class(**fields)

    def format_dtype(self) -> str:
        return self.dtype

    def format_limits(self) -> str:
        """Its bounds, or whatever else limits its values."""
        return ""

    def summary(self) -> str:
        names = "" if self.element_names is None else f"elements {format_names(self.element_names)}"
        units = "" if self.units is None else f"in {format_units(self.units)}"
        parts = str(self.shape), self.format_dtype(), self.format_limits(), names, units
        return " ".join(filter(None, parts))

    @property
    def nbytes(self) -> int | None:
        """The size of one value, if all have the same."""
        if not self.has_fixed_size or not is_static(self.shape):
            return None
        return math.prod(self.shape) * self.numpy_dtype.itemsize  # type: ignore[arg-type]

    def contains(self, other: LeafKind) -> bool:
        """Whether every value of `other` is one of this leaf's, shapes and inner nests aside."""
        return self.tag == other.tag and self.dtype == other.dtype

    def format_changes(self, old: LeafKind) -> list[str]:
        """How its limits differ from those of `old`."""
        before, after = old.format_limits() or "none", self.format_limits() or "none"
        return [f"limits {before} -> {after}"] * (before != after)

    # As a key

    def key(self) -> tuple[Any, ...]:
        """All there is to it, labels included, as constants that every tracer can follow."""
        ends = {"low": self.low and self.low.shape, "high": self.high and self.high.shape}
        shape = [fields_of(dim) if isinstance(dim, Dim) else dim for dim in self.shape]
        header = repr(vars(self) | ends | {"shape": shape})
        return self.tag, header, self.low and self.low.data, self.high and self.high.data


def kind_from_key(kind: str, header: str, *data: bytes | None) -> LeafKind:
    fields = ast.literal_eval(header)
    dims = fields["shape"]
    fields["shape"] = tuple(dim_from_fields(*it) if isinstance(it, tuple) else it for it in dims)
    for end, values in zip(("low", "high"), data, strict=True):
        fields[end] = None if values is None else Packed(fields["dtype"], fields[end], values)
    return KINDS[kind](**fields)


def traceable_copy(leaf_kind: LeafKind, kind_name: str) -> LeafKind:
    """Dynamo cannot call the methods of an object that was precomputed, but can those of a copy."""
    kind = KINDS[kind_name]
    copy = object.__new__(kind)
    for name in kind.__match_args__:  # its fields
        object.__setattr__(copy, name, getattr(leaf_kind, name))
    return copy
