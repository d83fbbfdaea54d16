"""Data sets in Hugging Face's cache, in a clone without Git LFS, and at URLs."""

import contextlib
import functools
import http.server
import io
import multiprocessing
import os
import re
import shutil
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec, datasets
from support import data_sets, formats
from support.data_sets import places

SPEC = {"x": Spec((), "float64", 0, 1)}
VALUE = {"x": np.array([0, 0.5, 2])}
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


def write_folder(path, nest):
    os.makedirs(f"{path}/day 1")
    data_sets.write_hdf5(f"{path}/day 1/episode 0", nest)
    return path


def write_zarr_zip(path, nest):
    return os.path.basename(shutil.make_archive(path, "zip", ".", data_sets.write_zarr(path, nest)))


def spoil_minari(episode):
    episode["observations"]["joints"][3, 2] = 0.9


def write_lerobot(version):
    episodes = data_sets.robot_episodes()
    episodes[2]["action"][1, 1] = 9
    path = data_sets.write_lerobot("set", version, episodes)
    return path, sn.load(path) | {"action": Spec((3,), "float32", -1, 1)}


# Each has one value out of bounds, which only reading it finds.
WRITERS = {
    **{
        write.__name__: functools.partial(lambda write: (write("set", VALUE), SPEC), write)
        for write in [*data_sets.WRITERS, write_folder, write_zarr_zip]
    },
    **{
        f"minari_{kind}": functools.partial(
            lambda kind: (data_sets.write_minari("set", kind, spoil_minari, jpeg=False), None), kind
        )
        for kind in ("hdf5", "arrow", "parquet")
    },
    **{f"lerobot_{x}": functools.partial(write_lerobot, x) for x in (2, 3)},
    "rlds": lambda: (formats.write_rlds("set", lambda x: x["steps/gear"].put(1, 9)), None),
}
every_format = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def found(path, spec, **options):
    report = datasets.check(path, spec, **options)
    assert [fault.kind for fault in report.violations] == ["bounds"], report
    return places(report), report.episodes


@every_format
@pytest.mark.parametrize("shared", [False, True])
def test_hugging_faces_cache(write, shared):
    path, spec = write()
    expected = found(path, spec)
    assert found(formats.as_in_hub_cache(path, shared), spec) == expected


@pytest.mark.parametrize(
    "target",
    ["outside", "hub/datasets--other/blobs/1", "hub/datasets--lab--arm/refs/1", "hub/blobs/ab/1"],
)
def test_other_links_in_the_cache_stay_refused(target):
    snapshot = formats.as_in_hub_cache(write_folder("set", VALUE))
    (link,) = Path(snapshot).rglob("*.h5")
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    link.resolve().rename(target)
    link.unlink()
    link.symlink_to(os.path.abspath(target))
    assert "leads out of the data set" in str(datasets.check(snapshot, SPEC))


def test_a_blob_that_is_a_link_elsewhere_is_refused():
    snapshot = formats.as_in_hub_cache(write_folder("set", VALUE))
    (blob,) = Path(snapshot, "../../blobs").iterdir()
    blob.rename("outside")
    blob.symlink_to(os.path.abspath("outside"))
    assert "leads out of the data set" in str(datasets.check(snapshot, SPEC))


@every_format
def test_a_git_lfs_pointer_in_place_of_any_file(write):
    path, spec = write()
    files = [x for x in Path(path).rglob("*") if x.is_file()] or [Path(path)]
    for file in {file.name: file for file in files}.values():
        content = file.read_bytes()
        file.write_text(POINTER)
        report = datasets.check(path, spec)
        assert not report.ok and "run `git lfs pull`" in str(report), file
        file.write_bytes(content)


def test_a_git_lfs_pointer_in_place_of_a_spec():
    Path("info.json").write_text(POINTER)
    with pytest.raises(ValueError, match="run `git lfs pull`"):
        sn.load("info.json")


@pytest.mark.parametrize("function", [datasets.check, datasets.infer, datasets.summarize, sn.load])
def test_an_open_file_is_no_path(function):
    Path("list.txt").write_text(data_sets.write_npz("a", VALUE))
    with open("list.txt") as text, open("a.npz", "rb") as binary, np.load("a.npz") as arrays:
        for file in text, binary, io.BytesIO(b"a.npz"), arrays:
            with pytest.raises(TypeError, match="expected a path, got an open"):
                function(file)


def test_paths_can_come_from_a_generator():
    data_sets.write_npz("a", VALUE)
    assert datasets.check(Path().glob("*.npz"), SPEC).episodes == 1


def test_load_takes_a_folder():
    files = {
        data_sets.write_lerobot("robot", 3): "meta/info.json",
        data_sets.write_minari("minari", "hdf5"): "data/metadata.json",
        "minari/data": "metadata.json",
        formats.write_rlds("arm"): "features.json",
        data_sets.write_buffer("buffer", VALUE): "spec.json",
    }
    for folder, file in files.items():
        assert sn.load(Path(folder)) == sn.load(f"{folder}/{file}")
    assert sn.load(formats.as_in_hub_cache("arm"))["label"] == Spec((), "int64", 0, 2)
    with pytest.raises(ValueError, match="declares no spec"):
        sn.load(write_folder("runs", VALUE))


class Whole(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # a client may want only the start of a file
            super().handle()


class Ranges(Whole):
    def do_GET(self):
        if not (ends := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            return super().do_GET()
        data = Path(self.translate_path(self.path)).read_bytes()[int(ends[1]) : int(ends[2]) + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


class Unlisted(Ranges):
    def list_directory(self, path):
        self.send_error(403)


@contextlib.contextmanager
def served(handler):
    """The URL of the current folder."""
    support.need("fsspec"), support.need("aiohttp")
    handler = functools.partial(handler, directory=os.getcwd())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def in_memory():
    memory = support.need("fsspec").filesystem("memory")
    for file in filter(Path.is_file, Path().rglob("*")):
        memory.pipe(f"/data/{file.as_posix()}", file.read_bytes())
    try:
        yield "memory://data"
    finally:
        memory.rm("/data", recursive=True)


@every_format
def test_urls(write):
    path, spec = write()
    expected = found(path, spec)
    for place in in_memory(), served(Whole), served(Ranges):
        with place as url:
            assert found(f"{url}/{path}", spec) == expected
            assert datasets.check(f"{url}/{path}", spec).violations[0].source.file.startswith(url)
    assert found(Path(path).absolute().as_uri(), spec) == expected


def test_urls_in_another_process_and_from_a_server_that_lists_nothing():
    path, spec = WRITERS["rlds"]()
    with (
        served(Unlisted) as url,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor,
    ):
        assert found(f"{url}/{path}/", spec, executor=executor) == found(path, spec)
        assert sn.load(f"{url}/{path}") == sn.load(path)


def test_a_url_that_is_not_there():
    Path("other").touch()
    for place in in_memory(), served(Whole):
        with place as url:
            for function in datasets.infer, sn.load:
                with pytest.raises(FileNotFoundError, match="absent"):
                    function(f"{url}/absent")


def test_a_file_url_follows_no_link_out():
    support.need("fsspec")
    os.mkdir("runs")
    os.symlink(os.path.abspath(data_sets.write_npz("outside", VALUE)), "runs/a.npz")
    assert "leads out" in str(datasets.check(Path("runs").absolute().as_uri(), SPEC))
