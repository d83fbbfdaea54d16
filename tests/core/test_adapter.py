"""`Adapter`: by name, by position, between units, and all that it refuses."""

import copy
import math
import pickle
from collections import namedtuple

import numpy as np
import pytest

import specnest as sn
from support import assert_same, need, run_python, to_backend, to_numpy


@pytest.fixture(autouse=True)
def _pint():
    need("pint")


def vector(names, units=None, dtype="float32", leading=()):
    names = names.split() if isinstance(names, str) else names
    return sn.Spec((*leading, len(names)), dtype, element_names=names, units=units)


def plain(*shape, dtype="float32", units=None):
    return sn.Spec(shape, dtype, units=units)


ROBOT = {
    "joints": vector("lift grip pan", "deg"),
    "heat": plain(units="degC"),
    "camera": plain(2, 2, 3, dtype="uint8"),
    "clock": plain(dtype="int32"),
}
POLICY = {
    "arm": vector("pan shoulder tool", "rad"),
    "heat": plain(units="K"),
    "camera": plain(2, 2, 3),
    "spare": plain(2, dtype="int32"),
}


def robot_to_policy():
    fill = {"arm": {"tool": 0.5}, "spare": [1, 2]}
    return sn.Adapter(
        ROBOT, POLICY, sources={"arm": "joints"}, rename={"lift": "shoulder"}, fill=fill
    )


def reading(outer):
    value = sn.sample_spec_nest(ROBOT, 0, outer)
    value["joints"][...], value["heat"][...] = [90, np.nan, -45], 20
    return value


@pytest.mark.parametrize("outer", [(), (0,), (2, 3)])
def test_a_nest(mode, outer):
    value = reading(outer)
    result = mode.run(robot_to_policy(), value)
    assert sn.get_outer_shape(result, POLICY) == outer
    sn.validate(result, POLICY)
    expected = {"arm": [-math.pi / 4, math.pi / 2, 0.5], "heat": 293.15, "spare": [1, 2]}
    for key, x in (expected | {"camera": value["camera"]}).items():
        np.testing.assert_allclose(result[key], np.broadcast_to(x, result[key].shape), rtol=1e-6)


def test_the_table():
    assert str(robot_to_policy()).splitlines() == [
        "target             source            factor      note",
        "arm[0] (pan)       joints[2] (pan)   0.0174533   deg -> rad",
        "arm[1] (shoulder)  joints[0] (lift)  0.0174533   deg -> rad",
        "arm[2] (tool)                                    filled with 0.5",
        "camera             camera            1           uint8 -> float32, by position",
        "heat               heat              1 + 273.15  degC -> K",
        "spare                                            filled",
        "dropped: clock, joints[1] (grip)",
    ]
    odd = sn.Adapter(vector(["a\x1b[2J", "b\n"], "\x07"), vector(["a\x1b[2J"]))
    assert str(odd).replace("\n", "").isprintable()
    assert r"'\x07' -> no unit" in str(odd)


# What one of each unit is in the first of its family.
FAMILIES = [
    {"rad": 1, "deg": math.pi / 180, "turn": 2 * math.pi},
    {"m": 1, "mm": 1e-3, "inch": 0.0254},
    {"rad/s": 1, "rpm": math.pi / 30},
    {"N.m": 1, "mN*m": 1e-3},
]


def random_side(rng, sizes, prefix):
    """A nest that holds these elements in a random order and units, and each one's unit."""
    names = [str(name) for name in rng.permutation(list(sizes))]
    units = {it: None if rng.random() < 0.1 else str(rng.choice(list(sizes[it]))) for it in names}
    cuts = sorted(rng.choice(range(1, len(names)), rng.integers(3), replace=False))
    nest = {
        f"{prefix}{i}": vector(
            list(part), [units[it] for it in part], rng.choice(["float32", "float64"])
        )
        for i, part in enumerate(np.split(names, cuts))
    }
    return nest, units


def by_name(value, nest):
    return {
        name: to_numpy(value)[key][..., place]
        for key, spec in nest.items()
        for place, name in enumerate(spec.element_names)
    }


