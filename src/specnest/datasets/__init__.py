"""Check, infer and summarise data sets of any size, a piece at a time.

A path is an `.npz`, HDF5 or Parquet file, a Zarr store, or a folder of LeRobot, of Minari or from
`allocate`. Nothing is written, unpickled or imported, and no link out of a data set is followed.
"""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Literal, overload

from specnest._base.dims import parse_size
from specnest._ops.summary import Summary
from specnest.datasets._checking import Options, check_each
from specnest.datasets._formats import Paths
from specnest.datasets._inferring import Guessing, infer_spec
from specnest.datasets._protocol import Episodes
from specnest.datasets._report import MAX_LISTED, Report, Source, merge, stop_at
from specnest.datasets._running import Progress, Reading, open_all
from specnest.datasets._summarizing import ALL, rows_of, summarize_rows

__all__ = ["Report", "check", "infer", "summarize"]


def check(
    path: Paths,
    spec: Any = None,
    *,
    executor: Executor | None = None,
    episodes: Episodes | None = None,
    rename: Mapping[str, str] | None = None,
    exclude: str | Iterable[str] = (),
    outer_dims: int | Sequence[int | None] | None = None,
    shapes_only: bool = False,
    lenient_dtypes: bool = False,
    allow_extra_keys: bool = False,
    finite: bool = False,
    skip: str | Iterable[str] = (),
    strict: bool = False,
    frames: Literal["few", "all"] = "few",
    max_listed: int = MAX_LISTED,
    progress: Progress | None = None,
) -> Report:
    """Validate every episode, and hold the data set to the rules of its format.

    A file that cannot be read is one fault, and the rest is checked.

    Args:
        path: One data set, or many.
        spec: The spec of one row. Left out, it is the one that each data set declares.
        executor: Any `concurrent.futures.Executor`, such as Dask's. The report is the same.
        episodes: Which to read, by number, as in `3` or `"0-9,12"`, or by a pattern of names.
            In HDF5 and Zarr, each group that a pattern such as `"data/*"` matches is one nest,
            and without one the whole file is.
        rename: The spec's key for each key that the data set calls otherwise.
        exclude: Patterns of the leaves to leave out, such as `"observation.images.*"`.
        outer_dims: As in `validate`, for each episode.
        shapes_only: As in `validate`.
        lenient_dtypes: As in `validate`.
        allow_extra_keys: As in `validate`.
        finite: Make an infinity a fault in every leaf, and not only in those that the data set
            itself declares.
        skip: The rules to leave out, among `finite`, `time`, `indices`, `totals`, `names`,
            `videos`, `images`, `stats` and `outliers`. The report lists them as unchecked.
        strict: Let a warning make the report's `ok` false.
        frames: Whether a `"few"` frames of each episode are decoded, or `"all"`.
        max_listed: How many violations of one leaf and kind are listed. All are counted.
        progress: It is called now and then with the bytes done and the bytes in all.

    Returns:
        A report with `ok`, `violations`, `warnings`, `totals`, `unchecked` and `episodes`.

    Raises:
        ValueError: A path is no data set, there is no spec, or an option is not understood.
        ImportError: The format's package is missing.

    Example:
        >>> from specnest import datasets
        >>> np.savez("run.npz", grip=np.float32([0.01, 0.9]))
        >>> datasets.check("run.npz", {"grip": sn.Spec((), "float32", 0, 0.5)})
        run.npz: grip[1]: 0.9 is above the maximum 0.5 (1 of 2 values out of bounds)
    """
    reading = Reading(executor, episodes, dict(rename or {}), progress)
    most = parse_size(max_listed, "max_listed")
    options = Options(
        outer_dims,
        shapes_only,
        lenient_dtypes,
        allow_extra_keys,
        finite,
        most,
        skip,
        strict,
        frames,
    )
    opened = open_all(path, reading, exclude)
    report = Report()
    for found in check_each(opened, spec, options, reading):
        merge(report, found, most)
    return report


