"""Batches of tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from specnest._base.errors import locate, misfit
from specnest._base.tracing import skip_autograph
from specnest._plan.shapes import agree
from specnest.compat.tf_agents._leaves import Dims, dims_of, ranked_dims, require_shaped, wrong_leaf
from specnest.compat.tf_agents._nests import flatten, map_leaves
from specnest.compat.tf_agents._tensorflow import tf
from specnest.compat.tf_agents._types import (
    Composite,
    Shaped,
    Tensor,
    TensorLike,
    TensorSpec,
)
from specnest.compat.tf_agents.specs.tensor_spec import remove_outer_dims_nest
from specnest.compat.tf_agents.utils import composite
from specnest.compat.tf_agents.utils._arrays import rows_of
from specnest.compat.tf_agents.utils._checks import outer_rank


def _wrong_shape(outer: str, spec: Shaped, tensor: Composite) -> Exception:
    wanted, got = dims_of(spec), dims_of(tensor)
    return misfit("outer_shape", f"expected {outer} before {wanted}, got {got}", got, wanted)


def _is_batched(spec: Shaped, tensor: Composite) -> bool:
    if (rank := outer_rank(spec, tensor)) > 1:
        raise _wrong_shape("at most one dim", spec, tensor)
    return rank == 1


@skip_autograph
def batch_nested_tensors(tensors: Any, specs: Any = None) -> Any:
    """Each leaf with a leading dim of size 1, unless `specs` shows that it has a batch dim.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.batch_nested_tensors({"x": np.zeros(2)})["x"].shape
        TensorShape([1, 2])
    """
    if specs is None:
        return map_leaves(lambda x: composite.expand_dims(x, 0), tensors)
    return map_leaves(
        lambda x, spec: x if _is_batched(spec, x) else composite.expand_dims(x, 0), tensors, specs
    )


@skip_autograph
def unbatch_nested_tensors(tensors: Any, specs: Any = None) -> Any:
    """Each leaf without its leading dim of size 1, unless `specs` shows that it has none.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.unbatch_nested_tensors({"x": np.zeros((1, 2))})["x"].shape
        TensorShape([2])
    """
    if specs is None:
        return map_leaves(lambda x: composite.squeeze(x, 0), tensors)
    return map_leaves(
        lambda x, spec: composite.squeeze(x, 0) if _is_batched(spec, x) else x, tensors, specs
    )


def _divide(tensors: Any, specs: Any, divide: Callable[[Any], list[Any]]) -> list[Any]:
    def parts(tensor: Composite, spec: Shaped) -> list[Composite]:
        if not _is_batched(spec, tensor):
            raise _wrong_shape("a batch dim", spec, tensor)
        return divide(tensor)

    flat = flatten(tensors)
    return [flat.pack(row) for row in rows_of(flat, flat.each(parts, flat.leaves_of(specs)))]


@skip_autograph
def split_nested_tensors(
    tensors: Any, specs: Any, num_or_size_splits: int | Sequence[int] | Tensor
) -> list[Any]:
    """Smaller batches: a number of equal ones, or for dense leaves one for each size in a list.

    Example:
        >>> from specnest.compat.tf_agents import specs, utils
        >>> parts = utils.nest_utils.split_nested_tensors(np.zeros(4), specs.TensorSpec([]), [1, 3])
        >>> [len(part) for part in parts]
        [1, 3]
    """

    def split(tensor: Composite) -> list[Composite]:
        if not isinstance(tensor, tf.SparseTensor):
            return tf.split(tensor, num_or_size_splits)
        if not isinstance(num_or_size_splits, int):
            raise ValueError("a sparse tensor splits only into a number of parts, given as an int")
        return tf.sparse.split(tensor, num_or_size_splits, axis=0)

    return _divide(tensors, specs, split)


@skip_autograph
def unstack_nested_tensors(tensors: Any, specs: Any) -> list[Any]:
    """One nest for each row of a batch, whose size must be known while tracing.

    Example:
        >>> from specnest.compat.tf_agents import specs, utils
        >>> len(utils.nest_utils.unstack_nested_tensors(np.zeros((5, 2)), specs.TensorSpec([2])))
        5
    """
    return _divide(tensors, specs, tf.unstack)


@skip_autograph
def stack_nested_tensors(tensors: Any, axis: int = 0) -> Any:
    """One batch from a list of nests.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.stack_nested_tensors([{"x": 1}, {"x": 2}])["x"].numpy()
        array([1, 2], dtype=int32)
    """
    if not (nests := list(tensors)):
        raise ValueError("there must be at least one nest to stack")
    return map_leaves(lambda *leaves: tf.stack(leaves, axis), *nests)


@skip_autograph
def flatten_multi_batched_nested_tensors(tensors: Any, specs: Any) -> tuple[Any, Tensor]:
    """The nest with each leaf's outer dims merged into one, and the sizes that they had.

    Example:
        >>> from specnest.compat.tf_agents import specs, utils
        >>> merged, outer = utils.nest_utils.flatten_multi_batched_nested_tensors(
        ...     np.zeros((5, 4, 2)), specs.TensorSpec([2]))
        >>> merged.shape, outer.numpy()
        (TensorShape([20, 2]), array([5, 4]))
    """
    flat = flatten(tensors)
    if not flat.leaves:
        return flat.pack(flat.leaves_of(specs)), []
    inners = flat.leaves_of(specs)
    outers: list[Any] = flat.each(lambda x, spec: ranked_dims(x)[: outer_rank(spec, x)], inners)
    outer = outers[0]
    is_static = None not in outer
    sizes = tf.constant(outer, tf.int64) if is_static else composite.shape(flat.leaves[0])
    sizes = sizes[: len(outer)]

    def merge(tensor: Composite, spec: Shaped, own: Dims) -> Composite:
        if not agree(own, outer):
            detail = f"outer shape {own} differs from {outer} at {locate(flat.paths[0])}"
            raise misfit("outer_shape", detail, own, outer)
        rows = tf.reduce_prod(sizes, keepdims=True)
        shape = tf.concat([rows, composite.shape(tensor)[len(outer) :]], 0)
        merged = composite.reshape(tensor, shape)
        inner = tf.TensorShape(ranked_dims(tensor)[len(outer) :]).merge_with(ranked_dims(spec))
        merged.set_shape([math.prod(outer) if is_static else None, *inner.as_list()])
        return merged

    merged = flat.pack(flat.each(merge, inners, outers))
    return merged, sizes if is_static else tf.cast(sizes, tf.int32)  # as TF-Agents types them


@skip_autograph
def where(condition: TensorLike, true_outputs: Any, false_outputs: Any) -> Any:
    """Leaves of the first nest where `condition` is true. Its dims are their leading ones.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.where([True, False], [np.zeros((2, 2))], [np.ones((2, 2))])[0].numpy()
        array([[0., 0.],
               [1., 1.]])
    """
    condition = tf.convert_to_tensor(condition)
    if condition.dtype != tf.bool:
        raise TypeError(f"condition must hold bools, got {condition.dtype.name}")
    rows = dims_of(condition)

    def choose(first: Tensor, second: Tensor) -> Tensor:
        for leaf in (first, second):
            if isinstance(leaf, tf.SparseTensor | tf.RaggedTensor):
                raise wrong_leaf("a dense tensor", leaf)
        first = tf.convert_to_tensor(first, dtype_hint=getattr(second, "dtype", None))
        dims = dims_of(first)
        if rows is None or dims is None:
            ones = tf.ones([tf.rank(first) - tf.rank(condition)], tf.int32)
            spread = tf.reshape(condition, tf.concat([tf.shape(condition), ones], 0))
        elif len(rows) > len(dims) or any(
            len({a, b} - {None, 1}) > 1 for a, b in zip(rows, dims, strict=False)
        ):
            detail = f"shape {dims} does not begin with the condition's, {rows}"
            raise misfit("outer_shape", detail, dims, rows)
        else:
            spread = condition[(..., *[None] * (len(dims) - len(rows)))]
        if tf.is_tensor(second) and second.dtype != first.dtype:
            wanted, got = first.dtype.name, second.dtype.name
            detail = f"cannot choose between {wanted} and {got}"
            raise misfit("dtype", detail, got, wanted, of_type=True)
        return tf.where(spread, first, second)

    return map_leaves(choose, true_outputs, false_outputs)


@skip_autograph
def tile_batch(tensors: Any, multiplier: int | Tensor) -> Any:
    """Each row of each leaf, repeated `multiplier` times in place.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.tile_batch(np.array([1, 2]), 2).numpy()
        array([1, 1, 2, 2])
    """

    def tile(leaf: TensorLike) -> Tensor:
        tensor = tf.convert_to_tensor(leaf)
        if not (dims := ranked_dims(tensor)):
            raise ValueError("a scalar has no rows to repeat")
        tiled = tf.repeat(tensor, multiplier, axis=0)
        times = tf.get_static_value(multiplier)
        tiled.set_shape([None if dims[0] is None or times is None else dims[0] * times, *dims[1:]])
        return tiled

    return map_leaves(tile, tensors)


@skip_autograph
def remove_singleton_batch_spec_dim(spec: TensorSpec, outer_ndim: int) -> TensorSpec:
    """The spec without up to `outer_ndim` leading dims of size 1, and then without name or bounds.

    Example:
        >>> from specnest.compat.tf_agents import specs, utils
        >>> utils.nest_utils.remove_singleton_batch_spec_dim(specs.TensorSpec([1, 2]), 1).shape
        TensorShape([2])
    """
    for _ in range(outer_ndim):
        if (dims := ranked_dims(require_shaped(spec)))[:1] != (1,):
            break
        if isinstance(spec, tf.SparseTensorSpec | tf.RaggedTensorSpec):
            spec = remove_outer_dims_nest(spec, 1)
        else:
            spec = tf.TensorSpec(dims[1:], spec.dtype)
    return spec
