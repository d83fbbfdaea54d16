import collections
import weakref

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import specnest as sn
import support
from specnest import Spec
from support import corpus


def test_every_dtype_with_observed_bounds(backend):
    spec = corpus.EVERY_DTYPE | {"text": Spec((), "string")}
    batches = [sn.sample_spec_nest(spec, seed, (seed,), backend=backend) for seed in range(3)]
    assert sn.infer(iter(batches), outer_rank=1) == spec
    bounded = sn.infer(batches, outer_rank=1, bounds=True)
    assert all(sn.conforms(batch, bounded) for batch in batches)
    for dtype in support.INTEGERS + support.FLOATS:
        seen = np.concatenate([support.to_numpy(batch[dtype]) for batch in batches])
        assert bounded[dtype] == Spec((3,), dtype, seen.min(), seen.max())


def test_sparse_leaves(backend):
    spec = sn.SparseSpec((4, 4), "float32")
    assert sn.infer([sn.sample_spec_nest(spec, 0, backend=backend)], bounds=True) == spec


def test_varying_dims_and_containers():
    Step = collections.namedtuple("Step", ["ids", "info"])
    found = sn.infer(Step(np.zeros((n, 2), "int8"), None) for n in (3, 3, 0))
    assert sn.freeze(found) == sn.freeze(Step(Spec((None, 2), "int8"), None))


def test_a_tensordict_gives_a_dict():
    torch = support.need("torch")
    batch = support.need("tensordict").TensorDict({"a": {"b": torch.ones(4, 2)}}, [4])
    found = sn.infer([batch], outer_rank=1)
    assert (type(found), found) == (dict, {"a": {"b": Spec((2,), "float32")}})


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([0, 1.5, True], "float64"),
        ([0, np.float32(1), 0.1], "float32"),
        ([True, False], "bool"),
        ([2**63, 0], "uint64"),
        ([2**70, 0.5], "float64"),
        ([np.uint8(3), 255], "uint8"),
        (["a", np.array("bcd")], "string"),
        ([np.inf], "float64"),
        ([-np.inf, np.float16(1)], "float16"),
    ],
)
def test_scalars(values, dtype):
    found = sn.infer(values, bounds=True)
    assert found.dtype == Spec((), dtype).dtype
    assert all(sn.conforms(value, found) for value in values)


@given(
    st.lists(
        st.one_of(
            st.integers(-(2**65), 2**65) | st.integers(-300, 300) | st.booleans(),
            st.floats() | st.complex_numbers(),
            st.sampled_from(support.NUMBERS).map(lambda dtype: np.ones((), Spec((), dtype).dtype)),
        ),
        min_size=1,
        max_size=3,
    ),
    st.booleans(),
)
@example([np.float32(0), 2**60 + 2**36 + 1], True)
@example([np.float32(0), -(2**60) - 2**36 - 1], True)
@example([np.float32(0), 2**63 + 2**39 + 1, 2**70 + 2**46 + 1], True)
@example([np.zeros((), Spec((), "bfloat16").dtype), 1 + 3 * 2**-8 - 2**-40], True)
def test_the_spec_fits_its_input_or_there_is_none(values, bounds):
    try:
        found = sn.infer(values, bounds=bounds)
    except ValueError:
        return
    for value in values:
        sn.validate(value, found)


def test_a_batch_of_strings_may_be_a_tuple():
    text = Spec((), "string")
    batch = {"mission": ("go", "stop"), "pair": (("a", "b"), ["c", "d"]), "x": np.zeros(2, "int8")}
    spec = {"mission": text, "pair": (text, text), "x": Spec((), "int8")}
    assert sn.infer([batch, batch | {"mission": np.array(["a", "b"])}], outer_rank=1) == spec
    sn.validate(batch | {"pair": (("a", "b"), ("c", "d"))}, spec)
    assert sn.infer([("go", "stop")]) == (text, text)


def test_a_tensorclass_gives_a_spec_that_makes_and_checks_it():
    torch = support.need("torch")

    @support.need("tensordict").tensorclass
    class Step:
        x: torch.Tensor

    batch = Step(torch.ones(4, 2), batch_size=[4])
    spec = sn.infer([batch], outer_rank=1)
    assert spec.x == Spec((2,), "float32")
    sn.validate(batch, spec)
    made = sn.zero_spec_nest(spec, (3,), backend="torch")
    assert (type(made), made.batch_size, made[1].x.tolist()) == (Step, (3,), [0, 0])


