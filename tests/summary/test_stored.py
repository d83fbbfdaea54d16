import collections
import enum
import pickle

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec

SPEC = {
    "arm": {"q": Spec((1,), "float32", 0, 2)},
    "a.b": [Spec((), "uint8")],
    "s": Spec((), "string"),
}
BATCH = {"arm": {"q": np.float32([[1], [3]])}, "a.b": [np.uint8([4, 4])], "s": np.array(["a", "b"])}

# Version 1, which every later release must read.
STORED = {
    "specnest_summary": np.int64(1),
    "specnest_quantiles": np.int64(1),
    "['a.b'][0]:count": np.int64(2),
    "['a.b'][0]:nonfinite": np.int64(0),
    "['a.b'][0]:below": np.int64(0),
    "['a.b'][0]:above": np.int64(0),
    "['a.b'][0]:mean": np.float64(4),
    "['a.b'][0]:mean_rest": np.float64(0),
    "['a.b'][0]:std": np.float64(0),
    "['a.b'][0]:minimum": np.int64(4),
    "['a.b'][0]:maximum": np.int64(4),
    "['a.b'][0]:quantile_values": np.float32([4, 4]),
    "['a.b'][0]:quantile_weights": np.float64([1, 1]),
    "arm.q:count": np.int64([2]),
    "arm.q:nonfinite": np.int64([0]),
    "arm.q:below": np.int64([0]),
    "arm.q:above": np.int64([1]),
    "arm.q:mean": np.float64([2]),
    "arm.q:mean_rest": np.float64([0]),
    "arm.q:std": np.float64([1]),
    "arm.q:minimum": np.float64([1]),
    "arm.q:maximum": np.float64([3]),
    "arm.q:quantile_values": np.float32([[1, 3]]),
    "arm.q:quantile_weights": np.float64([[1, 1]]),
}


def test_version_1_is_written_and_read(backend, tmp_path):
    arrays = sn.summarize(support.to_backend(BATCH, backend), SPEC, quantiles=True).to_arrays()
    assert {type(array) for array in arrays.values()} == {np.ndarray}
    support.assert_same(arrays, STORED)
    np.savez(tmp_path / "stats.npz", **STORED)
    with np.load(tmp_path / "stats.npz") as file:
        for source in (file, support.to_backend(STORED, backend)):
            summary = sn.Summary.from_arrays(source, SPEC)
            support.assert_same(summary.to_arrays(), STORED)
            assert summary.quantile(0.9)["arm"]["q"] == 3


def test_a_restored_summary_goes_on_exactly():
    spec = Spec((), "int64")
    first = sn.summarize(np.int64([2**62, 2**62 + 1]), spec)
    restored = sn.Summary.from_arrays(first.to_arrays(), spec)
    assert (restored + sn.summarize(2**62 + 2, spec)).std == pytest.approx((2 / 3) ** 0.5)


def test_a_pickle_names_only_public_things():
    pickled = pickle.dumps(sn.summarize(BATCH, SPEC, quantiles=True))
    assert b"specnest._" not in pickled
    support.assert_same(pickle.loads(pickled).to_arrays(), STORED)


def test_every_leaf_has_keys_of_its_own():
    keys = [None, 0, "0", b"0", (0,), enum.Enum("E", "a").a, "E.a", "a.b", "a:count", "é"]
    spec = {"a": {"b": Spec((), "int8")}} | dict.fromkeys(keys, Spec((), "int8"))
    arrays = sn.summarize(sn.zero_spec_nest(spec), spec).to_arrays()
    assert collections.Counter(key.rpartition(":")[2] for key in arrays)["mean"] == len(spec)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"specnest_summary": None}, "no summary"),
        ({"specnest_summary": np.int64(3)}, "version 3: upgrade"),
        ({"arm.q:std": None}, r"arm.q: the array 'arm.q:std' is missing"),
        ({"arm.q:quantile_values": None}, "arm.q: .* is missing"),
        ({"leg:mean": np.float64(1)}, "'leg:mean' belongs to no leaf"),
        ({"arm.q:mean": np.zeros(2)}, r"arm.q: .* shape \(2,\), expected \(1,\)"),
        ({"arm.q:quantile_values": np.zeros(2)}, r"arm.q: .* shape \(2,\)"),
        ({"arm.q:count": np.float64([2.5])}, "arm.q: .* dtype float64"),
        ({"arm.q:count": np.int64([-1])}, "arm.q: .* negative"),
        ({"arm.q:mean": np.float64([np.nan])}, "arm.q: .* NaN"),
    ],
)
def test_damaged_arrays(changes, message):
    arrays = {key: array for key, array in (STORED | changes).items() if array is not None}
    with pytest.raises(ValueError, match=message):
        sn.Summary.from_arrays(arrays, SPEC)


JOINTS = Spec((2,), "float32", element_names=["pan", "lift"], units=["rad", None])
CONTRADICTING = [JOINTS.replace(element_names=["lift", "pan"]), JOINTS.replace(units="deg")]


def test_version_2_holds_names_and_units(backend):
    arrays = sn.summarize({"q": np.float32([1, 2])}, {"q": JOINTS}).to_arrays()
    assert arrays["specnest_summary"] == 2
    assert arrays["q:element_names"].tobytes() == b'["pan", "lift"]'
    assert arrays["q:units"].tobytes() == b'["rad", null]'
    for spec in (JOINTS, Spec((2,), "float32"), JOINTS.replace(units=["rad", "m"])):
        summary = sn.Summary.from_arrays(support.to_backend(arrays, backend), {"q": spec})
        assert summary.to_spec() == {"q": spec.replace(minimum=[1, 2], maximum=[1, 2])}
    for spec in CONTRADICTING:
        with pytest.raises(sn.SpecError, match="q: the spec contradicts the summary"):
            sn.Summary.from_arrays(arrays, {"q": spec})


def test_arrays_without_names_take_those_of_the_spec():
    arrays = sn.summarize(np.float32([1, 2]), Spec((2,), "float32")).to_arrays()
    assert sn.Summary.from_arrays(arrays, JOINTS).to_spec().element_names == ("pan", "lift")


@pytest.mark.parametrize("other", [*CONTRADICTING, Spec((2,), "float32")])
def test_summaries_that_differ_in_names_or_units_are_not_added(other):
    a, b = (sn.summarize({"q": np.float32([1, 2])}, {"q": spec}) for spec in (JOINTS, other))
    with pytest.raises(ValueError, match="q: cannot merge summaries whose elements differ"):
        a + b
