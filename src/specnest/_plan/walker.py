"""The walker: take a value apart against its plan, and check each leaf's shape and dtype.

loops/walk.h does that for NumPy arrays and tensors that fit. The Python here is its twin: it serves
while tracing, for other frameworks and kinds of leaf, and it alone describes a mismatch.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from specnest._arrays.casting import dtype_fault, reads_as
from specnest._arrays.checked_cast import read_lists
from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array, backend_of_array_or_scalar
from specnest._backends.base import Dims
from specnest._base.dims import MAX_SIZE, SpecDim, tie_of
from specnest._base.dtypes import COMPLEX_PARTS, FORMATS, LIMITS
from specnest._base.errors import Violation, at_leaf, brief, misfit, no_array, raise_for
from specnest._base.tracing import compiling, current_loops
from specnest._native import NO_LOOPS, Loops, array_types
from specnest._nest.match import ABSENT, match
from specnest._nest.tree import Node
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import (
    Plan,
    build,
    cached,
    each_leaf,
    named_ranges,
    present_in,
    to_user_values,
)
from specnest._plan.shapes import agree, backend_of_leaves, check_shapes
from specnest._plan.storable import as_storable

# A nest of arrays, in any containers. An operation that keeps them returns the type it was given.
NestT = TypeVar("NestT")

# How a value is to be read. loops/nests.h has the same numbers.
EXACT_DTYPES = 1  # else a leaf may have any dtype
EXTRA_KEYS = 2  # mappings may have more keys than the spec
AS_GIVEN = 4  # only for `walk`: Python's scalars and NumPy arrays among tensors stay as they are
LOOSELY = 8  # only for `walk`: nested lists are arrays, and strings objects
IN_PLACE = 16  # the leaves will be written to, so they must be the value's own


class Batch(NamedTuple):
    """A value that fits its spec, ready for one backend to compute with."""

    xp: Backend
    plan: Plan  # of the entries that the value has, as the backend holds them
    leaves: list[Any]
    outer: Dims
    device: Any
    loops: Loops  # the C, if it may touch these leaves


class LeafTable(NamedTuple):
    """A plan as loops/walk.h reads it."""

    tree: Node
    dtypes: tuple[
        np.dtype[Any] | Literal[False] | None, ...
    ]  # None for text; False if C cannot read it
    shapes: tuple[tuple[int | tuple[int, int] | None, ...], ...]  # a named dim is (number, offset)
    ranges: tuple[tuple[int, int], ...]  # of each name, by its number
    kinds: tuple[LeafKind, ...]
    as_array: Callable[[LeafKind, object, bool], object]
    batch_class: type[Batch]
    numpy_backend: Backend


def walk(plan: Plan, value: object, how: int) -> Batch | None:
    """By the C walker alone. `None` means only that its twin must look."""
    batch: Batch | None = current_loops().walk(plan, table_of, value, how)
    return batch


def table_of(plan: Plan) -> LeafTable:
    """The C walker calls this for a plan that has no table yet."""
    plan.table = table = cached(plan, _make_table)
    return table


def _make_table(plan: Plan) -> LeafTable:
    ranges = dict(named_ranges(plan))
    numbers = {name: number for number, name in enumerate(ranges)}

    def read_dim(dim: SpecDim) -> Any:
        return (numbers[tie[0]], tie[1]) if (tie := tie_of(dim)) else dim

    def read_dtype(kind: LeafKind) -> np.dtype[Any] | Literal[False] | None:
        if kind.has_fixed_size:
            return kind.numpy_dtype
        return False if kind.holds_nests or kind.is_sparse else None

    dtypes = tuple(map(read_dtype, plan.kinds))
    shapes = tuple([tuple(map(read_dim, shape)) for shape in plan.shapes])
    ends = tuple([(least, MAX_SIZE if most is None else most) for least, most in ranges.values()])
    return LeafTable(plan.tree, dtypes, shapes, ends, plan.kinds, _as_numpy, Batch, NUMPY_BACKEND)


def _as_numpy(kind: LeafKind, leaf: object, lists_too: bool) -> object:
    """For the C walker, a leaf of a type that it does not know, if that is host data."""
    if lists_too and (isinstance(leaf, list | tuple) or type(leaf) is bytes):
        array = read_lists(leaf, kind.dtype)
        return array if array.size else None  # an empty list hides dims
    if kind.takes_whole(leaf):
        return _stand_in(kind, leaf, ())
    if backend_of_array_or_scalar(leaf) is NUMPY_BACKEND:
        return as_backend_array(NUMPY_BACKEND, leaf, kind.dtype, None)
    return None


def read_batch(
    value: object,
    spec: object,
    how: int = 0,
    *,
    required: Dims | None = None,
    xp: Backend | None = None,
) -> Batch:
    """Check the structure and the shapes, and make each leaf an array of one framework.

    That is `xp` if all the leaves are NumPy's. `required` is the outer shape of a value inside
    another, with `None` for a size that is free.
    """
    plan = plan_of(spec)
    if plan.optional:
        plan = present_in(plan, value)
    batch: Batch | None = current_loops().walk(plan, table_of, value, how)
    if batch and xp is None and (required is None or agree(required, batch.outer)):
        return batch

    given, faults = line_up(plan, value, bool(how & EXTRA_KEYS), required)
    known, misshapen = check_shapes(plan, given, required)
    raise_for(faults or misshapen)
    own = backend_of_leaves(given)
    xp, leaves = xp if xp and own is NUMPY_BACKEND else own, own.checked(known, plan, given)
    device = device_of_leaves(xp, leaves)
    plan = as_storable(xp, plan, device)
    leaves = each_leaf(plan, lambda kind, leaf: read_leaf(xp, kind, leaf, device, how), leaves)
    outer = outer_of(xp, plan, leaves)
    if how & IN_PLACE and xp.is_mutable:
        each_leaf(plan, _require_held, given, gather(plan, value))
        leaves = given
    return Batch(xp, plan, leaves, outer, device, loops_for(xp))


def loops_for(xp: Backend) -> Loops:
    """The C serves NumPy, and PyTorch while nothing records its operations."""
    loops = current_loops()
    return loops if xp.is_mutable and loops is not NO_LOOPS and xp.runs_plainly() else NO_LOOPS


def read_leaf(xp: Backend, kind: LeafKind, leaf: Any, device: Any, how: int) -> Any:
    kind.require_dense()
    on, owner = kind.backend_within(xp), backend_of_array_or_scalar(leaf)
    if owner and (owner.dtype(leaf) == "string") != (kind.dtype == "string"):
        got = owner.dtype(leaf)
        detail = f"expected dtype {kind.dtype}, got {got}"
        raise misfit("dtype", detail, got, kind.dtype, of_type=not how & EXACT_DTYPES)
    array = as_backend_array(on, leaf, kind.dtype, device)
    if how & EXACT_DTYPES and (fault := dtype_fault((), on.dtype(array), kind.dtype, False)):
        if backend_of_array(leaf) is None:
            fault = fault._replace(detail=f"{brief(leaf)} is no value of {kind.dtype}")
        raise_for([fault])
    return array


def _require_held(kind: LeafKind, leaf: object, again: object) -> None:
    """A lazy stack of TensorDicts makes its tensors as it is asked, so a write would be lost."""
    if leaf is not again and kind.has_fixed_size:
        raise TypeError("it is not held as one array, so it cannot be written in place")


def gather(plan: Plan, value: object) -> list[Any]:
    """The leaves of a value, which must have the plan's structure. Each is an array or scalar."""
    leaves, faults = line_up(plan, value)
    raise_for(faults)
    return leaves


