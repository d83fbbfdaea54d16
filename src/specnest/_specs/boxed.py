"""What sequences, unions and graphs share: their values are tuples, and hold nests of their own.

Operations carry such values in a NumPy array of objects, one box for each outer element. Users
see nested tuples instead.
"""

from __future__ import annotations

import abc
import contextvars
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from specnest._backends import NUMPY_BACKEND, Backend, active_trace
from specnest._backends.base import Dims
from specnest._base.bounds import Array
from specnest._base.dims import Shape
from specnest._base.errors import Path, SpecError, Violation, at_leaf, brief, each_at, within
from specnest._nest import tree
from specnest._nest.containers import NAMED_TUPLE, RECORD
from specnest._plan.frozen import key_of_spec, plan_of
from specnest._plan.leaf import CheckContext, LeafKind, Request, SampleContext
from specnest._plan.plan import Plan
from specnest._random.plan import draw_integers
from specnest._random.stream import Draw, stream_of

AnyBoxed = TypeVar("AnyBoxed", bound="Boxed")
# Makes a new part of a value from its path in the value, the part, its nest and its outer dims.
MapPart = Callable[[Path, Any, Plan, Dims], Any]

MAX_NESTING = 24
TOO_NESTED = f"sequences, unions and graphs are nested more than {MAX_NESTING} deep"

# How many constructors are reading their nests. A converter that loops has no other end.
_being_read = contextvars.ContextVar("being_read", default=0)


