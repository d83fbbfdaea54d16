"""From a spec file to a nest. The JSON Schemas in docs/ describe the same."""

from typing import Any

from specnest._base.errors import Path, at_leaf, brief
from specnest._io.classes import PLAIN, Classes
from specnest._io.json.leaves import needs_version, read_leaf
from specnest._io.json.text import Flaw, parse
from specnest._io.json.values import expect, read_infinity, read_name, read_whole, require_fields
from specnest._nest import tree
from specnest._nest.containers import LIST, MAPPING, NAMED_TUPLE, NONE, RECORD, TUPLE, Form
from specnest._plan.base_spec import BaseSpec
from specnest._specs.boxed import MAX_NESTING, TOO_NESTED
from specnest._specs.optional import OptionalSpec

VERSION = 3  # the newest
KINDS = {"dict": MAPPING, "list": LIST, "tuple": TUPLE, "namedtuple": NAMED_TUPLE, "record": RECORD}
MAX_KEY_DEPTH = 16

_NONE_NODE = tree.Node(Form(NONE, None, ()), (), ())


def read_json(data: bytes, classes: Classes) -> Any:
    return read_document(parse(data), classes)


def read_document(document: Any, classes: Classes) -> Any:
    return _Reader(classes, _version_of(document)).read(document["spec"], 0, 0)


def _version_of(document: Any) -> int:
    expect(document, dict, "an object at the top of the file")
    if "specnest" not in document:
        raise ValueError('not a specnest file: it needs the field "specnest": 1')
    version = read_whole(document["specnest"], 'a version number for "specnest"')
    if version > VERSION:
        raise ValueError(
            f"the file has version {brief(version)}, and this specnest reads up to version "
            f"{VERSION}; upgrade specnest"
        )
    if version < 1:
        raise ValueError(f"there is no version {brief(version)}")
    require_fields(document, ("specnest", "spec"), ("$schema",))
    expect(document.get("$schema", ""), str, 'a string for "$schema"')
    return version


class _Reader:
    def __init__(self, classes: Classes, version: int) -> None:
        self.classes, self.version = classes, version
        self.entries = 0

    def read(self, raw: Any, depth: int, nesting: int) -> Any:
        """One nest, which lies inside `nesting` leaves and `depth` levels of any sort."""
        # The structure comes first, so that a nest past the limits is refused before any spec.
        leaves: list[tuple[Path, dict[str, Any]]] = []
        node = self._visit(raw, (), tree.MAX_DEPTH - depth, leaves)

        def read_one(path: Path, fields: dict[str, Any]) -> BaseSpec:
            def read_inner(inner: Any, step: object) -> Any:
                if nesting == MAX_NESTING:
                    raise ValueError(TOO_NESTED)
                try:
                    return self.read(inner, depth + len(path) + 1, nesting + 1)
                except ValueError as error:
                    raise at_leaf((step,), error) from None

            try:
                return read_leaf(fields, self.version, read_inner)
            except (TypeError, ValueError) as error:
                raise at_leaf(path, error, ValueError) from None

        return tree.build(node, (read_one(*leaf) for leaf in leaves), (), of_specs=True)

    def _visit(self, raw: Any, path: Path, levels: int, leaves: list[Any]) -> tree.Node:
        try:
            if raw is not None:
                expect(raw, dict, "an object or null")
                if "optional" in raw:
                    raise ValueError('only an entry of a mapping can be "optional", and only once')
                if KINDS.keys().isdisjoint(raw):
                    leaves.append((path, raw))
                    return tree.LEAF_NODE
            if len(path) >= levels:
                raise ValueError(f"the nest is more than {tree.MAX_DEPTH} levels deep")
            if raw is None:
                return _NONE_NODE
            form, children = self._container(raw)
        except ValueError as error:
            raise at_leaf(path, error) from None
        visit = self._visit_entry if form.kind == MAPPING else self._visit
        nodes = [visit(child, (*path, key), levels, leaves) for key, child in children.items()]
        return tree.Node(form, tuple(children), tuple(nodes))

    def _visit_entry(self, raw: Any, path: Path, levels: int, leaves: list[Any]) -> tree.Node:
        if type(raw) is not dict or "optional" not in raw:
            return self._visit(raw, path, levels, leaves)
        if len(raw) > 1:
            raise at_leaf(path, ValueError('write an optional entry as {"optional": NODE}'))
        if self.version < 3:
            raise at_leaf(path, needs_version(3, "an optional entry"))
        return self._visit(raw["optional"], path, levels, leaves)._replace(optional=OptionalSpec)

    def _container(self, raw: dict[str, Any]) -> tuple[Form, dict[Any, Any]]:
        tag = next(field for field in raw if field in KINDS)
        kind, body = KINDS[tag], raw[tag]
        require_fields(raw, (tag,) if kind in PLAIN else (tag, "class"), ("class",))
        if kind in (LIST, TUPLE):
            expect(body, list, f'an array for "{tag}"')
        elif type(body) is not list:
            expect(body, dict, f'an object for "{tag}"')
        self.entries += len(body)
        if self.entries > tree.MAX_ENTRIES:
            raise ValueError(f"the nest has more than {tree.MAX_ENTRIES:,} entries")
        if kind in (LIST, TUPLE):
            body = dict(enumerate(body))
        elif type(body) is list:
            body = self._pairs(body)
        name = read_name(raw["class"], "class") if "class" in raw else None
        return self.classes.form(kind, name, tuple(body)), body

    def _pairs(self, pairs: list[Any]) -> dict[Any, Any]:
        children = {}
        for pair in pairs:
            if len(expect(pair, list, "a pair [key, node]")) != 2:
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
            require_fields(raw, ("bytes",))
            return bytes.fromhex(expect(raw["bytes"], str, 'hexadecimal digits for "bytes"'))
        if "float" in raw:
            require_fields(raw, ("float",))
            return read_infinity(raw["float"], '"inf" or "-inf" for "float"')
        require_fields(raw, ("enum", "member"), ("value", "bytes", "float"))
        value = self._key([raw["value"]], depth)[0] if "value" in raw else None
        return self.classes.member(
            read_name(raw["enum"], "enum"), read_name(raw["member"], "member"), value
        )
