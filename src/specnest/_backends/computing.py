"""The half of the backend protocol that computes with arrays."""

import abc
import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Literal

from specnest._base.bounds import Array
from specnest._base.dtypes import NUMPY
from specnest._random import words
from specnest._random.stream import WORD

Dims = tuple[Any, ...]  # ints, or a framework's stand-ins for sizes known only at run time


class Computing(abc.ABC):
    """The defaults are written for a NumPy-like module, `self.np`."""

    np: Any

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

    def unstack(self, x: Any) -> list[Any]:
        return list(x)

    def concat(self, arrays: list[Any], axis: int = -1) -> Any:
        return self.np.concatenate(arrays, axis)

    def cumsum(self, x: Any) -> Any:
        """Along the last axis, as are `sum` and `argmax`."""
        return self.np.cumsum(x, -1, dtype=x.dtype)

    def sum(self, x: Any) -> Any:
        return self.np.sum(x, -1, dtype=x.dtype)

    def argmax(self, x: Any) -> Any:
        return self.np.argmax(x, -1)

    def all(self, x: Any) -> Any:
        return self.np.all(x)

    def take(self, table: Any, indices: Any) -> Any:
        return self.np.take(table, indices)

    def take_columns(self, x: Any, indices: Any) -> Any:
        """`x[..., indices]`, for a vector of indices."""
        return self.np.take(x, indices, -1)

    def reduce(self, x: Any, how: Literal["sum", "min", "max"], axes: tuple[int, ...]) -> Any:
        """Over at least one axis, each of which is kept with size 1."""
        return getattr(self.np, how)(x, axes, keepdims=True)

    def sqrt(self, x: Any) -> Any:
        return self.np.sqrt(x)

    def stop_gradient(self, x: Any) -> Any:
        return x

    def has_64_bits(self, device: Any) -> bool:
        return True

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

    # Rows. Coordinates are a vector of places, none negative, for each of the first few dims.

    def positions(self, part: slice, size: Any, device: Any) -> Any:
        """The places that a slice takes from a dim of that size."""
        return self.np.arange(*part.indices(size))

    def longest(self, sizes: list[Any]) -> Any:
        return max(sizes)

    def take_rows(self, x: Any, coordinates: list[Any]) -> Any:
        return x[tuple(coordinates)]

    def put_rows(self, x: Any, coordinates: list[Any], rows: Any) -> Any:
        """`x` itself if the framework's arrays can change, and else a new array."""
        x[tuple(coordinates)] = rows
        return x

    def overwrite(self, x: Any, new: Any) -> None:
        x[...] = new

    def why_unwritable(self, x: Any, new: Any) -> str | None:
        """What would go wrong in writing `new` into part of `x`, in words that follow its name."""
        return None

    def pad(self, x: Any, shape: Dims) -> Any:
        """With zeros at the end of each dim."""
        return self.np.pad(x, [(0, new - old) for old, new in zip(x.shape, shape, strict=True)])

    # Sharing the compiled loops, which NumPy and PyTorch do

    def runs_plainly(self) -> bool:
        """Whether nothing is recording or transforming the framework's operations."""
        return True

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

    def share_host(self, array: Array) -> Any:
        """A new NumPy array as one of this framework, with no copy."""
        return array

    def share_all(self, arrays: list[Array]) -> list[Any]:
        return arrays

    def defaults_to_host(self) -> bool:
        """Whether arrays that are made with no device are surely on the host."""
        return False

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
