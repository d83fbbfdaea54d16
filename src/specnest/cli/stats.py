"""The command `stats`."""

import json
import math
import os
import pathlib
import tempfile
from argparse import Namespace
from typing import Any

import numpy as np

from specnest._base.atomic import write_atomically
from specnest._base.bounds import Array
from specnest._base.dims import Shape
from specnest._base.errors import Path, SpecError
from specnest._io.place import Place
from specnest._ops.summary import Summary
from specnest._plan.base_spec import BaseSpec
from specnest._plan.frozen import plan_of
from specnest._plan.plan import Plan, build
from specnest._specs.spec import Spec
from specnest.cli import against, figures, page, sources, spread, terminal
from specnest.cli.figures import Leaf
from specnest.cli.terminal import Result
from specnest.datasets._checking import Options, check_each
from specnest.datasets._inferring import Guessing, infer_spec
from specnest.datasets._report import (
    MAX_LISTED,
    Fault,
    Report,
    fault_lines,
    merge,
    report_of,
    stop_at,
    unchecked_lines,
)
from specnest.datasets._summarizing import ALL, Rows, renamed_spec, rows_of, size_of, summarize_rows

# Quantiles take about 10 KB for each element, which for an image would be gigabytes.
_MOST_WITH_QUANTILES = 2**13


def stats(args: Namespace) -> Result:
    _require_usable_options(args)
    spec, paths = sources.spec_and_data(args.data)
    with sources.reading(args, paths) as (opened, reading):
        try:
            rows = rows_of(opened, spec, args.outer_rank, reading)
        except SpecError as error:
            if any(fault.kind == "names" for fault in error.violations):
                raise
            return Result(1, {}, "", str(error))  # its faults leave no data
        return _stats(args, rows, has_spec=spec is not None)


def _require_usable_options(args: Namespace) -> None:
    output = (args.output or "").lower()
    if args.output is not None and not output.endswith((".html", ".htm", ".json")):
        raise ValueError(f"{args.output}: the name must end in .html or .json")
    if args.format and not output.endswith(".json"):
        raise ValueError("--format is that of a file, so it needs --output FILE.json")
    if args.skip and not _is_page(args):
        raise ValueError("--skip is for the findings on the page, so it needs --output FILE.html")
    if args.margin is not None and args.observed_spec is None:
        raise ValueError("--margin widens the bounds of --observed-spec, so it needs that")
    if args.observed_spec is not None:
        sources.require_spec_suffix(args.observed_spec)
        if args.output and os.path.realpath(args.output) == os.path.realpath(args.observed_spec):
            raise ValueError(f"{args.output}: --output and --observed-spec need different files")
    terminal.require_free(args.force, args.output, args.observed_spec)


def _is_page(args: Namespace) -> bool:
    return (args.output or "").lower().endswith((".html", ".htm"))


def _stats(args: Namespace, rows: Rows, has_spec: bool) -> Result:
    trained = None if args.against is None else against.read_ranges(args.against, rows)
    faults: list[Fault] = []
    summary, quantiles, read = _summaries(rows, args.quantiles or bool(args.format), faults)
    rows = rows._replace(left_out={fault.source for fault in faults})
    report = report_of(faults, MAX_LISTED)
    report.unchecked = read.unchecked
    leaves = figures.leaves_of(rows.named, summary, quantiles if args.quantiles else None)
    fields = {"episodes": read.episodes, "leaves": figures.as_json(leaves)}
    fields |= terminal.report_fields(report)
    lines = [figures.as_text(leaves), *(f"left out: {line}" for line in fault_lines(report))]
    lines += unchecked_lines(report)
    if args.format and not report.ok:
        error = f"{args.output} is not written, since it would lack some of the data:"
        return Result(1, fields, "", "\n".join([error, *fault_lines(report)]))
    comparison = trained and against.compare(trained, rows, leaves)
    if comparison:
        fields["against"] = comparison.as_json()
        lines += ["", *comparison.lines()]

    # All is worked out before anything is written, so that an error leaves no file.
    observed = args.observed_spec and _observed_spec(args, rows, summary, has_spec)
    if _is_page(args):
        strays = [stray.text for stray in comparison.strays] if comparison else []
        text = _page(args, rows, leaves, strays, has_spec)
        write_atomically(args.output, text.encode(errors="replace"), overwrite=args.force)
    elif args.format:
        _save(args, rows, summary, quantiles)
    elif args.output is not None:
        write_atomically(args.output, terminal.to_json(fields).encode(), overwrite=args.force)
    if args.observed_spec is not None:
        sources.write_spec(observed, args.observed_spec, overwrite=args.force)
    lines += [
        str(terminal.written(path).text) for path in (args.observed_spec, args.output) if path
    ]
    has_failed = not report.ok or bool(comparison and comparison.strays)
    return Result(int(has_failed), fields, "\n".join(lines))


def _summaries(
    rows: Rows, with_quantiles: bool, faults: list[Fault]
) -> tuple[Summary, Summary | None, Report]:
    """Of all leaves, and with quantiles of those that are small enough."""
    small = [
        path
        for path, kind in zip(rows.plan.paths, rows.plan.kinds, strict=True)
        if path in rows.wanted and size_of(kind) <= _MOST_WITH_QUANTILES
    ]
    found, read = summarize_rows(rows, False, False, faults.append)
    if not with_quantiles:
        return found[ALL], None, read
    rows = rows._replace(wanted=small, left_out={fault.source for fault in faults})
    return found[ALL], summarize_rows(rows, True, False, lambda fault: None)[0][ALL], read


