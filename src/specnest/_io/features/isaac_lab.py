"""Isaac Lab's IO descriptors: a YAML file that lists a policy's observation and action terms."""

import math
from collections import Counter
from typing import Any

from specnest._io.features.fields import Field
from specnest._io.features.yaml import Budget, parse_yaml
from specnest._specs.spec import Spec


def read_descriptors(data: bytes) -> dict[str, Any]:
    top = parse_yaml(data)
    if not isinstance(top, dict) or top.keys().isdisjoint(["observations", "actions"]):
        raise ValueError(
            "expected Isaac Lab's IO descriptors, which have 'observations' and 'actions'"
        )
    document, budget = Field(top), Budget()
    groups, actions = document.get("observations"), document.get("actions")
    return {
        "observations": {
            name: _terms(group, budget)
            for name, group in (groups.fields() if groups else {}).items()
        },
        "actions": _terms(actions, budget) if actions else {},
    }


def _terms(terms: Field, budget: Budget) -> dict[str, Spec]:
    """A term has the name of its function or class, so two may share one. The second gets `_2`."""
    named = [(term["name"].text(), term) for term in terms.items()]
    taken, specs = {name for name, _ in named}, {}
    seen: Counter[str] = Counter()
    for name, term in named:
        key = name
        seen[name] += 1
        while key in specs or (key != name and key in taken):
            seen[name] += key != name
            key = f"{name}_{seen[name]}"
        specs[key] = _term(term, budget)
    return specs


def _term(term: Field, budget: Budget) -> Spec:
    shape = [size.integer() for size in term["shape"].items()]
    given_dtype = term["dtype"]
    dtype = Field(given_dtype.text().removeprefix("torch."), given_dtype.path).dtype()
    term.make(Spec, shape, dtype)  # refuses a negative size
    width = shape[-1] if shape else 0
    names, units = _names(term, width), _units(term, width)
    steps, is_flat = _history(term)
    if steps and not is_flat:
        shape = [steps, *shape]
    elif steps:
        rows = steps * math.prod(shape[:-1])
        if names or isinstance(units, list):
            term.make(budget.spend, rows * width, rows * sum(map(len, names or ())))
        if names and rows > 1:  # the oldest step comes first
            ages = [f"t-{age}" if age else "t" for age in reversed(range(steps))]
            names = [f"{name}[{age}]" for age in ages for name in names] if rows == steps else None
        shape, units = (
            [steps * math.prod(shape)],
            units * rows if isinstance(units, list) else units,
        )
    return term.make(Spec, shape, dtype, element_names=names, units=units)


def _find(term: Field, name: str) -> Field | None:
    """An action has its fields at the top, and an observation has most of them in two groups."""
    for place in (term, term.get("extras"), term.get("overloads")):
        if place and (found := place.get(name)):
            return found
    return None


def _names(term: Field, width: int) -> list[str] | None:
    """A gripper's one number drives several joints, so a term's joints need not be its elements."""
    for source in ("joint_names", "axes"):
        if listed := _find(term, source):
            names = [name.text() for name in listed.items()]
            if names and len(names) == len(set(names)) == width:
                return names
    return None


def _units(term: Field, width: int) -> str | list[str | None] | None:
    """The stated unit is that of the raw value, before modifiers, a scale or an offset."""
    stated, modifiers = _find(term, "units"), _find(term, "modifiers")
    # A quaternion is said to be in "unit", which Pint would read as micronit.
    if stated is None or stated.text() == "unit" or (modifiers and modifiers.value):
        return None
    scales, offsets = _numbers(term, "scale", 1), _numbers(term, "offset", 0)
    if set(offsets) != {0} or 1 not in scales:
        return None
    if set(scales) == {1}:
        return stated.text()
    return [stated.text() if it == 1 else None for it in scales] if len(scales) == width else None


def _numbers(term: Field, name: str, default: int) -> list[float]:
    """One for all elements, or one for each."""
    if (given := _find(term, name)) is None:
        return [default]
    items = given.items() if isinstance(given.value, list) else [given]
    return [it.value if type(it.value) is int else it.expect(float, "a number") for it in items]


def _history(term: Field) -> tuple[int, bool]:
    """How many steps it keeps, and whether they lie in one dim with the elements."""
    length, flatten = _find(term, "history_length"), _find(term, "flatten_history_dim")
    if length and length.integer() < 0:
        length.fail(f"cannot be negative, got {length.integer()}")
    return length.integer() if length else 0, not flatten or flatten.expect(bool, "true or false")
