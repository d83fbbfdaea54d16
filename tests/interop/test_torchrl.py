import pytest

import specnest as sn
import support
from specnest import Spec
from support import corpus

torch = support.need("torch")
data = support.need("torchrl.data")
to_torchrl = support.need("specnest.interop.torchrl").to_torchrl

PAIRS = [
    (data.Bounded(-1, torch.tensor([1.0, 2]), (2,)), Spec((2,), "float32", -1, [1, 2])),
    (data.Bounded(1, 9, (2,), dtype=torch.int32), Spec((2,), "int32", 1, 9)),
    (data.Bounded(0, 1, (2,), dtype=torch.bfloat16), Spec((2,), "bfloat16", 0, 1)),
    (data.Bounded(0, 1, (-1, 2)), Spec((None, 2), "float32", 0, 1)),
    (data.Unbounded((2, 3)), Spec((2, 3), "float32")),
    (data.Unbounded((2,), dtype=torch.int32), Spec((2,), "int32")),
    (data.Categorical(4), Spec((), "int64", 0, 3)),
    (data.Categorical(2, (1,), dtype=torch.bool), Spec((1,), "bool")),
    (data.Binary(3), Spec((3,), "int8", 0, 1)),
    (data.OneHot(3), sn.OneHotSpec(3)),
    (data.OneHot(3, (2, 3), dtype=torch.int64), sn.OneHotSpec(3, "int64", shape=(2,))),
    (data.MultiOneHot([2, 3], dtype=torch.float32), sn.OneHotSpec([2, 3], "float32")),
    (data.MultiOneHot([2, 3], (4, 5)), sn.OneHotSpec([2, 3], shape=(4,))),
    (data.MultiCategorical([2, 5]), Spec((2,), "int64", 0, [1, 4])),
    (
        data.Composite(z=data.Composite(y=data.Categorical(2)), a=data.Unbounded(())),
        {"z": {"y": Spec((), "int64", 0, 1)}, "a": Spec((), "float32")},
    ),
]
ONE_WAY = [
    (data.MultiCategorical([3]), Spec((), "int64", 0, 2)),
    (data.Composite(a=data.Unbounded((4, 2)), shape=(4,)), {"a": Spec((4, 2), "float32")}),
    (data.Composite(text=data.NonTensor(example_data="hi")), {"text": Spec((), "string")}),
    (data.Composite(a=None, b=data.OneHot(2)), {"a": None, "b": sn.OneHotSpec(2)}),
]


@pytest.mark.parametrize(("theirs", "ours"), PAIRS + ONE_WAY, ids=lambda x: type(x).__name__)
def test_each_accepts_the_others_samples(theirs, ours):
    assert sn.as_spec(theirs) == ours
    torch.manual_seed(0)
    for seed in range(20):
        sizes = {None: 3} if any(None in leaf.shape for leaf in sn.leaves(ours).values()) else None
        assert theirs.is_in(sn.sample_spec_nest(theirs, seed, sizes=sizes))
        sn.validate(theirs.rand(), theirs, outer_dims=())


@pytest.mark.parametrize(("theirs", "ours"), PAIRS, ids=lambda x: type(x).__name__)
def test_the_way_back(theirs, ours):
    back = to_torchrl(ours)
    assert (type(back), back) == (type(theirs), theirs)


def test_edges_both_ways():
    spec = corpus.EDGES | {"none": None, "text": Spec((), "string")}
    assert sn.as_spec(to_torchrl(spec)) == spec


def test_stacked_one_hots_are_one_leaf():
    stacked = data.Stacked(data.OneHot(3), data.OneHot(3), dim=0)
    assert sn.as_spec(stacked) == sn.OneHotSpec(3, shape=(2,))


def test_stacked_bounds_become_per_element_bounds():
    parts = [data.Composite(a=data.Bounded(0, high, (3,))) for high in (1, 2)]
    assert sn.as_spec(torch.stack(parts)) == {"a": Spec((2, 3), "float32", 0, [[1], [2]])}


