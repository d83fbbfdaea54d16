"""Faults to plant in a LeRobot folder of any version. Those of one episode go into episode 1."""

import io
import json
import os
import shutil
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from support import need
from support.data_sets import encoded, write_video

STATE, CAMERA = "observation.state", "observation.images.front"


class Robot:
    """Changes the files of a data set."""

    def __init__(self, root):
        self.root = Path(root)
        self.info = json.loads((self.root / "meta/info.json").read_text())
        self.version = float(self.info["codebase_version"][1:])
        # Episode 1 is in the first file of version 3, and in the second of version 2.
        self.data = sorted(self.root.glob("data/*/*.parquet"))[self.version < 3]
        videos = sorted(self.root.glob("videos/**/*.mp4"))
        self.video = videos[self.version < 3] if videos else None

    def change_json(self, name, change):
        document = json.loads((self.root / name).read_text())
        change(document)
        (self.root / name).write_text(json.dumps(document))

    def change_info(self, **fields):
        self.change_json("meta/info.json", lambda info: info.update(fields))

    def change_feature(self, key, **fields):
        self.change_json("meta/info.json", lambda info: info["features"][key].update(fields))

    def change_table(self, file, change):
        """`change` is given the rows, as a list of dicts."""
        pa, pq = need("pyarrow"), need("pyarrow.parquet")
        rows = (table := pq.read_table(file)).to_pylist()
        change(rows)
        pq.write_table(pa.Table.from_pylist(rows, table.schema), file)

    def change_lines(self, name, change):
        rows = list(map(json.loads, (self.root / name).read_text().splitlines()))
        change(rows)
        (self.root / name).write_text("".join(json.dumps(row) + "\n" for row in rows))

    def change_listing(self, change):
        if self.version < 3:
            return self.change_lines("meta/episodes.jsonl", change)
        return self.change_table(next(self.root.glob("meta/episodes/*/*")), change)

    def change_column(self, key, change):
        """`change` is given episode 1's values, and returns the new ones."""

        def in_rows(rows):
            own = [row for row in rows if row["episode_index"] == 1]
            values = change(np.array([row[key] for row in own]))
            for row, value in zip(own, values.tolist(), strict=True):
                row[key] = value

        self.change_table(self.data, in_rows)

    def set(self, key, index, value):
        def change(values):
            values[index] = value(values) if callable(value) else value
            return values

        self.change_column(key, change)

    def change_images(self, change):
        key = next(key for key, x in self.info["features"].items() if x["dtype"] == "image")

        def of_cells(cells):
            images = change([cell["bytes"] for cell in cells])
            return np.array([{"bytes": image, "path": "0.png"} for image in images])

        self.change_column(key, of_cells)

    def change_video(self, change, fps=30):
        """`change` is given all frames of the file, and the slice that is episode 1's."""
        with need("av").open(str(self.video)) as file:
            frames = np.stack([x.to_ndarray(format="rgb24") for x in file.decode(video=0)])
        numbers = need("pyarrow.parquet").read_table(self.data)["episode_index"].to_pylist()
        own = slice(numbers.index(1), numbers.index(1) + numbers.count(1))
        write_video(self.video, change(frames, own), fps)

    def change_stats(self, change):
        """Of the state, in the file that LeRobot normalises by."""
        if self.version == 2.1:
            self.change_lines("meta/episodes_stats.jsonl", lambda x: change(x[1]["stats"][STATE]))
        else:
            self.change_json("meta/stats.json", lambda stats: change(stats[STATE]))

    def meta(self, stem):
        return next((self.root / "meta").glob(f"*{stem}*"))


def filled(value):
    def change(frames, own):
        frames[own] = frames[own][0] if value is None else value
        return frames

    return change


