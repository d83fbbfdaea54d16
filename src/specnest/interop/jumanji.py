"""Jumanji's specs, which are only read."""

import dataclasses

from jumanji import specs

from specnest._nest.containers import RECORD, Form, rebuild
from specnest._plan.registry import Reader
from specnest._specs.spec import Spec
from specnest.interop._convert import read_array_spec

__all__: list[str] = []


def _read_array(spec: specs.Array) -> Spec:
    leaf = read_array_spec(spec)
    return leaf if spec.name else leaf.replace(name=None)


def _read_nest(spec: specs.Spec) -> object:
    """The container that its values have. Jumanji has no public name for that, or its children."""
    constructor, children = spec._constructor, spec._specs
    if dataclasses.is_dataclass(constructor):  # its __post_init__ would expect arrays
        return rebuild(Form(RECORD, constructor, tuple(children)), list(children.values()), ())
    return constructor(**children)


READERS = {"Array": Reader(_read_array, "jax"), "Spec": Reader(_read_nest, "jax")}
