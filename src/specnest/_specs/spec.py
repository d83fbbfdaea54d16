"""The spec of a dense array."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from specnest._base import bounds
from specnest._base.dims import ShapeLike, as_trace_shape, parse_shape
from specnest._base.dtypes import parse_dtype
from specnest._base.errors import brief
from specnest._base.tracing import as_trace_constants, skip_autograph
from specnest._plan.base_spec import UNCHANGED, BaseSpec, create
from specnest._plan.leaf import KIND_OF_DTYPE, LeafKind

if TYPE_CHECKING:
    from typing_extensions import Self


class Spec(BaseSpec):
    """What an array will be: its shape, dtype and inclusive bounds. Immutable and hashable.

    Args:
        shape: Each dim is an int, `None` (any size) or a name (one size wherever it recurs).
        dtype: In any framework's spelling, or `"string"`.
        minimum: A number or an array that broadcasts to `shape`. May be infinite or absent.
        maximum: Likewise.
        name: A label, ignored by `==`.

    Example:
        >>> sn.Spec((2,), np.float32, minimum=0, maximum=[1, 2])
        Spec((2,), 'float32', minimum=0.0, maximum=[1.0, 2.0])
    """

    __slots__ = ()

    @skip_autograph
    def __new__(
        cls,
        shape: ShapeLike,
        dtype: object,
        minimum: object = None,
        maximum: object = None,
        name: str | None = None,
    ) -> Self:
        minimum, maximum = as_trace_constants((minimum, maximum))
        return create(cls, dense_kind, as_trace_shape(shape), dtype, minimum, maximum, name)

    def _arguments(self) -> dict[str, Any]:
        options = {"minimum": self.minimum, "maximum": self.maximum, "name": self.name}
        return super()._arguments() | options

    @skip_autograph
    def replace(
        self,
        *,
        shape: ShapeLike = UNCHANGED,
        dtype: object = UNCHANGED,
        minimum: object = UNCHANGED,
        maximum: object = UNCHANGED,
        name: str | None = UNCHANGED,
    ) -> Self:
        """A copy with some of the constructor's arguments changed.

        Example:
            >>> sn.Spec((2,), "int32", 0, 5).replace(maximum=9)
            Spec((2,), 'int32', minimum=0, maximum=9)
        """
        return self._replace(shape=shape, dtype=dtype, minimum=minimum, maximum=maximum, name=name)


# Pickles name the public module, so that they outlive our layout.
Spec.__module__ = "specnest"


def dense_kind(
    shape: Any, dtype: Any, minimum: Any = None, maximum: Any = None, name: Any = None
) -> LeafKind:
    """The kind of a `Spec` with these arguments."""
    shape, dtype = parse_shape(shape), parse_dtype(dtype)
    if name is not None and not isinstance(name, str):
        raise TypeError(f"name must be a string, got {brief(name)}")
    low, low_shape = bounds.read_bound(minimum, shape, dtype, True)
    high, high_shape = bounds.read_bound(maximum, shape, dtype, False)
    if low and high and minimum is not None and maximum is not None:
        bounds.require_ordered(low.unpack(), high.unpack())
    kind = KIND_OF_DTYPE[dtype]
    return kind(shape, dtype, low, high, (low_shape, high_shape), name and str.__str__(name))
