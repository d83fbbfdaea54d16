"""A nest of specs from data."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from specnest._arrays.casting import reads_as
from specnest._arrays.lazy import LazyArray, as_lazy
from specnest._arrays.lazy.base import SlicedArray
from specnest._backends import NUMPY_BACKEND, backend_of_array, backend_of_array_or_scalar
from specnest._base.bounds import Array
from specnest._base.dims import parse_size
from specnest._base.dtypes import (
    COMPLEX_PARTS,
    FINITE_LIMITS,
    FORMATS,
    INTEGERS,
    NUMPY,
    ORDERED,
    is_masked,
    parse_dtype,
)
from specnest._base.errors import SpecError, Violation, brief, each_at, misfit, no_array, raise_for
from specnest._base.tracing import skip_autograph
from specnest._nest import groups, tree
from specnest._nest.containers import MAPPING, open_container
from specnest._nest.match import match
from specnest._nest.tensordicts import is_tensordict
from specnest._plan.base_spec import BaseSpec
from specnest._specs.sparse import SparseSpec
from specnest._specs.spec import Spec

_Shape = tuple[int | None, ...]


@skip_autograph
def infer(values: Iterable[Any], *, outer_rank: int = 0, bounds: bool = False) -> Any:
    """The nest of specs that all of `values` fit, found in one pass and constant memory.

    A dim whose size varies becomes `None`. Python scalars take the dtype of the arrays that the
    leaf holds at other times, and else are bool, int64 or uint64, float64 or complex128.

    Args:
        values: Any iterable of nests, such as a list, a generator or a data loader. Lazy
            arrays are read in chunks.
        outer_rank: How many leading dims of each leaf are batch dims, and so left out.
        bounds: Give integer and float leaves the least and greatest value seen.

    Raises:
        SpecError: The values differ in structure, rank or dtype; a Python number does not fit
            its leaf's dtype; or `bounds` is asked of data with NaN. It is a `TypeError` too where
            containers differ in type, or a leaf is no array or is a masked one.
        ValueError: There are no values.

    Example:
        >>> sn.infer([{"ids": np.int32([4, 7])}, {"ids": np.int32([2, 9, 5])}], bounds=True)
        {'ids': Spec((None,), 'int32', minimum=2, maximum=9)}
    """
    is_one_nest = isinstance(values, Mapping | str | bytes) or hasattr(values, "_fields")
    is_one_nest = is_one_nest or groups.members_of(values) is not None
    if is_one_nest or not (isinstance(values, Iterable) or hasattr(values, "__getitem__")):
        got = type(values).__name__
        raise TypeError(f"expected an iterable of nests, got {got}; for one nest, pass [nest]")
    nest = _SeenNest(parse_size(outer_rank, "outer_rank"), bounds)
    for value in values:
        nest.add(value)
        del value  # or it would still be in memory while the next one is made
    return nest.specs()


class _SeenNest:
    """All that the items have been so far."""

    def __init__(self, outer_rank: int, bounds: bool) -> None:
        self.outer_rank, self.bounds = outer_rank, bounds
        self.items = 0
        self.outer: tuple[int, ...] | None = None  # of the item at hand

    def add(self, value: Any) -> None:
        if not self.items:
            self.node = tree.split(value, convert=self._plain)[0]
            self.paths = tree.paths_of(self.node)
            self.leaves = [_Seen(self.outer_rank, self.bounds) for _ in self.paths]
        leaves, faults = match(self.node, value)
        if faults:  # perhaps only because a batch of strings is a tuple
            node, leaves = tree.split(value, convert=self._plain)
            leaves, faults = match(self.node, tree.build(node, iter(leaves), ()))
        raise_for(self._in_this_item(faults))
        self.outer = None
        each_at(self.paths, self._add_leaf, self.leaves, leaves)
        self.items += 1

    def _in_this_item(self, faults: list[Violation]) -> list[Violation]:
        return [it._replace(detail=f"{it.detail} (item {self.items:,})") for it in faults]

    def _add_leaf(self, seen: "_Seen", leaf: Any) -> None:
        try:
            outer = seen.add(leaf)
            if self.outer not in (None, outer):
                detail = f"outer shape {outer} differs from {self.outer} before it"
                raise misfit("outer_shape", detail, outer, self.outer)
        except SpecError as error:
            raise type(error)(self._in_this_item(error.violations)) from None
        except (TypeError, ValueError) as error:
            error.args = (f"{error} (item {self.items:,})",)
            raise
        self.outer = outer

    def _plain(self, obj: Any) -> Any:
        """A TensorDict is for tensors, so its specs go in a dict. Batched strings are one leaf."""
        if self.outer_rank and _are_strings(obj, self.outer_rank):
            return np.array(obj, object)
        if is_tensordict(type(obj)) and (opened := open_container(obj)):
            form, children = opened
            return dict(zip(form.keys, children, strict=True)) if form.kind == MAPPING else obj
        return obj

    def specs(self) -> Any:
        if not self.items:
            raise ValueError("cannot infer a spec from no values")
        return tree.build(self.node, iter(each_at(self.paths, _Seen.spec, self.leaves)), ())


def _are_strings(obj: Any, depth: int) -> bool:
    """Whether this is tuples or lists of strings, nested so deep, as a vector environment gives."""
    if not depth:
        return isinstance(obj, str | bytes)
    return type(obj) in (tuple, list) and bool(obj) and all(_are_strings(x, depth - 1) for x in obj)


class _Seen:
    """All that one leaf has been so far."""

    def __init__(self, outer_rank: int, bounds: bool) -> None:
        self.outer_rank, self.bounds = outer_rank, bounds
        self.shape: _Shape | None = None
        self.is_sparse = False
        self.dtype: str | None = None  # of arrays
        self.scalar_dtype: str | None = None  # the widest of Python's scalars
        self.scalar_range: tuple[float, float] = (0, 0)  # which the dtype must hold
        # The least and the greatest value, for each dtype in which values have come.
        self.extremes: dict[str, tuple[float, float]] = {}

    def add(self, leaf: Any) -> tuple[int, ...]:
        """Take in one value, and return its outer shape."""
        if not is_masked(leaf) and (lazy := as_lazy(leaf)):
            return self._add_lazy(lazy)
        if (xp := backend_of_array_or_scalar(leaf)) is None:
            raise misfit("type", no_array(leaf).detail, type(leaf).__name__, "array")
        if xp.is_traced(leaf):  # before its shape is read, which would pin a symbolic size
            raise TypeError("cannot infer a spec from a traced array")
        shape, is_sparse = tuple(xp.shape(leaf) or ()), xp.stored_values(leaf) is not None
        self._add_shape(self._inner(shape), is_sparse)
        dtype, is_scalar = _supported(xp.dtype(leaf)), backend_of_array(leaf) is None
        self._add_dtype(dtype, is_scalar)
        if is_scalar and dtype != "string":
            finite = [part for part in (leaf.real, leaf.imag) if abs(part) < math.inf]
            self.scalar_range = min(*self.scalar_range, *finite), max(*self.scalar_range, *finite)
        if not is_sparse and (xp is NUMPY_BACKEND or (self.bounds and dtype in ORDERED)):
            self._add_values(xp.to_host(leaf), dtype)
        return shape[: self.outer_rank]

    def _add_lazy(self, lazy: LazyArray) -> tuple[int, ...]:
        inner, dtype = self._inner(lazy.common_shape()), _supported(lazy.dtype)
        self._add_shape(inner, False)
        self._add_dtype(dtype, False)
        # Only reading finds the nulls of a table, and its rows of other lengths.
        if self.bounds or lazy.dtype == object or not isinstance(lazy, SlicedArray):
            for piece in lazy.pieces([None] * len(inner)):
                self._add_values(piece, dtype)
        return lazy.shape[: self.outer_rank]

    def _inner(self, shape: _Shape) -> _Shape:
        if len(shape) < self.outer_rank:
            detail = f"shape {shape} has fewer dims than outer_rank={self.outer_rank}"
            raise misfit("shape", detail, shape, (None,) * self.outer_rank)
        return shape[self.outer_rank :]

    def _add_shape(self, shape: _Shape, is_sparse: bool) -> None:
        if self.shape is None:
            self.shape, self.is_sparse = shape, is_sparse
        if is_sparse != self.is_sparse:
            got, earlier = ("sparse", "dense") if is_sparse else ("dense", "sparse")
            raise misfit("type", "is sparse at times and dense at others", got, earlier)
        if len(shape) != len(self.shape):
            detail = f"shape {shape} differs in rank from the earlier {self.shape}"
            raise misfit("shape", detail, shape, self.shape)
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
            raise misfit(
                "dtype", f"dtype {dtype} differs from the earlier {earlier}", dtype, earlier
            )

    def _add_values(self, values: Array, dtype: str) -> None:
        if values.dtype == object and dtype == "string":
            if not all(isinstance(item, str | bytes) for item in values.flat):
                detail = "an array of objects must hold strings"
                raise misfit("dtype", detail, "object", "string", of_type=True)
        elif self.bounds and dtype in ORDERED and values.size:
            with np.errstate(invalid="ignore"):
                low, high = np.asarray(values.min()).item(), np.asarray(values.max()).item()
            if low != low or high != high:
                raise misfit("nan", "holds NaN, which no bounds allow", math.nan)
            least, greatest = self.extremes.get(dtype, (low, high))
            self.extremes[dtype] = min(least, low), max(greatest, high)

    def spec(self) -> BaseSpec:
        dtype = self._fitting_dtype()
        if self.is_sparse:
            return SparseSpec(self.shape or (), dtype)
        ends = [end for pair in self.extremes.values() for end in pair]
        if not ends or not (dtype in INTEGERS or dtype in FORMATS):
            return Spec(self.shape or (), dtype)
        if dtype in FORMATS:
            ends = [near for end in ends for near in _roundings(end, dtype)]
            largest = FORMATS[dtype].largest
            # A bound may be infinite only outwards.
            return Spec(self.shape or (), dtype, min(*ends, largest), max(*ends, -largest))
        return Spec(self.shape or (), dtype, min(ends), max(ends))

    def _fitting_dtype(self) -> str:
        dtype = self.dtype or str(self.scalar_dtype)
        least, greatest = self.scalar_range
        if not self.dtype and dtype == "int64" and least >= 0 and greatest >= 2**63:
            dtype = "uint64"
        low, high = FINITE_LIMITS.get(COMPLEX_PARTS.get(dtype, dtype), (0, 0))
        if least < low or greatest > high:
            number = least if least < low else greatest
            detail = f"{brief(number)} is outside the range of {dtype}, the dtype of this leaf"
            raise misfit("bounds", detail, number, (low, high))
        return dtype


def _supported(dtype: object) -> str:
    try:
        return parse_dtype(dtype)
    except TypeError as error:
        raise misfit("dtype", str(error), str(dtype), of_type=True) from None


def _roundings(number: float, dtype: str) -> list[float]:
    """What a cast may make of it. By way of float64, a large int is rounded twice, and differs."""
    ways = [np.asarray(number, np.float64), np.asarray(number)]
    return [float(way.astype(NUMPY[dtype])) for way in ways if way.dtype != object]
