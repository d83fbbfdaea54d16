import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import specnest as sn
from specnest import SparseSpec, Spec
from support import NUMBERS, corpus, need, to_backend


def faults(value, spec, **options):
    assert sn.conforms(value, spec, **options) is False
    with pytest.raises(sn.SpecError) as caught:
        sn.validate(value, spec, **options)
    return caught.value.violations


def test_samples_conform(mode):
    nest = corpus.EVERY_DTYPE | corpus.EDGES

    def check(value):
        sn.validate(value, nest, outer_dims=(4,))
        return sn.conforms(value, nest)

    assert mode.run(check, sn.sample_spec_nest(nest, 0, 4))


@pytest.mark.parametrize(
    ("spec", "value"),
    [
        (Spec((), "float32", 0, 1), np.float32("nan")),
        (Spec((), "float32"), np.float32("nan")),
        (Spec((), "complex64"), np.complex64(complex(0, np.nan))),
        (Spec((), "float32", 0), np.float32("-inf")),
        (Spec((1,), "float32", 0, 1), np.float64([0.25])),
        (Spec((1,), "int8", -90, 9), np.int8([100])),
        (Spec((), "uint64", 1, 2**63), np.uint64(2**63 + 1)),
        (Spec((2,), "bool", [True, False]), np.array([False, False])),
        (Spec((2,), "int32"), np.int32([1, 2, 3])),
    ],
)
def test_verdicts_in_every_mode(mode, spec, value):
    assert not mode.run(lambda x: sn.conforms(x, spec), value)


@pytest.mark.parametrize("dtype", NUMBERS[1:-2])
def test_bounds_of_every_dtype(backend, dtype):
    spec = Spec((2,), dtype, 1, [2, 5])
    value = np.array([[1, 5], [2, 6], [0, 1]], spec.dtype)
    assert sn.conforms(to_backend(value[0], backend), spec) is True
    (fault,) = faults(to_backend(value, backend), spec)
    assert (fault.index, fault.value, fault.expected, fault.count) == ((1, 1), 6, (1, 5), 2)


def test_the_message_and_the_data(backend):
    nest = {"observation": {"joints": Spec((7,), "float32", -1, [1, 1, 1, 2, 2, 2, 3])}}
    value = sn.zero_spec_nest(nest, 32)
    value["observation"]["joints"][17:29, 3] = 2.41
    (fault,) = faults(to_backend(value, backend), nest)
    assert str(fault) == (
        "observation.joints[17, 3]: 2.41 is above the maximum 2.0 (12 of 224 values out of bounds)"
    )
    assert (fault.path, fault.kind) == (("observation", "joints"), "bounds")


def test_every_fault_is_listed_and_survives_pickling():
    leaf = Spec(("T",), "float32", 0, 1)
    nest = dict.fromkeys(["a", "b", "c", "d", "e", "f", "g", "velocity"], leaf) | {"h": [leaf]}
    good = np.zeros((2, 3), "float32")
    value = {
        "a": np.float32([[0, np.nan, 7]] * 2),
        "b": good.astype("int8"),
        "c": good[0, 0],
        "d": good[:1],
        "e": good[:, :2],
        "f": object(),
        "g": {},
        "h": (good,),
        "veloctiy": good,
    }
    with pytest.raises(sn.SpecError, match="did you mean 'velocity'") as caught:
        sn.validate(value, nest)
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error) == str(caught.value)
    assert sorted((*fault.path, fault.kind) for fault in error.violations) == [
        ("a", "bounds"),
        ("a", "nan"),
        ("b", "dtype"),
        ("c", "shape"),
        ("d", "outer_shape"),
        ("e", "named_dim"),
        ("f", "type"),
        ("g", "structure"),
        ("h", "container"),
        ("velocity", "missing"),
        ("veloctiy", "extra"),
    ]


@pytest.mark.parametrize("prefix", ["key", "kye"])
def test_the_message_stays_short(prefix):
    nest = {f"key{i}": Spec((), "int8", 0, 1) for i in range(10_000)}
    with pytest.raises(sn.SpecError, match="more in .violations") as caught:  # noqa: RUF043
        sn.validate({f"{prefix}{i}": np.int8(2) for i in range(10_000)}, nest)
    assert len(caught.value.violations) >= 10_000
    assert len(str(caught.value)) < 600


