"""Zeroed storage, as for a replay buffer."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from specnest._backends import NUMPY_BACKEND
from specnest._backends.base import Dims
from specnest._base.atomic import FilePath
from specnest._base.bounds import Array
from specnest._base.errors import brief, misfit, raise_for
from specnest._base.tracing import skip_autograph
from specnest._ops import arguments
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind, SampleContext
from specnest._plan.plan import Plan, build, each_leaf
from specnest._plan.shapes import check_shapes

_Sizes = Mapping[Any, int]

_MODES = ("x", "w", "r+", "r")
_ONE_ROW = SampleContext(NUMPY_BACKEND, (), None, NotImplemented)  # no leaf here has a nest inside


@skip_autograph
def allocate(
    spec: Any,
    outer_dims: Any = None,
    *,
    shared: bool = False,
    path: FilePath | None = None,
    mode: Literal["x", "w", "r", "r+"] = "x",
    sizes: _Sizes | None = None,
) -> Any:
    """A nest of zeroed, writable NumPy arrays: in memory, in shared memory or in files.

    Args:
        spec: The spec of one row. String leaves, whose length is unknown, work only in memory.
        outer_dims: Leading dims for every leaf. When reopening, `None` takes those of the files.
        shared: Use shared memory. Pass the nest, or any view of a leaf, to a `multiprocessing`
            worker, and it attaches. The memory is released when the process that made it drops
            its last array or exits, and all workers have dropped theirs.
        path: A folder for memory-mapped `.npy` files and their `spec.json`.
        mode: With `path`: `"x"` creates and never overwrites, `"r+"` reopens, `"r"` reopens
            read-only, and `"w"` replaces an earlier buffer, which stays whole until the new one is.
        sizes: As in `sample_spec_nest`.

    Raises:
        FileExistsError: The folder holds data that `mode` does not allow to be replaced.
        SpecError: The folder was made for another spec or other outer dims.
        OSError: The disk or the shared memory has no room for it.

    Example:
        >>> spec = {"reward": sn.Spec((), "float32")}
        >>> sn.allocate(spec, 3, path="rewards")["reward"][1] = 5
        >>> sn.allocate(spec, path="rewards", mode="r")["reward"].tolist()
        [0.0, 5.0, 0.0]
    """
    if mode not in _MODES or (path is None and mode != "x"):
        raise ValueError(f"mode goes with path= and is one of {_MODES}; got {brief(mode)}")
    if shared and path is not None:
        raise ValueError("pass shared=True or path=, not both: any process can reopen the files")
    plan, outer = plan_of(spec), arguments.parse_outer_dims(NUMPY_BACKEND, outer_dims)
    each_leaf(plan, _require_fixed_size if shared or path is not None else _require_array)
    if path is not None and mode in ("r", "r+"):
        return _reopen(plan, path, mode == "r+", None if outer_dims is None else outer, sizes)
    inner = _inner_shapes(plan, outer, sizes)
    shapes = [(*outer, *shape) for shape in inner]

    def prepare(leaves: list[Array]) -> list[Array]:
        return each_leaf(plan, _set_to_zeros, leaves, inner)

    # These two are imported late because the standard modules that they use are slow to load.
    if path is not None:
        from specnest._io.buffers import mapped

        leaves = mapped.create(path, plan, shapes, mode == "w", prepare)
    elif shared:
        from specnest._io.buffers.shared import zeros

        leaves = prepare(zeros([kind.numpy_dtype for kind in plan.kinds], shapes))
    else:
        leaves = prepare(each_leaf(plan, _blank, shapes))
    return build(plan, leaves, outer)


def _require_array(kind: LeafKind) -> None:
    kind.require_dense()
    if kind.holds_nests:
        raise TypeError(f"a {kind.format_dtype()} leaf is no array, so a buffer cannot hold it")


def _require_fixed_size(kind: LeafKind) -> None:
    _require_array(kind)
    if not kind.has_fixed_size:
        raise TypeError("strings have no fixed size, so they can be neither shared nor mapped")


def _inner_shapes(plan: Plan, outer: Dims, sizes: _Sizes | None) -> list[tuple[int, ...]]:
    known = arguments.parse_sizes(sizes)
    layout = arguments.lay_out(plan, known)
    arguments.require_known_dims(plan, known)
    arguments.require_possible(NUMPY_BACKEND, plan, layout, outer, None)
    return list(layout.shapes)


def _blank(kind: LeafKind, shape: tuple[int, ...]) -> Array:
    # Strings are objects, since an array of fixed width would cut them short.
    return np.zeros(shape, kind.numpy_dtype if kind.has_fixed_size else object)


def _set_to_zeros(kind: LeafKind, leaf: Array, shape: tuple[int, ...]) -> Array:
    """Most zeros are zero bytes, as in new memory. A one-hot vector's or a string's are not."""
    if not kind.is_plain and leaf.size:
        row = kind.zeros(_ONE_ROW, shape)
        if not kind.has_fixed_size or row.any():
            leaf[...] = row
    return leaf


def _reopen(
    plan: Plan, path: FilePath, writable: bool, required: Dims | None, sizes: _Sizes | None
) -> Any:
    from specnest._io.buffers import mapped

    def check(kind: LeafKind, leaf: Array, shape: tuple[int, ...]) -> None:
        if (stored := leaf.shape[leaf.ndim - len(shape) :]) != shape:
            raise misfit("shape", f"it was stored with shape {stored}, not {shape}", stored, shape)

    leaves = mapped.reopen(path, plan, "r+" if writable else "r")
    outer, faults = check_shapes(plan, leaves, required)
    raise_for(faults)
    if sizes is not None:
        each_leaf(plan, check, leaves, _inner_shapes(plan, (), sizes))
    return build(plan, leaves, outer)
