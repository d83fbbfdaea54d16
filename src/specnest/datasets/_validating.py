"""Hold an episode's leaves to a spec, with what `validate` uses."""

from collections.abc import Mapping, Sequence

import numpy as np

from specnest._arrays.casting import dtype_fault
from specnest._arrays.lazy import LazyArray
from specnest._backends.base import Dims
from specnest._base.dtypes import name_of
from specnest._base.errors import Path, Violation
from specnest._nest.match import ABSENT
from specnest._ops.validate import Options, lazy_faults
from specnest._plan.leaf import LeafKind
from specnest._plan.plan import Plan
from specnest._plan.ragged import by_row_and_span
from specnest._plan.shapes import agree, check_shapes
from specnest.datasets._protocol import Encoded, Episode, Stored
from specnest.datasets._report import Fault
from specnest.datasets._rules.images import fitted_size


def shape_faults(
    plan: Plan,
    episode: Episode,
    leaves: Sequence[Stored | None],
    required: Dims | None,
    rows_more: Sequence[int] | None,
) -> list[Fault]:
    """`rows_more` is how many more rows than steps each leaf has, in a format where they differ."""
    outlines = list(map(_outline, leaves, plan.kinds))
    rows = {
        path: (outline.shape[0], more)
        for path, inner, outline, more in zip(
            plan.paths, plan.shapes, outlines, rows_more or (), strict=False
        )
        if isinstance(outline, np.ndarray) and outline.ndim > len(inner)
    }
    if not rows:
        faults = check_shapes(plan, outlines, required)[1]
    else:
        found = check_shapes(plan, outlines, (None,))[1]
        faults = [x for x in found if x.kind != "outer_shape" or len(x.value) != 1]
        faults += _row_faults(rows, episode.steps)
        if required is not None and not agree(required, steps := (episode.steps,)):
            detail = f"outer shape {steps} differs from the required {required}"
            faults.append(Violation((), "outer_shape", detail, steps, required))
    arrays = [leaf if isinstance(leaf, LazyArray) else ABSENT for leaf in leaves]
    located = by_row_and_span(plan, arrays, faults, episode.starts())
    return [Fault.at(episode.source_of(span), *fault) for span, fault in located]


def leaf_faults(
    plan: Plan,
    position: int,
    episode: Episode,
    leaf: Stored | None,
    options: Options,
    has_its_shape: bool,
) -> list[Fault]:
    """Of one leaf's dtype and values."""
    path, kind = plan.paths[position], plan.kinds[position]
    if isinstance(leaf, Encoded):
        faults = _frame_faults(path, kind, leaf, options.shapes_only)
        return [Fault.at(episode.source, *fault) for fault in faults]
    if not isinstance(leaf, LazyArray):
        return []
    if has_its_shape:
        found = lazy_faults(plan, position, leaf, options, episode.starts())
    else:
        fault = dtype_fault(path, name_of(leaf.dtype), kind.dtype, options.lenient_dtypes)
        found = [(None, fault)] if fault and not options.shapes_only else []
    return [Fault.at(episode.source_of(span), *fault) for span, fault in found]


def unfit_leaves(plan: Plan, leaves: Sequence[Stored | None]) -> list[Violation]:
    """The leaves whose values cannot be taken for the spec's at all."""
    _, misshapen = check_shapes(plan, list(map(_outline, leaves, plan.kinds)))
    faults = [fault for fault in misshapen if fault.kind == "shape"]
    for path, kind, leaf in zip(plan.paths, plan.kinds, leaves, strict=True):
        if isinstance(leaf, Encoded):
            faults += _frame_faults(path, kind, leaf, shapes_only=False)
        elif isinstance(leaf, LazyArray):
            faults += filter(None, [dtype_fault(path, name_of(leaf.dtype), kind.dtype, True)])
    return faults


def _outline(leaf: Stored | None, kind: LeafKind) -> object:
    """Lists that may differ in length are taken to fit, until each row is looked at."""
    inner = kind.shape
    if isinstance(leaf, Encoded) and leaf.shape is not None and leaf.rows is not None:
        frame = () if _takes_bytes(kind, leaf) else fitted_size(leaf.shape, inner)
        sizes = [size for size in frame or () if isinstance(size, int)]
        if tuple(sizes) == frame:
            return np.broadcast_to(False, (leaf.rows, *sizes))
    if not isinstance(leaf, LazyArray):
        return ABSENT
    if not leaf.may_be_ragged or len(leaf.shape) < len(inner):
        return leaf.outline()
    wanted = (*leaf.shape[: len(leaf.shape) - len(inner)], *inner)
    sizes = [a if isinstance(a, int) else b for a, b in zip(wanted, leaf.shape, strict=True)]
    return np.broadcast_to(np.zeros((), leaf.dtype), (leaf.shape[0], *sizes[1:]))


def _takes_bytes(kind: LeafKind, leaf: Encoded) -> bool:
    return leaf.frames is not None and kind.dtype == "string" and len(kind.shape) < 2


def _frame_faults(path: Path, kind: LeafKind, leaf: Encoded, shapes_only: bool) -> list[Violation]:
    """A decoder can move the channels, and can hand over floats."""
    if leaf.shape is None or _takes_bytes(kind, leaf):
        return []
    if fitted_size(leaf.shape, kind.shape) is None:
        detail = f"expected shape {kind.shape}, but it holds frames of {leaf.shape} ({leaf.reason})"
        return [Violation(path, "shape", detail, leaf.shape, kind.shape)]
    fault = dtype_fault(path, leaf.dtype, kind.dtype, True)
    return [fault] if fault and not shapes_only else []


def _row_faults(rows: Mapping[Path, tuple[int, int]], steps: int | None) -> list[Violation]:
    """`rows` has each leaf's rows, and how many more than the steps those should be."""
    found = [count - more for count, more in rows.values()]
    faults = []
    if steps not in found:
        said, steps = steps, max(found, key=found.count)
        if said is not None:
            detail = f"its length is {steps:,} steps, but the metadata says {said:,}"
            faults.append(Violation((), "length", detail, steps, said))
    assert steps is not None
    for path, (count, more) in rows.items():
        if count != steps + more:
            detail = (
                f"has {count:,} rows, but an episode of length {steps:,} needs {steps + more:,}"
            )
            faults.append(Violation(path, "outer_shape", detail, (count,), (steps + more,)))
    return faults
