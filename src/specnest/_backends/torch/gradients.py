"""Give autograd the derivative of a step that the compiled loops did behind its back."""

from typing import Any

import torch


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, step: tuple[Any, ...], *inputs: torch.Tensor) -> Any:
        result, ctx.derivative, needs_inputs = step
        if needs_inputs:
            ctx.save_for_backward(*inputs)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        return None, *ctx.derivative(*gradients, *ctx.saved_tensors)


# `Function.apply` takes half as long again, to serve torch.func, under which the loops do not run.
attach_gradients = super(torch.autograd.Function, _Step).apply  # type: ignore[misc]
