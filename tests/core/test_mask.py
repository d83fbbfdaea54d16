from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
from specnest import Spec
from specnest._arrays import choosing
from support import INTEGERS, assert_same, corpus, to_backend, to_numpy


def test_only_allowed_values_and_the_same_everywhere(mode):
    nest = {
        "move": Spec((2,), "int32", [3, 4], [5, 7]),
        "more": (Spec((), "int8", -100, 100), Spec((), "uint16", 0, 1)),
        "free": Spec((), "float32"),
    }
    rows = np.random.default_rng(0).random((200, 2, 5)) < 0.5
    rows[..., 2] = True
    mask = {"move": rows, "more": ((np.arange(201) >= 199).astype("int8"), None)}
    got = mode.run(lambda mask: sn.sample_spec_nest(nest, 4, 200, mask=mask), mask)
    assert_same(got, sn.sample_spec_nest(nest, 4, 200, mask=mask))
    assert np.take_along_axis(rows, got["move"][..., None] - 3, -1).all()
    assert [np.unique(column).tolist() for column in got["move"].T] == [[3, 4, 5], [4, 5, 6, 7]]
    assert np.unique(got["more"][0]).tolist() == [99, 100]
    assert_same(got["free"], sn.sample_spec_nest(nest, 4, 200)["free"])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_at_the_top_of_each_dtype(backend, dtype):
    top = int(np.iinfo(dtype).max)
    spec = Spec((2,), dtype, [top - 2, top - 1], top)
    got = sn.sample_spec_nest(spec, 0, mask=[[1, 0, 0], [1, 0, 1]], backend=backend)
    assert_same(got, np.array([top - 2, top], dtype))


def test_with_limits_and_start():
    spec, mask = Spec((), "int64", 0, 9), np.arange(10) % 2 == 1
    whole = sn.sample_spec_nest(spec, 0, 99, minimum=4, mask=mask)
    assert np.unique(whole).tolist() == [5, 7, 9]
    assert_same(sn.sample_spec_nest(spec, 0, 9, minimum=4, mask=mask, start=90), whole[90:])


def test_a_row_that_allows_nothing(mode):
    nest = {"move": Spec((2,), "int32", [1, 2], 3)}
    mask = np.ones((3, 2, 3), bool)
    mask[2, 1] = [True, False, False]  # only a value below this element's minimum

    def sample(mask):
        return sn.sample_spec_nest(nest, 0, 3, mask={"move": mask})

    if mode.traces:
        assert mode.run(sample, mask)["move"][2, 1] == 2
    else:
        with pytest.raises(ValueError, match=r"^move: the mask allows no value .* row \[2, 1\]"):
            mode.run(sample, mask)


@pytest.mark.parametrize(
    ("mask", "error", "message"),
    [
        ({"move": np.ones(4, bool)}, ValueError, r"^move: a mask of shape \(4,\) does not"),
        ({"move": np.ones((2, 5, 3), bool)}, ValueError, "does not broadcast"),
        ({"move": np.int8([0, 2, 1])}, ValueError, "bools or 0 and 1, got 2"),
        ({"mvoe": np.ones(3, bool)}, ValueError, "^mvoe: .*did you mean 'move'"),
        ({"speed": np.ones(3, bool)}, TypeError, "^speed: only a dense integer leaf"),
        ({"id": np.ones(3, bool)}, ValueError, "^id: .*too many values"),
        (np.ones(3, bool), ValueError, "the spec has a mapping"),
    ],
)
def test_bad_masks(backend, mask, error, message):
    nest = {"move": Spec((), "int8", 0, 2), "speed": Spec((), "float32"), "id": Spec((), "int32")}
    with pytest.raises(error, match=message):
        to_numpy(sn.sample_spec_nest(nest, 0, 5, mask=to_backend(mask, backend)))


def test_gymnasiums_tuples_of_masks(mode):
    spec = sn.Spec((2,), "int32", [0, 5], [2, 6])

    def sample(seed, first, second):
        return sn.sample_spec_nest(spec, seed, 40, mask=(first, second))

    values = mode.run(sample, np.int32(0), np.int8([1, 0, 1]), np.int8([0, 1]))
    assert {tuple(row) for row in values.tolist()} == {(0, 6), (2, 6)}


def test_a_tuple_that_is_an_array_keeps_its_meaning():
    spec, mask = sn.Spec((2,), "int32", [0, 1], 2), (np.int8([0, 1, 0]), np.int8([0, 0, 1]))
    assert sn.sample_spec_nest(spec, 0, mask=mask).tolist() == [1, 2]


def test_tuples_of_masks_nest_and_may_have_outer_dims():
    spec = sn.Spec((1, 2), "int8", 0, [[2, 1]])
    mask = ((np.eye(3, dtype=bool), [0, 1]),)
    assert sn.sample_spec_nest(spec, 0, 3, mask=mask).tolist() == [[[0, 1]], [[1, 1]], [[2, 1]]]
    with pytest.raises(ValueError, match=r"^a: element \[0, 1\]: a mask of shape \(4,\)"):
        sn.sample_spec_nest({"a": spec}, 0, mask={"a": (([1, 1, 1], [1, 1, 1, 1]),)})
    with pytest.raises(ValueError, match=r"^a: expected a tuple of 1 masks"):
        sn.sample_spec_nest({"a": spec}, 0, mask={"a": ([1, 1, 1], [1, 1])})


@given(st.data(), st.sampled_from(["int8", "uint8", "int32", "uint64"]), corpus.SEEDS)
def test_the_compiled_choice_equals_the_plain_one(data, dtype, seed):
    first = -128 if dtype == "int8" else 3
    low = first + np.array(data.draw(st.lists(st.integers(0, 200), min_size=2, max_size=2)))
    spec = sn.Spec((2,), dtype, low, low + data.draw(st.integers(0, 40)))
    width = int(spec.maximum.max()) - int(spec.minimum.min()) + 1
    rows = data.draw(st.sampled_from([(), (2,), (1, 2), (3, 1), (3, 2)]))
    mask = (np.random.default_rng(seed).random((*rows, 2 * width)) < 0.8)[..., ::2]

    def outcome(**options):
        try:
            return sn.sample_spec_nest(spec, seed, 3, mask=mask, **options).tolist()
        except ValueError as error:
            return str(error)

    with mock.patch.multiple(choosing, native=None, _LARGEST_COMPARISON=100):
        expected = outcome(backend="numpy")
    assert outcome() == outcome(backend="numpy") == expected
