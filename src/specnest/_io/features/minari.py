"""Minari's `metadata.json`, which holds two Gymnasium spaces as JSON in strings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from specnest._base.errors import brief
from specnest._io.features.fields import Field
from specnest._plan.base_spec import as_scalar
from specnest._specs.spec import Spec
from specnest._specs.text import TextSpec

_SPACES = {"observations": "observation_space", "actions": "action_space"}


def is_metadata(document: Mapping[str, object]) -> bool:
    has_space = any(isinstance(document.get(name), str) for name in _SPACES.values())
    return has_space or "minari_version" in document or "data_format" in document


def read_metadata(metadata: Field) -> dict[str, Any]:
    """One step, under the keys of Minari's episodes."""
    if metadata.get("env_spec") and not all(map(metadata.get, _SPACES.values())):
        metadata.fail("it names an environment in place of its spaces, and we never run one")
    return {key: _read_space(metadata[name].unpacked()) for key, name in _SPACES.items()}


def _read_space(space: Field) -> Any:
    kind = space["type"].text()
    if kind == "Dict":
        return {key: _read_space(child) for key, child in space["subspaces"].fields().items()}
    if kind == "Tuple":
        return tuple(map(_read_space, space["subspaces"].items()))
    if kind not in _LEAVES:
        space["type"].fail(f"{brief(kind)} is no space that Minari writes")
    return _LEAVES[kind](space)


def _box(space: Field) -> Spec:
    shape = [dim.integer() for dim in space["shape"].items()]
    return space.make(Spec, shape, space["dtype"].dtype(), space["low"].value, space["high"].value)


def _discrete(space: Field) -> Spec:
    start = space["start"].integer()
    dtype = space["dtype"].dtype() if space.get("dtype") else "int64"
    return as_scalar(space.make(Spec, (), dtype, start, start + space["n"].integer() - 1))


def _multi_discrete(space: Field) -> Spec:
    counts, start = (space.make(np.array, space[name].value, object) for name in ("nvec", "start"))
    last = space.make(lambda: start + counts - 1)
    return space.make(Spec, counts.shape, space["dtype"].dtype(), start, last)


def _multi_binary(space: Field) -> Spec:
    sizes = space["n"].items() if isinstance(space["n"].value, list) else [space["n"]]
    return space.make(Spec, [size.integer() for size in sizes], "int8", 0, 1)


def _text(space: Field) -> Spec:
    lengths = {name: space[name].integer() for name in ("min_length", "max_length")}
    return space.make(TextSpec, alphabet=space["charset"].text(), **lengths)


_LEAVES = {
    "Box": _box,
    "Discrete": _discrete,
    "MultiDiscrete": _multi_discrete,
    "MultiBinary": _multi_binary,
    "Text": _text,
}
