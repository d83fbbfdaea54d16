"""`Adapter` beside a prepared gather and multiply for each leaf. Prints a Markdown table."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import optree
import torch
from timing import race

import specnest as sn

# The elements of each leaf. All are shuffled, and go from degrees to radians.
ROBOTS = {
    "one leaf of 7": {"joints": 7},
    "3 leaves of 12": {"position": 12, "velocity": 12, "target": 12},
    "8 leaves of 29": {f"sensor{i}": 29 for i in range(8)},
}


def by_hand(value: Any, orders: dict[str, Any], factors: dict[str, Any]) -> list[Callable[[], Any]]:
    """The two ways to gather. The faster one counts."""
    is_torch = isinstance(next(iter(value.values())), torch.Tensor)
    prepared = [(orders[key], factors[key]) for key in sorted(value)]

    def indexing() -> Any:
        leaves, tree = optree.tree_flatten(value)
        pairs = zip(leaves, prepared, strict=True)
        return tree.unflatten([x[..., order] * factor for x, (order, factor) in pairs])

    def taking() -> Any:
        leaves, tree = optree.tree_flatten(value)
        pairs = zip(leaves, prepared, strict=True)
        if is_torch:
            return tree.unflatten([x.index_select(-1, order) * it for x, (order, it) in pairs])
        return tree.unflatten([x.take(order, -1) * factor for x, (order, factor) in pairs])

    return [indexing, taking]


def ratio(widths: dict[str, int], outer: tuple[int, ...], backend: str) -> float:
    rng = np.random.default_rng(0)
    orders = {key: rng.permutation(width) for key, width in widths.items()}
    source, target = {}, {}
    for key, order in orders.items():
        names = np.array([f"joint{i}" for i in range(len(order))])
        source[key] = sn.Spec(len(order), "float32", -180, 180, element_names=names, units="deg")
        target[key] = sn.Spec(len(order), "float32", element_names=names[order], units="rad")
    adapter = sn.Adapter(source, target)
    value = sn.sample_spec_nest(source, 0, outer, backend=backend)
    own = torch.as_tensor if backend == "torch" else np.asarray
    factors = {key: own(np.float32(math.pi / 180)) for key in widths}
    peers = by_hand(value, {key: own(order) for key, order in orders.items()}, factors)
    for peer in peers:
        optree.tree_map(np.testing.assert_array_equal, adapter(value), peer())
    times = race({"ours": [lambda: adapter(value)], "by hand": peers})
    return times["ours"] / times["by hand"]


def main() -> None:
    torch.set_num_threads(1)
    print("| Time over by hand | NumPy, one row | 4,096 rows | PyTorch, one row | 4,096 rows |")
    print("|---|--:|--:|--:|--:|")
    for name, widths in ROBOTS.items():
        cases = [(outer, backend) for backend in ("numpy", "torch") for outer in ((), (4096,))]
        print(f"| {name} | {' | '.join(f'{ratio(widths, *case):.2f}' for case in cases)} |")


if __name__ == "__main__":
    main()
