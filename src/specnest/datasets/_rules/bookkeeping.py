"""The rules `time`, `indices`, `totals` and `names`: columns and metadata that must agree."""

import math
from collections.abc import Iterator

import numpy as np

from specnest._arrays.lazy import Piece
from specnest._arrays.lazy.base import split_rows
from specnest._base.bounds import Array
from specnest._base.errors import brief
from specnest.datasets._formats.lerobot_metadata import BOOKKEEPING, TOLERANCE, Metadata
from specnest.datasets._protocol import Episode
from specnest.datasets._report import DataWarning, Fault, Finding, Source, Unchecked
from specnest.datasets._rules.base import Survey, Visit, numbers_in


def _by_episode(episode: Episode, key: str) -> Iterator[tuple[Source, Array]]:
    """A column of single numbers, an episode at a time. One with a null is a fault already."""
    if (column := numbers_in(episode, key)) is None:
        return
    starts = episode.starts()
    stops, held = [*starts[1:], column.shape[0]], list[Array]()
    for piece in column.fitting(len(column.shape) - 1, column.shape[1:]):
        if isinstance(piece, Piece) and piece.values.size == len(piece.values):
            row, values = piece.start[0], piece.values.reshape(-1)
            for span, low, high in split_rows(starts, row, row + len(values)):
                held = [*(held if low > starts[span] else []), values[low - row : high - row]]
                if high == stops[span] and sum(map(len, held)) == high - starts[span]:
                    yield episode.source_of(span), np.concatenate(held)


def _at_first(
    source: Source, key: str, kind: str, wrong: Array, got: Array, expected: object, detail: str
) -> Fault:
    row, count = int(wrong.argmax()), int(wrong.sum())
    what, _, advice = detail.partition("; ")
    detail = f"{what} ({count:,} of {len(wrong):,} rows); {advice}"
    return Fault.at(source, (key,), kind, detail, got[row].item(), expected, (row,), count)


def check_time(visit: Visit) -> Iterator[Finding]:
    if visit.timing is None or (fps := visit.timing.fps) is None:
        return
    for source, stored in _by_episode(visit.episode, "timestamp"):
        with np.errstate(all="ignore"):
            times = stored.astype(np.float64)
            # After 17 minutes, float32 itself is coarser than the tolerance.
            slack = TOLERANCE + (np.spacing(abs(stored)) if stored.dtype.kind == "f" else 0)
            due = np.concatenate([[0], times[:-1] + 1 / fps])
            wrong = ~(abs(times - due) <= slack)
            # Steps that are each close enough can still add up to miss the frames of a video.
            drifts = not wrong.any() and visit.timing.has_videos
            if drifts:
                due = np.arange(len(times)) / fps
                wrong = ~(abs(times - due) <= slack)
        if wrong.any():
            row = int(wrong.argmax())
            what = "drift from the video's frames" if drifts else _slip(times, wrong, fps)
            detail = (
                f"is {times[row]:.6g} s, where {due[row]:.6g} s is expected at {fps:g} fps: "
                f"the timestamps {what}; set them to frame_index / fps if no frame was lost, "
                "and else split or remove the episode"
            )
            yield _at_first(source, "timestamp", "time", wrong, times, float(due[row]), detail)


def note_lack_of_time(survey: Survey) -> Iterator[Finding]:
    if survey.metadata is not None and "timestamp" not in survey.metadata.features:
        yield Unchecked(("time",), "info.json lacks timestamp, which LeRobot needs")


def _slip(times: Array, wrong: Array, fps: float) -> str:
    row = int(wrong.argmax())
    if not np.isfinite(times[row]):
        return "are not all numbers"
    if wrong[1:].mean() > 0.5 if len(times) > 2 else False:
        step = float(np.median(np.diff(times)))
        # Timestamps that are rounded, or come from a clock, still keep up with the frames.
        keeps_up = abs(times[-1] - times[0] - (len(times) - 1) / fps) < 0.1 / fps
        if step > 0 and abs(step - 1 / fps) > TOLERANCE and not keeps_up:
            return f"run at another rate, {1 / step:.4g} fps"
        return "are uneven" if step > 0 else "do not advance"
    if row == 0:
        return "do not start at 0"
    step = times[row] - times[row - 1]
    return "restart or go back" if step < 0 else "repeat" if step == 0 else "jump"


def check_counters(visit: Visit) -> Iterator[Finding]:
    if visit.timing is None:
        return
    for key in ("frame_index", "index"):
        for source, numbers in _by_episode(visit.episode, key):
            # Where `index` starts is told by the episodes before it.
            due = np.concatenate([numbers[:1] * (key == "index"), numbers[:-1] + 1])
            if (wrong := numbers != due).any():
                row = int(wrong.argmax())
                slip = "repeated or out of order" if numbers[row] < due[row] else "skipped"
                detail = (
                    f"is {numbers[row]}, where {due[row]} is expected: a number is {slip}; "
                    "see whether rows were lost or doubled, and number them again"
                )
                yield _at_first(source, key, "indices", wrong, numbers, due[row].item(), detail)
    for source, numbers in _by_episode(visit.episode, "episode_index"):
        if isinstance(source.episode, int) and (wrong := numbers != source.episode).any():
            detail = (
                f"is {numbers[wrong][0]}, but the metadata has this row in episode "
                f"{source.episode}; correct the column"
            )
            yield _at_first(
                source, "episode_index", "indices", wrong, numbers, source.episode, detail
            )
    if (tasks := visit.timing.tasks) is not None:
        for source, numbers in _by_episode(visit.episode, "task_index"):
            if unknown := [task for task in set(numbers.tolist()) if task not in tasks]:
                wrong = np.isin(numbers, unknown) | (numbers != numbers)
                detail = (
                    f"is {numbers[wrong][0]}, which names none of the {len(tasks):,} tasks; "
                    "add the task to the tasks in meta, or correct the column"
                )
                yield _at_first(source, "task_index", "indices", wrong, numbers, None, detail)


