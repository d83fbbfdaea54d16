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
from support.data_sets import (
    FEATURES,
    JOINTS,
    LENGTHS,
    encoded,
    places,
    robot_episodes,
    write_lerobot,
)
from support.planted import CAMERA, PLANTED, Robot, as_in_the_hubs_cache

STATE = ("observation.state",)


@pytest.fixture(params=[2, 3])
def version(request):
    return request.param


def test_a_clean_data_set(version):
    report = datasets.check(write_lerobot("robot", version))
    assert (report.ok, report.episodes, report.unchecked) == (True, 4, {})
    declared = sn.load("robot/meta/info.json")
    assert declared["timestamp"] == Spec((1,), "float32")
    inferred = datasets.infer("robot")
    assert {key: (x.shape, x.dtype) for key, x in inferred.items()} == {
        key: (x.shape, x.dtype) for key, x in declared.items()
    }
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
    report = datasets.check("robot", spec, skip="time")
    assert places(report) == [
        (1, ("action",), "bounds", (3, 2)),
        (2, STATE, "nan", (5, 1)),
        (3, STATE, "nan", (0, 2)),
        (3, ("timestamp",), "nan", (2, 0)),
    ]
    file = "episode_000001" if version == 2 else "file-000"
    assert str(report.violations[0]) == (
        f"robot/data/chunk-000/{file}.parquet: episode 1: action[3, 2] (gripper): "
        "9.0 is above the maximum 1.0 (2 of 21 values out of bounds)"
    )


def test_a_changed_dtype_and_a_missing_key(version):
    episodes = robot_episodes()
    for episode in episodes[2:]:
        episode["action"] = episode["action"].astype(float)
        episode["observation.stat"] = episode.pop("observation.state")
    faults = datasets.check(write_lerobot("robot", version, episodes), skip="stats").violations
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
    (fault,) = datasets.check(write_lerobot("robot", version, episodes), skip="indices").violations
    assert (fault.source.episode, fault.kind, fault.value, fault.expected) == (1, "length", 5, 7)


def test_files_that_are_lost_cut_or_spare(version):
    first, second, *_ = sorted(Path(write_lerobot("robot", version)).glob("data/*/*"))
    shutil.copy(first, first.with_name("spare.parquet"))
    first.with_name("._hidden.parquet").write_text("left by macOS")
    first.unlink()
    os.truncate(second, 100)
    report = datasets.check("robot", skip="indices")
    kinds = {Path(v.source.file).name: v.kind for v in report.violations}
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
    assert check([3], [3, 48, 64]).ok
    assert check([8], [3, 256, 256]).totals.keys() == {
        (STATE, "shape"),
        ((CAMERA,), "shape"),
    }
    assert "the file has 'observation.images.front' instead" in str(check([3], [3, 9, 9], "fronts"))


def test_without_its_list_of_episodes(version):
    meta = Path(write_lerobot("robot", version), "meta")
    shutil.rmtree(meta / "episodes") if version == 3 else (meta / "episodes.jsonl").unlink()
    (fault,) = (report := datasets.check("robot")).violations
    assert (fault.kind, report.episodes) == ("missing", 4)
    assert "LeRobot cannot open" in fault.detail


def test_version_2_1_needs_the_statistics_of_its_episodes():
    Path(write_lerobot("robot", 2.1), "meta/episodes_stats.jsonl").unlink()
    assert "LeRobot cannot open" in datasets.check("robot").violations[0].detail


def test_without_statistics(version):
    Path(write_lerobot("robot", version), "meta/stats.json").unlink()
    report = datasets.check("robot")
    assert (report.ok, [x.kind for x in report.warnings]) == (True, ["stats"])


def test_a_rule_without_its_columns_is_unchecked():
    features = {key: x for key, x in FEATURES.items() if key not in ("timestamp", "task_index")}
    report = datasets.check(write_lerobot("robot", 3, features=features))
    assert report.unchecked.keys() == {("time",), ("indices",)}


