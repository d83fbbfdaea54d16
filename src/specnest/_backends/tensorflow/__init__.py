"""TensorFlow."""

import contextlib
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from specnest._backends.base import Backend, Dims
from specnest._backends.tensorflow import shapes
from specnest._backends.tensorflow.versions import is_compiling_with_xla
from specnest._base.bounds import Array, Packed
from specnest._base.errors import brief
from specnest._random import host
from specnest._random.plan import DrawPlan
from specnest._random.words import Run, Wide, WordEngine


class TensorflowBackend(Backend):
    name = "tensorflow"
    np = tf  # reshape, broadcast_to, stack, where, argmax, round and sqrt are spelt as in NumPy
    is_mutable = False
    has_strings = True

    def to_host(self, x: Any) -> Array:
        # The buffer protocol gives a view, but has no code for these two dtypes.
        if self.on_host(x) and isinstance(x, tf.Tensor) and x.dtype not in (tf.string, tf.bfloat16):
            return np.asarray(memoryview(x))
        return np.asarray(x.numpy(), object if x.dtype == tf.string else None)

    def from_host(self, array: Array, device: Any) -> Any:
        with _on(device):
            return tf.convert_to_tensor(array)

    def shape(self, x: Any) -> Dims | None:
        return None if x.shape.rank is None else tuple(x.shape.as_list())

    def dims(self, x: Any) -> Dims:
        if (shape := self.shape(x)) is None:
            raise ValueError("its rank must be known while tracing")
        if None not in shape:
            return shape
        sizes = tf.shape(x, tf.int64)
        return tuple(sizes[axis] if dim is None else dim for axis, dim in enumerate(shape))

    def dtype(self, x: Any) -> str:
        return str(x.dtype.base_dtype.name)

    def cast(self, x: Any, dtype: str) -> Any:
        return tf.cast(x, dtype)

    def bitcast(self, x: Any, dtype: str) -> Any:
        return tf.bitcast(x, dtype)

    def copy(self, x: Any) -> Any:
        return tf.convert_to_tensor(x)

    def unstack(self, x: Any) -> list[Any]:
        return tf.unstack(x)

    def concat(self, arrays: list[Any], axis: int = -1) -> Any:
        return tf.concat(arrays, axis)

    def cumsum(self, x: Any) -> Any:
        return tf.cumsum(x, -1)

    def sum(self, x: Any) -> Any:
        return tf.reduce_sum(x, -1)

    def all(self, x: Any) -> Any:
        return tf.reduce_all(x)

    def take(self, table: Any, indices: Any) -> Any:
        return tf.gather(table, indices)

    def take_columns(self, x: Any, indices: Any) -> Any:
        return tf.gather(x, indices, axis=-1)

    def reduce(self, x: Any, how: Literal["sum", "min", "max"], axes: tuple[int, ...]) -> Any:
        return getattr(tf, f"reduce_{how}")(x, axes, keepdims=True)

    def stop_gradient(self, x: Any) -> Any:
        return tf.stop_gradient(x)

    def positions(self, part: slice, size: Any, device: Any) -> Any:
        if isinstance(size, int):
            return tf.constant(np.arange(*part.indices(size)), tf.int64)
        return tf.range(size, dtype=tf.int64)[part]

    def longest(self, sizes: list[Any]) -> Any:
        if all(isinstance(size, int) for size in sizes):
            return max(sizes)
        return tf.reduce_max(tf.convert_to_tensor(sizes, tf.int64))

    def take_rows(self, x: Any, coordinates: list[Any]) -> Any:
        if x.shape.num_elements() == 0:  # which gather_nd refuses, as scatter does
            return tf.zeros(
                (*self.dims(coordinates[0]), *self.dims(x)[len(coordinates) :]), x.dtype
            )
        return tf.gather_nd(x, tf.stack(coordinates, -1))

    def put_rows(self, x: Any, coordinates: list[Any], rows: Any) -> Any:
        if rows.shape.num_elements() == 0:
            return tf.convert_to_tensor(x)
        return tf.tensor_scatter_nd_update(x, tf.stack(coordinates, -1), rows)

    def pad(self, x: Any, shape: Dims) -> Any:
        widths = [[0, new - old] for old, new in zip(self.dims(x), shape, strict=True)]
        return tf.pad(
            x, tf.convert_to_tensor(widths, tf.int64), constant_values=tf.zeros((), x.dtype)
        )

    def at_most(self, a: Any, b: Any) -> Any:
        return ~a | b if a.dtype == tf.bool else a <= b

    def equal(self, a: Any, b: Any) -> Any:
        return tf.equal(a, b)

    def complex_parts(self, x: Any) -> Any:
        return tf.stack([tf.math.real(x), tf.math.imag(x)], -1)

    def complex(self, parts: Any) -> Any:
        return tf.complex(parts[..., 0], parts[..., 1])

    def is_traced(self, x: Any) -> bool:
        if isinstance(x, tf.SparseTensor):
            x = x.values
        return tf.is_symbolic_tensor(x) or (isinstance(x, tf.Variable) and self.tracing())

    def on_host(self, x: Any) -> bool:
        return not self.is_traced(x) and "CPU" in x.device

    def stored_values(self, x: Any) -> Any:
        return x.values if isinstance(x, tf.SparseTensor) else None

    outer_shape = staticmethod(shapes.outer_shape)
    checked = staticmethod(shapes.checked)
    verdict = staticmethod(shapes.verdict)
    assuming_equal = staticmethod(shapes.assuming_equal)

    def tracing(self) -> bool:
        return not tf.executing_eagerly()

    def parse_device(self, device: Any) -> Any:
        if isinstance(device, tf.DeviceSpec):
            return device.to_string()
        if (name := getattr(device, "name", device)) is None or isinstance(name, str):
            return name
        raise TypeError(f"device must be a TensorFlow device name, got {brief(device)}")

    def sizes_in(self, x: Any) -> list[Any]:
        x = tf.convert_to_tensor(x)
        if (known := tf.get_static_value(x)) is not None:
            return known.tolist()
        if x.shape[0] is None:
            raise ValueError("the number of outer dims must be known while tracing")
        # Shape inference knows more than get_static_value does, such as parts of a tf.shape.
        inferred = tf.broadcast_to(False, x).shape.as_list()
        return [tf.cast(x[axis], tf.int64) if d is None else d for axis, d in enumerate(inferred)]

    def fresh_seed(self, device: Any) -> Any:
        return tf.random.uniform((2,), 0, 2**32, tf.int64)

    def draw(self, plan: DrawPlan, key: Any, outer: Dims, start: Any, device: Any) -> list[Any]:
        with _on(device):
            if not self.tracing() and isinstance(key, int):
                arrays = host.sample(plan, key % 2**64, outer, start)
                return [tf.convert_to_tensor(array) for array in arrays]
            key, start = self.words.split(key), self.words.split(start)
            arrays = self.words.sample(plan.draws, key, outer, start, None)
            static = [dim if isinstance(dim, int) else None for dim in outer]
            for array, draw in zip(arrays, plan.draws, strict=True):
                array.set_shape([*static, *draw.shape])  # type: ignore[attr-defined]
            return arrays

    def zeros(self, dtypes: Sequence[str], shapes: Sequence[Dims], outer: Dims, device: Any) -> Any:
        with _on(device):
            return [tf.zeros(outer + s, dtype) for dtype, s in zip(dtypes, shapes, strict=True)]

    def move(self, x: Any, device: Any) -> Any:
        if device is None:
            return x
        with tf.device(device):
            return tf.identity(x)

    def constant(self, packed: Packed, device: Any) -> Any:
        return tf.constant(packed.unpack())

    def strings(self, positions: Any, alphabet: str) -> Any:
        return tf.strings.reduce_join(tf.gather([*alphabet, ""], positions), axis=-1)

    def are_text(self, x: Any, least: int, greatest: int | None, alphabet: str | None) -> Any:
        lengths = self.cast(tf.strings.length(x, "UTF8_CHAR"), "int64")
        fits = lengths >= least if greatest is None else (lengths >= least) & (lengths <= greatest)
        if alphabet is None:
            return fits
        letters = "".join(f"\\x{{{ord(letter):x}}}" for letter in alphabet)
        return fits & tf.strings.regex_full_match(x, f"[{letters}]*")

    def require_strings(self) -> None:
        if is_compiling_with_xla():
            raise TypeError("XLA cannot compile a string leaf")

    def sparse(self, indices: Any, values: Any, shape: tuple[int, ...]) -> Any:
        return tf.SparseTensor(indices, values, shape)


