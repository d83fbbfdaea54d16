import re

import numpy as np
import pytest

import specnest as sn
from specnest import SparseSpec, Spec
from support import assert_same, corpus, need, to_numpy, version_of

jax = need("jax")
jnp, P = jax.numpy, jax.sharding.PartitionSpec

NEST = {
    "x": Spec((3,), "float32", -1, [1, 2, 3]),
    "n": Spec((), "uint8"),
    "w": Spec((4,), "int32", 0, 2**20),
}


def test_keys():
    expected = sn.sample_spec_nest(NEST, 77)
    sample = jax.jit(sn.sample_spec_nest, static_argnums=0)
    for key in (jax.random.key(77), jax.random.PRNGKey(77), jnp.int32(77)):
        assert isinstance(sn.sample_spec_nest(NEST, key)["x"], jax.Array)
        assert_same(sn.sample_spec_nest(NEST, key), expected)
        assert_same(sample(sn.freeze(NEST), key), expected)
    with pytest.raises(ValueError, match="one integer or two words"):
        sn.sample_spec_nest(NEST, jax.random.split(jax.random.key(0)))


@pytest.mark.parametrize("impl", ["rbg", "unsafe_rbg"])
def test_keys_of_other_generators(impl):
    def sample(key):
        return sn.sample_spec_nest(NEST["w"], key)

    key = jax.random.key(77, impl=impl)
    for got in (sample(key), jax.jit(sample)(key), sample(jax.random.key_data(key))):
        assert_same(got, sample(77))
    each_word = [jax.random.wrap_key_data(row, impl=impl) for row in jnp.eye(4, dtype="uint32")]
    keys = [key, *jax.random.split(key, 3), *each_word]
    assert len({tuple(sample(key).tolist()) for key in keys}) == len(keys)


def test_a_static_nest_of_another_form_is_traced_again():
    zeros = jax.jit(lambda nest: sn.zero_spec_nest(nest, backend="jax"), static_argnums=0)
    assert [type(zeros(sn.freeze(cls([NEST])))) for cls in (list, tuple)] == [list, tuple]


def test_vmap_and_scan_equal_a_loop():
    keys = jax.random.split(jax.random.key(0), 5)
    loop = sn.stack([sn.sample_spec_nest(NEST, key, 2) for key in keys], NEST)
    assert_same(jax.vmap(lambda key: sn.sample_spec_nest(NEST, key, 2))(keys), loop)
    assert_same(jax.lax.scan(lambda _, k: (0, sn.sample_spec_nest(NEST, k, 2)), 0, keys)[1], loop)
    assert jax.vmap(lambda value: sn.conforms(value, NEST))(loop).tolist() == [True] * 5


def test_eval_shape_makes_nothing_and_gives_specs():
    shapes = jax.eval_shape(lambda: sn.sample_spec_nest(NEST, 0, 10**8, backend="jax"))
    assert sn.as_spec(shapes)["x"] == Spec((10**8, 3), "float32")
    assert sn.zero_spec_nest(jax.ShapeDtypeStruct((2,), jnp.bfloat16)).dtype == jnp.bfloat16


def test_what_a_trace_cannot_do_is_refused():
    with pytest.raises(TypeError, match="needs outer_dims before it traces"):
        jax.jit(lambda n: sn.sample_spec_nest(NEST, 0, n))(2)
    with pytest.raises(TypeError, match="needs backend='jax'"):
        jax.jit(lambda seed: sn.sample_spec_nest(NEST, seed, backend="numpy"))(2)


