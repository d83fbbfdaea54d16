"""Marks that tell the frameworks' tracers how to treat our code, without importing them."""

import enum
import functools
import os
import re
import sys
from collections.abc import Callable, Hashable
from importlib.machinery import PathFinder
from typing import Any, TypeVar

from specnest._base.versions import parse_version
from specnest._native import LOOPS, NO_LOOPS, Loops

T = TypeVar("T")

# An older Dynamo cannot read our code, starting with `isinstance(x, A | B)`.
_FULL_GRAPHS_FROM = (2, 11)


def _dynamo_is_too_old() -> bool:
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
    return found is not None and parse_version(found[1]) < _FULL_GRAPHS_FROM


def _dynamo_is_loaded() -> bool:
    return "torch._dynamo" in sys.modules


_AVOID_DYNAMO = _dynamo_is_too_old()


def compiling() -> bool:
    """Whether Dynamo is reading this code. It can follow neither C calls nor caches."""
    if "torch._dynamo" not in sys.modules:  # asked several times in each call, so it must be quick
        return False
    try:
        return bool(sys.modules["torch"].compiler.is_dynamo_compiling())
    except (AttributeError, KeyError):  # a PyTorch below the floor, or still being imported
        return False


def current_loops() -> Loops:
    """The C, unless Dynamo is reading this code."""
    return NO_LOOPS if "torch._dynamo" in sys.modules and compiling() else LOOPS


def precomputed(function: T) -> T:
    """Have Dynamo run `function` while it traces, and keep the result as a constant.

    It keeps NumPy code and a spec's own bounds out of the graph. Pass it Python constants, and
    never what it has returned.
    """
    # The mark of `torch.compiler.assume_constant_result`, which would import PyTorch.
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def as_trace_constants(value: Any) -> Any:
    """Plain tuples of constants for a precomputed function, where Dynamo may have symbols."""
    if not compiling():
        return value
    if isinstance(value, tuple | list):
        # By index, since PyTorch 2.11 cannot iterate over a named tuple that was precomputed.
        return tuple([as_trace_constants(value[index]) for index in range(len(value))])
    if isinstance(value, int | float) and not isinstance(value, enum.Enum):
        return sys.modules["torch.fx.experimental.symbolic_shapes"].guard_scalar(value)
    return value


def trace_safe_cache(function: Callable[..., T]) -> Callable[..., T]:
    """A function of small constants with a small result: cached, and precomputed for Dynamo."""
    ahead, recent = precomputed(function), functools.lru_cache(maxsize=512)(function)

    def call(*arguments: Hashable) -> T:
        return ahead(*as_trace_constants(arguments)) if compiling() else recent(*arguments)

    return call


def outside_graph(function: T) -> T:
    """`function`, which Dynamo will not read.

    Where it cannot trace a call it tries each inner call in turn, and it misreads NumPy code.
    """
    if not _dynamo_is_loaded():
        return function
    reason = "specnest's NumPy backend cannot be compiled: pass backend='torch'"
    return _disable_compiler(function, reason)


def _disable_compiler(function: T, reason: str) -> T:
    torch = sys.modules["torch"]
    try:
        return torch.compiler.disable(function, reason=reason)
    except TypeError:  # no reason before 2.8
        return torch.compiler.disable(function)
    except AttributeError:  # a PyTorch below the floor, or still being imported
        return function


def name_if_symbolic(dim: Any) -> Any:
    """A symbolic size as the name of a dim, such as `"s0"`. Anything else comes back as it is.

    Reading a symbolic size as an int, or comparing it, would fix it in the program that owns it.
    """
    if type(dim).__name__ != "SymInt":
        return dim
    return int(name) if (name := str(dim)).isdigit() else name


@precomputed
def refuse(message: str) -> None:
    """Raise a `ValueError`, which Dynamo does not take as a cue to run the call eagerly."""
    raise ValueError(message)


def skip_autograph(function: T) -> T:
    """Mark an entry point, so that AutoGraph calls it as it is rather than rewriting it.

    An old Dynamo, which would misread it, is made to do the same.
    """
    marked: Any = _between_graphs(function) if _AVOID_DYNAMO else function
    # The mark of `tf.autograph.experimental.do_not_convert`, without its import or its wrapper.
    marked.autograph_info__ = None
    return marked


class SkipsAutograph:
    """The same mark for an object that is called, as in `tf.function(adapter)`."""

    __slots__ = ()
    autograph_info__ = None


def _between_graphs(function: Any) -> Any:
    disabled = None

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal disabled
        if disabled is None:
            if not _dynamo_is_loaded():
                return function(*args, **kwargs)
            disabled = _disable_compiler(function, "specnest needs PyTorch 2.11")
        return disabled(*args, **kwargs)

    return with_own_code(call)


def with_own_code(wrapper: Any) -> Any:
    """Dynamo counts recompilations for each code object, so wrappers must not share one."""
    wrapper.__code__ = wrapper.__code__.replace(co_name=wrapper.__name__)
    return wrapper
