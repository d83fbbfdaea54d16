"""Compare nests of tensors with nests of specs."""

from collections.abc import Callable
from typing import Any

import numpy as np

import specnest
from specnest._base.dtypes import FLOATS
from specnest._base.errors import Violation, locate, misfit, raise_for
from specnest._base.tracing import skip_autograph
from specnest._plan.shapes import agree
from specnest.compat.tf_agents._leaves import (
    dims_of,
    dtype_of,
    ranked_dims,
    require_shaped,
    shape_only,
    wrong_leaf,
)
from specnest.compat.tf_agents._nests import Flat, flatten
from specnest.compat.tf_agents._tensorflow import is_tensor, tf
from specnest.compat.tf_agents._types import (
    Tensor,
)
from specnest.compat.tf_agents.utils._structure import prune_extra_keys


def outer_rank(spec: object, tensor: object) -> int:
    """How many dims one leaf has before its spec's shape."""
    inner, dims = ranked_dims(require_shaped(spec)), ranked_dims(tensor)
    spare = len(dims) - len(inner)
    if spare < 0 or not agree(inner, dims[spare:]):
        raise misfit(
            "shape", f"expected shape {inner} after any outer dims, got {dims}", dims, inner
        )
    return spare


def common_outer_rank(specs: Flat, tensors: list[Any]) -> int:
    ranks = specs.each(outer_rank, tensors)
    for position, rank in enumerate(ranks):
        if rank != ranks[0]:
            detail = (
                f"has {rank} outer dims, but {locate(specs.paths[0])} has {ranks[0]}; spec shape "
                f"{dims_of(specs.leaves[position])}, got {dims_of(tensors[position])}"
            )
            raise_for([Violation(specs.paths[position], "outer_shape", detail, rank, ranks[0])])
    return ranks[0] if ranks else 0


def _require_dtype(spec: object, tensor: object, of_type: bool = False) -> None:
    if (wanted := dtype_of(spec)) != (got := dtype_of(tensor)):
        raise misfit("dtype", f"expected dtype {wanted}, got {got}", got, wanted, of_type=of_type)


def _compare(check: Callable[[Any, Any], None], expected: Any, actual: Any, preamble: str) -> None:
    try:
        flat = flatten(expected)
        flat.each(check, flat.leaves_of(actual))
    except (TypeError, ValueError) as error:
        error.args = (f"{preamble}: {error}",)
        raise


@skip_autograph
def assert_tensors_matching_dtypes_and_shapes(
    tensors_1: Any, tensors_2: Any, caller: object, tensors_1_name: str, tensors_2_name: str
) -> None:
    """Raise `ValueError` unless the nests agree in structure, dtypes and ranks. Sizes may differ.

    Example:
        >>> from specnest.compat.tf_agents.utils import nest_utils
        >>> nest_utils.assert_tensors_matching_dtypes_and_shapes(
        ...     {"x": np.zeros(2)}, {"x": np.eye(2)}, "step", "old", "new")
        Traceback (most recent call last):
        specnest.SpecError: step: new does not match old: x: expected the rank of (2,), got (2, 2)
    """

    def check(first: object, second: object) -> None:
        _require_dtype(first, second)
        shapes = dims_of(first), dims_of(second)
        if len({None if dims is None else len(dims) for dims in shapes}) > 1:
            raise misfit(
                "shape", f"expected the rank of {shapes[0]}, got {shapes[1]}", *shapes[::-1]
            )

    preamble = f"{caller}: {tensors_2_name} does not match {tensors_1_name}"
    _compare(check, tensors_1, tensors_2, preamble)


@skip_autograph
def assert_matching_dtypes_and_inner_shapes(
    tensors_or_specs: Any,
    specs: Any,
    caller: object,
    tensors_name: str,
    specs_name: str,
    allow_extra_fields: bool = False,
) -> None:
    """Raise `ValueError` unless each leaf has its spec's dtype, and ends with its shape.

    An array or a number passes if TensorFlow would convert it to that dtype.

    Example:
        >>> from specnest.compat.tf_agents import specs, utils
        >>> utils.nest_utils.assert_matching_dtypes_and_inner_shapes(
        ...     {"x": specs.TensorSpec([])}, {"x": specs.TensorSpec([], "int8")},
        ...     "step", "input", "spec")
        Traceback (most recent call last):
        specnest.SpecError: step: input does not match spec: x: expected dtype int8, got float32
    """

    def check(spec: object, tensor: object) -> None:
        is_data = isinstance(tensor, np.ndarray | np.generic | int | float)
        if is_data and dtype_of(tensor) != dtype_of(spec):
            tensor = tf.convert_to_tensor(tensor, dtype_hint=dtype_of(spec))
        _require_dtype(require_shaped(spec), tensor)
        if dims_of(spec) is not None and dims_of(tensor) is not None:
            outer_rank(spec, tensor)

    if allow_extra_fields:
        tensors_or_specs = prune_extra_keys(specs, tensors_or_specs)
    preamble = f"{caller}: {tensors_name} does not match {specs_name}"
    _compare(check, specs, tensors_or_specs, preamble)


