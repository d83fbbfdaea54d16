"""Measure the rows of episodes, and add the results up in their order."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from specnest._arrays.lazy import Hole, LazyArray
from specnest._arrays.lazy.base import dims_to_keep, split_rows
from specnest._base.bounds import Array
from specnest._base.errors import Path
from specnest._nest.match import ABSENT
from specnest._ops.summary import Summary, summarize_pieces
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, named_ranges
from specnest._plan.ragged import by_row_and_span
from specnest._plan.shapes import check_shapes
from specnest.datasets._aligning import Orders, is_excluded, line_up
from specnest.datasets._inferring import Guessing, declared_spec, infer_spec
from specnest.datasets._matching import as_stored, match_leaves, renamed
from specnest.datasets._names import joined, nest_of
from specnest.datasets._protocol import Conventions, DataSet, Episode, Stored, Unreadable, recording
from specnest.datasets._report import Fault, Report, Source, stop_at
from specnest.datasets._running import Reading, run
from specnest.datasets._validating import unfit_leaves

T = TypeVar("T", bound="_Adding")


class _Adding(Protocol):
    def __add__(self: T, other: T, /) -> T: ...


# For each leaf, NumPy arrays that fit its shape after any outer dims. None if it is not read.
Pieces = Sequence[Iterable[Array] | None]

ALL = Source("")  # stands for all episodes together
_ELEMENT_BYTES = 80  # of a summary


def size_of(kind: LeafKind) -> int:
    """How many elements of a leaf have figures of their own."""
    return math.prod(dim for dim in kind.shape if isinstance(dim, int))


class Rows(NamedTuple):
    """The rows of some data sets, as values of one spec."""

    opened: Sequence[tuple[str, DataSet]]
    reading: Reading
    plan: Plan
    named: Plan  # the same, with the data sets' names and units where it has none
    orders: Sequence[Orders]  # for each data set
    unchecked: Mapping[Path, str]  # the leaves that an inferred or declared spec lacks
    wanted: Collection[Path]  # the leaves that are read
    left_out: Collection[Source] = ()  # the episodes that are not


def rows_of(
    opened: Sequence[tuple[str, DataSet]], spec: Any, outer_rank: int | None, reading: Reading
) -> Rows:
    """Without a spec, they take the first that is declared, or else an inferred one."""
    unchecked: dict[Path, str] = {}
    if spec is not None:
        if outer_rank is not None:
            raise ValueError("outer_rank has no effect with a spec, whose shapes tell the rows")
        owner, plan = "the spec", plan_of(spec)
    elif found := next(((name, x) for name, x in opened if x.declared), None):
        owner, plan = found[0], declared_spec(*found, outer_rank)
        unchecked = _undeclared(opened, plan, owner, reading)
        plan = renamed_spec(plan, reading.rename)
    else:
        inferred, unchecked = _inferred(opened, outer_rank, reading)
        owner, plan = opened[0][0], renamed_spec(plan_of(inferred), reading.rename)
    plan = as_stored(plan, opened[0][1].conventions)
    named, orders = line_up(plan, owner, opened, reading.rename)
    wanted = {path for path in plan.paths if not is_excluded(path, opened[0][1])}
    own = plan if spec is not None else named
    return Rows(opened, reading, own, named, orders, unchecked, wanted)


def _undeclared(
    opened: Sequence[tuple[str, DataSet]], plan: Plan, owner: str, reading: Reading
) -> dict[Path, str]:
    """The leaves that only later data sets declare."""
    names = {renamed(path, reading.rename) for path in plan.paths}
    return {
        path: f"{owner} does not declare it"
        for _, data_set in opened
        for path in (data_set.declared.paths if data_set.declared else ())
        if renamed(path, reading.rename) not in names and not is_excluded(path, data_set)
    }


def _inferred(
    opened: Sequence[tuple[str, DataSet]], outer_rank: int | None, reading: Reading
) -> tuple[Any, dict[Path, str]]:
    faults: list[Fault] = []  # they will be met again, if there is anything to summarise
    try:
        return infer_spec(opened, Guessing(outer_rank, for_summary=True), reading, faults.append)
    except ValueError:
        if not faults:
            raise
        stop_at(faults[0])


def renamed_spec(plan: Plan, rename: Mapping[str, str]) -> Plan:
    """The data's own spec, under the new names."""
    specs = {}
    for path, spec in zip(plan.paths, plan.specs, strict=True):
        name = renamed(path, rename)
        specs[path if name == joined(path) else tuple(name.split("/"))] = spec
    return plan_of(nest_of(specs)) if rename else plan


