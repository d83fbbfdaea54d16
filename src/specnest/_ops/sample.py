"""Nests of random values."""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.columns import Columns, within_bounds
from specnest._backends import (
    NUMPY_BACKEND,
    Backend,
    BackendName,
    backend_named,
    backend_of_array,
    backend_of_array_or_scalar,
)
from specnest._backends.base import Dims
from specnest._base.bounds import first_index, read_numbers
from specnest._base.errors import Path
from specnest._base.tracing import (
    as_trace_constants,
    compiling,
    outside_graph,
    precomputed,
    skip_autograph,
)
from specnest._native import native
from specnest._ops import arguments
from specnest._ops.arguments import at_position
from specnest._ops.masks import MaskForm, allowed_columns, mask_form, masks_by_leaf
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind, Request, SampleContext
from specnest._plan.plan import Plan, build, cached, each_leaf
from specnest._plan.storable import as_storable
from specnest._plan.walker import loops_for
from specnest._random.plan import DrawPlan, Limit, draw_integers
from specnest._random.stream import Draw, stream_of

_LARGEST_COMPARISON = 2**20  # elements at a time, outside compiled code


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
        mask: For some integer leaves, which values are allowed: flags that broadcast to
            `outer_dims + shape + (number of values,)`, the flags of all elements joined, or
            Gymnasium's masks. That of a one-hot leaf has the leaf's own shape.

    Raises:
        TypeError: A leaf is no spec, or an argument is of the wrong type.
        ValueError: A dim has no size, a leaf has no value left to take, or `sizes`, `minimum`
            or `maximum` applies to no leaf.
        NotImplementedError: A leaf is sparse and `outer_dims` is known only at run time.

    Example:
        >>> dice = {"roll": sn.Spec((), "int32", minimum=1, maximum=6)}
        >>> sn.sample_spec_nest(dice, seed=0, outer_dims=(5,))
        {'roll': array([1, 1, 4, 2, 5], dtype=int32)}
    """
    plan = plan_of(structure)
    masks = () if mask is None else masks_by_leaf(plan.tree, mask)
    chosen = arguments.choose_backend(plan, backend, device, seed, outer_dims, start, masks)
    xp = chosen or NUMPY_BACKEND
    outer = arguments.parse_outer_dims(xp, outer_dims)
    place = xp.parse_device(device)
    key = seed if type(seed) is int else arguments.parse_seed(xp, seed, place, chosen is not None)
    is_compiling = compiling()
    if is_compiling and xp is NUMPY_BACKEND:  # Dynamo would misread NumPy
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
        _make_recipe,
        xp.name,
        xp.index_dtype(),
        () if sizes is None else arguments.parse_sizes(sizes),
        None if minimum is None else _parse_limit(minimum, "minimum"),
        None if maximum is None else _parse_limit(maximum, "maximum"),
        masks and tuple([it is not None for it in masks]),
    )
    if not is_compiling:
        arguments.require_possible(xp, plan, recipe.layout, outer, place)
    if type(start) is not int or start:
        start = arguments.parse_start(xp, start, outer, (recipe.draws, recipe.host_draws))
    if recipe.needs_context:
        make_inner = functools.partial(_sample_inner, xp.name, device, sizes)
        context = SampleContext(xp, outer, place, make_inner, (minimum, maximum))
        for position in recipe.unfinished:
            at_position(plan, position, plan.kinds[position].require_samplable, context)

    # One call draws the whole nest: first the plain leaves and the masked ones' random bits, and
    # then what the other kinds make their leaves of.
    leaves = xp.draw(recipe.draws, key, outer, start, place) if recipe.draws.draws else []
    if recipe.unfinished:
        leaves, drawn = list(leaves[: recipe.in_place]), iter(leaves[recipe.in_place :])
        on_host: Iterator[Any] = iter(())
        if recipe.host_draws.draws:
            host_key = arguments.read_key(key)
            on_host = iter(NUMPY_BACKEND.draw(recipe.host_draws, host_key, outer, start, None))
        for position in recipe.unfinished:
            kind, shape = plan.kinds[position], recipe.layout.shapes[position]
            own = drawn if kind.backend_within(xp) is xp else on_host
            leaves.insert(position, at_position(plan, position, kind.finish, context, own, shape))
    for position, choices in recipe.masked:
        bits, kind = leaves[position], plan.kinds[position]
        leaf = at_position(
            plan, position, _choose, xp, bits, masks[position], choices, outer, place
        )
        leaves[position] = leaf if kind.is_plain else kind.finish_chosen(context, leaf)
    for position in recipe.layout.not_arrays:
        leaves[position] = plan.kinds[position].to_user_value(xp, leaves[position])
    return build(plan, leaves, outer)


def _sample_inner(
    backend: BackendName,
    device: Any,
    sizes: Mapping[Any, int] | None,
    inner: object,
    outer: Dims,
    seed: int,
    minimum: object = None,
    maximum: object = None,
) -> Any:
    """A nest inside a leaf. It gets those of the call's arguments that apply to it."""
    plan = plan_of(inner)
    if not cached(plan, takes_limits):
        minimum = maximum = None
    sizes = arguments.sizes_within(plan, sizes)
    return sample_spec_nest(
        plan, seed, outer, minimum, maximum, backend=backend, device=device, sizes=sizes
    )


