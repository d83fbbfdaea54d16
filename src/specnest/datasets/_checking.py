"""Check data sets: each episode against the spec, and everything against the rules."""

import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from specnest._arrays.lazy import LazyArray
from specnest._base.errors import Path, brief
from specnest._ops import validate
from specnest._plan.base_spec import BaseSpec, with_fields
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, build
from specnest.datasets._formats.lerobot_metadata import BOOKKEEPING, Metadata, Timing, Video
from specnest.datasets._matching import as_stored, locate_leaves, match_leaves
from specnest.datasets._names import joined
from specnest.datasets._protocol import (
    Conventions,
    DataSet,
    Encoded,
    Episode,
    Part,
    Stored,
    Unreadable,
    recording,
    row_count,
)
from specnest.datasets._report import (
    MAX_LISTED,
    Fault,
    Finding,
    Report,
    Source,
    Unchecked,
    merge,
    report_of,
)
from specnest.datasets._rules import RULES
from specnest.datasets._rules.base import Counterpart, Leaf, Survey, Visit
from specnest.datasets._rules.footage import Footage
from specnest.datasets._rules.watching import (
    Figures,
    WatchedImages,
    WatchedNumbers,
    channel_axis,
    joined_figures,
)
from specnest.datasets._running import Reading, Task, run
from specnest.datasets._validating import leaf_faults, shape_faults

Gathered = dict[Path, list[Figures]]  # by the path under which the leaf is stored
Outcome = tuple[Report, Gathered]

_FRAME_VALUES_IN_A_JOB = 2**24  # counting one frame of each episode: 18 episodes at 480 x 640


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

    @property
    def rules(self) -> list[str]:
        """Those that are run."""
        return [
            name
            for name, rule in RULES.items()
            if name not in self.skip and not (self.shapes_only and rule.reads_values)
        ]


def _understood(options: Options) -> Options:
    given = [options.skip] if isinstance(options.skip, str) else list(options.skip)
    skip = tuple(name.strip().lower() for names in given for name in str(names).split(","))
    if unknown := [name for name in skip if name not in RULES]:
        raise ValueError(f"skip: {brief(unknown[0])} is no rule; they are {', '.join(RULES)}")
    if options.frames not in ("few", "all"):
        raise ValueError(f"frames must be 'few' or 'all', got {brief(options.frames)}")
    options = options._replace(skip=skip)
    why = "shapes_only reads no values" if options.shapes_only else "that rule is skipped"
    if options.frames == "all" and "images" not in options.rules:
        raise ValueError(f"frames='all' is for the rule images, but {why}")
    if options.shapes_only and options.lenient_dtypes:
        raise ValueError("lenient_dtypes has no effect, since shapes_only checks no dtypes")
    if options.finite and "finite" not in options.rules:
        raise ValueError(f"finite asks for the rule finite, but {why}")
    return options


def check_each(
    opened: Sequence[tuple[str, DataSet]], spec: Any, options: Options, reading: Reading
) -> list[Report]:
    """A report for each data set."""
    options = _understood(options)
    given = None if spec is None else plan_of(spec)
    checks = [_Check(name, data_set, options) for name, data_set in opened]
    jobs = [
        (check, job)
        for check in checks
        for job in check.jobs(given, reading.rename, is_alone=len(checks) == 1)
    ]
    for (check, _), outcome in zip(jobs, run([job for _, job in jobs], reading), strict=True):
        check.add(*outcome)
    for check in checks:
        check.survey()
    if "outliers" in options.rules:
        _compare_files([x for x in checks if x.report.episodes == 1 and not x.metadata])
    return [check.report for check in checks]


def _compare_files(checks: Sequence["_Check"]) -> None:
    """Files of one episode each, that are named together, are each other's fellows."""
    gathered: Gathered = defaultdict(list)
    owners = {}
    for check in checks:
        for path, figures in check.gathered.items():
            gathered[path] += figures
            owners[figures[0].sources[0]] = check
    survey = Survey(Source(""), {path: joined_figures(each) for path, each in gathered.items()})
    for found in RULES["outliers"].of_data_set(survey):
        if isinstance(found, Fault):
            owners[found.source].note([found])


