"""The C kernel against the NumPy reference. test_sanitizers.py runs this file again."""

import contextlib
import multiprocessing
import signal
import sysconfig
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specnest as sn
from specnest import _native
from specnest._random import host
from support import IN_CI, INTEGERS, assert_same, corpus, run_python

pytestmark = pytest.mark.skipif(
    host._kernel is None and not IN_CI, reason="the kernel was not built"
)


CPU_INFO = Path("/proc/cpuinfo")
INSTRUCTION_SETS = ["avx512", "avx2", "neon", "portable"]


@contextlib.contextmanager
def engine(name, threads=1):
    """Gives the name of what runs, which is a lesser set where the CPU lacks that one."""
    if name == "numpy":
        with mock.patch.object(host, "_kernel", None):
            yield name
        return
    modules = host._kernel, _native.native
    try:
        (chosen,) = {module.use_instruction_set(name) for module in modules}
        with mock.patch.object(host, "_threads", threads):
            yield chosen
    finally:
        for module in modules:
            module.use_instruction_set(_native.requested)


def assert_engines_agree(nest, *arguments, threads=1, **options):
    with engine("numpy"):
        expected = sn.sample_spec_nest(nest, *arguments, **options)
    for name in INSTRUCTION_SETS:
        with engine(name, threads) as chosen:
            if chosen == name:
                assert_same(sn.sample_spec_nest(nest, *arguments, **options), expected)


def test_the_kernel_is_in_use():
    assert sn.kernel_info().kernel in INSTRUCTION_SETS


@pytest.mark.skipif(not CPU_INFO.exists(), reason="needs Linux")
def test_the_best_set_is_chosen_from_the_requested_one_down():
    flags = CPU_INFO.read_text().split()
    present = {"avx512": "avx512vl" in flags, "avx2": "avx2" in flags, "neon": "asimd" in flags}
    code = "import specnest as sn; print(sn.kernel_info().kernel)"
    for requested, allowed in [("", 0), ("AVX2", 1), ("neon", 2)]:
        best = next(name for name in INSTRUCTION_SETS[allowed:] if present.get(name, True))
        assert run_python(code, SPECNEST_KERNEL=requested) == best
    with pytest.raises(ValueError, match="no instruction set called 'sse'"):
        host._kernel.use_instruction_set("sse")


@settings(max_examples=300)
@given(
    corpus.nests(corpus.specs()),
    corpus.SEEDS,
    corpus.OUTER_DIMS,
    corpus.STARTS,
    st.integers(1, 5),
)
def test_kernel_equals_reference(nest, seed, outer, start, threads):
    assert_engines_agree(nest, seed, outer, start=start if outer else 0, threads=threads)


@settings(max_examples=25)
@given(corpus.specs(dims=(1, 3, 5)), corpus.SEEDS, corpus.STARTS, st.integers(2, 5))
def test_on_outputs_large_enough_for_threads(spec, seed, start, threads):
    rows = 2**21 // (spec.dtype.itemsize * int(np.prod(spec.shape))) + 1
    assert_engines_agree(spec, seed, rows, start=start, threads=threads)


@pytest.mark.parametrize("threads", [1, 3])
def test_on_the_edge_cases(threads):
    assert_engines_agree(corpus.EVERY_DTYPE | corpus.EDGES, 9, 2001, start=5, threads=threads)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32"])
@pytest.mark.parametrize("start", [0, 3, 4, 2**34 - 5000, 2**36 - 5000])
def test_on_leaves_that_are_raw_bits(dtype, start):
    nest = [sn.Spec((), dtype), sn.Spec((), dtype, 1), sn.Spec((), dtype, 0, 127)]
    assert_engines_agree(nest, 1, 20_001, start=start)


