"""Operations on rows, against optree with one prepared call for each leaf, and TensorDict."""

from collections.abc import Callable
from typing import Any

import numpy as np
import optree
import torch
from nests import Call, Race, data_of, print_ratios, spec_of
from tensordict import TensorDict
from workloads import Workload

import specnest as sn

PARTS = 4  # batches that are concatenated
BUFFER = 8  # times as many rows as are taken from it or put in it


def mapped(function: Callable[..., Any], *nests: Any, result: Any = None) -> list[Call]:
    """A call for each leaf, in optree's two ways. Calls that write in place give `result`."""
    tree = optree.tree_structure(nests[0])
    leaves, build = tree.flatten_up_to, tree.unflatten

    def write() -> Any:
        for _ in map(function, *map(leaves, nests)):
            pass
        return result

    if result is not None:
        return [write]
    return [
        lambda: optree.tree_map(function, *nests),
        lambda: build(map(function, *map(leaves, nests))),
    ]


def races_of(workload: Workload, backend: str) -> dict[str, Race]:
    spec, (count,) = spec_of(workload), workload.outer
    a, b, out = (data_of(workload, backend) for _ in range(3))
    b = optree.tree_map(lambda x: x * 2, b)
    parts = [data_of(workload, backend) for _ in range(PARTS)]
    buffer = data_of(workload, backend, (BUFFER * count,))
    copy = torch.clone if backend == "torch" else np.array
    items = [optree.tree_map(lambda x, i=i: copy(x[i]), a) for i in range(count)]
    generator = np.random.default_rng(0)
    index, flags = generator.permutation(BUFFER * count)[:count], generator.random(count) < 0.5
    xp = torch if backend == "torch" else np
    index, flags, run = xp.asarray(index), xp.asarray(flags), slice(3, 3 + count)
    tree = optree.tree_structure(a)
    spread = {1: flags, 2: flags[:, None]}

    def setting(index: Any, rows: Any) -> list[Call]:
        def set_rows(x: Any, new: Any) -> None:
            x[index] = new

        return mapped(set_rows, buffer, rows, result=buffer)

    races = {
        "stack": Race(lambda: sn.stack(items, spec), mapped(lambda *xs: xp.stack(xs), *items)),
        "stack with out=": Race(
            lambda: sn.stack(items, spec, out=out),
            mapped(lambda x, *xs: xp.stack(xs, out=x), out, *items, result=out),
        ),
        "unstack": Race(
            lambda: sn.unstack(a, spec),
            [lambda: list(map(tree.unflatten, zip(*tree.flatten_up_to(a), strict=False)))],
        ),
        "concatenate": Race(
            lambda: sn.concatenate(parts, spec), mapped(lambda *xs: xp.concatenate(xs), *parts)
        ),
        "where": Race(
            lambda: sn.where(flags, a, b), mapped(lambda x, y: xp.where(spread[x.ndim], x, y), a, b)
        ),
        "take": Race(lambda: sn.take(buffer, spec, index), mapped(lambda x: x[index], buffer)),
        "take a slice": Race(lambda: sn.take(buffer, spec, run), mapped(lambda x: x[run], buffer)),
        "put": Race(lambda: sn.put(buffer, spec, index, a), setting(index, a)),
        "put one row": Race(lambda: sn.put(buffer, spec, 3, items[0]), setting(3, items[0])),
    }

    def also(name: str, forms: list[Call]) -> None:
        races[name].by_hand.extend(forms)

    if backend == "numpy":
        also("stack", mapped(lambda *xs: np.array(xs), *items))
        assign = mapped(lambda x, *xs: x.__setitem__(..., xs), out, *items, result=out)
        also("stack with out=", assign)
        also("take", mapped(lambda x: x.take(index, 0), buffer))
        return races

    def put_into(held: TensorDict, index: Any, rows: TensorDict) -> TensorDict:
        held[index] = rows
        return held

    first, second, *held_parts = (TensorDict(nest, [count]) for nest in (a, b, *parts))
    held_items = [TensorDict(item, []) for item in items]
    held = TensorDict(buffer, [BUFFER * count])
    also("stack", [lambda: torch.stack(held_items)])
    also("unstack", [lambda: first.unbind(0)])
    also("concatenate", [*mapped(lambda *xs: torch.cat(xs), *parts), lambda: torch.cat(held_parts)])
    also("where", [lambda: torch.where(flags, first, second)])
    also("take", [*mapped(lambda x: x.index_select(0, index), buffer), lambda: held[index]])
    copying = mapped(lambda x, new: x.index_copy_(0, index, new), buffer, a, result=buffer)
    also("put", [*copying, lambda: put_into(held, index, first)])

    # A gradient rules out the compiled loops, as another device than the host does.
    tracked = optree.tree_map(lambda x: x.clone().requires_grad_(x.is_floating_point()), buffer)
    races["take, with gradients"] = Race(
        lambda: sn.take(tracked, spec, index), mapped(lambda x: x.index_select(0, index), tracked)
    )
    return races


def main() -> None:
    print_ratios(races_of)


if __name__ == "__main__":
    main()
