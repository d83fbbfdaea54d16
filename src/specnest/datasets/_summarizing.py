"""Summarise episodes, and add the summaries up in their order."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from specnest._arrays.lazy import Hole, LazyArray
from specnest._arrays.lazy.base import dims_to_keep
from specnest._arrays.lazy.faults import split_rows
from specnest._base.bounds import Array
from specnest._base.errors import Path
from specnest._ops.summary import Summary, summarize_pieces
from specnest._plan.frozen import plan_of
from specnest._plan.plan import Plan
from specnest.datasets._inferring import Guessing, infer_spec
from specnest.datasets._matching import as_stored, match_leaves
from specnest.datasets._protocol import Conventions, DataSet, Episode, recording
from specnest.datasets._report import Fault, Report, merge, report_of, stop_at
from specnest.datasets._running import Reading, run
from specnest.datasets._validating import unfit_leaves


class Summarized(NamedTuple):
    plan: Plan
    summary: Summary
    report: Report  # of what was left out


def summarize_all(
    opened: Sequence[tuple[str, DataSet]],
    spec: Any,
    outer_rank: int | None,
    quantiles: bool,
    reading: Reading,
    on_fault: Callable[[Fault], None],
) -> Summarized:
    """An episode with a fault is left out, unless `on_fault` raises."""
    report = Report()
    for _, data_set in opened:
        report.unchecked |= data_set.unchecked
        for fault in data_set.faults:
            on_fault(fault)
    if spec is None:
        spec = next((x.declared for _, x in opened if x.declared is not None), None)
    if spec is None:
        spec, skipped = _inferred(opened, outer_rank, reading)
        report.unchecked |= skipped
    plan = as_stored(plan_of(spec))
    jobs = [
        (_Summarizer(plan, data_set.conventions, quantiles, reading.rename), part)
        for _, data_set in opened
        for part in data_set.parts
    ]
    total = None
    with contextlib.closing(run(jobs, reading)) as results:
        for summary, found in results:
            for fault in found.violations:
                on_fault(fault)
            merge(report, found, 0)
            total = _added(total, summary)
    if total is None:
        total = summarize_pieces(plan, [None] * len(plan.paths), quantiles=quantiles)
    return Summarized(plan, total, report)


def _inferred(
    opened: Sequence[tuple[str, DataSet]], outer_rank: int | None, reading: Reading
) -> tuple[Any, dict[Path, str]]:
    """The spec, and why it lacks the leaves whose dtype no spec can have."""
    guessing = Guessing(outer_rank, bounds=False, flat_keys=False, for_summary=True)
    faults: list[Fault] = []  # they will be met again, if there is anything to summarise
    try:
        spec = infer_spec(opened, guessing, reading, faults.append)
    except ValueError:
        if not faults:
            raise
        stop_at(faults[0])
    paths = set(plan_of(spec).paths)
    if faults and not paths:
        stop_at(faults[0])
    return spec, {x.path: x.detail for x in faults if x.kind == "dtype" and x.path not in paths}


def _added(a: Summary | None, b: Summary | None) -> Summary | None:
    return b if a is None else a if b is None else a + b


@dataclasses.dataclass(frozen=True)
class _Summarizer:
    plan: Plan
    conventions: Conventions
    quantiles: bool
    rename: Mapping[str, str]

    def __call__(self, episodes: Iterator[Episode | Fault]) -> tuple[Summary | None, Report]:
        total, report, faults = None, Report(), list[Fault]()
        for item in episodes:
            if isinstance(item, Fault):
                faults.append(item)
            elif (summary := self._summarize(item, faults)) is not None:
                total = _added(total, summary)
                kept = {number for _, number in item.spans} - _left_out(faults)
                merge(report, Report(unchecked=item.unread(), episodes=len(kept) or 1), 0)
        merge(report, report_of(faults, len(faults)), len(faults))
        return total, report

    def _summarize(self, episode: Episode, faults: list[Fault]) -> Summary | None:
        paths, missing, _ = match_leaves(self.plan, episode, self.conventions, self.rename)
        leaves = [None if path is None else episode.leaves[path] for path in paths]
        if unfit := missing or unfit_leaves(self.plan, leaves):
            faults += [Fault.at(episode.source, *fault) for fault in unfit]
            return None
        numbers = {episode.source_of(span).episode for span in range(len(episode.starts()))}
        # A fault can turn up after other leaves of its episode were counted, so then start again.
        while numbers - (left_out := _left_out(faults)):
            found: dict[int | str | None, Fault] = {}
            failures: list[Fault] = []
            every = [
                self._pieces(episode, at, leaf, left_out, found, failures)
                if isinstance(leaf, LazyArray)
                else None
                for at, leaf in enumerate(leaves)
            ]
            summary = summarize_pieces(self.plan, every, quantiles=self.quantiles)
            faults += [*found.values(), *failures[:1]]
            if failures or not found:
                return None if failures else summary
        return None

    def _pieces(
        self,
        episode: Episode,
        position: int,
        leaf: LazyArray,
        left_out: set[int | str | None],
        found: dict[int | str | None, Fault],
        failures: list[Fault],
    ) -> Iterable[Array]:
        """Without the episodes that are left out. `found` gains a bad row of each other one."""
        path, inner = self.plan.paths[position], self.plan.shapes[position]
        starts = episode.starts()
        with recording(failures, episode.source, path, ValueError):
            for piece in leaf.fitting(dims_to_keep(inner), inner):
                if isinstance(piece, Hole):
                    for span, low, _ in split_rows(starts, piece.row, piece.row + piece.rows):
                        if (source := episode.source_of(span)).episode not in left_out:
                            fields = piece.kind, piece.detail, None, None, (low - starts[span],)
                            found.setdefault(source.episode, Fault.at(source, path, *fields))
                elif episode.spans and left_out:
                    row = piece.start[0]
                    for span, low, high in split_rows(starts, row, row + len(piece.values)):
                        if episode.source_of(span).episode not in left_out:
                            yield piece.values[low - row : high - row]
                else:
                    yield piece.values


def _left_out(faults: list[Fault]) -> set[int | str | None]:
    return {fault.source.episode for fault in faults}
