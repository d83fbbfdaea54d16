"""Nests of zeros."""

from collections.abc import Mapping
from typing import Any

from specnest._backends import NUMPY_BACKEND, BackendName
from specnest._backends.base import Dims
from specnest._base.tracing import skip_autograph
from specnest._ops import arguments, fast_paths
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import SampleContext
from specnest._plan.plan import Plan, build, cached, each_leaf, to_user_values
from specnest._plan.storable import as_storable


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
    plan = plan_of(specs)
    has_defaults = backend is device is sizes is None
    if has_defaults and (zeros := fast_paths.zeros(plan, outer_dims)) is not None:
        return zeros
    xp = arguments.choose_backend(plan, backend, device, outer_dims) or NUMPY_BACKEND
    outer = arguments.parse_outer_dims(xp, outer_dims)
    place = xp.parse_device(device)
    plan = as_storable(xp, plan, place)
    layout, is_plain = cached(plan, _prepare, arguments.parse_sizes(sizes))
    arguments.require_possible(xp, plan, layout, outer, place)
    if is_plain:
        return build(plan, xp.zeros(layout.dtypes, layout.shapes, outer, place), outer)

    def make_inner(inner: Plan, dims: Dims, seed: int) -> Any:
        return zero_spec_nest(inner, dims, backend=xp.name, device=device, sizes=sizes)

    context = SampleContext(xp, outer, place, make_inner)
    leaves = each_leaf(plan, lambda kind, shape: kind.zeros(context, shape), layout.shapes)
    return build(plan, to_user_values(xp, plan, leaves), outer)


def _prepare(plan: Plan, sizes: arguments.Sizes) -> tuple[arguments.Layout, bool]:
    each_leaf(plan, lambda kind: kind.require_dense())
    is_plain = all(kind.is_plain and not kind.is_scalar for kind in plan.kinds)
    return arguments.lay_out(plan, sizes), is_plain