class _Check:
    """What has been found in one data set."""

    def __init__(self, name: str, data_set: DataSet, options: Options) -> None:
        self.name, self.data_set, self.options = name, data_set, options
        self.metadata = data_set.metadata if isinstance(data_set.metadata, Metadata) else None
        self.report = Report(unchecked=dict(data_set.unchecked), strict=options.strict)
        self.gathered: Gathered = defaultdict(list)
        self._counterparts: list[Counterpart] = []
        self.note(data_set.faults)

    def note(self, findings: Iterable[Finding]) -> None:
        self.add(report_of(findings, self.options.max_listed), {})

    def add(self, report: Report, gathered: Gathered) -> None:
        merge(self.report, report, self.options.max_listed)
        for path, figures in gathered.items():
            self.gathered[path] += figures

    def jobs(
        self, given: Plan | None, rename: Mapping[str, str], is_alone: bool
    ) -> Iterator[tuple[Task[Outcome], Part]]:
        data_set, options, metadata = self.data_set, self.options, self.metadata
        if (plan := data_set.declared if given is None else given) is None:
            if data_set.parts:
                raise ValueError(
                    f"{self.name} declares no spec, so one must be given; `infer` makes one"
                )
            return
        plan = as_stored(plan, data_set.conventions)
        declared = {}
        if data_set.declared is not None:
            declared = dict(zip(data_set.declared.paths, data_set.declared.kinds, strict=True))
        paths = locate_leaves(plan.paths, list(declared), rename)
        own = [None if path is None else declared[path] for path in paths]
        self._counterparts = [
            Counterpart(path, wanted, kind)
            for path, wanted, kind in zip(plan.paths, plan.kinds, own, strict=True)
            if kind is not None
        ]
        checker = _Checker(
            plan_of(build(plan, list(map(_with_names_of, plan.specs, own)))),
            data_set.conventions,
            options,
            rename,
            frozenset(at for at, kind in enumerate(own) if kind is not None),
            has_fellows=len(data_set.parts) > 1 or not is_alone,
            timing=metadata.timing if metadata else None,
            features=declared if metadata else {},
        )
        yield from ((checker, part) for part in data_set.parts)
        for video in metadata.chosen_videos() if metadata and "videos" in options.rules else ():
            yield from _video_jobs(video, options)

    def survey(self) -> None:
        figures = {path: joined_figures(each) for path, each in self.gathered.items()}
        metadata, counts = self.metadata, self.data_set.counts
        survey = Survey(Source(self.name), figures, metadata, self._counterparts, counts)
        for name, rule in RULES.items():
            if name in self.options.rules:
                unreadable: list[Fault] = []
                with recording(unreadable, survey.source):
                    self.note(rule.of_data_set(survey))
                self.note(unreadable)
            elif name in self.options.skip:
                self.note([Unchecked((name,), "the rule is skipped")])
            elif metadata:
                self.note(
                    [Unchecked((name,), "the rule reads values, and only shapes are checked")]
                )


def _with_names_of(spec: BaseSpec, declared: LeafKind | None) -> BaseSpec:
    """So that a fault names the element even where the user's spec does not."""
    kind = spec._kind
    if declared is None or not declared.element_names or kind.element_names or not kind.is_plain:
        return spec
    fits = kind.shape[-1:] == declared.shape[-1:]
    return with_fields(spec, element_names=declared.element_names) if fits else spec


