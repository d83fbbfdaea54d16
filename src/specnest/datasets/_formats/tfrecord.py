"""TFRecord files, and the `tf.train.Example` in each record, without TensorFlow."""

import os
import struct
from collections.abc import Container, Iterator
from typing import IO

import numpy as np

from specnest._base.bounds import Array
from specnest._base.versions import require
from specnest._io.place import Refusal

# A record is its length, that length's checksum, the data, and the data's checksum.
_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")
FEWEST_RECORD_BYTES = _HEADER.size + _FOOTER.size
_MOST_RECORD_BYTES = 2**31  # which is also the limit of protocol buffers

# The wire types of protocol buffers, and the fields of a `tf.train.Feature`.
_VARINT, _DELIMITED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}
_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3
_VARINT_BLOCK = 2**20

Values = Array | list[memoryview]


class DamagedRecord(Refusal):
    """Its length is sound, so the records after it can still be found."""


def read_records(file: IO[bytes], wanted: Container[int]) -> Iterator[bytes | DamagedRecord | None]:
    """The data of each record, or `None` for one that is not wanted."""
    number, size = 0, file.seek(0, os.SEEK_END)
    file.seek(0)
    while header := file.read(_HEADER.size):
        if len(header) < _HEADER.size:
            raise Refusal("the file is cut short")
        length, checksum = _HEADER.unpack(header)
        if checksum != _checksum(header[:8]):
            raise Refusal("the record's length fails its checksum, so the rest of the file is lost")
        if length > _MOST_RECORD_BYTES:
            raise Refusal(f"the record declares {length:,} bytes, and the limit is 2 GiB")
        if (end := file.tell() + length + _FOOTER.size) > size:
            raise Refusal("the file is cut short")
        if number in wanted:
            data, (checksum,) = file.read(length), _FOOTER.unpack(file.read(_FOOTER.size))
            is_sound = checksum == _checksum(data)
            yield data if is_sound else DamagedRecord("the record fails its checksum")
        else:
            file.seek(end)
            yield None
        number += 1


def _checksum(data: bytes) -> int:
    crc: int = require("google_crc32c", "rlds").value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF  # TFRecord masks its CRC-32C


def parse_example(record: bytes) -> dict[str, memoryview]:
    """Each feature by its name, for `parse_feature`."""
    features = {}
    for message in _fields_numbered(1, memoryview(record)):
        for entry in _fields_numbered(1, message):
            fields = dict(_fields(entry))
            features[str(fields.get(1, b""), "utf-8")] = fields.get(2, memoryview(b""))
    return features


def parse_feature(feature: memoryview) -> Values:
    """Its int64 or float32 numbers, or its strings of bytes."""
    for kind, message in _fields(feature):
        items = _fields_numbered(1, message)
        if kind == _BYTES_LIST:
            return items
        # Numbers come packed in one item or each in its own, and are the same bytes either way.
        data = items[0] if len(items) == 1 else b"".join(items)
        if kind == _FLOAT_LIST:
            return np.frombuffer(data, "<f4").astype(np.float32)
        if kind == _INT64_LIST:
            return _varints(np.frombuffer(data, np.uint8))
    return []


def _fields_numbered(wanted: int, message: memoryview) -> list[memoryview]:
    return [content for number, content in _fields(message) if number == wanted]


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The number and the bytes of each field of a protocol buffer."""
    end = 0
    while end < len(message):
        tag, start = _varint(message, end)
        number, wire_type = divmod(tag, 8)
        if wire_type == _DELIMITED:
            length, start = _varint(message, start)
            end = start + length
        elif wire_type == _VARINT:
            _, end = _varint(message, start)
        else:
            end = start + _FIXED_BYTES.get(wire_type, len(message) + 1)
        if end > len(message):
            raise Refusal("the record is no tf.train.Example")
        yield number, message[start:end]


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    """A number of seven bits a byte, of which all but the last have the eighth set; and its end."""
    value = 0
    for place, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise Refusal("the record is no tf.train.Example")


def _varints(data: Array) -> Array:
    """A block at a time, as the indices take eight times the room of the bytes."""
    values, done = np.empty(np.count_nonzero(data < 0x80), np.uint64), 0
    while len(data):
        ends = np.flatnonzero(data[:_VARINT_BLOCK] < 0x80)
        lengths = np.diff(ends, prepend=-1)
        if not len(ends) or lengths.max() > 10:
            raise Refusal("the record is no tf.train.Example")
        block = values[done : done + len(ends)]
        block[:] = data[ends]  # the last byte has the highest bits
        for back in range(1, lengths.max()):
            longer = np.flatnonzero(lengths > back)
            block[longer] = block[longer] << np.uint64(7) | data[ends[longer] - back] & 0x7F
        data, done = data[ends[-1] + 1 :], done + len(ends)
    return values.view(np.int64)
