"""Indices and buffers that need a framework's own care."""

import numpy as np
import pytest

import specnest as sn
from support import assert_same, need

FLOAT = sn.Spec((), "float32")
GRID = np.arange(6, dtype="float32").reshape(3, 2)


def test_constant_lists_are_read_as_numpy_reads_them(mode):
    flags = [[True, False], [False, True], [True, True]]
    indices = [[True, False, True], [], [[-3], [2]], flags, (slice(None), [False, True])]
    taken = mode.run(lambda x: [sn.take(x, FLOAT, index) for index in indices], GRID)
    assert_same(taken, [GRID[index] for index in indices])


@pytest.mark.parametrize(("index", "message"), [([-5], "out of range"), ([True], "does not fit")])
def test_a_wrong_constant_list_is_refused(mode, index, message):
    with pytest.raises(Exception, match=message):
        mode.run(lambda x: sn.put(x, FLOAT, index, x[:1]), GRID)


def test_a_traced_index_does_not_wrap_twice():
    torch = need("torch")
    take = torch.compile(lambda x, index: sn.take(x, FLOAT, index), backend="eager")
    with pytest.raises(IndexError):
        take(torch.zeros(3), torch.tensor([-5]))


@pytest.mark.parametrize("place", [3, -4, -9])
def test_checkify_finds_a_traced_index_that_is_out_of_range(place):
    jax, checkify = need("jax"), need("jax.experimental.checkify")
    for function in (
        lambda x, index: sn.take(x, FLOAT, index),
        lambda x, index: sn.put(x, FLOAT, index, x[:2]),
    ):
        checked = jax.jit(checkify.checkify(function, checkify.index_checks))
        assert checked(GRID, np.array([2, -3]))[0].get() is None
        assert "out-of-bounds" in checked(GRID, np.array([0, place]))[0].get()


def test_flags_are_checked_once_the_graph_runs():
    tf = need("tensorflow")
    signature = [tf.TensorSpec([None], tf.float32)]
    take = tf.function(lambda x: sn.take(x, FLOAT, [False, True]), input_signature=signature)
    assert take(tf.range(2.0)).numpy().tolist() == [1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="bool index does not fit"):
        take(tf.range(3.0))


def test_slices_of_a_symbolic_size_in_jax():
    jax = need("jax")
    need("absl")  # an old jax.export imports it, but JAX does not install it
    export = need("jax.export")

    def rearrange(x):
        return sn.put(x, FLOAT, slice(None), sn.take(x, FLOAT, slice(None, None, -1)))

    batch = jax.ShapeDtypeStruct(export.symbolic_shape("b, 2"), "float32")
    assert_same(export.export(jax.jit(rearrange))(batch).call(GRID), GRID[::-1])


def test_a_view_that_autograd_cannot_write_is_refused_before_any_write():
    torch, spec = need("torch"), {"a": sn.Spec((), "int64"), "b": FLOAT}
    batch = sn.zero_spec_nest(spec, (2, 2), backend="torch")
    view, rows = sn.unstack(batch, spec)[0], {"a": 1, "b": torch.ones((), requires_grad=True)}
    with pytest.raises(ValueError, match=r"^b: buffer is a view"):
        sn.put(view, spec, 0, rows)
    assert not batch["a"].any()
    with torch.no_grad():
        sn.put(view, spec, 0, rows)
    assert batch["b"][0, 0] == 1


@pytest.mark.skipif(not hasattr(np, "strings"), reason="StringDType came in NumPy 2")
@pytest.mark.parametrize("dtype", ["U3", "S3"])
def test_strings_of_any_length_go_into_a_buffer_that_is_wide_enough(dtype):
    buffer, spec = np.array(["x", "y"], dtype), sn.Spec((), "string")
    sn.put(buffer, spec, [0], np.array(["abc"], "T"))
    with pytest.raises(ValueError, match="would cut a string short"):
        sn.put(buffer, spec, [1], np.array(["abcd"], "T"))
    assert buffer.astype("U").tolist() == ["abc", "y"]
