import pytest

import specnest as sn
import support
from specnest import Spec
from support import corpus

tf = support.need("tensorflow")
to_tensorflow = support.need("specnest.interop.tensorflow").to_tensorflow


def test_edges_both_ways():
    others = (Spec((None,), "string", name="words"), sn.SparseSpec((None, 3), "int8"), None)
    spec = [corpus.EDGES, corpus.EVERY_DTYPE, others]
    back = sn.as_spec(to_tensorflow(spec))
    assert (back, back[2][0].name) == (spec, "words")


@pytest.mark.parametrize("source", support.data_files("specs/*.json"))
def test_real_specs_both_ways(source):
    spec = support.real_spec(source)
    assert sn.as_spec(to_tensorflow(spec)) == spec


def test_the_result_is_an_input_signature():
    signature = to_tensorflow({"x": Spec(("T", 2), "float32", 0, [1, 2])})
    double = tf.function(lambda value: 2 * value["x"], input_signature=[signature])
    assert double(sn.sample_spec_nest(signature, 0, sizes={None: 3})).shape == (3, 2)


@pytest.mark.parametrize(
    "theirs",
    [tf.TensorSpec(None), tf.RaggedTensorSpec([2, None]), tf.TensorSpec((), tf.variant)],
    ids=repr,
)
def test_other_specs_are_errors_naming_the_leaf(theirs):
    with pytest.raises((TypeError, ValueError), match=r"^x: "):
        sn.as_spec({"x": theirs})


@pytest.mark.parametrize("leaf", [sn.OneHotSpec(2), sn.SequenceSpec(Spec((), "int8"))], ids=repr)
def test_what_tensorflow_lacks_is_an_error_naming_the_leaf(leaf):
    with pytest.raises(TypeError, match=r"^x: TensorFlow has no"):
        to_tensorflow({"x": leaf})


def test_limits_on_dims_and_text_are_dropped():
    spec = sn.TextSpec((sn.Dim("T", maximum=3) + 1,), alphabet="01")
    assert to_tensorflow(spec) == tf.TensorSpec([None], tf.string)
