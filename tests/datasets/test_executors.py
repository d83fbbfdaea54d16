import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import support
from specnest import Spec, datasets
from support.data_sets import write_hdf5, write_lerobot

SPEC = {"x": Spec((2,), "float64", -2, 2)}


@pytest.fixture
def paths():
    random = np.random.default_rng(0)
    episodes = {str(n): {"x": random.normal(size=(20, 2))} for n in range(70)}
    episodes["33"]["x"][3, 1] = np.nan
    os.truncate(write_hdf5("cut", episodes), 999)
    return ["cut.h5", write_hdf5("whole", episodes)]


def spawning():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


@pytest.mark.parametrize("make", [ThreadPoolExecutor, spawning])
def test_any_executor_gives_the_serial_results(make, paths):
    options = {"episodes": "*", "max_listed": 7}
    with make() as executor:
        report = datasets.check(paths, SPEC, executor=executor, **options)
        assert report == datasets.check(paths, SPEC, **options)
        assert [v.kind for v in report.violations] == ["unreadable", *["bounds"] * 7, "nan"]
        assert report.episodes == 70
        robot = write_lerobot("robot", 3)
        assert datasets.infer(robot, executor=executor, bounds=True) == datasets.infer(
            robot, bounds=True
        )
        spread, serial = datasets.summarize(robot, executor=executor), datasets.summarize(robot)
        support.assert_same(spread.to_arrays(), serial.to_arrays())


def test_a_dask_worker_can_be_killed_midway(paths):
    distributed = support.need("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        victims, unfinished = list(client.run(os.getpid).values())[:1], []

        def kill(done, total):
            if victims:
                unfinished.append(sum(map(len, client.processing().values())))
                os.kill(victims.pop(), signal.SIGKILL)

        report = datasets.check(
            paths, SPEC, episodes="*", executor=client.get_executor(), progress=kill
        )
    assert unfinished[0] > 0
    assert report == datasets.check(paths, SPEC, episodes="*")


def test_progress_runs_to_the_end_and_can_interrupt(paths, tiny_pieces):
    seen = []
    datasets.check(paths[1], SPEC, episodes="1", progress=lambda *pair: seen.append(pair))
    assert len(seen) > 5 and seen == sorted(seen) and seen[-1][0] == seen[-1][1]

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        datasets.check(paths, SPEC, episodes="*", progress=interrupt)