def test_lines_as_an_editor_saves_them():
    file = Path(write_lerobot("robot", 2.1), "meta/episodes.jsonl")
    for each in file.parent.glob("*.jsonl"):
        each.write_bytes(b"\xef\xbb\xbf" + each.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert str(datasets.check("robot")) == "ok"
    file.write_bytes(file.read_bytes() + b"# the end")
    assert "line 9, column 1: not valid JSON: JSON has no comments" in str(datasets.check("robot"))


def test_an_empty_list_of_episodes(version):
    Robot(write_lerobot("robot", version)).change_listing(list.clear)
    assert places(datasets.check("robot")) == [(n, (), "length", None) for n in range(4)]


def test_without_episodes():
    root = Path(write_lerobot("robot", 2))
    shutil.rmtree(root / "data")
    (root / "meta/episodes.jsonl").write_text("")
    assert "it has no episodes" in str(datasets.check("robot").violations[0])


@pytest.mark.parametrize(
    "changes",
    [
        {"fps": 0},
        {"fps": None},
        {"fps": "fast"},
        {"video_path": None},
        {"video_path": "../{video_key}.mp4"},
        {"video_path": "{video_key:03d}"},
        {"data_path": "data/{episode.__class__}.parquet"},
        {"storage_format": "lance"},
    ],
    ids=str,
)
def test_an_info_that_lerobot_cannot_use(version, changes):
    (fault,) = datasets.check(write_lerobot("robot", version, **changes)).violations
    assert fault.kind == "unreadable"
    assert "meta" in fault.source.file


def test_a_subset_gets_only_warnings():
    robot = Robot(write_lerobot("robot", 2))
    robot.change_listing(list.pop)
    max(robot.root.glob("data/*/*")).unlink()
    report = datasets.check("robot")
    assert (report.ok, {x.kind for x in report.warnings}) == (True, {"totals", "stats"})


@pytest.mark.parametrize(("episodes", "chosen"), [("2", [2]), ("0,2-3", [0, 2, 3]), (0, [0])])
def test_episodes_are_chosen(version, episodes, chosen):
    robot = Robot(write_lerobot("robot", version))
    for name in ("infinity", "image that does not decode", "timestamps jump", "index skipped"):
        PLANTED[name].plant(robot)
    report = datasets.check("robot", episodes=episodes)
    assert (report.ok, report.episodes, report.warnings) == (True, len(chosen), []), report
    assert report.unchecked.keys() == {("stats",)}
    actions = np.concatenate([robot_episodes()[number]["action"] for number in chosen])
    summary = datasets.summarize("robot", episodes=episodes)
    np.testing.assert_allclose(summary.mean["action"], actions.astype(float).mean(axis=0))
    assert places(datasets.check("robot", episodes="1")) == places(datasets.check("robot"))
    assert [x.kind for x in datasets.check("robot", episodes="9").violations] == ["missing"]


def test_in_the_hubs_cache(version):
    snapshot = as_in_the_hubs_cache(write_lerobot("robot", version), "hub")
    assert str(datasets.check(snapshot, frames="all")) == "ok"
    assert datasets.summarize(snapshot).count["timestamp"].tolist() == [sum(LENGTHS)]
    for pattern in ("videos/**/*.mp4", "data/*/*", "meta/stats.json"):
        link = min(snapshot.glob(pattern))
        link.unlink()
        link.symlink_to(Path("robot", link.relative_to(snapshot)).absolute())
        faults = [x for x in datasets.check(snapshot).violations if x.source.file == str(link)]
        assert "leads out of the data set" in faults[0].detail


@pytest.mark.parametrize("pattern", ["videos/**/*.mp4", "data/*/*", "meta/tasks.*"])
def test_a_git_lfs_pointer(version, pattern):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'5e' * 32}\nsize 99\n"
    min(Path(write_lerobot("robot", version)).glob(pattern)).write_text(pointer)
    assert "git lfs pull" in datasets.check("robot").violations[0].detail


@pytest.mark.parametrize("dtype", ["language", "audio", "point cloud"])
def test_a_dtype_that_we_do_not_know(version, dtype):
    features = FEATURES | {"said": {"dtype": dtype, "shape": [1]}}
    pq = need("pyarrow.parquet")
    for file in Path(write_lerobot("robot", version, features=features)).glob("data/*/*"):
        table = pq.read_table(file)
        turn = {"role": "user", "content": "go", "tool_calls": ["{}"]}
        said = {"language": [turn], "audio": {"bytes": b"RIFF", "path": "a"}}.get(dtype, turn)
        pq.write_table(table.append_column("said", [[None] + [said] * (len(table) - 1)]), file)
    report = datasets.check("robot")
    assert (report.ok, list(report.unchecked)) == (True, [("said",)]), report
    assert dtype in report.unchecked["said",]
    assert sn.load("robot/meta/info.json").keys() == FEATURES.keys()
    assert datasets.summarize("robot").count["timestamp"].tolist() == [sum(LENGTHS)]


def load_info(**feature):
    info = {"codebase_version": "v3.0", "features": {"observation.state": feature}}
    Path("info.json").write_text(json.dumps(info))
    return sn.load("info.json")["observation.state"]


def load_policy(inputs, **fields):
    features = {key: {"type": "VISUAL", "shape": shape} for key, shape in inputs.items()}
    Path("config.json").write_text(json.dumps({"type": "pi0", "input_features": features} | fields))
    return sn.load("config.json")


@pytest.mark.parametrize("dtype", ["video", "image"])
@pytest.mark.parametrize(
    "mark",
    [
        {"info": {"is_depth_map": True}},
        {"info": {"video.is_depth_map": True}},
        {"video_info": {"video.is_depth_map": True}, "info": None},
    ],
)
def test_a_depth_map_is_float32(dtype, mark):
    assert load_info(dtype=dtype, shape=[48, 64, 1], **mark) == Spec((48, 64, 1), "float32")


