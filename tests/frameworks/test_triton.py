"""The CUDA kernels without a GPU. Triton reads its mode as it loads, so each has a process."""

import importlib.util
import os

import pytest

from support import IN_CI, ROOT, STACK, run_python

IS_REQUIRED = IN_CI and STACK is None  # the pinned stacks have PyTorch's CPU builds, if any
pytestmark = pytest.mark.skipif(
    not IS_REQUIRED and not importlib.util.find_spec("triton"), reason="needs triton"
)


def run_script(name, **environment):
    script = (ROOT / "tests/frameworks/triton_scripts" / name).read_text()
    paths = [ROOT / "tests", ROOT / "benchmarks", os.environ.get("PYTHONPATH", "")]
    assert run_python(script, PYTHONPATH=os.pathsep.join(map(str, paths)), **environment) == "done"


def test_the_kernels_equal_numpy_in_the_interpreter():
    run_script("interpreted.py", TRITON_INTERPRET="1")


def test_the_kernels_compile_to_lean_code_for_a_gpu(tmp_path):
    run_script("compiled.py", TRITON_CACHE_DIR=str(tmp_path))
