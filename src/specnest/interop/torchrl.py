"""TorchRL's specs, in both directions."""

import functools
from typing import Any, NoReturn

import numpy as np
import torch
from torchrl import data

from specnest._backends import backend_named
from specnest._core.containers import LIST, NONE, TUPLE, Form
from specnest._core.dtypes import COMPLEX_PARTS
from specnest._core.errors import brief
from specnest._core.frozen import as_spec
from specnest._core.record import Record
from specnest._core.registry import Reader
from specnest._core.spec import Spec
from specnest._core.tracing import skip_autograph
from specnest.interop._convert import convert, count_values, refuse, require_dense

__all__ = ["to_torchrl"]


def _shape_of(spec: data.TensorSpec) -> list[int | None]:
    """The shape of a leaf, which must have no mask."""
    if getattr(spec, "mask", None) is not None:
        raise TypeError("a spec cannot hold a mask; remove it, and pass mask= when sampling")
    return [None if dim < 0 else dim for dim in spec.shape]


def _read_bounded(spec: data.Bounded) -> Spec:
    return Spec(_shape_of(spec), spec.dtype, spec.space.low, spec.space.high)


def _read_unbounded(spec: data.Unbounded) -> Spec:
    return Spec(_shape_of(spec), spec.dtype)


def _whole_dtype(spec: data.Categorical) -> torch.dtype:
    if spec.dtype.is_floating_point:
        raise TypeError(f"whole numbers held as {spec.dtype} cannot be represented as a spec")
    return spec.dtype


def _read_categorical(spec: data.Categorical) -> Spec:
    if spec.space.n < 1:
        raise TypeError("a Categorical with no fixed number of values cannot be a spec")
    return Spec(_shape_of(spec), _whole_dtype(spec), 0, int(spec.space.n) - 1)


def _read_multi_categorical(spec: data.MultiCategorical) -> Spec:
    shape, dtype = _shape_of(spec), _whole_dtype(spec)
    if shape == [1] and spec.remove_singleton:  # its own samples lose that dim
        return Spec((), dtype, 0, spec.nvec[0] - 1)
    return Spec(shape, dtype, 0, spec.nvec - 1)


def _refuse_one_hot(spec: data.OneHot) -> NoReturn:
    raise TypeError("a one-hot constraint cannot be represented; use .to_categorical_spec()")


def _read_non_tensor(spec: data.NonTensor) -> Spec:
    if not isinstance(spec.example_data, str):
        refuse("torchrl", spec)
    shape = _shape_of(spec)
    return Spec([] if shape == [1] else shape, "string")  # [1] is its default, for one string


def _read_composite(spec: data.Composite) -> dict[str, object]:
    return dict(spec.items())


def _read_stacked_composite(spec: data.StackedComposite) -> dict[str, object]:
    # Its items() would silently leave out the keys that some of its parts lack.
    if len({frozenset(part.keys()) for part in spec.unbind(spec.dim)}) > 1:
        raise TypeError("stacked specs with different keys cannot be represented as a spec")
    return _read_composite(spec)


def _read_stacked(spec: data.Stacked) -> Spec:
    parts, axis = as_spec(list(spec.unbind(spec.dim))), spec.dim
    first = parts[0]
    if any((part.shape, part.dtype) != (first.shape, first.dtype) for part in parts):
        raise TypeError("stacked specs of different shapes or dtypes cannot be one spec")
    shape = (*first.shape[:axis], len(parts), *first.shape[axis:])
    if all(part.minimum is None for part in parts):
        return first.replace(shape=shape)
    lows, highs = zip(*[part._record.full_bounds for part in parts], strict=True)
    return Spec(shape, first.dtype, np.stack(lows, axis), np.stack(highs, axis))


READERS = {
    "Bounded": Reader(_read_bounded, "torch"),
    "Categorical": Reader(_read_categorical, "torch"),
    "Composite": Reader(_read_composite, "torch"),
    "MultiCategorical": Reader(_read_multi_categorical, "torch"),
    "NonTensor": Reader(_read_non_tensor, "torch"),
    "OneHot": Reader(_refuse_one_hot, "torch"),
    "Stacked": Reader(_read_stacked, "torch"),
    "StackedComposite": Reader(_read_stacked_composite, "torch"),
    "Unbounded": Reader(_read_unbounded, "torch"),
    "TensorSpec": Reader(functools.partial(refuse, "torchrl")),
}


@skip_autograph
def to_torchrl(spec: Any) -> Any:
    """The TorchRL spec with the same values as a nest of specs.

    Mappings, named tuples and dataclasses become `Composite`. Integers counted from zero become
    `Categorical`, `MultiCategorical` or `Binary`, as do bools; strings become `NonTensor`; the
    rest are `Bounded` or `Unbounded`. A dim of unknown size is -1. Names are dropped.

    Raises:
        TypeError: The nest holds a list, a tuple, a key that is no string, or a sparse or complex
            leaf.

    Example:
        >>> from specnest.interop.torchrl import to_torchrl
        >>> to_torchrl({"gear": sn.Spec((), "int64", 0, 5)})["gear"].n
        6
    """
    return convert(spec, _leaf, _container)


def _leaf(record: Record) -> Any:
    require_dense(record, "TorchRL")
    shape = torch.Size([dim if isinstance(dim, int) else -1 for dim in record.shape])
    if record.dtype == "string" and shape != (1,):  # to TorchRL, (1,) means one bare string
        return data.NonTensor(shape, example_data="")
    if record.dtype in ("string", *COMPLEX_PARTS):
        raise TypeError(f"TorchRL has no spec for {record.dtype} arrays of shape {record.shape}")
    dtype = getattr(torch, record.dtype)
    if record.is_open and dtype == torch.bool:
        return data.Categorical(2, shape, dtype=dtype)
    if record.is_open:
        return data.Unbounded(shape, dtype=dtype)
    low, high = record.full_bounds
    if not low.any() and (counts := count_values(record)) is not None:
        is_uniform = not record.bounds[1].shape
        if is_uniform and shape and dtype == torch.int8 and counts.max() == 2:
            return data.Binary(shape=shape)
        if is_uniform and (not shape or dtype == torch.int64):
            return data.Categorical(int(counts.max()), shape, dtype=dtype)
        if len(shape) == 1 and dtype == torch.int64:
            return data.MultiCategorical(counts.tolist())
    low, high = (backend_named("torch").from_host(end, None) for end in (low, high))
    return data.Bounded(low, high, shape, dtype=dtype)


def _container(form: Form, children: dict[Any, Any]) -> Any:
    if form.kind == NONE:
        return None
    if form.kind in (LIST, TUPLE):
        raise TypeError("TorchRL has no spec for a list or tuple; use a dict")
    composite = data.Composite()
    for key, child in children.items():
        if not isinstance(key, str):
            raise TypeError(f"TorchRL's keys are strings, got {brief(key)}")
        try:
            composite[key] = child
        except AttributeError:
            raise ValueError(f"TorchRL reserves the key {brief(key)}") from None
    return composite
