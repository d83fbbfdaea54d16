"""Choose among the values that a mask allows."""

import math
import warnings
from typing import Any

from specnest._arrays.columns import Choices, within_bounds
from specnest._arrays.mask import read_mask
from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array
from specnest._backends.base import Dims
from specnest._base.bounds import first_index
from specnest._base.errors import Path, locate
from specnest._base.tracing import compiling
from specnest._native import native
from specnest._random import words

_LARGEST_COMPARISON = 2**20  # elements at a time, outside compiled code


def choose(xp: Backend, bits: Any, mask: Any, leaf: Choices, device: Any) -> Any:
    """For each pair of random words in `bits`, one of the allowed values."""
    columns = leaf.columns
    choices, width = xp.dims(bits)[:-1], columns.values.shape[0]
    # The groups of a one-hot leaf share a row of the mask.
    rows = choices[:-1] if columns.groups else choices
    allowed = read_mask(xp, mask, (*rows, width), device, leaf)
    if native and not compiling() and xp.on_host(bits) and xp.on_host(allowed):
        chosen = native.choose(xp.to_host(bits), xp.to_host(allowed), leaf.compiled)
        if chosen is not None:
            return xp.from_host(chosen, device)
    given = xp.dims(allowed)[:-1]
    allowed = xp.broadcast_to(allowed, (*given, width))
    if columns.groups:
        allowed = xp.reshape(allowed, (*given, 1, width))
    if (in_bounds := within_bounds(xp, columns, device)) is not None:
        allowed = allowed & in_bounds
    seen = xp.cumsum(xp.cast(allowed, "int32"))
    count = xp.broadcast_to(seen[..., -1:], (*choices, 1))
    is_empty = count < 1
    if not xp.is_traced(is_empty) and not xp.all(~is_empty):
        row = list(first_index(xp.to_host(is_empty))[:-1])
        raise ValueError(
            f"the mask allows no value within the bounds{f' in row {row}' * bool(row)}"
        )
    pair = [xp.to_word(bits[..., :1]), xp.to_word(bits[..., 1:])]
    rank = xp.cast(words.scale(xp, pair, [xp.to_word(count - 1)])[0], "int32")
    column = _count_at_most(xp, seen, xp.where(is_empty, count - 1, rank), choices, width)
    chosen = xp.take(xp.constant(columns.values, device), column)
    if columns.limits is None:
        return chosen
    return xp.where(is_empty[..., 0], xp.constant(columns.limits[0], device)[..., 0], chosen)


def _count_at_most(xp: Backend, seen: Any, rank: Any, choices: Dims, width: int) -> Any:
    """A compiler fuses this. Eagerly, a mask that many rows share is compared in parts."""
    step = width if xp.is_traced(rank) else max(1, _LARGEST_COMPARISON // (math.prod(choices) or 1))
    total = 0
    for first in range(0, width, step):
        total = xp.sum(xp.cast(seen[..., first : first + step] <= rank, "int32")) + total
    return total


def warn_if_meant_as_values(path: Path, shape: Dims, mask: Any) -> None:
    """For a leaf that was Gymnasium's `MultiBinary`."""
    if backend_of_array(mask) is NUMPY_BACKEND and mask.dtype == "int8" and mask.shape == shape:
        warnings.warn(
            f"{locate(path)}: to Gymnasium, an int8 mask of a MultiBinary's own shape holds the "
            "values to take, with 2 for either. Here its last dim says whether 0 and 1 are "
            f"allowed; pass bools of shape {(*shape, 2)} to be clear",
            stacklevel=4,
        )