def line_up(
    plan: Plan, value: object, extra_keys: bool = False, required: Dims | None = None
) -> tuple[list[Any], list[Violation]]:
    """The leaves in layout order, and every fault of structure.

    A leaf whose values are no arrays needs an outer rank: that of `required`, else of the others.
    """
    kinds = plan.kinds
    found = None if plan.holds_nests else current_loops().gather(plan.tree, value, array_types)
    if found is not None:
        return found, []
    whole: set[int] = set()

    def is_leaf(position: int, candidate: object) -> bool:
        if takes := kinds[position].takes_whole(candidate):
            whole.add(position)
        return takes

    leaves, faults = match(plan.tree, value, extra_keys, is_leaf)
    boxed = [i for i, kind in enumerate(kinds) if kind.holds_nests and leaves[i] is not ABSENT]
    for position in whole.difference(boxed):
        leaves[position] = _stand_in(kinds[position], leaves[position], ())
    outer = _commonest_outer(kinds, leaves) if boxed and required is None else required
    for position in boxed:
        try:
            leaves[position] = _stand_in(kinds[position], leaves[position], outer or ())
        except ValueError as error:
            faults.append(Violation(plan.paths[position], "structure", str(error)))
            leaves[position] = ABSENT
        except TypeError as error:
            raise at_leaf(plan.paths[position], error) from None
    return leaves, faults


