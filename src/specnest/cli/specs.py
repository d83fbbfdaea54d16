"""The specs that the command line names."""

import contextlib
import os
import sys
from typing import Any

from specnest._base.atomic import write_atomically
from specnest._base.errors import Path, brief, locate
from specnest._io.files import is_pbtxt, load
from specnest._io.json.writer import write_json
from specnest._nest.containers import MAPPING, RECORD
from specnest._nest.tree import Node
from specnest._plan.frozen import plan_of
from specnest._plan.plan import Plan
from specnest.cli import terminal
from specnest.datasets._formats import format_of, open_data_set
from specnest.datasets._inferring import Guessing, infer_spec
from specnest.datasets._protocol import DataSet, Selection
from specnest.datasets._report import stop_at
from specnest.datasets._running import Reading


def is_spec_source(source: str) -> bool:
    return source.lower().startswith("gym:") or source.lower().endswith((".json", ".pbtxt"))


def read_spec(source: str) -> Plan:
    """Of a file or an environment, or the one that a data set declares."""
    if source.lower().startswith("gym:"):
        return _read_environment(source)
    if not _is_data_set(source):
        return plan_of(load(source))
    if (declared := _declared_by(open_data_set(source, None))) is None:
        raise ValueError(f"{source} is data that declares no spec; `specnest infer` makes one")
    return declared


def read_or_infer_spec(source: str, episodes: str | None, outer_rank: int | None) -> Plan:
    if not _is_data_set(source):
        return read_spec(source)
    data_set = open_data_set(source, Selection(episodes))
    if (declared := _declared_by(data_set)) is not None:
        return declared
    with terminal.progress("reading") as show:
        guessing, reading = Guessing(outer_rank, False, False), Reading(None, episodes, {}, show)
        return plan_of(infer_spec([(source, data_set)], guessing, reading, stop_at))


def _is_data_set(source: str) -> bool:
    if source.lower().endswith((".npz", ".npy")):
        raise ValueError(
            f"{source} is data; expected a spec: .json, .pbtxt or gym:ENV_ID. "
            "`specnest infer` makes one"
        )
    return not is_spec_source(source) and (os.path.isdir(source) or format_of(source) is not None)


def _declared_by(data_set: DataSet) -> Plan | None:
    if data_set.declared is None and data_set.faults:
        stop_at(data_set.faults[0])
    return data_set.declared


def _read_environment(source: str) -> Plan:
    try:
        import gymnasium
    except ImportError:
        raise ImportError(f"{source} needs Gymnasium: pip install gymnasium") from None
    try:
        # Environments print banners, which would spoil --json.
        with contextlib.redirect_stdout(sys.stderr), gymnasium.make(source[4:]) as env:
            return plan_of({"observation": env.observation_space, "action": env.action_space})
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
    _require_pbtxt_containers(plan_of(spec).tree, ())
    try:
        from specnest.compat.tf_agents.specs.tensor_spec import to_pbtxt_file
        from specnest.interop.tensorflow import to_tensorflow
    except ImportError:
        raise ImportError("writing .pbtxt needs TensorFlow: pip install tensorflow") from None
    to_pbtxt_file(os.path.abspath(path), to_tensorflow(spec))  # so that it is no URL


def _require_pbtxt_containers(node: Node, path: Path) -> None:
    form, place = node.form, f"{locate(path)}: a .pbtxt file"
    if form.kind == RECORD:
        raise ValueError(f"{place} cannot hold the record {form.cls.__name__}")
    if form.kind == MAPPING and not all(isinstance(key, str) for key in form.keys):
        raise ValueError(f"{place} has only string keys, got {brief(form.keys)}")
    for key, child in zip(node.keys, node.children, strict=True):
        _require_pbtxt_containers(child, (*path, key))
