"""Random and zero tensors from specs."""

from __future__ import annotations

import numbers
import zlib
from collections.abc import Callable
from typing import Any

import specnest
from specnest._base.tracing import skip_autograph
from specnest._ops.sample import takes_limits
from specnest._plan.frozen import plan_of
from specnest.compat.tf_agents._leaves import fillable, require_spec, wrong_leaf
from specnest.compat.tf_agents._nests import map_leaves
from specnest.compat.tf_agents._tensorflow import tf
from specnest.compat.tf_agents._types import (
    Bound,
    Composite,
    OuterDims,
    Seed,
    Shaped,
    Tensor,
)


@skip_autograph
def sample_bounded_spec(spec: Shaped, seed: Seed = None, outer_dims: OuterDims = None) -> Composite:
    """A random tensor within one spec. The arguments are those of `sample_spec_nest`.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> spec = specs.BoundedTensorSpec([2], "int32", 3, 3)
        >>> specs.tensor_spec.sample_bounded_spec(spec).numpy()
        array([3, 3], dtype=int32)
    """
    return sample_spec_nest(require_spec(spec), seed, outer_dims)


@skip_autograph
def sample_spec_nest(
    structure: Any,
    seed: Seed = None,
    outer_dims: OuterDims = (),
    minimum: Bound = None,
    maximum: Bound = None,
) -> Any:
    """A nest of random tensors. `minimum` and `maximum` narrow every numeric leaf.

    `seed` is an operation seed, as in `tf.random.uniform`: each call gives new values, and
    `tf.random.set_seed` makes the sequence repeatable.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.sample_spec_nest({"x": specs.TensorSpec([2])}, seed=1, outer_dims=[5])["x"].shape
        TensorShape([5, 2])
    """
    specs = map_leaves(fillable, structure)
    if (minimum is not None or maximum is not None) and not takes_limits(plan_of(specs)):
        minimum = maximum = None  # TF-Agents accepts them for any nest
    key = _key(seed)
    return _with_outer_dims(
        outer_dims,
        lambda outer: specnest.sample_spec_nest(
            specs, key, outer, minimum, maximum, backend="tensorflow"
        ),
    )


@skip_autograph
def zero_spec_nest(specs: Any, outer_dims: OuterDims = None) -> Any:
    """A nest of zero tensors, whatever the bounds.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.zero_spec_nest(specs.TensorSpec([2], "int32"), [1]).numpy()
        array([[0, 0]], dtype=int32)
    """

    def dense(leaf: object) -> Any:
        if isinstance(leaf, tf.SparseTensorSpec):
            raise wrong_leaf("a dense spec", leaf)
        return fillable(leaf, keep_bounds=False)

    nest = map_leaves(dense, specs)
    return _with_outer_dims(
        outer_dims, lambda outer: specnest.zero_spec_nest(nest, outer, backend="tensorflow")
    )


def _key(seed: Seed) -> Tensor:
    """The core's seed is stateless, so draw it from a stateful op."""
    if tf.is_tensor(seed):
        return seed
    if seed is not None:
        seed = int(seed) if isinstance(seed, numbers.Integral) else zlib.crc32(str(seed).encode())
    return tf.random.uniform((2,), 0, 2**32, tf.int64, seed)


def _with_outer_dims(outer_dims: Any, make: Callable[[Any], Any]) -> Any:
    """`make(outer_dims)`, also where not even the number of outer dims is known while tracing."""
    if not tf.is_tensor(outer_dims) or outer_dims.shape.is_fully_defined():
        return make(outer_dims)
    outer = tf.cast(tf.reshape(outer_dims, [-1]), tf.int64)

    def unfold(rows: Tensor | None) -> Tensor | None:
        if rows is None:
            return None
        return tf.reshape(rows, tf.concat([outer, tf.shape(rows, tf.int64)[1:]], 0))

    return map_leaves(unfold, make([tf.reduce_prod(outer)]))
