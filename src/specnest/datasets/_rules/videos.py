"""The rule `videos`: what the headers of LeRobot's videos say, against what the metadata says."""

import math
from collections.abc import Iterator

from specnest._base.versions import MissingPackage
from specnest.datasets._formats.lerobot_metadata import TOLERANCE, Clip
from specnest.datasets._report import Fault, Finding, Unchecked
from specnest.datasets._rules.base import Survey
from specnest.datasets._rules.footage import Footage
from specnest.datasets._rules.images import reason_of, size_fits

_RATE_TOLERANCE = 5e-4  # relative, so that 29.97 is not 30
_RESTORE = "restore the file, or remove the episode"


def check_listing(survey: Survey) -> Iterator[Finding]:
    if survey.metadata is None:
        return
    yield from survey.metadata.video_faults
    for video in survey.metadata.chosen_videos():
        clips = sorted(video.clips, key=lambda clip: clip.start)
        for before, clip in zip([None, *clips], clips, strict=False):
            source = survey.source._replace(file=video.place.shown, episode=clip.episode)
            if clip.stop is not None and round((clip.stop - clip.start) * video.fps) < clip.rows:
                detail = (
                    f"its part of the video, {clip.start:.3f} to {clip.stop:.3f} s, is too short "
                    f"for its {clip.rows:,} frames; correct the timestamps in meta/episodes"
                )
                yield Fault.at(source, video.path, "videos", detail)
            elif before and round((clip.start - before.start) * video.fps) < before.rows:
                detail = (
                    f"its part of the video starts at {clip.start:.3f} s, inside that of episode "
                    f"{before.episode}; correct the timestamps in meta/episodes"
                )
                yield Fault.at(source, video.path, "videos", detail)


def check_file(footage: Footage) -> Iterator[Finding]:
    if isinstance(footage.error, MissingPackage):
        yield Unchecked(footage.video.path, "video")
        yield Unchecked(("videos",), f"only that the files are there was checked; {footage.error}")
        return
    of_the_file = _fault_of_file(footage)
    for clip in footage.video.clips:
        if detail := of_the_file or _fault_of_clip(footage, clip):
            footage.spoilt.add(clip.episode)
            yield Fault.at(footage.source_of(clip), footage.video.path, "videos", detail)


def _fault_of_file(footage: Footage) -> str | None:
    video, stream = footage.video, footage.stream
    if not video.place.exists():
        return f"the video is missing; {_RESTORE}"
    if footage.error is not None:
        return f"the video cannot be opened: {reason_of(footage.error)}; {_RESTORE}"
    height, width = stream.codec_context.height, stream.codec_context.width
    sides = video.details.get("video.height"), video.details.get("video.width")
    stated = tuple(side if isinstance(side, int) else None for side in sides)
    for shape in (video.shape, stated):
        if not size_fits((height, width, None), shape):
            return (
                f"the video's size is {height} x {width} (height x width), but info.json declares "
                f"{shape}; encode it at that size, or correct info.json"
            )
    # A file that was joined from many has a slightly odd average, and a short one an odd base.
    rates = [float(rate) for rate in (stream.average_rate, stream.base_rate) if rate]
    for fps in (video.fps, video.details.get("video.fps")):
        if not (rates and isinstance(fps, int | float)):
            continue
        if not any(math.isclose(x, fps, rel_tol=_RATE_TOLERANCE) for x in rates):
            return (
                f"the video's rate is {rates[0]:.6g} fps, but info.json declares {fps:g}; "
                "encode it at that rate, or correct info.json"
            )
    return None


def _fault_of_clip(footage: Footage, clip: Clip) -> str | None:
    """A file that is cut short may keep its header, so the episode's last frame is looked up."""
    if not clip.rows:
        return None
    last, fps = clip.rows - 1, footage.video.fps
    try:
        rows = footage.rows_near(clip, last)
    except Exception as error:  # FFmpeg has errors of many classes
        return f"the video is damaged or cut short: {reason_of(error)}; {_RESTORE}"
    whole = {round(row) for row in rows}
    if rows and last in whole and whole >= set(range(max(round(rows[0]), 0), last)):
        offset = min(abs(row - last) for row in rows) / fps
        if offset <= TOLERANCE + float(footage.stream.time_base) / 2:
            return None
        return (
            f"the video's frames are {offset:.4f} s off the episode's timestamps, and LeRobot "
            f"allows {TOLERANCE:g} s; correct from_timestamp, or encode the video again"
        )
    needed = clip.start + clip.rows / fps
    stated = float((footage.stream.duration or 0) * footage.stream.time_base)
    if stated and stated < needed - 0.5 / fps:
        return (
            f"the video is too short: it has {round(stated * fps):,} frames, but the episode's "
            f"{clip.rows:,} need it to have {round(needed * fps):,}; {_RESTORE}"
        )
    return (
        f"the video is cut short, or lacks some of the episode's {clip.rows:,} frames; {_RESTORE}"
    )
