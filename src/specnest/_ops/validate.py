"""Whether a value fits its spec, and exactly where it does not."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from specnest._arrays import lazy
from specnest._arrays.casting import dtype_fault
from specnest._arrays.lazy.faults import faults_by_span
from specnest._backends import (
    NUMPY_BACKEND,
    Backend,
    backend_named,
    backend_of_array,
    backend_of_array_or_scalar,
)
from specnest._backends.base import Dims
from specnest._base.bounds import Array, as_runs
from specnest._base.dims import is_static
from specnest._base.dtypes import FINITE_LIMITS, FORMATS, name_of
from specnest._base.errors import Path, SpecError, Violation, each_at
from specnest._base.tracing import compiling, current_loops
from specnest._ops.arguments import parse_outer_dims
from specnest._plan import ragged
from specnest._plan.entry import takes_data
from specnest._plan.frozen import plan_of
from specnest._plan.leaf import CheckContext, LeafKind
from specnest._plan.plan import Plan, cached, present_in
from specnest._plan.shapes import agree, backend_of_leaves, check_shapes, outlines
from specnest._plan.storable import as_storable
from specnest._plan.walker import AS_GIVEN, EXTRA_KEYS, line_up, walk
from specnest._specs.numeric import Numeric
from specnest._specs.text import Text


class Options(NamedTuple):
    shapes_only: bool = False
    lenient_dtypes: bool = False
    allow_extra_keys: bool = False
    finite: bool = False


_DEFAULTS = Options()


@takes_data("value")
def validate(
    value: object,
    spec: object,
    *,
    outer_dims: Any = None,
    shapes_only: bool = False,
    lenient_dtypes: bool = False,
    allow_extra_keys: bool = False,
    finite: bool = False,
) -> None:
    """Check structure, dtypes, shapes, agreement of outer and named dims, bounds and NaN.

    While a framework traces there are no values, so only structure, dtypes and the known part of
    each shape are checked. `conforms` checks the rest inside the graph.

    Args:
        value: A nest of arrays of any framework. A Python scalar fits any dtype of its kind.
        spec: A nest of specs.
        outer_dims: The outer shape that the value must have, with `None` for a dim of any size.
            `()` means unbatched. Left out, any outer shape will do.
        shapes_only: Check neither dtypes nor elements.
        lenient_dtypes: Accept another dtype of the same kind or a lower one (bool, integer,
            float, complex), if the values are within the bounds.
        allow_extra_keys: Accept mappings that have keys beyond the spec's.
        finite: Make an infinity a fault, of kind `"infinite"`, even where the bounds allow it.

    Raises:
        SpecError: Its `violations` hold every fault.

    Example:
        >>> sn.validate({"x": np.float32([[0, 2.5]])}, {"x": sn.Spec((2,), "float32", 0, 1)})
        Traceback (most recent call last):
        specnest.SpecError: x[0, 1]: 2.5 is above the maximum 1.0 (1 of 2 values out of bounds)
    """
    options = _DEFAULTS
    if shapes_only or lenient_dtypes or allow_extra_keys or finite:
        options = _read_options(shapes_only, lenient_dtypes, allow_extra_keys, finite)
    required = None if outer_dims is None else parse_required_dims(outer_dims)
    doubts = _inspect(value, plan_of(spec), required, options)[1]
    if doubts and (faults := doubts.all_faults()):
        raise SpecError(faults)


@takes_data("value")
def conforms(
    value: object,
    spec: object,
    *,
    outer_dims: Any = None,
    shapes_only: bool = False,
    lenient_dtypes: bool = False,
    allow_extra_keys: bool = False,
    finite: bool = False,
) -> Any:
    """The verdict of `validate` as a bool. For traced arrays it is a traced bool.

    Example:
        >>> sn.conforms(np.int8([100]), sn.Spec((1,), "int8", -90, 9))
        False
    """
    options = _DEFAULTS
    if shapes_only or lenient_dtypes or allow_extra_keys or finite:
        options = _read_options(shapes_only, lenient_dtypes, allow_extra_keys, finite)
    required = None if outer_dims is None else parse_required_dims(outer_dims)
    doubts = _inspect(value, plan_of(spec), required, options)[1]
    return doubts.verdict() if doubts else True


def _read_options(
    shapes_only: bool, lenient_dtypes: bool, allow_extra_keys: bool, finite: bool
) -> Options:
    if shapes_only and (finite or lenient_dtypes):
        idle = "finite" if finite else "lenient_dtypes"
        raise ValueError(
            f"shapes_only looks at no dtype or element, so {idle} would have no effect"
        )
    return Options(bool(shapes_only), bool(lenient_dtypes), bool(allow_extra_keys), bool(finite))


def parse_required_dims(outer_dims: Any) -> Dims:
    """With `None` for each dim that is free."""
    if type(outer_dims) is tuple and all(
        [dim is None or (type(dim) is int and dim >= 0) for dim in outer_dims]
    ):
        return outer_dims
    if not isinstance(outer_dims, list | tuple):
        return parse_outer_dims(backend_of_array_or_scalar(outer_dims) or NUMPY_BACKEND, outer_dims)
    given = [0 if dim is None else dim for dim in outer_dims]
    dims = parse_outer_dims(backend_of_leaves(given), given)
    return tuple([None if a is None else b for a, b in zip(outer_dims, dims, strict=True)])


def _inspect(
    value: object,
    plan: Plan,
    required: Dims | None,
    options: Options,
    sizes: dict[str, int] | None = None,
) -> "tuple[Dims | None, _Doubts | None]":
    """The outer shape if it is known to fit, and whatever is not known to pass.

    `sizes` are those of the named dims around a value that is inside another.
    """
    if plan.optional:
        plan = present_in(plan, value)
    batch = None if sizes else walk(plan, value, AS_GIVEN | EXTRA_KEYS * options.allow_extra_keys)
    if batch and (required is None or agree(required, batch.outer)):
        if options.shapes_only:
            return batch.outer, None
        if not (
            suspects := batch.loops.suspects(batch.leaves, cached(plan, _checks, options.finite))
        ):
            return batch.outer, None
        return batch.outer, _Doubts(plan, batch.leaves, batch.outer, [], suspects, options, {})

    given, faults = line_up(plan, value, options.allow_extra_keys, required)
    sizes = dict(sizes or {})
    outer, misshapen = check_shapes(plan, outlines(given), required, sizes)
    if not compiling():
        misshapen = ragged.by_row(plan, given, misshapen)
    suspects = [
        i for i, kind in enumerate(plan.kinds) if kind.holds_nests or not options.shapes_only
    ]
    doubts = _Doubts(plan, given, outer, faults + misshapen, suspects, options, sizes)
    if required is not None and None in required and not misshapen and not compiling():
        outer = check_shapes(plan, outlines(given))[0]  # with the sizes that were left free
    return None if misshapen or not given else outer, doubts


def _checks(plan: Plan, finite: bool) -> tuple[tuple[Any, ...] | None, ...]:
    """Each leaf's limits as loops/within.h reads them, or `None` if it cannot."""
    made = {kind: _check(kind, finite) for kind in set(plan.kinds)}
    return tuple(made[kind] for kind in plan.kinds)