def test_one_generator_serves_all_leaves():
    def multiplications(count):
        nest = [Spec((size + 1,), "uint8") for size in range(count)]
        return str(jax.make_jaxpr(lambda key: sn.sample_spec_nest(nest, key))(0)).count(
            "_multiply_wide"
        )

    assert multiplications(40) - multiplications(1) <= 39  # one each, to scale the bits


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_without_64_bits(wrap):
    narrow = {k: s for k, s in (corpus.EVERY_DTYPE | corpus.EDGES).items() if s.dtype.itemsize < 8}
    pairs = {
        "bounded": (Spec((9,), "int64", -5, 2**30), Spec((9,), "int32", -5, 2**30)),
        "open": (Spec((2,), "int64", 0, [3, np.inf]), Spec((2,), "int32", 0, [3, np.inf])),
        "unsigned": (Spec((2,), "uint64", 7), Spec((2,), "uint32", 7)),
        "float": (Spec((), "float64", 0, 0.1), Spec((), "float32", 0, 0.099999994)),
        "huge": (Spec((), "float64", 1, np.finfo("f8").max), Spec((), "float32", 1)),
        "complex": (Spec((), "complex128"), Spec((), "complex64")),
    }
    wide, held = ({key: pair[i] for key, pair in pairs.items()} | narrow for i in (0, 1))
    got = wrap(lambda key: sn.sample_spec_nest(wide, key, 5))(jax.random.key(1))
    assert_same(got, sn.sample_spec_nest(held, 1, 5))
    assert got["bounded"].tolist() == sn.sample_spec_nest(wide, 1, 5)["bounded"].tolist()
    assert wrap(lambda value: sn.conforms(value, wide))(got)
    assert_same(sn.zero_spec_nest(wide, backend="jax"), sn.zero_spec_nest(held))


@pytest.mark.parametrize(
    "spec",
    [Spec((), "int64", 0, 2**31), Spec((), "float64", -1e300), Spec((), "float64", 0.1, 0.1)],
)
def test_a_bound_that_needs_64_bits_names_the_leaf(spec):
    with pytest.raises(ValueError, match=r"^a: its bounds do not fit .*jax_enable_x64"):
        sn.sample_spec_nest({"a": spec}, 0, backend="jax")


def test_a_numpy_leaf_beside_jax_leaves_is_never_wrapped():
    with pytest.raises(ValueError, match=r"^\[0\]: its values do not fit 32 bits"):
        sn.clip([np.int64(2**40), jnp.int8(0)], [Spec((), "int64"), Spec((), "int8")])


def test_sparse_under_jit():
    spec = SparseSpec((5, 3), "float32")
    got = jax.jit(lambda key: sn.sample_spec_nest(spec, key, 2))(3)
    assert type(got).__name__ == "BCOO"
    assert_same(got, sn.sample_spec_nest(spec, 3, 2))


@jax.tree_util.register_pytree_node_class
class Custom:
    def __init__(self, child):
        self.child = child

    def tree_flatten(self):
        return (self.child,), None

    @classmethod
    def tree_unflatten(cls, _, children):
        return cls(*children)


def test_a_registered_pytree_is_a_container():
    got = sn.sample_spec_nest(Custom(NEST), 1)
    assert_same(got.child, sn.sample_spec_nest([NEST], 1)[0])


def test_flax_and_chex_dataclasses():
    struct, chex = need("flax.struct"), need("chex")

    @struct.dataclass
    class Flax:
        x: object
        label: str = struct.field(pytree_node=False)

    @chex.dataclass(frozen=True)
    class Chex:
        x: object

    leaf = NEST["x"]
    nest = sn.freeze([Flax(leaf, "arm"), Chex(x=leaf), Custom(leaf)])
    got = jax.jit(sn.sample_spec_nest, static_argnums=(0, 2))(nest, 1, 2)
    assert [type(item) for item in got] == [Flax, Chex, Custom]
    assert got[0].label == "arm"
    expected = sn.sample_spec_nest([{"x": leaf}, {"x": leaf}, [leaf]], 1, 2)
    assert_same(jax.tree.leaves(got), jax.tree.leaves(expected))
    assert sn.get_outer_shape(got, nest) == (2,)


def test_gradients_flow():
    nest = {"x": NEST["x"], "n": NEST["n"]}

    def loss(vector):
        value = sn.normalize(sn.clip(sn.unflatten(vector, nest), nest), nest)
        return sn.flatten(value, nest).sum()

    gradient = jax.grad(loss)(jnp.array([1.0, 0.5, 2, 9]))
    np.testing.assert_allclose(gradient, [0, 1, 2 / 3, 0], rtol=1e-6)


