"""From a `StructuredValue` to a nest. The message may be of our class or of TensorFlow's."""

import collections
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from specnest._base.bounds import Array, compact
from specnest._base.dims import MAX_RANK
from specnest._base.dtypes import LIMITS, NUMPY
from specnest._base.errors import Path, brief, locate
from specnest._io.pbtxt.schema import DATA_TYPES, SPEC_CLASSES, Message
from specnest._io.stand_ins import stand_in_form
from specnest._nest.containers import NAMED_TUPLE

Shape = tuple[int | None, ...]

MAX_DEPTH = 100
TOO_DEEP = f"the nest is more than {MAX_DEPTH} levels deep"
# A column of minima and a row of maxima make a table far larger than the file that holds them.
MAX_BOUND_TABLE = 2**22
# So does a tensor that lists few of its values.
MAX_PADDING = 2**24

_DTYPE_NAMES = {"HALF": "float16", "FLOAT": "float32", "DOUBLE": "float64"}
# The field that lists a dtype's values, and what it lists them as. Others are in `int_val`.
_LISTS = {
    "bool": ("bool_val", "bool"),
    "float16": ("half_val", "uint16"),
    "bfloat16": ("half_val", "uint16"),
    "float32": ("float_val", "float32"),
    "float64": ("double_val", "float64"),
    **{name: (f"{name}_val", name) for name in ("int64", "uint32", "uint64")},
}


class Dense(NamedTuple):
    """A dense spec, with the fields in the order of `Spec`'s arguments."""

    shape: Shape | None
    dtype: str
    minimum: Array | None
    maximum: Array | None
    name: str | None


class Padding:
    """Fills up the short tensors of one file, within one limit for them all."""

    def __init__(self) -> None:
        self._added = 0

    def fill(self, values: Array, size: int) -> Array:
        self._added += size - values.size
        if self._added > MAX_PADDING:
            raise ValueError(f"the file's bounds leave out more than {MAX_PADDING:,} values")
        return np.pad(values, (0, size - values.size), "edge")


ReadLeaf = Callable[[Message, Padding], Any]


def read_nest(value: Message, read_leaf: ReadLeaf, padding: Padding, path: Path = ()) -> Any:
    """Containers and `None` as Python's own, and the rest as `read_leaf` makes it."""
    kind = value.WhichOneof("kind")
    try:
        if len(path) > MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        if kind == "none_value":
            return None
        if (opened := _open(value, kind)) is None:
            return read_leaf(value, padding)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{locate(path)}: {error}") from None
    build, entries = opened
    return build([read_nest(child, read_leaf, padding, (*path, key)) for key, child in entries])


def _open(
    value: Message, kind: str
) -> tuple[Callable[..., Any], list[tuple[str | int, Message]]] | None:
    """What builds a container from its children, and its keys with the children's messages."""
    if kind in ("list_value", "tuple_value"):
        return list if kind == "list_value" else tuple, list(enumerate(getattr(value, kind).values))
    if kind not in ("dict_value", "named_tuple_value"):
        return None
    pairs = value.dict_value.fields if kind == "dict_value" else value.named_tuple_value.values
    if hasattr(pairs, "keys"):  # TensorFlow's map, which has no order
        entries = [(key, pairs[key]) for key in sorted(pairs)]
    else:
        entries = [(pair.key, pair.value) for pair in pairs]
    keys = tuple(key for key, _ in entries)
    if len(set(keys)) < len(keys):
        raise ValueError(f"key {brief(collections.Counter(keys).most_common(1)[0][0])} is repeated")
    if kind == "dict_value":
        return lambda children: dict(zip(keys, children, strict=True)), entries
    return stand_in_form(NAMED_TUPLE, value.named_tuple_value.name, keys).cls._make, entries


