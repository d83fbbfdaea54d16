import numpy as np
import pytest

import specnest as sn
import support
from specnest.compat.tf_agents import specs
from specnest.compat.tf_agents.specs import ArraySpec, BoundedArraySpec, array_spec, tensor_spec

tf = support.need("tensorflow")

ARRAYS = {"a": [BoundedArraySpec((2,), "int32", 0, [1, 2], "a")], "z": (ArraySpec((), "float32"),)}
TENSORS = {
    "a": [specs.BoundedTensorSpec((2,), tf.int32, 0, [1, 2], "a")],
    "z": (tf.TensorSpec((), tf.float32),),
}
COMPOSITES = [tf.SparseTensorSpec((4, 5)), tf.RaggedTensorSpec((2, None), tf.int32)]


def hidden(value, shape):
    return tf.compat.v1.placeholder_with_default(value, shape)


def test_the_families_convert():
    assert specs.TensorSpec is tensor_spec.TensorSpec is tf.TensorSpec
    assert specs.from_spec(ARRAYS) == specs.from_spec(sn.as_spec(ARRAYS)) == TENSORS
    assert tensor_spec.to_nest_array_spec(TENSORS) == tensor_spec.to_array_spec(TENSORS) == ARRAYS
    assert specs.is_bounded(TENSORS["a"][0]) and specs.is_discrete(TENSORS["a"][0])
    assert specs.is_continuous(TENSORS["z"][0])
    assert array_spec.check_arrays_nest(array_spec.sample_spec_nest(TENSORS, np.random), TENSORS)


@pytest.mark.parametrize("spec", [ARRAYS, TENSORS], ids=["arrays", "tensors"])
@pytest.mark.parametrize("known", [[2], [None]], ids=["known rank", "unknown rank"])
def test_samples_and_zeros_take_run_time_outer_dims(run, spec, known):
    module = tf.Module()
    module.spec = spec

    def make():
        outer = hidden([50, 2], known)
        return specs.sample_spec_nest(module.spec, 1, outer), specs.zero_spec_nest(
            module.spec, outer
        )

    sample, zeros = run(make)
    sn.validate(sample, ARRAYS, outer_dims=(50, 2))
    assert sample["a"][0].max((0, 1)).tolist() == [1, 2]
    support.assert_same(zeros, sn.zero_spec_nest(ARRAYS, (50, 2)))


def test_limits_narrow(run):
    spec = specs.BoundedTensorSpec((), tf.int32, [0], [9])
    values = run(lambda: specs.sample_spec_nest(spec, 0, [200], tf.constant(3), 4))
    assert set(values) == {3, 4}
    assert run(lambda: tensor_spec.sample_bounded_spec(spec, "label", [3])).shape == (3,)


def test_sparse_samples(run):
    values = run(lambda: specs.sample_spec_nest(COMPOSITES[0], 0, [3]))
    assert values.shape == (3, 4, 5) and values.any()


@pytest.mark.parametrize("seed", [1, None])
@pytest.mark.parametrize("wrap", [tf.function, lambda f: f], ids=["function", "eager"])
def test_seeding_is_tensorflows(seed, wrap):
    def sequence():
        tf.random.set_seed(7)
        draw = wrap(lambda: specs.sample_spec_nest(tf.TensorSpec([4]), seed))
        return [draw().numpy().tolist() for _ in range(2)]

    try:
        first = sequence()
        assert first[0] != first[1] and first == sequence()
    finally:
        tf.random.set_seed(None)


@pytest.mark.parametrize(
    ("function", "leaf", "error"),
    [
        (specs.zero_spec_nest, 3, TypeError),
        (specs.zero_spec_nest, 3, NotImplementedError),
        (specs.zero_spec_nest, tf.IndexedSlicesSpec(), NotImplementedError),
        *[(specs.zero_spec_nest, spec, NotImplementedError) for spec in COMPOSITES],
        (specs.sample_spec_nest, COMPOSITES[1], TypeError),
        (specs.sample_spec_nest, tf.TensorSpec([None]), ValueError),
        (specs.sample_spec_nest, tf.TensorSpec(None), ValueError),
        (specs.from_spec, None, ValueError),
        (tensor_spec.to_array_spec, COMPOSITES[0], AttributeError),
        (lambda nest: tensor_spec.remove_outer_dims_nest(nest, 1), ARRAYS["a"][0], ValueError),
        (lambda nest: tensor_spec.remove_outer_dims_nest(nest, 1), ARRAYS["z"][0], ValueError),
    ],
)
def test_errors_name_the_leaf(function, leaf, error):
    with pytest.raises(error, match=r"^arm\[0\]: "):
        function({"arm": [leaf]})


