import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import specnest as sn
from specnest import Spec, datasets
from support import need
from support.command import run
from support.data_sets import LENGTHS, places, robot_episodes, write_lerobot

pytestmark = pytest.mark.parametrize("version", [2, 3])

IMAGES = {("observation.images.front",): "video", ("observation.images.wrist",): "image"}
STATE = ("observation.state",)


def test_a_clean_data_set(version):
    report = datasets.check(write_lerobot("robot", version))
    assert (report.ok, report.episodes, report.unchecked) == (True, 4, IMAGES)
    declared = sn.load("robot/meta/info.json")
    assert declared["timestamp"] == Spec((1,), "float32")
    assert datasets.infer("robot") == declared
    summary = datasets.summarize("robot")
    actions = np.concatenate([episode["action"] for episode in robot_episodes()])
    np.testing.assert_allclose(summary.mean["action"], actions.astype(float).mean(axis=0))
    assert summary.count["timestamp"].tolist() == [sum(LENGTHS)]
    assert summary.mean["observation.images.front"] is None


@pytest.mark.parametrize("pieces", ["large", "tiny"])
def test_bad_values_are_located_in_each_episode(version, pieces, request):
    if pieces == "tiny":
        request.getfixturevalue("tiny_pieces")
    episodes = robot_episodes()
    episodes[2]["observation.state"][5, 1] = episodes[3]["observation.state"][0, 2] = np.nan
    episodes[1]["action"][[3, 6], 2] = 9
    episodes[3]["timestamp"][2] = np.nan
    write_lerobot("robot", version, episodes)
    spec = sn.load("robot/meta/info.json") | {"action": Spec((3,), "float32", -1, 1)}
    report = datasets.check("robot", spec)
    assert places(report) == [
        (1, ("action",), "bounds", (3, 2)),
        (2, STATE, "nan", (5, 1)),
        (3, STATE, "nan", (0, 2)),
        (3, ("timestamp",), "nan", (2, 0)),
    ]
    file = "episode_000001" if version == 2 else "file-000"
    assert str(report.violations[0]) == (
        f"robot/data/chunk-000/{file}.parquet: episode 1: action[3, 2]: "
        "9.0 is above the maximum 1.0 (2 of 21 values out of bounds)"
    )


def test_a_changed_dtype_and_a_missing_key(version):
    episodes = robot_episodes()
    for episode in episodes[2:]:
        episode["action"] = episode["action"].astype(float)
        episode["observation.stat"] = episode.pop("observation.state")
    faults = datasets.check(write_lerobot("robot", version, episodes)).violations
    assert [(v.path, v.kind) for v in faults] == (4 - version) * [
        (STATE, "missing"),
        (("observation.stat",), "extra"),
        (("action",), "dtype"),
    ]
    assert "'observation.stat' instead" in faults[0].detail
    assert faults[0].source.file.endswith("000002.parquet" if version == 2 else "file-001.parquet")


def test_an_episode_of_the_wrong_length(version):
    episodes = robot_episodes()
    episodes[1] = {key: array[:-2] for key, array in episodes[1].items()}
    (fault,) = datasets.check(write_lerobot("robot", version, episodes)).violations
    assert (fault.source.episode, fault.kind, fault.value, fault.expected) == (1, "length", 5, 7)


def test_files_that_are_lost_cut_or_spare(version):
    first, second, *_ = sorted(Path(write_lerobot("robot", version)).glob("data/*/*"))
    shutil.copy(first, first.with_name("spare.parquet"))
    first.with_name("._hidden.parquet").write_text("left by macOS")
    first.unlink()
    os.truncate(second, 100)
    kinds = {Path(v.source.file).name: v.kind for v in datasets.check("robot").violations}
    assert kinds == {first.name: "missing", second.name: "unreadable", "spare.parquet": "length"}


def test_damaged_metadata_is_one_fault(version):
    os.truncate(Path(write_lerobot("robot", version), "meta/info.json"), 50)
    report = datasets.check(["robot", write_lerobot("other", version)])
    assert ([v.source.file for v in report.violations], report.episodes) == (
        ["robot/meta/info.json"],
        4,
    )


def test_a_policys_features(version):
    def check(state, image, camera="front"):
        inputs = {
            "observation.state": {"type": "STATE", "shape": state},
            f"observation.images.{camera}": {"type": "VISUAL", "shape": image},
        }
        outputs = {"action": {"type": "ACTION", "shape": [3]}}
        config = {"type": "act", "input_features": inputs, "output_features": outputs}
        Path("config.json").write_text(json.dumps(config))
        return datasets.check("robot", sn.load("config.json"), allow_extra_keys=True)

    write_lerobot("robot", version)
    assert check([3], [3, 1080, 1920]).ok
    assert check([8], [3, 256, 256]).totals.keys() == {
        (STATE, "shape"),
        (*list(IMAGES)[:1], "shape"),
    }
    assert "the file has 'observation.images.front' instead" in str(check([3], [3, 9, 9], "fronts"))


def test_totals_that_differ(version):
    report = datasets.check(write_lerobot("subset", version, total_episodes=30, total_frames=22))
    assert (report.ok, report.unchecked.keys() - IMAGES) == (True, {("total_episodes",)})
    meta = Path(write_lerobot("robot", version), "meta")
    shutil.rmtree(meta / "episodes") if version == 3 else (meta / "episodes.jsonl").unlink()
    assert datasets.check("robot").ok
    min(Path("robot").glob("data/*/*")).unlink()
    assert places(datasets.check("robot")) == [(None, (), "missing", None)]


def change_actions(change):
    """In the file of episode 0."""
    pa, pq, file = need("pyarrow"), need("pyarrow.parquet"), min(Path("robot").glob("data/*/*"))
    table = pq.read_table(file)
    actions = change(pa, table["action"].to_pylist())
    pq.write_table(table.drop_columns("action").append_column("action", actions), file)


def test_bytes_where_numbers_are_declared(version):
    write_lerobot("robot", version)
    change_actions(lambda pa, rows: pa.array([b"x"] * len(rows)))
    assert datasets.check("robot").totals.keys() == {(("action",), "dtype")}


def test_stats_leave_out_just_the_faulty_episodes(version):
    episodes = robot_episodes()
    episodes[3] = {key: array[:-2] for key, array in episodes[3].items()}
    write_lerobot("robot", version, episodes)
    change_actions(lambda pa, rows: pa.array([None, *rows[1:]], pa.list_(pa.float32())))
    result = run("stats robot --observed-spec seen.json --json")
    fields = json.loads(result.out)
    faults = [(x["source"]["episode"], x["kind"]) for x in fields["violations"]]
    assert (fields["episodes"], faults) == (2, [(0, "null"), (3, "length")])
    seen = sn.load("seen.json")["episode_index"]
    assert (seen.minimum.item(), seen.maximum.item()) == (1, 2)
