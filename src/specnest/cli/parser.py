"""The command's arguments and help."""

import argparse
import math
from argparse import ArgumentParser
from collections.abc import Sequence

from specnest import __version__
from specnest.datasets._report import MAX_LISTED
from specnest.datasets._rules import RULES

_SPEC = "a spec file, gym:ENV_ID, or a data set"
_DATA = "files, folders or URLs of data sets"
_SPEC_AND_DATA = f"{_DATA}. A spec file or gym:ENV_ID before them is their spec"
_EPILOG = """\
A SPEC is a .json, .pbtxt, .yaml or .onnx file, or gym:ENV_ID for a Gymnasium
environment's observation and action. DATA is an .npz, HDF5 or Parquet file, a
Zarr store, a folder of LeRobot, Minari, RLDS, episodes or from allocate, or
the URL of one.

exit status:
  0  done; the data fits; the specs agree
  1  the data has a fault, such as a damaged file; the specs differ
  2  the command could not be carried out

examples:
  specnest check my_lerobot_folder
  specnest stats my_lerobot_folder -o stats.html
  specnest show gym:CartPole-v1
  specnest convert gym:CartPole-v1 spec.json
  specnest sample spec.json --outer-dims 32 --seed 0 -o batch.npz
  specnest check spec.json batch.npz"""


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Its `run` names the function to call, which is imported only then, for a quick start."""
    parser = ArgumentParser(
        prog="specnest",
        description="Show, compare and convert nests of tensor specs; make and check their data.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"specnest {__version__}")
    choices = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(run: str, summary: str, example: str) -> ArgumentParser:
        name = run.partition(":")[2]
        sub = choices.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  specnest {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # so that a new option breaks no script
        )
        sub.add_argument("--json", action="store_true", help="print the result as JSON")
        sub.set_defaults(run=f"specnest.cli.{run}", rename=[], jobs=None, scheduler=None)
        return sub

    _add_show(command("commands:show", "print a table of a spec's leaves", "spec.json"))
    _add_sample(
        command("making:sample", "make random data", "spec.json --outer-dims 32 --seed 0 -o a.npz")
    )
    _add_making(command("making:zeros", "make zeros", "spec.json --outer-dims 32 -o blank.npz"))
    _add_check(command("commands:check", "check data against a spec", "spec.json episodes/*.npz"))
    _add_stats(
        command("stats:stats", "print statistics of each element", "demos.h5 --episodes 'data/*'")
    )
    _add_diff(command("commands:diff", "list the changes between two specs", "old.json new.json"))
    _add_infer(command("commands:infer", "work out a spec from data", "runs/*.npz -o spec.json"))
    _add_convert(
        command("commands:convert", "write a spec in another format", "policy.pbtxt spec.json")
    )
    args, rest = parser.parse_known_args(argv)
    # argparse stops reading DATA at the first option, and its cure does not work with commands.
    if rest and (not hasattr(args, "data") or any(word.startswith("-") for word in rest)):
        choices.choices[args.command].error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        args.data += rest
    return args


def _add_show(show: ArgumentParser) -> None:
    show.add_argument("spec", metavar="SPEC", help=_SPEC)
    _add_inferring(show)


def _add_sample(sample: ArgumentParser) -> None:
    _add_making(sample)
    sample.add_argument("--seed", type=int, help="default: a fresh one, which is reported")
    sample.add_argument(
        "--start", type=_whole_number, metavar="K", help="skip K rows of the first outer dim"
    )


def _add_making(parser: ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help=_SPEC)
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


def _add_check(check: ArgumentParser) -> None:
    _add_data(check)
    _add_skip(check, "turn a rule off")
    check.add_argument("--strict", action="store_true", help="take a warning for a fault")
    check.add_argument(
        "--frames",
        choices=("few", "all"),
        default="few",
        help="how many images of each episode to decode (default: few)",
    )
    _add_outer_dims(check, "the leading dims to require, or '' for none (default: any)")
    for flag, effect in (
        ("--shapes-only", "check neither dtypes nor values"),
        ("--lenient-dtypes", "accept another dtype if the values are within the bounds"),
        ("--allow-extra-keys", "accept arrays that the spec does not have"),
        ("--finite", "take an infinity for a fault"),
    ):
        check.add_argument(flag, action="store_true", help=effect)
    check.add_argument(
        "--max-listed",
        type=_whole_number,
        default=MAX_LISTED,
        metavar="N",
        help=f"how many faults of one leaf and kind --json lists (default: {MAX_LISTED})",
    )
    _add_selection(check)
    rules = "".join(f"  {name:10}{rule.summary}\n" for name, rule in RULES.items())
    check.epilog = f"rules:\n{rules}\n{check.epilog}"


def _add_stats(stats: ArgumentParser) -> None:
    _add_data(stats)
    stats.add_argument("--quantiles", action="store_true", help="add the 1%% and 99%% quantiles")
    _add_output(stats, "an .html page or a .json file to write the figures to")
    stats.add_argument(
        "--format",
        choices=("lerobot", "openpi"),
        help="write the .json file as LeRobot's stats.json, or as openpi's norm_stats.json",
    )
    _add_skip(stats, "leave a rule of `check` out of the page's findings")
    stats.add_argument(
        "--against",
        metavar="FILE",
        help="say where data leaves the range in this statistics file, or LeRobot folder",
    )
    stats.add_argument(
        "--observed-spec", metavar="FILE", help="write the spec with each element's observed range"
    )
    stats.add_argument(
        "--margin",
        type=_share,
        metavar="SHARE",
        help="widen that range by this share of it (default: 0)",
    )
    _add_inferring(stats)


def _add_diff(diff: ArgumentParser) -> None:
    diff.add_argument("old", metavar="OLD", help=_SPEC)
    diff.add_argument("new", metavar="NEW", help=_SPEC)
    diff.add_argument(
        "--require",
        choices=("same", "old-fits-new", "new-fits-old"),
        default="same",
        help="what exit status 0 means: no changes (the default), that old data fits the new "
        "spec, or the reverse",
    )
    _add_inferring(diff)


def _add_infer(infer: ArgumentParser) -> None:
    infer.add_argument("data", metavar="DATA", nargs="+", help=_DATA)
    _add_inferring(infer)
    _add_workers(infer)
    infer.add_argument(
        "--flat-keys",
        action="store_true",
        help="take a name such as observation.state in an .npz file for one key, not for a path",
    )
    infer.add_argument("--bounds", action="store_true", help="record the least and greatest values")
    _add_output(infer, "the .json or .pbtxt file to write (default: print the spec)")


def _add_convert(convert: ArgumentParser) -> None:
    convert.add_argument("spec", metavar="SPEC", help=_SPEC)
    convert.add_argument("output", metavar="FILE", help="the .json or .pbtxt file to write")
    _add_force(convert)


# Options that several commands share


def _add_data(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [SPEC] DATA [DATA ...]"
    parser.add_argument("data", metavar="DATA", nargs="+", help=_SPEC_AND_DATA)
    parser.add_argument(
        "--rename",
        type=_renaming,
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="take the data's key OLD for the key NEW; may be repeated",
    )
    _add_workers(parser)


def _add_inferring(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--outer-rank",
        type=_whole_number,
        metavar="N",
        help="where a spec is inferred, take the first N dims of each array for rows "
        "(default: 1, unless the data set declares its own)",
    )
    _add_selection(parser)


def _add_selection(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--episodes",
        metavar="PATTERN",
        help="the episodes to read, such as 0-9,12; in HDF5 and Zarr their groups, as in 'data/*'",
    )
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="PATTERN",
        help="leave out the leaves that match, such as 'observation.images.*'; may be repeated",
    )


def _add_skip(parser: ArgumentParser, effect: str) -> None:
    parser.add_argument(
        "--skip",
        action="append",
        default=[],
        metavar="RULE[,RULE...]",
        help=f"{effect}; may be repeated",
    )


def _add_workers(parser: ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("-j", "--jobs", type=_count, metavar="N", help="use N processes")
    either.add_argument("--scheduler", metavar="ADDRESS", help="use this Dask cluster")


def _add_outer_dims(parser: ArgumentParser, effect: str) -> None:
    parser.add_argument("--outer-dims", type=_dims, metavar="N[,N...]", help=effect)


def _add_output(parser: ArgumentParser, effect: str) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help=effect)
    _add_force(parser)


def _add_force(parser: ArgumentParser) -> None:
    parser.add_argument("-f", "--force", action="store_true", help="replace FILE if it exists")


# The values of options


def _whole_number(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more; got {text!r}")
    return int(text)


def _share(text: str) -> float:
    if not 0 <= (number := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a finite number, 0 or more; got {text!r}")
    return number


def _count(text: str) -> int:
    if not text.strip().isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number, 1 or more; got {text!r}")
    return int(text)


def _renaming(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not old or not new:
        raise argparse.ArgumentTypeError(f"expected OLD=NEW, got {text!r}")
    return old, new


def _dims(text: str) -> tuple[int, ...]:
    return tuple(map(_whole_number, text.strip("()[] ").replace(",", " ").split()))


def _named_size(text: str) -> tuple[str | None, int]:
    name, _, size = text.rpartition("=")
    return name or None, _whole_number(size)
