"""The Triton kernels on CPU tensors. test_triton.py runs this with TRITON_INTERPRET=1."""

import warnings
from unittest import mock

import numpy as np
import torch

import specnest as sn
from specnest._backends.torch import BACKEND, cuda, launches
from specnest._base.bounds import OPEN
from specnest._native import NO_LOOPS
from support import FLOATS, INTEGERS, assert_same, corpus, to_backend

Spec = sn.Spec
COLUMN = np.arange(3).reshape(3, 1)
LAYOUTS = {
    "by channel": Spec((3, 128), "uint8", COLUMN, 15 + COLUMN),
    "by odd channel": Spec((3, 131), "float32", COLUMN, 9),
    "by element": Spec((133,), "int16", 0, np.arange(133)),
    "around a gap": Spec((3, 2, 5), "float64", COLUMN[..., None], 3 + np.arange(5)),
    "raw 16": Spec((8,), "uint16"),
}


def sample(nest, seed, outer, start=0):
    with (
        mock.patch.object(BACKEND, "draw_eagerly", cuda.sample),
        mock.patch.object(BACKEND, "on_host", return_value=False),
    ):
        return sn.sample_spec_nest(nest, seed, outer, start=start, backend="torch")


def assert_equals_numpy(nest, seed, outer, start):
    expected = sn.sample_spec_nest(nest, seed, outer, start=start, backend="numpy")
    assert_same(sample(nest, seed, outer, start), expected)


def check_sampling():
    nest = corpus.EVERY_DTYPE | corpus.EDGES | LAYOUTS
    assert_equals_numpy(nest, 2**64 - 7, (0,), 0)
    assert_equals_numpy(LAYOUTS, 3, (), 0)
    assert_equals_numpy(nest, torch.tensor([2**31, 5]), (7, 3), 2**32 - 5)
    assert_equals_numpy(nest, torch.tensor(-9), (5,), 2**54 + 16)
    # Many tiles, in which the low word of the counter wraps.
    nest = [Spec((3,), "uint8"), Spec((), "uint8"), Spec((), "float32"), corpus.EDGES["by column"]]
    for start in (2**34 - 1024, 2**36 - 1024, 2**36 - 1023):
        assert_equals_numpy(nest, 1, (4096,), start)


def check_tables_too_long_to_repeat():
    with mock.patch.object(launches, "_LONGEST_REPEATED_TABLE", 0):
        nest = [*LAYOUTS.values(), Spec((132,), "int32", 0, np.arange(132))]
        for start in (0, 1):
            assert_equals_numpy(nest, 5, (9,), start)


def check_that_autograd_sees_no_alias():
    a, b = sample([Spec((2,), "float32")] * 2, 0, ())
    loss = (a * torch.ones(2, requires_grad=True)).sum()
    b += 1
    loss.backward()


def conforms(x, spec, **options):
    """The verdict, and whether the kernel gave it."""
    answers = []

    def all_between(*arguments):
        answers.append(cuda.all_between(*arguments))
        return answers[-1]

    with (
        mock.patch.object(BACKEND, "all_between", all_between),
        mock.patch.object(BACKEND, "on_host", return_value=False),
        mock.patch("specnest._base.tracing.LOOPS", NO_LOOPS),  # or the C would answer
    ):
        return sn.conforms(x, spec, **options), answers[0] is not None


def check_validation():
    specs = [Spec((5,), dtype, 1, 100) for dtype in INTEGERS + FLOATS]
    specs += [Spec((2,), "bool", [True, False], True), Spec((5,), "uint64", 5, 2**63 + 77)]
    for spec in [*specs, *list(LAYOUTS.values())[:4], corpus.EDGES["subnormal bfloat16"]]:
        rows = 2100 // np.prod(spec.shape) + 1
        good = sn.sample_spec_nest(spec, 0, rows)
        good[0], good[1] = spec.minimum, spec.maximum
        assert conforms(to_backend(good, "torch"), spec) == (True, True), spec
        for place, value in [(0, -1), (-1, 200)]:
            bad = good.copy()
            bad.flat[place] = np.array(value).astype(spec.dtype)
            assert conforms(to_backend(bad, "torch"), spec) == (sn.conforms(bad, spec), True), spec
    for value, fits in [(np.nan, False), (np.inf, True)]:
        assert conforms(torch.tensor([0, value]), Spec((), "float32")) == (fits, True)
    assert conforms(torch.tensor([1, 1j]), Spec((), "complex64")) == (True, True)
    assert conforms(torch.tensor([1, complex(0, np.nan)]), Spec((), "complex64")) == (False, True)
    assert conforms(torch.tensor([1]), Spec((), "int8"), lenient_dtypes=True) == (True, False)
    for value, fits in [(-np.inf, False), (3e38, True)]:
        assert cuda.all_between(torch.tensor([0, value]), *OPEN["float32"], True).item() == fits
    x = torch.arange(6.0).reshape(2, 3)
    assert conforms(x.T, Spec((2,), "float32", 0, 4)) == (False, True)
    assert conforms(x.T, Spec((2,), "float32", 0, [2, 5])) == (True, False)
    assert conforms(x[:, ::2], Spec((2,), "float32", 0, 5)) == (True, False)
    assert conforms(x[:0], Spec((3,), "float32", 7, 8)) == (True, True)


warnings.filterwarnings("error", "Triton does not work")
check_sampling()
check_tables_too_long_to_repeat()
check_that_autograd_sees_no_alias()
check_validation()
print("done")
