"""The commands that read data sets: `check`, `infer` and `stats`."""

import contextlib
import json
import os
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from specnest._base.atomic import write_atomically
from specnest._base.errors import format_path
from specnest._io.json.writer import write_json
from specnest.cli import cluster, figures, page, terminal
from specnest.cli.results import Result, require_free, written
from specnest.cli.specs import is_spec_source, read_spec, require_spec_suffix, write_spec
from specnest.datasets._checking import Options, check_each
from specnest.datasets._inferring import Guessing, infer_spec
from specnest.datasets._protocol import DataSet
from specnest.datasets._report import (
    MAX_LISTED,
    Fault,
    Report,
    fault_lines,
    report_of,
    stop_at,
    unchecked_lines,
)
from specnest.datasets._running import Reading, open_all
from specnest.datasets._summarizing import summarize_all


@contextlib.contextmanager
def _reading(
    args: Namespace, paths: list[str]
) -> Iterator[tuple[list[tuple[str, DataSet]], Reading]]:
    reading = Reading(None, args.episodes, dict(getattr(args, "rename", ())), None)
    opened = open_all(paths, reading)
    with (
        cluster.executor(args.jobs, args.scheduler) as executor,
        terminal.progress("reading") as show,
    ):
        yield opened, reading._replace(executor=executor, progress=show)


def check(args: Namespace) -> Result:
    paths = args.data or [args.spec]
    if not args.data and is_spec_source(args.spec):
        raise ValueError(f"{args.spec} is a spec; name the data to check after it")
    spec = read_spec(args.spec) if args.data else None
    switches = args.shapes_only, args.lenient_dtypes, args.allow_extra_keys, args.finite
    with _reading(args, paths) as (opened, reading):
        reports = check_each(
            opened, spec, Options(args.outer_dims, *switches, args.max_listed), reading
        )
    files, lines, errors = [], [], []
    for (path, data_set), report in zip(opened, reports, strict=True):
        files.append({"file": path, "ok": report.ok} | _report_fields(report))
        hint = "; --json lists all" * (len(report.violations) == report.count())
        lines += fault_lines(report, f"{path}: ", hint) or [f"{path}: ok"]
        lines += unchecked_lines(report, f"{path}: ")
        if data_set.conventions.names_are_paths:  # scripts rely on status 2 for a damaged .npz file
            errors += _damage(path, report)
    ok = all(report.ok for report in reports)
    text = "\n".join(lines) if len(errors) < len(paths) else ""
    return Result(not ok, {"ok": ok, "files": files}, text, "\n".join(errors[:1]))


def _damage(path: str, report: Report) -> list[str]:
    """Why the file cannot be read, if so, even where no fault is listed."""
    if all(kind != "unreadable" for _, kind in report.totals):
        return []
    listed = (str(fault) for fault in report.violations if fault.kind == "unreadable")
    return [next(listed, f"{path}: cannot be read")]


def _report_fields(report: Report) -> dict[str, Any]:
    violations = [
        fault._asdict() | {"path": format_path(fault.path), "source": fault.source._asdict()}
        for fault in report.violations
    ]
    totals = [
        {"path": format_path(path), "kind": kind} | total._asdict()
        for (path, kind), total in report.totals.items()
    ]
    unchecked = [
        {"path": format_path(path), "reason": why} for path, why in report.unchecked.items()
    ]
    optional = {"totals": totals, "unchecked": unchecked}
    return {"violations": violations} | {name: items for name, items in optional.items() if items}


def infer(args: Namespace) -> Result:
    if args.output is not None:
        require_spec_suffix(args.output)
    require_free(args.output, args.force)
    with _reading(args, args.data) as (opened, reading):
        spec = infer_spec(
            opened, Guessing(args.outer_rank, args.bounds, args.flat_keys), reading, stop_at
        )
    if args.output is None:
        text = write_json(spec).decode()
        return Result(False, json.loads(text), text.rstrip())
    write_spec(spec, args.output, overwrite=args.force)
    return written(args.output)


def stats(args: Namespace) -> Result:
    if args.output is not None and not args.output.lower().endswith((".html", ".htm", ".json")):
        raise ValueError(f"{args.output}: the name must end in .html or .json")
    if args.observed_spec is not None:
        require_spec_suffix(args.observed_spec)
        if args.output and os.path.realpath(args.output) == os.path.realpath(args.observed_spec):
            raise ValueError(f"{args.output}: --output and --observed-spec need different files")
    require_free(args.output, args.force)
    require_free(args.observed_spec, args.force)
    has_spec = len(args.data) > 1 and is_spec_source(args.data[0])
    spec, paths = (read_spec(args.data[0]), args.data[1:]) if has_spec else (None, args.data)
    faults: list[Fault] = []
    with _reading(args, paths) as (opened, reading):
        nest, summary, read = summarize_all(
            opened, spec, args.outer_rank, args.quantiles, reading, faults.append
        )
    report = report_of(faults, MAX_LISTED)
    report.episodes, report.unchecked = read.episodes, read.unchecked
    leaves = figures.leaves_of(nest, summary, opened[0][1], report, reading.rename, args.quantiles)
    notes = [f"left out: {line}" for line in fault_lines(report)] + unchecked_lines(report)
    fields = {"episodes": report.episodes, "leaves": figures.as_json(leaves)} | _report_fields(
        report
    )
    lines = [figures.as_text(leaves), *notes]
    if args.observed_spec is not None:
        write_spec(summary.to_spec(margin=args.margin), args.observed_spec, overwrite=args.force)
        lines.append(written(args.observed_spec).text)
    if args.output is not None:
        is_json = args.output.lower().endswith(".json")
        content = terminal.to_json(fields) if is_json else page.as_html(paths, leaves, notes)
        write_atomically(args.output, content.encode(errors="replace"), overwrite=args.force)
        lines.append(written(args.output).text)
    return Result(not report.ok, fields, "\n".join(lines))
