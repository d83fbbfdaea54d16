"""Batches whose entries may be absent, and parts of a frozen nest."""

import collections
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
from specnest import OptionalSpec, Spec
from support import assert_same, need, to_backend, to_numpy

AGENT = {"x": Spec((2,), "float32", -1, 1), "gear": Spec((), "int32", 1, 3)}
PLAIN = {"time": Spec((), "int32", 0, 9), "ann": AGENT, "bo": AGENT}
SPEC = PLAIN | {"ann": OptionalSpec(AGENT), "bo": OptionalSpec(AGENT)}


def sample(outer=(), seed=0, absent=("ann",)):
    value = sn.sample_spec_nest(PLAIN, seed, outer)
    return {key: part for key, part in value.items() if key not in absent}


def test_samples_and_zeros_are_those_of_the_plain_nest(backend):
    assert_same(sn.sample_spec_nest(SPEC, 3, 2, backend=backend), sample(2, 3, ()))
    assert_same(sn.zero_spec_nest(SPEC, backend=backend), sn.zero_spec_nest(PLAIN))


def test_validate_knows_what_may_be_absent():
    assert sn.conforms(sample(), SPEC) and sn.conforms(sample(absent=("ann", "bo")), SPEC)
    assert sn.get_outer_shape(sample(4), SPEC) == (4,)
    for value, message in [
        (sample(absent=["time"]), "time: missing"),
        (sample() | {"bo": {"gear": 1}}, r"bo\.x: missing"),
        (sample() | {"ann": None}, "ann: expected a mapping"),
        (sample() | {"anne": 1}, "anne: not in the spec"),
        (sample() | {"bo": {"x": np.float32([0, 2]), "gear": 1}}, r"bo\.x\[1\]: 2\.0 is above"),
    ]:
        with pytest.raises(sn.SpecError, match=f"^{message}"):
            sn.validate(value, SPEC)


def test_operations_go_by_what_is_there(mode):
    def function(spec, value):
        rows = sn.clip(sn.convert(sn.take(value, spec, slice(2)), spec), spec)
        value = sn.concatenate([sn.put(value, spec, slice(1, 3), rows)] * 2, spec)
        return sn.stack(sn.unstack(sn.reshape_outer(value, spec, (2, -1)), spec), spec)

    there = {key: PLAIN[key] for key in ("time", "bo")}
    assert_same(mode.run(lambda it: function(SPEC, it), sample(3)), function(there, sample(3)))


def test_put_writes_the_entries_that_the_rows_have(backend):
    buffer = sn.put(sn.zero_spec_nest(SPEC, 2, backend=backend), SPEC, 1, sample())
    assert_same(sn.take(buffer, SPEC, 1), sn.zero_spec_nest(PLAIN) | sample())
    with pytest.raises(sn.SpecError, match=r"^ann\.gear: the rows have this, but buffer does not"):
        sn.put(to_backend(sample(2), backend), SPEC, 0, sample(absent=()))


def test_items_that_differ_point_to_pad():
    a, b = sample(2, absent=()), sample(2)
    for call in (
        sn.stack,
        sn.concatenate,
        lambda it, spec: sn.where([True, False], *it, spec=spec),
    ):
        with pytest.raises(sn.SpecError, match=r"^\[1\]\.ann: is absent, but item 0 has it; pad"):
            call([a, b], SPEC)


@given(st.lists(st.sets(st.sampled_from(["ann", "bo"])), max_size=3), st.sampled_from([(), (2,)]))
def test_pad_fills_in_absent_entries(backend, absences, outer):
    items = [sample(outer, seed, absent) for seed, absent in enumerate(absences)]
    batch, masks = sn.pad(to_backend(items, backend), SPEC)
    assert_same(batch, sn.stack([sn.zero_spec_nest(PLAIN, outer) | item for item in items], PLAIN))
    expected = {(key,): [key in item for item in items] for key in ("ann", "bo")}
    assert {path: mask.tolist() for path, mask in to_numpy(masks).items()} == expected


def test_pad_with_named_dims_text_and_entries_within_entries():
    entry = {
        "path": Spec(("T",), "int8"),
        "name": sn.TextSpec(),
        "seen": sn.SequenceSpec(PLAIN["time"]),
    }
    spec = {"ann": OptionalSpec(entry | {"tool": OptionalSpec(Spec((), "int8"))})}
    ann = {"path": np.int8([1, 2]), "name": "a", "seen": (np.int32(1),)}
    batch, masks = sn.pad([{}, {"ann": ann}], spec)
    assert batch["ann"]["path"].tolist() == [[0, 0], [1, 2]]
    assert (batch["ann"]["name"].tolist(), batch["ann"]["seen"]) == (["", "a"], ((), (1,)))
    assert {key: mask.tolist() for key, mask in masks.items()} == {
        "T": [[False, False], [True, True]],
        ("ann",): [False, True],
        ("ann", "tool"): [False, False],
    }


def test_the_mark_survives_among_specs():
    assert sn.as_spec(sn.freeze(SPEC)) == SPEC != PLAIN
    assert sn.freeze(SPEC) != sn.freeze(PLAIN)
    assert pickle.loads(pickle.dumps(sn.freeze(SPEC))) == sn.freeze(SPEC)
    assert sn.remove_outer_dims(sn.add_outer_dims(SPEC, 4), 1) == SPEC
    assert sn.map_leaves(lambda leaf: leaf, SPEC) == SPEC
    assert sn.map_leaves(lambda leaf, x: x.ndim, SPEC, sample()) == {
        "time": 0,
        "bo": {"x": 1, "gear": 0},
    }
    assert sn.SequenceSpec(SPEC) != sn.SequenceSpec(PLAIN)
    assert sn.conforms((sample(), sample(absent=())), sn.SequenceSpec(SPEC))


def test_an_unfrozen_nest_may_change_between_calls():
    spec = dict(SPEC)
    assert sn.conforms(sample(), spec)
    spec["ann"] = AGENT
    assert not sn.conforms(sample(), spec)


def test_only_an_entry_of_a_mapping_can_be_optional():
    for nest in (OptionalSpec(AGENT), [OptionalSpec(AGENT)]):
        with pytest.raises(TypeError, match="only an entry of a mapping"):
            sn.freeze(nest)


def test_a_tensordict_may_lack_an_entry():
    batch = need("tensordict").TensorDict(to_backend(sample(3), "torch"), [3])
    taken = sn.take(batch, SPEC, [0, 2])
    assert (taken.batch_size, sorted(taken.keys())) == ((2,), ["bo", "time"])


def test_a_part_of_a_frozen_nest():
    step = collections.namedtuple("Step", ["obs", "rest"])
    frozen = sn.freeze(step(SPEC, [AGENT]))
    assert frozen["obs"] == frozen[0] == sn.freeze(SPEC)
    assert frozen["obs"]["ann"] == frozen["rest", -1] == sn.freeze(AGENT)
    with pytest.raises(KeyError, match=r"obs\.cy: the spec has no such part"):
        frozen["obs", "cy"]
