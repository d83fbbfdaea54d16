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
    if dtype.endswith(("32", "64")):  # whose limits are no bounds
        least, greatest = least + (least < 0), greatest - 1
    else:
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


UNBOUNDED = [
    *[Spec((), dtype) for dtype in ("int32", "uint32", "int64", "uint64")],
    Spec((), "int32", 0),
    Spec((), "int32", None, 100),
    Spec((), "int64", 0, 2**31 - 1),
    Spec((), "int64", -(2**31), 100),
    Spec((), "uint64", 0, 2**32 - 1),
    Spec((), "uint64", 0, 2**63 - 1),
    Spec((), "float64", np.finfo("float32").min, np.finfo("float32").max),
    Spec((), "float64", 0, 3.4028235e38),
]


@quick_modes
def test_the_limit_of_a_wide_dtype_is_no_bound(mode):
    layout = FlatLayout(UNBOUNDED, normalize=True)
    value = [np.array([0, 3, 100], spec.dtype) for spec in UNBOUNDED]
    vector = np.float32([[0], [3], [100]]).repeat(len(UNBOUNDED), 1)
    got = mode.run(lambda x, y: (layout.flatten(x), layout.unflatten(y)), value, vector)
    assert_same(got, (vector, value))


@quick_modes
def test_bounded_elements_beside_unbounded_ones_still_scale(mode):
    nest = [
        Spec((3,), "int32", 0, [4, np.inf, 2]),
        Spec((2,), "int64", [2**40, 0], [2**40 + 4, np.inf]),
        Spec((), "uint32", 0, 4),
        Spec((), "uint8"),
    ]
    layout = FlatLayout(nest, normalize=True)
    value = [np.int32([1, 100, 2]), np.int64([2**40 + 3, 7]), np.uint32(3), np.uint8(255)]
    vector = np.float32([-0.5, 100, 1, 0.5, 7, 0.5, 1])
    got = mode.run(lambda x, y: (layout.flatten(x), layout.unflatten(y)), value, vector)
    assert_same(got, (vector, value))


@pytest.mark.parametrize("maximum", [None, [2**30, np.inf]])
def test_an_unscaled_integer_is_not_rounded(backend, maximum):
    layout = FlatLayout({"n": Spec((2,), "int64", 0, maximum)}, normalize=True)
    assert float(layout.flatten(to_backend({"n": np.int64([0, 2**30])}, backend))[1]) == 2**30
    for large in (2**24 + 1, 2**63 - 1):
        with pytest.raises(ValueError, match=rf"^n: {large} at \[1\] would be rounded"):
            layout.flatten(to_backend({"n": np.int64([0, large])}, backend))


def test_one_hot_for_a_container_leaves_out_what_is_no_choice():
    image, gear = Spec((84, 84, 3), "uint8"), Spec((), "int64", 1, 3)
    others = [Spec((), "uint8", 0, 255), Spec((), "int16"), Spec((), "int32"), Spec((), "int64", 0)]
    nest, plain = {"seen": {"image": image, "others": others}, "gear": gear}, 84 * 84 * 3 + 4
    assert FlatLayout(nest, one_hot=True).size == plain + 3
    assert FlatLayout(nest, one_hot={"seen": True}).size == plain + 1
    assert sn.flat_slices(nest, one_hot=True) == FlatLayout(nest, one_hot=True).slices
    assert FlatLayout({"byte": others[0]}, one_hot={"byte": True}).size == 256
    assert FlatLayout(others[0], one_hot=True).size == 256
    assert sn.flatten(np.uint8(9), others[0], one_hot=True).shape == (256,)


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_tuple_of_masks_means_the_same_for_any_batch(backend, rows):
    layout = FlatLayout(Spec((2,), "int64", 0, 1), one_hot=True)
    mask = to_backend((np.array([[1, 0]] * rows), np.array([[0, 1]] * rows)), backend)
    scores = to_backend(np.zeros((rows, 4), "float32"), backend)
    assert to_numpy(layout.unflatten(scores, mask=mask)).tolist() == [[0, 1]] * rows
    assert to_numpy(layout.split(scores, mask=mask)).argmax(-1).tolist() == [[0, 1]] * rows


def test_gymnasiums_mask_of_a_multi_binary():
    layout = FlatLayout(need("gymnasium").spaces.MultiBinary(3), one_hot=True)
    scores = np.float32([9, 0, 0, 9, 0, 9])
    for each in (
        layout,
        pickle.loads(pickle.dumps(layout)),
        FlatLayout.from_json(layout.to_json()),
    ):
        assert each.unflatten(scores, mask=np.int8([1, 0, 2])).tolist() == [1, 0, 1]


def test_a_mask_for_elements_whose_bounds_lie_far_apart():
    layout = FlatLayout(Spec((2,), "int64", [0, 2**40], [1, 2**40 + 2]), one_hot=True)
    assert layout.unflatten(np.ones(5), mask=[0, 1, 0, 0, 1]).tolist() == [1, 2**40 + 2]


