"""`flat_layout` gives the vectors of `gymnasium.spaces.flatten`."""

import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
from specnest.interop.gymnasium import flat_layout
from support import need

spaces = need("gymnasium").spaces

SHAPES = st.sampled_from([(), (1,), (3,), (2, 3)])
COUNTS, STARTS = st.integers(1, 5), st.integers(-3, 3)
PAIRS = st.lists(st.tuples(COUNTS, STARTS), min_size=4, max_size=4).map(lambda x: np.array(x).T)

LEAVES = st.one_of(
    st.builds(lambda count, start: spaces.Discrete(count, start=start), COUNTS, STARTS),
    st.builds(
        lambda pairs, shape: spaces.MultiDiscrete(
            pairs[0].reshape(shape), start=pairs[1].reshape(shape)
        ),
        PAIRS,
        st.sampled_from([(4,), (2, 2)]),
    ),
    st.builds(spaces.MultiBinary, st.sampled_from([3, (2, 2)])),
    st.builds(
        lambda shape, kind: spaces.Box(0, kind[1], shape, kind[0]),
        SHAPES,
        st.sampled_from(
            [("uint8", 255), ("int32", 3), ("int64", 2**40), ("float32", 2), ("float64", np.inf)]
        ),
    ),
)
SPACES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.text("abc", max_size=2), inner, min_size=1, max_size=3).map(
            lambda parts: spaces.Dict(collections.OrderedDict(parts))
        )
    ),
    max_leaves=6,
)


@given(SPACES)
def test_the_vectors_are_equal(space):
    layout = flat_layout(space)
    space.seed(0)
    samples = [space.sample() for _ in range(3)]
    vectors = [spaces.flatten(space, sample) for sample in samples]
    assert layout.size == spaces.flatdim(space)
    for sample, vector in zip(samples, vectors, strict=True):
        assert layout.flatten(sample).tolist() == vector.tolist()
        assert spaces.flatten(space, layout.unflatten(vector)).tolist() == vector.tolist()
    np.testing.assert_array_equal(layout.flatten(sn.stack(samples, space)), vectors)


def test_vectors_are_float32_where_that_loses_nothing():
    pixels, position = spaces.Box(0, 255, (2,), "uint8"), spaces.Box(0, 1, (2,), "float64")
    for box, dtype in [(pixels, "float32"), (position, "float64")]:
        space = spaces.Tuple([box, spaces.Discrete(2, start=2**40)])
        assert flat_layout(space).flatten(space.sample()).dtype == dtype


def test_a_space_that_is_no_numbers():
    with pytest.raises(TypeError, match=r"^name: .*no place in a vector"):
        flat_layout(spaces.Dict(name=spaces.Text(3)))
