"""Where data sets have their episodes, and the options `episodes`, `exclude` and `rename`."""

import multiprocessing
import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import support
from specnest import Spec, datasets
from support import data_sets, formats
from support.data_sets import places, write_hdf5, write_npz, write_parquet, write_zarr

SPEC = {"arm": {"joints": Spec((2,), "float64", 0, 9)}, "gear": Spec((), "int64")}
LENGTHS = [3, 5, 2, 4]


def episodes():
    return [
        {"arm": {"joints": np.full((length, 2), float(number))}, "gear": np.arange(length)}
        for number, length in enumerate(LENGTHS)
    ]


def write_folder(write, nests):
    os.makedirs("runs/day 2")
    for number, nest in enumerate(nests):
        write(f"runs/{'day 2/' * (number > 1)}episode_{number}", nest)
    Path("runs/README.md").write_text("no episode")
    Path("runs/._episode_0.h5").write_text("what macOS leaves")
    return "runs"


def write_joined(write, nests, ends=None):
    joints = np.concatenate([nest["arm"]["joints"] for nest in nests])
    data = {"arm": {"joints": joints}, "gear": np.concatenate([nest["gear"] for nest in nests])}
    ends = np.cumsum(LENGTHS) if ends is None else np.array(ends)
    return write("joined", {"data": data, "meta": {"episode_ends": ends}})


