"""take, put, concatenate and reshape_outer."""

import dataclasses
import re
from collections import OrderedDict

import numpy as np
import pytest

import specnest as sn
from specnest import Spec
from support import (
    BACKENDS,
    assert_same,
    corpus,
    has_full_graphs,
    map_nest,
    need,
    to_backend,
    to_numpy,
)

NEST = {"r": Spec((), "float32"), "x": Spec(("T", 2), "uint16")}
EVERY_DTYPE = corpus.EVERY_DTYPE | {"empty": Spec((0,), "float32")}
MUTABLE = [name for name in BACKENDS if name in ("numpy", "torch")]
OUTER = (4, 3, 2)

# No index here selects a row twice.
INDICES = [
    1,
    -1,
    (),
    (1, -2, 0),
    slice(1, None),
    slice(None, None, -2),
    slice(9, None),
    (slice(None), 1),
    np.array([3, 0]),
    np.int8([[-1, 0], [1, 2]]),
    np.array([], "int32"),
    np.array(2, "uint8"),
    (np.array([[0], [2]]), np.array([2, -3])),
    (slice(1, 3), np.array([2, 0]), slice(None)),
    (1, slice(None), np.array([1, 0])),
    (np.array([3, 0]), slice(None, None, -1), np.array([1, 0])),
]
EAGER_INDICES = [
    [2, 1],
    [],
    range(2),
    np.int64(3),
    slice(np.int64(1), np.int32(3)),
    np.array([True, False, True, True]),
    np.zeros(4, bool),
    np.eye(4, 3, dtype=bool),
    (slice(2), np.array([False, True, True])),
    (np.array([True, False, True, False]), np.array([0, 2])),
]


def batch_of(spec, outer, seed=0):
    return sn.sample_spec_nest(spec, seed, outer, sizes={"T": 3} if "'T'" in repr(spec) else None)


def numpy_take(batch, index):
    return map_nest(lambda x: np.array(x[index]), batch)


def numpy_put(batch, index, rows):
    result = map_nest(np.array, batch)
    for key in result:
        result[key][index] = rows[key]
    return result


def array_parts(index):
    parts = index if isinstance(index, tuple) else (index,)
    return [part for part in parts if isinstance(part, np.ndarray)]


def with_arrays(index, arrays):
    """The index with its arrays replaced, so that a mode can trace them."""
    arrays, parts = list(arrays), index if isinstance(index, tuple) else (index,)
    parts = [arrays.pop(0) if isinstance(part, np.ndarray) else part for part in parts]
    return tuple(parts) if isinstance(index, tuple) else parts[0]


def test_take_and_put_index_as_numpy_does(mode):
    spec, indices = {"x": NEST["x"]}, INDICES if mode.traces else INDICES + EAGER_INDICES
    if mode.name in (
        "jax",
        "torch.compile",
    ):  # these compile for long, so they get one of each sort
        indices = [INDICES[3], INDICES[5], INDICES[9], INDICES[-1]]
    batch, other = batch_of(spec, OUTER), batch_of(spec, OUTER, seed=1)
    rows = [numpy_take(other, index) for index in indices]

    def both(batch, buffers, arrays, rows):
        given = [with_arrays(index, parts) for index, parts in zip(indices, arrays, strict=True)]
        taken = [sn.take(batch, spec, index) for index in given]
        return taken, [sn.put(buffers[i], spec, index, rows[i]) for i, index in enumerate(given)]

    arrays = [array_parts(index) for index in indices]
    taken, written = mode.run(both, batch, [batch] * len(indices), arrays, rows)
    assert_same(taken, [numpy_take(batch, index) for index in indices])
    assert_same(written, [numpy_put(batch, *pair) for pair in zip(indices, rows, strict=True)])


