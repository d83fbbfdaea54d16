"""`summarize` beside NumPy's float64 mean and std, min and max. Prints a Markdown table."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import specnest as sn

ROUNDS = 25


def by_hand(x: np.ndarray) -> list[Callable[[], Any]]:
    """Two ways to the same four figures. The faster one counts."""

    def accumulating() -> Any:
        return x.mean(0, np.float64), x.std(0, np.float64), x.min(0), x.max(0)

    def converting() -> Any:
        wide = x.astype(np.float64)
        return wide.mean(0), wide.std(0), x.min(0), x.max(0)

    return [accumulating, converting]


def best_times(calls: list[Callable[[], Any]]) -> list[float]:
    """Seconds for each call. Taking turns spreads the machine's noise over all."""
    best = [float("inf")] * len(calls)
    for _ in range(ROUNDS):
        for i, call in enumerate(calls):
            start = time.thread_time()
            call()
            best[i] = min(best[i], time.thread_time() - start)
    return best


def ratios(x: np.ndarray) -> tuple[float, float]:
    """NumPy's time over ours, without quantiles and with them."""
    spec = sn.freeze(sn.Spec(x.shape[1:], x.dtype, 0, 1))
    summary, peers = sn.summarize(x, spec), by_hand(x)
    ours = summary.mean, summary.std, summary.minimum, summary.maximum
    np.testing.assert_allclose(ours, peers[0](), rtol=1e-9)
    plain, with_quantiles, *theirs = best_times(
        [lambda: sn.summarize(x, spec), lambda: sn.summarize(x, spec, quantiles=True), *peers]
    )
    return min(theirs) / plain, min(theirs) / with_quantiles


def main() -> None:
    rng = np.random.default_rng(0)
    batches = [
        rng.standard_normal((4096, 393), np.float32),
        rng.standard_normal((4096, 393)),
        rng.standard_normal((100_000, 7), np.float32),
        rng.integers(0, 256, (256, 84, 84, 3), np.uint8),
        rng.standard_normal((16, 4), np.float32),
    ]
    print("| times as fast as NumPy's mean, std, min and max | `summarize` | with quantiles |")
    print("|---|--:|--:|")
    for x in batches:
        plain, with_quantiles = ratios(x)
        print(f"| {x.shape} {x.dtype} | {plain:.2f} | {with_quantiles:.2f} |")


if __name__ == "__main__":
    main()
