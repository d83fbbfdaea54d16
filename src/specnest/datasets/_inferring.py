"""Work out the spec of data sets."""

import contextlib
import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays.lazy import Hole, LazyArray
from specnest._base.bounds import Array
from specnest._base.dtypes import FINITE_LIMITS, FLOATS, INTEGERS, name_of, parse_dtype
from specnest._base.errors import Path, SpecError, Violation, locate, misfit
from specnest._plan.base_spec import BaseSpec
from specnest._plan.frozen import plan_of
from specnest._plan.plan import Plan, build
from specnest._specs.spec import Spec
from specnest.datasets._aligning import is_excluded, line_up
from specnest.datasets._matching import UNDECLARED
from specnest.datasets._names import nest_of, paths_spelt_by
from specnest.datasets._protocol import (
    Conventions,
    DataSet,
    Encoded,
    Episode,
    Refused,
    Stored,
    Unreadable,
    recording,
)
from specnest.datasets._report import Fault, Source
from specnest.datasets._running import Reading, run

_WAY_PAST = "; `exclude` leaves a leaf out"


class Guessing(NamedTuple):
    outer_rank: int | None = None  # left out, it is the format's, or else 1
    bounds: bool = False
    flat_keys: bool = False
    # Then the spec has every leaf that any episode has, and the arrays of an episode may differ
    # in their rows. Reading for the summary finds the faults.
    for_summary: bool = False


class Inferred(NamedTuple):
    spec: Any
    left_out: dict[Path, str]  # the leaves that it lacks, and why


class _Seen(NamedTuple):
    """All that one leaf has been so far."""

    shape: tuple[int | None, ...]  # with the outer dims
    dtype: str
    low: float | None = None
    high: float | None = None
    is_decoded: bool = True


class _Found(NamedTuple):
    """The leaves of one episode."""

    source: Source
    leaves: dict[Path, _Seen]
    left_out: dict[Path, str]
    rank: int  # of its rows
    has_side_array: bool


def infer_spec(
    opened: Sequence[tuple[str, DataSet]],
    guessing: Guessing,
    reading: Reading,
    on_fault: Callable[[Fault], None],
) -> Inferred:
    """An episode with a fault is left out, unless `on_fault` raises."""
    if guessing.flat_keys and not any(x.conventions.names_are_paths for _, x in opened):
        raise ValueError(f"flat_keys has no effect on {opened[0][0]}: it is for .npz files")
    declared = _declared(opened)
    jobs = []
    for _, data_set in opened:
        for fault in data_set.faults:
            on_fault(fault)
        task = _Guesser(data_set.conventions, usual_rank(data_set), guessing)
        jobs += [(task, part) for part in data_set.parts]
    total: _Found | None = None
    with contextlib.closing(run(jobs, reading)) as results:
        for item in itertools.chain.from_iterable(results):
            if isinstance(item, Fault):
                on_fault(item)
            elif total and not guessing.for_summary and (unlike := _difference(total, item)):
                on_fault(unlike)
            else:
                total = _united(total, item) if total else item
    if total is None:
        raise ValueError(f"{opened[0][0]}: there is no data to infer a spec from")
    shapes = _episode_shapes(total) if total.has_side_array else _row_shapes(total)
    specs = {path: _spec(seen, shapes[path]) for path, seen in total.leaves.items()}
    return Inferred(_as_declared(specs, declared), total.left_out)


def usual_rank(data_set: DataSet) -> int:
    """How many leading dims are rows. Only a data set that declares a spec can say none are."""
    rank = data_set.conventions.outer_rank
    return rank if data_set.declared else rank or 1


def declared_spec(name: str, data_set: DataSet, outer_rank: int | None) -> Plan:
    """Without the leaves that are excluded."""
    assert data_set.declared
    if outer_rank not in (None, rank := usual_rank(data_set)):
        raise ValueError(f"{name} declares a spec, whose outer_rank is {rank}, not {outer_rank}")
    plan = data_set.declared
    leaves = zip(plan.paths, plan.specs, strict=True)
    kept = {path: spec for path, spec in leaves if not is_excluded(path, data_set)}
    return plan if len(kept) == len(plan.paths) else plan_of(nest_of(kept))


def _declared(opened: Sequence[tuple[str, DataSet]]) -> Plan | None:
    for name, data_set in opened:
        if data_set.declared:
            return line_up(declared_spec(name, data_set, None), name, opened, {}).named
    return None


