"""The tensor functions of `nest_utils`, and `composite`."""

import numpy as np
import pytest

import support
from specnest.compat.tf_agents import specs
from specnest.compat.tf_agents.utils import composite, nest_utils

tf = support.need("tensorflow")

DATA = np.arange(24, dtype="float32").reshape(4, 2, 3)
SPEC = {"dense": specs.ArraySpec((3,), "float32"), "sparse": [tf.SparseTensorSpec((3,))]}


def hidden(value, shape=None):
    return tf.compat.v1.placeholder_with_default(value, shape)


def sparse(array):
    return tf.SparseTensor(np.argwhere(array), array[array != 0], array.shape)


def tensors(array):
    return {"dense": hidden(array, [None] * array.ndim), "sparse": [sparse(array)]}


def arrays(array):
    return {"dense": array, "sparse": [array]}


@pytest.mark.parametrize("outer", [(), (2,), (4, 2)])
def test_outer_shape_and_rank(run, outer):
    module = tf.Module()
    module.spec = SPEC

    def measure():
        value = tensors(np.ones((*outer, 3), "float32"))
        assert nest_utils.get_outer_rank(value, module.spec) == len(outer)
        assert nest_utils.is_batched_nested_tensors(value, module.spec) == (len(outer) == 1)
        assert nest_utils.has_tensors(value)
        return nest_utils.get_outer_shape(value, module.spec)

    support.assert_same(run(measure), np.array(outer, "int32"))


def test_outer_shape_of_ragged_and_empty_nests(run):
    spec = tf.RaggedTensorSpec([None], tf.int32)
    assert run(lambda: nest_utils.get_outer_shape(tf.ragged.constant([[1], []]), spec)) == [2]
    assert run(lambda: nest_utils.get_outer_shape((), ())).shape == (0,)


@pytest.mark.parametrize(
    "function",
    [
        nest_utils.get_outer_shape,
        nest_utils.get_outer_rank,
        nest_utils.is_batched_nested_tensors,
        nest_utils.flatten_multi_batched_nested_tensors,
        nest_utils.unstack_nested_tensors,
    ],
)
@pytest.mark.parametrize(
    ("x", "error"),
    [([tf.zeros((1, 1, 2))], ValueError), ([tf.zeros((1, 3))], ValueError), ((1,), TypeError)],
    ids=["outer rank", "inner shape", "container"],
)
def test_mismatches_name_the_leaf(function, x, error):
    with pytest.raises(error, match=r"^x"):
        function({"r": tf.zeros(1), "x": x}, {"r": tf.TensorSpec(()), "x": [tf.TensorSpec([2])]})


def test_an_unknown_rank_is_refused():
    with tf.Graph().as_default(), pytest.raises(ValueError, match="x: its rank must be known"):
        nest_utils.get_outer_shape({"x": hidden(DATA)}, {"x": tf.TensorSpec([3])})


def test_dtypes_and_extra_fields():
    value, spec = {"x": tf.zeros((2, 3), tf.int32), "extra": 1}, {"x": tf.TensorSpec([3])}
    assert nest_utils.is_batched_nested_tensors(value, spec, 1, True, check_dtypes=False)
    with pytest.raises(TypeError, match="x: expected dtype float32, got int32"):
        nest_utils.is_batched_nested_tensors(value, spec, allow_extra_fields=True)
    check = nest_utils.assert_matching_dtypes_and_inner_shapes
    check({"x": np.zeros((5, 3)), "extra": 1}, spec, "net", "input", "spec", True)
    with pytest.raises(ValueError, match="net: input does not match spec: extra: not in the spec"):
        check(value, spec, "net", "input", "spec")
    compare = nest_utils.assert_tensors_matching_dtypes_and_shapes
    compare(tf.zeros(2), tf.zeros(3), "net", "old", "new")
    with pytest.raises(ValueError, match="expected dtype int32"):
        compare(value["x"], tf.zeros((2, 3)), "net", "old", "new")


@pytest.mark.parametrize("spec", [SPEC, None])
def test_batch_and_unbatch(run, spec):
    row = DATA[0, 1]
    support.assert_same(
        run(lambda: nest_utils.batch_nested_tensors(tensors(row), spec)), arrays(row[None])
    )
    support.assert_same(
        run(lambda: nest_utils.unbatch_nested_tensors(tensors(row[None]), spec)), arrays(row)
    )


def test_specs_show_what_is_batched_already():
    support.assert_same(nest_utils.batch_nested_tensors(tensors(DATA[0]), SPEC), arrays(DATA[0]))
    row = DATA[0, 0]
    support.assert_same(nest_utils.unbatch_nested_tensors(tensors(row), SPEC), arrays(row))
    support.assert_same(nest_utils.unbatch_nested_tensors_to_arrays([tf.constant([row])]), [row])


