"""Isaac Lab's IO descriptors."""

import numpy as np
import pytest

import specnest as sn
from support import data_files, need


@pytest.fixture
def load(tmp_path):
    def load(document, name="io.yaml"):
        text = document if isinstance(document, str | bytes) else yaml.safe_dump(document)
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return sn.load(tmp_path / name)

    yaml = need("yaml")
    return load


def observed(*terms):
    return {"observations": {"policy": list(terms)}}


def term(name="joint_vel", extras=(), **overloads):
    return {
        "name": name,
        "dtype": "torch.float32",
        "shape": [2],
        "joint_names": ["hip", "knee"],
        "extras": {"units": "rad/s", "modifiers": None, **dict(extras)},
        "overloads": {"scale": None, "history_length": 0, "flatten_history_dim": True} | overloads,
    }


@pytest.mark.parametrize("path", data_files("features/isaaclab-*.yaml"))
def test_a_real_file(path):
    need("yaml")
    spec = sn.load(path)
    policy, (action,) = spec["observations"]["policy"], spec["actions"].values()
    assert list(spec) == ["observations", "actions"]
    assert list(policy)[:3] == ["base_lin_vel", "base_ang_vel", "projected_gravity"]
    assert policy["base_ang_vel"] == sn.Spec((3,), "float32", element_names=[*"XYZ"], units="rad/s")
    assert policy["joint_pos_rel"] == action.replace(units="rad")
    assert (action.element_names[:2], action.units) == (("LF_HAA", "LH_HAA"), None)
    assert policy["last_action"] == sn.Spec((12,), "float32")
    # The network's input has the terms in the file's order.
    to_vector = sn.Adapter(policy, sn.Spec((48,), "float32"), sources={(): list(policy)})
    value = sn.sample_spec_nest(policy, 0)
    assert to_vector(value).tolist() == np.concatenate(list(value.values())).tolist()


STEPS = ("hip[t-2]", "knee[t-2]", "hip[t-1]", "knee[t-1]", "hip[t]", "knee[t]")
JOINTS = ("hip", "knee")


@pytest.mark.parametrize(
    ("given", "shape", "names", "units"),
    [
        (term(), (2,), JOINTS, "rad/s"),
        (term(scale=1.0), (2,), JOINTS, "rad/s"),
        (term(scale=0.05), (2,), JOINTS, None),
        (term(scale=[1, 0.05]), (2,), JOINTS, ("rad/s", None)),
        (term(extras={"modifiers": [{"func": "bias"}]}), (2,), JOINTS, None),
        (term(extras={"units": "unit"}), (2,), JOINTS, None),
        (term() | {"offset": [0, 0.4]}, (2,), JOINTS, None),
        (term(history_length=1), (2,), JOINTS, "rad/s"),
        (term(history_length=3), (6,), STEPS, "rad/s"),
        (term(history_length=3, scale=[2, 1]), (6,), STEPS, (None, "rad/s") * 3),
        (term(history_length=3, flatten_history_dim=False), (3, 2), JOINTS, "rad/s"),
        (term() | {"shape": [1]}, (1,), None, "rad/s"),  # as a gripper's action
        (term(history_length=2) | {"shape": [4, 2]}, (16,), None, "rad/s"),
    ],
)
def test_a_term(load, given, shape, names, units):
    spec = load(observed(given))["observations"]["policy"]["joint_vel"]
    assert (spec.shape, spec.element_names, spec.units) == (shape, names, units)


def test_terms_that_share_a_name_are_all_kept(load):
    again = term("a")  # which PyYAML writes as an alias
    loaded = load({"actions": [again, term("a_2"), again, again]})
    assert (list(loaded["actions"]), loaded["observations"]) == (["a", "a_2", "a_3", "a_4"], {})


def test_a_file_as_windows_saves_it(load):
    text = need("yaml").safe_dump(observed(term()))
    assert load("\ufeff" + text.replace("\n", "\r\n\r\n"), "IO.YML") == load(text)


def test_a_spec_file_opens_whatever_its_name(load, tmp_path):
    sn.save([sn.Spec((), "int8")], tmp_path / "spec.yaml")
    for name in ("spec.yaml", "spec.onnx"):
        assert load((tmp_path / "spec.yaml").read_bytes(), name) == [sn.Spec((), "int8")]


def laughs(item):
    levels = [
        f"a{i}: &a{i} {item.replace('X', ', '.join([f'*a{i - 1}'] * 9))}" for i in range(1, 30)
    ]
    return "\n".join(["a0: &a0 {k: 1}", *levels, "actions: []"])


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("", "expected Isaac Lab's IO descriptors"),
        ("seed: 3", "expected Isaac Lab's IO descriptors"),
        ("actions: [", "line .: not valid YAML"),
        ("actions: []\nactions: []", "line 2: duplicate field 'actions'"),
        ("actions: !!python/object/apply:os.getcwd []", "line 1: not valid YAML.*constructor"),
        ("actions: !!bool 3", "not valid YAML"),
        ("actions: &a [*a]", "line 1: the alias 'a' names nothing before it"),
        (b"actions: [\xe9]", "not UTF-8"),
        pytest.param("a: " + "[" * 200 + "]" * 200, "more than 128 levels deep", id="deep"),
        pytest.param("a: " + "[" * 10**6, "(deep|depth)", id="deeper"),
        pytest.param("a: " + "1:" * 10**6 + "1", "a word is longer", id="long"),
        pytest.param(laughs("[X]"), "more than 1,000,000 entries", id="aliases"),
        pytest.param(laughs("{<<: [X]}"), "more than 1,000,000 entries", id="merges"),
        (observed(term(history_length=10**9)), r"policy\[0\]: written out, the file has more than"),
        (observed(term(history_length=-1)), "history_length: cannot be negative"),
        (observed(term() | {"shape": None}), r"policy\[0\]: the field 'shape' is missing"),
        (observed(term() | {"dtype": "None"}), r"policy\[0\].dtype: dtype 'None' is not supported"),
        (observed(term() | {"joint_names": [1, 2]}), r"joint_names\[0\]: expected a string"),
    ],
)
def test_what_is_refused(load, document, message):
    with pytest.raises(ValueError, match=f"io.yaml: .*{message}"):
        load(document)
