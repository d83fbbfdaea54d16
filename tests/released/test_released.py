"""Whatever a release stored still opens, whole. write.py made the files."""

import collections
import dataclasses
import enum
import pickle
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import specnest as sn
import support
from specnest import datasets
from specnest.compat.tf_agents.specs import array_spec

FIRST, SECOND = Path(__file__).with_name("0.1.0"), Path(__file__).with_name("9cc01f6")
GEAR = sn.Spec((), "int32", 0, 5)
Step = collections.namedtuple("Step", ["reward", "state"])
Side = enum.Enum("Side", ["LEFT", "RIGHT"])


@dataclasses.dataclass
class State:
    grip: object


@pytest.fixture(params=[FIRST, SECOND], ids=lambda folder: folder.name)
def stored(request):
    return request.param


since_the_second = pytest.mark.parametrize("stored", [SECOND], ids=[SECOND.name])


@pytest.fixture(params=["as stored", "pickled again"])
def unpickle(request, stored):
    def read(name):
        found = pickle.loads((stored / f"{name}.pickle").read_bytes())
        return found if request.param == "as stored" else pickle.loads(pickle.dumps(found))

    return read


def check_specs(specs):
    assert specs == {
        "plain": sn.Spec((2, None, "T"), "complex64"),
        "bounded": sn.Spec((2, 3), "float32", -np.inf, [0.1, 2, np.inf]),
        "half": sn.Spec((), "bfloat16", -1),
        "words": sn.Spec((2,), "string"),
        "sparse": sn.SparseSpec((9, 9), "int32"),
        "scalar": sn.Spec((), "int64", 5, 7),
    }
    assert (specs["bounded"].name, specs["half"].maximum) == ("joints", None)
    assert type(specs["sparse"]) is sn.SparseSpec
    assert type(sn.sample_spec_nest(specs["scalar"], seed=0)) is np.int64


def check_arms(arms):
    assert arms == {Side.LEFT: Step(sn.Spec((), "float32"), State(sn.Spec((2,), "uint8", 0, 9)))}
    assert arms[Side.LEFT].state.grip.maximum == 9
    sn.validate({Side.LEFT: Step(np.float32(1), State(np.uint8([0, 9])))}, arms)


def test_a_spec_file_loads_and_is_saved_as_it_was(stored, tmp_path):
    loaded = sn.load(stored / "spec.json")
    check_specs(loaded["specs"])
    check_arms(loaded["arms"])
    sn.save(loaded, tmp_path / "spec.json")
    assert (tmp_path / "spec.json").read_bytes() == (stored / "spec.json").read_bytes()


def test_pickled_specs(unpickle):
    check_specs(unpickle("specs"))


def test_unpickling_leaves_the_shared_bfloat16_as_it_was(stored):
    bfloat16 = np.dtype(ml_dtypes.bfloat16)
    before = bfloat16.__reduce__(), hash(bfloat16)
    pickles = [file.read_bytes() for file in stored.glob("*.pickle")]
    for spec in (sn.Spec((), bfloat16, 0), array_spec.ArraySpec((), bfloat16)):
        # As another version of ml_dtypes would write it, with one more flag.
        ours, theirs = (b"I2\nI2\nI%d\nt" % (bfloat16.flags ^ flag) for flag in (0, 16))
        assert ours in pickle.dumps(spec, 0)
        pickles.append(pickle.dumps(spec, 0).replace(ours, theirs))
    for pickled in pickles:
        pickle.loads(pickled)
        assert (bfloat16.__reduce__(), hash(bfloat16)) == before


def test_unpickling_as_the_first_use_of_bfloat16_leaves_it_as_it_was():
    script = f"""
import pickle, ml_dtypes, numpy
before = hash(numpy.dtype(ml_dtypes.bfloat16))
pickle.load(open({str(FIRST / "specs.pickle")!r}, "rb"))
print(hash(numpy.dtype(ml_dtypes.bfloat16)) == before)
"""
    assert support.run_python(script) == "True"


def test_a_pickled_named_tuple_record_and_enum_key_that_were_loaded(unpickle):
    check_arms(unpickle("loaded"))


def test_a_pickled_frozen_nest(unpickle):
    frozen = unpickle("frozen")
    fresh = sn.freeze(collections.OrderedDict(z=[GEAR, None], a=(sn.Spec((), "int64", 5, 7),)))
    assert (frozen, hash(frozen)) == (fresh, hash(fresh))
    sample = sn.sample_spec_nest(frozen, seed=3)
    assert sample == {"z": [1, None], "a": (7,)}
    assert type(sample["a"][0]) is np.int64


def test_a_pickled_diff(unpickle):
    changes = unpickle("diff")
    assert changes == sn.diff({"gear": GEAR}, {"gear": GEAR.replace(maximum=6), "horn": GEAR})
    assert str(changes).startswith("gear: maximum 5 -> 6\nhorn: added")
    assert (changes[0].old_fits_new, changes.old_fits_new) == (True, False)


