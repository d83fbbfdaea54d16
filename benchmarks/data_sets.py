"""Time `datasets.check` against only reading the same file, and measure its peak memory.

    python benchmarks/data_sets.py [--gigabytes 10] [--folder SCRATCH]

The files are uncompressed, and deleted afterwards. Each contender runs in a fresh process, in
turns, and is timed in CPU seconds from when its libraries are loaded. At 1 GB the file is in the
page cache, so the disk hides nothing.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import specnest as sn
from specnest import datasets

SPEC = {
    "state": sn.Spec((64,), "float32", -1 - np.arange(64), 1 + np.arange(64)),
    "action": sn.Spec((14,), "float32", -1, 1),
    "reward": sn.Spec((), "float64"),
    "task": sn.Spec((), "int64", 0, 9),
}
ROW_BYTES = sn.describe(SPEC).nbytes
WRITTEN_ROWS = 2**16  # at a time, and in a row group
EPISODE_ROWS = 2**12
TURNS = 2


def blocks(rows: int, size: int) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
    for start in range(0, rows, size):
        yield start, sn.sample_spec_nest(SPEC, 0, min(size, rows - start), start=start)


def write_hdf5(path: Path, rows: int) -> None:
    with h5py.File(path, "w") as file:
        for key, leaf in SPEC.items():
            file.create_dataset(key, (rows, *leaf.shape), leaf.dtype)
        for start, block in blocks(rows, WRITTEN_ROWS):
            for key, array in block.items():
                file[key][start : start + len(array)] = array


def write_episodes(path: Path, rows: int) -> None:
    with h5py.File(path, "w") as file:
        for start, block in blocks(rows, EPISODE_ROWS):
            for key, array in block.items():
                file[f"{start}/{key}"] = array


def write_parquet(path: Path, rows: int) -> None:
    def column(array: np.ndarray) -> pa.Array:
        flat = pa.array(array.reshape(-1))
        return pa.FixedSizeListArray.from_arrays(flat, array.shape[1]) if array.ndim > 1 else flat

    def table(block: dict[str, np.ndarray]) -> pa.Table:
        return pa.table({key: column(array) for key, array in block.items()})

    schema = table(sn.zero_spec_nest(SPEC, 1)).schema
    with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer:
        for _, block in blocks(rows, WRITTEN_ROWS):
            writer.write_table(table(block))


def read_hdf5(path: str, rows: int) -> None:
    """Into one buffer for each array, which is the least that reading can do."""
    with h5py.File(path, "r") as file:
        for array in file.values():
            buffer = np.empty((rows, *array.shape[1:]), array.dtype)
            for start in range(0, len(array), rows):
                count = min(rows, len(array) - start)
                array.read_direct(buffer, np.s_[start : start + count], np.s_[:count])


def read_episodes(path: str, rows: int) -> None:
    with h5py.File(path, "r") as file:
        for episode in file.values():
            for array in episode.values():
                array[()]


def read_parquet(path: str, rows: int) -> None:
    file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
    for _ in file.iter_batches(rows, use_threads=False):
        pass


# For each case: how to write it, how to read it, and the rows at a time that the reader may try.
CASES: dict[str, tuple[Callable[..., None], Callable[..., None], list[int]]] = {
    "HDF5": (write_hdf5, read_hdf5, [2**12, 2**15]),
    "HDF5, by episode": (write_episodes, read_episodes, [EPISODE_ROWS]),
    "Parquet": (write_parquet, read_parquet, [2**12, 2**15]),
}


def run_once(case: str, path: str, rows: int) -> None:
    """Read with so many rows at a time, or check if that is 0. Print seconds and peak bytes."""
    pa.array([[0]]).flatten()  # loads pyarrow.compute
    started = time.process_time()
    if rows:
        CASES[case][1](path, rows)
    else:
        report = datasets.check(path, SPEC, episodes="*" if "episode" in case else None)
        assert report.ok, report
    print(json.dumps([time.process_time() - started, peak_bytes()]))


def peak_bytes() -> int:
    if sys.platform == "linux":  # where getrusage would count the parent's memory too
        status = Path("/proc/self/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure(case: str, path: Path) -> tuple[float, float, int]:
    """The best seconds of reading and of checking, and the greatest memory of checking."""
    runs: dict[int, list[list[float]]] = {rows: [] for rows in (0, *CASES[case][2])}
    for _ in range(TURNS):
        for rows, results in runs.items():
            command = [sys.executable, __file__, "--once", case, str(path), str(rows)]
            results.append(json.loads(subprocess.check_output(command)))
    checks = runs.pop(0)
    reading = min(seconds for results in runs.values() for seconds, _ in results)
    return reading, min(seconds for seconds, _ in checks), int(max(peak for _, peak in checks))


def main(gigabytes: float = 1, folder: str | None = None) -> None:
    print("| data set | size | only reading | `check` | ratio | peak memory of `check` |")
    print("|---|--:|--:|--:|--:|--:|")
    for case, (write, _, _) in CASES.items():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            write(path := Path(scratch, "data"), int(gigabytes * 1e9 / ROW_BYTES))
            size, (reading, checking, peak) = path.stat().st_size, measure(case, path)
        times = f"{reading:.2f} s | {checking:.2f} s | {checking / reading:.2f}"
        print(f"| {case} | {size / 1e9:.1f} GB | {times} | {peak / 1e6:.0f} MB |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--folder", help="where the files are written (default: the system's)")
    parser.add_argument("--once", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.once:
        run_once(*args.once[:2], int(args.once[2]))
    else:
        main(args.gigabytes, args.folder)
