"""Nests of zeros."""

from collections.abc import Mapping
from typing import Any

from specnest._backends import NUMPY_BACKEND, BackendName
from specnest._backends.base import Dims
from specnest._core.freezing import freeze
from specnest._core.frozen import FrozenNest, build, cached, each_leaf
from specnest._core.record import Making
from specnest._core.tracing import skip_autograph
from specnest._ops.support import arguments, fast_paths


@skip_autograph
def zero_spec_nest(
    specs: Any,
    outer_dims: Any = None,
    *,
    backend: BackendName | None = None,
    device: Any = None,
    sizes: Mapping[Any, int] | None = None,
) -> Any:
    """A nest of literal zeros (`False`, `""`), even where the bounds exclude zero.

    The arguments are those of `sample_spec_nest`. `clip` gives the nearest valid value.

    Raises:
        TypeError: A leaf is no spec.
        NotImplementedError: A leaf is sparse or ragged.

    Example:
        >>> sn.zero_spec_nest({"done": sn.Spec((), "bool")}, outer_dims=[3])
        {'done': array([False, False, False])}
    """
    nest = freeze(specs)
    has_defaults = backend is device is sizes is None
    if has_defaults and (zeros := fast_paths.zeros(nest, outer_dims)) is not None:
        return zeros
    xp = arguments.choose_backend(nest, backend, device, outer_dims) or NUMPY_BACKEND
    outer = arguments.parse_outer_dims(xp, outer_dims)
    place = xp.parse_device(device)
    nest = xp.as_storable(nest, place)
    layout, is_plain = cached(nest, _prepare, arguments.parse_sizes(sizes))
    arguments.require_possible(xp, nest, layout, outer, place)
    if is_plain:
        return build(nest, xp.zeros(layout.dtypes, layout.shapes, outer, place), outer)

    def make_inner(inner: FrozenNest, dims: Dims, seed: int) -> Any:
        return zero_spec_nest(inner, dims, backend=xp.name, device=device, sizes=sizes)

    making = Making(xp, outer, place, make_inner)
    leaves = each_leaf(nest, lambda record, shape: record.zeros(making, shape), layout.shapes)
    return build(nest, arguments.deliver(xp, nest, leaves), outer)


def _prepare(nest: FrozenNest, sizes: arguments.Sizes) -> tuple[arguments.Layout, bool]:
    each_leaf(nest, lambda record: record.require_dense())
    is_plain = all(record.is_plain and not record.is_scalar for record in nest._records)
    return arguments.lay_out(nest, sizes), is_plain
