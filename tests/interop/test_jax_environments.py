"""gymnax and Jumanji."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec

jax, chex = support.need("jax"), support.need("chex")
gymnax, spaces = support.need("gymnax"), support.need("gymnax.environments.spaces")
jumanji, specs = support.need("jumanji"), support.need("jumanji.specs")
jnp = jax.numpy


@pytest.mark.parametrize(
    ("space", "spec"),
    [
        (spaces.Discrete(3), Spec((), "int32", 0, 2)),
        (spaces.Box(-1, jnp.array([1, 2.5]), (2,)), Spec((2,), "float32", -1, [1, 2.5])),
        (spaces.Box(0, 1, (2,), jnp.int_), Spec((2,), "int32", 0, 1)),
        (spaces.Tuple([spaces.Discrete(2)]), (Spec((), "int32", 0, 1),)),
        (spaces.Dict({"a": spaces.Box(0, 0.1, ())}), {"a": Spec((), "float32", 0, 0.1)}),
    ],
    ids=lambda x: type(x).__name__,
)
@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
def test_gymnax_spaces(space, spec):
    assert sn.as_spec(space) == spec
    sample = sn.sample_spec_nest(space, 0)
    assert space.contains(sample)
    assert all(isinstance(leaf, jax.Array) for leaf in support.leaves(sample))
    sn.validate(space.sample(jax.random.key(0)), space, outer_dims=())


def test_a_gymnax_environment_takes_our_samples():
    env, params = gymnax.make("CartPole-v1")
    key = jax.random.key(0)
    observation, state = env.reset(key, params)
    for seed in range(30):
        sn.validate(observation, env.observation_space(params), outer_dims=())
        action = sn.sample_spec_nest(env.action_space(params), seed)
        observation, state, *_ = env.step(key, state, action, params)


class Position(NamedTuple):
    row: jax.Array
    column: jax.Array


@chex.dataclass
class MappedPosition:
    row: jax.Array
    column: jax.Array


@dataclasses.dataclass(frozen=True)
class CheckedPosition:
    row: jax.Array
    column: jax.Array

    def __post_init__(self):
        assert isinstance(self.row, jax.Array)


@pytest.mark.parametrize(
    "constructor", [Position, MappedPosition, CheckedPosition, lambda **parts: Position(**parts)]
)
def test_jumanji_nests_keep_their_class(constructor):
    theirs = specs.Spec(
        constructor,
        "position",
        column=specs.MultiDiscreteArray(jnp.array([2, 5])),
        row=specs.DiscreteArray(3, name="row"),
    )
    ours = sn.as_spec(theirs)
    assert (ours.row, ours.row.name) == (Spec((), "int32", 0, 2), "row")
    assert ours.column == Spec((2,), "int32", 0, [1, 4])
    sample = sn.sample_spec_nest(theirs, 0)
    assert type(theirs.validate(sample)) is type(sample)
    sn.validate(theirs.generate_value(), theirs, outer_dims=())


def test_a_jumanji_environment_takes_our_samples():
    env = jumanji.make("Maze-v0")
    state, timestep = jax.jit(env.reset)(jax.random.PRNGKey(0))
    step = jax.jit(env.step)
    for seed in range(10):
        observation = timestep.observation
        sn.validate(observation, env.observation_spec, outer_dims=())
        action = sn.sample_spec_nest(env.action_spec, seed, mask=observation.action_mask)
        assert observation.action_mask[env.action_spec.validate(action)]
        state, timestep = step(state, action)
    spoilt = observation._replace(action_mask=np.zeros(9, bool))
    with pytest.raises(sn.SpecError, match=r"^action_mask: "):
        sn.validate(spoilt, env.observation_spec)


def test_their_specs_can_be_sampled_under_jit():
    both = [spaces.Discrete(5), specs.BoundedArray((2,), float, 0, jnp.array([1, 2]))]
    key = jax.random.key(0)
    sample = jax.jit(lambda key: sn.sample_spec_nest(both, key))(key)
    support.assert_same(sample, sn.sample_spec_nest(both, key))


def test_an_unknown_space_is_an_error_naming_the_leaf():
    with pytest.raises(TypeError, match=r"^x: gymnax's Space cannot"):
        sn.as_spec({"x": spaces.Space()})
