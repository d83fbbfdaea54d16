"""The spaces of gym, which Gymnasium replaced and TF-Agents still pins."""

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec

spaces = support.need("gym.spaces")

PAIRS = [
    (spaces.Discrete(3, start=5), Spec((), "int64", 5, 7)),
    (spaces.Box(-1, 1, (2,)), Spec((2,), "float32", -1, 1)),
    (spaces.MultiDiscrete([3, 2]), Spec((2,), "int64", 0, [2, 1])),
    (spaces.MultiBinary(3), Spec((3,), "int8", 0, 1)),
    (spaces.Dict(a=spaces.Tuple([spaces.Discrete(2)])), {"a": (Spec((), "int64", 0, 1),)}),
]
if hasattr(spaces, "Sequence"):  # not in 0.23
    PAIRS += [
        (spaces.Text(3, charset="01"), sn.TextSpec(min_length=1, max_length=3, alphabet="01")),
        (spaces.Sequence(spaces.Discrete(2)), sn.SequenceSpec(Spec((), "int64", 0, 1))),
    ]


@pytest.mark.parametrize(("space", "spec"), PAIRS, ids=lambda x: type(x).__name__)
def test_each_contains_the_others_samples(space, spec):
    assert sn.as_spec(space) == spec
    for seed in range(20):
        assert sn.sample_spec_nest(space, seed) in space
        sn.validate(space.sample(), space, outer_dims=())


if hasattr(spaces, "Graph"):

    def test_graphs():
        space = spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3))
        for seed in range(20):
            assert spaces.GraphInstance(*sn.sample_spec_nest(space, seed)) in space
            sn.validate(space.sample(), space)


def test_gymnasium_is_not_needed():
    code = """
import sys
sys.modules["gymnasium"] = None
import gym, specnest as sn
print(sn.sample_spec_nest(gym.spaces.Dict(a=gym.spaces.Discrete(1, start=5)))["a"])
"""
    assert support.run_python(code) == "5"


def test_a_write_to_a_bound_is_seen():
    space = spaces.Dict(a=spaces.Box(0, 1, (2,)))
    value = {"a": np.float32([0, 2])}
    assert not sn.conforms(value, space)
    space["a"].high[1] = 2
    assert sn.conforms(value, space)
