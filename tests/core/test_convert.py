import collections
import dataclasses
import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given

import specnest as sn
from specnest import Spec
from support import (
    BACKENDS,
    FLOATS,
    NUMBERS,
    assert_same,
    corpus,
    map_nest,
    need,
    to_backend,
    using,
)

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Step:
    pair: object
    reward: object


@pytest.mark.parametrize("target", BACKENDS)
def test_between_any_two_frameworks(backend, target):
    nest = corpus.EVERY_DTYPE | {"text": Spec((), "string")}
    with using(target):
        for outer in [(), (2,), (0,)]:
            value = sn.sample_spec_nest(nest, 0, outer)
            got = sn.convert(to_backend(value, backend), nest, backend=target)
            assert_same(got, value)
            assert type(got["int8"]) is type(to_backend(value["int8"], target))
            if target != "tensorflow":
                assert got["text"].tolist() == value["text"].tolist()


def test_casts_that_need_no_look(mode):
    nest = {"a": Spec(("T",), "int64"), "b": Spec((), "float32"), "c": (Spec((2,), "float16"),)}
    value = {"a": np.uint8([1, 255]), "b": np.int32(7), "more": np.int8(1)}
    expected = {"a": np.int64([1, 255]), "b": np.float32(7), "c": (np.float16([1, 0.1]),)}

    def convert(value):
        return sn.convert(value | {"c": [[1, 0.1]]}, nest, allow_extra_keys=True)

    assert_same(mode.run(convert, value), expected)


@pytest.mark.parametrize("pair", [("int64", "int32"), ("float64", "float32")])
def test_a_cast_that_needs_a_look(mode, pair):
    def run():
        nest = {"x": Spec((), pair[1])}
        return mode.run(lambda x: sn.convert(x, nest), {"x": np.ones(2, pair[0])})

    if mode.traces:
        with pytest.raises(Exception, match=f"x: .*{pair[0]} values may not fit {pair[1]}"):
            run()
    else:
        assert_same(run(), {"x": np.ones(2, pair[1])})


def _edges(dtype):
    """The dtype's values on both sides of where each dtype ends."""
    powers = [sign * 2**bits for sign in (1, -1) for bits in (1, 7, 8, 15, 16, 31, 32, 63, 64)]
    numbers = [*powers, *[power - 1 for power in powers], 0, 0.5, 65519, 65520, 3.4e38, 1e300]
    numbers = [number for number in [*numbers, math.inf, math.nan] if _fits(number, dtype)]
    if dtype not in FLOATS:
        return numbers
    rounded = np.array(numbers, float).astype(Spec((), dtype).dtype).astype(float)
    return list(dict.fromkeys(rounded.tolist()))  # np.unique may change a NaN's bits in NumPy 1