def test_outer_dims_keep_the_kind_of_spec():
    nest = [TENSORS, *COMPOSITES]
    larger = tensor_spec.add_outer_dim(tensor_spec.add_outer_dims_nest(nest, [3]))
    assert larger[1] == tf.SparseTensorSpec((None, 3, 4, 5))
    assert larger[2] == tf.RaggedTensorSpec((None, 3, 2, None), tf.int32)
    assert tensor_spec.remove_outer_dims_nest(larger, 2) == nest
    assert tensor_spec.with_dtype(ARRAYS, tf.int64)["a"][0].maximum.dtype == np.int64
    with pytest.raises(ValueError, match="list or a tuple"):
        tensor_spec.add_outer_dims_nest(nest, 3)


def test_placeholders():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        fed = tensor_spec.to_nest_placeholder(ARRAYS, name_scope="step", outer_dims=[None])["a"][0]
        assert (fed.op.name, fed.shape.as_list(), fed.dtype) == ("step/a", [None, 2], tf.int32)
        filled = tensor_spec.to_nest_placeholder(TENSORS, default=0, outer_dims=[3])
        support.assert_same(session.run(filled), sn.zero_spec_nest(ARRAYS, [3]))
        scalar = tensor_spec.to_placeholder_with_default(0.5, tf.TensorSpec(()))
        assert (session.run(scalar), session.run(scalar, {scalar: 2})) == (0.5, 2)
        assert tensor_spec.to_placeholder(tf.TensorSpec([2])).op.type == "Placeholder"


def test_messages_round_trip():
    nest = [TENSORS, *COMPOSITES, tf.TensorSpec(None), tf.data.DatasetSpec(TENSORS)]
    packed = support.need("google.protobuf.any_pb2").Any()
    with pytest.raises(ValueError, match="StructuredValue"):
        tensor_spec.from_packed_proto(packed)
    packed.Pack(tensor_spec.to_proto(nest))
    assert tensor_spec.from_packed_proto(packed) == nest


@pytest.mark.parametrize("path", support.data_files("pbtxt*/*.pbtxt"))
def test_real_files_read_as_tensorflow_reads_them(path, tmp_path):
    text_format = support.need("google.protobuf.text_format")
    message = text_format.Parse(path.read_text(), type(tensor_spec.to_proto(()))())
    nest = tensor_spec.from_pbtxt_file(path)
    assert nest == tf.__internal__.saved_model.decode_proto(message)
    tensor_spec.to_pbtxt_file(copy := tmp_path / "new" / "copy.pbtxt", nest)
    assert tensor_spec.to_proto(tensor_spec.from_pbtxt_file(copy)) == tensor_spec.to_proto(nest)


def test_files_go_through_tensorflows_file_systems(tmp_path):
    tensor_spec.to_pbtxt_file("ram://specs/policy.pbtxt", ARRAYS)
    assert tensor_spec.from_pbtxt_file("ram://specs/policy.pbtxt") == TENSORS
    with pytest.raises(tf.errors.NotFoundError):
        tensor_spec.from_pbtxt_file(tmp_path / "absent.pbtxt")


@pytest.mark.parametrize(
    ("text", "message"),
    [("dict_value {\nfields {", "line 2"), ("type_spec_value { }", "<root>: TensorFlow cannot")],
)
def test_a_broken_file_is_named(tmp_path, text, message):
    (path := tmp_path / "bad.pbtxt").write_text(text)
    with pytest.raises(ValueError, match=f"bad.pbtxt: {message}") as caught:
        tensor_spec.from_pbtxt_file(path)
    assert isinstance(caught.value, support.need("google.protobuf.text_format").ParseError)


def test_limits_are_accepted_for_a_nest_without_numbers():
    assert tensor_spec.sample_spec_nest(tensor_spec.TensorSpec([2], "bool"), minimum=0).shape == [2]