def takes_limits(plan: Plan) -> bool:
    """Whether `minimum=` and `maximum=` have a leaf to narrow."""
    return any(
        kind.dtype not in ("bool", "string") and kind.tag != "one_hot"
        for part in arguments.plans_in(plan)
        for kind in part.kinds
    )


def _parse_limit(value: Any, what: str) -> Limit:
    if type(value) in (int, float):
        return (), (value,)
    if compiling() and backend_of_array_or_scalar(value):  # the graph would keep its first value
        raise TypeError(f"under torch.compile, {what} must be a Python number or a list of them")
    return _read_limit(as_trace_constants(value), what)


@precomputed
def _read_limit(value: Any, what: str) -> Limit:
    array = read_numbers(value, what)
    return array.shape, tuple(array.ravel().tolist())


# What is known before there is a seed


class _Choices(NamedTuple):
    """What sampling under a mask needs to know of a leaf."""

    form: MaskForm
    columns: Columns  # within minimum= and maximum=
    for_loop: tuple[Any, ...]  # as loops/choose.h reads it
    # Whether an array with a flag for each column can mean nothing else.
    is_unambiguous: bool


class _Recipe(NamedTuple):
    layout: arguments.Layout
    draws: DrawPlan
    host_draws: DrawPlan  # for the leaves that NumPy holds in a nest of another backend
    in_place: int  # how many draws are a leaf, or a masked leaf's random bits
    masked: tuple[tuple[int, _Choices], ...]  # by position
    unfinished: tuple[int, ...]  # the positions of the other leaves
    needs_context: bool


def _make_recipe(
    plan: Plan,
    backend: str,
    index_dtype: str,
    sizes: arguments.Sizes,
    minimum: Limit | None,
    maximum: Limit | None,
    masked: tuple[bool, ...],
) -> _Recipe:
    xp, layout = backend_named(backend), arguments.lay_out(plan, sizes)
    arguments.require_known_dims(plan, sizes)
    if (minimum or maximum) and not takes_limits(plan):
        what = "minimum" if minimum else "maximum"
        raise ValueError(f"{what}= narrows integer, float and complex leaves, and there is none")
    in_place: list[Draw] = []
    others: list[Draw] = []
    on_host: list[Draw] = []
    choices: list[tuple[int, _Choices]] = []
    unfinished: list[int] = []

    def add(kind: LeafKind, position: int, path: Path) -> None:
        request = Request(path, layout.shapes[position], minimum, maximum, index_dtype)
        if masked and masked[position]:
            choices.append((position, _choices(kind, request)))
            # Two words of random bits for each choice.
            shape = (*kind.choices_in(request.shape), 2)
            in_place.append(draw_integers(stream_of(path), shape, "uint32"))
        elif kind.is_plain:
            in_place.extend(kind.draws(request))
        else:
            unfinished.append(position)
            (others if kind.backend_within(xp) is xp else on_host).extend(kind.draws(request))

    each_leaf(plan, add, range(len(plan.paths)), plan.paths)
    needs_context = not all(kind.is_plain for kind in plan.kinds)
    draws = DrawPlan(in_place + others), DrawPlan(on_host)
    return _Recipe(layout, *draws, len(in_place), tuple(choices), tuple(unfinished), needs_context)


