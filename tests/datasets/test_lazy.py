"""The core functions on arrays and groups that the user has opened."""

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec
from support import data_sets

SPEC = {"arm": {"joints": Spec((2, 3), "float32", -1, [1, 2, 3])}, "gear": Spec((), "int16", 0, 5)}

OPENERS = {
    "h5py": lambda x: support.need("h5py").File(data_sets.write_hdf5("a", x)),
    "zarr": lambda x: support.need("zarr").open_group(data_sets.write_zarr("a", x), mode="r"),
    "arrow": lambda x: support.need("pyarrow.parquet").read_table(data_sets.write_parquet("a", x)),
    "memmap": lambda x: sn.allocate(
        sn.infer([x], outer_rank=1), path=data_sets.write_buffer("a", x), mode="r"
    ),
}
pytestmark = pytest.mark.parametrize("opened", OPENERS.values(), ids=OPENERS)


def test_clean_data(opened, tiny_pieces):
    value = sn.sample_spec_nest(SPEC, 0, 20)
    lazy = opened(value)
    assert (sn.conforms(lazy, SPEC), sn.get_outer_shape(lazy, SPEC)) == (True, (20,))
    options = {"outer_rank": 1, "bounds": True}
    assert sn.infer([lazy], **options) == sn.infer([value], **options)
    mean = sn.summarize(lazy, SPEC).mean["arm"]["joints"]
    np.testing.assert_allclose(mean, value["arm"]["joints"].mean(axis=0, dtype=float))


def test_faults_are_those_of_the_same_data_in_memory(opened, tiny_pieces):
    def error_of(value):
        with pytest.raises(sn.SpecError) as caught:
            sn.validate(value, SPEC)
        return str(caught.value)

    value = sn.sample_spec_nest(SPEC, 0, 20)
    value["arm"]["joints"][[17, 13, 19], [0, 1, 1], [0, 1, 2]] = 7, 8, np.nan
    value["gear"] = value["gear"].astype("int8")
    lazy = opened(value)
    assert (error_of(lazy), sn.conforms(lazy, SPEC)) == (error_of(value), False)
