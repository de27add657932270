"""Gives a fused call a gradient, so that its values do not depend on whether one is needed."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: list[Tensor], unfused: Callable[..., Tensor], *inputs: Any) -> Tensor:
        ctx.unfused = unfused
        ctx.save_for_backward(*inputs)
        return y[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        needs, is_twice = ctx.needs_input_grad[2:], torch.is_grad_enabled()
        with torch.enable_grad():
            # Views, or a hook on an input would run here too.
            inputs = [None if each is None else each.view_as(each) for each in ctx.saved_tensors]
            y = ctx.unfused(*inputs)
        wanted = [each for each, is_needed in zip(inputs, needs, strict=True) if is_needed]
        options = {"create_graph": is_twice, "allow_unused": True}
        found = iter(torch.autograd.grad(y, wanted, gradient, **options))
        return None, None, *(next(found) if is_needed else None for is_needed in needs)


def can_recompute() -> bool:
    """Whether only eager, reverse-mode autograd is at work."""
    is_traced = torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()
    return not is_traced and forward_ad._current_level < 0


def attach_gradient(y: Tensor, unfused: Callable[..., Tensor], *inputs: Tensor | None) -> Tensor:
    """Return `y`, with the gradient of ``unfused(*inputs)``, which the backward pass runs."""
    # In a list, `y` is not an input, so it gets a history and stays a tensor that can be written.
    return _Recomputed.apply([y], unfused, *inputs)
