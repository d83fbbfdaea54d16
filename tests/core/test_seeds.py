"""What a value depends on, and what it does not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
from specnest import Spec
from support import assert_same, corpus, map_nest, to_backend

SPEC = Spec((4,), "int32")


def test_one_seed_one_result(backend):
    def sample(seed):
        return sn.sample_spec_nest(SPEC, seed, backend=backend)

    for twin in (77, 77 + 2**64, np.int8(77), np.uint32([0, 77]), to_backend(77, backend)):
        assert_same(sample(twin), sample(77))
    for twin in (-1, np.int32(-1), to_backend(np.int32([-1, -1]), backend)):
        assert_same(sample(twin), sample(2**64 - 1))
    assert not np.array_equal(sample(77), sample(77 + 2**32))


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_generator_is_advanced(make):
    generator = make(5)
    first, second = (sn.sample_spec_nest(SPEC, generator) for _ in range(2))
    assert not np.array_equal(first, second)
    assert_same(sn.sample_spec_nest(SPEC, make(5)), first)


def test_no_seed_is_fresh():
    assert not np.array_equal(sn.sample_spec_nest(SPEC), sn.sample_spec_nest(SPEC))


@pytest.mark.parametrize("seed", [1.5, "1", True, [1, 2], np.float32(1), np.arange(3), object()])
def test_a_bad_seed(seed):
    with pytest.raises((TypeError, ValueError), match=r"^seed must"):
        sn.sample_spec_nest(SPEC, seed)


def test_a_leaf_keeps_its_values_when_others_change():
    alone = sn.sample_spec_nest({"x": {"y": SPEC}}, 1)["x"]["y"]
    crowded = sn.sample_spec_nest({"a": SPEC, "x": {"z": SPEC, "y": SPEC, "b": SPEC}}, 1)
    assert_same(crowded["x"]["y"], alone)


def test_paths_that_look_alike_differ():
    got = sn.sample_spec_nest({"a.b": SPEC, "ab": SPEC, "a": {"b": SPEC}, ("a", "b"): SPEC}, 0)
    rows = [got["a.b"], got["ab"], got["a"]["b"], got["a", "b"]]
    assert len({row.tobytes() for row in rows}) == 4


@pytest.mark.parametrize("high", [1, 100, 1023, 2**20, 2**31 - 1])
def test_integers_depend_on_the_range_and_not_the_dtype(high):
    wide = sn.sample_spec_nest(Spec((50,), "int64", 0, high), 0)
    for dtype in ("uint8", "int16", "int32", "uint64"):
        if high <= np.iinfo(dtype).max:
            assert sn.sample_spec_nest(Spec((50,), dtype, 0, high), 0).tolist() == wide.tolist()


@given(corpus.nests(corpus.specs()), corpus.SEEDS, st.integers(0, 20), st.integers(0, 4))
def test_start_skips_rows(nest, seed, start, rows):
    whole = sn.sample_spec_nest(nest, seed, (start + rows, 2))
    part = sn.sample_spec_nest(nest, seed, (rows, 2), start=start)
    assert_same(part, map_nest(lambda leaf: leaf[start:], whole))


@given(corpus.specs(), corpus.SEEDS)
def test_outer_dims_in_the_spec_give_the_same_values(spec, seed):
    batched = sn.add_outer_dims(spec, (2, 3))
    assert_same(sn.sample_spec_nest(batched, seed), sn.sample_spec_nest(spec, seed, (2, 3)))


def test_start_reaches_the_end_of_the_counter_and_no_further(backend):
    def sample(**options):
        return sn.sample_spec_nest(SPEC, 0, backend=backend, **options)

    assert_same(sample(outer_dims=1, start=2**62 - 1), sample(outer_dims=2, start=2**62 - 2)[1:])
    for bad in ({"start": 2**62}, {"start": 2**99}, {"start": -1}, {"start": 1, "outer_dims": ()}):
        with pytest.raises(ValueError, match=r"^start"):
            sample(**{"outer_dims": 1} | bad)
    with pytest.raises(TypeError, match=r"^start"):
        sample(outer_dims=1, start=1.0)
