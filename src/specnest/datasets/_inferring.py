"""Work out the spec of data sets."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from specnest._arrays.lazy import Hole, LazyArray
from specnest._base.dtypes import ORDERED, name_of, parse_dtype
from specnest._base.errors import Path
from specnest._ops.infer import infer
from specnest._plan.plan import build
from specnest._specs.spec import Spec
from specnest.datasets._names import nest_of, paths_spelt_by
from specnest.datasets._protocol import (
    Conventions,
    DataSet,
    Encoded,
    Episode,
    Refused,
    Unreadable,
    recording,
)
from specnest.datasets._report import Fault, Source
from specnest.datasets._running import Reading, run

Specs = dict[Path, Spec]


class Guessing(NamedTuple):
    outer_rank: int | None  # left out, it is the format's
    bounds: bool
    flat_keys: bool
    # Then the spec has every leaf that any episode has, and reading for the summary finds the
    # faults. Where neither of the above says, each leaf's first dim is taken for its rows.
    for_summary: bool = False


class _Unfit(Exception):
    """Its arguments are the fields of a violation."""


def infer_spec(
    opened: Sequence[tuple[str, DataSet]],
    guessing: Guessing,
    reading: Reading,
    on_fault: Callable[[Fault], None],
) -> Any:
    """An episode with a fault is left out, unless `on_fault` raises."""
    jobs = []
    for _, data_set in opened:
        for fault in data_set.faults:
            on_fault(fault)
        jobs += [(_Guesser(data_set.conventions, guessing), part) for part in data_set.parts]
    specs: Specs | None = None
    with contextlib.closing(run(jobs, reading)) as results:
        for item in itertools.chain.from_iterable(results):
            if isinstance(item, Fault):
                on_fault(item)
                continue
            source, found = item
            if guessing.for_summary:
                specs = _united(specs or {}, found)
                continue
            try:
                specs = found if specs is None else _merged(specs, found)
            except _Unfit as unfit:
                on_fault(Fault.at(source, *unfit.args))
    if specs is None:
        raise ValueError(f"{opened[0][0]}: there is no data to infer a spec from")
    declared = opened[0][1].declared
    if declared is not None and set(declared.paths) == specs.keys():
        return build(declared, [specs[path] for path in declared.paths])
    return nest_of(specs)


@dataclasses.dataclass(frozen=True)
class _Guesser:
    conventions: Conventions
    guessing: Guessing

    def __call__(self, episodes: Iterator[Episode | Fault]) -> list[tuple[Source, Specs] | Fault]:
        found: list[tuple[Source, Specs] | Fault] = []
        for item in episodes:
            found += self._guess(item) if isinstance(item, Episode) else [item]
        return found

    def _guess(self, episode: Episode) -> Sequence[tuple[Source, Specs] | Fault]:
        rank, specs = self.guessing.outer_rank, {}
        is_assumed = rank is None and not self.conventions.outer_rank and self.guessing.for_summary
        rank = self.conventions.outer_rank or int(is_assumed) if rank is None else rank
        paths, outer, faults = list(episode.leaves), None, list[Fault]()
        try:
            if self.conventions.names_are_paths and not self.guessing.flat_keys:
                paths = paths_spelt_by([name for (name,) in paths])
        except ValueError as error:
            return [Fault.at(episode.source, (), "unreadable", str(error))]
        for path, leaf in zip(paths, episode.leaves.values(), strict=True):
            if isinstance(leaf, Refused):
                return [Fault.at(episode.source, path, "unreadable", leaf.reason)]
            if isinstance(leaf, Encoded):
                if leaf.shape is not None:
                    specs[path] = Spec((None,) * (not rank) + leaf.shape, "uint8")
                continue
            with recording(faults, episode.source, path, Unreadable):
                try:
                    if not is_assumed and not self.conventions.one_row_more:
                        outer = _outer_shape(leaf, rank, outer)
                    specs[path] = _spec_of(leaf, rank, self.guessing)
                except _Unfit as unfit:
                    faults.append(Fault.at(episode.source, path, *unfit.args))
            if faults and not (self.guessing.for_summary and faults[-1].kind == "dtype"):
                return faults[-1:]
        return [*faults, (episode.source, specs)]


def _outer_shape(array: LazyArray, rank: int, earlier: tuple[int, ...] | None) -> tuple[int, ...]:
    if len(outer := array.shape[:rank]) < rank:
        raise _Unfit("shape", f"shape {array.shape} has fewer dims than outer_rank={rank}")
    if earlier not in (None, outer):
        raise _Unfit("outer_shape", f"outer shape {outer} differs from {earlier} before it")
    return outer


def _spec_of(array: LazyArray, outer_rank: int, guessing: Guessing) -> Spec:
    bounds = guessing.bounds
    try:
        dtype = parse_dtype(name_of(array.dtype))
    except TypeError as error:
        raise _Unfit("dtype", str(error)) from None
    shape: tuple[int | None, ...] = array.shape
    spec = Spec((None,), dtype)
    if array.may_be_ragged or array.dtype == object or (bounds and dtype in ORDERED):
        seen: Spec | None = None
        for piece in array.fitting(0, [None] * len(shape)):
            if isinstance(piece, Hole):
                if guessing.for_summary:
                    continue
                raise _Unfit(piece.kind, piece.detail, None, None, (piece.row,))
            if array.may_be_ragged:
                shape = _common(shape, (array.shape[0], *piece.values.shape[1:]))
            try:
                spec = infer([piece.values.reshape(-1)], bounds=bounds)
            except (TypeError, ValueError) as error:
                reason = str(error).removeprefix("<root>: ").removesuffix(" (item 0)")
                raise _Unfit("nan" if "NaN" in reason else "dtype", reason) from None
            spec = seen = spec if seen is None else _widened(seen, spec)
    return Spec(shape[outer_rank:], dtype, spec.minimum, spec.maximum)


def _merged(earlier: Specs, found: Specs) -> Specs:
    for path in earlier:
        if path not in found:
            raise _Unfit(path, "missing", "missing")
    for path, spec in found.items():
        if (old := earlier.get(path)) is None:
            raise _Unfit(path, "extra", "the earlier data does not have it")
        if len(spec.shape) != len(old.shape):
            detail = f"shape {spec.shape} differs in rank from the earlier {old.shape}"
            raise _Unfit(path, "shape", detail)
        if spec.dtype != old.dtype:
            detail = f"dtype {spec._kind.dtype} differs from the earlier {old._kind.dtype}"
            raise _Unfit(path, "dtype", detail)
    return {path: _widened(old, found[path]) for path, old in earlier.items()}


def _united(earlier: Specs, found: Specs) -> Specs:
    """Every leaf of either. Where they differ in rank or dtype, the earlier one holds."""
    united = dict(earlier)
    for path, spec in found.items():
        old = united.setdefault(path, spec)
        if (len(old.shape), old.dtype) == (len(spec.shape), spec.dtype):
            united[path] = _widened(old, spec)
    return united


def _widened(a: Spec, b: Spec) -> Spec:
    if a == b and a._kind.has_bounds == b._kind.has_bounds:
        return a
    lows = [spec.minimum.item() for spec in (a, b) if spec.minimum is not None]
    highs = [spec.maximum.item() for spec in (a, b) if spec.maximum is not None]
    low, high = min(lows, default=None), max(highs, default=None)
    return Spec(_common(a.shape, b.shape), a._kind.dtype, low, high)


def _common(a: Sequence[Any], b: Sequence[Any]) -> tuple[int | None, ...]:
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))
