"""The ops behind the layers. Each weight is a list of tensors and a `Spec`."""

from typing import Any

import torch
from torch import Tensor

from .._native import Error
from .._ops.grouped_matmul import grouped_matmul
from .._tracing.functions import clamp, sigmoid
from . import _backward
from ._inputs import dequantize_layer, prepare_grouped_input, prepare_input
from ._library import define_op
from ._products import ACTIVATIONS, GPT_OSS, multiply
from ._spec import parse


def _check_input(x: Tensor, spec: str) -> None:
    if x.shape[-1:] != (wanted := parse(spec).shape[-1:]):
        raise Error(f"the input has shape {tuple(x.shape)}, but must end in {wanted[0]}")


def _as_matrix(x: Tensor, spec: str) -> Tensor:
    _check_input(x, spec)
    return x.flatten(0, -2) if x.ndim > 1 else x[None]


def _restore_axes(y: Tensor, x: Tensor) -> Tensor:
    """An op's result must not be a view."""
    return y if x.ndim == 2 else y.resize_(*x.shape[:-1], y.shape[1])


def _fake_linear(
    x: Tensor, weight: list[Tensor], spec: str, bias: Tensor | None, dtype: torch.dtype
) -> Tensor:
    _check_input(x, spec)
    return x.new_empty((*x.shape[:-1], parse(spec).shape[0]), dtype=dtype)


@define_op(_fake_linear, _backward.LINEAR)
def linear(
    x: Tensor, weight: list[Tensor], spec: str, bias: Tensor | None, dtype: torch.dtype
) -> Tensor:
    """Return ``x @ weight.T + bias``."""
    a: Any = _as_matrix(x, spec)
    if (parsed := parse(spec)).inputs:
        a = prepare_input(a, parsed, parsed.read_inputs(weight))
        weight = weight[: len(parsed.dtypes)]
    return _restore_axes(multiply(a, ((weight, spec, bias),), dtype), x)


def _fake_gated_mlp(x: Tensor, *arguments: Any) -> Tensor:
    _, gate_spec, _, _, _, _, _, down_spec, _, _ = arguments
    _check_input(x, gate_spec)
    return x.new_empty((*x.shape[:-1], parse(down_spec).shape[0]))


@define_op(_fake_gated_mlp, _backward.GATED_MLP)
def gated_mlp(
    x: Tensor,
    gate: list[Tensor],
    gate_spec: str,
    gate_bias: Tensor | None,
    up: list[Tensor],
    up_spec: str,
    up_bias: Tensor | None,
    down: list[Tensor],
    down_spec: str,
    down_bias: Tensor | None,
    activation: str,
) -> Tensor:
    """Return ``down(activation(gate(x)) * up(x))``, where each is as in `linear`."""
    pair = ((gate, gate_spec, gate_bias), (up, up_spec, up_bias))
    hidden = multiply(_as_matrix(x, gate_spec), pair, x.dtype, activation, down_spec)
    return _restore_axes(multiply(hidden, ((down, down_spec, down_bias),), x.dtype), x)


def _fake_grouped_linear(x: Tensor, *arguments: Any) -> Tensor:
    _, _, spec, _, up_spec, _, gating, dtype = arguments
    _check_input(x, spec)
    columns = parse(spec).shape[1]
    shape = (x.shape[0], columns // 2 if gating and not up_spec else columns)
    return x.new_empty(shape, dtype=dtype)


@define_op(_fake_grouped_linear, _backward.GROUPED_LINEAR)
def grouped_linear(
    x: Tensor,
    offsets: Tensor,
    weight: list[Tensor],
    spec: str,
    up: list[Tensor],
    up_spec: str | None,
    bias: Tensor | None,
    gating: str | None,
    dtype: torch.dtype,
) -> Tensor:
    """Apply each expert to its rows. For `gating`, up is in `up`, or else in `weight` too."""
    first: Any = parse(spec).wrap(weight)
    inputs = parse(spec).read_inputs(weight)
    a, format, factor = prepare_grouped_input(_as_matrix(x, spec), offsets, parse(spec), inputs)
    half = first.shape[1] if up_spec else first.shape[1] // 2

    def add_bias(product: Any, start: int = 0) -> Any:
        return (
            product if bias is None else product + bias[:, None, start : start + product.shape[1]]
        )

    def epilogue(g: Any, u: Any = None) -> Any:
        g = add_bias(g if factor is None else g * factor)
        if gating is None:
            return g
        if gating == GPT_OSS:
            g, u = clamp(g[:, ::2], max=7), clamp(g[:, 1::2], -7, 7)
            return g * sigmoid(1.702 * g) * (u + 1)
        g, u = (g[:, :half], g[:, half:]) if u is None else (g, add_bias(u, half))
        return ACTIVATIONS[gating](g) * u

    result: Tensor = grouped_matmul(
        a,
        (first, parse(up_spec).wrap(up)) if up_spec else first,
        offsets=offsets,
        quantize=format,
        epilogue=epilogue,
        out_dtype=dtype,
    )
    return result


@define_op(lambda weight, spec, dtype: weight[0].new_empty(parse(spec).shape, dtype=dtype))
def weight_values(weight: list[Tensor], spec: str, dtype: torch.dtype) -> Tensor:
    """Return the floating-point matrix that a layer multiplies by."""
    return dequantize_layer(parse(spec).restore(weight)).to(dtype)
