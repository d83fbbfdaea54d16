"""Compare a value with its spec, wherever its leaves are: on the host, a device or in a trace."""

from typing import Any, NamedTuple

import numpy as np

from specnest._arrays import lazy
from specnest._arrays.casting import dtype_fault
from specnest._backends import (
    NUMPY_BACKEND,
    Backend,
    backend_named,
    backend_of_array,
    backend_of_array_or_scalar,
)
from specnest._backends.base import Dims
from specnest._base.bounds import Array
from specnest._base.errors import Path, Violation, each_at
from specnest._base.tracing import compiling
from specnest._ops import fast_paths
from specnest._ops.arguments import parse_outer_dims
from specnest._plan import ragged
from specnest._plan.leaf import CheckContext, LeafKind
from specnest._plan.plan import Plan
from specnest._plan.shapes import agree, backend_of_leaves, check_shapes, outlines
from specnest._plan.storable import as_storable
from specnest._plan.values import line_up


class Options(NamedTuple):
    shapes_only: bool
    lenient_dtypes: bool
    allow_extra_keys: bool
    finite: bool


class _Leaf(NamedTuple):
    xp: Backend
    path: Path
    kind: LeafKind
    array: Any


def parse_required_dims(outer_dims: Any) -> Dims:
    """With `None` for each dim that is free."""
    if not isinstance(outer_dims, list | tuple):
        return parse_outer_dims(backend_of_array_or_scalar(outer_dims) or NUMPY_BACKEND, outer_dims)
    given = [0 if dim is None else dim for dim in outer_dims]
    dims = parse_outer_dims(backend_of_leaves(given), given)
    return tuple([None if a is None else b for a, b in zip(outer_dims, dims, strict=True)])


class Inspection:
    """Making one checks all that is cheap to look at. Its two methods check the rest."""

    def __init__(
        self,
        plan: Plan,
        value: Any,
        required: Dims | None,
        options: Options,
        sizes: dict[str, int] | None = None,
    ) -> None:
        """`sizes` are those of the named dims around a value that is inside another."""
        self._plan, self._options, self._sizes = plan, options, dict(sizes or {})
        self._given, faults = line_up(
            plan.tree, plan.paths, plan.kinds, value, options.allow_extra_keys, required
        )
        self._leaves = outlines(self._given)
        self._outer, misshapen = check_shapes(plan, self._leaves, required, self._sizes)
        if not compiling():
            misshapen = ragged.by_row(plan, self._given, misshapen)
        self._faults = faults + misshapen
        # On a device or in a trace, with elements still to be checked.
        self._elsewhere: list[_Leaf] = []
        if options.shapes_only and not plan.holds_nests:
            return
        self._misshapen = {fault.path for fault in misshapen if fault.kind == "shape"}
        xp = backend_of_leaves(self._leaves)
        self._storable = plan if options.shapes_only else as_storable(xp, plan, None)
        each_at(plan.paths, self._check_leaf, range(len(self._leaves)))

    @property
    def _checking(self) -> CheckContext:
        # Not kept, since a cycle would hold on to the user's arrays.
        return CheckContext(self._options.finite, self._inspect_inner)

    def _inspect_inner(
        self, value: Any, plan: Plan, required: Dims
    ) -> tuple[Dims | None, list[Violation]]:
        if None not in required and fast_paths.conforms(
            plan, value, required, self._options.finite
        ):
            return required, []
        inner = Inspection(plan, value, required, self._options, self._sizes)
        outer, misshapen = check_shapes(plan, inner._leaves)
        is_known = outer is not None and agree(outer, required) and not misshapen
        return outer if is_known else None, inner.all_faults()

    def _check_leaf(self, position: int) -> None:
        leaf = self._leaves[position]
        if (xp := backend_of_array_or_scalar(leaf)) is None:
            return
        nest = self._plan if xp is NUMPY_BACKEND else self._storable
        path, kind = nest.paths[position], nest.kinds[position]
        if self._options.shapes_only and not kind.holds_nests:
            return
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

        def check(values: Array) -> list[Violation]:
            if fast_paths.leaf_conforms(nest, position, values, self._options.finite):
                return []
            return kind.faults(self._checking, path, values)

        if (source := lazy.as_lazy(self._given[position])) is not None:
            self._faults += lazy.find_faults(path, source, kind.shape, kind.whole_dims, check)
        else:  # as an object, a string keeps a NUL at its end
            is_text = isinstance(array, str | bytes)
            self._faults += check(np.array(array, object) if is_text else xp.to_host(array))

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
            faults += leaf.kind.faults(self._checking, leaf.path, leaf.xp.to_host(leaf.array))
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
                parts = leaf.kind.verdicts(self._checking, xp, leaf.array)
                verdicts += [xp.move(part, device) for part in parts]
            return xp.all(xp.stack(verdicts))

        return xp.verdict(self._outer, self._plan, self._leaves, elements_conform)

    def _failing(self, leaves: list[_Leaf]) -> list[_Leaf]:
        """The leaves with a faulty element. It waits for each device once."""
        by_device: dict[Any, list[tuple[_Leaf, Any]]] = {}
        for leaf in leaves:
            xp = leaf.xp
            if parts := leaf.kind.verdicts(self._checking, xp, leaf.array):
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
