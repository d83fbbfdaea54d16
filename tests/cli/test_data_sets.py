"""The command line on data sets."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec
from support import data_sets
from support.command import run
from support.data_sets import robot_episodes, write_hdf5, write_lerobot

SPEC = {"x": Spec((2,), "float32", 0, [1, 2])}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sn.save(SPEC, "spec.json")


@pytest.fixture
def robot():
    """A LeRobot folder with a stuck shoulder, a NaN, and a gripper past the limit in arm.json."""
    episodes = robot_episodes()
    for episode in episodes:
        episode["action"][:, 0], episode["action"][:, 2] = 0.5, abs(episode["action"][:, 2]) / 25
    episodes[1]["action"][2, 1:] = np.nan, 0.9
    sn.save({"action": Spec((3,), "float32", [-1, -1, 0], [1, 1, 0.04])}, "arm.json")
    return write_lerobot("robot", 3, episodes)


@pytest.mark.parametrize("write", data_sets.WRITERS[1:])
def test_every_command_takes_every_format(write):
    path = write("a", sn.sample_spec_nest(SPEC, 0, 5))
    assert run(f"check spec.json --finite {path}") == (0, f"{path}: ok\n", "")
    assert run(f"infer {path} --outer-rank 1 -o found.json").status == 0
    assert run(f"diff found.json {path} --outer-rank 1").status == 0
    assert run(f"show {path} --outer-rank 1").out == run("show found.json").out
    assert run(f"stats {path} --json").json["leaves"][0]["elements"][1]["count"] == 5


def test_a_data_set_needs_no_spec(robot):
    assert run(f"check {write_lerobot('clean', 2)}") == (
        0,
        "clean: ok\n"
        "clean: not checked: ['observation.images.wrist'] (image)\n"
        "clean: not checked: ['observation.images.front'] (video)\n",
        "",
    )
    assert run("diff clean robot/meta/info.json").status == 0
    result = run("check robot --json")
    ((fault,),) = (file["violations"] for file in result.json["files"])
    assert (result.status, fault["index"], fault["value"]) == (1, [2, 1], "nan")
    assert fault["source"] == {"file": "robot/data/chunk-000/file-000.parquet", "episode": 1}


def test_a_damaged_file_does_not_stop_the_run():
    value = sn.sample_spec_nest(SPEC, 0, 5)
    for write, status in (write_hdf5, 1), (data_sets.write_npz, 2):
        os.truncate(cut := write("cut", value), 99)
        result = run(f"check spec.json {cut} {write('good', value)}")
        assert result.status == status
        assert re.fullmatch(r"cut\..*\ngood\.\w+: ok\n", result.out)
        result = run(f"stats {cut} {write('good', value)}")
        assert (result.status, result.out.count(f"left out: {cut}")) == (1, 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check a.h5", "a.h5 declares no spec"),
        ("check a.h5 a.h5", "a.h5 is data that declares no spec"),
        ("check spec.json", "name the data"),
        ("check spec.json a.h5 --jobs 0", "1 or more"),
        ("check spec.json a.h5 --rename x", "OLD=NEW"),
        ("stats a.h5 -o a.txt", "must end in .html or .json"),
        ("stats a.h5 --observed-spec spec.json", "--force"),
        ("stats a.h5 -o b.html --observed-spec b.json --margin -1", "margin"),
        ("show a.h5 --episodes y", "no group matches 'y'"),
    ],
)
def test_a_mistake_is_a_message_and_status_2(line, message):
    write_hdf5("a", {"x": np.zeros(2)})
    status, out, err = run(line)
    assert (status, out, sorted(os.listdir())) == (2, "", ["a.h5", "spec.json"])
    assert message in err


def test_stats_flags_elements_by_their_names(robot):
    status, out, _ = run("stats arm.json robot")
    rows = {line.split()[0]: line for line in out.splitlines() if line.startswith("  ")}
    assert status == 0
    assert rows["shoulder"].endswith("constant") and rows["elbow"].endswith("1 non-finite")
    assert rows["gripper"].endswith("[0, 0.04]  1 above the maximum")
    assert "not checked: ['observation.images.front']" in run("stats robot").out


def test_stats_writes_json_and_the_observed_spec(robot):
    line = "stats arm.json robot --quantiles --json -o all.json --observed-spec seen.json"
    report = run(line).json
    assert json.loads(Path("all.json").read_text()) == report
    gripper = report["leaves"][0]["elements"][2]
    assert (gripper["name"], gripper["above"], gripper["count"]) == ("gripper", 1, 22)
    assert gripper["minimum"] <= gripper["q01"] < gripper["q99"] <= gripper["maximum"]
    assert sn.load("seen.json")["action"].maximum[2] == gripper["maximum"] == np.float32(0.9)


def test_the_page_is_self_contained_and_names_stay_text():
    names = ["<script>alert(1)</script>", "\x1b[2J\n", "c"]
    features = data_sets.FEATURES | {"action": {"dtype": "float32", "shape": [3], "names": names}}
    out = run(f"stats '{write_lerobot('<b>', 2, features=features)}' -o page.html").out
    page = Path("page.html").read_text()
    assert r"\x1b[2J\n" in out and "&lt;script&gt;" in page
    assert not re.search(r"<script|<b>|http|src=|href=|url\(", page)
    assert page.count("<svg") == 3 + 3 + 4 + 1 + 1


def test_an_image_has_one_row_and_a_few_for_its_faults():
    frames = np.arange(4 * 900, dtype="float32").reshape(4, 30, 30)
    frames[:, 2, 5] = np.inf
    np.savez("a.npz", frames=frames, text=["a"] * 4)
    (leaf,) = run("stats a.npz --json -o a.html").json["leaves"]
    whole, faulty = leaf["elements"]
    assert whole["std"] == pytest.approx(frames[np.isfinite(frames)].std(dtype=float))
    assert (faulty["index"], faulty["flags"], faulty["mean"]) == ([2, 5], ["4 non-finite"], None)


def test_jobs_and_a_scheduler_give_the_serial_report(robot):
    distributed = support.need("distributed")
    serial = run("check robot --json")
    assert run("check robot --json --jobs 2")[:2] == serial[:2]
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=1, processes=False, **options) as cluster:
        for line in "check robot --json", "stats robot":
            assert run(f"{line} --scheduler {cluster.scheduler_address}")[:2] == run(line)[:2]


def test_ctrl_c_stops_long_work():
    with support.need("h5py").File("endless.h5", "w") as file:
        file.create_dataset("x", (10**13, 2), "float32", chunks=(10**5, 2))
    code = """