def test_every_dtype(mode):
    spec, index = EVERY_DTYPE, np.array([2, 0])
    if mode.name in ("jax", "torch.compile"):  # each leaf takes long to compile
        spec = {name: spec[name] for name in ("bfloat16", "empty")}
    a, b = batch_of(spec, (3, 2)), batch_of(spec, (2, 2), seed=1)

    def operations(a, b, buffer, index):
        joined, flat = sn.concatenate([a, b], spec), sn.reshape_outer(a, spec, -1)
        return sn.take(a, spec, index), sn.put(buffer, spec, index, b), joined, flat

    expected = (
        numpy_take(a, index),
        numpy_put(a, index, b),
        {key: np.concatenate([a[key], b[key]]) for key in a},
        {key: a[key].reshape(6, *spec[key].shape) for key in a},
    )
    assert_same(mode.run(operations, a, b, a, index), expected)


def test_concatenate_and_reshape_outer(mode):
    spec = {"x": NEST["x"]}
    a, b, empty = (batch_of(spec, (2, size), size) for size in (3, 1, 0))

    def operations(a, b, empty):
        joined = [sn.concatenate((a, empty, b), spec, axis=axis) for axis in (1, -1)]
        reshaped = [sn.reshape_outer(a, spec, dims) for dims in ((3, -1), 6, [1, 6, 1])]
        one = sn.reshape_outer(sn.take(a, spec, (slice(1), slice(1))), spec, ())
        return joined, reshaped, one, sn.reshape_outer(empty, spec, (-1, 5))

    joined, reshaped, one, none = mode.run(operations, a, b, empty)
    assert_same(joined, [{key: np.concatenate([a[key], b[key]], 1) for key in a}] * 2)
    assert_same(reshaped, [batch_of(spec, dims, 3) for dims in ((3, 2), 6, (1, 6, 1))])
    assert_same(one, numpy_take(a, (0, 0)))
    assert_same(none, batch_of(spec, (0, 5)))


def test_strings(backend):
    spec = {"s": Spec((), "string"), "n": Spec((), "int32")}
    batch = to_backend({"s": np.array(["a", "bcd", "ef"]), "n": np.int32([1, 2, 3])}, backend)
    index = to_backend(np.array([2, 0]), backend)
    taken = sn.take(batch, spec, index)
    assert to_numpy(sn.take(batch, spec, 1))["s"] == "bcd"
    assert " ".join(to_numpy(sn.concatenate([taken, batch], spec))["s"]) == "ef a a bcd ef"
    assert to_numpy(sn.reshape_outer(taken, spec, (2, 1)))["s"].tolist() == [["ef"], ["a"]]
    written = sn.put(batch, spec, 1, {"s": "xy", "n": 7})
    assert_same(written, {"s": np.array(["a", "xy", "ef"]), "n": np.int32([1, 7, 3])})
    assert to_numpy(batch)["s"][1] == ("xy" if backend in MUTABLE else "bcd")


def gradient_of(backend, function, x):
    """Of the sum of the function's result."""
    x = to_backend(x, backend)
    if backend == "jax":
        return need("jax").grad(lambda x: function(x).sum())(x)
    if backend == "torch":
        return need("torch").autograd.grad(function(x.requires_grad_()).sum(), x)[0]
    tf = need("tensorflow")
    with tf.GradientTape() as tape:
        tape.watch(x)
        total = tf.reduce_sum(function(x))
    return tf.convert_to_tensor(tape.gradient(total, x))


SCALAR = Spec((), "float32")