@dataclasses.dataclass(frozen=True)
class _Guesser:
    conventions: Conventions
    usual_rank: int
    guessing: Guessing

    def __call__(self, episodes: Iterator[Episode | Fault]) -> list[_Found | Fault]:
        return [self._guess(item) if isinstance(item, Episode) else item for item in episodes]

    def _guess(self, episode: Episode) -> _Found | Fault:
        source, paths, guessing = episode.source, list(episode.leaves), self.guessing
        try:
            if self.conventions.names_are_paths and not guessing.flat_keys:
                paths = paths_spelt_by([name for (name,) in paths])
        except ValueError as error:
            return Fault.at(source, (), "unreadable", str(error))
        rank = self.usual_rank if guessing.outer_rank is None else guessing.outer_rank
        leaves, left_out, faults = {}, {}, list[Fault]()
        for path, leaf in zip(paths, episode.leaves.values(), strict=True):
            if isinstance(leaf, Encoded) and leaf.shape is None:
                left_out[path] = leaf.reason
                continue
            if path[:1] and path[0] in self.conventions.undeclared:
                left_out[path[:1]] = UNDECLARED
                continue
            try:
                with recording(faults, source, path, Unreadable):
                    leaves[path] = self._see(leaf)
            except SpecError as error:
                fault = Fault.at(source, *error.violations[0]._replace(path=path))
                if not (guessing.for_summary and fault.kind == "dtype"):
                    return fault._replace(detail=fault.detail + _WAY_PAST)
                left_out[path] = fault.detail
            if faults:
                return faults[0]
        side = None if self.conventions.one_row_more else _side_array(source, leaves, rank)
        if side and guessing.outer_rank is not None:
            return side
        return _Found(source, leaves, left_out, rank, bool(side) and not guessing.for_summary)

    def _see(self, leaf: Stored) -> _Seen:
        if isinstance(leaf, Refused):
            raise misfit(leaf.kind, leaf.reason)
        if isinstance(leaf, Encoded):
            frame = [dim if isinstance(dim, int) else None for dim in leaf.shape or ()]
            has_rows = leaf.rows is not None or leaf.frames is None
            return _Seen((leaf.rows,) * has_rows + tuple(frame), leaf.dtype, is_decoded=False)
        try:
            seen = _Seen(leaf.common_shape(), parse_dtype(name_of(leaf.dtype)))
        except TypeError as error:
            raise misfit("dtype", str(error)) from None
        if self.guessing.bounds and seen.dtype in (*INTEGERS, *FLOATS):
            for values in self._values(leaf):
                seen = _widened(seen, seen._replace(**_range_of(values)))
        elif leaf.dtype == object or (leaf.may_be_ragged and not self.guessing.for_summary):
            for values in self._values(leaf):  # reading finds the rows that make no array
                if values.dtype == object and not all(
                    isinstance(x, str | bytes) for x in values.flat
                ):
                    raise misfit("dtype", "an array of objects must hold strings")
        return seen

    def _values(self, array: LazyArray) -> Iterator[Array]:
        for piece in array.fitting(0, [None] * len(array.shape), [0]):
            if isinstance(piece, Hole) and not self.guessing.for_summary:
                raise SpecError([Violation((), piece.kind, piece.detail, index=(piece.row,))])
            if not isinstance(piece, Hole) and piece.values.size:
                yield piece.values


def _range_of(values: Array) -> dict[str, Any]:
    with np.errstate(invalid="ignore"):
        low, high = np.asarray(values.min()).item(), np.asarray(values.max()).item()
    if low != low or high != high:
        raise misfit("nan", "holds NaN, which no bounds allow")
    return {"low": low, "high": high}


def _side_array(source: Source, leaves: dict[Path, _Seen], rank: int) -> Fault | None:
    """An array that does not have the rows that most of the episode's have."""
    outers = {path: seen.shape[:rank] for path, seen in leaves.items()}
    outers = {path: outer for path, outer in outers.items() if None not in outer}
    counts = Counter(outer for outer in outers.values() if len(outer) == rank)
    usual = max(counts, key=lambda outer: (counts[outer], outer), default=None)
    way_past = f"; without outer_rank the spec is that of a whole episode, and {_WAY_PAST[2:]}"
    for path, outer in outers.items():
        if len(outer) < rank:
            detail = f"shape {leaves[path].shape} has fewer dims than outer_rank={rank}"
            return Fault.at(source, path, "shape", detail + way_past)
        if outer != usual:
            other = next(path for path in outers if outers[path] == usual)
            detail = f"outer shape {outer} differs from the {usual} of {locate(other)}"
            return Fault.at(source, path, "outer_shape", detail + way_past, outer, usual)
    return None


