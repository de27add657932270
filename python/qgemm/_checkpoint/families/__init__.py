"""The families of checkpoints. Each declares its config's keys and its layers' tensors."""

import re
from collections.abc import Collection, Mapping

from ..._native import Error
from ..layer import Checkpoint, Layer
from ..schema import Settings
from ..tensors import Tensors, naming
from . import (
    awq,
    bitnet,
    bitsandbytes,
    compressed_tensors,
    fp8,
    gptq,
    modelopt,
    mxfp4,
    torchao,
    undeclared,
)
from .family import Family
from .weights import BYTE_ELEMENTS, name_layer

FAMILIES = {
    "awq": awq.FAMILY,
    "bitnet": bitnet.FAMILY,
    "bitsandbytes": bitsandbytes.FAMILY,
    "compressed-tensors": compressed_tensors.FAMILY,
    "fbgemm_fp8": fp8.FBGEMM,
    "fp8": fp8.FAMILY,
    "gptq": gptq.FAMILY,
    "modelopt": modelopt.FAMILY,
    "mxfp4": mxfp4.FAMILY,
    "mxfp8": fp8.FAMILY,
    "torchao": torchao.FAMILY,
}
UNDECLARED = undeclared.FAMILY

_CODE_DTYPES = ("int32", "int16", "uint32", "uint8", *BYTE_ELEMENTS)
#: What is left of a layer whose codes are missing, or in a form that its family does not have.
_ORPHAN = re.compile(
    r"([._]weight_(scale\w*|global_scale|zero_point|g_idx|shape|packed)|[._]pre_quant_scale"
    r"|\.(qweight|qzeros|g_idx)|_qdata|_proj_(scales|blocks|scale_inv)|_weight\.scales)$"
)


def read_layers(
    family: Family, settings: Settings, tensors: Tensors, checkpoint: Checkpoint
) -> None:
    """Move each quantized layer from `tensors` into `checkpoint`."""
    for name in [name for name, array in tensors.items() if array.dtype.name in _CODE_DTYPES]:
        with naming(name):
            if name in tensors and (layer := family.read(tensors, name, settings)):
                checkpoint.layers[f"{name_layer(name)}.weight".removeprefix(".")] = layer
    family.finish(tensors, settings, checkpoint)
    for name in tensors.keys() - checkpoint.consumed:
        if is_companion(name, checkpoint.layers, family.companions):
            checkpoint.consumed.add(name)
        elif _ORPHAN.search(name) or _is_unscaled(name, tensors[name].dtype.name):
            raise Error(
                f"{name}: the quantized weight that it belongs to is missing or not supported"
            )


def _is_unscaled(name: str, dtype: str) -> bool:
    """A model would take such codes for values."""
    return dtype in _CODE_DTYPES and name.endswith((".weight", "_proj"))


def is_companion(name: str, layers: Mapping[str, Layer], companions: Collection[str]) -> bool:
    """Whether a tensor is one of a layer's `companions`. Any other of its tensors is an error."""
    for separator in re.finditer("[._]", name):
        layer = layers.get(f"{name[: separator.start()]}.weight")
        # The tensors of fused experts have no module of their own: ``down_proj_bias``.
        if layer is None or (separator[0] == "_" and len(layer.weight.shape) == 2):
            continue
        if (part := name[separator.end() :]) in companions:
            return True
        if part != "bias":
            raise Error(f"{name} is part of a quantized layer, but is not supported")
    return False
