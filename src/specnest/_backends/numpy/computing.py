"""Where computing with NumPy differs from the defaults."""

from typing import Any

import numpy as np

from specnest._backends.base import Backend, Dims


class NumpyComputing(Backend):
    def as_array(self, x: Any) -> Any:
        return np.asarray(x)

    def copy(self, x: Any) -> Any:
        return np.array(x)

    def why_unwritable(self, x: Any, new: Any) -> str | None:
        if not x.flags.writeable:
            return "is read-only"
        if x.size and any(
            size > 1 and not step for size, step in zip(x.shape, x.strides, strict=True)
        ):
            return "is broadcast, so its rows share their memory"
        if x.dtype.kind in "UST":
            try:
                is_cut = new.astype(x.dtype).tolist() != new.astype(x.dtype.kind).tolist()
            except (TypeError, UnicodeError):
                return f"is of dtype {x.dtype}, which cannot hold these strings"
            if is_cut or (x.dtype.kind != "T" and _ends_in_nul(new)):
                return f"is of dtype {x.dtype}, which would cut a string short"
        return None

    def pad(self, x: Any, shape: Dims) -> Any:
        padded = np.full(shape, "", object) if x.dtype == object else np.zeros(shape, x.dtype)
        padded[tuple(map(slice, x.shape))] = x
        return padded

    def take_columns(self, x: Any, indices: Any) -> Any:
        return x.take(indices, -1)

    def defaults_to_host(self) -> bool:
        return True

    def unstack(self, x: Any) -> list[Any]:
        return list(x) if x.ndim > 1 else [x[row, ...] for row in range(len(x))]

    def clip(self, x: Any, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(x, low), high)

    def complex(self, parts: Any) -> Any:
        return np.ascontiguousarray(parts).view(f"c{2 * parts.itemsize}")[..., 0]


def _ends_in_nul(strings: Any) -> bool:
    """An array of fixed width drops that."""
    return any(text[-1:] in ("\0", b"\0") for text in strings.ravel().tolist())