@pytest.mark.parametrize(
    ("call", "also", "path", "kind"),
    [
        (lambda: LAYOUT.flatten(VALUE | {"gear": [[2]]}), ValueError, ("gear",), None),
        (lambda: LAYOUT.flatten(VALUE | {"speed": np.ones(2)}), ValueError, None, "outer_shape"),
        (lambda: LAYOUT.flatten(VALUE | {"speed": np.ones((2, 3))}), ValueError, None, "shape"),
        (lambda: LAYOUT.flatten(VALUE | {"speed": 1j * np.eye(2)}), TypeError, ("speed",), "dtype"),
        (lambda: LAYOUT.flatten(VALUE | {"pixels": np.eye(2)}), TypeError, ("pixels",), "dtype"),
        (lambda: LAYOUT.flatten(VALUE | {"gear": np.ones(2)}), TypeError, ("gear",), "dtype"),
        (lambda: LAYOUT.flatten(VALUE | {"done": np.int8([2, 0])}), TypeError, ("done",), "dtype"),
        (lambda: LAYOUT.flatten(VALUE | {"gear": np.int32([0, 1])}), ValueError, None, "bounds"),
        (lambda: LAYOUT.flatten(list(VALUE)), TypeError, (), "container"),
        (lambda: sn.flatten([np.array("a")], [Spec((), "int8")]), TypeError, (0,), "dtype"),
        (
            lambda: FlatLayout(Spec(["T"], "bool"), sizes={"T": 2}).flatten(VALUE["done"][:1]),
            ValueError,
            (),
            "shape",
        ),
        *[
            case
            for read in (LAYOUT.unflatten, LAYOUT.split)
            for case in [
                (lambda read=read: read(VECTOR[:, 1:]), ValueError, (), "shape"),
                (lambda read=read: read(np.float32(1)), ValueError, (), "shape"),
                (lambda read=read: read(VECTOR * 1j), TypeError, (), "dtype"),
                (lambda read=read: read(VECTOR.astype(str)), TypeError, (), "dtype"),
                (lambda read=read: read(VECTOR.tolist()), TypeError, (), "type"),
                (lambda read=read: read(np.ma.masked_less(VECTOR, 0)), TypeError, (), "type"),
            ]
        ],
        (lambda: LAYOUT.split(VECTOR.astype(int)), TypeError, (), "dtype"),
        (lambda: sn.flatten([np.ma.ones(2)], [Spec((), "float64")]), TypeError, (0,), "type"),
    ],
)
def test_data_that_does_not_fit_is_a_spec_error(call, also, path, kind):
    with pytest.raises(sn.SpecError) as caught:
        call()
    fault = caught.value.violations[0]
    assert isinstance(caught.value, also)
    assert path in (None, fault.path) and kind in (None, fault.kind)


def test_an_absent_entry_points_to_pad(backend):
    nest = {"a": sn.OptionalSpec({"n": Spec((), "int8", 0, 1)}), "b": Spec((), "float32")}
    layout = FlatLayout(nest, one_hot={"a": {"n": True}})
    whole = to_backend({"a": {"n": np.int8(1)}, "b": np.float32(5)}, backend)
    part = {"b": whole["b"]}
    for flatten in (layout.flatten, lambda value: sn.flatten(value, nest, one_hot=True)):
        with pytest.raises(sn.SpecError, match=r"^a\.n: is absent.*`pad`"):
            flatten(part)
        vectors = flatten(sn.pad([whole, part], nest)[0])
        assert_same(vectors, np.float32([[0, 1, 5], [1, 0, 5]]))
    assert_same(layout.unflatten(layout.flatten(whole)), whole)
    assert FlatLayout.from_json(layout.to_json()) == pickle.loads(pickle.dumps(layout)) == layout
    assert eval(repr(layout), vars(sn) | {"OptionalSpec": sn.OptionalSpec}) == layout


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
        (lambda: FlatLayout(NEST, sizes={"T": 1}), ValueError, "no leaf has a dim of that name"),
        (lambda: FlatLayout(NEST, order="own"), ValueError, "order must be"),
        (lambda: FlatLayout(NEST, normalize={"speed": True}), TypeError, "must be a bool"),
        (lambda: FlatLayout(NEST, dtype="int32"), TypeError, "float dtype"),
        (lambda: FlatLayout(NEST, one_hot={"geer": True}), ValueError, "geer: .*mean 'gear'"),
        (lambda: FlatLayout(NEST, one_hot={"gear": "yes"}), TypeError, "^gear: .*a bool"),
        (lambda: FlatLayout(NEST, one_hot={"speed": True}), TypeError, "^speed: only an integer"),
        (lambda: FlatLayout(NEST, one_hot=["gear"]), ValueError, "the spec has a mapping"),
        (lambda: FlatLayout({"s": Spec((), "string")}), TypeError, "^s: a string"),
        (lambda: FlatLayout({"t": Spec(("T",), "int8")}), ValueError, "^t: .*needs a size"),
        (lambda: FlatLayout([Spec((), "int32")], one_hot=[True]), ValueError, "too many values"),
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