def test_options(backend):
    nest = {"a": Spec((1,), "float32", 0, 1)}
    good, wide, large = (
        to_backend({"a": x}, backend)
        for x in (np.float32([[0.25]] * 3), np.float64([0.25]), np.float64([2]))
    )
    assert sn.conforms(good, nest, outer_dims=[None])
    assert sn.conforms(good, nest, outer_dims=sn.get_outer_shape(good, nest))
    assert "differs from the required ()" in str(faults(good, nest, outer_dims=())[0])
    assert str(faults(wide, nest)[0]) == "a: expected dtype float32, got float64"
    assert sn.conforms(wide, nest, lenient_dtypes=True)
    assert faults(large, nest, lenient_dtypes=True)[0].kind == "bounds"
    assert sn.conforms(large, nest, shapes_only=True)
    assert faults(good | {"b": 1}, nest)[0].kind == "extra"
    assert sn.conforms(good | {"b": 1}, nest, allow_extra_keys=True)
    assert faults({}, nest, allow_extra_keys=True)[0].kind == "missing"


@pytest.mark.parametrize(
    ("value", "dtype", "fits"),
    [
        (np.int64(255), "uint8", True),
        (np.int64(256), "uint8", False),
        (np.int8(-1), "uint64", False),
        (np.uint64(2**63), "int64", False),
        (np.int32(3), "float32", True),
        (np.int32(70000), "float16", False),
        (np.float64(1e300), "float32", False),
        (np.float64("inf"), "float32", True),
        (np.float32(3), "int32", False),
    ],
)
def test_lenient_dtypes_never_wrap(mode, value, dtype, fits):
    assert mode.run(lambda x: sn.conforms(x, Spec((), dtype), lenient_dtypes=True), value) == fits


@pytest.mark.parametrize(
    ("value", "spec", "kind"),
    [
        (0.7, Spec((), "float32", 0, 0.7), None),
        (1, Spec((), "float16", 0, 1), None),
        (True, Spec((), "bool"), None),
        (200, Spec((), "uint8"), None),
        ("text", Spec((), "string"), None),
        (np.array(["a", b"b"], object), Spec((), "string"), None),
        (np.array(["a", 1], object), Spec((), "string"), "dtype"),
        (200, Spec((), "int8"), "bounds"),
        (2**70, Spec((), "int64"), "bounds"),
        (0.5, Spec((), "int8"), "dtype"),
        (70000, Spec((), "float16"), "bounds"),
        pytest.param(10**400, Spec((), "float64"), "bounds", id="huge"),
        ("1", Spec((), "int8"), "dtype"),
        (float("nan"), Spec((), "float32"), "nan"),
        (np.zeros(2, "float32"), SparseSpec((2,), "float32"), "type"),
    ],
)
def test_python_values(value, spec, kind):
    if kind is None:
        assert sn.conforms(value, spec)
    else:
        assert [fault.kind for fault in faults(value, spec)] == [kind]


def test_sparse_values_are_checked():
    array = need("scipy.sparse").csr_array(np.float32([[0, np.nan]]))
    assert faults(array, SparseSpec((2,), "float32"))[0].kind == "nan"
    assert faults(array, Spec((2,), "float32"))[0].kind == "type"


