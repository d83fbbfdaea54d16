"""Where computing with NumPy differs from the defaults."""

from typing import Any

import numpy as np

from specnest._backends.base import Backend


class NumpyComputing(Backend):
    def as_array(self, x: Any) -> Any:
        return np.asarray(x)

    def copy(self, x: Any) -> Any:
        return np.array(x)

    def memory_of(self, x: Any) -> Any:
        while isinstance(x, np.ndarray) and x.base is not None:
            x = x.base
        return id(x)

    def unstack(self, x: Any) -> list[Any]:
        return list(x) if x.ndim > 1 else [x[row, ...] for row in range(len(x))]

    def clip(self, x: Any, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(x, low), high)

    def complex(self, parts: Any) -> Any:
        return np.ascontiguousarray(parts).view(f"c{2 * parts.itemsize}")[..., 0]