def read_family(value: Message) -> str:
    """The class of a spec that is not dense, such as `SPARSE_TENSOR_SPEC`."""
    if (kind := value.WhichOneof("kind")) != "type_spec_value":
        raise ValueError(f"expected a spec, got {kind or 'nothing'}")
    return _member(SPEC_CLASSES, value.type_spec_value.type_spec_class, "class of spec")


def read_dense(value: Message, padding: Padding) -> Dense | None:
    """The dense spec in a message, if that is what it holds."""
    kind = value.WhichOneof("kind")
    if kind not in ("tensor_spec_value", "bounded_tensor_spec_value"):
        return None
    spec = getattr(value, kind)
    shape, dtype, name = read_shape(spec.shape), read_dtype(spec.dtype), spec.name or None
    if kind == "tensor_spec_value":
        return Dense(shape, dtype, None, None, name)
    low, high = (_read_bound(spec, side, shape, padding) for side in ("minimum", "maximum"))
    if not low.dtype.name == high.dtype.name == dtype:
        raise ValueError(f"it holds {dtype}, but its bounds hold {low.dtype} and {high.dtype}")
    table = math.prod(np.broadcast_shapes(low.shape, high.shape))
    if table > max(low.size, high.size, MAX_BOUND_TABLE):
        raise ValueError(f"its bounds broadcast to more than {MAX_BOUND_TABLE:,} pairs")
    return Dense(shape, dtype, low, high, name)


def read_shape(shape: Message) -> Shape | None:
    if shape.unknown_rank:
        return None
    if len(shape.dim) > MAX_RANK:
        raise ValueError(f"a shape has more than {MAX_RANK} dims")
    dims = tuple(None if dim.size == -1 else dim.size for dim in shape.dim)
    if any(dim and dim < 0 for dim in dims):
        raise ValueError(f"shape {brief(dims)} has a negative dim")
    return dims


def read_dtype(number: int) -> str:
    name = _member(DATA_TYPES, number, "dtype")
    return _DTYPE_NAMES.get(name, name.lower())


def _member(names: list[str], number: int, what: str) -> str:
    if not 0 < number < len(names):
        raise ValueError(f"its {what} is {'unknown' if number else 'missing'}")
    return names[number]


def _read_bound(spec: Message, side: str, spec_shape: Shape | None, padding: Padding) -> Array:
    if not spec.HasField(side):
        raise ValueError(f"its {side} is missing")
    tensor = getattr(spec, side)
    dtype = read_dtype(tensor.dtype)
    shape: Any = read_shape(tensor.tensor_shape)
    if dtype not in LIMITS:
        raise ValueError(f"{dtype} values have no order, so the spec cannot have a {side}")
    if shape is None or None in shape:
        raise ValueError(f"its {side} has an unknown shape")
    if content := tensor.tensor_content:
        values = np.frombuffer(content, np.uint8 if dtype == "bool" else NUMPY[dtype])
        values = values.astype(NUMPY[dtype])
    else:
        field, listed_as = _LISTS.get(dtype, ("int_val", dtype))
        listed = list(getattr(tensor, field))
        least, greatest = LIMITS[listed_as]
        if any(item < least or item > greatest for item in listed):
            raise ValueError(f"its {side} is outside the range of {dtype}")
        values = np.array(listed, listed_as).view(NUMPY[dtype])
    size = math.prod(shape)
    if not content and values.size < size:  # TensorFlow repeats the last value, or else zero
        if not values.size or (values == values[0]).all():  # which must cost no memory
            return values[:1].reshape(()) if values.size else np.zeros((), values.dtype)
        values = padding.fill(values, size)
    if values.size == size:
        # TensorFlow lets a bound have more dims than its spec.
        has_spare_dims = spec_shape is not None and len(shape) > len(spec_shape)
        return compact(values.reshape(shape)) if has_spare_dims else values.reshape(shape)
    if values.size == 1:
        return values.reshape(())
    raise ValueError(f"its {side} has {values.size} values for shape {shape}")
