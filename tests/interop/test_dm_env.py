import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec
from support import corpus

specs = support.need("dm_env.specs")
to_dm_env = support.need("specnest.interop.dm_env").to_dm_env


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (specs.DiscreteArray(3, np.int32, "gear"), Spec((), "int32", 0, 2)),
        (specs.DiscreteArray(100, np.int8), Spec((), "int8", 0, 99)),
        (specs.Array((2, 3), float, "x"), Spec((2, 3), "float64")),
        (
            specs.BoundedArray((2,), np.float32, -np.inf, [1, 2]),
            Spec((2,), "float32", None, [1, 2]),
        ),
        (specs.BoundedArray((), np.int64, 5, 7), Spec((), "int64", 5, 7)),
        (specs.StringArray((2,)), Spec((2,), "string")),
    ],
    ids=lambda x: type(x).__name__,
)
def test_both_ways(theirs, ours):
    assert sn.as_spec(theirs) == ours
    back = to_dm_env(sn.as_spec(theirs))
    assert (type(back), back, back.name) == (type(theirs), theirs, theirs.name)
    for seed in range(20):
        theirs.validate(sn.sample_spec_nest(theirs, seed))
    assert sn.conforms(sn.clip(theirs.generate_value(), ours), ours)


def test_edges_both_ways():
    spec = [corpus.EDGES, corpus.EVERY_DTYPE, (None,)]
    assert sn.freeze(to_dm_env(spec)) == sn.freeze(spec)


@pytest.mark.parametrize("source", support.data_files("specs/*.json"))
def test_real_specs_both_ways(source):
    spec = support.real_spec(source)
    theirs = to_dm_env(spec)
    assert sn.freeze(theirs) == sn.freeze(spec)
    values = support.leaves(sn.sample_spec_nest(theirs, 0))
    for leaf, value in zip(support.leaves(theirs), values, strict=True):
        leaf.validate(value)


@pytest.mark.parametrize("theirs", [specs.Array((), object), specs.StringArray((), bytes)])
def test_objects_are_errors_naming_the_leaf(theirs):
    with pytest.raises(TypeError, match=r"^x: .*StringArray of str"):
        sn.as_spec({"x": theirs})


@pytest.mark.parametrize(
    "leaf",
    [Spec(("T",), "int8"), sn.SparseSpec((2,), "int8"), sn.OneHotSpec(2), sn.SequenceSpec({})],
)
def test_what_dm_env_lacks_is_an_error_naming_the_leaf(leaf):
    with pytest.raises((TypeError, ValueError), match=r"^x: dm_env"):
        to_dm_env({"x": leaf})
