"""Quantized matrix multiplication, compiled for the CPU or GPU that holds the arrays.

Throughout, ``D[M,N] = A[M,K] x W[N,K]^T``.
"""

import sys as _sys

from ._checkpoint.load import load
from ._checkpoint.save import save
from ._formats.format import Format
from ._jit.function import jit
from ._jit.library import concatenate, hadamard, moe, rms_norm, top_k
from ._native import VERSION as __version__  # noqa: N811
from ._native import Error
from ._ops.grouped_matmul import grouped_matmul
from ._ops.input_gradient import input_gradient
from ._ops.matmul import matmul
from ._ops.prepack import prepack
from ._ops.quantize import dequantize, quantize
from ._ops.weight_gradient import weight_gradient
from ._qtensor.tensor import QTensor
from ._runtime.host import set_num_threads, targets
from ._runtime.kernel import compile
from ._runtime.tune import tune
from ._tracing.functions import (
    clamp,
    cos,
    erf,
    exp,
    gelu,
    log,
    maximum,
    minimum,
    relu,
    rsqrt,
    sigmoid,
    silu,
    sin,
    sqrt,
    tanh,
    where,
)

__all__ = [
    "Error",
    "Format",
    "QTensor",
    "__version__",
    "clamp",
    "compile",
    "concatenate",
    "cos",
    "dequantize",
    "erf",
    "exp",
    "gelu",
    "grouped_matmul",
    "hadamard",
    "input_gradient",
    "jit",
    "load",
    "log",
    "matmul",
    "maximum",
    "minimum",
    "moe",
    "prepack",
    "quantize",
    "relu",
    "rms_norm",
    "rsqrt",
    "save",
    "set_num_threads",
    "sigmoid",
    "silu",
    "sin",
    "sqrt",
    "tanh",
    "targets",
    "top_k",
    "tune",
    "weight_gradient",
    "where",
]

if _sys.modules.get("jax"):
    from . import jax as jax
