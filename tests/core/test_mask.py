import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
from specnest import Spec
from support import INTEGERS, assert_same, corpus, need, to_backend, to_numpy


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
    with pytest.raises(ValueError, match=r"^a: a mask of shape \(4,\) .* element \[0, 1\]"):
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

    with mock.patch.multiple("specnest._ops.sample", native=None, _LARGEST_COMPARISON=100):
        expected = outcome(backend="numpy")
    assert outcome() == outcome(backend="numpy") == expected


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_tuple_has_a_mask_for_each_element_whatever_the_batch(backend, rows):
    mask = to_backend((np.array([[1, 0]] * rows), np.array([[0, 1]] * rows)), backend)
    got = sn.sample_spec_nest(Spec((2,), "int64", 0, 1), 0, rows, mask=mask)
    assert to_numpy(got).tolist() == [[0, 1]] * rows


@pytest.mark.parametrize("rows", [2, 3])
def test_a_tuple_of_rows_is_never_taken_for_one_of_elements_or_groups(rows):
    with pytest.raises(ValueError, match=r"element \[0\]|a tuple of 2 masks"):
        sn.sample_spec_nest(Spec((2,), "int8", 0, 2), 0, rows, mask=(np.ones((2, 2, 3)),) * rows)
    with pytest.raises(ValueError, match=r"does not broadcast|2 masks, one a group"):
        sn.sample_spec_nest(sn.OneHotSpec([2, 2]), 0, rows, mask=([1, 0, 0, 1],) * rows)


def test_a_tuple_for_a_single_choice_holds_flags_or_rows():
    gear = Spec((), "int8", 0, 2)
    assert sn.sample_spec_nest(gear, 0, mask=(0, 0, 1)) == 2
    assert sn.sample_spec_nest(gear, 0, 2, mask=((0, 0, 1), (0, 1, 0))).tolist() == [2, 1]
    assert sn.sample_spec_nest(gear.replace(shape=(3,)), 0, mask=(0, 1, 0)).tolist() == [1, 1, 1]


def test_the_joined_mask(mode):
    spec = Spec((2,), "int32", [0, 1], [1, 4])
    mask = np.array([[0, 1, 0, 0, 1, 0], [1, 0, 1, 0, 0, 0]], bool)
    got = mode.run(lambda mask: sn.sample_spec_nest(spec, 0, 2, mask=mask), mask)
    assert got.tolist() == [[1, 3], [0, 1]]


@given(st.data(), st.integers(1, 4), corpus.SEEDS)
def test_every_form_of_a_mask_gives_the_same_sample(data, rows, seed):
    shape = data.draw(st.sampled_from([(1,), (2,), (3,), (2, 2)]))
    rng = np.random.default_rng(seed)
    low, counts = rng.integers(-1, 2, shape), rng.integers(1, 4, shape)
    spec = Spec(shape, "int16", low, low + counts - 1)
    parts = [
        (rng.random((rows, n)) < 0.4) | np.eye(n, dtype=bool)[rng.integers(n)] for n in counts.flat
    ]
    columns = np.zeros((rows, low.size, spec.maximum.max() - low.min() + 1), bool)
    for element, (first, part) in enumerate(zip((low - low.min()).flat, parts, strict=True)):
        columns[:, element, first : first + part.shape[1]] = part
    expected = sn.sample_spec_nest(spec, seed, rows, mask=columns.reshape(rows, *shape, -1))
    chosen = expected.reshape(rows, -1, 1) - low.min()
    assert np.take_along_axis(columns, chosen, -1).all()
    as_tuple = tuple(parts) if len(shape) == 1 else (tuple(parts[:2]), tuple(parts[2:]))
    assert_same(sn.sample_spec_nest(spec, seed, rows, mask=as_tuple), expected)
    if counts.sum() != columns.shape[-1] or low.size == 1:
        assert_same(sn.sample_spec_nest(spec, seed, rows, mask=np.hstack(parts)), expected)


def test_a_mask_that_could_be_read_in_two_ways_is_refused():
    spec, row = Spec((2,), "int8", [0, 2], [1, 3]), [1, 0, 0, 1]
    assert sn.sample_spec_nest(spec, 0, 3, mask=np.int8([row] * 3)).tolist() == [[0, 3]] * 3
    with pytest.raises(ValueError, match=r"give it the shape \(2, 2, 4\), or a tuple"):
        sn.sample_spec_nest(spec, 0, 2, mask=np.int8([row] * 2))


def test_a_masked_array_is_no_mask(backend):
    mask = np.ma.array([True, True], mask=[0, 1])
    with pytest.raises(TypeError, match=r"numpy\.ma"):
        sn.sample_spec_nest(Spec((), "int8", 0, 1), 0, mask=mask, backend=backend)


def _saved(space, tmp_path):
    sn.save(space, tmp_path / "spec.json")
    return sn.load(tmp_path / "spec.json")


@pytest.mark.parametrize(
    "keep",
    [
        lambda space, _: space,
        lambda space, _: sn.freeze(space),
        lambda space, _: pickle.loads(pickle.dumps(sn.freeze(space))),
        lambda space, _: pickle.loads(pickle.dumps(sn.as_spec(space))),
        lambda space, _: sn.as_spec(space).replace(name="buttons"),
        _saved,
    ],
)
def test_a_multi_binary_takes_gymnasiums_mask(keep, tmp_path):
    plain = Spec((2,), "int8", 0, 1)
    assert sn.sample_spec_nest(plain, 0, mask=np.int8([1, 0])).tolist() == [0, 0]  # flags
    spec = keep(need("gymnasium").spaces.MultiBinary(2), tmp_path)
    for mask in (np.int8([1, 0]), [1, 0], (1, 0), np.array([[0, 1], [1, 0]], bool)):
        assert sn.sample_spec_nest(spec, 0, mask=mask).tolist() == [1, 0]
    assert sn.sample_spec_nest(spec, 0, mask=np.array([True, False])).tolist() == [0, 0]


@pytest.mark.parametrize("rows", [2, 3])
def test_a_multi_binarys_mask_for_a_batch(mode, rows):
    spec = sn.freeze(need("gymnasium").spaces.MultiBinary(2))
    mask = np.int8([[1, 0], [1, 1], [0, 1]][:rows])
    assert_same(mode.run(lambda mask: sn.sample_spec_nest(spec, 0, rows, mask=mask), mask), mask)


def test_a_multi_binarys_2_leaves_the_choice_open():
    space = need("gymnasium").spaces.MultiBinary([2, 2])
    got = sn.sample_spec_nest(space, 0, 99, mask=np.int8([[2, 1], [0, 2]]))
    assert got.min(0).tolist() == [[0, 1], [0, 0]]
    assert got.max(0).tolist() == [[1, 1], [0, 1]]
    with pytest.raises(ValueError, match=r"^a: a MultiBinary's mask holds 0, 1 or 2 .*got 3"):
        sn.sample_spec_nest({"a": space}, 0, mask={"a": np.int8([[3, 1], [0, 2]])})
