"""Gymnasium's spaces, in both directions, and gym's, which are read alike.

Reading imports neither library, since a user of one may not have the other.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import string
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specnest._base.bounds import Array
from specnest._base.dtypes import LIMITS
from specnest._base.tracing import skip_autograph
from specnest._nest.containers import MAPPING, NONE, RECORD, Form
from specnest._ops.flatten import FlatLayout
from specnest._ops.flatten.plan import fits_float32
from specnest._ops.masks import masks_by_leaf
from specnest._plan.base_spec import as_scalar, with_fields
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan
from specnest._plan.registry import Reader, library_of
from specnest._specs.graph import Graph, GraphSpec
from specnest._specs.one_of import OneOf, OneOfSpec
from specnest._specs.sequence import SequenceOf, SequenceSpec
from specnest._specs.spec import Spec
from specnest._specs.text import Text, TextSpec
from specnest.interop._convert import convert, count_values, fixed_shape, refuse

if TYPE_CHECKING:
    from gymnasium import spaces

__all__ = ["flat_layout", "to_gymnasium"]

# A space can change at any time, so each reader has a twin that lists all it looks at.
Content = tuple[Hashable, Iterable[object]]


def _read_box(space: spaces.Box) -> Spec:
    return Spec(space.shape, space.dtype, space.low, space.high)


def _box_content(space: spaces.Box) -> Content:
    return (tuple(space.shape), space.dtype, _snapshot(space.low), _snapshot(space.high)), ()


def _read_discrete(space: spaces.Discrete) -> Spec:
    first = int(space.start)
    return as_scalar(Spec((), space.dtype, first, first + int(space.n) - 1))


def _discrete_content(space: spaces.Discrete) -> Content:
    return (space.dtype, int(space.start), int(space.n)), ()


def _read_multi_discrete(space: spaces.MultiDiscrete) -> Spec:
    first = getattr(space, "start", 0)  # gym has none
    return Spec(space.shape, space.dtype, first, first + (space.nvec - 1))


def _multi_discrete_content(space: spaces.MultiDiscrete) -> Content:
    first = _snapshot(space.start) if hasattr(space, "start") else None
    return (tuple(space.shape), space.dtype, first, _snapshot(space.nvec)), ()


def _read_multi_binary(space: spaces.MultiBinary) -> Spec:
    return with_fields(Spec(space.shape, space.dtype, 0, 1), is_multi_binary=True)


def _read_text(space: spaces.Text) -> TextSpec:
    least, greatest, alphabet = space.min_length, space.max_length, space.character_set
    return as_scalar(TextSpec(min_length=least, max_length=greatest, alphabet=alphabet))


def _text_content(space: spaces.Text) -> Content:
    return (int(space.min_length), int(space.max_length), frozenset(space.character_set)), ()


def _is_stacked(space: spaces.Sequence) -> bool:
    return bool(getattr(space, "stack", False))  # gym cannot stack


def _read_sequence(space: spaces.Sequence) -> SequenceSpec:
    return SequenceSpec(space.feature_space, stacked=_is_stacked(space))


def _sequence_content(space: spaces.Sequence) -> Content:
    return _is_stacked(space), [space.feature_space]


def _read_graph(space: spaces.Graph) -> GraphSpec:
    return GraphSpec(space.node_space, space.edge_space)


def _graph_content(space: spaces.Graph) -> Content:
    parts = [space.node_space] if space.edge_space is None else [space.node_space, space.edge_space]
    return len(parts), parts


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
    "Graph": Reader(_read_graph, content=_graph_content),
    "MultiBinary": Reader(_read_multi_binary, content=_shape_and_dtype),
    "MultiDiscrete": Reader(_read_multi_discrete, content=_multi_discrete_content),
    "OneOf": Reader(lambda space: OneOfSpec(*space.spaces), content=_parts_content),
    "Sequence": Reader(_read_sequence, content=_sequence_content),
    "Text": Reader(_read_text, content=_text_content),
    "Tuple": Reader(lambda space: tuple(space.spaces), content=_parts_content),
    "Space": Reader(_read_other, content=_shape_and_dtype),
}


@skip_autograph
def to_gymnasium(spec: Any, *, max_text_length: int = 1024) -> Any:
    """The Gymnasium space with the same values as a nest of specs.

    A bounded integer scalar is a `Discrete`, a bounded int64 array a `MultiDiscrete`, an int8
    array in [0, 1] a `MultiBinary`, and any other array of numbers a `Box`. Strings, sequences,
    one-ofs and graphs are `Text`, `Sequence`, `OneOf` and `Graph`. Mappings and dataclasses become
    `Dict`; lists, tuples and named tuples become `Tuple`.

    Args:
        spec: A nest of specs: plain, frozen or another library's.
        max_text_length: For strings with no greatest length, since `Text` needs one. Those with
            no alphabet get printable ASCII.

    Raises:
        TypeError: The nest holds `None`, a sparse, complex, one-hot or bfloat16 leaf, several
            strings in one leaf, a sequence with limits on its length, or an optional entry.
        ValueError: A dim has no size.

    Example:
        >>> from specnest.interop.gymnasium import to_gymnasium
        >>> to_gymnasium({"gear": sn.Spec((), "int64", 5, 7)})
        Dict('gear': Discrete(3, start=5))
    """
    writers: dict[str, Callable[..., spaces.Space]] = {
        "numeric": _numbers,
        "text": functools.partial(_text, max_text_length=max_text_length),
        "sequence": _sequence,
        "one_of": _one_of,
        "graph": _graph,
    }
    return convert(spec, "Gymnasium", writers, _container)


def _spaces() -> Any:
    return importlib.import_module("gymnasium.spaces")


def _text(kind: Text, max_text_length: int) -> spaces.Text:
    if kind.shape:
        raise TypeError("Gymnasium has no space for string arrays")
    least, greatest = kind.lengths
    greatest = max(least, max_text_length) if greatest is None else greatest
    return _spaces().Text(greatest, min_length=least, charset=kind.alphabet or string.printable)


def _sequence(kind: SequenceOf, item: spaces.Space) -> spaces.Sequence:
    if kind.lengths != (0, None):
        raise TypeError(f"Gymnasium has no space for a sequence of {kind.format_limits()}")
    return _spaces().Sequence(item, stack=kind.is_stacked)


def _one_of(kind: OneOf, *options: spaces.Space) -> spaces.OneOf:
    if not hasattr(_spaces(), "OneOf"):
        raise TypeError("Gymnasium has OneOf only from version 1.0")
    return _spaces().OneOf(options)


def _graph(kind: Graph, *parts: spaces.Space) -> spaces.Graph:
    try:
        _spaces().Graph(_spaces().MultiBinary(1), None)
    except AssertionError:  # an older Gymnasium
        parts = tuple(map(_box_or_plain_discrete, parts, kind.nests))
    return _spaces().Graph(parts[0], parts[1] if kind.has_edges else None)


def _box_or_plain_discrete(space: spaces.Space, plan: Plan) -> spaces.Space:
    if isinstance(space, _spaces().Discrete) and space.dtype == np.int64 and space.start == 0:
        return space
    if plan.paths != ((),) or not plan.kinds[0].is_plain:
        raise TypeError("Gymnasium's Graph holds only one array of numbers in this version")
    return _box(plan.kinds[0])


def _numbers(kind: LeafKind) -> spaces.Space:
    shape, dtype = fixed_shape(kind, "Gymnasium"), kind.dtype
    if dtype == "bfloat16":
        raise TypeError("Gymnasium has no space for bfloat16 arrays")
    low, high = kind.full_bounds
    if (counts := count_values(kind)) is not None:
        if not shape:
            return _discrete(counts.item(), low.item(), kind.numpy_dtype)
        if dtype == "int64":
            return _spaces().MultiDiscrete(counts, start=low)
        if dtype == "int8" and not low.any() and np.all(high == 1):
            return _spaces().MultiBinary(shape[0] if len(shape) == 1 else shape)
    return _box(kind)


def _box(kind: LeafKind) -> spaces.Box:
    dtype, (low, high) = kind.dtype, kind.full_bounds
    box = _spaces().Box(low, high, kind.shape, kind.numpy_dtype)
    if dtype in ("int64", "uint64"):  # told that these limits are bounds, its sampler overflows
        box.bounded_below &= low > LIMITS["int64"][0]
        box.bounded_above &= high < LIMITS[dtype][1]
    return box


def _discrete(count: int, start: int, dtype: np.dtype[Any]) -> spaces.Discrete:
    discrete = _spaces().Discrete
    if dtype == np.int64:
        return discrete(count, start=start)
    if "dtype" in inspect.signature(discrete.__init__).parameters:
        return discrete(count, start=start, dtype=dtype)
    from specnest.interop._typed_discrete import TypedDiscrete

    return TypedDiscrete(count, start=start, dtype=dtype)


def _container(form: Form, children: dict[Any, Any]) -> spaces.Space:
    if form.kind == NONE:
        raise TypeError("Gymnasium has no space for None")
    if form.kind in (MAPPING, RECORD):
        return _spaces().Dict(list(children.items()))  # given a dict, it would sort the keys
    return _spaces().Tuple(children.values())


@skip_autograph
def flat_layout(space: spaces.Space) -> FlatLayout:
    """The layout whose vectors equal those of `gymnasium.spaces.flatten`.

    `Discrete` and `MultiDiscrete` are one-hot, a `Box` never is, and a `Dict` keeps its own order.
    The vectors are float32, or float64 if some `Box` has values that float32 would round.

    Raises:
        TypeError: The space holds a `Text`, `Sequence`, `OneOf` or `Graph`.

    Example:
        >>> from gymnasium.spaces import Box, Dict, Discrete
        >>> from specnest.interop.gymnasium import flat_layout
        >>> flat_layout(Dict(image=Box(0, 255, (7, 7, 3), "uint8"), direction=Discrete(4))).size
        151
    """
    if library_of(type(space)) is None:  # a spec does not say whether it was a Discrete or a Box
        raise TypeError(f"expected a space, got {type(space).__name__}; specs have FlatLayout")
    plan, one_hot = plan_of(space), _discrete_parts(space)
    leaves = zip(plan.kinds, masks_by_leaf(plan.tree, one_hot), strict=True)
    fits = all(is_one_hot or fits_float32(kind) for kind, is_one_hot in leaves)
    return FlatLayout(plan, one_hot=one_hot, order="given", dtype="float32" if fits else "float64")


def _discrete_parts(space: spaces.Space) -> object:
    """A partial nest with `True` for each space that Gymnasium makes one-hot."""
    reader = library_of(type(space))
    if reader is READERS["Dict"]:
        return {key: _discrete_parts(part) for key, part in space.spaces.items()}
    if reader is READERS["Tuple"]:
        return tuple(map(_discrete_parts, space.spaces))
    return True if reader in (READERS["Discrete"], READERS["MultiDiscrete"]) else None


# An array's content at one moment, as part of a cache's key


# Sizes in bytes. Hashing is some twenty times slower than copying or comparing.
_LONGEST_HASHED = 256
_LONGEST_ALWAYS_COPIED = 2**16


class _Unhashed(NamedTuple):
    data: bytes

    def __hash__(self) -> int:
        return 0


def _snapshot(array: Array) -> Hashable:
    """Equal only for arrays of equal shape, dtype and values."""
    if array.nbytes <= _LONGEST_HASHED:
        return array.shape, array.dtype, array.tobytes()
    # The bounds of an image are mostly one number, which is not worth keeping a million times.
    if array.nbytes > _LONGEST_ALWAYS_COPIED and _is_one_number(array):
        return array.shape, array.dtype, array.item(0)
    return array.shape, array.dtype, _Unhashed(array.tobytes())


def _is_one_number(array: Array) -> bool:
    return bool(array.item(0) == array.item(-1) and array.argmin() == array.argmax() == 0)