def oracle(elements, old_units, new_units, families, fill):
    def one(name):
        if name not in elements:
            return fill
        if old_units[name] is None or new_units[name] is None:
            return elements[name]
        return elements[name] * families[name][old_units[name]] / families[name][new_units[name]]

    return {name: one(name) for name in new_units}


@pytest.mark.parametrize("seed", range(12))
def test_it_and_its_inverse_agree_with_a_dict(backend, seed):
    rng = np.random.default_rng(seed)
    families = {f"j{i}": FAMILIES[rng.integers(len(FAMILIES))] for i in range(8)}
    kept = list(families.items())
    source, old_units = random_side(rng, dict(kept[: rng.integers(6, 9)]), "s")
    target, new_units = random_side(rng, dict(kept[rng.integers(2) : 7]), "t")
    shared = [key for key, spec in target.items() if set(spec.element_names) & set(old_units)]
    adapter = sn.Adapter(source, target, sources={it: list(source) for it in shared}, fill=7)
    value = to_backend(
        sn.sample_spec_nest(source, seed, (3,) * (seed % 3), minimum=-9, maximum=9), backend
    )
    there = adapter(value)
    back = adapter.inverse(fill=-1)(there)
    expected_there = oracle(by_name(value, source), old_units, new_units, families, 7)
    expected_back = oracle(expected_there, new_units, old_units, families, -1)
    for result, nest, expected in [(there, target, expected_there), (back, source, expected_back)]:
        sn.validate(result, nest)
        assert {type(x) for x in result.values()} == {type(value["s0"])}
        for name, x in by_name(result, nest).items():
            np.testing.assert_allclose(x, np.broadcast_to(expected[name], x.shape), rtol=1e-5)


def test_by_position_with_padding_and_back(mode):
    robot = {"joints": vector("a b", "m"), "grip": plain(dtype="int8")}
    adapter = sn.Adapter(robot, plain(5, units="mm"), sources={(): ["joints", ("grip",)]}, fill=0)
    value = {"joints": np.float32([[1, 2]]), "grip": np.int8([3])}
    assert_same(mode.run(adapter, value), np.float32([[1000, 2000, 3, 0, 0]]))
    assert str(adapter).count("by position") == 3
    back = adapter.inverse()(to_backend(np.float32([[1000, 2000, 3, np.nan, 0.5]]), mode.backend))
    assert_same(back, value)
    assert str(adapter.inverse()).endswith("dropped: <root>[3], <root>[4]")


def test_leading_dims_and_other_kinds_of_leaf(backend):
    same = {"word": sn.TextSpec(), "key": sn.OneHotSpec(3), "path": sn.SequenceSpec(plain())}
    source = same | {"x": vector("a b", leading=("T",)), "y": plain(None, units="m")}
    target = same | {"x": vector("b a", leading=("T",)), "y": plain(None, units="km")}
    value = sn.sample_spec_nest(source | {"y": plain(4)}, 0, 2, sizes={"T": 3}, backend=backend)
    result = sn.Adapter(source, target)(value)
    assert_same({key: result[key] for key in same}, {key: value[key] for key in same})
    assert_same(result["x"], to_numpy(value["x"])[..., ::-1])
    assert_same(result["y"], to_numpy(value["y"]) * np.float32(1e-3))


def test_optional_entries(mode):
    source = {"ann": sn.OptionalSpec(vector("a b")), "bo": vector("a b")}
    target = {"ann": sn.OptionalSpec({"x": vector("b"), "y": plain()}), "bo": vector("b a")}
    adapter, pair = sn.Adapter(source, target, sources={"ann.x": "ann"}, fill=0), np.float32([1, 2])
    assert_same(mode.run(adapter, {"bo": pair}), {"bo": pair[::-1]})
    expected = {"ann": {"x": np.float32([6]), "y": np.float32(0)}, "bo": pair[::-1]}
    assert_same(mode.run(adapter, {"ann": pair * 3, "bo": pair}), expected)
    with pytest.raises(sn.SpecError, match=r"^ann: missing, and x is made from it"):
        sn.Adapter(source, {"x": vector("a")}, sources={"x": "ann"})({"bo": pair})


