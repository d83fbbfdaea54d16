"""The C kernel against the NumPy reference. test_sanitizers.py runs this file again."""

import contextlib
import multiprocessing
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specnest as sn
from specnest._random import host
from support import IN_CI, assert_same, corpus, run_python

pytestmark = pytest.mark.skipif(
    host._kernel is None and not IN_CI, reason="the kernel was not built"
)


@contextlib.contextmanager
def engine(name, threads=1):
    kernel = None if name == "numpy" else host._kernel
    with mock.patch.multiple(host, _kernel=kernel, _avx2=name == "avx2", _threads=threads):
        yield


def assert_engines_agree(nest, *arguments, threads=1, **options):
    with engine("numpy"):
        expected = sn.sample_spec_nest(nest, *arguments, **options)
    for name in ("portable", "avx2"):
        with engine(name, threads):
            assert_same(sn.sample_spec_nest(nest, *arguments, **options), expected)


def test_the_kernel_is_in_use():
    assert sn.kernel_info().kernel in ("avx2", "portable")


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


def test_threads_can_be_limited():
    code = "import specnest as sn; print(*sn.kernel_info())"
    assert run_python(code, SPECNEST_NUM_THREADS="3", SPECNEST_KERNEL="portable") == "portable 3"
    assert run_python(code, SPECNEST_KERNEL="numpy") == "numpy 1"
    with pytest.raises(ValueError, match="count must be"):
        sn.set_num_threads(0)


def checksum(seed):
    with engine("avx2", 4):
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
@given(st.dictionaries(st.integers(0, 7), ODD, min_size=1, max_size=3), st.booleans())
def test_malformed_jobs_are_refused_or_harmless(changes, avx2):
    job = tuple(changes.get(position, field) for position, field in enumerate(JOB))
    try:
        (array,) = host._kernel.sample((job,), 1, (3,), 2**64 - 1, 2, avx2)
    except (TypeError, ValueError, OverflowError):
        return
    assert array.shape == (3, *job[1])
