"""The products that layers make. A model makes hundreds for each token, so a warm one is short.

`matmul` would wrap each weight and trace its epilogue in every call. Here the key says all that a
kernel depends on, and the tensors go straight to it.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._formats.format import Format
from .._ops.fused_matmul import Options, Plan, plan_once
from .._ops.quantize import quantize
from .._qtensor.tensor import QTensor
from .._runtime.cache import kernels
from .._tracing.functions import gelu, relu, silu
from ._spec import parse

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "silu": silu,
    "gelu": gelu,
    "gelu_tanh": functools.partial(gelu, approximate="tanh"),
    "relu": relu,
}

#: The tensors that kernels read of a weight, its spec, and a bias.
Operands = tuple[list[Tensor], str, Tensor | None]


def _choose_scale_layout(array: Tensor, format: Format) -> str:
    """A GPU loads the scales of one step along K fastest when they are neighbours."""
    return "m_major" if array.is_cuda and format.block[1] else "row_major"


def multiply(
    a: Tensor | QTensor,
    layers: tuple[Operands, ...],
    dtype: torch.dtype,
    activation: str | None = None,
    consumer: str | None = None,
) -> Any:
    """Apply one layer to a matrix, or join gate and up.

    With the spec of a `consumer`, the result is in the format which that layer takes.
    """
    format = parse(layers[0][1]).activations
    if format and isinstance(a, Tensor) and _choose_scale_layout(a, format) == "m_major":
        a = quantize(a, format, scale_layout="m_major")
    if isinstance(a, QTensor):
        key, arguments = [a._key, dtype, activation, consumer], [*a._arrays]
    else:
        key, arguments = [a.dtype, a.device, dtype, activation, consumer], [a]
    biases = []
    for arrays, spec, bias in layers:
        key += (spec, arrays[0].device)
        arguments += arrays
        if bias is not None:
            key += (bias.dtype, bias.device)
            biases.append(bias)

    try:
        plan = kernels[("layer", *key)]
    except KeyError:
        plan = kernels.add(("layer", *key), _make_plan(a, layers, dtype, activation, consumer))
    result = plan.launch((*arguments, *biases))
    return plan.encoder.wrap(a.shape[0], result, None) if plan.encoder else result


def _make_plan(
    a: Tensor | QTensor,
    layers: tuple[Operands, ...],
    dtype: torch.dtype,
    activation: str | None,
    consumer: str | None,
) -> Plan:
    ending = parse(consumer).activations if consumer else None

    def epilogue(*products: Any) -> Any:
        # Each bias is a new object, and so an argument of its own even if two layers share it.
        first, *rest = (
            product if bias is None else product + bias.detach()
            for product, (_, _, bias) in zip(products, layers, strict=True)
        )
        result = ACTIVATIONS[activation](first) * rest[0] if activation else first
        if ending is None:
            return result
        return quantize(result, ending, scale_layout=_choose_scale_layout(layers[0][0][0], ending))

    weights = [parse(spec).wrap(arrays) for arrays, spec, _ in layers]
    format = None if isinstance(a, QTensor) else parse(layers[0][1]).activations
    return plan_once(a, weights, epilogue, Options(None if ending else dtype, "auto", None, format))
