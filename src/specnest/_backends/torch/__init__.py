"""PyTorch."""

import functools
import importlib.util
from collections.abc import Sequence
from typing import Any

import torch

from specnest._backends.base import Backend, Dims
from specnest._backends.torch import compiled
from specnest._backends.torch.arrays import DTYPES, cached_constant, unwrap, upload, wrap
from specnest._core.bounds import Array, Packed
from specnest._core.errors import brief
from specnest._core.frozen import FrozenNest, cached, each_leaf
from specnest._core.spec import BaseSpec
from specnest._random import host, words
from specnest._random.plan import Plan
from specnest._random.stream import key_of

_NAMES = {dtype: name for name, dtype in DTYPES.items()}
# PyTorch stores the wide unsigned types but computes little with them, so we go through these.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}

_TRACING_MODES = (torch._C._TorchDispatchModeKey.PROXY, torch._C._TorchDispatchModeKey.FAKE)


class TorchBackend(Backend):
    name = "torch"
    np = torch
    is_mutable = True

    def dtype(self, x: Any) -> str:
        return _NAMES.get(x.dtype) or str(x.dtype)

    def device_of(self, x: Any) -> Any:
        return x.device

    def is_traced(self, x: Any) -> bool:
        return self.tracing() or x.is_meta or torch._C._functorch.is_functorch_wrapped_tensor(x)

    def on_host(self, x: Any) -> bool:
        return not self.is_traced(x) and x.is_cpu

    def to_host(self, x: Any) -> Array:
        return unwrap(x)

    def stored_values(self, x: Any) -> Any:
        if x.layout == torch.strided:
            return None
        return x.coalesce().values() if x.is_sparse else x.values()

    def outer_shape(self, outer: Dims | None, nest: FrozenNest, leaves: list[Any]) -> Any:
        return torch.Size(outer or ())

    def tracing(self) -> bool:
        if torch.compiler.is_compiling() or torch.jit.is_tracing():
            return True
        # make_fx and fake tensors
        return torch._C._len_torch_dispatch_stack() > 0 and any(
            torch._C._get_dispatch_mode(key) for key in _TRACING_MODES
        )

    def parse_device(self, device: Any) -> Any:
        if device is None:
            return torch.empty(0).device  # follows torch.set_default_device, also when compiled
        try:
            return torch.device(device)
        except (RuntimeError, TypeError):
            raise ValueError(f"PyTorch has no device {brief(device)}") from None

    def hold(self, nest: FrozenNest, device: Any) -> FrozenNest:
        if device is None or device.type in ("cpu", "cuda", "meta") or self.tracing():
            return nest
        return cached(nest, _require_dtypes, device)

    def sizes_in(self, x: Any) -> list[Any]:
        return x.tolist()

    def fresh_seed(self, device: Any) -> Any:
        return torch.randint(2**32, (2,), device="cpu")

    def draw(self, plan: Plan, key: Any, outer: Dims, start: Any, device: Any) -> list[Any]:
        if self.tracing():
            return compiled.draw(plan, key, outer, start, device)
        return self.draw_eagerly(plan, key, outer, start, device)

    def draw_eagerly(self, plan: Plan, key: Any, outer: Dims, start: Any, device: Any) -> list[Any]:
        if device.type == "meta":
            dtypes, shapes = [d.dtype for d in plan.draws], [d.shape for d in plan.draws]
            return self.zeros(dtypes, shapes, outer, device)
        if not isinstance(start, int) or (not isinstance(key, int) and self.is_traced(key)):
            # Under torch.vmap or torch.func.grad.
            return self.draw_with_operations(plan, key, outer, start, device)
        if not isinstance(key, int) and (key.is_cpu or key.device.type != device.type):
            key = key_of(key.tolist())
        if device.type == "cpu":
            return list(map(wrap, host.sample(plan, key % 2**64, outer, start)))
        if device.type == "cuda" and _has_triton():
            from specnest._backends.torch import cuda

            return cuda.sample(plan, key, outer, start, device)
        return self.draw_with_operations(plan, key, outer, start, device)

    def draw_with_operations(
        self, plan: Plan, key: Any, outer: Dims, start: Any, device: Any
    ) -> list[Any]:
        # Filled on the device, or each seed would take a place among the cached constants.
        halves = [
            torch.full((), word, device=device) if isinstance(word, int) else word
            for word in words.split(self, key)
        ]
        first = words.split(self, start)
        return words.sample(self, plan.draws, (halves[0], halves[1]), outer, first, device)

    def zeros(self, dtypes: Sequence[str], shapes: Sequence[Dims], outer: Dims, device: Any) -> Any:
        return [
            torch.zeros(outer + shape, dtype=DTYPES[dtype], device=device)
            for dtype, shape in zip(dtypes, shapes, strict=True)
        ]

    def from_host(self, array: Array, device: Any) -> Any:
        return torch.as_tensor(array, device=device) if self.tracing() else upload(array, device)

    def scalar(self, number: Any, dtype: str, device: Any) -> Any:
        return torch.tensor(number, dtype=DTYPES[dtype], device=device)

    def move(self, x: Any, device: Any) -> Any:
        return x.to(device)

    def constant(self, packed: Packed, device: Any) -> Any:
        return (compiled.constant if self.tracing() else cached_constant)(packed, device)

    def sparse(self, indices: Any, values: Any, shape: tuple[int, ...]) -> Any:
        if self.tracing():
            raise NotImplementedError("torch.compile cannot make a sparse tensor")
        return torch.sparse_coo_tensor(
            indices.T, values, shape, is_coalesced=True, check_invariants=False
        )

    def cast(self, x: Any, dtype: str) -> Any:
        return x.to(DTYPES[dtype])

    def bitcast(self, x: Any, dtype: str) -> Any:
        return x.view(DTYPES[dtype])

    def copy(self, x: Any) -> Any:
        return x.clone()

    def stack(self, arrays: list[Any], axis: int = 0) -> Any:
        return _restore(torch.stack([_signed(x) for x in arrays], axis), arrays[0].dtype)

    def memory_of(self, x: Any) -> Any:
        return None if self.is_traced(x) else x.untyped_storage().data_ptr()

    def stack_into(self, arrays: list[Any], out: Any) -> None:
        if self.tracing() or any(x.requires_grad for x in arrays):
            out.copy_(self.stack(arrays))
        else:
            torch.stack(arrays, out=out)

    def unstack(self, x: Any) -> list[Any]:
        return list(x.unbind())

    def take(self, table: Any, indices: Any) -> Any:
        taken = _signed(table).index_select(0, indices.reshape(-1))
        return _restore(taken.reshape(indices.shape), table.dtype)

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        return _restore(torch.where(condition, _signed(a), _signed(b)), a.dtype)

    def at_most(self, a: Any, b: Any) -> Any:
        if a.dtype not in _SIGNED:
            return a <= b
        sign = torch.iinfo(_SIGNED[a.dtype]).min
        return _signed(a) ^ sign <= _signed(b) ^ sign

    def equal(self, a: Any, b: Any) -> Any:
        return _signed(a) == _signed(b)

    def window(self, x: Any, first: Any, length: Any) -> Any:
        if isinstance(first, int):
            return super().window(x, first, length)
        return x[first + torch.arange(length, device=x.device)]

    def complex(self, parts: Any) -> Any:
        return torch.complex(parts[..., 0], parts[..., 1])


def _signed(x: Any) -> Any:
    return x.view(_SIGNED[x.dtype]) if x.dtype in _SIGNED else x


def _restore(x: Any, dtype: Any) -> Any:
    return x.view(dtype) if dtype in _SIGNED else x


@functools.cache
def _has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


def _require_dtypes(nest: FrozenNest, device: Any) -> FrozenNest:
    def probe(spec: BaseSpec) -> None:
        try:
            torch.empty(1, dtype=DTYPES.get(spec._dtype), device=device)
        except (RuntimeError, TypeError) as error:
            raise TypeError(f"device {device} cannot hold {spec._dtype}: {error}") from None

    each_leaf(nest, probe)
    return nest


BACKEND = TorchBackend()
