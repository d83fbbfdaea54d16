"""From the fields of one leaf in a file to its spec."""

from collections.abc import Callable
from typing import Any

import numpy as np

from specnest._base.dims import MAX_RANK, Dim, SpecDim
from specnest._base.dtypes import NUMPY
from specnest._base.errors import Step, brief
from specnest._io.json.values import expect, read_infinity, read_name, read_whole, require_fields
from specnest._nest.lists import unnest
from specnest._nest.match import near_keys
from specnest._plan.base_spec import BaseSpec, with_fields
from specnest._plan.leaf import KINDS
from specnest._specs.sparse import SparseSpec
from specnest._specs.spec import Spec

# Reads a nest inside a leaf, given its node and what stands for it in a path.
ReadNest = Callable[[Any, object], Any]

CONTAINER_FIELDS = ("dict", "list", "tuple", "namedtuple", "record")
_FIELDS_OF_KINDS = ("min_length", "max_length", "alphabet", "counts", "item", "options", "nodes")
FIELDS_OF_VERSION_3 = ("element_names", "units", "multi_binary")
_LABELS = ("name", "scalar")


def read_leaf(raw: dict[str, Any], version: int, read_nest: ReadNest) -> BaseSpec:
    holds_nodes = raw and all(type(child) is dict for child in raw.values())
    if holds_nodes and not near_keys(next(iter(raw)), list(CONTAINER_FIELDS)):
        raise ValueError('expected a leaf or a container; write a mapping as {"dict": {...}}')
    fields = _Fields(raw, version, read_nest)
    spec = _named_kind(fields) if "kind" in raw else _array(fields)
    if raw.keys().isdisjoint(_LABELS):
        return spec
    name = None if raw.get("name") is None else expect(raw["name"], str, 'a string for "name"')
    return with_fields(spec, name=name, is_scalar=fields.flag("scalar"))


def _array(fields: "_Fields") -> BaseSpec:
    raw = fields.raw
    if not raw.keys().isdisjoint(_FIELDS_OF_KINDS):
        raise ValueError("the field 'kind' is missing")
    optional = ("minimum", "maximum", *_LABELS, *FIELDS_OF_VERSION_3, "sparse", *CONTAINER_FIELDS)
    require_fields(raw, ("shape", "dtype"), optional)
    shape, dtype = fields.read("shape"), fields.read("dtype")
    if fields.flag("sparse"):
        if others := raw.keys() - {"shape", "dtype", "sparse"}:
            raise ValueError(f'a sparse leaf cannot have "{min(others)}"')
        return SparseSpec(shape, dtype)
    bounds = _bound(raw, "minimum", dtype), _bound(raw, "maximum", dtype)
    newer = {it: fields.read(it) for it in FIELDS_OF_VERSION_3 if raw.get(it) is not None}
    if newer:
        fields.require_version(3, f'the field "{next(iter(newer))}"')
    is_multi_binary = newer.pop("multi_binary", False)
    spec = Spec(shape, dtype, *bounds, **newer)
    if is_multi_binary and not spec._kind.is_binary:
        raise ValueError('"multi_binary" needs an integer leaf with minimum 0 and maximum 1')
    return with_fields(spec, is_multi_binary=True) if is_multi_binary else spec


def _named_kind(fields: "_Fields") -> BaseSpec:
    name = expect(fields.raw["kind"], str, 'a string for "kind"').lower()
    named = [kind.tag for kind in KINDS.values() if hasattr(kind, "spec_class")]
    if name not in named:
        raise ValueError(f"unknown kind {brief(name)}; use one of {', '.join(named)}")
    fields.require_version(2, f"a {name} leaf")
    required, optional = KINDS[name].file_field_names()
    labels = _LABELS if issubclass(KINDS[name].spec_class, Spec) else ()
    require_fields(fields.raw, ("kind", *required), optional + labels)
    given = [*required, *[field for field in optional if fields.raw.get(field) is not None]]
    return KINDS[name].spec_from_file(**{field: fields.read(field) for field in given})  # type: ignore[return-value]


