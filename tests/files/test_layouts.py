"""A layout travels with its model: as a named vector, as JSON, in a diff and in an export."""

import collections
import copy
import dataclasses
import enum
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import specnest as sn
from specnest import FlatLayout, Spec
from support import ROOT, assert_same, corpus, has_full_graphs, leaves, need, to_backend, to_numpy

JOINTS = Spec((2,), "float32", [-1, 0], [0.1, np.inf], element_names=["pan", "elbow"], units="rad")
NEST = {"joints": JOINTS, "gear": Spec((), "int32", 1, 3), "light": Spec((2,), "uint8")}
LAYOUT = FlatLayout(NEST, one_hot=True, normalize=True)


def test_the_flat_spec():
    assert LAYOUT.flat_spec == Spec(
        (7,),
        "float32",
        [0, 0, 0, -1, 0, -1, -1],
        [1, 1, 1, 1, np.inf, 1, 1],
        element_names=[
            *["gear=1", "gear=2", "gear=3", "joints.pan", "joints.elbow", "light[0]", "light[1]"]
        ],
        units=[None, None, None, None, "rad", None, None],
    )


@pytest.mark.parametrize(
    ("spec", "names"),
    [
        (JOINTS, ["pan", "elbow"]),
        (Spec((), "int8", 0, 1), ["<root>=0", "<root>=1"]),
        ({"a": Spec((2,), "int8", 0, [0, 1])}, ["a[0]=0", "a[1]=0", "a[1]=1"]),
        ({"a": Spec((2, 1), "bool")}, ["a[0, 0]", "a[1, 0]"]),
        ({"a": Spec(("T", 1), "bool", element_names=["x"])}, ["a[0].x", "a[1].x"]),
        ({"a.b": [Spec((), "complex64")]}, ["['a.b'][0].real", "['a.b'][0].imag"]),
        ({"a": sn.OneHotSpec(2), "b": Spec((0,), "int8")}, ["a[0]", "a[1]"]),
        ({}, []),
    ],
)
def test_names_of_places(spec, names):
    sizes = {"T": 2} if "'T'" in repr(spec) else None
    assert list(FlatLayout(spec, one_hot=True, sizes=sizes).flat_spec.element_names) == names


@given(
    corpus.nests(corpus.specs(["bool", "int8", "uint16", "float16", "float32"])),
    st.booleans(),
    st.sampled_from(["sorted", "given"]),
)
def test_every_vector_fits_the_flat_spec_and_json_keeps_the_layout(nest, normalize, order):
    nest = [nest, Spec((2,), "int64", [-3, 2], 4), Spec((), "float64", 0.1, 0.1)]
    layout = FlatLayout(nest, one_hot=[False, True], normalize=normalize, order=order)
    value = sn.sample_spec_nest(nest, 0, 9)
    sn.validate(layout.flatten(value), layout.flat_spec)
    loaded = FlatLayout.from_json(layout.to_json())
    assert loaded == layout and hash(loaded) == hash(layout) and not sn.diff(layout, loaded)
    assert_same(loaded.flatten(value), layout.flatten(value))


@dataclasses.dataclass
class Action:
    torque: object
    grip: object


class Hand(enum.Enum):
    RIGHT, LEFT = "r", "l"


Pair = collections.namedtuple("Pair", ["z", "a"])


def test_json_keeps_every_argument_and_container():
    free = Spec((None, "T"), "int8", 0, 1)
    nest = {"z": Action(JOINTS, free), "y": {Hand.RIGHT: Pair(free, JOINTS), Hand.LEFT: JOINTS}}
    sizes = {None: 1, "T": 2}
    layout = FlatLayout(nest, one_hot={"z": True}, order="given", dtype="float16", sizes=sizes)
    text, value = layout.to_json(), sn.sample_spec_nest(nest, 0, sizes=sizes)
    assert isinstance(text, str) and text.isascii()
    for each in (text, text.encode("utf-8-sig"), json.dumps(json.loads(text), indent=2)):
        loaded = FlatLayout.from_json(each)
        assert loaded == layout and loaded.to_json() == text
        assert_same(loaded.flatten(value), layout.flatten(value))
    own = FlatLayout.from_json(text, classes=[Action, Hand]).slices
    assert type(own["z"]) is Action and Hand.LEFT in own["y"]


def _edited(**fields):
    return json.dumps(json.loads(LAYOUT.to_json()) | fields)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (LAYOUT.to_json()[:-9], "not valid JSON"),
        ("[" * 10**5, "levels deep"),
        ('{"specnest": 1}', "not a layout"),
        (_edited(specnest_layout=2), "version 2.*upgrade"),
        (_edited(normalise=True), "unknown field 'normalise'"),
        (_edited(normalize=1), 'true or false for "normalize"'),
        (_edited(dtype="int8"), "float dtype"),
        (_edited(one_hot=[3]), "leaf 3, but there are 3"),
        (_edited(one_hot=[1]), "^joints: only an integer"),
        (_edited(one_hot=[]), "no longer lie where"),
        (_edited(sizes=[["T"]]), "pairs"),
        (json.dumps(json.loads(FlatLayout(NEST, order="given").to_json()), sort_keys=True), "lie"),
    ],
    ids=lambda it: it[:20],
)
def test_faulty_json(text, message):
    with pytest.raises(ValueError, match=message):
        FlatLayout.from_json(text)


