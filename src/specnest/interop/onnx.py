"""Specs in an ONNX model's metadata, from where `specnest.load` reads them."""

import os
from collections.abc import Mapping
from typing import Any, TypeVar

from specnest._base.atomic import write_atomically
from specnest._base.errors import brief
from specnest._io.features.onnx import METADATA_KEY, fit, parse_model, stored_specs, values_of
from specnest._io.json.writer import write_json
from specnest._plan.base_spec import BaseSpec
from specnest._plan.frozen import as_spec

__all__ = ["annotate"]

Model = TypeVar("Model")


def annotate(model: Model, *, inputs: object = None, outputs: object = None) -> Model:
    """Store specs in a model, so that `load` gives back their element names, units and bounds.

    Args:
        model: An `onnx.ModelProto` or the result of `torch.onnx.export`, which is changed in place,
            or the path of a model, which is replaced atomically. It is also returned.
        inputs: From names of the model's inputs to their specs, or one spec if it has one input.
            The model may have more dims in front, such as a batch. Left out, what is stored stays.
        outputs: Likewise.

    Raises:
        ValueError: The model has no such name, or another dtype or shape. Nothing is changed.

    Example:
        >>> import onnx
        >>> from specnest.interop.onnx import annotate
        >>> text = "<ir_version: 9> g (float[batch, 2] x) => (float[batch, 2] y) { y = Neg(x) }"
        >>> onnx.save(onnx.parser.parse_model(text), "policy.onnx")
        >>> _ = annotate("policy.onnx", inputs=sn.Spec((2,), "float32", units="rad"))
        >>> sn.load("policy.onnx")["inputs"]
        {'x': Spec(('batch', 2), 'float32', units='rad')}
    """
    given = {"inputs": inputs, "outputs": outputs}
    sides = {side: as_spec(specs) for side, specs in given.items() if specs is not None}
    if not sides:
        raise ValueError("there is nothing to store: give inputs= or outputs=")
    any_model: Any = model
    if isinstance(model, str | os.PathLike):
        _annotate_file(model, sides)
    elif hasattr(model, "model_proto"):  # PyTorch's program, which makes a new proto each time
        any_model.model.metadata_props[METADATA_KEY] = _metadata(any_model.model_proto, sides)
    elif hasattr(model, "graph") and hasattr(model, "SerializeToString"):
        _store(model, _metadata(model, sides))
    else:
        raise TypeError(f"expected an ONNX model or its path, got {type(model).__name__}")
    return model


def _annotate_file(path: str | os.PathLike[str], sides: Mapping[str, object]) -> None:
    try:
        with open(path, "rb") as file:
            model = parse_model(file.read())
        _store(model, _metadata(model, sides))
    except ValueError as error:
        raise ValueError(f"{os.fsdecode(path)}: {error}") from None
    write_atomically(path, model.SerializeToString())


def _metadata(model: Any, sides: Mapping[str, object]) -> str:
    values = values_of(model)
    stored = {} if sides.keys() == values.keys() else stored_specs(model)
    for side, specs in sides.items():
        if isinstance(specs, BaseSpec) and len(values[side]) == 1:
            specs = dict.fromkeys(values[side], specs)
        if not isinstance(specs, Mapping):
            raise TypeError(f"{side} must be a dict with keys from {brief(list(values[side]))}")
        stored[side] = fit(values[side], specs, side)
    return write_json(stored).decode()


def _store(model: Any, text: str) -> None:
    for position in reversed(range(len(model.metadata_props))):
        if model.metadata_props[position].key == METADATA_KEY:
            del model.metadata_props[position]
    model.metadata_props.add(key=METADATA_KEY, value=text)
