"""Arrays of strings, with or without limits on their length and letters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from specnest._backends import NUMPY_BACKEND, Backend
from specnest._backends.base import Dims
from specnest._base.bounds import Array
from specnest._base.dims import (
    ShapeLike,
    SizeRange,
    allows,
    as_trace_shape,
    is_within,
    parse_range,
    parse_shape,
)
from specnest._base.dtypes import parse_dtype
from specnest._base.errors import Path, Tallied, Violation, brief
from specnest._base.tracing import as_trace_constants, skip_autograph
from specnest._nest.lists import unnest
from specnest._plan.base_spec import UNCHANGED, create, with_fields
from specnest._plan.leaf import CheckContext, LeafKind, Request, SampleContext
from specnest._random.plan import draw_integers
from specnest._random.stream import Draw, stream_of
from specnest._specs.lengths import format_lengths, length_faults, longest_sample
from specnest._specs.spec import Spec

if TYPE_CHECKING:
    from typing_extensions import Self

# What a sample is, wherever the limits allow it.
_PLAIN_LENGTH = 8
_PLAIN_ALPHABET = "abcdefghijklmnopqrstuvwxyz"


class TextSpec(Spec):
    """Strings. With no limits it equals `Spec(shape, "string")`.

    Args:
        shape: That of an array of strings; `()` is one string.
        min_length: The least number of letters.
        max_length: The greatest, if there is one.
        alphabet: The letters that may occur, as a string or a set. Left out, any may.

    Example:
        >>> bits = sn.TextSpec(min_length=1, max_length=3, alphabet="01")
        >>> sn.conforms("101", bits), sn.conforms("hello", bits)
        (True, False)
    """

    __slots__ = ()
    _kind: Text

    @skip_autograph
    def __new__(
        cls,
        shape: ShapeLike = (),
        *,
        min_length: int = 0,
        max_length: int | None = None,
        alphabet: Iterable[str] | None = None,
    ) -> Self:
        return create(
            cls,
            _text_kind,
            as_trace_shape(shape),
            *as_trace_constants((min_length, max_length, alphabet)),
        )

    @property
    def min_length(self) -> int:
        return self._kind.min_length

    @property
    def max_length(self) -> int | None:
        return self._kind.max_length

    @property
    def alphabet(self) -> frozenset[str] | None:
        return None if self._kind.alphabet is None else frozenset(self._kind.alphabet)

    def _arguments(self) -> dict[str, Any]:
        return {"shape": self.shape} | self._kind.limits()

    def __repr__(self) -> str:
        return self._format_call(self.shape, **self._kind.limits())

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce_by_keywords()

    @skip_autograph
    def replace(
        self,
        *,
        shape: ShapeLike = UNCHANGED,
        dtype: object = "string",
        minimum: object = None,
        maximum: object = None,
        name: str | None = UNCHANGED,
        element_names: object = None,
        units: object = None,
        min_length: int = UNCHANGED,
        max_length: int | None = UNCHANGED,
        alphabet: Iterable[str] | None = UNCHANGED,
    ) -> Self:
        """A copy with some of the constructor's arguments, or the name, changed."""
        label = Spec((), dtype, minimum, maximum, self.name if name is UNCHANGED else name).name
        if parse_dtype(dtype) != "string":
            raise TypeError(f"a TextSpec holds strings, so its dtype cannot be {brief(dtype)}")
        if element_names is not None or units is not None:
            raise TypeError("a TextSpec has no element names or units; a Spec of strings may")
        changed = self._replace(
            shape=shape, min_length=min_length, max_length=max_length, alphabet=alphabet
        )
        return with_fields(changed, name=label)


TextSpec.__module__ = "specnest"


def _text_kind(shape: ShapeLike, least: int, greatest: int | None, alphabet: Any) -> Text:
    least, greatest = parse_range(least, greatest, "min_length", "max_length")
    letters = None if alphabet is None else _parse_alphabet(alphabet)
    dims = parse_shape(shape)
    return Text(dims, "string", min_length=least, max_length=greatest, alphabet=letters)


def _parse_alphabet(alphabet: Any) -> str:
    letters = list(alphabet) if isinstance(alphabet, Iterable) else [alphabet]
    for letter in letters:
        if not isinstance(letter, str) or len(letter) != 1:
            raise TypeError(f"alphabet must hold single letters, got {brief(letter)}")
    if not letters:
        raise ValueError("alphabet is empty; leave it out to allow any letter")
    return "".join(sorted(set(letters)))