def test_paths_and_containers():
    Out = namedtuple("Out", ["state"])
    source = {"observation.state": plain(1), "arms": [{"left hand": plain(1)}]}
    for paths in (
        ["observation.state", "arms[0]['left hand']"],
        ["['observation.state']", ("arms", 0, "left hand")],
    ):
        adapter = sn.Adapter(source, Out(plain(2)), sources={"state": paths})
        result = adapter(
            {"observation.state": np.float32([1]), "arms": [{"left hand": np.float32([2])}]}
        )
        assert (type(result), result.state.tolist()) == (Out, [1, 2])


def test_results_are_new_and_the_value_is_untouched():
    nest = {"same": vector("a b"), "whole": plain(2), "one": plain(), "scaled": plain(2, units="m")}
    value = sn.sample_spec_nest(nest, 0)
    before = copy.deepcopy(value)
    adapter = sn.Adapter(nest, nest | {"scaled": plain(2, units="mm"), "new": plain(2)}, fill=1)
    for x in adapter(value).values():
        x[...] = 0
    assert_same(value, before)
    assert adapter(value)["new"].tolist() == [1, 1]


def test_casts_are_those_of_convert(backend):
    def adapt(values, source, target):
        value = to_backend({"x": np.array(values, source.dtype)}, backend)
        return to_numpy(sn.Adapter({"x": source}, {"x": target})(value))["x"].tolist()

    assert adapt([0.5, 3], vector("a b"), vector("b", dtype="int8")) == [3]  # 0.5 is dropped
    assert adapt([500], vector("a"), vector("a").replace(maximum=1)) == [500]
    millimetres, metres = (vector("a", unit, "int64") for unit in ("mm", "m"))
    many = np.arange(2000)[:, None]
    assert adapt(many * 10**9, vector("a", "nm", "int64"), metres) == many.tolist()
    for values, source, target, message in [
        ([0.5], vector("a"), vector("a", dtype="int8"), "not a whole number"),
        ([1500], millimetres, metres, "not a whole number"),
        ([2**53 // 1000 + 1], metres, millimetres, "too large to convert exactly"),
        ([1], vector("a", "m", "int8"), vector("a", "mm", "int8"), "outside the range of int8"),
        ([99], vector("a", "m", "float16"), vector("a", "mm", "float16"), "outside the range"),
    ]:
        with pytest.raises(ValueError, match=f"^x: .*{message}"):
            adapt(values, source, target)


def test_a_narrow_float_is_converted_in_compiled_code(mode):
    adapter = sn.Adapter(vector("a b", "m", "float16"), vector("b a", "cm", "float16"))
    assert_same(mode.run(adapter, np.float16([1, 2])), np.float16([200, 100]))


def test_a_value_that_does_not_fit(backend):
    adapter = sn.Adapter({"x": vector("a b", dtype="int8")}, {"x": vector("b a")})
    for value in ({}, {"x": np.zeros(3, "int8")}, {"x": np.zeros(2, "complex64")}):
        with pytest.raises(sn.SpecError, match=r"^x: "):
            adapter(to_backend(value, backend))
    assert_same(adapter(to_backend({"x": np.int32([1, 2])}, backend)), {"x": np.float32([2, 1])})
    assert_same(adapter({"x": [1, 2]}), {"x": np.float32([2, 1])})


def test_gradients():
    adapter = sn.Adapter(vector("a b c", "m"), vector("c a d", ["cm", "mm", "m"]), fill=0)
    torch, jax, tf = need("torch"), need("jax"), need("tensorflow")
    with torch.inference_mode():
        adapter(torch.ones(3))
    x, y = torch.ones(3, requires_grad=True), tf.Variable([1.0, 1, 1])
    adapter(x).sum().backward()
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(adapter(y))
    by_jax = jax.grad(lambda x: adapter(x).sum())(jax.numpy.ones(3))
    by_tf = tf.convert_to_tensor(tape.gradient(total, y))
    assert_same([x.grad, by_jax, by_tf], [np.float32([1000, 0, 100])] * 3)
    assert torch.vmap(adapter)(torch.ones(2, 3)).tolist() == [[100, 1000, 0]] * 2


def test_it_can_be_made_in_a_compiled_function():
    torch = need("torch")
    back = torch.compile(
        lambda x: sn.Adapter(vector("a b", "mm"), vector("b a", "m")).inverse()(x), backend="eager"
    )
    assert back(torch.tensor([1.0, 2])).tolist() == [2000, 1000]


def test_tensorflow_with_a_batch_of_unknown_size(caplog):
    tf, adapter = need("tensorflow"), sn.Adapter([vector("a b")], [vector("b"), plain()], fill=7)
    traced = tf.function(adapter, input_signature=[[tf.TensorSpec((None, 2))]])
    assert_same(traced([tf.constant([[1.0, 2]])]), [np.float32([[2]]), np.float32([7])])
    assert "AutoGraph" not in caplog.text


def test_shapes_and_kinds_that_could_not_hold_at_a_call():
    with pytest.raises(ValueError, match=r"^\[1\]: has shape \('T', 1\)"):
        sn.Adapter([plain(2, 1), plain(3, 1)], [plain("T", 1)] * 2)
    with pytest.raises(NotImplementedError, match=r"^\[1\]: .*sparse"):
        sn.Adapter([plain(), sn.SparseSpec((2, 2), "float32")], [plain()])


def test_jax_in_32_bits():
    jax = need("jax")
    adapter = sn.Adapter(vector("a b", "m", "float64"), vector("b a c", "cm", "float64"), fill=1)
    with jax.numpy_rank_promotion("raise"):
        for call in (jax.jit(adapter), adapter):
            assert_same(call(jax.numpy.float32([[1, 2]])), np.float32([[200, 100, 1]]))


def test_pickles_and_copies():
    adapter = robot_to_policy()
    for it in (adapter, adapter.inverse(fill=3)):
        assert str(pickle.loads(pickle.dumps(it))) == str(copy.deepcopy(it)) == str(it)
        assert b"specnest._" not in pickle.dumps(it)


def test_pint_is_imported_only_if_two_units_differ():
    code = """if True:
        import sys, specnest as sn
        ticks = sn.Spec((1,), "int8", units="ticks")
        sn.Adapter([ticks, ticks], [ticks, ticks.replace(units=None)])
        assert "pint" not in sys.modules
        sys.modules["pint"] = None
        try:
            sn.Adapter(ticks, ticks.replace(units="rad"))
        except ImportError as error:
            print(error)
    """
    assert "pip install pint" in run_python(code)


def test_every_element_that_lacks_a_source_is_listed_with_its_near_miss():
    source = {"arm": vector("pan elbow.pos"), "camera_top": plain(1), "v": plain(1)}
    target = {"arm": vector("pan elbow wrist"), "camera_tip": plain(1), "v": plain(2)}
    with pytest.raises(ValueError, match="no source") as caught:
        sn.Adapter(source, target)
    assert str(caught.value).splitlines()[:-1] == [
        "arm[1] (elbow): no source; the source has arm[1] (elbow.pos)",
        "arm[2] (wrist): no source",
        "camera_tip: no source; the source has camera_top",
        "v[1]: no source; by position, the source has only 1 of 2",
    ]


AB = {"x": vector("a b"), "y": vector("b c"), "z": plain()}


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (
            vector("a b"),
            {"sources": {"x": ["x", "y"]}},
            r"x: b has two sources, x\[1\] \(b\) and y\[0\]",
        ),
        (vector("b"), {"rename": {"a": "b"}}, "x: b has two sources"),
        (
            vector("a"),
            {"rename": {"aa": "a"}},
            "rename: the source has no element 'aa'; did you mean 'a'",
        ),
        (vector("a"), {"rename": {"b": "q"}}, "rename: the target has no element 'q'"),
        (
            vector("a"),
            {"rename": {"c": "a"}},
            "rename: no leaf that has 'c' feeds one that has 'a'",
        ),
        (
            vector("a"),
            {"sources": {"xx": "x"}},
            "sources: the target has no leaf 'xx'; did you mean 'x'",
        ),
        (vector("a"), {"sources": {"x": "w"}}, "sources: the source has no leaf 'w'"),
        (vector("a"), {"sources": {"x": ("x", "y")}}, "put several in a list"),
        (vector("a"), {"sources": {"x": "x", ("x",): "y"}}, "sources: x is there twice"),
        (
            vector("a"),
            {"sources": {"x": "y"}, "fill": 0},
            "x: sources gives it y, in which no element",
        ),
        (
            vector("b a g"),
            {"sources": {"x": ["x", "z"]}},
            r"x: by position, x\[0\] \(a\) would feed b",
        ),
        (plain(1), {"fill": 0}, "x: has 1 elements, and its source has 2"),
        (vector("a b", leading=(4,)), {}, r"x: has shape \(4, 2\), which its source's \(2,\)"),
        (sn.OneHotSpec(2), {}, "x: .* can only be passed whole"),
        (plain(2, dtype="string"), {}, "x: cannot make"),
        (vector("a q", dtype="int8"), {"fill": 0.5}, "fill: x: .*not a whole number"),
        (vector("a q"), {"fill": {"w": 0}}, "fill: the target has no w"),
        (vector("a q"), {"fill": {"x": {"r": 0}}}, "fill: x: has no element 'r'"),
        (vector("a q r"), {"fill": {"x": {"r": 0}}}, r"x\[1\] \(q\): no source"),
        (vector("a q"), {"fill": {"x": [1, 2, 3]}}, r"fill: x: shape \(3,\) does not broadcast"),
        (vector("a"), {"fill": {"x": 0}}, "fill has no effect"),
        (plain(10**9), {"fill": 0}, "x: a last dim of 1,000,000,000 is past the limit"),
    ],
)
def test_what_is_refused(target, options, message):
    with pytest.raises(ValueError, match=message):
        sn.Adapter(AB, {"x": target}, **options)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rad", "m", "cannot convert 'rad' to 'm'"),
        ("ticks", "rad", "unknown unit 'ticks'"),
        ("rad", "(m", "unknown unit"),
        # Pint alone would give a number for each of these.
        ("Hz", "rpm", "cannot convert"),
        ("rad", "percent", "cannot convert"),
        ("dB", "percent", "cannot convert"),
        ("m**9**9**9", "m", "unknown unit"),
        ("((((((9^9)^9)^9)^9)^9)^9)^9", "m", "unknown unit"),
    ],
)
def test_units_that_are_refused(old, new, message):
    with pytest.raises(ValueError, match=rf"^x\[0\] \(a\): {message}"):
        sn.Adapter({"x": vector("a", old)}, {"x": vector("a", new)})


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("m/s^2", "cm/s**2", 100),
        ("m/s²", "mm*s^-2", 1000),
        ("1/s", "kHz", 0.001),
        ("degC", "degF", 33.8),
        ("rad", "radians", 1),
        ("m**(1/2)", "cm^0.5", 10),
    ],
)
def test_units_that_are_converted(old, new, expected):
    adapter = sn.Adapter(plain(dtype="float64", units=old), plain(dtype="float64", units=new))
    assert adapter(1.0) == pytest.approx(expected, rel=1e-15)


