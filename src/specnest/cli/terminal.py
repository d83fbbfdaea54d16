"""Output. With rich, a terminal gets tables that fit its width and progress bars."""

import contextlib
import importlib.util
import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Show = Callable[[int, int], None]  # is told the bytes done, and the bytes in all

_QUIET_SECONDS = 0.5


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