def test_split_and_merge(run):
    parts = run(lambda: nest_utils.split_nested_tensors(tensors(DATA[:, 0]), SPEC, 2))
    support.assert_same(parts, [arrays(DATA[:2, 0]), arrays(DATA[2:, 0])])
    merged, outer = run(
        lambda: nest_utils.flatten_multi_batched_nested_tensors(tensors(DATA), SPEC)
    )
    support.assert_same(merged, arrays(DATA.reshape(8, 3)))
    assert outer.tolist() == [4, 2]
    with pytest.raises(ValueError, match=r"sparse\[0\]: a sparse tensor splits only"):
        nest_utils.split_nested_tensors(tensors(DATA[0]), SPEC, [1, 1])


def test_unstack_stack_and_tile(run):
    def restack():
        rows = nest_utils.unstack_nested_tensors([tf.constant(DATA)], [tf.TensorSpec((2, 3))])
        return nest_utils.tile_batch(nest_utils.stack_nested_tensors(rows, axis=1), 2)

    support.assert_same(run(restack), [DATA.swapaxes(0, 1).repeat(2, 0)])


@pytest.mark.parametrize("known", [(4,), None])
def test_where_chooses_rows(run, known):
    rows = np.array([True, False, False, True])
    chosen = run(lambda: nest_utils.where(hidden(rows, known), [DATA], [-DATA]))
    support.assert_same(chosen, [np.where(rows[:, None, None], DATA, -DATA)])
    with pytest.raises(ValueError, match="does not begin with"):
        nest_utils.where(rows, DATA[0], DATA[0])


def test_autograph_reaches_the_mapped_function():
    def magnitude(x):
        return x if x > 0 else -x

    mapped = tf.function(lambda x: nest_utils.fast_map_structure(magnitude, {"x": x}))
    assert mapped(tf.constant(-2))["x"] == 2


def test_tensorflows_options_on_structure():
    nest_utils.assert_same_structure([1], (2,), check_types=False)
    nest_utils.assert_same_structure([1], [[2, 3]], allow_shallow_nest1=True)
    with pytest.raises(TypeError, match=r"^bad: "):
        nest_utils.assert_same_structure([1], (2,), message="bad")
    assert len(nest_utils.flatten_with_joined_paths(sparse(DATA), expand_composites=True)) == 3
    same = nest_utils.fast_map_structure(tf.identity, sparse(DATA), expand_composites=True)
    support.assert_same(same, DATA)
    assert nest_utils.flatten_up_to([0], [[1, 2]]) == [[1, 2]]
    assert nest_utils.flatten_with_tuple_paths({"a": 1}) == [(("a",), 1)]
    assert nest_utils.map_structure_up_to([0], len, [[1, 2]]) == [2]
    assert nest_utils.map_structure_with_paths(lambda path, _: path, {"a": 1}) == {"a": "a"}


def test_helpers_on_specs():
    spec = tf.TensorSpec((1, 2))
    assert nest_utils.remove_singleton_batch_spec_dim(spec, 2) == tf.TensorSpec([2])
    assert nest_utils.spec_shape(sparse(DATA)).as_list() == [None] * 3
    assert nest_utils.flatten_and_check_shape_nested_specs([spec], [spec]) == ([spec], [(1, 2)])
    with pytest.raises(ValueError, match="expected shape"):
        nest_utils.flatten_and_check_shape_nested_specs(spec, tf.TensorSpec([2]))
    nest_utils.assert_value_spec([tf.TensorSpec([1], tf.float64)], "critic")
    with pytest.raises(ValueError, match="critic must give"):
        nest_utils.assert_value_spec(spec, "critic")


@pytest.mark.parametrize("make", [tf.constant, sparse], ids=["dense", "sparse"])
def test_composite_follows_numpy(run, make):
    def apply():
        t = make(DATA)
        return [
            composite.shape(t),
            composite.reshape(t, [-1, 3]),
            composite.squeeze(composite.expand_dims(t, 0), -4),
            *[composite.slice_from(t, 0, start) for start in (1, -1, 9, -9, hidden(2, []))],
            *[composite.slice_to(t, -1, end) for end in (1, -1, 9, -9)],
        ]

    expected = [
        np.array(DATA.shape),
        DATA.reshape(-1, 3),
        DATA,
        *[DATA[start:] for start in (1, -1, 9, -9, 2)],
        *[DATA[..., :end] for end in (1, -1, 9, -9)],
    ]
    support.assert_same(run(apply), expected)


def test_composite_refuses_a_bad_axis():
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot squeeze"):
        composite.squeeze(sparse(DATA), 0)
    with pytest.raises(NotImplementedError, match="only at axis 0"):
        composite.expand_dims(sparse(DATA), 1)
    with pytest.raises(ValueError, match="out of range"):
        composite.slice_to(DATA, 3, 1)
