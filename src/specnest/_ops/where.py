"""Row-wise choice between two nests."""

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from specnest._arrays.checked_cast import as_dtype
from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array, backend_of_array_or_scalar
from specnest._backends.base import Dims
from specnest._base.dtypes import NAMES, holds_masked
from specnest._base.errors import (
    Path,
    SpecError,
    Violation,
    each_at,
    locate,
    misfit,
    raise_for,
)
from specnest._base.tracing import current_loops
from specnest._nest import tree
from specnest._nest.containers import TUPLE
from specnest._nest.match import match
from specnest._plan.boxes import copy_inside
from specnest._plan.entry import takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.items import present_in_all
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, each_leaf
from specnest._plan.shapes import agree, backend_of_leaves
from specnest._plan.structure import arrays_at, build_as, known_structure, remember
from specnest._plan.walker import (
    EXACT_DTYPES,
    NestT,
    as_backend_array,
    backend_for_dtype,
    build_like,
    device_of_leaves,
    read_batch,
)

_NUMBERS = (bool, int, float, complex)
_PASS_THE_SPEC = "if this is a batch of sequences, unions, graphs or strings, pass spec="


@overload
def where(condition: object, a: complex, b: NestT, *, spec: object = None) -> NestT: ...
@overload
def where(condition: object, a: NestT, b: object, *, spec: object = None) -> NestT: ...
@takes_data("condition", "a", "b")
def where(condition: Any, a: object, b: object, *, spec: object = None) -> object:
    """Rows of `a` where `condition` is true, and of `b` elsewhere.

    Args:
        condition: A bool array whose shape every leaf begins with.
        a: A nest of arrays, or a Python number that stands for every element of `b`.
        b: Likewise. Matching leaves have the same shape and dtype.
        spec: That of one row. It is needed for sequences, unions and graphs, whose tuples would
            otherwise pass for containers.

    Example:
        >>> done = np.array([True, False])
        >>> sn.where(done, 0, {"x": np.ones((2, 2), int)})["x"].tolist()
        [[0, 0], [1, 1]]
    """
    if type(condition) is not np.ndarray and backend_of_array(condition) is None:
        given, condition = condition, np.asarray(condition)
        if holds_masked(given):
            raise TypeError("condition: the mask of a numpy.ma array would be lost; pass .filled()")
    if spec is not None:
        return _where_by_spec(condition, a, b, plan_of(spec))

    a_is_number = type(a) in _NUMBERS
    like, other = (b, a) if a_is_number else (a, b)
    if (known := known_structure(like)) is None:
        node, leaves = tree.split(like)
        known = remember(node, like, leaves), leaves
    (node, tuple_lengths), leaves = known
    try:
        others = (
            [other] * len(leaves)
            if type(other) in _NUMBERS
            else arrays_at(node, other) or _match(node, other)
        )
        firsts, seconds = (others, leaves) if a_is_number else (leaves, others)
        chosen = _choose(condition, firsts, seconds, node)
    except SpecError as error:
        raise _with_hint(error, node, condition) from None
    if tuple_lengths and len(condition.shape) and _rows_of(condition) in tuple_lengths:
        _refuse_rows_in_tuples(node, leaves, condition)
    return build_as(node, chosen, like)


def _match(node: tree.Node, value: object) -> list[Any]:
    leaves, faults = match(node, value)
    raise_for(faults)
    return leaves


def _where_by_spec(condition: Any, a: object, b: object, plan: Plan) -> object:
    a_is_number = type(a) in _NUMBERS
    like, other = (b, a) if a_is_number else (a, b)
    sides = [like] if type(other) in _NUMBERS else [like, other]
    if plan.optional:
        plan = present_in_all(plan, sides)
    # With no array among the leaves, only the condition tells how many outer dims there are.
    has_arrays = not all([kind.holds_nests for kind in plan.kinds])
    required = None if has_arrays else tuple(condition.shape)
    batches = [read_batch(side, plan, EXACT_DTYPES, required=required) for side in sides]
    plan, outer = batches[0].plan, batches[0].outer
    if plan.paths and len(condition.shape) > len(outer):
        detail = (
            f"outer shape {outer} does not begin with the condition's, {tuple(condition.shape)}"
        )
        raise_for([Violation(plan.paths[0], "outer_shape", detail, outer, tuple(condition.shape))])
    columns = [batch.leaves for batch in batches]
    if len(columns) == 1:
        each_leaf(plan, _require_no_nests)
        columns.insert(0 if a_is_number else 1, [other] * len(plan.paths))
    boxed = [i for i, kind in enumerate(plan.kinds) if kind.holds_nests] if plan.holds_nests else ()
    chosen = _choose(condition, columns[0], columns[1], plan.tree, boxed)
    if boxed:
        chosen = each_leaf(plan, copy_inside, chosen)
    return build_like(backend_of_leaves(chosen), plan, chosen, like)


def _require_no_nests(kind: LeafKind) -> None:
    if kind.holds_nests:
        raise misfit("dtype", "a number cannot stand for a sequence, union or graph", of_type=True)


