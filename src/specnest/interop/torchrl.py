"""Specs as TorchRL specs."""

from typing import Any

import torch
from torchrl import data

from specnest._backends import backend_named
from specnest._core.containers import LIST, NONE, TUPLE, Form
from specnest._core.dtypes import COMPLEX_PARTS
from specnest._core.errors import brief
from specnest._core.record import Record
from specnest._core.tracing import skip_autograph
from specnest.interop._convert import convert, count_values, require_dense

__all__ = ["to_torchrl"]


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
