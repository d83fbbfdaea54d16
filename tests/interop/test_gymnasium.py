import pickle
import runpy
import string

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec

gymnasium = support.need("gymnasium")
spaces = gymnasium.spaces
to_gymnasium = support.need("specnest.interop.gymnasium").to_gymnasium

BIT, UNIT = Spec((), "int64", 0, 1), Spec((), "float32", -1, 1)
PAIRS = [
    (spaces.Discrete(3, start=5), Spec((), "int64", 5, 7)),
    (spaces.Box(-1, 1, ()), Spec((), "float32", -1, 1)),
    (spaces.Box(0, 255, (4, 4, 3), np.uint8), Spec((4, 4, 3), "uint8")),
    (spaces.Box(-np.inf, np.inf, (2,), np.float64), Spec((2,), "float64")),
    (spaces.Box(np.float32([0, -np.inf]), 5), Spec((2,), "float32", [0, -np.inf], 5)),
    (spaces.Box(0, 1, (2,), np.bool_), Spec((2,), "bool")),
    (spaces.Box(0, 1, (0, 2)), Spec((0, 2), "float32")),
    (spaces.MultiDiscrete([4, 4]), Spec((2,), "int64", 0, 3)),
    (spaces.MultiDiscrete([[2, 3]], start=[[-1, 4]]), Spec((1, 2), "int64", [-1, 4], [0, 6])),
    (spaces.MultiBinary((2, 2)), Spec((2, 2), "int8", 0, 1)),
    (spaces.MultiBinary(3), Spec((3,), "int8", 0, 1)),
    (
        spaces.Dict([("z", spaces.Tuple([spaces.Discrete(2)])), ("a", spaces.Dict())]),
        {"z": (Spec((), "int64", 0, 1),), "a": {}},
    ),
    (spaces.Text(3, charset="01"), sn.TextSpec(min_length=1, max_length=3, alphabet="01")),
    (spaces.Sequence(spaces.Discrete(2)), sn.SequenceSpec(BIT)),
    (spaces.Sequence(spaces.Discrete(2), stack=True), sn.SequenceSpec(BIT, stacked=True)),
    (spaces.Graph(spaces.Discrete(2), None), sn.GraphSpec(BIT)),
    (spaces.Graph(spaces.Box(-1, 1, ()), spaces.Discrete(2)), sn.GraphSpec(UNIT, BIT)),
]
# Before 1.0 there is no OneOf, and an integer Box stops short of its dtype's limits.
if hasattr(spaces, "OneOf"):
    PAIRS += [
        (spaces.OneOf([spaces.Discrete(2), spaces.Box(-1, 1, ())]), sn.OneOfSpec(BIT, UNIT)),
        (spaces.Box(0, np.inf, (2,), np.int64), Spec((2,), "int64", 0)),
        (spaces.Box(-np.inf, np.inf, (2,), np.int64), Spec((2,), "int64")),
    ]


@pytest.mark.parametrize(("space", "spec"), PAIRS, ids=lambda x: type(x).__name__)
def test_both_ways(space, spec):
    assert sn.freeze(space) == sn.freeze(spec)
    back = to_gymnasium(spec)
    assert back == space
    space.seed(0)
    back.seed(0)
    for seed in range(20):
        assert sn.sample_spec_nest(space, seed) in space
        sn.validate(space.sample(), space, outer_dims=())
        sn.validate(back.sample(), spec, outer_dims=())


def test_spaces_are_taken_directly(backend):
    space = spaces.Dict(gear=spaces.Discrete(3, start=5), arm=spaces.Box(-1, 1, (2,)))
    batch = sn.sample_spec_nest(space, 0, (4,), backend=backend)
    support.assert_same(batch, sn.sample_spec_nest(sn.as_spec(space), 0, (4,)))
    assert type(batch) is dict
    assert sn.conforms(sn.unflatten(sn.flatten(batch, space), space), space)
    assert not sn.diff(space, sn.as_spec(space))


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint16"])
def test_a_discrete_keeps_its_dtype_in_every_version(dtype):
    spec = Spec((), dtype, 2, 5)
    space = pickle.loads(pickle.dumps(to_gymnasium(spec)))
    assert isinstance(space, spaces.Discrete)
    assert (space.start, space.n, sn.as_spec(space)) == (2, 4, spec)
    assert sn.sample_spec_nest(spec, 0) in space
    sn.validate(space.sample(), spec)


def test_text_holds_only_its_members():
    space = spaces.Text(3, charset="01")
    samples = {sn.sample_spec_nest(space, seed) for seed in range(200)}
    assert len(samples) == 2 + 4 + 8
    assert not any(sn.conforms(text, space) for text in ("hello", "", "0000", "2"))


def test_text_without_limits():
    class Mission(spaces.Space):
        def __init__(self):
            super().__init__(dtype=str)

    assert sn.as_spec(Mission()) == Spec((), "string")
    back = to_gymnasium(Spec((), "string"), max_text_length=9)
    assert (back.max_length, sn.sample_spec_nest(back, 0) in back) == (9, True)
    assert to_gymnasium(sn.TextSpec(min_length=12), max_text_length=9).max_length == 12


