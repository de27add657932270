"""GPTQ, as AutoGPTQ, GPTQModel, Optimum and AutoRound write it."""

from typing import Any

import numpy as np

from ..._formats.bits import split_bits
from ..._native import Error
from ..._ops.relayout import wrap_layout
from ..layer import Layer
from ..schema import (
    Settings,
    each_value,
    flag,
    group_size,
    ignored,
    matches,
    nested,
    one_of,
    unsupported,
)
from ..tensors import Tensors
from .family import Family
from .packed_int32 import find_bits, take_order, take_qweight, wrap_rows
from .weights import find_block, name_format, name_layer, name_prefix, simplify_zero

#: A word holds 8 neighbours along K.
_LAYOUT = "[c/8, r, c mod 8]"

#: GPTQModel writes these for each of its methods, and `transformers` for GPTQ and AWQ.
COMMON_KEYS = {
    "rotation": unsupported("rotated activations"),
    "adapter": unsupported("adapters"),
    "is_marlin_format": unsupported("Marlin's layout"),
    # Which layers are quantized, and whether their zero points differ, shows in the tensors.
    **ignored("quant_method", "method", "lm_head", "sym", "modules_to_not_convert"),
    **ignored("modules_in_block_to_quantize", "block_name_to_quantize", "quant_block_list"),
    **ignored("module_name_preceding_first_block", "to_quant_block_names"),
    # Calibration.
    **ignored("meta", "damp_percent", "damp_auto_increment", "static_groups", "true_sequential"),
    **ignored("dataset", "tokenizer", "batch_size", "pad_token_id", "model_seqlen", "mse"),
    **ignored("cache_block_outputs", "act_group_aware", "hyb_act", "v2", "v2_alpha", "gptaq"),
    **ignored("model_name_or_path", "model_file_base_name", "parallel_packing", "device"),
    # AutoRound's calibration.
    **ignored("autoround_version", "provider", "iters", "lr", "minmax_lr", "nsamples", "seqlen"),
    **ignored("amp", "train_bs", "gradient_accumulate_steps", "low_gpu_mem_usage", "scale_dtype"),
    **ignored("enable_minmax_tuning", "enable_norm_bias_tuning", "enable_quanted_input"),
    **ignored("use_quant_input", "enable_alg_ext", "enable_torch_compile", "n_samples"),
    "data_type": one_of("int"),
    "act_bits": one_of(16, 32),
    # Other programs' choice of kernels.
    **ignored("use_cuda_fp16", "use_exllama", "disable_exllama", "exllama_config"),
    **ignored("max_input_length"),
}

_FORMAT = one_of("gptq", "gptq_v2")
_LAYER_KEYS = COMMON_KEYS | {
    "bits": one_of(4, 8),
    "group_size": group_size,
    "desc_act": flag,
    "checkpoint_format": _FORMAT,
    "format": _FORMAT,
    "pack_dtype": one_of("int32"),
    **ignored("backend"),
}


def override(settings: Settings, layer: str) -> Settings:
    """Apply the first of GPTQModel's ``dynamic`` patterns that matches a layer."""
    for pattern, changes in settings.get("dynamic", {}).items():
        if matches(pattern[2:] if pattern.startswith(("+:", "-:")) else pattern, layer):
            return {**settings, **changes}
    return settings


def list_stated(settings: Settings, *keys: str) -> set[Any]:
    """Return the one value of a setting that has several names, or none."""
    values = {settings[key] for key in keys if key in settings}
    if len(values) > 1:
        raise Error(f"the config's {' and '.join(keys)} disagree: {sorted(values, key=str)}")
    return values


def _read(tensors: Tensors, name: str, settings: Settings) -> Layer | None:
    if name != f"{(prefix := name_prefix(name))}qweight":
        return None
    settings = override(settings, name_layer(name))
    words, zeros, scale = take_qweight(tensors, prefix)
    rows = len(scale)
    bits = find_bits(list_stated(settings, "bits"), rows, zeros.shape[1], f"{prefix}qzeros")
    if words.shape[1] != rows:
        raise Error(f"it has shape {words.shape}, but {prefix}scales has shape {scale.T.shape}")
    shape = (rows, len(words) * 32 // bits)
    block = find_block(list_stated(settings, "group_size"), shape, f"{prefix}scales", scale.shape)
    is_permuted = settings.get("desc_act", False) and scale.shape[1] > 1
    order = take_order(tensors, f"{prefix}g_idx", shape[1], block, is_permuted)

    if list_stated(settings, "checkpoint_format", "format") != {"gptq_v2"}:
        # Version 1 subtracts from whole words, so a zero point of 0 borrows from its neighbour.
        zeros = zeros.view(np.uint32) + np.uint32(0x11111111 if bits == 4 else 0x01010101)
    zero = split_bits(zeros, bits)[:, :rows].T
    if bits == 8 or order is not None:
        by_rows = np.ascontiguousarray(words.T)
        return Layer(wrap_rows(by_rows, shape[1], bits, zero, scale, order, block))
    format = name_format("int4", block, scale)
    data = words.view(np.uint8)
    return Layer(wrap_layout(data, _LAYOUT, scale, format, shape, simplify_zero(zero)))


FAMILY = Family(_LAYER_KEYS | {"dynamic": each_value(nested(_LAYER_KEYS))}, _read)
