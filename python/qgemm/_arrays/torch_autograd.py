"""Tells PyTorch's autograd what a kernel reads and writes, which it cannot see for itself."""

from typing import Any, NoReturn

import torch
from torch.autograd import forward_ad
from torch.autograd.graph import increment_version

from .._native import Error

#: While it is on, PyTorch records a graph of its own ops, which would lack our kernels.
_PROXY_MODE = torch._C._TorchDispatchModeKey.PROXY


class _NoGradient(torch.autograd.Function):
    """Makes results depend on a kernel's inputs, so that a backward pass through it raises."""

    @staticmethod
    def forward(ctx: Any, count: int, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # As an in-place op, it gives the results themselves a history, with no copy.
        results = tensors[:count]
        ctx.mark_dirty(*results)
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> NoReturn:
        raise Error("qgemm's functions have no gradient: detach their inputs, or use no_grad")


def track_call(arguments: tuple[Any, ...], results: tuple[torch.Tensor, ...], is_out: bool) -> None:
    """Record that `results` are about to be computed from `arguments`, which may be anything."""
    if torch._C._get_dispatch_mode(_PROXY_MODE) is not None:
        raise Error("make_fx cannot record qgemm's functions: use the layers of qgemm.torch")
    if forward_ad._current_level >= 0:
        for each in (*arguments, *results):
            if isinstance(each, torch.Tensor) and forward_ad.unpack_dual(each).tangent is not None:
                raise Error("a tensor has a tangent, but qgemm's functions have no derivative")
    if torch.is_grad_enabled():
        sources = [each for each in arguments if getattr(each, "requires_grad", False)]
        if sources or (is_out and results[0].requires_grad):
            floats = [each for each in results if each.is_floating_point()]
            _NoGradient.apply(len(floats), *floats, *sources)
    if is_out:
        increment_version(results)
