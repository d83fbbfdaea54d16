"""A summary as a flat dict of NumPy arrays. This is a stored format: see docs/summaries.md."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from specnest._backends import NUMPY_BACKEND, backend_of_array
from specnest._base.bounds import Array
from specnest._base.dtypes import FORMATS, is_masked
from specnest._base.errors import Path, brief, misfit, no_array, raise_for
from specnest._nest.containers import canonical_key
from specnest._ops.summary import sketch
from specnest._ops.summary.contents import Contents, Gaps, StoredLeaf, from_stored_leaves
from specnest._ops.summary.moments import (
    COUNTS,
    DIGIT,
    MEAN,
    MEAN_REST,
    STD,
    STD_REST,
    Layout,
    Moments,
    count_as,
    exact_sum,
    extreme_dtype,
    extremes_of,
    layouts_of,
    of_nothing,
    on_host,
    shaped,
    stacked_shape,
)
from specnest._ops.summary.sketch import Sketch
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, cached, each_leaf

VERSION_KEY, VERSIONS = "specnest_summary", (1, 2)
QUANTILES_KEY = "specnest_quantiles"
STACK_KEY = "specnest_stack"


def stored_path(path: Path) -> str:
    """Not the spelling of messages, which may change, and which depends on the keys' reprs."""
    parts = []
    for tag, key in map(canonical_key, path):
        is_name = tag == "s" and key.isascii() and key.isidentifier()
        parts.append(f".{key}" if is_name else f"[{key if tag in 'si' else (tag, key)!a}]")
    return "".join(parts).removeprefix(".")


