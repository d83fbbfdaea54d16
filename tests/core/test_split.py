"""`FlatLayout.split`: a network's output, ready for the user's own distributions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
from specnest import FlatLayout, Spec
from support import FLOATS, assert_same, need, to_backend, to_numpy

NEST = {
    "moves": Spec((2,), "int64", [0, 5], [1, 8]),
    "gear": Spec((), "int32", 1, 3),
    "torque": Spec((1, 2), "float32", -5, 5),
    "keys": sn.OneHotSpec([1, 2]),
    "tool": sn.OneHotSpec(2),
    "phase": Spec((), "complex64"),
}
LAYOUT = FlatLayout(NEST, one_hot=True, normalize=True, order="given")
NO = np.finfo("float32").min


def test_each_kind_of_leaf(mode):
    vector = np.arange(18, dtype="float32")[None]
    mask = {"moves": np.array([[1, 1, 0, 1, 1, 0]], bool), "tool": np.array([False, True])}
    expected = {
        "moves": np.float32([[[0, 1, NO, NO], [NO, 3, 4, NO]]]),
        "gear": np.float32([[6, 7, 8]]),
        "torque": np.float32([[[9, 10]]]),
        "keys": np.float32([[[11, NO], [12, 13]]]),
        "tool": np.float32([[NO, 15]]),
        "phase": np.float32([[16, 17]]),
    }
    assert_same(mode.run(lambda x, mask: LAYOUT.split(x, mask=mask), vector, mask), expected)
    assert_same(mode.run(lambda x: LAYOUT.split(x, mask=mask), vector), expected)  # a constant


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("outer", [(), (0,), (2, 3)])
def test_scores_keep_the_vectors_dtype(dtype, outer):
    vector = np.zeros((*outer, LAYOUT.size), Spec((), dtype).dtype)
    scores = LAYOUT.split(vector)["moves"]
    assert (scores.shape, scores.dtype) == ((*outer, 2, 4), vector.dtype)
    assert (scores[..., 0, 2:] == need("ml_dtypes").finfo(vector.dtype).min).all()


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 5)), min_size=1, max_size=5))
def test_the_best_score_is_what_unflatten_takes(ranges):
    low, counts = np.array(ranges).T
    layout = FlatLayout(Spec((3, len(low)), "int16", low, low + counts - 1), one_hot=True)
    generator = np.random.default_rng(0)
    vector = generator.normal(size=(4, layout.size))
    legal = layout.flatten(layout.unflatten(generator.normal(size=vector.shape))) > 0
    mask = legal | (generator.random(vector.shape) < 0.3)
    best = layout.split(vector, mask=mask).argmax(-1) + low
    assert best.tolist() == layout.unflatten(vector, mask=mask).tolist()


def _masked_head():
    layout = FlatLayout(need("gymnasium").spaces.MultiDiscrete([2, 4]), one_hot=True)
    vector = np.float32([[3, -1, np.nan, 0, 9, 2]] * 64)  # a forbidden place may hold anything
    return layout, vector, np.array([1, 1, 0, 1, 0, 1], bool)


def test_one_categorical_in_pytorch():
    torch = need("torch")
    layout, vector, mask = _masked_head()
    vector = torch.tensor(vector, requires_grad=True)
    policy = torch.distributions.Categorical(logits=layout.split(vector, mask=mask))
    torch.manual_seed(0)
    action = policy.sample()
    assert set(action[:, 0].tolist()) <= {0, 1} and set(action[:, 1].tolist()) == {1, 3}
    loss = (policy.log_prob(action) + policy.entropy()).sum()
    loss.backward()
    assert loss.isfinite() and vector.grad.isfinite().all()
    assert (vector.grad != 0).all(0).tolist() == mask.tolist()


def test_one_softmax_in_jax():
    jax = need("jax")
    layout, vector, mask = _masked_head()

    def entropy(vector):
        log_p = jax.nn.log_softmax(layout.split(vector, mask=mask))
        return -(jax.numpy.exp(log_p) * log_p).sum()

    loss, gradient = jax.jit(jax.value_and_grad(entropy))(vector)
    assert np.isfinite(loss) and np.isfinite(gradient).all()
    assert (to_numpy(gradient) != 0).all(0).tolist() == mask.tolist()


def test_refusals(backend):
    vector = to_backend(np.zeros((2, LAYOUT.size), "float32"), backend)
    for mask, message in [
        ({"moves": [[1] * 6, [1, 1, 0, 0, 0, 0]]}, r"^moves: .* allows no value in row \[1, 1\]"),
        ({"gear": [1, 1]}, "^gear: a mask of shape"),
        ({"torque": [1, 1]}, "^torque: it has a mask, but is not one-hot"),
        ({"geer": [1, 1, 1]}, "^geer: .*did you mean 'gear'"),
    ]:
        with pytest.raises(ValueError, match=message):
            LAYOUT.split(vector, mask=mask)
