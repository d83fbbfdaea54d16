"""The figures of a summary, against exact arithmetic."""

import copy
import itertools
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
import support
from specnest import Spec

FIGURES = ["count", "mean", "std", "minimum", "maximum", "nonfinite", "below", "above"]
NAN, INF = np.nan, np.inf

# Each has broken some widely used code. All have six rows, so that they make one batch.
HARD = {
    "offset": np.float32([10000, 10001, 10002] * 2),
    "pixels": np.uint8([255, 254, 255, 0, 255, 200]),
    "ids": np.int64([2**62, 2**62 + 1, 2**62 + 2] * 2),
    "ends": np.int64([-(2**63), 2**63 - 1, 0, -1, 5, 2**63 - 1]),
    "hashes": np.uint64([2**64 - 1, 2**64 - 3, 2**64 - 2] * 2),
    "outlier": np.float32([3e38, 1, 2, 3, -4, 5]),
    "huge": np.float64([1.7e308, -1.7e308, 1.7e308, 0, 1, 1e200]),
    "tiny": np.float64([1e-200, 2e-200, 4e-200] * 2),
    "constant": np.float64([0.1] * 6),
    "holes": np.float32([NAN, 1, INF, 2, -INF, NAN]),
    "halves": np.float16([60000, 60000, -3, 0.5, 1, 2]),
    "flags": np.bool_([1, 0, 0, 1, 1, 1]),
}


def spec_of(batch):
    return {key: Spec(values.shape[1:], values.dtype) for key, values in batch.items()}


def figures_of(summary):
    return {name: getattr(summary, name) for name in FIGURES}


def assert_exact(found, key, values):
    for index in np.ndindex(values.shape[1:]):
        got = {name: np.asarray(found[name][key])[index].item() for name in FIGURES}
        assert_element(got, (key, index), values[(..., *index)])


def assert_element(got, key, values, precision=1e-14):
    """Hold one element's figures to Python's fractions."""
    finite = [Fraction(x) for x in values.tolist() if math.isfinite(x)]
    assert (got["count"], got["nonfinite"]) == (len(finite), len(values) - len(finite)), key
    if not finite:
        assert math.isnan(got["mean"]) and math.isnan(got["std"])
        return
    assert (got["minimum"], got["maximum"]) == (min(finite), max(finite)), key
    mean, reach = sum(finite) / len(finite), max(finite) - min(finite)
    assert abs(Fraction(got["mean"]) - mean) <= Fraction(precision) * (abs(mean) + reach), key
    variance = sum((x - mean) ** 2 for x in finite) / len(finite)
    assert abs(Fraction(got["std"]) ** 2 - variance) <= Fraction(10 * precision) * variance, key


def in_parts(batch, spec, *cuts):
    ends = itertools.pairwise([0, *cuts, None])
    return [sn.summarize({k: x[a:b] for k, x in batch.items()}, spec) for a, b in ends]


def test_hard_values_whole_and_merged(mode):
    """Compiling is slow, so the floats are the elements of one leaf."""
    floats = np.stack([x.astype("float64") for x in HARD.values() if x.dtype.kind == "f"], 1)
    batch = {"floats": floats, "hashes": HARD["hashes"]} | ({} if mode.traces else HARD)
    spec = sn.freeze(spec_of(batch))

    first = in_parts(support.to_backend(batch, mode.backend), spec, 1)[0]

    summarize = mode.wrap(lambda batch: sn.summarize(batch, spec) + first)
    found = support.to_numpy(figures_of(summarize(support.to_backend(batch, mode.backend))))
    for key, values in batch.items():
        assert_exact(found, key, np.concatenate([values, values[:1]]))


