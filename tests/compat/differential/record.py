"""Evaluate every case against one library: record.py PACKAGE OUTPUT."""

import importlib
import inspect
import json
import re
import sys
import warnings
from collections.abc import Mapping

import cases
import inputs
import numpy as np
import tensorflow as tf

TENSORS = (tf.Tensor, tf.SparseTensor, tf.RaggedTensor)


def show(x, value_of, with_values=True):
    """All that a caller can see of a result, as text that does not depend on versions."""

    def inner(child):
        return show(child, value_of, with_values)

    kind = x.__class__.__name__
    if isinstance(x, inputs.Form):
        return show(x.value, value_of, False)
    if isinstance(x, Mapping):
        return f"{kind}({', '.join(f'{key}={inner(x[key])}' for key in x)})"
    if isinstance(x, list | tuple):
        return f"{'list' if isinstance(x, list) else kind}({', '.join(map(inner, x))})"
    if isinstance(x, TENSORS):
        kind = next(cls.__name__ for cls in TENSORS if isinstance(x, cls))
        return f"{kind}<{x.dtype.name} {x.shape}>{show_value(value_of(x), with_values)}"
    if isinstance(x, bool | np.bool_):
        return str(x)
    if isinstance(x, np.ndarray | np.generic):
        kind = "ndarray" if isinstance(x, np.ndarray) else "scalar"
        dtype = "str" if x.dtype.kind == "U" else x.dtype
        return f"{kind}<{dtype} {x.shape}>{x.tolist() if with_values else ''}"
    if kind.endswith("ArraySpec") or isinstance(x, tf.TensorSpec):
        bounds = [inner(getattr(x, side)) for side in ("minimum", "maximum") if hasattr(x, side)]
        shape = inner(x.shape)
        return f"{kind}({shape}, {x.dtype.name}, {x.name}, {', '.join(bounds)})"
    return repr(x) if with_values else kind


def show_value(value, with_values):
    if isinstance(value, str):
        return value
    if hasattr(value, "dense_shape"):
        parts = [value.dense_shape, *([value.indices, value.values] if with_values else [])]
        return str([np.asarray(part).tolist() for part in parts])
    if hasattr(value, "to_list"):
        return str(value.to_list())
    return str(np.asarray(value).tolist() if with_values else np.shape(value))


def tensors_in(result):
    found = []
    show(result, lambda tensor: found.append(tensor) or "")
    return found


def show_run(result, values):
    values = iter(values)
    return show(result, lambda _: next(values))


def eager(evaluate):
    return show(evaluate(), lambda tensor: tensor)


def function(evaluate):
    results = []

    def traced():
        results.append(evaluate())
        return tensors_in(results[0])

    values = tf.function(traced, autograph=False)()
    return show_run(results[0], values)


def graph(evaluate):
    with tf.Graph().as_default():
        result = evaluate()
        if not (tensors := tensors_in(result)):
            return show_run(result, [])
        with tf.compat.v1.Session() as session:
            return show_run(result, session.run(tensors))


def placeholder(evaluate):
    with tf.Graph().as_default():
        return show(evaluate(), lambda tensor: f"{tensor.op.type} {tensor.op.name}")


def signatures():
    """Cases that give the parameters of whatever is called by name in the other cases."""
    text = " ".join(cases.EAGER_ONLY + cases.ALL_MODES + cases.GRAPH_ONLY)
    for name in sorted(set(re.findall(r"\b((?:ar|ts|nu|co)\.\w+)\(", text))):
        yield f"parameters({name})"
    for cls in ("AS", "BA"):
        for name in ("__init__", "check_array", "from_array", "from_spec", "replace"):
            yield f"parameters({cls}.{name})"


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [str(parameter.replace(annotation=parameter.empty)) for parameter in found]


def outcomes_of(package, wanted=""):
    """What each case returns or raises, of those whose expression contains `wanted`."""
    modules = {
        "specs": "specs",
        "ar": "specs.array_spec",
        "ts": "specs.tensor_spec",
        "nu": "utils.nest_utils",
        "co": "utils.composite",
    }
    namespace = {name: importlib.import_module(f"{package}.{m}") for name, m in modules.items()}
    ar = namespace["ar"]
    namespace |= vars(inputs) | {"AS": ar.ArraySpec, "BA": ar.BoundedArraySpec}
    namespace["vector"] = lambda shape, dtype="float32": ar.ArraySpec(shape, dtype)
    namespace["parameters"] = parameters
    plan = {
        eager: [*cases.EAGER_ONLY, *cases.ALL_MODES, *signatures()],
        function: cases.ALL_MODES,
        graph: cases.ALL_MODES,
        placeholder: cases.GRAPH_ONLY,
    }
    outcomes = {}
    for mode, expressions in plan.items():
        for expression in [text for text in expressions if wanted in text]:
            code = compile(expression, "case", "eval")
            try:
                outcome = {"result": mode(lambda code=code: eval(code, namespace))}
            except Exception as error:
                kinds = [cls.__name__ for cls in type(error).__mro__]
                outcome = {"raises": kinds, "message": str(error)[:300]}
            outcomes[f"{mode.__name__}: {expression}"] = outcome
    return outcomes


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tf.get_logger().setLevel("FATAL")
    with open(sys.argv[2], "w") as file:
        json.dump(outcomes_of(sys.argv[1]), file)
