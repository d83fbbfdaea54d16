"""Compare the shapes of a value's leaves with their specs, and with each other."""

from collections import Counter
from typing import Any

from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array_or_scalar
from specnest._backends.base import Dims
from specnest._core.errors import Path, Violation, brief, locate
from specnest._core.frozen import FrozenNest
from specnest._core.match import ABSENT


def backend_of_leaves(leaves: list[Any]) -> Backend:
    """The framework that a value belongs to. NumPy leaves, such as strings, can be part of any."""
    for leaf in leaves:
        if (xp := backend_of_array_or_scalar(leaf)) is not None and xp is not NUMPY_BACKEND:
            return xp
    return NUMPY_BACKEND


def measure(
    nest: FrozenNest, leaves: list[Any], required: Dims | None = None
) -> tuple[Dims | None, list[Violation]]:
    """The outer shape, and every fault of shape. A dim or rank unknown while tracing is `None`."""
    faults = []
    outers = []  # each with the path and shapes of its leaf
    named: dict[str, list[Any]] = {}
    for path, inner, leaf in zip(nest._paths, nest._shapes, leaves, strict=True):
        if (xp := backend_of_array_or_scalar(leaf)) is None:
            if leaf is not ABSENT:
                got = type(leaf).__name__
                faults.append(Violation(path, "type", f"expected an array, got {got}", got))
            continue
        if (shape := xp.shape(leaf)) is None:
            continue
        spare = len(shape) - len(inner)
        if spare < 0 or not agree(inner, shape[spare:]):
            detail = f"expected shape {inner} after any outer dims, got {shape}"
            faults.append(Violation(path, "shape", detail, shape, inner))
            continue
        outers.append((shape[:spare], path, inner, shape))
        for dim, size in zip(inner, shape[spare:], strict=True):
            if isinstance(dim, str) and size is not None:
                named.setdefault(dim, []).append(((size,), path, inner, shape))
    for name, uses in named.items():
        (size,), source, dissent = _vote(uses)
        for (other,), path, inner, shape in dissent:
            detail = f"dim {brief(name)} is {other} but {size} at {locate(source)}"
            faults.append(_fault(path, "named_dim", detail, other, size, inner, shape))
    if required is not None:
        outer, dissent = required, [entry for entry in outers if not agree(required, entry[0])]
    elif outers:
        outer, source, dissent = _vote(outers)
    else:
        return None if leaves else (), faults
    for other, path, inner, shape in dissent:
        rival = f"{outer} at {locate(source)}" if required is None else f"the required {outer}"
        detail = f"outer shape {other} differs from {rival}"
        faults.append(_fault(path, "outer_shape", detail, other, outer, inner, shape))
    return outer, faults


def _fault(
    path: Path, kind: str, detail: str, value: Any, expected: Any, inner: Dims, shape: Dims
) -> Violation:
    return Violation(path, kind, f"{detail}; spec shape {inner}, got {shape}", value, expected)


def agree(a: Dims, b: Dims) -> bool:
    """Whether two shapes can be equal. A dim that is no int can be of any size."""
    if len(a) != len(b):
        return False
    for x, y in zip(a, b, strict=True):
        if isinstance(x, int) and isinstance(y, int) and x != y:
            return False
    return True


def _vote(entries: list[Any]) -> tuple[Dims, Path, list[Any]]:
    """The dims that the entries agree on, a leaf that has them, and the entries that differ.

    Where they differ the majority is right, so that one bad leaf is the one that gets named.
    """
    dims, source = entries[0][:2]
    for entry in entries:
        if not agree(dims, entry[0]):
            votes = Counter(entry[0] for entry in entries)
            dims, source = min(entries, key=lambda entry: (-votes[entry[0]], len(entry[0])))[:2]
            break
    dissent = []
    for entry in entries:
        if not agree(dims, entry[0]):
            dissent.append(entry)
        elif any(dim is None for dim in dims):
            dims = tuple(b if a is None else a for a, b in zip(dims, entry[0], strict=True))
    return dims, source, dissent
