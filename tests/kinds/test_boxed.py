"""Sequences, unions and graphs."""

import numpy as np
import pytest

import specnest as sn
from specnest import GraphSpec, OneOfSpec, SequenceSpec, Spec
from support import need, run_python

DIE = Spec((), "int8", 1, 6)
NODES, EDGES = np.int8([1, 2]), np.int8([3])
LINKS = np.int64([[0, 1]])


@pytest.mark.parametrize(
    ("spec", "value", "message"),
    [
        (SequenceSpec({"x": DIE}), ({"x": 1}, {"x": 9}), "a[1].x: 9 is above the maximum 6"),
        (SequenceSpec({"x": DIE}), ({},), "a[0].x: missing"),
        (SequenceSpec(DIE), [1], "a: expected a tuple of items, got list"),
        (SequenceSpec(DIE), np.int8([1]), "a: expected a tuple of items, got ndarray"),
        (SequenceSpec(DIE), (np.int8([1]),), "a[0]: outer shape (1,) differs from the required ()"),
        (SequenceSpec(DIE, max_length=1), (1, 1), "a: has length 2, but must have at most 1"),
        (SequenceSpec(DIE, min_length=3, stacked=True), NODES, "a: has length 2, but must have at"),
        (SequenceSpec(DIE, stacked=True), np.int8([1, 0]), "a[1]: 0 is below the minimum 1"),
        (SequenceSpec(DIE, stacked=True), np.int8(1), "a: outer shape () differs"),
        (SequenceSpec([DIE, DIE], stacked=True), [NODES, EDGES], "a[1]: outer shape (1,) differs"),
        (OneOfSpec(DIE, [DIE]), (1, [7]), "a[1][0]: 7 is above"),
        (OneOfSpec(DIE, DIE), (2, 1), "a[0]: there is no option 2; they are 0 to 1"),
        (OneOfSpec(DIE, DIE), (-1, 1), "a[0]: there is no option -1"),
        (OneOfSpec(DIE, DIE), (True, 1), "a[0]: expected an integer index"),
        (OneOfSpec(DIE), 1, "a: expected a pair (index, value), got int"),
        (GraphSpec(DIE, DIE), (NODES, EDGES, LINKS + 1), "a.edge_links[0, 1]: names no node: 2"),
        (GraphSpec(DIE, DIE), (NODES, EDGES, -LINKS), "a.edge_links[0, 1]: names no node: -1"),
        (
            GraphSpec(DIE, DIE),
            (NODES[:0], EDGES, LINKS * 0),
            "a.edge_links: the graph has no nodes",
        ),
        (GraphSpec(DIE, DIE), (NODES, NODES, LINKS), "a.edge_links: outer shape (1,) differs"),
        (GraphSpec(DIE, DIE), (NODES, EDGES, LINKS * 1.0), "a.edge_links: expected dtype"),
        (GraphSpec(DIE, DIE), (NODES, EDGES, None), "a.edge_links: expected an array, got None"),
        (GraphSpec(DIE, DIE), (NODES - 1, None, None), "a.nodes[0]: 0 is below"),
        (GraphSpec(DIE), (NODES, EDGES, LINKS), "a.edges: expected None, as the spec has no edges"),
        (GraphSpec(DIE), NODES, "a: expected a graph"),
    ],
)
def test_a_fault_has_its_path_inside_the_value(spec, value, message):
    with pytest.raises(sn.SpecError) as caught:
        sn.validate({"a": value}, {"a": spec})
    assert str(caught.value).startswith(message)
    assert not sn.conforms(value, spec)


def test_the_outer_rank_comes_from_the_option_or_the_other_leaves():
    dice, rolls = SequenceSpec(DIE), ((1, 2), (), (7,))
    with pytest.raises(sn.SpecError, match=r"^\[2\]\[0\]: 7 is above"):
        sn.validate(rolls, dice, outer_dims=(None,))
    with pytest.raises(sn.SpecError, match=r"^\[0\]: expected an array, got a tuple of 2"):
        sn.validate(rolls, dice)
    assert sn.get_outer_shape([np.int8([1, 1, 1]), rolls], [DIE, dice]) == (3,)
    with pytest.raises(sn.SpecError, match=r"outer shape \(3,\) differs"):
        sn.get_outer_shape([np.int8([1, 1]), rolls], [DIE, dice])
    with pytest.raises(sn.SpecError, match=r"^\[1\]: expected nested tuples of outer shape"):
        sn.validate([np.int8([[1], [1], [1]]), rolls], [DIE, dice])


