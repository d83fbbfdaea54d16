import copy
import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
from specnest import FlatLayout, Spec
from support import INTEGERS, MODES, assert_same, need, to_backend, to_numpy

NEST = {
    "speed": Spec((2,), "float32", 0, [4, np.inf]),
    "pixels": Spec((2,), "uint8"),
    "moves": Spec((2,), "int64", [-1, 0], [1, 4]),
    "gear": Spec((), "int32", 1, 3),
    "done": Spec((), "bool"),
}
LAYOUT = FlatLayout(NEST, one_hot={"moves": True, "gear": True}, normalize=True, order="given")
VALUE = {
    "speed": np.float32([[1, 7], [4, 0]]),
    "pixels": np.uint8([[0, 255], [255, 0]]),
    "moves": np.int64([[-1, 4], [1, 2]]),
    "gear": np.int32([2, 3]),
    "done": np.array([True, False]),
}
VECTOR = np.float32(
    [
        [-0.5, 7, -1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0, 1],
        [1, 0, 1, -1, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 1, -1],
    ]
)

# Eager JAX compiles every operation on its own, which is slow and shows no more than jax.jit.
quick_modes = pytest.mark.parametrize(
    "mode", [it for it in MODES if it.name != "jax"], indirect=True, ids=lambda mode: mode.name
)


def _rows(nest, index):
    return {key: leaf[index] for key, leaf in nest.items()}


def _both_ways(value, vector):
    return LAYOUT.flatten(value), LAYOUT.unflatten(vector)


def test_there_and_back(mode):
    assert_same(mode.run(_both_ways, VALUE, VECTOR), (VECTOR, VALUE))


@pytest.mark.parametrize("index", [0, slice(0), None], ids=["no dims", "empty", "two dims"])
def test_other_outer_dims(backend, index):
    value, vector = _rows(VALUE, index), VECTOR[index]
    # Eager JAX would compile each operation on its own.
    both_ways = need("jax").jit(_both_ways) if backend == "jax" else _both_ways
    assert_same(both_ways(*to_backend((value, vector), backend)), (vector, value))


def test_size_slices_and_order():
    assert LAYOUT.size == 16
    assert [(s.start, s.stop) for s in LAYOUT.slices.values()] == [
        *[(0, 2), (2, 4), (4, 12), (12, 15), (15, 16)]
    ]
    x = Spec((), "float32")
    nest = {"b": [{"z": x, "y": x}, x], "a": x}
    value = {"a": 4.0, "b": [{"y": 2.0, "z": 1.0}, 3.0]}
    assert FlatLayout(nest, order="given").flatten(value).tolist() == [1, 2, 3, 4]
    assert FlatLayout(nest).flatten(value).tolist() == [4, 2, 1, 3]
    assert FlatLayout(nest).slices == sn.flat_slices(nest)


def test_one_hot_may_name_a_whole_part():
    part = {"n": Spec((), "int8", 0, 2), "x": Spec((), "float32"), "b": Spec((), "bool")}
    nest = (part, part, [part["n"], part["n"]])
    assert FlatLayout(nest, one_hot=[True, None, (False, True)]).size == 5 + 3 + 4
    assert FlatLayout(nest, one_hot=True).size == 5 + 5 + 6


@quick_modes
def test_masks(mode):
    layout = FlatLayout({key: NEST[key] for key in ("moves", "gear")}, one_hot=True, order="given")
    # A column for each of -1 to 4, of which each element has only some.
    moves = np.array([[[0, 1, 1, 1, 1, 1], [1, 0, 0, 0, 1, 0]]] * 3, bool)
    own_places = np.array([[0, 1, 1, 0, 0, 0, 1, 0]] * 3, bool)
    masks = [
        {"moves": moves, "gear": np.int8([1, 0, 1])},
        {"moves": own_places, "gear": np.array([[True, False, True]] * 3)},
        {"moves": (np.int8([0, 1, 1]), np.int8([0, 0, 0, 1, 0])), "gear": np.int8([1, 0, 1])},
    ]
    scores = np.float32([[9, 1, 2, 9, 9, 9, 1, 9, 1, 9, 2], [-np.inf] * 11, [np.nan] * 11])

    def choose(scores, masks):
        return [layout.unflatten(scores, mask=mask) for mask in masks]

    expected = {"moves": np.int64([[1, 3], [0, 3], [0, 3]]), "gear": np.int32([3, 1, 1])}
    assert_same(mode.run(choose, scores, masks), [expected] * 3)


@given(st.lists(st.tuples(st.integers(0, 90), st.integers(1, 6)), min_size=1), st.data())
def test_one_hot_against_a_loop(ranges, data):
    dtype = data.draw(st.sampled_from(INTEGERS))
    base = data.draw(st.sampled_from([0, int(np.iinfo(dtype).min), int(np.iinfo(dtype).max) - 95]))
    options = [[base + low + step for step in range(count)] for low, count in ranges]
    spec = Spec((len(ranges),), dtype, [o[0] for o in options], [o[-1] for o in options])
    layout, value = FlatLayout(spec, one_hot=True), sn.sample_spec_nest(spec, 0)
    hot = [x == option for x, own in zip(value.tolist(), options, strict=True) for option in own]
    assert_same(layout.flatten(value), np.float32(hot))
    scores = np.random.default_rng(0).normal(size=layout.size)
    remaining = iter(scores)
    best = [max((next(remaining), option) for option in own)[1] for own in options]
    assert_same(layout.unflatten(scores), np.array(best, dtype))


