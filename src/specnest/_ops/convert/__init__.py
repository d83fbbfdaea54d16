"""Bring a value into its spec's containers and dtypes, on any framework and device."""

import functools
from typing import Any

import numpy as np

from specnest._arrays.checked_cast import as_dtype, checked_cast, checked_host_cast, read_lists
from specnest._backends import (
    NUMPY_BACKEND,
    Backend,
    BackendName,
    backend_named,
    backend_of_array,
    for_device,
)
from specnest._backends.base import Dims
from specnest._base.bounds import Array
from specnest._base.dims import SpecDim, tie_of
from specnest._base.errors import raise_for
from specnest._base.tracing import outside_graph
from specnest._nest.match import ABSENT
from specnest._ops import fast_values
from specnest._ops.arguments import least_sizes
from specnest._ops.convert.reading import gather_loosely
from specnest._plan.batch import device_of_leaves
from specnest._plan.boxes import map_inside
from specnest._plan.entry import must_leave_graph, takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build, each_leaf, to_user_values
from specnest._plan.shapes import agree, backend_of_leaves, check_shapes
from specnest._plan.storable import as_storable
from specnest._specs.boxed import boxes_of


@takes_data("value")
def convert(
    value: object,
    spec: object,
    *,
    backend: BackendName | None = None,
    device: Any = None,
    allow_extra_keys: bool = False,
) -> Any:
    """The value in the spec's containers and dtypes. It is copied only where it must be.

    Shapes are checked; bounds are not.

    Args:
        value: A nest with any outer dims, of any framework's arrays, Python scalars or nested
            lists. Dicts and lists can stand for the spec's other containers.
        spec: Its spec.
        backend: The framework of the result. By default that of `device`, or else the value's.
        device: Where to put the result. By default arrays stay where they are.
        allow_extra_keys: Drop keys that the spec does not have, rather than refuse them.

    Raises:
        ValueError: A cast would wrap, overflow or drop a fraction. It may round a float. While
            tracing, a cast that could do any of those is refused.

    Example:
        >>> spec = {"gear": sn.Spec((), "uint8"), "x": sn.Spec((2,), "float32")}
        >>> sn.convert({"gear": 3, "x": [0.5, 1]}, spec)
        {'gear': array(3, dtype=uint8), 'x': array([0.5, 1. ], dtype=float32)}
    """
    plan = plan_of(spec)
    if device is None and (converted := fast_values.convert(plan, value, backend)) is not None:
        return converted
    return _convert(backend, device, allow_extra_keys, value, plan, None)


def _convert(
    backend: BackendName | None,
    device: Any,
    allow_extra_keys: bool,
    value: object,
    plan: Plan,
    required: Dims | None,
) -> Any:
    """`required` is the outer shape of a value inside another, with `None` for a free size."""
    again = functools.partial(_convert, backend, device, allow_extra_keys)
    leaves = gather_loosely(plan, value, allow_extra_keys)
    xp = _choose_backend(plan, leaves, backend, device)
    if must_leave_graph(xp):
        return outside_graph(again)(value, plan, required)
    is_moved = device is not None
    if is_moved or (device := device_of_leaves(xp, leaves)) is None:
        device = xp.parse_device(device)
    plan = as_storable(xp, plan, device)

    def cast(kind: LeafKind, leaf: Any) -> Any:
        kind.require_dense()
        if kind.holds_nests:
            return ABSENT  # until the other leaves have told the outer shape
        return _cast(kind.backend_within(xp), leaf, kind.dtype, device)

    def place(kind: LeafKind, x: Any, leaf: Any) -> Any:
        if kind.holds_nests:
            return map_inside(kind, _with_tuples(kind.to_array(leaf, outer or ())), again)
        leaf_backend = kind.backend_within(xp)
        if backend_of_array(x) is not leaf_backend:
            return leaf_backend.share(x, device)
        return xp.to_device(x, device) if is_moved and leaf_backend is xp else x

    arrays = _with_hidden_dims(plan, leaves, each_leaf(plan, cast, leaves), required)
    outer, faults = check_shapes(plan, arrays, required)
    raise_for(faults)
    arrays = each_leaf(plan, place, arrays, leaves)
    if plan.holds_nests or required is not None:  # only now has every leaf a shape
        outer, faults = check_shapes(plan, arrays)
        raise_for(faults)
    arrays = xp.checked(outer, plan, arrays)
    return build(plan, to_user_values(xp, plan, arrays), outer or ())


