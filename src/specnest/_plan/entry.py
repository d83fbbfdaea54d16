"""The entry point of a function that computes with data."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from specnest._backends import NUMPY_BACKEND, Backend
from specnest._base.tracing import compiling, outside_graph, skip_autograph, with_own_code
from specnest._nest import tree

P = ParamSpec("P")
T = TypeVar("T")

_NUMPY_TYPES = (np.ndarray, np.generic)


def takes_data(*names: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Mark a public function whose first arguments, of these names, are nests of arrays."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            if compiling() and _holds_numpy([args[: len(names)], [kwargs.get(n) for n in names]]):
                return outside_graph(function)(*args, **kwargs)
            return function(*args, **kwargs)

        return skip_autograph(with_own_code(call))

    return decorate


def _holds_numpy(data: Any) -> bool:
    return any(isinstance(leaf, _NUMPY_TYPES) for leaf in tree.split(data)[1])


def must_leave_graph(xp: Backend) -> bool:
    """Whether Dynamo is reading a call that makes NumPy arrays, which it would misread."""
    return xp is NUMPY_BACKEND and compiling()
