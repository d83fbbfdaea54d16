"""Sparse arrays."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from specnest._backends import Backend
from specnest._base.bounds import OPEN, Array, pack
from specnest._base.dims import ShapeLike, as_trace_shape, is_static
from specnest._base.dtypes import LIMITS
from specnest._base.errors import Path, Violation
from specnest._base.tracing import skip_autograph
from specnest._plan.base_spec import UNCHANGED, BaseSpec, create
from specnest._plan.leaf import KIND_OF_DTYPE, CheckContext, LeafKind, Request, SampleContext
from specnest._random.plan import draw_integers
from specnest._random.stream import Draw, stream_of
from specnest._specs.spec import dense_kind

if TYPE_CHECKING:
    from typing_extensions import Self

_MOST_SAMPLED_ENTRIES = 8


class SparseSpec(BaseSpec):
    """What a sparse array will be: its dense shape and the dtype of its stored values.

    Example:
        >>> sn.sample_spec_nest(sn.SparseSpec((100, 100), "float32"), seed=0).nnz
        8
    """

    __slots__ = ()

    @skip_autograph
    def __new__(cls, shape: ShapeLike, dtype: object) -> Self:
        return create(cls, _sparse_kind, as_trace_shape(shape), dtype)

    @skip_autograph
    def replace(self, *, shape: ShapeLike = UNCHANGED, dtype: object = UNCHANGED) -> Self:
        """A copy with some of the constructor's arguments changed."""
        return self._replace(shape=shape, dtype=dtype)


SparseSpec.__module__ = "specnest"


def _sparse_kind(shape: ShapeLike, dtype: object) -> Sparse:
    dense = dense_kind(shape, dtype)
    return Sparse(dense.shape, dense.dtype, dense.low, dense.high)


class Sparse(LeafKind):
    tag = "sparse"
    is_sparse = True

    @property
    def _stored(self) -> LeafKind:
        """The kind of one stored value."""
        return KIND_OF_DTYPE[self.dtype]((), self.dtype, *OPEN.get(self.dtype, (None, None)))

    def require_dense(self) -> NoReturn:
        raise NotImplementedError("this operation does not take a sparse leaf")

    def draws(self, request: Request) -> list[Draw]:
        """Its flat indices, then its values."""
        if any(limit and limit[0] for limit in (request.minimum, request.maximum)):
            raise ValueError("a sparse leaf takes only a scalar minimum= and maximum=")
        size, dtype = math.prod(request.shape), request.index_dtype
        if size > LIMITS[dtype][1]:
            raise ValueError(f"its {size:,} elements cannot be indexed with {dtype}")
        # One entry in each of several equal stretches, so they come sorted and distinct.
        entries = min(_MOST_SAMPLED_ENTRIES, (size + 1) // 2)
        edges = np.array([size * j // max(entries, 1) for j in range(entries + 1)])
        stream = stream_of(request.path, b"x")
        indices = draw_integers(stream, (entries,), dtype, edges[:-1], edges[1:] - 1)
        return [indices, *self._stored.draws(request._replace(shape=(entries,)))]

    def require_samplable(self, context: SampleContext) -> None:
        xp = context.xp
        self._stored.require_samplable(context)
        if not is_static(context.outer):
            raise NotImplementedError("a sparse leaf needs outer_dims that are known while tracing")
        if self._stored.backend_within(xp) is not xp:
            raise TypeError(f"{xp.name} has no sparse arrays of {self.dtype}s")
        if not context.outer + self.shape:
            raise ValueError("a sparse array needs at least one dim")

    def finish(self, context: SampleContext, drawn: Iterator[Any], shape: tuple[int, ...]) -> Any:
        xp, outer = context.xp, context.outer
        flat, values = next(drawn), self._stored.finish(context, drawn, ())
        entries = xp.dims(flat)[-1]
        total = math.prod(outer) * entries
        rows = np.indices(outer).reshape(len(outer), math.prod(outer)).repeat(entries, axis=1)
        coordinates = [xp.constant(pack(row, xp.index_dtype()), context.device) for row in rows]
        flat = xp.reshape(flat, (total,))
        for axis, size in enumerate(shape):
            coordinates.append(flat // (math.prod(shape[axis + 1 :]) or 1) % (size or 1))
        return xp.sparse(xp.stack(coordinates, -1), xp.reshape(values, (total,)), outer + shape)

    def zeros(self, context: SampleContext, shape: tuple[int, ...]) -> NoReturn:
        self.require_dense()

    def flat_form(self) -> NoReturn:
        self.require_dense()

    def faults(self, context: CheckContext, path: Path, x: Array) -> list[Violation]:
        """`x` holds the stored values."""
        return [
            fault._replace(
                detail=f"stored value {(fault.index or (0,))[0]} {fault.detail}",
                expected=None,
                index=None,
            )
            for fault in self._stored.faults(context, path, x.reshape(-1))
        ]

    def verdicts(self, context: CheckContext, xp: Backend, x: Any) -> list[Any]:
        return self._stored.verdicts(context, xp, x)

    def file_fields(self) -> dict[str, Any]:
        return super().file_fields() | {"sparse": True}

    def format_dtype(self) -> str:
        return f"sparse {self.dtype}"
