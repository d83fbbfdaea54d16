"""Read one JSON value of an expected type, or say what is there instead."""

import json
import math
from typing import Any

from specnest._base.errors import brief
from specnest._io.json.text import Flaw
from specnest._nest.match import near_keys


def read_infinity(raw: Any, wanted: str) -> float:
    spelling = raw.lower().removesuffix("inity") if type(raw) is str else None
    if spelling not in ("inf", "+inf", "-inf"):
        raise unexpected(raw, wanted)
    return -math.inf if spelling == "-inf" else math.inf


def read_whole(raw: Any, wanted: str) -> int:
    # To JSON Schema, and to many writers of JSON, 3.0 is 3.
    return int(raw) if type(raw) is float and raw.is_integer() else expect(raw, int, wanted)


def read_name(raw: Any, field: str) -> str:
    if type(raw) is not str or not raw or not raw.isprintable():
        raise unexpected(raw, f'a name for "{field}"')
    return raw


def require_fields(
    raw: dict[str, Any], required: tuple[str, ...], optional: tuple[str, ...] = ()
) -> None:
    for field in raw:
        if field not in required and field not in optional:
            near = near_keys(field, [name for name in required + optional if name not in raw])
            hint = f"; did you mean {near[0]!r}?" if near else ""
            raise ValueError(f"unknown field {brief(field)}{hint}")
    for field in required:
        if field not in raw:
            raise ValueError(f"the field {field!r} is missing")


def expect(raw: Any, kind: type, wanted: str) -> Any:
    if type(raw) is not kind:
        raise unexpected(raw, wanted)
    return raw


def unexpected(raw: Any, wanted: str) -> ValueError:
    if type(raw) is Flaw:
        return ValueError(raw.reason)
    if isinstance(raw, list | dict):
        got = "an array" if isinstance(raw, list) else "an object"
    else:
        got = json.dumps(raw)[:60]
    return ValueError(f"expected {wanted}, got {got}")
