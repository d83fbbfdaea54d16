"""A nest, to version 1 of the file format: one leaf a line, so that a change is one line."""

import enum
import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from specnest._core.bounds import Packed, round_floats
from specnest._core.containers import LEAF, LIST, NAMED_TUPLE, NONE, TUPLE, canonical_key
from specnest._core.dtypes import FORMATS
from specnest._core.errors import Path, brief, locate
from specnest._core.frozen import freeze
from specnest._core.spec import BaseSpec
from specnest._core.tree import Node
from specnest._io.json.reader import KINDS, MAX_KEY_DEPTH, VERSION, looks_like_size
from specnest._io.json.text import require_small
from specnest._io.stand_ins import stand_in_form
from specnest._io.support.classes import PLAIN

_TAGS = {kind: tag for tag, kind in KINDS.items()}
_dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def write_json(spec: Any) -> bytes:
    nest = freeze(spec)
    body = _node(nest._tree, iter(nest._specs), ())
    text = f'{{\n  "specnest": {VERSION},\n  "spec": {body}\n}}\n'
    data = text.encode("utf-8", "backslashreplace")  # a lone surrogate becomes its JSON escape
    require_small(data)
    return data


def leaf_fields(spec: BaseSpec) -> dict[str, Any]:
    fields = spec._record.file_fields().items()
    return {name: _field(name, value) for name, value in fields if value is not None}


def _field(name: str, value: Any) -> Any:
    if name == "shape":
        return [{"name": it} if isinstance(it, str) and looks_like_size(it) else it for it in value]
    return _bound(value) if isinstance(value, Packed) else value


def _node(node: Node, specs: Iterator[BaseSpec], path: Path) -> str:
    kind, cls, keys, _ = node.form
    if kind in (LEAF, NONE):
        return _dumps(leaf_fields(next(specs)) if kind == LEAF else None)
    pairs = zip(node.keys, node.children, strict=True)
    children = {key: _node(child, specs, (*path, key)) for key, child in pairs}
    try:
        if kind == NAMED_TUPLE:
            stand_in_form(kind, cls.__name__, keys)  # refuses now what could not be loaded later
        if kind in (LIST, TUPLE):
            brackets, lines = "[]", list(children.values())
        elif all(isinstance(key, str) and not isinstance(key, enum.Enum) for key in keys):
            brackets, lines = "{}", [f"{_dumps(key)}: {children[key]}" for key in keys]
        else:
            brackets, lines = "[]", [f"[{_dumps(_key(key))}, {children[key]}]" for key in keys]
    except ValueError as error:
        raise ValueError(f"{locate(path)}: {error}") from None
    margin = "\n" + "  " * (len(path) + 1)
    body = ",".join(f"{margin}  {line}" for line in lines) + (margin if lines else "")
    name = "" if cls is PLAIN.get(kind) else f'"class": {_dumps(cls.__name__)}, '
    return f'{{{name}"{_TAGS[kind]}": {brackets[0]}{body}{brackets[1]}}}'


def _key(key: Any, depth: int = 0) -> Any:
    if depth > MAX_KEY_DEPTH - isinstance(key, tuple | enum.Enum):
        raise ValueError(f"a key is more than {MAX_KEY_DEPTH} levels deep")
    if isinstance(key, enum.Enum):
        if key.name not in type(key).__members__:
            raise ValueError(f"key {brief(key)} has no name of its own, so it cannot be saved")
        value = {} if canonical_key(key)[0] == "e" else {"value": _key(key.value, depth + 1)}
        return {"enum": type(key).__name__, "member": key.name} | value
    if isinstance(key, tuple):
        return [_key(part, depth + 1) for part in key]
    if isinstance(key, bytes):
        return {"bytes": key.hex()}
    key = key.item() if isinstance(key, np.generic) else key
    return {"float": str(key)} if isinstance(key, float) and math.isinf(key) else key


def _bound(packed: Packed) -> Any:
    values = packed.unpack()
    if packed.dtype not in FORMATS:
        return values.tolist()
    exact = values.astype(np.float64)
    if packed.dtype != "float64":
        # 0.1 rather than 0.10000000149011612, wherever that is read back as the same value.
        short = values.astype(np.float32).astype(str).astype(np.float64)
        exact = np.where(round_floats(short, packed.dtype, np.rint) == exact, short, exact)
    items = [item if math.isfinite(item) else str(item) for item in exact.ravel().tolist()]
    return np.array(items, object).reshape(exact.shape).tolist()