@given(st.data(), st.sampled_from(["bool", *support.INTEGERS, "float16", "float32", "float64"]))
def test_any_split_in_any_order(data, dtype):
    if dtype.startswith("float"):
        numbers = st.floats(width=int(dtype[5:]), allow_subnormal=dtype != "float64")
        numbers = numbers.filter(lambda x: not 0 < abs(x) < 1e-280)
    else:
        ends = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        numbers = st.integers(*ends)
    batch = {"x": np.array(data.draw(st.lists(numbers, max_size=20)), dtype)}
    cuts = sorted(data.draw(st.lists(st.integers(0, 20), max_size=5)))
    parts = data.draw(st.permutations(in_parts(batch, spec_of(batch), *cuts)))
    assert_exact(figures_of(sum(parts)), "x", batch["x"])


@pytest.mark.parametrize("dtype", ["bool", *support.INTEGERS, *support.FLOATS])
@pytest.mark.parametrize(("rows", "columns"), [(1, 3), (1001, 1), (403, 7), (37, 530)])
def test_every_dtype_and_width(dtype, rows, columns):
    """The widths and lengths leave a remainder in each of the C code's loops."""
    low = np.arange(columns) % 2 * (dtype != "bool")
    spec = Spec((columns,), dtype, low, 0 if dtype == "bool" else 90)
    values = np.random.default_rng(0).uniform(0, 100, (rows, columns)).round(1)
    if dtype in support.FLOATS and columns != 7:
        values.ravel()[5::11], values.ravel()[7::59] = NAN, -INF
    values = values.astype(spec.dtype)
    wide = values.astype(np.float64)
    finite = np.ma.masked_invalid(wide)
    expected = {
        "count": finite.count(0),
        "mean": finite.mean(0),
        "std": finite.std(0),
        "minimum": finite.min(0),
        "maximum": finite.max(0),
        "nonfinite": rows - finite.count(0),
        "below": (wide < spec.minimum).sum(0),
        "above": (wide > spec.maximum).sum(0),
    }
    # Data in a dtype other than the spec's takes the plain path.
    other = values.astype("float64" if dtype in support.FLOATS else "uint8")
    for data in (values, other)[: 2 - (dtype == "bool")]:
        for name, found in figures_of(sn.summarize(data, spec)).items():
            np.testing.assert_allclose(found, np.asarray(expected[name]), rtol=1e-12, err_msg=name)


def test_unknown_dims_are_pooled_and_bounds_are_for_each_element(mode):
    spec = sn.freeze(
        {
            "joints": Spec(("T", 2), "float32", [0, -1], [0.5, 0.04]),
            "ids": Spec((2, None), "int16", [[0], [3]], 8),
        }
    )
    rng = np.random.default_rng(0)
    batch = {
        "joints": rng.normal(size=(2, 3, 5, 2)).astype("float32"),
        "ids": rng.integers(0, 12, (2, 3, 2, 4), "int16"),
    }

    def run(batch):
        summary = sn.summarize(batch, spec)
        scaled = summary.standardize(batch)
        return figures_of(summary), scaled, summary.unstandardize(scaled)

    found, scaled, back = mode.run(run, batch)
    joints, ids = batch["joints"].reshape(-1, 2), batch["ids"].swapaxes(2, 3).reshape(-1, 2)
    np.testing.assert_allclose(found["std"]["joints"], joints.std(0, dtype="f8"))
    np.testing.assert_allclose(found["mean"]["ids"], ids.mean(0))
    assert found["count"]["joints"].tolist() == [30, 30]
    assert found["above"]["joints"].tolist() == (joints > [0.5, 0.04]).sum(0).tolist()
    assert found["below"]["ids"].tolist() == (ids < [0, 3]).sum(0).tolist()
    expected = (batch["joints"] - joints.mean(0)) / joints.std(0)
    np.testing.assert_allclose(scaled["joints"], expected, atol=1e-6)
    np.testing.assert_allclose(back["joints"], batch["joints"], atol=1e-6)
    support.assert_same(scaled["ids"], batch["ids"])
    assert scaled["joints"].dtype == np.float32