def test_a_stored_layout_scales_as_it_did_through_every_later_copy():
    stored = pickle.loads((ROOT / "tests/released/9cc01f6/layouts.pickle").read_bytes())
    old, value, vector, _ = stored["normalized"]
    value = {key: np.array(leaf) for key, leaf in value.items()}
    new = eval(repr(old)[1:].rpartition(" of an earlier")[0], vars(sn) | vars(np) | {"Spec": Spec})
    assert new.flatten(value)[:, new.slices["count"]].tolist() == [[3], [2**20]]
    assert [(it.path, it.kind) for it in sn.diff(old, new)] == [(("count",), "scaled")]
    for layout, is_old in [(old, True), (new, False)]:
        text, data = layout.to_json(), pickle.dumps(layout)
        for again in (FlatLayout.from_json(text), pickle.loads(data), copy.deepcopy(layout)):
            assert (again == old) == (again.flatten(value).tolist() == vector) == is_old


def _diff(changed, **options):
    new = FlatLayout(NEST | changed, **{"one_hot": True, "normalize": True} | options)
    return [(it.kind, it.detail) for it in sn.diff(LAYOUT, new)]


def test_diff_says_what_moved_or_is_scaled_otherwise():
    swapped = Spec((2,), "float32", [0, -1], [np.inf, 0.1], element_names=["elbow", "pan"])
    assert _diff({"joints": swapped}) == [
        ("moved", "joints.pan moved from place 3 to 4"),
        ("moved", "joints.elbow moved from place 4 to 3"),
    ]
    assert _diff({"joints": JOINTS.replace(maximum=[2, np.inf], units=["rad", "deg"])}) == [
        (
            "scaled",
            "joints.pan was scaled from [-1.0, 0.1] rad, and is scaled from [-1.0, 2.0] rad",
        ),
        ("scaled", "joints.elbow was unscaled in rad, and is unscaled in deg"),
    ]
    assert _diff({"gear": Spec((), "int32", 2, 4)}) == [
        ("added", "gear=4 was added at place 2"),
        ("moved", "gear=2 moved from place 1 to 0"),
        ("moved", "gear=3 moved from place 2 to 1"),
        ("removed", "gear=1 was removed from place 0"),
    ]
    assert _diff({}, dtype="float16") == [("changed", "the vector's dtype float32 -> float16")]
    assert [kind for kind, _ in _diff({}, normalize=False)] == ["scaled"] * 3
    assert not sn.diff(LAYOUT, FlatLayout(NEST)).old_fits_new
    with pytest.raises(TypeError, match="only with another"):
        sn.diff(LAYOUT, NEST)


def test_diff_passes_over_what_leaves_the_vector_as_it_is():
    assert _diff({"joints": JOINTS.replace(element_names=None, units=None)}) == []
    assert _diff({"gear": Spec((), "int8", 1, 3)}) == []


def test_diff_of_an_image_that_moved_is_one_line():
    image = {"image": Spec((84, 84), "uint8")}
    moved, added = sn.diff(FlatLayout(image), FlatLayout(image | {"done": Spec((), "bool")}))
    assert str(moved) == (
        "image: image[0, 0] moved from place 0 to 1; "
        "likewise 7,055 more places, up to image[83, 83]"
    )
    assert (added.path, added.kind, added.old) == (("done",), "added", None)


def _policy():
    torch = need("torch")
    seen = NEST | {
        "moves": Spec((2,), "int64", 0, [1, 3]),
        "count": Spec((), "int64", 0),
        "depth": Spec((), "uint16", 0, 50_000),
        "time": Spec((), "int64", 2**40, 2**40 + 8),
        "done": Spec((), "bool"),
        "tool": sn.OneHotSpec([2, 3]),
    }
    layout = FlatLayout(seen, one_hot=True, normalize=True)

    class Policy(torch.nn.Module):
        def forward(self, value, legal):
            value = sn.denormalize(sn.normalize(sn.clip(value, seen), seen), seen)
            vector, mask = layout.flatten(value).flip(-1), {"moves": legal}
            return layout.unflatten(vector, mask=mask), layout.split(vector, mask=mask)

    def inputs(rows):
        value = sn.sample_spec_nest(seen | {"count": Spec((), "int64", 0, 99)}, rows, rows)
        return to_backend((value, np.array([[1, 1, 0, 1, 0, 1]] * rows, bool)), "torch")

    batch = {0: torch.export.Dim("batch")}
    return Policy().eval(), inputs, (dict.fromkeys(seen, batch), batch)


@pytest.mark.parametrize("strict", [False, True])
def test_torch_export_gives_plain_operators(strict):
    if strict and not has_full_graphs():
        pytest.skip("this Dynamo cannot read specnest")
    policy, inputs, dims = _policy()
    program = need("torch").export.export(policy, inputs(3), dynamic_shapes=dims, strict=strict)
    assert not [it for it in program.graph.nodes if "specnest" in str(it.target)]
    assert_same(program.module()(*inputs(5)), policy(*inputs(5)))


def test_onnxruntime_gives_the_eager_result(tmp_path):
    torch, runtime, _ = need("torch"), need("onnxruntime"), need("onnxscript")
    policy, inputs, dims = _policy()
    torch.onnx.export(policy, inputs(3), tmp_path / "a.onnx", dynamic_shapes=dims, verbose=False)
    session = runtime.InferenceSession(tmp_path / "a.onnx")
    names = [it.name for it in session.get_inputs()]
    got = session.run(None, dict(zip(names, leaves(to_numpy(inputs(5))), strict=True)))
    for ours, eager in zip(got, leaves(to_numpy(policy(*inputs(5)))), strict=True):
        assert (ours.dtype, ours.shape) == (eager.dtype, eager.shape)
        assert abs(ours.astype(float) - eager).max() < 1e-5