def _choose_backend(
    plan: Plan, leaves: list[Any], backend: BackendName | None, device: Any
) -> Backend:
    if backend is not None:
        return backend_named(backend)
    own = backend_of_leaves(leaves)
    # A name such as "cpu" is JAX's as much as PyTorch's.
    if device is not None and not (own.name == "jax" and isinstance(device, str)):
        return for_device(device)
    has_arrays = any(backend_of_array(leaf) for leaf in leaves)
    return own if has_arrays or plan.backend is None else backend_named(plan.backend)


def _cast(xp: Backend, leaf: Any, dtype: str, device: Any) -> Any:
    """The leaf in `dtype`: as an array of `xp` if it is one, and else on the host."""
    owner = backend_of_array(leaf)
    if owner is None and xp.tracing() and not _is_array_like(leaf):
        return as_dtype(xp, leaf, dtype, device)
    if owner is None:
        return checked_host_cast(leaf, dtype) if _is_array_like(leaf) else read_lists(leaf, dtype)
    if owner.stored_values(leaf) is not None:
        raise TypeError("expected a dense array, got a sparse one")
    if owner is NUMPY_BACKEND:
        return checked_host_cast(leaf, dtype)
    if owner is xp:
        return checked_cast(xp, leaf, dtype)
    if owner.is_traced(leaf):
        raise TypeError(f"an array that {owner.name} is tracing cannot leave it for {xp.name}")
    array = checked_host_cast(owner.to_host(leaf), dtype)
    return _decoded(array) if dtype == "string" else array


def _is_array_like(leaf: object) -> bool:
    """Such as an image, a column of a table or a data set on disk."""
    return hasattr(leaf, "__array__") or hasattr(leaf, "__array_interface__")


def _decoded(strings: Array) -> Array:
    """TensorFlow's bytes as text, unless they are no text."""
    try:
        return np.array([item.decode() for item in strings.flat], object).reshape(strings.shape)
    except UnicodeDecodeError:
        return strings


def _with_tuples(boxes: Array) -> Array:
    """The values of a sequence, union or graph are tuples, which JSON has made lists."""
    items = (tuple(item) if isinstance(item, list) else item for item in boxes.flat)
    return boxes_of(items, boxes.shape)


def _with_hidden_dims(
    plan: Plan, leaves: list[Any], arrays: list[Any], required: Dims | None
) -> list[Any]:
    """An empty list shows no dims after its 0. Take them from the spec and the other leaves."""
    shapes = [_owner(x).shape(x) or () for x in arrays]
    is_cut = [
        isinstance(leaf, list | tuple) and shape[-1:] == (0,)
        for leaf, shape in zip(leaves, shapes, strict=True)
    ]
    if not any(is_cut):
        return arrays
    outers = [
        _least_outer(shape, inner) if cut else shape[: max(0, len(shape) - len(inner))]
        for shape, inner, cut in zip(shapes, plan.shapes, is_cut, strict=True)
    ]
    outer = sorted([*outers, (0,) * len(required or ())], key=lambda dims: -len(dims))[0]
    sizes = least_sizes(plan)
    for shape, inner in zip(shapes, plan.shapes, strict=True):
        for dim, size in zip(inner, shape[len(outer) :], strict=False):
            if (tie := tie_of(dim)) and size is not None:
                sizes[tie[0]] = size - tie[1]

    def size_of(dim: SpecDim) -> int:
        if tie := tie_of(dim):
            return max(0, sizes[tie[0]] + tie[1])
        return dim if isinstance(dim, int) else 0

    def restore(kind: LeafKind, x: Any, shape: Dims, cut: bool) -> Any:
        whole = (*outer, *[size_of(dim) for dim in kind.shape])
        return _owner(x).reshape(x, shape + whole[len(shape) :]) if cut else x

    return each_leaf(plan, restore, arrays, shapes, is_cut)


def _owner(x: Any) -> Backend:
    return backend_of_array(x) or NUMPY_BACKEND


def _least_outer(shown: Dims, inner: Dims) -> Dims:
    """The fewest of the dims that an empty list shows that must be outer ones."""
    ranks = [r for r in range(len(shown)) if agree(shown[r:], inner[: len(shown) - r])]
    return shown[: ranks[0]] if ranks else shown