def test_leaves_without_numbers_and_complex_ones(backend):
    spec = {"name": Spec((), "string"), "z": Spec((1,), "complex64"), "none": Spec((0,), "int8")}
    batch = {"name": np.array(["a", "b"]), "z": np.complex64([[1 + 2j], [3 - 2j]])}
    batch = support.to_backend(batch | {"none": np.zeros((2, 0), "int8")}, backend)
    summary = sn.summarize(batch, spec, quantiles=True)
    summary += summary
    assert summary.mean["name"] is summary.quantile(0.5)["name"] is None
    assert support.to_numpy(summary.mean)["z"].tolist() == [[2, 0]]
    assert tuple(summary.count["none"].shape) == (0,)
    assert summary.to_spec() == spec
    support.assert_same(summary.standardize(batch), batch)


def test_the_other_kinds_of_leaf():
    spec = {
        "tool": sn.OneHotSpec(2, "float32"),
        "text": sn.TextSpec(max_length=3),
        "list": sn.SequenceSpec(Spec((), "float32"), max_length=2),
        "either": sn.OneOfSpec(Spec((), "int8"), Spec((2,), "bool")),
    }
    batch = sn.sample_spec_nest(spec, 0, (4,)) | {"tool": np.float32([[1, 0]] * 3 + [[0, 1]])}
    summary = sn.summarize(batch, spec)
    assert summary.mean["tool"].tolist() == [0.75, 0.25]
    assert [key for key, mean in summary.mean.items() if mean is not None] == ["tool"]
    assert summary.to_spec() == spec
    sn.validate(summary.standardize(batch), spec)
    sparse = {"s": sn.SparseSpec((2, 2), "float32")}
    with pytest.raises(NotImplementedError, match=r"s: .*sparse"):
        sn.summarize(sn.sample_spec_nest(sparse, 0), sparse)


def test_no_values():
    spec = {"x": Spec((2,), "float32", 0, 1), "n": Spec((), "int8")}
    empty = sn.summarize(sn.zero_spec_nest(spec, (0,)), spec, quantiles=True)
    assert empty.count["x"].tolist() == [0, 0]
    assert np.isnan([empty.mean["x"], empty.maximum["x"], empty.quantile(0.5)["x"]]).all()
    assert empty.to_spec(margin=1) == spec
    value = sn.sample_spec_nest(spec, 0)
    support.assert_same(empty.standardize(value), value)


def test_data_in_another_dtype_is_not_clipped_or_rounded():
    found = sn.summarize(np.int64([300, -1, 4]), Spec((), "uint8"))
    assert (found.mean, found.maximum, found.below, found.above) == (101, 300, 1, 1)
    assert found.to_spec() == Spec((), "uint8")
    found = sn.summarize(np.float64([0.7, 0.7 + 1e-12]), Spec((), "float32", 0, 0.7))
    assert (found.above, found.std) == (0, pytest.approx(5e-13, rel=1e-3))


def test_an_infinity_past_a_bound_counts_twice():
    found = sn.summarize(np.float32([INF, -INF, NAN]), Spec((), "float32", maximum=1))
    assert (found.nonfinite, found.above, found.below) == (3, 1, 0)


def test_a_long_or_scattered_batch_is_cut_up():
    values = np.broadcast_to(np.uint8([[1, 2], [3, 4]]), (2**23 + 1, 2, 2))[:, :, ::-1]
    found = sn.summarize(values, Spec((2,), "uint8"))
    assert (found.count.tolist(), found.mean.tolist()) == ([2**24 + 2] * 2, [3, 2])


def test_standardize_keeps_precision_and_spares_constants():
    values = np.float32([[2**23, 5, 0], [2**23 + 1, 5, 1e-5]])
    summary = sn.summarize(values, Spec((3,), "float32"))
    np.testing.assert_allclose(summary.standardize(values), [[-1, 0, -5e-6], [1, 0, 5e-6]])
    assert (summary.unstandardize(summary.standardize(values)) == values).all()


