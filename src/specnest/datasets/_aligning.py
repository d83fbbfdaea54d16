"""Line the elements of data sets up by their names, so that no two joints are ever pooled."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from specnest._base.errors import Path, brief
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build
from specnest._specs.spec import Spec
from specnest.datasets._matching import locate_leaves
from specnest.datasets._protocol import DataSet, Selection
from specnest.datasets._report import Fault, Source, stop_at

# For the path of each leaf that a data set stores in another order: where it has each element.
Orders = Mapping[Path, Sequence[int]]


class LinedUp(NamedTuple):
    named: Plan  # the spec, with the data sets' names and units where it has none
    orders: list[Orders]  # for each data set


def is_excluded(path: Path, data_set: DataSet) -> bool:
    return Selection(exclude=data_set.conventions.exclude).excludes(path)


def line_up(
    plan: Plan, owner: str, opened: Sequence[tuple[str, DataSet]], rename: Mapping[str, str]
) -> LinedUp:
    """The order of `owner`'s spec holds, or else that of the first data set that has names."""
    specs, all_orders = list(plan.specs), list[Orders]()
    owners = [owner] * len(specs)
    for name, data_set in opened:
        orders: dict[Path, Sequence[int]] = {}
        declared = data_set.declared or plan_of({})
        kinds = dict(zip(declared.paths, declared.kinds, strict=True))
        for at, stored in enumerate(locate_leaves(plan.paths, declared.paths, rename)):
            if (
                stored is None
                or is_excluded(stored, data_set)
                or not isinstance(ours := specs[at], Spec)
            ):
                continue
            meeting = _Meeting(plan.paths[at], ours._kind, owners[at], kinds[stored], name)
            if order := meeting.order():
                orders[meeting.path] = order
            specs[at] = meeting.with_their_names(ours, order)
            if specs[at] != ours:
                owners[at] = name
        all_orders.append(orders)
    return LinedUp(plan_of(build(plan, specs)), all_orders)


class _Meeting(NamedTuple):
    """One leaf, as we have it so far and as another data set declares it."""

    path: Path
    ours: LeafKind
    owner: str  # of our names
    theirs: LeafKind
    name: str  # of their data set

    def order(self) -> list[int] | None:
        """Their place of each of our elements, if that is not the same."""
        wanted, found = self.ours.element_names, self.theirs.element_names
        if not wanted or not found or wanted == found:
            return None
        places = {element: place for place, element in enumerate(found)}
        lacking = [element for element in wanted if element not in places]
        more = sorted(places.keys() - set(wanted), key=places.__getitem__)
        if lacking or more:
            parts = [f"lacks {brief(lacking)}"] * bool(lacking) + [f"has {brief(more)}"] * bool(
                more
            )
            self._refuse(f"it {' and '.join(parts)}", found, wanted)
        return [places[element] for element in wanted]

    def with_their_names(self, spec: Spec, order: Sequence[int] | None) -> Spec:
        ours, theirs = self.ours, self.theirs
        if ours.shape[-1:] != theirs.shape[-1:]:  # reading will say so, or pool that dim
            return spec
        if theirs.element_names and not ours.element_names:
            spec = spec.replace(element_names=theirs.element_names)
        if theirs.units is None:
            return spec
        places = order or range(len(theirs.place_units or [None]))
        units = []
        for place, their_place in enumerate(places):
            wanted, found = ours.unit_at(place), theirs.unit_at(their_place)
            if wanted and found and wanted != found:
                element = brief(spec.element_names[place]) if spec.element_names else place
                self._refuse(f"element {element} is in {found}, not in {wanted}", found, wanted)
            units.append(wanted or found)
        return spec.replace(units=units[0] if len(set(units)) == 1 else units)

    def _refuse(self, difference: str, found: object, wanted: object) -> NoReturn:
        detail = (
            f"its elements cannot be lined up with those of {self.owner}: {difference}. "
            "Take the data sets one by one, or exclude this leaf; specnest.Adapter converts values"
        )
        stop_at(Fault.at(Source(self.name), self.path, "names", detail, found, wanted))
