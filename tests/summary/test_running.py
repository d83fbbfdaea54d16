"""Masks, parts, clipping and checkpoints: what a training loop asks of a summary."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
import support
from specnest import Spec

SPEC = {
    "obs": {"x": Spec((2,), "float32", -1, 1), "t": Spec(("T", 1), "float32")},
    "n": Spec((), "int32", 0, 5),
}


def make_batch(*outer, seed=0):
    rng = np.random.default_rng(seed)
    x, t = (rng.normal(3, 2, (*outer, *shape)).astype("float32") for shape in [(2,), (3, 1)])
    return {"obs": {"x": x, "t": t}, "n": rng.integers(-3, 9, outer, "int32")}


def assert_close(actual, expected, tolerance=1e-12):
    actual, expected = actual.to_arrays(), expected.to_arrays()
    assert actual.keys() == expected.keys()
    for key in (key for key in expected if not key.endswith("_rest")):
        np.testing.assert_allclose(actual[key], expected[key], tolerance, tolerance, err_msg=key)


def rows_of(batch, mask):
    return support.map_nest(lambda x: x[mask], batch)


def test_only_the_rows_of_a_mask_count(mode):
    batch, mask = make_batch(2, 3), np.bool_([[1, 0, 1], [0, 0, 1]])
    batch["obs"]["x"][0, 1], batch["n"][1, :2] = [np.nan, 3e38], [-(2**31), 2**31 - 1]
    summarize = mode.wrap(lambda batch, mask: sn.summarize(batch, SPEC, mask=mask))
    for rows in (mask, mask & False):
        found = summarize(*support.to_backend((batch, rows), mode.backend))
        assert_close(found, sn.summarize(rows_of(batch, rows), SPEC))


@given(st.lists(st.booleans(), max_size=12), st.booleans())
def test_a_mask_and_its_opposite_add_up_to_the_whole(flags, quantiles):
    batch, mask = make_batch(len(flags)), np.array(flags, bool)
    parts = [sn.summarize(batch, SPEC, mask=rows, quantiles=quantiles) for rows in (mask, ~mask)]
    assert parts[0].count["n"] == sum(flags)
    whole = sn.summarize(batch, SPEC, quantiles=quantiles)
    for read in [lambda s: s.std, lambda s: s.above, lambda s: quantiles and s.quantile(0.5)]:
        for a, b in zip(*(support.leaves(read(s)) for s in (sum(parts), whole)), strict=True):
            np.testing.assert_allclose(a, b, 1e-12)


def test_a_mask_over_lazy_arrays_and_over_one_row(tmp_path):
    spec, values = Spec((4,), "float64"), np.random.default_rng(0).normal(size=(70_000, 2, 4))
    np.save(tmp_path / "x.npy", values)
    mask = values[..., 0] > 1
    found = sn.summarize(np.load(tmp_path / "x.npy", mmap_mode="r"), spec, mask=mask)
    assert_close(found, sn.summarize(values[mask], spec))
    assert [sn.summarize(values[0, 0], spec, mask=it).count[0] for it in (True, False)] == [1, 0]


@pytest.mark.parametrize(
    ("mask", "kind"),
    [
        (np.ones(2, bool), "shape"),
        (np.ones((2, 1), bool), "shape"),
        (np.ones((2, 3), int), "dtype"),
    ],
)
def test_a_wrong_mask(backend, mask, kind):
    batch, mask = support.to_backend((make_batch(2, 3), mask), backend)
    with pytest.raises(sn.SpecError, match=r"^mask: expected") as caught:
        sn.summarize(batch, SPEC, mask=mask)
    assert caught.value.violations[0].kind == kind


def test_masked_arrays_are_refused(tmp_path):
    spec, hidden = Spec((), "float64"), np.ma.array([1.0, 99.0], mask=[False, True])
    summary = sn.summarize(np.ones(2), spec)
    np.save(tmp_path / "x.npy", np.ones(2))
    lazy = np.load(tmp_path / "x.npy", mmap_mode="r")
    for call in [
        lambda: sn.summarize(hidden, spec),
        lambda: sn.summarize([lazy, hidden], [spec, spec]),
        lambda: sn.summarize(np.ones(2), spec, mask=hidden > 0),
        lambda: summary.standardize(hidden),
        lambda: summary.unstandardize(hidden),
        lambda: sn.Summary.from_arrays(summary.to_arrays() | {":mean": np.ma.array(1.0)}, spec),
    ]:
        with pytest.raises(sn.SpecError, match="MaskedArray"):
            call()


AGENTS = {"ann": SPEC["obs"]["x"], "bo": sn.OptionalSpec(SPEC["obs"]), "cy": SPEC["obs"]["x"]}


def test_an_absent_entry_adds_nothing_and_is_not_standardized(backend):
    spec, first, later = sn.freeze(AGENTS), make_batch(4)["obs"], make_batch(4, seed=1)["obs"]
    start = sn.summarize({"ann": first["x"], "bo": first, "cy": first["x"] * 9}, spec)

    def step(batch):
        total = start + sn.summarize(batch, spec)
        return total.count, total.standardize(batch)

    batch = support.to_backend({"ann": later["x"], "cy": later["x"] * 9}, backend)
    count, scaled = support.to_numpy(step(batch))
    assert (count["bo"]["x"].tolist(), count["cy"].tolist()) == ([4, 4], [8, 8])
    assert list(scaled) == ["ann", "cy"]
    both = np.concatenate([first["x"], later["x"]])
    np.testing.assert_allclose(scaled["cy"], (later["x"] - both.mean(0)) / both.std(0), atol=1e-5)


def test_an_absent_entry_beside_lazy_arrays_keeps_its_spec(tmp_path):
    np.save(tmp_path / "x.npy", x := np.float32([[0, 1]]))
    batch = {"ann": np.load(tmp_path / "x.npy", mmap_mode="r"), "cy": x}
    summary = pickle.loads(pickle.dumps(sn.summarize(batch, AGENTS, quantiles=True)))
    assert summary["bo"].count["x"].tolist() == [0, 0]
    assert summary.to_spec(quantiles=(0.1, 0.9))["bo"] == AGENTS["bo"]


def test_a_part_of_a_summary(mode):
    summary = sn.summarize(batch := make_batch(5), SPEC)
    expected = sn.summarize(batch["obs"], SPEC["obs"]).standardize(batch["obs"])
    found = mode.run(lambda x: summary["obs"]["x"].standardize(x), batch["obs"]["x"])
    np.testing.assert_allclose(found, expected["x"], atol=1e-6)


def test_parts_keep_their_quantiles_and_can_be_added():
    batch = make_batch(5)
    summary = sn.summarize([batch, batch["n"]], [SPEC, SPEC["n"]], quantiles=True)
    alone = sn.summarize(batch["obs"]["x"], SPEC["obs"]["x"], quantiles=True)
    assert_close(summary[0]["obs"]["x"] + summary[0, "obs", "x"], alone + alone)
    assert summary[-1].quantile(0.5) == np.median(batch["n"])
    with pytest.raises(KeyError, match="ob"):
        summary[0]["ob"]
    with pytest.raises(TypeError, match="not iterable"):
        list(summary)


def test_clip(mode):
    spec = sn.freeze({"x": Spec((), "float32"), "h": Spec((), "float16"), "n": Spec((), "int32")})
    seen = {"x": np.float32([-1, 1]), "h": np.float16([-1, 1]), "n": np.int32([0, 1])}
    summary = sn.summarize(seen, spec)
    values = np.array([-np.inf, -9, 0.25, 9, np.nan])
    batch = {"x": values.astype("float32"), "h": values.astype("float16"), "n": np.int32([9] * 5)}
    found = mode.run(lambda batch: summary.standardize(batch, clip=0.3), batch)
    for key in "xh":
        np.testing.assert_allclose(found[key], [-0.3, -0.3, 0.25, 0.3, np.nan], 1e-3)
        assert np.abs(found[key][:4].astype("float64")).max() <= 0.3
    assert found["n"].tolist() == [9] * 5


@pytest.mark.parametrize("clip", [0, -1, np.nan, "5", True])
def test_a_wrong_clip(clip):
    with pytest.raises((TypeError, ValueError), match="clip must be"):
        sn.summarize(1.0, Spec((), "float32")).standardize(1.0, clip=clip)


def test_clip_needs_a_float_leaf():
    with pytest.raises(ValueError, match="no effect"):
        sn.summarize(1, Spec((), "int8")).standardize(1, clip=5)


def test_values_near_the_largest_float_are_scaled_and_come_back(mode):
    for dtype in ["float32"] if mode.traces else ["float32", "float64"]:
        check_largest(mode, dtype)


def check_largest(mode, dtype):
    values = np.array([[0.9, 0.9], [0.9, -0.9], [0.9, 0.9], [-0.9, -0.9]]) * np.finfo(dtype).max
    values, spec = values.astype(dtype), sn.freeze(Spec((2,), dtype))
    constant = sn.summarize(values, spec)

    def run(x):
        summaries = [constant, sn.summarize(x, spec)]
        return [(it.standardize(x), it.unstandardize(it.standardize(x))) for it in summaries]

    for scaled, back in mode.run(run, values):
        np.testing.assert_allclose(scaled[2:], [[3**-0.5, 1], [-(3**0.5), -1]], 1e-6)
        np.testing.assert_allclose(back, values, 1e-6)


@pytest.mark.parametrize("method", ["standardize", "unstandardize"])
def test_results_share_no_array_with_a_sequence_or_a_choice(method):
    item = Spec((2,), "float32")
    spec = {"x": item, "s": sn.SequenceSpec(item, min_length=1), "o": sn.OneOfSpec(item, [item])}
    batch = sn.sample_spec_nest(spec, 0, (3,))
    result = getattr(sn.summarize(batch, spec), method)(batch)
    support.assert_same(result["s"], batch["s"])
    arrays = [
        [x for x in support.leaves(it) if isinstance(x, np.ndarray)] for it in (batch, result)
    ]
    assert len(arrays[1]) > 6
    assert not any(np.shares_memory(a, b) for a in arrays[0] for b in arrays[1])


@pytest.mark.parametrize(
    "value", [{"x": np.ones(3, "f4")}, {"x": np.ones(2, "c8")}, {"n": 0.5}, {"s": 1}]
)
def test_a_wrong_shape_or_dtype_is_a_spec_error(backend, value):
    spec = {"x": Spec((2,), "float32"), "n": Spec((), "int32"), "s": Spec((), "string")}
    good = {"x": np.ones(2, "float32"), "n": np.int32(1), "s": "a"}
    summary, bad = sn.summarize(good, spec), support.to_backend(good | value, backend)
    for call in (lambda x: sn.summarize(x, spec), summary.standardize, summary.unstandardize):
        with pytest.raises(sn.SpecError) as caught:
            call(bad)
        assert caught.value.violations[0].path == tuple(value)


def test_bounds_from_quantiles():
    spec = {"x": Spec((1,), "float32", element_names=["pan"], units="rad"), "n": Spec((), "int64")}
    batch = {"x": np.float32([*range(1, 100), 1e30])[:, None], "n": np.arange(100) + 1}
    summary = sn.summarize(batch, spec, quantiles=True)
    found = summary.to_spec(quantiles=(0.02, 0.99))
    assert found == {key: it.replace(minimum=2, maximum=99) for key, it in spec.items()}
    assert summary.to_spec(quantiles=(0.1, 0.9), margin=0.25)["n"] == Spec((), "int64", -10, 110)
    assert summary.to_spec(quantiles=(0, 1)) == summary.to_spec()
    for wrong in [(0.9, 0.1), (0.1,), (1, 99), 0.5]:
        with pytest.raises((TypeError, ValueError), match="quantiles must"):
            summary.to_spec(quantiles=wrong)
    with pytest.raises(ValueError, match="pass quantiles=True"):
        sn.summarize(batch, spec).to_spec(quantiles=(0.01, 0.99))


def test_resuming_equals_never_stopping():
    parts = [sn.summarize(make_batch(7, seed=seed), SPEC) for seed in range(20)]
    resumed = sum(parts[10:], pickle.loads(pickle.dumps(sum(parts[:10]))))
    support.assert_same(resumed.to_arrays(), sum(parts).to_arrays())


def test_a_stack_from_vmap_is_pickled_and_scales_each_of_its_rows():
    jax, batch = support.need("jax"), make_batch(4, 4)
    stack = jax.jit(jax.vmap(lambda batch: sn.summarize(batch, SPEC)))(batch)
    back = pickle.loads(pickle.dumps(stack))
    assert back.to_arrays()["specnest_summary"] == 2
    assert_close(back + stack, stack + stack, 1e-6)
    assert_close(jax.tree.map(lambda x: x[2], back), sn.summarize(rows_of(batch, 2), SPEC), 1e-6)
    expected = jax.jit(jax.vmap(sn.Summary.standardize))(stack, batch)["obs"]["t"]
    np.testing.assert_allclose(back.standardize(batch)["obs"]["t"], expected, atol=1e-6)
    with pytest.raises(sn.SpecError, match=r"begin with \(4,\)"):
        back.standardize(make_batch(3))
    with pytest.raises(ValueError, match=r"stack of shape \(4,\)"):
        back.to_spec()


@pytest.mark.parametrize("kind", ["numpy", "jax", "vmap", "quantiles", "empty", "one leaf"])
def test_orbax_gives_it_back(kind, tmp_path):
    jax, orbax = support.need("jax"), support.need("orbax.checkpoint")
    spec = SPEC | {"a/b.c": [Spec((0,), "int8")], "big": Spec((), "int64")}
    batch = make_batch(2, 3) | {"a/b.c": [np.zeros((2, 3, 0), "int8")], "big": np.full((2, 3), 7)}
    if kind in ("jax", "vmap"):
        transform = jax.jit if kind == "jax" else lambda function: jax.jit(jax.vmap(function))
        summary = transform(lambda batch: sn.summarize(batch, spec))(batch)
    elif kind == "one leaf":
        summary = sn.summarize(batch["n"], SPEC["n"])
    else:
        batch |= {"big": batch["big"] + 2**60, "text": np.full((2, 3), "a")}
        spec |= {"text": Spec((), "string")}
        mask = np.full((2, 3), kind != "empty")
        summary = sn.summarize(batch, spec, quantiles=kind != "numpy", mask=mask)
    with orbax.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "step", {"summary": summary})
        checkpointer.wait_until_finished()
        blank = jax.tree.map(
            lambda x: (np if type(x) is np.ndarray else jax.numpy).zeros_like(x),
            {"summary": summary},
        )
        back = checkpointer.restore(tmp_path / "step", blank)["summary"]
    support.assert_same(back.to_arrays(), summary.to_arrays())


def test_the_keys_and_arrays_that_orbax_stores_stay_as_they_are():
    trees = support.need("jax").tree_util
    spec = {"a": {"x": Spec((), "float32")}}
    summary = sn.summarize({"a": {"x": np.ones(3, "float32")}}, spec, quantiles=True)
    found = {trees.keystr(path): x.shape for path, x in trees.tree_leaves_with_path(summary)}
    assert found == {
        "['a.x:moments'].counts": (8, 1),
        "['a.x:moments'].floats": (6, 1),
        "['a.x:quantiles'].values": (1, 3),
        "['a.x:quantiles'].weights": (1, 3),
    }


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("source", ["numpy", "torch"])
def test_an_exported_program_has_the_real_figures(strict, source):
    torch, spec = support.need("torch"), sn.freeze(SPEC)
    if strict and not support.has_full_graphs():
        pytest.skip("needs PyTorch 2.11")
    if strict and source == "numpy" and support.version_of("torch") < (2, 13):
        pytest.skip("a strict export of NumPy's arrays needs PyTorch 2.13")
    batch = support.to_backend(make_batch(5), "torch")
    summary = sn.summarize(batch, spec)
    if source == "numpy":
        summary = sn.Summary.from_arrays(summary.to_arrays(), spec)

    class Policy(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.summary = summary

        def forward(self, batch):
            scaled = self.summary.standardize(batch)
            std = torch.as_tensor(summary.std["obs"]["x"])
            return scaled, summary.unstandardize(scaled), std

    program = torch.export.export(Policy(), (batch,), strict=strict)
    assert "specnest" not in str(program.graph)
    found = program.module()(batch)
    assert {type(x) for x in support.leaves(found)} == {torch.Tensor}
    support.assert_same(found, Policy()(batch))