@pytest.mark.parametrize(
    ("values", "margin", "low", "high"),
    [
        (np.float32([[1, 5], [3, 5], [NAN, INF]]), 0.5, [0, 5], [4, 5]),
        (np.float32([[NAN, 1]]), 0, [-INF, 1], [INF, 1]),
        (np.float16([[-60000, 0], [60000, 0]]), 1, [-65504, 0], [65504, 0]),
        (np.uint8([[1, 100], [254, 200]]), 0.29, [0, 71], [255, 229]),
        (
            np.int64([[2**62 + 1, -9], [2**62 + 3, 2**62]]),
            2,
            [2**62 - 3, -(2**63)],
            [2**62 + 7, INF],
        ),
        (np.uint64([[2**64 - 2, 0]]), 1, [2**64 - 2, 0], [2**64 - 2, 0]),
        (np.bool_([[1, 0], [1, 1]]), 0, [1, 0], [1, 1]),
    ],
)
def test_to_spec(values, margin, low, high):
    found = sn.summarize(values, Spec((None, 2), values.dtype, name="a")).to_spec(margin=margin)
    assert (found, found.name) == (Spec((None, 2), values.dtype, low, high), "a")


def test_nothing_can_change_a_summary():
    values = np.int32([[1, 2]])
    summary = sn.summarize(values, Spec((2,), "int32"), quantiles=True)
    before = pickle.dumps(summary)
    for array in [values, *figures_of(summary).values(), *summary.to_arrays().values()]:
        array[...] = 9
    assert pickle.dumps(summary) == before
    assert copy.deepcopy(summary) is summary
    with pytest.raises(AttributeError, match="immutable"):
        summary.mean = 0


def test_summaries_and_data_of_different_backends_mix(backend):
    batch = {key: HARD[key] for key in ("offset", "ids")}
    plain = sn.summarize(batch, spec_of(batch))
    ours = sn.summarize(theirs := support.to_backend(batch, backend), spec_of(batch))
    for merged in (plain + ours, ours + plain, pickle.loads(pickle.dumps(ours)) + ours):
        assert type(merged.mean["ids"]) is type(theirs["ids"])
        assert_exact(support.to_numpy(figures_of(merged)), "ids", np.tile(batch["ids"], 2))
    support.assert_same(plain.standardize(theirs), ours.standardize(batch))


X = {"x": Spec((2,), "int32")}
ONE = {"x": np.int32([1, 2])}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda s: sn.summarize({"x": np.int32([1])}, X), sn.SpecError, "x: expected shape"),
        (lambda s: sn.summarize({"x": np.ones(2)}, X), TypeError, "x: cannot read float64"),
        (lambda s: sn.summarize({"x": np.uint64([2**63, 0])}, X), ValueError, "^x: "),
        (lambda s: s + sn.summarize({"y": 1}, {"y": Spec((), "int8")}), ValueError, "x: .*absent"),
        (
            lambda s: s + sn.summarize(ONE, {"x": Spec(2, "int32", 0)}),
            ValueError,
            "x: cannot merge",
        ),
        (lambda s: s + sn.summarize(ONE, X, quantiles=True), ValueError, "one without"),
        (lambda s: s + 1, TypeError, "unsupported operand"),
        (lambda s: s.quantile(0.5), ValueError, "pass quantiles=True"),
        (lambda s: s.quantile(50), ValueError, "between 0 and 1"),
        (lambda s: s.quantile("0.5"), TypeError, "must be a number"),
        (lambda s: s.to_spec(margin=NAN), ValueError, "margin"),
        (lambda s: s.standardize({}), sn.SpecError, "x: missing"),
        (lambda s: sn.Summary(), TypeError, "made by summarize"),
    ],
)
def test_faults(call, error, message):
    with pytest.raises(error, match=message):
        call(sn.summarize(ONE, X))
