"""The two classes of array spec."""

import abc
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from specnest._base.bounds import Array
from specnest._base.dtypes import FORMATS, INTEGERS, LIMITS, name_of, parse_dtype
from specnest._base.errors import misfit
from specnest._base.tracing import skip_autograph
from specnest._plan.shapes import agree
from specnest._specs.spec import Spec
from specnest.compat.tf_agents import _leaves
from specnest.compat.tf_agents._types import Bound, DType, Shaped, Sizes
from specnest.compat.tf_agents.specs._original import ArrayFields, BoundedFields, mix_with_original


def fault_of(array: object, spec: Shaped) -> Exception | None:
    """Why an array does not conform to a spec of either family, if it does not."""
    if not isinstance(array, np.ndarray | np.generic | numbers.Number):
        got = type(array).__name__
        return misfit("structure", f"expected a NumPy array or a number, got {got}", got, "array")
    array, dims = np.asarray(array), _leaves.dims_of(spec)
    if dims is not None and not agree(dims, array.shape):
        return misfit("shape", f"expected shape {dims}, got {array.shape}", array.shape, dims)
    if (got := name_of(array.dtype)) != (wanted := _leaves.dtype_of(spec)):
        return misfit("dtype", f"expected dtype {wanted}, got {array.dtype}", got, wanted)
    low, high = _leaves.bounds_of(spec, array.ndim)
    for side, bound, holds in (
        ("minimum", low, np.greater_equal),
        ("maximum", high, np.less_equal),
    ):
        if bound is not None and not (inside := holds(array, bound)).all():
            value, limit = (np.broadcast_to(x, inside.shape)[~inside][0] for x in (array, bound))
            return misfit("bounds", f"{value} is not within the {side} {limit}", value.item())
    return None


class ArraySpec(ArrayFields, metaclass=abc.ABCMeta):
    """The shape and dtype of a NumPy array. Immutable; `==` ignores the name.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.ArraySpec([2], "int32", "gear")
        ArraySpec(shape=(2,), dtype=dtype('int32'), name='gear')
    """

    __slots__ = ()

    def __init__(self, shape: Sizes, dtype: DType, name: str | None = None) -> None:
        self._shape = tuple(shape)
        given: Any = dtype
        is_tensorflow = getattr(given, "is_numpy_compatible", False)
        self._dtype: np.dtype[Any] = np.dtype(given.as_numpy_dtype if is_tensorflow else given)
        if self._dtype.name == "bfloat16":
            parse_dtype("bfloat16")  # mends the shared dtype, if this spec is being unpickled
        self._name = name

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def name(self) -> str | None:
        return self._name

    def __repr__(self) -> str:
        return f"ArraySpec(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, ArraySpec)
            and isinstance(self, BoundedArraySpec) == isinstance(other, BoundedArraySpec)
            and (self.shape, self.dtype) == (other.shape, other.dtype)
        )

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        return ArraySpec, (self.shape, self.dtype, self.name)

    @skip_autograph
    def check_array(self, array: object) -> bool:
        """Whether an array or a number has this shape and dtype, and is within any bounds.

        Example:
            >>> from specnest.compat.tf_agents import specs
            >>> specs.ArraySpec([2], "float64").check_array(np.zeros(2))
            True
        """
        return fault_of(array, self) is None

    @staticmethod
    @skip_autograph
    def from_array(array: ArrayLike, name: str | None = None) -> "ArraySpec":
        """The spec of an array or a number.

        Example:
            >>> from specnest.compat.tf_agents import specs
            >>> specs.ArraySpec.from_array(np.zeros((2, 3))).shape
            (2, 3)
        """
        if not isinstance(array, np.ndarray | np.generic | numbers.Number):
            raise _leaves.wrong_leaf("a NumPy array or a number", array)
        array = np.asarray(array)
        return ArraySpec(array.shape, array.dtype, name)

    @staticmethod
    @skip_autograph
    def from_spec(spec: Shaped) -> "ArraySpec":
        """The shape, dtype and name of another spec.

        Example:
            >>> from specnest.compat.tf_agents import specs
            >>> specs.ArraySpec.from_spec(specs.BoundedArraySpec([], "int8", 0, 1))
            ArraySpec(shape=(), dtype=dtype('int8'), name=None)
        """
        if not hasattr(spec, "name"):
            raise _leaves.wrong_leaf("a dense spec", spec)
        return ArraySpec(_leaves.ranked_dims(spec), spec.dtype, spec.name)

    @skip_autograph
    def replace(
        self, shape: Sizes | None = None, dtype: DType = None, name: str | None = None
    ) -> "ArraySpec":
        """A copy with the given arguments changed.

        Example:
            >>> from specnest.compat.tf_agents import specs
            >>> specs.ArraySpec([2], "int32").replace(shape=[3]).shape
            (3,)
        """
        return ArraySpec(*_changed(self, shape=shape, dtype=dtype, name=name))


