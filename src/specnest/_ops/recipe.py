"""All that sampling can work out from a nest before it has a seed or outer dims."""

from typing import Any, NamedTuple

from specnest._arrays.columns import Choices, choices_of
from specnest._backends import backend_named, backend_of_array_or_scalar
from specnest._base.bounds import read_numbers
from specnest._base.errors import Path
from specnest._base.tracing import as_trace_constants, compiling, precomputed
from specnest._ops import arguments
from specnest._plan.leaf import LeafKind, Request
from specnest._plan.plan import Plan, each_leaf
from specnest._random.plan import DrawPlan, draw_integers
from specnest._random.ranges import Limit
from specnest._random.stream import Draw, stream_of


class Recipe(NamedTuple):
    layout: arguments.Layout
    plan: DrawPlan
    host_plan: DrawPlan  # for the leaves that NumPy holds in a nest of another backend
    choices: tuple[Choices | None, ...]  # of the masked leaves
    is_plain: bool  # whether each draw is a finished leaf, scalars aside
    has_scalars: bool


def parse_limit(value: Any, what: str) -> Limit | None:
    if value is None:
        return None
    if type(value) in (int, float):
        return (), (value,)
    if compiling() and backend_of_array_or_scalar(value):  # the graph would keep its first value
        raise TypeError(f"under torch.compile, {what} must be a Python number or a list of them")
    return _read_limit(as_trace_constants(value), what)


@precomputed
def _read_limit(value: Any, what: str) -> Limit:
    array = read_numbers(value, what)
    return array.shape, tuple(array.ravel().tolist())


def make_recipe(
    plan: Plan,
    sizes: arguments.Sizes,
    minimum: Limit | None,
    maximum: Limit | None,
    masked: tuple[bool, ...],
    backend: str,
    index_dtype: str,
) -> Recipe:
    xp, layout = backend_named(backend), arguments.lay_out(plan, sizes)
    draws: list[Draw] = []
    host_draws: list[Draw] = []

    def add(kind: LeafKind, path: Path, shape: tuple[int, ...], is_masked: bool) -> Choices | None:
        request = Request(path, shape, minimum, maximum, index_dtype)
        target = draws if kind.backend_within(xp) is xp else host_draws
        if not is_masked:
            target += kind.draws(request)
            return None
        choices = choices_of(kind.columns(), kind.columns(request), kind.choices_in(shape))
        # Two words of random bits for each choice.
        target.append(draw_integers(stream_of(path), (*choices.shape, 2), "uint32"))
        return choices

    choices = each_leaf(plan, add, plan.paths, layout.shapes, masked or [False] * len(plan.paths))
    is_plain = not any(masked) and all(kind.is_plain for kind in plan.kinds)
    has_scalars = any(kind.is_scalar for kind in plan.kinds)
    return Recipe(
        layout, DrawPlan(draws), DrawPlan(host_draws), tuple(choices), is_plain, has_scalars
    )
