"""What each command does."""

import contextlib
import errno
import json
import os
import re
from argparse import Namespace
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

import specnest as sn
from specnest._core.errors import spell_path
from specnest._core.frozen import FrozenNest, build
from specnest._core.match import ABSENT, near_keys
from specnest._io.json.writer import leaf_fields, write_json
from specnest.cli import making, terminal
from specnest.cli.members import find_members, member_name, nest_of, path_of
from specnest.cli.npz import read_npz, write_npz
from specnest.cli.specs import read_spec, require_spec_suffix, write_spec

_SHOWN_FAULTS = 20


class Result(NamedTuple):
    failed: bool
    report: Any  # for --json
    text: Any  # for people


def show(args: Namespace) -> Result:
    nest = read_spec(args.spec)
    table = sn.describe(nest)
    leaves = [
        {"path": spell_path(path), **leaf_fields(spec), "bytes": spec._record.nbytes}
        for path, spec in zip(nest._paths, nest._specs, strict=True)
    ]
    return Result(False, {"leaves": leaves, "bytes": table.nbytes}, table)


def sample(args: Namespace) -> Result:
    if args.start and not args.outer_dims:
        raise ValueError("--start counts rows of the first outer dim, so it needs --outer-dims")
    seed = int.from_bytes(os.urandom(4), "big") if args.seed is None else args.seed
    _, report, text = _make(args, making.sampler(seed, args.start))
    return Result(False, {"seed": seed} | report, f"{text}\nseed: {seed}")


def zeros(args: Namespace) -> Result:
    return _make(args, making.make_zeros)


def _make(args: Namespace, make: making.Maker) -> Result:
    if args.output is not None and not args.output.lower().endswith(".npz"):
        raise ValueError(f"{args.output}: the name must end in .npz; for JSON, use --json")
    _require_free(args)
    nest, outer = read_spec(args.spec), args.outer_dims or ()
    if args.output is None:
        members, _ = making.plan_members(nest, make, outer, dict(args.size), whole=True)
        values = {name: whole for name, _, (whole,) in members}
        lines = [
            f"{name}: {np.array2string(array, separator=', ', prefix=f'{name}: ')}"
            for name, array in values.items()
        ]
        return Result(False, {"values": values}, "\n".join(lines))
    members, total = making.plan_members(nest, make, outer, dict(args.size))
    with terminal.progress("writing", total) as advance:
        write_npz(args.output, members, advance, overwrite=args.force)
    return _written(args.output)


def check(args: Namespace) -> Result:
    nest = making.as_dense(read_spec(args.spec))
    files, lines = [], []
    for path, arrays in _read_data(args.data):
        faults = _faults(arrays, nest, args)
        arrays.clear()
        violations = [_violation_fields(fault) for fault in faults]
        files.append({"file": path, "ok": not faults, "violations": violations})
        lines += [f"{path}: {fault}" for fault in faults[:_SHOWN_FAULTS]] or [f"{path}: ok"]
        if len(faults) > _SHOWN_FAULTS:
            lines.append(f"{path}: ... and {len(faults) - _SHOWN_FAULTS:,} more; --json lists all")
    ok = all(file["ok"] for file in files)
    return Result(not ok, {"ok": ok, "files": files}, "\n".join(lines))


def _faults(arrays: dict[str, Any], nest: FrozenNest, args: Namespace) -> list[sn.Violation]:
    names = find_members(nest._paths, arrays)
    extra = sorted(arrays.keys() - set(names))
    faults: list[sn.Violation] = []
    for path, name in zip(nest._paths, names, strict=True):
        if name is None:
            near = near_keys(member_name(path), extra) if len(faults) < _SHOWN_FAULTS else []
            hint = f"; the file has {near[0]!r} instead" if near else ""
            faults.append(sn.Violation(path, "missing", f"missing{hint}"))
    if not args.allow_extra_keys:
        faults += [sn.Violation(path_of(name), "extra", "not in the spec") for name in extra]
    try:
        sn.validate(
            build(nest, [ABSENT if name is None else arrays[name] for name in names]),
            nest,
            outer_dims=args.outer_dims,
            shapes_only=args.shapes_only,
            lenient_dtypes=args.lenient_dtypes,
        )
    except sn.SpecError as error:
        faults += error.violations
    return faults


def _violation_fields(fault: sn.Violation) -> dict[str, Any]:
    return fault._asdict() | {"path": spell_path(fault.path)}


def diff(args: Namespace) -> Result:
    changes = sn.diff(read_spec(args.old), read_spec(args.new))
    verdicts = {
        "same": not changes,
        "old_fits_new": changes.old_fits_new,
        "new_fits_old": changes.new_fits_old,
    }
    listed = [
        change._asdict()
        | {"path": spell_path(change.path)}
        | {"old": change.old and leaf_fields(change.old)}
        | {"new": change.new and leaf_fields(change.new)}
        for change in changes
    ]
    passed = verdicts[args.require.replace("-", "_")]
    return Result(not passed, verdicts | {"changes": listed}, changes)


def infer(args: Namespace) -> Result:
    if args.output is not None:
        require_spec_suffix(args.output)
    _require_free(args)
    at_fault = ""

    def nests() -> Generator[Any, None, None]:
        nonlocal at_fault
        for path, arrays in _read_data(args.data):
            at_fault = f"{path}: "
            yield nest_of(arrays)
            at_fault = ""  # the reader names the file itself

    with contextlib.closing(nests()) as values:
        try:
            spec = sn.infer(values, outer_rank=args.outer_rank, bounds=args.bounds)
        except (TypeError, ValueError) as error:
            message = re.sub(r"(?m) (\(item [\d,]+\)|in \.violations)$", "", str(error))
            raise ValueError(at_fault + message) from None
    if args.output is None:
        text = write_json(spec).decode()
        return Result(False, json.loads(text), text.rstrip())
    write_spec(spec, args.output, overwrite=args.force)
    return _written(args.output)


def convert(args: Namespace) -> Result:
    require_spec_suffix(args.output)
    _require_free(args)
    write_spec(read_spec(args.spec), args.output, overwrite=args.force)
    return _written(args.output)


def _read_data(paths: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    with terminal.progress("reading", sum(map(os.path.getsize, paths))) as advance:
        for path in paths:
            yield path, read_npz(path, advance)


def _require_free(args: Namespace) -> None:
    """Refuse before the work, and not only after it."""
    if args.output is not None and not args.force and os.path.lexists(args.output):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), args.output)


def _written(path: str) -> Result:
    size = os.path.getsize(path)
    return Result(False, {"file": path, "bytes": size}, f"wrote {path} ({size:,} bytes)")
