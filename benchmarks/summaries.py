"""`summarize`, and a step of running normalisation, beside their peers. Prints Markdown tables."""

import time
import timeit
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np

import specnest as sn

ROUNDS = 25
STEPS = 40  # of running normalisation in a round
RUNNING_SPEC = sn.freeze({name: sn.Spec((8,), "float32") for name in "abcdef"})
EPSILON = 1e-8

Step = Callable[[], dict[str, Any]]  # updates its statistics, and gives the standardized batch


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


def our_step(batch: dict[str, Any], wrap: Callable[[Any], Any] = lambda step: step) -> Step:
    @wrap
    def update(running: sn.Summary, batch: Any) -> Any:
        running = running + sn.summarize(batch, RUNNING_SPEC)
        return running, running.standardize(batch)

    empty = sn.summarize({key: x[:0] for key, x in batch.items()}, RUNNING_SPEC)
    return carrying(update, empty, batch)


def carrying(update: Callable[[Any, Any], Any], state: Any, batch: dict[str, Any]) -> Step:
    def step() -> Any:
        nonlocal state
        state, scaled = update(state, batch)
        return scaled

    return step


def merged_by_hand(state: Any, mean: Any, variance: Any, rows: int) -> Any:
    old_mean, old_variance, count = state
    gap, share = mean - old_mean, rows / (count + rows)
    variance = (old_variance + gap * gap * share) * (1 - share) + variance * share
    return old_mean + gap * share, variance, count + rows


def numpy_steps(batch: dict[str, Any]) -> dict[str, Step]:
    from gymnasium.wrappers.utils import RunningMeanStd

    # In float32, as Gymnasium's NormalizeObservation keeps them for such a space.
    states = {key: RunningMeanStd(shape=(8,), dtype=np.float32) for key in batch}

    def theirs() -> Any:
        scaled = {}
        for key, state in states.items():
            state.update(batch[key])
            scaled[key] = (batch[key] - state.mean) / np.sqrt(state.var + EPSILON)
        return scaled

    return {"NumPy, against Gymnasium's `RunningMeanStd`": our_step(batch), "peer": theirs}


def torch_steps(batch: dict[str, Any]) -> dict[str, Step]:
    import torch

    from specnest.interop.torch import RunningNormalizer

    def update(states: Any, batch: Any) -> Any:
        new, scaled = {}, {}
        for key, x in batch.items():
            variance, mean = torch.var_mean(x, 0, correction=0)
            mean, variance, _ = new[key] = merged_by_hand(states[key], mean, variance, len(x))
            scaled[key] = (x - mean) / torch.sqrt(variance + EPSILON)
        return new, scaled

    batch = {key: torch.from_numpy(x) for key, x in batch.items()}
    normalizer = RunningNormalizer(RUNNING_SPEC)
    return {
        "PyTorch, against by hand": our_step(batch),
        "`RunningNormalizer`, against by hand": lambda: normalizer(batch),
        "peer": carrying(update, dict.fromkeys(batch, (torch.zeros(8), torch.ones(8), 0)), batch),
    }


def jax_steps(batch: dict[str, Any]) -> dict[str, Step]:
    import jax
    import jax.numpy as jnp

    @jax.jit
    def update(states: Any, batch: Any) -> Any:
        new = {k: merged_by_hand(states[k], x.mean(0), x.var(0), len(x)) for k, x in batch.items()}
        return new, {k: (x - new[k][0]) / jnp.sqrt(new[k][1] + EPSILON) for k, x in batch.items()}

    def waiting(step: Step) -> Step:
        return lambda: jax.block_until_ready(step())

    batch = {key: jnp.asarray(x) for key, x in batch.items()}
    states = dict.fromkeys(batch, (jnp.zeros(8), jnp.ones(8), jnp.zeros(())))
    return {
        "`jax.jit`, against by hand": waiting(our_step(batch, jax.jit)),
        "peer": waiting(carrying(update, states, batch)),
    }


def running_normalisation() -> None:
    rng = np.random.default_rng(0)
    batch = {name: rng.normal(3, 2, (64, 8)).astype(np.float32) for name in "abcdef"}
    expected = (batch["f"] - batch["f"].mean(0)) / batch["f"].std(0)
    print("| update, then standardize six leaves of (64, 8) | µs | peer, µs | ratio | target |")
    print("|---|--:|--:|--:|--:|")
    for make, target in [(numpy_steps, 1.0), (torch_steps, 1.5), (jax_steps, 1.2)]:
        steps = make(batch)
        for step in steps.values():
            np.testing.assert_allclose(step()["f"], expected, atol=1e-4)
        best = dict.fromkeys(steps, float("inf"))
        for _ in range(4 * ROUNDS):
            for name, step in steps.items():
                # By the wall clock, since JAX computes in other threads.
                best[name] = min(best[name], 1e6 * timeit.timeit(step, number=STEPS) / STEPS)
        peer = best.pop("peer")
        for name, ours in best.items():
            print(f"| {name} | {ours:.0f} | {peer:.0f} | {ours / peer:.2f} | {target} |")


def bytes_to_add_images() -> float:
    """The peak for each element, with both parts and their sum."""
    frames = np.zeros((2, 2, 720, 1280, 3), np.uint8)
    spec = sn.freeze(sn.Spec(frames.shape[2:], "uint8"))
    tracemalloc.start()
    sn.summarize(frames[0], spec) + sn.summarize(frames[1], spec)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / frames[0, 0].size


def main() -> None:
    running_normalisation()
    print(f"\nAdding the summaries of 720p images: {bytes_to_add_images():.0f} bytes an element.\n")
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
