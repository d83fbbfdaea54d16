"""Vectors with exactly one 1 in each of their groups."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from specnest._arrays.columns import MAX_COLUMNS, Columns, columns_of
from specnest._backends import NUMPY_BACKEND, Backend
from specnest._base.bounds import Array
from specnest._base.dims import Shape, ShapeLike, as_trace_shape, parse_shape, parse_size
from specnest._base.dtypes import ORDERED, parse_dtype
from specnest._base.errors import Path, Tallied, Violation, brief
from specnest._base.tracing import as_trace_constants, skip_autograph
from specnest._plan.base_spec import UNCHANGED, BaseSpec, create
from specnest._plan.leaf import CheckContext, FlatForm, LeafKind, Request, SampleContext
from specnest._random.plan import draw_integers
from specnest._random.stream import Draw, stream_of
from specnest._specs import elements
from specnest._specs.spec import dense_kind

if TYPE_CHECKING:
    from typing_extensions import Self


class OneHotSpec(BaseSpec):
    """Arrays whose last dim has one 1 in each group, and is 0 elsewhere.

    Args:
        counts: The size of the one group, or of each of several.
        dtype: A bool, integer or float dtype.
        shape: The dims before the last. `.shape` is `shape + (sum of counts,)`.

    Example:
        >>> sn.zero_spec_nest(sn.OneHotSpec([3, 2], "int8"))
        array([1, 0, 0, 1, 0], dtype=int8)
    """

    __slots__ = ()
    _kind: OneHot

    @skip_autograph
    def __new__(
        cls, counts: int | Iterable[int], dtype: object = "bool", *, shape: ShapeLike = ()
    ) -> Self:
        return create(cls, _one_hot_kind, as_trace_constants(counts), as_trace_shape(shape), dtype)

    @property
    def counts(self) -> tuple[int, ...]:
        return self._kind.counts

    def _arguments(self) -> dict[str, Any]:
        return {"counts": self.counts, "dtype": self._kind.dtype, "shape": self.shape[:-1]}

    def __repr__(self) -> str:
        counts = self.counts if len(self.counts) > 1 else self.counts[0]
        return self._format_call(counts, self._kind.dtype, shape=self.shape[:-1] or None)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce_by_keywords()

    @skip_autograph
    def replace(
        self,
        *,
        counts: int | Iterable[int] = UNCHANGED,
        dtype: object = UNCHANGED,
        shape: ShapeLike = UNCHANGED,
    ) -> Self:
        """A copy with some of the constructor's arguments changed."""
        return self._replace(counts=counts, dtype=dtype, shape=shape)


OneHotSpec.__module__ = "specnest"


def _one_hot_kind(counts: Any, shape: ShapeLike, dtype: object) -> OneHot:
    counts = counts.tolist() if hasattr(counts, "tolist") else counts
    is_many = isinstance(counts, Iterable) and not isinstance(counts, str)
    given = itertools.islice(counts, MAX_COLUMNS + 1) if is_many else [counts]
    sizes = tuple(parse_size(count, "counts") for count in given)
    if not sizes or 0 in sizes:
        raise ValueError(f"counts must be one or more sizes of at least 1, got {brief(counts)}")
    if sum(sizes) > MAX_COLUMNS:
        raise ValueError(f"counts add up to more than the limit of {MAX_COLUMNS:,}")
    if parse_dtype(dtype) not in ORDERED:
        raise TypeError(f"dtype must be a bool, integer or float dtype, got {brief(dtype)}")
    dense = dense_kind((*parse_shape(shape), sum(sizes)), dtype, 0, 1)
    return OneHot(dense.shape, dense.dtype, dense.low, dense.high, counts=sizes)


