"""The containers of the tensordict package: a TensorDict is a mapping, a tensorclass a record."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from specnest._base.tracing import compiling, precomputed

# They have a container's interface, but each holds one entry that is no tensor.
_WRAPPERS = ("NonTensorData", "NonTensorStack", "MetaData")


class LazyStackOfUnequalShapes:
    """Stands for an entry that is no single tensor, so that the error names the leaf and cause."""


@precomputed
def is_tensordict(cls: Any) -> bool:
    return hasattr(cls, "batch_size") and _is_from_tensordict(cls)


@precomputed
def is_wrapper(cls: type) -> bool:
    return cls.__name__ in _WRAPPERS and _is_from_tensordict(cls)


def _is_from_tensordict(cls: type) -> bool:
    return cls.__module__.startswith("tensordict")


@precomputed
def is_tensorclass(cls: type) -> bool:
    return hasattr(cls, "from_tensordict") and hasattr(cls, "batch_size")


def entries(tensordict: Any) -> dict[str, Any]:
    """Each entry of a TensorDict, in a form that has a shape. The caller must not change it."""
    plain = (sys.modules["torch"].Tensor, type(tensordict))
    held = None if compiling() else getattr(tensordict, "__dict__", {}).get("_tensordict")
    # Its own dict only saves time. A lazy stack has none, since it makes its entries.
    if type(held) is dict and all([type(it) in plain for it in held.values()]):
        return held
    return {key: entry(tensordict, key) for key in tensordict.keys()}  # noqa: SIM118


def entry(container: Any, key: str) -> Any:
    """One entry of a TensorDict, or one field of a tensorclass, in a form that has a shape."""
    try:
        value = container[key] if is_tensordict(type(container)) else getattr(container, key)
    except RuntimeError:
        if not hasattr(container, "stack_dim"):
            raise
        return LazyStackOfUnequalShapes()
    return _strings_as_array(container, key, value) if isinstance(value, str | list) else value


def _strings_as_array(container: Any, key: str, shown: Any) -> Any:
    """A batch of strings is shown as one str if all are equal, and else as nested lists."""
    held = container.get(key)
    if not is_wrapper(type(held)):
        return shown
    strings = np.array(held.tolist(), object)
    if strings.shape != held.shape or not all(isinstance(text, str) for text in strings.flat):
        return shown
    if strings.shape == (*container.batch_size, 1):  # TorchRL's default shape for one string
        strings = strings[..., 0]
    return strings if strings.ndim else strings.item()


def batch_size_for(
    like: Any, old: Iterable[Any], new: Iterable[Any], outer: Sequence[Any] | None
) -> Sequence[Any] | None:
    """That of `like` with new entries in place of its old, or `None` if a tensor became none.

    A TensorDict may count more dims than the outer ones, such as one for agents. Those stay.
    """
    tensor, size = sys.modules["torch"].Tensor, like.batch_size
    shapes: list[Any] = []
    for before, after in zip(old, new, strict=True):
        if isinstance(before, tensor) or hasattr(before, "batch_size"):
            if not (isinstance(after, tensor) or hasattr(after, "batch_size")):
                return None
            if not shapes:
                rank = len(size) + after.ndim - before.ndim
            shapes.append(after.shape)
    if not shapes or (outer is None and _all_begin_with(shapes, size)):
        return size if outer is None else outer
    if rank <= len(outer or ()):
        return outer or ()
    size = shapes[0][:rank]
    return size if _all_begin_with(shapes, size) else outer or ()


def _all_begin_with(shapes: list[Any], size: Sequence[Any]) -> bool:
    return all([tuple(shape)[: len(size)] == tuple(size) for shape in shapes])


def make_tensordict(items: dict[str, Any], outer: Sequence[Any] | None, like: Any) -> Any:
    """With the dim names and the device of `like`, as far as they hold for the new entries."""
    tensordict = sys.modules["tensordict"]
    if not hasattr(like, "batch_size"):
        return tensordict.TensorDict(items, batch_size=outer or ())
    outer = like.batch_size if outer is None else outer
    # A TensorDict moves its entries to its device, which would undo a move that was asked for.
    is_moved = like.device is not None and any(
        isinstance(getattr(item, "device", None), type(like.device)) and item.device != like.device
        for item in items.values()
    )
    made = _new(tensordict.TensorDict, items, outer, None if is_moved else like.device)
    if any(like.names) and _are_same_dims(like.batch_size, outer):
        made.names = like.names
    return made


def _new(cls: Any, items: dict[str, Any], size: Sequence[Any], device: Any) -> Any:
    torch = sys.modules["torch"]
    # Its constructor takes longer than most operations, to check what `batch_size_for` has seen to.
    unchecked = None if compiling() else getattr(cls, "_new_unsafe", None)
    if unchecked is None or not all([type(it) in (torch.Tensor, cls) for it in items.values()]):
        return cls(items, batch_size=size, device=device)
    return unchecked(items, batch_size=torch.Size(size), device=device)


def _are_same_dims(old: Sequence[Any], new: Sequence[Any]) -> bool:
    """Choosing or joining rows resizes one dim. A reshape resizes more."""
    return len(old) == len(new) and sum(a != b for a, b in zip(old, new, strict=True)) <= 1


def make_tensorclass(
    cls: Any, items: dict[str, Any], outer: Sequence[Any] | None, like: Any
) -> Any:
    present = {name: item for name, item in items.items() if item is not None}
    return cls.from_tensordict(make_tensordict(present, outer, like))
