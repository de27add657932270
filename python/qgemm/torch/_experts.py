"""The experts of a mixture."""

from collections.abc import Callable

import torch
from torch import Tensor

from .._arrays.devices import Array
from .._checks import check_choice
from .._native import Error
from .._qtensor.tensor import QTensor
from . import _ops
from ._layers import check_rank, hold_bias
from ._products import ACTIVATIONS
from ._weight import Activations, Weight


class Experts(torch.nn.Module):
    """Gated MLPs, of which each token uses a few. A call never waits for the device.

    Args:
        gate_up: Of shape ``(experts, 2 * I, K)``, with gate first; or gate and up as a tuple.
        down: Of shape ``(experts, N, I)``.
        gate_up_bias: Of shape ``(experts, 2 * I)``.
        down_bias: Of shape ``(experts, N)``.
        activation: As for `GatedMLP`; or ``gpt_oss``, for which gate and up are interleaved;
            or a function from ``(rows, 2 * I)`` to ``(rows, I)``, which is not fused.
        activations: As for `Linear`.
    """

    def __init__(
        self,
        gate_up: QTensor | tuple[QTensor, QTensor],
        down: QTensor,
        gate_up_bias: Array | None = None,
        down_bias: Array | None = None,
        *,
        activation: str | Callable[[Tensor], Tensor] = "silu",
        activations: Activations = "auto",
    ) -> None:
        super().__init__()
        first = gate_up if isinstance(gate_up, tuple) else (gate_up,)
        _check_shapes(first, down)
        if not callable(activation):
            check_choice(
                "activation", activation, [*ACTIVATIONS, *[_ops.GPT_OSS] * (len(first) == 1)]
            )
        self.activation = activation
        self.num_experts, width, hidden = down.shape
        names = ["gate_up_proj"] if len(first) == 1 else ["gate_proj", "up_proj"]
        for name, weight in zip([*names, "down_proj"], [*first, down], strict=True):
            self.add_module(name, Weight(weight, activations))
        for name, bias, size in [("gate_up", gate_up_bias, 2 * hidden), ("down", down_bias, width)]:
            held = hold_bias(bias, (self.num_experts, size), self.down_proj)
            self.register_parameter(f"{name}_proj_bias", held)

    def forward(self, x: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        """Return the weighted sum of each token's experts.

        Args:
            x: Of shape ``(..., K)``.
            top_k_index: Of shape ``(..., k)``. An index that no expert has adds nothing.
            top_k_weights: Likewise.
        """
        if top_k_index.shape != top_k_weights.shape or top_k_index.shape[:-1] != x.shape[:-1]:
            shapes = [tuple(each.shape) for each in (x, top_k_index, top_k_weights)]
            raise Error(
                f"the arguments have shapes {shapes}, but must be (..., K) and twice (..., k)"
            )
        if top_k_index.is_floating_point():
            raise Error(f"top_k_index holds {top_k_index.dtype}, but must hold integers")
        choices = top_k_index.flatten().long()
        experts, order = choices.masked_fill(choices < 0, self.num_experts).sort(stable=True)
        numbers = torch.arange(self.num_experts, device=x.device)
        offsets = torch.searchsorted(experts, numbers, right=True, out_int32=True)

        rows = x.reshape(-1, x.shape[-1])[order // top_k_index.shape[-1]]
        y = _apply(self._gate(rows, offsets), offsets, self.down_proj, self.down_proj_bias)
        y = torch.empty_like(y).index_copy_(0, order, y).unflatten(0, top_k_index.shape)
        return (y * top_k_weights[..., None]).sum(-2).to(x.dtype)

    def _gate(self, rows: Tensor, offsets: Tensor) -> Tensor:
        bias, activation = self.gate_up_proj_bias, self.activation
        is_joined = "gate_up_proj" in self._modules
        first, up = (self.gate_up_proj, None) if is_joined else (self.gate_proj, self.up_proj)
        if isinstance(activation, str):
            return _apply(rows, offsets, first, bias, up, activation)
        if up is None:
            return activation(_apply(rows, offsets, first, bias))
        halves = zip((first, up), (None, None) if bias is None else bias.chunk(2, 1), strict=True)
        return activation(torch.cat([_apply(rows, offsets, *half) for half in halves], 1))


def _apply(
    rows: Tensor,
    offsets: Tensor,
    weight: Weight,
    bias: Tensor | None,
    up: Weight | None = None,
    gating: str | None = None,
) -> Tensor:
    second = ([], None) if up is None else (up.arrays(), up.spec)
    return _ops.grouped_linear(rows, offsets, weight.arrays(), weight.spec, *second, bias, gating)


def _check_shapes(first: tuple[QTensor, ...], down: QTensor) -> None:
    check_rank("down", down, 3)
    if len(first) not in (1, 2):
        raise Error(f"gate_up is a tuple of {len(first)}, but must be (gate, up)")
    for weight in first:
        check_rank("gate_up", weight, 3)
        wanted = (down.shape[0], 2 * down.shape[2] // len(first), first[0].shape[2])
        if weight.shape != wanted:
            raise Error(f"gate_up has shape {weight.shape}, but with down it must have {wanted}")
