"""A summary from data."""

from collections.abc import Iterable, Sequence
from typing import Any

from specnest._arrays.lazy import as_lazy, outline_of
from specnest._backends import NUMPY_BACKEND, backend_of_array
from specnest._base.bounds import Array
from specnest._base.errors import raise_for
from specnest._ops.summary import moments
from specnest._ops.summary.host import summarize_leaf
from specnest._ops.summary.layout import float_dtype_on, layout_of, real_numbers
from specnest._ops.summary.result import Summary, make_summary
from specnest._plan.batch import as_backend_array, read_batch
from specnest._plan.entry import takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, each_leaf, gather
from specnest._plan.ragged import by_row
from specnest._plan.shapes import check_shapes


@takes_data("value")
def summarize(value: Any, spec: Any, *, quantiles: bool = False) -> Summary:
    """The statistics of each element, pooled over outer dims and over dims of unknown size.

    Args:
        value: A batch of any backend, or of lazy arrays, which are read in chunks.
        spec: Its nest of specs.
        quantiles: Also keep what `Summary.quantile` needs. Not inside compiled code.

    Example:
        >>> summary = sn.summarize(np.float32([[1, 10], [3, 10]]), sn.Spec((2,), "float32"))
        >>> summary.mean, summary.std
        (array([ 2., 10.]), array([1., 0.]))
    """
    plan = plan_of(spec)
    leaves = gather(plan, value)
    if any(as_lazy(leaf) is not None for leaf in leaves):
        raise_for(by_row(plan, leaves, check_shapes(plan, list(map(outline_of, leaves)))[1]))
        return summarize_pieces(plan, each_leaf(plan, _pieces, leaves), quantiles=quantiles)
    batch = read_batch(value, plan)
    xp, float_dtype = batch.xp, float_dtype_on(batch.xp, batch.device)

    def of_leaf(kind: LeafKind, x: Any) -> tuple[Any, Any]:
        if not kind.has_fixed_size:
            return None, None
        layout = layout_of(kind)
        if quantiles and xp.is_traced(x):
            raise TypeError("quantiles=True needs the values, which a traced array does not have")
        if quantiles or xp.on_host(x):
            found, sketch = summarize_leaf([xp.to_host(x)], layout, quantiles)
            return moments.moved(found, layout, xp, batch.device, float_dtype), sketch
        with xp.broadcasting():
            return moments.of_values(xp, real_numbers(xp, x, layout), layout, float_dtype), None

    return _assemble(plan, each_leaf(batch.plan, of_leaf, batch.leaves), quantiles)


def summarize_pieces(
    plan: Plan, pieces: Sequence[Iterable[Array] | None], *, quantiles: bool = False
) -> Summary:
    """From the pieces of each leaf: NumPy arrays that fit its shape after any outer dims.

    A leaf that has `None` in place of pieces is not read, and has no figures.
    """

    def of_leaf(kind: LeafKind, parts: Iterable[Array] | None) -> tuple[Any, Any]:
        kind.require_dense()
        if parts is None or not kind.has_fixed_size:
            return None, None
        return summarize_leaf(parts, layout_of(kind), quantiles)

    return _assemble(plan, each_leaf(plan, of_leaf, pieces), quantiles)


def _pieces(kind: LeafKind, leaf: Any) -> Iterable[Array]:
    if lazy := as_lazy(leaf):
        return lazy.pieces(kind.shape)
    xp = backend_of_array(leaf) or NUMPY_BACKEND
    return [xp.to_host(as_backend_array(xp, leaf, kind.dtype, None))]


def _assemble(plan: Plan, results: list[tuple[Any, Any]], quantiles: bool) -> Summary:
    sketches = [sketch for _, sketch in results] if quantiles else None
    return make_summary(plan, [found for found, _ in results], sketches)
