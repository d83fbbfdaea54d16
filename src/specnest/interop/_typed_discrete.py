"""`Discrete(dtype=...)` for the releases of Gymnasium that lack it."""

from typing import Any

import numpy as np
from gymnasium import spaces


class TypedDiscrete(spaces.Discrete):  # type: ignore[misc]
    def __init__(self, n: int, *, start: int, dtype: np.dtype[Any]) -> None:
        super().__init__(n, start=start)
        self.dtype = dtype

    def sample(self, *args: Any, **kwargs: Any) -> np.integer[Any]:
        return self.dtype.type(super().sample(*args, **kwargs))
