import numpy as np
import pytest

import specnest as sn
from specnest import Spec
from support import INTEGERS, assert_same, to_backend, to_numpy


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
