"""Dims and shapes, as specs state them."""

import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from specnest._core.errors import brief

SpecDim = int | str | None
Shape = tuple[SpecDim, ...]
ShapeLike = Iterable[SpecDim] | int

MAX_RANK = 32
MAX_SIZE = 2**63 - 1


def parse_shape(shape: Any, what: str = "shape") -> Shape:
    """Dims from an int or a sequence of ints, names and `None`."""
    if isinstance(shape, int | np.integer):
        shape = (shape,)
    if isinstance(shape, str | bytes | Mapping | set) or not isinstance(shape, Iterable):
        raise TypeError(f"{what} must be a sequence of dims, got {brief(shape)}")
    dims: list[SpecDim] = []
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


def is_static(dims: Iterable[object]) -> bool:
    """Whether every dim has a size that is known now."""
    return all(isinstance(dim, int) for dim in dims)
