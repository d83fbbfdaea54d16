"""What holds for every kind of leaf."""

import copy
import json
import pickle
from collections import namedtuple

import numpy as np
import pytest

import specnest as sn
from specnest import Dim, GraphSpec, OneHotSpec, OneOfSpec, SequenceSpec, Spec, TextSpec
from support import ROOT, assert_same, need, to_numpy

Pair = namedtuple("Pair", ["left", "right"])
X, DIE = Spec((2,), "float32", -1, 1), Spec((), "int8", 1, 6)
KINDS = {
    "text": TextSpec(min_length=1, max_length=3, alphabet="01é"),
    "texts": TextSpec((2,), max_length=5),
    "one-hot": OneHotSpec(4),
    "groups": OneHotSpec([3, 1, 2], "float32", shape=(2,)),
    "sequence": SequenceSpec({"x": X, "die": DIE}, min_length=1, max_length=4),
    "stacked": SequenceSpec(Pair(X, DIE), stacked=True),
    "one-of": OneOfSpec(X, {"word": TextSpec(max_length=2)}, None),
    "graph": GraphSpec(X, DIE),
    "no edges": GraphSpec({"x": X}),
    "nested": SequenceSpec(OneOfSpec(SequenceSpec(OneHotSpec(2), stacked=True), GraphSpec(DIE, X))),
    "dims": Spec((Dim("T", minimum=1, maximum=9) + 1, "T"), "int8"),
}


@pytest.fixture(params=KINDS)
def nest(request):
    return {"leaf": KINDS[request.param], "reward": Spec((), "float32")}


def sizes_for(nest):
    return {"T": 2} if "'T'" in repr(nest) else None


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    if type(value).__module__.startswith("tensorflow") and value.dtype == "string":
        return np.char.decode(np.array(value.numpy(), bytes), "utf-8").tolist()
    return None if value is None else to_numpy(value).tolist()


@pytest.mark.parametrize("outer", [(), (3,), (2, 0), (0, 2), (2, 3)])
def test_samples_conform_and_have_their_outer_shape(nest, outer):
    for seed in range(5):
        value = sn.sample_spec_nest(nest, seed, outer, sizes=sizes_for(nest))
        sn.validate(value, nest)
        assert sn.conforms(value, nest, outer_dims=outer)
        assert sn.conforms(value["leaf"], nest["leaf"], outer_dims=outer)
        assert sn.get_outer_shape(value, nest) == outer


def test_samples_are_portable(nest, backend):
    value = sn.sample_spec_nest(nest, 7, 3, sizes=sizes_for(nest), backend=backend)
    sn.validate(value, nest)
    found, expected = plain(value), plain(sn.sample_spec_nest(nest, 7, 3, sizes=sizes_for(nest)))
    assert found == expected


def test_samples_are_stable_and_divisible(nest):
    whole = plain(sn.sample_spec_nest(nest, 7, (4, 2), sizes=sizes_for(nest)))["leaf"]
    alone = {"leaf": nest["leaf"]}
    assert (
        plain(sn.sample_spec_nest(alone, 7, (3, 2), sizes=sizes_for(nest), start=1))["leaf"]
        == whole[1:]
    )
    assert plain(sn.sample_spec_nest(alone, 8, (4, 2), sizes=sizes_for(nest)))["leaf"] != whole


@pytest.mark.parametrize("outer", [(), (2, 3)])
def test_zeros_are_valid_unless_limits_exclude_them(nest, outer, backend):
    zeros = sn.zero_spec_nest(nest, outer, sizes=sizes_for(nest), backend=backend)
    assert tuple(sn.get_outer_shape(zeros, nest)) == outer
    assert sn.conforms(zeros, nest) == (nest["leaf"] not in (KINDS["text"], KINDS["sequence"]))


@pytest.mark.parametrize("outer", [(), (2,)])
def test_stack_and_unstack(nest, outer):
    items = [sn.sample_spec_nest(nest, seed, outer, sizes=sizes_for(nest)) for seed in range(3)]
    batch = sn.stack(items, nest)
    assert sn.conforms(batch, nest, outer_dims=(3, *outer))
    assert [plain(row) for row in sn.unstack(batch, nest)] == [plain(item) for item in items]


def test_copies_are_equal(nest):
    spec = nest["leaf"]
    names = {name: getattr(sn, name) for name in sn.__all__} | {"Pair": Pair}
    for twin in (copy.deepcopy(spec), eval(repr(spec), names)):
        assert twin == spec
        assert hash(twin) == hash(spec)
        assert type(twin) is type(spec)
    assert [other == spec for other in KINDS.values()].count(True) == 1
    if spec is not KINDS["stacked"]:  # pickle cannot find the test's own class
        assert pickle.loads(pickle.dumps(spec)) == spec
        assert b"specnest._" not in pickle.dumps(spec)


