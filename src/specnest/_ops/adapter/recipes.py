"""The few array operations that make each target leaf, worked out once for any backend."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.casting import is_between
from specnest._arrays.checked_cast import checked_cast, checked_host_cast, may_not_fit, require_all
from specnest._backends import Backend
from specnest._base.bounds import Packed, pack
from specnest._base.dtypes import COMPLEX_PARTS, FORMATS, NUMPY
from specnest._ops.adapter.matching import Feed, Route, width_of
from specnest._ops.adapter.units import UNCONVERTED, Conversion, conversion
from specnest._plan.leaf import LeafKind

# The name of an operation, and its second argument.
Stage = tuple[str, Any]


class Recipe(NamedTuple):
    """Starts from a source leaf, from parts joined along the last dim, or from the outer shape."""

    leaf: int | None
    parts: tuple["Recipe", ...]
    stages: tuple[Any, ...]  # each a `Stage`; after `bind`, with functions and arrays


def conversion_for(
    sources: Sequence[LeafKind], kind: LeafKind, place: int, feed: Feed
) -> Conversion:
    old = sources[feed.leaf].unit_at(feed.place or 0)
    found = conversion(old, kind.unit_at(place))
    if found != UNCONVERTED and kind.dtype == "string":
        raise ValueError("strings cannot be converted to another unit")
    return found


def recipe_for(
    sources: Sequence[LeafKind],
    kind: LeafKind,
    route: Route,
    fill: Packed | None,
    has_64_bits: bool,
) -> Recipe:
    if fill is not None:
        fill = pack(checked_host_cast(fill.unpack(), kind.dtype), kind.dtype)
    fed = {place: feed for place, feed in enumerate(route.feeds) if feed}
    if not fed:
        values = fill or pack(0, kind.dtype)  # a last dim of size 0 needs no fill
        return Recipe(None, (), (("broadcast", (values, kind.shape)), ("copy", None)))
    dtypes = list(dict.fromkeys(sources[feed.leaf].dtype for feed in fed.values()))
    # A place that is filled first takes another's value, which no cast can then refuse.
    places = [place if place in fed else min(fed) for place in range(len(route.feeds))]
    groups = [[it for it in places if sources[fed[it].leaf].dtype == dtype] for dtype in dtypes]
    parts = [_part(sources, kind, [(it, fed[it]) for it in group], has_64_bits) for group in groups]
    leaf, joined, stages = parts[0]
    if len(parts) > 1:
        column_of = {place: i for i, place in enumerate(it for group in groups for it in group)}
        leaf, joined = None, tuple(parts)
        stages = (("take", pack([column_of[place] for place in places], "int64")),)
    if fill is not None:
        stages += (("fill", (pack([feed is None for feed in route.feeds], "bool"), fill)),)
    if not stages and not joined and not kind.holds_nests:
        stages = (("copy", None),)
    if not kind.shape and not kind.holds_nests:
        stages += (("array", None) if route.is_whole else ("drop_dim", None),)
    return Recipe(leaf, joined, stages)


def _part(
    sources: Sequence[LeafKind], kind: LeafKind, feeds: list[tuple[int, Feed]], has_64_bits: bool
) -> Recipe:
    """These places of the target, in its unit and dtype, from source leaves that have one dtype."""
    leaves = list(dict.fromkeys(feed.leaf for _, feed in feeds))
    stages: list[Stage] = []
    start = Recipe(leaves[0], (), ())
    if feeds[0][1].place is not None:
        vectors = [
            Recipe(it, (), () if sources[it].shape else (("add_dim", None),)) for it in leaves
        ]
        start = vectors[0] if len(vectors) == 1 else Recipe(None, tuple(vectors), ())
        starts = np.cumsum([0] + [width_of(sources[leaf]) for leaf in leaves]).tolist()
        start_of = dict(zip(leaves, starts, strict=False))
        columns = [start_of[feed.leaf] + feed.place for _, feed in feeds]
        if start.stages or columns != list(range(starts[-1])):
            stages.append(("take", pack(columns, "int64")))
    conversions = [conversion_for(sources, kind, *it) for it in feeds]
    dtype = sources[leaves[0]].dtype
    if any(it != UNCONVERTED for it in conversions):
        stages += _converting(conversions, dtype, kind.dtype, has_64_bits, is_new=bool(stages))
    elif dtype != kind.dtype:
        stages.append(("checked_cast", kind.dtype))
    return start._replace(stages=start.stages + tuple(stages))


def _converting(
    conversions: list[Conversion], source: str, target: str, has_64_bits: bool, is_new: bool
) -> list[Stage]:
    """`is_new` says that the array is the adapter's own, so that it may be changed in place."""
    is_whole = target not in FORMATS and target not in COMPLEX_PARTS
    is_exact = is_whole and source not in FORMATS
    is_wide = is_exact or any(
        NUMPY[COMPLEX_PARTS.get(it, it)].itemsize == 8 for it in (source, target)
    )
    working = "float64" if is_wide and has_64_bits else "float32"
    if target in COMPLEX_PARTS:
        working = "complex128" if working == "float64" else "complex64"

    def constants(values: list[Any]) -> Packed:
        floats = checked_host_cast(np.array([float(it) for it in values]), working)
        return pack(floats if len(set(values)) > 1 else floats[0], working)

    # A multiple of 10**9 is whole when divided by that, but not always when multiplied by 1e-9.
    divisors = [
        it.factor.denominator if is_whole and it.factor.numerator == 1 else 1 for it in conversions
    ]
    factors = [it.factor * divisor for it, divisor in zip(conversions, divisors, strict=True)]
    exact: list[Stage] = [("require_exact", working)] * is_exact
    stages: list[Stage] = [("cast", working), *exact] * (source != working)
    stages.append(("scale" if is_new or stages else "multiply", constants(factors)))
    if max(divisors) > 1:
        stages.append(("divide", constants(divisors)))
    if any(it.offset for it in conversions):
        stages.append(("add", constants([it.offset for it in conversions])))
    if working != target:
        is_ours = not is_whole and not may_not_fit(source, target)
        stages += [*exact, ("narrow" if is_ours else "checked_cast", target)]
    return stages


