"""The steps of which `_backward` makes the gradients of inputs and biases.

The quantizing of activations counts as the identity, which is the straight-through estimator.
Gradients themselves are not quantized.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._checkpoint.layer import LIMIT, NORM_EPSILON
from .._ops.input_gradient import input_gradient
from .._ops.quantize import dequantize
from ._inputs import differentiate_transform, find_experts
from ._library import define_op
from ._products import FUNCTIONS
from ._spec import parse

_aten = torch.ops.aten

#: Each takes the gradient of an activation's result, and its argument.
_BACKWARD: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "silu": _aten.silu_backward,
    "gelu": _aten.gelu_backward,
    "gelu_tanh": functools.partial(_aten.gelu_backward, approximate="tanh"),
    "relu": lambda gradient, x: _aten.threshold_backward(gradient, x, 0),
}


def _pays_to_dequantize(gradient: Tensor) -> bool:
    """A GPU reads prepacked weights slowly across their rows, and so many rows share a copy."""
    return gradient.is_cuda and len(gradient) >= 1024


def _fake_propagate(gradient: Tensor, *arguments: Any) -> Tensor:
    _, _, _, spec, dtype = arguments
    return gradient.new_empty((*gradient.shape[:-1], parse(spec).shape[-1]), dtype=dtype)


@define_op(_fake_propagate)
def propagate(
    gradient: Tensor,
    x: Tensor | None,
    offsets: Tensor | None,
    weight: list[Tensor],
    spec: str,
    dtype: torch.dtype,
) -> Tensor:
    """Return the gradient of a layer's input. `x` is needed only where `keep_input` keeps it."""
    parsed, leading = parse(spec), gradient.shape[:-1]
    inputs, rows = parsed.read_inputs(weight), gradient.reshape(leading.numel(), parsed.shape[-2])
    w: Any = parsed.wrap(weight)
    # Each row's scale lies along the sum here, so exact weights would take three products.
    is_exact = gradient.dtype == torch.float32 or parsed.storage.block[0] != 1
    if not is_exact and offsets is None and _pays_to_dequantize(rows):
        w = dequantize(w, gradient.dtype)
    result: Tensor = input_gradient(
        rows, w, offsets=offsets, out_dtype="f32" if inputs else dtype, exact_decode=is_exact
    )
    if inputs:
        if offsets is not None:
            experts = find_experts(offsets, len(rows)).clamp_(max=len(offsets) - 1)
            inputs = {name: each[experts] for name, each in inputs.items()}
        x = None if x is None else x.reshape(result.shape)
        result = differentiate_transform(result, x, inputs).to(dtype)
    return result if gradient.ndim == 2 else result.resize_(*leading, result.shape[1])


def keep_input(x: Tensor, spec: str) -> Tensor | None:
    """Return `x` if the layer's gradient depends on it. Most layers save no activations."""
    return x if {NORM_EPSILON, LIMIT} & {*parse(spec).inputs} else None


def sum_rows(gradient: Tensor) -> Tensor:
    """Return the gradient of a bias."""
    return gradient[None].sum(tuple(range(gradient.ndim)), dtype=torch.float32)


def sum_groups(gradient: Tensor, offsets: Tensor) -> Tensor:
    """Return the gradient of each expert's bias."""
    # One more row collects those in no group.
    sums = gradient.new_zeros((offsets.shape[0] + 1, gradient.shape[1]), dtype=torch.float32)
    return sums.index_add(0, find_experts(offsets, gradient.shape[0]), gradient.float())[:-1]


def differentiate_gating(
    gradient: Tensor, gate: Tensor, up: Tensor, activation: str
) -> tuple[Tensor, Tensor]:
    """Return the gradients of `gate` and `up` in ``activation(gate) * up``."""
    return _BACKWARD[activation](gradient * up, gate), gradient * FUNCTIONS[activation](gate)


def differentiate_gpt_oss(gradient: Tensor, joined: Tensor) -> Tensor:
    """Return the gradient of gate and up, which take turns along the columns."""
    gate, up = joined[:, ::2], joined[:, 1::2]
    # Its ``g * sigmoid(1.702 g)`` is ``silu(1.702 g) / 1.702``.
    of_gate, of_up = differentiate_gating(
        gradient, 1.702 * gate.clamp(max=7), up.clamp(-7, 7) + 1, "silu"
    )
    return torch.stack([of_gate * (gate <= 7), of_up / 1.702 * (up.abs() <= 7)], 2).flatten(1)
