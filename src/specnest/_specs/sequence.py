"""Any number of values of one nest."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from specnest._base.dims import SizeRange, is_within, parse_range
from specnest._base.errors import Step, Violation, brief, within
from specnest._base.tracing import skip_autograph
from specnest._plan.base_spec import UNCHANGED, BaseSpec, wrap
from specnest._plan.frozen import as_spec
from specnest._plan.leaf import CheckContext, LeafKind, SampleContext
from specnest._specs.boxed import Boxed, MapPart, structure_fault
from specnest._specs.lengths import format_lengths, length_faults, longest_sample

if TYPE_CHECKING:
    from typing_extensions import Self

_MOST_MADE_ITEMS = 1_000_000


class SequenceSpec(BaseSpec):
    """A tuple of values of the nest `item`. It works only in eager code.

    Args:
        item: A nest of specs.
        min_length: The least number of items.
        max_length: The greatest, if there is one.
        stacked: The items are one value of `item` instead, whose leaves have a leading dim.

    Example:
        >>> sn.validate((1, 2, 7), sn.SequenceSpec(sn.Spec((), "int8", 1, 6), max_length=5))
        Traceback (most recent call last):
        specnest.SpecError: [2]: 7 is above the maximum 6 (1 of 1 values out of bounds)
    """

    __slots__ = ()
    _kind: SequenceOf

    @skip_autograph
    def __new__(
        cls,
        item: object,
        *,
        min_length: int = 0,
        max_length: int | None = None,
        stacked: bool = False,
    ) -> Self:
        lengths = parse_range(min_length, max_length, "min_length", "max_length")
        if stacked not in (True, False):
            raise TypeError(f"stacked must be True or False, got {brief(stacked)}")
        return wrap(cls, SequenceOf.holding([item], lengths=lengths, is_stacked=bool(stacked)))

    @property
    def item(self) -> Any:
        return as_spec(self._kind.nests[0])

    @property
    def min_length(self) -> int:
        return self._kind.lengths.least

    @property
    def max_length(self) -> int | None:
        return self._kind.lengths.greatest

    @property
    def stacked(self) -> bool:
        return self._kind.is_stacked

    def _arguments(self) -> dict[str, Any]:
        return {"item": self.item} | self._kind.options()

    def __repr__(self) -> str:
        return self._format_call(self.item, **self._kind.options())

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce_by_keywords()

    @skip_autograph
    def replace(
        self,
        *,
        item: object = UNCHANGED,
        min_length: int = UNCHANGED,
        max_length: int | None = UNCHANGED,
        stacked: bool = UNCHANGED,
    ) -> Self:
        """A copy with some of the constructor's arguments changed."""
        return self._replace(
            item=item, min_length=min_length, max_length=max_length, stacked=stacked
        )


SequenceSpec.__module__ = "specnest"


@dataclass(frozen=True, repr=False)
class SequenceOf(Boxed):
    """The kind of a `SequenceSpec`."""

    lengths: SizeRange = SizeRange()  # noqa: RUF009
    is_stacked: bool = False

    tag = "sequence"
    spec_class = SequenceSpec

    def options(self) -> dict[str, Any]:
        """Those that are not the defaults."""
        least, greatest = self.lengths
        given = {"min_length": least or None, "max_length": greatest}
        given |= {"stacked": self.is_stacked or None}
        return {name: option for name, option in given.items() if option is not None}

    @staticmethod
    def steps(count: int) -> Sequence[Hashable]:
        return [Step("*")]

    def count_ranges(self) -> list[tuple[int, int]]:
        least, longest = self.lengths.least, longest_sample(self.lengths)
        # Each level multiplies the size of a sample, so the outer levels of a deep one are short.
        return [(least, min(longest, least + 2) if self.nesting > 2 else longest)]

    @property
    def least_items(self) -> int:
        """How many items its smallest value holds, at any depth, that are made one by one."""
        item = self.nests[0]
        if self.is_stacked and not item.holds_nests:
            return 0
        inner = sum(it.least_items for it in item.kinds if isinstance(it, SequenceOf))
        return self.lengths.least * (1 + inner)

    def require_samplable(self, context: SampleContext) -> None:
        super().require_samplable(context)
        if (items := self.least_items) > _MOST_MADE_ITEMS:
            raise ValueError(
                f"a value would hold at least {items:,} items; the limit is {_MOST_MADE_ITEMS:,}"
            )

    def make(self, context: SampleContext, counts: list[int], seed: int) -> object:
        (length,) = counts
        if self.is_stacked:
            return self.make_inner(context, 0, (length,), seed)
        return tuple([self.make_inner(context, 0, (), seed + i) for i in range(length)])

    def faults_of(self, context: CheckContext, value: Any) -> list[Violation]:
        if self.is_stacked:
            outer, faults = context.inspect_inner(value, self.nests[0], (None,))
            return faults + (length_faults((), outer[0], self.lengths) if outer else [])
        if not isinstance(value, tuple):
            return structure_fault("a tuple of items", value)
        faults = length_faults((), len(value), self.lengths)
        for position, item in enumerate(value):
            faults += within((position,), context.inspect_inner(item, self.nests[0], ())[1])
        return faults

    def map_value(self, value: Any, function: MapPart) -> object:
        if self.is_stacked:
            return function((), value, self.nests[0], (None,))
        return tuple([function((i,), item, self.nests[0], ()) for i, item in enumerate(value)])

    def file_fields(self) -> dict[str, Any]:
        return {"kind": self.tag, **self.options(), "item": self.nests[0]}

    def format_dtype(self) -> str:
        return "stacked sequence" if self.is_stacked else "sequence"

    def format_limits(self) -> str:
        return format_lengths(self.lengths)

    def contains(self, other: LeafKind) -> bool:
        if not isinstance(other, SequenceOf) or other.is_stacked != self.is_stacked:
            return False
        return is_within(other.lengths, self.lengths)