def test_the_inverse_never_guesses_either():
    with pytest.raises(ValueError, match=r"joints\[1\] \(grip\): no source"):
        robot_to_policy().inverse()
    for twice in (vector("a"), plain(1)):
        doubled = sn.Adapter({"x": twice}, {"x": twice, "y": vector("a")}, sources={"y": "x"})
        with pytest.raises(ValueError, match=r"has two sources, x.* and y\[0\] \(a\)"):
            doubled.inverse()


@pytest.mark.parametrize("unit", ["m/s^2", "kg*m**2", "Hz**0.5"])
def test_a_unit_with_a_power_that_cannot_be_converted(unit):
    need("pint")
    source, target = (sn.Spec((), "float32", units=it) for it in ("g", unit))
    with pytest.raises(ValueError, match=r"^x: cannot convert 'g'"):
        sn.Adapter({"x": source}, {"x": target})


def test_diff_points_to_an_adapter_only_where_one_serves():
    old, new = (sn.Spec((2,), "float32", element_names=list(it)) for it in ("ab", "ba"))
    assert "differ only in" in repr(sn.diff({"x": old}, {"x": new}))
    assert "some leaves differ in" in repr(sn.diff({"x": sn.OptionalSpec(old)}, {"x": new}))
    for wrap in (sn.SequenceSpec, sn.FlatLayout):
        assert "Adapter" not in repr(sn.diff(wrap(old), wrap(new)))
    with pytest.raises(ValueError, match="an adapter of its own"):
        sn.Adapter(sn.SequenceSpec(old), sn.SequenceSpec(new))
