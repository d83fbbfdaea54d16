"""One seed gives the same bits on every backend, eager or compiled."""

import numpy as np
import pytest

import specnest as sn
from specnest import Spec
from support import DATA, assert_same, corpus, real_spec, to_backend

SEED = 2**63 - 12345


@pytest.mark.parametrize("nest", [corpus.EVERY_DTYPE, corpus.EDGES], ids=["dtypes", "edges"])
@pytest.mark.parametrize(("outer", "start"), [((), 0), ((7, 3), 2**32 - 5)])
def test_the_same_bits(mode, nest, outer, start):
    got = mode.run(
        lambda seed: sn.sample_spec_nest(nest, seed, outer, start=start, backend=mode.backend), SEED
    )
    assert_same(got, sn.sample_spec_nest(nest, SEED, outer, start=start))


def test_seeds_and_starts_as_tensors(mode):
    nest = sn.freeze([Spec((3,), "uint8"), Spec((), "float32"), Spec((8,), "int64")])
    sample = mode.wrap(lambda seed, start: sn.sample_spec_nest(nest, seed, (5,), start=start))
    for seed, start in [
        (np.int32(-3), np.int32(7)),
        (np.uint32([2**31, 5]), np.int64(2**36 - 3)),
        (np.uint64(2**64 - 2), np.int64(0)),
    ]:
        expected = sn.sample_spec_nest(nest, seed, (5,), start=start)
        assert_same(sample(*to_backend([seed, start], mode.backend)), expected)


def test_limits_sizes_and_empty_batches(mode):
    nest = {"a": Spec(("T", 2), "float32", -1, [1, 2]), "b": Spec((), "int16")}
    options = {"minimum": 0.5, "maximum": 300, "sizes": {"T": 3}}
    for outer in (4, 0):
        got = mode.run(lambda s, n=outer: sn.sample_spec_nest(nest, s, n, **options), 1)
        assert_same(got, sn.sample_spec_nest(nest, 1, outer, **options))


@pytest.mark.skipif(not DATA.exists(), reason="no data folder")
@pytest.mark.parametrize(
    "name",
    [
        "ale_py__ALE_Breakout-v5_obs_type_ram",
        "dm_control__manipulation_stack_2_bricks_features",
        "gymnasium__CartPole-v1",
        "jumanji__BinPack-v2",
        "pettingzoo__connect_four_v3",
    ],
)
def test_real_specs(mode, name):
    nest = real_spec(DATA / "specs" / f"{name}.json")
    got = mode.run(lambda seed: sn.sample_spec_nest(nest, seed, (3,)), 5)
    assert_same(got, sn.sample_spec_nest(nest, 5, (3,)))


def test_no_seed_is_never_frozen_into_a_trace(mode):
    sample = mode.wrap(lambda: sn.sample_spec_nest(Spec((4,), "int32"), backend=mode.backend))
    if mode.backend == "jax":
        with pytest.raises(ValueError, match="needs a seed"):
            sample()
    else:
        assert not np.array_equal(sample(), sample())


@pytest.mark.parametrize("seed", [None, np.random.default_rng(0)])
def test_a_default_backend_under_a_trace_is_an_error(mode, seed):
    sample = mode.wrap(lambda: sn.sample_spec_nest(Spec((), "float32"), seed))
    if mode.traces:
        with pytest.raises(Exception, match=f"pass backend='{mode.backend}'"):
            sample()
    else:
        assert isinstance(sample(), np.ndarray)


def test_a_string_leaf_works_or_is_named(mode):
    nest = {"text": Spec((2,), "string")}
    if mode.traces and mode.name != "tf.function":
        with pytest.raises(Exception, match=r"text: .*string leaf"):
            mode.run(lambda seed: sn.sample_spec_nest(nest, seed), 1)
    else:
        got = mode.run(lambda seed: sn.sample_spec_nest(nest, seed, 3), 1)
        assert_same(got, sn.sample_spec_nest(nest, 1, 3))
