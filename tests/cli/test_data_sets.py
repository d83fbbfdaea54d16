"""The command line on data sets."""

import contextlib
import hashlib
import os
import re
import shutil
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
from support.arms import write_arm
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
    assert run(f"check {write_lerobot('clean', 2)}") == (0, "clean: ok\n", "")
    assert run("diff clean robot/meta/info.json").status == 0
    result = run("check robot --json")
    ((fault,),) = (file["violations"] for file in result.json["files"])
    assert (result.status, fault["index"], fault["value"]) == (1, [2, 1], "nan")
    assert fault["source"] == {"file": "robot/data/chunk-000/file-000.parquet", "episode": 1}


def test_a_damaged_file_does_not_stop_the_run():
    value = sn.sample_spec_nest(SPEC, 0, 5)
    for write in write_hdf5, data_sets.write_npz:
        os.truncate(cut := write("cut", value), 99)
        result = run(f"check spec.json {cut} {write('good', value)}")
        assert result.status == 1
        assert re.fullmatch(r"cut\..*\ngood\.\w+: ok\n", result.out)
        result = run(f"stats {cut} {write('good', value)}")
        assert (result.status, result.out.count(f"left out: {cut}")) == (1, 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check a.h5", "a.h5 declares no spec"),
        ("check a.h5 a.h5", "a.h5 declares no spec"),
        ("convert a.h5 b.json", "a.h5 is data that declares no spec"),
        ("check spec.json", "name the data"),
        ("check spec.json a.h5 --jobs 0", "1 or more"),
        ("check spec.json a.h5 --rename x", "OLD=NEW"),
        ("stats a.h5 -o a.txt", "must end in .html or .json"),
        ("stats a.h5 --observed-spec spec.json", "--force"),
        ("stats a.h5 -o b.html --observed-spec b.json --margin -1", "margin"),
        ("stats absent.npz --observed-spec b.json -o ./b.json", "different files"),
        ("check spec.json a.h5 --rename x=y --rename x=z", "two new names"),
        ("check spec.json a.h5 --skip nothing", "nothing"),
        # Options that would have no effect
        ("stats a.h5 --margin 0.1", "--observed-spec"),
        ("stats a.h5 --format openpi", "--output"),
        ("stats a.h5 --skip videos", "--output"),
        ("stats a.h5 --force", "no file is written"),
        ("stats spec.json a.h5 --outer-rank 1", "no effect with a spec"),
        ("stats a.h5 --exclude y", "'y' matches none"),
        ("infer a.h5 --force", "no file is written"),
        ("infer a.h5 --flat-keys", "no effect"),
        ("zeros spec.json --force", "no file is written"),
        ("zeros spec.json --size 3", "no dim of any size"),
        ("sample spec.json --start 0", "needs --outer-dims"),
        ("show spec.json --outer-rank 1", "--outer-rank has no effect"),
        ("show spec.json --exclude x", "--exclude has no effect"),
        ("diff spec.json spec.json --episodes '*'", "--episodes has no effect"),
        ("show a.h5 --episodes y", "no group matches 'y'"),
    ],
)
def test_a_mistake_is_a_message_and_status_2(line, message):
    write_hdf5("a", {"x": np.zeros(2)})
    status, out, err = run(line)
    assert (status, out, sorted(os.listdir())) == (2, "", ["a.h5", "spec.json"])
    assert message in err


@pytest.mark.parametrize("workers", ["--jobs 2", "--scheduler {}"])
def test_workers_give_the_serial_results(robot, workers):
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with contextlib.ExitStack() as stack:
        if "{}" in workers:
            cluster = support.need("distributed").LocalCluster(1, processes=False, **options)
            workers = workers.format(stack.enter_context(cluster).scheduler_address)
        assert run(f"check robot --json {workers}")[:2] == run("check robot --json")[:2]


@pytest.mark.skipif(sys.platform != "linux", reason="it looks at /proc")
@pytest.mark.parametrize(
    ("jobs", "sign", "status"),
    [(1, signal.SIGINT, 130), (2, signal.SIGINT, 130), (2, signal.SIGKILL, -9)],
)
def test_long_work_can_be_stopped_and_leaves_no_worker(jobs, sign, status):
    np.savez("a.npz", x=np.zeros((1, 2), "float32"))
    Path("slow.py").write_text(
        """
import os, sys, time, zipfile
sys.modules["distributed"] = None
def never_ends(*_):
    sockets = [x for x in os.scandir("/proc/self/fd") if "socket:" in os.path.realpath(x)]
    print(os.getpid(), len(sockets), flush=True)
    while True:
        time.sleep(0.05)  # a signal that comes just before a sleep waits for its end
zipfile.ZipFile.open = never_ends
if __name__ == "__main__":
    from specnest.cli import main
    sys.exit(main())
"""
    )
    command = [sys.executable, "slow.py", "check", "spec.json", "a.npz", f"--jobs={jobs}"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, text=True, preexec_fn=restore, **pipes) as child:
        try:
            reader, sockets = map(int, child.stdout.readline().split())
            assert (reader == child.pid, sockets) == (jobs == 1, 0)
            child.send_signal(sign)
            _, err = child.communicate(timeout=60)  # a worker would hold the pipes open
            assert (child.returncode, "Traceback" in err) == (status, False)
        finally:
            child.kill()


