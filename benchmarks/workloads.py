"""The nests that are measured, in NumPy alone so that every peer's environment can read them."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Leaf(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    low: Any
    high: Any


class Workload(NamedTuple):
    nest: dict[str, Any]  # dicts all the way down to each Leaf
    outer: tuple[int, ...]


def _per_element(size: int) -> Leaf:
    reach = np.linspace(1, 5, size, dtype=np.float32)
    return Leaf((size,), "float32", -reach, reach + 1)


def _agents(count: int) -> dict[str, Any]:
    agent = {
        "observation": Leaf((18,), "float32", -1, 1),
        "joints": _per_element(7),
        "action": Leaf((), "int64", 0, 4),
        "alive": Leaf((), "int32", 0, 1),
    }
    return {f"agent_{number}": dict(agent) for number in range(count)}


WORKLOADS = {
    "step": Workload(
        {
            "step_type": Leaf((), "int32", 0, 2),
            "reward": Leaf((), "float32", -1, 1),
            "discount": Leaf((), "float32", 0, 1),
            "observation": _per_element(4),
        },
        (),
    ),
    "agents": Workload(_agents(32), (16,)),
    "control": Workload(
        {"observation": _per_element(376), "action": Leaf((17,), "float32", -0.4, 0.4)}, (4096,)
    ),
    "pixels": Workload(
        {"frames": Leaf((84, 84, 4), "uint8", 0, 255), "action": Leaf((), "int64", 0, 17)}, (256,)
    ),
    "choices": Workload({"choice": Leaf((64,), "int64", 0, np.arange(2, 66))}, (4096,)),
}

# Each pair is a size and ten times that size. The smaller output is already larger than the CPU's
# cache, and than the 64 MB that malloc may keep between calls.
GROWTH = {
    "rows": [WORKLOADS["control"]._replace(outer=(rows,)) for rows in (40_960, 409_600)],
    "leaves": [Workload(_agents(count), (512,)) for count in (2000, 20_000)],
}


REAL = ["gymnasium__Humanoid-v5", "gymnasium_robotics__FrankaKitchen-v1", "pettingzoo__chess_v6"]
REAL_OPERATIONS = ("sample", "validate")


def real_workloads(folder: Path) -> dict[str, Workload]:
    """The specs of three real environments at 256 rows, where the data folder is at hand."""

    def read(node: dict[str, Any]) -> Any:
        if "dict" in node:
            return {key: read(child) for key, child in node["dict"].items()}
        low, high = (
            np.array(node[end], float).astype(node["dtype"]) for end in ("minimum", "maximum")
        )
        return Leaf(tuple(node["shape"]), node["dtype"], low, high)

    files = [folder / f"{name}.json" for name in REAL]
    documents = [json.loads(file.read_text()) for file in files if file.exists()]
    return {document["env"]: Workload(read(document["spec"]), (256,)) for document in documents}


def map_leaves(function: Callable[..., Any], nest: Any, *others: Any, wrap: Any = dict) -> Any:
    if not isinstance(nest, dict):
        return function(nest, *others)
    return wrap(
        {
            key: map_leaves(function, child, *(other[key] for other in others), wrap=wrap)
            for key, child in nest.items()
        }
    )


def leaves_of(nest: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, nest)
    return found
