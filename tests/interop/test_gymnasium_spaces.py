"""Nested spaces of every class, drawn at random, and spaces that change between calls."""

import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specnest as sn
import support

gymnasium = support.need("gymnasium")
spaces = gymnasium.spaces
to_gymnasium = support.need("specnest.interop.gymnasium").to_gymnasium

pytestmark = pytest.mark.filterwarnings("ignore:.*Casting input x")  # its own Box of shape ()

COUNTS, STARTS = st.integers(1, 5), st.integers(-3, 3)
SHAPES = st.lists(st.integers(1, 3), max_size=2).map(tuple)


@st.composite
def boxes(draw):
    dtype = np.dtype(draw(st.sampled_from(["float32", "float64", "uint8", "int32", "int64"])))
    shape = draw(SHAPES)
    low = np.resize(np.array(draw(st.lists(st.integers(0, 9), min_size=1)), dtype), shape or (1,))
    is_open = dtype.kind == "f" and draw(st.booleans())
    high = low + dtype.type(np.inf if is_open else draw(st.integers(0, 9)))
    return spaces.Box(low.reshape(shape), high.reshape(shape), shape, dtype)


@st.composite
def multi_discretes(draw):
    pairs = draw(st.lists(st.tuples(COUNTS, STARTS), min_size=1, max_size=3))
    counts, starts = zip(*pairs, strict=True)
    return spaces.MultiDiscrete(counts, start=starts)


@st.composite
def texts(draw):
    shortest = draw(st.integers(0, 9))
    charset = draw(st.text("01 abcé世\N{ROBOT FACE}", min_size=1))
    longest = shortest + draw(st.integers(0, 4))
    return spaces.Text(longest, min_length=shortest, charset=frozenset(charset))


# Before 1.0, the samples of a Graph ignore the start of a Discrete.
FEATURES = boxes() | st.builds(spaces.Discrete, COUNTS)
LEAVES = st.one_of(
    boxes(),
    st.builds(spaces.Discrete, COUNTS, start=STARTS),
    multi_discretes(),
    st.builds(spaces.MultiBinary, COUNTS | st.tuples(COUNTS, COUNTS)),
    texts(),
    st.builds(spaces.Graph, FEATURES, st.none() | FEATURES),
)


def containers(children):
    several = st.lists(children, min_size=1, max_size=3)
    return st.one_of(
        st.dictionaries(st.sampled_from("zab"), children, min_size=1).map(spaces.Dict),
        several.map(spaces.Tuple),
        st.builds(spaces.Sequence, children, stack=st.booleans()),
        several.map(spaces.OneOf) if hasattr(spaces, "OneOf") else st.nothing(),
    )


SPACES = st.recursive(LEAVES, containers, max_leaves=4)


@settings(max_examples=100)
@given(space=SPACES, seed=st.integers(0, 1000))
def test_each_side_contains_the_others_samples(space, seed, tmp_path):
    spec = sn.as_spec(space)
    sn.save(space, tmp_path / "space.json")
    loaded = sn.load(tmp_path / "space.json")
    assert loaded == spec
    assert sn.as_spec(to_gymnasium(loaded)) == spec
    for theirs in (space, to_gymnasium(loaded)):
        theirs.seed(seed)
        for ours in (space, loaded):
            assert sn.sample_spec_nest(ours, seed) in theirs
            sn.validate(theirs.sample(), ours, outer_dims=())


@given(space=SPACES, seed=st.integers(0, 1000))
def test_the_batches_of_vector_environments(space, seed):
    batched = gymnasium.vector.utils.batch_space(space, 2)
    batched.seed(seed)
    theirs = batched.sample()
    sn.validate(theirs, batched, outer_dims=())
    sn.validate(theirs, space, outer_dims=(2,))
    assert sn.sample_spec_nest(batched, seed) in batched


def make_space():
    inner = spaces.Dict({1: spaces.Discrete(2), 2: spaces.Discrete(2)})
    ramp = np.arange(40_000, dtype=np.float32)
    return spaces.Dict(
        box=spaces.Box(0, 1, (2,)),
        image=spaces.Box(0, 255, (200, 200, 3), np.uint8),
        ramp=spaces.Box(ramp, ramp + 2),
        gear=spaces.Discrete(3),
        keys=spaces.MultiDiscrete([2, 3]),
        bits=spaces.MultiBinary(2),
        text=spaces.Text(3),
        pair=spaces.Tuple([spaces.Discrete(2), inner]),
        list=spaces.Sequence(spaces.Box(0, 1, (2,))),
        graph=spaces.Graph(spaces.Discrete(2), None),
    )


@pytest.mark.parametrize(
    "change",
    [
        "s['box'].low[1] = 0.5",
        "s['box'].high = np.float32([1, 2])",
        "s['box'].high = 2",
        "s['box'].high.dtype = np.int32",
        "s['box'].dtype = np.dtype('float64')",
        "s['image'].high[199, 3, 1] = 7",
        "s['image'].low[...] = 7",
        "s['ramp'].low[20_000] += 1",
        "s['gear'].n += 1",
        "s['gear'].start += 1",
        "s['keys'].nvec[0] = 5",
        "s['keys'].start[0] = 5",
        "s['bits']._shape = (3,)",
        "s['text'].min_length = 2",
        "s['text'].max_length = 5",
        "s['text']._char_set = frozenset('ab')",
        "s['gear'] = spaces.Discrete(4)",
        "s['bits'] = spaces.Box(0, 2, (2,), np.int8)",
        "s['new'] = spaces.Discrete(4)",
        "del s.spaces['gear']",
        "s['box'] = s.spaces.pop('box')",
        "s['pair'].spaces = s['pair'].spaces[::-1]",
        "s['pair'][1].spaces = {True: spaces.Discrete(2), 2: spaces.Discrete(2)}",
        "s['list'].feature_space.low[0] = -1",
        "s['list'].stack = True",
        "s['graph'].edge_space = spaces.Discrete(2)",
        "s['graph'].node_space.n += 1",
    ],
)
def test_a_changed_space_is_never_answered_from_a_cache(change):
    def content(space):
        spec = sn.as_spec(space)
        return list(spec.items()), repr(spec["pair"])

    space = make_space()
    before = content(space)
    assert sn.freeze(space) is sn.freeze(space)
    exec(change, {"s": space, "np": np, "spaces": spaces})
    assert content(space) != before
    # In a plain dict, and one level down, nothing of the earlier calls can stand for it.
    assert sn.as_spec(space) == {key: sn.as_spec(child) for key, child in space.spaces.items()}
    assert content(space) == content(copy.deepcopy(space))


def test_spaces_without_end_are_refused():
    cycle, sequence, doubling = spaces.Dict(), spaces.Sequence(spaces.Discrete(2)), spaces.Tuple([])
    cycle["self"], sequence.feature_space = cycle, sequence
    for _ in range(200):
        doubling = spaces.Tuple([doubling, doubling])
    for space in (cycle, sequence, doubling):
        with pytest.raises(ValueError, match=r"^x.*(cycle|without end|deep)") as caught:
            sn.freeze({"x": space})
        assert len(str(caught.value)) < 400
