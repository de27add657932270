"""Ternary layers as `transformers` saves them."""

from .._native import Error
from .._ops.relayout import wrap_layout
from .._qtensor.tensor import QTensor
from ._bits import check_ternary
from ._config import Config
from ._layers import name_format
from ._tensors import WIDE_DTYPES, Tensors


def read_bitnet(tensors: Tensors, name: str, config: Config) -> QTensor:
    """Read the tensor `name`, in which a byte holds one column of four distant rows."""
    data = tensors.take(name, "uint8", shape=(None, None))
    if not data.size:
        raise Error(f"it has shape {data.shape}, but must not be empty")
    check_ternary(data)
    config.warn_if_absent("BitNet's scales are taken to divide, as they do in `bitlinear`")
    if config.choose("linear_class", "bitlinear", "autobitlinear") == "bitlinear":
        scale = tensors.take_divisor(f"{name}_scale")
    else:
        scale = tensors.take(f"{name}_scale", *WIDE_DTYPES)
    quarter, columns = data.shape
    layout = f"[r mod {quarter}, c, r/{quarter}]"
    format = name_format("ternary", (None, None), scale)
    return wrap_layout(data, layout, scale, format, (4 * quarter, columns), zero=1)
