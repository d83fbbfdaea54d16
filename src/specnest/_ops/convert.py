"""Bring a value into its spec's containers and dtypes, on any framework and device."""

import functools
from typing import Any, NamedTuple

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
from specnest._base.errors import misfit, raise_for
from specnest._base.tracing import outside_graph
from specnest._native import NO_LOOPS
from specnest._nest.match import ABSENT, match
from specnest._ops.arguments import least_sizes
from specnest._plan.boxes import map_inside
from specnest._plan.entry import must_leave_graph, takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build, each_leaf, finish, present_in, to_user_values
from specnest._plan.shapes import agree, backend_of_leaves, check_shapes
from specnest._plan.storable import as_storable
from specnest._plan.walker import (
    EXTRA_KEYS,
    LOOSELY,
    Batch,
    as_traceable,
    device_of_leaves,
    loops_for,
    walk,
)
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
        SpecError: The value does not fit, or a cast would wrap, overflow or drop a fraction. It
            may round a float. While tracing, a cast that could do any of those is refused.

    Example:
        >>> spec = {"gear": sn.Spec((), "uint8"), "x": sn.Spec((2,), "float32")}
        >>> sn.convert({"gear": 3, "x": [0.5, 1]}, spec)
        {'gear': array(3, dtype=uint8), 'x': array([0.5, 1. ], dtype=float32)}
    """
    xp = None if backend is None else backend_named(backend)
    return _convert(Request(xp, device, allow_extra_keys), value, plan_of(spec), None)


class Request(NamedTuple):
    """What `convert` is asked for, beside the value and its plan."""

    xp: Backend | None = None
    device: Any = None
    extra_keys: bool = False
    checks_shapes: bool = True  # `put` checks them itself, since it knows what they must be


def _convert(request: Request, value: object, plan: Plan, required: Dims | None) -> Any:
    if plan.optional:
        plan = present_in(plan, value)
    batch = converted(value, plan, request, required)
    leaves = to_user_values(batch.xp, plan, batch.leaves) if plan.has_own_forms else batch.leaves
    return build(plan, leaves, batch.outer)


def converted(value: object, plan: Plan, request: Request, required: Dims | None = None) -> Batch:
    """The leaves of `convert`. `required` is the outer shape of a value inside another."""
    xp, device, extra_keys, _ = request
    walked = None if required is not None else walk(plan, value, LOOSELY | EXTRA_KEYS * extra_keys)
    # Only the value as it was given shows whether it has arrays, or leaves the framework open.
    if walked is None or (xp is None and (plan.backend or device is not None)):
        leaves, faults = match(plan.tree, value, extra_keys, loosely=True)
        raise_for(faults)
        return _convert_unchecked(plan, leaves, request, required)
    xp = xp or walked.xp
    is_on_host = device is None and (xp is walked.xp or xp.defaults_to_host())
    loops, table = walked.loops if is_on_host else NO_LOOPS, plan.table
    assert table, "the walk has made it"
    leaves, rest = loops.convert(walked.leaves, table[1], xp is not NUMPY_BACKEND)
    if rest:
        place = _choose_device(xp, walked.leaves, device)
        plan = as_storable(xp, plan, place)
        convert_leaf = functools.partial(_convert_leaf, xp, place, device is not None)
        finish(plan, leaves, rest, convert_leaf, walked.leaves)
    return Batch(xp, plan, leaves, walked.outer, walked.device, loops)


def _convert_unchecked(
    plan: Plan, leaves: list[Any], request: Request, required: Dims | None
) -> Batch:
    """Their shapes are still unchecked, since a list or an image has none until it is read."""
    device = request.device
    xp = request.xp or _choose_backend(plan, leaves, device)
    if must_leave_graph(xp):
        return outside_graph(_convert_unchecked)(plan, leaves, request, required)
    place = _choose_device(xp, leaves, device)
    plan = as_storable(xp, plan, place)

    def cast(kind: LeafKind, leaf: Any) -> Any:
        kind.require_dense()
        if kind.holds_nests:
            return ABSENT  # until the other leaves have told the outer shape
        return _cast(kind.backend_within(xp), leaf, kind.dtype, place)

    def finish_leaf(kind: LeafKind, x: Any, leaf: Any) -> Any:
        if not kind.holds_nests:
            return _place(xp, place, device is not None, kind, x)
        try:
            boxes = _with_tuples(kind.to_array(leaf, outer or ()))
        except ValueError as error:
            raise misfit("structure", str(error)) from None
        return map_inside(
            kind, boxes, functools.partial(_convert, request._replace(checks_shapes=True))
        )

    arrays = _with_hidden_dims(plan, leaves, each_leaf(plan, cast, leaves), required)
    outer, faults = check_shapes(plan, arrays, required)
    raise_for(faults if request.checks_shapes else [])
    arrays = each_leaf(plan, finish_leaf, arrays, leaves)
    if not request.checks_shapes:
        return Batch(xp, plan, arrays, outer or (), place, loops_for(xp))
    if plan.holds_nests or required is not None:  # only now has every leaf a shape
        outer, faults = check_shapes(plan, arrays)
        raise_for(faults)
    return Batch(xp, plan, xp.checked(outer, plan, arrays), outer or (), place, loops_for(xp))


def _choose_backend(plan: Plan, leaves: list[Any], device: Any) -> Backend:
    own = backend_of_leaves(leaves)
    # A name such as "cpu" is JAX's as much as PyTorch's.
    if device is not None and not (own.name == "jax" and isinstance(device, str)):
        return for_device(device)
    has_arrays = any(backend_of_array(leaf) for leaf in leaves)
    return own if has_arrays or plan.backend is None else backend_named(plan.backend)


def _choose_device(xp: Backend, leaves: list[Any], device: Any) -> Any:
    own = device_of_leaves(xp, leaves) if device is None else None
    return xp.parse_device(device) if own is None else own


def _convert_leaf(xp: Backend, device: Any, is_moved: bool, kind: LeafKind, leaf: Any) -> Any:
    return _place(
        xp, device, is_moved, kind, _cast(kind.backend_within(xp), leaf, kind.dtype, device)
    )


def _place(xp: Backend, device: Any, is_moved: bool, kind: LeafKind, x: Any) -> Any:
    holder = kind.backend_within(xp)
    if backend_of_array(x) is not holder:
        return holder.share(x, device)
    return xp.move(x, device) if is_moved and holder is xp else x


def _cast(xp: Backend, leaf: Any, dtype: str, device: Any) -> Any:
    """The leaf in `dtype`: as an array of `xp` if it is one, and else on the host."""
    leaf = as_traceable(xp, leaf, device)
    owner = backend_of_array(leaf)
    if owner is None and xp.tracing() and not _is_array_like(leaf):
        return as_dtype(xp, leaf, dtype, device)
    if owner is None:
        return checked_host_cast(leaf, dtype) if _is_array_like(leaf) else read_lists(leaf, dtype)
    if owner.stored_values(leaf) is not None:
        raise misfit("type", "expected a dense array, got a sparse one", "sparse", "dense")
    if owner is NUMPY_BACKEND:
        return checked_host_cast(leaf, dtype)
    if owner is xp:
        return checked_cast(xp, leaf, dtype)
    if owner.is_traced(leaf):
        raise misfit("type", f"an array that {owner.name} is tracing cannot leave it for {xp.name}")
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
