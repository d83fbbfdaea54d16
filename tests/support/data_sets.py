"""Write small data sets in each format."""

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
    "observation.images.front": {
        "dtype": "video",
        "shape": [1080, 1920, 3],
        "names": ["h", "w", "c"],
    },
    "observation.images.wrist": {"dtype": "image", "shape": [48, 64, 3], "names": None},
    "timestamp": {"dtype": "float32", "shape": [1], "names": None},
    "episode_index": {"dtype": "int64", "shape": [1], "names": None},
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
            "episode_index": np.full(length, number),
        }
        for number, length in enumerate(LENGTHS)
    ]


def write_lerobot(path, version, episodes=None, **changes):
    """Version 2 has a file for each episode. Version 3 has one for each two, here."""
    pa, pq, root = need("pyarrow"), need("pyarrow.parquet"), Path(path)

    def table(episode):
        columns = {key: column(array) for key, array in episode.items()}
        grid = columns["observation.grid"]
        columns["observation.grid"] = grid.cast(pa.list_(pa.list_(pa.int32())))
        columns["observation.images.wrist"] = [{"bytes": b"PNG", "path": "0.png"}] * len(grid)
        return pa.table(columns)

    def write(name, table):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, root / name)

    tables, numbers = list(map(table, episodes or robot_episodes())), range(len(LENGTHS))
    (root / "meta").mkdir(parents=True)
    if version == 2:
        template = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
        for n in numbers:
            write(template.format(episode_chunk=n // 3, episode_index=n), tables[n])
        lines = [
            json.dumps({"episode_index": n, "tasks": [], "length": LENGTHS[n]}) for n in numbers
        ]
        (root / "meta/episodes.jsonl").write_text("\n".join(lines) + "\n")
    else:
        template = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
        for n in (0, 1):
            pair = pa.concat_tables(tables[2 * n : 2 * n + 2])
            write(template.format(chunk_index=0, file_index=n), pair)
        listed = {"episode_index": numbers, "length": LENGTHS, "tasks": [["pick"]] * 4}
        listed |= {"data/chunk_index": [0] * 4, "data/file_index": [0, 0, 1, 1]}
        write("meta/episodes/chunk-000/file-000.parquet", pa.table(listed))
    info = {"codebase_version": f"v{version}.0", "total_episodes": 4, "chunks_size": 3, "fps": 30}
    info |= {"data_path": template, "features": FEATURES} | changes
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