def _video_jobs(video: Video, options: Options) -> Iterator[tuple[Task[Outcome], Part]]:
    """Short ones, so that workers share a long file and Ctrl-C need not wait for it."""
    frame_values = math.prod(dim for dim in video.shape if isinstance(dim, int))
    at_a_time = max(_FRAME_VALUES_IN_A_JOB // max(frame_values, 1), 1)
    source, nbytes = Source(video.place.shown), video.place.size()
    for start in range(0, len(video.clips), at_a_time):
        clips = video.clips[start : start + at_a_time]
        share = nbytes * len(clips) // len(video.clips)
        # For all the frames, the decoder has threads of its own.
        part = Part(source, share, functools.partial(iter, ()), options.frames == "few")
        yield functools.partial(_check_video, video._replace(clips=clips), options), part


def _check_video(video: Video, options: Options, _: object) -> Outcome:
    footage = Footage(video, options.frames == "all")
    with footage.opened():
        findings = (found for name in options.rules for found in RULES[name].of_video(footage))
        return report_of(findings, options.max_listed), {}


@dataclasses.dataclass(frozen=True)
class _Checker:
    """The task for a part of a data set."""

    plan: Plan
    conventions: Conventions
    options: Options
    rename: Mapping[str, str]
    declared: Collection[int]  # the positions of the leaves that the data set declares too
    has_fellows: bool  # whether there are other parts, to compare its episodes with
    # Of LeRobot, which loads all of its features, whatever the spec leaves out.
    timing: Timing | None
    features: Mapping[Path, LeafKind]

    def __call__(self, episodes: Iterator[Episode | Fault]) -> Outcome:
        report = Report()
        gathered: Gathered = defaultdict(list)
        for item in episodes:
            findings = self._check(item, gathered) if isinstance(item, Episode) else [item]
            merge(report, report_of(findings, self.options.max_listed), self.options.max_listed)
            report.episodes += item.episode_count() if isinstance(item, Episode) else 0
        return report, {path: [joined_figures(each)] for path, each in gathered.items()}

    def _check(self, episode: Episode, gathered: Gathered) -> list[Finding]:
        plan, rules = self.plan, self.options.rules
        paths, missing, extra, undeclared = match_leaves(
            plan, episode, self.conventions, self.rename
        )
        of_keys = missing + ([] if self.options.allow_extra_keys else extra)
        findings: list[Finding] = [Fault.at(episode.source, *fault) for fault in of_keys]
        findings += map(Unchecked._make, undeclared.items())
        described = {path: (path, kind) for path, kind in self.features.items()}
        for at, path, kind in zip(paths, plan.paths, plan.kinds, strict=True):
            if at is not None:
                described[at] = path, kind
        leaves = {
            at: Leaf(path, kind, self._watched(episode, at, kind, rules))
            for at, (path, kind) in described.items()
            if at in episode.leaves
        }
        unreadable: list[Fault] = []
        matched = [None if at is None else leaves[at].stored for at in paths]
        findings += self._validate(episode, paths, matched, unreadable)
        sources = [episode.source_of(span) for span in range(len(episode.starts()))]
        for at, (path, kind, stored) in leaves.items():
            if isinstance(stored, WatchedImages | WatchedNumbers) and at not in paths:
                with recording(unreadable, episode.source, path):
                    stored.read_through()
            if isinstance(stored, WatchedNumbers) and stored.is_read:
                is_finite = at in paths and self._must_be_finite(paths.index(at), rules)
                gathered[at].append(stored.figures(path, kind.element_names, sources, is_finite))
        findings += _undecoded(episode, leaves, rules)
        visit = Visit(
            episode,
            list(leaves.values()),
            self.conventions,
            self.timing,
            all_frames=self.options.frames == "all",
            has_fellows=self._has_fellows(episode),
        )
        for name in rules:
            with recording(unreadable, episode.source):
                findings += RULES[name].of_episode(visit)
        return findings + unreadable[:1]

    def _validate(
        self,
        episode: Episode,
        paths: Sequence[Path | None],
        leaves: Sequence[Stored | None],
        unreadable: list[Fault],
    ) -> list[Fault]:
        plan, options, conventions = self.plan, self.options, self.conventions
        tops = [joined((path or ())[:1]) for path in paths]
        more = [
            int(top in conventions.one_row_more)
            or int(top in conventions.undeclared and row_count(leaf) != episode.steps)
            for top, leaf in zip(tops, leaves, strict=True)
            if conventions.one_row_more
        ]
        required = (
            None if options.outer_dims is None else validate.parse_required_dims(options.outer_dims)
        )
        faults: list[Fault] = []
        with recording(unreadable, episode.source, (), Unreadable):
            faults += shape_faults(plan, episode, leaves, required, more)
        misshapen = {fault.path for fault in faults if fault.kind == "shape"}
        for position, (path, leaf) in enumerate(zip(plan.paths, leaves, strict=True)):
            lenient = options.lenient_dtypes or tops[position] in conventions.any_number_type
            finite = self._must_be_finite(position, options.rules)
            own = validate.Options(options.shapes_only, lenient, finite=finite)
            with recording(unreadable, episode.source, path, Unreadable):
                found = leaf_faults(plan, position, episode, leaf, own, path not in misshapen)
                faults += found if options.finite else map(_with_advice, found)
        order = {path: position for position, path in enumerate(plan.paths)}
        return sorted(faults, key=lambda fault: order.get(fault.path, -1))

    def _must_be_finite(self, position: int, rules: Sequence[str]) -> bool:
        return self.options.finite or ("finite" in rules and position in self.declared)

    def _has_fellows(self, episode: Episode) -> bool:
        return self.has_fellows or bool(episode.spans) or episode.source.episode is not None

    def _watched(self, episode: Episode, at: Path, kind: LeafKind, rules: Sequence[str]) -> Stored:
        """The leaf, behind whatever keeps what the rules need of its values."""
        leaf = episode.leaves[at]
        if not isinstance(leaf, LazyArray) or not leaf.shape:
            return leaf
        is_numeric = leaf.dtype.kind in "biuf" or leaf.dtype.name == "bfloat16"
        has_rows = len(leaf.shape) > len(kind.shape) or (
            bool(kind.shape) and not isinstance(kind.shape[0], int)
        )
        if not (is_numeric and has_rows) or 0 in leaf.shape:
            return leaf
        if channel_axis(leaf.shape[1:], leaf.dtype) is not None:
            return WatchedImages(leaf, episode.starts()) if "images" in rules else leaf
        if self.timing is None:
            is_wanted = (
                "outliers" in rules and self._has_fellows(episode) and leaf.dtype.kind != "b"
            )
        elif at[0] in BOOKKEEPING:
            is_wanted = "indices" in rules and at == ("index",)
        else:
            is_wanted = "outliers" in rules or "stats" in rules
        return WatchedNumbers(leaf, episode.starts(), bool(self.timing)) if is_wanted else leaf


def _with_advice(fault: Fault) -> Fault:
    if fault.kind != "infinite":
        return fault
    return fault._replace(detail=f"{fault.detail}; make it finite, or remove the episode")


def _undecoded(
    episode: Episode, leaves: Mapping[Path, Leaf], rules: Sequence[str]
) -> Iterator[Unchecked]:
    """What no rule is going to look at."""
    for at, reason in episode.unread().items():
        stored = episode.leaves[at]
        assert isinstance(stored, Encoded)
        is_decoded = stored.frames is not None or (reason == "video" and "videos" in rules)
        if not (is_decoded and at in leaves and "images" in rules):
            yield Unchecked(at, reason)
        elif _bounds_pixels(leaves[at].kind):
            yield Unchecked(at, "the spec's bounds, since only some frames are decoded")


def _bounds_pixels(kind: LeafKind) -> bool:
    """Whether its bounds rule out pixels that a decoder can give, from 0 to 255 or to 1.0."""
    if not (kind.is_plain and kind.has_bounds):
        return False
    low, high = kind.bounds
    return bool((low > 0).any() or (high < (1 if "float" in kind.dtype else 255)).any())
