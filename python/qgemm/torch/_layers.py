"""The linear layer, and the gated MLP."""

import torch

from .._arrays.devices import Array
from .._checks import check_choice
from .._formats.format import Format
from .._formats.number_types import find_wide
from .._native import Error
from .._ops.relayout import to_plain
from .._qtensor.tensor import QTensor
from .._qtensor.transfer import to_torch
from . import _ops
from ._products import ACTIVATIONS
from ._spec import parse
from ._weight import Activations, Weight


def hold_bias(
    bias: Array | None, shape: tuple[int, ...], weight: Weight
) -> torch.nn.Parameter | None:
    """Return a bias as a parameter on the weight's device."""
    if bias is None:
        return None
    bias = to_torch(bias, weight.arrays()[0].device).detach()
    find_wide("the dtype of the bias", bias.dtype)
    if tuple(bias.shape) != shape:
        raise Error(f"the bias has shape {tuple(bias.shape)}, but must have shape {shape}")
    return torch.nn.Parameter(bias, requires_grad=False)


def check_rank(what: str, weight: QTensor, rank: int) -> None:
    """Check that a weight is quantized, and is one matrix or a stack of them."""
    if not isinstance(weight, QTensor):
        raise Error(f"{what} is of type {type(weight).__name__}, but must be a QTensor")
    if len(weight.shape) != rank:
        raise Error(f"{what} has shape {weight.shape}, but must have {rank} axes")


class Linear(torch.nn.Module):
    """``x @ weight.T + bias``, for `x` of f32, bf16 or f16 with any leading axes.

    The result has the dtype of `x`. The weights are prepacked, and again on a move to a new device.

    Args:
        weight: Of shape ``(out_features, in_features)``, from any library.
        bias: Of shape ``(out_features,)``.
        activations: The format that `x` is quantized to, or None to leave it in floating point.
            The default depends on the weights' format and on the device.
    """

    def __init__(
        self, weight: QTensor, bias: Array | None = None, *, activations: Activations = "auto"
    ) -> None:
        super().__init__()
        check_rank("weight", weight, 2)
        self.out_features, self.in_features = weight.shape
        self.packed = Weight(weight, activations)
        self.register_parameter("bias", hold_bias(bias, weight.shape[:1], self.packed))

    @property
    def weight(self) -> QTensor:
        """The weights, in the plain layout. That may take a copy."""
        return to_plain(self.packed.restore())

    @property
    def activations(self) -> Format | None:
        """The format that inputs are quantized to on the present device."""
        return parse(self.packed.spec).activations

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Multiply."""
        packed = self.packed
        return _ops.linear(x, packed.arrays(), packed.spec, self.bias, x.dtype)


def explain_unfusable(gate: Linear, up: Linear, down: Linear) -> str | None:
    """Return why three layers cannot make a `GatedMLP`, if they cannot."""
    if any(type(layer) is not Linear for layer in (gate, up, down)):
        return "gate, up and down must each be a qgemm.torch.Linear"
    specs = [parse(layer.packed.spec) for layer in (gate, up, down)]
    shapes = [spec.shape for spec in specs]
    if shapes[0] != shapes[1] or shapes[0][0] != shapes[2][1]:
        return f"gate, up and down have shapes {shapes}, but must be (I, K), (I, K) and (N, I)"
    if gate.activations != up.activations:
        return "gate and up must have the same activations"
    if any(spec.is_permuted for spec in specs):
        return "weights with permuted columns cannot be fused"
    return None


class GatedMLP(torch.nn.Module):
    """``down(activation(gate(x)) * up(x))``, where all before `down` is one kernel.

    That kernel also quantizes its result for `down`, straight from f32.

    Args:
        gate: A `Linear`, which becomes the child ``gate_proj``.
        up: Likewise ``up_proj``.
        down: Likewise ``down_proj``.
        activation: ``silu``, ``gelu``, ``gelu_tanh`` or ``relu``.
    """

    def __init__(self, gate: Linear, up: Linear, down: Linear, activation: str = "silu") -> None:
        super().__init__()
        if reason := explain_unfusable(gate, up, down):
            raise Error(reason)
        self.gate_proj, self.up_proj, self.down_proj = gate, up, down
        self.activation = check_choice("activation", activation, ACTIVATIONS)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Multiply."""
        arguments: list[object] = []
        for layer in (self.gate_proj, self.up_proj, self.down_proj):
            packed = layer.packed
            arguments += (packed.arrays(), packed.spec, layer.bias)
        return _ops.gated_mlp(x, *arguments, self.activation)

    def extra_repr(self) -> str:
        """Name the activation."""
        return self.activation
