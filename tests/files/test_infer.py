import collections
import weakref

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec
from support import corpus


def test_every_dtype_with_observed_bounds(backend):
    spec = corpus.EVERY_DTYPE | {"text": Spec((), "string")}
    batches = [sn.sample_spec_nest(spec, seed, (seed,), backend=backend) for seed in range(3)]
    assert sn.infer(iter(batches), outer_rank=1) == spec
    bounded = sn.infer(batches, outer_rank=1, bounds=True)
    assert all(sn.conforms(batch, bounded) for batch in batches)
    for dtype in support.INTEGERS + support.FLOATS:
        seen = np.concatenate([support.to_numpy(batch[dtype]) for batch in batches])
        assert bounded[dtype] == Spec((3,), dtype, seen.min(), seen.max())


def test_sparse_leaves(backend):
    spec = sn.SparseSpec((4, 4), "float32")
    assert sn.infer([sn.sample_spec_nest(spec, 0, backend=backend)], bounds=True) == spec


def test_varying_dims_and_containers():
    Step = collections.namedtuple("Step", ["ids", "info"])
    found = sn.infer(Step(np.zeros((n, 2), "int8"), None) for n in (3, 3, 0))
    assert sn.freeze(found) == sn.freeze(Step(Spec((None, 2), "int8"), None))


def test_a_tensordict_gives_a_dict():
    torch = support.need("torch")
    batch = support.need("tensordict").TensorDict({"a": {"b": torch.ones(4, 2)}}, [4])
    found = sn.infer([batch], outer_rank=1)
    assert (type(found), found) == (dict, {"a": {"b": Spec((2,), "float32")}})


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([0, 1.5, True], "float64"),
        ([0, np.float32(1), 0.1], "float32"),
        ([True, False], "bool"),
        (["a", np.array("bcd")], "string"),
        ([np.inf], "float64"),
        ([-np.inf, np.float16(1)], "float16"),
    ],
)
def test_scalars(values, dtype):
    found = sn.infer(values, bounds=True)
    assert found.dtype == Spec((), dtype).dtype
    assert all(sn.conforms(value, found) for value in values)


def test_earlier_values_are_let_go():
    def values():
        earlier = []
        for _ in range(5):
            assert sum(ref() is not None for ref in earlier) <= 1
            array = np.zeros(3)
            earlier.append(weakref.ref(array))
            yield {"x": array}

    assert sn.infer(values(), bounds=True) == {"x": Spec((3,), "float64", 0, 0)}


@pytest.mark.parametrize(
    ("values", "options", "error", "message"),
    [
        ([], {}, ValueError, "no values"),
        ({"x": 1}, {}, TypeError, r"pass \[nest\]"),
        ([{"x": 1}, {"y": 1}], {}, ValueError, r"x: missing.*\(item 1\)"),
        ([[1], (1,)], {}, TypeError, "expected a list"),
        ([{"x": np.int8(1)}, {"x": np.int16(1)}], {}, ValueError, "x: dtype int16 differs"),
        ([{"x": np.int8(1)}, {"x": 0.5}], {}, ValueError, "x: dtype float64 differs"),
        ([{"x": np.ones(2)}, {"x": np.ones((2, 2))}], {}, ValueError, "x: .*rank"),
        ([{"x": 1.0}], {"outer_rank": 1}, ValueError, "x: .*outer_rank=1"),
        ([[np.ones(2), np.ones(3)]], {"outer_rank": 1}, ValueError, r"\[1\]: outer shape"),
        ([{"x": np.nan}], {"bounds": True}, ValueError, "x: holds NaN"),
        ([{"x": object()}], {}, TypeError, "x: expected an array"),
        ([{"x": np.array([{}])}], {}, TypeError, "x: .*must hold strings"),
        ([{"x": np.datetime64("2020")}], {}, TypeError, "x: dtype .* is not supported"),
    ],
)
def test_faults_name_the_leaf(values, options, error, message):
    with pytest.raises(error, match=message):
        sn.infer(values, **options)