def dark_from_halfway(frames, own):
    frames[(own.start + own.stop) // 2 - 1 : own.stop] = 0
    return frames


def cut(file, share):
    os.truncate(file, int(file.stat().st_size * share))


def cut_into_episode(robot):
    """So that the header, which is in front, still tells of every frame."""
    robot.change_video(lambda frames, own: frames)
    numbers = need("pyarrow.parquet").read_table(robot.data)["episode_index"].to_pylist()
    with need("av").open(str(robot.video)) as file:
        places = [packet.pos for packet in file.demux(video=0)]
    os.truncate(robot.video, places[numbers.index(1) + numbers.count(1) - 1] + 3)


def scramble_video(robot):
    with need("av").open(str(robot.video)) as file:
        packets = [(packet.pos, packet.size) for packet in file.demux(video=0) if packet.size]
    data = bytearray(robot.video.read_bytes())
    for start, size in packets[1:]:
        data[start : start + size] = b"\xff" * size
    robot.video.write_bytes(data)


def decoded(image):
    return np.asarray(need("PIL.Image").open(io.BytesIO(image)))


def dark_noise(image):
    random = np.random.default_rng(list(image[-40:]))
    return encoded(random.integers(0, 12, decoded(image).shape, "uint8"))


def names(robot):
    listed = robot.info["features"]["action"]["names"]
    return listed[0] if isinstance(listed[0], list) else listed


def shift(row, key, by):
    row[key] += by


class Planted(NamedTuple):
    plant: object
    rule: str
    words: str  # that the message has
    episode: int | None = 1  # None for a fault that need not be of one episode
    is_warning: bool = False
    needs: str = ""  # "video", "image" or a version
    kind: str = ""  # unless it is the rule's name

    def suits(self, robot):
        dtypes = [feature["dtype"] for feature in robot.info["features"].values()]
        return set(self.needs.split()) <= {f"v{robot.version}", *dtypes}


def _video(plant, words, rule="videos", is_warning=False):
    return Planted(plant, rule, words, 1, is_warning, "video")


def _image(change, words, is_warning=False):
    return Planted(lambda r: r.change_images(change), "images", words, 1, is_warning, "image")


def _column(key, change, rule, words, is_warning=False):
    return Planted(lambda r: r.change_column(key, change), rule, words, 1, is_warning)


def _stats(change, words, is_warning=False):
    return Planted(lambda r: r.change_stats(change), "stats", words, None, is_warning)


def _listing(key, by, rule, words):
    def plant(robot):
        robot.change_listing(lambda rows: shift(rows[1], key, by))

    return Planted(plant, rule, words, 1, False, "v3.0" if rule != "videos" else "v3.0 video")


def _from_row_3(step):
    return lambda values: values + step * (np.arange(len(values)) >= 3)


PLANTED = {
    "video missing": _video(lambda r: r.video.unlink(), "the video is missing"),
    "video empty": _video(lambda r: cut(r.video, 0), "cannot be opened"),
    "video cut in its header": _video(lambda r: cut(r.video, 0.02), "cannot be opened"),
    "video cut short": _video(cut_into_episode, "cut short"),
    "video a frame too short": _video(
        lambda r: r.change_video(lambda x, own: x[: own.stop - 1]), "too short"
    ),
    "video of another size": _video(
        lambda r: r.change_video(lambda x, own: x[:, :32]), "size is 32 x"
    ),
    "video on its side": _video(
        lambda r: r.change_video(lambda x, own: x.swapaxes(1, 2)), "the video's size is"
    ),
    "video at another rate": _video(lambda r: r.change_video(lambda x, own: x, 25), "is 25 fps"),
    "video at 29.97 fps": _video(
        lambda r: r.change_video(lambda x, own: x, Fraction(30000, 1001)), "is 29.97 fps"
    ),
    "video that does not decode": _video(scramble_video, "does not decode", "images"),
    "black video": _video(lambda r: r.change_video(filled(0)), "blank", "images", True),
    "green video": _video(lambda r: r.change_video(filled((0, 135, 0))), "blank", "images", True),
    "video dark from halfway": _video(
        lambda r: r.change_video(dark_from_halfway), "blank", "images", True
    ),
    "frozen video": _video(lambda r: r.change_video(filled(None)), "all alike", "images", True),
    "video off the frame grid": _listing(
        f"videos/{CAMERA}/from_timestamp", -0.01, "videos", "off the episode's timestamps"
    ),
    "clips that overlap": _listing(f"videos/{CAMERA}/from_timestamp", -0.1, "videos", "inside"),
    "image that does not decode": _image(lambda x: [x[0], b"junk", *x[2:]], "does not decode"),
    "image cut short": _image(lambda x: [x[0], x[1][:100], *x[2:]], "does not decode"),
    "image that is null": _image(lambda x: [None, *x[1:]], "holds no image"),
    "images of another size": _image(lambda x: [encoded(decoded(a)[:32]) for a in x], "(32, "),
    "one image of another size": _image(
        lambda x: [x[0], encoded(decoded(x[1])[:32]), *x[2:]], "[1]: the frame's size is (32, "
    ),
    "grey images": _image(lambda x: [encoded(decoded(a)[..., 0]) for a in x], ", 1), but"),
    "black images": _image(lambda x: [encoded(decoded(a) * 0) for a in x], "blank", True),
    "black images with noise": _image(lambda x: [dark_noise(a) for a in x], "blank", True),
    "frozen images": _image(lambda x: x[:1] * len(x), "all alike", True),
    "timestamps restart": _column("timestamp", _from_row_3(-0.1), "time", "restart"),
    "timestamps jump": _column("timestamp", _from_row_3(0.5), "time", "jump"),
    "timestamps at another rate": _column("timestamp", lambda x: x * 1.5, "time", "rate, 20 fps"),
    "timestamps in milliseconds": _column("timestamp", lambda x: x * 1000, "time", "another rate"),
    "timestamps rounded": _column("timestamp", lambda x: x.round(3), "time", "are uneven"),
    "timestamps start late": _column("timestamp", lambda x: x + 2, "time", "do not start at 0"),
    "timestamps all zero": _column("timestamp", lambda x: x * 0, "time", "do not advance"),
    "timestamp 0.3 ms off": Planted(
        lambda r: r.set("timestamp", 2, lambda x: x[2] + 3e-4), "time", "jump"
    ),
    "timestamps drift": _column("timestamp", lambda x: x * 1.002, "time", "drift")._replace(
        needs="video"
    ),
    "frame_index repeated": Planted(lambda r: r.set("frame_index", 3, 2), "indices", "repeated"),
    "frame_index skipped": _column("frame_index", _from_row_3(1), "indices", "is 4, where 3"),
    "frame_index from 1": _column("frame_index", lambda x: x + 1, "indices", "is 1, where 0"),
    "index repeated": Planted(lambda r: r.set("index", 3, lambda x: x[2]), "indices", "repeated"),
    "index skipped": _column("index", _from_row_3(1), "indices", "skipped"),
    "index restarts": _column("index", lambda x: x - x[0], "indices", " 0"),
    "episode_index wrong in a row": Planted(
        lambda r: r.set("episode_index", 3, 2), "indices", "has this row in episode 1"
    ),
    "episode_index wrong": _column("episode_index", lambda x: x * 0, "indices", "in episode 1"),
    "row range shifted": _listing("dataset_from_index", 2, "indices", "dataset_from_index"),
    "row range too long": _listing("dataset_to_index", 2, "indices", "dataset_to_index"),
    "unknown task": Planted(lambda r: r.set("task_index", 2, 99), "indices", "is 99, which names"),
    "negative task": _column("task_index", lambda x: x * 0 - 1, "indices", "is -1, which names"),
    "tasks missing": Planted(lambda r: r.meta("tasks").unlink(), "indices", "its tasks", None),
    "tasks damaged": Planted(
        lambda r: cut(r.meta("tasks"), 0.3), "indices", "cannot be read", None, kind="unreadable"
    ),
    "wrong total_frames": Planted(
        lambda r: r.change_info(total_frames=9999), "totals", "says 9999", None, True
    ),
    "wrong total_episodes": Planted(
        lambda r: r.change_info(total_episodes=99), "totals", "says 99", None, True
    ),
    "wrong total_tasks": Planted(
        lambda r: r.change_info(total_tasks=7), "totals", "says 7", None, True
    ),
    "stale mean": _stats(
        lambda x: x.update(mean=[mean + 0.05 for mean in x["mean"]]), "stored mean of ", True
    ),
    "stale deviation": _stats(lambda x: shift(x["std"], 1, 0.1), "stored std of ", True),
    "stale count": _stats(lambda x: shift(x["count"], 0, 5), "count", True),
    "stale quantile": _stats(lambda x: x.update(q99=[500] * len(x["max"])), "q99 of ", True),
    "statistics with NaN": _stats(lambda x: shift(x["max"], 0, np.nan), "is nan", True),
    "statistics without std": _stats(lambda x: x.pop("std"), "lack std", True),
    "misshapen statistics": _stats(lambda x: x["mean"].pop(), "has shape"),
    "statistics of text": _stats(lambda x: x.update(min="low"), "no array of numbers"),
    "statistics damaged": Planted(
        lambda r: cut(r.meta("stats"), 0.4), "stats", "cannot be read", None, kind="unreadable"
    ),
    "episode's statistics stale": _column(
        STATE, lambda x: x * 0.8, "stats", "stale", True
    )._replace(episode=None),
    "infinity": Planted(lambda r: r.set(STATE, (2, 1), np.inf), "finite", "inf", kind="infinite"),
    "too few names": Planted(
        lambda r: r.change_feature("action", names=names(r)[1:]), "names", "but its shape", None
    ),
    "repeated names": Planted(
        lambda r: r.change_feature("action", names=[*names(r)[1:], names(r)[1]]),
        "names",
        "repeated",
        None,
    ),
    "episode in degrees": _column(STATE, np.degrees, "outliers", "in degrees", True),
    "episode 57 times smaller": _column(STATE, np.radians, "outliers", "in radians", True),
    "one joint in degrees": Planted(
        lambda r: r.set(STATE, np.s_[:, 1], lambda x: np.degrees(x[:, 1])),
        "outliers",
        "in degrees",
        1,
        True,
    ),
    "one wild value": Planted(lambda r: r.set(STATE, (2, 0), 1e6), "outliers", "1e+06", 1, True),
    "stuck joints": Planted(
        lambda r: r.set(STATE, np.s_[:, :2], 0.3), "outliers", "stuck", 1, True
    ),
    "joint stuck far away": Planted(
        lambda r: r.set(STATE, np.s_[:, 0], 90), "outliers", "is stuck", 1, True
    ),
    "actions all zero": _column("action", lambda x: x * 0, "outliers", "stuck", True),
}


def as_in_the_hubs_cache(root, cache):
    """Each file is a link into `blobs`."""
    repository = Path(cache, "datasets--lab--robot")
    snapshot = repository / "snapshots" / ("5e" * 20)
    (repository / "blobs").mkdir(parents=True)
    for number, file in enumerate(x for x in Path(root).rglob("*") if x.is_file()):
        blob, link = repository / "blobs" / f"{number:064x}", snapshot / file.relative_to(root)
        shutil.copy(file, blob)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(blob, link.parent))
    return snapshot
