"""The nests that batch operations are measured on, and the changes that must not slow them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import optree
from timing import example
from workloads import WORKLOADS, Leaf, Workload, map_leaves

import specnest as sn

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

# Each is made to the small nest, where our fixed costs show most.
CHANGES = ["named dim", "text", "strided", "dataclass", "unfrozen", "gradients", "TensorDict"]
ONLY_FOR_TORCH = ("gradients", "TensorDict")
NAMESPACE = "benchmarks"  # in which optree knows our dataclasses, and TensorDict

Call = Callable[[], Any]


class Race(NamedTuple):
    """One operation. Of the forms by hand, the fastest counts."""

    ours: Call
    by_hand: list[Call]
    # For the nest with text: the same by hand for its strings. None if the operation takes none.
    on_text: Call | None = None


class Setting:
    """One nest on one backend, perhaps with one of the changes."""

    def __init__(self, workload: Workload, backend: str, change: str | None = None) -> None:
        self.workload, self.backend, self.change = workload, backend, change
        self.xp: Any = __import__(backend)
        (self.rows,) = workload.outer
        specs = map_leaves(lambda leaf: sn.Spec(*leaf), workload.nest)
        self.sizes = None
        if change == "named dim":
            specs["action"], self.sizes = specs["action"].replace(shape=("N",)), {"N": 3}
        if change == "text":
            specs = {"numbers": specs, "task": sn.Spec((), "string")}
        if change == "dataclass":
            specs = _record_class(tuple(specs))(**specs)
        self.spec = specs if change == "unfrozen" else sn.freeze(specs)

    def data(
        self, rows: int | None = None, change: Callable[[Any], Any] = np.array, backend: str = ""
    ) -> Any:
        """Valid numbers in fresh memory. `change` makes each NumPy array what is wanted."""
        rows = self.rows if rows is None else rows
        step = 2 if self.change == "strided" else 1
        is_torch = (backend or self.backend) == "torch"

        def make(array: Any) -> Any:
            x = __import__("torch").tensor(change(array)) if is_torch else change(array)
            x = x[::step] if step > 1 else x
            is_tracked = self.change == "gradients" and is_torch and x.is_floating_point()
            return x.requires_grad_() if is_tracked else x

        return self.held(map_leaves(make, example(self.workload, (step * rows,))), is_torch)

    def held(self, nest: dict[str, Any], is_torch: bool = True, outer_rank: int = 1) -> Any:
        """A dict of arrays in this setting's container."""
        if self.change == "dataclass":
            return _record_class(tuple(self.workload.nest))(**nest)
        if self.change == "TensorDict" and is_torch:
            return _tensordict_class()(nest, next(iter(nest.values())).shape[:outer_rank])
        return nest

    def strings(self, rows: int | None = None) -> Any:
        return np.array(["pick up the cube"] * (self.rows if rows is None else rows), object)

    def given(self, numbers: Any, strings: Any) -> Any:
        """The value that specnest gets."""
        return {"numbers": numbers, "task": strings} if self.change == "text" else numbers


def tree_of(nest: Any) -> optree.PyTreeSpec:
    return optree.tree_structure(nest, namespace=NAMESPACE)


@functools.cache
def _record_class(fields: tuple[str, ...]) -> type:
    return optree.dataclasses.make_dataclass("Step", sorted(fields), namespace=NAMESPACE)


@functools.cache
def _tensordict_class() -> type:
    from tensordict import TensorDict

    def flatten(held: Any) -> tuple[Any, ...]:
        keys = sorted(held.keys())
        return [held.get(key) for key in keys], (tuple(keys), len(held.batch_size))

    def unflatten(form: Any, entries: Any) -> Any:
        keys, rank = form
        return TensorDict(dict(zip(keys, entries, strict=True)), entries[0].shape[:rank])

    return optree.register_pytree_node(TensorDict, flatten, unflatten, namespace=NAMESPACE)
