"""What the rules keep of an array while the validator reads it, so that it is read only once."""

import abc
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from specnest._arrays.lazy import Hole, LazyArray, Piece
from specnest._arrays.lazy.base import split_rows
from specnest._arrays.lazy.pieces import Lists
from specnest._base.bounds import Array
from specnest._base.errors import Path
from specnest.datasets._report import Source

# A wider leaf has figures for all of its elements together, since they are kept for each episode.
MOST_ELEMENTS = 512
# So many frames of an episode are looked at before it is called blank or frozen.
FRAMES_TO_BE_SURE = 32

_NOISE = 4  # of 255 levels, which JPEG or a covered lens leaves in a flat image
_CODEC_NOISE = 8  # by which a video's frames of one still picture differ
_DARK = 16  # the brightest that a sensor's noise makes a black image
_BLACK = np.zeros((1, 1, 3), np.uint8)
_NO_FRAME = np.zeros(0)
_GLANCE = 7  # the stride of a first look at a frame, which settles nearly all


@dataclasses.dataclass
class Figures:
    """Of one leaf, with a row for each episode and a column for each element. NaN is unknown."""

    path: Path  # in the spec
    shape: tuple[int, ...]  # of one row of the leaf
    element_names: Sequence[str] | None
    is_float: bool
    sources: list[Source]
    rows: Array
    low: Array
    high: Array
    sums: Array  # of the values and of their squares, along axis 1, which is empty if not wanted

    @property
    def is_pooled(self) -> bool:
        return math.prod(self.shape) > MOST_ELEMENTS

    def of_last_dim(self) -> "Figures":
        return dataclasses.replace(self, shape=self.shape[-1:])


def joined_figures(each: Sequence[Figures]) -> Figures:
    """One table. Episodes with a row of another size than most have no place in it."""
    if len(each) == 1:
        return each[0]
    widths = [figures.low.shape[1] for figures in each]
    usual = np.bincount(widths, [len(figures.sources) for figures in each]).argmax()
    kept = [figures for figures, width in zip(each, widths, strict=True) if width == usual]
    return dataclasses.replace(
        kept[0],
        sources=[source for figures in kept for source in figures.sources],
        rows=np.concatenate([figures.rows for figures in kept]),
        low=np.concatenate([figures.low for figures in kept]),
        high=np.concatenate([figures.high for figures in kept]),
        sums=np.concatenate([figures.sums for figures in kept]),
    )


class Look:
    """Whether the frames of one episode show anything, and whether they change."""

    def __init__(self, is_lossy: bool = False) -> None:
        self.seen = self.blank = 0
        self.alike = 0  # the most frames in a row that are like the first of them
        self._run, self._first = 0, _NO_FRAME
        self._noise = _CODEC_NOISE * is_lossy
        self._least_side = 0 if is_lossy else 32

    def see(self, frame: Array) -> None:
        """`frame` has its height and width first."""
        is_colour = frame.dtype == np.uint8 and frame.shape[2:] == (3,)
        self.seen += 1
        # A small picture of small numbers may be a grid of symbols.
        is_dark = (
            is_colour and min(frame.shape[:2]) >= self._least_side and _within(frame, _BLACK, _DARK)
        )
        self.blank += is_dark or _within(frame, frame[:1, :1], _NOISE * is_colour)
        if self._first.shape != frame.shape or not _within(frame, self._first, self._noise):
            self._run, self._first = 0, frame
        self._run += 1
        self.alike = max(self.alike, self._run)

    def finish(self) -> None:
        self._first = _NO_FRAME

    @property
    def is_in_doubt(self) -> bool:
        return self.blank > 0 or self.alike > 1


def _within(a: Array, b: Array, tolerance: int) -> bool:
    for step in (_GLANCE, 1):
        x, y = a[::step, ::step], b[::step, ::step]
        if (np.maximum(x, y) - np.minimum(x, y) > tolerance if tolerance else x != y).any():
            return False
    return True


