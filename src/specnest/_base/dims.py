"""Dims and shapes, as specs state them."""

import math
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from specnest._base.errors import brief
from specnest._base.tracing import as_trace_constants, compiling, name_if_symbolic

MAX_RANK = 32
MAX_SIZE = 2**63 - 1
_PINNED = "the fields of a Dim"


@dataclass(frozen=True, eq=False, repr=False)
class Dim:
    """A named dim with a range of sizes. `Dim("T") + 1` is a dim that is one longer than T.

    A plain `"T"` in a shape is `Dim("T")`. Where a name has several ranges, all of them hold.

    Args:
        name: It has one size wherever it recurs in a nest.
        minimum: The least size.
        maximum: The greatest size, if there is one.

    Example:
        >>> T = sn.Dim("T", maximum=500)
        >>> episode = {"action": sn.Spec((T,), "int8"), "state": sn.Spec((T + 1, 3), "float32")}
        >>> sn.zero_spec_nest(episode, sizes={"T": 10})["state"].shape
        (11, 3)
    """

    name: str
    minimum: int = field(default=0, kw_only=True)
    maximum: int | None = field(default=None, kw_only=True)
    offset: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise TypeError(f"a dim's name must be a string with letters, got {brief(self.name)}")
        least, greatest = parse_range(self.minimum, self.maximum, "minimum", "maximum")
        _set(self, str.__str__(self.name), least, greatest, 0)

    def __add__(self, offset: int) -> "Dim":
        if isinstance(offset, bool) or not isinstance(offset, int | np.integer):
            return NotImplemented
        return dim_from_fields(self.name, self.minimum, self.maximum, self.offset + int(offset))

    __radd__ = __add__

    def __sub__(self, offset: int) -> "Dim":
        if isinstance(offset, bool) or not isinstance(offset, int | np.integer):
            return NotImplemented
        return self + -int(offset)  # an unsigned NumPy integer would wrap

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | Dim) and fields_of(self) == fields_of(other)

    def __hash__(self) -> int:
        return hash(self.name)  # as the string that it may equal

    def __repr__(self) -> str:
        least = f", minimum={self.minimum}" * bool(self.minimum)
        greatest = f", maximum={self.maximum}" * (self.maximum is not None)
        offset = f" {'+' if self.offset > 0 else '-'} {abs(self.offset)}" * bool(self.offset)
        return f"Dim({self.name!r}{least}{greatest}){offset}"


# Pickles name the public module, so that they outlive our layout.
Dim.__module__ = "specnest"

SpecDim = int | str | Dim | None
Shape = tuple[SpecDim, ...]
ShapeLike = Iterable[SpecDim] | int


def _set(dim: Dim, *fields: object) -> Dim:
    for name, value in zip(("name", "minimum", "maximum", "offset"), fields, strict=True):
        object.__setattr__(dim, name, value)
    return dim


def dim_from_fields(name: str, minimum: int, maximum: int | None, offset: int) -> Dim:
    return _set(object.__new__(Dim), name, minimum, maximum, offset)


def fields_of(dim: str | Dim) -> tuple[str, int, int | None, int]:
    if isinstance(dim, str):
        return dim, 0, None, 0
    return dim.name, dim.minimum, dim.maximum, dim.offset


def tie_of(dim: SpecDim) -> tuple[str, int] | None:
    """The name of a named dim, and how much longer than that name's size it is."""
    if isinstance(dim, str):
        return dim, 0
    return (dim.name, dim.offset) if isinstance(dim, Dim) else None


class SizeRange(NamedTuple):
    least: int = 0
    greatest: int | None = None


def allows(sizes: SizeRange, size: int) -> bool:
    return size >= sizes.least and (sizes.greatest is None or size <= sizes.greatest)


def is_within(inner: SizeRange, outer: SizeRange) -> bool:
    greatest = MAX_SIZE + 1 if inner.greatest is None else inner.greatest
    return allows(outer, inner.least) and allows(outer, greatest)


def format_range(sizes: SizeRange) -> str:
    least, greatest = sizes.least, sizes.greatest
    if greatest is None:
        return f"at least {least:,}"
    if least == greatest:
        return f"{least:,}"
    return f"{least:,} to {greatest:,}" if least else f"at most {greatest:,}"


def parse_range(least: Any, greatest: Any, *names: str) -> SizeRange:
    """`names` are those of the two arguments."""
    least = parse_size(least, names[0])
    greatest = None if greatest is None else parse_size(greatest, names[1])
    if max(least, greatest or 0) > MAX_SIZE:
        raise ValueError(f"{names[least <= MAX_SIZE]} is too large: over 2**63 - 1")
    if greatest is not None and least > greatest:
        raise ValueError(f"{names[0]} {least} is above {names[1]} {greatest}")
    return SizeRange(least, greatest)


def narrow_ranges(ranges: dict[str, SizeRange], shape: Shape) -> None:
    """Make `ranges` hold only the sizes that this shape's named dims allow."""
    for dim in shape:
        if isinstance(dim, str | Dim):
            name, minimum, maximum, offset = fields_of(dim)
            earlier = ranges.get(name, SizeRange())
            least = max(earlier.least, minimum, -offset)
            greatest = min(
                (end for end in (earlier.greatest, maximum) if end is not None), default=None
            )
            if greatest is not None and least > greatest:
                raise ValueError(
                    f"dim {brief(name)} has no size left: it must be at least {least:,} "
                    f"and at most {greatest:,}"
                )
            ranges[name] = SizeRange(least, greatest)


def parse_shape(shape: Any, what: str = "shape") -> Shape:
    """Dims from an int or a sequence of ints, names and `None`."""
    if isinstance(shape, int | np.integer | Dim):
        shape = (shape,)
    if isinstance(shape, str | bytes | Mapping | set) or not isinstance(shape, Iterable):
        raise TypeError(f"{what} must be a sequence of dims, got {brief(shape)}")
    dims: list[SpecDim] = []
    for dim in shape:
        if len(dims) == MAX_RANK:
            raise ValueError(f"{what} has more than {MAX_RANK} dims")
        dims.append(_parse_dim(name_if_symbolic(dim), what))
    if math.prod(dim for dim in dims if isinstance(dim, int) and dim) > MAX_SIZE:
        raise ValueError(f"{what} {brief(tuple(dims))} is too large: over 2**63 - 1 elements")
    return tuple(dims)


def as_trace_shape(shape: Any) -> Any:
    """For a precomputed function, to which Dynamo cannot pass a `Dim`. `parse_shape` reads it."""
    if compiling() and isinstance(shape, tuple | list):
        return as_trace_constants(
            [(_PINNED, *fields_of(it)) if isinstance(it, Dim) else it for it in shape]
        )
    return as_trace_constants(shape)


def _parse_dim(dim: Any, what: str) -> SpecDim:
    if type(dim) is tuple and dim[:1] == (_PINNED,):
        dim = dim_from_fields(*dim[1:])
    if isinstance(dim, Dim):
        return dim.name if dim == dim.name else dim
    if isinstance(dim, str) and dim:
        return str.__str__(dim)
    return None if dim is None else parse_size(dim, what)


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


def is_static(dims: Iterable[object]) -> bool:
    """Whether every dim has a size that is known now."""
    return all(isinstance(dim, int) for dim in dims)
