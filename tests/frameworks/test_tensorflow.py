import numpy as np
import pytest

import specnest as sn
from specnest import SparseSpec, Spec
from support import assert_same, corpus, need

tf = need("tensorflow")

NEST = {"x": Spec((3,), "float32", -1, [1, 2, 3]), "n": Spec((), "uint8", 0, 7)}
SIZE = tf.TensorSpec((), tf.int32)


def test_its_specs_choose_the_backend():
    from tensorflow.python.framework.tensor_spec import BoundedTensorSpec

    theirs = [
        tf.TensorSpec((None, 2), tf.string, "text"),
        BoundedTensorSpec((2,), tf.int32, 0, [1, 2]),
        tf.SparseTensorSpec((3,), tf.string),
    ]
    ours = [Spec((None, 2), "string"), Spec((2,), "int32", 0, [1, 2]), SparseSpec((3,), "string")]
    assert sn.as_spec(theirs) == ours
    sample = sn.sample_spec_nest(sn.freeze(theirs), 0, sizes={None: 1})
    assert all(map(tf.is_tensor, sample))
    sn.validate(sample, ours)
    assert sn.zero_spec_nest(ours[1], device="/CPU:0").device.endswith("CPU:0")


def test_specs_without_a_native_form():
    ragged = {"r": tf.RaggedTensorSpec((2, None), tf.int32)}
    with pytest.raises(TypeError, match=r"^r: a ragged"):
        sn.sample_spec_nest(ragged)
    with pytest.raises(NotImplementedError, match=r"^r: a ragged"):
        sn.zero_spec_nest(ragged)
    with pytest.raises(ValueError, match=r"^u: .*rank"):
        sn.sample_spec_nest({"u": tf.TensorSpec(None)})


@pytest.mark.parametrize("jit_compile", [False, True])
def test_outer_dims_known_only_at_run_time(jit_compile):
    nest = NEST | {key: corpus.EDGES[key] for key in ("128 bits", "16 bits", "tiny", "empty")}
    options = {"start": 2**33 + 1, "mask": {"n": np.arange(8) > 2}}

    @tf.function(input_signature=[SIZE, SIZE], jit_compile=jit_compile)
    def make(rows, columns):
        sample = sn.sample_spec_nest(nest, 1, [rows, 2, columns], **options)
        zeros = sn.zero_spec_nest(nest, sn.get_outer_shape(sample, nest))
        for made in (sample, zeros):
            assert made["x"].shape.as_list() == [None, 2, None, 3]
            assert made["n"].shape.as_list() == [None, 2, None]
        return sample, zeros

    for outer in [(3, 2, 5), (0, 2, 1)]:
        expected = sn.sample_spec_nest(nest, 1, outer, **options), sn.zero_spec_nest(nest, outer)
        assert_same(make(outer[0], outer[2]), expected)


def test_sparse_needs_static_outer_dims():
    nest = {"s": SparseSpec((4,), "int32")}
    got = tf.function(lambda: sn.sample_spec_nest(nest, 0, tf.constant([2])))()
    assert_same(got, sn.sample_spec_nest(nest, 0, 2))
    with pytest.raises(NotImplementedError, match="s: a sparse leaf needs outer_dims"):
        tf.function(lambda n: sn.sample_spec_nest(nest, 0, [n]))(tf.constant(2))


def test_in_a_dataset():
    nest = NEST | {"s": Spec((), "string"), "tiny": corpus.EDGES["subnormal"]}
    rows = tf.data.Dataset.range(3).map(lambda i: sn.sample_spec_nest(nest, 7, 1, start=i))
    assert_same(next(iter(rows.unbatch().batch(3))), sn.sample_spec_nest(nest, 7, 3))
    fresh = tf.data.Dataset.range(3).map(lambda _: sn.sample_spec_nest(rows.element_spec)["x"])
    assert len({x.numpy().tobytes() for x in fresh}) == 3


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_set_seed_makes_the_sequence_repeatable(wrap):
    def sequence():
        tf.random.set_seed(1)
        sample = wrap(lambda: sn.sample_spec_nest(NEST, backend="tensorflow")["x"])
        return [sample().numpy().tolist() for _ in range(2)]

    first = sequence()
    assert sequence() == first != first[::-1]
    tf.random.set_seed(None)


def test_per_element_bounds_are_uncorrelated_in_a_function():
    spec = Spec((4,), "float32", 0, [1, 2, 3, 4])
    values = tf.function(lambda: sn.sample_spec_nest(spec, 1, 9000, backend="tensorflow"))()
    assert abs(np.corrcoef(values.numpy().T) - np.eye(4)).max() < 0.05


