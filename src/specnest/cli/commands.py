"""The commands that read specs and data. `making.py` and `stats.py` have the others."""

import json
from argparse import Namespace

import specnest as sn
from specnest._base.errors import format_path
from specnest._io.json.writer import leaf_fields, write_json
from specnest.cli import sources
from specnest.cli.terminal import Result, report_fields, require_free, written
from specnest.datasets._checking import Options, check_each
from specnest.datasets._inferring import Guessing, infer_spec
from specnest.datasets._report import report_lines, stop_at


def show(args: Namespace) -> Result:
    (plan,) = sources.read_or_infer_specs(args, args.spec)
    table = sn.describe(plan)
    leaves = [
        {"path": format_path(path), **leaf_fields(spec), "bytes": spec._kind.nbytes}
        for path, spec in zip(plan.paths, plan.specs, strict=True)
    ]
    return Result(0, {"leaves": leaves, "bytes": table.nbytes}, table)


def diff(args: Namespace) -> Result:
    changes = sn.diff(*sources.read_or_infer_specs(args, args.old, args.new))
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
    return Result(int(not passed), {**verdicts, "changes": listed}, changes)


def convert(args: Namespace) -> Result:
    sources.require_spec_suffix(args.output)
    require_free(args.force, args.output)
    sources.write_spec(sources.read_spec(args.spec), args.output, overwrite=args.force)
    return written(args.output)


def check(args: Namespace) -> Result:
    spec, paths = sources.spec_and_data(args.data)
    options = Options(**{name: getattr(args, name) for name in Options._fields})
    with sources.reading(args, paths) as (opened, reading):
        for name, data_set in opened:
            if spec is None and data_set.parts and not data_set.declared:
                raise ValueError(
                    f"{name} declares no spec, so name one before the data. `specnest infer` "
                    "makes one, and another data set's is in its info.json or metadata.json"
                )
        reports = check_each(opened, spec, options, reading)
    files, lines = [], []
    for (path, _), report in zip(opened, reports, strict=True):
        files.append({"file": path, "ok": report.ok} | report_fields(report))
        hint = "; --json lists all" * (len(report.violations) == report.count())
        lines += report_lines(report, f"{path}: ", hint)
    ok = all(report.ok for report in reports)
    return Result(int(not ok), {"ok": ok, "files": files}, "\n".join(lines))


def infer(args: Namespace) -> Result:
    if args.output is not None:
        sources.require_spec_suffix(args.output)
    require_free(args.force, args.output)
    guessing = Guessing(args.outer_rank, args.bounds, args.flat_keys)
    with sources.reading(args, args.data) as (opened, reading):
        spec, left_out = infer_spec(opened, guessing, reading, stop_at)
    sources.note_left_out(left_out)
    if args.output is None:
        text = write_json(spec).decode()
        return Result(0, json.loads(text), text.rstrip())
    sources.write_spec(spec, args.output, overwrite=args.force)
    return written(args.output)
