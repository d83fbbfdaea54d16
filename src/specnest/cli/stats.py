"""The command `stats`."""

import math
import os
from argparse import Namespace
from typing import Any

import numpy as np

from specnest._base.atomic import write_atomically
from specnest._base.bounds import Array
from specnest._base.dims import Shape
from specnest._base.errors import Path, SpecError, locate
from specnest._ops.summary import Summary
from specnest._plan.frozen import plan_of
from specnest._plan.plan import Plan, build
from specnest._specs.spec import Spec
from specnest.cli import figures, page, sources, spread, stats_files, terminal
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
            faults = [fault for fault in error.violations if isinstance(fault, Fault)]
            fields = terminal.report_fields(report_of(faults, MAX_LISTED))
            return Result(1, fields, "", str(error))  # its faults leave no data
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
    trained = None if args.against is None else stats_files.read_ranges(args.against, rows)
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
    for leaf in leaves if args.quantiles or args.format else ():
        if size_of(leaf.kind) > _MOST_WITH_QUANTILES:
            lines.append(f"no quantiles: {locate(leaf.path)} (too many elements)")
    if args.format and not report.ok:
        error = f"{args.output} is not written, since it would lack some of the data:"
        return Result(1, fields, "", "\n".join([error, *fault_lines(report)]))
    comparison = trained and stats_files.compare(trained, rows, leaves)
    if comparison:
        fields["against"] = comparison.as_json()
        lines += ["", *comparison.lines()]

    # All is worked out before anything is written, so that an error leaves no file.
    observed = args.observed_spec and _observed_spec(args, rows, summary, has_spec)
    if args.output is not None:
        if _is_page(args):
            strays = [stray.text for stray in comparison.strays] if comparison else []
            text = _page(args, rows, leaves, strays, has_spec)
        elif args.format:
            text = stats_files.as_text(args.format, rows, [summary, quantiles or summary])
        else:
            text = terminal.to_json(fields)
        write_atomically(args.output, text.encode(errors="replace"), overwrite=args.force)
    if args.observed_spec is not None:
        sources.write_spec(observed, args.observed_spec, overwrite=args.force)
    for path in filter(None, (args.observed_spec, args.output)):
        lines.append(str(terminal.written(path).text))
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
    counts, nonfinite = (figures.by_leaf(plan, x) for x in (summary.count, summary.nonfinite))
    specs = []
    for path, spec, seen, count, bad in zip(
        plan.paths, plan.specs, observed.specs, counts, nonfinite, strict=True
    ):
        if isinstance(spec, Spec) and isinstance(seen, Spec):
            # A flag that was never set, such as `terminated`, is still a flag.
            has_range = spec._kind.dtype != "bool" and not figures.is_counter(path)
            if has_range and count is not None and bad is not None:
                spec = _loosened(spec, seen, count, bad)
            spec = spec.replace(shape=shapes.get(path, spec.shape))
        specs.append(spec)
    return build(plan, specs)


def _fitting_shapes(args: Namespace, rows: Rows) -> dict[Path, Shape]:
    """Those of `infer`. The summary's own spec is of one row, even beside a side array."""

    def refuse(fault: Fault) -> None:
        if fault.source not in rows.left_out:
            stop_at(fault)

    inferred = infer_spec(rows.opened, Guessing(args.outer_rank), rows.reading, refuse)
    plan = renamed_spec(plan_of(inferred.spec), rows.reading.rename)
    return dict(zip(plan.paths, plan.shapes, strict=True))


def _loosened(before: Spec, seen: Spec, count: Array, nonfinite: Array) -> Spec:
    """The observed bounds, but for the elements whose range the data does not show."""
    if (count + nonfinite < 2).all():
        return before
    if not nonfinite.any() or seen.minimum is None:
        return before.replace(minimum=seen.minimum, maximum=seen.maximum)
    bounds = []
    for new, no_bound in zip(seen._kind.full_bounds, (-math.inf, math.inf), strict=True):
        # The range is that of the finite values.
        bounds.append(np.where(nonfinite.reshape(new.shape) > 0, no_bound, new))
    return before.replace(minimum=bounds[0], maximum=bounds[1])
