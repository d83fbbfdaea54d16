"""How `save` replaces a file."""

import os
import signal
import subprocess
import sys

import pytest

import specnest as sn
from specnest import cli

OLD, NEW = sn.Spec((), "int8"), sn.Spec((3,), "bool")


@pytest.fixture(params=["nameless drafts", "named drafts"])
def path(request, tmp_path, monkeypatch):
    if request.param == "named drafts":  # as on macOS and Windows
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    sn.save(OLD, tmp_path / "spec.json")
    return tmp_path / "spec.json"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def fail(_):
        raise OSError("disk full")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        sn.save(NEW, path)
    assert (sn.load(path), list(path.parent.iterdir())) == (OLD, [path])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_signal_during_a_write_leaves_no_draft(tmp_path, name):
    sn.save(OLD, path := tmp_path / "spec.json")
    script = f"""
import os, signal, sys, specnest as sn
os.fsync = lambda _: signal.raise_signal(signal.{name})
sn.save(sn.Spec((), "bool"), sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -getattr(signal, name)
    assert (sn.load(path), list(tmp_path.iterdir())) == (OLD, [path])


def test_permissions_are_kept_and_a_new_file_honours_the_umask(path):
    path.chmod(0o604)
    previous = os.umask(0o027)
    try:
        sn.save(NEW, path)
        sn.save(NEW, path.with_name("new"))
    finally:
        os.umask(previous)
    assert [file.stat().st_mode & 0o777 for file in (path, path.with_name("new"))] == [0o604, 0o640]


def test_a_link_is_followed(path):
    link = path.with_name("link")
    link.symlink_to(path.name)
    sn.save(NEW, link)
    assert link.is_symlink()
    assert sn.load(path) == NEW


def test_errors_name_the_users_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.spec\.json"):
        sn.save(NEW, tmp_path / "absent" / "spec.json")
    with pytest.raises(IsADirectoryError):
        sn.save(NEW, tmp_path)


def test_a_file_that_appears_meanwhile_is_not_overwritten(path, monkeypatch, capsys):
    late = path.with_name("late.npz")
    monkeypatch.setattr(os, "fsync", lambda _: late.write_bytes(b"theirs"))
    assert cli.main(["zeros", str(path), "-o", str(late)]) != 0
    assert "exists" in capsys.readouterr().err
    assert (late.read_bytes(), sorted(path.parent.iterdir())) == (b"theirs", [late, path])
