"""A nest of specs from data."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from specnest._arrays.casting import reads_as
from specnest._backends import backend_of_array, backend_of_array_or_scalar
from specnest._core import tree
from specnest._core.containers import is_tensordict
from specnest._core.dims import parse_size
from specnest._core.dtypes import FORMATS, INTEGERS, ORDERED, parse_dtype
from specnest._core.errors import at_leaf, raise_for
from specnest._core.match import match
from specnest._core.spec import BaseSpec, Spec
from specnest._core.tracing import skip_autograph
from specnest._kinds.sparse import SparseSpec


@skip_autograph
def infer(values: Iterable[Any], *, outer_rank: int = 0, bounds: bool = False) -> Any:
    """The nest of specs that all of `values` fit, found in one pass and constant memory.

    A dim whose size varies becomes `None`. Python scalars take the dtype of the arrays that the
    leaf holds at other times, and else are bool, int64, float64 or complex128.

    Args:
        values: Any iterable of nests, such as a list, a generator or a data loader.
        outer_rank: How many leading dims of each leaf are batch dims, and so left out.
        bounds: Give integer and float leaves the least and greatest value seen.

    Raises:
        ValueError: There are no values; they differ in structure, rank or dtype; or `bounds` is
            asked of data with NaN.
        TypeError: A leaf is no array, or containers differ in type.

    Example:
        >>> sn.infer([{"ids": np.int32([4, 7])}, {"ids": np.int32([2, 9, 5])}], bounds=True)
        {'ids': Spec((None,), 'int32', minimum=2, maximum=9)}
    """
    is_one_nest = isinstance(values, Mapping | str | bytes) or hasattr(values, "_fields")
    if is_one_nest or not (isinstance(values, Iterable) or hasattr(values, "__getitem__")):
        got = type(values).__name__
        raise TypeError(f"expected an iterable of nests, got {got}; for one nest, pass [nest]")
    outer_rank = parse_size(outer_rank, "outer_rank")
    node = None
    for position, value in enumerate(values):
        if node is None:
            node = tree.split(value, convert=_plain)[0]
            seen = {path: _Seen() for path in tree.paths_of(node)}
        leaves, faults = match(node, value)
        raise_for([f._replace(detail=f"{f.detail} (item {position:,})") for f in faults])
        outer = None
        for (path, so_far), leaf in zip(seen.items(), leaves, strict=True):
            try:
                outer = so_far.add(leaf, outer_rank, outer, bounds)
            except (TypeError, ValueError) as error:
                error.args = (f"{error} (item {position:,})",)
                raise at_leaf(path, error) from None
    if node is None:
        raise ValueError("cannot infer a spec from no values")
    specs = []
    for path, so_far in seen.items():
        try:
            specs.append(so_far.spec())
        except ValueError as error:
            raise at_leaf(path, error) from None
    return tree.build(node, iter(specs), ())


def _plain(obj: Any) -> Any:
    """A TensorDict is for tensors, so its specs go in a dict."""
    return dict(obj) if isinstance(obj, Mapping) and is_tensordict(type(obj)) else obj


class _Seen:
    """All that one leaf has been so far."""

    def __init__(self) -> None:
        self.shape: tuple[int | None, ...] | None = None
        self.is_sparse = False
        self.dtype: str | None = None  # of arrays
        self.scalar_dtype: str | None = None  # the widest of Python's scalars
        self.low: Any = None
        self.high: Any = None

    def add(self, leaf: Any, outer_rank: int, outer: Any, bounds: bool) -> tuple[int, ...]:
        """Take in one value, whose outer shape must be `outer` if that is known, and return it."""
        if (xp := backend_of_array_or_scalar(leaf)) is None:
            raise TypeError(f"expected an array, got {type(leaf).__name__}")
        if xp.is_traced(leaf):
            raise TypeError("cannot infer a spec from a traced array")
        shape, stored = tuple(xp.shape(leaf) or ()), xp.stored_values(leaf)
        if len(shape) < outer_rank:
            raise ValueError(f"shape {shape} has fewer dims than outer_rank={outer_rank}")
        if outer is not None and shape[:outer_rank] != outer:
            raise ValueError(f"outer shape {shape[:outer_rank]} differs from {outer} before it")
        self._add_shape(shape[outer_rank:], stored is not None)
        dtype = parse_dtype(xp.dtype(leaf))
        self._add_dtype(dtype, is_scalar=backend_of_array(leaf) is None)
        if isinstance(leaf, np.ndarray) and leaf.dtype == object:
            if not all(isinstance(item, str | bytes) for item in leaf.flat):
                raise TypeError("an array of objects must hold strings")
        elif bounds and stored is None and dtype in ORDERED:
            self._add_values(xp.to_host(leaf))
        return shape[:outer_rank]

    def _add_shape(self, shape: tuple[int, ...], is_sparse: bool) -> None:
        if self.shape is None:
            self.shape, self.is_sparse = shape, is_sparse
        if is_sparse != self.is_sparse:
            raise ValueError("is sparse at times and dense at others")
        if len(shape) != len(self.shape):
            raise ValueError(f"shape {shape} differs in rank from the earlier {self.shape}")
        self.shape = tuple(a if a == b else None for a, b in zip(self.shape, shape, strict=True))

    def _add_dtype(self, dtype: str, is_scalar: bool) -> None:
        earlier = self.dtype or self.scalar_dtype
        if not is_scalar:
            agrees, self.dtype = self.dtype in (None, dtype), dtype
        elif self.scalar_dtype is None or reads_as(self.scalar_dtype, dtype):
            agrees, self.scalar_dtype = True, dtype
        else:
            agrees = reads_as(dtype, self.scalar_dtype)
        if self.dtype and self.scalar_dtype:
            agrees = agrees and reads_as(self.scalar_dtype, self.dtype)
        if not agrees:
            raise ValueError(f"dtype {dtype} differs from the earlier {earlier}")

    def _add_values(self, values: Any) -> None:
        if not values.size:
            return
        with np.errstate(invalid="ignore"):
            low, high = np.asarray(values.min()).item(), np.asarray(values.max()).item()
        if low != low or high != high:
            raise ValueError("holds NaN, which no bounds allow")
        self.low = low if self.low is None else min(self.low, low)
        self.high = high if self.high is None else max(self.high, high)

    def spec(self) -> BaseSpec:
        dtype, low, high = self.dtype or self.scalar_dtype, self.low, self.high
        if self.is_sparse:
            return SparseSpec(self.shape or (), dtype)
        if dtype in FORMATS and low is not None:  # a bound may be infinite only outwards
            low, high = min(low, FORMATS[dtype].largest), max(high, -FORMATS[dtype].largest)
        elif dtype not in INTEGERS:
            low = high = None
        return Spec(self.shape or (), dtype, low, high)
