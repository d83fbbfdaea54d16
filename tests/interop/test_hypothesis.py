import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import specnest as sn
import support
from specnest import Spec
from specnest.interop.hypothesis import from_spec
from support import corpus

SEARCH = settings(max_examples=500)
WITHOUT_SHRINKING = settings(SEARCH, phases=[Phase.generate])


def test_values_conform_on_every_backend(backend):
    spec = corpus.EVERY_DTYPE | {
        "text": Spec((2,), "string"),
        "tied": [Spec(("T", None), "int8"), Spec(("T",), "bfloat16", 0.1, 0.3)],
    }
    sparse = sn.SparseSpec((3, 2), "float32")

    @settings(max_examples=15)
    @given(from_spec([spec, sparse], outer_dims=(None,), backend=backend))
    def check(value):
        sn.validate(value, [spec, sparse], outer_dims=(None,))
        assert type(value[0]["int8"]) is type(sn.zero_spec_nest(spec["int8"], backend=backend))

    check()


@given(
    nest=corpus.nests(corpus.specs() | st.sampled_from(list(corpus.EDGES.values()))), data=st.data()
)
def test_values_of_any_nest_conform(nest, data):
    value = data.draw(from_spec(nest))
    sn.validate(value, nest, outer_dims=())
    assert all(np.isfinite(leaf).all() for leaf in support.leaves(value))


@settings(max_examples=10)
@given(data=st.data())
def test_a_large_leaf_with_many_ranges(data):
    low = np.arange(84 * 84 * 3).reshape(84, 84, 3)
    spec = Spec(low.shape, "float32", low, low + 0.5)
    assert sn.conforms(data.draw(from_spec(spec)), spec)


@pytest.mark.parametrize("dtype", ["int64", "float16", "bfloat16", "float64"])
@pytest.mark.parametrize("target", [-300, 0, 7000])
def test_reaches_the_bounds_and_zero(dtype, target):
    spec = Spec((2,), dtype, [1, -300], [2, 7000])
    target = spec.dtype.type(target)
    assert find(from_spec(spec), lambda x: x[1] == target, settings=SEARCH).tolist() == [1, target]


def test_reaches_empty_dims_unless_they_are_fixed():
    spec = Spec(("T", "U"), "int8")
    found = find(from_spec(spec, sizes={"U": 7}), lambda x: True, settings=SEARCH)
    assert found.shape == (0, 7)


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_shrinks(dtype):
    spec = {"x": Spec((None,), dtype, -99, 99), "y": Spec((2,), dtype, 3, 9)}
    found = find(from_spec(spec), lambda value: (value["x"] >= 17).any(), settings=SEARCH)
    assert (found["x"].tolist(), found["y"].tolist()) == ([17], [3, 3])


@given(data=st.data())
def test_a_gymnasium_space_contains_the_values(data):
    spaces = support.need("gymnasium.spaces")
    space = spaces.Tuple([spaces.Discrete(3, start=5), spaces.Box(-1, 1, ())])
    value = data.draw(from_spec(space))
    assert value in space
    assert isinstance(value[0], np.int64)


T = sn.Dim("T", minimum=2, maximum=5)
DIGIT = Spec((), "int8", 0, 9)
KINDS = {
    "text": sn.TextSpec((2,), min_length=1, max_length=3, alphabet="0é"),
    "long text": sn.TextSpec(min_length=5000),
    "one-hot": sn.OneHotSpec([3, 1, 2], "float32", shape=(None,)),
    "sequence": sn.SequenceSpec({"a": DIGIT, "b": Spec(("U",), "bool")}, max_length=2),
    "stacked": sn.SequenceSpec((DIGIT, sn.TextSpec()), min_length=1, stacked=True),
    "one-of": sn.OneOfSpec(DIGIT, [sn.SequenceSpec(DIGIT)]),
    "graph": sn.GraphSpec(Spec((2,), "float32", 0, 1), DIGIT),
    "no edges": sn.GraphSpec({"a": DIGIT}),
}


