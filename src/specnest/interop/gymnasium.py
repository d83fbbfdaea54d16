"""Gymnasium's spaces, in both directions, and gym's, which are read alike.

Reading imports neither library, since a user of one may not have the other.
"""

from __future__ import annotations

import inspect
import string
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from specnest._core.containers import MAPPING, NONE, RECORD, Form
from specnest._core.dtypes import COMPLEX_PARTS, LIMITS
from specnest._core.record import Record
from specnest._core.registry import Reader
from specnest._core.spec import Spec, as_scalar, with_fields
from specnest._core.tracing import skip_autograph
from specnest.interop._convert import convert, count_values, fixed_shape, refuse
from specnest.interop._snapshot import snapshot

if TYPE_CHECKING:
    from gymnasium import spaces

__all__ = ["to_gymnasium"]

# A space can change at any time, so each reader has a twin that lists all it looks at.
Content = tuple[Hashable, Iterable[object]]


def _read_box(space: spaces.Box) -> Spec:
    return Spec(space.shape, space.dtype, space.low, space.high)


def _box_content(space: spaces.Box) -> Content:
    return (tuple(space.shape), space.dtype, snapshot(space.low), snapshot(space.high)), ()


def _read_discrete(space: spaces.Discrete) -> Spec:
    first = int(space.start)
    return as_scalar(Spec((), space.dtype, first, first + int(space.n) - 1))


def _discrete_content(space: spaces.Discrete) -> Content:
    return (space.dtype, int(space.start), int(space.n)), ()


def _read_multi_discrete(space: spaces.MultiDiscrete) -> Spec:
    first = getattr(space, "start", 0)  # gym has none
    return Spec(space.shape, space.dtype, first, first + (space.nvec - 1))


def _multi_discrete_content(space: spaces.MultiDiscrete) -> Content:
    first = snapshot(space.start) if hasattr(space, "start") else None
    return (tuple(space.shape), space.dtype, first, snapshot(space.nvec)), ()


def _read_multi_binary(space: spaces.MultiBinary) -> Spec:
    return with_fields(Spec(space.shape, space.dtype, 0, 1), is_multi_binary=True)


def _read_other(space: spaces.Space) -> Spec:
    """A space of the user's own is understood only if it holds strings, as MiniGrid's does."""
    if space.dtype != np.dtype(str) or space.shape:
        refuse("Gymnasium", space)
    return as_scalar(Spec((), "string"))


def _shape_and_dtype(space: spaces.Space) -> Content:
    return (tuple(space.shape or ()), space.dtype), ()


def _dict_content(space: spaces.Dict) -> Content:
    keys = tuple(space.spaces)
    # 1, 1.0 and True are equal, but a result must have the key that the user wrote.
    return (keys, repr(keys), *map(type, keys)), space.spaces.values()


def _parts_content(space: spaces.Tuple | spaces.OneOf) -> Content:
    return len(space.spaces), space.spaces


READERS = {
    "Box": Reader(_read_box, content=_box_content),
    "Dict": Reader(lambda space: dict(space.spaces), content=_dict_content),
    "Discrete": Reader(_read_discrete, content=_discrete_content),
    "MultiBinary": Reader(_read_multi_binary, content=_shape_and_dtype),
    "MultiDiscrete": Reader(_read_multi_discrete, content=_multi_discrete_content),
    "Tuple": Reader(lambda space: tuple(space.spaces), content=_parts_content),
    "Space": Reader(_read_other, content=_shape_and_dtype),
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


def _leaf(record: Record, max_text_length: int) -> spaces.Space:
    from gymnasium import spaces

    shape, dtype = fixed_shape(record, "Gymnasium"), record.dtype
    if dtype == "string" and not shape:
        return spaces.Text(max_text_length, min_length=0, charset=string.printable)
    if dtype in ("string", "bfloat16", *COMPLEX_PARTS):
        raise TypeError(f"Gymnasium has no space for {dtype} arrays")
    return _numbers(record, shape)


def _numbers(record: Record, shape: tuple[int, ...]) -> spaces.Space:
    from gymnasium import spaces

    dtype, (low, high) = record.dtype, record.full_bounds
    if (counts := count_values(record)) is not None:
        if not shape:
            return _discrete(counts.item(), low.item(), record.numpy_dtype)
        if dtype == "int64":
            return spaces.MultiDiscrete(counts, start=low)
        if dtype == "int8" and not low.any() and np.all(high == 1):
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    box = spaces.Box(low, high, shape, record.numpy_dtype)
    if dtype in ("int64", "uint64"):  # told that these limits are bounds, its sampler overflows
        box.bounded_below &= low > LIMITS["int64"][0]
        box.bounded_above &= high < LIMITS[dtype][1]
    return box


def _discrete(count: int, start: int, dtype: np.dtype[Any]) -> spaces.Discrete:
    from gymnasium.spaces import Discrete

    from specnest.interop._typed_discrete import TypedDiscrete

    if dtype == np.int64:
        return Discrete(count, start=start)
    takes_dtype = "dtype" in inspect.signature(Discrete.__init__).parameters
    return (Discrete if takes_dtype else TypedDiscrete)(count, start=start, dtype=dtype)


def _container(form: Form, children: dict[Any, Any]) -> spaces.Space:
    from gymnasium import spaces

    if form.kind == NONE:
        raise TypeError("Gymnasium has no space for None")
    if form.kind in (MAPPING, RECORD):
        return spaces.Dict(list(children.items()))  # given a dict, it would sort the keys
    return spaces.Tuple(children.values())
