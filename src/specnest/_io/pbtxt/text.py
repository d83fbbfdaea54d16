"""From a file's bytes to a message, through protobuf's own parser."""

import re
import textwrap
from collections.abc import Iterator

from specnest._io.pbtxt.messages import TOO_DEEP
from specnest._io.pbtxt.schema import Message, structured_value

MAX_BYTES = 16 * 2**20


def parse(data: bytes) -> Message:
    """A `StructuredValue`, or a `ValueError` that names the line."""
    try:
        from google.protobuf import text_format
    except ImportError as error:
        raise ImportError(
            "reading a .pbtxt file needs the package protobuf: pip install protobuf "
            "(it is the extra specnest[pbtxt])"
        ) from error
    if len(data) > MAX_BYTES:
        raise ValueError(f"the file is larger than the limit of {MAX_BYTES // 2**20} MiB")
    try:
        lines = re.split(r"\r\n?|\n", data.decode("utf-8-sig").rstrip())
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line}: not UTF-8 text") from None

    reached = 0  # not all of the parser's errors carry a line

    def counted() -> Iterator[str]:
        nonlocal reached
        for line in lines:
            reached += 1
            # The same byte in octal: the parser is quadratic in a run of backslashes.
            yield line.replace("\\\\", "\\134")

    try:
        message = text_format.ParseLines(counted(), structured_value()())
    except RecursionError:
        raise ValueError(f"line {reached}: {TOO_DEEP}") from None
    # An unknown escape is a warning, which a filter may turn into an error.
    except (text_format.ParseError, ValueError, DeprecationWarning) as error:
        line = getattr(error, "GetLine", lambda: None)() or reached
        raise ValueError(f"line {line}: not a complete spec file: {_cause(error)}") from None
    if message.WhichOneof("kind") is None:
        raise ValueError(f"line {reached}: the file ends without holding a spec")
    return message


def _cause(error: Exception) -> str:
    """The parser's words, without their position or a quoted line of any length."""
    text = re.sub(r"^\d+:\d+ : ", "", str(error))
    return textwrap.shorten(text if len(text) < 160 else f"{text[:60]}...{text[-90:]}", 160)
