import pickle

import numpy as np
import pytest

import specnest as sn
from specnest import Dim, Spec
from support import need

T = Dim("T", minimum=1, maximum=5)
EPISODE = {"action": Spec((T,), "int8"), "state": Spec((Dim("T") + 1, 2), "int8")}


def episode(actions, states):
    return {"action": np.zeros(actions, np.int8), "state": np.zeros((states, 2), np.int8)}


def test_a_plain_dim_is_its_name():
    assert Dim("T") == "T" == Dim("T") + 1 - 1 != T
    assert [type(dim) for dim in Spec((Dim("T"), T), "bool").shape] == [str, Dim]
    assert repr(1 + T) == "Dim('T', minimum=1, maximum=5) + 1"
    assert pickle.loads(pickle.dumps(T - 1)) == T - 1


def test_an_offset_is_any_integer_but_no_bool():
    assert T - np.uint8(1) == T + np.int8(-1) == T - 1
    for offset in (True, 1.0):
        with pytest.raises(TypeError):
            T - offset


def test_validate_honours_ties_and_ranges(mode):
    def verdicts(*values):
        return [sn.conforms(value, EPISODE) for value in values]

    values = [episode(1, 2), episode(5, 6), episode(3, 3), episode(0, 1), episode(6, 7)]
    assert mode.run(verdicts, *values) == [True, True, False, False, False]


def test_the_messages():
    with pytest.raises(sn.SpecError, match=r"^state: dim 'T' is 2 but 3 at action"):
        sn.validate(episode(3, 3), EPISODE)
    with pytest.raises(sn.SpecError, match=r"^action: dim 'T' is 6 but must be 1 to 5"):
        sn.validate(episode(6, 7), EPISODE)
    assert not sn.conforms(np.zeros(0), Spec(Dim("T") + 1, "float64"))


def test_sizes_honour_ties_and_ranges(mode):
    made = mode.run(
        lambda seed: sn.sample_spec_nest(EPISODE, seed, sizes={"T": 3}, backend=mode.backend),
        np.int32(0),
    )
    assert (made["action"].shape, made["state"].shape) == ((3,), (4, 2))
    with pytest.raises(ValueError, match=r"^action: dim 'T' must be 1 to 5, but sizes has 6"):
        sn.zero_spec_nest(EPISODE, sizes={T: 6})


def test_ranges_of_one_name_intersect():
    nest = [Spec(Dim("T", minimum=2), "int8"), Spec(Dim("T", maximum=3), "int8")]
    assert [sn.conforms([np.zeros(n, np.int8)] * 2, nest) for n in range(1, 5)] == [0, 1, 1, 0]
    with pytest.raises(ValueError, match=r"^\[2\]: dim 'T' has no size left"):
        sn.freeze([*nest, Spec(Dim("T", minimum=4), "int8")])


def test_sizes_that_a_tensorflow_graph_learns_late():
    tf = need("tensorflow")
    signature = {"action": tf.TensorSpec([None], "int8"), "state": tf.TensorSpec([None, 2], "int8")}
    conforms = tf.function(lambda value: sn.conforms(value, EPISODE), input_signature=[signature])
    found = [bool(conforms(episode(*sizes))) for sizes in [(2, 3), (2, 2), (0, 1), (6, 7)]]
    assert found == [True, False, False, False]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Dim(""),
        lambda: Dim(3),
        lambda: Dim("T", minimum=-1),
        lambda: Dim("T", minimum=2, maximum=1),
        lambda: Dim("T") + 0.5,
        lambda: Dim("T") + Dim("U"),
    ],
)
def test_bad_arguments(make):
    with pytest.raises((TypeError, ValueError)):
        make()
