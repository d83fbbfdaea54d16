"""The command's arguments and help."""

import argparse
from collections.abc import Callable
from typing import Any

from specnest.cli import commands

_SPEC_HELP = "a .json or .pbtxt file, or gym:ENV_ID"

_EPILOG = """\
A SPEC is a .json or .pbtxt file, or gym:ENV_ID for a Gymnasium environment's
observation and action. DATA is an .npz file with one array a leaf.

exit status:
  0  done; the data fits; the specs agree
  1  the data does not fit; the specs differ
  2  an error in the command or in a file

examples:
  specnest show gym:CartPole-v1
  specnest convert gym:CartPole-v1 spec.json
  specnest sample spec.json --outer-dims 32 --seed 0 -o batch.npz
  specnest check spec.json batch.npz"""


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="specnest",
        description="Show, compare and convert nests of tensor specs; make and check their data.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    choices = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(run: Callable[..., Any], summary: str, example: str) -> argparse.ArgumentParser:
        sub = choices.add_parser(
            run.__name__,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  specnest {run.__name__} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # so that a new option breaks no script
        )
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        sub.set_defaults(run=run)
        return sub

    show = command(commands.show, "print a table of a spec's leaves", "spec.json")
    show.add_argument("spec", metavar="SPEC", help=_SPEC_HELP)

    sample = command(
        commands.sample, "make random data", "spec.json --outer-dims 32,10 --seed 0 -o batch.npz"
    )
    _add_making(sample)
    sample.add_argument("--seed", type=int, help="default: a fresh one, which is reported")
    sample.add_argument(
        "--start", type=_size, default=0, metavar="K", help="skip K rows of the first outer dim"
    )
    _add_making(command(commands.zeros, "make zeros", "spec.json --outer-dims 32 -o blank.npz"))

    check = command(commands.check, "check data against a spec", "spec.json episodes/*.npz")
    check.add_argument("spec", metavar="SPEC", help=_SPEC_HELP)
    check.add_argument("data", metavar="DATA", nargs="+", help=".npz files")
    _add_outer_dims(check, "the leading dims to require, or '' for none (default: any)")
    for flag, effect in (
        ("--shapes-only", "check neither dtypes nor values"),
        ("--lenient-dtypes", "accept another dtype if the values are within the bounds"),
        ("--allow-extra-keys", "accept arrays that the spec does not have"),
    ):
        check.add_argument(flag, action="store_true", help=effect)

    diff = command(commands.diff, "list the changes between two specs", "old.json new.json")
    diff.add_argument("old", metavar="OLD", help=_SPEC_HELP)
    diff.add_argument("new", metavar="NEW", help=_SPEC_HELP)
    diff.add_argument(
        "--require",
        choices=("same", "old-fits-new", "new-fits-old"),
        default="same",
        help="what exit status 0 means: no changes (the default), that old data fits the new "
        "spec, or the reverse",
    )

    infer = command(
        commands.infer, "work out a spec from data", "episodes/*.npz --outer-rank 1 -o spec.json"
    )
    infer.add_argument("data", metavar="DATA", nargs="+", help=".npz files")
    infer.add_argument(
        "--outer-rank",
        type=_size,
        default=0,
        metavar="N",
        help="leave out the first N dims of each array, as batch dims (default: 0)",
    )
    infer.add_argument("--bounds", action="store_true", help="record the least and greatest values")
    _add_output(infer, "the .json or .pbtxt file to write (default: print the spec)")

    convert = command(commands.convert, "write a spec in another format", "policy.pbtxt spec.json")
    convert.add_argument("spec", metavar="SPEC", help=_SPEC_HELP)
    convert.add_argument("output", metavar="FILE", help="the .json or .pbtxt file to write")
    _add_force(convert)
    return parser


def _add_making(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help=_SPEC_HELP)
    _add_outer_dims(parser, "leading dims for every leaf, such as 32 or 32,10 (default: none)")
    parser.add_argument(
        "--size",
        type=_named_size,
        action="append",
        default=[],
        metavar="[NAME=]N",
        help="the size of a named dim, or of unnamed ones; may be repeated",
    )
    _add_output(parser, "the .npz file to write (default: print the values)")


def _add_outer_dims(parser: argparse.ArgumentParser, effect: str) -> None:
    parser.add_argument("--outer-dims", type=_dims, metavar="N[,N...]", help=effect)


def _add_output(parser: argparse.ArgumentParser, effect: str) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help=effect)
    _add_force(parser)


def _add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-f", "--force", action="store_true", help="replace FILE if it exists")


def _size(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more; got {text!r}")
    return int(text)


def _dims(text: str) -> tuple[int, ...]:
    return tuple(map(_size, text.strip("()[] ").replace(",", " ").split()))


def _named_size(text: str) -> tuple[str | None, int]:
    name, _, size = text.rpartition("=")
    return name or None, _size(size)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import distributions

        versions = (found.version for found in distributions(name="specnest"))
        print(f"specnest {next(versions, '(not installed)')}")
        parser.exit()
