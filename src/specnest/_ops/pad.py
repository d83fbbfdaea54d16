"""One batch from items whose named dims differ."""

from collections.abc import Iterable, Mapping
from typing import Any

from specnest._backends import NUMPY_BACKEND, Backend
from specnest._base.dims import allows, format_range, tie_of
from specnest._base.errors import brief
from specnest._ops.arguments import choose_backend, least_sizes, parse_sizes
from specnest._ops.zeros import zero_spec_nest
from specnest._plan.batch import NestT, build_like
from specnest._plan.entry import takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.items import gather_items, list_items, read_items, require_alike
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached, each_leaf, named_ranges


@takes_data("values")
def pad(
    values: Iterable[NestT], spec: Any, *, sizes: Mapping[Any, int] | None = None
) -> tuple[NestT, dict[str, Any]]:
    """Stack items whose named dims differ, with zeros after the end of each.

    The padding is 0 whatever the bounds, and has no 1 in a one-hot leaf, so it may not validate.

    Args:
        values: Nests in the spec's dtypes. Only their named dims may differ.
        spec: The spec of each.
        sizes: The size to pad a named dim to, in place of the longest item's.

    Returns:
        The batch, and for each name a bool array of shape `(items, size)` that is true at the real
        places. It is sized for `T`, also where a leaf has `T + 1`.

    Example:
        >>> batch, masks = sn.pad([np.ones(1), np.ones(2)], sn.Spec(("T",), "float64"))
        >>> batch.tolist(), masks["T"].tolist()
        ([[1.0, 0.0], [1.0, 1.0]], [[True, False], [True, True]])
    """
    items, plan = list_items(values), plan_of(spec)
    wanted = _read_sizes(plan, sizes)
    if not items:
        return _pad_nothing(plan, wanted)
    xp, plan, columns, device = read_items(plan, gather_items(plan, items), len(items))
    lengths: dict[str, list[Any]] = {}

    def measure_leaf(kind: LeafKind, column: list[Any]) -> dict[int, tuple[str, int]]:
        on = kind.backend_within(xp)
        ties = _ties_by_axis(kind, len(on.dims(column[0])))
        require_alike(on, column, free_axes=list(ties))
        for axis, (name, offset) in ties.items():
            if name not in lengths:
                lengths[name] = [on.dims(array)[axis] - offset for array in column]
                _require_room(name, lengths[name], wanted.get(name))
        return ties

    all_ties = each_leaf(plan, measure_leaf, columns)
    padded = {name: wanted.get(name, xp.longest(own)) for name, own in lengths.items()}

    def pad_leaf(kind: LeafKind, column: list[Any], ties: dict[int, tuple[str, int]]) -> Any:
        on = kind.backend_within(xp)
        shape = list(on.dims(column[0]))
        for axis, (name, offset) in ties.items():
            shape[axis] = padded[name] + offset
        return on.stack([on.pad(array, tuple(shape)) for array in column] if ties else column)

    batch = build_like(xp, plan, each_leaf(plan, pad_leaf, columns, all_ties), items[0])
    return batch, {name: _mask(xp, lengths[name], size, device) for name, size in padded.items()}


def _read_sizes(plan: Plan, sizes: Mapping[Any, int] | None) -> dict[Any, int]:
    ranges = dict(cached(plan, named_ranges))
    wanted = dict(parse_sizes(sizes))
    for name, size in wanted.items():
        if name not in ranges:
            raise ValueError(f"sizes: the spec has no dim named {brief(name)}")
        if not allows(ranges[name], size):
            allowed = format_range(ranges[name])
            raise ValueError(f"dim {brief(name)} must be {allowed}, but sizes has {size:,}")
    return wanted


def _pad_nothing(plan: Plan, wanted: dict[Any, int]) -> tuple[Any, dict[str, Any]]:
    sizes = least_sizes(plan) | wanted
    xp = choose_backend(plan, None, None) or NUMPY_BACKEND
    names = [name for name in sizes if name is not None]
    masks = xp.zeros(["bool"] * len(names), [(sizes[name],) for name in names], (0,), None)
    return zero_spec_nest(plan, (0,), sizes=sizes), dict(zip(names, masks, strict=True))


def _ties_by_axis(kind: LeafKind, rank: int) -> dict[int, tuple[str, int]]:
    """The name and the offset of each named dim, in an array of that rank."""
    ties = {}
    for axis, dim in enumerate(kind.shape):
        if tie := tie_of(dim):
            ties[rank - len(kind.shape) + axis] = tie
    return ties


def _require_room(name: str, lengths: list[Any], size: int | None) -> None:
    for position, length in enumerate(lengths):
        if size is not None and isinstance(length, int) and length > size:
            raise ValueError(
                f"item {position} has {length} along dim {brief(name)}, "
                f"more than the {size} in sizes"
            )


def _mask(xp: Backend, lengths: list[Any], size: Any, device: Any) -> Any:
    places = xp.positions(slice(None), size, device)
    return xp.stack([places < length for length in lengths])
