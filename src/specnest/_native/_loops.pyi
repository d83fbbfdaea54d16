"""The walker and the loops over host memory, in loops/. `None` means that Python must do it.

A function that gives `Done` does each leaf that it can, and leaves the others to Python.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from numpy.typing import NDArray

_T = TypeVar("_T")
_Array: TypeAlias = NDArray[Any]
_Node: TypeAlias = tuple[Any, ...]
_Dims: TypeAlias = tuple[int, ...]
_Done: TypeAlias = tuple[list[Any], Sequence[int]]

# Setting up

def use_instruction_set(name: str, /) -> str:
    """Choose the best set that this CPU runs, from that one down, and give its name."""

def know_containers(children_of: Callable[..., object], build: Callable[..., object], /) -> None:
    """The two functions of tree.py to call for containers that are not built in."""

def know_torch(torch: tuple[Any, ...], /) -> None:
    """From now on, read tensors as this `Torch` says."""

def with_default_floats(function: Callable[..., _T], /, *arguments: object) -> _T:
    """Call it with no subnormal flushed to zero."""

# Nests

def walk(plan: object, table_of: Callable[..., object], value: object, how: int, /) -> Any:
    """The value as a `Batch`, or `None`."""

def walk_items(
    plan: object,
    table_of: Callable[..., object],
    items: tuple[Any, ...],
    how: int,
    free_axis: int | None,
    names_are_free: bool,
    /,
) -> Any:
    """A `Batch` each of whose leaves lists that of every item, or `None`."""

def gather(node: _Node, value: object, array_types: dict[type, Any], /) -> list[Any] | None:
    """The leaves, if the value has this structure and they are arrays or scalars."""

def is_unchanged(node: _Node, nest: object, leaves: tuple[object, ...], /) -> bool:
    """Whether the nest has those very classes, keys and leaves."""

def build(node: _Node, leaves: Iterable[object], outer: object, like: object, /) -> Any:
    """As `tree.build`. For an `outer` of `...` it is `NotImplemented` if a container needs that."""

# Steps for the leaves of a batch

def host_views(leaves: list[Any], also_tracked: bool, /) -> _Done:
    """Each numeric leaf as a contiguous NumPy array, which may be its own memory."""

def suspects(leaves: list[Any], checks: tuple[Any, ...], /) -> Sequence[int]:
    """The positions of the leaves whose dtype and elements do not plainly pass."""

def convert(leaves: list[Any], dtypes: tuple[Any, ...], is_for_torch: bool, /) -> _Done:
    """Each leaf in its dtype and that framework, if all its values fit."""

def take_rows(leaves: list[Any], outer: _Dims, index: object, /) -> _Done: ...
def put_rows(targets: list[Any], rows: list[Any], outer: _Dims, index: object, /) -> Sequence[int]:
    """Write all, or write nothing and give the positions that it cannot. It skips a `None`."""

def split_rows(leaves: list[Any], /) -> _Done:
    """For each leaf, a view of each of its rows."""

def reshape_rows(leaves: list[Any], old_outer: _Dims, outer_dims: object, /) -> _Done: ...
def join(columns: list[list[Any]], axis: int | None, /) -> _Done:
    """Concatenate each column along an axis, or for `None` stack it."""

def choose_rows(firsts: list[Any], seconds: list[Any], condition: object, /) -> _Done: ...

# Sampling and zeros

def zeros(
    dtypes: tuple[Any, ...], shapes: tuple[_Dims, ...], outer: _Dims, /
) -> list[_Array] | None: ...
def choose(bits: _Array, mask: object, choices: tuple[Any, ...], /) -> _Array | None:
    """For each pair of random words, one of the values that the mask allows."""

# Scaling and flattening

_Steps: TypeAlias = tuple[tuple[Any, ...] | None, ...]  # of _ops/steps.py, one for each leaf

def map_values(
    leaves: list[Any], steps: _Steps, models: tuple[Callable[..., Any], ...], /
) -> _Done:
    """Each leaf cast, copied, clipped or scaled. One that needs a gradient gets its model's."""

def flatten(
    leaves: list[Any], outer: _Dims, steps: _Steps, order: tuple[int, ...], dtype: object, /
) -> tuple[Any, list[tuple[int, int] | None] | None, Sequence[int]]:
    """Vectors of the leaves that it could write, where those are, and which need a gradient.

    The second is `None` if nothing is left to do.
    """

def unflatten(
    vectors: object,
    shapes: tuple[_Dims, ...],
    steps: _Steps,
    spans: tuple[tuple[int, int], ...],
    masks: tuple[_Array | None, ...] | None,
    /,
) -> tuple[list[Any], Sequence[int], Sequence[int]]:
    """Each leaf from its span of the vectors, as `Done`; and which of them need a gradient."""

# Summaries

def measure_moments(
    values: _Array, columns: int, low: bytes, high: bytes, /
) -> tuple[_Array, ...] | None: ...
def merge_moments(a: tuple[Any, ...], b: tuple[Any, ...], /) -> tuple[_Array, ...] | None: ...
def standardize(values: _Array, floats: _Array, limit: float, /) -> _Array | None: ...
def at_ranks(table: _Array, ranks: _Array, /) -> _Array | None:
    """For each column, its values at those ranks."""
