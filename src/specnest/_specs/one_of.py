"""A value of one of several nests, with the number of that nest."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from specnest._backends import backend_of_array_or_scalar
from specnest._base.dtypes import INTEGERS
from specnest._base.errors import Step, Violation, brief, within
from specnest._base.tracing import skip_autograph
from specnest._plan.base_spec import BaseSpec, wrap
from specnest._plan.frozen import as_spec
from specnest._plan.leaf import CheckContext, LeafKind, SampleContext
from specnest._specs.boxed import Boxed, MapPart, structure_fault

if TYPE_CHECKING:
    from typing_extensions import Self


class OneOfSpec(BaseSpec):
    """A pair `(index, value)`, where the value fits the option at that index. It is eager only.

    Args:
        options: Nests of specs.

    Example:
        >>> command = sn.OneOfSpec({"speed": sn.Spec((), "float32", 0, 1)}, sn.TextSpec())
        >>> sn.conforms((1, "stop"), command), sn.conforms((0, "stop"), command)
        (True, False)
    """

    __slots__ = ()
    _kind: OneOf

    @skip_autograph
    def __new__(cls, *options: object) -> Self:
        if not options:
            raise ValueError("a OneOfSpec needs at least one option")
        return wrap(cls, OneOf.holding(options))

    @property
    def options(self) -> tuple[Any, ...]:
        return tuple(map(as_spec, self._kind.nests))

    def __repr__(self) -> str:
        return self._format_call(*self.options)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.options


OneOfSpec.__module__ = "specnest"


class OneOf(Boxed):
    tag = "one_of"
    spec_class = OneOfSpec

    @classmethod
    def spec_from_file(cls, **fields: Any) -> BaseSpec:
        return OneOfSpec(*fields["options"])

    @classmethod
    def file_field_names(cls) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return ("options",), ()

    @staticmethod
    def steps(count: int) -> Sequence[Hashable]:
        return [Step(f"option {index}") for index in range(count)]

    def count_ranges(self) -> list[tuple[int, int]]:
        return [(0, len(self.nests) - 1)]

    def make(self, context: SampleContext, counts: list[int], seed: int) -> object:
        (index,) = counts
        return index, self.make_inner(context, index, (), seed)

    def faults_of(self, context: CheckContext, value: Any) -> list[Violation]:
        if not isinstance(value, tuple) or len(value) != 2:
            return structure_fault("a pair (index, value)", value)
        index, last = value[0], len(self.nests) - 1
        xp = backend_of_array_or_scalar(index)
        if xp is None or xp.shape(index) != () or xp.dtype(index) not in INTEGERS:
            got = type(index).__name__
            return [Violation((0,), "type", f"expected an integer index, got {brief(index)}", got)]
        if not 0 <= (index := int(index)) <= last:
            detail = f"there is no option {brief(index)}; they are 0 to {last}"
            return [Violation((0,), "bounds", detail, index, (0, last))]
        return within((1,), context.inspect_inner(value[1], self.nests[index], ())[1])

    def map_value(self, value: Any, function: MapPart) -> object:
        return int(value[0]), function((1,), value[1], self.nests[int(value[0])], ())

    def file_fields(self) -> dict[str, Any]:
        return {"kind": self.tag, "options": list(self.nests)}

    def format_limits(self) -> str:
        return "1 option" if len(self.nests) == 1 else f"{len(self.nests):,} options"

    def contains(self, other: LeafKind) -> bool:
        return isinstance(other, OneOf) and len(other.nests) <= len(self.nests)