@dataclass(frozen=True, repr=False)
class Text(LeafKind):
    """The kind of a `TextSpec`, or of a `Spec` of strings."""

    min_length: int = 0
    max_length: int | None = None
    alphabet: str | None = None  # in code-point order

    tag = "text"
    spec_class = TextSpec

    @property
    def lengths(self) -> SizeRange:
        return SizeRange(self.min_length, self.max_length)

    def limits(self) -> dict[str, Any]:
        """Those of its limits that are set."""
        limits = {"min_length": self.min_length or None, "max_length": self.max_length}
        limits |= {"alphabet": self.alphabet}  # type: ignore[dict-item]
        return {name: limit for name, limit in limits.items() if limit is not None}

    def backend_within(self, xp: Backend) -> Backend:
        return xp if xp.has_strings else NUMPY_BACKEND

    def takes_whole(self, value: object) -> bool:
        """Vector environments give tuples of strings, and TorchRL a class of its own."""
        return not isinstance(value, str | bytes) and _as_array(value) is not None

    def to_array(self, value: object, outer: Dims) -> Any:
        return _as_array(value)

    # Making values

    def _has_plain_samples(self) -> bool:
        has_letters = self.alphabet is None or all(x in self.alphabet for x in _PLAIN_ALPHABET)
        return has_letters and allows(self.lengths, _PLAIN_LENGTH)

    def _sampled(self) -> tuple[str, int]:
        """The letters that samples are made of, and the length of the longest."""
        if self._has_plain_samples():
            return _PLAIN_ALPHABET, _PLAIN_LENGTH
        return self.alphabet or _PLAIN_ALPHABET, longest_sample(self.lengths)

    def draws(self, request: Request) -> list[Draw]:
        """Positions in the alphabet, and then lengths, unless all are the same."""
        (alphabet, longest), path = self._sampled(), request.path
        shape = (*request.shape, max(longest, 1))
        letters = draw_integers(stream_of(path), shape, "int32", 0, len(alphabet) - 1)
        if self._has_plain_samples():
            return [letters]
        shape = (*request.shape, 1)
        return [
            letters,
            draw_integers(stream_of(path, b"n"), shape, "int32", self.min_length, longest),
        ]

    def require_samplable(self, context: SampleContext) -> None:
        context.xp.require_strings()

    def finish(self, context: SampleContext, drawn: Iterator[Any], shape: tuple[int, ...]) -> Any:
        xp, alphabet, letters = self.backend_within(context.xp), self._sampled()[0], next(drawn)
        if not self._has_plain_samples():
            number = xp.cumsum(xp.cast(letters >= 0, "int32"))  # counted from 1
            letters = xp.where(number <= next(drawn), letters, len(alphabet))
        return xp.strings(letters, alphabet)

    def zeros(self, context: SampleContext, shape: tuple[int, ...]) -> Any:
        context.xp.require_strings()
        if self.backend_within(context.xp) is not NUMPY_BACKEND:
            return super().zeros(context, shape)
        # Objects, since an array of fixed width would cut short what is written into it.
        return np.full(context.outer + shape, "", object)

    # Checking values

    def faults(self, context: CheckContext, path: Path, x: Array) -> list[Violation]:
        # An array of objects passes for strings by its dtype, whatever it holds.
        if x.dtype != object and not self.limits():
            return []
        letters = frozenset(self.alphabet or ())
        first: dict[str, Violation] = {}
        counts: dict[str, int] = {}
        for index, item in np.ndenumerate(x):
            for fault in self._faults_of(path, item, letters):
                first.setdefault(
                    fault.kind, fault._replace(index=index, element=self.element_at(index))
                )
                counts[fault.kind] = counts.get(fault.kind, 0) + 1
        return [_counted(fault, counts[kind], x) for kind, fault in sorted(first.items())]

    def allows(self, text: str) -> bool:
        has_letters = self.alphabet is None or not text.strip(self.alphabet)
        return has_letters and allows(self.lengths, len(text))

    def _faults_of(self, path: Path, item: object, letters: frozenset[str]) -> list[Violation]:
        if not isinstance(item, str | bytes):
            got = type(item).__name__
            return [Violation(path, "dtype", f"expected a string, got {got}", got, "string")]
        text = item.decode("utf-8", "replace") if isinstance(item, bytes) else str.__str__(item)
        faults = [
            fault._replace(detail=f"{brief(text)} {fault.detail}")
            for fault in length_faults(path, len(text), self.lengths)
        ]
        if letters and not letters.issuperset(text):
            odd = next(letter for letter in text if letter not in letters)
            detail = f"{brief(text)} has {odd!r}, which is not among {brief(self.alphabet)}"
            faults.append(Violation(path, "alphabet", detail, text, self.alphabet))
        return faults

    def verdicts(self, context: CheckContext, xp: Backend, x: Any) -> list[Any]:
        if not self.limits():
            return []
        if not xp.has_strings:
            raise TypeError(f"{xp.name} cannot trace a string leaf")
        return [xp.all(xp.are_text(x, self.min_length, self.max_length, self.alphabet))]

    # In files, tables and comparisons

    def file_fields(self) -> dict[str, Any]:
        fields = super().file_fields()
        return (
            {"kind": self.tag} | fields | {"dtype": None} | self.limits()
            if self.limits()
            else fields
        )

    def format_limits(self) -> str:
        letters = "" if self.alphabet is None else f"letters {brief(self.alphabet)}"
        return ", ".join(filter(None, [format_lengths(self.lengths), letters]))

    def format_changes(self, old: LeafKind) -> list[str]:
        # Two long alphabets may differ only where `format_limits` cuts them short.
        is_hidden = isinstance(old, Text) and old.alphabet != self.alphabet
        return super().format_changes(old) or ["other letters"] * is_hidden

    def contains(self, other: LeafKind) -> bool:
        if not isinstance(other, Text) or 0 in other.shape:
            return isinstance(other, Text)
        has_letters = self.alphabet is None or other.max_length == 0
        if not has_letters and other.alphabet is not None:
            has_letters = set(other.alphabet) <= set(self.alphabet or "")
        return has_letters and is_within(other.lengths, self.lengths)


def _counted(fault: Violation, count: int, x: Array) -> Violation:
    if x.ndim and fault.kind != "dtype":
        fault = fault._replace(detail=Tallied(fault.detail, count, x.size, "strings"))
    return fault._replace(count=count)


def _as_array(value: Any) -> Array | None:
    """Evenly nested tuples or lists of strings as an array. `None` for anything else."""
    if type(value).__module__.startswith("tensordict") and hasattr(value, "data"):
        value = value.tolist()
    lists = unnest(value)
    if lists is None or not all(isinstance(item, str | bytes) for item in lists[1]):
        return None
    return np.array(lists[1], object).reshape(lists[0])