def test_files_hold_them_in_version_2(nest, tmp_path):
    sn.save(nest, tmp_path / "spec.json")
    loaded = sn.load(tmp_path / "spec.json")
    assert loaded == nest
    assert not sn.diff(loaded, nest)
    document = json.loads((tmp_path / "spec.json").read_text(encoding="utf-8"))
    assert document["specnest"] == 2
    schema = json.loads((ROOT / "docs" / "specnest-2.schema.json").read_text())
    need("jsonschema").validate(document, schema)
    (tmp_path / "old.json").write_text(json.dumps(document | {"specnest": 1}))
    with pytest.raises(ValueError, match=r"leaf: .* needs version 2"):
        sn.load(tmp_path / "old.json")


def test_version_1_is_written_where_it_will_do(tmp_path):
    sn.save([TextSpec((2,)), Spec((Dim("T"),), "bool")], tmp_path / "spec.json")
    assert json.loads((tmp_path / "spec.json").read_text())["specnest"] == 1


def test_the_golden_file_of_version_2(tmp_path):
    golden = ROOT / "tests" / "files" / "golden-v2.json"
    assert sn.load(golden) == KINDS
    sn.save(KINDS, tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == golden.read_bytes().replace(b"\r\n", b"\n")


def test_golden_samples():
    golden = json.loads((ROOT / "tests" / "kinds" / "golden-samples.json").read_text())
    assert plain(sn.sample_spec_nest(KINDS, 42, 2, sizes=sizes_for(KINDS))) == golden


@pytest.mark.parametrize(
    ("leaf", "message"),
    [
        ({"shape": [], "max_length": 3}, "'kind' is missing"),
        ({"kind": "txet"}, "unknown kind 'txet'"),
        ({"kind": "text", "min_length": -1}, "min_length cannot be negative"),
        ({"kind": "text", "alphabet": ""}, "alphabet is empty"),
        ({"kind": "text", "max_lenght": 1}, "did you mean 'max_length'"),
        ({"kind": "one_hot", "counts": [2, 0]}, "counts must be"),
        ({"kind": "one_hot", "counts": "3"}, "whole numbers"),
        ({"kind": "one_of", "options": []}, "at least one option"),
        ({"kind": "sequence"}, "'item' is missing"),
        ({"kind": "sequence", "item": {"dict": {"x": {"shape": []}}}}, r"\[\*\]\.x: .*'dtype'"),
        ({"kind": "graph", "nodes": None}, "needs a spec for its nodes"),
        ({"shape": [{"name": "T", "minimum": 3, "maximum": 2}], "dtype": "bool"}, "3 is above"),
    ],
)
def test_a_faulty_file_names_the_leaf(leaf, message, tmp_path):
    (tmp_path / "bad.json").write_text(json.dumps({"specnest": 2, "spec": {"dict": {"a": leaf}}}))
    with pytest.raises(ValueError, match=f"bad.json: a.*{message}"):
        sn.load(tmp_path / "bad.json")


def test_a_file_that_nests_too_deep(tmp_path):
    leaf = {"shape": [], "dtype": "bool"}
    for _ in range(400):
        leaf = {"kind": "sequence", "item": leaf}
    (tmp_path / "deep.json").write_text(json.dumps({"specnest": 2, "spec": leaf}))
    with pytest.raises(ValueError, match="nested more than 24 deep") as caught:
        sn.load(tmp_path / "deep.json")
    assert len(str(caught.value)) < 400


def test_describe_looks_inside():
    nest = {name: KINDS[name] for name in ("text", "one-hot", "sequence", "graph")}
    assert [line.split() for line in repr(sn.describe(nest)).splitlines()[1:-1]] == [
        line.split()
        for line in """graph graph ?
        graph.nodes (2,) float32 [-1.0, 1.0] 8
        graph.edges () int8 [1, 6] 1
        ['one-hot'] (4,) bool one-hot [4] 4
        sequence sequence length 1 to 4 ?
        sequence[*].die () int8 [1, 6] 1
        sequence[*].x (2,) float32 [-1.0, 1.0] 8
        text () string length 1 to 3, letters '01é' ?""".splitlines()
    ]


T = Dim("T")


@pytest.mark.parametrize(
    ("narrow", "wide", "detail"),
    [
        (TextSpec(max_length=3), Spec((), "string"), "a: limits length at most 3 -> none"),
        (TextSpec(alphabet="a"), TextSpec(alphabet="ab"), "letters 'a' -> letters 'ab'"),
        (OneHotSpec(3, "int8"), Spec((3,), "int8", 0, 1), "one-hot [3] -> [0, 1]"),
        (SequenceSpec(X, min_length=1), SequenceSpec(X), "length at least 1 -> none"),
        (SequenceSpec([DIE]), SequenceSpec([DIE.replace(maximum=7)]), "a[*][0]: maximum 6 -> 7"),
        (OneOfSpec(X), OneOfSpec(X, DIE), "1 option -> 2 options"),
        (GraphSpec(X), GraphSpec(X, DIE), "no edges -> none"),
        (GraphSpec(X, DIE), GraphSpec(X, DIE.replace(minimum=0)), "a.edges: minimum 1 -> 0"),
        (Spec(Dim("T", maximum=5), "bool"), Spec(("T",), "bool"), "shape"),
        (Spec(3, "bool"), Spec(Dim("T", minimum=3), "bool"), "shape"),
        (Spec((3, 4), "bool"), Spec((T, T + 1), "bool"), "shape"),
        (Spec((T, T + 1), "bool"), Spec((T, None), "bool"), "shape"),
        (Spec((T + 1, T + 2), "bool"), Spec((T, T + 1), "bool"), "shape"),
        (Spec(T + 1, "bool"), Spec(T, "bool"), "shape"),
    ],
)
def test_diff_knows_which_contains_which(narrow, wide, detail):
    changes = sn.diff({"a": narrow}, {"a": wide})
    assert (changes.old_fits_new, changes.new_fits_old) == (True, False)
    assert detail in str(changes[0])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (OneHotSpec([2, 3]), OneHotSpec([3, 2])),
        (SequenceSpec(X), SequenceSpec(X, stacked=True)),
        (OneOfSpec(X, DIE), OneOfSpec(DIE, X)),
        (SequenceSpec(X), Spec((), "string")),
        (Spec((T, T), "bool"), Spec((T, T + 1), "bool")),
    ],
)
def test_diff_of_those_that_contain_neither(a, b):
    changes = sn.diff(a, b)
    assert (changes.old_fits_new, changes.new_fits_old) == (False, False)


