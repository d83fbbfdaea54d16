"""PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch

from specnest._backends.base import Backend, Dims, LeafShapes
from specnest._backends.torch import compiled, cuda
from specnest._backends.torch.memory import DTYPES, cached_constant, unwrap, upload, wrap, wrap_all
from specnest._backends.torch.versions import (
    CLAMP_HALVES_GRADIENT_ON_BOUNDS,
    is_exporting,
    is_fake,
    is_recording_or_faking,
    is_sealed_view,
    is_transformed,
    runs_plainly,
    view_as_dtype,
)
from specnest._base.bounds import Array, Packed
from specnest._base.dtypes import NUMPY, name_of
from specnest._base.errors import brief
from specnest._base.tracing import compiling
from specnest._native import Torch, native
from specnest._random import host
from specnest._random.plan import DrawPlan
from specnest._random.stream import key_of

_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_CPU = torch.device("cpu")
# PyTorch stores the wide unsigned types but computes little with them, so we go through these.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
_NOT_IN_ONNXRUNTIME = (torch.bool, torch.int8, torch.int16, torch.uint16)  # for `where`


class TorchBackend(Backend):
    name = "torch"
    np = torch

    def __init__(self) -> None:
        super().__init__()
        self.for_loops = Torch(
            tensor=torch.Tensor,
            parameter=torch.nn.Parameter,
            numpy_dtypes={dtype: NUMPY[name] for name, dtype in DTYPES.items()},
            dense_layout=torch.strided,
            backend=self,
            exchange=getattr(torch.Tensor, "__dlpack_c_exchange_api__", None),
            runs_plainly=runs_plainly,
            from_numpy=torch.from_numpy,
            wrap=wrap,
            from_host=upload,
            cast=lambda x, dtype: self.cast(x, name_of(dtype)),
            stack=torch.stack,
            cat=torch.cat,
            where=torch.where,
            note_writes=torch.autograd.graph.increment_version,
            in_inference=torch.is_inference_mode_enabled,
        )
        if native:
            native.know_torch(self.for_loops)

    def to_host(self, x: Any) -> Array:
        if _is_distributed(x):
            raise TypeError("a DTensor is spread over processes: pass full_tensor() or to_local()")
        return unwrap(x)

    def from_host(self, array: Array, device: Any) -> Any:
        return torch.as_tensor(array, device=device) if self.tracing() else upload(array, device)

    def shape(self, x: Any) -> Dims:
        if not x.is_nested:
            return tuple(x.shape)
        if x.layout == torch.strided:  # it has no `shape`
            return (x.size(0), *[None] * (x.dim() - 1))
        return tuple([size if isinstance(size, int) else None for size in x.shape])

    def dtype(self, x: Any) -> str:
        return _NAMES.get(x.dtype) or str(x.dtype)

    def cast(self, x: Any, dtype: str) -> Any:
        return x.to(DTYPES[dtype])

    def bitcast(self, x: Any, dtype: str) -> Any:
        return _same_bits(x, DTYPES[dtype])

    def copy(self, x: Any) -> Any:
        return x.clone()

    def stack(self, arrays: list[Any], axis: int = 0) -> Any:
        return _restore(torch.stack([_signed(x) for x in arrays], axis), arrays[0].dtype)

    def concat(self, arrays: list[Any], axis: int = -1) -> Any:
        return _restore(torch.cat([_signed(x) for x in arrays], axis), arrays[0].dtype)

    def unstack(self, x: Any) -> list[Any]:
        return list(x.unbind())

    def take(self, table: Any, indices: Any) -> Any:
        taken = _signed(table).index_select(0, indices.reshape(-1).long())
        return _restore(taken.reshape(indices.shape), table.dtype)

    def take_columns(self, x: Any, indices: Any) -> Any:
        return _restore(_signed(x).index_select(-1, indices), x.dtype)

    def reduce(self, x: Any, how: Literal["sum", "min", "max"], axes: tuple[int, ...]) -> Any:
        if how == "sum":
            return x.sum(axes, keepdim=True)
        extreme = torch.amin if how == "min" else torch.amax
        if x.dtype not in _SIGNED:
            return extreme(x, axes, keepdim=True)
        sign = torch.iinfo(_SIGNED[x.dtype]).min
        return _restore(extreme(_signed(x) ^ sign, axes, keepdim=True) ^ sign, x.dtype)

    def stop_gradient(self, x: Any) -> Any:
        return x.detach()

    def has_64_bits(self, device: Any) -> bool:
        return device is None or device.type != "mps"

    def positions(self, part: slice, size: Any, device: Any) -> Any:
        if part.step is None or part.step > 0:
            return torch.arange(size, device=device)[part]
        # PyTorch has no negative steps. `part.indices` would pin a symbolic size.
        start, stop = [None if end is None else -1 - end for end in (part.start, part.stop)]
        return torch.arange(size - 1, -1, -1, device=device)[start : stop : -part.step]

    def take_rows(self, x: Any, coordinates: list[Any]) -> Any:
        return _restore(_signed(x)[tuple(coordinates)], x.dtype)

    def put_rows(self, x: Any, coordinates: list[Any], rows: Any) -> Any:
        target = view_as_dtype(x, _SIGNED[x.dtype]) if x.dtype in _SIGNED else x
        target.index_put_(tuple(coordinates), _signed(rows))
        return x

    def why_unwritable(self, x: Any, new: Any) -> str | None:
        if self.is_traced(x):
            return None
        if x.is_inference() and not torch.is_inference_mode_enabled():
            return "was made in inference mode, and can be changed only there"
        owner = x if x._base is None else x._base
        if torch.is_grad_enabled() and owner.is_leaf and owner.requires_grad:
            return "is a leaf that requires grad, which can be changed only under torch.no_grad()"
        if torch.is_grad_enabled() and (x.requires_grad or new.requires_grad) and is_sealed_view(x):
            return (
                "is a view from unstack, unbind, split or no_grad, through which PyTorch cannot "
                "record a write; detach the rows, or write into the batch itself"
            )
        if x.numel() and any(
            size > 1 and not step for size, step in zip(x.shape, x.stride(), strict=True)
        ):
            return "is expanded, so its rows share their memory"
        return None

    def pad(self, x: Any, shape: Dims) -> Any:
        widths: list[Any] = []
        for old, new in zip(x.shape, shape, strict=True):
            widths = [0, new - old, *widths]
        return _restore(torch.constant_pad_nd(_signed(x), widths), x.dtype)

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        if a.dtype in _NOT_IN_ONNXRUNTIME and self.tracing():
            return torch.where(condition, a.int(), b.int()).to(a.dtype)
        return _restore(torch.where(condition, _signed(a), _signed(b)), a.dtype)

    def at_most(self, a: Any, b: Any) -> Any:
        if a.dtype not in _SIGNED:
            return a <= b
        sign = torch.iinfo(_SIGNED[a.dtype]).min
        return _signed(a) ^ sign <= _signed(b) ^ sign

    def equal(self, a: Any, b: Any) -> Any:
        return _signed(a) == _signed(b)

    def complex(self, parts: Any) -> Any:
        return torch.complex(parts[..., 0], parts[..., 1])

    def device_of(self, x: Any) -> Any:
        return x.device

    def is_traced(self, x: Any) -> bool:
        return self.tracing() or x.is_meta or is_fake(x) or is_transformed(x)

    def on_host(self, x: Any) -> bool:
        return not self.is_traced(x) and (x.is_cpu or _is_distributed(x))  # `to_host` refuses it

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
            return wrap_all(host.sample(plan, key % 2**64, outer, start))
        if place == "cuda" and (drawn := cuda.sample(plan, key, outer, start, device)):
            return drawn
        return self.draw_with_operations(plan, key, outer, start, device)

    def draw_with_operations(
        self, plan: DrawPlan, key: Any, outer: Dims, start: Any, device: Any
    ) -> list[Any]:
        # Filled on the device, or each seed would take a place among the cached constants.
        halves = [
            torch.full((), word, device=device) if isinstance(word, int) else word
            for word in self.words.split(key)
        ]
        first = self.words.split(start)
        return self.words.sample(plan.draws, (halves[0], halves[1]), outer, first, device)

    def zeros(self, dtypes: Sequence[str], shapes: Sequence[Dims], outer: Dims, device: Any) -> Any:
        return [
            torch.zeros(size=outer + shape, dtype=DTYPES[dtype], device=device)
            for dtype, shape in zip(dtypes, shapes, strict=True)
        ]

    def share(self, array: Array, device: Any) -> Any:
        is_usable = array.flags.writeable and array.flags.aligned
        has_whole_steps = all(step >= 0 and not step % array.itemsize for step in array.strides)
        if is_usable and has_whole_steps and not self.tracing():
            return wrap(array).to(device)
        return self.from_host(array, device)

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

    runs_plainly = staticmethod(runs_plainly)

    def defaults_to_host(self) -> bool:
        # torch.set_default_device works through a function mode, which this detects.
        return not torch.overrides.has_torch_function_unary(None)

    def clip_for_gradient(self, x: Any, low: Any, high: Any) -> Any:
        if CLAMP_HALVES_GRADIENT_ON_BOUNDS:
            return x.masked_fill((x < low) | (x > high), 0)
        return x.clamp(low, high)

    def attach_gradients(
        self,
        results: Sequence[Any],
        inputs: Sequence[Any],
        derivative: Callable[..., Sequence[Any]],
    ) -> Sequence[Any]:
        return _Step.apply((results, derivative), *inputs)


class _Step(torch.autograd.Function):  # type: ignore[misc]
    """Gives autograd the derivative of a step that the compiled loops did behind its back."""

    @staticmethod
    def forward(ctx: Any, step: tuple[Any, ...], *inputs: torch.Tensor) -> Any:
        results, ctx.derivative = step
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        return None, *ctx.derivative(*gradients)


def _same_bits(x: Any, dtype: Any) -> Any:
    """A view; or for ONNX, which has none, a cast of integers, which keeps their bits."""
    if is_exporting() and not (x.is_floating_point() or dtype.is_floating_point):
        return x.to(dtype)
    return view_as_dtype(x, dtype)


def _signed(x: Any) -> Any:
    return _same_bits(x, _SIGNED[x.dtype]) if x.dtype in _SIGNED else x


def _restore(x: Any, dtype: Any) -> Any:
    return _same_bits(x, dtype) if dtype in _SIGNED else x


def _is_distributed(x: Any) -> bool:
    return type(x).__name__ == "DTensor"


BACKEND = TorchBackend()
