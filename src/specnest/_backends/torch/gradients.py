"""Give autograd the derivative of a step that the compiled loops did behind its back."""

from collections.abc import Callable, Sequence
from typing import Any

import torch


class _Step(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, step: tuple[Any, ...], *inputs: torch.Tensor) -> Any:
        results, ctx.derivative = step
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        return None, *ctx.derivative(*gradients)


def attach_gradients(
    results: Sequence[Any], inputs: Sequence[Any], derivative: Callable[..., Sequence[Any]]
) -> Sequence[Any]:
    attached: Sequence[Any] = _Step.apply((results, derivative), *inputs)
    return attached
