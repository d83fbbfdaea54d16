"""Every batch and network operation against by hand, each in a process that has run no other."""

import argparse
import json
import math
import subprocess
import sys
import time
import timeit
from typing import Any

import batches
import numpy as np
import optree
import values
from nests import CHANGES, NAMESPACE, NESTS, ONLY_FOR_TORCH, Call, Race, Setting

ROUNDS = 15
SECONDS_PER_ROUND = 0.003
OPERATIONS = batches.RACES | values.RACES
TARGETS, TARGET_WITH_A_CHANGE = {"numpy": 1.0, "torch": 1.5}, 2.0


def _arrays_in(result: Any) -> list[Any]:
    plain = optree.tree_map(lambda x: x.to_dict() if hasattr(x, "to_dict") else x, result)
    return [
        np.array(leaf.detach().numpy() if hasattr(leaf, "detach") else leaf)
        for leaf in optree.tree_leaves(plain, namespace=NAMESPACE)
    ]


def check(race: Race, setting: Setting) -> None:
    """Every form must give our numbers, or its time means nothing."""
    result = race.ours()
    if setting.change == "text" and not isinstance(result, bool):
        result = [it["numbers"] for it in result] if isinstance(result, list) else result["numbers"]
    ours = _arrays_in(result)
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


def measure(operation: str, backend: str) -> dict[str, tuple[float, float]]:
    """Our time and that by hand, in µs, for each nest and change that the operation takes."""
    if backend == "torch":
        __import__("torch").set_num_threads(1)
    changes = [it for it in CHANGES if backend == "torch" or it not in ONLY_FOR_TORCH]
    found = {}
    for name in [*NESTS, *changes]:
        setting = Setting(NESTS.get(name, NESTS["small"]), backend, None if name in NESTS else name)
        race = OPERATIONS[operation](setting)
        if race is None or (name == "text" and race.on_text is None):
            continue
        check(race, setting)
        on_text = [race.on_text] if race.on_text and name == "text" else []
        ours, *others = best_times([race.ours, *race.by_hand, *on_text])
        by_hand = min(others[: len(race.by_hand)]) + sum(others[len(race.by_hand) :])
        found[name] = 1e6 * ours, 1e6 * by_hand
    return found


def print_table(backend: str, operations: list[str], with_times: bool) -> None:
    columns = [*NESTS, *(it for it in CHANGES if backend == "torch" or it not in ONLY_FOR_TORCH)]
    print(f"| {'NumPy' if backend == 'numpy' else 'PyTorch'} | {' | '.join(columns)} |")
    print(f"|---|{'--:|' * len(columns)}")
    for operation in operations:
        command = [sys.executable, __file__, "--alone", backend, operation]
        found, cells = json.loads(subprocess.check_output(command)), []
        for name in columns:
            ours, by_hand = found.get(name, (0, 1))
            cell = f"{ours / by_hand:.2f}" + f" ({ours:.1f}/{by_hand:.1f})" * with_times
            target = TARGETS[backend] if name in NESTS else TARGET_WITH_A_CHANGE
            cells.append("" if not ours else f"**{cell}**" if ours > target * by_hand else cell)
        print(f"| {operation} | {' | '.join(cells)} |", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operations", nargs="*", help="by default, all")
    parser.add_argument("--times", action="store_true", help="also show both times, in µs")
    parser.add_argument("--backend", choices=list(TARGETS), help="by default, both")
    parser.add_argument("--alone", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.alone:
        print(json.dumps(measure(options.operations[0], options.alone)))
        return
    for backend in [options.backend] if options.backend else TARGETS:
        print_table(backend, options.operations or list(OPERATIONS), options.times)


if __name__ == "__main__":
    main()
