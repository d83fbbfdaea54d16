"""Nests of zeros."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from specnest._backends import NUMPY_BACKEND, Backend
from specnest._backends.base import Dims
from specnest._core.frozen import FrozenNest, build, cached, each_leaf, freeze
from specnest._core.spec import BaseSpec
from specnest._core.tracing import public
from specnest._ops.arguments import (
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


@public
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
    xp = choose_backend(nest, backend, device, outer_dims) or NUMPY_BACKEND
    outer = parse_outer_dims(xp, outer_dims)
    device = xp.parse_device(device)
    nest = xp.hold(nest, device)
    layout, is_plain = cached(nest, _prepare, parse_sizes(sizes))
    require_possible(xp, nest, layout, outer, device)
    if is_plain:
        return build(nest, xp.zeros(layout.dtypes, layout.shapes, outer, device), outer)
    leaves = each_leaf(
        nest, lambda spec, dims: _zeros(xp, spec, outer + dims, device), layout.shapes
    )
    return build(nest, as_scalars(xp, nest, leaves), outer)


def _prepare(nest: FrozenNest, sizes: Sizes) -> tuple[Layout, bool]:
    each_leaf(nest, require_dense)
    is_plain = not any(spec._scalar or spec._dtype == "string" for spec in nest._specs)
    return lay_out(nest, sizes), is_plain


def _zeros(xp: Backend, spec: BaseSpec, shape: Dims, device: Any) -> Any:
    if spec._dtype == "string":
        xp.require_strings()
        if not xp.has_strings:
            return np.zeros(shape, str)
    return xp.zeros((spec._dtype,), (shape,), (), device)[0]
