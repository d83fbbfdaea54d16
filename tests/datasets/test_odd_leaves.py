"""Leaves that are stored otherwise than as a plain array, and files that lie or are damaged."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec, datasets
from support import data_sets
from support.data_sets import places, write_zarr
from support.formats import encoded

UNIT = {"x": Spec((), "float32", 0, 1)}


def hdf5(name="a.h5"):
    return support.need("h5py").File(name, "w")


def parquet(**columns):
    support.need("pyarrow.parquet").write_table(support.need("pyarrow").table(columns), "a.parquet")
    return "a.parquet"


def test_an_array_dtype_is_read(tiny_pieces):
    values = np.zeros((9, 2, 3), "float32")
    values[7, 1, 2] = 9
    with hdf5() as file:
        file.create_dataset("x", (9,), np.dtype(("float32", (2, 3))))[...] = values
        assert not sn.conforms(file, UNIT)
    assert places(datasets.check("a.h5", UNIT)) == [(None, ("x",), "bounds", (7, 1, 2))]
    assert datasets.infer("a.h5", outer_rank=1) == {"x": Spec((2, 3), "float32")}


def test_rows_of_variable_length_are_read(tiny_pieces):
    spec = {"x": Spec((None,), "float32", 0, 1)}
    with hdf5() as file:
        rows = file.create_dataset("x", (4,), support.need("h5py").vlen_dtype("float32"))
        rows[0], rows[1], rows[3] = [0, 1], [1, 1, 9], [1]
        assert not sn.conforms(file, spec)
    assert places(datasets.check("a.h5", spec)) == [(None, ("x",), "bounds", (1, 2))]
    assert datasets.infer("a.h5", outer_rank=1) == {"x": Spec((None,), "float32")}
    assert datasets.summarize("a.h5").count["x"] == 6


def test_a_dataset_without_values():
    with hdf5() as file:
        file["x"], file["y"] = support.need("h5py").Empty("float32"), np.zeros(3)
    other = {"y": Spec((), "float64")}
    assert places(datasets.check("a.h5", UNIT | other)) == [(None, ("x",), "shape", None)]
    assert places(datasets.check("a.h5", other)) == [(None, ("x",), "extra", None)]
    with pytest.raises(sn.SpecError, match="x: it has no shape and no values"):
        datasets.infer("a.h5")
    assert list(datasets.infer("a.h5", exclude="x")) == ["y"]


def test_a_named_datatype_is_no_leaf():
    with hdf5() as file:
        file["x"], file["kind"] = np.float32([1]), np.dtype("float32")
    assert datasets.check("a.h5", UNIT).ok
    assert not datasets.check("a.h5", UNIT | {"kind": UNIT["x"]}).ok


def test_bytes_that_are_no_images():
    nine = np.float32(9).tobytes()
    assert places(datasets.check(parquet(x=[nine]), UNIT)) == [(None, ("x",), "dtype", None)]
    assert datasets.infer("a.parquet") == {"x": Spec((), "string")}
    assert not datasets.check(parquet(x=[{"bytes": nine, "path": "a"}]), UNIT).ok


def test_an_undecoded_zarr_array_still_has_a_shape():
    write_zarr("a", {"x": np.ones((3, 4, 4), "uint8"), "y": np.ones(2)}, zarr_format=2)
    metadata = json.loads(Path("a.zarr/x/.zarray").read_text())
    Path("a.zarr/x/.zarray").write_text(json.dumps(metadata | {"compressor": {"id": "jpegxl"}}))
    image, number = Spec((4, 4), "uint8"), Spec((), "float64")
    assert datasets.check("a.zarr", {"x": image}, allow_extra_keys=True).ok
    for spec in {"x": Spec((5, 4), "uint8")}, {"x": image, "y": number}, UNIT:
        assert not datasets.check("a.zarr", spec, allow_extra_keys=True).ok, spec


def padded(frames):
    return np.array(frames).view("uint8").reshape(len(frames), -1)


def in_hdf5(as_array):
    def write(frames):
        with hdf5() as file:
            file["camera"], file["x"] = as_array(frames), np.zeros(4, "float32")
        return "a.h5"

    return write


def of_any_length(frames):
    rows = np.empty(len(frames), support.need("h5py").vlen_dtype("uint8"))
    rows[:] = [np.frombuffer(frame, "uint8") for frame in frames]
    return rows


X = np.zeros(4, "float32")
STORES = {
    "padded": in_hdf5(padded),
    "variable": in_hdf5(of_any_length),
    "strings": in_hdf5(np.array),
    "opaque": in_hdf5(lambda x: np.array(x).view(f"V{max(map(len, x))}")),
    "npz": lambda x: data_sets.write_npz("a", {"camera": padded(x), "x": X}),
    "zarr": lambda x: write_zarr("a", {"camera": padded(x), "x": X}),
    "binary": lambda x: parquet(camera=x, x=X),
    "struct": lambda x: parquet(camera=[{"bytes": frame, "path": ""} for frame in x], x=X),
}


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("write", STORES.values(), ids=STORES)
def test_encoded_images_are_never_taken_for_pixels(write, kind):
    frames = [encoded(seed, kind) for seed in range(4)]
    frames = [encoded(seed, kind) + b"\1" * seed for seed in range(4)]
    spec = datasets.infer(path := write(frames), outer_rank=1)
    assert spec == {"camera": Spec((12, 16, 3), "uint8"), "x": Spec((), "float32")}
    assert datasets.summarize(path).mean.get("camera") is None
    assert datasets.check(path, spec, frames="all").violations == []
    for wrong in Spec((16, 16, 3), "uint8"), Spec((), "float32"):
        assert not datasets.check(path, spec | {"camera": wrong}).ok
    assert not datasets.check(write([*frames[:3], frames[3][:200]]), spec, frames="all").ok


@pytest.mark.parametrize("write", [STORES["padded"], STORES["variable"]])
def test_frames_are_counted_and_a_damaged_first_one_is_no_pixels(write):
    spec = UNIT | {"camera": Spec((12, 16, 3), "uint8")}
    assert not datasets.check(write([encoded(seed) for seed in range(3)]), spec).ok
    path = write([b"junk", *map(encoded, range(3))])
    assert datasets.summarize(path).mean.get("camera") is None


def test_one_image_and_the_frames_of_several_cameras():
    frames = padded([encoded(seed) for seed in range(6)])
    with hdf5() as file:
        file["goal"], file["start"] = frames[0], np.void(encoded(0))
        file["cameras"] = frames.reshape(3, 2, -1)
    image = Spec((12, 16, 3), "uint8")
    report = datasets.check("a.h5", {"goal": image, "start": image}, exclude="cameras")
    assert (report.ok, list(report.unchecked)) == (True, [("cameras",)])
    assert not datasets.check("a.h5", {"goal": Spec((9, 9, 3), "uint8"), "start": image}).ok
    assert datasets.infer("a.h5", exclude=["goal", "start"], outer_rank=1) == {
        "cameras": Spec((2, 12, 16, 3), "uint8")
    }


def test_pixels_that_start_like_a_jpeg_file_are_pixels():
    pixels = np.full((4, 100), 7, "uint8")
    pixels[:, :3] = 0xFF, 0xD8, 0xFF
    assert datasets.summarize(in_hdf5(np.array)(pixels)).mean["camera"][5] == 7


def test_a_virtual_dataset_within_its_own_file():
    h5py = support.need("h5py")

    def make_virtual(file, name, source):
        layout = h5py.VirtualLayout((2,), "float32")
        layout[:] = h5py.VirtualSource(".", source, (2,))
        file.create_virtual_dataset(name, layout)

    with hdf5("outside.h5") as file:
        file["y"] = np.float32([9, 9])
    with hdf5() as file:
        file["raw/y"], file["raw/door"] = np.float32([0, 9]), h5py.ExternalLink("outside.h5", "/")
        for name, source in ("good", "raw/y"), ("lost", "raw/z"), ("out", "raw/door/y"):
            make_virtual(file, f"episodes/{name}/x", source)
        make_virtual(file, "episodes/self/x", "episodes/self/x")
    assert places(datasets.check("a.h5", UNIT, episodes="episodes/*")) == [
        ("episodes/good", ("x",), "bounds", (1,)),
        *((f"episodes/{name}", ("x",), "unreadable", None) for name in ("lost", "out", "self")),
    ]


@pytest.mark.parametrize("target", ["/nowhere", "no/where", "x/inside"])
def test_a_dangling_link_is_a_fault_of_that_leaf(target):
    with hdf5() as file:
        file["x"], file["y"] = np.float32([9]), support.need("h5py").SoftLink(target)
    report = datasets.check("a.h5", UNIT)
    assert [place[1:3] for place in places(report)] == [(("y",), "unreadable"), (("x",), "bounds")]
    assert f"links to {target!r}, which is not there" in str(report)


@pytest.mark.parametrize(
    ("shape", "chunks"), [((10**13, 8), (1000, 8)), ((10**13, 8), None), ((10**8,), (1,))]
)
def test_a_tiny_file_that_declares_a_vast_array(shape, chunks):
    with hdf5() as file:
        file.create_dataset("x", shape, "float32", chunks=chunks)
    root = support.need("zarr").open_group("a.zarr", mode="w")
    root.create_array("x", shape=shape, dtype="float32", chunks=chunks or shape)
    for path in "a.h5", "a.zarr":
        assert "the limit is 4 GiB" in str(datasets.check(path, UNIT))
        with pytest.raises(sn.SpecError, match="the limit is 4 GiB"):
            datasets.summarize(path)


def test_the_limit_holds_for_all_arrays_together():
    with hdf5() as file:
        for name in range(50):
            file.create_dataset(str(name), (2**30,), "int8")
    assert "the limit is 4 GiB" in str(datasets.check("a.h5", {}, allow_extra_keys=True))


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("lost", "episode"),
    [("data/1", "data/1"), ("data/1/x", "data/1"), ("data", "data"), ("", None)],
)
def test_a_zarr_group_that_lost_its_metadata(lost, episode, zipped):
    path = write_zarr("a", {"data": {name: {"x": np.float32([1, 1])} for name in "012"}})
    os.remove(Path(path, lost, "zarr.json"))
    os.mkdir(Path(path, "videos"))  # or `data` would pass for a top folder of the zip file
    path = shutil.make_archive("a", "zip", path) if zipped else path
    (fault,) = datasets.check(path, UNIT, episodes="data/*").violations
    assert fault.source.episode == episode
    assert "no zarr.json" in fault.detail


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_zarr_zip_with_a_top_folder_and_one_cut_short(zarr_format):
    store = write_zarr("a", {"0": {"x": np.float32([0, 9])}}, zarr_format)
    shutil.copy(shutil.make_archive("whole", "zip", ".", store), "cut.zip")
    with zipfile.ZipFile("whole.zip", "a") as archive:
        archive.writestr("__MACOSX/a.zarr/._zarr.json", "what macOS leaves")
    os.truncate("cut.zip", 400)
    report = datasets.check(["cut.zip", "whole.zip"], UNIT, episodes="*")
    assert places(report) == [(None, (), "unreadable", None), ("0", ("x",), "bounds", (1,))]


@pytest.mark.parametrize("order", "CF")
def test_a_changed_bit_in_an_npz_file_fails_its_checksum(order):
    np.savez("a.npz", x=np.zeros((5000, 2), "float32", order))
    data = bytearray(Path("a.npz").read_bytes())
    data[20_000] ^= 1  # any value that this gives is still within the bounds
    Path("a.npz").write_bytes(data)
    (fault,) = datasets.check("a.npz", UNIT).violations
    assert (fault.kind, "CRC" in fault.detail) == ("unreadable", True)


def test_strings_in_an_npz_file():
    spec = UNIT | {"task": Spec((), "string")}
    zeros = sn.zero_spec_nest(spec, 3)
    np.savez("a.npz", x=np.float32([0, 0, 9]), task=zeros["task"].astype(object))
    task, x = datasets.check("a.npz", spec).violations
    assert (task.path, x.kind, "array.astype(str)" in task.detail) == (("task",), "bounds", True)
    np.savez("a.npz", x=zeros["x"], task=zeros["task"].astype(str))
    assert datasets.check("a.npz", spec).ok


def test_an_array_in_fortran_order_is_unpacked_once(tiny_pieces, monkeypatch):
    values = np.asfortranarray(np.random.default_rng(0).random((200, 3, 2)))
    np.savez("a.npz", x=values)
    sizes, read = [], zipfile.ZipExtFile.read

    def counting(*arguments):
        sizes.append(len(data := read(*arguments)))
        return data

    monkeypatch.setattr(zipfile.ZipExtFile, "read", counting)
    summary = datasets.summarize("a.npz", {"x": Spec((3, 2), "float64")})
    np.testing.assert_allclose(summary.std["x"], values.std(axis=0))
    assert values.nbytes < sum(sizes) < 2 * values.nbytes
