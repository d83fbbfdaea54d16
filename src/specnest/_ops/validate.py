"""Whether a value fits its spec, and exactly where it does not."""

from typing import Any, NamedTuple

from specnest._arrays import elements
from specnest._arrays.casting import reads_as
from specnest._backends import (
    NUMPY_BACKEND,
    Backend,
    backend_named,
    backend_of_array,
    backend_of_array_or_scalar,
)
from specnest._backends.base import Dims
from specnest._core.compiled import array_types, shortcuts
from specnest._core.errors import Path, SpecError, Violation
from specnest._core.frozen import FrozenNest, cached, freeze
from specnest._core.match import match
from specnest._core.spec import BaseSpec, SparseSpec
from specnest._core.tracing import compiling
from specnest._ops.support.arguments import parse_outer_dims
from specnest._ops.support.entry import takes_data
from specnest._ops.support.measure import agree, backend_of_leaves, measure


@takes_data("value")
def validate(
    value: Any,
    spec: Any,
    *,
    outer_dims: Any = None,
    shapes_only: bool = False,
    lenient_dtypes: bool = False,
    allow_extra_keys: bool = False,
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

    Raises:
        SpecError: Its `violations` hold every fault.

    Example:
        >>> sn.validate({"x": np.float32([[0, 2.5]])}, {"x": sn.Spec((2,), "float32", 0, 1)})
        Traceback (most recent call last):
        specnest.SpecError: x[0, 1]: 2.5 is above the maximum 1.0 (1 of 2 values out of bounds)
    """
    nest = freeze(spec)
    if _plainly_conforms(nest, value, outer_dims):
        return
    found = _inspect(nest, value, outer_dims, shapes_only, lenient_dtypes, allow_extra_keys)
    faults = found.faults
    for leaf in _failing([leaf for leaf in found.elsewhere if not leaf.xp.is_traced(leaf.array)]):
        faults += elements.find_faults(leaf.path, leaf.xp.to_host(leaf.array), leaf.spec)
    if faults:
        order = {path: position for position, path in enumerate(nest._paths)}
        raise SpecError(sorted(faults, key=lambda f: order[f.path] if _is_of_leaf(f) else -1))


def _is_of_leaf(fault: Violation) -> bool:
    return fault.kind not in ("missing", "extra", "structure", "container")


@takes_data("value")
def conforms(
    value: Any,
    spec: Any,
    *,
    outer_dims: Any = None,
    shapes_only: bool = False,
    lenient_dtypes: bool = False,
    allow_extra_keys: bool = False,
) -> Any:
    """The verdict of `validate` as a bool. For traced arrays it is a traced bool.

    Example:
        >>> sn.conforms(np.int8([100]), sn.Spec((1,), "int8", -90, 9))
        False
    """
    nest = freeze(spec)
    if _plainly_conforms(nest, value, outer_dims):
        return True
    found = _inspect(nest, value, outer_dims, shapes_only, lenient_dtypes, allow_extra_keys)
    xp = backend_of_leaves(found.leaves)
    traced = [leaf for leaf in found.leaves if backend_of_array(leaf) is xp and xp.is_traced(leaf)]
    if not traced:
        return not found.faults and not _failing(found.elsewhere)
    device = xp.device_of(traced[0])
    if found.faults:
        return xp.scalar(False, "bool", device)

    def elements_conform() -> Any:
        verdicts = [xp.scalar(True, "bool", device)]
        for leaf in found.elsewhere:
            verdicts += [xp.move(v, device) for v in elements.is_within(xp, leaf.array, leaf.spec)]
        return xp.all(xp.stack(verdicts))

    return xp.verdict(found.outer, nest, found.leaves, elements_conform)


def _plainly_conforms(nest: FrozenNest, value: Any, outer_dims: Any) -> bool:
    """The common case, decided by compiled code alone."""
    if not shortcuts or compiling():
        return False
    leaves = shortcuts.gather(nest._tree, value, array_types)
    outer = None if leaves is None else shortcuts.outer_shape(leaves, nest._shapes)
    if outer is None:
        return False
    if outer_dims is not None and not agree(_required(outer_dims), outer):
        return False
    return not shortcuts.suspects(leaves, cached(nest, _compiled_checks))


def _compiled_checks(nest: FrozenNest) -> tuple[Any, ...]:
    made = {spec: elements.compiled_check(spec) for spec in set(nest._specs)}
    return tuple(made[spec] for spec in nest._specs)


def _required(outer_dims: Any) -> Dims:
    """With `None` for each dim that is free."""
    if not isinstance(outer_dims, list | tuple):
        return parse_outer_dims(backend_of_array_or_scalar(outer_dims) or NUMPY_BACKEND, outer_dims)
    given = [0 if dim is None else dim for dim in outer_dims]
    dims = parse_outer_dims(backend_of_leaves(given), given)
    return tuple([None if a is None else b for a, b in zip(outer_dims, dims, strict=True)])


class _Leaf(NamedTuple):
    xp: Backend
    path: Path
    spec: BaseSpec
    array: Any


class _Findings(NamedTuple):
    leaves: list[Any]
    outer: Dims | None
    faults: list[Violation]
    elsewhere: list[_Leaf]  # on a device or in a trace, with elements still to be checked


def _inspect(
    nest: FrozenNest, value: Any, outer_dims: Any, shapes_only: bool, lenient: bool, extra: bool
) -> _Findings:
    leaves, faults = match(nest._tree, value, extra)
    outer, misshapen = measure(nest, leaves, None if outer_dims is None else _required(outer_dims))
    found = _Findings(leaves, outer, faults + misshapen, [])
    if shapes_only:
        return found
    unreadable = {fault.path for fault in misshapen if fault.kind == "shape"}
    held = backend_of_leaves(leaves).as_storable(nest, None)
    for position, (path, leaf) in enumerate(zip(nest._paths, leaves, strict=True)):
        if (xp := backend_of_array_or_scalar(leaf)) is None:
            continue
        source = nest if xp is NUMPY_BACKEND else held
        spec, stored = source._specs[position], xp.stored_values(leaf)
        if fault := _type_fault(xp, path, spec, leaf, stored is not None, lenient):
            found.faults.append(fault)
        elif path not in unreadable:
            array = leaf if stored is None else stored
            if compiling() and backend_of_array(leaf) is None and spec._dtype != "string":
                xp = backend_named("torch")  # a Python number, which the graph may take as an input
                array = xp.scalar(leaf, NUMPY_BACKEND.dtype(leaf), None)
            if xp.on_host(array) and not compiling():
                found.faults.extend(_check_on_host(source, position, xp.to_host(array)))
            elif spec._dtype != "string":
                found.elsewhere.append(_Leaf(xp, path, spec, array))
    return found


def _type_fault(
    xp: Backend, path: Path, spec: BaseSpec, leaf: Any, is_sparse: bool, lenient: bool
) -> Violation | None:
    if is_sparse != isinstance(spec, SparseSpec):
        got, wanted = ("sparse", "dense") if is_sparse else ("dense", "sparse")
        return Violation(path, "type", f"expected a {wanted} array, got a {got} one", got, wanted)
    dtype = xp.dtype(leaf)
    if dtype == spec._dtype or (
        (lenient or not backend_of_array(leaf)) and reads_as(dtype, spec._dtype)
    ):
        return None
    return Violation(
        path, "dtype", f"expected dtype {spec._dtype}, got {dtype}", dtype, spec._dtype
    )


def _check_on_host(nest: FrozenNest, position: int, array: Any) -> list[Violation]:
    if shortcuts and not shortcuts.suspects([array], (cached(nest, _compiled_checks)[position],)):
        return []
    return elements.find_faults(nest._paths[position], array, nest._specs[position])


def _failing(leaves: list[_Leaf]) -> list[_Leaf]:
    """The leaves with a faulty element. It waits for each device once."""
    by_device: dict[Any, list[_Leaf]] = {}
    for leaf in leaves:
        by_device.setdefault((leaf.xp.name, leaf.xp.device_of(leaf.array)), []).append(leaf)
    failing = []
    for group in by_device.values():
        xp = group[0].xp
        verdicts = [xp.all(xp.stack(elements.is_within(xp, x.array, x.spec))) for x in group]
        passed = xp.to_host(xp.stack(verdicts))
        failing += [leaf for leaf, passes in zip(group, passed, strict=True) if not passes]
    return failing
