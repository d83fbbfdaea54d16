"""From a nest to a spec file: one leaf a line, so that a change is one line."""

import enum
import json
import math
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from specnest._base.bounds import Packed, pack, round_floats
from specnest._base.dims import Dim, SpecDim
from specnest._base.dtypes import FORMATS
from specnest._base.errors import Path, at_leaf, brief
from specnest._io.classes import PLAIN
from specnest._io.json.leaves import FIELDS_OF_VERSION_3, looks_like_size
from specnest._io.json.reader import KINDS, MAX_KEY_DEPTH
from specnest._io.json.text import require_small
from specnest._io.stand_ins import stand_in_form
from specnest._nest.containers import LEAF, LIST, NAMED_TUPLE, NONE, TUPLE, canonical_key
from specnest._nest.tree import Node
from specnest._plan.base_spec import BaseSpec
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan

_TAGS = {kind: tag for tag, kind in KINDS.items()}
_SAMPLED_NUMBERS = 8192  # so many give the mean length to well within a tenth
_dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def write_json(spec: Any) -> bytes:
    """In version 1, unless the nest needs more."""
    plan, writer = plan_of(spec), _Writer()
    require_small(_least_size(plan))
    body = writer.plan(plan, 1)
    text = f'{{\n  "specnest": {writer.version},\n  "spec": {body}\n}}\n'
    data = text.encode("utf-8", "backslashreplace")  # a lone surrogate becomes its JSON escape
    require_small(len(data))
    return data


def leaf_fields(spec: BaseSpec) -> dict[str, Any]:
    """A leaf as a file has it."""
    return json.loads(_Writer().leaf(spec._kind, 0))


def _least_size(plan: Plan) -> int:
    """Bytes that the bounds will surely take. Spelling them all out would be slow."""
    total = 0
    for kind, count in Counter(plan.kinds).items():
        total += count * sum(map(_least_size, kind.inner().values()))
        for end in (kind.low, kind.high):
            if end and (size := math.prod(end.shape)) > _SAMPLED_NUMBERS:
                some = np.random.default_rng(0).choice(end.unpack().ravel(), _SAMPLED_NUMBERS)
                length = len(_dumps(_bound(pack(some, end.dtype)))) / _SAMPLED_NUMBERS
                total += int(0.9 * length * size * count)
            elif end:
                total += len("0, ") * (size - 1) * count
    return total


class _Writer:
    def __init__(self) -> None:
        self.version = 1
        self._size = 0  # of the leaves so far
        self._written: dict[Hashable, str] = {}

    def plan(self, plan: Plan, level: int) -> str:
        """`level` is how far its first line is indented."""
        return self._node(plan.tree, zip(plan.kinds, plan.keys, strict=True), (), level)

    def leaf(self, kind: LeafKind, level: int) -> str:
        fields = {name: value for name, value in kind.file_fields().items() if value is not None}
        if not fields.keys().isdisjoint(FIELDS_OF_VERSION_3):
            self.version = 3
        elif "kind" in fields or any(isinstance(dim, Dim) for dim in kind.shape):
            self.version = max(self.version, 2)
        items = [f'"{name}": {self._field(name, value, level)}' for name, value in fields.items()]
        return f"{{{', '.join(items)}}}"

    def _field(self, name: str, value: Any, level: int) -> str:
        if isinstance(value, Plan):
            return self.plan(value, level)
        if isinstance(value, list):  # of nests
            return _lines("[]", [self.plan(nest, level + 1) for nest in value], level)
        if name == "shape":
            return _dumps([_dim(dim) for dim in value])
        return _dumps(_bound(value) if isinstance(value, Packed) else value)

    def _leaf_once(self, kind: LeafKind, key: Hashable, level: int) -> str:
        if kind.holds_nests:
            return self.leaf(kind, level)
        if key not in self._written:
            self._written[key] = self.leaf(kind, level)
        self._size += len(self._written[key]) + 2 * level
        require_small(self._size)
        return self._written[key]

    def _entry(
        self, node: Node, leaves: Iterator[tuple[LeafKind, Any]], path: Path, level: int
    ) -> str:
        text = self._node(node, leaves, path, level)
        if node.optional is None:
            return text
        self.version = 3
        return f'{{"optional": {text}}}'

    def _node(
        self, node: Node, leaves: Iterator[tuple[LeafKind, Any]], path: Path, level: int
    ) -> str:
        kind, cls, keys, _ = node.form
        if kind in (LEAF, NONE):
            return self._leaf_once(*next(leaves), level) if kind == LEAF else "null"
        pairs = zip(node.keys, node.children, strict=True)
        children = {
            key: self._entry(child, leaves, (*path, key), level + 1) for key, child in pairs
        }
        try:
            if kind == NAMED_TUPLE:  # refuse now what could not be loaded later
                stand_in_form(kind, cls.__name__, keys)
            if kind in (LIST, TUPLE):
                brackets, lines = "[]", list(children.values())
            elif all(isinstance(key, str) and not isinstance(key, enum.Enum) for key in keys):
                brackets, lines = "{}", [f"{_dumps(key)}: {children[key]}" for key in keys]
            else:
                brackets, lines = "[]", [f"[{_dumps(_key(key))}, {children[key]}]" for key in keys]
        except ValueError as error:
            raise at_leaf(path, error) from None
        name = "" if cls is PLAIN.get(kind) else f'"class": {_dumps(cls.__name__)}, '
        return f'{{{name}"{_TAGS[kind]}": {_lines(brackets, lines, level)}}}'


def _lines(brackets: str, lines: list[str], level: int) -> str:
    margin = "\n" + "  " * level
    body = ",".join(f"{margin}  {line}" for line in lines) + (margin if lines else "")
    return brackets[0] + body + brackets[1]


def _dim(dim: SpecDim) -> Any:
    if isinstance(dim, Dim):
        given = {
            "minimum": dim.minimum or None,
            "maximum": dim.maximum,
            "offset": dim.offset or None,
        }
        return {"name": dim.name} | {name: it for name, it in given.items() if it is not None}
    return {"name": dim} if isinstance(dim, str) and looks_like_size(dim) else dim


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