import sys
from specnest.cli import main, terminal
sys.stderr.isatty, sys.modules["rich"], terminal._QUIET_SECONDS = lambda: True, None, 0
sys.exit(main(["check", "spec.json", "endless.h5"]))
"""
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore) as child:
        try:
            assert child.stderr.readline().startswith("reading")
            child.send_signal(signal.SIGINT)
            assert (child.wait(30), child.stderr.read()) == (130, "")
        finally:
            child.kill()


@pytest.mark.parametrize("first", [{}, {"a": np.ones(3)}])
def test_stats_of_a_leaf_that_the_first_file_lacks(first):
    np.savez("0.npz", **first)
    np.savez("1.npz", a=np.ones(3), late=np.full(3, 77.0))
    result = run("stats 0.npz 1.npz")
    assert (result.status, "77" in result.out) == (1, True)
    assert "left out: 0.npz: late: missing" in result.out


def test_stats_go_on_past_a_dtype_that_no_spec_has():
    times = np.zeros(2, "datetime64[ms]")
    result = run(f"stats {data_sets.write_parquet('t', {'at': times, 'x': np.full(2, 77.0)})}")
    assert (result.status, "77" in result.out, "not checked: at" in result.out) == (0, True, True)


def test_stats_name_the_fault_that_leaves_no_data():
    os.truncate(cut := write_hdf5("cut", {"x": np.ones(3)}), 99)
    assert "cut.h5: cannot be read" in run(f"stats {cut}").err


@pytest.mark.parametrize("listed", [0, 1])
def test_a_damaged_npz_file_is_an_error_however_few_faults_are_listed(listed):
    Path("cut.npz").write_bytes(b"PK")
    result = run(f"check spec.json cut.npz --max-listed {listed}")
    assert (result.status, "cut.npz" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [("-o ./seen.json --force", "different files"), ("--margin -1", "--margin: expected")],
)
def test_stats_refuse_bad_options_before_they_read(options, cause):
    result = run(f"stats absent.npz --observed-spec seen.json {options}")
    assert (result.status, cause in result.err) == (2, True)
