"""The way into the compiled loops, for NumPy arrays and for host tensors that need no gradient.

One pass in shortcuts/leaves.h checks a nest's shapes and dtypes, and gives its leaves as NumPy
arrays. `None` means that it declined: the general code then does the work, or names the fault.
"""

from typing import Any, NamedTuple

import numpy as np

from specnest._backends import NUMPY_BACKEND, Backend, backend_named
from specnest._backends.base import Dims
from specnest._core import compiled, tree
from specnest._core.bounds import Array
from specnest._core.compiled import array_types, shortcuts
from specnest._core.dims import Shape
from specnest._core.frozen import FrozenNest, cached, gather
from specnest._core.tracing import compiling
from specnest._ops.support.arguments import deliver

# What will be done with the leaves. shortcuts/leaves.h has the same numbers.
LOOK = 0  # left to their framework, so tensors stay tensors, of any device
READ = 1  # all read, so a strided one is copied
PICK = 2  # a few rows read, so a strided one is declined
WRITE = 3


class Plan(NamedTuple):
    """What the compiled pass knows of a nest. It reads the first two fields."""

    dtypes: tuple[np.dtype[Any], ...]
    shapes: tuple[Shape, ...]
    has_scalars: bool


class Host(NamedTuple):
    """A value whose leaves are contiguous NumPy arrays, which may be the user's own."""

    arrays: list[Array]
    outer: Dims
    xp: Backend  # of the value, and so of the result


def plan_of(nest: FrozenNest) -> Plan | None:
    """`None` where the compiled loops cannot serve this nest or this call."""
    return (cached(nest, _make_plan) or None) if shortcuts and not compiling() else None


def _make_plan(nest: FrozenNest) -> Plan | tuple[()]:
    records = nest._records
    if not all(record.has_fixed_size for record in records):
        return ()
    dtypes = tuple(record.numpy_dtype for record in records)
    return Plan(dtypes, nest._shapes, any(record.is_scalar for record in records))


def leaves_in(nest: FrozenNest, value: object) -> list[Any]:
    """`gather`, for a nest that is known to have a plan."""
    return shortcuts.gather(nest._tree, value, array_types) or gather(nest, value)


def read_leaves(
    nests: tuple[list[Any], ...], plan: Plan | None, use: int, any_dtype: bool = False
) -> tuple[tuple[list[Any], ...], Dims, Backend] | None:
    """The leaves of each nest, the first one's outer shape, and their backend.

    With no plan, any numeric array will do, and the outer shape is that of the first.
    """
    read = shortcuts.read_leaves(nests, plan, use, any_dtype, compiled.tensor_class)
    if read is None:
        return None
    arrays, outer, has_tensors = read
    if not has_tensors:
        return arrays, outer, NUMPY_BACKEND
    xp = backend_named("torch")
    return (arrays, outer, xp) if xp.runs_plainly() else None


def read_host(nest: FrozenNest, value: object, any_dtype: bool = False) -> Host | None:
    """With `any_dtype`, arrays may have other numeric dtypes than their specs."""
    plan = plan_of(nest)
    read = plan and read_leaves((leaves_in(nest, value),), plan, READ, any_dtype)
    return Host(read[0][0], read[1], read[2]) if read else None


def read_host_array(x: object) -> Host | None:
    """One numeric array that has no spec. Its whole shape counts as outer."""
    read = read_leaves(([x],), None, READ) if shortcuts and not compiling() else None
    return Host(read[0][0], read[1], read[2]) if read else None


def deliver_host(
    nest: FrozenNest, xp: Backend, arrays: list[Any], outer: Dims | None, like: object = None
) -> Any:
    """New NumPy arrays as a value of `xp`. `outer` and `like` are as in `build`."""
    if xp is not NUMPY_BACKEND:
        arrays = list(map(xp.share_host, arrays))
    elif not outer:
        arrays = deliver(xp, nest, arrays) if _has_scalars(nest) else arrays
    return build_plainly(nest._tree, arrays, outer, like)


def _has_scalars(nest: FrozenNest) -> bool:
    plan = cached(nest, _make_plan)
    return not plan or plan.has_scalars


def build_plainly(node: tree.Node, leaves: Any, outer: Dims | None, like: object) -> Any:
    """`build`, where the compiled code is known to be usable."""
    built = shortcuts.build(node, leaves, like)
    return tree.build(node, iter(leaves), outer, like) if built is NotImplemented else built
