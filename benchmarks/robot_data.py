"""Time `specnest check` beside lerobot-doctor 0.2.0, as whole processes, and measure their memory.

    python benchmarks/robot_data.py [--doctor PROGRAM]

The peer is the program that `--doctor` or `LEROBOT_DOCTOR` names. Without either, it is installed
into a temporary environment. Both run all of their default checks on LeRobot data sets that have
one camera, in AV1 with LeRobot's settings, and episodes of 400 frames.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

PEER = "lerobot-doctor==0.2.0"
FPS, LENGTH = 30, 400
EPISODES_IN_A_TABLE, EPISODES_IN_A_VIDEO = 2500, 50
JOINTS = ["pan", "lift", "elbow", "flex", "roll", "grip"]
CAMERA = "observation.images.front"
COUNTERS = ("frame_index", "episode_index", "index", "task_index")
# A child's peak memory starts from its parent's, so a small process starts the contender.
LAUNCH = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Case(NamedTuple):
    name: str
    episodes: int
    size: tuple[int, int] = (64, 96)
    version: str = "v3.0"
    turns: int = 1
    has_peer: bool = True


CASES = [
    Case("1,600 frames", 4, turns=5),
    Case("400,000 frames", 1000),
    Case("400,000 frames, v2.1", 1000, version="v2.1"),
    Case("400,000 frames of 480 x 640", 1000, (480, 640)),
    Case("4,000,000 frames", 10_000, has_peer=False),
]


def write_videos(first: Path, size: tuple[int, int], episodes: int) -> None:
    """One episode is encoded, and its packets are repeated."""
    os.environ["SVT_LOG"] = "1"
    random = np.random.default_rng(0)
    blocks = random.integers(60, 180, (size[0] // 8, size[1] // 8, 3), "uint8")
    scene = blocks.repeat(8, 0).repeat(8, 1)
    first.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(clip := first.with_name("clip.mp4")), "w") as file:
        stream = file.add_stream("libsvtav1", FPS, {"g": "2", "crf": "30", "preset": "12"})
        stream.height, stream.width, stream.pix_fmt = *size, "yuv420p"
        for row in range(LENGTH):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(scene, row, 1))))
        file.mux(stream.encode())
    with av.open(str(first), "w", options={"movflags": "faststart"}) as file:
        for episode in range(episodes):
            with av.open(str(clip)) as source:
                if not episode:
                    stream = file.add_stream_from_template(source.streams.video[0], opaque=True)
                for packet in source.demux(video=0):
                    if packet.size:
                        shift = round(episode * LENGTH / FPS / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = stream
                        file.mux(packet)
    clip.unlink()


def rows_of(numbers: range) -> dict[str, np.ndarray]:
    random, count = np.random.default_rng(numbers.start), len(numbers)
    steps = np.arange(LENGTH)
    size, phase = (random.uniform(*ends, (count, 1, 6)) for ends in ((0.5, 0.9), (0, 6)))
    state = size * np.sin(steps[:, None] / 20 + phase) + random.normal(0, 0.002, (count, LENGTH, 6))
    episode = np.repeat(numbers, LENGTH)
    return {
        "observation.state": np.float32(state).reshape(-1, 6),
        "action": np.float32(state + 0.01).reshape(-1, 6),
        "timestamp": np.float32(np.tile(steps / FPS, count)),
        "frame_index": np.tile(steps, count),
        "episode_index": episode,
        "index": episode * LENGTH + np.tile(steps, count),
        "task_index": episode * 0,
    }


def statistics(rows: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    names = ("min", "max", "mean", "std")
    stats = {CAMERA: {name: [[[0.4]]] * 3 for name in names} | {"count": [100]}}
    for key, values in rows.items():
        table = values.reshape(len(values), -1).astype(float)
        stats[key] = {x: getattr(table, x)(0).tolist() for x in names} | {"count": [len(table)]}
    return stats


def write_table(path: Path, columns: dict[str, np.ndarray]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    arrays = {
        key: pa.FixedSizeListArray.from_arrays(x.ravel(), 6) if x.ndim > 1 else x
        for key, x in columns.items()
    }
    pq.write_table(pa.table(arrays), path)


def write_data_set(root: Path, case: Case) -> None:
    is_v3, meta = case.version == "v3.0", root / "meta"
    if is_v3:
        name, per_table, per_video = (
            "file-{file_index:03d}",
            EPISODES_IN_A_TABLE,
            EPISODES_IN_A_VIDEO,
        )
        data = f"data/chunk-{{chunk_index:03d}}/{name}.parquet"
        video = f"videos/{{video_key}}/chunk-{{chunk_index:03d}}/{name}.mp4"
    else:
        name, per_table, per_video = "episode_{episode_index:06d}", 1, 1
        data = f"data/chunk-{{episode_chunk:03d}}/{name}.parquet"
        video = f"videos/chunk-{{episode_chunk:03d}}/{{video_key}}/{name}.mp4"

    def path(template: str, number: int) -> Path:
        fields = {"chunk_index": 0, "episode_chunk": 0, "video_key": CAMERA}
        return root / template.format(file_index=number, episode_index=number, **fields)

    write_videos(path(video, 0), case.size, min(per_video, case.episodes))
    for number in range(1, -(-case.episodes // per_video)):
        os.link(path(video, 0), path(video, number))
    every, listed, stats = rows_of(range(case.episodes)), [], []
    for number in range(case.episodes):
        start, clip = number * LENGTH, number % per_video
        stats.append(statistics({key: x[start : start + LENGTH] for key, x in every.items()}))
        listed.append({"episode_index": number, "tasks": ["lift the block"], "length": LENGTH})
        if number % per_table == 0:
            own = {key: x[start : start + per_table * LENGTH] for key, x in every.items()}
            write_table(path(data, number // per_table), own)
        if is_v3:
            listed[-1] |= {
                "data/chunk_index": 0,
                "data/file_index": number // per_table,
                "dataset_from_index": start,
                "dataset_to_index": start + LENGTH,
                f"videos/{CAMERA}/chunk_index": 0,
                f"videos/{CAMERA}/file_index": number // per_video,
                f"videos/{CAMERA}/from_timestamp": clip * LENGTH / FPS,
                f"videos/{CAMERA}/to_timestamp": (clip + 1) * LENGTH / FPS,
            } | {f"stats/{key}/{x}": y for key, own in stats[-1].items() for x, y in own.items()}
    (meta / "episodes/chunk-000" if is_v3 else meta).mkdir(parents=True)
    tasks = [{"task_index": 0, "task": "lift the block"}]
    if is_v3:
        pq.write_table(pa.Table.from_pylist(listed), meta / "episodes/chunk-000/file-000.parquet")
        pq.write_table(pa.Table.from_pylist(tasks), meta / "tasks.parquet")
        (meta / "stats.json").write_text(json.dumps(statistics(every)))
    else:
        each = [{"episode_index": number, "stats": x} for number, x in enumerate(stats)]
        for stem, lines in {"episodes": listed, "tasks": tasks, "episodes_stats": each}.items():
            (meta / f"{stem}.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
    joints = {"dtype": "float32", "shape": [6], "names": JOINTS}
    features = {"observation.state": joints, "action": joints}
    features[CAMERA] = {"dtype": "video", "shape": [*case.size, 3], "names": ["h", "w", "channels"]}
    features["timestamp"] = {"dtype": "float32", "shape": [1], "names": None}
    features |= dict.fromkeys(COUNTERS, features["timestamp"] | {"dtype": "int64"})
    info = {"codebase_version": case.version, "fps": FPS, "chunks_size": 10_000, "total_tasks": 1}
    info |= {"total_episodes": case.episodes, "total_frames": case.episodes * LENGTH}
    info |= {"data_path": data, "video_path": video, "features": features}
    (meta / "info.json").write_text(json.dumps(info))


def run(command: list[str], must_pass: bool) -> tuple[float, float]:
    """Seconds on the clock, and the peak memory in MB."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package is compiled
    started = time.perf_counter()
    launch = [sys.executable, "-SIc", LAUNCH, *command]
    status, peak = subprocess.check_output(launch, env=environment).split()
    assert int(status) == 0 or (int(status) == 1 and not must_pass), command
    return time.perf_counter() - started, int(peak) * (
        1 if sys.platform == "darwin" else 1024
    ) / 1e6


def install_peer(folder: Path) -> str:
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", PEER], check=True)
    return str(folder / "bin/lerobot-doctor")


def main(doctor: str | None = None) -> None:
    print("| data set | `specnest check` | memory | lerobot-doctor | memory | times as fast |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        doctor = doctor or os.environ.get("LEROBOT_DOCTOR") or install_peer(Path(scratch, "peer"))
        for number, case in enumerate(CASES):
            write_data_set(root := Path(scratch, str(number)), case)
            ours, theirs = [], []
            for _ in range(case.turns):
                command = [sys.executable, "-m", "specnest", "check", "--strict", str(root)]
                ours.append(run(command, must_pass=True))
                theirs += [run([doctor, str(root)], must_pass=False)] if case.has_peer else []
            cells = [
                f"{seconds:.2f} s | {peak:.0f} MB"
                for seconds, peak in [min(ours), *sorted(theirs)[:1]]
            ]
            cells += [f"{min(theirs)[0] / min(ours)[0]:.1f}"] if theirs else [""] * 3
            print(f"| {case.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--doctor", help="the path of the program lerobot-doctor")
    main(parser.parse_args().doctor)
