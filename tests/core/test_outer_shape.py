import dataclasses
from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import specnest as sn
from support import to_backend


def spec(*shape):
    return sn.Spec(shape, "float32")


def zeros(*shape):
    return np.zeros(shape, "float32")


Point = namedtuple("Point", "x y")


@pytest.mark.parametrize("outer", [(), (0,), (3,), (2, 1)])
def test_it_is_a_legal_outer_dims_in_the_datas_own_type(mode, outer):
    nest = {"r": spec(), "x": [spec(2, None), None]}

    def measure(value):
        shape = sn.get_outer_shape(value, nest)
        own = {"torch": "Size", "tensorflow": "Tensor"}.get(mode.backend, "tuple")
        assert own in type(shape).__name__
        return sn.zero_spec_nest(spec(), shape, backend=mode.backend)

    value = {"x": [np.zeros((*outer, 2, 5), "int32"), None], "r": zeros(*outer)}
    assert mode.run(measure, value).shape == outer


@pytest.mark.parametrize(
    ("inner", "r", "x", "outers"),
    [
        ((2,), (3,), (4, 2), ["(3,)", "(4,)"]),
        ((2,), (1,), (1, 1, 2), ["(1,)", "(1, 1)"]),
        ((1,), (1,), (1,), ["(1,)", "()"]),
    ],
)
def test_leaves_that_disagree(backend, inner, r, x, outers):
    value = to_backend({"reward": zeros(*r), "pos": zeros(*x)}, backend)
    with pytest.raises(ValueError, match="outer shape") as caught:
        sn.get_outer_shape(value, {"reward": spec(), "pos": spec(*inner)})
    assert all(part in str(caught.value) for part in ["reward", "pos", *outers])


def test_the_message_blames_the_odd_one_out():
    nest = {"observation": {"camera": sn.Spec((84, 84, 3), "uint8")}, "reward": spec()}
    value = {"observation": {"camera": zeros(1, 1, 84, 84, 3)}, "reward": zeros(1)}
    with pytest.raises(sn.SpecError) as caught:
        sn.get_outer_shape(value, nest)
    assert str(caught.value) == (
        "observation.camera: outer shape (1, 1) differs from (1,) at reward; "
        "spec shape (84, 84, 3), got (1, 1, 84, 84, 3). "
        "Either observation.camera needs shape (1, 84, 84, 3), or reward needs shape (1, 1)"
    )
    with pytest.raises(sn.SpecError, match=r"^\[0\]: outer shape \(2,\) differs from \(3,\)"):
        sn.get_outer_shape([zeros(2), zeros(3), zeros(3)], [spec()] * 3)


@pytest.mark.parametrize("shape", [(), (5, 4)])
def test_an_inner_shape_that_does_not_fit(backend, shape):
    with pytest.raises(ValueError, match=r"^a: expected shape \(3,\)") as caught:
        sn.get_outer_shape(to_backend({"a": zeros(*shape)}, backend), {"a": spec(3)})
    assert f"got {shape}" in str(caught.value)


def test_named_dims_agree(backend):
    nest = [spec("T"), spec("T", None)]
    assert tuple(sn.get_outer_shape(to_backend([zeros(2, 3), zeros(2, 3, 4)], backend), nest)) == (
        2,
    )
    with pytest.raises(ValueError, match=r"^\[1\]: dim 'T' is 5 but 3 at \[0\]"):
        sn.get_outer_shape(to_backend([zeros(3), zeros(5, 4)], backend), nest)


@pytest.mark.parametrize("nest", [(), {}, None, {"a": []}])
def test_no_leaves(nest):
    assert sn.get_outer_shape(nest, nest) == ()


@pytest.mark.parametrize("scalar", [1.5, 2, True, 1j, "text", np.float32(1)])
def test_scalars(scalar):
    assert sn.get_outer_shape(scalar, spec()) == ()


@pytest.mark.parametrize(
    ("value", "nest", "error", "message"),
    [
        ((1, 2), {"z": spec(), "a": spec()}, TypeError, "expected a mapping"),
        ([1], (spec(),), TypeError, "expected a tuple of 1, got a list of 1"),
        ((1, 2), Point(spec(), spec()), TypeError, "expected Point"),
        (namedtuple("Other", "x y")(1, 2), Point(spec(), spec()), TypeError, "got Other"),
        (namedtuple("Point", "y x")(1, 2), Point(spec(), spec()), TypeError, "fields"),
        ({"a": object()}, {"a": spec()}, TypeError, "^a: expected an array, got object"),
        ([1, 2], [spec()], ValueError, "expected a list of 1, got a list of 2"),
        ({"b": 1}, {"a": spec()}, ValueError, "a: missing\nb: not in the spec"),
        ({"a": [1]}, {"a": spec(1)}, ValueError, "^a: expected an array, got a list"),
        ({"a": 1}, {"a": [spec()]}, ValueError, "^a: expected a list of 1, got int"),
        ({"a": None}, {"a": spec()}, ValueError, "^a: expected an array, got None"),
        ({"a": 1}, {"a": None}, ValueError, "^a: expected None"),
    ],
)
def test_structures_that_differ(value, nest, error, message):
    with pytest.raises(error, match=message):
        sn.get_outer_shape(value, nest)


def test_structures_that_count_as_the_same():
    first, second = (dataclasses.make_dataclass("Box", ["a"]) for _ in range(2))
    nest = [{"a": spec(), "b": spec(2)}, Point(spec(), spec()), first(spec())]
    twin = namedtuple("Point", "x y")(zeros(4), zeros(4))
    value = [OrderedDict(b=zeros(4, 2), a=zeros(4)), twin, second(zeros(4))]
    assert sn.get_outer_shape(value, nest) == (4,)
