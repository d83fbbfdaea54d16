"""The `features.json` of TensorFlow Datasets.

Today a feature is `{"pythonClassName": ..., KIND: content}`, a protocol buffer. It used to be
`{"type": ..., "content": ...}`. Class names are only compared, and never imported.
"""

from collections.abc import Mapping
from typing import Any

from specnest._base.errors import brief
from specnest._io.features.fields import Field
from specnest._specs.spec import Spec

Dims = tuple[int | None, ...]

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


def read_features(feature: Field, outer: Dims = ()) -> Any:
    """`outer` has a dim for each sequence that the feature is in."""
    kind, content, is_proto = _open(feature)
    if kind == "featuresDict":
        children = content.get("features") if is_proto else content
        members = children.fields() if children else {}
        return {key: read_features(child, outer) for key, child in members.items()}
    if kind == "sequence":
        length = content.get("length")
        return read_features(content["feature"], (*outer, _dim(length) if length else None))
    if kind == "translation":
        return _translation(feature, content, outer)
    if kind == "text":
        return feature.make(Spec, outer, "string")
    if kind == "boundingBox":
        return feature.make(Spec, (*outer, 4), "float32")
    if kind == "classLabel":
        classes = _either(content, "numClasses", "num_classes")
        count = classes.integer() if classes else 0
        return feature.make(Spec, outer, "int64", *((0, count - 1) if count else ()))
    return _array(kind, content, outer)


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
    bounds = [content.value.get(side) for side in ("minimum", "maximum")]
    bounds = [float(end) if end in ("Infinity", "-Infinity") else end for end in bounds]
    return content.make(Spec, (*outer, *map(_dim, shape.items())), dtype, *bounds)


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