def test_one_device():
    device = jax.devices()[2]
    for place in (device, jax.sharding.SingleDeviceSharding(device), "cpu:2"):
        for make in (sn.zero_spec_nest, lambda *a, **k: sn.sample_spec_nest(*a, 0, **k)):
            assert make(NEST, backend="jax", device=place)["x"].devices() == {device}


def mesh_of(kind):
    if version_of("jax") < (0, 7):
        if kind == "Explicit":
            pytest.skip("explicit axes were still an experiment")
        return jax.make_mesh((2, 2), ("a", "b"))
    return jax.make_mesh((2, 2), ("a", "b"), axis_types=(getattr(jax.sharding.AxisType, kind),) * 2)


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
@pytest.mark.parametrize("axes", [P(("a", "b")), P("a", "b"), P(None, "b"), P()], ids=str)
def test_each_device_makes_only_its_shard(kind, axes):
    sharding = jax.sharding.NamedSharding(mesh_of(kind), axes)

    def sample(key):
        return sn.sample_spec_nest(NEST, key, (12, 10), start=2**32 - 3, device=sharding)

    compiled = jax.jit(sample).lower(5).compile()
    for got in (sample(5), compiled(5)):
        assert all(leaf.sharding.is_equivalent_to(sharding, leaf.ndim) for leaf in got.values())
        assert_same(got, sn.sample_spec_nest(NEST, 5, (12, 10), start=2**32 - 3))
        assert sn.conforms(got, NEST)
    text = compiled.as_text()
    assert not re.search("all-(gather|reduce|to-all)|collective-|reduce-scatter", text)
    assert ("[12,10,3]" in text) == (axes == P())

    def zeros():
        return sn.zero_spec_nest(NEST, (12, 10), device=sharding)

    assert zeros()["x"].sharding == sharding
    traced = jax.jit(zeros)()
    assert all(leaf.sharding.is_equivalent_to(sharding, leaf.ndim) for leaf in traced.values())
    assert_same(traced, zeros())


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_sharded_masks_strings_and_inner_dims(kind):
    sharding = jax.sharding.NamedSharding(mesh_of(kind), P("a"))
    nest = {"m": Spec((), "int8", 0, 2), "s": Spec((), "string"), "c": Spec((), "complex64")}
    options = {"seed": 1, "outer_dims": 4, "mask": {"m": [True, False, True]}}
    got = sn.sample_spec_nest(nest, device=sharding, **options)
    assert_same(got, sn.sample_spec_nest(nest, **options))
    assert got["m"].sharding.is_equivalent_to(sharding, 1)
    unbatched = sn.sample_spec_nest(NEST["w"], 1, device=sharding)
    assert_same(to_numpy(unbatched), sn.sample_spec_nest(NEST["w"], 1))
    with pytest.raises(ValueError, match=r"^n: shape \(3,\) cannot be split"):
        sn.sample_spec_nest(NEST, 1, 3, device=sharding)


def test_a_sparse_verdict_under_jit():
    spec = SparseSpec((4,), "float32")
    assert jax.jit(lambda key: sn.conforms(sn.sample_spec_nest(spec, key), spec))(0)


def test_a_result_never_shares_a_numpy_leafs_memory():
    memory = np.zeros(4096 + 16, "float32")
    aligned = memory[-memory.ctypes.data % 64 // 4 :][:4096]
    result = sn.clip([aligned, jnp.zeros(4096)], [Spec((), "float32")] * 2)
    aligned[:] = 7
    assert not result[0].any()


def test_with_rank_promotion_switched_off():
    nest = {"x": NEST["x"], "n": Spec((2,), "uint8", 0, [1, 2])}

    def step(key):
        batch = sn.sample_spec_nest(nest, key, 2, mask={"n": [1, 1, 0]})
        vector = sn.flatten(sn.normalize(batch, nest), nest, one_hot=True)
        return sn.conforms(sn.clip(sn.unflatten(vector, nest, one_hot=True), nest), nest)

    with jax.numpy_rank_promotion("raise"):
        assert jax.jit(step)(0)
