"""The C loops give the Python code's answer, up to rounding, and need as little memory."""

import pickle

import numpy as np
import pytest

import support

# The lengths and widths leave a remainder in each loop, and give the network each kind of merge.
SCRIPT = """
import pickle, numpy as np, specnest as sn
results = {{}}
for shape in [(3, 2), (1025, 1), (1030, 3), (2048, 17), (5003, 9), (9, 1030)]:
    for dtype in ["float32", "float64", "uint8", "int16", "int64", "uint64"]:
        rng = np.random.default_rng(0)
        values = rng.uniform(0 if dtype[0] == "u" else -200, 200, shape).astype(dtype)
        if dtype.startswith("float"):
            values[::7, -1] = rng.choice([np.nan, np.inf, -np.inf, -0.0], len(values[::7]))
        spec = sn.Spec(shape[1:], dtype, rng.integers(0, 50, shape[1]), 150)
        whole, first = (sn.summarize(x, spec, quantiles=True) for x in (values, values[:1]))
        arrays = (first + whole + first).to_arrays()
        if dtype.startswith("float"):
            arrays["scaled"] = whole.standardize(values, clip=1.5)
        results[shape, dtype] = arrays
with open({path!r}, "wb") as file:
    pickle.dump(results, file)
"""

MEMORY_SCRIPT = """
import tracemalloc, numpy as np, specnest as sn
images = np.random.default_rng(0).integers(0, 256, (2, 2, 240, 320, 3), "uint8")
spec = sn.freeze(sn.Spec(images.shape[2:], "uint8"))
sn.summarize(images[0, :, 0, 0, 0], sn.Spec((), "uint8"))  # imports are no cost of an element
tracemalloc.start()
total = sn.summarize(images[0], spec) + sn.summarize(images[1], spec)
peak = tracemalloc.get_traced_memory()[1] / images[0, 0].size
tracemalloc.stop()
assert (total.mean == images.mean((0, 1))).all()
print(peak)
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    results = {}
    for kernel in ["numpy", "portable", "avx2"]:
        path = tmp_path_factory.mktemp(kernel) / "results.pickle"
        support.run_python(SCRIPT.format(path=str(path)), SPECNEST_KERNEL=kernel)
        results[kernel] = pickle.loads(path.read_bytes())
    return results


@pytest.mark.parametrize("kernel", ["portable", "avx2"])
def test_c_agrees_with_python(found, kernel):
    for case, expected in found["numpy"].items():
        for key, array in expected.items():
            actual = found[kernel][case][key]
            rounding = 1e-6 if key == "scaled" else 1e-12
            np.testing.assert_allclose(actual, array, rounding, 1e-12, err_msg=f"{case} {key}")
            assert actual.dtype == array.dtype


@pytest.mark.parametrize("kernel", ["numpy", "avx2"])
def test_adding_the_summaries_of_images_takes_under_250_bytes_an_element(kernel):
    assert float(support.run_python(MEMORY_SCRIPT, SPECNEST_KERNEL=kernel)) < 250
