"""One batch from items whose named dims differ."""

from collections.abc import Iterable, Mapping
from typing import Any

from specnest._backends import Backend, backend_named
from specnest._backends.base import Dims
from specnest._base.dims import allows, format_range, tie_of
from specnest._base.errors import brief, misfit
from specnest._nest.match import ABSENT
from specnest._ops.arguments import least_sizes, parse_sizes, sizes_within
from specnest._ops.zeros import zero_spec_nest
from specnest._plan.entry import takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.items import list_items, read_items
from specnest._plan.leaf import LeafKind, SampleContext
from specnest._plan.plan import Plan, cached, each_leaf, named_ranges, present_in
from specnest._plan.walker import Batch, NestT, build_like


@takes_data("values")
def pad(
    values: Iterable[NestT], spec: object, *, sizes: Mapping[Any, int] | None = None
) -> tuple[NestT, dict[Any, Any]]:
    """Stack items whose named dims or optional entries differ, with zeros for what each lacks.

    The padding is 0 whatever the bounds, and has no 1 in a one-hot leaf, so it may not validate.

    Args:
        values: Nests in the spec's dtypes. Only their named dims and optional entries may differ.
        spec: The spec of each.
        sizes: The size to pad a named dim to, in place of the longest item's.

    Returns:
        The batch, and for each name a bool array of shape `(items, size)` that is true at the real
        places. It is sized for `T`, also where a leaf has `T + 1`. Under the path of each
        optional entry, as a tuple, is a bool for each item that says whether it has the entry.

    Example:
        >>> batch, masks = sn.pad([np.ones(1), np.ones(2)], sn.Spec(("T",), "float64"))
        >>> batch.tolist(), masks["T"].tolist()
        ([[1.0, 0.0], [1.0, 1.0]], [[True, False], [True, True]])
    """
    items, plan = list_items(values), plan_of(spec)
    wanted = _read_sizes(plan, sizes)
    if not items:
        return _pad_nothing(plan, wanted)
    read = read_items(plan, items, to_pad=True)
    xp, lengths = read.xp, _lengths(read, len(items), wanted)
    padded = {name: wanted.get(name, xp.longest(own)) for name, own in lengths.items()}

    def pad_leaf(kind: LeafKind, column: list[Any]) -> Any:
        on = kind.backend_within(xp)
        arrays = [x for x in column if x is not ABSENT]
        unknown = [dim if isinstance(dim, int) else 0 for dim in kind.shape]
        shape = [*on.dims(arrays[0])] if arrays else [*read.outer, *unknown]
        ties = _ties_by_axis(kind, len(shape))
        for axis, (name, offset) in ties.items():
            shape[axis] = padded[name] + offset
        _require_no_padding_inside(kind, lengths, padded)
        if len(arrays) < len(column):
            column = [
                _zeros(on, kind, tuple(shape), read.device) if x is ABSENT else x for x in column
            ]
        return on.stack([on.pad(x, tuple(shape)) for x in column] if ties else column)

    leaves = each_leaf(read.plan, pad_leaf, read.leaves)
    masks: dict[Any, Any] = {
        name: _mask(xp, lengths[name], size, read.device) for name, size in padded.items()
    }
    if not plan.optional:
        return build_like(xp, read.plan, leaves, items[0]), masks
    parts = [present_in(plan, item) for item in items]
    for path in plan.optional:
        masks[path] = xp.scalar([path in part.optional for part in parts], "bool", read.device)
    whole = [item for item, part in zip(items, parts, strict=True) if part is plan]
    return build_like(xp, read.plan, leaves, whole[0] if whole else None), masks


def _lengths(items: Batch, count: int, wanted: dict[Any, int]) -> dict[str, list[Any]]:
    """Each named dim's size in each item. It is 0 where the item has no leaf with that dim."""
    found: dict[str, dict[int, Any]] = {}

    def measure(kind: LeafKind, column: list[Any]) -> None:
        on = kind.backend_within(items.xp)
        for axis, (name, offset) in _ties_by_axis(kind, 0).items():
            own = found.setdefault(name, {})
            for position, x in enumerate(column):
                if x is not ABSENT and position not in own:
                    own[position] = on.dims(x)[axis] - offset
                    _require_room(name, position, own[position], wanted.get(name))

    each_leaf(items.plan, measure, items.leaves)
    return {name: [own.get(item, 0) for item in range(count)] for name, own in found.items()}


def _require_no_padding_inside(
    kind: LeafKind, lengths: dict[str, list[Any]], padded: dict[str, Any]
) -> None:
    for inner in kind.inner().values():
        for name, _ in cached(inner, named_ranges):
            if any(length != padded[name] for length in lengths.get(name, ())):
                raise ValueError(
                    f"dim {brief(name)} needs padding, but also occurs inside this leaf, "
                    "which cannot be padded"
                )
        for inner_kind in inner.kinds:
            _require_no_padding_inside(inner_kind, lengths, padded)


def _zeros(xp: Backend, kind: LeafKind, shape: Dims, device: Any) -> Any:
    """For an absent entry. A sequence, union or graph gets its smallest value."""

    def make_inner(inner: Plan, outer: Dims, seed: int) -> object:
        return zero_spec_nest(inner, outer, sizes=sizes_within(inner, least_sizes(inner)))

    if kind.has_fixed_size:
        return xp.zeros((kind.dtype,), ((),), shape, device)[0]
    return kind.zeros(SampleContext(xp, shape, device, make_inner), ())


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


def _pad_nothing(plan: Plan, wanted: dict[Any, int]) -> tuple[Any, dict[Any, Any]]:
    sizes = least_sizes(plan) | wanted
    xp = backend_named(plan.backend or "numpy")
    shapes: dict[Any, Dims] = {name: (size,) for name, size in sizes.items() if name is not None}
    shapes |= dict.fromkeys(plan.optional, ())
    masks = xp.zeros(["bool"] * len(shapes), list(shapes.values()), (0,), None)
    return zero_spec_nest(plan, (0,), sizes=sizes_within(plan, sizes)), dict(
        zip(shapes, masks, strict=True)
    )


def _ties_by_axis(kind: LeafKind, rank: int) -> dict[int, tuple[str, int]]:
    """The name and the offset of each named dim, in an array of that rank."""
    ties = {}
    for axis, dim in enumerate(kind.shape):
        if tie := tie_of(dim):
            ties[rank - len(kind.shape) + axis] = tie
    return ties


def _require_room(name: str, position: int, length: Any, size: int | None) -> None:
    if size is not None and isinstance(length, int) and length > size:
        detail = (
            f"item {position} has {length} along dim {brief(name)}, more than the {size} in sizes"
        )
        raise misfit("named_dim", detail, length, size)


def _mask(xp: Backend, lengths: list[Any], size: Any, device: Any) -> Any:
    places = xp.positions(slice(None), size, device)
    return xp.stack([places < length for length in lengths])
