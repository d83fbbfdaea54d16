"""`allocate(path=)` loses nothing: neither the user's files nor, when it is stopped, the buffer."""

import errno
import itertools
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import specnest as sn
from specnest import Spec
from support import ROOT, run_python

OLD = {"a": Spec((2,), "int8"), "b": Spec((), "float32")}
NEW = Spec((), "int64")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX's files")


@pytest.fixture
def folder(tmp_path):
    sn.allocate(OLD, 3, path=tmp_path / "buffer")["b"][:] = 7
    return tmp_path / "buffer"


def hurry(monkeypatch):
    """So that a writer's wait for another takes no time."""
    monkeypatch.setattr("time.monotonic", itertools.count().__next__)


def contents(folder):
    return {file.name: file.is_file() and file.read_bytes() for file in folder.iterdir()}


def names(folder):
    return sorted(os.listdir(folder))


def read(folder):
    return sn.allocate(sn.load(folder / "spec.json"), path=folder, mode="r")


USERS_FILES = {
    "a number": lambda folder: np.save(folder / "2023.npy", np.ones(3)),
    "the next number": lambda folder: np.save(folder / "2.npy", np.ones(3, "float32")),
    "a padded number": lambda folder: shutil.copy(folder / "1.npy", folder / "01.npy"),
    "another dtype": lambda folder: np.save(folder / "1.npy", np.ones(3)),
    "another shape": lambda folder: np.save(folder / "0.npy", np.ones((3, 5), "int8")),
    "no array": lambda folder: (folder / "0.npy").write_text("notes"),
    "long text": lambda folder: (folder / "0.npy").write_text("notes" * 99),
    "a folder": lambda folder: ((folder / "0.npy").unlink(), (folder / "0.npy").mkdir()),
    "another spec.json": lambda folder: (folder / "spec.json").write_text('{"openapi": "3.1"}'),
    "no spec.json": lambda folder: (folder / "spec.json").unlink(),
    "only a spec": lambda folder: [file.unlink() for file in list(folder.glob("*.npy"))],
}


@pytest.mark.parametrize("change", USERS_FILES.values(), ids=USERS_FILES)
@pytest.mark.parametrize("mode", ["x", "w"])
def test_the_users_files_are_never_replaced(folder, change, mode):
    change(folder)
    before = contents(folder)
    with pytest.raises(FileExistsError, match="other files" if mode == "w" else "not empty"):
        sn.allocate(NEW, 2, path=folder, mode=mode)
    assert contents(folder) == before


@pytest.mark.parametrize("size", [None, 0, 3, 60, 130])
def test_a_damaged_buffer_can_be_replaced(folder, size):
    os.unlink(folder / "1.npy") if size is None else os.truncate(folder / "1.npy", size)
    sn.allocate(NEW, 2, path=folder, mode="w")
    assert names(folder) == ["0.npy", "spec.json"]


def test_what_systems_leave_in_a_folder_is_no_obstacle_and_stays(tmp_path):
    (tmp_path / "lost+found").mkdir()
    for name in (".DS_Store", "._0.npy", "Thumbs.db"):
        (tmp_path / name).write_text(name)
    before = contents(tmp_path)
    sn.allocate(OLD, 3, path=tmp_path)
    sn.allocate(NEW, 2, path=tmp_path, mode="w")
    assert contents(tmp_path).items() > before.items()
    assert set(names(tmp_path)) - set(before) == {"0.npy", "spec.json"}


def test_an_existing_folder_is_used_as_it_is(tmp_path, monkeypatch):
    (folder := tmp_path / "private").mkdir(0o700)
    monkeypatch.chdir(folder)
    before, parent = folder.stat(), tmp_path.stat()
    for mode in ("x", "w"):
        sn.allocate(NEW, 2, path=".", mode=mode)[:] = 4
        assert np.load("0.npy").tolist() == [4, 4]
    assert (folder.stat().st_ino, folder.stat().st_mode) == (before.st_ino, before.st_mode)
    assert tmp_path.stat().st_mtime_ns == parent.st_mtime_ns  # so a mount point will do


