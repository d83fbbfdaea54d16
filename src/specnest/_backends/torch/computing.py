"""Where computing with PyTorch differs from the defaults."""

from typing import Any, Literal

import torch

from specnest._backends.base import Backend, Dims
from specnest._backends.torch.arrays import DTYPES, upload, wrap
from specnest._backends.torch.gradients import attach_gradients
from specnest._backends.torch.versions import (
    is_sealed_view,
    runs_plainly,
    view_as_dtype,
)
from specnest._base.dtypes import NUMPY, name_of
from specnest._native import Torch, native

# PyTorch stores the wide unsigned types but computes little with them, so we go through these.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
_NOT_IN_ONNXRUNTIME = (torch.bool, torch.int8, torch.int16, torch.uint16)  # for `where`


class TorchComputing(Backend):
    def __init__(self) -> None:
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

    def overwrite(self, x: Any, new: Any) -> None:
        x.copy_(new)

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

    runs_plainly = staticmethod(runs_plainly)
    attach_gradients = staticmethod(attach_gradients)
    share_host = staticmethod(wrap)

    def share_all(self, arrays: list[Any]) -> list[Any]:
        try:
            return list(map(torch.from_numpy, arrays))
        except TypeError:  # bfloat16
            return list(map(wrap, arrays))

    def defaults_to_host(self) -> bool:
        # torch.set_default_device works through a function mode, which this detects.
        return not torch.overrides.has_torch_function_unary(None)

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

    def window(self, x: Any, first: Any, length: Any) -> Any:
        if isinstance(first, int):
            return super().window(x, first, length)
        return x[first + torch.arange(length, device=x.device)]

    def complex(self, parts: Any) -> Any:
        return torch.complex(parts[..., 0], parts[..., 1])


def _same_bits(x: Any, dtype: Any) -> Any:
    """A view; or for ONNX, which has none, a cast of integers, which keeps their bits."""
    is_exporting = getattr(torch.compiler, "is_exporting", None)  # from 2.7
    if is_exporting and is_exporting() and not (x.is_floating_point() or dtype.is_floating_point):
        return x.to(dtype)
    return view_as_dtype(x, dtype)


def _signed(x: Any) -> Any:
    return _same_bits(x, _SIGNED[x.dtype]) if x.dtype in _SIGNED else x


def _restore(x: Any, dtype: Any) -> Any:
    return _same_bits(x, dtype) if dtype in _SIGNED else x