def _check(kind: LeafKind, finite: bool) -> tuple[Any, ...] | None:
    if isinstance(kind, Text):
        return (
            kind.min_length,
            sys.maxsize if kind.max_length is None else kind.max_length,
            kind.alphabet,
        )
    if not isinstance(kind, Numeric):
        return None
    if kind.is_open and kind.dtype not in FORMATS:
        return kind.numpy_dtype, 1, None
    table = np.stack(np.broadcast_arrays(*kind.bounds))
    # Along a dim of unknown size the bounds are constant, so a known shape is not always there.
    if not is_static(kind.shape[len(kind.shape) + 1 - table.ndim :]):
        return None
    if finite and kind.dtype in FORMATS:
        table = np.clip(table, *FINITE_LIMITS[kind.dtype]).astype(table.dtype)
    repeat, runs = as_runs(table, kind.shape)
    return kind.numpy_dtype, repeat, runs.tobytes()


def element_faults(
    plan: Plan, position: int, values: Array, context: CheckContext
) -> list[Violation]:
    """Of one leaf's array on the host, or of a piece of it."""
    if not current_loops().suspects([values], (cached(plan, _checks, context.finite)[position],)):
        return []
    return plan.kinds[position].faults(context, plan.paths[position], values)


def lazy_faults(
    plan: Plan, position: int, array: lazy.LazyArray, options: Options, starts: Sequence[int] = (0,)
) -> list[tuple[int | None, Violation]]:
    """The faults of the dtype and elements of a leaf that is read in pieces.

    `starts` has the first row of each span, such as an episode. A fault of rows names its span.
    """
    kind, path = plan.kinds[position], plan.paths[position]
    context = CheckContext(options.finite, lambda *_: (None, []))  # it holds no nests
    if not options.shapes_only:
        if fault := dtype_fault(path, name_of(array.dtype), kind.dtype, options.lenient_dtypes):
            return [(None, fault)]
    elif not array.may_be_ragged:
        return []

    def check(piece: Array) -> list[Violation]:
        return [] if options.shapes_only else element_faults(plan, position, piece, context)

    return [*faults_by_span(path, array, kind.shape, kind.whole_dims, check, starts)]


class _Leaf(NamedTuple):
    xp: Backend
    path: Path
    kind: LeafKind
    array: Any


