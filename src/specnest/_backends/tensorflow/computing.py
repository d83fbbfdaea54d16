"""Where computing with TensorFlow differs from the defaults."""

from typing import Any

import tensorflow as tf

from specnest._backends.base import Backend


class TensorflowComputing(Backend):
    def cast(self, x: Any, dtype: str) -> Any:
        return tf.cast(x, dtype)

    def bitcast(self, x: Any, dtype: str) -> Any:
        return tf.bitcast(x, dtype)

    def copy(self, x: Any) -> Any:
        return tf.convert_to_tensor(x)

    def unstack(self, x: Any) -> list[Any]:
        return tf.unstack(x)

    def concat(self, arrays: list[Any]) -> Any:
        return tf.concat(arrays, -1)

    def cumsum(self, x: Any) -> Any:
        return tf.cumsum(x, -1)

    def sum(self, x: Any) -> Any:
        return tf.reduce_sum(x, -1)

    def all(self, x: Any) -> Any:
        return tf.reduce_all(x)

    def take(self, table: Any, indices: Any) -> Any:
        return tf.gather(table, indices)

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
