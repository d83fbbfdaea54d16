import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import specnest as sn
import support
from specnest import datasets
from support.data_sets import LENGTHS, minari_spaces, places, write_minari

every_format = pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])

JOINTS = ("observations", "joints")


@every_format
@pytest.mark.parametrize("jpeg", [True, False])
def test_a_clean_data_set(data_format, jpeg):
    report = datasets.check(write_minari("set", data_format, jpeg=jpeg))
    assert (report.violations, report.episodes) == ([], 4)
    assert report.unchecked.keys() == {("infos",)}
    spec = sn.load("set/data/metadata.json")
    assert spec == sn.as_spec(dict(zip(["observations", "actions"], minari_spaces(), strict=True)))
    assert datasets.check("set/data", spec).ok
    assert datasets.check("set", datasets.infer("set", bounds=True)).ok
    count = datasets.summarize("set").count
    assert (count["rewards"], count["observations"]["pair"][0]) == (sum(LENGTHS), sum(LENGTHS) + 4)


@every_format
def test_bad_values_and_a_missing_key(data_format):
    def spoil(episode):
        episode["observations"]["joints"][6, 1] = np.nan
        episode["observations"]["joints"][3, 2] = 0.9
        del episode["actions"]["gears"]

    assert places(datasets.check(write_minari("set", data_format, spoil))) == [
        (2, ("actions", "gears"), "missing", None),
        (2, JOINTS, "bounds", (3, 2)),
        (2, JOINTS, "nan", (6, 1)),
    ]


@every_format
def test_infos_are_read_where_the_spec_has_them(data_format):
    def spoil(episode):
        episode["infos"] |= {"pose": np.zeros((7, 2, 3)), "note": {"cost": np.zeros(7)}}
        episode["infos"]["pose"][6, 1, 2] = 5

    spec = sn.load(write_minari("set", data_format, spoil))
    spec["infos"] = {"success": sn.Spec((), "bool"), "pose": sn.Spec((2, 3), "float64", 0, 1)}
    report = datasets.check("set", spec, episodes="1,2")
    assert places(report) == [
        (1, ("infos", "pose"), "missing", None),
        (2, ("infos", "pose"), "bounds", (6, 1, 2)),
    ]
    assert report.unchecked.keys() == {("infos", "note")}
    assert datasets.summarize("set", spec, episodes=2).maximum["infos"]["pose"][1, 2] == 5


@pytest.mark.parametrize(("rows", "kinds"), [(6, []), (7, []), (5, ["outer_shape"])])
def test_infos_may_lack_the_resets_row(rows, kinds):
    write_minari("set", "hdf5", lambda episode: episode["infos"].update(success=[True] * rows))
    spec = sn.load("set") | {"infos": {"success": sn.Spec((), "bool")}}
    assert [x.kind for x in datasets.check("set", spec).violations] == kinds


def test_episodes_that_the_metadata_does_not_count():
    file = Path(write_minari("set", "hdf5"), "data/metadata.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"total_episodes": 3}))
    assert [(x.kind, x.value, x.expected) for x in datasets.check("set").warnings] == [
        ("totals", 4, 3)
    ]


def test_a_changed_dtype_and_leaves_of_the_wrong_length():
    def spoil(episode):
        episode["actions"]["move"] = episode["actions"]["move"].astype(float)
        episode["observations"]["joints"] = episode["observations"]["joints"][:-1]

    report = datasets.check(write_minari("set", "hdf5", spoil))
    assert places(report) == [
        (2, ("actions", "move"), "dtype", None),
        (2, JOINTS, "outer_shape", None),
    ]
    assert "has 6 rows, but an episode of length 6 needs 7" in str(report)


def test_an_episode_that_is_short_or_lost():
    write_minari("set", "parquet")
    Path("set/data/1/metadata.json").write_text(json.dumps({"id": 1, "total_steps": 9}))
    shutil.rmtree("set/data/3")
    assert places(datasets.check("set")) == [(3, (), "missing", None), (1, (), "length", None)]


def test_a_truncated_file_is_one_fault():
    file = Path(write_minari("set", "hdf5"), "data/main_data.hdf5")
    file.write_bytes(file.read_bytes()[:9000])
    assert [(v.source.file, v.kind) for v in datasets.check("set").violations] == [
        (str(file), "unreadable")
    ]


def test_a_spec_of_whole_episodes():
    rows = sn.Dim("T")
    write_minari("set", "hdf5")
    assert [v.source.episode for v in datasets.check("set", outer_dims=7).violations] == [0, 2, 3]
    for more, ok in (1, True), (2, False):
        spec = {
            "observations": {"joints": sn.Spec((rows + more, 3), "float32")},
            "rewards": sn.Spec((rows,), "float64"),
        }
        assert datasets.check("set", spec, allow_extra_keys=True).ok == ok


@pytest.mark.filterwarnings("ignore")
def test_what_the_data_collector_records(monkeypatch, tmp_path):
    minari, gymnasium = support.need("minari"), support.need("gymnasium")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(gymnasium.make("CartPole-v1"))
    for seed in range(2):
        env.reset(seed=seed)
        while not env.step(1)[2]:
            pass
    env.create_dataset("cart/push-v0")
    report = datasets.check("cart/push-v0")
    assert (report.ok, report.episodes, report.unchecked) == (True, 2, {})
    spaces = {"observation": env.observation_space, "action": env.action_space}
    assert "the file has 'actions' instead" in str(datasets.check("cart/push-v0", spaces))
    assert datasets.check("cart/push-v0", spaces, rename={f"{key}s": key for key in spaces}).ok


def test_too_few_jpeg_frames():
    def spoil(episode):
        episode["observations"]["camera"] = episode["observations"]["camera"][:-2]

    report = datasets.check(write_minari("set", "hdf5", spoil))
    assert places(report) == [(2, ("observations", "camera"), "outer_shape", None)]


@every_format
def test_a_discrete_space_of_another_dtype(data_format):
    support.need("minari")
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    space = support.need("gymnasium").spaces.Discrete(3, dtype=np.int32)
    Path("set").mkdir()
    storage = MinariStorage.new(Path("set/data").absolute(), space, space, None, data_format)
    steps = {"observations": np.int32([0, 2]), "actions": np.int32([1]), "rewards": [0.5]}
    storage.update_episodes([EpisodeBuffer(**steps, terminations=[True], truncations=[False])])
    assert sn.load("set")["actions"] == sn.Spec((), "int32", 0, 2)
    assert datasets.check("set").violations == []