def test_a_nest_without_leaves(tmp_path):
    for mode in ("x", "w", "r"):
        assert sn.allocate({"a": None}, path=tmp_path, mode=mode) == {"a": None}


@posix_only
def test_links(folder, tmp_path):
    (tmp_path / "link").symlink_to(folder)
    sn.allocate(NEW, 2, path=tmp_path / "link", mode="w")[:] = 1
    assert (tmp_path / "link").is_symlink() and read(folder).tolist() == [1, 1]

    sn.allocate(NEW, 2, path=tmp_path / "other")
    (tmp_path / "other" / "spec.json").unlink()
    (folder / ".specnest-draft").symlink_to(tmp_path / "other")
    with pytest.raises(OSError, match="link"):
        sn.allocate(NEW, 2, path=folder, mode="w")
    assert (read(folder).tolist(), names(tmp_path / "other")) == ([1, 1], ["0.npy"])


@posix_only
def test_arrays_of_a_replaced_buffer_keep_their_data(folder):
    old = sn.allocate(OLD, path=folder, mode="r+")
    new = sn.allocate(OLD, 3, path=folder, mode="w")
    old["b"] += 1
    assert (old["b"].tolist(), new["b"].tolist()) == ([8] * 3, [0] * 3)


STOPPED = """
import os, shutil, specnest as sn
from pathlib import Path
from support.interrupting import at_every_step

folder, how, old_leaves, new_leaves = {arguments}
old, new = [sn.Spec((), "int8")] * old_leaves, [sn.Spec((), "int8")] * new_leaves

def prepare():
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(start, folder)

def found(mode):
    if not os.path.exists(folder + "/spec.json"):
        return None
    buffer = sn.allocate(sn.load(folder + "/spec.json"), path=folder, mode=mode)
    return [leaf.tolist() for leaf in buffer]

def is_at_rest(leaves):
    expected = [".DS_Store", *[f"{{n}}.npy" for n in range(leaves)], "spec.json"]
    return sorted(os.listdir(folder)) == expected

os.mkdir(start := folder + "-start")
Path(start, ".DS_Store").touch()
for leaf in sn.allocate(old, 2, path=start) if old else []:
    leaf[:] = 7
sn.allocate(new, 2, path=folder)  # so that no child has modules to import
states = [[[7, 7]] * old_leaves or None, [[0, 0]] * new_leaves]
seen = []
for step in at_every_step(prepare, lambda: sn.allocate(new, 2, path=folder, mode="w"), how):
    left = {{file: file.is_file() and file.read_bytes() for file in Path(folder).rglob("*")}}
    if left in seen:
        continue
    seen.append(left)
    state = found("r")
    print(states.index(state), end="")
    if state and len(seen) % 2:
        assert found("r+") == state and is_at_rest(len(state)), step
    sn.allocate([sn.Spec((), "bool")], 1, path=folder, mode="w" if state else "x")
    assert found("r") == [[False]] and is_at_rest(1), step
assert found("r") == states[1] and is_at_rest(new_leaves)
"""


@posix_only
@pytest.mark.parametrize(
    ("how", "old", "new"),
    [("SIGKILL", *n) for n in [(0, 2), (1, 2), (3, 2)]] + [("fail", 2, 1), ("interrupt", 2, 1)],
)
def test_stopped_at_any_step_the_old_or_the_new_buffer_is_whole(tmp_path, how, old, new):
    script = STOPPED.format(arguments=(str(tmp_path / "buffer"), how, old, new))
    path = os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])
    states = run_python(script, PYTHONPATH=path)
    assert min(states.count("0"), states.count("1")) >= 2
    assert names(tmp_path) == ["buffer", "buffer-start"]


