"""The layout as three functions, with sorted keys and one `one_hot` for the whole nest."""

from collections.abc import Mapping
from typing import Any

from specnest._base.tracing import skip_autograph
from specnest._ops.arguments import parse_sizes
from specnest._ops.flatten import fast_paths
from specnest._ops.flatten.decode import decode
from specnest._ops.flatten.encode import encode
from specnest._ops.flatten.plan import Options, make_plan
from specnest._plan.entry import takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.plan import build, cached


@takes_data("value")
def flatten(
    value: object, spec: object, *, dtype: object = "float32", one_hot: bool = False
) -> Any:
    """All leaves side by side, in one array of shape `outer + (n,)`. Mapping keys are sorted.

    For a network, prefer `FlatLayout`: it lets you choose the one-hot leaves, does not pad them,
    and can normalize.

    Args:
        value: A nest with any outer dims.
        spec: Its spec, without string or sparse leaves. A complex element takes two places.
        dtype: The float dtype of the result.
        one_hot: Give each element of every integer leaf one place for each of the leaf's values.

    Raises:
        ValueError: A float would overflow `dtype`, or an integer is too large for it to hold
            exactly. While tracing, the spec's bounds must rule out the latter.

    Example:
        >>> spec = {"gear": sn.Spec((), "int64", 1, 3), "x": sn.Spec((2,), "float32")}
        >>> sn.flatten({"x": np.float32([7, 8]), "gear": 2}, spec, one_hot=True)
        array([0., 1., 0., 7., 8.], dtype=float32)
    """
    plan, options = plan_of(spec), (dtype, bool(one_hot), False, None, None)
    vector = fast_paths.encode(value, plan, options)
    return encode(value, plan, options) if vector is None else vector


@takes_data("vector")
def unflatten(
    vector: object, spec: object, *, one_hot: bool = False, sizes: Mapping[Any, int] | None = None
) -> Any:
    """The inverse of `flatten`, in the spec's dtypes. `FlatLayout.unflatten` also takes a mask.

    An integer is the nearest one, or with `one_hot` the arg-max among the element's own values.
    `sizes` is as in `sample_spec_nest`.

    Example:
        >>> sn.unflatten(np.float32([0.1, 0.9, 0]), {"a": sn.Spec((), "int32", 0, 2)}, one_hot=True)
        {'a': array(1, dtype=int32)}
    """
    plan, options = plan_of(spec), _options(one_hot, sizes)
    value = fast_paths.decode(vector, plan, options, None)
    return decode(vector, plan, options, None) if value is None else value


@skip_autograph
def flat_slices(
    spec: object, *, one_hot: bool = False, sizes: Mapping[Any, int] | None = None
) -> Any:
    """A nest of slices: where `flatten` puts each leaf. `FlatLayout.slices` is the like.

    Example:
        >>> sn.flat_slices({"b": sn.Spec((2, 3), "float32"), "a": sn.Spec((), "bool")})
        {'b': slice(1, 7, None), 'a': slice(0, 1, None)}
    """
    nest = plan_of(spec)
    plan = cached(nest, make_plan, *_options(one_hot, sizes))
    return build(nest, [slice(begin, end) for begin, end in plan.spans])


def _options(one_hot: bool, sizes: Mapping[Any, int] | None) -> Options:
    return "float32", bool(one_hot), False, None, () if sizes is None else parse_sizes(sizes)
