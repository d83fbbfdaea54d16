"""Checks of the sizes that are unknown until a graph runs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from specnest._backends.base import Dims, LeafShapes
from specnest._base.dims import Dim, fields_of
from specnest._base.errors import locate


def outer_shape(outer: Dims | None, plan: LeafShapes, leaves: list[Any]) -> Any:
    sizes, checks = _measure(outer, plan, leaves)
    if not checks:
        return sizes
    with _asserting(checks):
        # Shape inference sees the known sizes through a stack, but not through an identity.
        if outer and None in outer:
            return tf.stack([sizes[i] if dim is None else dim for i, dim in enumerate(outer)])
        return tf.identity(sizes)


def checked(outer: Dims | None, plan: LeafShapes, leaves: list[Any]) -> list[Any]:
    if not (checks := _measure(outer, plan, leaves)[1]):
        return leaves

    def pin(leaf: Any, inner: Dims) -> Any:
        if outer is None or not isinstance(leaf, tf.Tensor | tf.Variable):
            return leaf
        return tf.ensure_shape(leaf, [*outer, *(d if isinstance(d, int) else None for d in inner)])

    with _asserting(checks):
        return list(map(pin, leaves, plan.shapes))


def verdict(
    outer: Dims | None, plan: LeafShapes, leaves: list[Any], rest: Callable[[], Any]
) -> Any:
    if not (checks := _measure(outer, plan, leaves)[1]):
        return rest()
    return tf.cond(tf.reduce_all([holds for holds, _ in checks]), rest, lambda: tf.constant(False))


def assuming_equal(x: Any, a: Dims, b: Dims, message: str) -> Any:
    if all(isinstance(dim, int) for dim in a + b):
        return x
    first, second = (tf.convert_to_tensor(list(dims), tf.int64) for dims in (a, b))
    with _asserting([(tf.reduce_all(tf.equal(first, second)), [message, first, "and", second])]):
        return tf.identity(x)


def _asserting(checks: list[Any]) -> Any:
    # tf.compat.v1.Session misreads a message that begins with a bracket as a node's name.
    asserts = [
        tf.debugging.Assert(holds, [f"leaf {text}", *rest]) for holds, (text, *rest) in checks
    ]
    return tf.control_dependencies(asserts)


def _measure(outer: Dims | None, plan: LeafShapes, leaves: list[Any]) -> tuple[Any, list[Any]]:
    """The outer sizes, and a verdict and a message for each leaf if any size is unknown yet."""
    shapes = [
        leaf.shape if tf.is_tensor(leaf) else tf.TensorShape(np.shape(leaf)) for leaf in leaves
    ]
    if outer is not None and leaves and shapes[0].rank is not None:
        outer = tuple(shapes[0][axis] if dim is None else dim for axis, dim in enumerate(outer))
    is_known = outer is not None and all(isinstance(dim, int) for dim in outer)
    if not leaves or (is_known and all(shape.is_fully_defined() for shape in shapes)):
        return tf.constant(outer if is_known else (), tf.int32), []
    actuals = [
        tf.shape(leaf, tf.int32) if tf.is_tensor(leaf) else tf.constant(shape.as_list(), tf.int32)
        for leaf, shape in zip(leaves, shapes, strict=True)
    ]
    if outer is None:
        sizes = actuals[0][: tf.size(actuals[0]) - len(plan.shapes[0])]
    else:
        dims = [actuals[0][i] if d is None else tf.cast(d, tf.int32) for i, d in enumerate(outer)]
        sizes = tf.convert_to_tensor(dims, tf.int32)
    named: dict[str, Any] = {}
    checks = []
    for path, inner, actual in zip(plan.paths, plan.shapes, actuals, strict=True):
        # The padding makes a leaf of too low a rank fail the verdict, and not the lookup.
        padded = tf.pad(actual, [[len(inner), 0]], constant_values=-1)
        wanted, in_range = [], True
        for axis, dim in enumerate(inner, -len(inner)):
            size = dim if isinstance(dim, int) else padded[axis]
            if isinstance(dim, str | Dim):
                name, least, greatest, offset = fields_of(dim)
                own = named.setdefault(name, size - offset)
                greatest = tf.int32.max if greatest is None else min(greatest, tf.int32.max)
                size, in_range = own + offset, in_range & (own >= least) & (own <= greatest)
            wanted.append(size)
        expected = tf.concat([sizes, tf.convert_to_tensor(wanted, tf.int32)], 0)
        rank = tf.minimum(tf.size(actual), tf.size(expected))
        same = tf.reduce_all(tf.equal(actual[:rank], expected[:rank])) & in_range
        message = [f"{locate(path)}: expected shape", expected, "got", actual]
        checks.append((same & tf.equal(tf.size(actual), tf.size(expected)), message))
    return sizes, checks
