"""What leaves become where a backend lacks their dtype, as JAX lacks 64 bits by default."""

import dataclasses
from typing import Any

import numpy as np

from specnest._backends import Backend
from specnest._base.bounds import read_bound, require_ordered, round_inward
from specnest._base.dtypes import FINITE_LIMITS
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached, each_leaf, with_kinds


def as_storable(xp: Backend, plan: Plan, device: Any) -> Plan:
    """The plan as the framework can hold it on the device."""
    return plan if xp.holds_every_dtype(device) else cached(plan, _narrowed, xp, device)


def _narrowed(plan: Plan, xp: Backend, device: Any) -> Plan:
    return with_kinds(plan, each_leaf(plan, lambda it: _in(it, xp.stored_dtype(it.dtype, device))))


def _in(kind: LeafKind, dtype: str) -> LeafKind:
    if dtype == kind.dtype:
        return kind
    minimum = maximum = None
    if not kind.is_open:
        (least, greatest), (low, high) = FINITE_LIMITS[kind.dtype], kind.bounds
        minimum = np.where(low <= least, -np.inf, round_inward(low, dtype, True))
        maximum = np.where(high >= greatest, np.inf, round_inward(high, dtype, False))
    try:
        new_low = read_bound(minimum, kind.shape, dtype, True)[0]
        new_high = read_bound(maximum, kind.shape, dtype, False)[0]
        if new_low and new_high:
            require_ordered(new_low.unpack(), new_high.unpack())
    except ValueError as error:
        raise ValueError(
            f"its bounds do not fit {dtype}: {error}. JAX holds 64 bits only with jax_enable_x64"
        ) from None
    return dataclasses.replace(kind, dtype=dtype, low=new_low, high=new_high)
