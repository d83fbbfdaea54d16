"""What holds for every format of plain arrays."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specnest as sn
import support
from specnest import Spec, datasets
from support import data_sets
from support.data_sets import places, write_hdf5, write_npz, write_parquet, write_zarr

SPEC = {
    "arm": {"joints": Spec((2, 3), "float32", -1, [1, 2, 3]), "is.on": Spec((), "bool")},
    "gear": Spec((), "int16", 0, 5),
}


@pytest.fixture(params=data_sets.WRITERS, ids=lambda write: write.__name__)
def write(request):
    return request.param


def violations_in_memory(value, spec, **options):
    try:
        sn.validate(value, spec, **options)
    except sn.SpecError as error:
        return error.violations
    return []


def test_clean_data_is_checked_inferred_and_summarized(write, tiny_pieces):
    value = sn.sample_spec_nest(SPEC, 0, 20)
    if write is write_npz:
        value["arm"]["on"] = value["arm"].pop("is.on")
    spec = sn.infer([value], outer_rank=1, bounds=True)
    path = write("clean", value)
    report = datasets.check(Path(path), spec)
    assert (report.ok, report.violations, report.episodes, str(report)) == (True, [], 1, "ok")
    assert datasets.infer(path, outer_rank=1, bounds=True) == spec
    for summary in datasets.summarize(path), datasets.summarize([path, path], spec):
        expected = value["arm"]["joints"].astype(float).std(axis=0)
        np.testing.assert_allclose(summary.std["arm"]["joints"], expected)


def test_faults_are_those_of_validate(write, tiny_pieces):
    value = sn.sample_spec_nest(SPEC, 0, 20)
    value["arm"]["joints"][[17, 13, 13], [0, 1, 1], [0, 1, 2]] = 7
    value["arm"]["joints"][19, 1, 2] = np.nan
    value["gear"] = value["gear"].astype("int8")
    report = datasets.check(path := write("bad", value), SPEC)
    expected = violations_in_memory(value, SPEC)
    assert len(expected) == 3
    assert [str(v) for v in report.violations] == [f"{path}: {v}" for v in expected]
    assert [(v.count, v.source.file) for v in report.violations] == [
        (3, path),
        (1, path),
        (1, path),
    ]
    assert len(datasets.check(path, SPEC, lenient_dtypes=True).violations) == 2
    assert datasets.check(path, SPEC, shapes_only=True).ok
    assert not datasets.check(path, SPEC, shapes_only=True, outer_dims=21)


def test_keys_that_differ(write):
    path = write("keys", {"observations": {"x": np.zeros(3)}, "spare": np.zeros(3)})
    spec = {"observation": {"x": Spec((), "float64")}}
    missing, *extra = datasets.check(path, spec).violations
    assert (missing.kind, "'observations/x' instead" in missing.detail) == ("missing", True)
    assert [v.kind for v in extra] == ["extra", "extra"]
    renaming = {"observations": "observation"}
    assert datasets.check(path, spec, rename=renaming, allow_extra_keys=True).ok


@pytest.mark.parametrize("write", [write_npz, write_hdf5, write_parquet])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_file_is_one_fault_and_the_run_goes_on(write, kept):
    value = sn.sample_spec_nest(SPEC, 0, 20)
    cut = write("cut", value)
    os.truncate(cut, int(os.path.getsize(cut) * kept))
    value["gear"][3] = 9
    report = datasets.check([cut, bad := write("bad", value)], SPEC)
    assert [(v.source.file, v.kind) for v in report.violations] == [
        (cut, "unreadable"),
        (bad, "bounds"),
    ]
    for function in datasets.infer, datasets.summarize:
        with pytest.raises(ValueError, match=f"^{cut}: "):
            function([bad, cut])


def test_damaged_chunks_are_one_fault():
    path = write_zarr("store", sn.sample_spec_nest(SPEC, 0, 20))
    for chunk in ("gear/c/1", "arm/joints/c/0/0/0"):
        Path(path, chunk).write_bytes(b"junk")
    assert places(datasets.check(path, SPEC)) == [(None, ("arm", "joints"), "unreadable", None)]


@pytest.mark.parametrize("write", [write_npz, write_parquet])
@settings(max_examples=30)
@given(at=st.integers(0, 10**4), byte=st.integers(0, 255))
def test_a_damaged_byte_is_never_an_exception(write, at, byte):
    path = Path(write("a", sn.sample_spec_nest(SPEC, 0, 3)))
    data = bytearray(path.read_bytes())
    data[at % len(data)] = byte
    path.write_bytes(data)
    assert all(v.source.file == str(path) for v in datasets.check(path, SPEC).violations)


@settings(max_examples=40)
@given(data=st.data(), shape=st.lists(st.integers(0, 6), max_size=3), order=st.sampled_from("CF"))
def test_any_layout_of_an_array_gives_the_same_faults(tiny_pieces, data, shape, order):
    random = np.random.default_rng(data.draw(st.integers(0, 99)))
    array = np.array(random.uniform(0, 1.1, shape), ">f8", order=order)
    inner = shape[data.draw(st.integers(0, len(shape))) :]
    spec = {"x": Spec(inner, "float64", 0, random.uniform(0.9, 1, inner[1:]))}
    chunks = tuple(data.draw(st.integers(1, n)) for n in shape) if shape and all(shape) else None
    with support.need("h5py").File("a.h5", "w") as file:
        file.create_dataset("x", data=array, chunks=chunks)
    expected = violations_in_memory({"x": array.astype(float)}, spec)
    for path in "a.h5", write_npz("a", {"x": array}):
        assert [tuple(v) for v in datasets.check(path, spec).violations] == list(
            map(tuple, expected)
        )


def test_an_npz_array_in_fortran_order(tiny_pieces):
    array = np.asfortranarray(np.arange(180.0).reshape(30, 2, 3))
    np.savez("a.npz", x=array)
    mean = datasets.summarize("a.npz").mean["x"]
    np.testing.assert_allclose(mean, array.mean(axis=0))
    (fault,) = datasets.check("a.npz", {"x": Spec((2, 3), "float64", 0, 99)}).violations
    assert (fault.index, fault.value, fault.count) == ((16, 1, 1), 100, 80)


@pytest.mark.parametrize("write", [write_hdf5, write_zarr])
def test_each_group_can_be_an_episode(write):
    demos = {f"demo_{n}": {"a": np.zeros((n + 1, 2)), "b": np.zeros(n + 1)} for n in (2, 10, 1)}
    demos["demo_10"]["a"][4, 1] = np.nan
    demos["demo_2"]["b"] = np.zeros(2)
    path = write("demos", {"data": demos | {"total": np.zeros(1)}, "mask": {"train": np.zeros(2)}})
    spec = {"a": Spec((2,), "float64"), "b": Spec((), "float64")}
    report = datasets.check(path, spec, episodes="/data/*")
    assert [(e, kind, index) for e, _, kind, index in places(report)] == [
        ("data/demo_2", "outer_shape", None),
        ("data/demo_10", "nan", (4, 1)),
    ]
    assert report.episodes == 3
    assert datasets.infer(path, episodes="data/*")["a"] == Spec((None, 2), "float64")
    assert datasets.summarize(path, episodes="data/*").count["a"].tolist() == [16, 15]
    assert "no group matches 'dta/*'" in str(datasets.check(path, spec, episodes="dta/*"))
    assert "are 'data/*' its episodes?" in str(datasets.check(path, spec))
    assert "episode has 'demo_1/a' instead" in str(datasets.check(path, spec, episodes="data"))


def test_a_million_faults_make_a_short_report():
    path = write_hdf5("many", {str(n): {"x": np.full(4000, 2, "int8")} for n in range(250)})
    report = datasets.check(path, {"x": Spec((), "int8", 0, 1)}, episodes="*")
    assert (len(report.violations), report.totals) == (100, {(("x",), "bounds"): (10**6, 250)})
    assert len(str(report).splitlines()) < 10
    assert "245 more" in str(report) and "1,000,000 values, in 250 episodes" in str(report)
    report = datasets.check(path, {"x": Spec((), "int8", 0, 1)}, episodes="*", max_listed=0)
    assert (report.ok, report.violations) == (False, [])


def test_nulls_and_ragged_rows_of_a_table(tiny_pieces):
    pa, pq = support.need("pyarrow"), support.need("pyarrow.parquet")
    lists = [[1], [1, 2], [3, 4], [5, 6], [7, 8, 9], [0, 1]]
    pq.write_table(pa.table({"x": lists, "y": [1, 2, None, None, 5, None]}), "odd.parquet")
    report = datasets.check("odd.parquet", {"x": Spec((2,), "int64", 1), "y": Spec((), "int64")})
    assert [str(v).removeprefix("odd.parquet: ") for v in report.violations] == [
        "x[5, 0]: 0 is below the minimum 1 (1 of 12 values out of bounds)",
        "x[0]: has shape (1,), not (2,) (2 of 6 rows)",
        "y[2]: is null (3 of 6 rows)",
    ]
    with pytest.raises(ValueError, match=r"y\[2\]: is null"):
        datasets.infer("odd.parquet", bounds=True)
    pq.write_table(
        pa.table({"x": lists, "s": pa.array(list("abcabc")).dictionary_encode()}), "ok.parquet"
    )
    spec = datasets.infer("ok.parquet")
    assert spec == {"x": Spec((None,), "int64"), "s": Spec((), "string")}
    assert datasets.check("ok.parquet", spec).ok
    assert datasets.summarize("ok.parquet").count["x"] == 12


def test_a_zipped_store_and_a_file_with_another_suffix():
    value = sn.sample_spec_nest(SPEC, 0, 4)
    shutil.make_archive("store", "zip", write_zarr("store", value))
    os.rename(write_hdf5("a", value), "a.DATA")
    report = datasets.check(["store.zip", "a.DATA"], SPEC)
    assert (report.ok, report.episodes) == (True, 2)


def test_a_buffer_declares_its_spec():
    buffer = sn.allocate([SPEC], (3, 2), path="buffer")
    assert datasets.check("buffer").ok
    buffer[0]["gear"][2, 1] = 6
    assert places(datasets.check("buffer")) == [(None, (0, "gear"), "bounds", (2, 1))]
    assert datasets.infer("buffer")[0]["gear"] == Spec((), "int16")


def test_flat_keys():
    np.savez("a.npz", **{"observation.state": np.zeros(2)})
    assert list(datasets.infer("a.npz")) == ["observation"]
    with np.load("a.npz") as file:
        sn.validate(dict(file), datasets.infer("a.npz", flat_keys=True))


def test_mistakes_of_the_caller_are_errors():
    np.savez("a.npz", x=1)
    Path("notes.txt").write_text("hello")
    for path, message in ("a.npz", "declares no spec"), ("notes.txt", "not an"), ([], "no path"):
        with pytest.raises(ValueError, match=message):
            datasets.check(path)
    with pytest.raises(FileNotFoundError):
        datasets.check("absent.h5", SPEC)
    for spec in (SPEC, sn.freeze(SPEC), Spec((), "int8"), [SPEC]):
        with pytest.raises(TypeError, match="the data comes before the spec"):
            datasets.check(spec, "a.npz")


@pytest.mark.parametrize(
    ("write", "package"), [(write_hdf5, "h5py"), (write_parquet, "pyarrow"), (write_zarr, "zarr")]
)
def test_a_missing_package_says_what_to_install(write, package, monkeypatch):
    path = write("a", {"x": np.zeros(2)})
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"pip install {package}"):
        datasets.check(path, SPEC)


@pytest.mark.parametrize("write", [write_hdf5, write_npz])
def test_memory_does_not_grow_with_the_file(write):
    import tracemalloc

    path = write("large", {"x": np.zeros((2**20, 8), "float32")})
    tracemalloc.start()
    try:
        assert datasets.check(path, {"x": Spec((8,), "float32", 0, range(8))}).ok
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()
