"""Errors that name the leaf and stay short."""

import reprlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from specnest._base.tables import printable
from specnest._base.tracing import compiling

Path = tuple[Any, ...]
T = TypeVar("T")

_SHOWN_VIOLATIONS = 5
_SHOWN_PATH_LENGTH = 160

_brief = reprlib.Repr()
_brief.maxlevel = 2
_brief.maxtuple = 8
_brief.maxstring = _brief.maxother = 60


def brief(value: object) -> str:
    """A one-line repr of bounded length."""
    if compiling() and isinstance(value, str):  # PyTorch 2.11 cannot trace reprlib
        return repr(value[:60])
    return " ".join(_brief.repr(value).splitlines())[:200]


class Step(NamedTuple):
    """Stands in a path for a nest inside a leaf, as in `events[*].time`."""

    text: str

    def __repr__(self) -> str:
        return self.text


def format_path(path: Path) -> str:
    """Spell a path in full, as in `observation.arms[0]['left hand']`."""
    parts = [
        f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]" for key in path
    ]
    return "".join(parts).removeprefix(".") or "<root>"


def locate(path: Path, index: tuple[int, ...] | None = None) -> str:
    """Spell a path, and an element under it, at a length fit for a message."""
    text = format_path(path)
    if len(text) > _SHOWN_PATH_LENGTH:
        half = _SHOWN_PATH_LENGTH // 2
        text = f"{text[:half]}...{text[-half:]}"
    return f"{text}{list(index)}" if index else text


class RaggedError(TypeError, NotImplementedError):
    """A ragged leaf. Callers of sampling expect the first base, and callers of zeros the second."""


def at_leaf(path: Path, error: Exception, kind: type[Exception] | None = None) -> Exception:
    """The same kind of error, or the one given, with the leaf's path before its message."""
    if kind is None and isinstance(error, SpecError) and not compiling():
        return type(error)(within(path, error.violations))
    kinds = (RaggedError, NotImplementedError, TypeError, ImportError)
    kind = kind or next((kind for kind in kinds if isinstance(error, kind)), ValueError)
    if compiling():  # Dynamo can read only an error's `args`, and in 2.11 cannot format it
        cause = error.args[0] if error.args else ""
        return kind(f"{locate(path)}: {cause}".replace(": <root>: ", ": "))
    # A leaf may hold nests of its own, whose errors have a path already.
    inner, cause = getattr(error, "_place", ((), str(error)))
    located = kind(f"{locate(path + inner)}: {cause}")
    located._place = path + inner, cause  # type: ignore[attr-defined]
    return located


def each_at(paths: Sequence[Path], function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
    """`function` of each row of the columns. An error that it raises comes to name its path."""
    results: list[T] = []
    try:
        for arguments in zip(*columns, strict=True):
            results.append(function(*arguments))
    except (TypeError, ValueError, NotImplementedError, OverflowError, ImportError) as error:
        raise at_leaf(paths[len(results)], error) from None
    except RuntimeError as error:  # as PyTorch raises for tensors that do not go together
        if type(error) is not RuntimeError:
            raise
        raise RuntimeError(f"{locate(paths[len(results)])}: {error}") from error
    return results


class Tallied(str):
    """A fault's words and how many have it, as in "is NaN (3 of 10 values)".

    It keeps its parts, so that the faults of an array's pieces can be counted as one.
    """

    _words: str
    _noun: str

    def __new__(cls, words: str, count: int, total: int, noun: str) -> "Tallied":
        text = super().__new__(cls, f"{words} ({count:,} of {total:,} {noun})")
        text._words, text._noun = words, noun
        return text

    def recounted(self, count: int, total: int) -> "Tallied":
        return Tallied(self._words, count, total, self._noun)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)  # so that no stored pickle names this class


