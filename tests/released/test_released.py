"""Whatever release 0.1.0 stored still opens, whole. write.py made the files."""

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
from specnest.compat.tf_agents.specs import array_spec

STORED = Path(__file__).with_name("0.1.0")
GEAR = sn.Spec((), "int32", 0, 5)
Step = collections.namedtuple("Step", ["reward", "state"])
Side = enum.Enum("Side", ["LEFT", "RIGHT"])


@dataclasses.dataclass
class State:
    grip: object


@pytest.fixture(params=["as stored", "pickled again"])
def unpickle(request):
    def read(name):
        found = pickle.loads((STORED / f"{name}.pickle").read_bytes())
        return found if request.param == "as stored" else pickle.loads(pickle.dumps(found))

    # NumPy unpickles an array's dtype flags into the one shared bfloat16. Where versions differ in
    # them, its hash changes, and JAX no longer knows it in the tests that follow.
    bfloat16 = np.dtype(ml_dtypes.bfloat16)
    state = bfloat16.__reduce__()[2]
    yield read
    bfloat16.__setstate__(state)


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


def test_a_spec_file_loads_and_is_saved_as_it_was(tmp_path):
    loaded = sn.load(STORED / "spec.json")
    check_specs(loaded["specs"])
    check_arms(loaded["arms"])
    sn.save(loaded, tmp_path / "spec.json")
    assert (tmp_path / "spec.json").read_bytes() == (STORED / "spec.json").read_bytes()


def test_pickled_specs(unpickle):
    check_specs(unpickle("specs"))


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
def folder(tmp_path):
    return shutil.copytree(STORED / "buffer", tmp_path / "buffer")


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
