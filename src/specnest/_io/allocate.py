"""Zeroed storage, as for a replay buffer."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from specnest._backends import NUMPY_BACKEND
from specnest._core.errors import brief, raise_for
from specnest._core.frozen import FrozenNest, build, each_leaf, freeze
from specnest._core.record import Record
from specnest._core.tracing import skip_autograph
from specnest._ops.support import arguments
from specnest._ops.support.measure import measure

_MODES = ("x", "w", "r+", "r")


@skip_autograph
def allocate(
    spec: Any,
    outer_dims: Any = None,
    *,
    shared: bool = False,
    path: str | os.PathLike[str] | None = None,
    mode: str = "x",
    sizes: Mapping[Any, int] | None = None,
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
            read-only, and `"w"` replaces an earlier buffer.
        sizes: As in `sample_spec_nest`.

    Raises:
        FileExistsError: The folder holds data that `mode` does not allow to be replaced.
        ValueError: The folder was made for another spec or other outer dims.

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
    nest, outer = freeze(spec), arguments.parse_outer_dims(NUMPY_BACKEND, outer_dims)
    each_leaf(
        nest, _require_fixed_size if shared or path is not None else lambda r: r.require_dense()
    )
    if path is not None and mode.startswith("r"):
        shapes = None if sizes is None else _shapes(nest, (), sizes)
        return _reopen(nest, path, mode, None if outer_dims is None else outer, shapes)
    shapes = _shapes(nest, outer, sizes)
    # These two are imported late because the standard modules that they use are slow to load.
    if path is not None:
        from specnest._io.buffers import mapped

        mapped.create(path, nest, shapes, overwrite=mode == "w")
        return _reopen(nest, path, "r+", outer, None)
    if shared:
        from specnest._io.buffers.shared import zeros

        return build(nest, zeros([leaf.numpy_dtype for leaf in nest._records], shapes), outer)
    return build(nest, each_leaf(nest, _zeros, shapes), outer)


def _shapes(nest: FrozenNest, outer: tuple[int, ...], sizes: Any) -> list[tuple[int, ...]]:
    layout = arguments.lay_out(nest, arguments.parse_sizes(sizes))
    arguments.require_possible(NUMPY_BACKEND, nest, layout, outer, None)
    return [outer + shape for shape in layout.shapes]


def _zeros(record: Record, shape: tuple[int, ...]) -> Any:
    # Objects, since an array of fixed width would cut strings short.
    return (
        np.full(shape, "", object)
        if record.dtype == "string"
        else np.zeros(shape, record.numpy_dtype)
    )


def _require_fixed_size(record: Record) -> None:
    record.require_dense()
    if not record.has_fixed_size:
        raise TypeError("strings have no fixed size, so they can be neither shared nor mapped")


def _reopen(nest: FrozenNest, path: Any, mode: str, required: Any, shapes: Any) -> Any:
    from specnest._io.buffers import mapped

    leaves = mapped.reopen(path, nest, mode)
    outer, faults = measure(nest, leaves, required)
    raise_for(faults)

    def check(record: Record, leaf: Any, shape: tuple[int, ...]) -> None:
        if (stored := leaf.shape[leaf.ndim - len(shape) :]) != shape:
            raise ValueError(f"it was stored with shape {stored}, not {shape}")

    if shapes is not None:
        each_leaf(nest, check, leaves, shapes)
    return build(nest, leaves, outer)
