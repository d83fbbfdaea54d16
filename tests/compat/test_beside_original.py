"""The drop-in in one process with the real TF-Agents 0.19, which scripts/stacks installs."""

import itertools
import pickle
import re

import numpy as np
import pytest

import support
from specnest.compat.tf_agents.specs import array_spec as ours
from specnest.compat.tf_agents.specs import tensor_spec
from specnest.compat.tf_agents.utils import nest_utils
from support.pages import blocks_of

# Made before the original is imported, unless another test module has done so.
ACTION = ours.BoundedArraySpec((), np.int64, 0, 1)

tf_agents = support.need("tf_agents")
theirs = tf_agents.specs.array_spec


def family(module):
    return [
        module.ArraySpec((), np.int64),
        module.ArraySpec((2,), np.int64),
        module.BoundedArraySpec((), np.int64, 0, 1, "action"),
        module.BoundedArraySpec((), np.int64, 0, 2),
        module.BoundedArraySpec((), np.int64),
        module.BoundedArraySpec((2,), np.float32, [0, -np.inf], np.inf),
    ]


@pytest.mark.parametrize("modules", [(ours, theirs), (theirs, ours), (ours, ours)])
def test_specs_compare_as_within_the_original(modules):
    left, right = (enumerate(family(module)) for module in modules)
    for (i, a), (j, b) in itertools.product(left, right):
        assert (a == b, a != b) == (i == j, i != j), (a, b)


@pytest.mark.parametrize(("maker", "user"), [(ours, theirs), (theirs, ours)])
def test_each_sides_functions_take_the_others_specs(maker, user):
    plain, _, bounded, *_ = specs = family(maker)
    assert isinstance(plain, user.ArraySpec) and not isinstance(plain, user.BoundedArraySpec)
    assert isinstance(bounded, user.ArraySpec) and isinstance(bounded, user.BoundedArraySpec)
    assert user.check_arrays_nest({"a": np.int64(1)}, {"a": bounded})
    assert not user.check_arrays_nest({"a": np.int64(2)}, {"a": bounded})
    assert user.sample_spec_nest(bounded, np.random.RandomState(0)) in (0, 1)
    assert user.add_outer_dims_nest(specs, (3,)) == user.add_outer_dims_nest(family(user), (3,))
    assert user.BoundedArraySpec.from_spec(bounded) == bounded
    assert tf_agents.specs.from_spec(specs) == tensor_spec.from_spec(specs)
    assert [type(spec) for spec in pickle.loads(pickle.dumps(specs))] == list(map(type, specs))


@pytest.mark.parametrize("first", ["ours", "theirs"])
def test_whichever_is_imported_first(first):
    imports = [
        "from specnest.compat.tf_agents.specs import array_spec as ours\n"
        "class Gear(ours.BoundedArraySpec): pass\n"
        "mine, plain = Gear((), 'int64', 0, 1), ours.ArraySpec((), 'int64')\n"
        "print('tensorflow' in sys.modules)",
        "from tf_agents.specs import array_spec as theirs",
    ]
    script = "\n".join(["import sys, numpy", *(imports if first == "ours" else imports[::-1])])
    script += """
print(theirs.ArraySpec((), "int64") == mine, theirs.BoundedArraySpec((), "int64", 0, 1) == mine)
print(theirs.check_arrays_nest([numpy.int64(1)] * 2, [mine, plain]), len({mine, plain}))
"""
    assert support.run_python(script).split() == [
        str(first != "ours"),
        "False",
        "True",
        "True",
        "2",
    ]


def test_its_environments_wrappers_and_policies_take_our_specs():
    environments, steps = tf_agents.environments, tf_agents.trajectories
    observation = {"speed": ours.BoundedArraySpec((2,), np.float32, -1, 1)}

    class Car(environments.PyEnvironment):
        def observation_spec(self):
            return observation

        def action_spec(self):
            return ACTION

        def _reset(self):
            return steps.restart(ours.sample_spec_nest(observation, np.random))

        def _step(self, action):
            return steps.termination(ours.sample_spec_nest(observation, np.random), 1.0)

    environments.utils.validate_py_environment(environments.HistoryWrapper(Car()), episodes=2)
    policy = tf_agents.policies.random_py_policy.RandomPyPolicy(Car().time_step_spec(), ACTION)
    assert ACTION.check_array(policy.action(Car().reset()).action)
    batched = environments.TFPyEnvironment(environments.BatchedPyEnvironment([Car(), Car()]))
    assert nest_utils.get_outer_shape(batched.reset(), batched.time_step_spec()) == [2]
    assert tensor_spec.to_array_spec(batched.action_spec()) == ACTION


def test_the_guides_dqn_trains_on_cartpole(tmp_path):
    page = support.ROOT / "docs" / "guide-tf-agents.md"
    (training,) = re.findall(r"^```py\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    exec(blocks_of(page)[0] + training, names := {})
    agent, losses = names["agent"], names["losses"]
    assert len(losses) == agent.train_step_counter.numpy() == 9
    assert np.isfinite(losses).all() and any(losses)
    assert names["env"].pyenv.action_spec() == names["action_spec"]

    tf_agents.policies.PolicySaver(agent.policy).save(str(tmp_path))
    saved = tensor_spec.from_pbtxt_file(tmp_path / "policy_specs.pbtxt")["collect_data_spec"]
    assert tensor_spec.to_array_spec(saved.action) == ACTION


@pytest.mark.parametrize("error", [NameError, ValueError])
def test_the_comparison_notices_a_function_that_always_raises(error, monkeypatch):
    monkeypatch.syspath_prepend(support.ROOT / "tests" / "compat" / "differential")
    import pins
    from record import outcomes_of

    def unexpected():
        found = outcomes_of("specnest.compat.tf_agents", "nu.get_outer_shape(")
        return pins.unexpected(pins.differences(original, found))

    def broken(nested_tensor, spec):
        raise error

    original = outcomes_of("tf_agents", "nu.get_outer_shape(")
    assert unexpected() == []
    monkeypatch.setattr(nest_utils, "get_outer_shape", broken)
    assert len(unexpected()) > 100
