"""Marks that tell the frameworks' tracers how to treat our code, without importing them."""

import enum
import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from specnest._core.versions import tensorflow as tensorflow_versions
from specnest._core.versions import torch as torch_versions

T = TypeVar("T")

_AVOID_DYNAMO = torch_versions.dynamo_is_too_old()


def compiling() -> bool:
    """Whether Dynamo is reading this code. It can follow neither C calls nor caches."""
    torch = sys.modules.get("torch")
    try:
        return torch is not None and torch.compiler.is_dynamo_compiling()
    except AttributeError:  # a PyTorch below the floor, or still being imported
        return False


def precomputed(function: T) -> T:
    """Have Dynamo run `function` while it traces, and keep the result as a constant.

    It keeps NumPy code and a spec's own bounds out of the graph. Pass it Python constants, and
    never what it has returned.
    """
    return torch_versions.assume_constant_result(function)


def pinned(value: Any) -> Any:
    """Plain tuples of constants for a precomputed function, where Dynamo may have symbols."""
    if not compiling():
        return value
    if isinstance(value, tuple | list):
        # By index, since PyTorch 2.11 cannot iterate over a named tuple that was precomputed.
        return tuple([pinned(value[index]) for index in range(len(value))])
    if isinstance(value, int | float) and not isinstance(value, enum.Enum):
        return torch_versions.guard_scalar(value)
    return value


def remembered(function: Callable[..., T]) -> Callable[..., T]:
    """A function of small constants with a small result: cached, and precomputed for Dynamo."""
    ahead, recent = precomputed(function), functools.lru_cache(maxsize=512)(function)

    def call(*arguments: Hashable) -> T:
        return ahead(*pinned(arguments)) if compiling() else recent(*arguments)

    return call


def outside_graph(function: T) -> T:
    """`function`, which Dynamo will not read.

    Where it cannot trace a call it tries each inner call in turn, and it misreads NumPy code.
    """
    if not torch_versions.dynamo_is_loaded():
        return function
    reason = "specnest's NumPy backend cannot be compiled: pass backend='torch'"
    return torch_versions.disable_compiler(function, reason)


@precomputed
def refuse(message: str) -> None:
    """Raise a `ValueError`, which Dynamo does not take as a cue to run the call eagerly."""
    raise ValueError(message)


def skip_autograph(function: T) -> T:
    """Mark an entry point, so that AutoGraph calls it as it is rather than rewriting it.

    An old Dynamo, which would misread it, is made to do the same.
    """
    return tensorflow_versions.do_not_convert(
        _between_graphs(function) if _AVOID_DYNAMO else function
    )


def _between_graphs(function: Any) -> Any:
    disabled = None

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal disabled
        if disabled is None:
            if not torch_versions.dynamo_is_loaded():
                return function(*args, **kwargs)
            disabled = torch_versions.disable_compiler(function, "specnest needs PyTorch 2.11")
        return disabled(*args, **kwargs)

    return with_own_code(call)


def with_own_code(wrapper: Any) -> Any:
    """Dynamo counts recompilations for each code object, so wrappers must not share one."""
    wrapper.__code__ = wrapper.__code__.replace(co_name=wrapper.__name__)
    return wrapper
