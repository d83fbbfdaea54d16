"""How much memory a call takes, and what it leaves behind."""

import gc
import tracemalloc
import weakref
from collections import OrderedDict

import numpy as np
import pytest

import specnest as sn

MB = 2**20


@pytest.fixture
def traced():
    tracemalloc.start()
    yield tracemalloc.get_traced_memory
    tracemalloc.stop()


def per_pixel(seed, rows):
    low = np.random.default_rng(seed).integers(0, 100, (rows, 1920, 3), np.uint8)
    return {"camera": sn.Spec(low.shape, "uint8", low, low + 100)}


@pytest.mark.parametrize(("count", "rows"), [(3, 540), (40, 30)])
def test_caches_let_go_of_specs_that_nobody_has(traced, count, rows):
    for seed in range(count):
        spec = per_pixel(seed, rows)
        sn.validate(sn.sample_spec_nest(spec, 0), spec)
    del spec
    gc.collect()
    assert traced()[0] < 32 * MB


def test_a_large_spec_in_use_is_worked_out_once(traced):
    spec = per_pixel(0, 540)
    size = sn.sample_spec_nest(spec, 0)["camera"].nbytes
    before = traced()[0]
    tracemalloc.reset_peak()
    for seed in range(4):
        sn.sample_spec_nest(spec, seed)
    assert traced()[1] - before < 1.5 * size  # its table of ranges is three times that


@pytest.mark.parametrize("dtype", ["bool", "float32"])
def test_a_shared_mask_is_not_copied_for_each_row(traced, dtype):
    mask = (np.arange(50_000) % 7 == 0).astype(dtype)
    tokens = sn.sample_spec_nest(sn.Spec((), "int32", 0, 49_999), 0, 1000, mask=mask)
    assert traced()[1] < 12 * MB
    assert not (tokens % 7).any()


def test_a_subclass_and_an_equal_spec_each_get_their_own():
    class Joint(sn.Spec):
        pass

    specs = [Joint((), "int8", 0, 77), sn.Spec((), "int8", 0, 77), Joint((), "int8", 0, 77)]
    for spec in specs:
        found = sn.as_spec(OrderedDict(a=spec))["a"]
        assert type(found) is type(spec)
        assert found is spec or type(spec) is sn.Spec
        assert type(sn.add_outer_dims(spec, 2)) is type(spec)


def test_a_spec_too_large_to_save_is_refused_before_it_is_spelt_out(traced, tmp_path):
    spec = sn.Spec((2000, 2000), "float64", np.random.default_rng(0).random((2000, 2000)))
    tracemalloc.reset_peak()
    before = traced()[0]
    with pytest.raises(ValueError, match="larger than the limit"):
        sn.save(spec, tmp_path / "spec.json")
    assert traced()[1] - before < 8 * MB
    assert not list(tmp_path.iterdir())


def test_no_cycle_keeps_a_value_alive():
    spec, value = {"x": sn.Spec((), "float32", 0, 1)}, OrderedDict(x=np.full(3, 7.0))
    watched = weakref.ref(value["x"])
    gc.disable()
    try:
        assert not sn.conforms(value, spec, lenient_dtypes=True)
        del value
        assert watched() is None
    finally:
        gc.enable()


def test_a_collected_nest_is_not_read_again_for_each_leaf():
    hashed = []

    class Key(str):
        def __hash__(self):
            hashed.append(self)
            return super().__hash__()

    in_use = {"kept": sn.Spec((), "int8")}
    sn.zero_spec_nest(in_use)
    # Too large for the caches that would keep its specs alive.
    nest = per_pixel(0, 2160) | {Key(i): sn.Spec((), "int8") for i in range(100)}
    sn.zero_spec_nest(nest)
    watched = weakref.ref(nest["camera"])
    cycle = [nest]
    cycle.append(cycle)
    hashed.clear()
    del nest, cycle
    gc.collect()
    assert watched() is None
    assert len(hashed) <= 200
