"""Chooses the quantization method of each of a model's layers."""

from typing import Any

import torch
from vllm.config import get_current_vllm_config
from vllm.model_executor.layers.attention import Attention, MLAAttention
from vllm.model_executor.layers.fused_moe import RoutedExperts
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod
from vllm.model_executor.layers.quantization.kv_cache import BaseKVCacheMethod

from .._checkpoint.tensors import naming
from ..torch._models.config import METHOD
from ._experts import QGemmMoEMethod
from ._linear import QGemmLinearMethod
from ._reader import Reader


def choose_method(config: Any, layer: torch.nn.Module, prefix: str) -> Any:
    """Return None for a layer that vLLM runs as it would without quantization."""
    vllm_config = get_current_vllm_config()
    additional = vllm_config.additional_config
    options = additional.get(METHOD, {}) if isinstance(additional, dict) else {}
    reader = Reader(config.configs, options, torch.device(vllm_config.device_config.device))
    if isinstance(layer, LinearBase):
        stem, dot, last = prefix.rpartition(".")
        names = [stem + dot + each for each in config.packed_modules_mapping.get(last, [last])]
        if all(map(reader.stays_float, names)):
            return UnquantizedLinearMethod()
        return QGemmLinearMethod(reader, names)
    if isinstance(layer, RoutedExperts) and not reader.stays_float(prefix):
        with naming(prefix):
            return QGemmMoEMethod(reader, layer)
    if isinstance(layer, Attention | MLAAttention) and reader.is_quantized:
        # It takes the checkpoint's scales for an FP8 cache.
        return BaseKVCacheMethod(config)
    return None
