from collections import UserDict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
from specnest import Spec, TextSpec
from support import assert_same, need

BITS = TextSpec(min_length=1, max_length=3, alphabet="10")


def test_without_limits_it_is_the_plain_spec():
    assert TextSpec((2,)) == Spec((2,), "string") != TextSpec((2,), max_length=9)
    assert hash(TextSpec()) == hash(Spec((), "string"))
    assert isinstance(BITS, Spec)
    assert (BITS.min_length, BITS.max_length, BITS.alphabet) == (1, 3, {"0", "1"})
    assert BITS.replace(alphabet={"1", "0"}, name="bits") == BITS != BITS.replace(max_length=None)


def test_where_eight_letters_fit_samples_are_the_plain_ones():
    roomy = TextSpec(min_length=8, max_length=20, alphabet="0abcdefghijklmnopqrstuvwxyz")
    assert_same(sn.sample_spec_nest(roomy, 3, 5), sn.sample_spec_nest(Spec((), "string"), 3, 5))


def test_samples_reach_every_member():
    assert len(set(sn.sample_spec_nest(BITS, 0, 500).tolist())) == 2 + 4 + 8


@given(st.integers(0, 40), st.none() | st.integers(0, 40), st.none() | st.text(min_size=1))
def test_samples_are_members(least, spread, alphabet):
    greatest = None if spread is None else least + spread
    spec = TextSpec(min_length=least, max_length=greatest, alphabet=alphabet)
    for text in sn.sample_spec_nest(spec, 0, 20).tolist():
        assert least <= len(text) <= (100 if greatest is None else greatest)
        assert alphabet is None or set(text) <= set(alphabet)
        assert sn.conforms(text, spec)


def test_faults_name_the_string():
    with pytest.raises(sn.SpecError) as caught:
        sn.validate({"word": np.array(["1", "hello", "", "12"])}, {"word": BITS})
    found = [(fault.kind, fault.index, fault.count) for fault in caught.value.violations]
    assert found == [("alphabet", (1,), 2), ("length", (1,), 2)]
    assert "word[1]: 'hello' has 'h', which is not among '01' (2 of 4" in str(caught.value)


def test_bytes_are_read_as_utf_8():
    assert sn.conforms("é".encode(), TextSpec(max_length=1, alphabet="é"))


def test_tuples_of_strings_are_a_batch():
    nest = {"mission": Spec((), "string"), "x": Spec((), "int64")}
    value = {"mission": (("go", "stop"),) * 3, "x": np.zeros((3, 2), np.int64)}
    assert sn.conforms(value, nest)
    assert sn.get_outer_shape(value, nest) == (3, 2)
    for wrong in [("go", "stop"), (("go", 1),) * 3, (("go",), ("a", "b"), ("c", "d"))]:
        assert not sn.conforms(value | {"mission": wrong}, nest)


def test_zeros_keep_a_long_string_whole():
    zeros = sn.zero_spec_nest(Spec((), "string"), 2)
    zeros[0] = "pick up the red key"
    assert zeros.tolist() == ["pick up the red key", ""]


def test_in_a_tensorflow_graph():
    tf, spec = need("tensorflow"), TextSpec(min_length=1, max_length=2, alphabet="]é^")
    sample = tf.function(lambda seed: sn.sample_spec_nest(spec, seed, 9))(tf.constant(4))
    assert [x.decode() for x in sample.numpy()] == sn.sample_spec_nest(spec, 4, 9).tolist()
    conforms = tf.function(lambda x: sn.conforms(x, spec))
    found = [bool(conforms(tf.constant([x]))) for x in ("é]", "", "^^^", "a")]
    assert found == [True, False, False, False]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"min_length": -1}, ValueError, "min_length cannot be negative"),
        ({"min_length": 3, "max_length": 2}, ValueError, "min_length 3 is above max_length 2"),
        ({"max_length": 1.5}, TypeError, "max_length: expected a whole number"),
        ({"alphabet": ""}, ValueError, "alphabet is empty"),
        ({"alphabet": ["ab"]}, TypeError, "single letters, got 'ab'"),
        ({"alphabet": 3}, TypeError, "single letters"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        TextSpec(**options)


def test_a_sparse_leaf_may_hold_strings():
    assert sn.SparseSpec((4,), "string") != Spec((4,), "string")


@given(st.text("01x\0", max_size=4) | st.sampled_from([True, 1, b"1", np.str_("1"), np.array("1")]))
def test_the_quick_verdict_on_one_string_is_the_plain_one(word):
    nest = {"word": BITS, "x": Spec((), "float64")}
    for x in (0.0, np.zeros(2)):
        value = {"word": word, "x": x}
        assert sn.conforms(value, nest) == sn.conforms(UserDict(value), nest)