class TensorflowWords(WordEngine):
    def shift_left(self, x: Any, bits: Any) -> Any:
        return tf.bitwise.left_shift(x, bits)

    def shift_right(self, x: Any, bits: Any) -> Any:
        return tf.bitwise.right_shift(x, bits)

    def window(self, x: Any, first: Any, length: Any) -> Any:
        begin, size = (tf.convert_to_tensor([n], tf.int64) for n in (first, length))
        return tf.slice(x, begin, size)

    def generate(self, key: Wide, runs: Sequence[Run], device: Any) -> list[Any]:
        """TensorFlow has Philox built in, with the same key and counter."""
        seed = _join([key])
        return [
            tf.cast(
                tf.raw_ops.StatelessRandomUniformFullIntV2(
                    shape=tf.convert_to_tensor([4 * run.blocks], tf.int64),
                    key=seed,
                    counter=_join([run.first, self.split(run.stream)]),
                    alg=tf.random.Algorithm.PHILOX.value,
                    dtype=tf.uint32,
                ),
                "int64",
            )
            for run in runs
        ]


def _on(device: str | None) -> Any:
    return contextlib.nullcontext() if device is None else tf.device(device)


def _join(numbers: list[Wide]) -> Any:
    """A uint64 vector from pairs of words."""
    high, low = (tf.convert_to_tensor(list(half), tf.int64) for half in zip(*numbers, strict=True))
    return tf.cast(tf.bitwise.left_shift(high, 32) | low, tf.uint64)


BACKEND = TensorflowBackend(TensorflowWords)
