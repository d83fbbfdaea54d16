"""From any nest of specs, ours or another library's, to a frozen one."""

from collections.abc import Hashable, Sequence
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from specnest._base.cache import BUDGET, SharedCache, WhileInUse, bytes_in
from specnest._base.tracing import compiling, outside_graph, precomputed, skip_autograph
from specnest._native import native
from specnest._nest import tree
from specnest._plan import registry
from specnest._plan.base_spec import BaseSpec
from specnest._plan.parts import part_of
from specnest._plan.plan import Plan, build, fill, with_specs

_CACHED_NESTS = 128


class _Weighed:
    """A nest without its specs, which it must not keep alive."""

    def __init__(self, nest: Plan) -> None:
        self.plan, self.nbytes = nest, 0


# A nest is found by its id, by a foreign spec's fingerprint, or by its content. Each way compares
# the whole nest, so one that has changed cannot find its old plan.
_plans = SharedCache(3 * _CACHED_NESTS)
# Outside the budget of that: a nest of any size, for as long as its user has the specs.
_while_in_use = WhileInUse(_CACHED_NESTS)


class FrozenNest:
    """An immutable, hashable nest of specs. Make one with `freeze`; `as_spec` gives a plain copy.

    Example:
        >>> isinstance(sn.freeze([sn.Spec((), "bool")]), sn.FrozenNest)
        True
    """

    __slots__ = ("__weakref__", "_plan")
    _plan: Plan

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a frozen nest is immutable")

    __delattr__ = __setattr__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FrozenNest) and self._plan == other._plan

    def __hash__(self) -> int:
        return hash(self._plan)

    @skip_autograph
    def __getitem__(self, key: Hashable) -> "FrozenNest":
        """The part under a key, a field's name, a position, or a tuple of those, frozen too.

        Example:
            >>> sn.freeze({"obs": {"x": sn.Spec((), "int8")}, "done": sn.Spec((), "bool")})["obs"]
            freeze({'x': Spec((), 'int8')})
        """
        return freeze(part_of(self._plan, key)[0])

    __iter__ = None  # or Python would iterate by asking for 0, 1, 2 and so on

    def __repr__(self) -> str:
        return repr(self._plan)

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenNest, (), self._plan.__reduce__()[2]

    def __setstate__(self, state: tuple[Any, str | None]) -> None:
        object.__setattr__(self, "_plan", Plan())
        self._plan.__setstate__(state)


FrozenNest.__module__ = "specnest"

_frozen: WeakValueDictionary[int, FrozenNest] = WeakValueDictionary()


@skip_autograph
def freeze(nest: object) -> FrozenNest:
    """An immutable, hashable nest: the fast path for hot loops, and a static argument for jit.

    Two frozen nests are equal when their specs, container types and key orders are.

    Example:
        >>> frozen = sn.freeze({"x": sn.Spec((2,), "int8")})
        >>> sn.zero_spec_nest(frozen)
        {'x': array([0, 0], dtype=int8)}
    """
    if type(nest) is FrozenNest:
        return nest
    plan, is_traced = plan_of(nest), compiling()
    # The same object for the same plan, since compilers compare their static arguments by id first.
    frozen = None if is_traced else _frozen.get(id(plan))
    if frozen is None:
        frozen = object.__new__(FrozenNest)
        object.__setattr__(frozen, "_plan", plan)
        if not is_traced:
            _frozen[id(plan)] = frozen
    return frozen


def plan_of(nest: Any) -> Plan:
    """The plan of any nest of specs: plain, frozen or another library's."""
    if type(nest) is FrozenNest:
        return nest._plan
    if type(nest) is Plan:
        return nest
    if compiling():
        return fill(object.__new__(Plan), *_read(nest, []))
    seen = _plans.get(id(nest))
    if seen is not None and native.is_unchanged(seen[0], nest, seen[1]):
        return seen[2]
    library = registry.library_of(type(nest))
    fingerprint = library and library.fingerprint(nest)
    if fingerprint is not None and (plan := _plans.get(fingerprint)):
        return plan

    foreign: list[object] = []
    node, specs, backend = _read(nest, foreign)
    key = (node, backend, *map(key_of_spec, specs))
    plan, nbytes = _plans.get(key) or _find_or_make(key, node, specs, backend, foreign)
    if nbytes > BUDGET:
        return plan
    if fingerprint is not None:
        return _plans.keep(fingerprint, plan, nbytes + bytes_in(fingerprint))
    if native and not foreign:
        # With these taken whole, all that can change is in the containers.
        outline, parts = tree.split(nest, (BaseSpec, FrozenNest, Plan, tree.MayBeAbsent))
        if native.is_unchanged(outline, nest, tuple(parts)):
            _plans.keep(id(nest), (outline, tuple(parts), plan), nbytes)
    return plan


def key_of_spec(spec: Any) -> object:
    """A user's subclass may hold more than its kind, so only the very same object will do."""
    is_ours = type(spec).__module__ == "specnest" and isinstance(spec, BaseSpec)
    return (type(spec), spec._key) if is_ours else id(spec)


def _find_or_make(
    key: Hashable, node: tree.Node, specs: Sequence[Any], backend: Any, foreign: Sequence[object]
) -> tuple[Plan, int]:
    """The nest with this content, and its weight in bytes."""
    if (entry := _while_in_use.get(key)) is None:
        entry = _Weighed(with_specs(fill(Plan(), node, specs, backend), ()))
        # An id in the key is safe only while its spec lives.
        by_id = [spec for spec in specs if type(spec).__module__ != "specnest"]
        _while_in_use.keep(key, entry, [*(foreign or specs), *by_id])
    plan = with_specs(entry.plan, specs)
    if entry.nbytes <= BUDGET:  # past that it only grows, so it need not be weighed again
        entry.nbytes = bytes_in(plan)
    return _plans.keep(key, (plan, entry.nbytes), entry.nbytes)


def _read(nest: Any, foreign: list[object]) -> tuple[tree.Node, tuple[Any, ...], str | None]:
    """The structure, the leaves, and the backend implied by the specs that go into `foreign`."""
    backends: list[str | None] = []

    def convert(obj: Any) -> Any:
        for _ in range(tree.MAX_DEPTH):  # a user's converter may give another foreign object
            if type(obj) in (FrozenNest, Plan):
                plan = plan_of(obj)
                backends.append(plan.backend)
                return build(plan, plan.specs)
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
    plan = plan_of(obj)
    return build(plan, plan.specs)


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
