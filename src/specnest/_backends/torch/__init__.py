"""PyTorch."""

from collections.abc import Sequence
from typing import Any

import torch

from specnest._backends.base import Dims, LeafShapes
from specnest._backends.torch import compiled, cuda
from specnest._backends.torch.arrays import DTYPES, unwrap, upload, wrap
from specnest._backends.torch.computing import TorchComputing
from specnest._backends.torch.resident import cached_constant
from specnest._backends.torch.versions import is_fake, is_recording_or_faking, is_transformed
from specnest._base.bounds import Array, Packed
from specnest._base.errors import brief
from specnest._base.tracing import compiling
from specnest._random import host, words
from specnest._random.plan import DrawPlan
from specnest._random.stream import key_of

_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_CPU = torch.device("cpu")


class TorchBackend(TorchComputing):
    name = "torch"
    np = torch
    is_mutable = True

    def shape(self, x: Any) -> Dims:
        if not x.is_nested:
            return tuple(x.shape)
        if x.layout == torch.strided:  # it has no `shape`
            return (x.size(0), *[None] * (x.dim() - 1))
        return tuple([size if isinstance(size, int) else None for size in x.shape])

    def dtype(self, x: Any) -> str:
        return _NAMES.get(x.dtype) or str(x.dtype)

    def device_of(self, x: Any) -> Any:
        return x.device

    def is_traced(self, x: Any) -> bool:
        return self.tracing() or x.is_meta or is_fake(x) or is_transformed(x)

    def on_host(self, x: Any) -> bool:
        return not self.is_traced(x) and (x.is_cpu or _is_distributed(x))  # `to_host` refuses it

    def to_host(self, x: Any) -> Array:
        if _is_distributed(x):
            raise TypeError("a DTensor is spread over processes: pass full_tensor() or to_local()")
        return unwrap(x)

    def all_between(self, x: Any, low: Packed, high: Packed, finite: bool) -> Any:
        if self.is_traced(x) or not x.is_cuda:
            return None
        return cuda.all_between(x, low, high, finite)

    def stored_values(self, x: Any) -> Any:
        if x.is_nested:
            raise TypeError("a nested (jagged) tensor's items differ in shape: unbind or pad it")
        if x.layout == torch.strided:
            return None
        return x.coalesce().values() if x.is_sparse else x.values()

    def outer_shape(self, outer: Dims | None, plan: LeafShapes, leaves: list[Any]) -> Any:
        return torch.Size(outer or ())

    def tracing(self) -> bool:
        return torch.compiler.is_compiling() or torch.jit.is_tracing() or is_recording_or_faking()

    def parse_device(self, device: Any) -> Any:
        if device is None and not compiling() and self.defaults_to_host():
            return _CPU
        if device is None:
            return torch.empty(0).device  # follows torch.set_default_device, also when compiled
        try:
            return torch.device(device)
        except (RuntimeError, TypeError):
            raise ValueError(f"PyTorch has no device {brief(device)}") from None

    def holds_every_dtype(self, device: Any) -> bool:
        return (
            device is None
            or device is _CPU
            or device.type in ("cpu", "cuda", "meta")
            or self.tracing()
        )

    def stored_dtype(self, dtype: str, device: Any) -> str:
        try:
            torch.empty(1, dtype=DTYPES.get(dtype), device=device)
        except (RuntimeError, TypeError) as error:
            raise TypeError(f"device {device} cannot hold {dtype}: {error}") from None
        return dtype

    def sizes_in(self, x: Any) -> list[Any]:
        return x.tolist()

    def fresh_seed(self, device: Any) -> Any:
        if device.type == "cuda":  # a CUDA graph replays only what happens on the device
            return torch.randint(-(2**63), 2**63 - 1, (), device=device)
        return torch.randint(2**32, (2,), device="cpu")

    def draw(self, plan: DrawPlan, key: Any, outer: Dims, start: Any, device: Any) -> list[Any]:
        if self.tracing():
            return list(compiled.draw(plan, key, outer, start, device))
        return self.draw_eagerly(plan, key, outer, start, device)

    def draw_eagerly(
        self, plan: DrawPlan, key: Any, outer: Dims, start: Any, device: Any
    ) -> list[Any]:
        place = "cpu" if device is _CPU else device.type  # which is slow to read
        if place == "meta":
            dtypes, shapes = [d.dtype for d in plan.draws], [d.shape for d in plan.draws]
            return self.zeros(dtypes, shapes, outer, device)
        if not isinstance(start, int) or (not isinstance(key, int) and self.is_traced(key)):
            # Under torch.vmap or torch.func.grad.
            return self.draw_with_operations(plan, key, outer, start, device)
        if not isinstance(key, int) and (key.is_cpu or key.device.type != place):
            key = key_of(key.tolist())
        if place == "cpu":
            return self.share_all(host.sample(plan, key % 2**64, outer, start))
        if place == "cuda" and (drawn := cuda.sample(plan, key, outer, start, device)):
            return drawn
        return self.draw_with_operations(plan, key, outer, start, device)

    def draw_with_operations(
        self, plan: DrawPlan, key: Any, outer: Dims, start: Any, device: Any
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
            torch.zeros(size=outer + shape, dtype=DTYPES[dtype], device=device)
            for dtype, shape in zip(dtypes, shapes, strict=True)
        ]

    def from_host(self, array: Array, device: Any) -> Any:
        return torch.as_tensor(array, device=device) if self.tracing() else upload(array, device)

    def share(self, array: Array, device: Any) -> Any:
        is_usable = array.flags.writeable and array.flags.aligned
        has_whole_steps = all(step >= 0 and not step % array.itemsize for step in array.strides)
        if is_usable and has_whole_steps and not self.tracing():
            return wrap(array).to(device)
        return self.from_host(array, device)

    def to_device(self, x: Any, device: Any) -> Any:
        return x.to(device)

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


def _is_distributed(x: Any) -> bool:
    return type(x).__name__ == "DTensor"


BACKEND = TorchBackend()
