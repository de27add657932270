"""What the layers compute, as functions that `jit` traces."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import functional

from .._formats.format import Format
from .._formats.number_types import SCALES
from .._jit.arrays import find_dtype
from .._jit.library import Stage, apply_experts
from .._jit.products import TracedQTensor
from .._jit.recording import QTensorType
from .._ops.matmul import matmul
from .._tracing.functions import ACTIVATIONS, clamp, sigmoid
from ._spec import Spec

#: The activations that kernels fuse, as PyTorch computes them.
FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
}

#: Gate and up take turns along N, and are clamped.
GPT_OSS = "gpt_oss"

_LONG_BLOCK = 128


def should_round(format: Format) -> bool:
    """Whether weights round to a 16-bit input's type, as those of the dequantized layer do.

    They do where a GPU would else need several products, or scale its accumulators often.
    """
    is_short = (format.block[1] or _LONG_BLOCK) < _LONG_BLOCK
    return format._is_extended or (is_short and SCALES[format.scale].bits > 8)


class Projection(NamedTuple):
    """A layer's weight, its bias or None, and the format of its input."""

    weight: Any
    bias: Any
    activations: Format | None

    @staticmethod
    def describe(spec: Spec, bias: Any) -> "Projection":
        """Return what `record` takes, given the bias as it does."""
        return Projection(
            QTensorType(spec.format, spec.storage, spec.shape), bias, spec.activations
        )

    def is_exact(self, x: Any) -> bool:
        """Return the option `exact_decode` for this input."""
        if self.activations or isinstance(x, TracedQTensor) or find_dtype(x) == "f32":
            return True
        return not should_round(self.weight.format)

    def add_bias(self, product: Any) -> Any:
        """Return the layer's result."""
        return product if self.bias is None else product + self.bias


def apply_gating(gating: str, gate: Any, up: Any = None) -> Any:
    """Join gate and up. Without `up`, the two share the columns of `gate`."""
    if gating == GPT_OSS:
        gate, up = clamp(gate[:, ::2], max=7), clamp(gate[:, 1::2], -7, 7)
        return gate * sigmoid(1.702 * gate) * (up + 1)
    if up is None:
        half = gate.shape[1] // 2
        gate, up = gate[:, :half], gate[:, half:]
    return ACTIVATIONS[gating](gate) * up


def linear(x: Any, layer: Projection, dtype: Any = None) -> Any:
    """Apply a layer. An `x` that is quantized already needs a `dtype` for the result."""
    format = None if isinstance(x, TracedQTensor) else layer.activations
    dtype = dtype or x.dtype
    return matmul(
        x,
        layer.weight,
        quantize=format,
        epilogue=layer.add_bias,
        out_dtype=dtype,
        exact_decode=layer.is_exact(x),
    )


def gated_mlp(x: Any, gate: Projection, up: Projection, down: Projection, activation: str) -> Any:
    """Return ``down(activation(gate(x)) * up(x))``, where `down` quantizes straight from f32."""
    hidden = matmul(
        x,
        (gate.weight, up.weight),
        quantize=gate.activations,
        epilogue=lambda g, u: apply_gating(activation, gate.add_bias(g), up.add_bias(u)),
        out_format=down.activations,
        out_dtype=None if down.activations else x.dtype,
        exact_decode=gate.is_exact(x),
    )
    return linear(hidden, down, x.dtype)


def experts(x: Any, index: Any, weights: Any, *rest: Any) -> Any:
    """Do what `qgemm.moe` does, with biases.

    `rest` is the one or two layers before the activation, down, the activation's name, and whether
    the experts have a gate.
    """
    *first, down, activation, is_gated = rest

    def activate(*products: Any) -> Any:
        sums = [layer.add_bias(each) for layer, each in zip(first, products, strict=True)]
        return apply_gating(activation, *sums) if is_gated else ACTIVATIONS[activation](*sums)

    joined = tuple(layer.weight for layer in first) if len(first) == 2 else first[0].weight
    stages = (
        Stage(joined, first[0].activations, activate, first[0].is_exact(x)),
        Stage(down.weight, down.activations, down.add_bias, down.is_exact(x)),
    )
    return apply_experts(x, index, weights, *stages, is_lenient=True)
