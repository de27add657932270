"""gpt-oss's MXFP4, which has an axis for the bytes of a block."""

import re

from ..._native import Error
from ..._qtensor.tensor import QTensor
from ..layer import Layer
from ..schema import Settings, ignored
from ..tensors import Tensors
from .family import Family


def read(tensors: Tensors, name: str, settings: Settings) -> Layer | None:
    """Read ``X_blocks`` or ``X.blocks``, with its scales."""
    if not re.search(r"(^|[._])blocks$", name):
        return None
    blocks = tensors.take(name, "uint8")
    if blocks.ndim not in (3, 4) or blocks.shape[-1] != 16:
        raise Error(f"it has shape {blocks.shape}, but must have shape (experts, N, K / 32, 16)")
    scale_name = name.removesuffix("blocks") + "scales"
    scale = tensors.take(scale_name, "uint8", "float8_e8m0fnu", shape=blocks.shape[:-1])
    data = blocks.reshape(*blocks.shape[:-2], blocks.shape[-2] * 16)
    return Layer(QTensor(data, scale, "mxfp4"))


FAMILY = Family(ignored("quant_method", "modules_to_not_convert", "dequantize"), read)
