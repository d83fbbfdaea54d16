"""The processes that `--jobs` starts, or the Dask cluster that `--scheduler` names."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor

from specnest._base.versions import require

_CONNECT_SECONDS = 10


def executor(
    jobs: int | None, scheduler: str | None
) -> contextlib.AbstractContextManager[Executor | None]:
    if scheduler is not None:
        return _cluster(scheduler)
    return _processes(jobs) if jobs and jobs > 1 else contextlib.nullcontext()


@contextlib.contextmanager
def _processes(jobs: int) -> Iterator[Executor]:
    """They are reached through pipes, so nothing listens on a port."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    others = set(multiprocessing.active_children())
    # A fork would copy the locks of Arrow's threads, and HDF5's open files.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(jobs, context, _start_worker) as pool:
        try:
            yield pool
        except BrokenExecutor as error:
            raise OSError(
                "a worker was killed, perhaps for its memory; try fewer --jobs"
            ) from error
        except BaseException:  # the pool would wait for the work in hand, however long
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


def _start_worker() -> None:
    import multiprocessing

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=end_with_parent, daemon=True).start()


@contextlib.contextmanager
def _cluster(scheduler: str) -> Iterator[Executor]:
    distributed = require("distributed", "dask")
    with distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        try:
            # Not pure: a file may have changed since the cluster last read it.
            yield client.get_executor(pure=False)
        except distributed.KilledWorker as error:
            raise OSError(
                "one part of the data killed every worker that tried to read it"
            ) from error
