"""The specs and data sets that the command line names."""

import contextlib
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

from specnest._base.atomic import write_atomically
from specnest._base.errors import Path, brief, locate
from specnest._io.files import is_pbtxt, load
from specnest._io.json.writer import write_json
from specnest._io.place import is_url
from specnest._nest.containers import MAPPING, RECORD
from specnest._nest.tree import Node
from specnest._plan.frozen import plan_of
from specnest._plan.plan import Plan
from specnest.cli import terminal, workers
from specnest.datasets._formats import SPEC_SUFFIXES, format_of, open_all
from specnest.datasets._inferring import Guessing, declared_spec, infer_spec
from specnest.datasets._protocol import DataSet
from specnest.datasets._report import stop_at
from specnest.datasets._running import Reading

Opened = list[tuple[str, DataSet]]


def spec_and_data(arguments: Sequence[str]) -> tuple[Plan | None, Sequence[str]]:
    """The first argument is the spec unless it is data, so every data set named is looked at."""
    first, *others = arguments
    if _is_data(first) or not (others or _is_named_as_spec(first)):
        return None, arguments
    if not others:
        raise ValueError(f"{first} is a spec; name the data after it")
    return read_spec(first), others


def _is_named_as_spec(source: str) -> bool:
    return source.lower().startswith("gym:") or source.lower().endswith(SPEC_SUFFIXES)


def _is_data(source: str) -> bool:
    if _is_named_as_spec(source):
        return False
    return is_url(source) or os.path.isdir(source) or format_of(source) is not None


@contextlib.contextmanager
def reading(args: Namespace, paths: Sequence[str]) -> Iterator[tuple[Opened, Reading]]:
    rename = dict(args.rename)
    if len(rename) < len(set(args.rename)):
        raise ValueError("--rename gives one key two new names")
    opened = open_all(paths, episodes=args.episodes, exclude=args.exclude, rename=rename)
    with (
        workers.executor(args.jobs, args.scheduler) as executor,
        terminal.progress("reading") as show,
    ):
        yield opened, Reading(executor, args.episodes, rename, show)


def read_spec(source: str) -> Plan:
    """Of a file or an environment, or the one that a data set declares."""
    if source.lower().startswith("gym:"):
        return _read_environment(source)
    if not _is_data(source):
        return plan_of(load(source))
    if not (data_set := _opened(source)).declared:
        raise ValueError(f"{source} is data that declares no spec; `specnest infer` makes one")
    return data_set.declared


def read_or_infer_specs(args: Namespace, *sources: str) -> list[Plan]:
    """The spec of a data set that declares none is inferred."""
    plans, unused = [], {"--episodes": args.episodes, "--exclude": args.exclude or None}
    for source in sources:
        if not _is_data(source):
            plans.append(read_spec(source))
        elif (data_set := _opened(source)).declared:
            plans.append(declared_spec(source, data_set, args.outer_rank))
        else:
            plans.append(_infer(args, source))
            unused.clear()
    if not any(map(_is_data, sources)):
        unused["--outer-rank"] = args.outer_rank
    for option, value in unused.items():
        if value is not None:
            raise ValueError(f"{option} has no effect, since no spec is inferred from data")
    return plans


def _infer(args: Namespace, source: str) -> Plan:
    with reading(args, [source]) as (opened, how):
        inferred = infer_spec(opened, Guessing(args.outer_rank), how, stop_at)
    note_left_out(inferred.left_out)
    return plan_of(inferred.spec)


def note_left_out(left_out: dict[Path, str]) -> None:
    for path, why in left_out.items():
        terminal.note(f"not in the spec: {locate(path)} ({why})")


def _opened(source: str) -> DataSet:
    if source.lower().endswith(".npz"):
        raise ValueError(
            f"{source} is data; expected a spec: .json, .pbtxt or gym:ENV_ID. "
            "`specnest infer` makes one"
        )
    ((_, data_set),) = open_all(source)
    if data_set.declared is None and data_set.faults:
        stop_at(data_set.faults[0])
    return data_set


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
    plan = plan_of(spec)
    _require_pbtxt_containers(plan.tree, ())
    for place, kind in zip(plan.paths, plan.kinds, strict=True):
        if kind.element_names or kind.units:
            raise ValueError(f"{locate(place)}: a .pbtxt file cannot hold element names or units")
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
