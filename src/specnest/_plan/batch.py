"""A value that has been checked against its spec, ready for one backend to compute with."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from specnest._arrays.casting import reads_as
from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array, backend_of_array_or_scalar
from specnest._backends.base import Dims
from specnest._base.dtypes import FORMATS, LIMITS
from specnest._base.errors import brief, raise_for
from specnest._base.tracing import compiling
from specnest._plan.frozen import plan_of
from specnest._plan.host import ANY_LAYOUT, read_values
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build, each_leaf, gather, to_user_values
from specnest._plan.shapes import backend_of_leaves, check_shapes
from specnest._plan.storable import as_storable
from specnest._plan.values import line_up

# A nest of arrays, in any containers. An operation that keeps them returns the type it was given.
NestT = TypeVar("NestT")


class Batch(NamedTuple):
    xp: Backend
    plan: Plan  # as the backend holds it
    leaves: list[Any]
    outer: Dims
    device: Any


def read_batch(
    value: Any, spec: Any, xp: Backend | None = None, required: Dims | None = None
) -> Batch:
    """Check the structure and the shapes, and make each leaf an array of one framework.

    That is `xp` if all the leaves are NumPy's. `required` is the outer shape of a value inside
    another, with `None` for a size that is free.
    """
    plan = plan_of(spec)
    if (
        xp is None
        and required is None
        and (seen := read_values(plan, (value,), ANY_LAYOUT, any_dtype=True))
    ):
        xp, leaves = seen[2], seen[0][0]
        device = xp.device_of(leaves[0])
        return Batch(xp, as_storable(xp, plan, device), leaves, seen[1], device)
    if required is None:
        leaves = gather(plan, value)
    else:
        leaves, faults = line_up(plan.tree, plan.paths, plan.kinds, value, False, required)
        raise_for(faults)
    known, faults = check_shapes(plan, leaves, required)
    raise_for(faults)
    own = backend_of_leaves(leaves)
    xp, leaves = xp if xp and own is NUMPY_BACKEND else own, own.checked(known, plan, leaves)
    device = device_of_leaves(xp, leaves)
    plan = as_storable(xp, plan, device)

    def read(kind: LeafKind, leaf: Any) -> Any:
        kind.require_dense()
        return as_backend_array(kind.backend_within(xp), leaf, kind.dtype, device)

    leaves = each_leaf(plan, read, leaves)
    return Batch(xp, plan, leaves, outer_of(xp, plan, leaves), device)


def outer_of(xp: Backend, plan: Plan, leaves: Sequence[Any]) -> Dims:
    """The outer shape of arrays that are known to fit the nest."""
    if not leaves:
        return ()
    dims = plan.kinds[0].backend_within(xp).dims(leaves[0])
    return dims[: len(dims) - len(plan.shapes[0])]


def require_dtypes(batch: Batch) -> None:
    def check(kind: LeafKind, leaf: Any) -> None:
        if (dtype := kind.backend_within(batch.xp).dtype(leaf)) != kind.dtype:
            raise ValueError(f"has dtype {dtype}, but the spec has {kind.dtype}")

    each_leaf(batch.plan, check, batch.leaves)


def build_like(xp: Backend, plan: Plan, leaves: list[Any], like: Any) -> Any:
    """Result arrays, of any outer shape, in the containers of `like`."""
    outer = outer_of(xp, plan, leaves) if leaves else None
    return build(plan, to_user_values(xp, plan, leaves), outer, like)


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
    if isinstance(leaf, str | bytes) and leaf[-1:] in ("\0", b"\0"):
        return xp.from_host(np.array(leaf, object), device)  # a fixed width would drop the NUL
    if owner is None:
        return xp.scalar(leaf, _dtype_for(leaf, dtype), device)
    if owner.stored_values(leaf) is not None:
        raise TypeError("expected a dense array, got a sparse one")
    if owner is NUMPY_BACKEND:
        array = np.asarray(leaf)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        return xp.from_host(array, device)
    if owner is not xp:
        raise TypeError(f"got a {owner.name} array in a nest of {xp.name} arrays")
    return leaf


def as_traceable(xp: Backend, x: Any, device: Any) -> Any:
    """Under Dynamo, which cannot read a NumPy array's dtype, that array as a tensor."""
    return xp.from_host(x, device) if compiling() and isinstance(x, np.ndarray) else x


def _dtype_for(scalar: Any, dtype: str) -> str:
    if backend_of_array_or_scalar(scalar) is None:
        raise TypeError(f"expected an array, got {type(scalar).__name__}")
    own = NUMPY_BACKEND.dtype(scalar)
    if reads_as(own, dtype) and _fits(scalar, dtype):
        return dtype
    if not _fits(scalar, own):
        raise ValueError(f"{brief(scalar)} is outside the range of {dtype}")
    return own


def _fits(scalar: Any, dtype: str) -> bool:
    if dtype in FORMATS:
        return not FORMATS[dtype].largest < abs(scalar) < math.inf
    return dtype not in LIMITS or LIMITS[dtype][0] <= scalar <= LIMITS[dtype][1]
