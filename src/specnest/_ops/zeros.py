"""Nests of zeros."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from specnest._backends import NUMPY_BACKEND, BackendName
from specnest._backends.base import Dims
from specnest._base.tracing import compiling, skip_autograph
from specnest._ops import arguments
from specnest._ops.arguments import at_position
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import SampleContext
from specnest._plan.plan import Plan, build, cached, each_leaf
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
        ValueError: A dim has no size, or `sizes` names one that no leaf has.
        NotImplementedError: A leaf is sparse or ragged.

    Example:
        >>> sn.zero_spec_nest({"done": sn.Spec((), "bool")}, outer_dims=[3])
        {'done': array([False, False, False])}
    """
    plan = plan_of(specs)
    xp = arguments.choose_backend(plan, backend, device, outer_dims) or NUMPY_BACKEND
    outer = arguments.parse_outer_dims(xp, outer_dims)
    place = xp.parse_device(device)
    plan = as_storable(xp, plan, place)
    recipe = cached(plan, _make_recipe, () if sizes is None else arguments.parse_sizes(sizes))
    if not compiling():
        arguments.require_possible(xp, plan, recipe.layout, outer, place)

    # One call makes all the plain leaves. Each other kind knows its own zero.
    leaves = xp.zeros(recipe.plain_dtypes, recipe.plain_shapes, outer, place)
    if recipe.others:

        def make_inner(inner: object, dims: Dims, seed: int) -> Any:
            known = arguments.sizes_within(plan_of(inner), sizes)
            return zero_spec_nest(inner, dims, backend=xp.name, device=device, sizes=known)

        context, leaves = SampleContext(xp, outer, place, make_inner), list(leaves)
        for position in recipe.others:
            kind, shape = plan.kinds[position], recipe.layout.shapes[position]
            leaves.insert(position, at_position(plan, position, kind.zeros, context, shape))
    for position in recipe.layout.not_arrays:
        leaves[position] = plan.kinds[position].to_user_value(xp, leaves[position])
    return build(plan, leaves, outer)


class _Recipe(NamedTuple):
    layout: arguments.Layout
    plain_dtypes: tuple[str, ...]
    plain_shapes: tuple[tuple[int, ...], ...]
    others: tuple[int, ...]  # the positions of the leaves that are not plain


def _make_recipe(plan: Plan, sizes: arguments.Sizes) -> _Recipe:
    each_leaf(plan, lambda kind: kind.require_dense())
    layout = arguments.lay_out(plan, sizes)
    arguments.require_known_dims(plan, sizes)
    plain = [position for position, kind in enumerate(plan.kinds) if kind.is_plain]
    return _Recipe(
        layout,
        tuple([plan.kinds[position].dtype for position in plain]),
        tuple([layout.shapes[position] for position in plain]),
        tuple([position for position, kind in enumerate(plan.kinds) if not kind.is_plain]),
    )