def test_every_kind_conforms_on_every_backend(backend):
    @settings(max_examples=10)
    @given(from_spec(KINDS, outer_dims=(None,), max_size=2, backend=backend))
    def check(value):
        sn.validate(value, KINDS, outer_dims=(None,))

    check()


@pytest.mark.parametrize(
    "spec",
    [
        *KINDS.values(),
        sn.TextSpec(min_length=2, alphabet="\0a"),
        sn.SequenceSpec(DIGIT, min_length=100),
        sn.OneHotSpec([2] * 40),
        {"actions": Spec((T,), "int8"), "states": Spec((T + 1, sn.Dim("T", maximum=3)), "int8")},
        [Spec((sn.Dim("N") - 7, "N"), "bool")],
        [Spec(("T",), "bool"), sn.SequenceSpec(Spec((T + 2,), "bool"))],
    ],
    ids=lambda spec: repr(spec)[:30],
)
def test_every_kind_and_dim_conforms(spec):
    @settings(max_examples=20)
    @given(from_spec(spec))
    def check(value):
        sn.validate(value, spec, outer_dims=())

    check()


@pytest.mark.parametrize(
    ("spec", "is_wanted"),
    [
        (Spec((T + 1,), "bool"), lambda x: len(x) == 3),
        (Spec((T + 1,), "bool"), lambda x: len(x) == 6),
        (KINDS["text"], lambda x: "ééé" in x),
        (sn.OneHotSpec([3, 2]), lambda x: x[2] and x[4]),
        (KINDS["sequence"], lambda x: x == ()),
        (KINDS["sequence"], lambda x: len({len(item["b"]) for item in x}) == 2),
        (KINDS["one-of"], lambda x: x[0] == 1),
        (KINDS["graph"], lambda x: x.edges is None),
        (KINDS["graph"], lambda x: x.edges is not None and 3 in x.edge_links),
    ],
)
def test_reaches_the_edges_of_every_kind(spec, is_wanted):
    assert is_wanted(find(from_spec(spec), is_wanted, settings=WITHOUT_SHRINKING))


def test_outer_dims_and_fixed_sizes_keep_to_their_ranges():
    spec = Spec((T + 1,), "bool")
    assert find(from_spec(spec, outer_dims=("T",)), lambda x: True).shape == (2, 3)
    assert find(from_spec(spec, sizes={"T": 4}), lambda x: True).shape == (5,)
    with pytest.raises(ValueError, match=r"^x: dim 'T' must be 2 to 5"):
        from_spec({"x": spec}, sizes={"T": 6})


def test_sizes_must_name_a_dim_of_the_spec_or_of_outer_dims():
    spec = sn.Spec((2,), "int8", element_names=["pan", "lift"])
    assert find(from_spec(spec, outer_dims=("B",), sizes={"B": 3}), lambda x: True).shape == (3, 2)
    with pytest.raises(ValueError, match="sizes has 'T', but no leaf"):
        from_spec(spec, outer_dims=("B",), sizes={"T": 3})


GEAR = sn.Spec(("T",), "int8", 0, 5)
AGENTS = {
    "ann": GEAR,
    "bo": sn.OptionalSpec({"gear": GEAR, "horn": sn.OptionalSpec(GEAR)}),
    "log": sn.SequenceSpec({"gear": sn.OptionalSpec(GEAR)}),
}


@given(from_spec(AGENTS, outer_dims=(None,)))
def test_values_with_optional_entries_conform(value):
    sn.validate(value, AGENTS)


def test_optional_entries_come_and_go():
    def smallest(condition):
        return find(from_spec(AGENTS), condition, settings=SEARCH)

    assert smallest(lambda value: True).keys() == {"ann", "log"}
    assert smallest(lambda value: "bo" in value)["bo"].keys() == {"gear"}
    assert smallest(lambda value: "horn" in value.get("bo", ()))["bo"].keys() == {"gear", "horn"}
