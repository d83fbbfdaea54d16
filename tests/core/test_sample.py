"""What sampling and zeros give, on every backend."""

import itertools

import numpy as np
import pytest
from hypothesis import given

import specnest as sn
from specnest import SparseSpec, Spec
from support import (
    NUMBERS,
    assert_same,
    corpus,
    data_files,
    leaves,
    map_nest,
    need,
    real_spec,
    to_backend,
    to_numpy,
)


@pytest.fixture
def draw(backend):
    def sample(spec, rows=3000, **options):
        return to_numpy(sn.sample_spec_nest(spec, 0, rows, backend=backend, **options))

    return sample


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_dtype(draw, dtype):
    spec = Spec((3,), dtype)
    values = draw(spec, 50)
    assert (values.dtype, values.shape) == (spec.dtype, (50, 3))
    assert np.isfinite(values).all()
    assert len(np.unique(values)) >= (2 if dtype == "bool" else 50)


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("int32", 2**31 - 2, 2**31 - 1),
        ("int8", 126, 127),
        ("int64", 2**60 + 1, 2**60 + 5),
        ("int32", -4, -2),
        ("uint64", 2**64 - 3, 2**64 - 1),
        ("bool", 0, 1),
    ],
)
def test_each_integer_is_about_as_common(draw, dtype, low, high):
    values, counts = np.unique(draw(Spec((), dtype, low, high)), return_counts=True)
    assert values.tolist() == list(range(low, high + 1))
    np.testing.assert_allclose(counts, 3000 / len(values), rtol=0.15)


def test_uint8_reaches_both_ends(draw):
    values = draw(Spec((3,), "uint8", 0, 255))
    assert (values.min(), values.max()) == (0, 255)


@pytest.mark.parametrize(
    ("spec", "low", "high"),
    [
        (Spec((3,), "int64", 0, 2**63 - 1), 0, 2**63 - 1),
        (Spec((3,), "int64"), -(2**63), 2**63 - 1),
        (Spec((3,), "uint64"), 0, 2**64 - 1),
        (Spec((), "float32", 1e38, 3e38), 1e38, 3e38),
        (Spec((), "float32", -3e38, 3e38), -3e38, 3e38),
        (Spec((), "float64", -1e308, 1e308), -1e308, 1e308),
        (Spec((), "float32", 0, 1e-32), 0, 1e-32),
        (Spec((), "float32", 0, np.inf), 0, 1),
        (Spec((), "float32", -np.inf, np.inf), -1, 1),
        (Spec((), "float32", -np.finfo("f4").max, np.finfo("f4").max), -1, 1),
        (Spec((), "float16"), -1, 1),
        (Spec((), "float32", minimum=-5), -5, 10),
        (Spec((), "float32", maximum=-3), -6, -3),
        (Spec((), "float16", minimum=40000), 40000, 65504),
    ],
)
def test_values_spread_over_their_range(draw, spec, low, high):
    share = (draw(spec).astype(float) / 2 - low / 2) / (high / 2 - low / 2)
    assert -1e-6 < share.min() < 0.01
    assert 0.99 < share.max() < 1 + 1e-6
    assert abs(share.mean() - 0.5) < 0.03


@pytest.mark.parametrize("name", ["by column", "by row", "long rows", "open element"])
def test_each_element_has_its_own_range(draw, name):
    spec = corpus.EDGES[name]
    values = draw(spec).astype(float)
    width = np.broadcast_to(spec.maximum.astype(float) - spec.minimum, spec.shape)
    assert (values.min(0) >= spec.minimum).all()
    assert (values.max(0) <= spec.maximum).all()
    assert (np.ptp(values, axis=0) > 0.99 * width).all()


def test_neighbouring_floats_are_both_drawn(draw):
    below = np.nextafter(np.float32(1), np.float32(0))
    assert np.unique(draw(Spec((), "float32", below, 1))).tolist() == [below, 1]


@given(corpus.specs(), corpus.SEEDS)
def test_always_finite_and_in_bounds(spec, seed):
    values = sn.sample_spec_nest(spec, seed, (40,))
    assert np.isfinite(values).all()
    assert spec.minimum is None or (values >= spec.minimum).all()
    assert spec.maximum is None or (values <= spec.maximum).all()


def test_minimum_and_maximum_narrow(draw, backend):
    nest = {
        "each": Spec((2,), "float32", [-1, -2], [1, 2]),
        "open": Spec((), "float32"),
        "inside": Spec((), "float32", 0.5, 0.75),
        "int": Spec((), "uint8"),
        "complex": Spec((), "complex64"),
        "bool": Spec((), "bool"),
        "sparse": SparseSpec((4,), "int32"),
    }
    got = draw(nest, minimum=to_backend(0.25, backend), maximum=1000)
    np.testing.assert_allclose(got["each"].min(0), 0.25, atol=0.01)
    np.testing.assert_allclose(got["each"].max(0), [1, 2], atol=0.01)
    assert 990 < got["open"].max() <= 1000
    assert 0.5 <= got["inside"].min() < got["inside"].max() <= 0.75
    assert (got["int"].min(), got["int"].max()) == (1, 255)
    assert min(got["complex"].real.min(), got["complex"].imag.min()) >= 0.25
    assert not got["bool"].all()
    assert 0 <= got["sparse"].min() < got["sparse"].max() <= 1000