def test_other_spaces_are_errors_naming_the_leaf():
    space = type("Box", (spaces.Space,), {})()
    with pytest.raises(TypeError, match=r"^a\[0\]: Gymnasium's Box cannot"):
        sn.as_spec(spaces.Dict(a=spaces.Tuple([space])))
    with pytest.raises(TypeError, match=r"^a\[\*\]\.b: Gymnasium's Box cannot"):
        sn.as_spec(spaces.Dict(a=spaces.Sequence(spaces.Dict(b=space))))


def test_a_tuple_of_masks():
    space, mask = spaces.MultiDiscrete([3, 2]), (np.int8([0, 0, 1]), np.int8([1, 0]))
    assert sn.sample_spec_nest(space, 0, mask=mask).tolist() == space.sample(mask).tolist()


@pytest.mark.parametrize("n", [2, 3, [2, 2]])
def test_a_multi_binarys_mask_gives_what_gymnasium_gives(n):
    space = spaces.MultiBinary(n)
    for mask in (space.sample() for _ in range(8)):
        assert np.array_equal(sn.sample_spec_nest(space, 0, mask=mask), space.sample(mask))


@pytest.mark.parametrize(
    "leaf",
    [
        None,
        Spec((None,), "int8"),
        Spec((2,), "string"),
        Spec((), "bfloat16"),
        Spec((), "complex64"),
        sn.SparseSpec((2,), "int8"),
        sn.OneHotSpec(3),
        sn.SequenceSpec(BIT, max_length=3),
        sn.SequenceSpec(sn.OneHotSpec(3)),
    ],
    ids=repr,
)
def test_what_gymnasium_lacks_is_an_error_naming_the_leaf(leaf):
    with pytest.raises((TypeError, ValueError), match=r"^a\[0\](\[\*\])?: Gymnasium"):
        to_gymnasium({"a": [leaf]})


@pytest.mark.parametrize("source", support.data_files("specs/*.json"))
def test_real_specs_both_ways(source):
    spec = support.real_spec(source)
    space = to_gymnasium(spec)
    printable = sn.TextSpec(max_length=1024, alphabet=string.printable)
    expected = [printable if leaf == sn.TextSpec() else leaf for leaf in support.leaves(spec)]
    assert support.leaves(sn.as_spec(space)) == expected
    assert sn.sample_spec_nest(space, 0) in space
    space.seed(0)
    sn.validate(space.sample(), space)


@pytest.fixture(scope="module")
def check_environment():
    return runpy.run_path(support.ROOT / "examples" / "check_environment.py")["check_environment"]


@pytest.mark.parametrize(
    "name", ["CartPole-v1", "FrozenLake-v1", "Blackjack-v1", "Pendulum-v1", "Acrobot-v1"]
)
def test_real_environments_take_our_samples(name, check_environment):
    with gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make(name)) as env:
        check_environment(env, steps=500)
        assert env.episode_count


def test_the_environment_check_finds_a_wrong_space(check_environment):
    with gymnasium.make("Pendulum-v1") as env:
        env.observation_space = spaces.Box(-1, 1, (3,))
        with pytest.raises(sn.SpecError, match=r"\[2\]: .* out of bounds"):
            check_environment(env)


def test_a_reloaded_discrete_is_still_a_scalar(tmp_path):
    with gymnasium.make("FrozenLake-v1") as env:
        sn.save(env.action_space, tmp_path / "action.json")
        env.reset(seed=0)
        action = sn.sample_spec_nest(sn.load(tmp_path / "action.json"), 0)
        assert isinstance(action, np.int64)
        assert env.step(action)[0] in env.observation_space


@pytest.mark.parametrize("name", ["rps_v2", "tictactoe_v3", "connect_four_v3"])
def test_pettingzoo_environments_take_our_samples(name):
    env = support.need(f"pettingzoo.classic.{name}").env()
    env.reset(seed=0)
    for turn, agent in enumerate(env.agent_iter()):
        observation, _, terminated, truncated, _ = env.last()
        sn.validate(observation, env.observation_space(agent), outer_dims=())
        mask = observation["action_mask"].astype(bool) if isinstance(observation, dict) else None
        is_over = terminated or truncated
        env.step(None if is_over else sn.sample_spec_nest(env.action_space(agent), turn, mask=mask))
    assert turn >= 6


def test_vectorised_minigrid_takes_our_samples():
    support.need("minigrid")
    envs = gymnasium.vector.SyncVectorEnv([lambda: gymnasium.make("MiniGrid-Fetch-5x5-N2-v0")] * 3)
    observation, _ = envs.reset(seed=0)
    for seed in range(30):
        sn.validate(observation, envs.observation_space, outer_dims=())
        sn.validate(observation, envs.single_observation_space, outer_dims=(3,))
        actions = sn.sample_spec_nest(envs.single_action_space, seed, (3,))
        assert actions in envs.action_space
        observation, *_ = envs.step(actions)
    assert not sn.conforms(observation | {"mission": ("a", "b")}, envs.single_observation_space)
