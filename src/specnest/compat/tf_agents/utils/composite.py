"""Operations that take dense and sparse tensors alike."""

from __future__ import annotations

from typing import Any

from specnest._base.tracing import skip_autograph
from specnest.compat.tf_agents._leaves import ranked_dims
from specnest.compat.tf_agents._tensorflow import tf
from specnest.compat.tf_agents._types import (
    Composite,
    Tensor,
    TensorLike,
)

__all__ = ["expand_dims", "reshape", "shape", "slice_from", "slice_to", "squeeze"]


@skip_autograph
def shape(tensor: Composite) -> Tensor:
    """The run-time shape, as an int64 tensor.

    Example:
        >>> from specnest.compat.tf_agents.utils import composite
        >>> composite.shape(np.zeros((2, 3))).numpy()
        array([2, 3])
    """
    return tensor.dense_shape if _is_sparse(tensor) else tf.shape(tensor, tf.int64)


@skip_autograph
def reshape(t: Composite, shape: TensorLike) -> Composite:
    """The same elements in another shape.

    Example:
        >>> from specnest.compat.tf_agents.utils import composite
        >>> composite.reshape(np.zeros((2, 3)), [-1]).shape
        TensorShape([6])
    """
    if not _is_sparse(t):
        return tf.reshape(t, shape)
    return tf.sparse.reshape(t, tf.cast(shape, tf.int64) if tf.is_tensor(shape) else shape)


@skip_autograph
def squeeze(t: Composite, axis: int) -> Composite:
    """The tensor without a dim of size 1.

    Example:
        >>> from specnest.compat.tf_agents.utils import composite
        >>> composite.squeeze(np.zeros((1, 3)), 0).shape
        TensorShape([3])
    """
    if not _is_sparse(t):
        return tf.squeeze(t, [axis])
    dims, axis = ranked_dims(t), _position(t, axis)
    kept = tf.constant([other for other in range(len(dims)) if other != axis], tf.int32)
    size = t.dense_shape[axis]
    check = tf.debugging.Assert(tf.equal(size, 1), [f"cannot squeeze dim {axis} of size", size])
    with tf.control_dependencies([check]):
        sizes = tf.gather(t.dense_shape, kept)
        result = tf.SparseTensor(tf.gather(t.indices, kept, axis=1), t.values, sizes)
    result.set_shape(dims[:axis] + dims[axis + 1 :])
    return result


@skip_autograph
def expand_dims(t: Composite, axis: int) -> Composite:
    """The tensor with a new dim of size 1. For a sparse one, `axis` must be 0.

    Example:
        >>> from specnest.compat.tf_agents.utils import composite
        >>> composite.expand_dims(np.zeros(3), 0).shape
        TensorShape([1, 3])
    """
    if not _is_sparse(t):
        return tf.expand_dims(t, axis)
    if tf.is_tensor(axis) or axis != 0:
        raise NotImplementedError(f"a sparse tensor takes a new dim only at axis 0, got {axis}")
    indices = tf.pad(t.indices, [[0, 0], [1, 0]])
    result = tf.SparseTensor(indices, t.values, tf.concat([[1], t.dense_shape], 0))
    result.set_shape(tf.TensorShape([1]).concatenate(t.shape))
    return result


@skip_autograph
def slice_from(tensor: Composite, axis: int, start: int | Tensor) -> Composite:
    """`tensor[start:]` along one axis.

    Example:
        >>> from specnest.compat.tf_agents.utils import composite
        >>> composite.slice_from(np.eye(2), 1, 1).tolist()
        [[0.0], [1.0]]
    """
    return _slice(tensor, axis, slice(start, None))


@skip_autograph
def slice_to(tensor: Composite, axis: int, end: int | Tensor) -> Composite:
    """`tensor[:end]` along one axis.

    Example:
        >>> from specnest.compat.tf_agents.utils import composite
        >>> composite.slice_to(np.eye(2), 1, -1).tolist()
        [[1.0], [0.0]]
    """
    return _slice(tensor, axis, slice(None, end))


def _is_sparse(t: object) -> bool:
    return isinstance(t, tf.SparseTensor)


def _position(t: Composite, axis: int) -> int:
    rank = len(ranked_dims(t))
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for shape {t.shape}")
    return axis % rank


def _slice(t: Composite, axis: int, part: slice) -> Composite:
    axis = _position(t, axis)
    if not _is_sparse(t):
        return t[(slice(None),) * axis + (part,)]
    size = t.dense_shape[axis]

    def resolve(index: int | Tensor) -> Any:
        index = tf.cast(index, tf.int64)
        return tf.clip_by_value(tf.where(index < 0, index + size, index), 0, size)

    first = resolve(0 if part.start is None else part.start)
    last = resolve(size if part.stop is None else part.stop)
    dims = list(ranked_dims(t))
    along = tf.one_hot(axis, len(dims), dtype=tf.int64)
    result = tf.sparse.slice(t, along * first, t.dense_shape + along * (last - first - size))
    known = dims[axis]
    is_static = known is not None and not tf.is_tensor(part.start) and not tf.is_tensor(part.stop)
    dims[axis] = len(range(known or 0)[part]) if is_static else None
    result.set_shape(dims)
    return result