@pytest.mark.parametrize("name", BACKENDS[1:])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: sn.take(x, SCALAR, np.array([2, 2, 0])), [1, 0, 2]),
        (lambda x: sn.take(x, SCALAR, slice(1, None)), [0, 1, 1]),
        (lambda x: sn.put(x * 2, SCALAR, 1, 5.0), [2, 0, 2]),
        (lambda x: sn.put(x * 0, SCALAR, np.array([1, 1, 0]), x), [0, 1, 1]),
        (lambda x: sn.concatenate([x, x], SCALAR), [2, 2, 2]),
        (lambda x: sn.reshape_outer(x, SCALAR, (3, 1)), [1, 1, 1]),
        (lambda x: sn.pad([x, x[:1]], Spec(("T",), "float32"))[0], [2, 1, 1]),
        (lambda x: sn.stack(sn.unstack(x, SCALAR)[1:], SCALAR), [0, 1, 1]),
        (lambda x: sn.where(np.array([True, False, True]), x, x * 3), [1, 3, 1]),
    ],
)
def test_gradients(name, function, expected):
    assert_same(gradient_of(name, function, np.float32([1, 2, 3])), np.float32(expected))


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        (4, IndexError, "index 4 is out of range for outer dim 0, of size 4"),
        (-5, IndexError, "index -5 is out of range"),
        (2**70, IndexError, "out of range"),
        (np.array([0, 4]), IndexError, "index 4 is out of range"),
        (np.array([2**64 - 1], "uint64"), IndexError, "out of range"),
        ((0, np.array([-4])), IndexError, "outer dim 1, of size 3"),
        ((np.array([], int), 3), IndexError, "outer dim 1, of size 3"),
        ((0, 0, 0), IndexError, r"more entries than the outer shape \(4, 3\)"),
        (np.ones(3, bool), IndexError, r"bool index of shape \(3,\)"),
        (np.ones((4, 3, 3), bool), IndexError, "bool index of shape"),
        ((np.arange(2), np.arange(3)), IndexError, "do not broadcast"),
        (slice(None, None, 0), ValueError, "step cannot be 0"),
        (slice(0.5), TypeError, "slice must be of integers"),
        (np.array([1.0]), TypeError, "got float64"),
        (np.array(True), TypeError, "got bool"),
        ([[0], [1, 2]], TypeError, "index must be"),
        *[(index, TypeError, "index must be") for index in (True, 1.0, None, ..., "r")],
    ],
)
def test_a_wrong_index(backend, index, error, message):
    batch = to_backend(batch_of(NEST, (4, 3)), backend)
    index = with_arrays(index, to_backend(array_parts(index), backend))
    with pytest.raises(error, match=f"^r: .*{message}"):
        sn.take(batch, NEST, index)
    with pytest.raises(error, match=f"^r: .*{message}"):
        sn.put(batch, NEST, index, batch)


def test_what_tracing_refuses(mode):
    if mode.traces:
        x = np.int8([1, 2])
        with pytest.raises(Exception, match="traced bool index"):
            mode.run(lambda x: sn.take(x, Spec((), "int8"), x > 1), x)
        with pytest.raises(Exception, match="may not fit int8"):
            mode.run(lambda x, new: sn.put(x, Spec((), "int8"), 0, new), x, np.int32(1))


def test_constants_beside_traced_data(mode):
    def function(x):
        x = sn.put(x, SCALAR, -1, 9)
        return sn.put(x, SCALAR, [1, 0], sn.take(x, SCALAR, [2, 1]))

    assert_same(mode.run(function, np.float32([1, 2, 3])), np.float32([2, 9, 9]))


PAIR = {"a": Spec((), "float32"), "z": Spec((2,), "int8")}


@pytest.mark.parametrize(
    ("z", "error", "message"),
    [
        (np.int8([1, 2]), ValueError, "z: rows must have shape (2, 2), got (2,)"),
        (np.int8([[1, 2]]), ValueError, "z: rows must have shape (2, 2), got (1, 2)"),
        (np.ones((2, 1), "int8"), ValueError, "z: rows must have shape (2, 2), got (2, 1)"),
        (1, ValueError, "z: rows must have shape (2, 2), got ()"),
        (np.full((2, 2), 300), ValueError, "z: 300 at [0, 0] is outside the range of int8"),
        (np.full((2, 2), 1.5), ValueError, "z: 1.5 at [0, 0] is not a whole number"),
        (np.full((2, 2), "1"), TypeError, "z: expected int8 values"),
        (None, ValueError, "z: expected int8 values, got None"),
    ],
)
def test_a_failed_put_writes_nothing(backend, z, error, message):
    buffer = sn.zero_spec_nest(PAIR, 3, backend=backend)
    with pytest.raises(error, match=f"^{re.escape(message)}"):
        sn.put(buffer, PAIR, slice(2), {"a": np.float32([1, 1]), "z": z})
    assert_same(buffer, sn.zero_spec_nest(PAIR, 3))