@skip_autograph
def is_batched_nested_tensors(
    tensors: Any,
    specs: Any,
    num_outer_dims: int = 1,
    allow_extra_fields: bool = False,
    check_dtypes: bool = True,
) -> bool:
    """Whether the leaves have outer dims, and exactly `num_outer_dims` of them.

    Raises:
        ValueError: A shape does not fit its spec, or the leaves differ in their outer rank.
        TypeError: A dtype or a container type differs.

    Example:
        >>> from specnest.compat.tf_agents import specs, utils
        >>> utils.nest_utils.is_batched_nested_tensors(np.eye(2), specs.ArraySpec([2], float))
        True
    """
    flat = flatten(specs)
    leaves = flat.leaves_of(prune_extra_keys(specs, tensors) if allow_extra_fields else tensors)
    if check_dtypes:
        flat.each(lambda spec, tensor: _require_dtype(spec, tensor, of_type=True), leaves)
    return 0 < common_outer_rank(flat, leaves) == num_outer_dims


@skip_autograph
def get_outer_rank(tensors: Any, specs: Any) -> int:
    """How many leading dims every leaf has beyond its spec.

    Example:
        >>> from specnest.compat.tf_agents import specs, utils
        >>> utils.nest_utils.get_outer_rank(np.zeros((5, 4, 2)), specs.ArraySpec([2], float))
        2
    """
    flat = flatten(specs)
    return common_outer_rank(flat, flat.leaves_of(tensors))


@skip_autograph
def get_outer_shape(nested_tensor: Any, spec: Any) -> Tensor:
    """The run-time sizes of the leading dims that every leaf has beyond its spec, as int32.

    Example:
        >>> from specnest.compat.tf_agents import specs, utils
        >>> utils.nest_utils.get_outer_shape(np.zeros((5, 2)), specs.TensorSpec([2])).numpy()
        array([5], dtype=int32)
    """

    def measurable(_: object, leaf: Any) -> Any:
        rank = len(ranked_dims(leaf))
        if isinstance(leaf, tf.RaggedTensor):  # the core reads only its shape
            sizes = tf.ensure_shape(leaf.bounding_shape(out_type=tf.int64), [rank])
            return tf.SparseTensor(tf.zeros((0, rank), tf.int64), tf.zeros(0), sizes)
        if isinstance(leaf, tf.TypeSpec):
            raise wrong_leaf("a tensor", leaf)
        return leaf

    specs = flatten(spec)
    tensors = specs.pack(specs.each(measurable, specs.leaves_of(nested_tensor)))
    outer = specnest.get_outer_shape(tensors, specs.pack(specs.each(shape_only)))
    return tf.convert_to_tensor(outer, tf.int32)


@skip_autograph
def spec_shape(t: Any) -> Any:
    """The static shape of a tensor or spec. Of a sparse tensor, only the rank.

    Example:
        >>> from specnest.compat.tf_agents import specs, utils
        >>> utils.nest_utils.spec_shape(specs.TensorSpec([None, 2]))
        TensorShape([None, 2])
    """
    if is_tensor(t) and isinstance(t, tf.SparseTensor) and t.shape.rank is not None:
        return tf.TensorShape([None] * t.shape.rank)
    return require_shaped(t).shape


@skip_autograph
def flatten_and_check_shape_nested_specs(specs: Any, reference_specs: Any) -> tuple[Any, Any]:
    """The leaves of `specs` and the shapes of `reference_specs`, which must be compatible.

    Example:
        >>> from specnest.compat.tf_agents import specs, utils
        >>> spec = {"x": specs.ArraySpec([2], "int8")}
        >>> utils.nest_utils.flatten_and_check_shape_nested_specs(spec, spec)
        ([ArraySpec(shape=(2,), dtype=dtype('int8'), name=None)], [(2,)])
    """

    def check(reference: object, spec: object) -> Any:
        if dims_of(reference) != dims_of(spec) and outer_rank(reference, spec):
            got, wanted = dims_of(spec), dims_of(reference)
            raise misfit("shape", f"expected shape {wanted}, got {got}", got, wanted)
        return spec_shape(reference)

    references = flatten(reference_specs)
    leaves = references.leaves_of(specs)
    return leaves, references.each(check, leaves)


@skip_autograph
def assert_value_spec(output_spec: Any, network_name: str) -> None:
    """Raise `ValueError` unless each leaf is one dense float: of shape `()` or `(1,)`.

    Example:
        >>> from specnest.compat.tf_agents import specs, utils
        >>> utils.nest_utils.assert_value_spec(specs.ArraySpec([2], "float32"), "critic")
        Traceback (most recent call last):
        ValueError: critic must give one dense float, of shape () or (1,); got float32 of shape (2,)
    """

    def check(spec: object) -> None:
        is_dense = hasattr(spec, "name")  # sparse and ragged specs have none
        if not is_dense or dims_of(spec) not in ((), (1,)) or dtype_of(spec) not in FLOATS:
            raise ValueError(
                f"{network_name} must give one dense float, of shape () or (1,); "
                f"got {dtype_of(spec)} of shape {dims_of(spec)}"
            )

    flatten(output_spec).each(check)
