"""Compare the shapes of a value's leaves with their specs, and with each other."""

from collections import Counter
from typing import Any, NamedTuple

from specnest._arrays.lazy import outline_of
from specnest._backends import NUMPY_BACKEND, Backend, backend_of_array_or_scalar
from specnest._backends.base import Dims
from specnest._base.dims import Shape, SizeRange, allows, format_range, tie_of
from specnest._base.errors import Path, Violation, brief, locate, no_array, within
from specnest._base.tracing import compiling
from specnest._nest.match import ABSENT
from specnest._plan.plan import Plan, cached, named_ranges


class _Claim(NamedTuple):
    """What one leaf says of the outer dims, or of one named dim."""

    dims: Dims
    path: Path
    inner: Shape  # the spec's
    shape: Dims  # the leaf's


def backend_of_leaves(leaves: list[Any]) -> Backend:
    """The framework that a value belongs to. NumPy leaves, such as strings, can be part of any."""
    for leaf in leaves:
        if (xp := backend_of_array_or_scalar(leaf)) is not None and xp is not NUMPY_BACKEND:
            return xp
    return NUMPY_BACKEND


def outlines(leaves: list[Any]) -> list[Any]:
    """The leaves, with an array of the same shape and dtype in place of each lazy one."""
    return leaves if compiling() else [outline_of(leaf) for leaf in leaves]


def check_shapes(
    plan: Plan,
    leaves: list[Any],
    required: Dims | None = None,
    sizes: dict[str, int] | None = None,
) -> tuple[Dims | None, list[Violation]]:
    """The outer shape, and every fault of shape. A dim or rank unknown while tracing is `None`.

    `sizes` holds those of the named dims that are known already, and gains the others.
    """
    faults = []
    outers: list[_Claim] = []
    named: dict[str, list[_Claim]] = {}
    for path, inner, leaf in zip(plan.paths, plan.shapes, leaves, strict=True):
        if (xp := backend_of_array_or_scalar(leaf)) is None:
            if leaf is not ABSENT:
                faults += within(path, [no_array(leaf)])
            continue
        if (shape := xp.shape(leaf)) is None:
            continue
        spare = len(shape) - len(inner)
        if spare < 0 or not agree(inner, shape[spare:]):
            faults.append(_shape_fault(path, inner, shape))
            continue
        outers.append(_Claim(shape[:spare], path, inner, shape))
        for dim, size in zip(inner, shape[spare:], strict=True):
            if not isinstance(dim, int) and size is not None and (tie := tie_of(dim)):
                named.setdefault(tie[0], []).append(_Claim((size - tie[1],), path, inner, shape))
    if named:
        for name, allowed in cached(plan, named_ranges):
            if name in named:
                faults += _named_faults(name, allowed, named[name], {} if sizes is None else sizes)
    if required is not None:
        wrong = [claim for claim in outers if not agree(required, claim.dims)]
        faults += [_outer_fault(claim, required, f"the required {required}") for claim in wrong]
        # Those that pass must still agree with each other on the dims that are free.
        outers = [claim for claim in outers if agree(required, claim.dims)]
        if not outers or all(isinstance(dim, int) for dim in required):
            return required, faults
    if not outers:
        return None if leaves else (), faults
    outer, source, dissent = _vote(outers)
    votes = Counter([claim.dims for claim in outers]) if dissent else {}
    for claim in dissent:
        advice = _either(claim, source) if votes[claim.dims] == votes[source.dims] else ""
        faults.append(_outer_fault(claim, outer, f"{outer} at {locate(source.path)}", advice))
    return outer if required is None else required, faults


def _shape_fault(path: Path, inner: Shape, shape: Dims) -> Violation:
    detail = f"expected shape {inner} after any outer dims, got {shape}"
    own = shape[len(shape) - len(inner) :]
    fixed = [dim for dim in inner if isinstance(dim, int)]
    if len(shape) >= len(inner) and all(own.count(size) >= fixed.count(size) for size in fixed):
        detail += "; its axes may be in another order"
    return Violation(path, "shape", detail, shape, inner)


def _named_faults(
    name: str, allowed: SizeRange, claims: list[_Claim], sizes: dict[str, int]
) -> list[Violation]:
    if name in sizes:
        size, where = sizes[name], "outside this leaf"
        dissent = [claim for claim in claims if not agree((size,), claim.dims)]
    else:
        (size,), source, dissent = _vote(claims)
        sizes[name], where = size, f"at {locate(source.path)}"
    faults = [_named_fault(claim, name, f"{size} {where}", size) for claim in dissent]
    if isinstance(size, int) and not allows(allowed, size):
        wanted, ends = f"must be {format_range(allowed)}", (allowed.least, allowed.greatest)
        faults += [_named_fault(it, name, wanted, ends) for it in claims if it.dims == (size,)][:1]
    return faults


def _named_fault(claim: _Claim, name: str, rival: str, expected: object) -> Violation:
    detail = f"dim {brief(name)} is {claim.dims[0]} but {rival}; {_shapes(claim)}"
    return Violation(claim.path, "named_dim", detail, claim.dims[0], expected)


def _outer_fault(claim: _Claim, outer: Dims, rival: str, advice: str = "") -> Violation:
    detail = f"outer shape {claim.dims} differs from {rival}; {_shapes(claim)}{advice}"
    return Violation(claim.path, "outer_shape", detail, claim.dims, outer)


def _shapes(claim: _Claim) -> str:
    return f"spec shape {claim.inner}, got {claim.shape}"


def _either(a: _Claim, b: _Claim) -> str:
    """With no majority, either leaf may be the wrong one."""

    def needs(claim: _Claim, other: _Claim) -> str:
        return f"{locate(claim.path)} needs shape {other.dims + claim.shape[len(claim.dims) :]}"

    return f". Either {needs(a, b)}, or {needs(b, a)}"


def agree(a: Dims, b: Dims) -> bool:
    """Whether two shapes can be equal. A dim that is no int can be of any size."""
    if len(a) != len(b):
        return False
    for x, y in zip(a, b, strict=True):
        if isinstance(x, int) and isinstance(y, int) and x != y:
            return False
    return True


def _vote(claims: list[_Claim]) -> tuple[Dims, _Claim, list[_Claim]]:
    """The dims that the claims agree on, one that has them, and those that differ.

    Where they differ the majority is right, so that one bad leaf is the one that gets named.
    """
    source = claims[0]
    if not all(agree(source.dims, claim.dims) for claim in claims):
        votes = Counter(claim.dims for claim in claims)
        for claim in claims:  # Dynamo cannot follow min() with a key
            lead = votes[claim.dims] - votes[source.dims]
            if lead > 0 or (not lead and len(claim.dims) < len(source.dims)):
                source = claim
    dims, dissent = source.dims, []
    for claim in claims:
        if not agree(dims, claim.dims):
            dissent.append(claim)
        elif any(dim is None for dim in dims):
            dims = tuple(b if a is None else a for a, b in zip(dims, claim.dims, strict=True))
    return dims, source, dissent
