"""The rule `images`: frames decode, have their size, and show something that changes."""

import io
import itertools
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from specnest._base.bounds import Array
from specnest._base.dims import Shape
from specnest._base.errors import Path
from specnest._base.versions import MissingPackage, require
from specnest.datasets._formats.images import header_of
from specnest.datasets._protocol import Encoded
from specnest.datasets._report import DataWarning, Fault, Finding, Source, Unchecked
from specnest.datasets._rules.base import Leaf, Visit
from specnest.datasets._rules.footage import MOST_PIXELS, Footage
from specnest.datasets._rules.watching import FRAMES_TO_BE_SURE, Look, WatchedImages, spread

_Frames = Iterator[tuple[int, bytes | None]]  # each after its row

_FEW = 3
_NEARLY_ALL = 0.85  # and not all, since a video's picture takes some frames to settle after a cut
# Not all that Pillow knows, since it hands some formats to other programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF")
_REPLACE = "replace the frames, or remove the episode"


def fitted_size(frame: Shape, wanted: Shape) -> Shape | None:
    """A frame's shape as a decoder would hand it over to fit `wanted`, if one can.

    Its channels may be first or last, or left out if there is one. A dim that is no integer fits
    any. `wanted` may have more dims in front, such as time.
    """
    forms = [frame]
    if len(frame) == 3:
        forms += [(frame[2], *frame[:2]), (*frame[1:], frame[0])]
        forms += [frame[:2]] * (frame[2] in (1, None))
    elif len(frame) == 2:
        forms = [(*frame, 1), (1, *frame), frame]
    for form in forms:
        if len(form) <= len(wanted):
            pairs = list(zip(form, wanted[len(wanted) - len(form) :], strict=True))
            if all(a == b for a, b in pairs if isinstance(a, int) and isinstance(b, int)):
                return tuple(b if isinstance(b, int) else a for a, b in pairs)
    return None


def size_fits(frame: Shape, wanted: Shape) -> bool:
    return fitted_size(frame, wanted) is not None


def reason_of(error: Exception) -> str:
    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(reason.split())[:200]


def check_episode(visit: Visit) -> Iterator[Finding]:
    for leaf in visit.leaves:
        if isinstance(leaf.stored, WatchedImages) and leaf.stored.is_read:
            for span, look in enumerate(leaf.stored.looks):
                yield from _doubts(visit.episode.source_of(span), leaf.path, look)
        elif isinstance(leaf.stored, Encoded) and leaf.stored.frames is not None:
            try:
                require("PIL.Image", "images")
            except MissingPackage as error:
                yield Unchecked(("images",), str(error))
                yield Unchecked(leaf.path, leaf.stored.reason)
            else:
                yield from _check_encoded(visit, leaf, leaf.stored)


def _doubts(source: Source, path: Path, look: Look) -> Iterator[Finding]:
    if look.blank and 2 * look.blank >= look.seen:
        detail = (
            f"{look.blank:,} of the {look.seen:,} frames that were looked at are blank (black, "
            "or of one colour); see if the camera was covered or off, and remove the episode if so"
        )
        yield DataWarning.at(source, path, "images", detail, None, None, None, look.blank)
    elif look.alike >= max(_FEW, _NEARLY_ALL * look.seen):
        share = f"{look.alike:,} of " * (look.alike < look.seen)
        detail = (
            f"{share}the {look.seen:,} frames that were looked at are all alike; "
            "see whether the camera was frozen, and remove the episode if so"
        )
        yield DataWarning.at(source, path, "images", detail, None, None, None, look.alike)


class _Reel:
    """What has been found in one episode's frames."""

    def __init__(self, source: Source, path: Path, rows: int) -> None:
        self.source, self.path, self.rows = source, path, rows
        self.look = Look()
        self.fault: Fault | None = None

    def fail(self, row: int, detail: str) -> None:
        first = Fault.at(self.source, self.path, "images", f"{detail}; {_REPLACE}", None, None)
        count = self.fault.count + 1 if self.fault else 1
        self.fault = (self.fault or first._replace(index=(row,)))._replace(count=count)

    @property
    def needs_a_closer_look(self) -> bool:
        return not self.fault and self.look.is_in_doubt and self.look.seen < self.rows

    def findings(self) -> Iterator[Finding]:
        yield from [self.fault] if self.fault else _doubts(self.source, self.path, self.look)


