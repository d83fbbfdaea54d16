"""The commonest calls on rows, through the compiled loops. `None` means that they declined."""

from typing import Any

from specnest._backends import NUMPY_BACKEND
from specnest._core import compiled, tree
from specnest._core.compiled import shortcuts
from specnest._core.frozen import FrozenNest, gather
from specnest._core.tracing import compiling
from specnest._ops.support.arguments import deliver
from specnest._ops.support.host import (
    LOOK,
    PICK,
    READ,
    WRITE,
    build_plainly,
    deliver_host,
    leaves_in,
    plan_of,
    read_leaves,
)


def take(nest: FrozenNest, value: Any, index: Any) -> Any:
    if not (plan := plan_of(nest)):
        return None
    if type(index) is int or type(index) is slice:
        return _take_views(nest, read_leaves((leaves_in(nest, value),), plan, LOOK), value, index)
    if type(index) is tuple and all(type(entry) is int for entry in index):
        return None  # these give views too
    if not (read := read_leaves((leaves_in(nest, value),), plan, PICK)):
        return None
    (arrays,), outer, xp = read
    tensors = None if xp is NUMPY_BACKEND else compiled.tensor_class
    taken = shortcuts.take(arrays, outer, index, tensors)
    if taken is None:
        return None
    outer = taken[0].shape[: taken[0].ndim - len(plan.shapes[0])]
    return deliver_host(nest, xp, taken, outer, value)


def _take_views(nest: FrozenNest, read: Any, value: Any, index: int | slice) -> Any:
    if not read or not read[1]:
        return None
    (leaves,), outer, xp = read
    try:
        rows = range(outer[0])[index]
    except (IndexError, TypeError, ValueError):
        return None
    if isinstance(rows, int):
        key = (rows, ...) if xp is NUMPY_BACKEND else rows
        return build_plainly(
            nest._tree, deliver(xp, nest, [x[key] for x in leaves]), outer[1:], value
        )
    if rows.step < 0:
        return None
    key = slice(rows.start, rows.stop, rows.step)
    return build_plainly(nest._tree, [x[key] for x in leaves], (len(rows), *outer[1:]), value)


def put(nest: FrozenNest, buffer: Any, index: Any, rows: Any) -> bool:
    """Whether it has written the rows. If not, it has written nothing."""
    if not (plan := plan_of(nest)):
        return False
    leaves = leaves_in(nest, buffer)
    target = read_leaves((leaves,), plan, WRITE)
    source = target and read_leaves((leaves_in(nest, rows),), plan, READ)
    if not target or not source or source[2] not in (NUMPY_BACKEND, target[2]):
        return False
    (arrays,), outer, xp = target
    tensors = None if xp is NUMPY_BACKEND else compiled.tensor_class
    if not shortcuts.put(arrays, outer, index, tensors, source[0][0]):
        return False
    xp.note_writes(leaves)
    return True


def stack(nest: FrozenNest, items: list[Any], rows: tuple[list[Any], ...], out: Any) -> Any:
    """`rows` holds the leaves of each item."""
    plan = plan_of(nest)
    if not plan or not (read := read_leaves(rows, plan, READ)):
        return None
    arrays, outer, xp = read
    if out is None:
        joined = shortcuts.join(arrays, None, None)
        return joined and deliver_host(nest, xp, joined, (len(items), *outer), items[0])
    leaves = gather(nest, out)
    target = read_leaves((leaves,), plan, WRITE)
    if not target or xp not in (NUMPY_BACKEND, target[2]):
        return None
    if not shortcuts.join(arrays, None, target[0][0]):
        return None
    target[2].note_writes(leaves)
    return out


def concatenate(nest: FrozenNest, items: list[Any], rows: tuple[list[Any], ...], axis: int) -> Any:
    plan = plan_of(nest)
    if not plan or not (read := read_leaves(rows, plan, READ)):
        return None
    arrays, outer, xp = read
    if not -len(outer) <= axis < len(outer):
        return None
    joined = shortcuts.join(arrays, axis % len(outer), None)
    return joined and deliver_host(nest, xp, joined, joined[0].shape[: len(outer)], items[0])


def unstack(nest: FrozenNest, value: Any) -> list[Any] | None:
    plan = plan_of(nest)
    read = plan and read_leaves((leaves_in(nest, value),), plan, LOOK, True)
    if not plan or not read or not read[1]:
        return None
    (leaves,), outer, xp = read
    split = shortcuts.split_rows if xp is NUMPY_BACKEND else xp.unstack
    rows: Any = zip(*map(split, leaves), strict=True)
    if plan.has_scalars:
        rows = [deliver(xp, nest, row) for row in rows]
    node, outer = nest._tree, outer[1:]
    return [build_plainly(node, row, outer, value) for row in rows]


def where(node: tree.Node, a: Any, condition: Any, firsts: list[Any], seconds: list[Any]) -> Any:
    if not shortcuts or compiling():
        return None
    if not (read := read_leaves(([condition], firsts, seconds), None, READ)):
        return None
    chosen = shortcuts.choose_rows(*read[0])
    if chosen and read[2] is not NUMPY_BACKEND:
        chosen = list(map(read[2].share_host, chosen))
    return chosen and build_plainly(node, chosen, None, a)
