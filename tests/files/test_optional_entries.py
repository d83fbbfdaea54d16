"""Optional entries in files, tables and comparisons."""

import json

import pytest

import specnest as sn
from support import ROOT, need

X, Maybe = sn.Spec((), "int8"), sn.OptionalSpec


@pytest.mark.parametrize(
    "spec",
    [
        {"optional": X, "a": Maybe(X), "b": Maybe({"c": Maybe([X, None]), "d": Maybe(None)})},
        {1: Maybe(X)},
        sn.SequenceSpec({"a": Maybe(X)}),
    ],
)
def test_a_file_gives_them_back(tmp_path, spec):
    sn.save(spec, tmp_path / "spec.json")
    assert repr(sn.load(tmp_path / "spec.json")) == repr(spec)
    document = json.loads((tmp_path / "spec.json").read_text())
    assert document["specnest"] == 3
    schema = json.loads((ROOT / "docs" / "specnest-3.schema.json").read_text())
    need("jsonschema").validate(document, schema)


@pytest.mark.parametrize(
    ("version", "node", "message"),
    [
        (2, {"dict": {"a": {"optional": None}}}, "a: an optional entry needs version 3"),
        (3, {"list": [{"optional": None}]}, r"\[0\]: only an entry of a mapping"),
        (3, {"dict": {"a": {"optional": {"optional": None}}}}, "a: only an entry of a mapping"),
        (
            3,
            {"dict": {"a": {"shape": [], "dtype": "int8", "optional": True}}},
            "a: write an optional",
        ),
    ],
)
def test_a_faulty_file(tmp_path, version, node, message):
    (tmp_path / "spec.json").write_text(json.dumps({"specnest": version, "spec": node}))
    with pytest.raises(ValueError, match=message):
        sn.load(tmp_path / "spec.json")


def test_describe():
    lines = repr(sn.describe({"a": Maybe({"b": X}), "c": X})).splitlines()
    assert ["optional int8" in line for line in lines[1:3]] == [True, False]


@pytest.mark.parametrize(
    ("old", "new", "details", "old_fits_new"),
    [
        ({"a": X}, {"a": Maybe(X)}, ["a: required -> optional"], True),
        ({"a": [X]}, {"a": Maybe([X])}, ["a: required -> optional"], True),
        ({}, {"a": Maybe({"b": X})}, ["a.b: added optional () int8"], True),
        ({}, {"a": Maybe(None)}, ["a: nothing -> None"], True),
        ({}, {"a": {"b": Maybe(X)}}, ["a.b: added () int8"], False),
        ({"a": Maybe({})}, {"a": Maybe({"b": X})}, ["a.b: added () int8"], False),
        ({"a": Maybe(X)}, {"a": Maybe([X])}, ["a: removed () int8", "a[0]: added () int8"], False),
    ],
)
def test_diff(old, new, details, old_fits_new):
    changes, back = sn.diff(old, new), sn.diff(new, old)
    assert list(map(str, changes)) == details
    assert changes.old_fits_new is back.new_fits_old is old_fits_new
    assert not changes.new_fits_old
    assert not back.old_fits_new
    assert sn.conforms(sn.zero_spec_nest(old), new) is old_fits_new
    assert not sn.diff(new, sn.freeze(new))
