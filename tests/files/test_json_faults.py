"""Files as people type them: each loads, or names its fault."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specnest as sn
import support

GOLDEN = Path(__file__).with_name("golden-v1.json").read_bytes()
CLEAN = """{
  "specnest": 1,
  "spec": {"dict": {
    "x": {"shape": [2], "dtype": "float32", "minimum": 0, "maximum": [1, "inf"]}
  }}
}"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")

    def load(content, name="spec.json"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return sn.load(folder / name)

    return load


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('{\n  "specnest"', '\ufeff{"specnest"'),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", " \n\n\t"),
        ("float32", "Float32"),
        ('"inf"', '"+Infinity"'),
        ("[2]", "[2.0]"),
        (": 0", ": -0e0"),
        ('"minimum"', '"name": null, "minimum"'),
        ('"specnest"', '"$schema": "specnest-1.schema.json", "specnest"'),
    ],
)
def test_variants_give_the_same_spec(load, old, new):
    assert old in CLEAN
    assert load(CLEAN.replace(old, new)) == load(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (CLEAN, " \n", "the file is empty"),
        (CLEAN, f"```json\n{CLEAN}\n```", "line 1, .*Markdown fence"),
        (CLEAN, "[]", "expected an object at the top"),
        ('"specnest": 1', '"specnest": 4, "more": 0', "version 4.*upgrade"),
        ('"specnest": 1', '"specnest": true', "expected a version number"),
        ('"specnest": 1', '"specnest": 0', "no version 0"),
        ('"specnest": 1,', "", "not a specnest file"),
        ('"specnest": 1', '"specnest": 1, "specnest": 1', "duplicate field 'specnest'"),
        ('"spec"', '"Spec"', "unknown field 'Spec'; did you mean 'spec'"),
        ('"dict"', '"Dict"', "did you mean 'dict'"),
        ('"dict"', '"obs"', 'write a mapping as {"dict"'),
        ('"x"', '"x": null, "x"', "<root>: duplicate field 'x'"),
        ('"minimum": 0', '"minimum": 0, "minimum": 0', "x: duplicate field 'minimum'"),
        ('"minimum"', '"min"', "x: unknown field 'min'; did you mean 'minimum'"),
        ('"shape": [2], ', "", "x: the field 'shape' is missing"),
        ("[2]", "2", 'x: expected an array for "shape", got 2'),
        ("[2]", "[-1]", "x: .*write null"),
        ("[2]", '["2"]', "x: write the size 2 without quotes"),
        ("[2]", "[true]", "x: expected a whole number"),
        ("[2]", "[3]", "x: maximum of shape .* does not broadcast"),
        ("[2]", "(2,)", "line 4, column 20: .*square brackets"),
        ("float32", "float", "x: unknown dtype 'float'; use one of"),
        (": 0", ': "0"', 'x: expected a number, "inf" or "-inf" in "minimum", got "0"'),
        (": 0", ": true", "x: expected a number"),
        (": 0", ": 5", "x: minimum 5.0 is above maximum 1.0"),
        (": 0", ": NaN", "x: NaN is not valid JSON"),
        (": 0", ": -Infinity", 'x: .*write "-inf"'),
        (": 0", ": -inf", 'line 4, .*"-inf", with the quotes'),
        (": 0", ": -1e999", "x: the number -1e999 is too large"),
        (": 0", ": " + "9" * 5000, "x: the number 9+... is too large"),
        (": 0", ": None", "line 4, .*true, false and null"),
        ("[1, ", "[[1], ", "x: the rows of .maximum. differ"),
        ('"inf"]', '"inf",]', "line 4, .*no comma after the last item"),
        ('"x"', '// note\n"x"', "line 4, .*no comments"),
        ('"x"', "'x'", "line 4, .*double quotes"),
        ('"x"', "\u201cx\u201d", "line 4, .*double quotes"),
        ("}}\n}", "}}", "line 5, .*ends too early"),
    ],
    ids=lambda text: text[:24],
)
def test_faults_are_named_with_their_place(load, old, new, message):
    assert old in CLEAN
    with pytest.raises(ValueError, match=rf"spec\.json: .*{message}"):
        load(CLEAN.replace(old, new))


