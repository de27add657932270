"""Finds the quantized layers among a checkpoint's tensors, by their names and dtypes."""

import re

from .._native import Error
from .._qtensor.tensor import QTensor
from ._bitnet import read_bitnet
from ._config import Config
from ._layers import BYTE_ELEMENTS
from ._scaled import read_blocks, read_scaled
from ._tensors import Tensors, naming
from ._words import read_compressed, read_gptq_or_awq

_METHODS = (
    *("fp8", "fbgemm_fp8", "mxfp8", "modelopt", "compressed-tensors", "mxfp4"),
    *("bitnet", "gptq", "awq", "torchao"),
)
_CODE_DTYPES = ("int32", "int16", "uint32", "uint8", *BYTE_ELEMENTS)
#: What is left of a layer whose codes are missing, or in a form that no reader knows.
_LEFTOVER = re.compile(
    r"(\.(weight_(scale\w*|global_scale|zero_point|g_idx|shape)|qzeros|_weight_scale)"
    r"|_proj_scales|_weight\.scales)$"
)


def read_layers(tensors: Tensors, config: Config) -> dict[str, QTensor]:
    """Take out the tensors of each quantized layer."""
    weights = {}
    for name in [name for name, array in tensors.items() if array.dtype.name in _CODE_DTYPES]:
        if name not in tensors:
            continue
        with naming(name):
            config.choose("quant_method", *_METHODS)
            if (weight := _read_layer(tensors, name, config)) is not None:
                weights[_name_weight(name)] = weight
    for name in filter(_LEFTOVER.search, tensors):
        raise Error(f"{name}: the quantized weight that it belongs to is missing or not supported")
    return weights


def _name_weight(name: str) -> str:
    layer = re.sub(r"(^|\.)(qweight|weight_packed|weight)$|(\.weight)?[._]blocks$", "", name)
    return f"{layer}.weight".removeprefix(".")


def _read_layer(tensors: Tensors, name: str, config: Config) -> QTensor | None:
    """Return None unless the tensor `name` holds a layer's codes."""
    last = name.rpartition(".")[2]
    prefix, dtype = name.removesuffix(last), tensors[name].dtype.name
    if last == "qweight":
        return read_gptq_or_awq(tensors, prefix, config)
    if last == "weight_packed" and dtype == "int32":
        return read_compressed(tensors, prefix, config)
    if last == "weight_packed":
        return read_scaled(tensors, name, f"{prefix}weight_scale", config)
    if dtype == "uint8" and re.fullmatch(r"(.*_)?blocks", last):
        return read_blocks(tensors, name)

    choices = [f"{name}_scale_inv", f"{name}_scale"] + [f"{prefix}scale"] * (last == "weight")
    scale = next((choice for choice in choices if choice in tensors), None)
    if scale is None and last == "weight":
        raise Error(f"it holds {dtype}, but its scale is missing: none of {', '.join(choices)}")
    if scale is None:
        return None
    is_one_wide_number = tensors[scale].size == 1 and tensors[scale].itemsize > 1
    if dtype == "uint8" and is_one_wide_number and config.choose("quant_method", "bitnet"):
        return read_bitnet(tensors, name, config)
    return read_scaled(tensors, name, scale, config)
