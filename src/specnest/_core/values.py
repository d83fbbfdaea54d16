"""Take the leaves out of a value, each as an array."""

from collections import Counter
from typing import Any

from specnest._core.errors import Path, Violation, at_leaf
from specnest._core.match import ABSENT, match
from specnest._core.record import Record
from specnest._core.tree import Node


def line_up(
    node: Node,
    paths: tuple[Path, ...],
    records: tuple[Record, ...],
    value: Any,
    extra_keys: bool = False,
    required: tuple[Any, ...] | None = None,
) -> tuple[list[Any], list[Violation]]:
    """The leaves in layout order, and every fault of structure.

    A leaf whose values are no arrays needs an outer rank: that of `required`, else of the others.
    """
    whole: set[int] = set()

    def is_leaf(position: int, candidate: object) -> bool:
        if takes := records[position].takes_whole(candidate):
            whole.add(position)
        return takes

    leaves, faults = match(node, value, extra_keys, is_leaf)
    boxed = [i for i, record in enumerate(records) if record.is_boxed and leaves[i] is not ABSENT]
    for position in whole.difference(boxed):
        leaves[position] = records[position].to_array(leaves[position], ())
    outer = _commonest_outer(records, leaves) if boxed and required is None else required
    for position in boxed:
        try:
            leaves[position] = records[position].to_array(leaves[position], outer or ())
        except ValueError as error:
            faults.append(Violation(paths[position], "structure", str(error)))
            leaves[position] = ABSENT
        except TypeError as error:
            raise at_leaf(paths[position], error) from None
    return leaves, faults


def _commonest_outer(records: tuple[Record, ...], leaves: list[Any]) -> tuple[Any, ...]:
    votes: Counter[tuple[Any, ...]] = Counter()
    for record, leaf in zip(records, leaves, strict=True):
        shape = () if record.is_boxed else tuple(getattr(leaf, "shape", ()))
        if not record.is_boxed and leaf is not ABSENT and len(shape) >= len(record.shape):
            votes[shape[: len(shape) - len(record.shape)]] += 1
    # Not `max`, whose `key` PyTorch 2.11 cannot trace.
    return [*sorted(votes, key=lambda outer: -votes[outer]), ()][0]
