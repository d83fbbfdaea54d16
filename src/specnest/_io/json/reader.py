"""Version 1 of the file format, to a nest. specnest-1.schema.json describes the same."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from specnest._core import tree
from specnest._core.containers import LIST, MAPPING, NAMED_TUPLE, NONE, RECORD, TUPLE, Form
from specnest._core.dims import MAX_RANK
from specnest._core.dtypes import NUMPY
from specnest._core.errors import Path, brief, locate
from specnest._core.match import near_keys
from specnest._core.spec import BaseSpec, Spec, as_scalar
from specnest._io.json.text import Flaw, parse
from specnest._io.support.classes import PLAIN, Classes
from specnest._kinds.sparse import SparseSpec

VERSION = 1
KINDS = {"dict": MAPPING, "list": LIST, "tuple": TUPLE, "namedtuple": NAMED_TUPLE, "record": RECORD}
MAX_KEY_DEPTH = 16

_LEAF_FIELDS = ("shape", "dtype", "minimum", "maximum", "name", "scalar", "sparse")
_NONE_NODE = tree.Node(Form(NONE, None, ()), (), ())


def read_json(data: bytes, classes: Classes) -> Any:
    # The structure comes first, so that a nest past the limits is refused before any spec is made.
    structure = _Structure(classes)
    node = structure.visit(_open_document(parse(data)), ())
    return tree.build(node, _specs(structure.leaves), ())


def _open_document(document: Any) -> Any:
    _expect(document, dict, "an object at the top of the file")
    if "specnest" not in document:
        raise ValueError(f'not a specnest file: it needs the field "specnest": {VERSION}')
    version = _whole(document["specnest"], 'a version number for "specnest"')
    if version > VERSION:
        raise ValueError(
            f"the file has version {brief(version)}, and this specnest reads version {VERSION}; "
            "upgrade specnest"
        )
    if version < 1:
        raise ValueError(f"there is no version {brief(version)}")
    _require_fields(document, ("specnest", "spec"), ("$schema",))
    _expect(document.get("$schema", ""), str, 'a string for "$schema"')
    return document["spec"]


class _Structure:
    def __init__(self, classes: Classes) -> None:
        self.classes = classes
        self.leaves: list[tuple[Path, dict[str, Any]]] = []
        self.entries = 0

    def visit(self, raw: Any, path: Path) -> tree.Node:
        try:
            if raw is not None:
                _expect(raw, dict, "an object or null")
                if KINDS.keys().isdisjoint(raw):
                    self.leaves.append((path, raw))
                    return tree.LEAF_NODE
            if len(path) >= tree.MAX_DEPTH:
                raise ValueError(f"the nest is more than {tree.MAX_DEPTH} levels deep")
            if raw is None:
                return _NONE_NODE
            form, children = self._container(raw)
        except ValueError as error:
            raise ValueError(f"{locate(path)}: {error}") from None
        nodes = [self.visit(child, (*path, key)) for key, child in children.items()]
        return tree.Node(form, tuple(children), tuple(nodes))

    def _container(self, raw: dict[str, Any]) -> tuple[Form, dict[Any, Any]]:
        tag = next(field for field in raw if field in KINDS)
        kind, body = KINDS[tag], raw[tag]
        _require_fields(raw, (tag,) if kind in PLAIN else (tag, "class"), ("class",))
        if kind in (LIST, TUPLE):
            _expect(body, list, f'an array for "{tag}"')
        elif type(body) is not list:
            _expect(body, dict, f'an object for "{tag}"')
        self.entries += len(body)
        if self.entries > tree.MAX_ENTRIES:
            raise ValueError(f"the nest has more than {tree.MAX_ENTRIES:,} entries")
        if kind in (LIST, TUPLE):
            body = dict(enumerate(body))
        elif type(body) is list:
            body = self._pairs(body)
        name = _name(raw["class"], "class") if "class" in raw else None
        return self.classes.form(kind, name, tuple(body)), body

    def _pairs(self, pairs: list[Any]) -> dict[Any, Any]:
        children = {}
        for pair in pairs:
            if len(_expect(pair, list, "a pair [key, node]")) != 2:
                raise ValueError(f"expected a pair [key, node], got {len(pair)} items")
            if (key := self._key(pair[0])) in children:
                raise ValueError(f"duplicate key {brief(key)}")
            children[key] = pair[1]
        return children

    def _key(self, raw: Any, depth: int = 0) -> Any:
        if type(raw) is Flaw:
            raise ValueError(raw.reason)
        if type(raw) is list:
            if depth == MAX_KEY_DEPTH:
                raise ValueError(f"a key is more than {MAX_KEY_DEPTH} levels deep")
            return tuple(self._key(part, depth + 1) for part in raw)
        if type(raw) is not dict:
            return raw
        if "bytes" in raw:
            _require_fields(raw, ("bytes",))
            return bytes.fromhex(_expect(raw["bytes"], str, 'hexadecimal digits for "bytes"'))
        if "float" in raw:
            _require_fields(raw, ("float",))
            return _infinity(raw["float"], '"inf" or "-inf" for "float"')
        _require_fields(raw, ("enum", "member"), ("value", "bytes", "float"))
        value = self._key([raw["value"]], depth)[0] if "value" in raw else None
        return self.classes.member(
            _name(raw["enum"], "enum"), _name(raw["member"], "member"), value
        )


def _specs(leaves: list[tuple[Path, dict[str, Any]]]) -> Iterator[BaseSpec]:
    for path, raw in leaves:
        try:
            spec = _spec(raw)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{locate(path)}: {error}") from None
        yield spec


def _spec(raw: dict[str, Any]) -> BaseSpec:
    holds_nodes = raw and all(type(child) is dict for child in raw.values())
    if holds_nodes and not near_keys(next(iter(raw)), list(KINDS)):
        raise ValueError('expected a leaf or a container; write a mapping as {"dict": {...}}')
    _require_fields(raw, _LEAF_FIELDS[:2], (*_LEAF_FIELDS[2:], *KINDS))
    shape = [_dim(dim) for dim in _expect(raw["shape"], list, 'an array for "shape"')]
    dtype = _expect(raw["dtype"], str, 'a string for "dtype"').lower()
    if dtype not in NUMPY:
        raise ValueError(f"unknown dtype {brief(raw['dtype'])}; use one of {', '.join(NUMPY)}")
    if _expect(raw.get("sparse", False), bool, 'true or false for "sparse"'):
        if others := raw.keys() - {"shape", "dtype", "sparse"}:
            raise ValueError(f'a sparse leaf cannot have "{min(others)}"')
        return SparseSpec(shape, dtype)
    if (name := raw.get("name")) is not None:
        _expect(name, str, 'a string for "name"')
    spec = Spec(shape, dtype, _bound(raw, "minimum", dtype), _bound(raw, "maximum", dtype), name)
    is_scalar = _expect(raw.get("scalar", False), bool, 'true or false for "scalar"')
    return as_scalar(spec) if is_scalar else spec


def looks_like_size(name: str) -> bool:
    return name.strip(" -").isdecimal()


def _dim(raw: Any) -> int | str | None:
    if type(raw) is dict:
        _require_fields(raw, ("name",))
        return _name(raw["name"], "name")
    if type(raw) is str and looks_like_size(raw):
        raise ValueError(f'write the size {raw[:20]} without quotes, or a name as {{"name": ...}}')
    if raw is None or (type(raw) is str and raw):
        return raw
    size = _whole(raw, 'a whole number, a name or null in "shape"')
    if size < 0:
        raise ValueError(f"a dim cannot be {brief(size)}; write null for a dim of any size")
    return size


def _bound(raw: dict[str, Any], field: str, dtype: str) -> Any:
    if raw.get(field) is None:
        return None
    shape, items = [], [raw[field]]
    while items and type(items[0]) is list:
        shape.append(len(items[0]))
        if len(shape) > MAX_RANK:
            raise ValueError(f'"{field}" has more than {MAX_RANK} dims')
        if any(type(row) is not list or len(row) != shape[-1] for row in items):
            raise ValueError(f'the rows of "{field}" differ in length')
        items = [item for row in items for item in row]
    plain = (int, float, bool) if dtype == "bool" else (int, float)
    wanted = f'a number, "inf" or "-inf" in "{field}"'
    items = [item if type(item) in plain else _infinity(item, wanted) for item in items]
    return np.array(items, object).reshape(shape) if shape else items[0]


def _infinity(raw: Any, wanted: str) -> float:
    spelling = raw.lower().removesuffix("inity") if type(raw) is str else None
    if spelling not in ("inf", "+inf", "-inf"):
        raise _unexpected(raw, wanted)
    return -math.inf if spelling == "-inf" else math.inf


def _whole(raw: Any, wanted: str) -> int:
    # To JSON Schema, and to many writers of JSON, 3.0 is 3.
    return int(raw) if type(raw) is float and raw.is_integer() else _expect(raw, int, wanted)


def _name(raw: Any, field: str) -> str:
    if type(raw) is not str or not raw or not raw.isprintable():
        raise _unexpected(raw, f'a name for "{field}"')
    return raw


def _require_fields(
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


def _expect(raw: Any, kind: type, wanted: str) -> Any:
    if type(raw) is not kind:
        raise _unexpected(raw, wanted)
    return raw


def _unexpected(raw: Any, wanted: str) -> ValueError:
    if type(raw) is Flaw:
        return ValueError(raw.reason)
    if isinstance(raw, list | dict):
        got = "an array" if isinstance(raw, list) else "an object"
    else:
        got = json.dumps(raw)[:60]
    return ValueError(f"expected {wanted}, got {got}")