def test_on_an_output_that_takes_several_rounds():
    spec, rows = sn.Spec((1000,), "uint8"), 80_000
    for threads in (1, 2):
        with engine("avx512", threads):
            whole = sn.sample_spec_nest([spec, spec], 4, rows // 2)
            for start in range(0, rows // 2, 10_000):
                part = sn.sample_spec_nest([spec, spec], 4, 10_000, start=start)
                assert all(map(np.array_equal, part, (x[start : start + 10_000] for x in whole)))


@pytest.mark.parametrize("name", INSTRUCTION_SETS)
@pytest.mark.parametrize("dtype", [*INTEGERS, "float32", "float64"])
def test_each_set_finds_a_value_out_of_bounds(name, dtype):
    high = 5 + np.arange(131) % 7
    for spec in (sn.Spec((131,), dtype, 2, 11), sn.Spec((131,), dtype, 2, high)):
        good = sn.sample_spec_nest(spec, 0, 3)
        sn.validate(good, spec)
        with engine(name), mock.patch.object(np, "nditer", side_effect=AssertionError):
            assert sn.conforms(good, spec)  # decided in C
        for place, value in [(0, 1), (200, 12), (392, 1), (392, 12)]:
            bad = good.copy()
            bad.flat[place] = value
            with engine(name):
                assert not sn.conforms(bad, spec)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="no timer signal")
@pytest.mark.parametrize("threads", [1, 3])
def test_a_signal_stops_a_large_sample(threads):
    code = f"""
import signal, specnest as sn
spec = sn.freeze(sn.Spec((2**20,), "uint8", 0, 200))
sn.set_num_threads({threads})
sn.sample_spec_nest(spec, 0)
heard = []

def interrupt(number, frame):
    heard.append(frame.f_code.co_name)
    if heard.count("sample") == 5:  # a call that never looks for signals hears of them once
        signal.setitimer(signal.ITIMER_REAL, 0)
        raise KeyboardInterrupt

signal.signal(signal.SIGALRM, interrupt)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
try:
    sn.sample_spec_nest(spec, 0, 2**10)
except KeyboardInterrupt:
    print("stopped")
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    assert run_python(code) == "stopped"


@pytest.mark.parametrize("bounds_shape", [(1080, 1920, 3), (1080, 1920, 1)])
def test_the_first_sample_with_bounds_for_each_pixel_stays_small(bounds_shape):
    low = np.random.default_rng(0).integers(0, 100, bounds_shape, np.uint8)
    spec = sn.Spec((1080, 1920, 3), "uint8", low, low + 1 + low % 2)
    tracemalloc.start()
    try:
        image = sn.sample_spec_nest(spec, 0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 150e6
    assert sn.conforms(image, spec)


def test_a_long_table_takes_the_width_that_its_hardest_element_needs():
    """Tables are made in chunks. The odd element may be in any of them."""
    for dtype, usual, odd in [("int32", 1, 2**20), ("float32", 1, 1e-40)]:
        samples = []
        for place in (0, -1):
            high = np.full(100_000, usual, dtype)
            high[place] = odd
            spec = sn.Spec(high.shape, dtype, 0, high)
            assert_engines_agree(spec, 0)
            samples.append(sn.sample_spec_nest(spec, 0)[1:-1])
        assert_same(*samples)


def test_many_threads_may_sample_at_once():
    nest = sn.freeze(corpus.EDGES)
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda seed: sn.sample_spec_nest(nest, seed, 300), range(40)))
    assert_same(got, [sn.sample_spec_nest(nest, seed, 300) for seed in range(40)])


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_importing_leaves_the_gil_off():
    assert run_python("import sys, specnest; print(sys._is_gil_enabled())") == "False"


def test_threads_can_be_limited():
    code = "import specnest as sn; print(*sn.kernel_info())"
    assert run_python(code, SPECNEST_NUM_THREADS="3", SPECNEST_KERNEL="portable") == "portable 3"
    assert run_python(code, SPECNEST_KERNEL="numpy") == "numpy 1"
    with pytest.raises(ValueError, match="count must be"):
        sn.set_num_threads(0)


def checksum(seed):
    with engine("avx512", 4):
        return int(sn.sample_spec_nest(sn.Spec((2**22,), "uint8"), seed).sum())


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_work_after_fork():
    expected = checksum(1)
    context = multiprocessing.get_context("fork")
    child = context.Process(target=lambda: exit(checksum(1) != expected))
    child.start()
    child.join(60)
    assert child.exitcode == 0


JOB = (np.dtype("int32"), (5,), 0, 32, 0, False, 1, bytes(40))
ODD = st.sampled_from(
    [
        *(None, True, -1, 0, 1, 7, 8, 16, 23, 52, 64, 128, 2**32 + 32, 2**70, 1.0, "x"),
        *((), (-1,), (2**62, 9), (1,) * 99, ("x",), [5], b"", bytes(19), bytes(99)),
        *map(np.dtype, ("O", "U3", "S", "V8", "i1", "f8", "c16", "(2,)i4")),
    ]
)


@settings(max_examples=400)
@given(
    st.dictionaries(st.integers(0, 7), ODD, min_size=1, max_size=3),
    st.sampled_from(INSTRUCTION_SETS),
)
def test_malformed_jobs_are_refused_or_harmless(changes, name):
    job = tuple(changes.get(position, field) for position, field in enumerate(JOB))
    try:
        with engine(name):
            (array,) = host._kernel.sample((job,), 1, (3,), 2**64 - 1, 2)
    except (TypeError, ValueError, OverflowError):
        return
    assert array.shape == (3, *job[1])
