"""Readers never write, unpickle, or follow a link out of the data set."""

import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import support
from specnest import Spec, datasets
from support import data_sets
from support.data_sets import write_hdf5, write_lerobot, write_zarr

SPEC = {"x": Spec((), "float64")}
OUTSIDE = {"x": np.full(3, np.nan)}  # reading it would show as a fault of another kind


def refusal(path, spec=SPEC, **options):
    (fault,) = datasets.check(path, spec, allow_extra_keys=True, **options).violations
    assert fault.kind == "unreadable"
    return fault.detail


def link_externally(h5py, file):
    file["x"] = h5py.ExternalLink("outside.h5", "x")


def link_softly_through_it(h5py, file):
    file["data/door"] = h5py.ExternalLink("outside.h5", "/")
    file["one/x"] = h5py.SoftLink("/data/door/x")


def store_externally(h5py, file):
    OUTSIDE["x"].tofile("outside.raw")
    file.create_dataset("x", (3,), "float64", external=[("outside.raw", 0, 24)])


def make_virtual(h5py, file):
    layout = h5py.VirtualLayout((3,), "float64")
    layout[:] = h5py.VirtualSource("outside.h5", "x", (3,))
    file.create_virtual_dataset("x", layout)


@pytest.mark.parametrize(
    "fill", [link_externally, link_softly_through_it, store_externally, make_virtual]
)
def test_hdf5_stays_in_its_file(fill):
    h5py = support.need("h5py")
    write_hdf5("outside", OUTSIDE)
    with h5py.File("a.h5", "w") as file:
        fill(h5py, file)
    assert "not opened" in refusal(
        "a.h5", episodes="one" if fill is link_softly_through_it else None
    )


def test_links_within_an_hdf5_file():
    h5py = support.need("h5py")
    with h5py.File("a.h5", "w") as file:
        file["real/y"] = np.zeros(2)
        file["x"] = h5py.SoftLink("real/y")
    assert datasets.check("a.h5", SPEC, allow_extra_keys=True).ok
    with h5py.File("a.h5", "a") as file:
        file["real/up"] = file["/"]
    assert "a group that it is in" in refusal("a.h5")
    with h5py.File("a.h5", "w") as file:
        file["x"] = h5py.SoftLink("x")
    assert "circle" in refusal("a.h5")


@pytest.mark.parametrize("name", ["x", "x/c", "x/c/0", "x/zarr.json"])
def test_zarr_follows_no_symlink_out(name):
    write_zarr("outside", OUTSIDE), write_zarr("a", {"x": np.ones(3)})
    os.rename(f"a.zarr/{name}", "moved")
    os.symlink(os.path.abspath(f"outside.zarr/{name}"), f"a.zarr/{name}")
    assert "leads out of the data set" in refusal("a.zarr")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("field", ["filters", "compressor"])
def test_zarrs_pickle_codec_is_refused(field):
    write_zarr("a", {"x": np.ones(1)}, zarr_format=2)
    metadata = json.loads(Path("a.zarr/x/.zarray").read_text()) | {"compressor": None}
    metadata[field] = [{"id": "pickle"}] if field == "filters" else {"id": "pickle"}
    Path("a.zarr/x/.zarray").write_text(json.dumps(metadata))
    Path("a.zarr/x/0").write_bytes(pickle.dumps(Trap()))
    assert "never unpickled" in refusal("a.zarr")
    assert not os.path.exists("unpickled")


def test_a_codec_of_images_is_not_looked_up():
    write_zarr("a", {"x": np.ones(1)}, zarr_format=2)
    metadata = json.loads(Path("a.zarr/x/.zarray").read_text())
    Path("a.zarr/x/.zarray").write_text(json.dumps(metadata | {"compressor": {"id": "jpegxl"}}))
    report = datasets.check("a.zarr", SPEC)
    assert (report.ok, report.unchecked) == (True, {("x",): "encoded with 'jpegxl'"})


def test_objects_in_an_npz_file_are_refused():
    np.savez("a.npz", x=np.array([Trap()]))
    assert "never unpickled" in refusal("a.npz")
    assert not os.path.exists("unpickled")


def test_a_buffer_follows_no_symlink_out():
    data_sets.write_buffer("outside", OUTSIDE), data_sets.write_buffer("a", {"x": np.ones(3)})
    os.remove("a/0.npy")
    os.symlink("../outside/0.npy", "a/0.npy")
    assert "leads out of the data set" in refusal("a")


@pytest.mark.parametrize(
    "name", ["data/chunk-001/episode_000003.parquet", "meta/info.json", "meta/episodes.jsonl"]
)
def test_lerobot_follows_no_symlink_out(name):
    write_lerobot("a", 2)
    os.rename(f"a/{name}", "outside")
    os.symlink(os.path.abspath("outside"), f"a/{name}")
    assert "leads out of the data set" in refusal("a", None)


def test_a_link_that_the_user_names_is_followed():
    os.symlink(write_lerobot("a", 3), "latest")
    assert datasets.check("latest").ok


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("../b/data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet", "leads out"),
        ("/{episode_index}.parquet", "leads out"),
        ("{episode_index.__class__}", "other fields"),
        ("{episode_index:0999999999d}", "other fields"),
    ],
)
def test_a_path_template_stays_text_and_inside(template, message):
    shutil.copytree(write_lerobot("a", 2, data_path=template), "b")
    assert message in refusal("a", None)


def test_nothing_is_written():
    def state():
        return {path: path.stat().st_mtime_ns for path in Path().rglob("*")}

    paths = [write(f"a{n}", {"x": np.ones(3)}) for n, write in enumerate(data_sets.WRITERS)]
    before = state()
    assert datasets.check(paths, datasets.infer(paths, outer_rank=1)).ok
    assert (datasets.summarize(paths).count["x"], state()) == (3 * len(paths), before)
