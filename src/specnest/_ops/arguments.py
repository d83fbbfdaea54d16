"""Read the arguments that several operations share."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from specnest._backends import (
    NUMPY_BACKEND,
    Backend,
    backend_named,
    backend_of_array,
    backend_of_array_or_scalar,
    for_device,
)
from specnest._backends.base import Dims
from specnest._base.dims import (
    MAX_RANK,
    MAX_SIZE,
    Shape,
    ShapeLike,
    SpecDim,
    allows,
    as_trace_shape,
    format_range,
    is_static,
    parse_shape,
    parse_size,
    tie_of,
)
from specnest._base.dtypes import INTEGERS
from specnest._base.errors import brief
from specnest._base.tracing import compiling
from specnest._nest.groups import is_instance
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached, each_leaf, named_ranges

Sizes = tuple[tuple[str | None, int], ...]

_WIDEST_ITEM = 32  # bytes, of a sampled string


def choose_backend(plan: Plan, backend: str | None, device: Any, *hints: Any) -> Backend | None:
    """The backend that was asked for or that the arguments imply, if any."""
    if backend is not None:
        return backend_named(backend)
    if device is not None:
        return for_device(device)
    for hint in hints:
        if hint is None or type(hint) is int:
            continue
        for item in hint if isinstance(hint, list | tuple) else (hint,):
            if type(item) is not int and (xp := _implied_by(item)):
                return xp
    return None if plan.backend is None else backend_named(plan.backend)


def _implied_by(argument: Any) -> Backend | None:
    if is_torch_generator(argument):
        return backend_named("torch")
    xp = backend_of_array_or_scalar(argument)
    return None if xp is NUMPY_BACKEND else xp


def is_torch_generator(obj: Any) -> bool:
    return type(obj).__name__ == "Generator" and is_instance(obj, "torch", "Generator")


def parse_outer_dims(xp: Backend, outer_dims: Any) -> Dims:
    """Ints, or stand-ins for the sizes that `xp` will know only at run time."""
    if outer_dims is None:
        return ()
    if type(outer_dims) is tuple and len(outer_dims) <= MAX_RANK:
        for dim in outer_dims:
            if type(dim) is not int or dim < 0:
                break
        else:
            return outer_dims
    if backend_of_array_or_scalar(outer_dims) and not isinstance(outer_dims, str | bytes):
        dims = _sizes_in(xp, outer_dims, max_rank=1)
    elif isinstance(outer_dims, Iterable) and not isinstance(
        outer_dims, str | bytes | Mapping | set
    ):
        dims = []
        for dim in outer_dims:
            dims += _sizes_in(xp, dim, max_rank=0)
            if len(dims) > MAX_RANK:
                break
    else:
        raise TypeError(
            f"outer_dims must be an int, a sequence or a tensor; got {brief(outer_dims)}"
        )
    if len(dims) > MAX_RANK:
        raise ValueError(f"outer_dims has more than {MAX_RANK} dims")
    return tuple(dims)


def _sizes_in(xp: Backend, given: Any, max_rank: int) -> list[Any]:
    if type(given).__name__ == "SymInt" or (compiling() and type(given) is int and given >= 0):
        return [given]  # it may be symbolic, and must stay so
    if (owner := backend_of_array(given)) is None:
        return [parse_size(given, "outer_dims")]
    shape = owner.shape(given)
    if (
        shape is None
        or len(shape) > max_rank
        or (owner.dtype(given) not in INTEGERS and shape != (0,))
    ):
        got = f"{owner.dtype(given)} of shape {shape}"
        raise TypeError(f"outer_dims must be integers in at most one dim, got {got}")
    sizes = owner.sizes_in(given if shape else owner.reshape(given, (1,)))
    if compiling():
        return sizes
    if owner is not xp and not is_static(sizes):
        raise TypeError(f"outer_dims traced by {owner.name} need backend={owner.name!r}")
    return [parse_size(size, "outer_dims") if isinstance(size, int) else size for size in sizes]


def parse_sizes(sizes: Any) -> Sizes:
    if sizes is None:
        return ()
    if not isinstance(sizes, Mapping):
        raise TypeError(f"sizes must map the names of dims to sizes, got {brief(sizes)}")
    pairs = []
    for dim, size in sizes.items():
        name, offset = tie_of(dim) or (dim, 0)
        pairs.append((name, parse_size(size, f"sizes[{dim!r}]") - offset))
    return tuple(pairs)


class Layout(NamedTuple):
    """The leaves of a nest, once every dim has a size."""

    dtypes: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]
    # Outer dims within these limits suit every leaf, which spares checking each.
    safe_rows: int
    safe_rank: int


def lay_out(plan: Plan, sizes: Sizes) -> Layout:
    known, ranges = dict(sizes), dict(named_ranges(plan))

    def size_of(dim: SpecDim, shape: Shape) -> int:
        if isinstance(dim, int):
            return dim
        name, offset = tie_of(dim) or (None, 0)
        if name not in known:
            raise ValueError(f"shape {shape} needs a size: pass sizes={{{name!r}: ...}}")
        if name is not None and not allows(ranges[name], known[name]):
            wanted = format_range(ranges[name])
            raise ValueError(f"dim {brief(name)} must be {wanted}, but sizes has {known[name]:,}")
        return known[name] + offset

    shapes = tuple(each_leaf(plan, lambda it: tuple([size_of(dim, it.shape) for dim in it.shape])))
    largest = max([1] + [_extent(shape) for shape in shapes])
    deepest = max([0] + [len(shape) for shape in shapes])
    dtypes = tuple([kind.dtype for kind in plan.kinds])
    return Layout(dtypes, shapes, MAX_SIZE // (_WIDEST_ITEM * largest), MAX_RANK - deepest)


def least_sizes(plan: Plan) -> dict[str | None, int]:
    """A `sizes=` argument that makes every dim as short as it may be."""
    return {None: 0, **{name: sizes.least for name, sizes in cached(plan, named_ranges)}}


def item_bytes(kind: LeafKind) -> int:
    """The size of one sampled element in NumPy."""
    return kind.numpy_dtype.itemsize or _WIDEST_ITEM


def _extent(dims: Dims) -> int:
    """The number of elements, with zero and unknown dims as 1: NumPy limits that even so."""
    return math.prod([dim for dim in dims if isinstance(dim, int) and dim])


def plainly_fit(outer: Any, layout: Layout) -> bool:
    """Whether `outer` is a tuple of positive ints that suits every leaf."""
    if type(outer) is not tuple or len(outer) > layout.safe_rank:
        return False
    rows = 1
    for dim in outer:
        if type(dim) is not int or dim < 1:
            return False
        rows *= dim
    return rows <= layout.safe_rows


def require_possible(xp: Backend, plan: Plan, layout: Layout, outer: Dims, device: Any) -> None:
    """Refuse a leaf that cannot exist with these outer dims."""
    if compiling():
        return
    if device is not None and xp.name == "jax":
        each_leaf(plan, lambda _, shape: xp.require_placeable(outer + shape, device), layout.shapes)
    if plainly_fit(outer, layout):
        return

    def check(kind: LeafKind, shape: tuple[int, ...]) -> None:
        if len(outer + shape) > MAX_RANK:
            raise ValueError(f"outer_dims and shape together have more than {MAX_RANK} dims")
        if _extent(outer + shape) * item_bytes(kind) > MAX_SIZE:
            raise ValueError(f"outer_dims {brief(outer)} with shape {shape} is too large to exist")

    each_leaf(plan, check, layout.shapes)


def hashable_dims(dims: ShapeLike) -> Any:
    """Dims for `cached`. Under Dynamo they stay as given, to be parsed where it does not look."""
    return as_trace_shape(dims) if compiling() else parse_shape(dims, "dims")
