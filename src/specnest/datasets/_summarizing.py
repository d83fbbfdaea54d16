"""Summarise episodes, and add the summaries up in their order."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from specnest._arrays.lazy import LazyArray
from specnest._core.bounds import Array
from specnest._core.freezing import freeze
from specnest._core.frozen import FrozenNest
from specnest._ops.summary import Summary, summarize_pieces
from specnest.datasets._checking import unfit_leaves
from specnest.datasets._inferring import Guessing, infer_spec
from specnest.datasets._matching import as_stored, match_leaves
from specnest.datasets._protocol import Customs, DataSet, Episode, recording
from specnest.datasets._report import Fault, Report, merge, report_of
from specnest.datasets._running import Reading, run


class Summarized(NamedTuple):
    nest: FrozenNest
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
    for _, data_set in opened:
        for fault in data_set.faults:
            on_fault(fault)
    if spec is None:
        spec = next((x.declared for _, x in opened if x.declared is not None), None)
    if spec is None:
        guessing = Guessing(outer_rank, bounds=False, flat_keys=False, assumes_rows=True)
        spec = infer_spec(opened, guessing, reading, lambda fault: None)  # it will be met again
    nest = as_stored(freeze(spec))
    jobs = [
        (_Summarizer(nest, data_set.customs, quantiles, reading.rename), part)
        for _, data_set in opened
        for part in data_set.parts
    ]
    total, report = None, Report()
    with contextlib.closing(run(jobs, reading)) as results:
        for summary, found in results:
            for fault in found.violations:
                on_fault(fault)
            merge(report, found, 0)
            total = _added(total, summary)
    if total is None:
        total = summarize_pieces(nest, [None] * len(nest._paths), quantiles=quantiles)
    return Summarized(nest, total, report)


def _added(a: Summary | None, b: Summary | None) -> Summary | None:
    return b if a is None else a if b is None else a + b


@dataclasses.dataclass(frozen=True)
class _Summarizer:
    nest: FrozenNest
    customs: Customs
    quantiles: bool
    rename: Mapping[str, str]

    def __call__(self, episodes: Iterator[Episode | Fault]) -> tuple[Summary | None, Report]:
        total, report, faults = None, Report(), list[Fault]()
        for item in episodes:
            if isinstance(item, Fault):
                faults.append(item)
            elif (summary := self._summarize(item, faults)) is not None:
                total = _added(total, summary)
                merge(report, Report(unchecked=item.unread(), episodes=item.size()), 0)
        merge(report, report_of(faults, len(faults)), len(faults))
        return total, report

    def _summarize(self, episode: Episode, faults: list[Fault]) -> Summary | None:
        paths, missing, _ = match_leaves(self.nest, episode.leaves, self.customs, self.rename)
        leaves = [None if path is None else episode.leaves[path] for path in paths]
        if unfit := missing or unfit_leaves(self.nest, leaves):
            faults += [Fault.at(episode.source, *fault) for fault in unfit]
            return None
        failures: list[Fault] = []

        def pieces(position: int) -> Iterable[Array]:
            if isinstance(leaf := leaves[position], LazyArray) and not failures:
                with recording(failures, episode.source, self.nest._paths[position], ValueError):
                    yield from leaf.pieces(self.nest._shapes[position])

        every = [pieces(at) if isinstance(x, LazyArray) else None for at, x in enumerate(leaves)]
        summary = summarize_pieces(self.nest, every, quantiles=self.quantiles)
        faults += failures
        return None if failures else summary
