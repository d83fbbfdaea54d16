"""The protocol that operations are written against. Dtypes are names, as in `_base.dtypes`."""

import abc
from collections.abc import Sequence
from typing import Any, Literal, Protocol

import numpy

from specnest._backends.computing import Computing
from specnest._backends.computing import Dims as Dims
from specnest._base.bounds import Array, Packed
from specnest._base.dims import Shape
from specnest._base.dtypes import NUMPY, name_of
from specnest._base.errors import Path
from specnest._random import words
from specnest._random.plan import DrawPlan

BackendName = Literal["numpy", "torch", "jax", "tensorflow"]


class LeafShapes(Protocol):
    """What a backend needs of a plan to check shapes inside a graph."""

    paths: tuple[Path, ...]
    shapes: tuple[Shape, ...]


class Backend(Computing):
    """One framework: how to look at its arrays, read its arguments and make new ones."""

    name: BackendName
    word = "int64"  # the dtype that holds an unsigned 32-bit word
    has_strings = False  # otherwise string leaves stay NumPy arrays
    is_mutable = False

    # Looking at arrays

    def shape(self, x: Any) -> Dims | None:
        """What is known of the shape before a graph runs: `None` for a dim or rank that is not."""
        return tuple(x.shape)

    def dims(self, x: Any) -> Dims:
        """The shape, with run-time sizes in place of unknown dims."""
        return tuple(x.shape)

    def dtype(self, x: Any) -> str:
        return name_of(x.dtype)

    def device_of(self, x: Any) -> Any:
        return None

    def is_traced(self, x: Any) -> bool:
        """Whether the array has no values yet."""
        return False

    def on_host(self, x: Any) -> bool:
        """Whether `to_host` is free of copies and waits."""
        return True

    @abc.abstractmethod
    def to_host(self, x: Any) -> Array: ...

    def all_between(self, x: Any, low: Packed, high: Packed, finite: bool) -> Any:
        """Whether all elements are in bounds, if one pass on the device can tell; else `None`."""
        return None

    @abc.abstractmethod
    def stored_values(self, x: Any) -> Any:
        """The stored values of a sparse array; `None` for a dense one."""

    def outer_shape(self, outer: Dims | None, plan: LeafShapes, leaves: list[Any]) -> Any:
        """The outer shape in the framework's own type."""
        return outer

    # Sizes that are unknown until a graph runs. `outer` is as `measure` found it.

    def checked(self, outer: Dims | None, plan: LeafShapes, leaves: list[Any]) -> list[Any]:
        """The leaves, behind assertions that their shapes fit."""
        return leaves

    def verdict(self, outer: Dims | None, plan: LeafShapes, leaves: list[Any], rest: Any) -> Any:
        """`rest()` if the shapes fit, and else false."""
        return rest()

    def assuming_equal(self, x: Any, a: Dims, b: Dims, message: str) -> Any:
        """`x`, behind an assertion that the dims are equal."""
        return x

    # Reading arguments

    def tracing(self) -> bool:
        return False

    @abc.abstractmethod
    def parse_device(self, device: Any) -> Any: ...

    def holds_every_dtype(self, device: Any) -> bool:
        return True

    def stored_dtype(self, dtype: str, device: Any) -> str:
        """Where it does not: the dtype that stands for this one on the device, or an error."""
        return dtype

    def require_placeable(self, shape: Dims, device: Any) -> None:
        """Refuse a shape that does not suit the device."""

    def index_dtype(self) -> str:
        return "int64"

    def sizes_in(self, x: Any) -> list[Any]:
        """The entries of a 1-D integer tensor, as dims."""
        return self.to_host(x).tolist()

    @abc.abstractmethod
    def fresh_seed(self, device: Any) -> Any: ...

    def seed_data(self, seed: Any) -> Any:
        """The integers behind a seed given as a tensor."""
        return seed

    # Making arrays

    @abc.abstractmethod
    def draw(self, plan: DrawPlan, key: Any, outer: Dims, start: Any, device: Any) -> list[Any]:
        """The plan's draws. `key` and `start` are ints, or tensors of this framework."""

    def random_words(self, key: words.Wide, runs: list[words.Run], device: Any) -> list[Any]:
        return words.generate(self, key, runs, device)

    @abc.abstractmethod
    def zeros(self, dtypes: Sequence[str], shapes: Sequence[Dims], outer: Dims, device: Any) -> Any:
        """A list with zeros of each dtype and shape."""

    @abc.abstractmethod
    def from_host(self, array: Array, device: Any) -> Any: ...

    def share(self, array: Array, device: Any) -> Any:
        """As `from_host`, but with the array's own memory where that is safe."""
        return self.from_host(array, device)

    def to_device(self, x: Any, device: Any) -> Any:
        """An array of this framework on a device that `parse_device` gave."""
        return x

    def scalar(self, number: Any, dtype: str, device: Any) -> Any:
        return self.from_host(
            numpy.asarray(number, None if dtype == "string" else NUMPY[dtype]), device
        )

    def move(self, x: Any, device: Any) -> Any:
        """Only for a framework that does not bring arrays together by itself."""
        return x

    def constant(self, packed: Packed, device: Any) -> Any:
        """An array that the caller will not change or hand out."""
        return packed.unpack()

    def strings(self, positions: Any, alphabet: str) -> Any:
        """Join letters along the last axis. The position past the alphabet's end is no letter."""
        raise NotImplementedError

    def are_text(self, x: Any, least: int, greatest: int | None, alphabet: str | None) -> Any:
        """Whether each string has such a length and only such letters. Only for traced strings."""
        raise NotImplementedError

    def require_strings(self) -> None:
        if self.tracing():
            raise TypeError(f"{self.name} cannot trace a string leaf")

    @abc.abstractmethod
    def sparse(self, indices: Any, values: Any, shape: tuple[int, ...]) -> Any:
        """From sorted, distinct `indices` of shape `(entries, rank)`."""
