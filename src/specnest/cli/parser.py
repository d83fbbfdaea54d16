"""The command's arguments and help."""

import argparse
from collections.abc import Callable
from typing import Any

from specnest.cli import commands, data, options
from specnest.cli.options import DATA_HELP, SPEC_HELP
from specnest.datasets._report import MAX_LISTED

_EPILOG = """\
A SPEC is a .json or .pbtxt file, gym:ENV_ID for a Gymnasium environment's
observation and action, or a data set. DATA is an .npz, HDF5 or Parquet file,
a Zarr store, or a folder of LeRobot, of Minari or from allocate.

exit status:
  0  done; the data fits; the specs agree
  1  the data does not fit; the specs differ
  2  an error in the command or in a file

examples:
  specnest show gym:CartPole-v1
  specnest convert gym:CartPole-v1 spec.json
  specnest sample spec.json --outer-dims 32 --seed 0 -o batch.npz
  specnest check spec.json batch.npz
  specnest stats my_lerobot_folder -o stats.html"""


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
    show.add_argument("spec", metavar="SPEC", help=SPEC_HELP)
    options.add_inferring(show)

    sample = command(
        commands.sample, "make random data", "spec.json --outer-dims 32,10 --seed 0 -o batch.npz"
    )
    options.add_making(sample)
    sample.add_argument("--seed", type=int, help="default: a fresh one, which is reported")
    sample.add_argument(
        "--start",
        type=options.whole_number,
        default=0,
        metavar="K",
        help="skip K rows of the first outer dim",
    )
    options.add_making(
        command(commands.zeros, "make zeros", "spec.json --outer-dims 32 -o blank.npz")
    )

    _add_check(command(data.check, "check data against a spec", "spec.json episodes/*.npz"))
    _add_stats(
        command(data.stats, "print statistics of each element", "demos.h5 --episodes 'data/*'")
    )

    diff = command(commands.diff, "list the changes between two specs", "old.json new.json")
    diff.add_argument("old", metavar="OLD", help=SPEC_HELP)
    diff.add_argument("new", metavar="NEW", help=SPEC_HELP)
    diff.add_argument(
        "--require",
        choices=("same", "old-fits-new", "new-fits-old"),
        default="same",
        help="what exit status 0 means: no changes (the default), that old data fits the new "
        "spec, or the reverse",
    )
    options.add_inferring(diff)

    infer = command(
        data.infer, "work out a spec from data", "episodes/*.npz --outer-rank 1 -o spec.json"
    )
    infer.add_argument("data", metavar="DATA", nargs="+", help=DATA_HELP)
    options.add_inferring(infer)
    options.add_workers(infer)
    infer.add_argument(
        "--flat-keys",
        action="store_true",
        help="take a name such as observation.state in an .npz file for one key, not for a path",
    )
    infer.add_argument("--bounds", action="store_true", help="record the least and greatest values")
    options.add_output(infer, "the .json or .pbtxt file to write (default: print the spec)")

    convert = command(commands.convert, "write a spec in another format", "policy.pbtxt spec.json")
    convert.add_argument("spec", metavar="SPEC", help=SPEC_HELP)
    convert.add_argument("output", metavar="FILE", help="the .json or .pbtxt file to write")
    options.add_force(convert)
    return parser


def _add_check(check: argparse.ArgumentParser) -> None:
    check.usage = "%(prog)s [options] SPEC DATA [DATA ...]\n       %(prog)s [options] DATA"
    check.add_argument("spec", metavar="SPEC", help=f"{SPEC_HELP} that declares one")
    rest = check.add_argument("data", metavar="DATA", nargs="+", default=[], help=DATA_HELP)
    rest.required = False  # with nargs="*", no option could stand between SPEC and DATA
    options.add_outer_dims(check, "the leading dims to require, or '' for none (default: any)")
    for flag, effect in (
        ("--shapes-only", "check neither dtypes nor values"),
        ("--lenient-dtypes", "accept another dtype if the values are within the bounds"),
        ("--allow-extra-keys", "accept arrays that the spec does not have"),
        ("--finite", "take an infinity for a fault"),
    ):
        check.add_argument(flag, action="store_true", help=effect)
    check.add_argument(
        "--max-listed",
        type=options.whole_number,
        default=MAX_LISTED,
        metavar="N",
        help=f"how many faults of one leaf and kind --json lists (default: {MAX_LISTED})",
    )
    options.add_episodes(check)
    options.add_rename(check)
    options.add_workers(check)


def _add_stats(stats: argparse.ArgumentParser) -> None:
    stats.usage = "%(prog)s [options] [SPEC] DATA [DATA ...]"
    stats.add_argument(
        "data",
        metavar="DATA",
        nargs="+",
        help=f"{DATA_HELP}. A .json or .pbtxt file or gym:ENV_ID before them is their spec",
    )
    stats.add_argument("--quantiles", action="store_true", help="add the 1%% and 99%% quantiles")
    options.add_output(stats, "an .html page or a .json file to write the figures to")
    stats.add_argument(
        "--observed-spec", metavar="FILE", help="write the spec with each element's observed range"
    )
    stats.add_argument(
        "--margin",
        type=options.share,
        default=0.0,
        metavar="SHARE",
        help="widen that range by this share of it (default: 0)",
    )
    options.add_inferring(stats, usual_rank=1)
    options.add_rename(stats)
    options.add_workers(stats)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import distributions

        versions = (found.version for found in distributions(name="specnest"))
        print(f"specnest {next(versions, '(not installed)')}")
        parser.exit()
