"""What differs between versions of PyTorch, and the private names that we use."""

import functools
import sys
from typing import Any

import torch

from specnest._base.tracing import precomputed
from specnest._base.versions import parse_version

CLAMP_HALVES_GRADIENT_ON_BOUNDS = parse_version(torch.__version__) >= (2, 14)

# These two only save time: they are asked in every call.
_count_modes = getattr(torch._C, "_len_torch_dispatch_stack", lambda: 1)
_is_jit_tracing = getattr(torch._C, "_is_tracing", torch.jit.is_tracing)


@precomputed  # the Dynamo of 2.11 would read the answer as True, also under torch.compile
def is_exporting() -> bool:
    # From 2.7. Before that Dynamo does not read our code, so whatever compiles it is an export.
    return bool(getattr(torch.compiler, "is_exporting", torch.compiler.is_compiling)())


def is_recording_or_faking() -> bool:
    """Whether `make_fx` or a fake tensor mode is active."""
    if not _count_modes():
        return False
    recorder = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if recorder is not None and recorder.get_proxy_mode() is not None:
        return True
    return is_fake(torch.empty(0, device="cpu"))


def runs_plainly() -> bool:
    """Whether nothing is recording or transforming PyTorch's operations."""
    # A tensor with a forward-mode tangent does not say that it requires grad.
    has_tangents = getattr(torch.autograd.forward_ad, "_current_level", 0) >= 0
    if has_tangents or torch._C._are_functorch_transforms_active() or _is_jit_tracing():
        return False
    return not (_count_modes() and is_recording_or_faking())


def is_fake(tensor: Any) -> bool:
    return type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")


def is_transformed(tensor: Any) -> bool:
    """Whether `torch.vmap` or `torch.func.grad` has wrapped it."""
    if hasattr(torch.func, "debug_unwrap"):  # from 2.7
        return torch.func.debug_unwrap(tensor, recurse=False) is not tensor
    is_wrapped = getattr(torch._C._functorch, "is_functorch_wrapped_tensor", None)
    return is_wrapped is not None and is_wrapped(tensor)


def is_sealed_view(tensor: Any) -> bool:
    """Whether it is a view that autograd lets no one change. There is no public way to ask."""
    if getattr(tensor, "_base", None) is None:
        return False
    autograd = getattr(torch._C, "_autograd", None)
    origin_of = getattr(autograd, "_get_creation_meta", None)
    return origin_of is not None and origin_of(tensor).name != "DEFAULT"


def view_as_dtype(tensor: Any, dtype: Any) -> Any:
    """`tensor.view(dtype)`, which `torch.vmap` could not batch in 2.11 and before."""
    try:
        return tensor.view(dtype)
    except RuntimeError:
        if not is_transformed(tensor):
            raise
        return _batched_view().apply(tensor, dtype)


@functools.cache
def _batched_view() -> Any:
    class BatchedView(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(tensor: Any, dtype: Any) -> Any:
            return tensor.view(dtype)

        @staticmethod
        def setup_context(context: Any, inputs: Any, output: Any) -> None:
            context.mark_non_differentiable(output)

        @staticmethod
        def vmap(info: Any, batch_dims: Any, tensor: Any, dtype: Any) -> tuple[Any, int]:
            return view_as_dtype(tensor.movedim(batch_dims[0], 0), dtype), 0

    return BatchedView
