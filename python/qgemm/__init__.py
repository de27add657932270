"""Quantized matrix multiplication, compiled for the CPU or GPU that holds the arrays.

Throughout, ``D[M,N] = A[M,K] x W[N,K]^T``.
"""

import sys as _sys

from ._checkpoint.load import load
from ._checkpoint.save import save
from ._formats.format import Format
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
    "dequantize",
    "erf",
    "exp",
    "gelu",
    "grouped_matmul",
    "input_gradient",
    "load",
    "log",
    "matmul",
    "maximum",
    "minimum",
    "prepack",
    "quantize",
    "relu",
    "rsqrt",
    "save",
    "set_num_threads",
    "sigmoid",
    "silu",
    "sqrt",
    "tanh",
    "targets",
    "tune",
    "weight_gradient",
    "where",
]

if _sys.modules.get("jax"):
    from . import jax as jax
