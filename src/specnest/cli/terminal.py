"""What a command gives back, and how it is shown.

With rich, a terminal gets tables that fit its width and progress bars.
"""

import contextlib
import errno
import importlib.util
import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from specnest._base.errors import format_path
from specnest.datasets._report import Fault, Report, Totals

Show = Callable[[int, int], None]  # is told the bytes done, and the bytes in all

_QUIET_SECONDS = 0.5


class Result(NamedTuple):
    status: int  # to exit with
    fields: dict[str, Any]  # for --json
    text: object  # for people
    error: str = ""


def require_free(force: bool, *paths: str | None) -> None:
    """Refuse to replace a file before the work, and not only after it."""
    named = [path for path in paths if path is not None]
    if force and not named:
        raise ValueError("--force has no effect, since no file is written")
    for path in named:
        if not force and os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)


def written(path: str) -> Result:
    size = os.path.getsize(path)
    return Result(0, {"file": path, "bytes": size}, f"wrote {path} ({size:,} bytes)")


def report_fields(report: Report) -> dict[str, Any]:
    """A report for --json. Empty lists are left out, but for the violations."""

    def listed(faults: list[Fault]) -> list[dict[str, Any]]:
        return [
            fault._asdict() | {"path": format_path(fault.path), "source": fault.source._asdict()}
            for fault in faults
        ]

    def counted(totals: Totals) -> list[dict[str, Any]]:
        return [
            {"path": format_path(path), "kind": kind} | total._asdict()
            for (path, kind), total in totals.items()
        ]

    optional = {
        "totals": counted(report.totals),
        "warnings": listed(report.warnings),
        "warning_totals": counted(report.warning_totals),
        "unchecked": [
            {"path": format_path(path), "reason": why} for path, why in report.unchecked.items()
        ],
    }
    present = {name: items for name, items in optional.items() if items}
    return {"violations": listed(report.violations)} | present


def note(text: str) -> None:
    """On standard error, where it spoils no output that a program reads."""
    print(printable(text), file=sys.stderr)


def show(output: Any) -> None:
    if hasattr(output, "__rich__") and sys.stdout.isatty() and importlib.util.find_spec("rich"):
        from rich.console import Console

        Console().print(output)
        return
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(str(output)).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def printable(text: str) -> str:
    """Spell out control characters, so that a name in a file cannot steer the terminal."""
    return "\n".join(
        line
        if line.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
        for line in text.split("\n")
    )


def to_json(report: Any) -> str:
    """Strict JSON. What it lacks, such as NaN or a complex number, is written as a string."""

    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic):
            item = item.tolist()
        if isinstance(item, dict):
            return {key: plain(value) for key, value in item.items()}
        if isinstance(item, list | tuple):
            return [plain(value) for value in item]
        return str(item) if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(plain(report), default=str)


@contextlib.contextmanager
def progress(label: str) -> Iterator[Show]:
    """A bar appears on a terminal once the work has proved long."""
    started, bar, on_terminal = time.monotonic(), None, sys.stderr.isatty()

    def show(done: int, total: int) -> None:
        nonlocal bar
        if bar is None and on_terminal and time.monotonic() - started >= _QUIET_SECONDS:
            bar = stack.enter_context(_bar(label))
        if bar:
            bar(done, total)

    with contextlib.ExitStack() as stack:
        yield show


@contextlib.contextmanager
def _bar(label: str) -> Iterator[Show]:
    if not importlib.util.find_spec("rich"):
        print(f"{label}... (for a progress bar: pip install rich)", file=sys.stderr)
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label)
        yield lambda done, total: bar.update(task, completed=done, total=total)
