"""Write a LeRobot data set that has only an action, with named joints."""

import json
from pathlib import Path

import numpy as np

from support import need
from support.data_sets import column

_COUNTERS = ("frame_index", "episode_index", "index", "task_index")


def write_arm(path, actions, names):
    """In version 2.1, with a file for each episode's array of actions."""
    root, done = Path(path), 0
    (root / "meta").mkdir(parents=True)
    (root / "data").mkdir()
    for number, action in enumerate(actions):
        steps = np.arange(len(action))
        counters = steps, steps * 0 + number, steps + done, steps * 0
        arrays = {"action": np.float32(action), "timestamp": np.float32(steps / 10)}
        arrays |= dict(zip(_COUNTERS, counters, strict=True))
        table = need("pyarrow").table({key: column(array) for key, array in arrays.items()})
        need("pyarrow.parquet").write_table(table, root / f"data/episode_{number:06d}.parquet")
        done += len(action)
    features = {
        "action": {"dtype": "float32", "shape": [len(names)], "names": list(names)},
        "timestamp": {"dtype": "float32", "shape": [1]},
        **{key: {"dtype": "int64", "shape": [1]} for key in _COUNTERS},
    }
    info = {"codebase_version": "v2.1", "fps": 10, "features": features, "chunks_size": 1000}
    info |= {"total_episodes": len(actions), "total_frames": done, "total_tasks": 1}
    info["data_path"] = "data/episode_{episode_index:06d}.parquet"
    episodes = [
        {"episode_index": number, "tasks": ["wave"], "length": len(action)}
        for number, action in enumerate(actions)
    ]
    (root / "meta/info.json").write_text(json.dumps(info))
    (root / "meta/tasks.jsonl").write_text(json.dumps({"task_index": 0, "task": "wave"}))
    (root / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, episodes)))
    stats = [
        {"episode_index": number, "stats": {"action": _figures(np.float32(action))}}
        for number, action in enumerate(actions)
    ]
    (root / "meta/episodes_stats.jsonl").write_text("\n".join(map(json.dumps, stats)))
    return path


def _figures(action):
    finite = np.ma.masked_invalid(action.astype(float))
    figures = {name: getattr(finite, name)(0).tolist() for name in ("min", "max", "mean", "std")}
    return figures | {"count": [len(action)]}
