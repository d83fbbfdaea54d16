"""`load` of the files in which other projects describe their data."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
import support
from specnest import Spec

REAL = {
    "config-pi0fast": (5, "observation.image2", Spec((3, 256, 256), "float32")),
    "info-v2.1-g1": (8, "observation.images.cam_high", Spec((480, 640, 3), "uint8")),
    "info-v3.0-so100": (8, "timestamp", Spec((1,), "float32")),
    "features-c4": (1, "text", Spec((), "string")),
    "features-bridge": (20, "steps/observation/state", Spec(("steps", 7), "float32")),
}


def load(document):
    Path("any name.json").write_text(json.dumps(document))
    return sn.load("any name.json")


@pytest.mark.parametrize("path", support.data_files("features/*.json"))
def test_real_files(path):
    count, name, leaf = REAL[path.stem]
    found = spec = sn.load(path)
    for key in name.split("/"):
        found = found[key]
    assert (len(support.leaves(spec)), found) == (count, leaf)
    Path("windows.json").write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert sn.load("windows.json") == spec


def old(name, **content):
    return {"type": f"tensorflow_datasets.core.features.any.{name}", "content": content}


def new(name, **fields):
    return {"pythonClassName": f"tensorflow_datasets.core.features.any.{name}", **fields}


def dims(*sizes):
    return {"dimensions": list(map(str, sizes))}


TEXT = Spec((), "string")
TFDS = [
    (
        old("Image", shape=[None, None, 3], dtype="uint8", encoding_format="png"),
        new("Image", image={"shape": dims(-1, -1, 3), "dtype": "uint8"}),
        Spec((None, None, 3), "uint8"),
    ),
    (
        old("Video", shape=[None, 8, 8, 1], encoding_format="png"),
        new("Video", video={"shape": dims(-1, 8, 8, 1), "dtype": "uint8"}),
        Spec((None, 8, 8, 1), "uint8"),
    ),
    (
        old("ClassLabel", num_classes=10),
        new("ClassLabel", classLabel={"numClasses": "10"}),
        Spec((), "int64", 0, 9),
    ),
    (
        old("Sequence", feature=old("BBoxFeature"), length=None),
        new("Sequence", sequence={"feature": new("BBoxFeature", boundingBox={}), "length": "-1"}),
        Spec((None, 4), "float32"),
    ),
    (
        old("Sequence", feature=old("FeaturesDict", type=old("Text")), length=2),
        new("Sequence", sequence={"feature": old("FeaturesDict", type=old("Text")), "length": "2"}),
        {"type": Spec((2,), "string")},
    ),
    (
        old("Tensor", shape=[], dtype="float32", minimum=0, maximum=1),
        new("Scalar", tensor={"shape": {}, "dtype": "float32", "minimum": 0.0, "maximum": 1.0}),
        Spec((), "float32", 0, 1),
    ),
    (
        old("Translation", languages=["de", "en"]),
        new("Translation", jsonFeature={"json": '{"languages": ["de", "en"]}'}),
        {"de": TEXT, "en": TEXT},
    ),
    (
        old("TranslationVariableLanguages", languages=["de"]),
        new("Mine", translation={"variableLanguagesPerExample": True}),
        dict.fromkeys(["language", "translation"], Spec((None,), "string")),
    ),
    (
        old("Audio", shape=[None], dtype="int16"),
        old("Audio") | {"proto_cls": "Audio", "content": {"shape": dims(-1), "dtype": "int16"}},
        Spec((None,), "int16"),
    ),
]


@pytest.mark.parametrize(("older", "newer", "expected"), TFDS)
def test_both_layouts_of_tfds(older, newer, expected):
    assert load(old("FeaturesDict", x=older)) == {"x": expected}
    assert load(new("FeaturesDict", featuresDict={"features": {"x": newer}})) == {"x": expected}


def test_bounds_that_tfds_writes_as_strings():
    def bounded(dtype, low, high):
        fields = {"shape": {}, "dtype": dtype, "minimum": low, "maximum": high}
        return load(new("Tensor", tensor=fields))

    assert bounded("int32", "0", "5") == Spec((), "int32", 0, 5)
    assert bounded("int64", "-9007199254740993", None) == Spec((), "int64", -(2**53) - 1)
    assert bounded("float32", "-Infinity", "0.5") == Spec((), "float32", -float("inf"), 0.5)
    with pytest.raises(ValueError, match=r"tensor.minimum: "):
        bounded("int32", "low", "5")


def test_one_named_dim_ties_the_leaves_of_a_sequence():
    def sequence(**leaves):
        return old("Sequence", feature=old("FeaturesDict", **leaves), length=None)

    text = old("Text")
    spec = load(
        old(
            "FeaturesDict",
            steps=sequence(a=text, b=sequence(c=text, d=text)),
            tags=sequence(a=text, b=text),
        )
    )
    assert [leaf.shape for leaf in support.leaves(spec)] == [
        ("steps",), ("steps", None), ("steps", None), ("tags",), ("tags",)
    ]  # fmt: skip


def info(**feature):
    return {"fps": float("nan"), "features": {"a.b": {"dtype": "float32", "shape": [2]} | feature}}


def test_what_is_not_read_may_be_nan():
    assert load(info(stats=[float("inf")])) == {"a.b": Spec((2,), "float32")}


STATE = {"type": "STATE", "shape": [2]}
BOX = {"type": "Box", "dtype": "float32", "shape": [1], "low": [0], "high": [float("inf")]}
MINARI = {"observation_space": json.dumps(BOX), "action_space": '{"type": "MultiBinary", "n": 2}'}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (info(dtype=5), r"features\['a.b'\].dtype: expected a string, got 5"),
        (info(shape=[2.5]), r"shape\[0\]: expected a whole number, got 2.5"),
        (info(shape=[-1]), r"features\['a.b'\]: shape cannot be negative"),
        (info(shape=None), "the field 'shape' is missing"),
        ({"input_features": {}, "output_features": None}, "lists no features"),
        (
            {"input_features": {"x": STATE}, "output_features": {"x": STATE | {"shape": []}}},
            "inputs",
        ),
        ({"type": "os.system", "content": {}}, "'system' is not one of TFDS's own"),
        ({"data_format": "hdf5", "env_spec": "{}"}, "never run one"),
        (MINARI | {"action_space": "{"}, "action_space: the string holds no valid JSON"),
        (MINARI | {"action_space": "[" * 10**5}, "action_space: the string holds no valid JSON"),
        ({"name": "something else"}, "specnest"),
    ],
)
def test_a_fault_is_located(document, message):
    with pytest.raises(ValueError, match=f"^any name.json: .*{message}"):
        load(document)


JUNK = st.sampled_from([None, True, -1, 0.5, 10**30, "", "x", [], [[]], [None], {}, {"a": 1}])
VALID = [info(), {"input_features": {"x": STATE}}, MINARI | {"observation_space": BOX}]


@given(data=st.data())
def test_any_wrong_field_is_a_value_error(data):
    def spoil(node):
        if not isinstance(node, dict) or not node or not data.draw(st.integers(0, 4)):
            return data.draw(JUNK)
        key = data.draw(st.sampled_from(list(node)))
        return node | {key: spoil(node[key])}

    try:
        sn.freeze(
            load(spoil(data.draw(st.sampled_from(VALID + [x for row in TFDS for x in row[:2]]))))
        )
    except ValueError as error:
        assert str(error).startswith("any name.json: ")