def test_put_casts_what_fits(backend):
    buffer = sn.zero_spec_nest(PAIR, 2, backend=backend)
    result = sn.put(buffer, PAIR, 1, {"z": np.array([-128.0, 127.0]), "a": 0.1})
    assert_same(result, {"a": np.float32([0, 0.1]), "z": np.int8([[0, 0], [-128, 127]])})
    assert (result is buffer) == (backend in MUTABLE)
    with pytest.raises(ValueError, match=r"^a: .*outside the range of float32"):
        sn.put(buffer, PAIR, 1, {"z": np.int8([1, 1]), "a": np.float64(1e300)})


def test_the_last_of_equal_indices_wins(backend):
    index, rows = np.arange(5000) % 2 - 1, np.arange(5000, dtype="float32")
    for step in (1, 2):
        buffer = to_backend(np.zeros(3 * step, "float32"), backend)[::step]
        assert_same(sn.put(buffer, SCALAR, index, rows), np.float32([4999, 0, 4998]))


def test_put_checks_that_it_can_write():
    spec = {"a": SCALAR, "s": Spec((), "string")}
    buffer = {"a": np.zeros(2, "float32"), "s": np.array(["ab", "cd"])}
    with pytest.raises(ValueError, match=r"^s: .*would cut a string short"):
        sn.put(buffer, spec, 0, {"a": 1.0, "s": "long"})
    frozen = np.zeros((2, 2), "int8")
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match=r"^z: buffer is read-only"):
        sn.put({"a": buffer["a"], "z": frozen}, PAIR, 0, {"a": 1.0, "z": np.int8([1, 2])})
    assert not buffer["a"].any()


@pytest.mark.parametrize("name", MUTABLE)
@pytest.mark.parametrize("step", [1, 2])
def test_rows_and_index_may_be_the_buffer_itself(name, step):
    spec = [Spec((), "int64")] * 2
    a, b = (
        x[::step] for x in to_backend([np.repeat(x, step) for x in ([1, 2, 0], [3, 4, 5])], name)
    )
    sn.put([a, b], spec, a, [b, a])
    assert_same([a, b], [np.int64([5, 3, 4]), np.int64([0, 1, 2])])


def test_rows_may_be_another_mapping_of_the_buffers_file(tmp_path):
    buffer = sn.allocate(SCALAR, 3, path=tmp_path / "rows")
    buffer[:] = 1, 2, 3
    again = sn.allocate(SCALAR, path=tmp_path / "rows", mode="r")
    sn.put(buffer, SCALAR, np.array([1, 2, 0]), again)
    assert again.tolist() == [3, 1, 2]
    sn.stack(sn.unstack(again, SCALAR)[::-1], SCALAR, out=buffer)
    assert again.tolist() == [2, 1, 3]


@pytest.mark.parametrize("name", MUTABLE)
def test_ints_and_slices_give_views_and_arrays_copies(name):
    x = to_backend(np.zeros(3, "float32"), name)
    taken = [sn.take(x, SCALAR, index) for index in (0, slice(1), np.array([0]))]
    x += 1
    assert [float(rows.sum()) for rows in taken] == [1, 1, 0]


@pytest.mark.parametrize(
    "operation",
    [
        lambda value: sn.take(value, PAIR, 0),
        lambda value: sn.take(value, PAIR, np.array([0])),
        lambda value: sn.put(value, PAIR, 0, sn.zero_spec_nest(PAIR)),
        lambda value: sn.concatenate([sn.zero_spec_nest(PAIR, 2), value], PAIR),
        lambda value: sn.reshape_outer(value, PAIR, -1),
        lambda value: sn.pad([value], PAIR),
    ],
)
def test_the_value_must_fit_the_spec(backend, operation):
    for z in (np.zeros((2, 2), "int16"), np.zeros((2, 3), "int8"), np.zeros((1, 2), "int8")):
        with pytest.raises(ValueError, match=r"\bz\b"):
            operation(to_backend({"a": np.zeros(2, "float32"), "z": z}, backend))