LAYOUTS = {
    "hdf5 files": lambda nests: write_folder(write_hdf5, nests),
    "npz files": lambda nests: write_folder(write_npz, nests),
    "zarr ends": lambda nests: write_joined(write_zarr, nests),
    "zarr 2 ends": lambda nests: write_joined(data_sets.write_zarr2, nests),
    "hdf5 ends": lambda nests: write_joined(write_hdf5, nests),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_episode_is_checked_alone(layout, tiny_pieces):
    nests = episodes()
    nests[1]["arm"]["joints"][4, 1] = 12
    path = LAYOUTS[layout](nests)
    report = datasets.check(path, SPEC)
    (fault,) = report.violations
    assert (fault.path, fault.index, report.episodes) == (("arm", "joints"), (4, 1), 4)
    assert fault.source.episode == 1 or "episode_1." in fault.source.file
    assert datasets.infer(path, outer_rank=1)["arm"] == {"joints": Spec((2,), "float64")}
    summary = datasets.summarize(path, SPEC, episodes="0,2-3")
    np.testing.assert_allclose(summary.mean["arm"]["joints"], 16 / 9)


@pytest.mark.parametrize(
    ("ends", "words"),
    [
        ([3, 8, 10, 13], "has 14 rows, but meta/episode_ends ends at 13"),
        ([3, 8, 10, 15], "has 14 rows, but meta/episode_ends ends at 15"),
        ([3, 10, 8, 14], "episode_ends[2] is 8, and not above 10"),
        ([3.0, 14.0], "no list of integers"),
    ],
)
def test_episode_ends_that_disagree_with_the_data(ends, words):
    assert words in str(datasets.check(write_joined(write_zarr, episodes(), ends), SPEC))


@settings(max_examples=30)
@given(lengths=st.lists(st.integers(1, 12), min_size=1, max_size=5), chunk=st.integers(1, 9))
def test_joined_episodes_have_their_own_rows_whatever_the_chunks(tiny_pieces, lengths, chunk):
    ends = np.cumsum(lengths)
    values = np.arange(2.0 * ends[-1]).reshape(-1, 2)
    with support.need("h5py").File("a.h5", "w") as file:
        file.create_dataset("data/x", data=values, chunks=(min(chunk, len(values)), 1))
        file["meta/episode_ends"] = ends
    summaries = datasets.summarize("a.h5", by_episode=True).values()
    for summary, rows in zip(summaries, np.split(values, ends[:-1]), strict=True):
        np.testing.assert_allclose(summary.mean["x"], rows.mean(axis=0))


def test_frames_are_parted_by_episode_ends():
    h5py = support.need("h5py")
    frames = np.empty(sum(LENGTHS), h5py.vlen_dtype("uint8"))
    frames[:] = [np.frombuffer(formats.encoded(seed), "uint8") for seed in range(len(frames))]
    frames[9] = frames[9][:200]
    with h5py.File(path := write_joined(write_hdf5, episodes()), "a") as file:
        file["data/camera"] = frames
    report = datasets.check(path, SPEC | {"camera": Spec((12, 16, 3), "uint8")}, frames="all")
    assert [(x.source.episode, x.path, x.index) for x in report.violations] == [
        (2, ("camera",), (1,))
    ]


def test_a_store_with_episode_ends_can_be_read_whole():
    path = write_joined(write_zarr, episodes())
    assert list(datasets.infer(path, episodes="/", outer_rank=0)) == ["data", "meta"]


@pytest.mark.parametrize("write", [write_hdf5, write_npz])
def test_a_damaged_file_of_a_folder_is_one_fault(write):
    write_folder(write, episodes())
    (damaged,) = Path("runs").glob("episode_1.*")
    os.truncate(damaged, 100)
    report = datasets.check("runs", SPEC)
    assert [(x.source.file, x.kind) for x in report.violations] == [(str(damaged), "unreadable")]
    assert report.episodes == 3


def test_a_folder_of_files_with_many_episodes_each():
    write_folder(write_hdf5, [{"data": {"a": nest, "b": nest}} for nest in episodes()])
    report = datasets.check("runs", SPEC, episodes="data/*")
    assert (report.ok, report.episodes) == (True, 8)


def test_a_folder_of_two_formats():
    write_npz(write_folder(write_hdf5, episodes()) + "/stats", {"mean": np.zeros(2)})
    with pytest.raises(ValueError, match=r"both HDF5 and .npz files"):
        datasets.check("runs", SPEC)
    assert datasets.check("runs", SPEC, episodes="*.h5").ok
    write_parquet("runs/more", episodes()[0])
    assert "such as 'more.parquet'" in str(datasets.check("runs", SPEC, episodes="*.h5"))


WITH_EPISODES = {
    "folder": lambda: (write_folder(write_npz, episodes()), SPEC),
    "ends": lambda: (write_joined(write_zarr, episodes()), SPEC),
    "minari": lambda: (data_sets.write_minari("set", "hdf5"), None),
    "minari tables": lambda: (data_sets.write_minari("set", "parquet"), None),
}


@pytest.mark.parametrize("make", WITH_EPISODES.values(), ids=WITH_EPISODES)
def test_episodes_are_selected_by_number(make):
    path, spec = make()
    for chosen, count in ("*", 4), (2, 1), ("1-2, 0", 3), (range(2), 2), ("2-99", 2), ("1,1", 1):
        report = datasets.check(path, spec, episodes=chosen)
        assert (report.violations, report.episodes) == ([], count)
    report = datasets.check(path, spec, episodes=[1, 7])
    assert (report.ok, report.episodes) == (False, 1)
    assert "no episode matches '7'" in str(report)
    for wrong in [], 1.5, True:
        with pytest.raises((TypeError, ValueError), match="episodes"):
            datasets.check(path, spec, episodes=wrong)


def test_episodes_of_rlds_are_selected_by_split_and_number():
    formats.write_rlds("arm", lambda episode: episode.pop("label"))
    for chosen, count in ("test", 1), ("train/1-2", 2), ("0", 2), ("test,train/0", 2):
        report = datasets.check("arm", episodes=chosen)
        assert (report.violations, report.episodes) == ([], count)
    assert places(datasets.check("arm", episodes=3)) == [(3, ("label",), "missing", None)]
    assert "no episode matches 'test/1'" in str(datasets.check("arm", episodes="test/1"))


def test_several_groups_are_selected():
    path = write_hdf5("a", dict(zip("abcd", episodes(), strict=True)))
    assert datasets.check(path, SPEC, episodes=["a", "[cd]"]).episodes == 3
    assert "no group matches 'e'" in str(datasets.check(path, SPEC, episodes="a,e"))


@pytest.mark.parametrize("write", [write_npz, write_parquet, data_sets.write_buffer])
@pytest.mark.parametrize("function", [datasets.check, datasets.infer, datasets.summarize])
def test_episodes_where_there_are_none(write, function):
    with pytest.raises(ValueError, match="has no episodes"):
        function(write("a", episodes()[0]), episodes="*")


@pytest.mark.parametrize("write", [write_npz, write_hdf5, write_parquet, write_zarr])
def test_leaves_are_excluded(write):
    nest = episodes()[0]
    nest["arm"]["joints"][1, 1] = np.nan
    path = write("a", nest)
    assert not datasets.check(path, SPEC).ok
    for pattern in "arm", "arm/joints", "arm.joints", ["*joint?"], "arm.*":
        for spec in SPEC, {"gear": SPEC["gear"]}:
            report = datasets.check(path, spec, exclude=pattern)
            assert (report.ok, list(report.unchecked.values())) == (True, ["excluded"])
    assert list(datasets.infer(path, exclude="arm", bounds=True)) == ["gear"]
    assert datasets.summarize(path, SPEC, exclude="arm").mean["arm"]["joints"] is None
    for pattern, hint in ("geer", "did you mean 'gear'"), ("ar", "matches none"):
        with pytest.raises(ValueError, match=f"^exclude: '{pattern}'.*{hint}"):
            datasets.check(path, SPEC, exclude=["arm", pattern])


def test_a_leaf_that_only_a_late_episode_has_can_be_excluded():
    nests = episodes()
    nests[3]["notes"] = np.zeros(1)
    del nests[0]["gear"]
    path = write_folder(write_hdf5, nests)
    assert len(datasets.check(path, SPEC).violations) == 2
    assert datasets.check(path, SPEC, exclude=["notes", "gear"]).ok


@pytest.mark.parametrize("write", [write_hdf5, write_npz, write_parquet])
@pytest.mark.parametrize(
    "rename",
    [
        {"observations.qpos": "arm.joints"},
        {"observations/qpos": "arm/joints"},
        {"observations['qpos']": "arm.joints"},
        {"observations": "other", "observations.qpos": "arm.joints"},
    ],
)
def test_a_leaf_is_renamed_by_any_spelling_of_its_path(write, rename):
    path = write("a", {"observations": {"qpos": np.full((3, 2), 10.0)}, "gear": np.arange(3)})
    report = datasets.check(path, SPEC, rename=rename)
    assert places(report) == [(None, ("arm", "joints"), "bounds", (0, 0))]


def test_a_key_is_renamed_as_messages_print_it():
    path = write_hdf5("a", {"left arm": {"joints": np.ones((3, 2))}, "gear": np.arange(3)})
    assert "['left arm']: not in the spec" in str(datasets.check(path, SPEC))
    assert datasets.check(path, SPEC, rename={"['left arm']": "arm"}).ok


@pytest.mark.parametrize("function", [datasets.check, datasets.summarize])
def test_a_rename_that_matches_nothing(function):
    path = write_hdf5("a", episodes()[0])
    with pytest.raises(ValueError, match=r"^rename: 'arm.joint' matches none.*'arm/joints'"):
        function(path, SPEC, rename={"arm.joint": "x"})
    os.truncate(path, 100)  # then it is the file that is at fault
    assert "cannot be read" in str(datasets.check(path, SPEC, rename={"arm.joint": "x"}))


def test_other_processes_give_the_same():
    nests = episodes()
    nests[2]["arm"]["joints"][1, 0] = -1
    joined = write_joined(write_zarr, nests)
    cases = [
        (write_folder(write_hdf5, nests), SPEC, {"exclude": "gear"}),
        (joined, SPEC, {"episodes": "1-3"}),
        (shutil.make_archive("zipped", "zip", ".", joined), SPEC, {}),
        (formats.write_rlds("arm", lambda x: x.pop("steps/gear")), None, {"exclude": "*task"}),
    ]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        for path, spec, options in cases:
            report = datasets.check(path, spec, executor=executor, **options)
            assert (len(report.violations), report) == (1, datasets.check(path, spec, **options))
        spread = datasets.summarize(joined, executor=executor)
    support.assert_same(spread.to_arrays(), datasets.summarize(joined).to_arrays())
