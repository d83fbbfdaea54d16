"""The spec of a dense array."""

from __future__ import annotations

from collections.abc import Iterable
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
        element_names: Distinct strings, one for each place of the last dim, which must be fixed.
        units: One string, or one (or `None`) for each place of the last dim.

    Example:
        >>> sn.Spec((2,), np.float32, minimum=0, maximum=[1, 2])
        Spec((2,), 'float32', minimum=0.0, maximum=[1.0, 2.0])
        >>> sn.Spec((2,), "float32", element_names=["pan", "lift"], units="rad")
        Spec((2,), 'float32', element_names=('pan', 'lift'), units='rad')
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
        *,
        element_names: Iterable[str] | None = None,
        units: str | Iterable[str | None] | None = None,
    ) -> Self:
        rest = as_trace_constants((minimum, maximum, name, element_names, units))
        return create(cls, dense_kind, as_trace_shape(shape), dtype, *rest)

    def _arguments(self) -> dict[str, Any]:
        options = {"minimum": self.minimum, "maximum": self.maximum, "name": self.name}
        # Only those that it has, since a user's subclass need not take them.
        names = {"element_names": self.element_names, "units": self.units}
        given = {argument: it for argument, it in names.items() if it is not None}
        return super()._arguments() | options | given

    @skip_autograph
    def replace(
        self,
        *,
        shape: ShapeLike = UNCHANGED,
        dtype: object = UNCHANGED,
        minimum: object = UNCHANGED,
        maximum: object = UNCHANGED,
        name: str | None = UNCHANGED,
        element_names: Iterable[str] | None = UNCHANGED,
        units: str | Iterable[str | None] | None = UNCHANGED,
    ) -> Self:
        """A copy with some of the constructor's arguments changed.

        Example:
            >>> sn.Spec((2,), "int32", 0, 5).replace(maximum=9)
            Spec((2,), 'int32', minimum=0, maximum=9)
        """
        return self._replace(
            shape=shape,
            dtype=dtype,
            minimum=minimum,
            maximum=maximum,
            name=name,
            element_names=element_names,
            units=units,
        )


# Pickles name the public module, so that they outlive our layout.
Spec.__module__ = "specnest"


def dense_kind(
    shape: Any,
    dtype: Any,
    minimum: Any = None,
    maximum: Any = None,
    name: Any = None,
    element_names: object = None,
    units: object = None,
) -> LeafKind:
    """The kind of a `Spec` with these arguments."""
    shape, dtype = parse_shape(shape), parse_dtype(dtype)
    if name is not None and not isinstance(name, str):
        raise TypeError(f"name must be a string, got {brief(name)}")
    low, low_shape = bounds.read_bound(minimum, shape, dtype, True)
    high, high_shape = bounds.read_bound(maximum, shape, dtype, False)
    if low and high and minimum is not None and maximum is not None:
        bounds.require_ordered(low.unpack(), high.unpack())
    label = name and str.__str__(name)
    kind = KIND_OF_DTYPE[dtype](shape, dtype, low, high, (low_shape, high_shape), label)
    return (
        kind if element_names is None and units is None else kind.with_names(element_names, units)
    )
