"""Each library's way of doing each operation, with all that can be prepared made beforehand."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import numpy as np
import torch
import torchrl.data
from gymnasium.vector import utils as vector
from tensordict import TensorDict
from timing import STACKED, Forms, example, finite_bounds
from workloads import Leaf, Workload, leaves_of, map_leaves

import specnest as sn


def spec_of(workload: Workload) -> Any:
    return map_leaves(lambda leaf: sn.Spec(*leaf), workload.nest)


def _data(workload: Workload) -> tuple[list[Any], list[Any]]:
    """A valid and a spoilt batch, and unbatched items to stack."""
    batches = [example(workload, workload.outer, spoil) for spoil in (False, True)]
    return batches, [example(workload, ()) for _ in range(STACKED)]


def _prepared(nest: Any) -> Callable[[], Any]:
    """A function that calls each leaf of a nest of functions, with no test of types on the way."""
    if not isinstance(nest, dict):
        return nest
    makers = [(key, _prepared(child)) for key, child in nest.items()]
    return lambda: {key: make() for key, make in makers}


def specnest(workload: Workload, prepare: Callable[[Any], Any] = sn.freeze) -> Forms:
    spec, outer, seeds = prepare(spec_of(workload)), workload.outer, itertools.count()
    batches, items = _data(workload)
    return {
        "sample": [lambda: sn.sample_spec_nest(spec, next(seeds), outer)],
        "torch sample": [lambda: sn.sample_spec_nest(spec, next(seeds), outer, backend="torch")],
        "zeros": [lambda: sn.zero_spec_nest(spec, outer)],
        "outer shape": [lambda: sn.get_outer_shape(batches[0], spec)],
        "validate": [lambda spoil=False: sn.conforms(batches[spoil], spec)],
        "stack": [lambda: sn.stack(items, spec)],
    }


def by_hand(workload: Workload) -> Forms:
    generator = np.random.default_rng(0)

    def sampler(leaf: Leaf) -> Callable[[], Any]:
        shape, dtype = workload.outer + leaf.shape, np.dtype(leaf.dtype)
        low, high = (np.asarray(end, dtype) for end in finite_bounds(leaf))
        if dtype.kind != "f":
            if low.min() == low.max() and high.min() == high.max():
                low, high = int(low.max()), int(high.max())
            return functools.partial(generator.integers, low, high, shape, dtype, endpoint=True)
        width = np.asarray(high - low)

        def sample() -> Any:
            values = generator.random(shape, dtype)
            values *= width
            values += low
            return values

        return sample

    def zeros(leaf: Leaf) -> Callable[[], Any]:
        return functools.partial(np.zeros, workload.outer + leaf.shape, np.dtype(leaf.dtype))

    return {
        "sample": [_prepared(map_leaves(sampler, workload.nest))],
        "zeros": [_prepared(map_leaves(zeros, workload.nest))],
    }


def floor(workload: Workload) -> Forms:
    def filler(leaf: Leaf) -> Callable[[], Any]:
        shape, dtype = workload.outer + leaf.shape, np.dtype(leaf.dtype)

        def fill() -> Any:
            array = np.empty(shape, dtype)
            array.fill(1)
            return array

        return fill

    return {"sample": [_prepared(map_leaves(filler, workload.nest))]}


def gymnasium_spaces(workload: Workload) -> Forms:
    spaces = gymnasium.spaces

    def space(leaf: Leaf) -> Any:
        if leaf.dtype == "int64" and not leaf.shape:
            return spaces.Discrete(int(leaf.high) + 1)
        ends = (np.broadcast_to(end, leaf.shape).astype(leaf.dtype) for end in leaf[2:])
        return spaces.Box(*ends, leaf.shape, leaf.dtype)

    single = map_leaves(space, workload.nest, wrap=spaces.Dict)
    rows = workload.outer[0] if workload.outer else None
    batched = vector.batch_space(single, rows) if rows else single
    (batches, items), out = _data(workload), vector.create_empty_array(single, STACKED)

    return {
        "sample": [batched.sample],
        "zeros": [lambda: vector.create_empty_array(single, rows or 1)],
        "validate": [lambda spoil=False: batched.contains(batches[spoil])],
        "stack": [lambda: vector.concatenate(single, items, out)],
    }


def torchrl_specs(workload: Workload, device: str = "cpu") -> Forms:
    data = torchrl.data

    def spec(leaf: Leaf) -> Any:
        options = {"shape": leaf.shape, "dtype": getattr(torch, leaf.dtype), "device": device}
        if leaf.dtype == "bool":
            return data.Binary(**options)
        if not np.isfinite(leaf.high).all():
            return data.Unbounded(**options)
        if "int" in leaf.dtype and np.ptp(leaf.high) == 0 and not np.any(leaf.low):
            return data.Categorical(int(np.max(leaf.high)) + 1, **options)
        ends = (torch.tensor(np.broadcast_to(end, leaf.shape)) for end in leaf[2:])
        return data.Bounded(*ends, **options)

    def tensors(nest: Any, outer: tuple[int, ...]) -> Any:
        return TensorDict(map_leaves(torch.from_numpy, nest), outer)

    composite, outer = map_leaves(spec, workload.nest, wrap=data.Composite), workload.outer
    expanded = composite.expand(outer) if outer else composite
    batches, items = _data(workload)
    batches, items = [tensors(x, outer) for x in batches], [tensors(x, ()) for x in items]
    return {
        "sample": [lambda: composite.rand(outer), expanded.rand],
        "zeros": [lambda: composite.zero(outer), expanded.zero],
        "validate": [lambda spoil=False: composite.is_in(batches[spoil])],
        "stack": [lambda: torch.stack(items)],
    }


def jax_samplers(workload: Workload) -> dict[str, Callable[[Any], Any]]:
    """Functions of a key, still to be jitted."""
    frozen = sn.freeze(spec_of(workload))

    def hand(key: Any) -> Any:
        keys = iter(jax.random.split(key, len(leaves_of(workload.nest))))

        def sample(leaf: Leaf) -> Any:
            shape = workload.outer + leaf.shape
            if leaf.dtype == "float32":
                return jax.random.uniform(next(keys), shape, leaf.dtype, leaf.low, leaf.high)
            if leaf.dtype == "uint8":
                return jax.random.bits(next(keys), shape, leaf.dtype)
            return jax.random.randint(next(keys), shape, leaf.low, leaf.high + 1)

        return map_leaves(sample, workload.nest)

    return {
        "specnest": lambda key: sn.sample_spec_nest(frozen, key, workload.outer),
        "JAX by hand": hand,
    }


def on_cuda(workload: Workload) -> dict[str, Forms]:
    """Each call waits for the device."""
    frozen, outer, seeds = sn.freeze(spec_of(workload)), workload.outer, itertools.count()

    def sampler(leaf: Leaf) -> Callable[[], Any]:
        shape, dtype = outer + leaf.shape, getattr(torch, leaf.dtype)
        if "int" in leaf.dtype and np.ndim(leaf.high) == 0:
            return lambda: torch.randint(leaf.low, leaf.high + 1, shape, dtype=dtype, device="cuda")
        low, high = (torch.tensor(end, dtype=torch.float32, device="cuda") for end in leaf[2:])
        width = high - low + ("int" in leaf.dtype)
        return lambda: torch.rand(shape, device="cuda").mul_(width).add_(low).to(dtype)

    def filler(leaf: Leaf) -> Callable[[], Any]:
        dtype = getattr(torch, leaf.dtype)
        return functools.partial(torch.ones, outer + leaf.shape, dtype=dtype, device="cuda")

    def waited(call: Callable[[], Any]) -> Forms:
        return {"sample": [lambda: (call(), torch.cuda.synchronize())[0]]}

    return {
        "specnest": waited(lambda: sn.sample_spec_nest(frozen, next(seeds), outer, device="cuda")),
        "PyTorch by hand": waited(_prepared(map_leaves(sampler, workload.nest))),
        "filling the output": waited(_prepared(map_leaves(filler, workload.nest))),
    }