def check_episode_order(survey: Survey) -> Iterator[Finding]:
    """LeRobot finds an episode, and a row, by its position."""
    if (metadata := survey.metadata) is None:
        return
    if lacking := [key for key in BOOKKEEPING[1:] if key not in metadata.features]:
        yield Unchecked(("indices",), f"info.json lacks {', '.join(lacking)}, which LeRobot needs")
    yield from metadata.task_faults
    yield from _listing_faults(metadata)
    if (figures := survey.figures.get(("index",))) is None:
        return
    listed = {episode.number: episode.rows for episode in metadata.episodes}
    before: tuple[int | None, list[float]] = -1, [0]
    columns = figures.sources, figures.rows.tolist(), figures.low[:, 0].tolist()
    for source, rows, first, last in zip(*columns, figures.high[:, 0].tolist(), strict=True):
        (previous, ends), number = before, source.episode
        if not isinstance(number, int) or math.isnan(first):
            before = None, []
            continue
        # The next episode may go on from where this one should end, or from where it does.
        before = number, [*(end + rows for end in ends[:1] if previous == number - 1), last + 1]
        stated, follows = listed.get(number), previous == number - 1
        if previous is not None and number < previous:
            detail = f"it is stored after episode {previous}; store the episodes in order"
            yield Fault.at(source, ("episode_index",), "indices", detail, number, previous + 1)
        elif stated is not None and first != stated.start and last + 1 != stated.stop:
            detail = (
                f"runs from {first:.0f} to {last:.0f}, but meta/episodes gives the episode rows "
                f"{stated.start} to {stated.stop - 1}; correct whichever is wrong"
            )
            yield Fault.at(source, ("index",), "indices", detail, int(first), stated.start)
        elif stated is None and follows and {first, last + 1 - rows}.isdisjoint(ends):
            detail = (
                f"starts at {first:.0f}, where {ends[0]:.0f} is expected after the rows "
                "before it; number the rows of all episodes in one sequence from 0"
            )
            yield Fault.at(source, ("index",), "indices", detail, int(first), int(ends[0]))


def _listing_faults(metadata: Metadata) -> Iterator[Fault]:
    for before, episode in zip([None, *metadata.episodes], metadata.episodes, strict=False):
        if episode.number not in metadata.chosen:
            continue
        source, rows = Source(episode.listed_in, episode.number), episode.rows
        due = before.number + 1 if before else 0
        first = before.rows.stop if before and before.rows is not None else 0
        if episode.number != due:
            detail = (
                f"is {episode.number}, where {due} is expected: an episode is "
                f"{'skipped' if episode.number > due else 'repeated or out of order'}; "
                "number the episodes from 0 without gaps"
            )
            yield Fault.at(source, ("episode_index",), "indices", detail, episode.number, due)
        elif rows is None and metadata.version >= (3,):
            detail = "it lacks dataset_from_index or dataset_to_index; write meta/episodes again"
            yield Fault.at(source, (), "indices", detail)
        elif rows is not None and (rows.start, rows.stop) != (first, first + episode.length):
            # One wrong end would be blamed on the next episode too.
            by_length = before.rows.start + before.length if before and before.rows else 0
            if (rows.start, rows.stop) == (by_length, by_length + episode.length):
                continue
            detail = (
                f"its rows (dataset_from_index, dataset_to_index) are {rows.start} to {rows.stop}, "
                f"but {first} to {first + episode.length} follow from the lengths; correct them"
            )
            yield Fault.at(source, (), "indices", detail)


def check_totals(survey: Survey) -> Iterator[Finding]:
    for file, key, stated, found in survey.counts:
        if stated != found:
            detail = (
                f"{file.name} says {brief(stated)}, but there are {found}; "
                "correct it, unless this is meant to be a part of a larger data set"
            )
            yield DataWarning.at(Source(file.shown), (key,), "totals", detail, found, stated)


def check_names(survey: Survey) -> Iterator[Finding]:
    source = survey.source
    if (metadata := survey.metadata) is not None:
        source = metadata.source
        for key, feature in metadata.features.items():
            if feature.misnamed and key not in metadata.excluded:
                detail = f"{feature.misnamed}; give each element one name of its own"
                yield Fault.at(source, (key,), "names", detail)
    for path, wanted, declared in survey.counterparts:
        if wanted.shape[-1:] == declared.shape[-1:] and wanted.contradicts(declared):
            changes = "; ".join(declared.name_changes(wanted))
            detail = (
                f"the data set's names or units are not the spec's (from the spec to the data: "
                f"{changes}); correct one of them, or convert the data with specnest.Adapter"
            )
            yield Fault.at(
                source, path, "names", detail, declared.element_names, wanted.element_names
            )
