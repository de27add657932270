"""The collectives of tensor parallelism, with their gradients.

Every rank is taken to compute the same loss, as in Megatron-LM. So the backward pass of each
collective is local, and that of a shared input is an all-reduce.
"""

from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor
from torch.autograd.function import once_differentiable

from ._library import may_differentiate


def _all_reduce(x: Tensor, group: Any) -> Tensor:
    total = x.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
    distributed.all_reduce(total, group=group)
    return total


def _all_gather(x: Tensor, widths: list[int], group: Any) -> Tensor:
    # Not every backend gathers parts of unequal sizes.
    padded = torch.nn.functional.pad(x, (0, max(widths) - x.shape[-1]))
    parts = [torch.empty_like(padded) for _ in widths]
    distributed.all_gather(parts, padded, group=group)
    return torch.cat([part[..., :width] for part, width in zip(parts, widths, strict=True)], -1)


class _SumGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, group: Any) -> Tensor:
        ctx.group = group
        return x.view_as(x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _all_reduce(gradient, ctx.group).to(gradient.dtype), None


class _SumRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, group: Any) -> Tensor:
        return _all_reduce(x, group)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None


class _GatherColumns(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, widths: list[int], group: Any) -> Tensor:
        ctx.start, ctx.width = sum(widths[: distributed.get_rank(group)]), x.shape[-1]
        return _all_gather(x, widths, group)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.narrow(-1, ctx.start, ctx.width), None, None


def _is_tracked(x: Tensor) -> bool:
    return may_differentiate() and x.requires_grad


def sum_gradient(x: Tensor, group: Any) -> Tensor:
    """Return `x`, which all ranks share and each uses for its own part of a result."""
    return _SumGradient.apply(x, group) if _is_tracked(x) else x


def sum_ranks(x: Tensor, group: Any) -> Tensor:
    """Return the sum of the ranks' f32 tensors. It may overwrite `x`."""
    if _is_tracked(x):
        return _SumRanks.apply(x, group)
    distributed.all_reduce(x, group=group)
    return x


def gather_columns(x: Tensor, widths: list[int], group: Any) -> Tensor:
    """Join the ranks' tensors along their last axes, which have these sizes."""
    gather = _GatherColumns.apply if _is_tracked(x) else _all_gather
    return gather(x, widths, group)
