"""The way into the compiled loops, for NumPy arrays and for host tensors that need no gradient.

One pass in shortcuts/leaves.h checks a nest's shapes and dtypes, and gives its leaves as NumPy
arrays. `None` means that it declined: the general code then does the work, or names the fault.
"""

from typing import Any, NamedTuple

import numpy as np

from specnest._backends import NUMPY_BACKEND, Backend
from specnest._backends.base import Dims
from specnest._core import compiled, tree
from specnest._core.compiled import array_types, shortcuts
from specnest._core.dims import Shape
from specnest._core.frozen import FrozenNest, cached, gather
from specnest._core.tracing import compiling
from specnest._ops.support.arguments import deliver

# What will be done with the leaves. shortcuts/leaves.h has the same numbers.
LOOK = 0  # left to their framework, so tensors stay tensors, of any device
READ = 1  # all read, so a strided one is copied
PICK = 2  # a few rows read, so a strided one is declined
WRITE = 3  # those of the first value written, and the others' read


class Plan(NamedTuple):
    """What the compiled pass knows of a nest. It reads the first two fields."""

    dtypes: tuple[np.dtype[Any], ...]
    shapes: tuple[Shape, ...]
    has_scalars: bool


def make_plan(nest: FrozenNest) -> Plan | tuple[()]:
    """Empty where the compiled loops cannot serve the nest."""
    records = nest._records
    if not all(record.has_fixed_size for record in records):
        return ()
    dtypes = tuple(record.numpy_dtype for record in records)
    return Plan(dtypes, nest._shapes, any(record.is_scalar for record in records))


_PLAN_KEY = (make_plan, ())  # as `cached` has it

# The leaves of each value, the first one's outer shape, and their backend.
Read = tuple[tuple[list[Any], ...], Dims, Backend]


class Host(NamedTuple):
    """Contiguous NumPy arrays, which may be the user's own, and the backend that they came from."""

    arrays: list[Any]
    outer: Dims
    xp: Backend


def plan_of(nest: FrozenNest) -> Plan | None:
    """`None` where the compiled loops cannot serve this nest or this call."""
    return (cached(nest, make_plan) or None) if shortcuts and not compiling() else None


def read_values(
    nest: FrozenNest,
    values: tuple[Any, ...],
    use: int,
    any_dtype: bool = False,
    plan: Plan | None = None,
) -> Read | None:
    """With `any_dtype`, arrays may have other numeric dtypes than their specs."""
    if plan is None:
        if not shortcuts or compiling():
            return None
        # On a small nest each call counts, so the cache is read here.
        if not (plan := nest._cache.get(_PLAN_KEY) or cached(nest, make_plan) or None):
            return None
    read = shortcuts.read_values(
        values, nest._tree, plan, use, any_dtype, array_types, compiled.tensor_class, NUMPY_BACKEND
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
    lists: tuple[list[Any], ...], plan: Plan | None, use: int, any_dtype: bool = False
) -> Read | None:
    """The same for lists of leaves, where the compiled code is known to be usable.

    With no plan, any numeric array will do, and the whole shape of the first counts as outer.
    """
    read = shortcuts.read_values(
        lists, None, plan, use, any_dtype, array_types, compiled.tensor_class, NUMPY_BACKEND
    )
    return read if read and (read[2] is NUMPY_BACKEND or read[2].runs_plainly()) else None


def read_host_array(x: object) -> Host | None:
    """One numeric array that has no spec. Its whole shape counts as outer."""
    read = read_leaves(([x],), None, READ) if shortcuts and not compiling() else None
    return Host(read[0][0], read[1], read[2]) if read else None


def are_copies(nest: FrozenNest, value: object, leaves: list[Any]) -> list[bool]:
    """Which leaves were made as they were gathered, so that a write to them would be lost.

    Such are the tensors of a lazy stack, and the array that stands for a tuple of values.
    """
    return [leaf is not again for leaf, again in zip(leaves, gather(nest, value), strict=True)]


def deliver_host(
    nest: FrozenNest, xp: Backend, arrays: list[Any], outer: Dims | None, like: object = None
) -> Any:
    """New NumPy arrays as a value of `xp`. `outer` and `like` are as in `build`."""
    if xp is not NUMPY_BACKEND:
        arrays = xp.share_all(arrays)
    elif not outer and has_scalars(nest):
        arrays = deliver(xp, nest, arrays)
    return build_plainly(nest._tree, arrays, outer, like)


def has_scalars(nest: FrozenNest) -> bool:
    """Whether `deliver` may have anything to do."""
    plan = nest._cache.get(_PLAN_KEY) or cached(nest, make_plan)
    return not plan or plan.has_scalars


def build_plainly(node: tree.Node, leaves: Any, outer: Dims | None, like: object) -> Any:
    """`build`, where the compiled code is known to be usable."""
    built = shortcuts.build(node, leaves, like)
    return tree.build(node, iter(leaves), outer, like) if built is NotImplemented else built
