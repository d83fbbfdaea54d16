"""The parts of the drop-in that need no TensorFlow."""

import collections
import pickle

import numpy as np
import pytest

import specnest as sn
import support
from specnest.compat.tf_agents.specs import ArraySpec, BoundedArraySpec, array_spec
from specnest.compat.tf_agents.utils import nest_utils

Step = collections.namedtuple("Step", "image gear")
SPEC = Step(BoundedArraySpec((4, 4), "uint8", 0, 255), {"n": BoundedArraySpec((), "int32", -4, -2)})


def test_specs_are_values():
    spec = BoundedArraySpec([2], np.float32, [0, 1], np.inf, "x")
    assert (spec.shape, spec.dtype, spec.name) == ((2,), np.float32, "x")
    assert spec.maximum == np.finfo(np.float32).max
    assert not spec.minimum.flags.writeable
    assert {spec, pickle.loads(pickle.dumps(spec)), spec.replace(name="y")} == {spec}
    assert spec != spec.replace(minimum=0)
    assert ArraySpec.from_spec(spec) == ArraySpec.from_array(np.zeros(2, "float32")) != spec
    assert BoundedArraySpec.from_spec(spec, "z").name == "z"
    assert array_spec.is_bounded(spec) and array_spec.is_continuous(spec)
    assert not array_spec.is_discrete(spec) and array_spec.is_discrete(np.int8)


def test_a_native_leaf_that_is_no_array_is_refused():
    with pytest.raises(TypeError, match=r"^x: expected the spec of an array"):
        array_spec.add_outer_dims_nest({"x": sn.SequenceSpec(sn.Spec((), "int8"))}, (2,))


def test_bounds_leave_the_callers_array_alone():
    maximum = np.array([3, np.inf])
    assert BoundedArraySpec([2], "int64", 0, maximum).maximum.tolist() == [3, 2**63 - 1]
    assert maximum[1] == np.inf and maximum.flags.writeable


@pytest.mark.parametrize("bounds", [(2, 1), ([0, 1, 2], 5), (0, 256), (np.nan, 1)])
def test_impossible_bounds(bounds):
    with pytest.raises(ValueError, match=r"minimum|maximum"):
        BoundedArraySpec([2], "uint8", *bounds)


def test_num_values_does_not_overflow():
    assert BoundedArraySpec([2], "uint8", 0, [1, 255]).num_values.tolist() == [2, 256]
    assert BoundedArraySpec([], "int64").num_values == 2**64
    assert BoundedArraySpec([], "float32").num_values is None


@pytest.mark.parametrize("rng", [np.random.RandomState(0), np.random.default_rng(0), np.random])
def test_samples_reach_both_ends(rng):
    batch = array_spec.sample_spec_nest(SPEC, rng, (2000,))
    assert array_spec.check_arrays_nest(batch, array_spec.add_outer_dims_nest(SPEC, (2000,)))
    assert (batch.image.min(), batch.image.max()) == (0, 255)
    assert set(batch.gear["n"]) == {-4, -3, -2}


def test_the_generator_decides_and_advances():
    first, second = np.random.RandomState(1), np.random.RandomState(1)
    image = array_spec.sample_bounded_spec(SPEC.image, first)
    assert (image == array_spec.sample_bounded_spec(SPEC.image, second)).all()
    assert (image != array_spec.sample_bounded_spec(SPEC.image, first)).any()
    with pytest.raises(TypeError, match="rng"):
        array_spec.sample_spec_nest(SPEC, 0)


@pytest.mark.parametrize(
    ("gear", "error", "message"),
    [
        ({"n": np.int32(0)}, ValueError, "gear.n: 0 is not within the maximum -2"),
        ({"n": -3}, ValueError, "gear.n: expected dtype int32"),
        ({"n": np.full(1, -3, "int32")}, ValueError, r"gear.n: expected shape \(\)"),
        ({"n": None}, ValueError, "gear.n: expected a NumPy array"),
        ({}, ValueError, "gear.n: missing"),
        ([np.int32(-3)], TypeError, "gear: expected a mapping"),
    ],
)
def test_checks_name_the_leaf(gear, error, message):
    value = Step(np.zeros((4, 4), "uint8"), gear)
    assert not array_spec.check_arrays_nest(value, SPEC)
    with pytest.raises(error, match=message):
        array_spec.assert_arrays_spec_nest(value, SPEC)


