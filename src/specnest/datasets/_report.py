"""What `check` finds. Stored pickles name this module's classes."""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn

from specnest._base.errors import Path, SpecError, Violation, locate

MAX_LISTED = 100  # violations of one leaf and kind

_SHOWN = 20
_SHOWN_OF_A_KIND = 5
_SHOWN_TOTALS = 10
_SHOWN_IN_VERDICT = 4
# Kinds of fault in which the empty path stands for a whole file or episode, and for no leaf.
_OF_FILES = ("unreadable", "length", "missing", "time", "indices", "videos", "stats")


class Source(NamedTuple):
    file: str
    episode: int | str | None = None  # its number, or the name of its group

    def __str__(self) -> str:
        return self.file if self.episode is None else f"{self.file}: episode {self.episode}"


class Fault(Violation):
    """A violation with its `source`. A row in its `index` counts from the episode's start."""

    source: Source

    @classmethod
    def at(cls, source: Source, *fields: Any) -> "Fault":
        fault = cls(*fields)
        fault.source = source
        return fault

    def __str__(self) -> str:
        is_of_file = not self.path and self.kind in _OF_FILES
        return f"{self.source}: {self.detail if is_of_file else super().__str__()}"

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, source={self.source!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fault) and repr(self) == repr(other)  # so that NaN equals NaN

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.source, self.path, self.kind))

    def _replace(self, **changes: Any) -> "Fault":
        return self.at(changes.pop("source", self.source), *super()._replace(**changes))


class DataWarning(Fault):
    """Something that is true of the data and looks wrong, but may be meant."""


class Unchecked(NamedTuple):
    path: Path  # of a leaf, or a rule's name alone
    reason: str


Finding = Fault | Unchecked


def stop_at(fault: Fault) -> NoReturn:
    raise SpecError([fault]) from None


class Total(NamedTuple):
    values: int  # that have the fault; 1 for each fault of a whole leaf
    sources: int  # files or episodes


Totals = dict[tuple[Path, str], Total]


@dataclasses.dataclass(repr=False)
class Report:
    """The outcome of `check`. Printed, it is short however many faults there are.

    Attributes:
        violations: One for each episode, leaf and kind of fault, up to `max_listed` of each leaf
            and kind. Each is a `Violation` with a `source`, which has `file` and `episode`.
        totals: For each `(path, kind)`, how many `values` and `sources` have it, listed or not.
        unchecked: The reason, for the path of each leaf that was not checked, and for each such
            rule under its name, as in `("videos",)`.
        episodes: How many were read. A file without episodes counts as one.
        warnings: As `violations`, for what looks wrong but may be meant.
        warning_totals: As `totals`, for the warnings.
        strict: Whether a warning makes `ok` false.

    Example:
        >>> from specnest import datasets
        >>> np.savez("run.npz", grip=np.float32([0.01, 0.9]))
        >>> report = datasets.check("run.npz", {"grip": sn.Spec((), "float32", 0, 0.5)})
        >>> report.ok, report.violations[0].index, report.warnings
        (False, (1,), [])
    """

    violations: list[Fault] = dataclasses.field(default_factory=list)
    totals: Totals = dataclasses.field(default_factory=dict)
    unchecked: dict[Path, str] = dataclasses.field(default_factory=dict)
    episodes: int = 0
    warnings: list[Fault] = dataclasses.field(default_factory=list)
    warning_totals: Totals = dataclasses.field(default_factory=dict)
    strict: bool = False

    @property
    def ok(self) -> bool:
        """Whether there is no fault, and if `strict`, no warning."""
        return not self.totals and not (self.strict and self.warning_totals)

    def count(self) -> int:
        """How many violations there are, listed or not."""
        return _count(self.totals)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return "\n".join(report_lines(self))

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(vars(Report()) | state)  # an older pickle has fewer fields


def _count(totals: Totals) -> int:
    return sum(total.sources for total in totals.values())