def test_variables_as_seeds_and_data():
    seed = tf.Variable(3)
    sample = tf.function(lambda: sn.sample_spec_nest(NEST, seed))
    for _ in range(2):
        seed.assign_add(1)
        assert_same(sample(), sn.sample_spec_nest(NEST, seed.numpy()))
    assert not sn.conforms(seed, Spec((), "int32", 0, 1))


@pytest.mark.parametrize("shapes", [(None, None), ((None, None), (None,)), ((None, 3), None)])
def test_a_mismatch_at_run_time_is_an_assertion(shapes):
    signature = [{"x": tf.TensorSpec(shapes[0]), "n": tf.TensorSpec(shapes[1], tf.uint8)}]
    measure = tf.function(lambda value: sn.get_outer_shape(value, NEST), input_signature=signature)
    check = tf.function(lambda value: sn.conforms(value, NEST), input_signature=signature)
    good = sn.zero_spec_nest(NEST, 4, backend="tensorflow")
    assert_same(measure(good), np.int32([4]))
    assert check(good)
    bad = good | {"x": tf.zeros((5, 3))}
    assert not check(bad)
    with pytest.raises(tf.errors.InvalidArgumentError, match="x: expected shape"):
        measure(bad)


def test_the_assertion_in_a_v1_graph():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        a, b = (tf.compat.v1.placeholder(tf.uint8, [None]) for _ in range(2))
        outer = sn.get_outer_shape([a, b], [NEST["n"]] * 2)
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[1\]: expected shape"):
            session.run(outer, {a: [1], b: [1, 2]})


def test_operations_with_an_unknown_batch_size():
    @tf.function(input_signature=[tf.TensorSpec((None, 11))])
    def there_and_back(vector):
        value = sn.clip(sn.unflatten(vector, NEST, one_hot=True), NEST)
        value = sn.where(value["n"] > 3, value, value)
        sn.validate(sn.stack([value, value], NEST), NEST, outer_dims=(2, None))
        result = sn.flatten(value, NEST, one_hot=True)
        assert result.shape.as_list() == [None, 11]
        return result

    vector = sn.flatten(sn.sample_spec_nest(NEST, 0, 6), NEST, one_hot=True)
    assert_same(there_and_back(vector), vector)


def test_containers_of_a_module():
    module = tf.Module()
    module.spec = {"a": [NEST["x"]], "b": (NEST["n"], [])}
    plain = {"a": [NEST["x"]], "b": (NEST["n"], [])}
    assert_same(sn.sample_spec_nest(module.spec, 0), sn.sample_spec_nest(plain, 0))
    module.value = sn.zero_spec_nest(plain, 2, backend="tensorflow")
    assert sn.get_outer_shape(module.value, plain).numpy().tolist() == [2]


def test_gradients_flow():
    vector = tf.constant([1.0, 0.5, 2, 9])
    with tf.GradientTape() as tape:
        tape.watch(vector)
        value = sn.normalize(sn.clip(sn.unflatten(vector, NEST), NEST), NEST)
        loss = tf.reduce_sum(sn.flatten(value, NEST))
    np.testing.assert_allclose(tape.gradient(loss, vector), [0, 1, 2 / 3, 0], rtol=1e-6)


def unknown(function, count):
    return tf.function(function, input_signature=[tf.TensorSpec((None, None))] * count)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: sn.flatten([a, b], [Spec((), "float32")] * 2),
        lambda a, b: sn.flatten([a, b], [Spec(("T", None), "float32")] * 2),
        lambda a, b: sn.clip([b], [NEST["x"]]),
        lambda a, b: sn.stack([[b]], [NEST["x"]]),
        lambda a, b: sn.where(a[:, 0] > 0, [a], [b]),
    ],
)
def test_operations_assert_unknown_sizes(function):
    compiled = unknown(function, 2)
    compiled(tf.ones((2, 3)), tf.ones((2, 3)))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"leaf \[\d\]: "):
        compiled(tf.ones((2, 3)), tf.ones((1, 1)))


def test_conforms_with_unknown_sizes():
    spec = NEST["x"]
    check = unknown(lambda a, b: sn.conforms(a, spec, outer_dims=tf.shape(b)[:1]), 2)
    verdicts = [check(tf.zeros(shape), tf.zeros((2, 1))) for shape in [(2, 3), (1, 3), (2, 2)]]
    assert list(map(bool, verdicts)) == [True, False, False]


def test_constant_limits_and_sparse_verdicts_in_a_function():
    @tf.function
    def sample():
        sparse = SparseSpec((4,), "float32")
        verdict = sn.conforms(sn.sample_spec_nest(sparse, 0, backend="tensorflow"), sparse)
        return sn.sample_spec_nest(NEST, 0, (), tf.constant(0.5), backend="tensorflow"), verdict

    assert_same(sample(), (sn.sample_spec_nest(NEST, 0, (), 0.5), np.True_))
