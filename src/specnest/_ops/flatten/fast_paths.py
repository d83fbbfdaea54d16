"""Flatten and unflatten host arrays in shortcuts/flat.h. `None` means that it declined."""

import math
from typing import Any, NamedTuple

import numpy as np

from specnest._backends import NUMPY_BACKEND
from specnest._backends.base import Dims
from specnest._core.compiled import shortcuts
from specnest._core.dtypes import NUMPY
from specnest._core.frozen import FrozenNest, cached
from specnest._core.record import Record
from specnest._ops.flatten.plan import Coding, Options, make_plan
from specnest._ops.support import host, steps
from specnest._ops.support.fast_values import prepared
from specnest._ops.support.host import READ, deliver_host, read_leaves, read_values


class _Program(NamedTuple):
    leaves: host.Plan
    steps: tuple[steps.Step, ...]
    order: tuple[int, ...]
    dtype: np.dtype[Any]
    mask_shapes: tuple[tuple[int, ...] | None, ...]  # of masks with one entry for each place


def encode(value: object, nest: FrozenNest, options: Options) -> Any:
    if not (program := prepared(nest, _compile, options, True)):
        return None
    leaves, leaf_steps, order, dtype, _ = program
    if not (seen := read_values(nest, (value,), READ, True, leaves)):
        return None
    (arrays,), outer, xp = seen
    vector = shortcuts.flatten(arrays, outer, leaf_steps, order, dtype)
    return vector if vector is None or xp is NUMPY_BACKEND else xp.share_host(vector)


def decode(vector: object, nest: FrozenNest, options: Options, masks: list[Any] | None) -> Any:
    program = prepared(nest, _compile, options, False)
    if not program or not (seen := read_leaves(([vector],), None, READ)):
        return None
    leaves, leaf_steps, order, _, mask_shapes = program
    ((array,),), shape, xp = seen
    outer, flags = shape[:-1], None
    if masks and (flags := _read_masks(masks, outer, mask_shapes)) is None:
        return None
    arrays = shortcuts.unflatten(array, leaves.shapes, leaf_steps, order, flags)
    return deliver_host(nest, xp, arrays, outer) if arrays else None


def _read_masks(masks: list[Any], outer: Dims, shapes: Any) -> tuple[Any, ...] | None:
    arrays = []
    for mask, shape in zip(masks, shapes, strict=True):
        seen = None if mask is None else read_leaves(([mask],), None, READ)
        if mask is not None and not (seen and shape and seen[1] == outer + shape):
            return None
        arrays.append(seen and seen[0][0][0])
    return tuple(arrays)


def _compile(nest: FrozenNest, options: Options, is_encoding: bool) -> _Program | tuple[()]:
    if not (host_plan := host.plan_of(nest)):
        return ()
    plan = cached(nest, make_plan, *options)
    shapes = plan.shapes or nest._shapes
    leaves = list(zip(nest._records, plan.codings, shapes, strict=True))
    program = tuple(_step(*leaf, is_encoding) for leaf in leaves)
    if not all(program):
        return ()
    masks = tuple(_mask_shape(coding, shape) for _, coding, shape in leaves)
    return _Program(
        host_plan._replace(shapes=shapes), program, plan.order, NUMPY[plan.dtype], masks
    )


def _step(record: Record, coding: Coding, shape: Any, is_encoding: bool) -> Any:
    if coding.is_complex or coding.shift:
        return None
    if coding.scale:
        action = steps.NORMALIZE if is_encoding else steps.DENORMALIZE
        return steps.scale_step(action, record, shape, coding.scale)
    if coding.groups and not is_encoding:
        counts = np.tile(coding.groups.counts.unpack(), math.prod(shape[:-1]))
        return _choice_step(steps.GROUPS, record, np.zeros_like(counts), counts)
    if coding.unequal:
        values, segments = coding.unequal.values.unpack(), coding.unequal.segments
        least = values[segments.starts.unpack()]
        return _choice_step(steps.ONE_HOT, record, least, segments.counts.unpack())
    if coding.columns:
        if coding.columns.limits and not is_encoding:
            return None
        values = coding.columns.values.unpack()
        return _choice_step(steps.ONE_HOT, record, values[:1], np.array(values.shape))
    return steps.cast_step(record.dtype)


def _choice_step(action: int, record: Record, least: Any, counts: Any) -> steps.Step | None:
    if not len(least) or int(least.max()) >= 2**62:  # the table is of int64
        return None
    table = np.stack([least.astype(np.int64), counts.astype(np.int64)])
    return steps.Step(action, record.numpy_dtype, table.dtype, 1, table.tobytes())


def _mask_shape(coding: Coding, shape: tuple[Any, ...]) -> tuple[int, ...] | None:
    if coding.columns:
        return shape + coding.columns.values.shape
    if coding.unequal and coding.unequal.values.shape != (coding.unequal.span,):
        return coding.unequal.values.shape
    return shape if coding.groups else None
