"""The commands that work on specs, or make data from one."""

import os
from argparse import Namespace

import specnest as sn
from specnest._base.errors import format_path
from specnest._io.json.writer import leaf_fields
from specnest.cli import making, terminal
from specnest.cli.npz import write_npz
from specnest.cli.results import Result, require_free, written
from specnest.cli.specs import read_or_infer_spec, read_spec, require_spec_suffix, write_spec


def show(args: Namespace) -> Result:
    nest = read_or_infer_spec(args.spec, args.episodes, args.outer_rank)
    table = sn.describe(nest)
    leaves = [
        {"path": format_path(path), **leaf_fields(spec), "bytes": spec._kind.nbytes}
        for path, spec in zip(nest.paths, nest.specs, strict=True)
    ]
    return Result(False, {"leaves": leaves, "bytes": table.nbytes}, table)


def sample(args: Namespace) -> Result:
    if args.start and not args.outer_dims:
        raise ValueError("--start counts rows of the first outer dim, so it needs --outer-dims")
    seed = int.from_bytes(os.urandom(4), "big") if args.seed is None else args.seed
    made = _make(args, seed, args.start)
    return Result(False, {"seed": seed} | made.report, f"{made.text}\nseed: {seed}")


def zeros(args: Namespace) -> Result:
    return _make(args, None, 0)


def _make(args: Namespace, seed: int | None, start: int) -> Result:
    if args.output is not None and not args.output.lower().endswith(".npz"):
        raise ValueError(f"{args.output}: the name must end in .npz; for JSON, use --json")
    require_free(args.output, args.force)
    request = making.Request(seed, args.outer_dims or (), start, dict(args.size))
    leaves = making.plan(read_spec(args.spec), request)
    if args.output is None and args.json:
        return Result(False, {"values": {leaf.name: leaf.whole() for leaf in leaves}}, "")
    if args.output is None:
        return Result(False, {}, "\n".join(map(str, leaves)))
    members, total = [leaf.as_member() for leaf in leaves], sum(leaf.nbytes for leaf in leaves)
    with terminal.progress("writing") as show:
        write_npz(args.output, members, lambda done: show(done, total), overwrite=args.force)
    return written(args.output)


def diff(args: Namespace) -> Result:
    old, new = (read_or_infer_spec(x, args.episodes, args.outer_rank) for x in (args.old, args.new))
    changes = sn.diff(old, new)
    verdicts = {
        "same": not changes,
        "old_fits_new": changes.old_fits_new,
        "new_fits_old": changes.new_fits_old,
    }
    listed = [
        change._asdict()
        | {"path": format_path(change.path)}
        | {"old": change.old and leaf_fields(change.old)}
        | {"new": change.new and leaf_fields(change.new)}
        for change in changes
    ]
    passed = verdicts[args.require.replace("-", "_")]
    return Result(not passed, verdicts | {"changes": listed}, changes)


def convert(args: Namespace) -> Result:
    require_spec_suffix(args.output)
    require_free(args.output, args.force)
    write_spec(read_spec(args.spec), args.output, overwrite=args.force)
    return written(args.output)