def _save(args: Namespace, rows: Rows, summary: Summary, quantiles: Summary | None) -> None:
    """With quantiles where a leaf has them, and for LeRobot with its cameras."""
    entries = _cameras(rows) if args.format == "lerobot" else {}
    copied = set(entries)
    with tempfile.TemporaryDirectory() as folder:
        draft = pathlib.Path(folder, "stats.json")
        for part in summary, quantiles:
            if part is not None and any(
                x is not None for x in figures.by_leaf(rows.plan, part.mean)
            ):
                part.save(draft, format=args.format)
                document = json.loads(draft.read_bytes())
                measured = document["norm_stats"] if args.format == "openpi" else document
                entries |= measured
                copied -= measured.keys()
    if len(copied) == len(entries):
        raise ValueError(f"{args.output} is not written, since no leaf has numbers")
    document = {"norm_stats": entries} if args.format == "openpi" else entries
    write_atomically(args.output, json.dumps(document, indent=2).encode(), overwrite=args.force)
    for name in sorted(copied):
        terminal.note(
            f"{args.output}: the figures of {name} are those that {rows.opened[0][0]} has"
        )


def _cameras(rows: Rows) -> dict[str, Any]:
    """Their frames are not decoded, but LeRobot's training stops if a camera has no entry."""
    if not (stored := Place.of(rows.opened[0][0]) / "meta/stats.json").exists():
        return {}
    cameras = {
        path[0] for path, x in zip(rows.plan.paths, rows.plan.kinds, strict=True) if x.is_decoded
    }
    return {
        name: entry.value for name, entry in stored.read_json().fields().items() if name in cameras
    }


def _page(
    args: Namespace, rows: Rows, leaves: list[Leaf], strays: list[str], has_spec: bool
) -> str:
    plan: Plan | None = rows.plan
    reading = rows.reading
    if not has_spec and all(data_set.declared for _, data_set in rows.opened):
        plan, reading = None, reading._replace(rename={})  # each is held to its own
    options = Options(lenient_dtypes=True, allow_extra_keys=True, skip=args.skip)
    report = Report()
    for found in check_each(rows.opened, plan, options, reading):
        merge(report, found, MAX_LISTED)
    limits = {leaf.path: _bounds(leaf) for leaf in leaves if figures.has_element_rows(leaf.kind)}
    episodes, spreads = spread.spreads(rows, limits)
    histograms = spread.histograms(rows, spreads)
    paths = [name for name, _ in rows.opened]
    return page.as_html(
        page.Page(paths, leaves, report, strays, len(rows.left_out), episodes, spreads, histograms)
    )


def _bounds(leaf: Leaf) -> spread.Limits:
    lows = [-math.inf if x.bounds[0] is None else x.bounds[0] for x in leaf.elements]
    highs = [math.inf if x.bounds[1] is None else x.bounds[1] for x in leaf.elements]
    return np.array(lows, float), np.array(highs, float)


def _observed_spec(args: Namespace, rows: Rows, summary: Summary, has_spec: bool) -> Any:
    """A spec that this data fits, and so does more of its kind."""
    plan = rows.named
    shapes = dict(zip(plan.paths, plan.shapes, strict=True))
    if not has_spec and not any(data_set.declared for _, data_set in rows.opened):
        shapes = _fitting_shapes(args, rows)
    observed = plan_of(summary.to_spec(margin=args.margin or 0.0))
    nonfinite = figures.by_leaf(plan, summary.nonfinite)
    specs = [
        _loosened(*leaf, shapes.get(leaf[0]))
        for leaf in zip(plan.paths, plan.specs, observed.specs, nonfinite, strict=True)
    ]
    return build(plan, specs)


def _fitting_shapes(args: Namespace, rows: Rows) -> dict[Path, Shape]:
    """Those of `infer`. The summary's own spec is of one row, even beside a side array."""

    def refuse(fault: Fault) -> None:
        if fault.source not in rows.left_out:
            stop_at(fault)

    inferred = infer_spec(rows.opened, Guessing(args.outer_rank), rows.reading, refuse)
    plan = renamed_spec(plan_of(inferred.spec), rows.reading.rename)
    return dict(zip(plan.paths, plan.shapes, strict=True))


def _loosened(
    path: Path, before: BaseSpec, seen: BaseSpec, nonfinite: Array | None, shape: Shape | None
) -> BaseSpec:
    if not isinstance(before, Spec) or not isinstance(seen, Spec):
        return before
    low, high = seen.minimum, seen.maximum
    # A flag that was never set, such as `terminated`, is still a flag.
    if figures.is_counter(path) or before._kind.dtype == "bool":
        low, high = before.minimum, before.maximum
    elif nonfinite is not None and nonfinite.any() and low is not None and high is not None:
        is_open = nonfinite.reshape(low.shape) > 0  # the range is that of the finite values
        low, high = np.where(is_open, -math.inf, low), np.where(is_open, math.inf, high)
    return before.replace(shape=before.shape if shape is None else shape, minimum=low, maximum=high)