class _Fields:
    """A field's name says how it is read, whatever kind of leaf has it."""

    def __init__(self, raw: dict[str, Any], version: int, read_nest: ReadNest) -> None:
        self.raw, self._version, self._read_nest = raw, version, read_nest

    def require_version(self, version: int, what: str) -> None:
        if self._version < version:
            raise needs_version(version, what)

    def flag(self, field: str) -> bool:
        return expect(self.raw.get(field, False), bool, f'true or false for "{field}"')

    def read(self, field: str) -> Any:
        raw = self.raw[field]
        match field:
            case "shape":
                return [self._dim(dim) for dim in expect(raw, list, 'an array for "shape"')]
            case "dtype":
                if (dtype := expect(raw, str, 'a string for "dtype"').lower()) not in NUMPY:
                    raise ValueError(f"unknown dtype {brief(raw)}; use one of {', '.join(NUMPY)}")
                return dtype
            case "alphabet":
                return expect(raw, str, 'a string for "alphabet"')
            case "counts":
                counts = raw if type(raw) is list else [raw]
                return [read_whole(count, 'whole numbers for "counts"') for count in counts]
            case "element_names":
                wanted = 'an array of strings for "element_names"'
                return [expect(name, str, wanted) for name in expect(raw, list, wanted)]
            case "units":
                wanted = 'a string, or an array of strings and nulls, for "units"'
                if type(raw) is not list:
                    return expect(raw, str, wanted)
                return [unit if unit is None else expect(unit, str, wanted) for unit in raw]
            case "stacked" | "multi_binary":
                return self.flag(field)
            case "item" | "nodes" | "edges":
                return self._read_nest(raw, Step("*") if field == "item" else field)
            case "options":
                nodes = enumerate(expect(raw, list, 'an array for "options"'))
                return [self._read_nest(node, Step(f"option {index}")) for index, node in nodes]
        return read_whole(raw, f'a whole number for "{field}"')

    def _dim(self, raw: Any) -> SpecDim:
        if type(raw) is dict:
            require_fields(raw, ("name",), ("minimum", "maximum", "offset"))
            given = [field for field in raw if field != "name" and raw[field] is not None]
            if not given:
                return read_name(raw["name"], "name")
            self.require_version(2, "a dim with a range or an offset")
            sizes = {it: read_whole(raw[it], f'a whole number for "{it}"') for it in given}
            offset = sizes.pop("offset", 0)
            return Dim(expect(raw["name"], str, 'a string for "name"'), **sizes) + offset
        if type(raw) is str and looks_like_size(raw):
            raise ValueError(
                f'write the size {raw[:20]} without quotes, or a name as {{"name": ...}}'
            )
        if raw is None or (type(raw) is str and raw):
            return raw
        size = read_whole(raw, 'a whole number, a name or null in "shape"')
        if size < 0:
            raise ValueError(f"a dim cannot be {brief(size)}; write null for a dim of any size")
        return size


def needs_version(version: int, what: str) -> ValueError:
    return ValueError(f'{what} needs version {version}: begin the file with "specnest": {version}')


def looks_like_size(name: str) -> bool:
    return name.strip(" -").isdecimal()


def _bound(raw: dict[str, Any], field: str, dtype: str) -> Any:
    if raw.get(field) is None:
        return None
    if (lists := unnest(raw[field])) is None:
        raise ValueError(
            f'the rows of "{field}" differ in length, or it has more than {MAX_RANK} dims'
        )
    shape, items = lists
    plain = (int, float, bool) if dtype == "bool" else (int, float)
    wanted = f'a number, "inf" or "-inf" in "{field}"'
    items = [item if type(item) in plain else read_infinity(item, wanted) for item in items]
    return np.array(items, object).reshape(shape) if shape else items[0]
