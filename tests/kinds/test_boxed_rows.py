"""Batch and value operations reach the arrays inside sequences, unions and graphs."""

import numpy as np
import pytest

import specnest as sn
from specnest import GraphSpec, OneOfSpec, SequenceSpec, Spec
from support import assert_same, leaves

BYTE = Spec((), "int8", 0, 9)
STACKED = SequenceSpec(BYTE, stacked=True, max_length=3)
TWO, LINKS = np.int8([1, 2]), np.int64([[0, 1], [1, 0]])


def beside_array(leaf):
    return {"m": BYTE, "q": leaf}


def batch_of_one(value):
    return {"m": np.int8([1]), "q": (value,)}


WRITERS = {
    "put": lambda spec, x: sn.put(sn.zero_spec_nest(spec, 1), spec, 0, {"m": 1, "q": x}),
    "stack": lambda spec, x: sn.stack([{"m": 1, "q": x}], spec),
    "concatenate": lambda spec, x: sn.concatenate([batch_of_one(x)], spec),
    "pad": lambda spec, x: sn.pad([{"m": 1, "q": x}], spec)[0],
    "take": lambda spec, x: sn.take(batch_of_one(x), spec, [0]),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("leaf", "value", "message"),
    [
        (STACKED, np.array([300.5]), "outside the range of int8|got float64"),
        (STACKED, "x", "outer shape|expected int8 values"),
        (STACKED, np.int8([[1]]), "outer shape"),
        (STACKED, np.zeros(4, "int8"), "has length 4"),
        (SequenceSpec({"x": BYTE}), ({},), r"\[0\]\.x: missing"),
        (SequenceSpec(STACKED), (TWO, np.int8(1)), r"\[1\]: outer shape"),
        (OneOfSpec(BYTE), (1, 1), "no option 1"),
        (GraphSpec(BYTE, BYTE), (TWO, TWO, LINKS[:1]), "edge_links: outer shape"),
    ],
)
def test_what_is_inside_is_checked(name, leaf, value, message):
    with pytest.raises(ValueError, match=rf"^(\[0\]\.)?q.*({message})"):
        WRITERS[name](beside_array(leaf), value)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("leaf", "value"),
    [
        (STACKED, TWO * 50),  # bounds are not checked
        (SequenceSpec(SequenceSpec({"x": STACKED}), stacked=True), (({"x": TWO},), ())),
        (OneOfSpec(BYTE, STACKED), (1, TWO)),
        (GraphSpec(BYTE, BYTE), (TWO, TWO, LINKS)),
    ],
)
def test_what_is_inside_is_copied(name, leaf, value):
    (copy,) = WRITERS[name](beside_array(leaf), value)["q"]
    assert_same(leaves(copy), leaves(value))
    assert not any(map(np.shares_memory, leaves(copy), leaves(value)))


def test_put_casts_what_is_inside():
    assert_same(WRITERS["put"](beside_array(STACKED), np.array([1.0, 2.0]))["q"], (TWO,))


@pytest.mark.parametrize("operation", [sn.convert, sn.clip, sn.normalize, sn.denormalize])
@pytest.mark.parametrize(
    "spec",
    [
        SequenceSpec(SequenceSpec(BYTE), min_length=1, stacked=True),
        GraphSpec(OneOfSpec(BYTE, STACKED), SequenceSpec(BYTE)),
    ],
)
def test_rows_that_hold_no_array_of_their_own(backend, operation, spec):
    value = sn.sample_spec_nest(spec, seed=0, backend=backend)
    assert_same(operation(value, spec), value)


def test_an_empty_list_is_a_stack_of_no_items():
    assert sn.convert([], SequenceSpec(Spec(("T",), "int8"), stacked=True)).shape == (0, 0)


@pytest.mark.parametrize("make", [sn.zero_spec_nest, lambda spec: sn.sample_spec_nest(spec, 0)])
@pytest.mark.parametrize(
    "leaf",
    [
        SequenceSpec(BYTE, min_length=2**40),
        SequenceSpec(SequenceSpec(BYTE, min_length=2000), min_length=2000, stacked=True),
    ],
)
def test_too_many_items_are_refused_at_once(make, leaf):
    with pytest.raises(ValueError, match=r"^q: .* items; the limit is 1,000,000"):
        make({"q": leaf})
