"""Read the arguments that several operations share."""

import functools
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from specnest._backends import (
    NUMPY_BACKEND,
    Backend,
    active_trace,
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
from specnest._base.errors import at_leaf, brief, each_at
from specnest._base.tracing import compiling, refuse
from specnest._nest.groups import is_instance
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached, each_leaf, named_ranges
from specnest._random.plan import DrawPlan
from specnest._random.stream import key_of

T = TypeVar("T")
Sizes = tuple[tuple[str | None, int], ...]

_WIDEST_ITEM = 32  # bytes, of a sampled string


def choose_backend(plan: Plan, backend: str | None, device: Any, *hints: Any) -> Backend | None:
    """The backend that was asked for or that the arguments imply, if any."""
    if backend is not None:
        return backend_named(backend)
    if device is not None:
        return for_device(device)
    for hint in hints:
        if (cls := type(hint)) is int or hint is None:
            continue
        for item in hint if cls is tuple or isinstance(hint, (list, tuple)) else (hint,):
            if type(item) is not int and type(item) is not np.ndarray and (xp := _implied_by(item)):
                return xp
    return None if plan.backend is None else backend_named(plan.backend)


def _implied_by(argument: Any) -> Backend | None:
    if _is_torch_generator(argument):
        return backend_named("torch")
    xp = backend_of_array_or_scalar(argument)
    return None if xp is NUMPY_BACKEND else xp


def _is_torch_generator(obj: Any) -> bool:
    return type(obj).__name__ == "Generator" and is_instance(obj, "torch", "Generator")


def parse_outer_dims(xp: Backend, outer_dims: Any) -> Dims:
    """Ints, or stand-ins for the sizes that `xp` will know only at run time."""
    if outer_dims is None:
        return ()
    if type(outer_dims) is int and outer_dims >= 0:
        return (outer_dims,)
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
    if type(sizes) is not dict and not isinstance(sizes, Mapping):
        raise TypeError(f"sizes must map the names of dims to sizes, got {brief(sizes)}")
    pairs = []
    for dim, size in sizes.items():
        name, offset = (dim, 0) if type(dim) is str else tie_of(dim) or (dim, 0)
        if type(size) is not int or size < 0 or compiling():
            size = parse_size(size, f"sizes[{dim!r}]")
        pairs.append((name, size - offset))
    return tuple(pairs)


class Layout(NamedTuple):
    """The leaves of a nest, once every dim has a size."""

    shapes: tuple[tuple[int, ...], ...]
    not_arrays: tuple[int, ...]  # the positions of those that users may get in another form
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
    not_arrays = tuple([i for i, it in enumerate(plan.kinds) if it.is_scalar or it.holds_nests])
    return Layout(shapes, not_arrays, MAX_SIZE // (_WIDEST_ITEM * largest), MAX_RANK - deepest)


def plans_in(plan: Plan) -> Iterator[Plan]:
    """The plan itself, and those of the nests inside its leaves."""
    yield plan
    for kind in plan.kinds:
        for inner in kind.inner().values():
            yield from plans_in(inner)


def _free_dims(plan: Plan) -> frozenset[str | None]:
    """The keys that `sizes=` can have."""
    dims = {dim for part in plans_in(plan) for shape in part.shapes for dim in shape}
    return frozenset((tie_of(dim) or (None,))[0] for dim in dims if not isinstance(dim, int))


def require_known_dims(plan: Plan, sizes: Sizes) -> None:
    """Refuse a size for a dim that no leaf has, which is most likely misspelt."""
    known = _free_dims(plan) if sizes else frozenset()
    for name, _ in sizes:
        if name not in known:
            what = "an unnamed dim" if name is None else "a dim of that name"
            hint = f"; it takes {brief(sorted(known, key=str))}" if known else ""
            raise ValueError(f"sizes has {brief(name)}, but no leaf has {what}{hint}")


def sizes_within(plan: Plan, sizes: Mapping[Any, int] | None) -> dict[Any, int] | None:
    """Those of a whole nest's `sizes=` that apply to this part of it."""
    if not sizes:
        return None
    known = cached(plan, _free_dims)
    return {dim: size for dim, size in sizes.items() if (tie_of(dim) or (dim,))[0] in known}


def least_sizes(plan: Plan) -> dict[str | None, int]:
    """A `sizes=` argument that makes every dim as short as it may be."""
    return {None: 0, **{name: sizes.least for name, sizes in cached(plan, named_ranges)}}


def item_bytes(kind: LeafKind) -> int:
    """The size of one sampled element in NumPy."""
    return kind.numpy_dtype.itemsize or _WIDEST_ITEM


def _extent(dims: Dims) -> int:
    """The number of elements, with zero and unknown dims as 1: NumPy limits that even so."""
    return math.prod([dim for dim in dims if isinstance(dim, int) and dim])


def require_possible(xp: Backend, plan: Plan, layout: Layout, outer: Dims, device: Any) -> None:
    """Refuse a leaf that cannot exist with these outer dims. Not for Dynamo, whose are symbols."""
    if device is not None and xp.name == "jax":
        shapes = [outer + shape for shape in layout.shapes]
        each_at(plan.paths, xp.require_placeable, shapes, [device] * len(shapes))
    rows = 1
    for dim in outer:
        if type(dim) is int and dim:
            rows *= dim
    if rows > layout.safe_rows or len(outer) > layout.safe_rank:
        each_leaf(plan, functools.partial(_require_size, outer), layout.shapes)


def _require_size(outer: Dims, kind: LeafKind, shape: tuple[int, ...]) -> None:
    if len(outer + shape) > MAX_RANK:
        raise ValueError(f"outer_dims and shape together have more than {MAX_RANK} dims")
    if _extent(outer + shape) * item_bytes(kind) > MAX_SIZE:
        raise ValueError(f"outer_dims {brief(outer)} with shape {shape} is too large to exist")


def at_position(plan: Plan, position: int, function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, for one leaf. An error that it raises comes to name that leaf."""
    try:
        return function(*arguments)
    except (TypeError, ValueError, NotImplementedError, OverflowError, ImportError) as error:
        raise at_leaf(plan.paths[position], error) from None


def hashable_dims(dims: ShapeLike) -> Any:
    """Dims for `cached`. Under Dynamo they stay as given, to be parsed where it does not look."""
    return as_trace_shape(dims) if compiling() else parse_shape(dims, "dims")


# `seed=` and `start=`. Each becomes an int, or stays a tensor if reading it would not do.


def parse_seed(xp: Backend, seed: Any, device: Any, backend_was_chosen: bool) -> Any:
    if seed is None or _is_generator(seed):
        if not backend_was_chosen and (tracer := active_trace()):
            refuse(
                f"a NumPy sample would be frozen into the {tracer} trace: pass backend={tracer!r}"
            )
        if seed is not None and xp.tracing():
            refuse("a generator would be frozen into the trace: pass a tensor as seed")
        seed = xp.fresh_seed(device) if seed is None else _advance(seed)
    if isinstance(seed, int) and not isinstance(seed, bool):
        return seed
    if (owner := backend_of_array(seed)) is None:
        raise TypeError(
            f"seed must be an int, an integer tensor, a JAX key, a generator or None; "
            f"got {brief(seed)}"
        )
    data = owner.seed_data(seed)
    if owner.dtype(data) not in INTEGERS:
        raise TypeError(f"seed must hold integers, got {owner.dtype(data)}")
    if owner.shape(data) not in ((), (2,)):
        raise ValueError(f"seed must be one integer or two words, got shape {owner.shape(data)}")
    if owner is xp and not owner.on_host(data):
        return data
    return read_key(data)


def read_key(seed: Any) -> int:
    """The key as an int, even if that waits for a device."""
    return seed if isinstance(seed, int) else key_of(_read(seed, "seed"))


def _read(tensor: Any, what: str) -> Any:
    owner = backend_of_array_or_scalar(tensor)
    assert owner is not None
    if owner.is_traced(tensor):
        raise TypeError(f"a {what} traced by {owner.name} needs backend={owner.name!r}")
    return owner.to_host(tensor).tolist()


def _is_generator(seed: Any) -> bool:
    if backend_of_array_or_scalar(seed):
        return False
    return _is_torch_generator(seed) or isinstance(
        seed, np.random.Generator | np.random.RandomState
    )


def _advance(generator: Any) -> int:
    if _is_torch_generator(generator):
        torch = sys.modules["torch"]
        words = torch.randint(2**32, (2,), generator=generator, device=generator.device)
        return key_of(words.tolist())
    return int.from_bytes(generator.bytes(8), "little")


def parse_start(xp: Backend, start: Any, outer: Dims, plans: Sequence[DrawPlan]) -> Any:
    if (owner := backend_of_array(start)) is not None:
        if owner.dtype(start) not in INTEGERS or owner.shape(start) != ():
            raise TypeError(f"start must be one integer, got {brief(start)}")
        if owner is not xp or not owner.is_traced(start):
            start = parse_size(_read(start, "start"), "start")
    elif not (compiling() and type(start) is int):
        start = parse_size(start, "start")
    if not outer and not (isinstance(start, int) and start == 0):
        raise ValueError("start counts rows of the first outer dim, so it needs outer_dims")
    if not compiling() and is_static((start, *outer)) and start:
        for plan in plans:
            plan.require_room(outer, start)
    return start
