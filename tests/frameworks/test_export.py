"""What is exported holds only plain operators, so it runs without specnest."""

import json

import numpy as np
import pytest

import specnest as sn
from support import assert_same, has_full_graphs, need

SPEC = {
    "joints": sn.Spec((3,), "float32", -1, [1, 2, np.inf]),
    "gear": sn.Spec((), "int64", 0, 5),
    "pixels": sn.Spec((2,), "uint8", 1, 9),
    "wide": sn.Spec((), "float64", 0, 0.1),
}


TARGET = {
    "all": sn.Spec((8,), "float64"),
    "gear": sn.Spec((1,), "float32"),
    "wide": SPEC["wide"],
    "absent": sn.Spec((2,), "int32"),
}
ADAPTER = sn.Adapter(SPEC, TARGET, sources={"all": ["pixels", "wide", "joints", "gear"]}, fill=3)


def wrapped(function):
    class Wrapper(need("torch").nn.Module):
        def forward(self, value):
            return function(value)

    return Wrapper().eval()


def batch(rows, seed):
    wider = {key: spec.replace(minimum=0, maximum=12) for key, spec in SPEC.items()}
    return sn.sample_spec_nest(wider, seed, rows, backend="torch")


def scale(value):
    clipped = sn.clip(value, SPEC)
    return [clipped, sn.normalize(value, SPEC), sn.denormalize(clipped, SPEC), ADAPTER(value)]


def any_batch():
    rows = need("torch").export.Dim("batch")
    return ({key: {0: rows} for key in SPEC},)


@pytest.mark.parametrize("strict", [False, True])
def test_torch_export(strict):
    torch = need("torch")
    if strict and not has_full_graphs():
        pytest.skip("an older Dynamo does not trace specnest")
    example, shapes = (batch(4, 0),), any_batch()
    program = torch.export.export(wrapped(scale), example, dynamic_shapes=shapes, strict=strict)
    assert not [node for node in program.graph.nodes if "specnest" in str(node.target)]
    assert_same(program.module()(batch(7, 1)), scale(batch(7, 1)))


def test_onnx():
    torch, runtime, _ = need("torch"), need("onnxruntime"), need("onnxscript")
    program = torch.onnx.export(
        wrapped(scale),
        (batch(4, 0), {}),  # a dict that comes last is taken for the keyword arguments
        dynamic_shapes=any_batch(),
        dynamo=True,
        input_names=list(SPEC),
    )
    session = runtime.InferenceSession(program.model_proto.SerializeToString())
    for rows in (1, 7):
        value = batch(rows, 1)
        results = session.run(None, {key: x.numpy() for key, x in value.items()})
        expected = [x.numpy() for part in scale(value) for x in part.values()]
        for result, x in zip(results, expected, strict=True):
            np.testing.assert_allclose(result, x, rtol=1e-6)
            assert result.dtype == x.dtype


def test_onnx_clips_unsigned_leaves_beyond_the_sign_bit():
    torch, runtime, _ = need("torch"), need("onnxruntime"), need("onnxscript")
    tops = {dtype: int(np.iinfo(dtype).max) for dtype in ("uint16", "uint32", "uint64")}
    spec = {dtype: sn.Spec((), dtype, 3, top - 5) for dtype, top in tops.items()}
    value = {dtype: np.array([0, 4, top // 2 + 1, top], dtype) for dtype, top in tops.items()}
    program = torch.onnx.export(
        wrapped(lambda value: sn.clip(value, spec)),
        ({key: torch.from_numpy(x) for key, x in value.items()}, {}),
        dynamo=True,
        input_names=list(spec),
    )
    results = runtime.InferenceSession(program.model_proto.SerializeToString()).run(None, value)
    assert_same(results, [np.array([3, 4, top // 2 + 1, top - 5], d) for d, top in tops.items()])


def test_the_operator_that_released_programs_name_is_still_there():
    torch = need("torch")
    sn.zero_spec_nest(SPEC, backend="torch")
    text = json.dumps(["int16", [2], "0100ffff"])
    assert torch.ops.specnest.constant(text, "cpu").tolist() == [1, -1]
