import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec

ROWS = 60_000


@pytest.fixture(scope="module")
def table():
    """A column for each awkward distribution and order."""
    rng = np.random.default_rng(0)
    normal = rng.normal(size=ROWS)
    columns = [
        normal,
        np.sort(normal),
        np.sort(normal)[::-1],
        np.sin(np.arange(ROWS) / 700) * np.arange(ROWS),
        np.where(rng.random(ROWS) < 0.008, 1e30, normal),
        np.where(rng.random(ROWS) < 0.9, rng.choice([np.nan, np.inf, -np.inf], ROWS), normal),
        10 ** rng.uniform(-30, 30, ROWS),
        rng.choice([0, 1, 2], ROWS, p=[0.007, 0.98, 0.013]),
        np.full(ROWS, 7),
    ]
    return np.stack(columns, 1).astype(np.float32)


def summarize(values):
    return sn.summarize(values, Spec(values.shape[1:], values.dtype), quantiles=True)


def assert_ranks(summary, values):
    count = np.isfinite(values).sum(0)
    for q, error in [(0.01, 0.003), (0.99, 0.003), (0.25, 0.01), (0.5, 0.01)]:
        found = summary.quantile(q)
        assert (values == found).any(0).all(), "a quantile is a value that was seen"
        assert ((np.isfinite(values) & (values < found)).sum(0) / count <= q + error).all()
        assert ((np.isfinite(values) & (values <= found)).sum(0) / count >= q - error).all()
    assert (summary.quantile(0) == summary.minimum).all()
    assert (summary.quantile(1) == summary.maximum).all()


def as_tree(parts):
    half = len(parts) // 2
    return as_tree(parts[:half]) + as_tree(parts[half:]) if half else parts[0]


@pytest.mark.parametrize("merge", [sum, as_tree])
@pytest.mark.parametrize("parts", [1, 7, 60, 600])
def test_ranks_however_the_data_is_split(table, parts, merge):
    summary = merge([summarize(part) for part in np.array_split(table, parts)])
    assert_ranks(summary, table)
    assert sum(array.nbytes for array in summary.to_arrays().values()) < 12_500 * table.shape[1]


def test_a_few_values_give_exact_quantiles(backend):
    values = np.random.default_rng(0).integers(0, 255, (301, 2), "uint8")
    parts = [support.to_backend(part, backend) for part in np.array_split(values, 3)]
    summary = sum(sn.summarize(part, Spec(2, "uint8"), quantiles=True) for part in parts)
    for q in (0.001, 0.01, 0.5, 0.99):
        assert type(found := summary.quantile(q)) is type(parts[0])
        assert (support.to_numpy(found) == np.quantile(values, q, 0, method="inverted_cdf")).all()


def test_an_element_with_no_finite_value():
    values = np.full((1100, 3), np.nan, np.float32)
    values[:, 0], values[7, 1] = 4, 5
    summary = sum([summarize(values)] * 3)
    summary = sn.Summary.from_arrays(summary.to_arrays(), Spec(3, "float32"))
    np.testing.assert_array_equal(summary.quantile(0.9), [4, 5, np.nan])