def bind(xp: Backend, device: Any, recipe: Recipe, positions: Sequence[int | None]) -> Recipe:
    """The same with the backend's functions, and with its arrays for constants.

    `positions` says where each of the source's leaves is among those that a value has.
    """

    def constant(operand: Any) -> Any:
        if isinstance(operand, Packed):
            return xp.constant(operand, device)
        return tuple([constant(it) for it in operand]) if isinstance(operand, tuple) else operand

    stages = [(_function(xp, name), constant(operand)) for name, operand in recipe.stages]
    parts = [bind(xp, device, it, positions) for it in recipe.parts]
    start = [(xp.concat, -1)] if parts else []
    leaf = None if recipe.leaf is None else positions[recipe.leaf]
    return Recipe(leaf, tuple(parts), (*start, *stages))


def _function(xp: Backend, name: str) -> Callable[[Any, Any], Any]:
    functions: dict[str, Callable[[Any, Any], Any]] = {
        "take": xp.take_columns,
        "multiply": operator.mul,
        "scale": operator.imul,
        "divide": functools.partial(_divide, xp),
        "add": operator.add,
        "cast": xp.cast,
        "checked_cast": functools.partial(checked_cast, xp),
        # Back from the dtype that we chose to compute in, which must not stop a trace.
        "narrow": lambda x, dtype: (
            xp.cast(x, dtype) if xp.is_traced(x) else checked_cast(xp, x, dtype)
        ),
        "require_exact": functools.partial(_require_exact, xp),
        "fill": lambda x, fill: xp.where(fill[0], fill[1], x),
        "broadcast": lambda outer, fill: xp.np.broadcast_to(fill[0], (*outer, *fill[1])),
        "copy": lambda x, _: xp.copy(x),
        "array": lambda x, _: xp.as_array(x),
        "add_dim": lambda x, _: x[..., None],
        "drop_dim": lambda x, _: x[..., 0],
    }
    return functions[name]


def _divide(xp: Backend, x: Any, divisor: Any) -> Any:
    """A multiple of the divisor gives a whole number, also where XLA multiplies by the inverse."""
    quotient = x / divisor
    whole = xp.np.round(quotient)
    return xp.where(xp.equal(whole * divisor, x), whole, quotient)


def _require_exact(xp: Backend, x: Any, dtype: str) -> Any:
    """While tracing, the cast to integers that follows is refused."""
    if not xp.is_traced(x):
        limit = 2 ** (FORMATS[dtype].fraction_bits + 1) - 1
        is_exact = is_between(xp, x, pack(-limit, dtype), pack(limit, dtype))
        require_all(xp, x, is_exact, f"is too large to convert exactly in {dtype}")
    return x


def run(recipe: Recipe, leaves: Sequence[Any], outer: Any) -> Any:
    """One target leaf, from a bound recipe."""
    leaf, parts, stages = recipe
    if leaf is not None:
        x = leaves[leaf]
    else:
        x = [run(part, leaves, outer) for part in parts] if parts else outer
    for function, operand in stages:
        x = function(x, operand)
    return x
