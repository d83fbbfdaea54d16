"""What operations ask of a framework. Dtypes are names, as in `_base.dtypes`."""

import abc
import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

import numpy

from specnest._base.bounds import Array, Packed
from specnest._base.dims import Shape
from specnest._base.dtypes import NUMPY, name_of
from specnest._base.errors import Path, brief
from specnest._random import host
from specnest._random.plan import DrawPlan
from specnest._random.words import WordEngine

BackendName = Literal["numpy", "torch", "jax", "tensorflow"]
Dims = tuple[Any, ...]  # ints, or a framework's stand-ins for sizes known only at run time


class LeafShapes(Protocol):
    """What a backend needs of a plan to check shapes inside a graph."""

    paths: tuple[Path, ...]
    shapes: tuple[Shape, ...]


class Backend(abc.ABC):
    """One framework. The defaults suit one that is spelt as NumPy is, and runs eagerly on the host.

    Each heading says when a framework must replace the methods under it.
    """

    # Always: these two attributes and two methods

    name: BackendName
    np: Any  # its NumPy-like module. Operations call what is spelt alike everywhere, as `sqrt`

    @abc.abstractmethod
    def to_host(self, x: Any) -> Array: ...

    @abc.abstractmethod
    def from_host(self, array: Array, device: Any) -> Any: ...

    # If it computes otherwise than NumPy

    is_mutable = True

    def shape(self, x: Any) -> Dims | None:
        """What is known of the shape before a graph runs: `None` for a dim or rank that is not."""
        return tuple(x.shape)

    def dtype(self, x: Any) -> str:
        return name_of(x.dtype)

    def broadcasting(self) -> Any:
        """A context in which arrays of different ranks broadcast."""
        return contextlib.nullcontext()

    def cast(self, x: Any, dtype: str) -> Any:
        return x.astype(NUMPY[dtype])

    def bitcast(self, x: Any, dtype: str) -> Any:
        return x.view(NUMPY[dtype])

    def as_array(self, x: Any) -> Any:
        """Only for NumPy, whose operations turn 0-d arrays into scalars."""
        return x

    def copy(self, x: Any) -> Any:
        """An array that later writes to `x` do not change."""
        return self.np.array(x)

    def reshape(self, x: Any, shape: Dims) -> Any:
        return self.np.reshape(x, shape)

    def stack(self, arrays: list[Any], axis: int = 0) -> Any:
        return self.np.stack(arrays, axis)

    def unstack(self, x: Any) -> list[Any]:
        return list(x)

    def concat(self, arrays: list[Any], axis: int = -1) -> Any:
        return self.np.concatenate(arrays, axis)

    def cumsum(self, x: Any) -> Any:
        """Along the last axis, as is `sum`."""
        return self.np.cumsum(x, -1, dtype=x.dtype)

    def sum(self, x: Any) -> Any:
        return self.np.sum(x, -1, dtype=x.dtype)

    def all(self, x: Any) -> Any:
        return self.np.all(x)

    def reduce(self, x: Any, how: Literal["sum", "min", "max"], axes: tuple[int, ...]) -> Any:
        """Over at least one axis, each of which is kept with size 1."""
        return getattr(self.np, how)(x, axes, keepdims=True)

    def take(self, table: Any, indices: Any) -> Any:
        return self.np.take(table, indices)

    def take_columns(self, x: Any, indices: Any) -> Any:
        """`x[..., indices]`, for a vector of indices."""
        return self.np.take(x, indices, -1)

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        return self.np.where(condition, a, b)

    def at_most(self, a: Any, b: Any) -> Any:
        """`a <= b`, for every ordered dtype."""
        return a <= b

    def equal(self, a: Any, b: Any) -> Any:
        return a == b

    def clip(self, x: Any, low: Any, high: Any) -> Any:
        """NaN stays NaN, and the gradient is 1 on the bounds as well as between them."""
        above, below = self.at_most(low, x), self.at_most(x, high)
        return self.where(self.equal(above, below), x, self.where(above, high, low))

    def pad(self, x: Any, shape: Dims) -> Any:
        """With zeros at the end of each dim."""
        return self.np.pad(x, [(0, new - old) for old, new in zip(x.shape, shape, strict=True)])

    def complex_parts(self, x: Any) -> Any:
        """Real and imaginary parts along a new last axis."""
        return self.stack([self.np.real(x), self.np.imag(x)], -1)

    def complex(self, parts: Any) -> Any:
        """The inverse of `complex_parts`."""
        return self.np.ascontiguousarray(parts).view(f"c{2 * parts.itemsize}")[..., 0]

    def positions(self, part: slice, size: Any, device: Any) -> Any:
        """The places that a slice takes from a dim of that size."""
        return self.np.arange(*part.indices(size))

    def take_rows(self, x: Any, coordinates: list[Any]) -> Any:
        """Coordinates are a vector of places, none negative, for each of the first few dims."""
        return x[tuple(coordinates)]

    def put_rows(self, x: Any, coordinates: list[Any], rows: Any) -> Any:
        """`x` itself if the framework's arrays can change, and else a new array."""
        x[tuple(coordinates)] = rows
        return x

    def why_unwritable(self, x: Any, new: Any) -> str | None:
        """What would go wrong in writing `new` into part of `x`, in words that follow its name."""
        return None

    def zeros(self, dtypes: Sequence[str], shapes: Sequence[Dims], outer: Dims, device: Any) -> Any:
        """A list with zeros of each dtype and shape."""
        return [
            self.np.zeros(outer + shape, NUMPY[dtype])
            for dtype, shape in zip(dtypes, shapes, strict=True)
        ]

    def scalar(self, number: Any, dtype: str, device: Any) -> Any:
        return self.from_host(
            numpy.asarray(number, None if dtype == "string" else NUMPY[dtype]), device
        )

    def constant(self, packed: Packed, device: Any) -> Any:
        """An array that the caller will not change or hand out."""
        return self.from_host(packed.unpack(), device)

    # If it has devices

    def parse_device(self, device: Any) -> Any:
        if device is not None and str(device) != "cpu":
            raise ValueError(f"the {self.name} backend has no device {brief(device)}")

    def device_of(self, x: Any) -> Any:
        """`None` if the framework brings arrays together by itself."""
        return None

    def on_host(self, x: Any) -> bool:
        """Whether `to_host` is free of copies and waits."""
        return True

    def move(self, x: Any, device: Any) -> Any:
        """An array of this framework on a device. It stays where it is for `None`."""
        return x

    def require_placeable(self, shape: Dims, device: Any) -> None:
        """Refuse a shape that does not suit the device."""
        return None

    # If it lacks some dtypes

    def has_64_bits(self, device: Any) -> bool:
        return True

    def index_dtype(self) -> str:
        return "int64"

    def holds_every_dtype(self, device: Any) -> bool:
        return True

    def stored_dtype(self, dtype: str, device: Any) -> str:
        """Where it does not: the dtype that stands for this one on the device, or an error."""
        return dtype

    # If it traces or differentiates

    def tracing(self) -> bool:
        return False

    def is_traced(self, x: Any) -> bool:
        """Whether the array has no values yet."""
        return False

    def stop_gradient(self, x: Any) -> Any:
        return x

    # If it samples in its own operations, as it must in a trace. `self.words` does the work.

    def __init__(self, words: type[WordEngine] = WordEngine) -> None:
        self.words = words(self)

    def draw(self, plan: DrawPlan, key: Any, outer: Dims, start: Any, device: Any) -> list[Any]:
        """The plan's draws. `key` and `start` are ints, or tensors of this framework."""
        return [self.share(array, device) for array in host.sample(plan, key % 2**64, outer, start)]

    def fresh_seed(self, device: Any) -> Any:
        return int.from_bytes(os.urandom(8), "big")

    def seed_data(self, seed: Any) -> Any:
        """The integers behind a seed given as a tensor."""
        return seed

    # If sizes can be unknown until a graph runs. `outer` is as `check_shapes` found it.

    def dims(self, x: Any) -> Dims:
        """The shape, with run-time sizes in place of unknown dims."""
        return tuple(x.shape)

    def sizes_in(self, x: Any) -> list[Any]:
        """The entries of a 1-D integer tensor, as dims."""
        return self.to_host(x).tolist()

    def longest(self, sizes: list[Any]) -> Any:
        return max(sizes)

    def outer_shape(self, outer: Dims | None, plan: LeafShapes, leaves: list[Any]) -> Any:
        """The outer shape in the framework's own type."""
        return outer

    def checked(self, outer: Dims | None, plan: LeafShapes, leaves: list[Any]) -> list[Any]:
        """The leaves, behind assertions that their shapes fit."""
        return leaves

    def verdict(self, outer: Dims | None, plan: LeafShapes, leaves: list[Any], rest: Any) -> Any:
        """`rest()` if the shapes fit, and else false."""
        return rest()

    def assuming_equal(self, x: Any, a: Dims, b: Dims, message: str) -> Any:
        """`x`, behind an assertion that the dims are equal."""
        return x

    # If it has sparse arrays or strings

    has_strings = False  # otherwise string leaves stay NumPy arrays

    def stored_values(self, x: Any) -> Any:
        """The stored values of a sparse array; `None` for a dense one."""
        return None

    def sparse(self, indices: Any, values: Any, shape: tuple[int, ...]) -> Any:
        """From sorted, distinct `indices` of shape `(entries, rank)`."""
        raise TypeError(f"the {self.name} backend has no sparse arrays")

    def strings(self, positions: Any, alphabet: str) -> Any:
        """Join letters along the last axis. The position past the alphabet's end is no letter."""
        raise NotImplementedError

    def are_text(self, x: Any, least: int, greatest: int | None, alphabet: str | None) -> Any:
        """Whether each string has such a length and only such letters. Only for traced strings."""
        raise NotImplementedError

    def require_strings(self) -> None:
        if self.tracing():
            raise TypeError(f"{self.name} cannot trace a string leaf")

    # Only for speed. The compiled loops know the arrays of NumPy and PyTorch.

    def share(self, array: Array, device: Any) -> Any:
        """As `from_host`, but with the array's own memory where that is safe."""
        return self.from_host(array, device)

    def all_between(self, x: Any, low: Packed, high: Packed, finite: bool) -> Any:
        """Whether all elements are in bounds, if one pass on the device can tell; else `None`."""
        return None

    def runs_plainly(self) -> bool:
        """Whether the loops may serve it: nothing is recording or transforming its operations."""
        return False

    def defaults_to_host(self) -> bool:
        """Whether arrays that are made with no device are surely on the host."""
        return False

    def clip_for_gradient(self, x: Any, low: Any, high: Any) -> Any:
        """Whatever is cheapest and has the gradient of `clip`. The loops overwrite its values."""
        return self.clip(x, low, high)

    def attach_gradients(
        self,
        results: Sequence[Any],
        inputs: Sequence[Any],
        derivative: Callable[..., Sequence[Any]],
    ) -> Sequence[Any]:
        """What the loops made from the inputs' memory, as functions of those inputs.

        `derivative` takes each result's gradient, and gives each input's.
        """
        return results
