"""Row-wise choice between two nests."""

from typing import Any

import numpy as np

from specnest._backends import NUMPY_BACKEND, backend_of_array, backend_of_array_or_scalar
from specnest._base.errors import Path, each_at, locate
from specnest._nest import tree
from specnest._ops import fast_rows
from specnest._plan.batch import NestT, as_backend_array, backend_for_dtype, device_of_leaves
from specnest._plan.entry import takes_data
from specnest._plan.shapes import agree, backend_of_leaves
from specnest._plan.structure import match_value, split_value


@takes_data("condition", "a", "b")
def where(condition: Any, a: NestT, b: Any) -> NestT:
    """Rows of `a` where `condition` is true, and of `b` elsewhere.

    `condition` is a bool array whose shape every leaf begins with. Matching leaves have the same
    shape and dtype.

    Example:
        >>> done = np.array([True, False])
        >>> sn.where(done, {"x": np.zeros((2, 2), int)}, {"x": np.ones((2, 2), int)})["x"].tolist()
        [[0, 0], [1, 1]]
    """
    node, firsts = split_value(a)
    seconds = match_value(node, b)
    if (chosen := fast_rows.where(node, a, condition, firsts, seconds)) is not None:
        return chosen
    owner = backend_of_array(condition)
    if owner is None:
        owner, condition = NUMPY_BACKEND, np.asarray(condition)
    if owner.dtype(condition) != "bool":
        raise TypeError(f"condition must hold bools, got {owner.dtype(condition)}")
    arrays = [*firsts, *seconds, condition]
    xp = backend_of_leaves(arrays)
    device = device_of_leaves(xp, arrays)
    flags = xp.move(as_backend_array(xp, condition, "bool", device), device)
    rows = xp.dims(flags)

    def choose(path: Path, first: Any, second: Any) -> Any:
        typed = first if backend_of_array(first) else second
        dtype = source.dtype(typed) if (source := backend_of_array_or_scalar(typed)) else ""
        on = backend_for_dtype(xp, dtype)
        first, second = (
            as_backend_array(xp, first, dtype, device),
            as_backend_array(xp, second, dtype, device),
        )
        shape, other = on.dims(first), on.dims(second)
        if on.dtype(first) != on.dtype(second):
            raise TypeError(f"a holds {on.dtype(first)} but b holds {on.dtype(second)}")
        if not agree(shape, other):
            raise ValueError(f"a has shape {shape} but b has shape {other}")
        if not agree(rows, shape[: len(rows)]):
            raise ValueError(f"shape {shape} does not begin with the condition's, {rows}")
        dims = (*rows, *shape), (*shape[: len(rows)], *other)
        first = on.assuming_equal(first, *dims, f"{locate(path)}: the shapes differ")
        spread = (*rows, *[1] * (len(shape) - len(rows)))
        return on.where(on.reshape(flags if on is xp else xp.to_host(flags), spread), first, second)

    paths = tree.paths_of(node)
    return tree.build(node, iter(each_at(paths, choose, paths, firsts, seconds)), None, a)
