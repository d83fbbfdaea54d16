"""The `features.json` of TensorFlow Datasets.

Today a feature is `{"pythonClassName": ..., KIND: content}`, a protocol buffer. It used to be
`{"type": ..., "content": ...}`. Class names are only compared, and never imported.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from specnest._base.errors import Path, brief
from specnest._io.features.fields import Field
from specnest._specs.spec import Spec

Dims = tuple[int | str | None, ...]

# For each class of the older layout, its kind in today's.
_KINDS = {
    **dict.fromkeys(("Tensor", "Scalar"), "tensor"),
    **dict.fromkeys(("Image", "LabeledImage", "OpticalFlow"), "image"),
    **dict.fromkeys(("Sequence", "Dataset"), "sequence"),
    **dict.fromkeys(("Translation", "TranslationVariableLanguages"), "translation"),
    "FeaturesDict": "featuresDict",
    "ClassLabel": "classLabel",
    "Video": "video",
    "Audio": "audio",
    "BBoxFeature": "boundingBox",
    "Text": "text",
}
_USUAL_DTYPES = {"image": "uint8", "video": "uint8", "audio": "int64"}
_DTYPES = {"object": "string", "str": "string", "half": "float16"}


def is_features(document: Mapping[str, object]) -> bool:
    marks = ("pythonClassName", "python_class_name", "featuresDict")
    is_older = isinstance(document.get("type"), str) and "content" in document
    return is_older or any(mark in document for mark in marks)


class Feature(NamedTuple):
    """A leaf, and how an example stores it."""

    spec: Spec
    kind: str
    sequences: int  # how many of its leading dims are those of sequences
    encoding: str = "none"
    is_optional: bool = False


def read_features(feature: Field) -> Any:
    return _specs_of(_read(feature, (), ()))


def read_stored_features(feature: Field) -> dict[Path, Feature]:
    return dict(_leaves_of(_read(feature, (), ()), ()))


Features = Feature | dict[str, "Features"]


def _specs_of(features: Features) -> Any:
    if isinstance(features, Feature):
        return features.spec
    return {key: _specs_of(child) for key, child in features.items()}


def _leaves_of(features: Features, path: Path) -> Iterator[tuple[Path, Feature]]:
    if isinstance(features, Feature):
        yield path, features
    else:
        for key, child in features.items():
            yield from _leaves_of(child, (*path, key))


def _read(feature: Field, path: Path, outer: Dims) -> Features:
    """`outer` has a dim for each sequence that the feature is in."""
    kind, content, is_proto = _open(feature)
    if kind == "featuresDict":
        children = content.get("features") if is_proto else content
        members = children.fields() if children else {}
        return {key: _read(child, (*path, key), outer) for key, child in members.items()}
    if kind == "sequence":
        length = _dim(content["length"]) if content.get("length") else None
        inside = _read(content["feature"], path, (*outer, length))
        # The length of a sequence within another differs from item to item, so it has no name.
        if length is None and not outer and len(list(_leaves_of(inside, ()))) > 1:
            return _read(content["feature"], path, (_name_of_dim(path),))
        return inside
    if kind == "translation":
        specs = _translation(feature, content, outer)
        return {key: Feature(spec, "text", len(spec.shape)) for key, spec in specs.items()}
    if kind == "text":
        return Feature(feature.make(Spec, outer, "string"), kind, len(outer))
    if kind == "boundingBox":
        return Feature(feature.make(Spec, (*outer, 4), "float32"), kind, len(outer))
    if kind == "classLabel":
        classes = _either(content, "numClasses", "num_classes")
        count = classes.integer() if classes else 0
        spec = feature.make(Spec, outer, "int64", *((0, count - 1) if count else ()))
        return Feature(spec, kind, len(outer))
    encoding = content["encoding"].text().lower() if content.get("encoding") else ""
    if content.value.get("lazyDecode") or content.value.get("lazy_decode"):
        encoding = "audio file"
    sequences, is_optional = len(outer) + (kind == "video"), bool(content.value.get("optional"))
    return Feature(_array(kind, content, outer), kind, sequences, encoding or "none", is_optional)


def _name_of_dim(path: Path) -> str:
    return "/".join(path) or "length"


def _open(feature: Field) -> tuple[str, Field, bool]:
    """The kind, the content, and whether the content is a protocol buffer."""
    for kind in dict.fromkeys(_KINDS.values()):
        if content := _either(feature, kind, _snake_case(kind)):
            return kind, content, True
    if (name := _class_name(feature)) not in _KINDS:
        feature.fail(f"the feature class {brief(name)} is not one of TFDS's own")
    if wrapped := _either(feature, "jsonFeature", "json_feature"):
        return _KINDS[name], wrapped["json"].unpacked(), False
    if not feature.get("type"):
        feature.fail(f"the field {_KINDS[name]!r} is missing")
    return _KINDS[name], feature["content"].unpacked(), bool(feature.get("proto_cls"))


def _class_name(feature: Field) -> str:
    name = _either(feature, "type", "python_class_name") or feature["pythonClassName"]
    return name.text().rpartition(".")[2]


def _array(kind: str, content: Field, outer: Dims) -> Spec:
    shape = content["shape"]
    if isinstance(shape.value, dict):
        if shape.value.keys() - {"dimensions"}:
            shape.fail("expected only the field 'dimensions'")
        shape = shape.get("dimensions") or Field([])
    has_dtype = content.get("dtype") or kind not in _USUAL_DTYPES
    dtype = content["dtype"].dtype(_DTYPES) if has_dtype else _USUAL_DTYPES[kind]
    bounds = [_bound(content.get(side)) for side in ("minimum", "maximum")]
    return content.make(Spec, (*outer, *map(_dim, shape.items())), dtype, *bounds)


def _bound(end: Field | None) -> object:
    """Protocol buffers write integers and infinities as strings."""
    if end is None or not isinstance(end.value, str):
        return end and end.value
    return end.integer() if end.value.lstrip("-").isdecimal() else end.make(float, end.value)


def _translation(feature: Field, content: Field, outer: Dims) -> dict[str, Spec]:
    flag = _either(content, "variableLanguagesPerExample", "variable_languages_per_example")
    if (flag and flag.value) or _class_name(feature) == "TranslationVariableLanguages":
        text = feature.make(Spec, (*outer, None), "string")
        return {"language": text, "translation": text}
    text = feature.make(Spec, outer, "string")
    return {language.text(): text for language in content["languages"].items()}


def _dim(dim: Field) -> int | None:
    return None if dim.value is None or dim.integer() == -1 else dim.integer()


def _either(parent: Field, name: str, other: str) -> Field | None:
    return parent.get(name) or parent.get(other)


def _snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)