def test_depth_images_are_checked(version):
    key = "observation.images.wrist"
    depth = {"dtype": "image", "shape": [48, 64, 1], "info": {"is_depth_map": True}}
    robot = Robot(write_lerobot("robot", version, features=FEATURES | {key: depth}))

    def deepen(rows):
        for at, row in enumerate(rows):
            row[key]["bytes"] = encoded(np.arange(48 * 64, dtype="uint16").reshape(48, 64) + at)

    for file in robot.root.glob("data/*/*"):
        robot.change_table(file, deepen)
    assert datasets.check("robot", skip="stats", strict=True).ok
    for dtype, fits in (("float32", True), ("uint8", False)):
        spec = {key: Spec((1, 48, 64), dtype)}
        assert datasets.check("robot", spec, allow_extra_keys=True, skip="stats").ok == fits


@pytest.mark.parametrize("shape", [[3, 48, 64], [48, 64, 3], [3, 64, 48], [1, 48, 64], [3, 24, 32]])
def test_diff_and_check_agree_on_a_policys_images(shape):
    write_lerobot("robot", 3)
    policy, declared = load_policy({CAMERA: shape}), sn.load("robot/meta/info.json")
    assert policy == {CAMERA: Spec(shape, "float32")}
    fits = shape in ([3, 48, 64], [48, 64, 3])
    assert datasets.check("robot", policy, allow_extra_keys=True).ok == fits
    assert sn.diff({CAMERA: declared[CAMERA]}, policy).old_fits_new == fits


def test_a_policy_with_an_action_space_and_empty_cameras():
    inputs = {CAMERA: [3, 48, 64], "observation.images.empty_camera_0": [3, 224, 224]}
    policy = load_policy(inputs, action_space="joint", empty_cameras=1, data_format="rgb")
    assert list(policy) == [CAMERA]
    assert datasets.check(write_lerobot("robot", 3), policy, allow_extra_keys=True).ok


@pytest.mark.parametrize(
    "names",
    [
        JOINTS,
        [JOINTS],
        {"motors": JOINTS},
        {"motors": [JOINTS]},
        {"gripper": 2, "shoulder": 0, "elbow": 1},
        {"arm": JOINTS[:2], "hand": JOINTS[2:]},
    ],
)
def test_names_in_every_spelling(names):
    assert load_info(dtype="float32", shape=[3], names=names).element_names == tuple(JOINTS)


def test_names_that_groups_share_take_the_groups():
    spec = load_info(dtype="float32", shape=[2], names={"left": ["grip"], "right": ["grip"]})
    assert spec.element_names == ("left.grip", "right.grip")


@pytest.mark.parametrize(
    ("shape", "names", "is_fault"),
    [
        ([3], JOINTS[:2], True),
        ([3], ["elbow"], True),
        ([3], ["a", "b", "a"], True),
        ([3], ["a", None, "c"], True),
        ([3], {"a": 0, "b": 1, "c": 1}, True),
        ([3], ["state"], False),
        ([3], [], False),
        ([3], {"motors": None}, False),
        ([9, 9, 3], ["height", "width", "channels"], False),
        ([2, 2], ["a", "b", "c", "d"], False),
        ([2, 2], ["a", "b", "c"], True),
    ],
)
def test_names_that_are_left_out(shape, names, is_fault):
    feature = {"dtype": "float32", "shape": shape, "names": names}
    assert load_info(**feature).element_names is None
    write_lerobot("robot", 3, features=FEATURES | {"observation.state": feature})
    assert ((STATE, "names") in datasets.check("robot").totals) == is_fault


def test_the_names_of_an_images_axes_are_no_element_names():
    assert load_info(dtype="video", shape=[9, 9, 3], names=["y", "x", "rgb"]).element_names is None


def change_actions(change):
    """In the file of episode 0."""
    pa, pq, file = need("pyarrow"), need("pyarrow.parquet"), min(Path("robot").glob("data/*/*"))
    table = pq.read_table(file)
    actions = change(pa, table["action"].to_pylist())
    pq.write_table(table.drop_columns("action").append_column("action", actions), file)


def test_bytes_where_numbers_are_declared(version):
    write_lerobot("robot", version)
    change_actions(lambda pa, rows: pa.array([b"x"] * len(rows)))
    assert (("action",), "dtype") in datasets.check("robot").totals


def test_stats_leave_out_just_the_faulty_episodes(version):
    episodes = robot_episodes()
    episodes[3] = {key: array[:-2] for key, array in episodes[3].items()}
    write_lerobot("robot", version, episodes)
    change_actions(lambda pa, rows: pa.array([None, *rows[1:]], pa.list_(pa.float32())))
    result = run("stats robot --json")
    fields = json.loads(result.out)
    faults = [(x["source"]["episode"], x["kind"]) for x in fields["violations"]]
    assert (fields["episodes"], faults) == (2, [(0, "null"), (3, "length")])
    (seen,) = next(x["elements"] for x in fields["leaves"] if x["path"] == "episode_index")
    assert (seen["minimum"], seen["maximum"]) == (1, 2)
