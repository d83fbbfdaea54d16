"""The specs that the command line names."""

import contextlib
import os
import sys
from typing import Any

from specnest._core.containers import MAPPING, RECORD, Form
from specnest._core.errors import brief
from specnest._core.frozen import FrozenNest, freeze
from specnest._io.files import is_pbtxt, load
from specnest._io.json.writer import write_json
from specnest._io.support.atomic import write_atomically
from specnest.interop._convert import convert, same_container


def read_spec(source: str) -> FrozenNest:
    if source.lower().startswith("gym:"):
        return _read_environment(source)
    if source.lower().endswith((".npz", ".npy")):
        raise ValueError(f"{source} is data; expected a spec: .json, .pbtxt or gym:ENV_ID")
    return freeze(load(source))


def _read_environment(source: str) -> FrozenNest:
    try:
        import gymnasium
    except ImportError:
        raise ImportError(f"{source} needs Gymnasium: pip install gymnasium") from None
    try:
        # Environments print banners, which would spoil --json.
        with contextlib.redirect_stdout(sys.stderr), gymnasium.make(source[4:]) as env:
            return freeze({"observation": env.observation_space, "action": env.action_space})
    except Exception as error:  # an environment's own code may raise anything
        raise ValueError(f"{source}: {error}") from None


def require_spec_suffix(path: str) -> None:
    if not path.lower().endswith((".json", ".pbtxt")):
        raise ValueError(f"{path}: the name must end in .json or .pbtxt, which chooses the format")


def write_spec(spec: Any, path: str, *, overwrite: bool) -> None:
    if is_pbtxt(path):
        _write_pbtxt(spec, path)
    else:
        write_atomically(path, write_json(spec), overwrite=overwrite)


def _write_pbtxt(spec: Any, path: str) -> None:
    convert(spec, lambda leaf: None, _pbtxt_container)  # refuses what the format cannot hold
    try:
        from specnest.compat.tf_agents.specs.tensor_spec import to_pbtxt_file
        from specnest.interop.tensorflow import to_tensorflow
    except ImportError:
        raise ImportError("writing .pbtxt needs TensorFlow: pip install tensorflow") from None
    to_pbtxt_file(os.path.abspath(path), to_tensorflow(spec))  # so that it is no URL


def _pbtxt_container(form: Form, children: dict[Any, Any]) -> Any:
    if form.kind == RECORD:
        raise ValueError(f"a .pbtxt file cannot hold the record {form.cls.__name__}")
    if form.kind == MAPPING and not all(isinstance(key, str) for key in children):
        raise ValueError(f"a .pbtxt file has only string keys, got {brief(form.keys)}")
    return same_container(form, children)
