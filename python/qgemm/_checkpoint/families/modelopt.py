"""The checkpoints that NVIDIA's ModelOpt exports for Hugging Face."""

import numpy as np

from ..._formats.bits import join_bits, split_bits
from ..._formats.format import Block, Format
from ..._native import Error
from ..._qtensor.tensor import QTensor
from ..layer import Layer, keep_activations
from ..schema import (
    Settings,
    block_size,
    each_value,
    group_size,
    ignored,
    nested,
    one_of,
    unsupported,
)
from ..tensors import WIDE_DTYPES, Tensors
from .compressed_tensors import CONFIG_GROUPS
from .family import CACHE_SCALES, Family
from .inputs import (
    COMPANIONS,
    FP8_TENSOR,
    INT8_TENSOR,
    NVFP4,
    read_channel_scale,
    read_static_scale,
    read_undeclared_inputs,
)
from .scaled import find_scale, read_scaled
from .weights import as_grid, find_block, name_format, name_layer, name_prefix

#: The activations of each ``quant_algo``, where a layer has an ``input_scale``. ModelOpt writes
#: none for a layer whose input it leaves in floating point.
_STATIC = {
    **dict.fromkeys(["fp8", "w4a8_nvfp4_fp8", "w4a8_mxfp4_fp8"], FP8_TENSOR),
    **dict.fromkeys(["nvfp4", "nvfp4_awq"], NVFP4),
    "w8a8_sq_per_channel": INT8_TENSOR,
}
_DYNAMIC = {"fp8_per_channel_per_token": "fp8_row", "mxfp8": "mxfp8"}
_WEIGHT_ONLY = ("fp8_pb_wo", "w8a16", "w4a16_awq", "w4a16_nvfp4", "mxfp4")

_LAYER_KEYS = {
    "quant_algo": one_of(*_STATIC, *_DYNAMIC, *_WEIGHT_ONLY, "mixed_precision"),
    "group_size": group_size,
    "has_zero_point": unsupported("ModelOpt's zero points"),
    **ignored("pre_quant_scale"),
}
_KEYS = _LAYER_KEYS | {
    "quantized_layers": each_value(nested(_LAYER_KEYS)),
    "config_groups": CONFIG_GROUPS,
    "weight_block_size": block_size,
    **ignored("quant_method", "quant_library", "producer", "ignore", "exclude_modules"),
    **ignored("kv_cache_quant_algo", "kv_cache_scheme"),
}


def _read(tensors: Tensors, name: str, settings: Settings) -> Layer | None:
    if (scale_name := find_scale(tensors, name)) is None:
        return None
    settings = _find_layer_settings(settings, name_layer(name))
    algorithm = settings.get("quant_algo")
    blocks = [settings[key] for key in ("group_size", "weight_block_size") if key in settings]
    layer = read_weight(tensors, name, scale_name, blocks, algorithm == "w4a16_awq")

    prefix = name_prefix(name)
    layer.activations = keep_activations(layer.weight)
    read_channel_scale(layer, tensors, f"{prefix}pre_quant_scale")
    if algorithm in _DYNAMIC:
        layer.activations = Format.preset(_DYNAMIC[algorithm])
    elif algorithm in _STATIC and f"{prefix}input_scale" in tensors:
        read_static_scale(layer, _STATIC[algorithm], tensors, f"{prefix}input_scale")
    elif algorithm in (None, "mixed_precision"):
        read_undeclared_inputs(layer, tensors, prefix)
    return layer


def _find_layer_settings(settings: Settings, layer: str) -> Settings:
    """``quantized_layers`` may name a layer, or a module that holds it."""
    layers = settings.get("quantized_layers", {})
    while layer and layer not in layers:
        layer = layer.rpartition(".")[0]
    return {**settings, **layers.get(layer, {})}


def read_weight(
    tensors: Tensors, name: str, scale_name: str, blocks: list[Block], is_int4: bool = False
) -> Layer:
    """Read the codes `name`, with scales in any of the shapes that ModelOpt gives them."""
    data, scale = tensors[name], tensors[scale_name]
    if is_int4:
        return Layer(_read_int4(tensors, name, scale_name, blocks))
    # Blocks come as [rows of blocks, 1, columns of blocks, 1].
    if data.ndim == 2 and scale.ndim == 4 and scale.shape[1::2] == (1, 1):
        tensors[scale_name] = scale[:, 0, :, 0]
    # Fused experts are stored with K before N.
    if is_transposed := data.ndim == 3 and scale_name == f"{name}_weight_scale":
        tensors[name] = data.swapaxes(1, 2)
        tensors[scale_name] = scale.swapaxes(1, 2) if scale.ndim == 3 else scale
    # A model of mixed precision states the group size of its 4-bit layers alone.
    blocks = [block for block in blocks if data.dtype == np.uint8 or block[0] != 1]
    return Layer(read_scaled(tensors, name, scale_name, blocks), is_transposed=is_transposed)


def _read_int4(tensors: Tensors, name: str, scale_name: str, blocks: list[Block]) -> QTensor:
    """A byte holds one column of two neighbouring rows, as signed codes."""
    pairs = tensors.take(name, "uint8", shape=(None, None))
    if not pairs.size:
        raise Error(f"it has shape {pairs.shape}, but must not be empty")
    codes = split_bits(pairs.T, 4).T
    scale = as_grid(scale_name, tensors.take(scale_name, *WIDE_DTYPES), codes)
    format = name_format("int4", find_block(blocks, codes.shape, scale_name, scale.shape), scale)
    return QTensor(join_bits(codes, 4), scale, format, shape=codes.shape)


FAMILY = Family(_KEYS, _read, (*COMPANIONS, *CACHE_SCALES, "k_bias", "v_bias"))
