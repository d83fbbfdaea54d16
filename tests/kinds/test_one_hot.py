import numpy as np
import pytest

import specnest as sn
from specnest import OneHotSpec
from support import assert_same

GROUPS = OneHotSpec([3, 2], "int64")


def test_its_shape_ends_with_the_sum_of_counts():
    spec = OneHotSpec([3, 2], shape=(4,))
    assert (spec.shape, spec.dtype, spec.counts) == ((4, 5), np.bool_, (3, 2))
    assert sn.add_outer_dims(OneHotSpec([3, 2]), 4) == spec
    with pytest.raises(ValueError, match=r"^a: the last dim"):
        sn.remove_outer_dims({"a": spec}, 2)


def test_each_group_is_uniform():
    shares = sn.sample_spec_nest(GROUPS, 0, 20_000).mean(0)
    np.testing.assert_allclose(shares, [1 / 3, 1 / 3, 1 / 3, 1 / 2, 1 / 2], atol=0.015)


def test_in_every_mode(mode):
    mask = np.array([[1, 0, 1, 1, 1], [0, 1, 0, 0, 1]], bool)
    wrong = np.array([[1, 0, 0, 1, 1], [0, 0, 0, 1, 0], [2, 0, 0, 1, 0], [2, -1, 0, 1, 0]])

    def run(seed, mask, wrong):
        sample = sn.sample_spec_nest(GROUPS, seed, 2, backend=mode.backend)
        masked = sn.sample_spec_nest(GROUPS, seed, (9, 2), mask=mask, backend=mode.backend)
        zeros = sn.zero_spec_nest(GROUPS, 1, backend=mode.backend)
        return (
            sample,
            masked,
            zeros,
            [sn.conforms(x, GROUPS) for x in (sample, *[wrong[i] for i in range(4)])],
        )

    sample, masked, zeros, verdicts = mode.run(run, np.int32(5), mask, wrong)
    assert_same(sample, sn.sample_spec_nest(GROUPS, 5, 2))
    assert_same(masked, sn.sample_spec_nest(GROUPS, 5, (9, 2), mask=mask))
    assert (masked.any(0) == mask).all()
    assert sn.conforms(masked, GROUPS)
    assert zeros.tolist() == [[1, 0, 0, 1, 0]]
    assert verdicts == [True, False, False, False, False]


def test_a_fault_names_the_vector_and_its_group():
    value = sn.zero_spec_nest(GROUPS, 40_000)
    value[[30_001, 39_000], 4] = 1
    with pytest.raises(sn.SpecError) as caught:
        sn.validate({"action": value}, {"action": GROUPS})
    assert str(caught.value) == (
        "action[30001]: is not one-hot: it has 2 ones in places 3 to 4 (2 of 40,000 vectors)"
    )
    assert not sn.conforms(np.float32([0.5, 0]), OneHotSpec(2, "float32"))


def test_a_mask_must_leave_a_choice_in_each_group():
    with pytest.raises(ValueError, match=r"^a: the mask allows no value"):
        sn.sample_spec_nest({"a": GROUPS}, 0, mask={"a": np.array([1, 1, 1, 0, 0])})
    assert sn.sample_spec_nest(GROUPS, 0, mask=([0, 0, 1], [1, 0])).tolist() == [0, 0, 1, 1, 0]


@pytest.mark.parametrize(
    "arguments",
    [(0,), ([],), ([2, -1],), (2.0,), ("3",), (2**21,), (3, "string"), (3, "complex64")],
)
def test_bad_arguments(arguments):
    with pytest.raises((TypeError, ValueError), match=r"counts|dtype"):
        OneHotSpec(*arguments)
