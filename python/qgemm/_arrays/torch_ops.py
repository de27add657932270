"""Defines `torch.library` ops, and refuses gradients in a way that `torch.compile` can trace."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._native import Error

REFUSAL = (
    "qgemm's layers have no gradient but the first, of their inputs and biases, in reverse mode, "
    "and scaled_mm and jit have none"
)


def define(kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """Make ``torch.ops.qgemm.<name>`` of a function. `fake` gives results of the right shape."""
    # `torch.library.custom_op` would add checks to each call that take longer than a small product.
    name = kernel.__name__.lstrip("_")
    torch.library.define(f"qgemm::{name}", torch.library.infer_schema(kernel, mutates_args=()))
    torch.library.impl(f"qgemm::{name}", ("cpu", "cuda"), kernel)
    torch.library.register_fake(f"qgemm::{name}", fake)
    return getattr(torch.ops.qgemm, name).default


def _refuse_gradient(gradient: torch.Tensor, shape: list[int], dtype: torch.dtype) -> torch.Tensor:
    raise Error(REFUSAL)


# An op, so that `torch.compile` can trace a backward pass that is never run.
_refusal = define(
    _refuse_gradient, lambda gradient, shape, dtype: gradient.new_empty(shape, dtype=dtype)
)


class _NoGradient(torch.autograd.Function):
    """Makes `y` depend on the inputs, so that no derivative misses them unnoticed."""

    @staticmethod
    def forward(y: torch.Tensor, *inputs: torch.Tensor) -> torch.Tensor:
        return y.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
        ctx.inputs = [(each.shape, each.dtype) for each in inputs[1:]]

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return None, *(_refusal(gradient, *each) for each in ctx.inputs)

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> torch.Tensor:
        raise Error(REFUSAL)


def refuse_gradient(y: torch.Tensor, tracked: Sequence[torch.Tensor]) -> torch.Tensor:
    """Return `y`, such that a derivative with respect to one of `tracked` raises."""
    return _NoGradient.apply(y, *tracked) if tracked else y
