"""Compare a value with its spec, wherever its leaves are: on the host, a device or in a trace."""

from typing import Any, NamedTuple

from specnest._arrays.casting import reads_as
from specnest._backends import (
    NUMPY_BACKEND,
    Backend,
    backend_named,
    backend_of_array,
    backend_of_array_or_scalar,
)
from specnest._backends.base import Dims
from specnest._core.errors import Path, Violation, at_leaf
from specnest._core.frozen import FrozenNest
from specnest._core.match import match
from specnest._core.record import Checking, Record
from specnest._core.tracing import compiling
from specnest._ops.support import fast_paths
from specnest._ops.support.arguments import parse_outer_dims
from specnest._ops.support.measure import backend_of_leaves, measure


class Options(NamedTuple):
    shapes_only: bool
    lenient_dtypes: bool
    allow_extra_keys: bool
    finite: bool


class _Leaf(NamedTuple):
    xp: Backend
    path: Path
    record: Record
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
        self, nest: FrozenNest, value: Any, required: Dims | None, options: Options
    ) -> None:
        self._nest, self._options = nest, options
        self._checking = Checking(options.finite, self._faults_of_inner)
        self._leaves, faults = match(nest._tree, value, options.allow_extra_keys)
        self._outer, misshapen = measure(nest, self._leaves, required)
        self._faults = faults + misshapen
        # On a device or in a trace, with elements still to be checked.
        self._elsewhere: list[_Leaf] = []
        if options.shapes_only:
            return
        unreadable = {fault.path for fault in misshapen if fault.kind == "shape"}
        storable = backend_of_leaves(self._leaves).as_storable(nest, None)
        for position, leaf in enumerate(self._leaves):
            if (xp := backend_of_array_or_scalar(leaf)) is None:
                continue
            source, path = nest if xp is NUMPY_BACKEND else storable, nest._paths[position]
            try:
                self._check_leaf(xp, source, position, path not in unreadable)
            except TypeError as error:  # an array whose values cannot be read
                raise at_leaf(path, error) from None

    def _faults_of_inner(self, value: Any, nest: FrozenNest, outer: Dims) -> list[Violation]:
        if fast_paths.conforms(nest, value, outer, self._options.finite):
            return []
        return Inspection(nest, value, outer, self._options).all_faults()

    def _check_leaf(self, xp: Backend, nest: FrozenNest, position: int, has_shape: bool) -> None:
        path, record, leaf = nest._paths[position], nest._records[position], self._leaves[position]
        stored = xp.stored_values(leaf)
        if fault := self._type_fault(_Leaf(xp, path, record, leaf), stored is not None):
            self._faults.append(fault)
            return
        if not has_shape:
            return
        array = leaf if stored is None else stored
        if compiling() and backend_of_array(leaf) is None and record.has_fixed_size:
            xp = backend_named("torch")  # a Python number, which the graph may take as an input
            array = xp.scalar(leaf, NUMPY_BACKEND.dtype(leaf), None)
        if compiling() or not xp.on_host(array):
            self._elsewhere.append(_Leaf(xp, path, record, array))
            return
        array = xp.to_host(array)
        if not fast_paths.leaf_conforms(nest, position, array, self._options.finite):
            self._faults += record.faults(self._checking, path, array)

    def _type_fault(self, leaf: _Leaf, is_sparse: bool) -> Violation | None:
        if is_sparse != leaf.record.is_sparse:
            got, wanted = ("sparse", "dense") if is_sparse else ("dense", "sparse")
            detail = f"expected a {wanted} array, got a {got} one"
            return Violation(leaf.path, "type", detail, got, wanted)
        got, wanted = leaf.xp.dtype(leaf.array), leaf.record.dtype
        is_lenient = self._options.lenient_dtypes or not backend_of_array(leaf.array)
        if got == wanted or (is_lenient and reads_as(got, wanted)):
            return None
        return Violation(leaf.path, "dtype", f"expected dtype {wanted}, got {got}", got, wanted)

    def all_faults(self) -> list[Violation]:
        """Those of structure first, then each leaf's. The elements of traced arrays are unseen."""
        faults = list(self._faults)
        for leaf in self._failing([it for it in self._elsewhere if not it.xp.is_traced(it.array)]):
            faults += leaf.record.faults(self._checking, leaf.path, leaf.xp.to_host(leaf.array))
        if len(faults) < 2:
            return faults
        order = {path: position for position, path in enumerate(self._nest._paths)}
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
                parts = leaf.record.verdicts(self._checking, xp, leaf.array)
                verdicts += [xp.move(part, device) for part in parts]
            return xp.all(xp.stack(verdicts))

        return xp.verdict(self._outer, self._nest, self._leaves, elements_conform)

    def _failing(self, leaves: list[_Leaf]) -> list[_Leaf]:
        """The leaves with a faulty element. It waits for each device once."""
        by_device: dict[Any, list[tuple[_Leaf, Any]]] = {}
        for leaf in leaves:
            xp = leaf.xp
            if parts := leaf.record.verdicts(self._checking, xp, leaf.array):
                place = xp.name, xp.device_of(leaf.array)
                by_device.setdefault(place, []).append((leaf, xp.all(xp.stack(parts))))
        failing = []
        for group in by_device.values():
            xp = group[0][0].xp
            passed = xp.to_host(xp.stack([verdict for _, verdict in group]))
            failing += [leaf for (leaf, _), passes in zip(group, passed, strict=True) if not passes]
        return failing


def _position_of(fault: Violation, order: dict[Path, int]) -> int:
    return -1 if fault.kind in ("missing", "extra", "structure", "container") else order[fault.path]