@quick_modes
def test_normalized_integers_far_from_zero(mode):
    layout = FlatLayout(Spec((2,), "uint64", [2**63 - 2, 0], [2**63 + 2, 4]), normalize=True)
    value = np.uint64([[2**63 - 2, 0], [2**63 + 1, 3], [2**63 + 2, 4]])
    vector = np.float32([[-1, -1], [0.5, 0.5], [1, 1]])
    got = mode.run(lambda x, y: (layout.flatten(x), layout.unflatten(y)), value, vector)
    assert_same(got, (vector, value))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_normalized_integers_keep_their_ends(dtype):
    least, greatest = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    assert FlatLayout(Spec((), dtype), normalize=True).flatten(greatest) == 1
    for ends in [
        (least, greatest),
        (least, least + 3),
        (greatest - 3, greatest),
        (0, greatest - 1),
    ]:
        layout, value = FlatLayout(Spec((), dtype, *ends), normalize=True), np.array(ends, dtype)
        assert_same(layout.flatten(value), np.float32([[-1], [1]]))
        assert_same(layout.unflatten(np.float32([[-1], [1]])), value)


def test_a_value_outside_far_bounds_does_not_wrap():
    layout = FlatLayout(Spec((), "uint64", 2**60, 2**60 + 4), normalize=True)
    assert layout.flatten(np.uint64(0)) == np.float32(-(2**59))
    assert layout.unflatten(np.float32([[-1e30], [1e30]])).tolist() == [2**60, 2**60 + 4]


def test_normalized_floats_are_those_of_normalize():
    nest = [
        Spec((3,), "float32", [0.1, -1e8, 5], [0.7, 0.3, 5]),
        Spec((), "float64", -1e300, 1e300),
    ]
    value, layout = (
        sn.sample_spec_nest(nest, 0, 9),
        FlatLayout(nest, normalize=True),
    )
    vector = layout.flatten(value)
    assert_same(vector, sn.flatten(sn.normalize(value, nest), nest))
    assert_same(layout.unflatten(vector), sn.denormalize(sn.unflatten(vector, nest), nest))


@quick_modes
def test_named_dims_and_a_layout_made_inside_compiled_code(mode):
    nest = {"a": Spec(("T", 2), "int32", 0, [1, 2])}
    value = {"a": np.int32([[[0, 2], [1, 0]]])}
    vector = np.float32([[1, 0, 0, 0, 1, 0, 1, 1, 0, 0]])

    def both_ways(value, vector):
        layout = FlatLayout(nest, one_hot={"a": True}, order="given", sizes={"T": 2})
        return layout.flatten(value)[..., layout.slices["a"]], layout.unflatten(vector)

    assert_same(mode.run(both_ways, value, vector), (vector, value))


@quick_modes
def test_a_one_hot_leaf_keeps_a_one_in_each_group(mode):
    nest = {"a": sn.OneHotSpec([2, 3], "int8", shape=(1,))}
    layout = FlatLayout(nest, one_hot=True, normalize=True)
    scores, mask = np.float32([[1, 2, 5, 4, 3]]), {"a": np.array([[[1, 1, 0, 1, 1]]], bool)}

    def choose(scores, mask):
        masked = layout.unflatten(scores, mask=mask)
        return sn.unflatten(scores, nest)["a"], masked["a"], layout.flatten(masked)

    best, allowed = np.int8([[[0, 1, 1, 0, 0]]]), np.int8([[[0, 1, 0, 1, 0]]])
    assert_same(mode.run(choose, scores, mask), (best, allowed, np.float32(allowed[0])))


def test_a_batch_size_that_is_unknown_while_tracing():
    tf = need("tensorflow")

    def there_and_back(value, mask):
        vector = LAYOUT.flatten(sn.convert(value, NEST))
        return vector, LAYOUT.unflatten(vector, mask={"moves": mask})

    signature = {key: tf.TensorSpec((None, *x.shape[1:]), x.dtype) for key, x in VALUE.items()}
    traced = tf.function(there_and_back, [signature, tf.TensorSpec((None, 2, 6), "bool")])
    assert_same(traced(VALUE, np.ones((2, 2, 6), bool)), (VECTOR, VALUE))


def test_gradients():
    torch, jax = need("torch"), need("jax")
    speed = torch.tensor(VALUE["speed"], requires_grad=True)
    LAYOUT.flatten(to_backend(VALUE, "torch") | {"speed": speed}).sum().backward()
    assert speed.grad.tolist() == [[0.5, 1]] * 2
    layout = FlatLayout(NEST["speed"], normalize=True)
    slopes = jax.grad(lambda vector: layout.unflatten(vector).sum())(jax.numpy.zeros(2))
    assert slopes.tolist() == [2, 1]


