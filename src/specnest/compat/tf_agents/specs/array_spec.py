"""Specs of NumPy arrays. Nothing here needs TensorFlow."""

from typing import Any

import specnest
from specnest._base.bounds import Array
from specnest._base.dims import parse_shape
from specnest._base.tracing import skip_autograph
from specnest.compat.tf_agents._leaves import fillable, require_spec, wrong_leaf
from specnest.compat.tf_agents._nests import flatten, map_leaves
from specnest.compat.tf_agents._types import OuterDims, Rng, Shaped, Sizes
from specnest.compat.tf_agents.specs._classes import ArraySpec, BoundedArraySpec, fault_of
from specnest.compat.tf_agents.specs._conversion import (
    array_spec_of,
    is_bounded,
    is_continuous,
    is_discrete,
)

__all__ = [
    "ArraySpec",
    "BoundedArraySpec",
    "add_outer_dims_nest",
    "assert_arrays_spec_nest",
    "check_arrays_nest",
    "is_bounded",
    "is_continuous",
    "is_discrete",
    "sample_bounded_spec",
    "sample_spec_nest",
]


@skip_autograph
def sample_bounded_spec(spec: Shaped, rng: Rng) -> Array:
    """A random array within one spec. `rng` is as for `sample_spec_nest`.

    Example:
        >>> from specnest.compat.tf_agents.specs import array_spec
        >>> array_spec.sample_bounded_spec(array_spec.BoundedArraySpec([], "int8", 3, 3), np.random)
        array(3, dtype=int8)
    """
    return sample_spec_nest(require_spec(spec), rng)


@skip_autograph
def sample_spec_nest(structure: Any, rng: Rng, outer_dims: OuterDims = ()) -> Any:
    """A nest of random arrays. `rng` is a `RandomState`, a `Generator` or `np.random`.

    Example:
        >>> from specnest.compat.tf_agents.specs import array_spec
        >>> spec = {"image": array_spec.BoundedArraySpec([8, 8], "uint8", 0, 255)}
        >>> array_spec.sample_spec_nest(spec, np.random.default_rng(0), [4])["image"].shape
        (4, 8, 8)
    """
    if not hasattr(rng, "bytes"):
        raise wrong_leaf("a RandomState, a Generator or np.random as rng", rng)
    specs, seed = map_leaves(fillable, structure), int.from_bytes(rng.bytes(8), "little")
    return specnest.sample_spec_nest(specs, seed, outer_dims, backend="numpy")


@skip_autograph
def check_arrays_nest(arrays: Any, spec: Any) -> bool:
    """Whether the arrays have the nest's structure, and each conforms to its spec.

    Example:
        >>> from specnest.compat.tf_agents.specs import array_spec
        >>> array_spec.check_arrays_nest([np.zeros(3)], [array_spec.ArraySpec([2], "float64")])
        False
    """
    try:
        assert_arrays_spec_nest(arrays, spec)
    except (TypeError, ValueError):
        return False
    return True


@skip_autograph
def assert_arrays_spec_nest(arrays: Any, spec: Any) -> None:
    """Raise `ValueError` where `check_arrays_nest` is false, or `TypeError` for a wrong type.

    Example:
        >>> from specnest.compat.tf_agents.specs import array_spec
        >>> array_spec.assert_arrays_spec_nest({"x": 0.5}, {"x": array_spec.ArraySpec([2], float)})
        Traceback (most recent call last):
        specnest.SpecError: x: expected shape (2,), got ()
    """

    def check(leaf: object, array: object) -> None:
        if error := fault_of(array, require_spec(leaf)):
            raise error

    specs = flatten(spec)
    specs.each(check, specs.leaves_of(arrays))


@skip_autograph
def add_outer_dims_nest(structure: Any, outer_dims: Sizes | int) -> Any:
    """A nest of array specs whose shapes begin with `outer_dims`.

    Example:
        >>> from specnest.compat.tf_agents.specs import array_spec
        >>> array_spec.add_outer_dims_nest(array_spec.ArraySpec([2], "int32"), [5]).shape
        (5, 2)
    """
    outer: tuple[Any, ...] = parse_shape(outer_dims, "outer_dims")

    def extend(leaf: object) -> ArraySpec:
        spec = array_spec_of(leaf)
        return spec.replace(shape=outer + spec.shape)

    return map_leaves(extend, structure)
