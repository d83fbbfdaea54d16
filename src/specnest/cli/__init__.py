"""The `specnest` command."""

import atexit
import contextlib
import gc
import os
import pkgutil
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator, Sequence

from specnest.cli import terminal
from specnest.cli.parser import parse
from specnest.cli.terminal import Result

__all__ = ["main"]

_TROUBLE = 2
_INTERRUPTED = 130
_PIPE_CLOSED = 141
_TERMINATED = 143


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status: 0 for yes, 1 for no, 2 for an error.

    Example:
        >>> from specnest.cli import main
        >>> sn.save(sn.Spec((), "bool"), "done.json")
        >>> main(["diff", "done.json", "done.json"])
        no changes
        0
    """
    if argv is None:  # it is the whole program, whose last collection would only take time
        atexit.register(gc.freeze)
    args = parse(argv)
    try:
        with _exiting_on_sigterm():
            return _deliver(args, _run(args))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would flush
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (OSError, MemoryError) as error:  # while printing, as on a full disk
        print(f"specnest {args.command}: {_explain(error)}", file=sys.stderr)
        return _TROUBLE


def _run(args: Namespace) -> Result:
    try:
        result: Result = pkgutil.resolve_name(args.run)(args)
        return result
    except BrokenPipeError:
        raise
    except (ValueError, TypeError, NotImplementedError, ImportError, OSError, MemoryError) as error:
        return Result(_TROUBLE, {}, "", _explain(error))


def _deliver(args: Namespace, result: Result) -> int:
    if args.json:
        error = {"error": result.error} if result.error else {}
        terminal.show(terminal.to_json(result.fields | error))
    elif result.text or not result.error:
        terminal.show(result.text)
    if result.error:
        terminal.note(f"specnest {args.command}: {result.error}")
    return result.status


@contextlib.contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """By an exception, so that drafts are removed and workers are stopped."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(_TERMINATED))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)


def _explain(error: Exception) -> str:
    if isinstance(error, FileExistsError):
        return f"{error.filename} exists; pass --force to replace it"
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"out of memory. {error}".strip()
    return str(error)
