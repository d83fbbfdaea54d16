"""Between a nest and one vector for each outer element, as networks take and give."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from specnest._arrays.casting import cast_to_nearest, is_between, limits_in, reads_as
from specnest._arrays.columns import Columns, within_bounds
from specnest._backends import Backend, backend_of_array
from specnest._core.bounds import Packed, first_index, pack
from specnest._core.dtypes import COMPLEX_PARTS, FORMATS, INTEGERS, LIMITS, parse_dtype
from specnest._core.errors import brief
from specnest._core.frozen import FrozenNest, build, cached, each_leaf, freeze
from specnest._core.record import Record
from specnest._core.tracing import precomputed, skip_autograph
from specnest._ops.support.arguments import Sizes, deliver, lay_out, parse_sizes
from specnest._ops.support.batch import adopt, read_batch
from specnest._ops.support.entry import takes_data


@takes_data("value")
def flatten(value: Any, spec: Any, *, dtype: Any = "float32", one_hot: bool = False) -> Any:
    """All leaves side by side, in one array of shape `outer + (n,)`. Mapping keys are sorted.

    Args:
        value: A nest with any outer dims.
        spec: Its spec, without string or sparse leaves. A complex element takes two places.
        dtype: The float dtype of the result.
        one_hot: Give each element of an integer leaf one place for each of the leaf's values.

    Raises:
        ValueError: An integer is too large for `dtype` to hold exactly. While tracing there are no
            values to look at, so the spec's bounds must rule that out.

    Example:
        >>> spec = {"gear": sn.Spec((), "int64", 1, 3), "x": sn.Spec((2,), "float32")}
        >>> sn.flatten({"x": np.float32([7, 8]), "gear": 2}, spec, one_hot=True)
        array([0., 1., 0., 7., 8.], dtype=float32)
    """
    xp, nest, leaves, outer, device = read_batch(value, spec)
    dtype = parse_dtype(dtype)
    if dtype not in FORMATS:
        raise TypeError(f"dtype must be a float dtype, got {dtype}")
    if dtype == "float64" and xp.index_dtype() == "int32":
        raise TypeError(f"{xp.name} holds no float64 while its 64-bit mode is off")

    def encode(record: Record, x: Any, columns: Columns | None, is_safe: bool) -> Any:
        if record.flat_form().parts == 2:
            x = xp.complex_parts(cast_to_nearest(xp, x, record.dtype))
        elif not reads_as(xp.dtype(x), dtype):
            raise TypeError(f"expected {record.dtype} values, got {xp.dtype(x)}")
        elif columns is not None:
            x = _one_hot(xp, record, x, columns)
        elif xp.dtype(x) in INTEGERS and (xp.on_host(x) or not is_safe):
            _require_exact(xp, x, dtype)
        return xp.reshape(xp.cast(x, dtype), (*outer, math.prod(xp.dims(x)[len(outer) :])))

    tables = cached(nest, _columns, one_hot), cached(nest, _bounds_are_exact, dtype)
    with xp.broadcasting():
        pieces = each_leaf(nest, encode, leaves, *tables)
    return xp.concat(pieces) if pieces else xp.zeros((dtype,), ((0,),), outer, device)[0]


def _columns(nest: FrozenNest, one_hot: bool) -> tuple[Columns | None, ...]:
    def columns(record: Record) -> Columns | None:
        return record.columns() if record.flat_form().can_be_one_hot and one_hot else None

    return tuple(each_leaf(nest, columns))


def _exact_up_to(dtype: str) -> int:
    return int(2 ** (FORMATS[dtype].fraction_bits + 1))


def _bounds_are_exact(nest: FrozenNest, dtype: str) -> tuple[bool, ...]:
    return tuple(
        not record.flat_form().can_be_one_hot
        or max(-int(record.bounds[0].min()), int(record.bounds[1].max())) <= _exact_up_to(dtype)
        for record in nest._records
    )


def _require_exact(xp: Backend, x: Any, dtype: str) -> None:
    reach = _exact_up_to(dtype)
    least, greatest = LIMITS[xp.dtype(x)]
    if max(-least, greatest) <= reach:
        return
    limit = f"{dtype} holds integers exactly only up to {reach:,}"
    if xp.is_traced(x):
        raise ValueError(f"{limit}; give the spec bounds within that, or pass a wider dtype=")
    fits = is_between(xp, x, *limits_in(xp.dtype(x), -reach, reach))
    _require_all(xp, x, fits, f"would be rounded: {limit}; pass a wider dtype=")


def _require_all(xp: Backend, x: Any, passes: Any, complaint: str) -> None:
    if not xp.all(passes):
        index = first_index(~xp.to_host(passes))
        raise ValueError(f"{xp.to_host(x)[index]}{f' at {list(index)}' * bool(index)} {complaint}")


def _one_hot(xp: Backend, record: Record, x: Any, columns: Columns) -> Any:
    integers = cast_to_nearest(xp, x, record.dtype)
    hot = xp.equal(integers[..., None], xp.constant(columns.values, xp.device_of(x)))
    if xp.on_host(x):
        is_same = xp.equal(cast_to_nearest(xp, integers, xp.dtype(x)), x)
        has_column = xp.sum(xp.cast(hot, "int32")) > 0
        _require_all(xp, x, is_same & has_column, "is not one of the spec's values")
    return hot


@takes_data("vector")
def unflatten(
    vector: Any, spec: Any, *, one_hot: bool = False, sizes: Mapping[Any, int] | None = None
) -> Any:
    """The inverse of `flatten`, in the spec's dtypes.

    An integer is the nearest one, or with `one_hot` the arg-max among the element's own values.
    `sizes` is as in `sample_spec_nest`.

    Example:
        >>> sn.unflatten(np.float32([0.1, 0.9, 0]), {"a": sn.Spec((), "int32", 0, 2)}, one_hot=True)
        {'a': array(1, dtype=int32)}
    """
    if (xp := backend_of_array(vector)) is None:
        raise TypeError(f"vector must be an array, got {brief(vector)}")
    device = xp.device_of(vector)
    nest = xp.as_storable(freeze(spec), device)
    shapes, edges = cached(nest, _places, one_hot, parse_sizes(sizes))
    vector = adopt(xp, vector, xp.dtype(vector), device)
    dims = xp.dims(vector)
    if not dims or (isinstance(dims[-1], int) and dims[-1] != edges[-1]):
        raise ValueError(f"vector must have {edges[-1]} numbers in its last dim, got shape {dims}")
    outer = dims[:-1]
    vector = xp.reshape(vector, (*outer, edges[-1]))  # checks a last dim unknown while tracing

    def decode(record: Record, columns: Columns | None, shape: Any, begin: int, end: int) -> Any:
        piece = xp.reshape(vector[..., begin:end], (*outer, *shape))
        if record.flat_form().parts == 2:
            leaf = xp.complex(xp.copy(cast_to_nearest(xp, piece, COMPLEX_PARTS[record.dtype])))
        elif columns is not None:
            leaf = _most_likely(xp, piece, columns, device)
        else:
            leaf = cast_to_nearest(xp, piece, record.dtype)
        return xp.copy(leaf) if leaf is piece else xp.as_array(leaf)

    columns = cached(nest, _columns, one_hot)
    with xp.broadcasting():
        leaves = each_leaf(nest, decode, columns, shapes, edges[:-1], edges[1:])
    return build(nest, deliver(xp, nest, leaves), outer)


def _most_likely(xp: Backend, scores: Any, columns: Columns, device: Any) -> Any:
    if xp.dtype(scores) not in FORMATS:
        scores = cast_to_nearest(xp, scores, "float32")
    allowed = within_bounds(xp, columns, device)
    if allowed is not None:
        never, low, high = _extremes(xp.dtype(scores))
        scores = xp.clip(scores, xp.constant(low, device), xp.constant(high, device))
        scores = xp.where(allowed, scores, xp.constant(never, device))
    return xp.take(xp.constant(columns.values, device), xp.argmax(scores))


@precomputed
def _extremes(dtype: str) -> tuple[Packed, ...]:
    # Half the least float, since TensorFlow's arg-max takes the least one for no candidate.
    return tuple(pack(x, dtype) for x in (-np.inf, -FORMATS[dtype].largest / 2, np.inf))


def _places(nest: FrozenNest, one_hot: bool, sizes: Sizes) -> tuple[Any, tuple[int, ...]]:
    """Each leaf's shape as numbers in the vector, and the offsets where leaves begin and end."""
    shapes, edges = [], [0]
    for record, shape, columns in zip(
        nest._records, lay_out(nest, sizes).shapes, _columns(nest, one_hot), strict=True
    ):
        extra = columns.values.shape if columns else (2,) * (record.flat_form().parts == 2)
        shapes.append(shape + extra)
        edges.append(edges[-1] + math.prod(shapes[-1]))
    return tuple(shapes), tuple(edges)


@skip_autograph
def flat_slices(spec: Any, *, one_hot: bool = False, sizes: Mapping[Any, int] | None = None) -> Any:
    """A nest of slices: where `flatten` puts each leaf along the last dim.

    Example:
        >>> sn.flat_slices({"b": sn.Spec((2, 3), "float32"), "a": sn.Spec((), "bool")})
        {'b': slice(1, 7, None), 'a': slice(0, 1, None)}
    """
    nest = freeze(spec)
    edges = cached(nest, _places, one_hot, parse_sizes(sizes))[1]
    return build(nest, [slice(edges[i], edges[i + 1]) for i in range(len(nest._records))])