@posix_only
def test_running_out_of_descriptors_keeps_the_old_buffer(folder):
    before = contents(folder)
    script = f"""
import resource, specnest as sn
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
try:
    sn.allocate([sn.Spec((), "int8")] * 70, 2, path={str(folder)!r}, mode="w")
except OSError as error:
    print(error)
"""
    assert "each of the buffer's 70 leaves keeps one open" in run_python(script)
    assert contents(folder) == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_of_processes_that_create_one_folder_one_wins(tmp_path):
    script = f"""
import multiprocessing, specnest as sn
spec, context = sn.Spec((), "int8"), multiprocessing.get_context("fork")
barrier, wins = context.Barrier(4), context.Array("i", 8)

def race(worker):
    for round in range(8):
        path = {str(tmp_path)!r} + f"/{{round}}/buffer"
        barrier.wait(60)
        try:
            buffer = sn.allocate(spec, 4, path=path)
            with wins.get_lock():
                wins[round] += 1
        except FileExistsError:
            buffer = sn.allocate(spec, 4, path=path, mode="r+")
        buffer[worker] = 1

workers = [context.Process(target=race, args=(n,)) for n in range(4)]
[worker.start() for worker in workers], [worker.join() for worker in workers]
print(set(wins), {{worker.exitcode for worker in workers}})
"""
    assert run_python(script) == "{1} {0}"
    for folder in tmp_path.glob("*/buffer"):
        assert (read(folder).tolist(), names(folder)) == ([1] * 4, ["0.npy", "spec.json"])


def test_a_writer_that_is_held_up_keeps_its_draft(tmp_path, monkeypatch):
    reached, resume, sync = threading.Event(), threading.Event(), os.fsync

    def held_up(descriptor):
        reached.set()
        resume.wait(60)
        resume.set()
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", held_up)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(sn.allocate, NEW, 2, path=tmp_path)
        reached.wait(60)
        hurry(monkeypatch)
        try:
            with pytest.raises(FileExistsError, match="another process"):
                sn.allocate(OLD, 3, path=tmp_path, mode="w")
        finally:
            resume.set()
    assert first.result().tolist() == read(tmp_path).tolist() == [0, 0]


@posix_only
def test_a_reader_never_gets_parts_of_two_buffers(folder, monkeypatch):
    open_memmap = np.lib.format.open_memmap

    def replace_before_the_second_leaf(file, mode):
        if file.name == "1.npy":
            monkeypatch.undo()
            sn.allocate(OLD, 3, path=folder, mode="w")["a"][:] = 1
        return open_memmap(file, mode)

    monkeypatch.setattr(np.lib.format, "open_memmap", replace_before_the_second_leaf)
    buffer = read(folder)
    assert (buffer["a"].tolist(), buffer["b"].tolist()) == ([[1, 1]] * 3, [0] * 3)


@posix_only
def test_a_file_system_without_locks(folder, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "no locks")

    monkeypatch.setattr("fcntl.flock", refuse)
    sn.allocate(NEW, 2, path=folder, mode="w")
    assert names(folder) == ["0.npy", "spec.json"]

    def second_writer(_):
        monkeypatch.setattr(os, "fsync", lambda _: None)
        with pytest.raises(FileExistsError, match=r"another process .*delete .*specnest-claim"):
            sn.allocate(OLD, 3, path=folder, mode="w")

    hurry(monkeypatch)
    monkeypatch.setattr(os, "fsync", second_writer)
    assert sn.allocate(NEW, 4, path=folder, mode="w").shape == (4,)
    assert names(folder) == ["0.npy", "spec.json"]


def test_a_buffer_larger_than_the_disk_is_refused(folder):
    before, size = contents(folder), shutil.disk_usage(folder).total + 1
    for path in (folder, folder.with_name("new")):
        with pytest.raises(OSError, match=rf"needs {size:,} bytes, but only [\d,]+ are free"):
            sn.allocate(Spec((), "int8"), size, path=path, mode="w")
    assert (contents(folder), names(folder.parent)) == (before, ["buffer"])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reserves")
def test_space_is_taken_at_once(tmp_path):
    sn.allocate(Spec((), "int8"), 2**20, path=tmp_path)
    assert (tmp_path / "0.npy").stat().st_blocks * 512 >= 2**20