def test_a_worker_that_is_killed_is_a_message():
    np.savez("a.npz", x=np.zeros((1, 2), "float32"))
    Path("dying.py").write_text(
        """
import os, sys, zipfile
zipfile.ZipFile.open = lambda *_: os._exit(9)
if __name__ == "__main__":
    from specnest.cli import main
    sys.exit(main(["check", "spec.json", "a.npz", "--jobs", "2"]))
"""
    )
    done = subprocess.run([sys.executable, "dying.py"], capture_output=True, text=True, timeout=60)
    assert (done.returncode, "a worker was killed" in done.stderr) == (2, True)


def test_every_data_set_that_is_named_is_checked(robot):
    status, out, _ = run(f"check robot {write_arm('good', [np.eye(2)], ['pan', 'lift'])}")
    assert (status, "is NaN" in out, "good: ok" in out) == (1, True, True)
    np.savez("a.npz", action=np.eye(2, dtype="float32"))
    status, _, err = run("check good a.npz")
    assert (status, "a.npz declares no spec" in err, "info.json" in err) == (2, True, True)
    assert run("check good/meta/info.json good").status == 0


def test_options_may_stand_between_the_paths():
    path = data_sets.write_npz("a", sn.sample_spec_nest(SPEC, 0, 5))
    assert run(f"check spec.json --finite {path} --max-listed 1 {path}").out.count(": ok") == 2
    assert run(f"check spec.json {path} --finit").status == 2


@pytest.mark.parametrize("write", data_sets.WRITERS[:3])
@pytest.mark.parametrize("line", ["check spec.json", "check spec.json --max-listed 0", "stats"])
def test_a_damaged_file_is_status_1_in_every_format(write, line):
    os.truncate(cut := write("cut", sn.sample_spec_nest(SPEC, 0, 5)), 99)
    status, out, err = run(f"{line} {cut}")
    assert (status, cut in out + err) == (1, True)


@pytest.mark.parametrize("write", data_sets.WRITERS[:3])
def test_every_command_takes_the_first_dim_for_rows(write):
    path = write("a", {"x": np.ones((5, 2))})
    assert run(f"infer {path} --json").json["spec"]["dict"]["x"]["shape"] == [2]
    assert run(f"stats {path} --json").json["leaves"][0]["shape"] == [2]


def test_infer_says_what_its_spec_lacks():
    path = write_hdf5("a", {"x": np.ones(2), "y": np.ones(2)})
    for command in "infer", "show":
        assert run(f"{command} {path} --exclude y").err == "not in the spec: y (excluded)\n"


def test_rules_can_be_skipped_and_warnings_made_faults():
    actions = np.random.default_rng(0).uniform(-1, 1, (8, 30, 2))
    actions[3] *= 57
    write_arm("arm", actions, ["pan", "lift"])
    status, out, _ = run("check arm")
    assert (status, "arm: ok, with 1 warning" in out, "pan" in out) == (0, True, True)
    result = run("check arm --strict --json")
    (warning,) = result.json["files"][0]["warnings"]
    assert (result.status, warning["kind"], warning["source"]["episode"]) == (1, "outliers", 3)
    status, out, _ = run("check arm --strict --skip outliers,time --exclude index")
    assert status == 0 and not re.search(r"ok$", out, re.MULTILINE)
    assert all(f"not checked: {name} (" in out for name in ("outliers", "time", "index"))
    assert "outliers" in run("check --help").out


def in_hugging_faces_cache(folder):
    """Every file is a link to one in `blobs`, whose name is its hash."""
    repository = Path("hub", "datasets--lab--robot")
    (repository / "blobs").mkdir(parents=True)
    snapshot = repository / "snapshots" / ("c0ffee" * 7)[:40]
    for file in filter(Path.is_file, folder.rglob("*")):
        blob = repository / "blobs" / hashlib.sha256(file.read_bytes()).hexdigest()
        shutil.copyfile(file, blob)
        (link := snapshot / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(blob, link.parent))
    return snapshot


@pytest.mark.parametrize("folder", support.data_files("datasets/*-*"))
def test_real_data_sets_as_they_are_and_in_hugging_faces_cache(folder):
    support.need("h5py" if "minari" in folder.name else "pyarrow")
    skip = "--skip videos" * ("g1" in folder.name)  # its videos are left out
    figures = []
    for path in folder, in_hugging_faces_cache(folder):
        assert run(f"check {path} {skip}").status == 0
        result = run(f"stats {path} {skip} --json -f -o a.html --observed-spec seen.json")
        assert (result.status, run(f"check seen.json {path} {skip}").status) == (0, 0)
        figures.append(result.json["leaves"])
    assert figures[0] == figures[1] != []


def test_check_starts_without_the_slow_imports():
    code = f"""
import sys
from specnest.cli import main
assert main(["check", {write_arm("arm", [np.eye(2)], ["pan", "lift"])!r}]) == 0
print("loaded:", *sorted({{"ml_dtypes", "pandas", "av", "PIL", "h5py"}} & sys.modules.keys()))
"""
    assert support.run_python(code).strip().endswith("loaded:")