def test_a_pickled_description(unpickle):
    table = unpickle("description")
    assert table.nbytes == 4
    assert repr(table).splitlines()[1].split() == ["gear", "()", "int32", "[0,", "5]", "4"]
    assert "2 leaves, at least 4 bytes" in table._repr_html_()


def test_pickled_errors(unpickle):
    both, one = unpickle("errors")
    assert type(both) is sn.SpecError
    assert str(both).startswith("horn: missing\ngear[1]: 7 is above the maximum 5")
    (fault,) = one.violations
    assert (fault.path, fault.kind, fault.value) == (("gear",), "bounds", 7)
    assert (fault.expected, fault.index, fault.count) == ((0, 5), (1,), 2)


def test_pickled_kernel_info(unpickle):
    info = unpickle("kernel_info")
    assert (type(info), info.kernel, info.threads) == (type(sn.kernel_info()), "avx2", 2)


def test_pickled_specs_of_the_drop_in(unpickle):
    speed, gear = unpickle("array_specs")
    assert (speed, speed.name) == (array_spec.ArraySpec((2,), "float32"), "speed")
    assert (gear, gear.name) == (array_spec.BoundedArraySpec((2,), "int64", 0, [1, 4]), "gear")


@pytest.fixture
def folder(stored, tmp_path):
    return shutil.copytree(stored / "buffer", tmp_path / "buffer")


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_buffer_opens(folder, mode):
    spec = sn.load(folder / "spec.json", classes=[Step, State])
    buffer = sn.allocate(spec, 3, path=folder, mode=mode, sizes={"J": 2})
    assert buffer["step"].reward.astype(float).tolist() == [0.5, -2, 3]
    assert buffer["step"].state.grip.tolist() == [False, True, False]
    assert buffer["joints"].tolist() == [[0, 0.25], [0.5, 0.75], [1, -1]]
    assert (buffer["gear"].tolist(), buffer["empty"].shape) == ([1, 2, 5], (3, 0))
    sn.validate(buffer, spec)


def test_a_buffer_is_replaced(folder):
    assert sn.allocate(GEAR, 2, path=folder, mode="w").tolist() == [0, 0]
    assert sorted(file.name for file in folder.iterdir()) == ["0.npy", "spec.json"]


def test_a_new_buffer_is_laid_out_as_the_release_did(folder, tmp_path):
    spec = sn.load(folder / "spec.json")
    old = sn.allocate(spec, path=folder, mode="r")
    sn.stack(
        sn.unstack(old, spec), spec, out=sn.allocate(spec, 3, path=tmp_path / "b", sizes={"J": 2})
    )
    assert contents(tmp_path / "b") == contents(folder)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


POINT = {"x": sn.Spec((), "int8", 0, 9)}
TIME = sn.Dim("T", minimum=1, maximum=4)
KINDS = {
    "dims": sn.Spec((TIME, sn.Dim("T") + 1), "float32"),
    "text": sn.TextSpec((2,), min_length=1, max_length=4, alphabet="ACGT"),
    "one_hot": sn.OneHotSpec([3, 2], "int8", shape=(2,)),
    "sequence": sn.SequenceSpec(POINT, min_length=1, max_length=3),
    "stacked": sn.SequenceSpec(POINT, max_length=3, stacked=True),
    "one_of": sn.OneOfSpec(POINT, sn.TextSpec(max_length=20)),
    "graph": sn.GraphSpec(sn.Spec((2,), "float32", 0, 1), sn.Spec((), "int8", 1, 4)),
}
SUMMARISED = {
    "joints": sn.Spec((2,), "float32", 0, [3, 0.04]),
    "gear": sn.Spec((), "int64", 0, 5),
    "half": sn.Spec((), "bfloat16", -1, 1),
    "task": sn.Spec((), "string"),
}


def test_a_spec_file_of_version_2_loads_and_is_saved_as_it_was(tmp_path):
    loaded = sn.load(SECOND / "spec-2.json")
    assert loaded == KINDS
    sn.save(loaded, tmp_path / "spec.json")
    assert (tmp_path / "spec.json").read_bytes() == (SECOND / "spec-2.json").read_bytes()


@since_the_second
def test_pickled_kinds_and_dims(unpickle):
    assert unpickle("kinds") == KINDS
    assert unpickle("dim") == TIME + 1
    frozen, fresh = unpickle("frozen_kinds"), sn.freeze(KINDS)
    assert (frozen, hash(frozen)) == (fresh, hash(fresh))


@since_the_second
@pytest.mark.parametrize("name", ["plain", "normalized", "all one-hot", "one pixel", "sized"])
def test_a_pickled_layout_feeds_a_trained_network_as_it_did(unpickle, name):
    layout, value, vector, back = unpickle("layouts")[name]
    typed = layout.unflatten(np.array(vector))
    if isinstance(value, dict):
        assert {key: leaf.tolist() for key, leaf in typed.items()} == back
        value = {key: np.array(value[key], leaf.dtype) for key, leaf in typed.items()}
    else:
        assert typed.tolist() == back
        value = np.array(value, typed.dtype)
    assert layout.flatten(value).tolist() == vector


