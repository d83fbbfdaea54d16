"""Specs in files. The readers and writers are imported on first use, to keep our import light."""

import codecs
import os
from collections.abc import Iterable
from typing import IO, Any

from specnest._base.atomic import FilePath, write_atomically
from specnest._base.tracing import skip_autograph
from specnest._io.classes import Classes
from specnest._nest import tree
from specnest._plan.base_spec import BaseSpec


@skip_autograph
def save(spec: Any, path: FilePath) -> None:
    """Write a nest of specs as versioned JSON. An existing file is replaced atomically.

    Args:
        spec: A nest of specs: plain, frozen or another library's.
        path: Where to write.

    Raises:
        ValueError: The file would be past the limit of 64 MiB, or `path` ends in `.pbtxt` or
            `.onnx`.

    Example:
        >>> sn.save({"gear": sn.Spec((), "int32", 0, 5)}, "car.json")
        >>> print(open("car.json").read(), end="")
        {
          "specnest": 1,
          "spec": {"dict": {
            "gear": {"shape": [], "dtype": "int32", "minimum": 0, "maximum": 5}
          }}
        }
    """
    from specnest._io.json.writer import write_json

    if is_pbtxt(path):
        raise ValueError(
            f"{os.fsdecode(path)}: save writes JSON; for a .pbtxt file use "
            "specnest.compat.tf_agents.specs.tensor_spec.to_pbtxt_file"
        )
    if os.fsdecode(path).lower().endswith(".onnx"):
        raise ValueError(
            f"{os.fsdecode(path)}: save writes JSON; to store specs in a model use "
            "specnest.interop.onnx.annotate"
        )
    write_atomically(path, write_json(spec))


@skip_autograph
def load(path: FilePath, *, classes: Iterable[type] = ()) -> Any:
    """Read a nest of specs from a spec file, or from another project's file.

    The name tells TF-Agents' `.pbtxt`, Isaac Lab's IO descriptors (`.yaml`) and a model (`.onnx`)
    from JSON, which may also be LeRobot's, Minari's or TFDS's. A data set's folder stands for the
    file in which it declares its spec, and any URL that fsspec opens will do for a path.

    Nothing in the file is run or imported. A named tuple, dataclass or enum key comes back as a
    stand-in that matches the original, unless its class is in `classes`.

    Args:
        path: The file.
        classes: Your own container and enum classes. Each is found by its `__name__`.

    Raises:
        ValueError: The file is faulty, too large or of a newer version. The message says where.

    Example:
        >>> from collections import namedtuple
        >>> Step = namedtuple("Step", ["reward"])
        >>> sn.save(Step(sn.Spec((), "float32")), "step.json")
        >>> sn.load("step.json")
        Step(reward=Spec((), 'float32'))
        >>> type(sn.load("step.json", classes=[Step])) is Step
        True
    """
    from specnest._io.place import find_spec_file

    known, place = Classes(classes), find_spec_file(path)
    if is_pbtxt(place.shown):
        from specnest._io.pbtxt import load_pbtxt

        node, specs = tree.split(load_pbtxt(place), (BaseSpec,))
        return tree.build(known.adopt(node), iter(specs), ())
    try:
        with place.open() as file:
            return _read(file, place.shown.lower(), known)
    except ValueError as error:
        raise ValueError(f"{place.shown}: {error}") from None


def _read(file: IO[bytes], name: str, classes: Classes) -> Any:
    from specnest._io.json.reader import read_document
    from specnest._io.json.text import MAX_BYTES, parse

    data = file.read(MAX_BYTES + 1)
    # Whatever its name, a file that `save` wrote is JSON.
    is_saved = data.removeprefix(codecs.BOM_UTF8).startswith(b"{") and b'"specnest"' in data[:200]
    if name.endswith((".yaml", ".yml")) and not is_saved:
        from specnest._io.features.isaac_lab import read_descriptors

        return read_descriptors(data)
    if name.endswith(".onnx") and not is_saved:
        from specnest._io.features.onnx import parse_model, read_signature

        return read_signature(parse_model(data + file.read()))
    document = parse(data)
    if isinstance(document, dict) and "specnest" not in document:
        from specnest._io.features import read_features

        if (features := read_features(document)) is not None:
            return features
    return read_document(document, classes)


def is_pbtxt(path: FilePath) -> bool:
    return os.fsdecode(path).lower().endswith(".pbtxt")
