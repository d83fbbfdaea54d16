"""The commonest calls on rows, checked by the compiled pass. `None` means that they declined."""

from collections.abc import Callable
from typing import Any

from specnest import _native
from specnest._backends import NUMPY_BACKEND
from specnest._base.tracing import compiling
from specnest._native import native
from specnest._nest import tree
from specnest._plan.host import (
    ANY_LAYOUT,
    CONTIGUOUS_ONLY,
    READ,
    WRITE,
    build_plainly,
    deliver_host,
    has_scalars,
    read_leaves,
    read_values,
)
from specnest._plan.plan import Plan, to_user_values

# A framework's own complaints, which the general code turns into ones that name the leaf.
_REFUSALS = (IndexError, RuntimeError, TypeError, ValueError)


def take(plan: Plan, value: Any, index: Any) -> Any:
    kind = type(index)
    if kind is int or (kind is slice and index.step is None):
        return _take_views(plan, value, index)
    if not (read := read_values(plan, (value,), CONTIGUOUS_ONLY)):
        return _take_tensors(plan, value, index)
    (arrays,), outer, xp = read
    taken = native.take(arrays, outer, index, None if xp is NUMPY_BACKEND else _native.tensor_class)
    return taken and deliver_host(plan, xp, taken[0], taken[1], value)


def _take_tensors(plan: Plan, value: Any, index: Any) -> Any:
    """Tensors that need a gradient or are on a device, by a vector of places from 0 up."""
    if not (read := read_values(plan, (value,), ANY_LAYOUT)) or not read[1]:
        return None
    (leaves,), outer, xp = read
    if type(index) is not type(leaves[0]) or xp is NUMPY_BACKEND or index.ndim != 1:
        return None
    try:
        # A GPU that met a wrong index could not be used again.
        least, greatest = index.aminmax()
        if least.item() < 0 or greatest.item() >= outer[0]:
            return None
        index = index.to(leaves[0].device)
        taken = [leaf.index_select(0, index) for leaf in leaves]
    except _REFUSALS:
        return None
    return build_plainly(plan.tree, taken, (len(index), *outer[1:]), value)


def _take_views(plan: Plan, value: Any, index: int | slice) -> Any:
    if not (read := read_values(plan, (value,), ANY_LAYOUT)) or not read[1]:
        return None
    (leaves,), outer, xp = read
    is_one = type(index) is int
    key = (index, ...) if is_one and xp is NUMPY_BACKEND else index  # NumPy would make scalars
    try:
        views = [leaf[key] for leaf in leaves]
    except (*_REFUSALS, OverflowError):
        return None
    if is_one and xp is NUMPY_BACKEND:
        return deliver_host(plan, xp, views, outer[1:], value)
    return build_plainly(plan.tree, views, outer[1:] if is_one else None, value)


def put(plan: Plan, buffer: Any, index: Any, rows: Any) -> bool:
    """Whether it has written the rows. If not, it has written nothing."""
    if not (read := read_values(plan, (buffer, rows), WRITE)):
        return False
    (targets, sources), outer, xp = read
    if not native.put(
        targets, outer, index, None if xp is NUMPY_BACKEND else _native.tensor_class, sources
    ):
        return False
    if xp is not NUMPY_BACKEND:
        xp.note_writes(targets)
    return True


def stack(plan: Plan, items: tuple[Any, ...], out: Any) -> Any:
    if out is not None:
        read = read_values(plan, (out, *items), WRITE)
        if not read or not native.join(read[0][1:], None, read[0][0]):
            return None
        read[2].note_writes(read[0][0])
        return out
    if not (read := read_values(plan, items, ANY_LAYOUT)):
        return None
    rows, outer, xp = read
    joined = (
        _join(xp.np.stack, rows, 0) if xp is not NUMPY_BACKEND else native.join(rows, None, None)
    )
    return joined and build_plainly(plan.tree, joined, (len(items), *outer), items[0])


def concatenate(plan: Plan, items: tuple[Any, ...], axis: int) -> Any:
    if not (read := read_values(plan, items, ANY_LAYOUT)):
        return None
    rows, outer, xp = read
    if not -len(outer) <= axis < len(outer):
        return None
    axis %= len(outer)
    joined = (
        _join(xp.np.cat, rows, axis) if xp is not NUMPY_BACKEND else native.join(rows, axis, None)
    )
    return joined and build_plainly(plan.tree, joined, joined[0].shape[: len(outer)], items[0])


def _join(function: Callable[..., Any], rows: Any, axis: int) -> list[Any] | None:
    """PyTorch's own join is as quick as ours, and serves every device, and gradients."""
    try:
        return [function(column, axis) for column in zip(*rows)]  # noqa: B905
    except _REFUSALS:
        return None


def unstack(plan: Plan, value: Any) -> list[Any] | None:
    if not (read := read_values(plan, (value,), ANY_LAYOUT, any_dtype=True)) or not read[1]:
        return None
    (leaves,), outer, xp = read
    rows: Any = zip(
        *map(xp.unstack if xp is not NUMPY_BACKEND else native.split_rows, leaves), strict=True
    )
    if xp is NUMPY_BACKEND and has_scalars(plan):
        rows = [to_user_values(NUMPY_BACKEND, plan, row) for row in rows]
    node, outer = plan.tree, outer[1:]
    return [build_plainly(node, row, outer, value) for row in rows]


def where(node: tree.Node, a: Any, condition: Any, firsts: list[Any], seconds: list[Any]) -> Any:
    if not native or compiling():
        return None
    if not (read := read_leaves(([condition], firsts, seconds), None, READ)):
        return None
    chosen = native.choose_rows(*read[0])
    return chosen and build_plainly(node, read[2].share_all(chosen), None, a)
