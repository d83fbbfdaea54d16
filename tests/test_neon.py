"""The NEON loops against the NumPy reference, built with a cross compiler and run under qemu."""

import io
import math
import platform
import shutil
import struct
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given

import specnest as sn
from specnest._random import host
from support import IN_CI, ROOT, assert_same, corpus

COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
IS_REQUIRED = IN_CI and sys.platform == "linux" and platform.machine() == "x86_64"

pytestmark = pytest.mark.skipif(
    not IS_REQUIRED and not (shutil.which(COMPILER) and shutil.which(EMULATOR)),
    reason=f"needs {COMPILER} and {EMULATOR}",
)


class EmulatedKernel:
    """Stands in for the extension module."""

    def __init__(self, program):
        self.program, self.calls = program, 0

    def sample(self, jobs, key, outer, start, threads):
        self.calls += 1
        arrays, request = [], b""
        for dtype, shape, stream, width, fraction_bits, by_bits, repeat, table in jobs:
            array = np.empty(outer + shape, dtype)
            arrays.append(array)
            first, kind = start * math.prod(array.shape[1:]), bool(fraction_bits) + by_bits
            numbers = key, array.size, stream, first, width, array.itemsize, kind, fraction_bits
            if array.size:
                request += struct.pack("<10Q", *numbers, repeat, len(table)) + table
        reply = io.BytesIO(subprocess.check_output([EMULATOR, self.program], input=request))
        return [np.frombuffer(reply.read(x.nbytes), x.dtype).reshape(x.shape) for x in arrays]


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    program, package = tmp_path_factory.mktemp("neon") / "fill", ROOT / "src" / "specnest"
    includes = [f"-I{package / folder}" for folder in ("_native/kernel", "_native/loops")]
    flags = ["-O3", "-std=c11", "-Wall", "-Werror", "-static", *includes]
    subprocess.run([COMPILER, *flags, ROOT / "tests/neon/fill.c", "-o", program], check=True)
    return EmulatedKernel(program)


def assert_equals_reference(kernel, nest, seed, outer, start):
    calls, samples = kernel.calls, []
    for engine in (kernel, None):
        with mock.patch.object(host, "_kernel", engine):
            samples.append(sn.sample_spec_nest(nest, seed, outer, start=start))
    assert kernel.calls == calls + 1
    assert_same(*samples)


@pytest.mark.parametrize(("rows", "start"), [(1, 0), (7, 3), (3001, 0), (3001, 2**34 - 1001)])
def test_on_the_edge_cases(kernel, rows, start):
    assert_equals_reference(kernel, corpus.EVERY_DTYPE | corpus.EDGES, 2**64 - 9, (rows,), start)


@given(spec=corpus.specs(), seed=corpus.SEEDS, start=corpus.STARTS)
def test_on_any_spec(kernel, spec, seed, start):
    assert_equals_reference(kernel, spec, seed, (37,), start)
