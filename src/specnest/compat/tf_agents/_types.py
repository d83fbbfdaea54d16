"""Types for annotations. A nest has none, since it may be any container of any leaves."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    import tensorflow
    from numpy.typing import ArrayLike, DTypeLike

Tensor: TypeAlias = "tensorflow.Tensor"
TensorLike: TypeAlias = "tensorflow.Tensor | ArrayLike"
Composite: TypeAlias = "tensorflow.Tensor | tensorflow.SparseTensor"
TensorSpec: TypeAlias = "tensorflow.TypeSpec"
DType: TypeAlias = "tensorflow.DType | DTypeLike"
Bound: TypeAlias = "ArrayLike | None"
Sizes: TypeAlias = Iterable[int | None]
OuterDims: TypeAlias = "Iterable[int | tensorflow.Tensor | None] | int | tensorflow.Tensor | None"
Seed: TypeAlias = "int | tensorflow.Tensor | None"


class Shaped(Protocol):
    """A spec of any family, an array or a tensor."""

    @property
    def shape(self) -> Any: ...

    @property
    def dtype(self) -> Any: ...


class Rng(Protocol):
    """A `RandomState`, a `Generator` or the module `np.random`."""

    def bytes(self, length: int, /) -> bytes: ...