def summarize_rows(
    rows: Rows, quantiles: bool, by_episode: bool, on_fault: Callable[[Fault], None]
) -> tuple[dict[Source, Summary], Report]:
    summarize = functools.partial(summarize_pieces, rows.plan, quantiles=quantiles)
    summaries, report = measure_rows(rows, summarize, by_episode, on_fault)
    if not summaries and not by_episode:
        summaries[ALL] = summarize([None] * len(rows.plan.paths))
    return summaries, report


def measure_rows(
    rows: Rows, measure: Callable[[Pieces], T], by_episode: bool, on_fault: Callable[[Fault], None]
) -> tuple[dict[Source, T], Report]:
    """The result for each episode, or for `ALL`, and a report of what was read.

    An episode with a fault is left out, unless `on_fault` raises.
    """
    report, jobs = Report(unchecked=dict(rows.unchecked)), []
    for (_, data_set), orders in zip(rows.opened, rows.orders, strict=True):
        report.unchecked |= data_set.unchecked
        for fault in data_set.faults:
            on_fault(fault)
        task = _Measurer(
            rows.plan,
            data_set.conventions,
            rows.reading.rename,
            orders,
            rows.wanted,
            rows.left_out,
            measure,
            by_episode,
        )
        jobs += [(task, part) for part in data_set.parts]
    totals: dict[Source, T] = {}
    read = [
        x for x, path in zip(rows.plan.kinds, rows.plan.paths, strict=True) if path in rows.wanted
    ]
    elements = sum(size_of(kind) for kind in read if not kind.is_decoded)
    with contextlib.closing(run(jobs, rows.reading, _ELEMENT_BYTES * elements)) as outcomes:
        for results, found in outcomes:
            for fault in found.violations:
                on_fault(fault)
            report.unchecked |= found.unchecked
            report.episodes += found.episodes
            _add(totals, results.items())
            del results  # an image's summary is large
    return totals, report


def _add(totals: dict[Source, T], results: Iterable[tuple[Source, T]]) -> None:
    for source, result in results:
        totals[source] = totals[source] + result if source in totals else result


