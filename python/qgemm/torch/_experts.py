"""The experts of a mixture."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._arrays.devices import Array
from .._checkpoint.layer import Activations, Layer
from .._checks import check_choice, check_flag
from .._jit.indices import MOST_SLOTS
from .._native import Error
from .._qtensor.tensor import QTensor
from . import _ops
from ._inputs import needs_whole_input
from ._launch import FLOATS, Operands
from ._layers import can_fuse, can_share_input, check_rank, hold_bias
from ._library import is_differentiated
from ._products import FUNCTIONS, GPT_OSS
from ._recomputing import attach_gradient, can_recompute
from ._spec import parse
from ._weight import QuantizedModule, Weight

Activation = str | Callable[[Tensor], Tensor]

_INDICES = (torch.int32, torch.int64)


@torch.compiler.assume_constant_result
def _can_fuse_experts(gate: str, up: str, down: str) -> bool:
    return can_fuse(gate, up, down) and not needs_whole_input(parse(gate))


class Experts(QuantizedModule):
    """MLPs of which each token uses a few. A call never waits for the device.

    Args:
        gate_up: Of shape ``(experts, 2 * I, K)``, with gate first; or gate and up as a tuple.
        down: Of shape ``(experts, N, I)``.
        gate_up_bias: Of shape ``(experts, 2 * I)``.
        down_bias: Of shape ``(experts, N)``.
        activation: As for `GatedMLP`; or ``gpt_oss``, for which gate and up are interleaved;
            or a function from ``(rows, 2 * I)`` to ``(rows, I)``, which is not fused.
        activations: As for `Linear`.
        gated: False if the experts have no gate, so that `gate_up` and its bias have I rows each.
    """

    #: Takes the experts' results, before they are weighted, and the expert of each row.
    post_norm: Callable[[Tensor, Tensor], Tensor] | None = None

    def __init__(
        self,
        gate_up: QTensor | tuple[QTensor, QTensor],
        down: QTensor,
        gate_up_bias: Array | None = None,
        down_bias: Array | None = None,
        *,
        activation: Activation = "silu",
        activations: Activations = "auto",
        gated: bool = True,
    ) -> None:
        super().__init__()
        first, gated = (
            gate_up if isinstance(gate_up, tuple) else (gate_up,),
            check_flag("gated", gated),
        )
        _check_shapes(first, down, gated)
        if not callable(activation):
            is_joined = gated and len(first) == 1
            check_choice("activation", activation, [*FUNCTIONS, *[GPT_OSS] * is_joined])
        *weights, last = (Weight(Layer(each, activations)) for each in (*first, down))
        self.set_up(weights, last, activation, gated)
        count, width, hidden = down.shape
        biases = [(self._first_bias, gate_up_bias, (1 + gated) * hidden)]
        for name, bias, size in [*biases, ("down_proj_bias", down_bias, width)]:
            self.register_parameter(name, hold_bias(bias, (count, size), last))

    @classmethod
    def of(
        cls, first: Sequence[Weight], down: Weight, activation: Activation, gated: bool
    ) -> "Experts":
        """Return experts with no biases, given weights that are prepacked already."""
        experts: Experts = cls.__new__(cls)
        torch.nn.Module.__init__(experts)
        experts.set_up(first, down, activation, gated)
        return experts

    def set_up(
        self, first: Sequence[Weight], down: Weight, activation: Activation, gated: bool
    ) -> None:
        """Set all but the biases. `convert` calls it on a module that it turns into this class."""
        self.activation, self.gated = activation, gated
        self.num_experts = parse(down.spec).shape[0]
        self.in_features = parse(first[0].spec).shape[-1]
        joined = "gate_up_proj" if gated else "up_proj"
        self._first_names = ("gate_proj", "up_proj") if len(first) == 2 else (joined,)
        self._first_bias = f"{joined}_bias"
        for name, weight in zip([*self._first_names, "down_proj"], [*first, down], strict=True):
            self.add_module(name, weight)
        for name in (self._first_bias, "down_proj_bias"):
            self._parameters.setdefault(name, None)

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        """Return the weighted sum of each token's experts.

        Args:
            hidden_states: Of shape ``(..., K)``.
            top_k_index: Of shape ``(..., k)``. An index that no expert has adds nothing.
            top_k_weights: Likewise.
        """
        x = hidden_states
        if top_k_index.shape != top_k_weights.shape or top_k_index.shape[:-1] != x.shape[:-1]:
            shapes = [tuple(each.shape) for each in (x, top_k_index, top_k_weights)]
            raise Error(
                f"the arguments have shapes {shapes}, but must be (..., K) and twice (..., k)"
            )
        if top_k_index.is_floating_point():
            raise Error(f"top_k_index holds {top_k_index.dtype}, but must hold integers")
        if not (layers := self.list_fused_layers(x, top_k_index, top_k_weights)):
            return self._mix(x, top_k_index, top_k_weights)
        arguments = x, top_k_index, top_k_weights, *layers, self.activation, self.gated
        if not is_differentiated((x, top_k_weights)):
            return _ops.experts(*arguments)
        if self.training or not can_recompute():
            return self._mix(x, top_k_index, top_k_weights)
        with torch.no_grad():
            y = _ops.experts(*arguments)
        return attach_gradient(y, self._mix, x, top_k_index, top_k_weights)

    def _mix(self, x: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        """Do the same in steps that each have a gradient."""
        choices = top_k_index.flatten().long()
        experts, order = choices.masked_fill(choices < 0, self.num_experts).sort(stable=True)
        numbers = torch.arange(self.num_experts, device=x.device)
        offsets = torch.searchsorted(experts, numbers, right=True, out_int32=True)

        rows = x.reshape(-1, x.shape[-1])[order // top_k_index.shape[-1]]
        # An expert's result may pass f16's range, and the weighted sum still fit.
        y = self.run(rows, offsets, torch.float32 if x.dtype == torch.float16 else x.dtype)
        if self.post_norm is not None:
            y = self.post_norm(y, experts.clamp(max=self.num_experts - 1))
            y = y.masked_fill((experts >= self.num_experts)[:, None], 0)
        y = torch.empty_like(y).index_copy_(0, order, y).unflatten(0, top_k_index.shape)
        return (y * top_k_weights[..., None]).sum(-2).to(x.dtype)

    def list_fused_layers(self, x: Tensor, index: Tensor, weights: Tensor) -> list[Any] | None:
        """Return the layers as the op takes them, if one call can do all. It has no gradient."""
        if x.ndim < 2 or index.dtype not in _INDICES or weights.dtype not in FLOATS:
            return None
        if not 0 < index.shape[-1] <= MOST_SLOTS or not (layers := self.list_layers()):
            return None
        first, *rest, down = layers
        return [*first, *(rest[0] if rest else ([], None, None)), *down]

    def list_layers(self) -> list[Operands] | None:
        """Return the one or two layers before the activation, and down, on the same terms."""
        if self.post_norm is not None or not isinstance(self.activation, str):
            return None
        bias, down_bias = self._parameters[self._first_bias], self._parameters["down_proj_bias"]
        if is_differentiated([bias, down_bias]):
            return None
        first, *rest, down = [self._modules[name] for name in (*self._first_names, "down_proj")]
        up = rest[0] if rest else first
        if not _can_fuse_experts(first.spec, up.spec, down.spec):
            return None
        biases = [None] * 2 if bias is None else [*bias[:, None].chunk(1 + len(rest), 2), None]
        second = [(up.arrays(), up.spec, biases[1])] if rest else []
        last = (down.arrays(), down.spec, None if down_bias is None else down_bias[:, None])
        return [(first.arrays(), first.spec, biases[0]), *second, last]

    def run(self, rows: Tensor, offsets: Tensor, dtype: torch.dtype) -> Tensor:
        """Apply each expert to its group of rows."""
        hidden = self._activate(rows, offsets)
        return _apply(hidden, offsets, dtype, self.down_proj, self.down_proj_bias)

    def _activate(self, rows: Tensor, offsets: Tensor) -> Tensor:
        bias, activation, dtype = getattr(self, self._first_bias), self.activation, rows.dtype
        first, *rest = [getattr(self, name) for name in self._first_names]
        is_named = isinstance(activation, str)
        if is_named and self.gated and (not rest or can_share_input(first.spec, rest[0].spec)):
            return _apply(rows, offsets, dtype, first, bias, rest[0] if rest else None, activation)

        weights = [first, *rest]
        biases = [None] * len(weights) if bias is None else bias.chunk(len(weights), 1)
        parts = [_apply(rows, offsets, dtype, *each) for each in zip(weights, biases, strict=True)]
        if not isinstance(activation, str):
            return activation(torch.cat(parts, 1) if rest else parts[0])
        return FUNCTIONS[activation](parts[0]) * parts[1] if rest else FUNCTIONS[activation](*parts)


class BatchedExperts(Experts):
    """Experts whose caller gives each of them equally many rows, as Llama 4 does."""

    def forward(self, hidden_states: Tensor) -> Tensor:  # type: ignore[override]
        """Apply the experts to their consecutive shares of the rows."""
        rows = hidden_states.reshape(-1, hidden_states.shape[-1])
        ends = torch.arange(1, self.num_experts + 1, dtype=torch.int32, device=rows.device)
        return self.run(rows, ends * (rows.shape[0] // self.num_experts), rows.dtype)


def _apply(
    rows: Tensor,
    offsets: Tensor,
    dtype: torch.dtype,
    weight: Weight,
    bias: Tensor | None,
    up: Weight | None = None,
    gating: Activation | None = None,
) -> Tensor:
    first = (weight.arrays(), weight.spec)
    second = ([], None) if up is None else (up.arrays(), up.spec)
    return _ops.grouped_linear(rows, offsets, *first, *second, bias, gating, dtype)


def _check_shapes(first: tuple[QTensor, ...], down: QTensor, gated: bool) -> None:
    check_rank("down", down, 3)
    if len(first) not in (1, 1 + gated):
        wanted_form = "(gate, up)" if gated else "one QTensor"
        raise Error(f"gate_up is a tuple of {len(first)}, but must be {wanted_form}")
    for weight in first:
        check_rank("gate_up", weight, 3)
        wanted = (down.shape[0], (1 + gated) * down.shape[2] // len(first), first[0].shape[2])
        if weight.shape != wanted:
            raise Error(f"gate_up has shape {weight.shape}, but with down it must have {wanted}")
