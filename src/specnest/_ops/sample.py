"""Nests of random values."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from specnest._arrays.columns import Columns
from specnest._arrays.mask import choose, masks_by_leaf
from specnest._backends import NUMPY_BACKEND, Backend
from specnest._backends.base import Dims
from specnest._core.bounds import pack
from specnest._core.dtypes import COMPLEX_PARTS
from specnest._core.frozen import build, cached, each_leaf, freeze
from specnest._core.spec import BaseSpec, SparseSpec
from specnest._core.tracing import compiling, outside_graph, skip_autograph
from specnest._ops.support import arguments
from specnest._ops.support.recipe import make_recipe, parse_limit, plain_recipe
from specnest._ops.support.seeds import parse_seed, parse_start, read_key
from specnest._random import host


@skip_autograph
def sample_spec_nest(
    structure: Any,
    seed: Any = None,
    outer_dims: Any = (),
    minimum: Any = None,
    maximum: Any = None,
    *,
    backend: str | None = None,
    device: Any = None,
    start: Any = 0,
    sizes: Mapping[Any, int] | None = None,
    mask: Any = None,
) -> Any:
    """A nest of random values within the specs. One seed gives the same bits on every backend.

    Args:
        structure: A nest of specs: plain, frozen or another library's.
        seed: An int, an integer tensor of shape `()` or `(2,)`, a JAX key, a NumPy or PyTorch
            generator, or `None` for fresh values.
        outer_dims: Leading dims for every leaf: an int, a sequence or a 1-D tensor.
        minimum: Narrows every numeric leaf, and never widens one.
        maximum: Likewise.
        backend: `"numpy"`, `"torch"`, `"jax"` or `"tensorflow"`. Left out, it follows the other
            arguments, and else is NumPy.
        device: The backend's device, or a JAX sharding.
        start: How many rows of the first outer dim to skip, at no cost.
        sizes: Sizes for named dims. The key `None` stands for unnamed ones.
        mask: For some integer leaves, which values are allowed: arrays that broadcast to
            `outer_dims + shape + (number of values,)`.

    Raises:
        TypeError: A leaf is no spec, or an argument is of the wrong type.
        ValueError: A dim has no size, or a leaf has no value left to take.
        NotImplementedError: A leaf is sparse and `outer_dims` is known only at run time.

    Example:
        >>> dice = {"roll": sn.Spec((), "int32", minimum=1, maximum=6)}
        >>> sn.sample_spec_nest(dice, seed=0, outer_dims=(5,))
        {'roll': array([1, 1, 4, 2, 5], dtype=int32)}
    """
    nest = freeze(structure)
    has_defaults = minimum is maximum is backend is device is sizes is mask is None
    if has_defaults and type(seed) is type(start) is int and not start and not compiling():
        plain = cached(nest, plain_recipe)
        if plain and arguments.plainly_fit(outer_dims, plain.layout):
            leaves = host.sample(plain.plan, seed % 2**64, outer_dims, 0)
            if plain.has_scalars:
                leaves = arguments.as_scalars(NUMPY_BACKEND, nest, leaves)
            return build(nest, leaves)
    masks = None if mask is None else masks_by_leaf(nest._tree, mask)
    chosen = arguments.choose_backend(nest, backend, device, seed, outer_dims, start, masks)
    xp = chosen or NUMPY_BACKEND
    outer = arguments.parse_outer_dims(xp, outer_dims)
    device = xp.parse_device(device)
    key = seed if type(seed) is int else parse_seed(xp, seed, device, chosen is not None)
    if xp is NUMPY_BACKEND and compiling():
        return outside_graph(sample_spec_nest)(
            structure,
            key,
            outer,
            minimum,
            maximum,
            backend="numpy",
            start=start,
            sizes=sizes,
            mask=mask,
        )
    nest = xp.as_storable(nest, device)
    recipe = cached(
        nest,
        make_recipe,
        arguments.parse_sizes(sizes),
        None if minimum is None else parse_limit(minimum, "minimum"),
        None if maximum is None else parse_limit(maximum, "maximum"),
        () if masks is None else tuple([m is not None for m in masks]),
        xp.index_dtype(),
        xp.has_strings,
    )
    arguments.require_possible(xp, nest, recipe.layout, outer, device)
    if type(start) is not int or start:
        start = parse_start(xp, start, outer)
        if not compiling() and arguments.is_static((start, *outer)) and start:
            recipe.plan.require_room(outer, start)
            recipe.host_plan.require_room(outer, start)
    if recipe.is_plain:
        leaves = xp.draw(recipe.plan, key, outer, start, device)
        if recipe.has_scalars:
            leaves = arguments.as_scalars(xp, nest, leaves)
        return build(nest, leaves, outer)

    each_leaf(nest, lambda spec: _require_supported(xp, spec, outer))
    drawn = iter(xp.draw(recipe.plan, key, outer, start, device) if recipe.plan.draws else ())
    on_host: Iterator[Any] = iter(())
    if recipe.host_plan.draws:
        on_host = iter(NUMPY_BACKEND.draw(recipe.host_plan, read_key(key), outer, start, None))

    def finish(spec: BaseSpec, shape: Dims, columns: Columns | None, leaf_mask: Any) -> Any:
        if columns is not None:
            with xp.broadcasting():
                return xp.as_array(choose(xp, next(drawn), leaf_mask, columns, device))
        if isinstance(spec, SparseSpec):
            indices, values = next(drawn), _decode(xp, spec, next(drawn))
            return _sparse(xp, indices, values, outer, shape, device)
        if spec._dtype == "string" and not xp.has_strings:
            return NUMPY_BACKEND.strings(next(on_host))
        return _decode(xp, spec, next(drawn))

    masks = masks or [None] * len(nest._specs)
    leaves = each_leaf(nest, finish, recipe.layout.shapes, recipe.columns, masks)
    return build(nest, arguments.as_scalars(xp, nest, leaves), outer)


def _require_supported(xp: Backend, spec: BaseSpec, outer: Dims) -> None:
    if spec._dtype == "string":
        xp.require_strings()
    if not isinstance(spec, SparseSpec):
        return
    if not arguments.is_static(outer):
        raise NotImplementedError("a sparse leaf needs outer_dims that are known while tracing")
    if spec._dtype == "string" and not xp.has_strings:
        raise TypeError(f"{xp.name} has no sparse arrays of strings")
    if not outer + spec.shape:
        raise ValueError("a sparse array needs at least one dim")


def _decode(xp: Backend, spec: BaseSpec, drawn: Any) -> Any:
    if spec._dtype == "string":
        return xp.strings(drawn)
    return xp.complex(drawn) if spec._dtype in COMPLEX_PARTS else drawn


def _sparse(xp: Backend, flat: Any, values: Any, outer: Dims, shape: Dims, device: Any) -> Any:
    """A sparse array from each outer element's flat indices and values."""
    entries = xp.dims(flat)[-1]
    total = math.prod(outer) * entries
    rows = np.indices(outer).reshape(len(outer), math.prod(outer)).repeat(entries, axis=1)
    coordinates = [xp.constant(pack(row, xp.index_dtype()), device) for row in rows]
    flat = xp.reshape(flat, (total,))
    for axis, size in enumerate(shape):
        coordinates.append(flat // (math.prod(shape[axis + 1 :]) or 1) % (size or 1))
    return xp.sparse(xp.stack(coordinates, -1), xp.reshape(values, (total,)), outer + shape)
