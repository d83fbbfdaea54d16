"""Arrays that are read a piece at a time: those of h5py, Zarr and Arrow, and memory maps."""

import numpy as np

from specnest._arrays.lazy.arrow import ArrowArray
from specnest._arrays.lazy.base import LazyArray, SlicedArray, array_of_storage
from specnest._arrays.lazy.pieces import Hole, Lists, Piece
from specnest._nest.groups import is_instance, is_of_storage_library

__all__ = ["Hole", "LazyArray", "Lists", "Piece", "as_lazy", "outline_of"]


def as_lazy(leaf: object) -> LazyArray | None:
    """The leaf behind our interface if it is a lazy array, and else `None`."""
    if isinstance(leaf, LazyArray):
        return leaf
    if isinstance(leaf, np.memmap):
        return SlicedArray(leaf)
    if not is_of_storage_library(type(leaf)):
        return None
    if is_instance(leaf, "h5py", "Dataset") or is_instance(leaf, "zarr", "Array"):
        # An HDF5 dataset can be without any shape, and is then no array.
        return None if getattr(leaf, "shape", None) is None else array_of_storage(leaf)
    return ArrowArray(leaf) if is_instance(leaf, "pyarrow", "Array", "ChunkedArray") else None


def outline_of(leaf: object) -> object:
    """For a lazy leaf, a NumPy array of its shape and dtype without its values. Else the leaf."""
    lazy = as_lazy(leaf)
    return leaf if lazy is None else lazy.outline()
