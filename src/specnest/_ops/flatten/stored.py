"""A layout as JSON: a spec file, inside an object that holds the other arguments."""

import json
from collections.abc import Iterable
from typing import Any

from specnest._base.errors import brief
from specnest._io.classes import Classes
from specnest._io.json.reader import read_document
from specnest._io.json.text import parse
from specnest._io.json.values import expect, read_whole, require_fields
from specnest._io.json.writer import write_json
from specnest._ops.flatten.plan import Options, vector_plan
from specnest._plan.frozen import plan_of
from specnest._plan.plan import Plan, build, cached

_VERSION = 1
_FIELDS = ("specnest_layout", "slices", "one_hot", "normalize", "order", "dtype", "sizes", "spec")


def write_layout(spec: Plan, options: Options) -> str:
    assert isinstance(options.one_hot, tuple)
    fields: dict[str, object] = {
        "specnest_layout": _VERSION,
        "slices": cached(spec, vector_plan, options).spans,
        "one_hot": [position for position, flag in enumerate(options.one_hot) if flag],
        "normalize": options.normalize,
        "order": "sorted" if options.order is None else "given",
        "dtype": options.dtype,
        "sizes": options.sizes,
    }
    if options.scales_by_limits:
        fields["scales_by_limits"] = True
    return json.dumps(fields | {"spec": json.loads(write_json(spec))})


def read_layout(text: str | bytes, classes: Iterable[type]) -> tuple[dict[str, Any], list[Any]]:
    """The layout's state, and where its leaves lay."""
    if not isinstance(text, str | bytes):
        raise TypeError(f"expected the text that to_json gave, got {brief(text)}")
    fields = expect(parse(text.encode() if isinstance(text, str) else text), dict, "an object")
    if "specnest_layout" not in fields:
        raise ValueError('not a layout: it needs the field "specnest_layout". `load` reads specs')
    version = read_whole(fields["specnest_layout"], 'a version number for "specnest_layout"')
    if version != _VERSION:
        raise ValueError(
            f"the layout has version {brief(version)}, and this specnest reads version {_VERSION}"
            + "; upgrade specnest" * (version > _VERSION)
        )
    require_fields(fields, _FIELDS, ("scales_by_limits",))

    def field(name: str, kind: type, wanted: str) -> Any:
        return expect(fields.get(name, False), kind, f'{wanted} for "{name}"')

    spec = plan_of(read_document(field("spec", dict, "a spec file"), Classes(classes)))
    state = {
        "spec": spec,
        "one_hot": _read_one_hot(spec, field("one_hot", list, "an array")),
        "normalize": field("normalize", bool, "true or false"),
        "order": field("order", str, "a string"),
        "dtype": field("dtype", str, "a string"),
        "sizes": dict(map(_read_size, field("sizes", list, "an array"))),
        "scales_by_limits": field("scales_by_limits", bool, "true or false"),
    }
    return state, field("slices", list, "an array")


def _read_one_hot(spec: Plan, raw: list[Any]) -> Any:
    positions, leaves = {read_whole(it, 'leaf numbers in "one_hot"') for it in raw}, len(spec.paths)
    if unknown := positions.difference(range(leaves)):
        raise ValueError(f'"one_hot" has leaf {brief(min(unknown))}, but there are {leaves} leaves')
    return bool(positions) and build(spec, [position in positions for position in range(leaves)])


def _read_size(raw: Any) -> tuple[str | None, int]:
    wanted = 'pairs [name, size] in "sizes"'
    if len(expect(raw, list, wanted)) != 2:
        raise ValueError(f"expected {wanted}, got {len(raw)} items")
    return None if raw[0] is None else expect(raw[0], str, wanted), read_whole(raw[1], wanted)