def test_a_whole_number_typed_with_a_point_stays_exact(load):
    text = CLEAN.replace("float32", "int64").replace("[1, ", f"[{2**53 + 1}.0, ")
    assert load(text)["x"].maximum[0] == 2**53 + 1


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_other_encodings_are_named(load, encoding):
    with pytest.raises(ValueError, match="not UTF-8"):
        load(CLEAN.replace('"x"', '"é"' if encoding == "cp1252" else '"x"').encode(encoding))


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (lambda: "[" * 10**6, "line 1: brackets are more than 450 levels deep"),
        (lambda: '{"list": [' * 129 + "]}" * 129, r"\[0\]: the nest is more than 128 levels"),
        (lambda: '{"list": [' + "null," * 10**6 + "null]}", "more than 1,000,000 entries"),
        (lambda: " " * 2**26 + "null", "larger than the limit of 64 MiB"),
        (lambda: '{"dict": [[' + "[" * 17 + "]" * 17 + ", null]]}", "key is more than 16 levels"),
        (lambda: '{"dict": [[1, null], [1.0, null]]}', "duplicate key 1.0"),
        (lambda: '{"class": "A", "namedtuple": {"_fields": null}}', "cannot name a field"),
        (lambda: '{"class": "\\u001b[2J", "record": {}}', 'expected a name for "class"'),
    ],
)
def test_limits(load, node, message):
    with pytest.raises(ValueError, match=message):
        load(f'{{"specnest": 1, "spec": {node()}}}')


def test_a_class_name_is_only_text(load):
    name = "this.s; import this"
    loaded = load(json.dumps({"specnest": 1, "spec": {"class": name, "record": {"a": None}}}))
    assert (type(loaded).__name__, loaded.a) == (name, None)


def assert_loads_or_names_its_fault(load, content, name="spec.json"):
    try:
        loaded = load(content, name)
    except ValueError as error:
        assert type(error) is ValueError
        assert name in str(error)
        assert len(str(error)) < 1000
    else:
        assert not sn.diff(loaded, loaded)


def mutations(original):
    places = st.integers(0, len(original))
    pieces = st.binary(max_size=2) | st.sampled_from([b"-", b"9" * 30, b"e99", b"{", b'"', b"\\"])
    copies = st.builds(lambda at, size: original[at : at + size], places, st.integers(1, 60))
    edits = st.lists(st.tuples(places, st.integers(0, 9), pieces | copies), min_size=1, max_size=3)

    def apply(edits):
        data = original
        for at, removed, added in edits:
            data = data[:at] + added + data[at + removed :]
        return data

    return edits.map(apply)


@settings(max_examples=400)
@given(content=mutations(GOLDEN))
def test_mutated_bytes_meet_only_our_errors(load, content):
    assert_loads_or_names_its_fault(load, content)


def _slots(raw):
    for key in raw if isinstance(raw, dict) else range(len(raw)) if isinstance(raw, list) else ():
        yield raw, key
        yield from _slots(raw[key])


def test_every_value_swapped_for_another_meets_only_our_errors(load):
    document = json.loads(GOLDEN)
    others = [None, True, -1, 0.5, 2**64, 1e300, "", "inf", "mro", "_x_", "__class__", [], [[]], {}]
    for holder, key in list(_slots(document)):
        original = holder[key]
        for other in [*others, [original], {"list": original}]:
            holder[key] = other
            assert_loads_or_names_its_fault(load, json.dumps(document))
        holder[key] = original


@pytest.mark.parametrize("source", support.data_files("pbtxt/[npt]*.pbtxt"))
def test_mutated_pbtxt_meets_only_our_errors(load, source):
    support.need("google.protobuf")

    @given(mutations(source.read_bytes()))
    def check(content):
        assert_loads_or_names_its_fault(load, content, "spec.pbtxt")

    check()