class Violation(NamedTuple):
    """One fault in a value.

    Attributes:
        path: The keys, field names and positions that lead to the fault.
        kind: One of `missing`, `extra`, `structure`, `container`, `type`, `dtype`, `shape`,
            `outer_shape`, `named_dim`, `bounds`, `nan`, `infinite`, `length`, `alphabet`,
            `one_hot` and `null`.
        detail: The fault in words.
        value: What came: the first faulty element, or the dtype, shape or type.
        expected: What the spec asks for. For `bounds`, that element's `(minimum, maximum)`.
        index: The first faulty element, outer dims included. `None` for a fault of a whole leaf.
        count: How many of the leaf's elements have the fault; 1 for a fault of a whole leaf.
        element: The name of the first faulty element, if the spec has element names.

    Example:
        >>> print(sn.Violation(("arm", "grip"), "nan", "is NaN", index=(3,)))
        arm.grip[3]: is NaN
    """

    path: Path
    kind: str
    detail: str
    value: Any = None
    expected: Any = None
    index: tuple[int, ...] | None = None  # type: ignore[assignment]
    count: int = 1  # type: ignore[assignment]
    element: str | None = None

    def __str__(self) -> str:
        name = "" if self.element is None else f" ({printable(self.element[:60])})"
        return f"{locate(self.path, self.index)}{name}: {self.detail}"


class SpecError(ValueError):
    """A value does not fit its spec. `violations` holds every fault; the message shows five.

    It is a `ValueError`. For the wrong type of container or leaf it may be a `TypeError` too.

    Example:
        >>> try:
        ...     sn.get_outer_shape({"x": np.zeros(2)}, {"x": sn.Spec((3,), "float64")})
        ... except sn.SpecError as error:
        ...     [(fault.path, fault.kind) for fault in error.violations]
        [(('x',), 'shape')]
    """

    def __init__(self, violations: Iterable[Violation]) -> None:
        self.violations = list(violations)
        lines = [str(violation) for violation in self.violations[:_SHOWN_VIOLATIONS]]
        if hidden := len(self.violations) - len(lines):
            lines.append(f"... and {hidden:,} more in .violations")
        super().__init__("\n".join(lines))

    def __reduce__(self) -> tuple[Any, ...]:
        return SpecError, (self.violations,), self.__dict__

    @classmethod
    def _of_type(cls, violations: Iterable[Violation]) -> "SpecError":
        return _OfType(violations)


class _OfType(SpecError, TypeError):
    """A `SpecError` for the wrong type of container, leaf or element."""

    def __reduce__(self) -> tuple[Any, ...]:
        return SpecError._of_type, (self.violations,), self.__dict__


def misfit(
    kind: str, detail: str, value: Any = None, expected: Any = None, *, of_type: bool = False
) -> Exception:
    """The error for one fault of the leaf at hand, whose path `each_at` then adds."""
    return _error_for([Violation((), kind, detail, value, expected)], of_type)


def no_array(leaf: object) -> Violation:
    """The fault of the leaf at hand, if it is no array."""
    got = type(leaf).__name__
    hint = ", whose mask would be lost; pass its .filled(...)" * (got == "MaskedArray")
    return Violation((), "type", f"expected an array, got {got}{hint}", got)


def within(path: Path, faults: list[Violation]) -> list[Violation]:
    """The same faults, seen from outside `path`."""
    return [fault._replace(path=path + fault.path) for fault in faults]


def raise_for(violations: list[Violation]) -> None:
    """Raise a `SpecError`, which for a wrong container or leaf is a `TypeError` too."""
    if violations:
        raise _error_for(violations, False)


def _error_for(violations: list[Violation], of_type: bool) -> Exception:
    of_type = of_type or any([fault.kind in ("container", "type") for fault in violations])
    if compiling():  # Dynamo cannot make our class. It quotes this, or runs the call eagerly
        message = f"{locate(violations[0].path)}: {violations[0].detail}"
        return TypeError(message) if of_type else ValueError(message)
    return _OfType(violations) if of_type else SpecError(violations)


# Pickles name the public module, so that they outlive our layout.
Violation.__module__ = SpecError.__module__ = _OfType.__module__ = "specnest"
_OfType.__name__ = _OfType.__qualname__ = "SpecError"  # as tracebacks show it
