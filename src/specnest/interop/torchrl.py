"""TorchRL's specs, in both directions."""

import functools
from typing import Any

import numpy as np
import torch
from torchrl import data

from specnest._backends import backend_named
from specnest._base.errors import brief
from specnest._base.tracing import skip_autograph
from specnest._nest.containers import LIST, NONE, TUPLE, Form
from specnest._plan.base_spec import BaseSpec
from specnest._plan.frozen import as_spec
from specnest._plan.leaf import LeafKind
from specnest._plan.registry import Reader
from specnest._specs.one_hot import OneHot, OneHotSpec
from specnest._specs.spec import Spec
from specnest.interop._convert import convert, count_values, refuse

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


def _read_one_hot(spec: data.OneHot) -> OneHotSpec:
    return OneHotSpec(int(spec.space.n), spec.dtype, shape=_shape_of(spec)[:-1])


def _read_multi_one_hot(spec: data.MultiOneHot) -> OneHotSpec:
    counts = [int(group.n) for group in spec.space]
    return OneHotSpec(counts, spec.dtype, shape=_shape_of(spec)[:-1])


def _read_non_tensor(spec: data.NonTensor, batch_rank: int = 0) -> Spec:
    if not isinstance(spec.example_data, str):
        raise TypeError("a NonTensor must have a string as its example_data to be a spec")
    shape = _shape_of(spec)
    is_one_string = shape[batch_rank:] == [1]  # its default shape
    return Spec(shape[:-1] if is_one_string else shape, "string")


def _read_composite(spec: data.Composite) -> dict[str, object]:
    children = dict(spec.items())
    for key, child in children.items():
        # Only here is it known which of its dims are the batch's.
        if type(child) is data.NonTensor and isinstance(child.example_data, str):
            children[key] = _read_non_tensor(child, spec.ndim)
    return children


def _read_stacked_composite(spec: data.StackedComposite) -> dict[str, object]:
    # Its items() would silently leave out the keys that some of its parts lack.
    if len({frozenset(part.keys()) for part in spec.unbind(spec.dim)}) > 1:
        raise TypeError("stacked specs with different keys cannot be represented as a spec")
    return _read_composite(spec)


def _read_stacked(spec: data.Stacked) -> BaseSpec:
    parts, axis = as_spec(list(spec.unbind(spec.dim))), spec.dim
    first = parts[0]
    if any((part.shape, part.dtype) != (first.shape, first.dtype) for part in parts):
        raise TypeError("stacked specs of different shapes or dtypes cannot be one spec")
    shape = (*first.shape[:axis], len(parts), *first.shape[axis:])
    if any(isinstance(part, OneHotSpec) for part in parts):
        if axis == len(first.shape) or any(part != first for part in parts):
            raise TypeError("stacked one-hot specs must have the same groups in their last dim")
        return OneHotSpec(first.counts, first.dtype, shape=shape[:-1])
    if all(part.minimum is None for part in parts):
        return first.replace(shape=shape)
    lows, highs = zip(*[part._kind.full_bounds for part in parts], strict=True)
    return Spec(shape, first.dtype, np.stack(lows, axis), np.stack(highs, axis))


READERS = {
    "Bounded": Reader(_read_bounded, "torch"),
    "Categorical": Reader(_read_categorical, "torch"),
    "Composite": Reader(_read_composite, "torch"),
    "MultiCategorical": Reader(_read_multi_categorical, "torch"),
    "MultiOneHot": Reader(_read_multi_one_hot, "torch"),
    "NonTensor": Reader(_read_non_tensor, "torch"),
    "OneHot": Reader(_read_one_hot, "torch"),
    "Stacked": Reader(_read_stacked, "torch"),
    "StackedComposite": Reader(_read_stacked_composite, "torch"),
    "Unbounded": Reader(_read_unbounded, "torch"),
    "TensorSpec": Reader(functools.partial(refuse, "TorchRL")),
}


@skip_autograph
def to_torchrl(spec: Any) -> Any:
    """The TorchRL spec with the same values as a nest of specs.

    Mappings, named tuples and dataclasses become `Composite`. Integers counted from zero become
    `Categorical`, `MultiCategorical` or `Binary`, as do bools; one-hot leaves become `OneHot` or
    `MultiOneHot`; strings become `NonTensor`; the rest are `Bounded` or `Unbounded`. A dim of
    unknown size is -1. Names, and the limits of a `TextSpec`, are dropped.

    Raises:
        TypeError: The nest holds a list, a tuple, a key that is no string, a sparse or complex
            leaf, a sequence, a one-of, a graph or an optional entry.

    Example:
        >>> from specnest.interop.torchrl import to_torchrl
        >>> to_torchrl({"gear": sn.Spec((), "int64", 0, 5)})["gear"].n
        6
    """
    writers = {"numeric": _numbers, "one_hot": _one_hot, "text": _strings}
    return convert(spec, "TorchRL", writers, _container)


def _size(kind: LeafKind) -> torch.Size:
    return torch.Size([dim if isinstance(dim, int) else -1 for dim in kind.shape])


def _strings(kind: LeafKind) -> data.NonTensor:
    if kind.shape == (1,):  # to TorchRL, that means one bare string
        raise TypeError("TorchRL has no spec for string arrays of shape (1,)")
    return data.NonTensor(_size(kind), example_data="")


def _one_hot(kind: OneHot) -> data.OneHot:
    shape, dtype = _size(kind), getattr(torch, kind.dtype)
    if len(kind.counts) == 1:
        return data.OneHot(kind.counts[0], shape, dtype=dtype)
    return data.MultiOneHot(list(kind.counts), shape, dtype=dtype)


def _numbers(kind: LeafKind) -> data.TensorSpec:
    shape, dtype = _size(kind), getattr(torch, kind.dtype)
    if kind.is_open and dtype == torch.bool:
        return data.Categorical(2, shape, dtype=dtype)
    if kind.is_open:
        return data.Unbounded(shape, dtype=dtype)
    low, high = kind.full_bounds
    if not low.any() and (counts := count_values(kind)) is not None:
        is_uniform = not kind.bounds[1].shape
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
