"""A nest of specs with its structure worked out once."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from specnest._backends import Backend
from specnest._base.cache import BoundedCache
from specnest._base.dims import Dim, Shape, SizeRange, narrow_ranges
from specnest._base.errors import Path, at_leaf, brief, each_at
from specnest._base.tracing import (
    as_trace_constants,
    compiling,
    current_loops,
    outside_graph,
    precomputed,
)
from specnest._native import NO_LOOPS, with_default_floats
from specnest._nest import tree
from specnest._nest.containers import is_tensordict
from specnest._nest.lists import RowsOfAView
from specnest._nest.match import left_out
from specnest._nest.tensordicts import is_tensorclass
from specnest._nest.tree import Node
from specnest._plan.base_spec import BaseSpec
from specnest._plan.leaf import LeafKind, kind_from_key, traceable_copy

T = TypeVar("T")

_CACHED_PER_PLAN = 32


class Plan:
    """A nest of specs with its structure worked out. It never changes; `plan_of` gives it."""

    __slots__ = (
        "backend",
        "cache",
        "has_own_forms",
        "holds_nests",
        "keys",
        "kinds",
        "optional",
        "paths",
        "shapes",
        "specs",
        "table",
        "tree",
    )

    tree: Node
    # For each leaf, in layout order:
    specs: tuple[BaseSpec, ...]  # only to give back; operations read the kinds
    kinds: tuple[LeafKind, ...]
    keys: tuple[Any, ...]  # of the kinds
    paths: tuple[Path, ...]
    shapes: tuple[Shape, ...]

    backend: str | None  # the framework that its foreign specs came from
    holds_nests: bool  # whether a leaf's values are no arrays
    has_own_forms: bool  # whether `to_user_values` may have anything to do
    optional: tuple[Path, ...]  # the entries that a value may lack
    table: tuple[Any, ...] | None  # the walker's, once it has been needed
    cache: BoundedCache  # of all that `cached` has worked out

    def _identity(self) -> tuple[Any, ...]:
        return self.tree, self.kinds, self.backend

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plan) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return cached(self, _hash)

    def __repr__(self) -> str:
        return f"freeze({build(self, self.specs)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (), (build(self, self.specs), self.backend)

    def __setstate__(self, state: tuple[Any, str | None]) -> None:
        fill(self, *tree.split(state[0], (BaseSpec,)), state[1])


def _hash(plan: Plan) -> int:
    return hash(plan._identity())


def fill(plan: Plan, node: tree.Node, specs: Sequence[Any], backend: Any) -> Plan:
    paths = tuple(tree.paths_of(node))
    for path, spec in zip(paths, specs, strict=True):
        if not isinstance(spec, BaseSpec):
            got = f"{type(spec).__name__} {brief(spec)}"
            raise at_leaf(path, TypeError(f"expected a spec, got {got}"))
    if backend is None and any(
        is_tensordict(form.cls) or is_tensorclass(form.cls) for form in tree.forms_of(node)
    ):
        backend = "torch"
    kinds, keys = [spec._kind for spec in specs], [spec._key for spec in specs]
    if compiling():
        kinds = [traceable_copy(spec._kind, spec._key[0]) for spec in specs]
    _set(plan, node, paths, backend, specs, kinds, keys)
    if not compiling() and any(type(dim) is Dim for shape in plan.shapes for dim in shape):
        cached(plan, named_ranges)  # refuses ranges that leave no size
    return plan


def _set(
    plan: Plan,
    node: tree.Node,
    paths: tuple[Path, ...],
    backend: str | None,
    specs: Sequence[BaseSpec],
    kinds: Sequence[LeafKind],
    keys: Sequence[Any],
) -> Plan:
    object.__setattr__(plan, "tree", node)
    object.__setattr__(plan, "paths", paths)
    object.__setattr__(plan, "backend", backend)
    object.__setattr__(plan, "specs", tuple(specs))
    object.__setattr__(plan, "kinds", tuple(kinds))
    object.__setattr__(plan, "keys", tuple(keys))
    object.__setattr__(plan, "shapes", tuple([kind.shape for kind in kinds]))
    object.__setattr__(plan, "holds_nests", any([kind.holds_nests for kind in kinds]))
    object.__setattr__(plan, "has_own_forms", any([it.holds_nests or it.is_scalar for it in kinds]))
    object.__setattr__(plan, "optional", tuple(tree.optional_paths(node)))
    object.__setattr__(plan, "table", None)
    object.__setattr__(plan, "cache", BoundedCache(_CACHED_PER_PLAN))
    return plan


def with_kinds(plan: Plan, kinds: Sequence[LeafKind]) -> Plan:
    """The same structure with other leaves, for an operation's own use: it has no specs."""
    keys = [kind.key() for kind in kinds]
    return _set(Plan(), plan.tree, plan.paths, plan.backend, (), kinds, keys)


