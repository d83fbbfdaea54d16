"""Measure TF-Agents, which needs an environment of its own. Prints JSON for sampling.py."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.specs import array_spec, tensor_spec
from tf_agents.utils import nest_utils
from timing import STACKED, Forms, example, measure
from workloads import REAL_OPERATIONS, WORKLOADS, Leaf, Workload, map_leaves, real_workloads


def tf_agents(workload: Workload) -> dict[str, Forms]:
    def spec(leaf: Leaf) -> Any:
        if leaf.dtype == "bool":
            return array_spec.ArraySpec(leaf.shape, leaf.dtype)
        return array_spec.BoundedArraySpec(*leaf)

    arrays = map_leaves(spec, workload.nest)
    tensors, outer = tensor_spec.from_spec(arrays), workload.outer
    batched, generator = array_spec.add_outer_dims_nest(arrays, outer), np.random.RandomState(0)
    batches = [example(workload, outer, spoil) for spoil in (False, True)]
    items, batch = (
        [example(workload, ()) for _ in range(STACKED)],
        map_leaves(tf.constant, batches[0]),
    )

    def sample() -> Any:
        return tensor_spec.sample_spec_nest(tensors, outer_dims=outer)

    def zeros() -> Any:
        return tensor_spec.zero_spec_nest(tensors, outer)

    eager: Forms = {
        "sample": [
            sample,
            lambda: array_spec.sample_spec_nest(arrays, generator, outer),
        ],
        # Not in a tf.function, which would hand out one constant and make nothing.
        "zeros": [zeros],
        "outer shape": [lambda: nest_utils.get_outer_shape(batch, tensors)],
        "validate": [lambda spoil=False: array_spec.check_arrays_nest(batches[spoil], batched)],
        "stack": [lambda: nest_utils.stack_nested_arrays(items)],
    }
    return {"TF-Agents": eager, "TF-Agents in tf.function": {"sample": [tf.function(sample)]}}


if __name__ == "__main__":
    results = {name: measure(w, tf_agents(w)) for name, w in WORKLOADS.items()}
    for name, workload in real_workloads(Path(sys.argv[1])).items():
        results[name] = measure(workload, tf_agents(workload), REAL_OPERATIONS)
    print(json.dumps(results))