def test_array_batches_round_trip():
    batch = array_spec.sample_spec_nest(SPEC, np.random.default_rng(0), (3,))
    rows = nest_utils.unstack_nested_arrays(batch)
    support.assert_same(nest_utils.stack_nested_arrays(rows), batch)
    support.assert_same(
        nest_utils.unstack_nested_arrays_into_flat_items(batch)[1][0], rows[1].image
    )
    single = nest_utils.batch_nested_array(rows[0])
    assert nest_utils.get_outer_array_shape(single, SPEC) == (1,)
    support.assert_same(nest_utils.unbatch_nested_array(single), rows[0])


def test_uneven_batches_are_refused():
    uneven = {"r": np.zeros(3), "x": np.zeros((4, 2))}
    with pytest.raises(ValueError, match="x: has 4 rows, but r has 3"):
        nest_utils.unstack_nested_arrays(uneven)
    with pytest.raises(ValueError, match=r"x: outer shape \(4,\) differs from \(3,\) at r"):
        nest_utils.get_outer_array_shape(
            uneven, {"r": ArraySpec((), "f"), "x": ArraySpec([2], "f")}
        )
    with pytest.raises(ValueError, match="at least one"):
        nest_utils.stack_nested_arrays([])


def test_none_is_a_leaf_and_keys_are_sorted():
    nest = collections.OrderedDict(z=None, a=Step(1, [2]))
    paths = nest_utils.flatten_with_joined_paths(nest)
    assert paths == [("a/image", 1), ("a/gear/0", 2), ("z", None)]
    texts = nest_utils.fast_map_structure(str, nest)
    assert texts == collections.OrderedDict(z="None", a=Step("1", ["2"]))
    assert nest_utils.fast_map_structure_flatten(abs, nest, [-1, -2, -3])["z"] == 3


@pytest.mark.parametrize(
    ("narrow", "wide", "pruned"),
    [
        (Step({"a": 0}, ()), Step({"a": 1, "b": 2}, [3]), Step({"a": 1}, ())),
        ({"a": 0, "b": 0}, {"a": 1, "c": 2}, {"a": 1, "c": 2}),
        ([{"a": 0}], ({"a": 1, "b": 2},), ({"a": 1, "b": 2},)),
        (0, {"a": 1}, {"a": 1}),
    ],
)
def test_prune_extra_keys(narrow, wide, pruned):
    assert nest_utils.prune_extra_keys(narrow, wide) == pruned


def test_it_works_without_tensorflow():
    script = """
import sys
sys.modules["tensorflow"] = None
import numpy as np
import specnest.compat.tf_agents as tf_agents
spec = {"x": tf_agents.specs.BoundedArraySpec([2], "uint8", 0, 255)}
nest_utils = tf_agents.utils.nest_utils
value = tf_agents.specs.array_spec.sample_spec_nest(spec, np.random)
nest_utils.assert_same_structure(value, spec)
batch = nest_utils.stack_nested_arrays([value] * 3)
print(nest_utils.get_outer_array_shape(batch, spec), nest_utils.has_tensors(batch))
try:
    tf_agents.specs.TensorSpec
except ImportError as error:
    print("pip install tensorflow" in str(error))
"""
    assert support.run_python(script).split() == ["(3,)", "False", "True"]


def test_data_that_does_not_fit_gives_violations():
    spec = {"x": array_spec.ArraySpec([2], "int8")}
    with pytest.raises(sn.SpecError) as caught:
        array_spec.assert_arrays_spec_nest({"x": np.int8([1])}, spec)
    (fault,) = caught.value.violations
    assert (fault.path, fault.kind, fault.value, fault.expected) == (("x",), "shape", (1,), (2,))