def _difference(earlier: _Found, found: _Found) -> Fault | None:
    """Why no one spec fits both, if so."""
    for path in earlier.leaves:
        if path not in found.leaves:
            return Fault.at(found.source, path, "missing", f"missing{_WAY_PAST}")
    for path, seen in found.leaves.items():
        if (old := earlier.leaves.get(path)) is None:
            detail = f"the earlier data does not have it{_WAY_PAST}"
            return Fault.at(found.source, path, "extra", detail)
        if len(seen.shape[found.rank :]) != len(old.shape[earlier.rank :]) or (
            found.rank == earlier.rank and len(seen.shape) != len(old.shape)
        ):
            detail = f"shape {seen.shape} differs in rank from the earlier {old.shape}"
            return Fault.at(found.source, path, "shape", detail)
        if seen.dtype != old.dtype:
            detail = f"dtype {seen.dtype} differs from the earlier {old.dtype}"
            return Fault.at(found.source, path, "dtype", detail)
    return None


def _united(earlier: _Found, found: _Found) -> _Found:
    """Every leaf of either. Where they differ in rank or dtype, the earlier one holds."""
    leaves = dict(earlier.leaves)
    for path, seen in found.leaves.items():
        if found.rank != earlier.rank:  # as between formats
            seen = seen._replace(shape=(None,) * earlier.rank + seen.shape[found.rank :])
        old = leaves.setdefault(path, seen)
        if (len(old.shape), old.dtype) == (len(seen.shape), seen.dtype):
            leaves[path] = _widened(old, seen)
    left_out = earlier.left_out | found.left_out
    return earlier._replace(
        leaves=leaves,
        left_out={path: why for path, why in left_out.items() if path not in leaves},
        has_side_array=earlier.has_side_array or found.has_side_array,
    )


def _widened(a: _Seen, b: _Seen) -> _Seen:
    return a._replace(
        shape=tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True)),
        low=min((low for low in (a.low, b.low) if low is not None), default=None),
        high=max((high for high in (a.high, b.high) if high is not None), default=None),
    )


def _row_shapes(total: _Found) -> dict[Path, tuple[int | None, ...]]:
    return {path: seen.shape[total.rank :] for path, seen in total.leaves.items()}


def _episode_shapes(total: _Found) -> dict[Path, tuple[int | None, ...]]:
    """With a side array no spec of one row fits, so each array keeps its first dim.

    That dim is free, unless it stayed the same while the episodes' lengths did not.
    """
    shapes = {path: seen.shape for path, seen in total.leaves.items()}
    if any(seen.is_decoded and seen.shape[:1] == (None,) for seen in total.leaves.values()):
        return shapes
    return {path: shape and (None, *shape[1:]) for path, shape in shapes.items()}


def _spec(seen: _Seen, shape: tuple[int | None, ...]) -> Spec:
    if seen.low is None or seen.high is None:
        return Spec(shape, seen.dtype)
    least, greatest = FINITE_LIMITS[seen.dtype]  # a bound may be infinite only outwards
    return Spec(shape, seen.dtype, min(seen.low, greatest), max(seen.high, least))


def _as_declared(specs: dict[Path, Spec], declared: Plan | None) -> Any:
    """With what only the metadata knows: free dims, names, units and containers."""
    if declared is None:
        return nest_of(specs)
    known: dict[Path, BaseSpec] = dict(specs)
    for path, said in zip(declared.paths, declared.specs, strict=True):
        if (spec := specs.get(path)) is None or not isinstance(said, Spec):
            continue
        if len(spec.shape) == len(said.shape):
            dims = zip(spec.shape, said.shape, strict=True)
            spec = spec.replace(shape=[x if isinstance(y, int) else y for x, y in dims])
        if spec.shape[-1:] == said.shape[-1:]:
            spec = spec.replace(element_names=said.element_names, units=said.units)
        known[path] = spec
    if set(declared.paths) == known.keys():
        return build(declared, [known[path] for path in declared.paths])
    return nest_of(known)
