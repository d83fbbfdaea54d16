"""Do one task for each part of some data sets, here or on an executor, with the same results."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from specnest._arrays.lazy import Hole, LazyArray, Piece
from specnest._arrays.lazy.pieces import Lists
from specnest._random.host import kernel_info
from specnest.datasets import _formats
from specnest.datasets._formats import Paths
from specnest.datasets._protocol import DataSet, Episode, Episodes, Part, Unreadable, recording
from specnest.datasets._report import Fault

T = TypeVar("T")

Progress = Callable[[int, int], None]  # is told the bytes done, and the bytes in all
Task = Callable[[Iterator[Episode | Fault]], T]

# Tasks that are handed out at a time. Their results take memory until their turn comes.
_FEWEST_WAITING, _MOST_WAITING = 8, 256
_WAITING_BYTES = 2**30


class Reading(NamedTuple):
    """The options that all of `datasets` shares."""

    executor: Executor | None
    episodes: Episodes | None
    rename: Mapping[str, str]
    progress: Progress | None


def open_all(
    paths: Paths, reading: Reading, exclude: str | Iterable[str] = ()
) -> list[tuple[str, DataSet]]:
    return _formats.open_all(
        paths, episodes=reading.episodes, exclude=exclude, rename=reading.rename
    )


def run(
    jobs: Sequence[tuple[Task[T], Part]], reading: Reading, result_bytes: int = 0
) -> Generator[T, None, None]:
    """The results, in the order of the jobs. `result_bytes` is about the size of each."""
    total, done = sum(part.nbytes for _, part in jobs), 0

    def advance(nbytes: int) -> None:
        if reading.progress:
            reading.progress(done + nbytes, total)

    if reading.executor is None:
        results = _here(jobs, advance)
    else:
        most = min(max(_WAITING_BYTES // (result_bytes + 1), _FEWEST_WAITING), _MOST_WAITING)
        results = _on_executor(jobs, reading.executor, most)
    try:
        for _, part in jobs:
            yield next(results)  # with no name, so that it is not held during the next task
            done += part.nbytes
            advance(0)
    finally:
        results.close()


def _here(
    jobs: Sequence[tuple[Task[T], Part]], advance: Callable[[int], None]
) -> Generator[T, None, None]:
    for frees_the_gil, some in itertools.groupby(jobs, lambda job: job[1].frees_the_gil):
        if frees_the_gil:
            with ThreadPoolExecutor(kernel_info().threads) as threads:
                yield from _on_executor(list(some), threads, _MOST_WAITING)
        else:
            yield from (_do(task, part, advance) for task, part in some)


def _on_executor(
    jobs: Sequence[tuple[Task[T], Part]], executor: Executor, most_waiting: int
) -> Generator[T, None, None]:
    # Dask would answer a call that it has seen with the result from before the data changed.
    unique = os.urandom(16)
    waiting: deque[Future[T]] = deque()
    try:
        for task, part in jobs:
            waiting.append(executor.submit(_do_elsewhere, task, part, unique))
            if len(waiting) >= most_waiting:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


def _do_elsewhere(task: Task[T], part: Part, unique: bytes) -> T:
    return _do(task, part, lambda nbytes: None)


def _do(task: Task[T], part: Part, advance: Callable[[int], None]) -> T:
    read = 0

    def count(nbytes: int) -> None:
        nonlocal read
        read += nbytes
        advance(min(read, part.nbytes))  # a compressed file gives more bytes than it has

    def episodes() -> Iterator[Episode | Fault]:
        faults: list[Fault] = []
        with recording(faults, part.source):
            for item in part.read():
                yield item if isinstance(item, Fault) else _metered(item, count)
        yield from faults

    return task(episodes())


def _metered(episode: Episode, count: Callable[[int], None]) -> Episode:
    leaves = {
        path: _Metered(leaf, count) if isinstance(leaf, LazyArray) else leaf
        for path, leaf in episode.leaves.items()
    }
    return episode._replace(leaves=leaves)


class _Metered(LazyArray):
    """An array that reports its progress, and whose errors are all of one class."""

    def __init__(self, array: LazyArray, count: Callable[[int], None]) -> None:
        self._array, self._count = array, count
        self.shape, self.dtype, self.may_be_ragged = array.shape, array.dtype, array.may_be_ragged

    def read(self, whole_dims: int) -> Iterator[Piece | Hole | Lists]:
        for piece in self._read(whole_dims):
            yield piece
            if not isinstance(piece, Hole):
                self._count(piece.values.nbytes)

    def _read(self, whole_dims: int) -> Iterator[Piece | Hole | Lists]:
        try:
            yield from self._array.read(whole_dims)
        except Exception as error:
            raise Unreadable(str(error) or type(error).__name__) from error