def with_specs(plan: Plan, specs: Sequence[BaseSpec]) -> Plan:
    """A twin that shares all that is derived, and has these specs, or none."""
    twin = Plan()
    for slot in Plan.__slots__:
        object.__setattr__(twin, slot, tuple(specs) if slot == "specs" else getattr(plan, slot))
    return twin


def present_in(plan: Plan, value: object, of_any: bool = False) -> Plan:
    """The plan of what a value has: less the optional entries that it lacks or, `of_any`, any."""
    absent = tuple(left_out(plan.tree, value, of_any)) if of_any or plan.optional else ()
    if not absent:
        return plan
    # Not through `cached`, which under Dynamo knows neither the tree nor the specs.
    return without(plan, absent) if compiling() else cached(plan, without, absent)


def without(plan: Plan, absent: tuple[Path, ...]) -> Plan:
    kept = [
        i for i, path in enumerate(plan.paths) if not any([path[: len(it)] == it for it in absent])
    ]
    paths, kinds, keys = [[each[i] for i in kept] for each in (plan.paths, plan.kinds, plan.keys)]
    node = tree.without(plan.tree, absent)
    return _set(object.__new__(Plan), node, tuple(paths), plan.backend, (), kinds, keys)  # type: ignore[arg-type]


def cached(plan: Plan, compute: Callable[..., T], *options: object) -> T:
    """`compute(nest, *options)`, remembered by the plan. The options must be hashable.

    `compute` may read only the plan's kinds and paths.
    """
    if compiling():
        if plan.holds_nests:
            each_leaf(plan, lambda kind: kind.require_eager("torch"))
        return _compute_ahead(
            compute, as_trace_constants(plan.paths), plan.keys, as_trace_constants(options)
        )
    key = (compute, options)
    found: T | None = plan.cache.get(key)
    if found is None:
        found = plan.cache.keep(key, with_default_floats(outside_graph(compute), plan, *options))
    return found


@precomputed
def _compute_ahead(compute: Callable[..., T], paths: Any, keys: Any, options: Any) -> T:
    kinds = [kind_from_key(*key) for key in keys]
    nest = _set(Plan(), tree.LEAF_NODE, paths, None, (), kinds, keys)
    return with_default_floats(compute, nest, *options)


def named_ranges(plan: Plan) -> tuple[tuple[str, SizeRange], ...]:
    """The sizes that each named dim may have. Ask for it through `cached`."""
    ranges: dict[str, SizeRange] = {}
    each_leaf(plan, lambda kind: narrow_ranges(ranges, kind.shape))
    return tuple(ranges.items())


def each_leaf(plan: Plan, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
    """`function(kind, ...)` for each leaf. An error that it raises comes to name the leaf."""
    return each_at(plan.paths, function, plan.kinds, *columns)


def finish(
    plan: Plan,
    results: list[Any],
    rest: Sequence[int],
    function: Callable[..., Any],
    *columns: Sequence[Any],
) -> None:
    """As `each_leaf`, but only for the leaves that a loop has left, and into its results."""
    picked = [[column[i] for i in rest] for column in (plan.kinds, *columns)]
    for position, result in zip(
        rest, each_at([plan.paths[i] for i in rest], function, *picked), strict=True
    ):
        results[position] = result


def build(
    plan: Plan, leaves: Sequence[Any], outer: Sequence[Any] | None = (), like: Any = None
) -> Any:
    """Put leaves in fresh containers: those of the matching value `like`, else the spec's."""
    if plan.optional and leaves and isinstance(leaves[0], BaseSpec):
        return tree.build(plan.tree, iter(leaves), outer, like, of_specs=True)
    built = current_loops().build(plan.tree, leaves, outer, like)
    return tree.build(plan.tree, iter(leaves), outer, like) if built is NotImplemented else built


def build_each(
    plan: Plan, rows: Iterable[Sequence[Any]], outer: Sequence[Any], like: Any
) -> list[Any]:
    """`build` for each of many rows of arrays. `like` is known to have the plan's structure."""
    loops, node = current_loops(), plan.tree
    if loops is NO_LOOPS:
        return [tree.build(node, iter(row), outer, like) for row in rows]
    return [loops.build(node, row, outer, like) for row in rows]


def to_user_values(xp: Backend, plan: Plan, leaves: list[Any]) -> list[Any]:
    """Result arrays in the form that users get, such as scalars where the specs ask for those."""
    if not plan.has_own_forms:
        return leaves
    values = [kind.to_user_value(xp, x) for kind, x in zip(plan.kinds, leaves, strict=True)]
    for position, x in enumerate(leaves if plan.holds_nests else ()):
        if plan.kinds[position].holds_nests and x.ndim and not x.flags.writeable:
            values[position] = RowsOfAView(values[position])
    return values