@pytest.mark.parametrize(
    "make",
    [
        lambda: data.OneHot(2, mask=torch.tensor([True, False])),
        lambda: data.Stacked(data.MultiOneHot([2, 3]), data.MultiOneHot([3, 2]), dim=0),
        lambda: data.Categorical(-1),
        lambda: data.Categorical(2, mask=torch.tensor([True, False])),
        lambda: data.Binary(2, dtype=torch.float32),
        lambda: data.NonTensor(example_data=[]),
        lambda: data.Choice([data.Categorical(2), data.Categorical(3)]),
        lambda: torch.stack([data.Unbounded((2,)), data.Unbounded((3,))]),
        lambda: torch.stack([data.Composite({key: data.Unbounded()}) for key in "ab"]),
    ],
)
def test_other_specs_are_errors_naming_the_leaf(make):
    with pytest.raises(TypeError, match=r"^x: .*(cannot|must)"):
        sn.as_spec({"x": make()})


@pytest.mark.parametrize(
    "node",
    [
        [],
        {0: None},
        {"shape": Spec((), "int8")},
        Spec((), "complex64"),
        sn.SparseSpec((2,), "int8"),
        sn.SequenceSpec(Spec((), "int8")),
        sn.OneOfSpec(Spec((), "int8")),
        sn.GraphSpec(Spec((), "int8")),
    ],
    ids=repr,
)
def test_what_torchrl_lacks_is_an_error_naming_the_place(node):
    with pytest.raises((TypeError, ValueError), match=r"^x: TorchRL"):
        to_torchrl({"x": node})


def _with_dicts(nest):
    if isinstance(nest, Spec):
        return nest
    items = nest.items() if isinstance(nest, dict) else enumerate(nest)
    return {str(key): _with_dicts(child) for key, child in items}


@pytest.mark.parametrize("source", support.data_files("specs/*.json"))
def test_real_specs_both_ways(source):
    spec = _with_dicts(support.real_spec(source))
    theirs = to_torchrl(spec)
    assert sn.as_spec(theirs) == spec
    assert theirs.is_in(sn.sample_spec_nest(theirs, 0))


@pytest.mark.parametrize("outer", [(), (1,), (5,)])
@pytest.mark.parametrize("batch", [(), (1,), (4,), (2, 3)])
@pytest.mark.parametrize("shape", [(), (1,), (3,)])
def test_batched_strings_validate(shape, batch, outer):
    text = data.NonTensor(shape, example_data="hi")
    theirs = data.Composite(text=text, x=data.Unbounded((2,))).expand(batch)
    sn.validate(theirs.rand(outer), theirs, outer_dims=outer)
    assert sn.as_spec(theirs)["text"].shape == batch + (() if shape == (1,) else shape)


def test_a_batch_of_strings_on_its_own():
    theirs = data.NonTensor((2, 3), example_data="hi")
    sn.validate(theirs.rand(), theirs, outer_dims=())
    assert not sn.conforms(data.NonTensor((2, 4), example_data="hi").rand(), theirs)


@pytest.mark.parametrize("count", [None, 2])
def test_an_environment_takes_our_one_hot_actions(count):
    envs = support.need("torchrl.envs")
    make = lambda: envs.GymEnv("CartPole-v1")  # noqa: E731
    env = envs.SerialEnv(count, make) if count else make()
    sn.validate(env.input_spec.rand(), env.input_spec, outer_dims=())
    sn.validate(sn.sample_spec_nest(env.specs, 0), env.specs, outer_dims=())
    assert env.specs.is_in(sn.sample_spec_nest(env.specs, 0))
    step = env.reset()
    for seed in range(30):
        step.update(sn.sample_spec_nest(env.full_action_spec, seed))
        assert env.action_spec.is_in(step["action"])
        stepped, step = env.step_and_maybe_reset(step)
        for spec in (env.observation_spec, env.full_reward_spec, env.full_done_spec):
            sn.validate(stepped["next"], spec, outer_dims=(), allow_extra_keys=True)


def test_a_key_that_is_left_out_stays_out():
    theirs = data.Composite(a=None, x=data.Bounded(0, 1, (2,)))
    assert list(sn.stack([theirs.rand(), sn.clip(theirs.rand(), theirs)], theirs).keys()) == ["x"]
