"""The `specnest` command."""

import os
import sys
from collections.abc import Sequence

from specnest.cli import terminal
from specnest.cli.parser import make_parser

__all__ = ["main"]

_TROUBLE = 2
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status: 0 for yes, 1 for no, 2 for an error.

    Example:
        >>> from specnest.cli import main
        >>> sn.save(sn.Spec((), "bool"), "done.json")
        >>> main(["diff", "done.json", "done.json"])
        no changes
        0
    """
    args = make_parser().parse_args(argv)
    try:
        status, report, text = args.run(args)
        terminal.show(terminal.to_json(report) if args.json else text)
        return int(status)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would flush
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (ValueError, TypeError, NotImplementedError, ImportError, OSError, MemoryError) as error:
        message = _explain(error)
        print(terminal.printable(f"specnest {args.command}: {message}"), file=sys.stderr)
        if args.json:
            terminal.show(terminal.to_json({"error": message}))
        return _TROUBLE


def _explain(error: Exception) -> str:
    if isinstance(error, FileExistsError):
        return f"{error.filename} exists; pass --force to replace it"
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"out of memory. {error}".strip()
    return str(error)
