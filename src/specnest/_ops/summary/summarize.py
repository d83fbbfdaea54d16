"""A summary from data."""

from collections.abc import Iterable, Sequence
from typing import Any

from specnest._arrays.lazy import as_lazy, outline_of
from specnest._backends import NUMPY_BACKEND, backend_of_array
from specnest._core.bounds import Array
from specnest._core.errors import raise_for
from specnest._core.freezing import freeze
from specnest._core.frozen import FrozenNest, each_leaf, gather
from specnest._core.record import Record
from specnest._ops.summary import moments
from specnest._ops.summary.host import summarize_leaf
from specnest._ops.summary.layout import float_dtype_on, layout_of, real_numbers
from specnest._ops.summary.result import Summary, make_summary
from specnest._ops.support.batch import adopt, read_batch
from specnest._ops.support.entry import takes_data
from specnest._ops.support.measure import measure
from specnest._ops.support.ragged import by_row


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
    nest = freeze(spec)
    leaves = gather(nest, value)
    if any(as_lazy(leaf) is not None for leaf in leaves):
        raise_for(by_row(nest, leaves, measure(nest, list(map(outline_of, leaves)))[1]))
        return summarize_pieces(nest, each_leaf(nest, _pieces, leaves), quantiles=quantiles)
    batch = read_batch(value, nest)
    xp, float_dtype = batch.xp, float_dtype_on(batch.xp, batch.device)

    def of_leaf(record: Record, x: Any) -> tuple[Any, Any]:
        if not record.has_fixed_size:
            return None, None
        layout = layout_of(record)
        if quantiles and xp.is_traced(x):
            raise TypeError("quantiles=True needs the values, which a traced array does not have")
        if quantiles or xp.on_host(x):
            found, sketch = summarize_leaf([xp.to_host(x)], layout, quantiles)
            return moments.moved(found, layout, xp, batch.device, float_dtype), sketch
        with xp.broadcasting():
            return moments.of_values(xp, real_numbers(xp, x, layout), layout, float_dtype), None

    return _assemble(nest, each_leaf(batch.nest, of_leaf, batch.leaves), quantiles)


def summarize_pieces(
    nest: FrozenNest, pieces: Sequence[Iterable[Array] | None], *, quantiles: bool = False
) -> Summary:
    """From the pieces of each leaf: NumPy arrays that fit its shape after any outer dims.

    A leaf that has `None` in place of pieces is not read, and has no figures.
    """

    def of_leaf(record: Record, parts: Iterable[Array] | None) -> tuple[Any, Any]:
        record.require_dense()
        if parts is None or not record.has_fixed_size:
            return None, None
        return summarize_leaf(parts, layout_of(record), quantiles)

    return _assemble(nest, each_leaf(nest, of_leaf, pieces), quantiles)


def _pieces(record: Record, leaf: Any) -> Iterable[Array]:
    if lazy := as_lazy(leaf):
        return lazy.pieces(record.shape)
    xp = backend_of_array(leaf) or NUMPY_BACKEND
    return [xp.to_host(adopt(xp, leaf, record.dtype, None))]


def _assemble(nest: FrozenNest, results: list[tuple[Any, Any]], quantiles: bool) -> Summary:
    sketches = [sketch for _, sketch in results] if quantiles else None
    return make_summary(nest, [found for found, _ in results], sketches)
