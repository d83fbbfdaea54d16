"""Gymnasium's spaces, in both directions."""

import string
from typing import Any

import numpy as np
from gymnasium import spaces

from specnest._core.containers import MAPPING, NONE, RECORD, Form
from specnest._core.dtypes import COMPLEX_PARTS, LIMITS
from specnest._core.record import Record
from specnest._core.registry import Reader
from specnest._core.spec import Spec, as_scalar
from specnest._core.tracing import skip_autograph
from specnest.interop._convert import convert, count_values, fixed_shape, refuse

__all__ = ["to_gymnasium"]


def _read_discrete(space: Any) -> Spec:
    first = int(space.start)
    return as_scalar(Spec((), space.dtype, first, first + int(space.n) - 1))


def _read_multi_discrete(space: Any) -> Spec:
    return Spec(space.shape, space.dtype, space.start, space.start + (space.nvec - 1))


def _read_other(space: Any) -> Spec:
    if space.dtype != np.dtype(str) or space.shape:
        refuse("gymnasium", space)
    return as_scalar(Spec((), "string"))


READERS = {
    "Box": Reader(lambda space: Spec(space.shape, space.dtype, space.low, space.high)),
    "Dict": Reader(lambda space: dict(space.spaces)),
    "Discrete": Reader(_read_discrete),
    "MultiBinary": Reader(lambda space: Spec(space.shape, space.dtype, 0, 1)),
    "MultiDiscrete": Reader(_read_multi_discrete),
    "Tuple": Reader(lambda space: tuple(space.spaces)),
    "Space": Reader(_read_other),
}


@skip_autograph
def to_gymnasium(spec: Any, *, max_text_length: int = 1024) -> Any:
    """The Gymnasium space with the same values as a nest of specs.

    A bounded integer scalar is a `Discrete`, a bounded int64 array a `MultiDiscrete`, an int8
    array in [0, 1] a `MultiBinary`, a string a `Text` of printable ASCII, and the rest are `Box`.
    Mappings and dataclasses become `Dict`; lists, tuples and named tuples become `Tuple`.

    Args:
        spec: A nest of specs: plain, frozen or another library's.
        max_text_length: For `Text`, which needs one.

    Raises:
        TypeError: The nest holds `None`, a sparse, complex or bfloat16 leaf, or several strings
            in one leaf.
        ValueError: A dim has no size.

    Example:
        >>> from specnest.interop.gymnasium import to_gymnasium
        >>> to_gymnasium({"gear": sn.Spec((), "int64", 5, 7)})
        Dict('gear': Discrete(3, start=5))
    """
    return convert(spec, lambda leaf: _leaf(leaf, max_text_length), _container)


def _leaf(record: Record, max_text_length: int) -> Any:
    shape, dtype = fixed_shape(record, "Gymnasium"), record.dtype
    if dtype == "string" and not shape:
        return spaces.Text(max_text_length, min_length=0, charset=string.printable)
    if dtype in ("string", "bfloat16", *COMPLEX_PARTS):
        raise TypeError(f"Gymnasium has no space for {dtype} arrays")
    low, high = record.full_bounds
    if (counts := count_values(record)) is not None:
        if not shape:
            option = (
                {} if dtype == "int64" else {"dtype": record.numpy_dtype}
            )  # older releases have none
            return spaces.Discrete(counts.item(), start=low.item(), **option)
        if dtype == "int64":
            return spaces.MultiDiscrete(counts, start=low)
        if dtype == "int8" and not low.any() and np.all(high == 1):
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    box = spaces.Box(low, high, shape, record.numpy_dtype)
    if dtype in ("int64", "uint64"):  # told that these limits are bounds, its sampler overflows
        box.bounded_below &= low > LIMITS["int64"][0]
        box.bounded_above &= high < LIMITS[dtype][1]
    return box


def _container(form: Form, children: dict[Any, Any]) -> Any:
    if form.kind == NONE:
        raise TypeError("Gymnasium has no space for None")
    if form.kind in (MAPPING, RECORD):
        return spaces.Dict(list(children.items()))  # given a dict, it would sort the keys
    return spaces.Tuple(children.values())
