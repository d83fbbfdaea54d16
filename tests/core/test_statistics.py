"""Seeded tests of uniformity and independence."""

import numpy as np
import pytest

import specnest as sn
from specnest import Spec
from support import need

N = 100_000
UNLIKELY = 1e-4


@pytest.mark.parametrize(
    ("dtype", "count"),
    [
        ("uint8", 256),
        ("int16", 1024),
        ("int8", 7),
        ("int32", 3 * 2**29),
        ("int64", 3 * 2**40),
        ("uint64", 3 * 2**62),
    ],
)
def test_chi_square(dtype, count):
    values = sn.sample_spec_nest(Spec((), dtype, 0, count - 1), 1, N).astype(np.uint64)
    bins = count if count <= 1024 else 96
    for cells in (values % np.uint64(bins), values // np.uint64(count // bins)):
        observed = np.bincount(cells.astype(int), minlength=bins)
        assert need("scipy.stats").chisquare(observed).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("float32", -1, 1), ("float32", 0, 1e-32), ("float32", 5, 6), ("float64", -1e300, 3e300)],
)
def test_kolmogorov_smirnov(dtype, low, high):
    values = sn.sample_spec_nest(Spec((), dtype, low, high), 2, N).astype(float)
    assert need("scipy.stats").kstest((values - low) / (high - low), "uniform").pvalue > UNLIKELY


def test_no_correlation_between_leaves_elements_rows_or_seeds():
    leaf = Spec((4,), "float32", 0, [1, 2, 3, 4])
    first, second = (sn.sample_spec_nest([leaf, leaf], seed, N) for seed in (0, 1))
    columns = np.hstack([*first, *second, np.roll(first[0], 1, axis=0)])
    correlation = np.corrcoef(columns.T) - np.eye(columns.shape[1])
    assert abs(correlation).max() < 4.5 / np.sqrt(N)


def test_masked_draws_are_uniform():
    mask = np.arange(12) % 3 != 1
    values = sn.sample_spec_nest(Spec((), "int8", 0, 11), 3, N, mask=mask)
    counts = np.bincount(values)
    assert not counts[~mask].any()
    assert need("scipy.stats").chisquare(counts[mask]).pvalue > UNLIKELY
