"""The options that several commands share."""

import argparse
import math

SPEC_HELP = "a .json or .pbtxt file, gym:ENV_ID, or a data set"
DATA_HELP = "data sets: .npz, HDF5, Parquet, Zarr, or folders of LeRobot, Minari or allocate"


def add_inferring(parser: argparse.ArgumentParser, usual_rank: int = 0) -> None:
    parser.add_argument(
        "--outer-rank",
        type=whole_number,
        metavar="N",
        help="where a spec is inferred, take the first N dims of each array for rows "
        f"(default: {usual_rank} for .npz, HDF5 and Zarr; the other formats know their rows)",
    )
    add_episodes(parser)


def add_episodes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--episodes",
        metavar="PATTERN",
        help="in HDF5 and Zarr, the groups that are each one nest, such as 'data/*'",
    )


def add_rename(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rename",
        type=_renaming,
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="take the data's key OLD for the spec's key NEW; may be repeated",
    )


def add_workers(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("-j", "--jobs", type=_count, metavar="N", help="use N processes, by Dask")
    either.add_argument("--scheduler", metavar="ADDRESS", help="use this Dask cluster")


def add_making(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help=SPEC_HELP)
    add_outer_dims(parser, "leading dims for every leaf, such as 32 or 32,10 (default: none)")
    parser.add_argument(
        "--size",
        type=_named_size,
        action="append",
        default=[],
        metavar="[NAME=]N",
        help="the size of a named dim, or of unnamed ones; may be repeated",
    )
    add_output(parser, "the .npz file to write (default: print the values)")


def add_outer_dims(parser: argparse.ArgumentParser, effect: str) -> None:
    parser.add_argument("--outer-dims", type=_dims, metavar="N[,N...]", help=effect)


def add_output(parser: argparse.ArgumentParser, effect: str) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help=effect)
    add_force(parser)


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-f", "--force", action="store_true", help="replace FILE if it exists")


def whole_number(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more; got {text!r}")
    return int(text)


def share(text: str) -> float:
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
    return tuple(map(whole_number, text.strip("()[] ").replace(",", " ").split()))


def _named_size(text: str) -> tuple[str | None, int]:
    name, _, size = text.rpartition("=")
    return name or None, whole_number(size)