@pytest.mark.parametrize(
    ("outers", "axis", "message"),
    [
        ([], 0, "at least one batch"),
        ([(), ()], 0, r"^r: axis 0 is no dim of the outer shape \(\)"),
        ([(2,), (2,)], 1, "^r: axis 1 is no dim"),
        ([(2,), (2,)], -2, "^r: axis -2 is no dim"),
        ([(2, 3), (2, 4)], 0, r"^\[1\]\.r: has shape \(2, 4\), but item 0 has \(2, 3\)"),
        ([(2,), ()], 0, r"^\[1\]\.r: has shape"),
    ],
)
def test_concatenate_refuses(backend, outers, axis, message):
    spec = {"r": Spec((), "float32"), "x": Spec((2,), "float32")}
    with pytest.raises(ValueError, match=message):
        sn.concatenate(
            [to_backend(batch_of(spec, dims), backend) for dims in outers], spec, axis=axis
        )


def test_concatenate_never_joins_unequal_named_dims():
    short, long = (sn.zero_spec_nest(NEST, 1, sizes={"T": size}) for size in (1, 2))
    with pytest.raises(ValueError, match=r"^\[1\]\.x: has shape"):
        sn.concatenate([short, long], NEST)


@pytest.mark.parametrize(
    ("outer", "dims", "message"),
    [
        (6, (4,), r"^r: outer shape \(6,\) cannot become \(4,\)"),
        (6, (4, -1), "^r: outer shape .* cannot become"),
        (0, (0, -1), "^r: outer shape .* cannot become"),
        (6, (-1, -1), "only one -1"),
        (6, (-2, -3), "outer_dims"),
    ],
)
def test_reshape_outer_refuses(outer, dims, message):
    with pytest.raises(ValueError, match=message):
        sn.reshape_outer(batch_of(NEST, outer), NEST, dims)


@dataclasses.dataclass(frozen=True)
class Step:
    reward: object
    extras: object


def test_the_datas_containers_are_kept(backend):
    spec = Step(SCALAR, {"a": SCALAR, "b": None, "c": SCALAR})
    x = to_backend(np.float32([1, 2]), backend)
    batch = Step(x, OrderedDict(c=x + 1, b=None, a=x + 2))
    for result in (
        sn.take(batch, spec, 0),
        sn.take(batch, spec, np.array([0])),
        sn.put(batch, spec, 0, sn.zero_spec_nest(spec)),
        sn.concatenate([batch, batch], spec),
        sn.reshape_outer(batch, spec, (1, 2)),
        sn.pad([batch], spec)[0],
    ):
        assert (type(result), type(result.extras)) == (Step, OrderedDict)
        assert list(result.extras) == ["c", "b", "a"]


def test_tensordicts_get_their_batch_size():
    torch, TensorDict = need("torch"), need("tensordict").TensorDict
    spec = {"r": SCALAR, "agents": {"x": Spec((5, 2), "float32")}}
    agents = TensorDict({"x": torch.zeros(4, 3, 5, 2)}, [4, 3, 5])
    batch = TensorDict({"r": torch.zeros(4, 3), "agents": agents}, [4, 3])
    for result, size in [
        (sn.take(batch, spec, 1), (3,)),
        (sn.take(batch, spec, (slice(2), 0)), (2,)),
        (sn.take(batch, spec, torch.tensor([[0, 1]])), (1, 2, 3)),
        (sn.concatenate([batch, batch], spec, axis=1), (4, 6)),
        (sn.reshape_outer(batch, spec, -1), (12,)),
        (sn.pad([batch], spec)[0], (1, 4, 3)),
        (sn.stack([batch], spec), (1, 4, 3)),
        (sn.unstack(batch, spec)[0], (3,)),
    ]:
        assert (result.batch_size, result["agents"].batch_size) == (size, (*size, 5))
    assert sn.put(batch, spec, (0, 0), {"r": 2.0, "agents": agents[0, 0]}) is batch
    assert batch["r"].sum() == 2