def report_of(findings: Iterable[Finding], max_listed: int) -> Report:
    report = Report()
    for found in findings:
        if isinstance(found, Unchecked):
            report.unchecked[found.path] = found.reason
            continue
        listed, totals = _halves(report)[isinstance(found, DataWarning)]
        key = found.path, found.kind
        if totals.get(key, Total(0, 0)).sources < max_listed:
            listed.append(found)
        _add(totals, key, Total(found.count, 1))
    return report


def merge(report: Report, other: Report, max_listed: int) -> None:
    """Add the other report to the first, as if its faults had been found afterwards."""
    for (listed, totals), (more, more_totals) in zip(_halves(report), _halves(other), strict=True):
        seen: Counter[tuple[Path, str]] = Counter()
        for fault in more:
            seen[key := (fault.path, fault.kind)] += 1
            if totals.get(key, Total(0, 0)).sources + seen[key] <= max_listed:
                listed.append(fault)
        for key, total in more_totals.items():
            _add(totals, key, total)
    report.unchecked |= other.unchecked
    report.episodes += other.episodes
    report.strict |= other.strict


def _halves(report: Report) -> tuple[tuple[list[Fault], Totals], tuple[list[Fault], Totals]]:
    return (report.violations, report.totals), (report.warnings, report.warning_totals)


def _add(totals: Totals, key: tuple[Path, str], total: Total) -> None:
    values, sources = totals.get(key, (0, 0))
    totals[key] = Total(values + total.values, sources + total.sources)


def report_lines(report: Report, prefix: str = "", hint: str = "") -> list[str]:
    """The faults or else the verdict, then the warnings and what was not checked."""
    head = fault_lines(report, prefix, hint) or [prefix + _verdict(report)]
    return head + warning_lines(report, prefix, hint) + unchecked_lines(report, prefix)


def _verdict(report: Report) -> str:
    """Of a report without faults. A bare "ok" says that all was looked at, and nothing found."""
    verdict = "ok" if report.ok else "not ok in strict mode"
    if warnings := _count(report.warning_totals):
        verdict += f", with {warnings:,} warning{'s' * (warnings > 1)}"
    if paths := list(report.unchecked):
        more = f" and {len(paths) - _SHOWN_IN_VERDICT:,} more" * (len(paths) > _SHOWN_IN_VERDICT)
        verdict += f", but not checked: {', '.join(map(locate, paths[:_SHOWN_IN_VERDICT]))}{more}"
    return verdict


def fault_lines(report: Report, prefix: str = "", hint: str = "") -> list[str]:
    return _lines(report.violations, report.totals, prefix, hint)


def warning_lines(report: Report, prefix: str = "", hint: str = "") -> list[str]:
    return [
        f"warning: {line}" for line in _lines(report.warnings, report.warning_totals, prefix, hint)
    ]


def _lines(faults: list[Fault], totals: Totals, prefix: str, hint: str) -> list[str]:
    """A few of each leaf and kind, and counts of the rest."""
    lines: list[str] = []
    shown: Counter[tuple[Path, str]] = Counter()
    for fault in faults:
        if len(lines) < _SHOWN and shown[fault.path, fault.kind] < _SHOWN_OF_A_KIND:
            shown[fault.path, fault.kind] += 1
            lines.append(str(fault))
    if hidden := _count(totals) - len(lines):
        lines.append(f"{prefix}... and {hidden:,} more{hint}")
        recurring = [item for item in totals.items() if item[1].sources > 1]
        for (path, kind), (values, sources) in recurring[:_SHOWN_TOTALS]:
            leaf = f"{locate(path)}: " if path else ""
            times = f"{values:,} values, " if values > sources else ""
            lines.append(f"{prefix}in all: {leaf}{kind}: {times}in {sources:,} episodes or files")
    return lines


def unchecked_lines(report: Report, prefix: str = "") -> list[str]:
    listed = list(report.unchecked.items())
    lines = [f"{prefix}not checked: {locate(path)} ({why})" for path, why in listed[:_SHOWN]]
    return lines + [f"{prefix}not checked: {len(listed) - _SHOWN:,} more"] * (len(listed) > _SHOWN)


# Pickles name the public module, so that they outlive our layout.
Report.__module__ = "specnest.datasets"
