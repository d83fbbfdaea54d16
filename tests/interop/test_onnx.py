"""An ONNX model's signature, and specs in its metadata."""

import numpy as np
import pytest

import specnest as sn
from specnest.interop.onnx import annotate
from support import need

ARM = sn.Spec((2,), "float32", -1, [1, 2], element_names=["pan", "lift"], units="rad")
MODEL = """<ir_version: 9, opset_import: ["" : 18], metadata_props: ["author": "me"]>
policy (float[batch, 2] joints, int64[batch, ?] ids) => (float[batch, n] action, bool done)
{ action = Mul(joints, gain) done = Constant<value = bool {0}>() }"""


@pytest.fixture
def onnx():
    return need("onnx")


@pytest.fixture
def model(onnx):
    model = onnx.parser.parse_model(MODEL)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([2, 3]), "gain"))
    return model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "policy.onnx"


def test_load_gives_the_signature_and_reads_no_other_file(onnx, model, path):
    model.graph.input.append(onnx.helper.make_tensor_value_info("gain", 1, [2]))
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    (path.parent / "weights").unlink()
    expected = {
        "inputs": {
            "joints": sn.Spec(("batch", 2), "float32"),
            "ids": sn.Spec(("batch", None), "int64"),
        },
        "outputs": {"action": sn.Spec(("batch", "n"), "float32"), "done": sn.Spec((), "bool")},
    }
    assert repr(sn.load(path)) == repr(expected)
    annotate(path, inputs={"joints": ARM})
    assert sn.load(path)["inputs"]["joints"].element_names == ("pan", "lift")
    assert [file.name for file in path.parent.iterdir()] == ["policy.onnx"]


def test_what_is_stored_comes_back_and_the_model_still_runs(onnx, model, path):
    assert annotate(model, inputs={"joints": ARM.replace(units="deg")}) is model
    annotate(model, outputs=sn.freeze({"action": ARM}))
    onnx.save(model, path)
    annotate(str(path), inputs={"joints": sn.add_outer_dims(ARM, (None,))})
    loaded, batched = sn.load(path), sn.add_outer_dims(ARM, ("batch",))
    assert loaded["inputs"] == {"joints": batched, "ids": sn.Spec(("batch", None), "int64")}
    assert loaded["outputs"]["action"] == batched
    assert [entry.key for entry in onnx.load(path).metadata_props] == ["author", "specnest"]
    feed = {"joints": np.float32([[1, 1]]), "ids": np.int64([[0]])}
    assert need("onnxruntime").InferenceSession(path).run(None, feed)[0].tolist() == [[2, 3]]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ValueError, "nothing to store"),
        ({"inputs": {"joint": ARM}}, ValueError, "inputs: the model has no 'joint'; did you mean"),
        ({"inputs": {"gain": ARM}}, ValueError, "the model has no 'gain'"),
        ({"inputs": ARM}, TypeError, "inputs must be a dict with keys from"),
        ({"inputs": {"joints": [ARM]}}, ValueError, "inputs.joints: expected one spec"),
        ({"inputs": {"ids": ARM}}, ValueError, "inputs.ids: the model has .* int64, but the spec"),
        ({"inputs": {"joints": sn.Spec(3, "float32")}}, ValueError, "inputs.joints: the model has"),
        (
            {"inputs": {"joints": ARM}, "outputs": {"done": sn.Spec(1, "bool")}},
            ValueError,
            "outputs.done",
        ),
    ],
)
def test_specs_that_do_not_fit_change_nothing(onnx, model, path, options, error, message):
    onnx.save(model, path)
    before = model.SerializeToString()
    for target in (model, path):
        with pytest.raises(error, match=message):
            annotate(target, **options)
    assert model.SerializeToString() == before == path.read_bytes()


def test_a_model_that_was_edited_since(onnx, model, path):
    annotate(model, inputs={"joints": ARM})
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 3
    onnx.save(model, path)
    with pytest.raises(ValueError, match=r"no longer fit it: inputs\.joints"):
        sn.load(path)


def test_other_types(onnx, path):
    def load(value, **specs):
        model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [value], []))
        onnx.save(annotate(model, **specs) if specs else model, path)
        return sn.load(path)["inputs"]["x"]

    tensor, types = onnx.helper.make_tensor_value_info, onnx.TensorProto
    assert load(tensor("x", types.DOUBLE, [-1, "?", 0])) == sn.Spec((None, None, 0), "float64")
    sequence = onnx.helper.make_tensor_sequence_value_info("x", types.FLOAT, [2])
    assert load(sequence, inputs=sn.SequenceSpec(ARM)) == sn.SequenceSpec(ARM)
    assert load(tensor("x", types.FLOAT, None), inputs=ARM) == ARM
    maybe = onnx.helper.make_optional_type_proto(tensor("x", types.FLOAT, [2]).type)
    optional = onnx.helper.make_value_info("x", maybe)
    assert load(optional) == sn.OptionalSpec(sn.Spec((2,), "float32"))
    assert load(optional, inputs=ARM) == sn.OptionalSpec(ARM)
    with pytest.raises(ValueError, match=r"inputs\.x: the model does not say how many dims"):
        load(tensor("x", types.FLOAT, None))
    with pytest.raises(ValueError, match=r"inputs\.x: dtype int4 is not supported"):
        load(tensor("x", types.INT4, []))


@pytest.mark.parametrize("data", [b"", b"no model at all"])
def test_a_file_that_is_no_model(onnx, path, data):
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"policy\.onnx: not an ONNX model"):
        sn.load(path)
    with pytest.raises(ValueError, match="annotate"):
        sn.save(ARM, path)
    assert path.read_bytes() == data
