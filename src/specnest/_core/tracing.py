"""Marks that tell the frameworks' tracers how to treat our code, without importing them."""

import enum
import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


def compiling() -> bool:
    """Whether Dynamo is reading this code. It can follow neither C calls nor caches."""
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_dynamo_compiling()


def precomputed(function: T) -> T:
    """Have Dynamo run `function` while it traces, and keep the result as a constant.

    This is the mark of `torch.compiler.assume_constant_result`. It keeps NumPy code and a spec's
    own bounds out of the graph. Pass it Python constants, and never what it has returned.
    """
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def pinned(value: Any) -> Any:
    """Plain tuples of constants for a precomputed function, where Dynamo may have symbols."""
    if not compiling():
        return value
    if isinstance(value, tuple | list):
        return tuple([pinned(item) for item in value])
    if isinstance(value, int | float) and not isinstance(value, enum.Enum):
        return sys.modules["torch.fx.experimental.symbolic_shapes"].guard_scalar(value)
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
    if "torch._dynamo" not in sys.modules:
        return function
    reason = "specnest's NumPy backend cannot be compiled: pass backend='torch'"
    return sys.modules["torch"].compiler.disable(function, reason=reason)


@precomputed
def refuse(message: str) -> None:
    """Raise a `ValueError`, which Dynamo does not take as a cue to run the call eagerly."""
    raise ValueError(message)


def skip_autograph(function: T) -> T:
    """Mark an entry point, so that AutoGraph calls it as it is rather than rewriting it."""
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function
