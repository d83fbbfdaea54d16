"""Check episodes against a spec."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.casting import dtype_fault
from specnest._arrays.lazy import LazyArray
from specnest._arrays.lazy.faults import faults_by_span
from specnest._base.bounds import Array
from specnest._base.dtypes import name_of
from specnest._base.errors import Path, Violation
from specnest._nest.match import ABSENT
from specnest._ops import fast_paths
from specnest._ops.inspection import parse_required_dims
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import CheckContext, LeafKind
from specnest._plan.plan import Plan
from specnest._plan.ragged import by_row_and_span
from specnest._plan.shapes import agree, check_shapes
from specnest.datasets._matching import as_stored, match_leaves
from specnest.datasets._names import joined
from specnest.datasets._protocol import (
    Conventions,
    DataSet,
    Encoded,
    Episode,
    Stored,
    Unreadable,
    recording,
)
from specnest.datasets._report import MAX_LISTED, Fault, Report, merge, report_of
from specnest.datasets._running import Reading, run


class Options(NamedTuple):
    """As the user gave them to `check`."""

    outer_dims: int | Sequence[int | None] | None = None
    shapes_only: bool = False
    lenient_dtypes: bool = False
    allow_extra_keys: bool = False
    finite: bool = False
    max_listed: int = MAX_LISTED
    skip: str | Iterable[str] = ()
    strict: bool = False
    frames: str = "few"


def check_each(
    opened: Sequence[tuple[str, DataSet]], spec: Any, options: Options, reading: Reading
) -> list[Report]:
    """A report for each data set."""
    given = None if spec is None else as_stored(plan_of(spec))
    jobs, owners = [], []
    reports = [report_of(data_set.faults, options.max_listed) for _, data_set in opened]
    for (name, data_set), report in zip(opened, reports, strict=True):
        report.unchecked |= data_set.unchecked
        if (nest := data_set.declared if given is None else given) is not None:
            task = _Checker(nest, data_set.conventions, options, reading.rename)
            jobs += [(task, part) for part in data_set.parts]
            owners += [report] * len(data_set.parts)
        elif data_set.parts:
            raise ValueError(f"{name} declares no spec, so one must be given; `infer` makes one")
    for report, found in zip(owners, run(jobs, reading), strict=True):
        merge(report, found, options.max_listed)
    return reports


@dataclasses.dataclass(frozen=True)
class _Checker:
    plan: Plan
    conventions: Conventions
    options: Options
    rename: Mapping[str, str]

    def __call__(self, episodes: Iterator[Episode | Fault]) -> Report:
        report = Report()
        for item in episodes:
            found = self._check(item) if isinstance(item, Episode) else report_of([item], 1)
            merge(report, found, self.options.max_listed)
        return report

    def _check(self, episode: Episode) -> Report:
        paths, missing, extra = match_leaves(self.plan, episode, self.conventions, self.rename)
        leaves = [None if path is None else episode.leaves[path] for path in paths]
        faults = missing + ([] if self.options.allow_extra_keys else extra)
        misshapen = self._shape_faults(episode, paths, leaves)
        located = [Fault.at(episode.source, *fault) for fault in misshapen]
        unreadable: list[Fault] = []
        with recording(unreadable, episode.source, (), Unreadable):
            arrays = [leaf if isinstance(leaf, LazyArray) else ABSENT for leaf in leaves]
            found = by_row_and_span(self.plan, arrays, misshapen, episode.starts())
            located = [Fault.at(episode.source_of(span), *fault) for span, fault in found]
        unfit = {fault.path for fault in misshapen if fault.kind == "shape"}
        for position, (path, leaf) in enumerate(zip(self.plan.paths, leaves, strict=True)):
            if isinstance(leaf, LazyArray):
                with recording(unreadable, episode.source, path, Unreadable):
                    located += self._value_faults(episode, position, leaf, path not in unfit)
        order = {path: position for position, path in enumerate(self.plan.paths)}
        located.sort(key=lambda fault: order.get(fault.path, -1))
        of_keys = [Fault.at(episode.source, *fault) for fault in faults]
        report = report_of(of_keys + located + unreadable[:1], self.options.max_listed)
        report.episodes, report.unchecked = episode.episode_count(), episode.unread()
        return report

    def _shape_faults(
        self, episode: Episode, paths: list[Path | None], leaves: list[Stored | None]
    ) -> list[Violation]:
        faults, rows = [], {}
        for path, inner, stored, leaf in zip(
            self.plan.paths, self.plan.shapes, paths, leaves, strict=True
        ):
            more = int(joined((stored or ())[:1]) in self.conventions.one_row_more)
            if isinstance(leaf, Encoded):
                faults += _frame_faults(path, inner, leaf)
                if leaf.rows is not None and leaf.shape and len(leaf.shape) == len(inner):
                    rows[path] = leaf.rows, more
            elif stored and isinstance(leaf, LazyArray) and len(leaf.shape) > len(inner):
                rows[path] = leaf.shape[0], more
        dims = self.options.outer_dims
        required = None if dims is None else parse_required_dims(dims)
        outlines = list(map(_outline, leaves, self.plan.shapes))
        if not (rows and self.conventions.one_row_more):
            return faults + check_shapes(self.plan, outlines, required)[1]
        # Here leaves are meant to differ in their number of rows, so those are compared apart.
        _, found = check_shapes(self.plan, outlines, (None,))
        faults += [x for x in found if x.kind != "outer_shape" or len(x.value) != 1]
        faults += _row_faults(rows, episode.steps)
        if required is not None and not agree(required, steps := (episode.steps,)):
            detail = f"outer shape {steps} differs from the required {required}"
            faults.append(Violation((), "outer_shape", detail, steps, required))
        return faults

    def _value_faults(
        self, episode: Episode, position: int, array: LazyArray, has_its_shape: bool
    ) -> list[Fault]:
        nest, options = self.plan, self.options
        path, kind = nest.paths[position], nest.kinds[position]
        lenient = options.lenient_dtypes or joined(path[:1]) in self.conventions.any_number_type
        if not options.shapes_only and (mistyped := _dtype_faults(path, kind, array, lenient)):
            return [Fault.at(episode.source, *fault) for fault in mistyped]
        if not has_its_shape or (options.shapes_only and not array.may_be_ragged):
            return []
        context = CheckContext(options.finite, lambda *_: (None, []))  # no nests inside leaves

        def check(piece: Array) -> list[Violation]:
            if options.shapes_only or fast_paths.leaf_conforms(
                nest, position, piece, options.finite
            ):
                return []
            return kind.faults(context, path, piece)

        starts = episode.starts()
        found = faults_by_span(path, array, kind.shape, kind.whole_dims, check, starts)
        return [Fault.at(episode.source_of(span), *fault) for span, fault in found]


def unfit_leaves(plan: Plan, leaves: Sequence[Stored | None]) -> list[Violation]:
    """The leaves whose values cannot be taken for the spec's at all."""
    _, misshapen = check_shapes(plan, list(map(_outline, leaves, plan.shapes)))
    faults = [fault for fault in misshapen if fault.kind == "shape"]
    for path, kind, leaf in zip(plan.paths, plan.kinds, leaves, strict=True):
        if isinstance(leaf, LazyArray):
            faults += _dtype_faults(path, kind, leaf, lenient=True)
    return faults