def json_array(value: object) -> Array:
    """JSON as an array of bytes, since few checkpoints can hold an array of strings."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8).copy()


# One leaf's figures by name, as arrays of the figures' shape on the host


def named_figures(layout: Layout, moments: Moments) -> dict[str, Array]:
    moments = on_host(moments, layout)
    rows = {name: count_as(NUMPY_BACKEND, moments, "int64", i) for i, name in enumerate(COUNTS)}
    rows["mean"] = moments.floats[..., MEAN, :]
    rows["mean_rest"] = moments.floats[..., MEAN_REST, :]
    rows["std"] = moments.floats[..., STD, :] + moments.floats[..., STD_REST, :]
    rows["minimum"], rows["maximum"] = extremes_of(moments)
    return {name: np.array(shaped(NUMPY_BACKEND, row, layout)) for name, row in rows.items()}


def moments_from(layout: Layout, figures: Mapping[str, Array], stack: tuple[int, ...]) -> Moments:
    """The inverse of `named_figures`. A figure that is left out is 0."""
    empty = of_nothing(NUMPY_BACKEND, layout, None, "float64")
    moments = Moments._make(x if x is None else np.zeros(stack + x.shape, x.dtype) for x in empty)
    if not layout.elements:
        return moments
    rows = {name: x.reshape(*stack, layout.elements) for name, x in figures.items()}
    for low, name in enumerate(COUNTS):
        high = len(COUNTS) + low
        moments.counts[..., high, :], moments.counts[..., low, :] = divmod(rows.get(name, 0), DIGIT)
    mean = exact_sum(rows.get("mean", 0), rows.get("mean_rest", 0))
    moments.floats[..., MEAN, :], moments.floats[..., MEAN_REST, :] = mean
    moments.floats[..., STD, :] = rows.get("std", 0)
    least, greatest = extremes_of(moments)
    least[...], greatest[...] = rows.get("minimum", 0), rows.get("maximum", 0)
    return moments


# Writing


def write(contents: Contents) -> dict[str, Array]:
    plan = contents.plan
    arrays: dict[str, Array] = {}
    newer: dict[str, Array] = {}  # what version 1 lacks
    if contents.sketches is not None:
        arrays[QUANTILES_KEY] = np.array(1, np.int64)
    for i, layout in enumerate(cached(plan, layouts_of)):
        if layout is None:
            continue
        prefix, kind = stored_path(plan.paths[i]), plan.kinds[i]
        notes = {"element_names": kind.element_names, "units": kind.units}
        notes |= contents.gaps[i]._asdict() if contents.gaps else {}
        newer |= {f"{prefix}:{name}": json_array(note) for name, note in notes.items() if note}
        if (moments := contents.moments[i]) is None:
            arrays[f"{prefix}:unread"] = np.array(1, np.int64)
            continue
        if stack := stacked_shape(moments):
            newer[STACK_KEY] = np.array(stack, np.int64)
        arrays |= {f"{prefix}:{name}": x for name, x in named_figures(layout, moments).items()}
        if contents.sketches and (sample := contents.sketches[i]):
            for name, x in sketch.on_host(sample)._asdict().items():
                x = x[..., : layout.elements, :].reshape(*stack, *layout.shape, x.shape[-1])
                arrays[f"{prefix}:quantile_{name}"] = np.array(x, order="C")
    return {VERSION_KEY: np.array(2 if newer else 1, np.int64), **arrays, **newer}


# Reading


def read(arrays: Mapping[str, Any], plan: Plan) -> Contents:
    if not isinstance(arrays, Mapping):
        raise TypeError(f"expected the dict that to_arrays gives, got {type(arrays).__name__}")
    remaining = {key: _as_numpy(x) for key, x in arrays.items()}
    if VERSION_KEY not in remaining:
        raise ValueError(f"these arrays are no summary: they have no {VERSION_KEY!r}")
    version = remaining.pop(VERSION_KEY)
    if version.size != 1 or version.item() not in VERSIONS:
        number = brief(version.tolist())
        raise ValueError(f"this summary is of version {number}: upgrade specnest to read it")
    has_quantiles = remaining.pop(QUANTILES_KEY, None) is not None
    stack: tuple[int, ...] = ()
    if STACK_KEY in remaining:
        stack = tuple(_pop(remaining, STACK_KEY, "int64", None).ravel().tolist())

    def of_leaf(kind: LeafKind, path: Path, layout: Layout | None) -> StoredLeaf:
        if layout is None:
            return None, None, Gaps()
        prefix = stored_path(path)
        moments = sample = None
        gaps = Gaps(*(_pop_json(remaining, f"{prefix}:{name}") or () for name in Gaps._fields))
        if remaining.pop(f"{prefix}:unread", None) is None:
            moments = _read_moments(remaining, prefix, layout, stack)
            sample = _read_sketch(remaining, prefix, layout, stack) if has_quantiles else None
        names, units = (_pop_json(remaining, f"{prefix}:{x}") for x in ("element_names", "units"))
        if (names or units) and kind.contradicts(stored := kind.with_names(names, units)):
            changes = "; ".join(kind.name_changes(stored))
            raise misfit("names", f"the spec contradicts the summary: {changes}")
        return moments, sample, gaps

    found = each_leaf(plan, of_leaf, plan.paths, cached(plan, layouts_of))
    if remaining:
        detail = f"the array {brief(next(iter(remaining)))} belongs to no leaf of the spec"
        raise misfit("extra", detail)
    return from_stored_leaves(plan, found, has_quantiles)


def _as_numpy(x: Any) -> Array:
    if is_masked(x):
        raise_for([no_array(x)])
    return (backend_of_array(x) or NUMPY_BACKEND).to_host(x)


def _pop(remaining: dict[str, Array], key: str, dtype: str, shape: tuple[int, ...] | None) -> Array:
    """One array, which a checkpoint may have stored in a narrower dtype."""
    name = f"the array {brief(key)}"
    if key not in remaining:
        raise misfit("missing", f"{name} is missing")
    x = remaining.pop(key)
    if shape is not None and x.shape != shape:
        detail = f"{name} has shape {x.shape}, expected {shape}"
        raise misfit("shape", detail, x.shape, shape)
    if not np.can_cast(x.dtype, dtype) or (x.dtype.kind == "f") != (dtype in FORMATS):
        detail = f"{name} has dtype {x.dtype}, expected {dtype}"
        raise misfit("dtype", detail, x.dtype.name, dtype)
    if not np.isfinite(x).all():
        raise ValueError(f"{name} holds a NaN or an infinity")
    if key.rpartition(":")[2] in (*COUNTS, "std", "quantile_weights") and (x < 0).any():
        raise ValueError(f"{name} holds a negative number")
    return x if key.endswith(":quantile_values") else x.astype(dtype, copy=False)


def _pop_json(remaining: dict[str, Array], key: str) -> Any:
    if key not in remaining:
        return None
    try:
        value = json.loads(_pop(remaining, key, "uint8", None).tobytes())
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        raise ValueError(f"the array {brief(key)} is damaged: it is no JSON") from None
    return tuple(value) if isinstance(value, list) else value


def _read_moments(
    remaining: dict[str, Array], prefix: str, layout: Layout, stack: tuple[int, ...]
) -> Moments:
    dtypes = dict.fromkeys(COUNTS, "int64") | dict.fromkeys(("mean", "mean_rest", "std"), "float64")
    dtypes |= dict.fromkeys(("minimum", "maximum"), extreme_dtype(layout, "float64"))
    figures = {
        name: _pop(remaining, f"{prefix}:{name}", dtype, stack + layout.shape)
        for name, dtype in dtypes.items()
    }
    return moments_from(layout, figures, stack)


def _read_sketch(
    remaining: dict[str, Array], prefix: str, layout: Layout, stack: tuple[int, ...]
) -> Sketch:
    key = f"{prefix}:quantile_values"
    width = remaining[key].shape[-1] if key in remaining and remaining[key].ndim else 1
    values = _pop(remaining, key, "float64", (*stack, *layout.shape, width))
    weights = _pop(remaining, f"{prefix}:quantile_weights", "float64", values.shape)
    if not values.size:
        return Sketch._make(np.tile(x, (*stack, 1, 1)) for x in sketch.of_nothing(layout.elements))
    return Sketch._make(x.reshape(*stack, -1, width).copy() for x in (values, weights))
