"""Write small data sets in each format."""

import io
import json
import warnings
from pathlib import Path

import numpy as np

import specnest as sn
from support import need

JOINTS = ["shoulder", "elbow", "gripper"]
LENGTHS = [5, 7, 6, 4]
FEATURES = {
    "action": {"dtype": "float32", "shape": [3], "names": JOINTS},
    "observation.state": {"dtype": "float32", "shape": [3], "names": {"motors": JOINTS}},
    "observation.grid": {"dtype": "int32", "shape": [2, 2], "names": None},
    "observation.images.front": {"dtype": "video", "shape": [48, 64, 3], "names": ["h", "w", "c"]},
    "observation.images.wrist": {"dtype": "image", "shape": [48, 64, 3], "names": None},
    "timestamp": {"dtype": "float32", "shape": [1], "names": None},
} | {
    key: {"dtype": "int64", "shape": [1], "names": None}
    for key in ("frame_index", "episode_index", "index", "task_index")
}


def column(array):
    pa = need("pyarrow")
    values = pa.array(np.ravel(array))
    for size in reversed(np.shape(array)[1:]):
        values = pa.FixedSizeListArray.from_arrays(values, size)
    return values


def _struct(nest):
    if not isinstance(nest, dict):
        return column(nest)
    return need("pyarrow").StructArray.from_arrays(list(map(_struct, nest.values())), list(nest))


def flat(nest, prefix=""):
    if not isinstance(nest, dict):
        return {prefix[:-1]: nest}
    return {k: v for key in nest for k, v in flat(nest[key], f"{prefix}{key}/").items()}


def write_npz(path, nest):
    np.savez_compressed(f"{path}.npz", **flat(nest))
    return f"{path}.npz"


def write_hdf5(path, nest):
    with need("h5py").File(f"{path}.h5", "w") as file:
        for name, array in flat(nest).items():
            file[name] = array
    return f"{path}.h5"


def write_parquet(path, nest):
    table = need("pyarrow").table({key: _struct(child) for key, child in nest.items()})
    need("pyarrow.parquet").write_table(table, f"{path}.parquet", row_group_size=7)
    return f"{path}.parquet"


def write_zarr(path, nest, zarr_format=3):
    root = need("zarr").open_group(f"{path}.zarr", mode="w", zarr_format=zarr_format)
    for name, array in flat(nest).items():
        root.create_array(name, data=array, chunks=tuple(max(n // 2, 1) for n in array.shape))
    return f"{path}.zarr"


def write_zarr2(path, nest):
    return write_zarr(path, nest, zarr_format=2)


def write_buffer(path, nest):
    rows = len(next(iter(flat(nest).values())))
    buffer = flat(sn.allocate(sn.infer([nest], outer_rank=1), rows, path=path))
    for name, array in flat(nest).items():
        buffer[name][...] = array
    return path


WRITERS = [write_npz, write_hdf5, write_parquet, write_zarr, write_zarr2, write_buffer]


def robot_episodes():
    random = np.random.default_rng(0)
    return [
        {
            "action": random.uniform(-1, 1, (length, 3)).astype("float32"),
            "observation.state": random.uniform(-1, 1, (length, 3)).astype("float32"),
            "observation.grid": np.ones((length, 2, 2), "int32"),
            "timestamp": np.arange(length, dtype="float32") / 30,
            "frame_index": np.arange(length),
            "episode_index": np.full(length, number),
            "index": np.arange(length) + sum(LENGTHS[:number]),
            "task_index": np.full(length, number % 2),
        }
        for number, length in enumerate(LENGTHS)
    ]


def camera_frames(count, shape=(48, 64, 3)):
    """A bright square that moves over a gradient."""
    frames = np.zeros((count, *shape), "uint8")
    frames += np.linspace(40, 120, shape[1]).astype("uint8")[:, None]
    for at, frame in enumerate(frames):
        frame[8:20, 3 * at % (shape[1] - 12) :][:, :12] = 230
    return frames


def encoded(frame, image_format="PNG"):
    need("PIL.Image").fromarray(frame).save(file := io.BytesIO(), image_format)
    return file.getvalue()


def write_video(path, frames, fps=30, codec="mpeg4", key_every=2, **options):
    """With its header in front, as LeRobot's joined files have it."""
    av = need("av")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options={"movflags": "faststart"}) as file:
        stream = file.add_stream(codec, fps, options={"g": str(key_every), "qmax": "3"} | options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuv420p"
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame))))
        file.mux(stream.encode())


def statistics(episodes):
    """As LeRobot stores them."""
    stats = {}
    for key in set.intersection(*map(set, episodes)):
        values = np.concatenate([episode[key] for episode in episodes]).astype(float)
        values = values if values.ndim > 1 else values[:, None]
        with np.errstate(all="ignore"):
            figures = {x: getattr(values, x)(0).tolist() for x in ("min", "max", "mean", "std")}
        stats[key] = figures | {"count": [len(values)]}
    pixels = {"min": 0.1, "max": 0.9, "mean": 0.4, "std": 0.2}
    cameras = [key for key in FEATURES if "images" in key]
    of_camera = {name: [[[x]]] * 3 for name, x in pixels.items()} | {"count": [3]}
    return dict(sorted(stats.items())) | dict.fromkeys(cameras, of_camera)


