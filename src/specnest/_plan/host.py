"""The way into the compiled loops, for NumPy arrays and for host tensors that need no gradient.

One pass in loops/leaves.h checks a nest's shapes and dtypes, and gives its leaves as NumPy
arrays. `None` means that it declined: the general code then does the work, or names the fault.
"""

from typing import Any, NamedTuple

import numpy as np

from specnest import _native
from specnest._backends import NUMPY_BACKEND, Backend
from specnest._backends.base import Dims
from specnest._base.dims import Shape
from specnest._base.tracing import compiling
from specnest._native import array_types, native
from specnest._nest import tree
from specnest._plan.plan import Plan, cached, gather, to_user_values

# What will be done with the leaves. loops/leaves.h has the same numbers.
ANY_LAYOUT = 0  # left to their framework, so tensors stay tensors, of any device
READ = 1  # all read, so a strided one is copied
CONTIGUOUS_ONLY = 2  # a few rows read, so a strided one is declined
WRITE = 3  # those of the first value written, and the others' read


class LeafTable(NamedTuple):
    """What the compiled pass knows of a nest. It reads the first two fields."""

    dtypes: tuple[np.dtype[Any], ...]
    shapes: tuple[Shape, ...]
    has_scalars: bool


def make_plan(plan: Plan) -> LeafTable | tuple[()]:
    """Empty where the compiled loops cannot serve the nest."""
    kinds = plan.kinds
    if not all(kind.has_fixed_size for kind in kinds):
        return ()
    dtypes = tuple(kind.numpy_dtype for kind in kinds)
    return LeafTable(dtypes, plan.shapes, any(kind.is_scalar for kind in kinds))


_PLAN_KEY = (make_plan, ())  # as `cached` has it

# The leaves of each value, the first one's outer shape, and their backend.
Read = tuple[tuple[list[Any], ...], Dims, Backend]


class Host(NamedTuple):
    """Contiguous NumPy arrays, which may be the user's own, and the backend that they came from."""

    arrays: list[Any]
    outer: Dims
    xp: Backend


def table_of(plan: Plan) -> LeafTable | None:
    """`None` where the compiled loops cannot serve this nest or this call."""
    return (cached(plan, make_plan) or None) if native and not compiling() else None


def read_values(
    nest: Plan,
    values: tuple[Any, ...],
    use: int,
    any_dtype: bool = False,
    plan: LeafTable | None = None,
) -> Read | None:
    """With `any_dtype`, arrays may have other numeric dtypes than their specs."""
    if plan is None:
        if not native or compiling():
            return None
        # On a small nest each call counts, so the cache is read here.
        if not (plan := nest.cache.get(_PLAN_KEY) or cached(nest, make_plan) or None):
            return None
    read = native.read_values(
        values, nest.tree, plan, use, any_dtype, array_types, _native.tensor_class, NUMPY_BACKEND
    )
    if read is NotImplemented:  # other containers than the built-in ones
        try:
            lists = tuple([gather(nest, value) for value in values])
        except (TypeError, ValueError):
            return None
        if use == WRITE and any(are_copies(nest, values[0], lists[0])):
            return None
        return read_leaves(lists, plan, use, any_dtype)
    return read if read and (read[2] is NUMPY_BACKEND or read[2].runs_plainly()) else None


def read_leaves(
    lists: tuple[list[Any], ...], plan: LeafTable | None, use: int, any_dtype: bool = False
) -> Read | None:
    """The same for lists of leaves, where the compiled code is known to be usable.

    With no plan, any numeric array will do, and the whole shape of the first counts as outer.
    """
    read = native.read_values(
        lists, None, plan, use, any_dtype, array_types, _native.tensor_class, NUMPY_BACKEND
    )
    return read if read and (read[2] is NUMPY_BACKEND or read[2].runs_plainly()) else None


def read_host_array(x: object) -> Host | None:
    """One numeric array that has no spec. Its whole shape counts as outer."""
    read = read_leaves(([x],), None, READ) if native and not compiling() else None
    return Host(read[0][0], read[1], read[2]) if read else None


def are_copies(plan: Plan, value: object, leaves: list[Any]) -> list[bool]:
    """Which leaves were made as they were gathered, so that a write to them would be lost.

    Such are the tensors of a lazy stack, and the array that stands for a tuple of values.
    """
    return [leaf is not again for leaf, again in zip(leaves, gather(plan, value), strict=True)]


def deliver_host(
    plan: Plan, xp: Backend, arrays: list[Any], outer: Dims | None, like: object = None
) -> Any:
    """New NumPy arrays as a value of `xp`. `outer` and `like` are as in `build`."""
    if xp is not NUMPY_BACKEND:
        arrays = xp.share_all(arrays)
    elif not outer and has_scalars(plan):
        arrays = to_user_values(xp, plan, arrays)
    return build_plainly(plan.tree, arrays, outer, like)


def has_scalars(nest: Plan) -> bool:
    """Whether `to_user_value` may have anything to do."""
    plan = nest.cache.get(_PLAN_KEY) or cached(nest, make_plan)
    return not plan or plan.has_scalars


def build_plainly(node: tree.Node, leaves: Any, outer: Dims | None, like: object) -> Any:
    """`build`, where the compiled code is known to be usable."""
    built = native.build(node, leaves, like)
    return tree.build(node, iter(leaves), outer, like) if built is NotImplemented else built