def test_a_lazy_stack_of_unequal_shapes_is_named():
    torch, tensordict = support.need("torch"), support.need("tensordict")
    stack = tensordict.lazy_stack([tensordict.TensorDict(x=torch.ones(n)) for n in (2, 3)])
    with pytest.raises(TypeError, match=r"x: .*UnequalShapes"):
        sn.infer([stack], outer_rank=1)


def test_an_exported_program_is_left_untouched():
    torch = support.need("torch")
    shapes = [{0: torch.export.Dim("rows")}]
    program = torch.export.export(torch.nn.ReLU(), (torch.ones(3, 2),), dynamic_shapes=shapes)
    fake = next(iter(program.graph.nodes)).meta["val"]
    with pytest.raises(TypeError, match="x: cannot infer a spec from a traced array"):
        sn.infer([{"x": fake}])
    assert not str(fake.shape[0]).isdigit()


def test_earlier_values_are_let_go():
    def values():
        earlier = []
        for _ in range(5):
            assert all(ref() is None for ref in earlier)
            array = np.zeros(3)
            earlier.append(weakref.ref(array))
            yield {"x": array}
            del array

    assert sn.infer(values(), bounds=True) == {"x": Spec((3,), "float64", 0, 0)}


@pytest.mark.parametrize(
    ("values", "options", "error", "message"),
    [
        ([], {}, ValueError, "no values"),
        ({"x": 1}, {}, TypeError, r"pass \[nest\]"),
        ([{"x": 1}, {"y": 1}], {}, ValueError, r"x: missing.*\(item 1\)"),
        ([[1], (1,)], {}, TypeError, "expected a list"),
        ([{"x": np.int8(1)}, {"x": np.int16(1)}], {}, ValueError, "x: dtype int16 differs"),
        ([{"x": np.int8(1)}, {"x": 0.5}], {}, ValueError, "x: dtype float64 differs"),
        ([{"x": np.ones(2)}, {"x": np.ones((2, 2))}], {}, ValueError, "x: .*rank"),
        ([{"x": 1.0}], {"outer_rank": 1}, ValueError, "x: .*outer_rank=1"),
        ([[np.ones(2), np.ones(3)]], {"outer_rank": 1}, ValueError, r"\[1\]: outer shape"),
        ([{"x": np.nan}], {"bounds": True}, ValueError, "x: holds NaN"),
        ([{"x": np.uint8(3)}, {"x": -1}], {}, ValueError, "x: -1 is outside the range of uint8"),
        ([[2**63], [-1]], {}, ValueError, r"\[0\]: 9223372036854775808 is outside .* int64"),
        ([1e300j, np.complex64(0)], {}, ValueError, "outside the range of complex64"),
        ([{"x": (("a", "b"), ("c",))}], {"outer_rank": 2}, ValueError, "x: .*outer_rank=2"),
        ([{"x": object()}], {}, TypeError, "x: expected an array"),
        ([{"x": np.array([{}])}], {}, TypeError, "x: .*must hold strings"),
        ([{"x": np.datetime64("2020")}], {}, TypeError, "x: dtype .* is not supported"),
    ],
)
def test_faults_name_the_leaf(values, options, error, message):
    with pytest.raises(error, match=message) as caught:
        sn.infer(values, **options)
    assert isinstance(caught.value, sn.SpecError) == (isinstance(values, list) and bool(values))


@pytest.mark.parametrize(
    ("second", "fields"),
    [
        (np.int16([1]), ("dtype", "int16", "int8")),
        (np.int8([[1]]), ("shape", (1, 1), (1,))),
        (np.ma.array(np.int8([1, 9]), mask=[0, 1]), ("type", "MaskedArray", "array")),
    ],
)
def test_a_fault_carries_its_data(second, fields):
    with pytest.raises(sn.SpecError, match=r"^x: .*\(item 1\)$") as caught:
        sn.infer([{"x": np.int8([1])}, {"x": second}])
    (fault,) = caught.value.violations
    assert (fault.path, fault.kind, fault.value, fault.expected) == (("x",), *fields)


@pytest.mark.parametrize("other", [0, 2**61])
def test_bounds_hold_a_large_int_however_it_is_cast(other):
    number = 2**60 + 2**36 + 1  # float64 rounds it to halfway between two float32
    found = sn.infer([np.float32(other), number], bounds=True)
    for value in (np.int64(number).astype(np.float32), sn.convert(number, found)):
        sn.validate(value, found)