@pytest.mark.parametrize("name", ["text", "sequence", "one-of", "graph"])
def test_an_operation_that_makes_no_sense_names_the_leaf(name):
    nest = {"leaf": KINDS[name]}
    with pytest.raises(TypeError, match=r"^leaf: .* no place in a vector"):
        sn.flatten(sn.sample_spec_nest(nest, 0), nest)
    with pytest.raises(TypeError, match=r"^leaf: only a dense integer leaf"):
        sn.sample_spec_nest(nest, 0, mask={"leaf": np.ones(2, bool)})


def test_rows_move_as_they_do_in_a_list(nest):
    batch = sn.sample_spec_nest(nest, 0, 4, sizes=sizes_for(nest))
    rows = [plain(row) for row in sn.unstack(batch, nest)]

    def rows_of(value):
        return [plain(row) for row in sn.unstack(value, nest)]

    assert plain(sn.take(batch, nest, 2)) == rows[2]
    assert rows_of(sn.take(batch, nest, [3, 0])) == [rows[3], rows[0]]
    assert rows_of(sn.concatenate([batch, batch], nest)) == rows * 2
    assert rows_of(sn.take(sn.reshape_outer(batch, nest, (2, 2)), nest, 1)) == rows[2:]
    assert plain(sn.convert(batch, nest)) == plain(sn.clip(batch, nest)) == plain(batch)


def test_specs_that_are_made_inside_compiled_code(mode):
    def run(seed):
        nest = {
            "x": Spec((2,), "float32", 0, [1, 2]),
            "gear": Spec((), "int32", 1, 3),
            "key": OneHotSpec([2, 3]),
            "row": Spec((Dim("T", maximum=9) + 1,), "int8"),
        }
        batch = sn.sample_spec_nest(nest, seed, 4, sizes={"T": 2}, backend=mode.backend)
        rows = sn.take(sn.concatenate([batch, sn.clip(batch, nest)], nest), nest, slice(1, 7))
        rows = sn.convert(sn.reshape_outer(sn.normalize(rows, nest), nest, (2, -1)), nest)
        return sn.flatten(rows, nest), sn.conforms(batch, nest), sn.stack([batch], nest)

    assert_same(mode.run(run, np.int32(3)), run(3))


def test_a_nest_frozen_in_compiled_code_outlives_it():
    torch = need("torch")
    make = torch.compile(lambda x: (x + 1, sn.freeze({"die": DIE})), backend="eager")
    assert sn.zero_spec_nest(make(torch.ones(1))[1]) == {"die": 0}


@pytest.mark.parametrize(
    "use",
    [sn.clip, sn.flatten, sn.convert, sn.unstack, lambda batch, spec: sn.take(batch, spec, 0)],
    ids=["clip", "flatten", "convert", "unstack", "take"],
)
def test_fast_paths_take_a_nest_that_torch_froze_in_compiled_code(use):
    torch, spec = need("torch"), {"die": DIE}
    torch.compiler.reset()
    frozen = torch.compile(lambda x: (x + 1, sn.freeze(spec)), backend="eager")(torch.ones(1))[1]
    batch = sn.sample_spec_nest(spec, 0, 3)
    assert_same(use(batch, frozen), use(batch, spec))
