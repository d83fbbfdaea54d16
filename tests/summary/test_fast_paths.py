"""The C code gives the Python code's answer, up to rounding."""

from unittest import mock

import numpy as np
import pytest

import specnest as sn
from specnest import _native
from specnest._ops.summary import fast_paths

pytestmark = pytest.mark.skipif(_native.native is None, reason="nothing was compiled")


@pytest.fixture(params=["avx2", "portable"])
def instruction_set(request):
    _native.native.use_instruction_set(request.param)
    yield
    _native.native.use_instruction_set(_native.requested)


# The lengths and widths leave a remainder in each loop, and give the network each kind of merge.
@pytest.mark.parametrize("shape", [(3, 2), (1025, 1), (1030, 3), (2048, 17), (5003, 9), (9, 1030)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "int16", "int64"])
def test_c_agrees_with_python(instruction_set, shape, dtype):
    rng = np.random.default_rng(0)
    values = rng.uniform(0 if dtype == "uint8" else -200, 200, shape).astype(dtype)
    if dtype.startswith("float"):
        values[::7, -1] = rng.choice([np.nan, np.inf, -np.inf, -0.0], len(values[::7]))
    spec = sn.Spec(shape[1:], dtype, rng.integers(0, 50, shape[1]), 150)
    with mock.patch.object(fast_paths, "native", None):
        expected = sn.summarize(values, spec, quantiles=True).to_arrays()
    with mock.patch("specnest._ops.summary.host._measure_plainly", side_effect=AssertionError):
        found = sn.summarize(values, spec, quantiles=True).to_arrays()
    for key, array in expected.items():
        np.testing.assert_allclose(found[key], array, 1e-12, 1e-12, err_msg=key)
        assert found[key].dtype == array.dtype