def _choose(
    condition: Any,
    firsts: list[Any],
    seconds: list[Any],
    node: tree.Node,
    boxed: Sequence[int] = (),
) -> list[Any]:
    """`boxed` has the positions of the leaves that hold nests, which only NumPy can."""
    chosen, rest = current_loops().choose_rows(firsts, seconds, condition)
    if not rest and chosen:
        return chosen
    owner = backend_of_array(condition) or NUMPY_BACKEND
    if owner.dtype(condition) != "bool":
        raise TypeError(f"condition must hold bools, got {owner.dtype(condition)}")
    arrays = [*firsts, *seconds, condition]
    xp = backend_of_leaves(arrays)
    device = device_of_leaves(xp, arrays)
    flags = xp.move(as_backend_array(xp, condition, "bool", device), device)
    paths = tree.paths_of(node)

    def choose_leaf(i: int) -> None:
        on, own = (NUMPY_BACKEND, xp.to_host(flags)) if i in boxed else (xp, flags)
        chosen[i] = _choose_leaf(on, device, paths[i], own, firsts[i], seconds[i])

    each_at([paths[position] for position in rest], choose_leaf, rest)
    return chosen


def _choose_leaf(xp: Backend, device: Any, path: Path, flags: Any, first: Any, second: Any) -> Any:
    typed = first if backend_of_array(first) or not backend_of_array(second) else second
    dtype = source.dtype(typed) if (source := backend_of_array_or_scalar(typed)) else ""
    on, model = backend_for_dtype(xp, dtype), as_backend_array(xp, typed, dtype, device)

    def read(side: Any) -> Any:
        if side is typed:
            return model
        if type(side) not in _NUMBERS or backend_of_array(typed) is None:
            return as_backend_array(xp, side, dtype, device)
        if dtype not in NAMES:  # such as JAX's keys
            raise misfit("dtype", f"a number cannot stand for {dtype} values", of_type=True)
        return on.np.broadcast_to(as_dtype(on, side, on.dtype(model), device), on.dims(model))

    first, second = read(first), read(second)
    rows, shape, other = xp.dims(flags), on.dims(first), on.dims(second)
    if (wanted := on.dtype(first)) != (got := on.dtype(second)):
        raise misfit("dtype", f"a holds {wanted} but b holds {got}", got, wanted, of_type=True)
    if not agree(shape, other):
        raise misfit("shape", f"a has shape {shape} but b has shape {other}", other, shape)
    if not agree(rows, shape[: len(rows)]):
        raise misfit(
            "outer_shape", f"shape {shape} does not begin with the condition's, {rows}", shape, rows
        )
    dims = (*rows, *shape), (*shape[: len(rows)], *other)
    first = on.assuming_equal(first, *dims, f"{locate(path)}: the shapes differ")
    spread = (*rows, *[1] * (len(shape) - len(rows)))
    return on.where(on.reshape(flags if on is xp else xp.to_host(flags), spread), first, second)


# With no spec, a tuple that is as long as the condition may be a container or hold the rows.


def _tuples_of_rows(node: tree.Node, rows: int, path: Path = ()) -> list[tuple[Path, tree.Node]]:
    if node.form.kind == TUPLE and len(node.keys) == rows:
        return [(path, node)]
    pairs = zip(node.keys, node.children, strict=True)
    return [found for key, child in pairs for found in _tuples_of_rows(child, rows, (*path, key))]


def _rows_of(condition: Any) -> int | None:
    """Its length, unless it is traced, which sequences cannot be."""
    owner = backend_of_array(condition) or NUMPY_BACKEND
    return None if owner.is_traced(condition) or not len(condition.shape) else condition.shape[0]


def _with_hint(error: SpecError, node: tree.Node, condition: Any) -> SpecError:
    if (rows := _rows_of(condition)) is None:
        return error
    suspects = [path for path, _ in _tuples_of_rows(node, rows)]
    return type(error)(
        fault._replace(detail=f"{fault.detail}; {_PASS_THE_SPEC}")
        if any(fault.path[: len(path)] == path for path in suspects)
        else fault
        for fault in error.violations
    )


def _refuse_rows_in_tuples(node: tree.Node, leaves: Sequence[Any], condition: Any) -> None:
    """A sequence's rows hold the same sorts of array. If a tuple's items do, we cannot tell."""
    rows = condition.shape[0]
    by_path = dict(zip(tree.paths_of(node), leaves, strict=True))

    def sorts_in(path: Path, item: tree.Node) -> frozenset[tuple[str, Dims]]:
        arrays = [by_path[it] for it in tree.paths_of(item, path)]
        if item.keys == ("nodes", "edges", "edge_links"):  # a graph may have no edges
            arrays = arrays[:1]
        return frozenset((str(x.dtype), tuple(x.shape[1:])) for x in arrays)

    for path, found in _tuples_of_rows(node, rows):
        items = [sorts_in((*path, i), item) for i, item in enumerate(found.children)]
        if len(set(items) - {frozenset()}) == 1:
            detail = (
                f"this tuple of {rows} may be a container of arrays, or the {rows} rows of a "
                "sequence, union or graph; pass spec= to say which"
            )
            raise_for([Violation(path, "structure", detail)])
