"""Load the optional C extensions. Everything has the same result without them."""

import importlib
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

T = TypeVar("T")

# Best first. One that the CPU lacks gives way to the next; loops/cpu.h does the choosing.
KERNELS = ("avx512", "avx2", "neon", "portable", "numpy")

requested = os.environ.get("SPECNEST_KERNEL", "").lower() or KERNELS[0]
if requested not in KERNELS:
    raise ValueError(f"SPECNEST_KERNEL must be one of {', '.join(KERNELS)}; got {requested!r}")


def load(module: str) -> Any:
    """The extension, or `None` if it was not built or is switched off."""
    if requested == "numpy":
        return None
    try:
        extension = importlib.import_module(module)
    except ModuleNotFoundError:
        return None
    extension.use_instruction_set(requested)
    return extension


if TYPE_CHECKING:
    from specnest._native import _loops as native
else:
    native = load("specnest._native._loops")

# Each class of array met so far, with its backend. The loops take these for leaves.
array_types: dict[type, Any] = {}


class Torch(NamedTuple):
    """What loops/tensors.h must know of PyTorch, for which it has no header."""

    tensor: type
    parameter: type
    numpy_dtypes: dict[Any, Any]
    dense_layout: object
    backend: object
    exchange: object  # DLPack's table of C functions, where PyTorch has one
    runs_plainly: Callable[[], bool]
    from_numpy: Callable[..., object]
    wrap: Callable[..., object]  # the same for bfloat16
    from_host: Callable[..., object]
    cast: Callable[..., object]  # to a NumPy dtype
    stack: Callable[..., object]
    cat: Callable[..., object]
    where: Callable[..., object]
    note_writes: Callable[..., object]
    in_inference: Callable[[], bool]


# Each leaf's result, or None for one that is left to Python; and the positions of those.
Done = tuple[list[Any], Sequence[int]]


class Loops:
    """The steps that C can do, as `_loops.pyi` describes them.

    This class leaves them all to Python. It serves while tracing, and where nothing was compiled.
    """

    def walk(self, plan: object, *arguments: object) -> Any:
        return None

    walk_items = gather = walk

    def build(self, node: object, *arguments: object) -> Any:
        return NotImplemented

    def _leave_all(self, leaves: list[Any], *arguments: object) -> Done:
        return [None] * len(leaves), range(len(leaves))

    host_views = convert = join = choose_rows = _leave_all
    take_rows = split_rows = reshape_rows = _leave_all

    def put_rows(self, leaves: list[Any], *arguments: object) -> Sequence[int]:
        return range(len(leaves))

    suspects = put_rows

    def _leave(self, *arguments: object) -> Any:
        """For a step on one leaf."""

    measure_moments = merge_moments = standardize = _leave


NO_LOOPS = Loops()
LOOPS = cast(Loops, native or NO_LOOPS)


def with_default_floats(function: Callable[..., T], *args: Any) -> T:
    """`function(*args)`, safe from a thread that flushes subnormals, as TensorFlow's threads do."""
    return native.with_default_floats(function, *args) if native else function(*args)
