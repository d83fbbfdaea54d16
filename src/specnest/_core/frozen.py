"""A nest of specs with its structure worked out once."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, TypeVar

from specnest._core import foreign, tree
from specnest._core.compiled import array_types, shortcuts, with_default_floats
from specnest._core.containers import is_tensordict
from specnest._core.errors import Path, at_leaf, brief, locate, raise_for
from specnest._core.match import match
from specnest._core.spec import BaseSpec, from_exact
from specnest._core.tracing import compiling, outside_graph, pinned, precomputed, skip_autograph

T = TypeVar("T")

_CACHED_NESTS = 128
_CACHED_PLANS_PER_NEST = 32


class BoundedCache(dict[Hashable, Any]):
    """A dict that forgets its older half when it is full. Reading needs no lock."""

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def keep(self, key: Hashable, value: T) -> T:
        # Each step is atomic. A lock could be inherited, held, by a forked child.
        if len(self) >= self._limit:
            for stale in list(self)[: -(self._limit // 2)]:
                self.pop(stale, None)
        self[key] = value
        return value


class FrozenNest:
    """An immutable, hashable nest of specs. Make one with `freeze`; `as_spec` gives a plain copy.

    Example:
        >>> isinstance(sn.freeze([sn.Spec((), "bool")]), sn.FrozenNest)
        True
    """

    __slots__ = ("_backend", "_cache", "_paths", "_shapes", "_specs", "_tree")

    _tree: tree.Node
    _specs: tuple[BaseSpec, ...]
    _paths: tuple[Path, ...]
    _shapes: tuple[tuple[Any, ...], ...]
    _backend: str | None  # the framework that its foreign specs came from
    _cache: BoundedCache

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a frozen nest is immutable")

    __delattr__ = __setattr__

    def _identity(self) -> tuple[Any, ...]:
        return self._tree, self._specs, self._backend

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
_by_content, _by_id = BoundedCache(_CACHED_NESTS), BoundedCache(_CACHED_NESTS)


def _hash(nest: FrozenNest) -> int:
    return hash(nest._identity())


def _fill(
    nest: FrozenNest, node: tree.Node, specs: Sequence[Any], backend: Any, paths: Any = None
) -> FrozenNest:
    paths = tuple(tree.paths_of(node)) if paths is None else paths
    for path, spec in zip(paths, specs, strict=True):
        if not isinstance(spec, BaseSpec):
            got = f"{type(spec).__name__} {brief(spec)}"
            raise TypeError(f"{locate(path)}: expected a spec, got {got}")
    if backend is None and any(is_tensordict(form.cls) for form in tree.forms_of(node)):
        backend = "torch"
    object.__setattr__(nest, "_tree", node)
    object.__setattr__(nest, "_specs", tuple(specs))
    object.__setattr__(nest, "_paths", paths)
    object.__setattr__(nest, "_shapes", tuple(spec.shape for spec in specs))
    object.__setattr__(nest, "_backend", backend)
    if not compiling():
        object.__setattr__(nest, "_cache", BoundedCache(_CACHED_PLANS_PER_NEST))
    return nest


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
        return _fill(object.__new__(FrozenNest), *_read(nest))
    # Both caches compare the whole content, so a nest that has changed cannot find its old entry.
    seen = _by_id.get(id(nest))
    if seen is not None and shortcuts.is_unchanged(seen[0], nest, seen[1]):
        return seen[2]
    node, specs, backend = _read(nest)
    key = (node, backend, *[getattr(spec, "_exact", None) for spec in specs])
    frozen = _by_content.get(key) or _by_content.keep(
        key, _fill(FrozenNest(), node, specs, backend)
    )
    if shortcuts and shortcuts.is_unchanged(node, nest, specs):
        _by_id.keep(id(nest), (node, specs, frozen))
    return frozen


def _read(nest: Any) -> tuple[tree.Node, tuple[Any, ...], str | None]:
    """The structure, the leaves, and the backend that foreign specs imply."""
    backends: list[str | None] = []

    def convert(obj: Any) -> Any:
        if type(obj) is FrozenNest:
            backends.append(obj._backend)
            return build(obj, obj._specs)
        if (source := foreign.source_of(type(obj))) is None:
            return obj
        backends.append(foreign.BACKENDS.get(source))
        if compiling():
            return _from_outline(_outline(obj))
        return outside_graph(foreign.read)(source, obj)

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
        if isinstance(nest, dict):
            return tuple(nest), tuple(map(outline, nest.values()))
        return (None, tuple(map(outline, nest))) if isinstance(nest, tuple) else nest

    return outline(as_spec(obj))


def _from_outline(outline: Any) -> Any:
    if not isinstance(outline, tuple):
        return outline
    keys, children = outline[0], [_from_outline(child) for child in outline[1]]
    if keys is None:
        return tuple(children)
    # `* 1` makes a new key: Dynamo would try to guard the precomputed one, and fail.
    return {key * 1: child for key, child in zip(keys, children, strict=True)}


def cached(nest: FrozenNest, compute: Callable[..., T], *options: Hashable) -> T:
    """`compute(nest, *options)`, remembered by the nest. It may read only specs and paths."""
    if compiling():
        exact = tuple([spec._exact for spec in nest._specs])
        return _compute_ahead(compute, pinned(nest._paths), exact, pinned(options))
    key = (compute, options)
    found: T | None = nest._cache.get(key)
    if found is None:
        found = nest._cache.keep(key, with_default_floats(outside_graph(compute), nest, *options))
    return found


@precomputed
def _compute_ahead(compute: Callable[..., T], paths: Any, exact: Any, options: Any) -> T:
    specs = [from_exact(*spec) for spec in exact]
    return with_default_floats(
        compute, _fill(FrozenNest(), tree.LEAF_NODE, specs, None, paths), *options
    )


def each_leaf(nest: FrozenNest, function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
    """`function(spec, ...)` for each leaf. An error that it raises comes to name the leaf."""
    results = []
    for path, *arguments in zip(nest._paths, nest._specs, *columns, strict=True):
        try:
            results.append(function(*arguments))
        except (TypeError, ValueError, NotImplementedError, OverflowError, ImportError) as error:
            raise at_leaf(path, error) from None
    return results


def with_specs(nest: FrozenNest, specs: Sequence[BaseSpec]) -> FrozenNest:
    return _fill(object.__new__(FrozenNest), nest._tree, specs, nest._backend, nest._paths)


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
    """The leaves of a value, which must have the nest's structure."""
    leaves: list[Any] | None = None
    if shortcuts and not compiling():
        leaves = shortcuts.gather(nest._tree, value, array_types)
    if leaves is None:
        leaves, faults = match(nest._tree, value)
        raise_for(faults)
    return leaves
