"""Checkpoints with no config. They are read only where the tensors have one meaning."""

import numpy as np

from ..._native import Error
from ..layer import Layer
from ..schema import Settings
from ..tensors import Tensors
from . import awq, compressed_tensors, modelopt, mxfp4
from .family import Family
from .inputs import NVFP4, read_static_scale, read_undeclared_inputs
from .scaled import find_scale
from .weights import name_prefix


def _refuse(family: str, doubt: str, example: str) -> Error:
    return Error(
        f"it looks like {family}, but no config says {doubt}. Put the model's config.json beside "
        f"it, or name the format: qgemm.load(..., config={{{example}}})"
    )


def _read(tensors: Tensors, name: str, settings: Settings) -> Layer | None:
    prefix, codes = name_prefix(name), tensors[name]
    if name == f"{prefix}qweight":
        scales = tensors.get(f"{prefix}scales")
        if scales is not None and scales.shape[-1:] == codes.shape[-1:]:
            example = '"quant_method": "gptq", "checkpoint_format": "gptq" or "gptq_v2"'
            raise _refuse("GPTQ", "whether its zero points are stored less one", example)
        return awq.read(tensors, name, settings)
    if name == f"{prefix}weight_packed":
        layer = compressed_tensors.read(tensors, name, settings)
    elif codes.dtype == np.uint8 and (layer := mxfp4.read(tensors, name, settings)):
        return layer
    elif scale_name := find_scale(tensors, name):
        scale = tensors[scale_name]
        if codes.dtype == np.uint8 and scale.size == 1 and scale.itemsize > 1:
            example = '"quant_method": "bitnet", "linear_class": "bitlinear" or "autobitlinear"'
            raise _refuse("BitNet", "whether its scale divides", example)
        layer = modelopt.read_weight(tensors, name, scale_name, [])
    else:
        return None
    assert layer
    read_undeclared_inputs(layer, tensors, prefix)
    if (global_scale := f"{prefix}input_global_scale") in tensors:
        read_static_scale(layer, NVFP4, tensors, global_scale, divides=True)
    return layer


FAMILY = Family(
    {},
    _read,
    (*compressed_tensors.COMPANIONS, *modelopt.FAMILY.companions),
    awq.read_activation_scales,
)
