"""What differs between versions of PyTorch, and the private names that we use."""

import functools
import os
import re
import sys
from importlib.machinery import PathFinder
from typing import Any, TypeVar

from specnest._core.versions import parse_version

T = TypeVar("T")

# An older Dynamo cannot read our code, starting with `isinstance(x, A | B)`.
FULL_GRAPHS_FROM = (2, 11)


def dynamo_is_too_old() -> bool:
    """Read from PyTorch's files, since we may be imported first and must not import it."""
    package = PathFinder.find_spec("torch")
    if package is None or package.origin is None:
        return False
    try:
        with open(os.path.join(os.path.dirname(package.origin), "version.py"), "rb") as file:
            text = file.read().decode()
    except OSError:  # it was packed into one file with the program
        return False
    found = re.search(r"__version__ = (.*)", text)
    return found is not None and parse_version(found[1]) < FULL_GRAPHS_FROM


def dynamo_is_loaded() -> bool:
    return "torch._dynamo" in sys.modules


def assume_constant_result(function: T) -> T:
    """As `torch.compiler.assume_constant_result`, which would import PyTorch."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def disable_compiler(function: T, reason: str) -> T:
    torch = sys.modules["torch"]
    try:
        return torch.compiler.disable(function, reason=reason)
    except TypeError:  # no reason before 2.8
        return torch.compiler.disable(function)
    except AttributeError:  # a PyTorch below the floor, or still being imported
        return function


def guard_scalar(number: T) -> T:
    return sys.modules["torch.fx.experimental.symbolic_shapes"].guard_scalar(number)


def name_if_symbolic(dim: Any) -> Any:
    """A symbolic size as the name of a dim, such as `"s0"`. Anything else comes back as it is.

    Reading a symbolic size as an int, or comparing it, would fix it in the program that owns it.
    """
    if type(dim).__name__ != "SymInt":
        return dim
    return int(name) if (name := str(dim)).isdigit() else name


def is_recording_or_faking() -> bool:
    """Whether `make_fx` or a fake tensor mode is active."""
    torch = sys.modules["torch"]
    count_modes = getattr(torch._C, "_len_torch_dispatch_stack", None)  # only saves time
    if count_modes is not None and not count_modes():
        return False
    recorder = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if recorder is not None and recorder.get_proxy_mode() is not None:
        return True
    return is_fake(torch.empty(0, device="cpu"))


def is_fake(tensor: Any) -> bool:
    return type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")


def is_transformed(tensor: Any) -> bool:
    """Whether `torch.vmap` or `torch.func.grad` has wrapped it."""
    torch = sys.modules["torch"]
    if hasattr(torch.func, "debug_unwrap"):  # from 2.7
        return torch.func.debug_unwrap(tensor, recurse=False) is not tensor
    is_wrapped = getattr(torch._C._functorch, "is_functorch_wrapped_tensor", None)
    return is_wrapped is not None and is_wrapped(tensor)


def is_sealed_view(tensor: Any) -> bool:
    """Whether it is a view that autograd lets no one change. There is no public way to ask."""
    if getattr(tensor, "_base", None) is None:
        return False
    autograd = getattr(sys.modules["torch"]._C, "_autograd", None)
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
    import torch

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