@pytest.mark.parametrize("limit", ["minimum", "maximum"])
def test_a_limit_needs_a_leaf_to_narrow(limit):
    nest = [Spec((), "bool"), Spec((), "string"), sn.OneHotSpec(3, "int8")]
    nest.append(sn.SequenceSpec(nest[0]))
    with pytest.raises(ValueError, match=f"^{limit}= narrows .* there is none"):
        sn.sample_spec_nest(nest, 0, **{limit: 0})
    nest.append(sn.SequenceSpec(Spec((), "int8", -3, 3), min_length=1))
    assert set(map(int, sn.sample_spec_nest(nest, 0, minimum=2, maximum=2)[-1])) == {2}


def test_limits_round_inward_and_may_be_arrays():
    tight = sn.sample_spec_nest(Spec((), "float16"), 0, 999, 0.1, 0.1002).astype(float)
    assert 0.1 <= tight.min() <= tight.max() <= 0.1002
    exact = sn.sample_spec_nest(Spec((2,), "int64"), 0, (), [2**60 + 1, 3], [2**60 + 1, 3.5])
    assert exact.tolist() == [2**60 + 1, 3]
    between = sn.sample_spec_nest(Spec((), "float64"), 0, 20, 2**53 + 1, 2**53 + 3)
    assert set(between.tolist()) == {2**53 + 2}
    assert_same(*(sn.sample_spec_nest(Spec((9,), "float32"), 0, (), m) for m in (None, -1e300)))


@pytest.mark.parametrize(
    ("spec", "limits"),
    [
        (Spec((), "float32", 0, 1), {"minimum": 5}),
        (Spec((), "uint8"), {"minimum": 256}),
        (Spec((), "uint8"), {"maximum": -1}),
        (Spec((), "int8"), {"minimum": 0.2, "maximum": 0.8}),
        (Spec((), "float16"), {"minimum": 1e9}),
        (Spec((), "float32"), {"minimum": np.inf}),
        (Spec((), "float32"), {"minimum": np.nan}),
        (Spec((2,), "int8"), {"minimum": [1, 2, 3]}),
    ],
)
def test_an_empty_range_names_the_leaf(draw, spec, limits):
    with pytest.raises(ValueError, match=r"^arm\.grip: m"):
        draw({"arm": {"grip": spec}}, **limits)


@pytest.mark.parametrize("function", [sn.sample_spec_nest, sn.zero_spec_nest])
class TestShapes:
    @pytest.fixture
    def make(self, function, backend):
        seed = {"seed": 0} if function is sn.sample_spec_nest else {}
        return lambda spec, **options: function(spec, backend=backend, **seed, **options)

    def test_empty(self, make):
        for nest in ((), {}, None):
            assert make(nest, outer_dims=(2,)) == nest
        assert tuple(make(Spec((3,), "float32"), outer_dims=(0,)).shape) == (0, 3)
        assert tuple(make(Spec((0, 3), "int8"), outer_dims=(2,)).shape) == (2, 0, 3)

    def test_spellings_of_outer_dims(self, make, backend):
        two, three, both = to_backend([2, 3, np.array([2, 3])], backend)
        for dims in ((2, 3), [2, 3], range(2, 4), np.int8([2, 3]), both, (two, three), [two, 3]):
            assert tuple(make(Spec((1,), "bool"), outer_dims=dims).shape) == (2, 3, 1)
        for dims in (2, np.int64(2), two):
            assert tuple(make(Spec((), "bool"), outer_dims=dims).shape) == (2,)
        for dims in (None, (), np.array([])):
            assert tuple(make(Spec((), "bool"), outer_dims=dims).shape) == ()

    @pytest.mark.parametrize(
        ("dims", "error"),
        [
            (-1, ValueError),
            ((2, -1), ValueError),
            (np.array([-2]), ValueError),
            ((2**62, 2**62), ValueError),
            ((0, 2**70), ValueError),
            ((1,) * 32, ValueError),
            (itertools.repeat(1), ValueError),
            ((None,), TypeError),
            ((2.0,), TypeError),
            (True, TypeError),
            ("2", TypeError),
            (np.ones((1, 1), int), TypeError),
        ],
    )
    def test_bad_outer_dims(self, make, dims, error):
        with pytest.raises(error, match="outer_dims"):
            make(Spec((2,), "float32"), outer_dims=dims)

    def test_sizes(self, make):
        nest = {"a": Spec(("T", None), "int8"), "b": Spec((2, "T"), "int8", [[0], [1]])}
        made = make(nest, sizes={"T": 5, None: 3})
        assert map_nest(lambda x: tuple(x.shape), made) == {"a": (5, 3), "b": (2, 5)}
        with pytest.raises(ValueError, match=r"^a: .*sizes=\{None"):
            make(nest, sizes={"T": 5})
        with pytest.raises(ValueError, match=r"sizes\['T'\]"):
            make(nest, sizes={"T": -1})

    def test_sizes_for_a_dim_that_no_leaf_has(self, make):
        nest = {"a": Spec(("T",), "int8"), "b": sn.SequenceSpec(Spec(("N",), "int8"), min_length=1)}
        assert tuple(make(nest, sizes={"T": 1, "N": 2})["b"][0].shape) == (2,)
        with pytest.raises(ValueError, match=r"sizes has 't', but no leaf .* takes \['N', 'T'\]"):
            make(nest, sizes={"T": 1, "N": 2, "t": 3})
        with pytest.raises(ValueError, match="no leaf has an unnamed dim"):
            make(Spec((2,), "int8"), sizes={None: 3})

    def test_leaves_never_overlap(self, function):
        arrays = function([Spec((2,), "int8")] * 3)
        assert not any(np.shares_memory(*pair) for pair in itertools.combinations(arrays, 2))
        assert all(array.flags.writeable and array.flags.c_contiguous for array in arrays)

    def test_unknown_backend_or_device(self, function):
        with pytest.raises(ValueError, match="backend must be one of"):
            function(Spec((), "bool"), backend="pytorch")
        with pytest.raises(ValueError, match="no device 'cuda'"):
            function(Spec((), "bool"), backend="numpy", device="cuda")


