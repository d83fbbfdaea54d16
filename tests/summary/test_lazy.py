"""`summarize` and `infer` read lazy arrays in chunks."""

import tracemalloc

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec

SPEC = {"x": Spec((3,), "float32", 0, 1), "n": Spec((), "int16")}
ROWS = 400_000  # several pieces


def from_h5py(batch, folder):
    file = support.need("h5py").File(folder / "data.h5", "w")
    for key, array in batch.items():
        file.create_dataset(key, data=array.astype(array.dtype.newbyteorder(">")), chunks=True)
    return file


def from_zarr(batch, folder):
    group = support.need("zarr").open_group(str(folder / "data.zarr"), mode="w")
    for key, array in batch.items():
        group[key] = array
    return group


def from_arrow(batch, folder):
    pa = support.need("pyarrow")
    return pa.table(
        {"x": pa.FixedSizeListArray.from_arrays(batch["x"].ravel(), 3), "n": batch["n"]}
    )


def from_memory_map(batch, folder):
    np.save(folder / "x.npy", batch["x"])
    return batch | {"x": np.load(folder / "x.npy", mmap_mode="r")}


@pytest.mark.parametrize("store", [from_h5py, from_zarr, from_arrow, from_memory_map])
def test_the_result_is_that_of_plain_arrays(store, tmp_path):
    batch = sn.sample_spec_nest(SPEC, 0, (ROWS,))
    batch["x"][-1, 2] = 7
    lazy = store(batch, tmp_path)
    found = sn.summarize(lazy, SPEC, quantiles=True)
    for key, array in sn.summarize(batch, SPEC).to_arrays().items():
        np.testing.assert_allclose(found.to_arrays()[key], array, 1e-12, 1e-12, err_msg=key)
    np.testing.assert_allclose(found.quantile(0.99)["x"], 0.99, atol=0.003)
    options = {"outer_rank": 1, "bounds": True}
    assert sn.infer([lazy], **options) == sn.infer([batch], **options)
    with pytest.raises(sn.SpecError, match="x: expected shape"):
        sn.summarize(lazy, SPEC | {"x": Spec((4,), "float32")})
    with pytest.raises(TypeError, match=r"pass \[nest\]"):
        sn.infer(lazy)


def test_memory_does_not_grow_with_the_array(tmp_path):
    with support.need("h5py").File(tmp_path / "data.h5", "w") as file:
        file.create_dataset("x", (2**20, 64), "float32", chunks=(4096, 64), fillvalue=2)  # 268 MB
        tracemalloc.start()
        try:
            summary = sn.summarize(file, spec := sn.infer([file], outer_rank=1, bounds=True))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert spec == {"x": Spec((64,), "float32", 2, 2)}
    assert (summary.count["x"] == 2**20).all() and peak < 64 * 2**20


def test_arrow_rows_of_different_lengths_and_nulls():
    pa = support.need("pyarrow")
    table = pa.table({"ids": [[1, 2], [3], [4, 5, 9]]})
    spec = sn.infer([table], outer_rank=1)
    assert spec == {"ids": Spec((None,), "int64")}
    assert sn.summarize(table, spec).mean == {"ids": 4}
    table = pa.table({"ids": [[1], None]})
    for call in (lambda: sn.summarize(table, spec), lambda: sn.infer([table], outer_rank=1)):
        with pytest.raises(ValueError, match="ids: row 1 is null"):
            call()
