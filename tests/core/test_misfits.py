"""Data that does not fit is always a SpecError, and a write is whole or does not happen."""

import enum
import pickle

import numpy as np
import pytest

import specnest as sn
from specnest import Spec
from support import assert_same, need, run_python, to_backend

SPEC = {"r": Spec((), "float32"), "x": Spec((2,), "int8")}
GOOD = {"r": np.float32([1, 2, 3]), "x": np.ones((3, 2), "int8")}
FLAGS = np.array([True, False, True])

CALLS = {
    "take": lambda value: sn.take(value, SPEC, 0),
    "put into": lambda value: sn.put(value, SPEC, 0, {"r": 1.0, "x": [1, 2]}),
    "put from": lambda value: sn.put(sn.zero_spec_nest(SPEC, 3), SPEC, slice(3), value),
    "stack": lambda value: sn.stack([GOOD, value], SPEC),
    "stack into": lambda value: sn.stack(sn.unstack(GOOD, SPEC), SPEC, out=value),
    "unstack": lambda value: sn.unstack(value, SPEC),
    "concatenate": lambda value: sn.concatenate([GOOD, value], SPEC),
    "reshape_outer": lambda value: sn.reshape_outer(value, SPEC, -1),
    "pad": lambda value: sn.pad([GOOD, value], SPEC),
    "where": lambda value: sn.where(FLAGS, GOOD, value),
    "convert": lambda value: sn.convert(value, SPEC),
    "clip": lambda value: sn.clip(value, SPEC),
    "normalize": lambda value: sn.normalize(value, SPEC),
    "flatten": lambda value: sn.flatten(value, SPEC),
    "summarize": lambda value: sn.summarize(value, SPEC),
    "standardize": lambda value: sn.summarize(GOOD, SPEC).standardize(value),
    "validate": lambda value: sn.validate(value, SPEC),
}
FAULTS = {
    "missing": {"r": GOOD["r"]},
    "shape": GOOD | {"x": np.ones((3, 5), "int8")},
    "rows": GOOD | {"x": np.ones((4, 2), "int8")},
    "dtype": GOOD | {"x": np.ones((3, 2), "complex64")},
    "no array": GOOD | {"x": object()},
    "masked": GOOD | {"x": np.ma.masked_equal(GOOD["x"], 1)},
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("fault", FAULTS)
def test_every_function_raises_spec_error(call, fault):
    with pytest.raises(sn.SpecError) as caught:
        CALLS[call](FAULTS[fault])
    assert "x" in str(caught.value)
    assert {"r", "x"} & {key for it in caught.value.violations for key in it.path}


@pytest.mark.parametrize("call", ["take", "stack", "convert", "where", "clip"])
def test_the_wrong_type_is_a_type_error_too_and_stays_one_when_pickled(call):
    with pytest.raises(TypeError) as caught:
        CALLS[call](FAULTS["no array"])
    again = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(again, TypeError) and isinstance(again, sn.SpecError)
    assert again.violations == caught.value.violations
    assert b"specnest._" not in pickle.dumps(caught.value.__reduce__())


def test_a_wrong_shape_is_no_type_error():
    with pytest.raises(sn.SpecError) as caught:
        CALLS["take"](FAULTS["shape"])
    assert not isinstance(caught.value, TypeError)


def test_no_mask_of_numpy_is_dropped():
    masked = np.ma.masked_equal([0, 1, 2], 1)
    assert not sn.conforms(masked, Spec((), "int64"))
    for call in (
        lambda: sn.take(GOOD, SPEC, masked),
        lambda: sn.where(masked > 0, GOOD, GOOD),
        lambda: sn.convert([masked, masked], Spec((3,), "int64")),
        lambda: Spec((3,), "int64", masked),
        lambda: Spec((1, 3), "int64", [masked]),
        lambda: sn.take(GOOD, SPEC, [masked]),
        lambda: sn.where([masked > 0], np.ones((1, 3)), 0),
        lambda: sn.summarize(np.ones((1, 3)), Spec((), "float64"), mask=[masked > 0]),
        lambda: sn.sample_spec_nest(Spec((1,), "int8", 0, 2), seed=0, mask=[masked > 0]),
    ):
        with pytest.raises(TypeError):
            call()
    assert sn.map_leaves(lambda x: x + 1, masked).mask.tolist() == [False, True, False]


def test_an_option_of_validate_that_would_do_nothing():
    for idle in ("finite", "lenient_dtypes"):
        with pytest.raises(ValueError, match=f"{idle} would have no effect"):
            sn.validate(GOOD, SPEC, shapes_only=True, **{idle: True})


def test_a_large_integer_among_floats_is_not_rounded():
    assert sn.convert([1.0, 2**53 + 1], Spec((), "int64")).tolist() == [1, 2**53 + 1]


def test_ml_dtypes_loads_only_for_bfloat16():
    code = """import sys, specnest as sn
spec = sn.Spec((), "float16", 0, 1)
sn.validate(sn.sample_spec_nest(spec, 0), spec)
print("ml_dtypes" in sys.modules, sn.zero_spec_nest(sn.Spec((), "bfloat16")).dtype)"""
    assert run_python(code) == "False bfloat16"


# put


def test_put_reads_rows_as_convert_does(mode):
    def function(buffer):
        return sn.put(buffer, SPEC, slice(2), {"r": [5, 6], "x": [[1, 2], (3, 4)]})

    buffer = mode.run(function, GOOD)
    assert (buffer["r"].tolist(), buffer["x"].tolist()) == ([5, 6, 3], [[1, 2], [3, 4], [1, 1]])


DIE = Spec((), "int8", 0, 9)
VIEWS = {
    "slice": (lambda buffer, spec: sn.take(buffer, spec, slice(1, 3)), 0),
    "all": (lambda buffer, spec: sn.take(buffer, spec, slice(None)), 0),
    "row": (lambda buffer, spec: sn.take(buffer, spec, 1), ()),
    "unstacked": (lambda buffer, spec: sn.unstack(buffer, spec)[1], ()),
    "reshaped": (lambda buffer, spec: sn.reshape_outer(buffer, spec, (1, 3)), (0, 1)),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("name", ["numpy", "torch"])
@pytest.mark.parametrize(
    ("leaf", "old", "new"), [(sn.SequenceSpec(DIE), (1,), (7, 7)), (sn.TextSpec(), "a", "b")]
)
def test_put_into_a_view_tears_no_row(name, view, leaf, old, new):
    need(name)
    spec, (make_view, index) = {"r": DIE, "s": leaf}, VIEWS[view]
    buffer = {"r": to_backend(np.int8([1, 1, 1]), name), "s": (old,) * 3}
    with pytest.raises(ValueError, match=r"^s: buffer is (a view of another batch|read-only)"):
        sn.put(make_view(buffer, spec), spec, index, {"r": 7, "s": new})
    assert (buffer["r"].tolist(), buffer["s"]) == ([1, 1, 1], (old,) * 3)

    copy = sn.put(sn.take(buffer, spec, [1, 2]), spec, 0, {"r": 7, "s": new})
    assert (copy["r"].tolist(), list(copy["s"])) == ([7, 1], [new, old])


@pytest.mark.parametrize("name", ["numpy", "torch"])
def test_put_between_two_maps_of_one_file(name, tmp_path):
    spec, wrap = Spec((), "int64"), getattr(need(name), "from_numpy", np.asarray)
    one = sn.allocate(spec, 3, path=tmp_path / "buffer")
    one[:] = 1, 2, 3
    two = sn.allocate(spec, path=tmp_path / "buffer", mode="r+")
    assert sn.put(wrap(one), spec, np.array([2, 0, 1]), wrap(two)).tolist() == [2, 3, 1]


@pytest.mark.parametrize("dtype", ["T", "S4"])
@pytest.mark.parametrize("text", ["\ud800", b"\xff"])
def test_a_string_that_the_buffer_cannot_hold_stops_the_whole_write(dtype, text):
    if dtype == "T" and np.__version__ < "2":
        pytest.skip("StringDType came in NumPy 2")
    spec = {"a": DIE, "z": Spec((), "string")}
    buffer = {
        "a": np.zeros(2, "int8"),
        "z": np.zeros(2, dtype if dtype == "T" or isinstance(text, str) else "U4"),
    }
    with pytest.raises(ValueError, match=r"^z: buffer is of dtype"):
        sn.put(buffer, spec, 0, {"a": 1, "z": text})
    with pytest.raises(ValueError, match=r"^z: out is of dtype"):
        sn.stack([{"a": 1, "z": text}] * 2, spec, out=buffer)
    assert not buffer["a"].any()


def test_put_of_some_leaves(mode):
    spec = {"obs": SPEC, "done": Spec((), "bool")}
    buffer = mode.run(
        lambda it: sn.put(it, spec, 1, {"obs": {"r": 9.0}}, partial=True),
        {"obs": GOOD, "done": FLAGS},
    )
    assert_same(buffer, {"obs": GOOD | {"r": np.float32([1, 9, 3])}, "done": FLAGS})


def test_a_partial_put_still_refuses_what_the_spec_lacks():
    buffer = sn.zero_spec_nest(SPEC, 2)
    with pytest.raises(sn.SpecError, match=r"^y: not in the spec"):
        sn.put(buffer, SPEC, 0, {"r": 1.0, "y": 1}, partial=True)
    with pytest.raises(sn.SpecError, match=r"^x: missing"):
        sn.put(buffer, SPEC, 0, {"r": 1.0})
    assert sn.put(buffer, SPEC, 0, {}, partial=True) is buffer
    assert not buffer["r"].any()


# where

PAIR = Spec((2,), "int8")
A, B = np.int8([1, 2]), np.int8([8, 9])


@pytest.mark.parametrize(
    ("spec", "first", "second"),
    [
        (sn.SequenceSpec(DIE, stacked=True), A, B),
        (sn.SequenceSpec(PAIR), (A, A), (B, B)),
        (sn.SequenceSpec(PAIR), (A,), (B, B)),
        (sn.OneOfSpec(PAIR), (0, A), (0, B)),
        (sn.GraphSpec(DIE), (A, None, None), (B, None, None)),
        (sn.TextSpec(), "a", "b"),
    ],
)
def test_where_never_mixes_the_rows_of_a_sequence(spec, first, second):
    a, b = (first, first), (second, second)
    assert_same(tuple(sn.where([True, False], a, b, spec=spec)), (first, second))
    with pytest.raises(sn.SpecError, match="pass spec="):
        sn.where([True, False], a, b)


def test_where_takes_other_tuples_for_containers():
    a, b = (A, np.float32(A)), (B, np.float32(B))
    assert_same(sn.where([True, False], a, b), (np.int8([1, 9]), np.float32([1, 9])))
    both = sn.where([True, False], (A, A), (B, B), spec=(DIE, DIE))
    assert_same(both, (np.int8([1, 9]),) * 2)


@pytest.mark.parametrize("spec", [None, SPEC | {"b": Spec((), "bool")}])
def test_where_with_a_number(mode, spec):
    def function(flags, value):
        return sn.where(flags, 0, value, spec=spec), sn.where(flags, value, 1, spec=spec)

    zeroed, filled = mode.run(function, FLAGS, GOOD | {"b": ~FLAGS})
    assert_same(
        zeroed, {"r": np.float32([0, 2, 0]), "x": np.int8([[0, 0], [1, 1], [0, 0]]), "b": ~FLAGS}
    )
    assert_same(filled, {"r": np.float32([1, 1, 3]), "x": GOOD["x"], "b": ~FLAGS})


def test_where_never_wraps_or_cuts_a_number():
    for number in (0.5, 300):
        with pytest.raises(sn.SpecError, match=f"^x: {number} is"):
            sn.where(FLAGS, number, GOOD)


@pytest.mark.parametrize("compiles", [False, True])
def test_jax_keys_are_leaves(compiles):
    jax = need("jax")
    old, new = ({"key": jax.random.split(jax.random.key(seed), 3)} for seed in (0, 1))
    choose = jax.jit(sn.where) if compiles else sn.where
    chosen = sn.map_leaves(jax.random.key_data, choose(FLAGS, new, old))["key"]
    expected = np.where(FLAGS[:, None], *(jax.random.key_data(it["key"]) for it in (new, old)))
    assert chosen.tolist() == expected.tolist()
    assert list(sn.leaves(old)) == [("key",)]


# pad


def test_pad_to_just_the_longest_size():
    batch, masks = sn.pad([np.ones(1), np.ones(2)], Spec(("T",), "float64"), sizes={"T": 2})
    assert (batch.tolist(), masks["T"].sum()) == ([[1, 0], [1, 1]], 3)


def test_pad_refuses_a_dim_that_is_also_inside_a_sequence():
    row = Spec(("T",), "int8")
    spec = {"a": row, "s": sn.SequenceSpec({"deep": sn.SequenceSpec(row)})}
    short, long = ({"a": x, "s": ({"deep": (x,)},)} for x in (A[:1], A))
    for items, sizes in (([short, long], None), ([long], {"T": 3})):
        with pytest.raises(ValueError, match=r"^s: dim 'T' needs padding"):
            sn.pad(items, spec, sizes=sizes)
    sn.validate(sn.pad([long, long], spec)[0], spec)


class Subclass(np.ndarray):
    """As `np.memmap` is one."""


@pytest.mark.parametrize("rows", [np.array(["ab"]), np.array(["ab"], object)])
@pytest.mark.parametrize("dtype", ["<U2", ">U2"])
@pytest.mark.parametrize("cls", [np.ndarray, Subclass])
def test_strings_reach_the_buffers_own_array(rows, dtype, cls):
    held = np.zeros(2, dtype).view(cls)
    sn.put({"t": held}, {"t": Spec((), "string")}, [1], {"t": rows})
    assert held.tolist() == ["", "ab"]


def test_numbers_reach_a_mapped_file_of_the_other_byte_order(tmp_path):
    held = np.memmap(tmp_path / "rows", ">f4", "w+", shape=2)
    sn.put(held, Spec((), "float32"), 1, 0.5)
    assert held.tolist() == [0, 0.5]


def test_tensors_reach_a_numpy_leaf_among_tensors():
    torch = need("torch")
    buffer = {"r": np.zeros((2, 2), "float32"), "x": torch.zeros(2, 2, 2, dtype=torch.int8)}
    rows = {"r": torch.ones(2, 1), "x": torch.ones(2, 1, 2, dtype=torch.int8)}
    sn.put(buffer, SPEC, (slice(None), [1]), rows)
    assert buffer["r"].tolist() == [[0, 1], [0, 1]]


def test_the_only_row_of_a_batch_is_a_view_too(backend):
    spec = {"r": Spec((), "float32"), "s": sn.SequenceSpec(Spec((), "int8"))}
    batch = sn.zero_spec_nest(spec, 1, backend=backend)
    row = {"r": 1.0, "s": (1,)}
    sn.put(sn.sample_spec_nest(spec, seed=0, backend=backend), spec, (), row)
    if backend in ("numpy", "torch"):
        with pytest.raises(ValueError, match="view of another batch"):
            sn.put(sn.take(batch, spec, 0), spec, (), row)
        assert batch["r"].tolist() == [0]


def test_arguments_are_checked_also_with_no_leaf_to_use_them():
    with pytest.raises(IndexError, match="out of range"):
        sn.put(GOOD, SPEC, 3, {}, partial=True)
    with pytest.raises(ValueError, match="outer_dims"):
        sn.reshape_outer({}, {}, -(10**30))


@pytest.mark.parametrize("order", [1, -1])
def test_a_masked_array_among_lists_is_refused(order):
    with pytest.raises(sn.SpecError, match="masked"):
        sn.convert([[1, 2], np.ma.masked_equal([1, 2], 1)][::order], SPEC["x"])


@pytest.mark.parametrize("mask", [[True] * 4, ["a"] * 3, ([True] * 3,), ([True] * 2,) * 2])
def test_a_mask_that_does_not_fit_is_a_spec_error(mask):
    spec = {"a": Spec((2,), "int8", 0, 2)}
    for call in (
        lambda: sn.sample_spec_nest(spec, seed=0, mask={"a": mask}),
        lambda: sn.FlatLayout(spec, one_hot=True).split(np.zeros(6), mask={"a": mask}),
    ):
        with pytest.raises(sn.SpecError) as caught:
            call()
        assert [fault.path for fault in caught.value.violations] == [("a",)]


def test_a_normalizer_checks_its_mask_in_both_modes():
    torch = need("torch")
    from specnest.interop.torch import RunningNormalizer

    normalizer = RunningNormalizer(SPEC["r"]).eval()
    normalizer(torch.ones(3), mask=torch.tensor(FLAGS))
    with pytest.raises(sn.SpecError, match="mask: expected the value's outer shape"):
        normalizer(torch.ones(2), mask=torch.tensor(FLAGS))


def test_a_number_cannot_stand_for_a_sequence():
    spec = {"r": Spec((), "float32"), "s": sn.SequenceSpec(Spec((), "int8"))}
    with pytest.raises(sn.SpecError, match=r"^s: a number cannot stand for a sequence"):
        sn.where(FLAGS, 0, sn.zero_spec_nest(spec, 3), spec=spec)


def test_where_chooses_whole_sequences_on_every_backend(backend):
    spec = {"r": Spec((), "float32"), "s": sn.SequenceSpec(Spec((2,), "int32"), max_length=3)}
    a, b = (sn.sample_spec_nest(spec, seed, (3,), backend=backend) for seed in (0, 1))
    rows = [sn.take(side, spec, i) for i, side in enumerate([a, b, a])]
    assert_same(sn.where(FLAGS, a, b, spec=spec), sn.stack(rows, spec))


def test_where_asks_for_the_spec_of_graphs_of_which_one_has_no_edges():
    graph = need("gymnasium").spaces.GraphInstance
    nodes = np.zeros((2, 3), "float32")
    batch = graph(nodes, np.zeros(2, "int8"), np.zeros((2, 2), "int32")), graph(nodes, None, None)
    with pytest.raises(sn.SpecError, match="pass spec="):
        sn.where([True, False], batch, batch)


class Task(str, enum.Enum):
    PUSH = "push the block"


READERS = {
    "convert": sn.convert,
    "stack": lambda value, spec: sn.stack([value], spec),
    "put": lambda value, spec: sn.put(sn.zero_spec_nest(spec, 1), spec, 0, value),
}


@pytest.mark.parametrize("call", READERS)
def test_an_enum_of_strings_keeps_its_value(call):
    assert READERS[call](Task.PUSH, Spec((), "string")).item() == "push the block"
    assert sn.put(np.zeros(1, "U20"), Spec((), "string"), 0, Task.PUSH)[0] == "push the block"


@pytest.mark.parametrize("call", READERS)
@pytest.mark.parametrize("number", [1e39, 1e39j])
def test_a_python_number_does_not_overflow_a_complex_leaf(call, number):
    with pytest.raises(sn.SpecError):
        READERS[call](number, Spec((), "complex64"))