@dataclasses.dataclass(frozen=True)
class _Measurer(Generic[T]):
    plan: Plan
    conventions: Conventions
    rename: Mapping[str, str]
    orders: Orders
    wanted: Collection[Path]
    left_out: Collection[Source]
    measure: Callable[[Pieces], T]
    by_episode: bool

    def __call__(self, episodes: Iterator[Episode | Fault]) -> tuple[dict[Source, T], Report]:
        totals, report = dict[Source, T](), Report()
        for item in episodes:
            if isinstance(item, Fault):
                report.violations.append(item)
            else:
                _add(totals, self._measure_episode(item, report).items())
        return totals, report

    def _measure_episode(self, episode: Episode, report: Report) -> dict[Source, T]:
        """A table can hold several, of which those without a fault count."""
        paths, missing, _, undeclared = match_leaves(
            self.plan, episode, self.conventions, self.rename
        )
        leaves = [None if path is None else episode.leaves[path] for path in paths]
        unwanted = set(self.plan.paths).difference(self.wanted)
        missing = [fault for fault in missing if fault.path not in unwanted]
        if unfit := missing or unfit_leaves(self.plan, leaves):
            report.violations += [Fault.at(episode.source, *fault) for fault in unfit]
            return {}
        report.violations += self._named_dim_faults(episode, leaves)
        sources = list(map(episode.source_of, range(len(episode.starts()))))
        # A fault can turn up after other leaves of its episode were counted, so then start again.
        while kept := self._kept(episode, sources, report.violations):
            faults: dict[Source, Fault] = {}
            streams: list[Iterator[tuple[int, Array]] | None] = [None] * len(leaves)
            for at, (path, leaf) in enumerate(zip(self.plan.paths, leaves, strict=True)):
                if path in self.wanted and isinstance(leaf, LazyArray):
                    streams[at] = self._read(episode, at, leaf, kept, faults)
                elif path in self.wanted and leaf is None:  # it is optional
                    streams[at] = iter(())
            results = self._each(streams, kept) if self.by_episode else self._all(streams)
            report.violations += faults.values()
            if not faults:
                report.unchecked |= episode.unread() | undeclared
                report.episodes += len(set(kept.values()))
                return results
        return {}

    def _named_dim_faults(self, episode: Episode, leaves: list[Stored | None]) -> list[Fault]:
        """A list in a table has its own size in each row."""
        if not named_ranges(self.plan):
            return []
        arrays = [leaf if isinstance(leaf, LazyArray) else ABSENT for leaf in leaves]
        outlines = [leaf.outline() if isinstance(leaf, LazyArray) else ABSENT for leaf in leaves]
        faults = [x for x in check_shapes(self.plan, outlines)[1] if x.kind == "named_dim"]
        failures: list[Fault] = []
        with recording(failures, episode.source, (), Unreadable):
            found = by_row_and_span(self.plan, arrays, faults, episode.starts())
            return [Fault.at(episode.source_of(span), *fault) for span, fault in found]
        return failures

    def _kept(
        self, episode: Episode, sources: list[Source], faults: list[Fault]
    ) -> dict[int, Source]:
        """The spans that count."""
        left_out = {*self.left_out, *(fault.source for fault in faults)}
        if episode.source in left_out:
            return {}
        return {span: source for span, source in enumerate(sources) if source not in left_out}

    def _read(
        self,
        episode: Episode,
        position: int,
        array: LazyArray,
        kept: Mapping[int, Source],
        faults: dict[Source, Fault],
    ) -> Iterator[tuple[int, Array]]:
        """The leaf's pieces, each with its span. `faults` gains a bad row of each episode."""
        path, inner, starts = (
            self.plan.paths[position],
            self.plan.shapes[position],
            episode.starts(),
        )
        order = self.orders.get(path)
        is_cut = len(starts) > 1 and (self.by_episode or len(kept) < len(starts))
        failures: list[Fault] = []
        with recording(failures, episode.source, path, ValueError):
            for piece in array.fitting(dims_to_keep(inner), inner, starts):
                if isinstance(piece, Hole):
                    for span, low, _ in split_rows(starts, piece.row, piece.row + piece.rows):
                        if span in kept:
                            fields = piece.kind, piece.detail, None, None, (low - starts[span],)
                            faults.setdefault(kept[span], Fault.at(kept[span], path, *fields))
                    continue
                values = piece.values if order is None else piece.values.take(order, axis=-1)
                if not is_cut:
                    yield 0, values
                    continue
                row = piece.start[0]
                for span, low, high in split_rows(starts, row, row + len(values)):
                    if span in kept:
                        yield span, values[low - row : high - row]
        if failures:
            faults.setdefault(episode.source, failures[0])

    def _all(self, streams: Sequence[Iterator[tuple[int, Array]] | None]) -> dict[Source, T]:
        pieces = [None if x is None else (values for _, values in x) for x in streams]
        return {ALL: self.measure(pieces)}

    def _each(
        self, streams: Sequence[Iterator[tuple[int, Array]] | None], kept: Mapping[int, Source]
    ) -> dict[Source, T]:
        """The leaves are read side by side, so that only a piece of each is in memory."""
        leaves = [None if stream is None else _Spans(stream) for stream in streams]
        totals: dict[Source, T] = {}
        for span, source in kept.items():
            pieces = [None if leaf is None else leaf.pieces_of(span) for leaf in leaves]
            _add(totals, [(source, self.measure(pieces))])
        return totals


class _Spans:
    """The pieces of a table's column, which come in the order of its rows."""

    def __init__(self, stream: Iterator[tuple[int, Array]]) -> None:
        self._stream = stream
        self._ahead: tuple[int, Array] | None = None

    def pieces_of(self, span: int) -> Iterator[Array]:
        while piece := self._ahead or next(self._stream, None):
            self._ahead = piece if piece[0] > span else None
            if self._ahead:
                return
            yield piece[1]
