"""dm_env's specs, in both directions."""

from typing import Any

from dm_env import specs

from specnest._core.record import Record
from specnest._core.registry import Reader
from specnest._core.spec import Spec
from specnest._core.tracing import skip_autograph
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
        TypeError: A leaf is sparse or one-hot, or a sequence, a one-of or a graph.
        ValueError: A dim has no size.

    Example:
        >>> from specnest.interop.dm_env import to_dm_env
        >>> to_dm_env({"gear": sn.Spec((), "int32", 0, 5)})["gear"].num_values
        6
    """
    return convert(spec, "dm_env", {"numeric": _numbers, "complex": _numbers, "text": _strings})


def _strings(record: Record) -> specs.StringArray:
    return specs.StringArray(fixed_shape(record, "dm_env"), name=record.name)


def _numbers(record: Record) -> specs.Array:
    shape = fixed_shape(record, "dm_env")
    if not record.has_bounds:
        return specs.Array(shape, record.numpy_dtype, record.name)
    low, high = record.bounds
    if not shape and low == 0 and (count := count_values(record)) is not None:
        return specs.DiscreteArray(count.item(), record.numpy_dtype, record.name)
    return specs.BoundedArray(shape, record.numpy_dtype, low, high, record.name)