@dataclass(frozen=True, repr=False)
class Boxed(LeafKind):
    """A leaf that holds nests."""

    nests: tuple[Plan, ...] = field(default=(), compare=False)
    meaning: Hashable = ()  # of the nests, for `==`
    # Of itself and all inside it: levels of boxed leaves, levels of any sort, and entries.
    nesting: int = field(default=1, compare=False)
    depth: int = field(default=1, compare=False)
    entries: int = field(default=1, compare=False)

    holds_nests = True

    @classmethod
    def holding(cls: type[AnyBoxed], given: Sequence[object], **fields: Any) -> AnyBoxed:
        """A leaf with these nests of specs inside it."""
        if _being_read.get() >= MAX_NESTING:
            raise ValueError(TOO_NESTED)
        token = _being_read.set(_being_read.get() + 1)
        try:
            nests = tuple(each_at([(it,) for it in cls.steps(len(given))], plan_of, given))
        finally:
            _being_read.reset(token)
        leaves = [leaf for nest in nests for leaf in zip(nest.paths, nest.kinds, strict=True)]
        boxed = [(path, kind) for path, kind in leaves if isinstance(kind, Boxed)]
        nesting = 1 + max([kind.nesting for _, kind in boxed], default=0)
        depths = [len(path) + kind.depth for path, kind in boxed]
        depth = 1 + max(depths + [len(path) for path, _ in leaves], default=0)
        entries = len(nests) + len(leaves) + sum(kind.entries for _, kind in boxed)
        if nesting > MAX_NESTING:
            raise ValueError(TOO_NESTED)
        if depth > tree.MAX_DEPTH:
            raise ValueError(f"the nest is more than {tree.MAX_DEPTH} levels deep")
        if entries > tree.MAX_ENTRIES:
            raise ValueError(f"the nest has more than {tree.MAX_ENTRIES:,} entries")
        meaning = tuple(map(meaning_of, nests))
        sizes = {"nesting": nesting, "depth": depth, "entries": entries}
        # An array of objects goes by the dtype "string", whatever it holds.
        return cls((), "string", nests=nests, meaning=meaning, **sizes, **fields)  # type: ignore[arg-type]

    # What each of these kinds adds

    @staticmethod
    @abc.abstractmethod
    def steps(count: int) -> Sequence[Hashable]:
        """What stands for each of its nests in a path."""

    @abc.abstractmethod
    def count_ranges(self) -> list[tuple[int, int]]:
        """The least and the greatest of each number, such as a length, that shapes a sample."""

    @abc.abstractmethod
    def make(self, context: SampleContext, counts: list[int], seed: int) -> object:
        """One value, with these numbers."""

    def smallest_counts(self) -> list[int]:
        return [least for least, _ in self.count_ranges()]

    @abc.abstractmethod
    def faults_of(self, context: CheckContext, value: Any) -> list[Violation]:
        """Of one value, with paths that begin at it."""

    @abc.abstractmethod
    def map_value(self, value: Any, function: MapPart) -> object:
        """The same value, with the function's result in place of each part that has a nest."""

    # Boxes

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        return np.dtype(object)

    def inner(self) -> dict[Hashable, Plan]:
        return dict(zip(self.steps(len(self.nests)), self.nests, strict=True))

    def with_shape(self, shape: Shape) -> LeafKind:
        if shape:
            raise ValueError(f"a {self.format_dtype()} leaf has no shape to put dims in")
        return self

    def backend_within(self, xp: Backend) -> Backend:
        return NUMPY_BACKEND

    def takes_whole(self, value: object) -> bool:
        return True

    def to_array(self, value: object, outer: Dims) -> Array:
        self.require_eager(active_trace())
        if isinstance(value, np.ndarray) and value.dtype == object and value.ndim == len(outer):
            return value
        level: list[Any] = [value]
        shape = []
        for size in outer:
            for row in level:
                if not isinstance(row, tuple | list) or len(row) != len(level[0]):
                    raise ValueError(
                        f"expected nested tuples of outer shape {outer}, got {brief(value)}"
                    )
            shape.append(len(level[0]) if level else size or 0)
            level = [item for row in level for item in row]
        return boxes_of(level, tuple(shape))

    def to_user_value(self, xp: Backend, array: Array) -> object:
        if not array.ndim:
            return array[()]
        return tuple([self.to_user_value(xp, array[row, ...]) for row in range(len(array))])

    def map_inner(self, array: Array, function: Callable[[Any, Plan, Dims], Any]) -> Array:
        def map_one(index: tuple[int, ...], value: object) -> object:
            if faults := self.faults_of(CheckContext(False, _trust), value):
                raise SpecError(within(index, faults))

            def map_part(path: Path, part: Any, plan: Plan, outer: Dims) -> Any:
                try:
                    return function(part, plan, outer)
                except (TypeError, ValueError) as error:
                    raise at_leaf(index + path, error) from None

            return self.map_value(value, map_part)

        return boxes_of([map_one(*box) for box in np.ndenumerate(array)], array.shape)

    def require_eager(self, tracer: str | None) -> None:
        if tracer:
            raise TypeError(
                f"a {self.format_dtype()} leaf is eager only, so {tracer} cannot trace it"
            )

    # Making values

    def draws(self, request: Request) -> list[Draw]:
        """For each outer element, its numbers and a seed for all that it holds."""
        least, greatest = zip(*self.count_ranges(), strict=True)
        return [
            draw_integers(stream_of(request.path, b"n"), (len(least),), "int64", least, greatest),
            draw_integers(stream_of(request.path), (), "uint64"),
        ]

    def require_samplable(self, context: SampleContext) -> None:
        self.require_eager(context.xp.name if context.xp.tracing() else None)

    def finish(self, context: SampleContext, drawn: Iterator[Any], shape: tuple[int, ...]) -> Array:
        counts, seeds = next(drawn), next(drawn)
        rows = zip(
            counts.reshape(-1, counts.shape[-1]).tolist(), seeds.ravel().tolist(), strict=True
        )
        return boxes_of([self.make(context, *row) for row in rows], context.outer)

    def zeros(self, context: SampleContext, shape: tuple[int, ...]) -> Array:
        self.require_samplable(context)
        counts, rows = self.smallest_counts(), math.prod(context.outer)
        return boxes_of([self.make(context, counts, 0) for _ in range(rows)], context.outer)

    def make_inner(self, context: SampleContext, position: int, outer: Dims, seed: int) -> Any:
        try:
            return context.make_inner(self.nests[position], outer, seed, *context.limits)
        except (TypeError, ValueError, NotImplementedError) as error:
            raise at_leaf((self.steps(len(self.nests))[position],), error) from None

    # Checking values

    def faults(self, context: CheckContext, path: Path, x: Array) -> list[Violation]:
        return [
            fault
            for index, value in np.ndenumerate(x)
            for fault in within((*path, *index), self.faults_of(context, value))
        ]

    def verdicts(self, context: CheckContext, xp: Backend, x: Any) -> list[Any]:
        self.require_eager(xp.name)
        return []

    def format_dtype(self) -> str:
        return self.tag.replace("_", "-")

    def key(self) -> tuple[Any, ...]:
        nests = [(it.tree, it.backend, *map(key_of_spec, it.specs)) for it in self.nests]
        return self.tag, self, *nests


def structure_fault(wanted: str, value: object) -> list[Violation]:
    got = f"a tuple of {len(value)}" if isinstance(value, tuple) else type(value).__name__
    return [Violation((), "structure", f"expected {wanted}, got {got}", got, wanted)]


def _trust(value: object, plan: Plan, outer: Dims) -> tuple[None, list[Violation]]:
    return None, []


def boxes_of(values: Iterable[object], shape: Dims) -> Array:
    return np.fromiter(values, object, math.prod(shape)).reshape(shape)


def meaning_of(plan: Plan) -> Hashable:
    """Equal for two nests if they allow the same values."""
    return _outline(plan.tree), plan.kinds


def _outline(node: tree.Node) -> Hashable:
    """What `validate` can tell of a structure: not its key order, nor the type of a mapping."""
    kind, children = node.form.kind, tuple(map(_outline, node.children))
    name = node.form.cls.__name__ if kind in (NAMED_TUPLE, RECORD) else None
    return kind, name, node.keys, children, node.optional is not None
