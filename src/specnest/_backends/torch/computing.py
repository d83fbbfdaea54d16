"""Where computing with PyTorch differs from the defaults."""

from typing import Any

import torch

from specnest._backends.base import Backend
from specnest._backends.torch.arrays import DTYPES
from specnest._core.versions.torch import view_as_dtype

# PyTorch stores the wide unsigned types but computes little with them, so we go through these.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


class TorchComputing(Backend):
    def cast(self, x: Any, dtype: str) -> Any:
        return x.to(DTYPES[dtype])

    def bitcast(self, x: Any, dtype: str) -> Any:
        return view_as_dtype(x, DTYPES[dtype])

    def copy(self, x: Any) -> Any:
        return x.clone()

    def stack(self, arrays: list[Any], axis: int = 0) -> Any:
        return _restore(torch.stack([_signed(x) for x in arrays], axis), arrays[0].dtype)

    def memory_of(self, x: Any) -> Any:
        return None if self.is_traced(x) else x.untyped_storage().data_ptr()

    def stack_into(self, arrays: list[Any], out: Any) -> None:
        if self.tracing() or any(x.requires_grad for x in arrays):
            out.copy_(self.stack(arrays))
        else:
            torch.stack(arrays, out=out)

    def unstack(self, x: Any) -> list[Any]:
        return list(x.unbind())

    def take(self, table: Any, indices: Any) -> Any:
        taken = _signed(table).index_select(0, indices.reshape(-1).long())
        return _restore(taken.reshape(indices.shape), table.dtype)

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        return _restore(torch.where(condition, _signed(a), _signed(b)), a.dtype)

    def at_most(self, a: Any, b: Any) -> Any:
        if a.dtype not in _SIGNED:
            return a <= b
        sign = torch.iinfo(_SIGNED[a.dtype]).min
        return _signed(a) ^ sign <= _signed(b) ^ sign

    def equal(self, a: Any, b: Any) -> Any:
        return _signed(a) == _signed(b)

    def window(self, x: Any, first: Any, length: Any) -> Any:
        if isinstance(first, int):
            return super().window(x, first, length)
        return x[first + torch.arange(length, device=x.device)]

    def complex(self, parts: Any) -> Any:
        return torch.complex(parts[..., 0], parts[..., 1])


def _signed(x: Any) -> Any:
    return view_as_dtype(x, _SIGNED[x.dtype]) if x.dtype in _SIGNED else x


def _restore(x: Any, dtype: Any) -> Any:
    return view_as_dtype(x, dtype) if dtype in _SIGNED else x
