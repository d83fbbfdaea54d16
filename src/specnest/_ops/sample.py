"""Nests of random values."""

from collections.abc import Iterator, Mapping
from typing import Any

from specnest._arrays.choosing import choose, warn_if_meant_as_values
from specnest._arrays.columns import Choices
from specnest._arrays.mask import masks_by_leaf
from specnest._backends import NUMPY_BACKEND, BackendName
from specnest._backends.base import Dims
from specnest._base.tracing import outside_graph, skip_autograph
from specnest._ops import arguments, fast_paths
from specnest._ops.recipe import make_recipe, parse_limit
from specnest._ops.seeds import parse_seed, parse_start, read_key
from specnest._plan.entry import must_leave_graph
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind, SampleContext
from specnest._plan.plan import Plan, build, cached, each_leaf, to_user_values
from specnest._plan.storable import as_storable


@skip_autograph
def sample_spec_nest(
    structure: Any,
    seed: Any = None,
    outer_dims: Any = (),
    minimum: Any = None,
    maximum: Any = None,
    *,
    backend: BackendName | None = None,
    device: Any = None,
    start: Any = 0,
    sizes: Mapping[Any, int] | None = None,
    mask: Any = None,
) -> Any:
    """A nest of random values within the specs. One seed gives the same bits on every backend.

    Args:
        structure: A nest of specs: plain, frozen or another library's.
        seed: An int, an integer tensor of shape `()` or `(2,)`, a JAX key, a NumPy or PyTorch
            generator, or `None` for fresh values.
        outer_dims: Leading dims for every leaf: an int, a sequence or a 1-D tensor.
        minimum: Narrows every numeric leaf, and never widens one.
        maximum: Likewise.
        backend: `"numpy"`, `"torch"`, `"jax"` or `"tensorflow"`. Left out, it follows the other
            arguments, and else is NumPy.
        device: The backend's device, or a JAX sharding.
        start: How many rows of the first outer dim to skip, at no cost.
        sizes: Sizes for named dims. The key `None` stands for unnamed ones.
        mask: For some integer leaves, which values are allowed: arrays that broadcast to
            `outer_dims + shape + (number of values,)`, or Gymnasium's tuples of masks. That of a
            one-hot leaf has the leaf's own shape.

    Raises:
        TypeError: A leaf is no spec, or an argument is of the wrong type.
        ValueError: A dim has no size, or a leaf has no value left to take.
        NotImplementedError: A leaf is sparse and `outer_dims` is known only at run time.

    Example:
        >>> dice = {"roll": sn.Spec((), "int32", minimum=1, maximum=6)}
        >>> sn.sample_spec_nest(dice, seed=0, outer_dims=(5,))
        {'roll': array([1, 1, 4, 2, 5], dtype=int32)}
    """
    plan = plan_of(structure)
    masks = None if mask is None else masks_by_leaf(plan.tree, mask)
    if (
        minimum is maximum is backend is device is sizes is None
        and type(start) is int
        and not start
    ):
        sample = fast_paths.sample(plan, seed, outer_dims, masks)
        if sample is not None:
            return sample
    if masks is not None:
        for path, kind, leaf_mask in zip(plan.paths, plan.kinds, masks, strict=True):
            if kind.is_multi_binary:
                warn_if_meant_as_values(path, kind.shape, leaf_mask)
    chosen = arguments.choose_backend(plan, backend, device, seed, outer_dims, start, masks)
    xp = chosen or NUMPY_BACKEND
    outer = arguments.parse_outer_dims(xp, outer_dims)
    place = xp.parse_device(device)
    key = seed if type(seed) is int else parse_seed(xp, seed, place, chosen is not None)
    if must_leave_graph(xp):
        return outside_graph(sample_spec_nest)(
            structure,
            key,
            outer,
            minimum,
            maximum,
            backend="numpy",
            start=start,
            sizes=sizes,
            mask=mask,
        )
    plan = as_storable(xp, plan, place)
    recipe = cached(
        plan,
        make_recipe,
        arguments.parse_sizes(sizes),
        parse_limit(minimum, "minimum"),
        parse_limit(maximum, "maximum"),
        () if masks is None else tuple([m is not None for m in masks]),
        xp.name,
        xp.index_dtype(),
    )
    arguments.require_possible(xp, plan, recipe.layout, outer, place)
    if type(start) is not int or start:
        start = parse_start(xp, start, outer, (recipe.plan, recipe.host_plan))
    if recipe.is_plain:
        leaves = xp.draw(recipe.plan, key, outer, start, place)
        if recipe.has_scalars:
            leaves = to_user_values(xp, plan, leaves)
        return build(plan, leaves, outer)

    def make_inner(inner: Plan, dims: Dims, seed: int, *limits: Any) -> Any:
        name = None if xp is NUMPY_BACKEND and not inner.backend and device is None else xp.name
        return sample_spec_nest(
            inner, seed, dims, *limits, backend=name, device=device, sizes=sizes
        )

    context = SampleContext(xp, outer, place, make_inner, (minimum, maximum))
    each_leaf(plan, lambda kind: kind.require_samplable(context))
    drawn = iter(xp.draw(recipe.plan, key, outer, start, place) if recipe.plan.draws else ())
    on_host: Iterator[Any] = iter(())
    if recipe.host_plan.draws:
        on_host = iter(NUMPY_BACKEND.draw(recipe.host_plan, read_key(key), outer, start, None))

    def finish(kind: LeafKind, shape: Dims, choices: Choices | None, leaf_mask: Any) -> Any:
        if choices is None:
            return kind.finish(context, drawn if kind.backend_within(xp) is xp else on_host, shape)
        with xp.broadcasting():
            values = xp.as_array(choose(xp, next(drawn), leaf_mask, choices, place))
        return kind.finish_chosen(context, values)

    masks = masks or [None] * len(plan.kinds)
    leaves = each_leaf(plan, finish, recipe.layout.shapes, recipe.choices, masks)
    return build(plan, to_user_values(xp, plan, leaves), outer)
