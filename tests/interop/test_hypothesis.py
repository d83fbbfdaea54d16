import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import specnest as sn
import support
from specnest import Spec
from specnest.interop.hypothesis import from_spec
from support import corpus

SEARCH = settings(max_examples=500)


def test_values_conform_on_every_backend(backend):
    spec = corpus.EVERY_DTYPE | {
        "text": Spec((2,), "string"),
        "tied": [Spec(("T", None), "int8"), Spec(("T",), "bfloat16", 0.1, 0.3)],
    }
    sparse = sn.SparseSpec((3, 2), "float32")

    @settings(max_examples=15)
    @given(from_spec([spec, sparse], outer_dims=(None,), backend=backend))
    def check(value):
        sn.validate(value, [spec, sparse], outer_dims=(None,))
        assert type(value[0]["int8"]) is type(sn.zero_spec_nest(spec["int8"], backend=backend))

    check()


@given(
    nest=corpus.nests(corpus.specs() | st.sampled_from(list(corpus.EDGES.values()))), data=st.data()
)
def test_values_of_any_nest_conform(nest, data):
    value = data.draw(from_spec(nest))
    sn.validate(value, nest, outer_dims=())
    assert all(np.isfinite(leaf).all() for leaf in support.leaves(value))


@settings(max_examples=10)
@given(data=st.data())
def test_a_large_leaf_with_many_ranges(data):
    low = np.arange(84 * 84 * 3).reshape(84, 84, 3)
    spec = Spec(low.shape, "float32", low, low + 0.5)
    assert sn.conforms(data.draw(from_spec(spec)), spec)


@pytest.mark.parametrize("dtype", ["int64", "float16", "bfloat16", "float64"])
@pytest.mark.parametrize("target", [-300, 0, 7000])
def test_reaches_the_bounds_and_zero(dtype, target):
    spec = Spec((2,), dtype, [1, -300], [2, 7000])
    target = spec.dtype.type(target)
    assert find(from_spec(spec), lambda x: x[1] == target, settings=SEARCH).tolist() == [1, target]


def test_reaches_empty_dims_unless_they_are_fixed():
    spec = Spec(("T", "U"), "int8")
    found = find(from_spec(spec, sizes={"U": 7}), lambda x: True, settings=SEARCH)
    assert found.shape == (0, 7)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_shrinks(dtype):
    spec = {"x": Spec((None,), dtype, -99, 99), "y": Spec((2,), dtype, 3, 9)}
    found = find(from_spec(spec), lambda value: (value["x"] >= 17).any(), settings=SEARCH)
    assert (found["x"].tolist(), found["y"].tolist()) == ([17], [3, 3])


@given(data=st.data())
def test_a_gymnasium_space_contains_the_values(data):
    spaces = support.need("gymnasium.spaces")
    space = spaces.Tuple([spaces.Discrete(3, start=5), spaces.Box(-1, 1, ())])
    value = data.draw(from_spec(space))
    assert value in space
    assert isinstance(value[0], np.int64)
