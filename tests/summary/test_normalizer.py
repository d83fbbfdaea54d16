"""`interop.torch.RunningNormalizer`."""

import copy
import io

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec

JOINTS = Spec((2,), "float32", -9, 9, element_names=["pan", "lift"], units="rad")
SPEC = {"arm.joints": JOINTS, "gear": Spec((), "int64"), "speed": Spec((), "float32")}


@pytest.fixture
def torch():
    return support.need("torch")


@pytest.fixture
def make(torch):
    from specnest.interop.torch import RunningNormalizer

    return RunningNormalizer


def batch_of(seed, rows=6, spec=SPEC):
    return sn.sample_spec_nest(spec, seed, (rows,), minimum=-4, maximum=8, backend="torch")


def state_of(module):
    return {key: tensor.clone() for key, tensor in module.state_dict().items()}


def test_it_updates_in_training_mode_alone(make):
    normalizer, running = make(SPEC, clip=1.25), 0
    for seed in range(3):
        running += sn.summarize(batch := batch_of(seed), SPEC)
        support.assert_same(normalizer(batch), running.standardize(batch, clip=1.25))
    before = normalizer.summary
    support.assert_same(normalizer.eval()(batch_of(9)), running.standardize(batch_of(9), clip=1.25))
    support.assert_same(normalizer.summary.to_arrays(), running.to_arrays())
    normalizer.train()(batch_of(9))
    assert (before.count["gear"], normalizer.summary.count["gear"]) == (18, 24)


def test_a_bad_step_spoils_nothing(make, torch):
    normalizer = make(Spec((), "float32"))
    normalizer(torch.tensor([1.0, 5.0]))
    normalizer(torch.tensor([np.nan, np.inf, -np.inf]))
    normalizer(torch.tensor([3e38]), mask=torch.tensor([False]))
    state = state_of(normalizer)
    for bad in [
        {"value": torch.ones(2, dtype=torch.cfloat)},
        {"value": torch.ones(2), "mask": [True]},
    ]:
        with pytest.raises(sn.SpecError):
            normalizer(**bad)
    support.assert_same(state_of(normalizer), state)
    summary = normalizer.summary
    assert (summary.mean, summary.std, summary.count, summary.nonfinite) == (3, 2, 2, 3)


def test_an_agent_may_leave(make, torch):
    normalizer = make({"ann": sn.OptionalSpec(SPEC["speed"]), "bo": sn.OptionalSpec(SPEC["speed"])})
    normalizer({"ann": torch.tensor([100.0]), "bo": torch.tensor([1.0])})
    assert normalizer({"bo": torch.tensor([5.0])}) == {"bo": 1}
    assert normalizer({}) == {}
    assert normalizer.summary.count == {"ann": 1, "bo": 2}


def test_resuming_equals_never_stopping(make, torch):
    model, resumed = (torch.nn.Sequential(make(SPEC)) for _ in range(2))
    for seed in range(5):
        model(batch_of(seed))
    torch.save(model.state_dict(), file := io.BytesIO())
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    twin = copy.deepcopy(model)
    for seed in range(5, 10):
        expected = model(batch_of(seed))
        support.assert_same([resumed(batch_of(seed)), twin(batch_of(seed))], [expected, expected])
    support.assert_same(state_of(resumed), state_of(model))


def test_the_first_format_of_its_state(make, torch):
    text = (
        '[["x", {"shape": [], "dtype": "int8", "bounds": 1186256614, '
        '"element_names": null, "units": "m"}]]'
    )
    state = {
        "leaf_specs": torch.tensor(list(text.encode()), dtype=torch.uint8),
        "counts_0": torch.tensor([[2], [0], [0], [1], [1], [0], [0], [0]], dtype=torch.int32),
        "floats_0": torch.tensor([[3], [0], [2], [0]], dtype=torch.float64),
        "extremes_0": torch.tensor([[1], [5]]),
    }
    normalizer = make({"x": Spec((), "int8", 0, 4, units="m")})
    normalizer.load_state_dict(state)
    it = normalizer.summary["x"]
    assert (it.count, it.above, it.mean, it.std, it.maximum) == (2**30 + 2, 1, 3, 2, 5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"speed": Spec((3,), "float32")}, r"speed: .* shape \[3\], not \[\]"),
        ({"speed": Spec((), "float64")}, "speed: .* dtype"),
        ({"speed": None, "torque": Spec((), "float32")}, "(?s)torque.*speed: .* lacks it"),
        ({"arm.joints": JOINTS.replace(element_names=["lift", "pan"])}, "joints.*element_names"),
        ({"arm.joints": JOINTS.replace(units="deg")}, "joints.*units"),
        ({"arm.joints": JOINTS.replace(maximum=20)}, "joints.*bounds"),
    ],
)
@pytest.mark.parametrize("strict", [True, False])
def test_the_state_of_another_spec_is_refused_whole(make, changes, message, strict):
    spec = {key: it for key, it in (SPEC | changes).items() if it is not None}
    other, normalizer = make(spec), make(SPEC)
    other(batch_of(0, spec=spec))
    before = state_of(normalizer)
    with pytest.raises(sn.SpecError, match=message) as caught:
        normalizer.load_state_dict(other.state_dict(), strict=strict)
    assert isinstance(caught.value, RuntimeError)
    support.assert_same(state_of(normalizer), before)