def check_summary(summary, has_quantiles):
    assert summary.count["joints"].tolist() == [3, 2]
    assert summary.mean["joints"].tolist() == [2, 0.25]
    np.testing.assert_allclose(summary.std["joints"], [np.sqrt(2 / 3), 0.25])
    assert summary.above["joints"].tolist() == summary.nonfinite["joints"].tolist() == [0, 1]
    assert (summary.minimum["gear"], summary.maximum["gear"], summary.below["gear"]) == (-1, 5, 1)
    assert (summary.mean["half"], summary.mean["task"]) == (0.5, None)
    assert (summary + summary).count["gear"] == 6
    if has_quantiles:
        assert summary.quantile(0.5)["joints"].tolist() == [2, 0]
    else:
        with pytest.raises(ValueError, match="quantiles"):
            summary.quantile(0.5)


@since_the_second
def test_pickled_summaries(unpickle):
    plain, with_quantiles = unpickle("summaries")
    check_summary(plain, False)
    check_summary(with_quantiles, True)


@pytest.mark.parametrize("name", ["summary", "quantiles"])
def test_a_summarys_arrays_load_and_are_given_as_they_were(name):
    with np.load(SECOND / f"{name}.npz") as file:
        arrays = dict(file)
    summary = sn.Summary.from_arrays(arrays, SUMMARISED)
    check_summary(summary, name == "quantiles")
    np.testing.assert_equal(summary.to_arrays(), arrays)


@since_the_second
def test_a_pickled_diff_and_description_with_paths_into_leaves(unpickle):
    changed = KINDS | {
        "sequence": KINDS["sequence"].replace(item={"x": sn.Spec((), "int8", 0, 5)}),
        "one_of": sn.OneOfSpec({"x": sn.Spec((), "int8", 0, 99)}, sn.TextSpec(max_length=20)),
    }
    changes = unpickle("diff_kinds")
    assert changes == sn.diff(KINDS, changed)
    assert str(changes).startswith("one_of[option 0].x: maximum 9 -> 99\nsequence[*].x: maximum")
    table = unpickle("description_kinds")
    rows = [line.split() for line in repr(table).splitlines()]
    assert ["sequence[*].x", "()", "int8", "[0,", "9]", "1"] in rows
    assert "sequence[*].x" in table._repr_html_()


@since_the_second
@pytest.mark.parametrize(
    ("name", "classes", "message"),
    [
        ("inner", [sn.SpecError], "route[1].x: 12 is above the maximum 9"),
        ("index", [IndexError, ValueError], "gear: index 5 is out of range"),
        ("ragged", [TypeError, NotImplementedError], "words: a ragged tensor has no shape"),
        ("leaf", [TypeError, ValueError, AttributeError], "gear: expected a spec"),
        ("shape", [TypeError, ValueError], "every dim must be known"),
        ("no nests", [IndexError, ValueError], "there must be at least one nest"),
    ],
)
def test_other_pickled_errors(unpickle, name, classes, message):
    error = unpickle("other_errors")[name]
    assert all(isinstance(error, cls) for cls in classes)
    assert str(error).startswith(message)


@since_the_second
def test_a_graph_that_was_pickled_without_gymnasium(unpickle):
    graph, fresh = unpickle("graph"), sn.sample_spec_nest(KINDS["graph"], seed=0)
    assert graph._fields == ("nodes", "edges", "edge_links")
    np.testing.assert_equal(tuple(graph), tuple(fresh))
    sn.validate(graph, KINDS["graph"])


@since_the_second
def test_pickled_reports(unpickle, tmp_path):
    found = unpickle("reports")
    bad, good = found["bad"], found["good"]
    np.savez(tmp_path / "run.npz", gear=np.int32([1]))
    fresh = datasets.check(tmp_path / "run.npz", {"gear": GEAR})
    assert (type(bad), vars(bad).keys()) == (type(fresh), vars(fresh).keys())
    assert (bad.ok, bad.episodes, bad.unchecked, good.ok, repr(good)) == (False, 2, {}, True, "ok")
    assert [(tuple(fault.source), fault.path, fault.kind) for fault in bad.violations] == [
        (("a.npz", None), ("grip",), "bounds"),
        (("b.npz", None), ("gear",), "missing"),
        (("b.npz", None), ("grip",), "bounds"),
    ]
    total = bad.totals[("grip",), "bounds"]
    assert (total.values, total.sources) == (3, 2)
    assert repr(bad).startswith("a.npz: grip[1]: 0.75 is above the maximum 0.5")
    assert found["error"].violations[0].source.file == "b.npz"
    assert str(found["error"]) == "b.npz: gear: missing"