def infer(
    path: Paths,
    *,
    executor: Executor | None = None,
    episodes: Episodes | None = None,
    exclude: str | Iterable[str] = (),
    outer_rank: int | None = None,
    bounds: bool = False,
    flat_keys: bool = False,
    progress: Progress | None = None,
) -> Any:
    """The nest of specs that every episode fits. A dim whose size varies becomes `None`.

    Element names and units are those that the data sets declare, in the order of the first.

    Args:
        path: One data set, or many.
        executor: As in `check`.
        episodes: As in `check`.
        exclude: As in `check`.
        outer_rank: How many leading dims of each array are rows, and so left out. The default is
            1, unless the data set declares a spec. Where an episode's arrays then differ in their
            rows, the spec is that of a whole episode.
        bounds: Give integer and float leaves the least and greatest value seen.
        flat_keys: Take a name such as `observation.state` in an `.npz` file for one key, as in
            the other formats, and not for a path.
        progress: As in `check`.

    Raises:
        SpecError: A file or leaf cannot be read, or episodes differ in keys, rank, dtype, the set
            of their element names, or units.

    Example:
        >>> from specnest import datasets
        >>> np.savez("run.npz", joints=np.zeros((50, 7), "float32"))
        >>> datasets.infer("run.npz")
        {'joints': Spec((7,), 'float32')}
    """
    reading = Reading(executor, episodes, {}, progress)
    guessing = Guessing(_parse_rank(outer_rank), bounds, flat_keys)
    return infer_spec(open_all(path, reading, exclude), guessing, reading, stop_at).spec


@overload
def summarize(
    path: Paths,
    spec: Any = None,
    *,
    executor: Executor | None = None,
    episodes: Episodes | None = None,
    rename: Mapping[str, str] | None = None,
    exclude: str | Iterable[str] = (),
    outer_rank: int | None = None,
    quantiles: bool = False,
    by_episode: Literal[False] = False,
    progress: Progress | None = None,
) -> Summary: ...
@overload
def summarize(
    path: Paths,
    spec: Any = None,
    *,
    executor: Executor | None = None,
    episodes: Episodes | None = None,
    rename: Mapping[str, str] | None = None,
    exclude: str | Iterable[str] = (),
    outer_rank: int | None = None,
    quantiles: bool = False,
    by_episode: Literal[True],
    progress: Progress | None = None,
) -> dict[Source, Summary]: ...
def summarize(
    path: Paths,
    spec: Any = None,
    *,
    executor: Executor | None = None,
    episodes: Episodes | None = None,
    rename: Mapping[str, str] | None = None,
    exclude: str | Iterable[str] = (),
    outer_rank: int | None = None,
    quantiles: bool = False,
    by_episode: bool = False,
    progress: Progress | None = None,
) -> Summary | dict[Source, Summary]:
    """The `Summary` of all rows of all episodes. Leaves that are not decoded have no figures.

    Elements are lined up by the names that the data sets declare, in the order of the spec, or
    else of the first data set that has names.

    Args:
        path: One data set, or many.
        spec: The spec of one row, which may leave keys out. Left out, it is the one that the
            first data set declares, or else an inferred one.
        executor: As in `check`.
        episodes: As in `check`.
        rename: As in `check`. Without a spec, the summary has the new keys.
        exclude: As in `check`.
        outer_rank: As in `infer`, for an inferred spec.
        quantiles: As in `specnest.summarize`.
        by_episode: Give a dict from each episode's `Source` to its summary.
        progress: As in `check`.

    Raises:
        SpecError: A file cannot be read; an episode lacks a leaf or has it in another shape; or
            a leaf has other element names or units than in the spec or the first data set.

    Example:
        >>> from specnest import datasets
        >>> np.savez("run.npz", reward=np.float32([1, 2, 6]))
        >>> float(datasets.summarize("run.npz").mean["reward"])
        3.0
        >>> datasets.summarize("run.npz", by_episode=True)
        {Source(file='run.npz', episode=None): <Summary of 1 leaf>}
    """
    reading = Reading(executor, episodes, dict(rename or {}), progress)
    rows = rows_of(open_all(path, reading, exclude), spec, _parse_rank(outer_rank), reading)
    summaries, _ = summarize_rows(rows, quantiles, by_episode, stop_at)
    return summaries if by_episode else summaries[ALL]


def _parse_rank(outer_rank: int | None) -> int | None:
    return None if outer_rank is None else parse_size(outer_rank, "outer_rank")