def test_zeros_are_literal(mode):
    nest = corpus.EVERY_DTYPE | {"excluded": Spec((), "int8", 1, 2)}
    zeros = mode.run(lambda: sn.zero_spec_nest(nest, (2,), backend=mode.backend))
    assert_same(zeros, map_nest(lambda spec: np.zeros((2, *spec.shape), spec.dtype), nest))


def test_zeros_of_strings_and_sparse(backend):
    assert to_numpy(sn.zero_spec_nest(Spec((2,), "string"), backend=backend)).tolist() == ["", ""]
    with pytest.raises(NotImplementedError, match=r"^a: .*sparse"):
        sn.zero_spec_nest({"a": SparseSpec((2,), "int8")}, backend=backend)


def test_strings(draw):
    texts = draw(Spec((2,), "string"), 50)
    assert texts.shape == (50, 2)
    assert len(set(texts.flat)) == 100
    assert all(len(text) == 8 and text.isascii() and text.islower() for text in texts.flat)
    assert_same(texts[7:], sn.sample_spec_nest(Spec((2,), "string"), 0, 43, start=7))
    assert_same(draw(Spec((), "string"), ()), sn.sample_spec_nest(Spec((), "string"), 0))


@pytest.mark.parametrize(
    ("shape", "entries"), [((2, 2), 2), ((1,), 1), ((0, 2), 0), ((3, 7, 5), 8)]
)
@pytest.mark.parametrize("outer", [(), (3, 2), (0,)])
def test_sparse(backend, shape, entries, outer):
    need("scipy")
    spec = SparseSpec(shape, "float32")
    sample = sn.sample_spec_nest(spec, 0, outer, backend=backend)
    host = sn.sample_spec_nest(spec, 0, outer)
    assert_same(sample, host)
    counts = np.count_nonzero(to_numpy(sample), axis=tuple(range(-len(shape), 0)))
    assert np.all(counts == entries)
    assert (np.diff(np.ravel_multi_index(host.coords, np.maximum(host.shape, 1))) > 0).all()
    assert sn.conforms(sample, spec, outer_dims=outer)


def test_sparse_limits():
    need("scipy")
    assert sn.sample_spec_nest(SparseSpec((10**9, 10**9), "int8"), 0).nnz == 8
    with pytest.raises(TypeError, match=r"^a: SciPy has no sparse arrays of float16"):
        sn.sample_spec_nest({"a": SparseSpec((2,), "float16")}, 0)


@pytest.mark.parametrize("path", data_files("specs/*.json"))
def test_real_specs(backend, path):
    spec = real_spec(path)
    sample = sn.sample_spec_nest(spec, 3, (2,), backend=backend)
    assert_same(sample, sn.sample_spec_nest(spec, 3, (2,)))
    sn.validate(sample, spec)
    zeros = sn.zero_spec_nest(spec, sn.get_outer_shape(sample, spec), backend=backend)
    assert tuple(sn.get_outer_shape(zeros, spec)) == (2,)
    assert not any(np.count_nonzero(leaf) for leaf in leaves(to_numpy(zeros)))
