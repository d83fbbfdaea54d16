"""A summary as an argument, a result and the carry of compiled code."""

import numpy as np
import pytest

import specnest as sn
import support
from specnest import Spec

SPEC = {"x": Spec((2,), "float32", maximum=10001), "n": Spec((), "int64")}
BATCH = {
    "x": np.float32([[10000, 1e30], [10001, np.nan], [10002, 7]]),
    "n": np.int64([2**30, 2**30 + 1, 2**30 + 2]),
}


@pytest.fixture
def jax():
    """Without 64 bits, which is how most people run it."""
    jax = support.need("jax")
    assert not jax.config.jax_enable_x64
    return jax


def assert_close(actual, expected):
    for key, array in expected.to_arrays().items():
        if not key.endswith("_rest"):
            np.testing.assert_allclose(actual.to_arrays()[key], array, rtol=1e-6, err_msg=key)


def test_a_running_summary_passes_in_and_out(mode):
    spec = {"x": SPEC["x"]}
    plain = sn.summarize({"x": BATCH["x"]}, spec)

    def update(total, batch):
        return sn.summarize(batch, spec) + total, plain.standardize(batch)

    batch = support.to_backend({"x": BATCH["x"]}, mode.backend)
    total, update = sn.summarize(batch, spec), mode.wrap(update)
    for _ in range(2):
        total, scaled = update(total, batch)
    assert_close(total, plain + plain + plain)
    assert total.to_spec() == plain.to_spec()
    np.testing.assert_allclose(
        support.to_numpy(scaled)["x"][:, 0], [-(1.5**0.5), 0, 1.5**0.5], 1e-6
    )


def test_a_summary_made_under_torch_compile_works_outside_it():
    torch, spec = support.need("torch"), Spec((), "float32")
    torch.compiler.reset()
    x = torch.tensor([1.0, 5.0])
    summary = torch.compile(lambda x: sn.summarize(x, spec), backend="eager")(x)
    assert (summary + summary).standardize(x).tolist() == [-1, 1]


def test_scan_carries_it_in_32_bits(jax):
    empty = sn.summarize(sn.zero_spec_nest(SPEC, (0,)), SPEC)
    total, _ = jax.lax.scan(
        lambda total, row: (total + sn.summarize(row, SPEC), None), empty, BATCH
    )
    assert_close(total, sn.summarize(BATCH, SPEC))
    assert (total.count["x"].dtype, total.mean["n"].dtype) == (np.int32, np.float32)
    assert_close(jax.jit(lambda batch: sn.summarize(batch, SPEC))(BATCH), total)


def test_32_bit_figures_neither_stall_nor_overflow(jax):
    spec = Spec((), "float32", maximum=2)
    pair, three = (sn.summarize(jax.numpy.float32(x), spec) for x in ([1, 2], [3]))
    many = jax.lax.fori_loop(0, 32, lambda _, total: total + total, pair)
    total = jax.lax.fori_loop(0, 100_001, lambda _, total: total + three, many)
    assert (total.count, total.above) == (2**33 + 100_001, 100_001)
    exact = sn.Summary.from_arrays(many.to_arrays(), spec) + sn.summarize(np.full(100_001, 3), spec)
    assert total.mean > 1.50001 and total.std > 0.50001
    assert_close(total, exact)
    assert jax.jit(lambda summary: summary.count)(total) == np.float32(2**33 + 100_001)


def test_vmap_gives_a_summary_for_each_row(jax):
    values = np.float32([[1, 3], [10, 20]])
    found = jax.vmap(lambda row: sn.summarize(row, Spec((), "float32")))(values)
    assert (found + found).std.tolist() == [1, 5]


def test_quantiles_are_eager_only(jax):
    with pytest.raises(TypeError, match="n: quantiles=True needs the values"):
        jax.jit(lambda batch: sn.summarize(batch, SPEC, quantiles=True))(BATCH)
    summary = sn.summarize(BATCH, SPEC, quantiles=True)
    with pytest.raises(TypeError, match="n: quantiles are not for compiled code"):
        jax.jit(lambda summary: summary + summary)(summary)
    assert jax.jit(sn.Summary.standardize)(summary, BATCH)["x"][1, 0] == 0


def test_gradients_pass_through_the_value_alone():
    torch = support.need("torch")
    x = torch.tensor([1.0, 5.0], requires_grad=True)
    sn.summarize(x, Spec((), "float32")).standardize(x).sum().backward()
    assert x.grad.tolist() == [0.5, 0.5]
    summary = sn.summarize(x, Spec((), "float32"))
    assert torch.func.grad(lambda x: summary.standardize(x).sum())(x).tolist() == [0.5, 0.5]
    assert torch.vmap(summary.standardize)(x).tolist() == [-1, 1]


def test_gradients_in_jax_stop_at_the_clip(jax):
    def loss(x):
        summary = sn.summarize(x[:2], Spec((), "float32"))
        return summary.unstandardize(3 * summary.standardize(x, clip=2)).sum()

    assert jax.jit(jax.grad(loss))(np.float32([1, 5, 99])).tolist() == [3, 3, 0]


def test_gradients_in_tensorflow():
    tf = support.need("tensorflow")

    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            scaled = sn.summarize(x, Spec((), "float32")).standardize(x)
        return tape.gradient(scaled, x)

    for function in (gradient, tf.function(gradient)):
        assert function(tf.constant([1.0, 5.0])).numpy().tolist() == [0.5, 0.5]


def test_sizes_that_only_a_running_graph_knows():
    tf = support.need("tensorflow")
    signature = {"x": tf.TensorSpec((None, 2)), "n": tf.TensorSpec((None,), tf.int64)}
    summarize = tf.function(lambda batch: sn.summarize(batch, SPEC), input_signature=[signature])
    empty = sn.zero_spec_nest(SPEC, (0,))
    assert_close(summarize(empty), sn.summarize(empty, SPEC))
    assert_close(summarize(BATCH), sn.summarize(BATCH, SPEC))
    masked = tf.function(
        lambda batch, mask: sn.summarize(batch, SPEC, mask=mask),
        input_signature=[signature, tf.TensorSpec((None,), tf.bool)],
    )
    assert masked(BATCH, [True, False, True]).count["n"] == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="mask: expected"):
        masked(BATCH, [True])


def test_a_constant_mean_keeps_its_remainder(jax):
    values = np.float32([4096, 4096.0005])
    summary = sn.summarize(values, Spec((), "float32"))
    np.testing.assert_allclose(jax.jit(summary.standardize)(values), [-1, 1], rtol=1e-5)
