"""The backward passes of the ops in `_ops`.

A kernel that fuses the gating keeps neither gate nor up, so its backward pass computes them again.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._gradients import (
    differentiate_gating,
    differentiate_gpt_oss,
    keep_input,
    propagate,
    sum_groups,
    sum_rows,
)
from ._library import Derivative
from ._products import GPT_OSS

Gradients = dict[int, Tensor]

_ops = torch.ops.qgemm


def _save_linear(x: Tensor, weight: list[Tensor], spec: str, *_: Any) -> tuple[Any, ...]:
    return keep_input(x, spec), weight, spec, x.dtype


def _linear(
    gradient: Tensor,
    needs: Sequence[bool],
    x: Tensor | None,
    weight: list[Tensor],
    spec: str,
    dtype: torch.dtype,
) -> Gradients:
    found = {3: sum_rows(gradient)} if needs[3] else {}
    if needs[0]:
        found[0] = propagate(gradient, x, None, weight, spec, dtype)
    return found


def _gated_mlp(gradient: Tensor, needs: Sequence[bool], x: Tensor, *arguments: Any) -> Gradients:
    """None of the layers of a fused call transforms its input."""
    gate, up, down, activation = arguments[:3], arguments[3:6], arguments[6:9], arguments[9]
    hidden = propagate(gradient, None, None, *down[:2], torch.float32)
    products = [_ops.linear(x, *layer, torch.float32) for layer in (gate, up)]
    of_gate, of_up = differentiate_gating(hidden, products[0], products[1], activation)
    biases = {3: of_gate, 6: of_up, 9: gradient}
    found = {at: sum_rows(each) for at, each in biases.items() if needs[at]}
    if needs[0]:
        first, second = (
            propagate(each.to(x.dtype), None, None, *layer[:2], torch.float32)
            for each, layer in [(of_gate, gate), (of_up, up)]
        )
        found[0] = first + second
    return found


def _save_grouped_linear(x: Tensor, *arguments: Any) -> tuple[Any, ...]:
    _, _, spec, _, _, _, gating, _ = arguments
    return x if gating else keep_input(x, spec), *arguments[:-1], x.dtype


def _grouped_linear(
    gradient: Tensor,
    needs: Sequence[bool],
    x: Tensor | None,
    offsets: Tensor,
    weight: list[Tensor],
    spec: str,
    up: list[Tensor],
    up_spec: str | None,
    bias: Tensor | None,
    gating: str | None,
    dtype: torch.dtype,
) -> Gradients:
    layers = [(weight, spec), (up, up_spec)] if up_spec else [(weight, spec)]
    if gating:
        biases = [None] * len(layers) if bias is None else bias.chunk(len(layers), 1)
        products = [
            _ops.grouped_linear(x, offsets, *layer, [], None, each, None, torch.float32)
            for layer, each in zip(layers, biases, strict=True)
        ]
        if gating == GPT_OSS:
            gradient = differentiate_gpt_oss(gradient.float(), *products)
        else:
            g, u = products if up_spec else products[0].chunk(2, 1)
            gradient = torch.cat(differentiate_gating(gradient.float(), g, u, gating), 1)
    found = {6: sum_groups(gradient, offsets)} if needs[6] else {}
    if needs[0]:
        parts = (gradient.to(dtype) if gating else gradient).chunk(len(layers), 1)
        first, *rest = (
            propagate(part, x, offsets, *layer, torch.float32 if up_spec else dtype)
            for part, layer in zip(parts, layers, strict=True)
        )
        found[0] = first + rest[0] if rest else first
    return found


LINEAR = Derivative(_save_linear, _linear)
GATED_MLP = Derivative(lambda *arguments: arguments, _gated_mlp)
GROUPED_LINEAR = Derivative(_save_grouped_linear, _grouped_linear)
