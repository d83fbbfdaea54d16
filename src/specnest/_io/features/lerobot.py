"""LeRobot's `meta/info.json`, and the `config.json` of its policies."""

import math
from collections.abc import Mapping

from specnest._base.errors import brief
from specnest._io.features.fields import Field
from specnest._specs.spec import Spec

ENCODED = ("image", "video")

_DTYPES = dict.fromkeys(ENCODED, "uint8") | {"float": "float32", "double": "float64"}
_SIDES = ("input_features", "output_features")
_POLICY_DTYPES = dict.fromkeys(("STATE", "ENV", "ACTION", "REWARD"), "float32") | {
    "VISUAL": "uint8",
    "LANGUAGE": "int64",  # tokens
}


def is_info(document: Mapping[str, object]) -> bool:
    marks = ("codebase_version", "fps", "data_path")
    return "features" in document and any(mark in document for mark in marks)


def read_info(info: Field) -> dict[str, Spec]:
    return {
        key: feature.make(Spec, _shape(feature), feature["dtype"].dtype(_DTYPES))
        for key, feature in info["features"].fields().items()
    }


def encoding_of(feature: Field) -> str | None:
    dtype = feature["dtype"].text().strip().lower()
    return dtype if dtype in ENCODED else None


def element_names(feature: Field) -> list[str] | None:
    """People write them as a list, a list in a list, lists by group, or an object of positions."""
    names = feature.value.get("names")
    if isinstance(names, dict):
        are_positions = all(isinstance(value, int) for value in names.values())
        names = sorted(names, key=names.__getitem__) if are_positions else list(names.values())
    if not isinstance(names, list) or encoding_of(feature):
        return None
    flat = [name for item in names for name in (item if isinstance(item, list) else [item])]
    fits = len(flat) == math.prod(dim or 0 for dim in _shape(feature))
    return [str(name) for name in flat] if fits else None


def is_policy(document: Mapping[str, object]) -> bool:
    return any(side in document for side in _SIDES)


def read_policy(config: Field) -> dict[str, Spec]:
    specs: dict[str, Spec] = {}
    for features in filter(None, map(config.get, _SIDES)):
        for key, feature in features.fields().items():
            kind = feature["type"].text().strip().upper()
            if kind not in _POLICY_DTYPES:
                feature["type"].fail(f"{brief(kind)} is none of {', '.join(_POLICY_DTYPES)}")
            spec = feature.make(Spec, _shape(feature), _POLICY_DTYPES[kind])
            if specs.setdefault(key, spec) != spec:
                feature.fail(f"it is {spec!r}, but {specs[key]!r} among the inputs")
    return specs or config.fail("the policy's config lists no features")


def _shape(feature: Field) -> list[int | None]:
    return [None if dim.value is None else dim.integer() for dim in feature["shape"].items()]
