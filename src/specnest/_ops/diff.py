"""What changed between two nests of specs, and whose data still fits."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

from specnest._base.bounds import Packed, pack
from specnest._base.dims import SizeRange, SpecDim, is_within, tie_of
from specnest._base.dtypes import FORMATS
from specnest._base.errors import Path, Step, locate
from specnest._base.tracing import skip_autograph
from specnest._nest.containers import LEAF, same_type
from specnest._nest.match import describe_form
from specnest._nest.tree import Node
from specnest._ops.flatten import FlatLayout, layout_changes
from specnest._plan.base_spec import BaseSpec
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached, named_ranges


class Change(NamedTuple):
    """One difference.

    Attributes:
        path: The keys, field names and positions that lead to it.
        kind: `added`, `removed` or `changed` for a leaf, and `changed` for an entry that became
            optional or required; `container` for a container that changed type, or an empty one
            that came or went. A place in a layout is `added`, `removed`, `moved` or `scaled`.
        detail: The difference in words.
        old: The old leaf, or `None`.
        new: The new leaf, or `None`.
        old_fits_new: Whether this change lets all old data fit the new spec.
        new_fits_old: The reverse.
    """

    path: Path
    kind: str
    detail: str
    old: BaseSpec | None = None
    new: BaseSpec | None = None
    old_fits_new: bool = False
    new_fits_old: bool = False

    def __str__(self) -> str:
        return f"{locate(self.path)}: {self.detail}"


class Diff(tuple[Change, ...]):
    """What `diff` returns: a tuple of `Change`, so it is false if nothing changed.

    Example:
        >>> bool(sn.diff(sn.Spec((), "int8"), sn.Spec((), "int8", name="gear")))
        False
    """

    __slots__ = ()

    @property
    def old_fits_new(self) -> bool:
        """Whether every value of the old spec is valid for the new, with the same outer dims."""
        return all(change.old_fits_new for change in self)

    @property
    def new_fits_old(self) -> bool:
        """Whether every value of the new spec is valid for the old, with the same outer dims."""
        return all(change.new_fits_old for change in self)

    def __repr__(self) -> str:
        verdicts = [
            f"old data {'fits' if self.old_fits_new else 'does not fit'} the new spec",
            f"new data {'fits' if self.new_fits_old else 'does not fit'} the old spec",
        ]
        if not self:
            return "no changes"
        return "\n".join([*map(str, self), "; ".join(verdicts), *_advice(self)])


def _advice(changes: Diff) -> list[str]:
    # An adapter takes no layouts, and passes sequences, unions and graphs as they are.
    pairs = {
        it.path: (it.old._kind, it.new._kind)
        for it in changes
        if it.old and it.new and it.kind == "changed" and Step not in map(type, it.path)
    }
    adaptable = [pair for pair in pairs.values() if _is_adaptable(*pair)]
    if not adaptable:
        return []
    is_all = len(adaptable) == len(changes) and not any(_others(*pair) for pair in adaptable)
    cause = "the specs differ only in" if is_all else "some leaves differ in"
    return [f"{cause} the order or units of elements: specnest.Adapter(old, new) converts those"]


def _is_adaptable(old: LeafKind, new: LeafKind) -> bool:
    """Whether the same elements are there, in another order or unit."""
    if old.element_names is None or new.element_names is None:
        return old.contradicts(new)
    return old.contradicts(new) and set(old.element_names) == set(new.element_names)


@skip_autograph
def diff(old: Any, new: Any) -> Diff:
    """Each added, removed or changed leaf, and whether old data fits the new spec and the reverse.

    What `validate` cannot tell apart is no change: key order, the type of a mapping, a leaf's
    `name`, or how a bound is broadcast. Where element names or units differ, data fits in neither
    direction; where only one side has them, it still fits. Of two `FlatLayout`s it gives the places
    that moved or are scaled otherwise.

    Args:
        old: A nest of specs: plain, frozen or another library's. Or a `FlatLayout`.
        new: Likewise.

    Example:
        >>> gear = sn.Spec((), "int32", 0, 5)
        >>> changes = sn.diff({"gear": gear}, {"gear": gear.replace(maximum=6)})
        >>> changes
        gear: maximum 5 -> 6
        old data fits the new spec; new data does not fit the old spec
        >>> changes.old_fits_new, changes[0].path
        (True, ('gear',))
    """
    if isinstance(old, FlatLayout) or isinstance(new, FlatLayout):
        return Diff(Change(*fields) for fields in layout_changes(old, new))
    return Diff(_changes(plan_of(old), plan_of(new), ()))


def _changes(before: Plan, after: Plan, prefix: Path) -> Iterator[Change]:
    olds = dict(zip(before.paths, before.specs, strict=True))
    news = dict(zip(after.paths, after.specs, strict=True))
    only_old, only_new = _misshapen(before, after), _misshapen(after, before)
    for path, a, b, may_lack in _pairs(before.tree, after.tree, (), False):
        was = olds[path] if a and a.form.kind == LEAF else None
        now = news[path] if b and b.form.kind == LEAF else None
        place, optional = prefix + path, "optional " * may_lack
        if a and b and a.optional is not b.optional:
            is_now = b.optional is not None
            detail = "required -> optional" if is_now else "optional -> required"
            yield Change(place, "changed", detail, was, now, is_now, not is_now)
        if was and now:
            yield from _leaf_changes(place, was, now, path not in only_old, path not in only_new)
        elif was:
            detail = f"removed {optional}{was._kind.summary()}"
            yield Change(place, "removed", detail, old=was, new_fits_old=may_lack)
        elif now:
            detail = f"added {optional}{now._kind.summary()}"
            yield Change(place, "added", detail, new=now, old_fits_new=may_lack)
        elif not (a and b and same_type(a.form, b.form)):
            detail = " -> ".join(describe_form(it.form) if it else "nothing" for it in (a, b))
            fits = may_lack and not a, may_lack and not b
            yield Change(place, "container", detail, None, None, *fits)


def _leaf_changes(
    path: Path, was: BaseSpec, now: BaseSpec, old_shapes_fit: bool, new_shapes_fit: bool
) -> Iterator[Change]:
    old, new = was._kind, now._kind
    if old == new or _are_same_frames(old, new):
        return
    if parts := new.name_changes(old) + _others(old, new):
        forward = old_shapes_fit and not old.contradicts(new) and new.contains(old)
        backward = new_shapes_fit and not old.contradicts(new) and old.contains(new)
        yield Change(path, "changed", "; ".join(parts), was, now, forward, backward)
    inner = old.inner()
    for step, nest in new.inner().items():
        if step in inner:
            yield from _changes(inner[step], nest, (*path, step))


def _pairs(
    a: Node | None, b: Node | None, path: Path, may_lack: bool
) -> Iterator[tuple[Path, Node | None, Node | None, bool]]:
    """The nodes that both sides have at a path, and the leaves and empty containers of just one.

    `may_lack` says that the side which has such a node takes values without it.
    """
    if a and b and (a.form.kind == LEAF) != (b.form.kind == LEAF):
        yield from _pairs(a, None, path, False)
        yield from _pairs(None, b, path, False)
        return
    left, right = (dict(zip(n.keys, n.children, strict=True)) if n else {} for n in (a, b))
    if (a and b) or not (left or right):
        yield path, a, b, may_lack
    for key, child in (left | right).items():
        is_alone = key not in left or key not in right
        lacks = is_alone and child.optional is not None if a and b else may_lack
        yield from _pairs(left.get(key), right.get(key), (*path, key), lacks)


def _are_same_frames(old: LeafKind, new: LeafKind) -> bool:
    """Whether a camera's frames, as one of them declares them, decode to the other."""
    if not (old.is_decoded or new.is_decoded) or old.name_changes(new):
        return False
    if not all(len(kind.shape) >= 3 and _holds_any_pixel(kind) for kind in (old, new)):
        return False
    *outer, a, b, c = old.shape
    return new.shape in (old.shape, (*outer, c, a, b), (*outer, b, c, a))