@pytest.mark.parametrize(
    "damage", [lambda x: None, lambda x: x[1:], lambda x: x.half(), lambda x: x * np.nan]
)
@pytest.mark.parametrize("key", ["floats_2", "leaf_specs"])
def test_a_damaged_state_is_refused_whole(make, key, damage):
    other, normalizer = make(SPEC), make(SPEC)
    other(batch_of(0))
    state = other.state_dict()
    with pytest.raises(sn.SpecError, match=key):
        normalizer.load_state_dict(state | {key: damage(state[key])})
    assert normalizer.summary.count["gear"] == 0


def test_casts_leave_the_statistics_whole_and_devices_move_them(make, torch):
    normalizer = make(SPEC)
    normalizer(batch_of(0))
    before = state_of(normalizer)
    torch.nn.Sequential(normalizer).half().to(torch.bfloat16).float()
    support.assert_same(state_of(normalizer), before)
    assert all(buffer.is_shared() for buffer in normalizer.share_memory().buffers())
    assert all(buffer.is_meta for buffer in normalizer.to("meta", torch.half).buffers())
    normalizer.to_empty(device="cpu").load_state_dict(before)
    support.assert_same(state_of(normalizer), before)


def test_it_goes_on_from_a_summary(make):
    normalizer, start = make(SPEC), sn.summarize(support.to_numpy(batch_of(0)), SPEC)
    normalizer(batch_of(7))
    normalizer.summary = start
    support.assert_same(normalizer.summary.to_arrays(), start.to_arrays())
    with pytest.raises(ValueError, match="absent"):
        normalizer.summary = start["gear"]


def test_gradients_pass_through_the_value_even_after_another_update(make, torch):
    normalizer, x = make(Spec((), "float32")), torch.tensor([1.0, 5.0], requires_grad=True)
    scaled = normalizer(x)
    with torch.inference_mode():
        normalizer(torch.tensor([100.0]))
    scaled.sum().backward()
    assert x.grad.tolist() == [0.5, 0.5] and normalizer.summary.count == 3


def test_compiled_it_gives_the_same(make, torch):
    spec = {"ann": JOINTS, "bo": sn.OptionalSpec(JOINTS)}
    eager, normalizer = make(spec, clip=2), make(spec, clip=2)
    torch.compiler.reset()
    compiled = torch.compile(normalizer, fullgraph=support.has_full_graphs(), backend="aot_eager")
    for seed in range(3):
        batch, mask = {"ann": batch_of(seed, spec=JOINTS)}, torch.arange(6) != seed
        torch.testing.assert_close(*(it(batch, mask=mask) for it in (compiled, eager)))
    torch.testing.assert_close(normalizer.summary["ann"].std, eager.summary["ann"].std)


@pytest.mark.parametrize("strict", [True, False])
def test_it_exports(make, torch, strict):
    if strict and not support.has_full_graphs():
        pytest.skip("needs PyTorch 2.11")
    normalizer = make(SPEC, clip=1)
    normalizer(batch_of(0))
    program = torch.export.export(normalizer.eval(), (batch_of(1),), strict=strict)
    support.assert_same(program.module()(batch_of(2)), normalizer(batch_of(2)))


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_onnxruntime_gives_the_same(make, torch, tmp_path):
    runtime = support.need("onnxruntime")
    support.need("onnxscript")

    class Policy(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.normalizer = make(JOINTS, clip=1.5)
            self.normalizer(batch_of(0, spec=JOINTS))
            self.actions = sn.summarize(batch_of(1, spec=JOINTS).numpy(), JOINTS)

        def forward(self, x):
            return self.actions.unstandardize(self.actions.standardize(self.normalizer(x)) * 2)

    policy, path = Policy().eval(), tmp_path / "policy.onnx"
    sizes = ({0: torch.export.Dim("batch")},)
    torch.onnx.export(
        policy, (batch_of(2, spec=JOINTS),), path, dynamic_shapes=sizes, verbose=False
    )
    x = batch_of(3, 11, JOINTS)
    (found,) = runtime.InferenceSession(str(path)).run(None, {"x": x.numpy()})
    np.testing.assert_allclose(found, policy(x), 1e-6)
