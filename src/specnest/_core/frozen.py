"""A nest of specs with its structure worked out once."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, TypeVar

from specnest._core import registry, tree
from specnest._core.cache import BUDGET, BoundedCache, SharedCache, WhileInUse, bytes_in
from specnest._core.compiled import array_types, shortcuts, with_default_floats
from specnest._core.containers import is_tensordict
from specnest._core.dims import Dim, Shape, SizeRange, narrow_ranges
from specnest._core.errors import Path, at_leaf, brief, each_at, raise_for
from specnest._core.record import Record, record_from_key, traceable_copy
from specnest._core.spec import BaseSpec
from specnest._core.tensordicts import is_tensorclass
from specnest._core.tracing import compiling, outside_graph, pinned, precomputed, skip_autograph
from specnest._core.values import line_up

T = TypeVar("T")

_CACHED_NESTS = 128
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
        _fill(self, *tree.split(state[0], (BaseSpec,)), state[1])


FrozenNest.__module__ = "specnest"


def _hash(nest: FrozenNest) -> int:
    return hash(nest._identity())


def _fill(nest: FrozenNest, node: tree.Node, specs: Sequence[Any], backend: Any) -> FrozenNest:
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
    if not compiling():
        object.__setattr__(nest, "_cache", BoundedCache(_CACHED_PLANS_PER_NEST))
    return nest


def with_records(nest: FrozenNest, records: Sequence[Record]) -> FrozenNest:
    """The same structure with other leaves, for an operation's own use: it has no specs."""
    keys = [record.key() for record in records]
    return _set(FrozenNest(), nest._tree, nest._paths, nest._backend, (), records, keys)


def _with_specs(nest: FrozenNest, specs: Sequence[BaseSpec]) -> FrozenNest:
    """A twin that shares all that is derived, and has these specs, or none."""
    twin = FrozenNest()
    for slot in FrozenNest.__slots__:
        object.__setattr__(twin, slot, tuple(specs) if slot == "_specs" else getattr(nest, slot))
    return twin


class _Weighed:
    """A nest without its specs, which it must not keep alive."""

    def __init__(self, nest: FrozenNest) -> None:
        self.nest, self.nbytes = nest, 0


# All of these compare a nest's whole content, so one that has changed cannot find its old entry.
_by_content, _by_id = SharedCache(_CACHED_NESTS), SharedCache(_CACHED_NESTS)
_by_fingerprint = SharedCache(_CACHED_NESTS)
# Outside the budget of those three: a nest of any size, for as long as its user has the specs.
_while_in_use = WhileInUse(_CACHED_NESTS)


@skip_autograph
def freeze(nest: Any) -> FrozenNest:
    """An immutable, hashable nest: the fast path for hot loops, and a static argument for jit.

    Two frozen nests are equal when their specs, container types and key orders are.

    Example:
        >>> frozen = sn.freeze({"x": sn.Spec((2,), "int8")})
        >>> sn.zero_spec_nest(frozen)
        {'x': array([0, 0], dtype=int8)}
    """
    if type(nest) is FrozenNest:
        return nest
    if compiling():
        return _fill(object.__new__(FrozenNest), *_read(nest, []))
    seen = _by_id.get(id(nest))
    if seen is not None and shortcuts.is_unchanged(seen[0], nest, seen[1]):
        return seen[2]
    library = registry.library_of(type(nest))
    fingerprint = library and library.fingerprint(nest)
    if fingerprint is not None and (frozen := _by_fingerprint.get(fingerprint)):
        return frozen

    foreign: list[object] = []
    node, specs, backend = _read(nest, foreign)
    key = (node, backend, *map(key_of_spec, specs))
    frozen, nbytes = _by_content.get(key) or _find_or_make(key, node, specs, backend, foreign)
    if nbytes > BUDGET:
        return frozen
    if fingerprint is not None:
        return _by_fingerprint.keep(fingerprint, frozen, nbytes + bytes_in(fingerprint))
    if shortcuts and shortcuts.is_unchanged(node, nest, specs):
        _by_id.keep(id(nest), (node, specs, frozen), nbytes)
    return frozen


