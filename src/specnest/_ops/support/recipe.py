"""All that sampling can work out from a nest before it has a seed or outer dims."""

from typing import Any, NamedTuple

from specnest._arrays.columns import Columns, columns_of
from specnest._backends import NUMPY_BACKEND, backend_of_array_or_scalar
from specnest._core.bounds import read_numbers
from specnest._core.errors import Path
from specnest._core.frozen import FrozenNest, cached, each_leaf
from specnest._core.spec import BaseSpec, SparseSpec
from specnest._core.tracing import compiling, pinned, precomputed
from specnest._ops.support import arguments
from specnest._random.plan import Plan, draws_for
from specnest._random.ranges import Limit, narrow
from specnest._random.stream import Draw


class Recipe(NamedTuple):
    layout: arguments.Layout
    plan: Plan
    host_plan: Plan  # the strings, for a backend that has none
    columns: tuple[Columns | None, ...]  # of the masked leaves
    is_plain: bool  # whether each draw is a finished leaf, scalars aside
    has_scalars: bool


def parse_limit(value: Any, what: str) -> Limit:
    if type(value) in (int, float):
        return (), (value,)
    if compiling() and backend_of_array_or_scalar(
        value
    ):  # the graph would keep its first value for ever
        raise TypeError(f"under torch.compile, {what} must be a Python number or a list of them")
    return _read_limit(pinned(value) if compiling() else value, what)


@precomputed
def _read_limit(value: Any, what: str) -> Limit:
    array = read_numbers(value, what)
    return array.shape, tuple(array.ravel().tolist())


def make_recipe(
    nest: FrozenNest,
    sizes: arguments.Sizes,
    minimum: Limit | None,
    maximum: Limit | None,
    masked: tuple[bool, ...],
    index_dtype: str,
    has_strings: bool,
) -> Recipe:
    layout = arguments.lay_out(nest, sizes)
    draws: list[Draw] = []
    host_draws: list[Draw] = []

    def add(spec: BaseSpec, path: Path, shape: tuple[int, ...], has_mask: bool) -> Columns | None:
        target = host_draws if spec._dtype == "string" and not has_strings else draws
        target += draws_for(spec, path, shape, has_mask, (minimum, maximum), index_dtype)
        if not has_mask:
            return None
        return columns_of(
            spec, spec._low and narrow(spec._low, spec._high, shape, minimum, maximum)
        )

    columns = each_leaf(nest, add, nest._paths, layout.shapes, masked or [False] * len(nest._specs))
    is_plain = not any(masked) and not any(
        spec._low is None or isinstance(spec, SparseSpec) for spec in nest._specs
    )
    has_scalars = any(spec._scalar for spec in nest._specs)
    return Recipe(layout, Plan(draws), Plan(host_draws), tuple(columns), is_plain, has_scalars)


def plain_recipe(nest: FrozenNest) -> Recipe | tuple[()]:
    """For the commonest call, which then skips the reading of arguments that it does not have."""
    if nest._backend or not all(map(arguments.is_static, nest._shapes)):
        return ()
    recipe = cached(nest, make_recipe, (), None, None, (), NUMPY_BACKEND.index_dtype(), True)
    return recipe if recipe.is_plain else ()
