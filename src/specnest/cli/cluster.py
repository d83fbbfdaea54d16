"""The Dask cluster that `--jobs` starts, or that `--scheduler` names."""

import contextlib
import logging
from collections.abc import Iterator
from concurrent.futures import Executor

from specnest._base.versions import require

_CONNECT_SECONDS = 10


@contextlib.contextmanager
def executor(jobs: int | None, scheduler: str | None) -> Iterator[Executor | None]:
    if scheduler is None and jobs in (None, 1):
        yield None
        return
    distributed = require("distributed", "dask")
    with contextlib.ExitStack() as stack:
        if scheduler is None:
            scheduler = stack.enter_context(
                distributed.LocalCluster(
                    n_workers=jobs,
                    threads_per_worker=1,  # h5py reads in one thread at a time
                    host="127.0.0.1",
                    dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard": False},
                    silence_logs=logging.CRITICAL,
                )
            )
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        try:
            # Not pure: a file may have changed since the cluster last read it.
            yield stack.enter_context(client).get_executor(pure=False)
        except distributed.KilledWorker as error:
            raise OSError(
                "one part of the data killed every worker that tried to read it"
            ) from error
