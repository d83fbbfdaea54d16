"""NumPy, with SciPy for sparse leaves. Python's own scalars count as NumPy's."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from specnest._backends.base import Backend, Dims
from specnest._base.bounds import Array, Packed
from specnest._base.dtypes import NUMPY, name_of
from specnest._base.tracing import compiling, outside_graph
from specnest._base.versions import require_version
from specnest._native import native
from specnest._random import host
from specnest._random.plan import DrawPlan


class NumpyBackend(Backend):
    name = "numpy"
    np = np
    has_strings = True

    def shape(self, x: Any) -> Dims:
        return tuple(getattr(x, "shape", ()))

    dims = shape

    def dtype(self, x: Any) -> str:
        if isinstance(x, np.generic) or not isinstance(x, int | float | complex | str | bytes):
            return name_of(x.dtype)
        kinds = ((bool, "bool"), (int, "int64"), (float, "float64"), (complex, "complex128"))
        return next((name for kind, name in kinds if isinstance(x, kind)), "string")

    def to_host(self, x: Any) -> Array:
        return np.asarray(x)

    def from_host(self, array: Array, device: Any) -> Any:
        return array

    def as_array(self, x: Any) -> Any:
        return np.asarray(x)

    def unstack(self, x: Any) -> list[Any]:
        return list(x) if x.ndim > 1 else [x[row, ...] for row in range(len(x))]

    def take_columns(self, x: Any, indices: Any) -> Any:
        return x.take(indices, -1)

    def clip(self, x: Any, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(x, low), high)

    def pad(self, x: Any, shape: Dims) -> Any:
        padded = np.full(shape, "", object) if x.dtype == object else np.zeros(shape, x.dtype)
        padded[tuple(map(slice, x.shape))] = x
        return padded

    def why_unwritable(self, x: Any, new: Any) -> str | None:
        if not x.flags.writeable:
            return "is read-only"
        if x.size and any(
            size > 1 and not step for size, step in zip(x.shape, x.strides, strict=True)
        ):
            return "is broadcast, so its rows share their memory"
        if x.dtype.kind in "UST":
            try:
                # NumPy finds no width for a StringDType array, but does for its objects.
                sizable = new.astype(object) if new.dtype.kind == "T" else new
                is_cut = new.astype(x.dtype).tolist() != sizable.astype(x.dtype.kind).tolist()
            except (TypeError, UnicodeError):
                return f"is of dtype {x.dtype}, which cannot hold these strings"
            if is_cut or (x.dtype.kind != "T" and _ends_in_nul(new)):
                return f"is of dtype {x.dtype}, which would cut a string short"
        return None

    def constant(self, packed: Packed, device: Any) -> Any:
        return packed.unpack()

    def stored_values(self, x: Any) -> Any:
        return x.tocoo().data if hasattr(x, "tocoo") else None

    def draw(self, plan: DrawPlan, key: Any, outer: Dims, start: Any, device: Any) -> list[Any]:
        return host.sample(plan, key % 2**64, outer, start)

    def zeros(self, dtypes: Sequence[str], shapes: Sequence[Dims], outer: Dims, device: Any) -> Any:
        if (
            native
            and not compiling()
            and (made := native.zeros(_numpy_dtypes(tuple(dtypes)), tuple(shapes), outer))
        ):
            return made
        return [np.zeros(outer + s, NUMPY[dtype]) for dtype, s in zip(dtypes, shapes, strict=True)]

    def strings(self, positions: Any, alphabet: str) -> Any:
        return outside_graph(_join_letters)(positions, alphabet)

    def sparse(self, indices: Any, values: Any, shape: tuple[int, ...]) -> Any:
        try:
            import scipy.sparse
        except ImportError:
            raise ImportError("a sparse leaf needs SciPy: pip install 'scipy>=1.15'") from None
        if self.dtype(values) in ("float16", "bfloat16", "string"):
            raise TypeError(f"SciPy has no sparse arrays of {self.dtype(values)}")
        if len(shape) != 2:
            require_version("scipy", scipy.__version__, "1.15", f"a sparse {len(shape)}-D array")
        array = scipy.sparse.coo_array((values, tuple(indices.T)), shape=shape)
        array.has_canonical_format = True
        return array

    def runs_plainly(self) -> bool:
        return True

    def defaults_to_host(self) -> bool:
        return True


def _ends_in_nul(strings: Any) -> bool:
    """An array of fixed width drops that."""
    return any(text[-1:] in ("\0", b"\0") for text in strings.ravel().tolist())


@functools.lru_cache(maxsize=64)
def _numpy_dtypes(names: tuple[str, ...]) -> tuple[np.dtype[Any], ...]:
    return tuple([NUMPY[name] for name in names])


@functools.lru_cache(maxsize=16)
def _letters_of(alphabet: str) -> Array:
    return np.array([*alphabet, ""], object if "\0" in alphabet else "U1")


def _join_letters(positions: Array, alphabet: str) -> Array:
    letters = _letters_of(alphabet).take(positions)
    if letters.dtype == object:  # an array of fixed width would drop a NUL at the end
        return np.asarray(letters.sum(-1), object)
    return letters.view(f"U{letters.shape[-1]}")[..., 0]


BACKEND: Backend = NumpyBackend()
