"""The CUDA kernel without a GPU: its logic in Triton's interpreter, and that it compiles."""

import importlib.util

import pytest

from support import IN_CI, ROOT, run_python

pytestmark = pytest.mark.skipif(
    not IN_CI and not importlib.util.find_spec("triton"), reason="needs triton"
)

INTERPRETED = """
from unittest import mock
import torch, specnest as sn
from specnest._backends.torch import BACKEND, cuda
from support import assert_same, corpus

nest = corpus.EVERY_DTYPE | corpus.EDGES
with mock.patch.object(BACKEND, "draw_eagerly", cuda.sample), mock.patch.object(
    BACKEND, "on_host", return_value=False
):
    for seed, outer, start in [
        (3, (), 0),
        (2**64 - 7, (0,), 0),
        (torch.tensor([2**31, 5]), (7, 3), 2**32 - 5),
        (torch.tensor(-9), (700,), 2**55 + 1),
    ]:
        got = sn.sample_spec_nest(nest, seed, outer, start=start, backend="torch")
        assert_same(got, sn.sample_spec_nest(nest, seed, outer, start=start, backend="numpy"))

a, b = (sn.Spec((2,), "float32"),) * 2
with mock.patch.object(BACKEND, "draw_eagerly", cuda.sample):
    a, b = sn.sample_spec_nest([a, b], 0, backend="torch")
loss = (a * torch.ones(2, requires_grad=True)).sum()
b += 1
loss.backward()
print("same")
"""

COMPILED = """
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from specnest._backends.torch.kernel import fill

cases = [("i8", 8 + 32, 0), ("i64", 248, 0), ("i16", 32, 10), ("i32", 32, 23), ("i64", 64, 52)]
for number, (out, widths, fraction_bits) in enumerate(cases):
    constants = {"widths": widths, "fraction_bits": fraction_bits, "blocks": 512}
    if number % 2:
        constants["key_on_device"] = None
    types = ["*" + out, "*i64", "*i64", "*i64", "*i64", "i64", "i64"]
    signature = dict(zip(fill.arg_names, types)) | dict.fromkeys(constants, "constexpr")
    source = ASTSource(fill, signature, constants)
    assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]
print("compiled")
"""


def test_the_kernel_equals_numpy_in_the_interpreter():
    assert run_python(INTERPRETED, TRITON_INTERPRET="1", PYTHONPATH=str(ROOT / "tests")) == "same"


def test_the_kernel_compiles_for_a_gpu(tmp_path):
    assert run_python(COMPILED, TRITON_CACHE_DIR=str(tmp_path)) == "compiled"
