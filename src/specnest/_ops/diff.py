"""What changed between two nests of specs, and whose data still fits."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

from specnest._base.bounds import Packed, pack
from specnest._base.dtypes import FORMATS
from specnest._base.errors import Path, locate
from specnest._base.tracing import skip_autograph
from specnest._nest import tree
from specnest._nest.containers import LEAF, Form, same_type
from specnest._nest.match import describe_form
from specnest._ops.fitting import misshapen
from specnest._plan.base_spec import BaseSpec
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan


class Change(NamedTuple):
    """One difference.

    Attributes:
        path: The keys, field names and positions that lead to it.
        kind: `added`, `removed` or `changed` for a leaf; `container` for a container that changed
            type, or an empty one that came or went.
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
    """What `diff` returns: a tuple of `Change`, so it is false if nothing changed."""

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
    pairs = [(it.old._kind, it.new._kind) for it in changes if it.old and it.new]
    adaptable = [(old, new) for old, new in pairs if _is_adaptable(old, new)]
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
    direction; where only one side has them, it still fits.

    Args:
        old: A nest of specs: plain, frozen or another library's.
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
    return Diff(_changes(plan_of(old), plan_of(new), ()))


def _changes(before: Plan, after: Plan, prefix: Path) -> Iterator[Change]:
    olds = dict(zip(before.paths, before.specs, strict=True))
    news = dict(zip(after.paths, after.specs, strict=True))
    only_old, only_new = misshapen(before, after), misshapen(after, before)
    for path, a, b in _pairs(before.tree, after.tree, ()):
        was = olds[path] if a and a.kind == LEAF else None
        now = news[path] if b and b.kind == LEAF else None
        place = prefix + path
        if was and now:
            if was == now or _are_same_frames(was._kind, now._kind):
                continue
            if detail := "; ".join(
                now._kind.name_changes(was._kind) + _others(was._kind, now._kind)
            ):
                agree = not was._kind.contradicts(now._kind)
                forward = agree and path not in only_old and now._kind.contains(was._kind)
                backward = agree and path not in only_new and was._kind.contains(now._kind)
                yield Change(place, "changed", detail, was, now, forward, backward)
            inner = was._kind.inner()
            for step, nest in now._kind.inner().items():
                if step in inner:
                    yield from _changes(inner[step], nest, (*place, step))
        elif was:
            yield Change(place, "removed", f"removed {was._kind.summary()}", old=was)
        elif now:
            yield Change(place, "added", f"added {now._kind.summary()}", new=now)
        else:
            forms = [describe_form(form) if form else "nothing" for form in (a, b)]
            yield Change(place, "container", " -> ".join(forms))


def _pairs(
    a: tree.Node | None, b: tree.Node | None, path: Path
) -> Iterator[tuple[Path, Form | None, Form | None]]:
    """The forms at each leaf, and at each container whose change no leaf would show."""
    if a and b and (a.form.kind == LEAF) != (b.form.kind == LEAF):
        yield from _pairs(a, None, path)
        yield from _pairs(None, b, path)
        return
    if a and b:
        if a.form.kind == LEAF or not same_type(a.form, b.form):
            yield path, a.form, b.form
    elif not (a.keys if a else b and b.keys):
        yield path, a.form if a else None, b.form if b else None
    left, right = (dict(zip(n.keys, n.children, strict=True)) if n else {} for n in (a, b))
    for key in left | right:
        yield from _pairs(left.get(key), right.get(key), (*path, key))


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
