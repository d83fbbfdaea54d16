"""Check each contender's result, then time the contenders in turns."""

import math
import timeit
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from workloads import Leaf, Workload, map_leaves

STACKED = 64
ROUNDS = 25
SECONDS_PER_ROUND = 0.012

# What one library offers: for each operation, its forms. The fastest form counts.
Forms = dict[str, list[Callable[[], Any]]]


def example(workload: Workload, outer: tuple[int, ...], spoil: bool = False) -> Any:
    """Valid data, made without any contender. `spoil` makes the last value of each leaf invalid."""
    generator = np.random.default_rng(0)

    def make(leaf: Leaf) -> Any:
        low, high = finite_bounds(leaf)
        values = np.array(generator.uniform(low, high, outer + leaf.shape), leaf.dtype)
        if spoil and leaf.dtype not in ("uint8", "bool"):
            values.flat[-1] = np.nan if values.dtype.kind == "f" else np.min(low) - 1
        return values

    return map_leaves(make, workload.nest)


def finite_bounds(leaf: Leaf) -> tuple[Any, Any]:
    if np.isfinite(leaf.low).all() and np.isfinite(leaf.high).all():
        return leaf.low, leaf.high
    return -1, 1


def check(operation: str, workload: Workload, call: Callable[..., Any]) -> None:
    result = call()
    if operation == "validate":
        assert result and not call(spoil=True), "wrong verdict"
        return
    if operation == "outer shape":
        assert tuple(np.asarray(result)) == workload.outer, "wrong outer shape"
        return
    outer = (STACKED,) if operation == "stack" else workload.outer
    drawn = []

    def check_leaf(leaf: Leaf, got: Any, again: Any) -> None:
        got, again = (np.asarray(x.cpu() if hasattr(x, "cpu") else x) for x in (got, again))
        # Gymnasium has no unbatched zeros, so one row of them passes.
        one_row = (1, *leaf.shape) if operation == "zeros" and not outer else None
        assert got.shape in (outer + leaf.shape, one_row), "wrong shape"
        # JAX holds 32 bits by default.
        assert got.dtype.name in (leaf.dtype, leaf.dtype.replace("64", "32")), "wrong dtype"
        if operation == "zeros":
            assert not got.any(), "not zero"
        else:
            assert (got >= leaf.low).all() and (got <= leaf.high).all(), "out of bounds"
        drawn.append(not np.array_equal(got, again))

    map_leaves(check_leaf, workload.nest, result, call())
    assert any(drawn) == operation.endswith("sample"), "the same sample twice"


def race(calls: dict[str, list[Callable[[], Any]]]) -> dict[str, float]:
    """The best microseconds per call. Taking turns spreads the machine's noise over all."""
    entries = []
    for name, forms in calls.items():
        for call in forms:
            once = min(timeit.repeat(call, number=1, repeat=2))
            entries.append((name, call, math.ceil(SECONDS_PER_ROUND / once), once))
    best = dict.fromkeys(calls, math.inf)
    for turn in range(ROUNDS):
        for name, call, number, once in entries:
            if turn < 3 or once < 0.1:
                best[name] = min(best[name], 1e6 * timeit.timeit(call, number=number) / number)
    return best


def measure(
    workload: Workload, libraries: dict[str, Forms], operations: Iterable[str] = ()
) -> dict[str, dict[str, Any]]:
    """For each operation and library: microseconds, or why there are none. By default, all."""
    results: dict[str, dict[str, Any]] = {}
    offered = dict.fromkeys(name for forms in libraries.values() for name in forms)
    for operation in operations or offered:
        sound: dict[str, list[Callable[[], Any]]] = {}
        results[operation] = {}
        for library, forms in libraries.items():
            for call in forms.get(operation, []):
                try:
                    if library != "filling the output":
                        check(operation, workload, call)
                    sound.setdefault(library, []).append(call)
                except Exception as error:
                    if library.startswith("specnest"):
                        raise
                    is_wrong = isinstance(error, AssertionError)
                    results[operation][library] = str(error) if is_wrong else "raises"
        results[operation] |= race(sound)
    return results