@dataclass(frozen=True, repr=False)
class OneHot(LeafKind):
    """The kind of a `OneHotSpec`. Its bounds are 0 and 1."""

    counts: tuple[int, ...] = ()

    tag = "one_hot"
    spec_class = OneHotSpec
    has_fixed_size = True

    def _groups(self) -> list[tuple[int, int]]:
        """Where each group begins and ends."""
        groups, begin = [], 0
        for count in self.counts:
            groups.append((begin, begin + count))
            begin += count
        return groups

    def with_shape(self, shape: Shape) -> LeafKind:
        if not shape:
            raise ValueError("the last dim of a one-hot leaf cannot be removed")
        return super().with_shape(shape)

    @property
    def whole_dims(self) -> int:
        return 1

    # Making values: for each group a place is chosen, counted from the start of the last dim.

    def choices_in(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], len(self.counts))

    def places(self) -> tuple[Array, Array]:
        """The first and the last place of each group."""
        begins, ends = np.array(self._groups(), np.int32).T
        return begins, ends - 1

    def draws(self, request: Request) -> list[Draw]:
        shape = self.choices_in(request.shape)
        return [draw_integers(stream_of(request.path), shape, "int32", *self.places())]

    def columns(self, narrowed_by: Request | None = None) -> Columns:
        places = self.places()
        return columns_of(places, places)._replace(groups=self.counts)

    def finish(self, context: SampleContext, drawn: Iterator[Any], shape: tuple[int, ...]) -> Any:
        return self.finish_chosen(context, next(drawn))

    def finish_chosen(self, context: SampleContext, chosen: Any) -> Any:
        xp, groups = context.xp, self._groups()
        places = xp.cumsum(xp.zeros(("int32",), ((groups[-1][1],),), (), context.device)[0] + 1) - 1
        with xp.broadcasting():
            parts = [
                xp.equal(chosen[..., i : i + 1], places[a:b]) for i, (a, b) in enumerate(groups)
            ]
        return xp.cast(xp.concat(parts), self.dtype)

    def zeros(self, context: SampleContext, shape: tuple[int, ...]) -> Any:
        """The first choice of each group."""
        xp = context.xp
        rows = xp.zeros(("int32",), ((*shape[:-1], 1),), context.outer, context.device)[0]
        return self.finish_chosen(context, xp.concat([rows + a for a, _ in self._groups()]))

    # Checking values

    def _are_one_hot(self, xp: Backend, x: Any) -> Any:
        """A verdict for each vector."""
        is_set = xp.cast(x, "bool")
        is_whole = xp.equal(xp.cast(is_set, xp.dtype(x)), x)
        # What is neither 0 nor 1 counts twice, and so spoils its group.
        ones = xp.cast(is_set, "int32") + xp.cast(~is_whole, "int32")
        verdicts = [xp.sum(ones[..., begin:end]) == 1 for begin, end in self._groups()]
        return functools.reduce(lambda a, b: a & b, verdicts)

    def faults(self, context: CheckContext, path: Path, x: Array) -> list[Violation]:
        faults = elements.find_faults(path, x, self, context.finite)
        vectors = x.reshape(-1, x.shape[-1])
        step = max(1, elements.HOST_CHUNK // x.shape[-1])
        found = elements.tally(
            {"one_hot": ~self._are_one_hot(NUMPY_BACKEND, vectors[row : row + step])}
            for row in range(0, len(vectors), step)
        )
        for kind, (at, count) in found.items():
            detail = _explain(vectors[at].tolist(), self._groups())
            if x.ndim > 1:
                detail = Tallied(detail, count, len(vectors), "vectors")
            index = elements.index_at(at, x.shape[:-1])
            faults.append(
                Violation(path, kind, detail, vectors[at].tolist(), self.counts, index, count)
            )
        return faults

    def verdicts(self, context: CheckContext, xp: Backend, x: Any) -> list[Any]:
        return [xp.all(self._are_one_hot(xp, x))]

    def flat_form(self) -> FlatForm:
        return FlatForm(groups=self.counts)

    # In files, tables and comparisons

    def file_fields(self) -> dict[str, Any]:
        shape = self.shape[:-1] or None
        return {"kind": self.tag, "counts": self.counts, "dtype": self.dtype, "shape": shape}

    def format_limits(self) -> str:
        return f"one-hot {brief(list(self.counts))}"

    def format_changes(self, old: LeafKind) -> list[str]:
        is_hidden = isinstance(old, OneHot) and old.counts != self.counts  # in a long list
        return super().format_changes(old) or ["other counts"] * is_hidden

    def contains(self, other: LeafKind) -> bool:
        return isinstance(other, OneHot) and (other.dtype, other.counts) == (
            self.dtype,
            self.counts,
        )


def _explain(vector: list[float], groups: Sequence[tuple[int, int]]) -> str:
    """What is wrong with the first group that is not one-hot."""
    for begin, end in groups:
        if [x for x in vector[begin:end] if x] != [1]:
            break
    where = f" in places {begin} to {end - 1}" * (len(groups) > 1)
    odd = [x for x in vector[begin:end] if x not in (0, 1)]
    got = f"holds {odd[0]}" if odd else f"has {int(sum(vector[begin:end]))} ones"
    return f"is not one-hot: it {got}{where}"