def _dtype_faults(path: Path, kind: LeafKind, array: LazyArray, lenient: bool) -> list[Violation]:
    fault = dtype_fault(path, name_of(array.dtype), kind.dtype, lenient)
    return [fault] if fault else []


def _outline(array: Stored | None, inner: Sequence[object]) -> object:
    """Lists that may differ in length are taken to fit, until each row is looked at."""
    if not isinstance(array, LazyArray):
        return ABSENT
    if not array.may_be_ragged or len(array.shape) < len(inner):
        return array.outline()
    wanted = (*array.shape[: len(array.shape) - len(inner)], *inner)
    sizes = [a if isinstance(a, int) else b for a, b in zip(wanted, array.shape, strict=True)]
    return np.broadcast_to(np.zeros((), array.dtype), (array.shape[0], *sizes[1:]))


def _frame_faults(path: Path, inner: Sequence[object], leaf: Encoded) -> list[Violation]:
    """Whether the frames are declared to have the spec's size. A decoder can move the channels."""
    if not (frame := leaf.shape):
        return []
    for shape in (frame, (frame[-1], *frame[:-1]), (*frame[1:], frame[0])):
        pairs = zip(reversed(inner), reversed(shape), strict=False)
        if len(inner) >= len(shape) and all(
            b in (a, None) or not isinstance(a, int) for a, b in pairs
        ):
            return []
    detail = f"expected shape {inner}, but the data set declares frames of {frame}"
    return [Violation(path, "shape", detail, frame, inner)]


def _row_faults(rows: Mapping[Path, tuple[int, int]], steps: int | None) -> list[Violation]:
    """`rows` has each leaf's rows, and how many more than the steps those should be."""
    found = [count - more for count, more in rows.values()]
    faults = []
    if steps not in found:
        said, steps = steps, max(found, key=found.count)
        if said is not None:
            detail = f"its length is {steps:,} steps, but the metadata says {said:,}"
            faults.append(Violation((), "length", detail, steps, said))
    assert steps is not None
    for path, (count, more) in rows.items():
        if count != steps + more:
            detail = (
                f"has {count:,} rows, but an episode of length {steps:,} needs {steps + more:,}"
            )
            faults.append(Violation(path, "outer_shape", detail, (count,), (steps + more,)))
    return faults