def test_a_nest_without_leaves():
    assert sn.take({"a": None}, {"a": None}, 3) == {"a": None}
    assert (
        sn.put({}, {}, 3, {}) == sn.concatenate([{}, {}], {}) == sn.reshape_outer({}, {}, 2) == {}
    )


def test_symbolic_sizes_and_numpy_arguments_in_pytorch():
    ragged = Spec(("T",), "float32")

    def function(x, index, row):
        x = sn.put(x, SCALAR, 0, row)
        joined = sn.concatenate([x, sn.take(x, SCALAR, index)], SCALAR)
        return sn.reshape_outer(joined, SCALAR, (-1, 1)), sn.pad([x, x[:2]], ragged)

    compiled = need("torch").compile(
        function, fullgraph=has_full_graphs(), backend="eager", dynamic=True
    )
    for size in (3, 5):
        x, others = np.arange(size, dtype="float32"), (np.array([1, -1]), np.array(7, "float32"))
        assert_same(compiled(to_backend(x, "torch"), *others), function(x, *others))


def test_sizes_unknown_until_a_graph_runs():
    tf = need("tensorflow")

    def function(x, index):
        taken = [sn.take(x, SCALAR, i) for i in (-1, index, (slice(None, None, -1), index))]
        written = sn.put(x, SCALAR, index, taken[1] * 2)
        return taken, written, sn.concatenate([x, x], SCALAR), sn.reshape_outer(x, SCALAR, (-1, 2))

    x, index = np.arange(12, dtype="float32").reshape(3, 4), np.int32([-1, 0])
    signature = [tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int32)]
    got = tf.function(function, input_signature=signature)(x, index)
    taken, written = [x[-1], x[index], x[::-1, index]], x * np.float32([[2], [1], [2]])
    assert_same(got, (taken, written, np.concatenate([x, x]), x.reshape(-1, 2)))


def test_sequences_and_tuples_of_strings(backend):
    spec = {"r": SCALAR, "s": sn.SequenceSpec(Spec((), "int8", 0, 9)), "t": Spec((), "string")}

    def batch(*rows):
        r = to_backend(np.float32(rows), backend)
        return {"r": r, "s": tuple((row,) * row for row in rows), "t": tuple(map(str, rows))}

    def rows_in(value):
        r, t = to_numpy([value["r"], np.array(value["t"])])
        assert value["s"] == batch(*map(int, r))["s"]
        assert t.tolist() == [str(int(row)) for row in r]
        return r.tolist()

    assert rows_in(sn.take(batch(0, 1, 2), spec, np.array([2, 0]))) == [2, 0]
    assert sn.take(batch(0, 1, 2), spec, 2)["s"] == (2, 2)
    assert rows_in(sn.concatenate([batch(1), batch(2, 0)], spec)) == [1, 2, 0]
    assert rows_in(sn.stack(sn.unstack(batch(2, 2), spec), spec)) == [2, 2]
    assert sn.reshape_outer(batch(0, 1), spec, (2, 1))["s"] == (((),), ((1,),))
    assert rows_in(sn.put(batch(0, 1, 2), spec, slice(2), batch(3, 4))) == [3, 4, 2]
    assert rows_in(sn.put(batch(0, 1), spec, 0, {"r": 2.0, "s": (2, 2), "t": "2"})) == [2, 1]
    assert sn.map_leaves(lambda _, x: len(x), spec, batch(2)) == {"r": 1, "s": 1, "t": 1}


def test_a_tuple_in_a_tuple_cannot_be_written():
    buffer = (np.zeros(1, "float32"), ("a",))
    with pytest.raises(TypeError, match=r"^\[1\]: .*cannot be written in place"):
        sn.put(buffer, (SCALAR, Spec((), "string")), 0, (1.0, "b"))
    assert not buffer[0].any()


def test_a_tensordict_may_leave_out_a_key_whose_spec_is_none():
    batch = need("tensordict").TensorDict({"x": need("torch").ones(2)}, [2])
    assert sn.take(batch, {"a": None, "x": SCALAR}, slice(1)).batch_size == (1,)
