"""Spaces, small nests and masks: our time over that of the best peer, on one thread."""

import functools
import itertools
import math
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

import specnest as sn

ACTIONS = 18
ROUNDS = 40
SECONDS_PER_ROUND = 0.002

Call = Callable[[], Any]


class Row(NamedTuple):
    name: str
    peer: str
    target: float
    ours: Call
    theirs: list[Call]
    is_right: Callable[[Any], Any]


def dict_spaces() -> dict[str, spaces.Dict]:
    limits = np.float32([1, 2, 3, 4])
    return {
        "small": spaces.Dict(
            step=spaces.Discrete(3),
            reward=spaces.Box(-1, 1, ()),
            action=spaces.Box(-1, 1, (3,)),
            observation=spaces.Box(-limits, limits),
        ),
        "camera": spaces.Dict(
            image=spaces.Box(0, 255, (84, 84, 3), np.uint8), joints=spaces.Box(-limits, limits)
        ),
        "two `Discrete`": spaces.Dict(gear=spaces.Discrete(3), lane=spaces.Discrete(4)),
        "text": spaces.Dict(order=spaces.Text(8), joints=spaces.Box(-limits, limits)),
    }


def unfrozen_rows(name: str, space: spaces.Dict) -> Iterator[Row]:
    seeds, value = itertools.count(), space.sample()
    yield Row(
        f"Sample an unfrozen `Dict` ({name})",
        "`sample`",
        1.0,
        lambda: sn.sample_spec_nest(space, next(seeds)),
        [space.sample],
        space.contains,
    )
    yield Row(
        f"Validate against an unfrozen `Dict` ({name})",
        "`contains`",
        1.0,
        lambda: sn.validate(value, space) is None,
        [lambda: space.contains(value)],
        bool,
    )


def some_mask(*outer: int) -> np.ndarray:
    """About half of the actions, and never none."""
    mask = np.random.default_rng(0).random((*outer, ACTIONS)) < 0.5
    mask[..., 7] = True
    return mask


def masked_discrete_row() -> Row:
    space, mask = spaces.Discrete(ACTIONS), some_mask().astype(np.int8)
    frozen, seeds = sn.freeze(space), itertools.count()
    return Row(
        f"Masked sample of a frozen `Discrete({ACTIONS})`",
        "`sample(mask)`",
        1.0,
        lambda: sn.sample_spec_nest(frozen, next(seeds), mask=mask),
        [lambda: space.sample(mask)],
        lambda action: mask[action],
    )


def numpy_by_hand(mask: np.ndarray) -> list[Call]:
    random = functools.partial(np.random.default_rng(0).random, dtype=np.float32)

    def by_counting() -> np.ndarray:
        seen = mask.cumsum(-1, dtype=np.int8)
        return (seen > random((len(mask), 1)) * seen[:, -1:]).argmax(-1)

    return [by_counting, lambda: (random(mask.shape) + mask).argmax(-1)]


def torch_by_hand(mask: torch.Tensor) -> list[Call]:
    def by_counting() -> torch.Tensor:
        seen = mask.cumsum(-1, dtype=torch.float32)
        return (seen <= torch.rand(len(mask), 1) * seen[:, -1:]).sum(-1)

    return [
        by_counting,
        lambda: torch.rand(mask.shape).add_(mask).argmax(-1),
        lambda: torch.multinomial(mask.float(), 1)[:, 0],
    ]


def masked_batch_row(framework: str, rows: int) -> Row:
    allowed = some_mask(rows)
    is_numpy = framework == "NumPy"
    mask = allowed if is_numpy else torch.from_numpy(allowed)
    frozen, seeds = sn.freeze(sn.Spec((), "int64", 0, ACTIONS - 1)), itertools.count()
    return Row(
        f"Masked sample, {framework}, {rows:,} rows",
        "by hand",
        1.0 if is_numpy else 1.5,
        lambda: sn.sample_spec_nest(frozen, next(seeds), (rows,), mask=mask),
        numpy_by_hand(mask) if is_numpy else torch_by_hand(mask),
        lambda actions: (
            type(actions) is type(mask) and allowed[np.arange(rows), np.asarray(actions)].all()
        ),
    )


def nest_rows() -> Iterator[Row]:
    """A small nest, and the changes to it or to the call that must not make it slow."""
    nest = {"x": sn.Spec((3,), "float32", 0, 1), "gear": sn.Spec((), "int64", 0, 5)}
    random, seeds = np.random.default_rng(0), itertools.count()

    def by_hand() -> dict[str, Any]:
        return {"x": random.random((8, 3), np.float32), "gear": random.integers(6, size=8)}

    def word() -> np.ndarray:
        return random.integers(97, 123, (8, 8), np.uint32).view("U8")[:, 0]

    cases: dict[str, tuple[dict[str, Any], dict[str, Any], Call]] = {
        "": ({}, {}, by_hand),
        ", with a named dim": (
            {"path": sn.Spec(("T",), "float32", 0, 1)},
            {"sizes": {"T": 4}},
            lambda: by_hand() | {"path": random.random((8, 4), np.float32)},
        ),
        ", with a text leaf": ({"order": sn.TextSpec()}, {}, lambda: by_hand() | {"order": word()}),
        ", on PyTorch": (
            {},
            {"backend": "torch"},
            lambda: {"x": torch.rand(8, 3), "gear": torch.randint(6, (8,))},
        ),
    }
    for change, (more, options, theirs) in cases.items():
        frozen = sn.freeze(nest | more)
        yield Row(
            f"Sample 8 rows of a small nest{change}",
            "by hand",
            1.5 if "backend" in options else 2.0 if more else 1.0,
            lambda frozen=frozen, options=options: sn.sample_spec_nest(
                frozen, next(seeds), (8,), **options
            ),
            [theirs],
            functools.partial(sn.conforms, spec=frozen, outer_dims=(8,)),
        )


def best_microseconds(calls: list[Call]) -> list[float]:
    """Taking turns spreads the machine's noise over all."""
    timers = [timeit.Timer(call, timer=time.thread_time) for call in calls]
    numbers = [math.ceil(SECONDS_PER_ROUND * 5 / timer.timeit(5)) for timer in timers]
    rounds = [
        [timer.timeit(number) / number for timer, number in zip(timers, numbers, strict=True)]
        for _ in range(ROUNDS)
    ]
    return [1e6 * min(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    sn.set_num_threads(1)
    torch.set_num_threads(1)
    rows = [row for item in dict_spaces().items() for row in unfrozen_rows(*item)]
    rows += [*nest_rows(), masked_discrete_row()]
    rows += [masked_batch_row(name, size) for name in ("NumPy", "PyTorch") for size in (16, 4096)]
    print("| call | peer | ours, µs | peer, µs | ratio | target |\n|---|---|--:|--:|--:|--:|")
    for row in rows:
        calls = [row.ours, *row.theirs]
        assert all(row.is_right(call()) for call in calls), f"{row.name}: a wrong result"
        ours, *theirs = best_microseconds(calls)
        figures = f"{ours:.1f} | {min(theirs):.1f} | {ours / min(theirs):.2f} | {row.target}"
        print(f"| {row.name} | {row.peer} | {figures} |")


if __name__ == "__main__":
    main()