class _Doubts:
    """The faults of a value so far. Making one checks the suspect leaves that are on the host."""

    def __init__(
        self,
        plan: Plan,
        given: list[Any],
        outer: Dims | None,
        faults: list[Violation],
        suspects: Sequence[int],
        options: Options,
        sizes: dict[str, int],
    ) -> None:
        self._plan, self._given, self._outer, self._faults = plan, given, outer, faults
        self._options, self._sizes, self._leaves = options, sizes, outlines(given)
        self._misshapen = {fault.path for fault in faults if fault.kind == "shape"}
        # On a device or in a trace, with elements still to be checked.
        self._elsewhere: list[_Leaf] = []
        xp = backend_of_leaves(self._leaves)
        self._storable = plan if options.shapes_only else as_storable(xp, plan, None)
        each_at([plan.paths[position] for position in suspects], self._check_leaf, suspects)

    @property
    def _context(self) -> CheckContext:
        # Not kept, since a cycle would hold on to the user's arrays.
        return CheckContext(self._options.finite, self._inspect_inner)

    def _inspect_inner(
        self, value: Any, plan: Plan, required: Dims
    ) -> tuple[Dims | None, list[Violation]]:
        outer, doubts = _inspect(value, plan, required, self._options, self._sizes)
        return outer, doubts.all_faults() if doubts else []

    def _check_leaf(self, position: int) -> None:
        leaf = self._leaves[position]
        if (xp := backend_of_array_or_scalar(leaf)) is None:
            return
        plan = self._plan if xp is NUMPY_BACKEND else self._storable
        path, kind = plan.paths[position], plan.kinds[position]
        stored = xp.stored_values(leaf)
        if fault := self._type_fault(_Leaf(xp, path, kind, leaf), stored is not None):
            self._faults.append(fault)
            return
        if path in self._misshapen:
            return
        array = leaf if stored is None else stored
        if compiling() and backend_of_array(leaf) is None and kind.has_fixed_size:
            xp = backend_named("torch")  # a Python number, which the graph may take as an input
            array = xp.scalar(leaf, NUMPY_BACKEND.dtype(leaf), None)
        if compiling() or not xp.on_host(array):
            self._elsewhere.append(_Leaf(xp, path, kind, array))
            return
        if (source := lazy.as_lazy(self._given[position])) is not None:
            self._faults += [
                fault for _, fault in lazy_faults(plan, position, source, self._options)
            ]
        else:  # as an object, a string keeps a NUL at its end
            values = (
                np.array(array, object) if isinstance(array, str | bytes) else xp.to_host(array)
            )
            self._faults += element_faults(plan, position, values, self._context)

    def _type_fault(self, leaf: _Leaf, is_sparse: bool) -> Violation | None:
        if is_sparse != leaf.kind.is_sparse:
            got, wanted = ("sparse", "dense") if is_sparse else ("dense", "sparse")
            detail = f"expected a {wanted} array, got a {got} one"
            return Violation(leaf.path, "type", detail, got, wanted)
        is_lenient = self._options.lenient_dtypes or backend_of_array(leaf.array) is None
        return dtype_fault(leaf.path, leaf.xp.dtype(leaf.array), leaf.kind.dtype, is_lenient)

    def all_faults(self) -> list[Violation]:
        """Those of structure first, then each leaf's. The elements of traced arrays are unseen."""
        faults = list(self._faults)
        for leaf in self._failing([it for it in self._elsewhere if not it.xp.is_traced(it.array)]):
            faults += leaf.kind.faults(self._context, leaf.path, leaf.xp.to_host(leaf.array))
        if len(faults) < 2:
            return faults
        order = {path: position for position, path in enumerate(self._plan.paths)}
        return sorted(faults, key=lambda fault: _position_of(fault, order))

    def verdict(self) -> Any:
        """A bool, which is traced if any leaf is."""
        xp = backend_of_leaves(self._leaves)
        traced = [x for x in self._leaves if backend_of_array(x) is xp and xp.is_traced(x)]
        if not traced:
            return not self._faults and not self._failing(self._elsewhere)
        device = xp.device_of(traced[0])
        if self._faults:
            return xp.scalar(False, "bool", device)

        def elements_conform() -> Any:
            verdicts = [xp.scalar(True, "bool", device)]
            for leaf in self._elsewhere:
                parts = leaf.kind.verdicts(self._context, xp, leaf.array)
                verdicts += [xp.move(part, device) for part in parts]
            return xp.all(xp.stack(verdicts))

        return xp.verdict(self._outer, self._plan, self._leaves, elements_conform)

    def _failing(self, leaves: list[_Leaf]) -> list[_Leaf]:
        """The leaves with a faulty element. It waits for each device once."""
        by_device: dict[Any, list[tuple[_Leaf, Any]]] = {}
        for leaf in leaves:
            xp = leaf.xp
            if parts := leaf.kind.verdicts(self._context, xp, leaf.array):
                place = xp.name, xp.device_of(leaf.array)
                by_device.setdefault(place, []).append((leaf, xp.all(xp.stack(parts))))
        failing = []
        for group in by_device.values():
            xp = group[0][0].xp
            passed = xp.to_host(xp.stack([verdict for _, verdict in group]))
            failing += [leaf for (leaf, _), passes in zip(group, passed, strict=True) if not passes]
        return failing


def _position_of(fault: Violation, order: dict[Path, int]) -> int:
    if fault.kind in ("missing", "extra", "structure", "container") and fault.path in order:
        return -1
    # The path of a fault inside a leaf's value goes on beyond that of the leaf.
    prefixes = (fault.path[:length] for length in range(len(fault.path) + 1))
    return next((order[prefix] for prefix in prefixes if prefix in order), -1)
