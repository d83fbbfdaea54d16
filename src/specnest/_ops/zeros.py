"""Nests of zeros."""

from collections.abc import Mapping
from typing import Any

from specnest._backends import NUMPY_BACKEND, Backend
from specnest._backends.base import Dims
from specnest._core.compiled import shortcuts
from specnest._core.frozen import FrozenNest, build, cached, each_leaf, freeze
from specnest._core.spec import BaseSpec, SparseSpec
from specnest._core.tracing import compiling, skip_autograph
from specnest._ops.support.arguments import (
    Layout,
    Sizes,
    as_scalars,
    choose_backend,
    lay_out,
    parse_outer_dims,
    parse_sizes,
    require_dense,
    require_possible,
)
from specnest._ops.support.batch import holder


@skip_autograph
def zero_spec_nest(
    specs: Any,
    outer_dims: Any = None,
    *,
    backend: str | None = None,
    device: Any = None,
    sizes: Mapping[Any, int] | None = None,
) -> Any:
    """A nest of literal zeros (`False`, `""`), even where the bounds exclude zero.

    The arguments are those of `sample_spec_nest`. `clip` gives the nearest valid value.

    Raises:
        TypeError: A leaf is no spec.
        NotImplementedError: A leaf is sparse or ragged.

    Example:
        >>> sn.zero_spec_nest({"done": sn.Spec((), "bool")}, outer_dims=[3])
        {'done': array([False, False, False])}
    """
    nest = freeze(specs)
    if backend is None and device is None and sizes is None and shortcuts and not compiling():
        plain = cached(nest, _plain_numpy_leaves)
        leaves = plain and shortcuts.zeros(*plain, () if outer_dims is None else outer_dims)
        if leaves:
            return build(nest, leaves)
    xp = choose_backend(nest, backend, device, outer_dims) or NUMPY_BACKEND
    outer = parse_outer_dims(xp, outer_dims)
    device = xp.parse_device(device)
    nest = xp.as_storable(nest, device)
    layout, is_plain = cached(nest, _prepare, parse_sizes(sizes))
    require_possible(xp, nest, layout, outer, device)
    if is_plain:
        return build(nest, xp.zeros(layout.dtypes, layout.shapes, outer, device), outer)
    leaves = each_leaf(
        nest, lambda spec, dims: _zeros(xp, spec, outer + dims, device), layout.shapes
    )
    return build(nest, as_scalars(xp, nest, leaves), outer)


def _plain_numpy_leaves(nest: FrozenNest) -> tuple[Any, ...]:
    """The dtypes and shapes for the compiled shortcut, or nothing if a leaf needs more than it."""
    if nest._backend or any(_is_special(spec) for spec in nest._specs):
        return ()
    return tuple(spec.dtype for spec in nest._specs), nest._shapes


def _is_special(spec: BaseSpec) -> bool:
    return spec._scalar or spec._dtype == "string" or isinstance(spec, SparseSpec)


def _prepare(nest: FrozenNest, sizes: Sizes) -> tuple[Layout, bool]:
    each_leaf(nest, require_dense)
    return lay_out(nest, sizes), not any(_is_special(spec) for spec in nest._specs)


def _zeros(xp: Backend, spec: BaseSpec, shape: Dims, device: Any) -> Any:
    if spec._dtype == "string":
        xp.require_strings()
    return holder(xp, spec._dtype).zeros((spec._dtype,), (shape,), (), device)[0]