class BoundedArraySpec(ArraySpec, BoundedFields):
    """An `ArraySpec` with inclusive bounds that broadcast to its shape.

    A bound that is left out or infinite is the dtype's limit.

    Example:
        >>> from specnest.compat.tf_agents import specs
        >>> specs.BoundedArraySpec([2], "uint8", minimum=[1, 2]).maximum
        array(255, dtype=uint8)
    """

    __slots__ = ()

    def __init__(
        self,
        shape: Sizes,
        dtype: DType,
        minimum: Bound = None,
        maximum: Bound = None,
        name: str | None = None,
    ) -> None:
        super().__init__(shape, dtype, name)
        kind = name_of(self.dtype)
        if kind not in LIMITS:
            raise TypeError(f"{kind} values have no order, so the spec cannot have bounds")
        limits = (
            (-FORMATS[kind].largest, FORMATS[kind].largest) if kind in FORMATS else LIMITS[kind]
        )
        native = Spec(self.shape, kind, minimum, maximum)
        self._minimum = _finite(native.minimum, limits[0], self.dtype)
        self._maximum = _finite(native.maximum, limits[1], self.dtype)

    @property
    def minimum(self) -> Array:
        return self._minimum

    @property
    def maximum(self) -> Array:
        return self._maximum

    @property
    def num_values(self) -> Array | None:
        """How many values each element can take, or `None` if the dtype is no integer."""
        if name_of(self.dtype) not in INTEGERS:
            return None
        counts = np.asarray(self.maximum.astype(object) - self.minimum.astype(object) + 1, object)
        most = counts.max(initial=0)
        dtype = next((d for d in (self.dtype, np.int64) if most <= np.iinfo(d).max), object)
        return np.broadcast_to(counts, self.shape).astype(dtype)[()]

    def __repr__(self) -> str:
        bounds = f"minimum={self.minimum}, maximum={self.maximum}"
        return f"Bounded{super().__repr__()[:-1]}, {bounds})"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, BoundedArraySpec)
            and super().__eq__(other)
            and bool((self.minimum == other.minimum).all())
            and bool((self.maximum == other.maximum).all())
        )

    __hash__ = ArraySpec.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return BoundedArraySpec, (self.shape, self.dtype, self.minimum, self.maximum, self.name)

    @classmethod
    @skip_autograph
    def from_spec(cls, spec: Shaped, name: str | None = None) -> "BoundedArraySpec":
        """Another spec with its own bounds, or else with its dtype's limits.

        Example:
            >>> from specnest.compat.tf_agents import specs
            >>> specs.BoundedArraySpec.from_spec(specs.ArraySpec([], "int8")).minimum
            array(-128, dtype=int8)
        """
        plain = ArraySpec.from_spec(spec)
        low, high = _leaves.bounds_of(spec, len(plain.shape))
        return BoundedArraySpec(plain.shape, plain.dtype, low, high, name or plain.name)

    @skip_autograph
    def replace(  # type: ignore[override]
        self,
        shape: Sizes | None = None,
        dtype: DType = None,
        minimum: Bound = None,
        maximum: Bound = None,
        name: str | None = None,
    ) -> "BoundedArraySpec":
        """A copy with the given arguments changed.

        Example:
            >>> from specnest.compat.tf_agents import specs
            >>> specs.BoundedArraySpec([], "int32", 0, 3).replace(maximum=5).maximum
            array(5, dtype=int32)
        """
        return BoundedArraySpec(
            *_changed(self, shape=shape, dtype=dtype, minimum=minimum, maximum=maximum, name=name)
        )


def _finite(bound: Array | None, limit: float, dtype: np.dtype[Any]) -> Array:
    end = np.asarray(limit, dtype)
    finite = end if bound is None else np.where(np.isinf(bound), end, bound)
    finite.flags.writeable = False
    return finite


def _changed(spec: ArraySpec, **changes: Any) -> list[Any]:
    return [getattr(spec, field) if new is None else new for field, new in changes.items()]


# Pickles name the public module, so that they outlive our layout.
ArraySpec.__module__ = BoundedArraySpec.__module__ = f"{__package__}.array_spec"
mix_with_original(ArraySpec, BoundedArraySpec)
