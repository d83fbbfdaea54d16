"""clip, normalize and denormalize."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given

import specnest as sn
from specnest import Spec
from support import FLOATS, NUMBERS, assert_same, corpus, need, to_backend


def test_clip_every_dtype(mode):
    nest = {dtype: Spec((2,), dtype, 1, [2, 5]) for dtype in NUMBERS[1:-2]}
    value = {key: np.array([[0, 4], [9, 9]], spec.dtype) for key, spec in nest.items()}
    expected = {key: np.array([[1, 4], [2, 5]], spec.dtype) for key, spec in nest.items()}
    nest["bool"], nest["complex"] = Spec((2,), "bool", [True, False]), Spec((), "complex64")
    value["bool"], expected["bool"] = np.zeros((2, 2), bool), np.array([[True, False]] * 2)
    value["complex"] = expected["complex"] = np.complex64([9j, 1])
    assert_same(mode.run(lambda value: sn.clip(value, nest), value), expected)


def test_clip_converts_without_wrapping(mode):
    nest = [Spec((), "uint8", 1), Spec((), "int32", 300, 400), Spec((), "float32", 0, 1)]
    value = [np.int64([-1, 256]), np.uint8([0, 255]), np.float64([1e30, 0.5])]
    expected = [np.uint8([1, 255]), np.int32([300, 300]), np.float32([1, 0.5])]
    assert_same(mode.run(lambda value: sn.clip(value, nest), value), expected)


def test_clip_keeps_nan(backend):
    clipped = sn.clip(to_backend(np.float32("nan"), backend), Spec((), "float32", 0, 1))
    assert np.isnan(float(clipped))


@given(corpus.nests(corpus.specs()))
def test_clip_makes_zeros_valid_and_leaves_samples_be(nest):
    sn.validate(sn.clip(sn.zero_spec_nest(nest, 2), nest), nest)
    sample = sn.sample_spec_nest(nest, 0, 2)
    assert_same(sn.clip(sample, nest), sample)


@pytest.mark.parametrize("function", [sn.clip, sn.normalize, sn.denormalize])
def test_other_leaves_are_copied(function):
    nest = [Spec((), "int8", 0, 9), Spec((), "float32", 0), Spec((), "string")]
    value = [np.int8([3]), np.float32([7]), np.array(["a"])]
    result = function(value, nest)
    assert_same(result, value)
    assert not any(map(np.shares_memory, result, value))


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("float32", 0.1, 0.7),
        ("float32", -3e38, 3e38),
        ("float32", 1000, 1000.001),
        ("float32", 0, 1e-32),
        ("float64", -1e308, 1.5e308),
        ("float16", -60000, 60000),
        ("bfloat16", 2, 6),
    ],
)
def test_the_ends_map_to_the_ends(mode, dtype, low, high):
    spec = Spec((), dtype, low, high)
    ends, unit = np.stack([spec.minimum, spec.maximum]), np.array([-1, 1], spec.dtype)
    normal, back = mode.run(
        lambda x, y: (sn.normalize(x, spec), sn.denormalize(y, spec)), ends, unit
    )
    np.testing.assert_allclose(normal.astype(float), [-1, 1], atol=3e-7)
    assert abs(normal).max() <= 1
    assert_same(back, ends)


def test_open_and_constant_elements_and_outliers(mode):
    largest = np.finfo("float32").max
    spec = Spec((4,), "float32", [0, -largest, 3, 0], [4, largest, 3, np.inf])
    value, normal = np.float32([8, 5, 3, 7]), np.float32([3, 5, 0, 7])
    assert_same(mode.run(lambda x: sn.normalize(x, spec), value), normal)
    assert_same(mode.run(lambda x: sn.denormalize(x, spec), normal), value)


@given(corpus.specs(FLOATS, dims=(1, 3)))
def test_round_trip(spec):
    value = sn.sample_spec_nest(spec, 0, 20)
    back = sn.denormalize(sn.normalize(value, spec), spec)
    sn.validate(back, spec)
    ends = [abs(end.astype(float)) for end in (spec.minimum, spec.maximum) if end is not None]
    precision = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 1e-6}.get(spec.dtype.name, 1e-14)
    tolerance = precision * max([1e-30, *(end.max() for end in ends)])
    np.testing.assert_allclose(back.astype(float), value.astype(float), rtol=0, atol=tolerance)


@pytest.mark.parametrize("source", FLOATS)
@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64"])
def test_clip_takes_large_floats_to_the_nearer_end(backend, source, dtype):
    value = to_backend(np.array([np.inf, 1, -np.inf], Spec((), source).dtype), backend)
    limits = np.iinfo(dtype)
    assert_same(sn.clip(value, Spec((), dtype)), np.array([limits.max, 1, limits.min], dtype))


def test_clip_keeps_finite_values_finite(mode):
    nest = [Spec((), "float16", 0)] * 2
    got = mode.run(lambda x: sn.clip(x, nest), [np.int32([70000, 1]), np.float32([7e4, np.inf])])
    assert_same(got, [np.float16([65504, 1]), np.float16([65504, np.inf])])


def test_clip_reads_python_numbers_and_any_byte_order():
    assert_same(sn.clip(300, Spec((), "uint8", 0, 9)), np.uint8(9))
    assert_same(sn.clip(np.array([1, 2], ">i4"), Spec((), "int32")), np.int32([1, 2]))
    assert sn.unflatten(np.array([1, 2], ">f4"), Spec((), "complex64")) == 1 + 2j


def test_denormalize_far_outside():
    got = sn.denormalize(np.float32([np.inf, 1e8]), Spec((2,), "float32", [0, 5], [1, 5]))
    assert got.tolist() == [np.inf, 5]


def test_denormalize_reaches_an_end_that_the_other_dwarfs(mode):
    nest = [Spec((), "float32", -1e8, 0.3), Spec((), "float32", -0.3, 1e8)]
    got = mode.run(lambda x: sn.denormalize([x, x], nest), np.float32([-1, 1]))
    assert_same(got, [np.float32([-1e8, 0.3]), np.float32([-0.3, 1e8])])


def _finite_range(dtype):
    if dtype in FLOATS:
        largest = float(ml_dtypes.finfo(Spec((), dtype).dtype).max)
        return -largest, largest
    return (0, 1) if dtype == "bool" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


@pytest.mark.parametrize("source", NUMBERS[:-2])
def test_clip_takes_the_extremes_of_every_dtype_to_those_of_every_other(backend, source):
    extremes = _finite_range(source)
    value = to_backend(np.array(extremes, Spec((), source).dtype), backend)
    nest = {dtype: Spec((), dtype) for dtype in NUMBERS}
    expected = {}
    for dtype, spec in nest.items():
        low, high = _finite_range(
            {"complex64": "float32", "complex128": "float64"}.get(dtype, dtype)
        )
        ends = [max(low, extremes[0]), min(high, extremes[1])]
        expected[dtype] = np.array([float(x) if dtype in FLOATS else x for x in ends], spec.dtype)
    assert_same(sn.clip(dict.fromkeys(nest, value), nest), expected)


def test_clip_between_floats_of_which_neither_holds_the_other(mode):
    nest = [Spec((), "float16"), Spec((), "complex64")]
    value = [np.array([1e9, -1e9, 65280], ml_dtypes.bfloat16), np.complex128([1e300j, 1, np.inf])]
    largest = float(np.finfo("float32").max)
    expected = [np.float16([65504, -65504, 65280]), np.complex64([largest * 1j, 1, np.inf])]
    assert_same(mode.run(lambda x: sn.clip(x, nest), value), expected)


def test_the_values_inside_a_sequence():
    spec = sn.SequenceSpec({"x": Spec((), "float32", 0, 4)})
    value = ({"x": np.float32(1)}, {"x": np.float32(9)})
    for function, expected in [
        (sn.clip, [1, 4]),
        (sn.normalize, [-0.5, 3.5]),
        (sn.denormalize, [4, 20]),
    ]:
        assert [item["x"] for item in function(value, spec)] == expected


def test_the_limit_of_float32_is_no_bound_in_float64(mode):
    largest = np.finfo("float32").max
    spec, value = Spec((2,), "float64", [-largest, 0], [largest, 4]), np.float64([100, 1])
    assert_same(mode.run(lambda x: sn.normalize(x, spec), value), np.float64([100, -0.5]))


@pytest.mark.parametrize(
    ("function", "value"),
    [
        *[(f, np.array("a")) for f in (sn.clip, sn.normalize, sn.denormalize)],
        *[(f, np.complex64(1)) for f in (sn.clip, sn.normalize, sn.denormalize)],
        *[(f, np.float32(0.5)) for f in (sn.normalize, sn.denormalize)],
    ],
)
def test_a_dtype_that_means_something_else(function, value):
    with pytest.raises(sn.SpecError, match=r"^x: expected .*int8") as caught:
        function({"x": value}, {"x": Spec((), "int8", 0, 9)})
    assert isinstance(caught.value, TypeError) and caught.value.violations[0].kind == "dtype"


_GRADED = [
    Spec((3,), "float64", [-1, 0, 0], [2, np.inf, 0.5]),
    Spec((), "float64"),
    Spec((), "int32", 0, 2),
    Spec((2,), "float64", -1e200, 1e200),  # for which there is no compiled step
    Spec((), "float64", -3, 1),
]
_LAYOUT = sn.FlatLayout(_GRADED, one_hot=True, normalize=True, dtype="float64")


@pytest.mark.parametrize("name", ["clip", "normalize", "denormalize", "flatten", "unflatten"])
def test_gradients_of_first_and_second_order(name):
    torch = need("torch")
    torch.manual_seed(0)

    def call(a, b, d, e):
        value = [a, b, torch.tensor([0, 2], dtype=torch.int32), d, e]
        if name == "flatten":
            return _LAYOUT.flatten(value) ** 2
        if name == "unflatten":
            result = _LAYOUT.unflatten(torch.cat([a, b[:, None], a * 0, d, e[:, None]], 1))
        else:
            result = getattr(sn, name)(value, _GRADED)
        return result[0] ** 2, result[1], result[3] / 1e200, result[4]

    shapes = [(2, 3), (2,), (2, 2), (2,)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(call, inputs) and torch.autograd.gradgradcheck(call, inputs)
    # Under a transform, tensors from outside it are plain, and need their gradient all the same.
    inside = torch.func.vmap(lambda x: x * call(*inputs)[0].sum())(torch.ones(1))
    gradients = [torch.autograd.grad(y.sum(), inputs[0])[0] for y in (inside, call(*inputs)[0])]
    torch.testing.assert_close(*gradients)


def test_a_tracked_result_has_the_bits_of_a_plain_one_and_can_be_changed():
    torch, spec = need("torch"), Spec((), "float32", 0.1, 0.7)
    for function in (sn.clip, sn.normalize, sn.denormalize):
        x = torch.linspace(-1, 1, 99, dtype=torch.float64).reshape(9, 11).T.requires_grad_()
        with torch.inference_mode():
            plain = function(x, spec)
        tracked = function(x, spec)
        assert_same(tracked, plain)
        tracked.mul_(2).sum().backward()
        assert x.grad.dtype == x.dtype and x.grad[5, 5] > 0


def test_each_leaf_has_a_backward_pass_of_its_own():
    torch = need("torch")
    a, b = (torch.tensor([0.25, 3], requires_grad=True) for _ in range(2))
    for leaf in sn.clip([a.square(), b.square()], [Spec((), "float32", 0, 1)] * 2):
        leaf.sum().backward()
    assert a.grad.tolist() == b.grad.tolist() == [0.5, 0]