def key_of_spec(spec: Any) -> object:
    """A user's subclass may hold more than its record, so only the very same object will do."""
    is_ours = type(spec).__module__ == "specnest" and isinstance(spec, BaseSpec)
    return (type(spec), spec._key) if is_ours else id(spec)


def _find_or_make(
    key: Hashable, node: tree.Node, specs: Sequence[Any], backend: Any, foreign: Sequence[object]
) -> tuple[FrozenNest, int]:
    """The nest with this content, and its weight in bytes."""
    if (entry := _while_in_use.get(key)) is None:
        entry = _Weighed(_with_specs(_fill(FrozenNest(), node, specs, backend), ()))
        # An id in the key is safe only while its spec lives.
        by_id = [spec for spec in specs if type(spec).__module__ != "specnest"]
        _while_in_use.keep(key, entry, [*(foreign or specs), *by_id])
    frozen = _with_specs(entry.nest, specs)
    if entry.nbytes <= BUDGET:  # past that it only grows, so it need not be weighed again
        entry.nbytes = bytes_in(frozen)
    return _by_content.keep(key, (frozen, entry.nbytes), entry.nbytes)


def _read(nest: Any, foreign: list[object]) -> tuple[tree.Node, tuple[Any, ...], str | None]:
    """The structure, the leaves, and the backend implied by the specs that go into `foreign`."""
    backends: list[str | None] = []

    def convert(obj: Any) -> Any:
        for _ in range(tree.MAX_DEPTH):  # a user's converter may give another foreign object
            if type(obj) is FrozenNest:
                backends.append(obj._backend)
                return build(obj, obj._specs)
            if (library := registry.library_of(type(obj))) is None:
                return obj
            backends.append(library.backend)
            foreign.append(obj)
            if compiling():
                return _from_outline(_outline(obj))
            obj = outside_graph(library.read)(obj)
        raise ValueError(
            f"the converter for {type(obj).__name__} gives foreign objects without end"
        )

    node, specs = tree.split(nest, (BaseSpec,), convert)
    return node, tuple(specs), next((name for name in backends if name), None)


@skip_autograph
def as_spec(obj: Any) -> Any:
    """A plain nest of `Spec` from another library's spec, a nest of those, or a frozen nest.

    Example:
        >>> import gymnasium
        >>> sn.as_spec({"gear": gymnasium.spaces.Discrete(3, start=5)})
        {'gear': Spec((), 'int64', minimum=5, maximum=7)}
    """
    nest = freeze(obj)
    return build(nest, nest._specs)


@precomputed
def _outline(obj: Any) -> Any:
    """A foreign spec as tuples of keys and children, since Dynamo cannot read a constant dict."""

    def outline(nest: Any) -> Any:
        if nest is None or isinstance(nest, BaseSpec):
            return nest
        if type(nest) is dict:
            return tuple(nest), tuple(map(outline, nest.values()))
        if type(nest) in (tuple, list):
            return type(nest).__name__, tuple(map(outline, nest))
        raise ValueError(
            f"torch.compile cannot read a {type(obj).__name__}, which holds a "
            f"{type(nest).__name__}; freeze it outside the compiled function"
        )

    return outline(as_spec(obj))


def _from_outline(outline: Any) -> Any:
    if not isinstance(outline, tuple):
        return outline
    keys, children = outline[0], [_from_outline(child) for child in outline[1]]
    if isinstance(keys, str):
        return tuple(children) if keys == "tuple" else children
    # `* 1` makes a new key: Dynamo would try to guard the precomputed one, and fail.
    return {key * 1: child for key, child in zip(keys, children, strict=True)}


def cached(nest: FrozenNest, compute: Callable[..., T], *options: object) -> T:
    """`compute(nest, *options)`, remembered by the nest. The options must be hashable.

    `compute` may read only the nest's records and paths.
    """
    if compiling():
        if nest._has_boxes:
            each_leaf(nest, lambda record: record.require_eager("torch"))
        return _compute_ahead(compute, pinned(nest._paths), nest._keys, pinned(options))
    key = (compute, options)
    try:
        found: T | None = nest._cache.get(key)
    except AttributeError:  # it was frozen in compiled code, where no cache can be made
        object.__setattr__(nest, "_cache", BoundedCache(_CACHED_PLANS_PER_NEST))
        found = None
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