def write_lerobot(path, version, episodes=None, **changes):
    """Versions 2 and 2.1 have a file for each episode. Version 3 has one for each two, here."""
    pa, pq, root = need("pyarrow"), need("pyarrow.parquet"), Path(path)
    episodes, numbers = episodes or robot_episodes(), range(len(LENGTHS))
    tasks, front = ["pick", "place"], "observation.images.front"

    def table(episode):
        columns = {key: column(array) for key, array in episode.items()}
        grid = columns["observation.grid"]
        columns["observation.grid"] = grid.cast(pa.list_(pa.list_(pa.int32())))
        images = [{"bytes": encoded(x), "path": "0.png"} for x in camera_frames(len(grid))]
        return pa.table(columns | {"observation.images.wrist": images})

    def write(name, table):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, root / name)

    def write_lines(name, lines):
        (root / "meta" / name).write_text("".join(json.dumps(line) + "\n" for line in lines))

    tables, each = list(map(table, episodes)), [statistics([episode]) for episode in episodes]
    listed = [{"episode_index": n, "tasks": [tasks[n % 2]], "length": LENGTHS[n]} for n in numbers]
    (root / "meta").mkdir(parents=True)
    if version < 3:
        data = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
        videos = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        for n in numbers:
            fields = {"episode_chunk": n // 3, "episode_index": n, "video_key": front}
            write(data.format(**fields), tables[n])
            write_video(root / videos.format(**fields), camera_frames(LENGTHS[n]))
        write_lines("episodes.jsonl", listed)
        write_lines("tasks.jsonl", [{"task_index": n, "task": x} for n, x in enumerate(tasks)])
    else:
        data = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
        videos = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
        for n in (0, 1):
            fields = {"chunk_index": 0, "file_index": n, "video_key": front}
            write(data.format(**fields), pa.concat_tables(tables[2 * n : 2 * n + 2]))
            write_video(root / videos.format(**fields), camera_frames(sum(LENGTHS[2 * n :][:2])))
        for n, entry in enumerate(listed):
            start, first = sum(LENGTHS[:n]), sum(LENGTHS[n - n % 2 : n])
            entry |= {"dataset_from_index": start, "dataset_to_index": start + LENGTHS[n]}
            for folder in ("data", f"videos/{front}"):
                entry |= {f"{folder}/chunk_index": 0, f"{folder}/file_index": n // 2}
            entry[f"videos/{front}/from_timestamp"] = first / 30
            entry[f"videos/{front}/to_timestamp"] = (first + LENGTHS[n]) / 30
            entry |= flat({"stats": each[n]})
        write("meta/episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(listed))
        write("meta/tasks.parquet", pa.table({"task_index": [0, 1], "__index_level_0__": tasks}))
    if version == 2.1:
        lines = [{"episode_index": n, "stats": each[n]} for n in numbers]
        write_lines("episodes_stats.jsonl", lines)
    else:
        (root / "meta/stats.json").write_text(json.dumps(statistics(episodes)))
    info = {"codebase_version": f"v{version:.1f}", "total_episodes": 4, "chunks_size": 3, "fps": 30}
    info |= {"total_frames": sum(LENGTHS), "total_tasks": 2}
    info |= {"data_path": data, "video_path": videos, "features": FEATURES} | changes
    (root / "meta/info.json").write_text(json.dumps(info))
    return path


def minari_spaces():
    spaces = need("gymnasium").spaces
    observations = {
        "joints": spaces.Box(np.float32([-1, -np.inf, 0]), np.float32([1, np.inf, 0.04])),
        "camera": spaces.Box(0, 255, (32, 32, 3), "uint8"),
        "grid": spaces.Box(0, 9, (2, 2), "int32"),
        "pair": spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiBinary(2)]),
        "mission": spaces.Text(5, min_length=2, charset="abc"),
    }
    actions = {"move": spaces.Box(-1, 1, (2,)), "gears": spaces.MultiDiscrete([2, 3])}
    return spaces.Dict(observations, seed=0), spaces.Dict(actions, seed=0)


def write_minari(path, data_format, spoil=lambda episode: None, jpeg=True):
    """With Minari's own writer. `spoil` can change the fields of episode 2."""
    need("minari")
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    def gathered(values):
        if isinstance(values[0], dict):
            return {key: gathered([value[key] for value in values]) for key in values[0]}
        if isinstance(values[0], tuple):
            return tuple(map(gathered, zip(*values, strict=True)))
        return list(values) if isinstance(values[0], str) else np.stack(values)

    Path(path).mkdir()
    seen, done = minari_spaces()
    storage = MinariStorage.new(
        Path(path, "data").absolute(), seen, done, None, data_format, jpeg_encoding=jpeg
    )
    for number, length in enumerate(LENGTHS):
        fields = {
            "observations": gathered([seen.sample() for _ in range(length + 1)]),
            "actions": gathered([done.sample() for _ in range(length)]),
            "rewards": [0.5 if number else 0] * length,
            "terminations": [False] * length,
            "truncations": [False] * length,
            "infos": {"success": np.zeros(length + 1, bool)},
        }
        if number == 2:
            spoil(fields)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            storage.update_episodes([EpisodeBuffer(**fields)])
    return path


def places(report):
    return [(v.source.episode, v.path, v.kind, v.index) for v in report.violations]
