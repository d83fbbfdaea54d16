"""LeRobot's `meta/info.json`, and the `config.json` of its policies."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from specnest._base.dtypes import NUMPY
from specnest._base.errors import brief
from specnest._io.features.fields import Field
from specnest._plan.base_spec import with_fields
from specnest._specs.spec import Spec

_ENCODED = ("image", "video")
_ALIASES = {"float": "float32", "double": "float64", "large_string": "string"}
_SIDES = ("input_features", "output_features")
_POLICY_DTYPES = dict.fromkeys(("STATE", "ENV", "ACTION", "REWARD", "VISUAL"), "float32") | {
    "LANGUAGE": "int64",  # tokens
}
# A slot that a policy such as pi0 fills with padding itself, and so takes from no data.
_EMPTY_CAMERA = re.compile(r"observation\.images\.empty_camera_[0-9]+")
_AXES = {"height", "width", "channel", "channels", "rows", "cols", "columns", "h", "w", "c"}


class Feature(NamedTuple):
    spec: Spec | None  # unless its dtype is one that we do not know
    dtype: str  # as LeRobot calls it
    misnamed: str | None = None  # why its names are left out
    details: Mapping[str, object] = {}  # of a video

    @property
    def is_encoded(self) -> bool:
        return self.dtype in _ENCODED

    @property
    def is_depth(self) -> bool:
        return bool(self.details.get("is_depth_map") or self.details.get("video.is_depth_map"))


def is_info(document: Mapping[str, object]) -> bool:
    marks = ("codebase_version", "fps", "data_path")
    return "features" in document and any(mark in document for mark in marks)


def read_info(info: Field) -> dict[str, Spec]:
    return {key: x.spec for key, x in read_features(info).items() if x.spec is not None}


def read_features(info: Field) -> dict[str, Feature]:
    return {key: _read_feature(key, field) for key, field in info["features"].fields().items()}


def _read_feature(key: str, field: Field) -> Feature:
    dtype = field["dtype"].text().strip().lower()
    if dtype in _ENCODED:
        details: dict[str, object] = {}
        for part in filter(None, map(field.get, ("video_info", "info"))):
            details |= part.expect(dict, "an object")
        feature = Feature(None, dtype, details=details)
        spec = field.make(Spec, _shape(field), "float32" if feature.is_depth else "uint8")
        return feature._replace(spec=with_fields(spec, is_decoded=True))
    if _ALIASES.get(dtype, dtype) not in NUMPY:
        return Feature(None, dtype)
    spec = field.make(Spec, _shape(field), field["dtype"].dtype(_ALIASES))
    names = _listed_names(field.value.get("names"))
    if isinstance(names, str):
        return Feature(spec, dtype, names)
    if not names or _names_no_elements(key, names, spec.shape):
        return Feature(spec, dtype)
    if (len(names),) != spec.shape[-1:]:
        why = f"it has {len(names):,} names, {brief(names)}, but its shape is {spec.shape}"
        return Feature(spec, dtype, why)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        return Feature(spec, dtype, f"these names are repeated: {brief(repeated)}")
    return Feature(spec.replace(element_names=names), dtype)


def _listed_names(names: object) -> list[str] | str:
    """From a list, a list in a list, lists by group, or an object of places. Or what is wrong."""
    if isinstance(names, dict) and all(type(place) is int for place in names.values()):
        if sorted(names.values()) != list(range(len(names))):
            return f"the places of its names are not 0 to {len(names) - 1}: {brief(names)}"
        names = sorted(names, key=names.__getitem__)
    elif isinstance(names, dict):
        groups = {group: _flat(members) for group, members in names.items()}
        names = _flat(list(groups.values()))
        if len(groups) > 1 and len(set(map(str, names))) < len(names):  # as two arms' are
            names = [f"{group}.{name}" for group, members in groups.items() for name in members]
    flat = _flat(names)
    if any(type(name) not in (str, int) or name == "" for name in flat):
        return f"some of its names are empty or no text: {brief(flat)}"
    return [str(name) for name in flat]


def _flat(names: object) -> list[object]:
    if not isinstance(names, list):
        return [] if names is None else [names]
    return [name for item in names for name in (item if isinstance(item, list) else [item])]


def _names_no_elements(key: str, names: list[str], shape: tuple[object, ...]) -> bool:
    """Whether they rightly name something else than the places of the last dim."""
    if (len(names),) == shape[-1:]:
        return len(names) == len(shape) > 1 and _AXES.issuperset(map(str.lower, names))
    if len(shape) == 1:  # openpi's converters write "state": {"shape": [8], "names": ["state"]}
        own, name = key.rpartition(".")[2].lower(), names[0].lower()
        return len(names) == 1 and own.rstrip("s") == name.rpartition(".")[2].rstrip("s")
    every = math.prod(dim for dim in shape if isinstance(dim, int))
    return len(names) in (len(shape), every)


def is_policy(document: Mapping[str, object]) -> bool:
    return any(side in document for side in _SIDES)


def read_policy(config: Field) -> dict[str, Spec]:
    specs: dict[str, Spec] = {}
    for features in filter(None, map(config.get, _SIDES)):
        for key, feature in features.fields().items():
            kind = feature["type"].text().strip().upper()
            if kind not in _POLICY_DTYPES:
                feature["type"].fail(f"{brief(kind)} is none of {', '.join(_POLICY_DTYPES)}")
            if _EMPTY_CAMERA.fullmatch(key):
                continue
            spec = feature.make(Spec, _shape(feature), _POLICY_DTYPES[kind])
            if specs.setdefault(key, with_fields(spec, is_decoded=kind == "VISUAL")) != spec:
                feature.fail(f"it is {spec!r}, but {specs[key]!r} among the inputs")
    return specs or config.fail("the policy's config lists no features")


def _shape(feature: Field) -> list[int | None]:
    return [None if dim.value is None else dim.integer() for dim in feature["shape"].items()]
