"""Flatten and unflatten host arrays in loops/flat.h. `None` means that it declined."""

import math
from typing import Any, NamedTuple

import numpy as np

from specnest._backends import NUMPY_BACKEND
from specnest._backends.base import Dims
from specnest._base.dtypes import NUMPY
from specnest._native import native
from specnest._ops import steps
from specnest._ops.fast_values import prepared
from specnest._ops.flatten.plan import Coding, Options, make_plan
from specnest._plan import host
from specnest._plan.host import READ, deliver_host, read_leaves, read_values
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached


class _Program(NamedTuple):
    leaves: host.LeafTable
    steps: tuple[steps.Step, ...]
    order: tuple[int, ...]
    dtype: np.dtype[Any]
    mask_shapes: tuple[tuple[int, ...] | None, ...]  # of masks with one entry for each place


def encode(value: object, plan: Plan, options: Options) -> Any:
    if not (program := prepared(plan, _compile, options, True)):
        return None
    leaves, leaf_steps, order, dtype, _ = program
    if not (seen := read_values(plan, (value,), READ, True, leaves)):
        return None
    (arrays,), outer, xp = seen
    vector = native.flatten(arrays, outer, leaf_steps, order, dtype)
    return vector if vector is None or xp is NUMPY_BACKEND else xp.share_host(vector)


def decode(vector: object, plan: Plan, options: Options, masks: list[Any] | None) -> Any:
    program = prepared(plan, _compile, options, False)
    if not program or not (seen := read_leaves(([vector],), None, READ)):
        return None
    leaves, leaf_steps, order, _, mask_shapes = program
    ((array,),), shape, xp = seen
    outer, flags = shape[:-1], None
    if masks and (flags := _read_masks(masks, outer, mask_shapes)) is None:
        return None
    arrays = native.unflatten(array, leaves.shapes, leaf_steps, order, flags)
    return deliver_host(plan, xp, arrays, outer) if arrays else None


def _read_masks(masks: list[Any], outer: Dims, shapes: Any) -> tuple[Any, ...] | None:
    arrays = []
    for mask, shape in zip(masks, shapes, strict=True):
        seen = None if mask is None else read_leaves(([mask],), None, READ)
        if mask is not None and not (seen and shape and seen[1] == outer + shape):
            return None
        arrays.append(seen and seen[0][0][0])
    return tuple(arrays)


def _compile(nest: Plan, options: Options, is_encoding: bool) -> _Program | tuple[()]:
    if not (host_plan := host.table_of(nest)):
        return ()
    plan = cached(nest, make_plan, *options)
    shapes = plan.shapes or nest.shapes
    leaves = list(zip(nest.kinds, plan.codings, shapes, strict=True))
    program = tuple(_step(*leaf, is_encoding) for leaf in leaves)
    if not all(program):
        return ()
    masks = tuple(_mask_shape(coding, shape) for _, coding, shape in leaves)
    return _Program(
        host_plan._replace(shapes=shapes), program, plan.order, NUMPY[plan.dtype], masks
    )


def _step(kind: LeafKind, coding: Coding, shape: Any, is_encoding: bool) -> Any:
    if coding.is_complex or coding.shift:
        return None
    if coding.scale:
        action = steps.NORMALIZE if is_encoding else steps.DENORMALIZE
        return steps.scale_step(action, kind, shape, coding.scale)
    if coding.groups and not is_encoding:
        counts = np.tile(coding.groups.counts.unpack(), math.prod(shape[:-1]))
        return _choice_step(steps.GROUPS, kind, np.zeros_like(counts), counts)
    if coding.unequal:
        values, segments = coding.unequal.values.unpack(), coding.unequal.segments
        least = values[segments.starts.unpack()]
        return _choice_step(steps.ONE_HOT, kind, least, segments.counts.unpack())
    if coding.columns:
        if coding.columns.limits and not is_encoding:
            return None
        values = coding.columns.values.unpack()
        return _choice_step(steps.ONE_HOT, kind, values[:1], np.array(values.shape))
    return steps.cast_step(kind.dtype)


def _choice_step(action: int, kind: LeafKind, least: Any, counts: Any) -> steps.Step | None:
    if not len(least) or int(least.max()) >= 2**62:  # the table is of int64
        return None
    table = np.stack([least.astype(np.int64), counts.astype(np.int64)])
    return steps.Step(action, kind.numpy_dtype, table.dtype, 1, table.tobytes())


def _mask_shape(coding: Coding, shape: tuple[Any, ...]) -> tuple[int, ...] | None:
    if coding.columns:
        return shape + coding.columns.values.shape
    if coding.unequal and coding.unequal.values.shape != (coding.unequal.span,):
        return coding.unequal.values.shape
    return shape if coding.groups else None
