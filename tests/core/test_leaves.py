"""map_leaves and leaves."""

import dataclasses
import operator
from collections import OrderedDict

import numpy as np
import pytest

import specnest as sn
from specnest import Spec
from support import assert_same, need

SPEC = {"b": Spec((2,), "float32"), "a": (Spec((), "int32", 0, 5), None)}


def test_map_leaves_matches_by_key(mode):
    a, b = (sn.sample_spec_nest(SPEC, seed, 3) for seed in (0, 1))
    got = mode.run(lambda a, b: sn.map_leaves(operator.sub, a, b), a, dict(reversed(b.items())))
    assert_same(got, {"b": a["b"] - b["b"], "a": (a["a"][0] - b["a"][0], None)})


def test_leaves_come_in_the_order_of_flatten(mode):
    value = sn.sample_spec_nest(SPEC, 0)
    assert list(sn.leaves(value)) == [("a", 0), ("b",)]
    assert_same(mode.run(lambda x: list(sn.leaves(x).values()), value), [value["a"][0], value["b"]])
    assert sn.leaves(3) == {(): 3}


@pytest.mark.parametrize("prepare", [lambda spec: spec, sn.freeze])
def test_specs_are_leaves(prepare):
    spec, value = prepare(SPEC), {"a": (1, None), "b": 2}
    assert sn.leaves(spec) == {("a", 0): SPEC["a"][0], ("b",): SPEC["b"]}
    assert sn.map_leaves(lambda leaf: leaf.shape, spec) == {"b": (2,), "a": ((), None)}
    expected = {"b": 3, "a": (1, None)}
    assert sn.map_leaves(lambda leaf, x: len(leaf.shape) + x, spec, value) == expected
    assert sn.map_leaves(lambda x, leaf: len(leaf.shape) + x, value, spec) == expected


def test_foreign_specs_are_read():
    spaces = need("gymnasium").spaces
    space = spaces.Dict(gear=spaces.Discrete(3))
    assert sn.leaves(space) == {("gear",): Spec((), "int64", 0, 2)}
    assert sn.map_leaves(lambda x, leaf: x + int(leaf.maximum), {"gear": 1}, space) == {"gear": 3}


@dataclasses.dataclass
class Point:
    x: object


def test_each_call_keeps_its_own_containers():
    # They begin alike, so a remembered structure must not be mistaken for the next one's.
    for inner in (1.0, [1.0], (1.0,), {1: 1.0}, {True: 1.0}, OrderedDict(x=1.0), Point(1.0), None):
        for _ in range(2):
            nest = {"z": 1.0, "k": inner}
            assert repr(sn.map_leaves(lambda x: x * 2, nest)) == repr(nest).replace("1.0", "2.0")


@pytest.mark.parametrize(
    ("other", "error", "message"),
    [
        ({"a": 1}, ValueError, "^b: missing"),
        ({"a": 1, "b": [1], "c": 1}, ValueError, "^c: not in"),
        ({"a": 1, "b": [1, 2]}, ValueError, "^b: expected a list of 1"),
        ({"a": 1, "b": (1,)}, TypeError, "^b: expected a list"),
    ],
)
def test_another_structure_is_refused_before_any_call(other, error, message):
    with pytest.raises(error, match=message):
        sn.map_leaves(pytest.fail, {"a": 1, "b": [1]}, other)


def test_the_functions_own_error_gets_out():
    with pytest.raises(ZeroDivisionError):
        sn.map_leaves(lambda x: 1 / x, [1, 0])
    with pytest.raises(StopIteration):
        sn.map_leaves(lambda x: next(iter(())), [1, 0])


def test_a_tensordicts_batch_size_follows_the_results():
    torch, TensorDict = need("torch"), need("tensordict").TensorDict
    batch = TensorDict({"r": torch.zeros(4, 3), "x": torch.zeros(4, 3, 2)}, [4, 3])
    for function, size in [
        (lambda x: x + 1, (4, 3)),
        (lambda x: x[..., None], (4, 3)),
        (lambda x: x[0], (3,)),
        (lambda x: x[:2], (2, 3)),
        (lambda x: x.sum(), ()),
    ]:
        assert sn.map_leaves(function, batch).batch_size == size
    assert sn.map_leaves(lambda x: x.ndim, batch) == {"r": 2, "x": 3}
    assert type(sn.map_leaves(lambda x: x.numpy(), batch)["r"]) is np.ndarray


def test_a_value_may_come_before_a_spec_whose_optional_entry_it_lacks():
    spec = {"a": sn.Spec((), "int8"), "b": sn.OptionalSpec(sn.Spec((), "int8"))}
    assert sn.map_leaves(lambda x, leaf: x + leaf.dtype.itemsize, {"a": 1}, spec) == {"a": 2}
    with pytest.raises(sn.SpecError, match="a: "):
        sn.map_leaves(lambda x, leaf: x, {"b": 1}, spec)