def _check_encoded(visit: Visit, leaf: Leaf, stored: Encoded) -> Iterator[Finding]:
    episode = visit.episode
    edges = itertools.pairwise([*episode.starts(), 1 if stored.rows is None else stored.rows])
    reels = {
        start: _Reel(episode.source_of(span), leaf.path, stop - start)
        for span, (start, stop) in enumerate(edges)
    }
    # A spec at odds with the stated size is a fault already. Else it may fix what that leaves open.
    shapes: list[Shape] = [stored.shape or ()]
    shapes += [leaf.kind.shape] * size_fits(stored.shape or (), leaf.kind.shape)
    if visit.conventions.converts_channels:
        shapes = [(*shape[-3:-1], None) for shape in shapes[:1]]
    for reel, frames in _frames_of(stored, reels, None):
        _look_through(reel, frames, shapes, reel.rows if visit.all_frames else _FEW)
    in_doubt = {start: reel for start, reel in reels.items() if reel.needs_a_closer_look}
    for reel, frames in _frames_of(stored, in_doubt, FRAMES_TO_BE_SURE):
        _look_through(reel, frames, shapes, FRAMES_TO_BE_SURE)
    for reel in reels.values():
        yield from reel.findings()


def _frames_of(
    stored: Encoded, reels: dict[int, _Reel], count: int | None
) -> Iterator[tuple[_Reel, _Frames]]:
    """All or so many frames of the episode that starts at each row, in one pass over the leaf."""
    if reels and stored.frames is not None:
        rows = {start: spread(reel.rows, count or reel.rows) for start, reel in reels.items()}
        frames = iter(stored.frames([start + row for start in reels for row in rows[start]]))
        for start, reel in reels.items():
            yield reel, zip(rows[start], frames, strict=False)


def _look_through(reel: _Reel, frames: _Frames, shapes: Sequence[Shape], count: int) -> None:
    """Decode so many, and any other whose first and last bytes are unlike a good frame's."""
    reel.look, chosen, good = Look(), set(spread(reel.rows, count)), set()
    for row, data in frames:
        outside = _outside(data or b"")
        try:
            if row in chosen:
                reel.look.see(_decoded(data, shapes))
            elif outside not in good:
                _decoded(data, shapes)
            good.add(outside)
        except _BadFrame as error:
            reel.fail(row, str(error))
    reel.look.finish()


def _outside(data: bytes) -> Hashable:
    """What whole frames of one size share: JPEG and PNG end in fixed bytes, before any padding."""
    header = header_of(data)
    return (header.shape, data.rstrip(b"\0")[-2:]) if header else data[:2]


class _BadFrame(ValueError):
    pass


def _decoded(data: bytes | None, shapes: Sequence[Shape]) -> Array:
    if not data:
        raise _BadFrame("the frame is missing: the row holds no image")
    pillow = require("PIL.Image", "images")
    try:
        image = pillow.open(io.BytesIO(data), formats=_FORMATS)
        size = image.height, image.width, None if image.mode == "P" else len(image.getbands())
        for shape in shapes:
            if len(shape) > 1 and not size_fits(size, shape):
                raise _BadFrame(f"the frame's size is {size}, but {tuple(shape)} is expected")
        if image.height * image.width > MOST_PIXELS:
            raise _BadFrame(f"the frame's size is {size}, over the limit of {MOST_PIXELS:,} pixels")
        return np.asarray(image)
    except _BadFrame:
        raise
    except pillow.UnidentifiedImageError:  # whose message has an address in memory
        raise _BadFrame("the frame does not decode: it is no image of a known format") from None
    except Exception as error:  # each of Pillow's decoders has its own errors
        raise _BadFrame(f"the frame does not decode: {reason_of(error)}") from None


def check_video(footage: Footage) -> Iterator[Finding]:
    video = footage.video
    if isinstance(footage.error, MissingPackage):
        yield Unchecked(("images",), str(footage.error))
        return
    for clip in video.clips:
        if clip.episode in footage.spoilt:
            continue
        reel = _Reel(footage.source_of(clip), video.path, clip.rows)
        first = clip.rows if footage.all_frames else _FEW
        for count in (first, FRAMES_TO_BE_SURE):
            rows, reel.look = spread(clip.rows, count), Look(is_lossy=True)
            try:
                for row, size, picture in footage.frames(clip, rows, exactly=count != _FEW):
                    if size_fits((*size, None), video.shape):
                        reel.look.see(picture)
                    else:
                        reel.fail(row, f"the frame's size is {size}, but {video.shape} is declared")
            except Exception as error:  # FFmpeg has errors of many classes
                row = rows[min(reel.look.seen, len(rows) - 1)] if rows else 0
                reel.fail(row, f"the frame does not decode: {reason_of(error)}")
            if not reel.needs_a_closer_look:
                break
        yield from reel.findings()
