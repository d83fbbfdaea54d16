"""A nest of specs with its structure worked out once."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from specnest._core import tree
from specnest._core.cache import BoundedCache
from specnest._core.compiled import array_types, shortcuts, with_default_floats
from specnest._core.containers import is_tensordict
from specnest._core.dims import Dim, Shape, SizeRange, narrow_ranges
from specnest._core.errors import Path, at_leaf, brief, each_at, raise_for
from specnest._core.record import Record, record_from_key, traceable_copy
from specnest._core.spec import BaseSpec
from specnest._core.tensordicts import is_tensorclass
from specnest._core.tracing import compiling, outside_graph, pinned, precomputed
from specnest._core.values import line_up

T = TypeVar("T")

_CACHED_PLANS_PER_NEST = 32


class FrozenNest:
    """An immutable, hashable nest of specs. Make one with `freeze`; `as_spec` gives a plain copy.

    Example:
        >>> isinstance(sn.freeze([sn.Spec((), "bool")]), sn.FrozenNest)
        True
    """

    __slots__ = (
        "_backend",
        "_cache",
        "_has_boxes",
        "_keys",
        "_paths",
        "_records",
        "_shapes",
        "_specs",
        "_tree",
    )

    _tree: tree.Node
    _specs: tuple[BaseSpec, ...]  # only to give back; operations read the records
    _records: tuple[Record, ...]
    _keys: tuple[Any, ...]  # of the records
    _paths: tuple[Path, ...]
    _shapes: tuple[Shape, ...]
    _backend: str | None  # the framework that its foreign specs came from
    _has_boxes: bool  # whether a leaf's values are no arrays
    _cache: BoundedCache

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a frozen nest is immutable")

    __delattr__ = __setattr__

    def _identity(self) -> tuple[Any, ...]:
        return self._tree, self._records, self._backend

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FrozenNest) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return cached(self, _hash)

    def __repr__(self) -> str:
        return f"freeze({build(self, self._specs)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenNest, (), (build(self, self._specs), self._backend)

    def __setstate__(self, state: tuple[Any, str | None]) -> None:
        fill(self, *tree.split(state[0], (BaseSpec,)), state[1])


FrozenNest.__module__ = "specnest"


def _hash(nest: FrozenNest) -> int:
    return hash(nest._identity())


def fill(nest: FrozenNest, node: tree.Node, specs: Sequence[Any], backend: Any) -> FrozenNest:
    paths = tuple(tree.paths_of(node))
    for path, spec in zip(paths, specs, strict=True):
        if not isinstance(spec, BaseSpec):
            got = f"{type(spec).__name__} {brief(spec)}"
            raise at_leaf(path, TypeError(f"expected a spec, got {got}"))
    if backend is None and any(
        is_tensordict(form.cls) or is_tensorclass(form.cls) for form in tree.forms_of(node)
    ):
        backend = "torch"
    records, keys = [spec._record for spec in specs], [spec._key for spec in specs]
    if compiling():
        records = [traceable_copy(spec._record, spec._key[0]) for spec in specs]
    _set(nest, node, paths, backend, specs, records, keys)
    if not compiling() and any(type(dim) is Dim for shape in nest._shapes for dim in shape):
        cached(nest, named_ranges)  # refuses ranges that leave no size
    return nest


def _set(
    nest: FrozenNest,
    node: tree.Node,
    paths: tuple[Path, ...],
    backend: str | None,
    specs: Sequence[BaseSpec],
    records: Sequence[Record],
    keys: Sequence[Any],
) -> FrozenNest:
    object.__setattr__(nest, "_tree", node)
    object.__setattr__(nest, "_paths", paths)
    object.__setattr__(nest, "_backend", backend)
    object.__setattr__(nest, "_specs", tuple(specs))
    object.__setattr__(nest, "_records", tuple(records))
    object.__setattr__(nest, "_keys", tuple(keys))
    object.__setattr__(nest, "_shapes", tuple([record.shape for record in records]))
    object.__setattr__(nest, "_has_boxes", any([record.is_boxed for record in records]))  # noqa: C419
    object.__setattr__(nest, "_cache", BoundedCache(_CACHED_PLANS_PER_NEST))
    return nest


def with_records(nest: FrozenNest, records: Sequence[Record]) -> FrozenNest:
    """The same structure with other leaves, for an operation's own use: it has no specs."""
    keys = [record.key() for record in records]
    return _set(FrozenNest(), nest._tree, nest._paths, nest._backend, (), records, keys)


def with_specs(nest: FrozenNest, specs: Sequence[BaseSpec]) -> FrozenNest:
    """A twin that shares all that is derived, and has these specs, or none."""
    twin = FrozenNest()
    for slot in FrozenNest.__slots__:
        object.__setattr__(twin, slot, tuple(specs) if slot == "_specs" else getattr(nest, slot))
    return twin


def cached(nest: FrozenNest, compute: Callable[..., T], *options: object) -> T:
    """`compute(nest, *options)`, remembered by the nest. The options must be hashable.

    `compute` may read only the nest's records and paths.
    """
    if compiling():
        if nest._has_boxes:
            each_leaf(nest, lambda record: record.require_eager("torch"))
        return _compute_ahead(compute, pinned(nest._paths), nest._keys, pinned(options))
    key = (compute, options)
    found: T | None = nest._cache.get(key)
    if found is None:
        found = nest._cache.keep(key, with_default_floats(outside_graph(compute), nest, *options))
    return found


@precomputed
def _compute_ahead(compute: Callable[..., T], paths: Any, keys: Any, options: Any) -> T:
    records = [record_from_key(*key) for key in keys]
    nest = _set(FrozenNest(), tree.LEAF_NODE, paths, None, (), records, keys)
    return with_default_floats(compute, nest, *options)


def named_ranges(nest: FrozenNest) -> tuple[tuple[str, SizeRange], ...]:
    """The sizes that each named dim may have. Ask for it through `cached`."""
    ranges: dict[str, SizeRange] = {}
    each_leaf(nest, lambda record: narrow_ranges(ranges, record.shape))
    return tuple(ranges.items())


def each_leaf(nest: FrozenNest, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
    """`function(record, ...)` for each leaf. An error that it raises comes to name the leaf."""
    return each_at(nest._paths, function, nest._records, *columns)


def build(
    nest: FrozenNest, leaves: Sequence[Any], outer: Sequence[Any] | None = (), like: Any = None
) -> Any:
    """Put leaves in fresh containers: those of the matching value `like`, else the spec's."""
    if shortcuts and not compiling():
        built = shortcuts.build(nest._tree, leaves, like)
        if built is not NotImplemented:
            return built
    return tree.build(nest._tree, iter(leaves), outer, like)


def gather(nest: FrozenNest, value: Any) -> list[Any]:
    """The leaves of a value, which must have the nest's structure. Each is an array or scalar."""
    leaves: list[Any] | None = None
    if shortcuts and not nest._has_boxes and not compiling():
        leaves = shortcuts.gather(nest._tree, value, array_types)
    if leaves is None:
        leaves, faults = line_up(nest._tree, nest._paths, nest._records, value)
        raise_for(faults)
    return leaves
