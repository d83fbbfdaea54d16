"""Tell images that are stored as bytes from numbers. Only their headers are read here."""

import functools
import itertools
import math
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from specnest._arrays.lazy import LazyArray, base
from specnest._base.bounds import Array
from specnest._base.dims import Shape
from specnest.datasets._protocol import Encoded, Stored, recording
from specnest.datasets._report import Source

_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # by its colour type
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_FEWEST_BYTES = 64  # no JPEG or PNG file is shorter
_SAMPLED_FRAMES = 3  # so that a damaged first frame does not make pixels of the others


def recognised(leaf: Stored) -> Stored:
    """The images that the leaf holds, each as a string or a list of bytes; or else the leaf."""
    if isinstance(leaf, LazyArray) and _may_hold_files(leaf):
        with recording([], Source("")):  # what is damaged will be a fault when it is checked
            return _recognised(leaf)
    return leaf


def _may_hold_files(array: LazyArray) -> bool:
    if array.dtype != np.uint8:
        return (
            array.dtype.kind in "OSV" and not array.dtype.names and array.dtype.name != "bfloat16"
        )
    has_room = array.may_be_ragged or (array.shape or (0,))[-1] >= _FEWEST_BYTES
    return has_room and math.prod(array.shape[1:] or array.shape) <= base.LARGEST_PIECE_BYTES


def _recognised(array: LazyArray) -> LazyArray | Encoded:
    outer = array.shape[: len(array.shape) - (array.dtype == np.uint8)]
    if 0 in outer or len(outer) > 2:
        return array
    if outer:
        samples = array.take(range(min(outer[0], _SAMPLED_FRAMES)))
    else:  # it may be one image, whose header is then in the first piece
        samples = itertools.islice(array.pieces(), 1)
    for sample in samples:
        if sample is not None and len(outer) == 2:  # several cameras in one array
            sample = sample[0, ...] if len(sample) else None
        if header := header_of(_as_bytes(sample) or b""):
            if len(outer) == 2:
                return header._replace(shape=(outer[1], *(header.shape or ())), rows=outer[0])
            return as_images(array, header)
    return array


def as_images(array: LazyArray, frame: Encoded) -> Encoded:
    """`frame` says what one image is."""
    if len(array.shape) == int(array.dtype == np.uint8):
        return frame._replace(frames=functools.partial(_only_frame, array))
    return frame._replace(rows=array.shape[0], frames=functools.partial(_frames, array))


def _frames(array: LazyArray, rows: Sequence[int]) -> Iterator[bytes | None]:
    return map(_as_bytes, array.take(rows))


def _only_frame(array: LazyArray, rows: Sequence[int]) -> Iterator[bytes | None]:
    return map(_as_bytes, array.pieces(array.shape) if len(rows) else ())


def _as_bytes(row: Array | None) -> bytes | None:
    if row is None or row.dtype != object:
        return None if row is None else row.tobytes()
    return item if isinstance(item := row.item(), bytes) else None


def header_of(data: bytes) -> Encoded | None:
    """The format, shape and dtype of a JPEG or PNG image."""
    if data.startswith(_PNG) and len(data) >= 26:
        width, height, bits, colours = struct.unpack_from(">IIBB", data, 16)
        shape: Shape = (height, width, _PNG_CHANNELS.get(colours))
        return Encoded("PNG", shape, dtype="uint16" if bits == 16 else "uint8")
    # After its first two bytes, a JPEG file has segments: 0xFF, a marker, and a length.
    at = 2 if data.startswith(b"\xff\xd8") else len(data)
    while at + 10 <= len(data) and data[at] == 0xFF:
        marker, length, _, height, width, channels = struct.unpack_from(">BHBHHB", data, at + 1)
        if marker in _JPEG_FRAME_MARKERS:
            return Encoded("JPEG", (height, width, channels))
        at += 1 if marker == 0xFF else 2 + length
    return None
