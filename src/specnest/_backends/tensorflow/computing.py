"""Where computing with TensorFlow differs from the defaults."""

from typing import Any, Literal

import numpy as np
import tensorflow as tf

from specnest._backends.base import Backend, Dims


class TensorflowComputing(Backend):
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

    def shift_left(self, x: Any, bits: Any) -> Any:
        return tf.bitwise.left_shift(x, bits)

    def shift_right(self, x: Any, bits: Any) -> Any:
        return tf.bitwise.right_shift(x, bits)

    def window(self, x: Any, first: Any, length: Any) -> Any:
        begin, size = (tf.convert_to_tensor([n], tf.int64) for n in (first, length))
        return tf.slice(x, begin, size)