def test_as_a_static_argument_in_32_bits():
    jax, traces = need("jax"), []

    def encode(layout, value):
        traces.append(layout)
        return layout.flatten(value)

    compiled = jax.jit(encode, static_argnums=0)
    for layout in (LAYOUT, pickle.loads(pickle.dumps(LAYOUT))):
        assert_same(compiled(layout, VALUE), VECTOR)
    assert len(traces) == 1


@dataclasses.dataclass
class Action:
    torque: object
    grip: object


def test_dataclasses_and_tensordicts():
    layout = FlatLayout(Action(Spec((), "float32"), Spec((), "int8", 0, 1)), one_hot={"grip": True})
    assert layout.flatten(Action(5.0, 1)).tolist() == [5, 0, 1]
    assert layout.unflatten(np.float32([5, 0, 1])) == Action(5, 1)
    held = need("tensordict").TensorDict(to_backend(VALUE, "torch"), [2])
    assert_same(LAYOUT.flatten(held), VECTOR)
    assert_same(to_numpy(LAYOUT.unflatten(LAYOUT.flatten(held))), VALUE)


def test_equality_copies_and_repr():
    spec = {"b": Spec(("T",), "int8", 0, 1), "a": Spec(("U",), "float32", 0, 1)}
    sizes = {"T": 2, "U": 1}
    options = [{}, {"one_hot": True}, {"normalize": True}, {"order": "given"}, {"dtype": "float64"}]
    layouts = [FlatLayout(spec, sizes=sizes, **option) for option in options]
    layouts.append(FlatLayout(spec, sizes={"T": 1, "U": 2}))
    assert len(set(layouts)) == 6
    assert FlatLayout(spec, one_hot={"b": True}, sizes={"U": 1, "T": 2}) == layouts[1]
    for layout in layouts:
        assert pickle.loads(pickle.dumps(layout)) == copy.deepcopy(layout) == layout
        assert eval(repr(layout), vars(sn).copy()) == layout
    with pytest.raises(AttributeError, match="immutable"):
        LAYOUT.size = 3


def _masked(**mask):
    return LAYOUT.unflatten(VECTOR, mask=mask)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: FlatLayout(NEST, order="own"), ValueError, "order must be"),
        (lambda: FlatLayout(NEST, normalize={"speed": True}), TypeError, "must be a bool"),
        (lambda: FlatLayout(NEST, dtype="int32"), TypeError, "float dtype"),
        (lambda: FlatLayout(NEST, one_hot={"geer": True}), ValueError, "geer: .*mean 'gear'"),
        (lambda: FlatLayout(NEST, one_hot={"gear": "yes"}), TypeError, "^gear: .*a bool"),
        (lambda: FlatLayout(NEST, one_hot={"speed": True}), TypeError, "^speed: only an integer"),
        (lambda: FlatLayout(NEST, one_hot=["gear"]), ValueError, "the spec has a mapping"),
        (lambda: FlatLayout({"s": Spec((), "string")}), TypeError, "^s: a string"),
        (lambda: FlatLayout({"t": Spec(("T",), "int8")}), ValueError, "^t: .*needs a size"),
        (lambda: FlatLayout([Spec((), "int32")], one_hot=True), ValueError, "too many values"),
        (
            lambda: FlatLayout(Spec(2, "int64", 0, [1, np.inf]), one_hot=True),
            ValueError,
            "too many",
        ),
        (
            lambda: FlatLayout([Spec(("T",), "int8")], sizes={"T": 2}).flatten([np.int8([1])]),
            ValueError,
            r"^\[0\]: .*shape \(2,\), got \(1,\)",
        ),
        (
            lambda: LAYOUT.flatten(VALUE | {"moves": np.int64([[0, 0], [2, 0]])}),
            ValueError,
            r"^moves: 2 at \[1, 0\] is not one of",
        ),
        (lambda: _masked(gear=[0, 0, 0]), ValueError, r"^gear: the mask allows no value"),
        (
            lambda: _masked(moves=[1, 0, 0, 0, 0, 0]),
            ValueError,
            r"^moves: .*no value in row \[0, 1",
        ),
        (lambda: _masked(gear=np.int8([[2, 0, 0]] * 2)), ValueError, "^gear: .*0 and 1"),
        (lambda: _masked(gear=[1, 0]), ValueError, "^gear: a mask of shape"),
        (lambda: _masked(done=[1, 0]), ValueError, "^done: .*not one-hot"),
        (lambda: LAYOUT.unflatten(VECTOR[:, 1:]), ValueError, "must have 16 numbers"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize("bounds", [(None, None), (0, None), (2**29, None), (None, 2**30)])
def test_an_open_end_is_the_spec_dtypes_in_32_bit_jax_too(dtype, bounds):
    jnp, value = need("jax.numpy"), np.array([2**30], dtype)
    layout = sn.FlatLayout(Spec((), dtype, *bounds), normalize=True)
    vector = layout.flatten(value)
    np.testing.assert_allclose(layout.flatten(jnp.asarray(value)), vector, atol=1e-6)
    assert layout.unflatten(jnp.asarray(vector)).tolist() == layout.unflatten(vector).tolist()