def _fits(number, dtype):
    if dtype in FLOATS:
        with np.errstate(all="ignore"):
            rounded = float(np.array(float(number)).astype(Spec((), dtype).dtype))
        return math.isfinite(rounded) or not math.isfinite(number)
    low, high = (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    return low <= number <= high and number == int(number)


def test_every_pair_of_dtypes():
    for source, target in itertools.product(NUMBERS[:-2], repeat=2):
        nest = {"x": Spec((), target)}
        for number in _edges(source):
            array = np.array([number], Spec((), source).dtype)
            for given_as in (array, [number], number):
                if _fits(number, target):
                    got = sn.convert({"x": given_as}, nest)["x"]
                    assert_same(got.reshape(1), array.astype(nest["x"].dtype))
                else:
                    with pytest.raises(ValueError, match=f"^x: .*{target}"):
                        sn.convert({"x": given_as}, nest)


@pytest.mark.parametrize(
    ("array", "dtype", "message"),
    [
        (np.int64([[1, 300]]), "uint8", r"300 at \[0, 1\] is outside the range of uint8"),
        (np.int8([-1]), "uint64", r"-1 at \[0\] is outside"),
        (np.float32([2.0**31]), "int32", "outside"),
        (np.float32([1, 1.5]), "int32", r"1.5 at \[1\] is not a whole number"),
        (np.float64([1e300]), "float32", "outside the range of float32"),
        (np.complex128([1, 1e300j]), "complex64", r"at \[1\] is outside"),
    ],
)
def test_casts_that_would_lose_a_value(backend, array, dtype, message):
    with pytest.raises(ValueError, match=f"^x: .*{message}"):
        sn.convert({"x": to_backend(array, backend)}, {"x": Spec((), dtype)})


def test_no_integer_in_a_list_is_rounded():
    assert sn.convert([2**63 - 1, 1.0], Spec((), "int64")).tolist() == [2**63 - 1, 1]
    assert sn.convert([2**64 - 1, 0, True], Spec((), "uint64")).tolist() == [2**64 - 1, 0, 1]
    assert sn.convert([10**30, 1j], Spec((), "complex128")).tolist() == [1e30, 1j]
    with pytest.raises(ValueError, match=r"at \[0\] is outside the range of float64"):
        sn.convert([10**400], Spec((), "float64"))


@given(corpus.nests(corpus.specs(dims=(1, 2, 3))), corpus.OUTER_DIMS)
def test_through_json(nest, outer):
    outer = tuple(dim or 1 for dim in outer[:-1]) + outer[-1:]
    nest = [nest, Spec((), "string")]
    value = sn.sample_spec_nest(nest, 0, outer)
    plain = map_nest(lambda x: (x.astype(float) if x.dtype.kind == "V" else x).tolist(), value)
    assert_same(sn.convert(json.loads(json.dumps(plain)), nest), value)


def test_empty_lists_take_their_other_dims_from_the_spec():
    points, tag = Spec(("N", 3), "float32"), Spec((), "int8")
    assert sn.convert([], points).shape == (0, 3)
    assert sn.convert([[], []], points).shape == (2, 0, 3)
    assert sn.convert([[], []], [points, tag])[0].shape == (0, 0, 3)
    assert sn.convert([[], 1], [points, tag])[0].shape == (0, 3)
    with pytest.raises(ValueError, match=r"needs shape \(3,\)"):
        sn.convert([[], 1], [Spec((3,), "float32"), tag])


def test_the_result_has_the_containers_of_the_spec():
    x = Spec((), "int8")
    nest, expected = Step(Pair(x, (x, None)), {"r": x}), Step(Pair(1, (2, None)), {"r": 3})
    for pair in ([1, [2, None]], {"right": [2, None], "left": 1}, Pair(1, (2, None))):
        got = sn.convert({"reward": {"r": 3}, "pair": pair}, nest)
        assert got == expected and type(got.pair) is Pair
    assert sn.convert(Step(1, 2), {"reward": x, "pair": x}) == {"reward": 2, "pair": 1}
    held = need("tensordict").TensorDict({"r": np.int64([1, 2]), "info": np.zeros(2)}, [2])
    got = sn.convert(held, {"r": x}, allow_extra_keys=True)
    assert type(got) is dict
    assert_same(got, {"r": np.int8([1, 2])})


def test_copies_only_when_it_must():
    nest = [Spec((2,), "float32"), Spec((2,), "int8")]
    strided, wide = np.zeros((3, 4), "float32")[:, ::2], np.zeros((3, 2), "int64")
    got = sn.convert([strided, wide], nest)
    assert got[0] is strided and not np.shares_memory(got[1], wide)
    need("torch")
    tensors = sn.convert([strided, wide], nest, backend="torch")
    assert np.shares_memory(tensors[0].numpy(), strided)
    assert sn.convert([tensors[0], tensors[1].long()], nest)[0] is tensors[0]
    assert sn.convert(tensors, nest, device="cpu")[0] is tensors[0]
    assert np.shares_memory(sn.convert(tensors, nest, backend="numpy")[0], strided)
    # PyTorch can hold neither of these as it is.
    for array in (strided[::-1], np.broadcast_to(strided, strided.shape)):
        sn.convert(array, nest[0], backend="torch").fill_(1)
    assert not strided.any()


def test_jax_does_not_see_later_writes_and_narrows_with_a_check():
    need("jax")
    array = np.zeros(64, "int64")
    got = sn.convert(array, Spec((), "int64"), backend="jax")
    array[0] = 2**40
    assert_same(got, np.zeros(64, "int32"))
    with pytest.raises(ValueError, match=r"at \[0\] is outside the range of int32"):
        sn.convert(array, Spec((), "int64"), backend="jax")


def test_devices():
    torch, jax, spec = need("torch"), need("jax"), Spec((), "float32")
    for value in (1.0, np.ones(2), torch.ones(2), jax.numpy.ones(2)):
        assert sn.convert(value, spec, device=torch.device("meta")).is_meta
        assert sn.convert(value, spec, device=jax.devices()[1]).devices() == {jax.devices()[1]}
    assert sn.convert(jax.numpy.ones(2), spec, device="cpu:2").devices() == {jax.devices()[2]}
    assert sn.convert([torch.ones((), device="meta"), 1], [spec, spec])[1].is_meta
    with torch.device("meta"):
        assert sn.convert(np.float32([1]), spec, backend="torch").is_meta


def test_gradients():
    torch, jax, spec = need("torch"), need("jax"), Spec((), "float32")
    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    sn.convert(x, spec).sum().backward()
    assert x.grad.tolist() == [1, 1]
    assert jax.grad(lambda x: sn.convert(x, spec) * 2)(jax.numpy.float16(1)) == 2
    with pytest.raises(TypeError, match="jax is tracing cannot leave it for numpy"):
        jax.jit(lambda x: sn.convert(x, spec, backend="numpy"))(1.0)


def test_a_numpy_result_is_made_outside_a_compiled_graph():
    torch, spec = need("torch"), Spec((2,), "float32")
    convert = torch.compile(lambda x: sn.convert(x + 1, spec, backend="numpy"), backend="eager")
    assert_same(convert(torch.zeros(2)), np.float32([1, 1]))


def test_other_things_that_hold_numbers():
    spec = Spec((2,), "int16")
    for value in (np.array([1, 2], ">i2"), np.array([1, 2.0], object), (np.int8(1), np.array(2))):
        assert_same(sn.convert(value, spec), np.int16([1, 2]))


def test_the_values_inside_sequences_and_unions():
    x = Spec((2,), "int8", 0, 5)
    nest = {
        "seen": sn.SequenceSpec({"x": x}),
        "either": sn.OneOfSpec(x, [x]),
        "n": Spec((), "int8"),
    }
    value = {"seen": [[{"x": [1, 2]}], []], "either": [[0, [3, 4]], [1, [[5, 0]]]], "n": [1, 2]}
    got = sn.convert(value, nest)
    sn.validate(got, nest)
    assert_same(got["seen"], (({"x": np.int8([1, 2])},), ()))
    with pytest.raises(ValueError, match=r"^seen.*300 at \[1\] is outside"):
        sn.convert(value | {"seen": [[{"x": [1, 300]}], []]}, nest)


def _cycle():
    items = []
    items += [items, items]
    return items


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        ({"x": [1, 2], "y": 1}, sn.SpecError, "^y: not in the spec"),
        ({"X": [1, 2]}, sn.SpecError, "^x: missing.*did you mean"),
        ([[1, 2]], TypeError, "expected a mapping"),
        ({"x": [1, 2, 3]}, sn.SpecError, r"^x: expected shape \(2,\)"),
        ({"x": 1}, sn.SpecError, r"^x: expected shape \(2,\)"),
        ({"x": [[1, 2], [3]]}, ValueError, "^x: its lists differ in length"),
        ({"x": [1, None]}, TypeError, r"^x: expected float32 values, got None at \[1\]"),
        ({"x": [1, "2"]}, TypeError, r"^x: expected float32 values, got '2' at \[1\]"),
        ({"x": np.array(["1", "2"])}, TypeError, "^x: expected float32 values, got string"),
        ({"x": np.complex64([1, 2])}, TypeError, "^x: expected float32 values, got complex64"),
        ({"x": {"a": 1}}, TypeError, "^x: expected float32 values, got {'a': 1}"),
        ({"x": _cycle()}, ValueError, "^x: its lists are more than 32 deep"),
    ],
)
def test_refusals(value, error, message):
    with pytest.raises(error, match=message):
        sn.convert(value, {"x": Spec((2,), "float32")})


@pytest.mark.parametrize("value", [["a", 1], np.int8([1]), np.array(["a", 1], object)])
def test_a_number_is_no_string(value):
    with pytest.raises(TypeError, match="expected string values"):
        sn.convert(value, Spec((), "string"))


def test_a_dim_that_an_empty_list_hides_has_a_size_that_is_allowed():
    steps = sn.Dim("T", minimum=2)
    spec = {"a": Spec((steps + 1,), "int8"), "m": Spec((), "int8")}
    assert sn.convert({"a": [], "m": []}, spec)["a"].shape == (0, 3)
    spec["m"] = Spec((steps,), "int8")
    assert sn.convert({"a": [], "m": np.zeros((0, 5))}, spec)["a"].shape == (0, 6)


@pytest.mark.parametrize("text", ["go", b"go", "go\0"])
def test_a_lone_string_is_held_as_an_object_as_a_list_of_them_is(text):
    converted = sn.convert(text, sn.Spec((), "string"))
    assert (converted.dtype, converted.item()) == (object, text)
