"""FP8 as DeepSeek, Qwen, `transformers`, AutoFP8, GPTQModel and FBGEMM write it."""

from ..._formats.format import NAMED_BLOCKS, Block, Format
from ..._qtensor.tensor import QTensor
from ..layer import LIMIT, Layer, keep_activations
from ..schema import (
    Settings,
    block_size,
    each_value,
    ignored,
    nested,
    one_of,
    positive,
    unsupported,
)
from ..tensors import Tensors
from .compressed_tensors import CONFIG_GROUPS
from .family import CACHE_SCALES, Family
from .gptq import COMMON_KEYS, override
from .inputs import FP8_TENSOR, read_static_scale, spread
from .scaled import find_scale, read_scaled
from .weights import name_layer, name_prefix

_STATIC_SCALES = ("input_scale", "activation_scale", "act_scale")
_DTYPE = one_of("fp8", "e4m3", "e5m2", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz")

_GPTQMODEL_KEYS = COMMON_KEYS | {
    "weight_scale_semantics": one_of("inverse"),
    "weight_scale_method": one_of("tensor", "row", "block"),
    "weight_block_size": block_size,
    "bits": one_of(8),
    "group_size": one_of(-1),
    "desc_act": unsupported("FP8 with permuted columns"),
    **dict.fromkeys(["format", "checkpoint_format", "fmt"], _DTYPE),
    **ignored("pack_dtype"),
}
_KEYS = _GPTQMODEL_KEYS | {
    "dynamic": each_value(nested(_GPTQMODEL_KEYS)),
    "activation_scheme": one_of("dynamic", "static", "none"),
    "scale_fmt": one_of("float", "ue8m0"),
    "expert_dtype": one_of("fp8", "fp4"),
    "store_dtype": _DTYPE,
    "config_groups": CONFIG_GROUPS,
    "act_per_tensor": one_of(True, False),
    **ignored("ignored_layers", "ignore", "modules_to_convert", "weight_per_tensor"),
    **ignored("dequantize", "is_checkpoint_fp8_serialized", "kv_cache_scheme"),
}


def _read(tensors: Tensors, name: str, settings: Settings) -> Layer | None:
    if (scale_name := find_scale(tensors, name)) is None:
        return None
    settings = override(settings, name_layer(name))
    # GPTQModel's ``weight_scale_inv`` is what its name says. Everyone else's is the scale itself.
    is_gptqmodel = "weight_scale_semantics" in settings or "weight_scale_method" in settings
    if is_gptqmodel:
        tensors[scale_name] = tensors.take_divisor(scale_name)
    weight = read_scaled(tensors, name, scale_name, _list_blocks(settings))
    layer = Layer(weight, keep_activations(weight), is_transposed=False)

    scheme = settings.get("activation_scheme", "none" if is_gptqmodel else "dynamic")
    if scheme == "static":
        names = [name_prefix(name) + each for each in _STATIC_SCALES]
        found = next((each for each in names if each in tensors), names[0])
        read_static_scale(layer, FP8_TENSOR, tensors, found)
    elif scheme == "dynamic" and not _is_weight_only(settings):
        layer.activations = _find_dynamic_format(weight, settings)
    return layer


def _list_blocks(settings: Settings) -> list[Block]:
    if settings.get("weight_scale_method") in NAMED_BLOCKS:
        return [NAMED_BLOCKS[settings["weight_scale_method"]]]
    return [settings["weight_block_size"]] if "weight_block_size" in settings else []


def _is_weight_only(settings: Settings) -> bool:
    """Some configs have compressed-tensors' groups in place of an ``activation_scheme``."""
    groups = settings.get("config_groups", {}).values()
    is_silent = "activation_scheme" not in settings
    return is_silent and bool(groups) and not any("input_activations" in each for each in groups)


def _find_dynamic_format(weight: QTensor, settings: Settings) -> Format:
    columns = settings.get("weight_block_size", weight.format.block)[1]
    if settings.get("act_per_tensor"):
        return FP8_TENSOR
    if weight.format == "mxfp8":
        return weight.format
    rule = "deepseek_pow2" if settings.get("scale_fmt") == "ue8m0" else "fp8"
    return Format("e4m3", (1, columns), rule=rule)


def _read_fbgemm(tensors: Tensors, name: str, settings: Settings) -> Layer | None:
    if (scale_name := find_scale(tensors, name)) is None:
        return None
    # Fused experts are stored with K before N, and have a scale for each output feature.
    is_fused = tensors[name].ndim == tensors[scale_name].ndim == 3
    if is_transposed := is_fused and tensors[scale_name].shape[1] == 1:
        for each in (name, scale_name):
            tensors[each] = tensors[each].swapaxes(1, 2)
    weight = read_scaled(tensors, name, scale_name, [NAMED_BLOCKS["row"]])
    limit = spread("activation_scale_ub", settings.get("activation_scale_ub", 1200), weight)
    return Layer(weight, Format.preset("fp8_row"), {LIMIT: limit}, is_transposed)


FAMILY = Family(_KEYS, _read, (*_STATIC_SCALES, *CACHE_SCALES))
FBGEMM = Family(
    {"activation_scale_ub": positive, **ignored("quant_method", "modules_to_not_convert")},
    _read_fbgemm,
    ("input_scale_ub",),
)