def _holds_any_pixel(kind: LeafKind) -> bool:
    if not kind.is_plain or kind.dtype not in FORMATS:
        return kind.is_plain and kind.dtype == "uint8" and kind.is_open
    return kind.is_open or (kind.low, kind.high) == (pack(0, kind.dtype), pack(1, kind.dtype))


def _others(old: LeafKind, new: LeafKind) -> list[str]:
    """How they differ, names and units aside."""
    parts = []
    if old.shape != new.shape:
        parts.append(f"shape {old.shape} -> {new.shape}")
    if old.format_dtype() != new.format_dtype():
        parts.append(f"dtype {old.format_dtype()} -> {new.format_dtype()}")
    return parts + new.format_changes(_in_order_of(new, old))


def _in_order_of(new: LeafKind, old: LeafKind) -> LeafKind:
    """`old`, with each element's bounds where `new` has that element, if it has the same ones."""
    was_at = {name: place for place, name in enumerate(old.element_names or ())}
    if not (old.low and old.high and new.element_names) or was_at.keys() != set(new.element_names):
        return old
    order = [was_at[name] for name in new.element_names]

    def reordered(end: Packed) -> Packed:
        is_per_place = end.shape[-1:] == (len(order),)
        return pack(end.unpack()[..., order], end.dtype) if is_per_place else end

    return dataclasses.replace(old, low=reordered(old.low), high=reordered(old.high))


def _misshapen(source: Plan, target: Plan) -> set[Path]:
    """The leaves that can have a shape in `source` which `target` refuses."""
    shapes = dict(zip(source.paths, source.shapes, strict=True))
    given, allowed = dict(cached(source, named_ranges)), dict(cached(target, named_ranges))
    refused = set()
    # For each of the target's names, what each use of it makes of its size.
    uses: dict[str, list[tuple[Path, Any, bool]]] = {}
    for path, shape in zip(target.paths, target.shapes, strict=True):
        if path not in shapes or len(shapes[path]) != len(shape):
            refused.add(path)
            continue
        for dim, wanted in zip(shapes[path], shape, strict=True):
            sizes = _sizes_of(dim, given)
            if not is_within(sizes, _sizes_of(wanted, allowed)):
                refused.add(path)
            if tie := tie_of(wanted):
                size = _symbol(dim, sizes, tie[1])
                uses.setdefault(tie[0], []).append((path, size, dim != wanted))
    for found in uses.values():
        if len({size for _, size, _ in found}) > 1:  # the name ties together what can differ
            refused |= {path for path, _, is_changed in found if is_changed}
    return refused


def _sizes_of(dim: SpecDim, ranges: dict[str, SizeRange]) -> SizeRange:
    if isinstance(dim, int):
        return SizeRange(dim, dim)
    if (tie := tie_of(dim)) is None:
        return SizeRange()
    (least, greatest), offset = ranges[tie[0]], tie[1]
    return SizeRange(least + offset, None if greatest is None else greatest + offset)


def _symbol(dim: SpecDim, sizes: SizeRange, less: int) -> object:
    """Stands for the size of `dim`, less some: equal for two dims only if those always are."""
    if sizes.least == sizes.greatest:
        return sizes.least - less
    return (tie[0], tie[1] - less) if (tie := tie_of(dim)) else object()
