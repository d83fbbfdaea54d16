"""Specs as dm_env specs."""

from typing import Any

from dm_env import specs

from specnest._core.spec import BaseSpec
from specnest._core.tracing import skip_autograph
from specnest.interop._convert import convert, count_values, fixed_shape, has_bounds

__all__ = ["to_dm_env"]


@skip_autograph
def to_dm_env(spec: Any) -> Any:
    """The same nest with dm_env's specs at its leaves.

    An integer scalar counted from zero is a `DiscreteArray`, a string leaf a `StringArray`, any
    other leaf with a bound a `BoundedArray`, and the rest are `Array`.

    Raises:
        TypeError: A leaf is sparse.
        ValueError: A dim has no size.

    Example:
        >>> from specnest.interop.dm_env import to_dm_env
        >>> to_dm_env({"gear": sn.Spec((), "int32", 0, 5)})["gear"].num_values
        6
    """
    return convert(spec, _leaf)


def _leaf(spec: BaseSpec) -> Any:
    shape = fixed_shape(spec, "dm_env")
    if spec._dtype == "string":
        return specs.StringArray(shape, name=spec.name)
    if not has_bounds(spec):
        return specs.Array(shape, spec.dtype, spec.name)
    low, high = spec._low.unpack(), spec._high.unpack()
    if not shape and low == 0 and (count := count_values(spec)) is not None:
        return specs.DiscreteArray(count.item(), spec.dtype, spec.name)
    return specs.BoundedArray(shape, spec.dtype, low, high, spec.name)