def _choices(kind: LeafKind, request: Request) -> _Choices:
    columns, form = kind.columns(request), mask_form(kind, request.shape)
    least = columns.values.unpack()[0]
    spans = np.array([[0, form.columns - 1]], np.uint32)
    if columns.limits is not None:
        shape = (*kind.choices_in(request.shape), 1)
        ends = [np.broadcast_to(end.unpack(), shape).reshape(-1, 1) for end in columns.limits]
        # Unsigned, so that the difference of two narrow integers does not wrap.
        spans = np.hstack(ends).astype(np.uint32) - least.astype(np.uint32)
    for_loop = least.dtype, int(least), form.columns, spans.tobytes(), bool(form.groups)
    may_be_places = form.places == form.columns and math.prod(form.shape) > 1
    return _Choices(form, columns, for_loop, not (form.is_multi_binary or may_be_places))


# Choosing under a mask


def _choose(xp: Backend, bits: Any, mask: Any, leaf: _Choices, outer: Dims, device: Any) -> Any:
    """For each pair of random words in `bits`, one of the allowed values."""
    # The loop checks the commonest masks itself, so those need not be read first.
    if (
        leaf.is_unambiguous
        and (chosen := _choose_on_host(xp, bits, mask, leaf, device)) is not None
    ):
        return chosen
    allowed = allowed_columns(xp, mask, leaf.form, outer, device)
    if (chosen := _choose_on_host(xp, bits, allowed, leaf, device)) is not None:
        return chosen
    with xp.broadcasting():
        return xp.as_array(_choose_with_operations(xp, bits, allowed, leaf.columns, device))


def _choose_on_host(xp: Backend, bits: Any, allowed: Any, leaf: _Choices, device: Any) -> Any:
    """`None` where the loop cannot run, or meets anything but a sound mask in columns."""
    if xp is NUMPY_BACKEND:
        return native and native.choose(bits, allowed, leaf.for_loop)
    if xp.name == "torch":
        views, rest = loops_for(xp).host_views([bits, allowed], False)
        chosen = None if rest else native.choose(views[0], views[1], leaf.for_loop)
        return None if chosen is None else xp.np.from_numpy(chosen)
    if native and backend_of_array(allowed) is xp and xp.on_host(bits) and xp.on_host(allowed):
        chosen = native.choose(xp.to_host(bits), xp.to_host(allowed), leaf.for_loop)
        return None if chosen is None else xp.from_host(chosen, device)
    return None


def _choose_with_operations(
    xp: Backend, bits: Any, allowed: Any, columns: Columns, device: Any
) -> Any:
    choices, width = xp.dims(bits)[:-1], columns.values.shape[0]
    given = xp.dims(allowed)[:-1]
    allowed = xp.np.broadcast_to(allowed, (*given, width))
    if columns.groups:  # they share a row of the mask
        allowed = xp.reshape(allowed, (*given, 1, width))
    if (in_bounds := within_bounds(xp, columns, device)) is not None:
        allowed = allowed & in_bounds
    seen = xp.cumsum(xp.cast(allowed, "int32"))
    count = xp.np.broadcast_to(seen[..., -1:], (*choices, 1))
    is_empty = count < 1
    if not xp.is_traced(is_empty) and not xp.all(~is_empty):
        row = list(first_index(xp.to_host(is_empty))[:-1])
        raise ValueError(
            f"the mask allows no value within the bounds{f' in row {row}' * bool(row)}"
        )
    words = xp.words
    pair = [words.to_word(bits[..., :1]), words.to_word(bits[..., 1:])]
    rank = xp.cast(words.scale(pair, [words.to_word(count - 1)])[0], "int32")
    column = _count_at_most(xp, seen, xp.where(is_empty, count - 1, rank), choices, width)
    chosen = xp.take(xp.constant(columns.values, device), column)
    if columns.limits is None:
        return chosen
    return xp.where(is_empty[..., 0], xp.constant(columns.limits[0], device)[..., 0], chosen)


def _count_at_most(xp: Backend, seen: Any, rank: Any, choices: Dims, width: int) -> Any:
    """A compiler fuses this. Eagerly, a mask that many rows share is compared in parts."""
    step = width if xp.is_traced(rank) else max(1, _LARGEST_COMPARISON // (math.prod(choices) or 1))
    total = 0
    for first in range(0, width, step):
        total = xp.sum(xp.cast(seen[..., first : first + step] <= rank, "int32")) + total
    return total