def spread(rows: int, count: int) -> list[int]:
    """Up to `count` of so many rows, evenly from the first to the last."""
    count = min(count, rows)
    return [step * (rows - 1) // max(count - 1, 1) for step in range(count)]


def channel_axis(shape: Sequence[int], dtype: np.dtype[np.generic]) -> int | None:
    """Where rows of this kind have their channels, if they are images. A grey one has them last."""
    if dtype.kind not in "uf":
        return None
    if len(shape) == 2:
        return 2 if dtype == np.uint8 and min(shape) >= 32 else None
    least = 8 if dtype == np.uint8 else 32
    if len(shape) == 3:
        for axis, sides in ((2, shape[:2]), (0, shape[1:])):
            if shape[axis] in (1, 3, 4) and min(sides) >= least:
                return axis
    return None


class _Watched(LazyArray):
    """An array that is read in whole rows, each run of which is shown to `_see` with its span."""

    def __init__(self, array: LazyArray, starts: Sequence[int]) -> None:
        self._array, self._starts = array, starts
        self.shape, self.dtype, self.may_be_ragged = array.shape, array.dtype, array.may_be_ragged
        self.lengths = [b - a for a, b in itertools.pairwise([*starts, array.shape[0]])]
        self._whole_dims = len(self.shape) - 1
        self.is_read = False

    def read(self, whole_dims: int) -> Iterator[Piece | Hole | Lists]:
        is_first = not self.is_read
        if is_first:
            self._begin()
        for piece in self._array.read(max(whole_dims, self._whole_dims)):
            if is_first and isinstance(piece, Piece):
                row, values = piece.start[0], piece.values
                if not self._whole_dims or values.shape[1:] == self.shape[1:]:
                    for span, low, high in split_rows(self._starts, row, row + len(values)):
                        self._see(span, low - self._starts[span], values[low - row : high - row])
            yield piece
        self.is_read = True

    def read_through(self) -> None:
        for _ in self.read(0):
            pass

    @abc.abstractmethod
    def _begin(self) -> None: ...

    @abc.abstractmethod
    def _see(self, span: int, row: int, values: Array) -> None: ...


class WatchedImages(_Watched):
    looks: list[Look]

    def _begin(self) -> None:
        self.looks = [Look() for _ in self._starts]

    def _see(self, span: int, row: int, values: Array) -> None:
        look, length = self.looks[span], self.lengths[span]
        channels_first = channel_axis(self.shape[1:], self.dtype) == 0
        for wanted in spread(length, FRAMES_TO_BE_SURE):
            if row <= wanted < row + len(values):
                frame = values[wanted - row]
                look.see(np.moveaxis(frame, 0, 2) if channels_first else frame)
        if row + len(values) == length:
            look.finish()


def _down(function: np.ufunc, table: Array) -> Array:
    """Reduce each column. NumPy is slow down many short rows, so they are first made long ones."""
    rows, width = table.shape
    fold = math.isqrt(rows)
    if width > 1 and fold > 8:
        whole = rows // fold * fold
        folded = function.reduce(table[:whole].reshape(-1, fold * width)).reshape(fold, width)
        table = np.concatenate([folded, table[whole:]])
    return function.reduce(table)


class WatchedNumbers(_Watched):
    def __init__(self, array: LazyArray, starts: Sequence[int], with_sums: bool) -> None:
        super().__init__(array, starts)
        self._size, self._with_sums = math.prod(self.shape[1:]), with_sums
        if self._size > MOST_ELEMENTS:
            self._whole_dims = 0

    def _begin(self) -> None:
        shape = len(self._starts), self._size if self._size <= MOST_ELEMENTS else 1
        dtype = "float32" if self.dtype.name in ("float32", "float16", "bfloat16") else "float64"
        self._low, self._high = np.full(shape, np.inf, dtype), np.full(shape, -np.inf, dtype)
        self._sums = np.zeros((shape[0], 2 * self._with_sums, shape[1]))
        self._counted = np.zeros(shape[0], np.int64)

    def _see(self, span: int, row: int, values: Array) -> None:
        if not values.size:
            return
        table = values.reshape(-1, self._low.shape[1])
        self._counted[span] += values.size
        with np.errstate(all="ignore"):
            self._low[span] = np.minimum(self._low[span], _down(np.minimum, table))
            self._high[span] = np.maximum(self._high[span], _down(np.maximum, table))
            if self._with_sums:
                wide = table.astype(np.float64)
                self._sums[span] += _down(np.add, wide), _down(np.add, wide * wide)

    def figures(
        self, path: Path, names: Sequence[str] | None, sources: list[Source], finite: bool
    ) -> Figures:
        """`finite` says that an infinity is a fault, and so needs no second telling."""
        rows = np.array(self.lengths)
        unknown = ((self._counted != rows * self._size) | (rows == 0))[:, None]
        if finite:
            unknown = unknown | ~np.isfinite(self._low) | ~np.isfinite(self._high)
        low, high = (np.where(unknown, np.nan, end) for end in (self._low, self._high))
        is_float = self.dtype.kind not in "biu"
        return Figures(path, self.shape[1:], names, is_float, sources, rows, low, high, self._sums)