def _stand_in(kind: LeafKind, value: object, outer: Dims) -> Any:
    """An array for a tuple of values. It is read-only, since a write would not reach the tuple."""
    array = kind.to_array(value, outer)
    if array is not value:
        array.flags.writeable = False
    return array


def _commonest_outer(kinds: tuple[LeafKind, ...], leaves: list[Any]) -> tuple[Any, ...]:
    votes: Counter[tuple[Any, ...]] = Counter()
    for kind, leaf in zip(kinds, leaves, strict=True):
        shape = () if kind.holds_nests else tuple(getattr(leaf, "shape", ()))
        if not kind.holds_nests and leaf is not ABSENT and len(shape) >= len(kind.shape):
            votes[shape[: len(shape) - len(kind.shape)]] += 1
    # Not `max`, whose `key` PyTorch 2.11 cannot trace.
    return [*sorted(votes, key=lambda outer: -votes[outer]), ()][0]


def outer_of(xp: Backend, plan: Plan, leaves: Sequence[Any]) -> Dims:
    """The outer shape of arrays that are known to fit the nest."""
    if not leaves:
        return ()
    dims = plan.kinds[0].backend_within(xp).dims(leaves[0])
    return dims[: len(dims) - len(plan.shapes[0])]


def build_like(xp: Backend, plan: Plan, leaves: list[Any], like: Any) -> Any:
    """Result arrays, of any outer shape, in the containers of `like`."""
    values = to_user_values(xp, plan, leaves) if plan.has_own_forms else leaves
    built = current_loops().build(plan.tree, values, ..., like)  # few need the outer shape
    if built is not NotImplemented:
        return built
    return build(plan, values, outer_of(xp, plan, leaves) if leaves else None, like)


def device_of_leaves(xp: Backend, leaves: Sequence[Any]) -> Any:
    for leaf in leaves:
        if backend_of_array_or_scalar(leaf) is xp:
            return xp.device_of(leaf)
    return None


def backend_for_dtype(xp: Backend, dtype: str) -> Backend:
    """The backend that holds such a leaf in a nest of `xp`."""
    return NUMPY_BACKEND if dtype == "string" and not xp.has_strings else xp


def as_backend_array(xp: Backend, leaf: Any, dtype: str, device: Any) -> Any:
    """A dense leaf as an array of `xp`. A Python scalar takes `dtype` if that can hold it."""
    xp, owner = backend_for_dtype(xp, dtype), backend_of_array(leaf)
    # At a fixed width NumPy would drop a NUL at the end, and take an enum's name for its value.
    if isinstance(leaf, str | bytes) and (leaf[-1:] in ("\0", b"\0") or isinstance(leaf, Enum)):
        return xp.from_host(np.array(leaf, object), device)
    if owner is None:
        return xp.scalar(leaf, _dtype_for(leaf, dtype), device)
    if owner.stored_values(leaf) is not None:
        raise misfit("type", "expected a dense array, got a sparse one", "sparse", "dense")
    if owner is NUMPY_BACKEND:
        array = np.asarray(leaf)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        return xp.from_host(array, device)
    if owner is not xp:
        raise misfit(
            "type", f"got a {owner.name} array in a nest of {xp.name} arrays", owner.name, xp.name
        )
    return leaf


def as_traceable(xp: Backend, x: Any, device: Any) -> Any:
    """Under Dynamo, which cannot read a NumPy array's dtype, that array as a tensor."""
    return xp.from_host(x, device) if compiling() and isinstance(x, np.ndarray) else x


def _dtype_for(scalar: Any, dtype: str) -> str:
    if backend_of_array_or_scalar(scalar) is None:
        raise_for([no_array(scalar)])
    own = NUMPY_BACKEND.dtype(scalar)
    if reads_as(own, dtype) and _fits(scalar, dtype):
        return dtype
    if not _fits(scalar, own):
        raise misfit("bounds", f"{brief(scalar)} is outside the range of {dtype}", scalar)
    return own


def _fits(scalar: Any, dtype: str) -> bool:
    if dtype in COMPLEX_PARTS:
        parts = (scalar.real, scalar.imag) if isinstance(scalar, complex) else (scalar,)
        return all([_fits(part, COMPLEX_PARTS[dtype]) for part in parts])
    if dtype in FORMATS:
        return not FORMATS[dtype].largest < abs(scalar) < math.inf
    return dtype not in LIMITS or LIMITS[dtype][0] <= scalar <= LIMITS[dtype][1]