@given(
    st.lists(corpus.specs(dims=(1, 2, 3, 131)), min_size=1, max_size=4), st.booleans(), st.data()
)
def test_any_single_corruption_is_found(nest, transposed, data):
    value = sn.sample_spec_nest(nest, 0, (3,))
    if transposed:
        value = [np.asfortranarray(leaf) for leaf in value]
    assert sn.conforms(value, nest)
    position = data.draw(st.integers(0, len(nest) - 1))
    spec, leaf = nest[position], value[position]
    index = tuple(data.draw(st.integers(0, size - 1)) for size in leaf.shape)
    candidates = [np.nan] * (spec.dtype.kind not in "biu")
    for bound, step in ((spec.minimum, -1), (spec.maximum, 1)):
        if bound is not None:
            edge = np.broadcast_to(bound, leaf.shape)[index]
            with np.errstate(all="ignore"):
                if spec.dtype.kind in "biu":
                    beyond = np.array((int(edge) + step) % 2**64, "uint64").astype(spec.dtype)
                else:
                    beyond = np.nextafter(edge, np.array(step * np.inf, spec.dtype))
            candidates += [beyond] * bool(beyond < edge if step < 0 else beyond > edge)
    assume(candidates)
    leaf[index] = data.draw(st.sampled_from(candidates))
    (fault,) = faults(value, nest)
    assert (fault.path, fault.index, fault.count) == ((position,), index, 1)


@pytest.mark.parametrize("layout", [lambda x: x, lambda x: x[::2], lambda x: x.astype("float64")])
def test_no_temporary_as_large_as_the_data(layout):
    spec = Spec((100,), "float32", 0, np.arange(100))
    value = layout(np.full((80_000, 100), 3, "float32"))
    tracemalloc.start()
    (fault,) = faults(value, spec, lenient_dtypes=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fault.count == 3 * len(value)
    assert peak < value.size / 2


@pytest.mark.parametrize("number", [0.5, 5.0])
def test_a_python_number_beside_traced_leaves(mode, number):
    nest = [Spec((), "float32", 0, 1)] * 2
    assert mode.run(lambda x: sn.conforms([x, number], nest), np.float32(1)) == (number < 1)


def test_required_outer_dims_are_read_as_everywhere_else():
    with pytest.raises(TypeError, match="outer_dims"):
        sn.validate(np.zeros(1), Spec((), "float64"), outer_dims=[[1, 2]])


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
def test_finite_makes_an_infinity_a_fault(mode, dtype):
    spec = sn.Spec((2,), dtype)
    good, bad = np.array([1, 6e4], dtype), np.array([1, -np.inf], dtype)

    def verdicts(good, bad):
        return [
            sn.conforms(x, spec, finite=finite) for x in (good, bad) for finite in (False, True)
        ]

    assert mode.run(verdicts, good, bad) == [True, True, True, False]


def test_an_infinity_is_told_from_other_faults():
    with pytest.raises(sn.SpecError) as caught:
        sn.validate(
            np.float32([0, -1, np.inf, np.nan, -np.inf]), sn.Spec((), "float32", 0), finite=True
        )
    found = [(fault.kind, fault.index, fault.count) for fault in caught.value.violations]
    assert found == [("bounds", (1,), 1), ("infinite", (2,), 2), ("nan", (3,), 1)]


def test_a_fault_past_the_first_chunk_has_its_own_index():
    value = np.zeros((400, 300), np.float16)
    value[[250, 399], 7] = 2
    with pytest.raises(sn.SpecError, match=r"^<root>\[250, 7\]: 2.0 is above .*\(2 of 120,000"):
        sn.validate(value, sn.Spec((300,), "float16", 0, 1))


@pytest.mark.parametrize("value", [1e300, 1e300j, 10**40])
def test_a_number_too_large_for_a_complex_dtype(value):
    assert sn.conforms(value, sn.Spec((), "complex128"))
    with pytest.raises(sn.SpecError, match="outside the range of complex64"):
        sn.validate(value, sn.Spec((), "complex64"))


def test_leaves_must_agree_on_a_free_outer_dim():
    nest = [sn.Spec((), "float64")] * 2
    assert not sn.conforms([np.zeros(2), np.zeros(3)], nest, outer_dims=(None,))


def test_axes_in_another_order_are_pointed_out():
    image = sn.Spec((4, 6, 3), "uint8")
    with pytest.raises(sn.SpecError, match=r"got \(3, 4, 6\); its axes may be in another order$"):
        sn.validate(np.zeros((3, 4, 6), np.uint8), image)
    with pytest.raises(sn.SpecError, match=r"got \(4, 6, 4\)$"):
        sn.validate(np.zeros((4, 6, 4), np.uint8), image)
