"""dm_env's specs, in both directions."""

from typing import Any

from dm_env import specs

from specnest._base.tracing import skip_autograph
from specnest._plan.leaf import LeafKind
from specnest._plan.registry import Reader
from specnest._specs.spec import Spec
from specnest.interop._convert import convert, count_values, fixed_shape, read_array_spec

__all__ = ["to_dm_env"]


def _read(spec: specs.Array) -> Spec:
    if spec.dtype.kind in "OSU" and getattr(spec, "string_type", None) is not str:
        raise TypeError("of dm_env's arrays of objects, only a StringArray of str can be a spec")
    return read_array_spec(spec)


READERS = {"Array": Reader(_read)}


@skip_autograph
def to_dm_env(spec: Any) -> Any:
    """The same nest with dm_env's specs at its leaves.

    An integer scalar counted from zero is a `DiscreteArray`, a string leaf a `StringArray`, any
    other leaf with a bound a `BoundedArray`, and the rest are `Array`. The limits of a `TextSpec`
    are dropped.

    Raises:
        TypeError: A leaf is sparse or one-hot, a sequence, a one-of or a graph, or optional.
        ValueError: A dim has no size.

    Example:
        >>> from specnest.interop.dm_env import to_dm_env
        >>> to_dm_env({"gear": sn.Spec((), "int32", 0, 5)})["gear"].num_values
        6
    """
    return convert(spec, "dm_env", {"numeric": _numbers, "complex": _numbers, "text": _strings})


def _strings(kind: LeafKind) -> specs.StringArray:
    return specs.StringArray(fixed_shape(kind, "dm_env"), name=kind.name)


def _numbers(kind: LeafKind) -> specs.Array:
    shape = fixed_shape(kind, "dm_env")
    if not kind.has_bounds:
        return specs.Array(shape, kind.numpy_dtype, kind.name)
    low, high = kind.bounds
    if not shape and low == 0 and (count := count_values(kind)) is not None:
        return specs.DiscreteArray(count.item(), kind.numpy_dtype, kind.name)
    return specs.BoundedArray(shape, kind.numpy_dtype, low, high, kind.name)
