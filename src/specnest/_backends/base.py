"""The protocol that operations are written against. Dtypes are names, as in `_core.dtypes`."""

import abc
import contextlib
from collections.abc import Sequence
from typing import Any

import numpy

from specnest._core.bounds import Array, Packed
from specnest._core.dtypes import NUMPY, name_of
from specnest._core.frozen import FrozenNest
from specnest._random import words
from specnest._random.plan import Plan
from specnest._random.stream import WORD

Dims = tuple[Any, ...]  # ints, or a framework's stand-ins for sizes known only at run time


class Backend(abc.ABC):
    """One framework. The defaults are written for a NumPy-like module, `self.np`."""

    name: str
    np: Any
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

    @abc.abstractmethod
    def stored_values(self, x: Any) -> Any:
        """The stored values of a sparse array; `None` for a dense one."""

    def outer_shape(self, outer: Dims | None, nest: FrozenNest, leaves: list[Any]) -> Any:
        """The outer shape in the framework's own type."""
        return outer

    # Sizes that are unknown until a graph runs. `outer` is as `measure` found it.

    def checked(self, outer: Dims | None, nest: FrozenNest, leaves: list[Any]) -> list[Any]:
        """The leaves, behind assertions that their shapes fit."""
        return leaves

    def verdict(self, outer: Dims | None, nest: FrozenNest, leaves: list[Any], rest: Any) -> Any:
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

    def hold(self, nest: FrozenNest, device: Any) -> FrozenNest:
        """The nest as the framework can hold it on the device."""
        return nest

    def require_placeable(self, nest: FrozenNest, shapes: Any, outer: Dims, device: Any) -> None:  # noqa: B027
        """Refuse a leaf whose shape does not suit the device."""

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
    def draw(self, plan: Plan, key: Any, outer: Dims, start: Any, device: Any) -> list[Any]:
        """The plan's draws. `key` and `start` are ints, or tensors of this framework."""

    def random_words(self, key: words.Wide, runs: list[words.Run], device: Any) -> list[Any]:
        return words.generate(self, key, runs, device)

    @abc.abstractmethod
    def zeros(self, dtypes: Sequence[str], shapes: Sequence[Dims], outer: Dims, device: Any) -> Any:
        """A list with zeros of each dtype and shape."""

    @abc.abstractmethod
    def from_host(self, array: Array, device: Any) -> Any: ...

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

    def strings(self, letters: Any) -> Any:
        """Join ASCII codes along the last axis."""
        raise NotImplementedError

    def require_strings(self) -> None:
        if self.tracing():
            raise TypeError(f"{self.name} cannot trace a string leaf")

    @abc.abstractmethod
    def sparse(self, indices: Any, values: Any, shape: tuple[int, ...]) -> Any:
        """From sorted, distinct `indices` of shape `(entries, rank)`."""

    # Computing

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
        return x

    def reshape(self, x: Any, shape: Dims) -> Any:
        return self.np.reshape(x, shape)

    def broadcast_to(self, x: Any, shape: Dims) -> Any:
        return self.np.broadcast_to(x, shape)

    def stack(self, arrays: list[Any], axis: int = 0) -> Any:
        return self.np.stack(arrays, axis)

    def memory_of(self, x: Any) -> Any:
        """A value that is equal for all views of one mutable array."""
        raise NotImplementedError

    def stack_into(self, arrays: list[Any], out: Any) -> None:
        self.np.stack(arrays, out=out)

    def unstack(self, x: Any) -> list[Any]:
        return list(x)

    def concat(self, arrays: list[Any]) -> Any:
        """Along the last axis, as are `cumsum`, `sum` and `argmax`."""
        return self.np.concatenate(arrays, -1)

    def cumsum(self, x: Any) -> Any:
        return self.np.cumsum(x, -1, dtype=x.dtype)

    def sum(self, x: Any) -> Any:
        return self.np.sum(x, -1, dtype=x.dtype)

    def argmax(self, x: Any) -> Any:
        return self.np.argmax(x, -1)

    def all(self, x: Any) -> Any:
        return self.np.all(x)

    def take(self, table: Any, indices: Any) -> Any:
        return self.np.take(table, indices)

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

    def round(self, x: Any) -> Any:
        return self.np.round(x)

    def complex_parts(self, x: Any) -> Any:
        """Real and imaginary parts along a new last axis."""
        return self.stack([self.np.real(x), self.np.imag(x)], -1)

    @abc.abstractmethod
    def complex(self, parts: Any) -> Any:
        """The inverse of `complex_parts`."""

    # Computing with 32-bit words

    def shift_left(self, x: Any, bits: Any) -> Any:
        return x << bits

    def shift_right(self, x: Any, bits: Any) -> Any:
        return x >> bits

    def to_word(self, x: Any) -> Any:
        """The low 32 bits of an integer."""
        return self.cast(x, "int64") & WORD

    def multiply(self, a: Any, b: Any, c: Any = 0, d: Any = 0) -> words.Wide:
        """`a * b + c + d`. It may pass the sign bit of an int64, which leaves the bits right."""
        total = a * b + c + d
        return self.shift_right(total, 32) & WORD, total & WORD

    def offset(self, position: int) -> Any:
        """Where one leaf's words begin among those of a whole nest, as `window` should see it."""
        return position

    def window(self, x: Any, first: Any, length: Any) -> Any:
        return x[first : first + length]
