"""The ops behind the layers. Each weight is a list of tensors and a `Spec`."""

from typing import Any

import torch
from torch import Tensor

from .._jit.function import jit
from .._native import Error
from .._ops.grouped_matmul import grouped_matmul
from . import _backward, _products
from ._inputs import dequantize_layer, prepare_grouped_input, prepare_input
from ._launch import launch
from ._library import define_op
from ._products import Projection, apply_gating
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
    if not (parsed := parse(spec)).inputs:
        return launch(_products.linear, (x,), ((weight, spec, bias),), (dtype,))
    a = prepare_input(_as_matrix(x, spec), parsed, parsed.read_inputs(weight))
    if isinstance(a, Tensor):
        layer = (weight[: len(parsed.dtypes)], spec, bias)
        return _restore_axes(launch(_products.linear, (a,), (layer,), (dtype,)), x)
    layer_type = Projection(parsed.wrap(weight), bias, None)
    return _restore_axes(_apply_to_quantized(a, layer_type, dtype), x)


_apply_to_quantized = jit(_products.linear)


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
    layers = (gate, gate_spec, gate_bias), (up, up_spec, up_bias), (down, down_spec, down_bias)
    return launch(_products.gated_mlp, (x,), layers, (activation,))


def _fake_experts(x: Tensor, *arguments: Any) -> Tensor:
    _check_input(x, arguments[3])
    return x.new_empty((*x.shape[:-1], parse(arguments[9]).shape[1]))


@define_op(_fake_experts)
def experts(
    x: Tensor,
    index: Tensor,
    weights: Tensor,
    first: list[Tensor],
    first_spec: str,
    first_bias: Tensor | None,
    up: list[Tensor],
    up_spec: str | None,
    up_bias: Tensor | None,
    down: list[Tensor],
    down_spec: str,
    down_bias: Tensor | None,
    activation: str,
    is_gated: bool,
) -> Tensor:
    """Return the weighted sum of each token's experts. Biases are ``(experts, 1, N)``."""
    second = [(up, up_spec, up_bias)] if up_spec else []
    layers = (first, first_spec, first_bias), *second, (down, down_spec, down_bias)
    return launch(_products.experts, (x, index, weights), layers, (activation, is_gated))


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

    def add_bias(product: Any, start: int = 0) -> Any:
        return (
            product if bias is None else product + bias[:, None, start : start + product.shape[1]]
        )

    def epilogue(g: Any, u: Any = None) -> Any:
        g = add_bias(g if factor is None else g * factor)
        if gating is None:
            return g
        return apply_gating(gating, g, None if u is None else add_bias(u, first.shape[1]))

    is_half = isinstance(a, Tensor) and format is None and a.dtype != torch.float32
    result: Tensor = grouped_matmul(
        a,
        (first, parse(up_spec).wrap(up)) if up_spec else first,
        offsets=offsets,
        quantize=format,
        epilogue=epilogue,
        out_dtype=dtype,
        exact_decode=not (is_half and _products.should_round(first.format)),
    )
    return result


@define_op(lambda weight, spec, dtype: weight[0].new_empty(parse(spec).shape, dtype=dtype))
def weight_values(weight: list[Tensor], spec: str, dtype: torch.dtype) -> Tensor:
    """Return the floating-point matrix that a layer multiplies by."""
    return dequantize_layer(parse(spec).restore(weight)).to(dtype)
