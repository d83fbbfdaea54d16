"""One video file, through PyAV."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from specnest._base.bounds import Array
from specnest._base.versions import require
from specnest.datasets._formats.lerobot_metadata import Clip, Video
from specnest.datasets._report import Source

MOST_PIXELS = 2**26  # in one frame, which is 8192 by 8192

_OPTIONS = {
    # Others, such as playlists, make FFmpeg open whatever the file names.
    "format_whitelist": "mov,matroska,avi",
    "protocol_whitelist": "none",
    "max_pixels": str(MOST_PIXELS),
}
_WORTH_A_SEEK = 2  # frames
_SHRINK = 4


class Frame(NamedTuple):
    row: int
    size: tuple[int, int]
    picture: Array  # made smaller, which evens out the codec's noise


class Footage:
    """A video that the metadata lists. If it cannot be opened, `error` says why."""

    def __init__(self, video: Video, all_frames: bool) -> None:
        self.video, self.all_frames = video, all_frames
        self.error: Exception | None = None
        self.stream: Any = None
        # The episodes that have a fault, so that one rule does not repeat another.
        self.spoilt: set[int] = set()
        self._container: Any = None
        self._to_rgb: Any = None

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            try:
                self._open(stack)
            except Exception as error:  # FFmpeg has errors of many classes
                self.error = error
            yield

    def _open(self, stack: contextlib.ExitStack) -> None:
        file = stack.enter_context(self.video.place.open())
        av = require("av", "videos")
        self._container = stack.enter_context(av.open(file, "r", options=_OPTIONS))
        streams = self._container.streams.video
        if not streams or streams[0].codec_context is None:
            raise ValueError("it has no video stream that can be decoded")
        self.stream = streams[0]
        self.stream.codec_context.options = {"max_pixels": str(MOST_PIXELS)}
        if not self.all_frames:  # with threads, a decoder reads ahead of the one frame that we want
            self.stream.codec_context.thread_count = 1
        # PyAV 17 would start threads for each file, which takes longer than the work.
        threads = {"threads": 1} if int(av.__version__.partition(".")[0]) >= 17 else {}
        reformat = av.video.reformatter.VideoReformatter().reformat
        self._to_rgb = functools.partial(reformat, format="rgb24", interpolation="AREA", **threads)

    def source_of(self, clip: Clip) -> Source:
        return Source(self.video.place.shown, clip.episode)

    def _row_at(self, clip: Clip, ticks: int) -> float:
        return (ticks * float(self.stream.time_base) - clip.start) * self.video.fps

    def _seek(self, clip: Clip, row: int) -> None:
        """To the key frame at or before this row."""
        seconds = clip.start + (row + 0.5) / self.video.fps
        self._container.seek(int(seconds / self.stream.time_base), stream=self.stream)

    def rows_near(self, clip: Clip, row: int) -> list[float]:
        """The rows of the intact frames from the last key frame up to this row, undecoded."""
        self._seek(clip, row)
        rows = []
        for packet in self._container.demux(self.stream):
            if packet.is_corrupt or (packet.dts and self._row_at(clip, packet.dts) > row + 0.5):
                break
            if packet.pts is not None:
                rows.append(self._row_at(clip, packet.pts))
        return rows

    def frames(self, clip: Clip, rows: Sequence[int], exactly: bool) -> Iterator[Frame]:
        """These rows, decoded. Unless `exactly`, a nearer key frame may stand in for one."""
        decoded: Iterator[Any] = iter(())
        at, are_adjacent = None, len(rows) == clip.rows
        for row in rows:
            if at is not None and at >= row:
                continue
            least = row if exactly else 0 if at is None else at + 1
            if at is None or (row - at > _WORTH_A_SEEK and not are_adjacent):
                self._seek(clip, row)
                decoded = self._container.decode(self.stream)
            for frame in decoded:
                if (at := round(self._row_at(clip, frame.pts))) >= least:
                    break
            else:
                raise ValueError(f"the video ends before frame {row:,}")
            if at > row:
                raise ValueError(f"the video has no frame {row:,}")
            size = frame.height, frame.width
            height, width = (max(side // _SHRINK, min(side, 8)) for side in size)
            yield Frame(at, size, self._to_rgb(frame, width, height).to_ndarray())
