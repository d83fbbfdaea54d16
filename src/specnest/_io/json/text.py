"""Strict JSON, within limits. `json.loads` does the parsing.

It would keep the last of two equal keys, round a large bound, and take NaN, all without a word. Its
hooks here keep each of those exact, or as a `Flaw`.
"""

import itertools
import json
import math
import re
from typing import Any, NamedTuple

MAX_BYTES = 64 * 2**20
# Room for the deepest nest: three brackets a level, then those of a bound or a key.
MAX_BRACKETS = 450

_LONGEST_INTEGER = 400  # digits; the largest float64 has 309
_STRING = re.compile(rb'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?')
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}\n"))
_STEPS = dict(zip(b"[{]}\n", (1, 1, -1, -1, 0), strict=True))

# What people type that JSON does not allow, as seen from where the parser stops.
_HINTS = (
    (r",\s*[\]}]", "JSON allows no comma after the last item"),
    (r"//|/\*|#", "JSON has no comments"),
    (r"['\u2018\u2019\u201c\u201d]", 'JSON needs straight double quotes (")'),
    (r"(?i)(true|false|none|null)\b", "JSON spells them true, false and null"),
    (r"(?i)[-+]?inf", 'write an infinity as "inf" or "-inf", with the quotes'),
    (r"`", "remove the Markdown fence (```)"),
    (r"\(", "JSON has square brackets only"),
    (r"[\u00a0\u200b\ufeff]", "there is an invisible character here that is no plain space"),
    (r"\x00", "the file is not UTF-8 text"),
    (r"\Z", "the file ends too early"),
)


class Flaw(NamedTuple):
    """Takes the place of a faulty value, until a reader comes by that can say where it is."""

    reason: str


def parse(data: bytes) -> Any:
    require_small(len(data))
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line}: the file is not UTF-8 text; save it as UTF-8") from None
    if not text.strip():
        raise ValueError("the file is empty")
    _require_shallow(data)
    try:
        return json.loads(
            text,
            object_pairs_hook=_object,
            parse_int=_integer,
            parse_float=_float,
            parse_constant=_constant,
        )
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise ValueError(f"{place}: not valid JSON: {_explain(error)}") from None


def require_small(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"the file is larger than the limit of {MAX_BYTES // 2**20} MiB")


def _require_shallow(data: bytes) -> None:
    """The parser recurses in C. Where a program has raised the recursion limit, it would crash."""
    marks = _STRING.sub(b"", data).translate(None, _NOT_BRACKETS)
    for position, depth in enumerate(itertools.accumulate(map(_STEPS.__getitem__, marks))):
        if depth > MAX_BRACKETS:
            line = marks.count(b"\n", 0, position) + 1
            raise ValueError(f"line {line}: brackets are more than {MAX_BRACKETS} levels deep")


def _explain(error: json.JSONDecodeError) -> str:
    before = error.doc[: error.pos].rstrip()[-1:]
    here = error.doc[error.pos : error.pos + 100]
    for pattern, hint in _HINTS:
        if re.match(pattern, here) or (before == "," and re.match(pattern, before + here)):
            return hint
    return error.msg[0].lower() + error.msg[1:].removesuffix(" at")


def _object(pairs: list[tuple[str, Any]]) -> Any:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        seen = set()
        for name, _ in pairs:
            if name in seen:
                return Flaw(f"duplicate field {name[:60]!r}")
            seen.add(name)
    return fields


def _integer(text: str) -> int | Flaw:
    return int(text) if len(text) <= _LONGEST_INTEGER else _too_large(text)


def _float(text: str) -> float | Flaw:
    number = float(text)
    if abs(number) >= 2**53 and (whole := re.fullmatch(r"(-?\d+)\.0+", text)):
        return _integer(whole[1])  # a float would round it
    return number if math.isfinite(number) else _too_large(text)


def _too_large(text: str) -> Flaw:
    return Flaw(f"the number {text[:20]}{'...' * (len(text) > 20)} is too large for any dtype")


def _constant(text: str) -> Flaw:
    hint = "" if text == "NaN" else f'; write "{text.removesuffix("inity").lower()}"'
    return Flaw(f"{text} is not valid JSON{hint}")
