"""The three nests that batch operations are measured on, and a table of ratios for them."""

import argparse
import math
import time
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import optree
import torch
from timing import example
from workloads import WORKLOADS, Leaf, Workload, map_leaves

import specnest as sn

ROUNDS = 25
SECONDS_PER_ROUND = 0.004

NESTS = {
    "small": Workload(
        {
            "step_type": Leaf((), "int32", 0, 2),
            "reward": Leaf((), "float32", -1, 1),
            "action": Leaf((3,), "float32", -1, 1),
            "observation": WORKLOADS["step"].nest["observation"],
        },
        (16,),
    ),
    "wide": WORKLOADS["agents"],
    "large": WORKLOADS["control"],
}

Call = Callable[[], Any]


class Race(NamedTuple):
    """One operation. Of the forms by hand, the fastest counts."""

    ours: Call
    by_hand: list[Call]


def spec_of(workload: Workload) -> sn.FrozenNest:
    return sn.freeze(map_leaves(lambda leaf: sn.Spec(*leaf), workload.nest))


def data_of(workload: Workload, backend: str, outer: tuple[int, ...] | None = None) -> Any:
    """A valid nest in fresh memory."""
    data = example(workload, workload.outer if outer is None else outer)
    return map_leaves(torch.tensor, data) if backend == "torch" else data


def _arrays_in(result: Any) -> list[Any]:
    plain = optree.tree_map(lambda x: x.to_dict() if hasattr(x, "to_dict") else x, result)
    return [
        np.asarray(leaf.detach() if torch.is_tensor(leaf) else leaf)
        for leaf in optree.tree_leaves(plain)
    ]


def check(race: Race) -> None:
    """Every form must give our result, or its time means nothing."""
    ours = [array.copy() for array in _arrays_in(race.ours())]
    for form in race.by_hand:
        for mine, theirs in zip(ours, _arrays_in(form()), strict=True):
            np.testing.assert_allclose(theirs, mine, atol=1e-5, rtol=1e-5, strict=True)


def best_times(calls: list[Call]) -> list[float]:
    """Seconds for each call. Taking turns spreads the machine's noise over all."""
    timers = [timeit.Timer(call, timer=time.thread_time) for call in calls]
    numbers = [math.ceil(SECONDS_PER_ROUND / max(min(t.repeat(2, 1)), 1e-6)) for t in timers]
    rounds = [
        [timer.timeit(number) / number for timer, number in zip(timers, numbers, strict=True)]
        for _ in range(ROUNDS)
    ]
    return [min(times) for times in zip(*rounds, strict=True)]


def print_ratios(races_of: Callable[[Workload, str], dict[str, Race]]) -> None:
    """A Markdown table of our time over that by hand, with a row for each operation."""
    parser = argparse.ArgumentParser()
    parser.add_argument("operations", nargs="*", help="by default, all")
    parser.add_argument("--times", action="store_true", help="also show both times, in µs")
    options = parser.parse_args()
    torch.set_num_threads(1)
    table: dict[str, list[str]] = {}
    for backend in ("numpy", "torch"):
        for workload in NESTS.values():
            for name, race in races_of(workload, backend).items():
                if name in options.operations or not options.operations:
                    check(race)
                    ours, *others = best_times([race.ours, *race.by_hand])
                    times = f" ({1e6 * ours:.1f}/{1e6 * min(others):.1f})" * options.times
                    table.setdefault(name, []).append(f"{ours / min(others):.2f}{times}")
    print("| | NumPy small | wide | large | PyTorch small | wide | large |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, cells in table.items():
        print(f"| {name} | {' | '.join(['-'] * (6 - len(cells)) + cells)} |")
