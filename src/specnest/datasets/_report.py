"""What `check` finds."""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn

from specnest._base.errors import Path, SpecError, Violation, locate

MAX_LISTED = 100  # violations of one leaf and kind

_SHOWN = 20
_SHOWN_OF_A_KIND = 5
_SHOWN_TOTALS = 10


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
        is_of_file = not self.path and self.kind in ("unreadable", "length", "missing")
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
        return Fault.at(changes.pop("source", self.source), *super()._replace(**changes))


def stop_at(fault: Fault) -> NoReturn:
    raise SpecError([fault]) from None


class Total(NamedTuple):
    values: int  # that have the fault; 1 for each fault of a whole leaf
    sources: int  # files or episodes


@dataclasses.dataclass(repr=False)
class Report:
    """The outcome of `check`. Printed, it is short however many faults there are.

    Attributes:
        violations: One for each episode, leaf and kind of fault, up to `max_listed` of each leaf
            and kind. Each is a `Violation` with a `source`, which has `file` and `episode`.
        totals: For each `(path, kind)`, how many `values` and `sources` have it, listed or not.
        unchecked: For the path of each leaf that was not checked, the reason.
        episodes: How many were read. A file without episodes counts as one.
    """

    violations: list[Fault] = dataclasses.field(default_factory=list)
    totals: dict[tuple[Path, str], Total] = dataclasses.field(default_factory=dict)
    unchecked: dict[Path, str] = dataclasses.field(default_factory=dict)
    episodes: int = 0

    @property
    def ok(self) -> bool:
        return not self.totals

    def count(self) -> int:
        """How many violations there are, listed or not."""
        return sum(total.sources for total in self.totals.values())

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return "\n".join([*(fault_lines(self) or ["ok"]), *unchecked_lines(self)])


def report_of(faults: Iterable[Fault], max_listed: int) -> Report:
    report = Report()
    for fault in faults:
        _add(report, (fault.path, fault.kind), Total(fault.count, 1), [fault], max_listed)
    return report


def merge(report: Report, other: Report, max_listed: int) -> None:
    """Add the other report to the first, as if its faults had been found afterwards."""
    seen: Counter[tuple[Path, str]] = Counter()
    for fault in other.violations:
        seen[key := (fault.path, fault.kind)] += 1
        if report.totals.get(key, Total(0, 0)).sources + seen[key] <= max_listed:
            report.violations.append(fault)
    for key, total in other.totals.items():
        _add(report, key, total, [], max_listed)
    report.unchecked |= other.unchecked
    report.episodes += other.episodes


def _add(
    report: Report, key: tuple[Path, str], total: Total, faults: list[Fault], max_listed: int
) -> None:
    values, sources = report.totals.get(key, (0, 0))
    report.totals[key] = Total(values + total.values, sources + total.sources)
    if sources < max_listed:
        report.violations += faults


def fault_lines(report: Report, prefix: str = "", hint: str = "") -> list[str]:
    """A few faults of each leaf and kind, and counts of the rest."""
    lines: list[str] = []
    shown: Counter[tuple[Path, str]] = Counter()
    for fault in report.violations:
        if len(lines) < _SHOWN and shown[fault.path, fault.kind] < _SHOWN_OF_A_KIND:
            shown[fault.path, fault.kind] += 1
            lines.append(str(fault))
    if hidden := report.count() - len(lines):
        lines.append(f"{prefix}... and {hidden:,} more{hint}")
        recurring = [item for item in report.totals.items() if item[1].sources > 1]
        for (path, kind), (values, sources) in recurring[:_SHOWN_TOTALS]:
            leaf = f"{locate(path)}: " if path else ""
            times = f"{values:,} values, " if values > sources else ""
            lines.append(f"{prefix}in all: {leaf}{kind}: {times}in {sources:,} episodes or files")
    return lines


def unchecked_lines(report: Report, prefix: str = "") -> list[str]:
    listed = list(report.unchecked.items())
    lines = [f"{prefix}not checked: {locate(path)} ({why})" for path, why in listed[:_SHOWN]]
    return lines + [f"{prefix}not checked: {len(listed) - _SHOWN:,} more"] * (len(listed) > _SHOWN)
