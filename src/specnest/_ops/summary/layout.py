"""Which figures each leaf has."""

from typing import Any, NamedTuple

from specnest._arrays.casting import reads_as
from specnest._arrays.checked_cast import checked_cast
from specnest._backends import Backend
from specnest._base.bounds import OPEN, Packed
from specnest._base.dtypes import COMPLEX_PARTS, FORMATS
from specnest._plan.leaf import LeafKind


class Layout(NamedTuple):
    """A leaf with numbers. A complex one has a last dim for its real and imaginary parts."""

    dtype: str  # never complex
    dims: tuple[int | None, ...]  # None where the size is unknown, and so pooled over
    low: Packed
    high: Packed
    is_complex: bool

    @property
    def shape(self) -> tuple[int, ...]:
        """Of each figure."""
        return tuple([dim for dim in self.dims if dim is not None])

    @property
    def aligned_shape(self) -> tuple[int, ...]:
        """Of a figure that is to broadcast against the leaf."""
        return tuple([1 if dim is None else dim for dim in self.dims])

    def pooled_axes(self, rank: int) -> tuple[int, ...]:
        """The outer axes of a value of this rank, and those of unknown size."""
        outer = rank - len(self.dims)
        return tuple([i for i in range(rank) if i < outer or self.dims[i - outer] is None])

    def extreme_dtype(self, float_dtype: str) -> str:
        """Of the minimum and maximum, where the mean is of `float_dtype`."""
        if self.dtype in FORMATS:
            return float_dtype
        if float_dtype == "float64":
            return "uint64" if self.dtype == "uint64" else "int64"
        return "uint32" if self.dtype in ("uint32", "uint64") else "int32"


def layout_of(kind: LeafKind) -> Layout:
    """Of a leaf with numbers, which is one that `has_fixed_size`."""
    dims = tuple([dim if isinstance(dim, int) else None for dim in kind.shape])
    if kind.low is not None and kind.high is not None:
        return Layout(kind.dtype, dims, kind.low, kind.high, False)
    part = COMPLEX_PARTS[kind.dtype]
    return Layout(part, (*dims, 2), OPEN[part][0], OPEN[part][1], True)


def float_dtype_on(xp: Backend, device: Any) -> str:
    return "float64" if xp.has_64_bits(device) else "float32"


def real_numbers(xp: Backend, x: Any, layout: Layout) -> Any:
    """A leaf's data in the layout's dims. It may have any dtype that reads as the spec's."""
    given = xp.dtype(x)
    if layout.is_complex and reads_as(given, "complex128"):
        whole = "complex64" if layout.dtype == "float32" else "complex128"
        return xp.complex_parts(x if given in COMPLEX_PARTS else xp.cast(x, whole))
    if not reads_as(given, layout.dtype):
        raise TypeError(f"cannot read {given} values as {layout.dtype}")
    return x


def widened(xp: Backend, x: Any, layout: Layout, float_dtype: str) -> Any:
    """The values in the dtype of their extremes."""
    dtype = layout.extreme_dtype(float_dtype)
    return xp.cast(x, dtype) if dtype in FORMATS else checked_cast(xp, x, dtype)
