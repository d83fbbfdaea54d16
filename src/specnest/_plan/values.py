"""Take the leaves out of a value, each as an array."""

from collections import Counter
from typing import Any

from specnest._base.errors import Path, Violation, at_leaf
from specnest._nest.match import ABSENT, match
from specnest._nest.tree import Node
from specnest._plan.leaf import LeafKind


def line_up(
    node: Node,
    paths: tuple[Path, ...],
    kinds: tuple[LeafKind, ...],
    value: Any,
    extra_keys: bool = False,
    required: tuple[Any, ...] | None = None,
) -> tuple[list[Any], list[Violation]]:
    """The leaves in layout order, and every fault of structure.

    A leaf whose values are no arrays needs an outer rank: that of `required`, else of the others.
    """
    whole: set[int] = set()

    def is_leaf(position: int, candidate: object) -> bool:
        if takes := kinds[position].takes_whole(candidate):
            whole.add(position)
        return takes

    leaves, faults = match(node, value, extra_keys, is_leaf)
    boxed = [i for i, kind in enumerate(kinds) if kind.holds_nests and leaves[i] is not ABSENT]
    for position in whole.difference(boxed):
        leaves[position] = kinds[position].to_array(leaves[position], ())
    outer = _commonest_outer(kinds, leaves) if boxed and required is None else required
    for position in boxed:
        try:
            leaves[position] = kinds[position].to_array(leaves[position], outer or ())
        except ValueError as error:
            faults.append(Violation(paths[position], "structure", str(error)))
            leaves[position] = ABSENT
        except TypeError as error:
            raise at_leaf(paths[position], error) from None
    return leaves, faults


def _commonest_outer(kinds: tuple[LeafKind, ...], leaves: list[Any]) -> tuple[Any, ...]:
    votes: Counter[tuple[Any, ...]] = Counter()
    for kind, leaf in zip(kinds, leaves, strict=True):
        shape = () if kind.holds_nests else tuple(getattr(leaf, "shape", ()))
        if not kind.holds_nests and leaf is not ABSENT and len(shape) >= len(kind.shape):
            votes[shape[: len(shape) - len(kind.shape)]] += 1
    # Not `max`, whose `key` PyTorch 2.11 cannot trace.
    return [*sorted(votes, key=lambda outer: -votes[outer]), ()][0]
