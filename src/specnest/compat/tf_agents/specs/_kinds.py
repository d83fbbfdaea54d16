"""What kind of values a spec of either family describes."""

from __future__ import annotations

import numpy as np

from specnest._base.dtypes import FLOATS, INTEGERS, name_of
from specnest._base.tracing import skip_autograph
from specnest.compat.tf_agents._leaves import dtype_of, has_bounds, require_spec
from specnest.compat.tf_agents._types import (
    DType,
    Shaped,
)


@skip_autograph
def is_bounded(spec: object) -> bool:
    """Whether the spec has bounds.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.is_bounded(specs.ArraySpec([2], "int32"))
        False
    """
    return has_bounds(spec)


@skip_autograph
def is_discrete(spec: Shaped | DType) -> bool:
    """Whether a spec's dtype, or a NumPy dtype, is an integer.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.is_discrete(specs.ArraySpec([2], "int32"))
        True
    """
    return _dtype_name(spec) in INTEGERS


@skip_autograph
def is_continuous(spec: Shaped | DType) -> bool:
    """Whether a spec's dtype, or a NumPy dtype, is a real float.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.is_continuous(specs.ArraySpec([2], "int32"))
        False
    """
    return _dtype_name(spec) in FLOATS


def _dtype_name(spec: object) -> str:
    if isinstance(spec, np.dtype | type | str):
        return name_of(np.dtype(spec))
    return dtype_of(require_spec(spec))