def test_options_of_validate_reach_inside():
    spec = SequenceSpec({"x": Spec((), "float32")}, max_length=1)
    assert sn.conforms(
        ({"x": np.float64(1), "y": 0},), spec, lenient_dtypes=True, allow_extra_keys=True
    )
    assert not sn.conforms(({"x": np.inf},), spec, finite=True)
    assert sn.conforms(({"x": np.nan},), spec, shapes_only=True)
    assert not sn.conforms(({"x": np.zeros(2)},), spec, shapes_only=True)


def test_a_named_dim_is_each_items_own_unless_it_is_outside_too():
    row = Spec(("T",), "int8")
    assert sn.conforms((NODES, EDGES), SequenceSpec(row))
    with pytest.raises(sn.SpecError, match=r"^\[1\]\[1\]: dim 'T' is 1 but 2 outside"):
        sn.validate([NODES, (NODES, EDGES)], [row, SequenceSpec(row)])


def test_samples_reach_every_length_and_option():
    rolls = sn.sample_spec_nest(SequenceSpec(DIE, min_length=2, max_length=5), 0, 200)
    assert {len(roll) for roll in rolls} == {2, 3, 4, 5}
    assert {index for index, _ in sn.sample_spec_nest(OneOfSpec(DIE, DIE, DIE), 0, 50)} == {0, 1, 2}


def test_limits_narrow_what_is_inside_but_not_the_links():
    spec = GraphSpec(DIE, DIE)
    for graph in sn.sample_spec_nest(spec, 0, 20, minimum=6):
        assert sn.conforms(graph, spec)
        assert {*graph.nodes, *graph.edges} == {6}
    with pytest.raises(ValueError, match=r"^a\[\*\]\.x: minimum=7 leaves no"):
        sn.sample_spec_nest({"a": SequenceSpec({"x": DIE}, min_length=1)}, 0, minimum=7)


def test_zeros_are_the_smallest_values():
    x = Spec((), "int8")
    nest = [SequenceSpec(x), SequenceSpec(x, min_length=2), OneOfSpec(x, DIE), GraphSpec(x, x)]
    empty, pair, first, graph = sn.zero_spec_nest(nest)
    assert (empty, pair, first) == ((), (0, 0), (0, 0))
    assert [part.shape for part in graph] == [(0,), (0,), (0, 2)]


def test_a_graph_is_gymnasiums_where_that_is_installed():
    code = """import sys; sys.modules["gymnasium"] = None; import specnest as sn
spec = sn.GraphSpec(sn.Spec((), "int8")); graph = sn.sample_spec_nest(spec, 0)
print(graph._fields, sn.conforms(graph, spec))"""
    assert run_python(code) == "('nodes', 'edges', 'edge_links') True"
    assert type(sn.zero_spec_nest(GraphSpec(DIE))) is need("gymnasium").spaces.GraphInstance


def test_they_are_eager_only(mode):
    nest = {"rolls": SequenceSpec(DIE)}
    calls = [
        lambda x: sn.sample_spec_nest(nest, x, backend=mode.backend),
        lambda x: sn.conforms({"rolls": (x,)}, nest),
    ]
    for call in calls:
        if mode.traces:
            with pytest.raises(Exception, match=r"rolls: .*sequence leaf is eager only"):
                mode.run(call, np.int8(3))
        else:
            assert mode.run(call, np.int8(3))


def test_nesting_has_a_limit_and_is_cheap_below_it():
    spec = DIE
    for _ in range(24):
        spec = SequenceSpec(spec)
    assert sn.conforms(sn.sample_spec_nest(spec, 0, 3), spec, outer_dims=3)
    with pytest.raises(ValueError, match="nested more than 24 deep"):
        SequenceSpec([spec])
    with pytest.raises(ValueError, match="more than 1,000,000 entries"):
        for _ in range(20):
            spec = OneOfSpec(*[DIE if isinstance(spec, SequenceSpec) else spec] * 3)


def test_bad_arguments():
    with pytest.raises(ValueError, match="at least one option"):
        OneOfSpec()
    with pytest.raises(ValueError, match="min_length cannot be negative"):
        SequenceSpec(DIE, min_length=-1)
    with pytest.raises(TypeError, match=r"^\[option 1\]\.x: expected a spec, got int"):
        OneOfSpec(DIE, {"x": 3})
    with pytest.raises(ValueError, match=r"^a: a sequence leaf has no shape"):
        sn.add_outer_dims({"a": SequenceSpec(DIE)}, 2)
