"""The products that layers make. A model makes hundreds for each token, so a warm one is short.

`matmul` would wrap each weight and trace its epilogue in every call. Here the key says all that a
kernel depends on, and the tensors go straight to it.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .._ops.fused_matmul import Options, Plan, plan_once
from .._ops.operands import choose_scale_layout, find_device
from .._ops.quantize import quantize
from .._ops.quantized_result import Encoder
from .._qtensor.tensor import QTensor
from .._runtime.cache import kernels
from .._tracing.functions import gelu, relu, silu
from ._spec import parse

#: The activations that kernels fuse.
ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "silu": silu,
    "gelu": gelu,
    "gelu_tanh": functools.partial(gelu, approximate="tanh"),
    "relu": relu,
}

#: The same, as PyTorch computes them.
FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
}

#: Gate and up take turns along N, and are clamped.
GPT_OSS = "gpt_oss"

#: The tensors that kernels read of a weight, its spec, and a bias.
Operands = tuple[list[Tensor], str, Tensor | None]


class Encoded(NamedTuple):
    """A quantized result. Making it a `QTensor` takes as long as a small product."""

    encoder: Encoder
    arrays: tuple[Tensor, ...]


def multiply(
    a: Tensor | QTensor | Encoded,
    layers: tuple[Operands, ...],
    dtype: torch.dtype,
    activation: str | None = None,
    consumer: str | None = None,
) -> Any:
    """Apply one layer to a matrix, or join gate and up.

    With the spec of a `consumer`, the result is in the format which that layer takes.
    """
    key: list[object] = ["layer", dtype, activation, consumer]
    if isinstance(a, Encoded):
        # With that, the layer's spec says how it is stored.
        key.append(a.arrays[0].device)
        arguments = [*a.arrays]
    elif isinstance(a, QTensor):
        key.append(a._key)
        arguments = [*a._arrays]
    else:
        key += (a.dtype, a.device)
        arguments = [a]
    biases = []
    for arrays, spec, bias in layers:
        key += (spec, arrays[0].device)
        arguments += arrays
        if bias is not None:
            key += (bias.dtype, bias.device)
            biases.append(bias)

    try:
        plan = kernels[tuple(key)]
    except KeyError:
        if isinstance(a, Encoded):
            a = a.encoder.wrap(len(a.arrays[0]), a.arrays, None)
        plan = kernels.add(tuple(key), _make_plan(a, layers, dtype, activation, consumer))
    result = plan.launch((*arguments, *biases))
    return Encoded(plan.encoder, result) if plan.encoder else result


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
        layout = choose_scale_layout(find_device("a", a), ending)
        return quantize(result, ending, scale_layout=layout)

    weights = [parse(spec).wrap(arrays) for arrays, spec, _ in layers]
    format = None if isinstance(a, QTensor) else parse(layers[0][1]).activations
    return plan_once(a, weights, epilogue, Options(None if ending else dtype, "auto", None, format))
