"""A summary as a flat dict of NumPy arrays. This is a stored format: see docs/summaries.md."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from specnest._backends import NUMPY_BACKEND, backend_of_array
from specnest._base.bounds import Array
from specnest._base.errors import Path, brief
from specnest._nest.containers import canonical_key
from specnest._ops.summary.layout import Layout, layout_of
from specnest._ops.summary.moments import Moments, moved
from specnest._ops.summary.pairs import Pair, backend_of_figure, exact_sum, transfer
from specnest._ops.summary.sketch import Sketch
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan, each_leaf

VERSION_KEY, VERSION = "specnest_summary", 1
QUANTILES_KEY = "specnest_quantiles"
_COUNTS = Moments._fields[:4]

AllMoments = Sequence[Moments | None]
AllSketches = Sequence[Sketch | None] | None


def _key(path: Path, figure: str) -> str:
    """Not the spelling of messages, which may change, and which depends on the keys' reprs."""
    parts = []
    for tag, key in map(canonical_key, path):
        is_name = tag == "s" and key.isascii() and key.isidentifier()
        parts.append(f".{key}" if is_name else f"[{key if tag in 'si' else (tag, key)!a}]")
    return f"{''.join(parts).removeprefix('.')}:{figure}"


def on_host(moments: Moments, layout: Layout) -> Moments:
    return moved(moments, layout, NUMPY_BACKEND, None, "float64")


def sketch_on_host(sketch: Sketch) -> Sketch:
    """A sketch is made of NumPy arrays, but JAX may have been asked to move them."""
    if backend_of_figure(sketch.values).is_traced(sketch.values):
        raise TypeError("quantiles are not for compiled code: summarize without quantiles=True")
    values, weights = (transfer(x, NUMPY_BACKEND, None) for x in sketch)
    return Sketch(values, weights.astype(np.float64, copy=False))


def write(plan: Plan, all_moments: AllMoments, sketches: AllSketches) -> dict[str, Array]:
    arrays = {VERSION_KEY: np.array(VERSION, np.int64)}
    if sketches is not None:
        arrays[QUANTILES_KEY] = np.array(1, np.int64)
    for i, (path, kind) in enumerate(zip(plan.paths, plan.kinds, strict=True)):
        if (moments := all_moments[i]) is None:
            if kind.has_fixed_size:
                arrays[_key(path, "unread")] = np.array(1, np.int64)
            continue
        layout = layout_of(kind)
        moments = on_host(moments, layout)
        figures = {name: getattr(moments, name).value.astype(np.int64) for name in _COUNTS}
        figures |= {"mean": moments.mean.value, "mean_rest": moments.mean.rest}
        figures |= {"std": moments.std.value}
        figures |= {"minimum": moments.minimum, "maximum": moments.maximum}
        if sketches and (sketch := sketches[i]):
            for name, x in sketch_on_host(sketch)._asdict().items():
                figures[f"quantile_{name}"] = x.reshape(*layout.shape, x.shape[-1])
        arrays |= {_key(path, name): np.array(x, order="C") for name, x in figures.items()}
    return arrays


def read(arrays: Mapping[str, Any], plan: Plan) -> tuple[AllMoments, AllSketches]:
    if not isinstance(arrays, Mapping):
        raise TypeError(f"expected the dict that to_arrays gives, got {type(arrays).__name__}")
    remaining = dict(arrays)
    if VERSION_KEY not in remaining:
        raise ValueError(f"these arrays are no summary: they have no {VERSION_KEY!r}")
    if (version := _as_numpy(remaining.pop(VERSION_KEY)).tolist()) not in (VERSION, [VERSION]):
        raise ValueError(
            f"this summary is of version {brief(version)}: upgrade specnest to read it"
        )
    has_quantiles = remaining.pop(QUANTILES_KEY, None) is not None

    def of_leaf(kind: LeafKind, path: Path) -> tuple[Moments | None, Sketch | None]:
        if not kind.has_fixed_size or remaining.pop(_key(path, "unread"), None) is not None:
            return None, None
        moments = _read_moments(remaining, path, layout := layout_of(kind))
        return moments, _read_sketch(remaining, path, layout) if has_quantiles else None

    found = each_leaf(plan, of_leaf, plan.paths)
    if remaining:
        raise ValueError(f"the array {brief(next(iter(remaining)))} belongs to no leaf of the spec")
    return [pair[0] for pair in found], [pair[1] for pair in found] if has_quantiles else None


def _as_numpy(x: Any) -> Array:
    return (backend_of_array(x) or NUMPY_BACKEND).to_host(x)


def _pop(remaining: dict[str, Any], key: str, dtype: str, shape: tuple[int, ...] | None) -> Array:
    """A copy of one array, which a checkpoint may have stored in a narrower dtype."""
    if key not in remaining:
        raise ValueError(f"the array {brief(key)} is missing")
    x = _as_numpy(remaining.pop(key))
    if shape is not None and x.shape != shape:
        raise ValueError(f"the array {brief(key)} has shape {x.shape}, expected {shape}")
    if not np.can_cast(x.dtype, dtype) or (x.dtype.kind == "f") != (dtype == "float64"):
        raise ValueError(f"the array {brief(key)} has dtype {x.dtype}, expected {dtype}")
    if not np.isfinite(x).all():
        raise ValueError(f"the array {brief(key)} holds a NaN or an infinity")
    if key.rpartition(":")[2] in (*_COUNTS, "std", "quantile_weights") and (x < 0).any():
        raise ValueError(f"the array {brief(key)} holds a negative number")
    return np.array(x, x.dtype if key.endswith(":quantile_values") else dtype)


def _read_moments(remaining: dict[str, Any], path: Path, layout: Layout) -> Moments:
    def pop(figure: str, dtype: str) -> Array:
        return _pop(remaining, _key(path, figure), dtype, layout.shape)

    zeros = np.zeros(layout.shape)
    counts = [Pair(pop(name, "int64").astype(np.float64), zeros) for name in _COUNTS]
    mean = exact_sum(pop("mean", "float64"), pop("mean_rest", "float64"))
    extremes = [pop(name, layout.extreme_dtype("float64")) for name in ("minimum", "maximum")]
    return Moments._make([*counts, mean, Pair(pop("std", "float64"), zeros), *extremes])


def _read_sketch(remaining: dict[str, Any], path: Path, layout: Layout) -> Sketch:
    key = _key(path, "quantile_values")
    values = _pop(remaining, key, "float64", None)
    if not values.ndim or values.shape[:-1] != layout.shape:
        wanted = f"{layout.shape} and one more dim"
        raise ValueError(f"the array {brief(key)} has shape {values.shape}, expected {wanted}")
    weights = _pop(remaining, _key(path, "quantile_weights"), "float64", values.shape)
    shape = (int(np.prod(layout.shape)), values.shape[-1])
    return Sketch(values.reshape(shape), weights.reshape(shape))
