"""An ONNX model's inputs and outputs, with the specs that `annotate` stored in its metadata."""

from collections.abc import Mapping
from typing import Any

from specnest._base.dims import SpecDim
from specnest._base.dtypes import NUMPY
from specnest._base.errors import at_leaf, brief
from specnest._base.versions import require
from specnest._io.classes import Classes
from specnest._io.json.reader import read_json
from specnest._nest.match import near_keys
from specnest._plan.base_spec import BaseSpec, wrap
from specnest._specs.optional import OptionalSpec
from specnest._specs.sequence import SequenceSpec
from specnest._specs.sparse import SparseSpec
from specnest._specs.spec import Spec

METADATA_KEY = "specnest"  # its value is a spec file

# Each side, "inputs" and "outputs", with a spec for each name.
Entry = BaseSpec | OptionalSpec
Signature = dict[str, dict[str, Entry]]

_DTYPES = {"float": "float32", "double": "float64"}  # the others are spelt as ours


def parse_model(data: bytes) -> Any:
    """Weights that lie in other files are left there."""
    onnx = require("onnx", "onnx")
    try:
        model = onnx.load_model_from_string(data)
    except require("google.protobuf.message", "onnx").DecodeError:
        raise ValueError("not an ONNX model, or a damaged one") from None
    if not model.HasField("graph"):
        raise ValueError("not an ONNX model: it has no graph")
    return model


def read_signature(model: Any) -> Signature:
    stored, signature = stored_specs(model), {}
    for side, values in values_of(model).items():
        try:
            annotated = fit(values, stored.get(side, {}), side)
        except ValueError as error:
            raise ValueError(f"the specs in its metadata no longer fit it: {error}") from None
        signature[side] = {
            name: annotated.get(name) or _declared(value, side) for name, value in values.items()
        }
    return signature


def values_of(model: Any) -> dict[str, dict[str, Any]]:
    """The model's own description of each input and output. Older models list weights as inputs."""
    graph = model.graph
    weights = {it.name for it in graph.initializer}
    weights |= {it.values.name for it in graph.sparse_initializer}
    return {
        "inputs": {it.name: it for it in graph.input if it.name not in weights},
        "outputs": {it.name: it for it in graph.output},
    }


def stored_specs(model: Any) -> Signature:
    texts = [entry.value for entry in model.metadata_props if entry.key == METADATA_KEY]
    if not texts:
        return {}
    try:
        text = texts[-1]  # protobuf gives bytes for a string that is no UTF-8
        stored: Signature = read_json(text.encode() if isinstance(text, str) else text, Classes(()))
        if not isinstance(stored, dict) or not all(isinstance(it, dict) for it in stored.values()):
            raise ValueError("expected a dict of inputs and a dict of outputs")
    except ValueError as error:
        raise ValueError(f"the metadata {METADATA_KEY!r}: {error}") from None
    return stored


def fit(values: Mapping[str, Any], specs: Mapping[str, object], side: str) -> dict[str, Entry]:
    """The specs, each with the outer dims that the model has for it."""
    fitted: dict[str, Entry] = {}
    for name, spec in specs.items():
        if name not in values:
            near = near_keys(name, list(values))
            hint = f"did you mean {brief(near[0])}?" if near else f"it has {brief(list(values))}"
            raise ValueError(f"{side}: the model has no {brief(name)}; {hint}")
        declared_type, is_optional = _unwrapped(values[name].type)
        if is_optional and isinstance(spec, OptionalSpec):
            spec = spec.nest
        try:
            if not isinstance(spec, BaseSpec):
                raise ValueError(f"expected one spec, got {type(spec).__name__}")
            own = _fitted(spec, declared_type)
            fitted[name] = OptionalSpec(own) if is_optional else own
        except ValueError as error:
            raise at_leaf((side, name), error) from None
    return fitted


def _fitted(spec: BaseSpec, declared_type: Any) -> BaseSpec:
    tensor = declared_type.tensor_type
    is_sequence = declared_type.HasField("sequence_type")
    if (
        is_sequence
        and isinstance(spec, SequenceSpec)
        and not spec.stacked
        and isinstance(spec.item, BaseSpec)
    ):
        return spec.replace(item=_fitted(spec.item, declared_type.sequence_type.elem_type))
    has_any_shape = declared_type.HasField("tensor_type") and not tensor.HasField("shape")
    own = Spec(spec.shape, _dtype(tensor.elem_type)) if has_any_shape else _spec_of(declared_type)
    kind, outer = spec._kind, len(own.shape) - len(spec.shape)
    pairs = list(zip(own.shape[max(outer, 0) :], spec.shape, strict=False))
    if (
        kind.holds_nests
        or kind.format_dtype() != own._kind.format_dtype()
        or outer < 0
        or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
    ):
        raise ValueError(f"the model has {own._kind.summary()}, but the spec has {kind.summary()}")
    # A size says more than a name, and a name more than None.
    inner = [b if isinstance(b, int) or a is None else a for a, b in pairs]
    return wrap(type(spec), kind.with_shape((*own.shape[:outer], *inner)))


def _unwrapped(declared_type: Any) -> tuple[Any, bool]:
    """The type of a value that is there, and whether it may be left out."""
    is_optional = declared_type.HasField("optional_type")
    return declared_type.optional_type.elem_type if is_optional else declared_type, is_optional


def _declared(value: Any, side: str) -> Entry:
    declared_type, is_optional = _unwrapped(value.type)
    try:
        return OptionalSpec(_spec_of(declared_type)) if is_optional else _spec_of(declared_type)
    except ValueError as error:
        raise at_leaf((side, value.name), error) from None


def _spec_of(declared_type: Any) -> BaseSpec:
    kind = declared_type.WhichOneof("value")
    if kind == "sequence_type":
        return SequenceSpec(_spec_of(declared_type.sequence_type.elem_type))
    if kind not in ("tensor_type", "sparse_tensor_type"):
        raise ValueError(f"no spec describes ONNX's {(kind or 'missing type').replace('_', ' ')}")
    tensor = getattr(declared_type, kind)
    if not tensor.HasField("shape"):
        raise ValueError("the model does not say how many dims it has; annotate can add that")
    spec_class = Spec if kind == "tensor_type" else SparseSpec
    return spec_class([_dim(dim) for dim in tensor.shape.dim], _dtype(tensor.elem_type))


def _dim(dim: Any) -> SpecDim:
    """Some exporters write -1 or "?" for any size, and such dims are not tied to each other."""
    if dim.HasField("dim_value"):
        return int(dim.dim_value) if dim.dim_value >= 0 else None
    return dim.dim_param if isinstance(dim.dim_param, str) and dim.dim_param.strip("?") else None


def _dtype(number: int) -> str:
    names = {value: name for name, value in require("onnx", "onnx").TensorProto.DataType.items()}
    name = str(names.get(number, number)).lower()
    if _DTYPES.get(name, name) not in NUMPY:
        raise ValueError(f"dtype {name} is not supported")
    return _DTYPES.get(name, name)
