import numpy as np
import pytest
from hypothesis import given

import specnest as sn
from specnest import Spec
from support import FLOATS, INTEGERS, assert_same, corpus, map_nest, to_backend

NEST = {
    "image": Spec((4, 4, 3), "uint8"),
    "action": Spec((2,), "int64", [-1, 0], [1, 2]),
    "done": Spec((), "bool"),
    "phase": Spec((), "complex64"),
    "x": Spec((3,), "float32"),
}


@pytest.mark.parametrize("outer", [(), (4,), (2, 0)])
def test_layout_and_round_trip(mode, outer):
    value = sn.sample_spec_nest(NEST, 0, outer)

    def there_and_back(value):
        vector = sn.flatten(value, NEST)
        return vector, sn.unflatten(vector, NEST)

    vector, back = mode.run(there_and_back, value)
    assert (vector.shape, vector.dtype) == ((*outer, 56), np.float32)
    assert_same(back, value)
    places = sn.flat_slices(NEST)
    assert [places[key].start for key in sorted(NEST)] == [0, 2, 3, 51, 53]
    assert_same(vector[..., places["x"]], value["x"])


def test_one_hot(mode):
    nest = {
        "a": NEST["action"],
        "u": Spec((), "uint32", 2**32 - 3, 2**32 - 2),
        "x": Spec((), "float32"),
    }
    value = {"a": np.int64([[1, 0]]), "u": np.uint32([2**32 - 2]), "x": np.float32([9])}
    vector = mode.run(lambda value: sn.flatten(value, nest, one_hot=True), value)
    assert vector.tolist() == [[0, 0, 1, 1, 0, 0, 0, 1, 9]]
    scores = np.float32([[0, 0.1, 0.2, -np.inf, -np.inf, -np.inf, 0.1, 0.9, 9]])
    assert_same(mode.run(lambda x: sn.unflatten(x, nest, one_hot=True), scores), value)


@pytest.mark.parametrize("one_hot", [False, True, {"a": True, "b": False}, {"b": True}])
def test_the_functions_are_a_layout_with_its_defaults(one_hot):
    nest = {"b": Spec((), "int8", 0, 3), "a": Spec(("T", 2), "int64", 0, [2, 4])}
    layout = sn.FlatLayout(nest, one_hot=one_hot, sizes={"T": 3})
    value = sn.sample_spec_nest(nest, 0, 5, sizes={"T": 3})
    vector = sn.flatten(value, nest, one_hot=one_hot)
    assert_same(vector, layout.flatten(value))
    assert_same(sn.unflatten(vector, nest, one_hot=one_hot, sizes={"T": 3}), value)
    assert sn.flat_slices(nest, one_hot=one_hot, sizes={"T": 3}) == layout.slices


def test_unflatten_takes_the_nearest_value(mode):
    nest = [Spec((3,), "int8"), Spec((2,), "bool"), Spec((), "int32"), Spec((), "uint64")]
    vector = np.float32([1.6, -0.4, 300, 0.4, 0.6, -1e20, -1])
    expected = [np.int8([2, 0, 127]), np.array([False, True]), np.int32(-(2**31)), np.uint64(0)]
    assert_same(mode.run(lambda x: sn.unflatten(x, nest), vector), expected)


@given(corpus.nests(corpus.specs(["bool", "int8", "uint16", "int32", *FLOATS])), corpus.OUTER_DIMS)
def test_round_trips_in_float64(nest, outer):
    nest = [nest, Spec((), "bool")]
    value = sn.sample_spec_nest(nest, 0, outer)
    assert_same(sn.unflatten(sn.flatten(value, nest, dtype="float64"), nest), value)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_one_hot_round_trips(backend, dtype):
    least = int(np.iinfo(dtype).min)
    spec = Spec((2,), dtype, least, least + 200)
    value = sn.sample_spec_nest(spec, 0, 50, backend=backend)
    assert_same(sn.unflatten(sn.flatten(value, spec, one_hot=True), spec, one_hot=True), value)


def test_no_integer_is_lost(mode):
    nest = {"id": Spec((), "int64"), "x": Spec((), "float32")}
    for number, dtype in [(2**53 + 1, "float64"), (-(2**24) - 1, "float32")]:
        value = {"id": np.int64(number), "x": np.float32(1)}
        with pytest.raises(Exception, match=rf"id: .*{dtype} holds integers exactly only"):
            mode.run(lambda value, dtype=dtype: sn.flatten(value, nest, dtype=dtype), value)


def test_values_decide_where_they_are_at_hand(backend):
    assert sn.flatten(to_backend(2**24, backend), Spec((), "int64"))[0] == 2**24
    with pytest.raises(ValueError, match=r"16777217 at \[1\] would be rounded"):
        sn.flatten(to_backend(np.int64([0, 2**24 + 1]), backend), Spec((), "int64", 0, 1))
    for outside in (3, 257):
        with pytest.raises(ValueError, match=f"{outside} is not one of the spec's values"):
            sn.flatten(to_backend(outside, backend), Spec((), "uint8", 0, 2), one_hot=True)


def test_no_leaves_and_named_dims():
    assert_same(sn.flatten({}, {}), np.float32([]))
    assert sn.unflatten(np.float32([]), {}) == {}
    spec, value = Spec(("T", 2), "float32"), np.ones((5, 3, 2), "float32")
    assert_same(sn.unflatten(sn.flatten(value, spec), spec, sizes={"T": 3}), value)


def test_results_do_not_alias_the_input():
    nest = [Spec((2,), "float32"), Spec((), "complex64")]
    vector = np.zeros(4, "float32")
    map_nest(lambda leaf: leaf.fill(1), sn.unflatten(vector, nest))
    sn.flatten(vector[:2], nest[0]).fill(1)
    assert not vector.any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sn.flatten({"s": "a"}, {"s": Spec((), "string")}), TypeError, "^s: a string"),
        (lambda: sn.flatten(1, Spec((), "int8"), dtype=int), TypeError, "float dtype"),
        (lambda: sn.flatten(1, Spec((), "int32"), one_hot=True), ValueError, "too many values"),
        (lambda: sn.flatten([np.ones(2)], [Spec((3,), "float64")]), ValueError, "expected shape"),
        (lambda: sn.unflatten(np.ones(3), Spec((2,), "int8")), ValueError, "must have 2 numbers"),
        (lambda: sn.unflatten(np.array([np.nan]), [Spec((), "int8")]), ValueError, r"\[0\]: NaN"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("array", "spec", "dtype"),
    [
        (np.float64([0, 1e300]), Spec((), "float64"), "float32"),
        (np.float64([0, -1e300]), Spec((), "float32", 0, 1), "float32"),
        (np.float32([0, 65520]), Spec((), "float32"), "float16"),
        (np.complex128([0, 1e300j]), Spec((), "complex128"), "float32"),
        (np.complex128([0, 1e300]), Spec((), "complex64"), "float64"),
    ],
)
def test_no_float_overflows(backend, array, spec, dtype):
    with pytest.raises(ValueError, match=r"^x: .* at \[1.*\] is outside the range of"):
        sn.flatten({"x": to_backend(array, backend)}, {"x": spec}, dtype=dtype)


def test_floats_are_rounded_and_infinities_kept(mode):
    value, spec = np.float64([65519, -np.inf, 0.1]), Spec((3,), "float64")
    got = mode.run(lambda x: sn.flatten(x, spec, dtype="float16"), value)
    assert_same(got, np.float16([65504, -np.inf, 0.1]))
