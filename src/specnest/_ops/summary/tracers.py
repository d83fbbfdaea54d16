"""What lets a summary pass in and out of compiled code."""

import sys
from typing import Any

from specnest._base.tracing import compiling
from specnest._ops.summary.stored import AllMoments

_claims: dict[type, object] = {}


def register_with_jax(cls: Any) -> None:
    """Make the class a pytree by its methods for TensorFlow, if JAX has been imported."""
    if compiling() or (trees := sys.modules.get("jax.tree_util")) is None:
        return
    claim = object()  # of all calls, in any thread, only the first finds its own
    if _claims.setdefault(cls, claim) is claim:
        trees.register_pytree_node(
            cls, lambda obj: obj.__tf_flatten__()[::-1], cls.__tf_unflatten__
        )


def usable_moments(all_moments: AllMoments) -> AllMoments:
    """Dynamo misreads NumPy code, so NumPy's figures enter a graph as tensors."""
    if not compiling():
        return all_moments
    as_tensor = sys.modules["torch"].as_tensor
    return tuple([None if found is None else found.each(as_tensor) for found in all_moments])
