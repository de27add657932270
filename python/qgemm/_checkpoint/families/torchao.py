"""torchao's tensor subclasses, which the file's metadata describes."""

import json
from typing import Any

import numpy as np

from ..._checks import check_choice, check_pair
from ..._formats.format import NAMED_BLOCKS, Block, Format
from ..._formats.number_types import ELEMENTS
from ..._qtensor.tensor import QTensor
from ..layer import STATIC_SCALE, Layer, Unsupported, keep_activations
from ..own_format import reading_description
from ..schema import ignored, validate
from ..tensors import Stored, Tensors
from .family import Family
from .inputs import INT8_TENSOR, NVFP4, read_channel_scale, read_static_scale, spread
from .weights import BYTE_ELEMENTS, SCALE_TYPES, as_grid, name_format, simplify_zero

_BYTE_CLASSES = ("Float8Tensor", "Int8Tensor", "IntxUnpackedToInt8Tensor")
_CLASSES = (*_BYTE_CLASSES, "MXTensor", "NVFP4Tensor")
_MX_ELEMENTS = {kind.dtype: name for name, kind in ELEMENTS.items()} | {
    "float4_e2m1fn_x2": "e2m1",
    "fp6_e2m3": "e2m3",
    "fp6_e3m2": "e3m2",
}
_ATTRIBUTES = {
    **dict.fromkeys(
        [
            *("block_size", "elem_dtype", "is_swizzled_scales"),
            *("act_quant_kwargs", "activation_quantization"),
        ],
        lambda key, value: value,
    ),
    **ignored("dtype", "orig_dtype", "target_dtype", "reduce_range"),
    **ignored("mm_config", "kernel_preference", "use_triton_kernel"),
}
_COMPANIONS = ("act_pre_scale", "act_quant_scale", "act_quant_zero_point", "act_per_tensor_scale")


def read_torchao(
    tensors: Tensors, metadata: dict[str, str], consumed: set[str]
) -> dict[str, Layer]:
    """Take out each subclass's tensors. Those of its activations stay, and join `consumed`."""
    layers = {}
    for stored in [name for name in tensors if name.endswith("_qdata")]:
        prefix = stored.removesuffix("qdata")
        module, _, attribute = prefix[:-1].rpartition("._")
        with reading_description(name := f"{module}.{attribute}"):
            entry = json.loads(metadata[name])
            kind = check_choice("torchao's class", entry["_type"], _CLASSES)
            read = _read_bytes if kind in _BYTE_CLASSES else _read_micro_scaled
            attributes = validate(_ATTRIBUTES, entry["_data"])
            layers[name] = Layer(read(tensors, prefix, attributes), is_transposed=False)
            _read_activations(layers[name], attributes, tensors, prefix)
        consumed.update(prefix + each for each in _COMPANIONS)
    return layers


def _unwrap(value: Any) -> Any:
    """Dtypes and enumerations are written with their type."""
    return value["_data"] if isinstance(value, dict) else value


def _find_element(dtype: Any) -> str:
    return _MX_ELEMENTS[check_choice("its element", _unwrap(dtype), _MX_ELEMENTS)]


def _read_activations(
    layer: Layer, attributes: dict[str, Any], tensors: Tensors, prefix: str
) -> None:
    read_channel_scale(layer, tensors, f"{prefix}act_pre_scale")
    stated = attributes.get("act_quant_kwargs", attributes.get("activation_quantization"))
    if stated is None:
        layer.activations = keep_activations(layer.weight)
        return
    format = _find_format(stated["_type"], stated["_data"]) if isinstance(stated, dict) else None
    layer.activations = format or Unsupported(f"torchao's settings for them are {stated}")
    if format == NVFP4 and not stated["_data"].get("use_dynamic_per_tensor_scale"):
        name = f"{prefix}act_per_tensor_scale"
        layer.inputs[STATIC_SCALE] = spread(name, tensors.get(name, 1), layer.weight)
    elif format and f"{prefix}act_quant_scale" in tensors:
        read_static_scale(layer, INT8_TENSOR, tensors, f"{prefix}act_quant_scale")


def _find_format(kind: str, settings: Any) -> Format | None:
    if kind == "QuantizeTensorToNVFP4Kwargs":
        return NVFP4 if settings["block_size"] == 16 else None
    if kind == "QuantizeTensorToMXKwargs":
        element, rule = _find_element(settings["elem_dtype"]), _unwrap(settings["scaling_mode"])
        return Format(element, (1, settings["block_size"]), "e8m0", rule=rule.lower())
    if kind not in ("QuantizeTensorToFloat8Kwargs", "QuantizeTensorToInt8Kwargs"):
        return None
    is_plain = not any(map(settings.get, ("hp_value_lb", "hp_value_ub", "reduce_range")))
    if not is_plain or _unwrap(settings.get("mapping_type", "SYMMETRIC")) != "SYMMETRIC":
        return None
    granularity = settings["granularity"]
    named = {"PerRow": "row", "PerTensor": "tensor"}.get(granularity["_type"])
    block = named or granularity["_data"].get("block_size")
    if "float8_dtype" not in settings:
        return Format("int8", block, rule="bitnet") if block else None
    return Format(_find_element(settings["float8_dtype"]), block, rule="fp8") if block else None


def _read_bytes(tensors: Tensors, prefix: str, attributes: dict[str, Any]) -> QTensor:
    data = tensors.take(f"{prefix}qdata", *BYTE_ELEMENTS, shape=(None, None))

    def take_grid(part: str, *dtypes: str) -> Stored:
        return as_grid(prefix + part, tensors.take(prefix + part, *dtypes), data)

    scale, zero = take_grid("scale", *SCALE_TYPES), None
    if f"{prefix}zero_point" in tensors:
        zero = simplify_zero(take_grid("zero_point", "int8"))
    block: Block = check_pair("block_size", attributes["block_size"])
    whole = {(1, data.shape[1]): NAMED_BLOCKS["row"], data.shape: NAMED_BLOCKS["tensor"]}
    format = name_format(BYTE_ELEMENTS[data.dtype.name], whole.get(block, block), scale)
    return QTensor(data, scale, format, zero=zero)


def _read_micro_scaled(tensors: Tensors, prefix: str, attributes: dict[str, Any]) -> QTensor:
    data = tensors.take(f"{prefix}qdata", shape=(None, None))
    scale = tensors.take(f"{prefix}scale", *SCALE_TYPES)
    element = _find_element(attributes.get("elem_dtype", "float4_e2m1fn_x2"))
    packing = "byte" if ELEMENTS[element].bits == 6 else "dense"
    global_scale = None
    if f"{prefix}per_tensor_scale" in tensors:
        global_scale = np.asarray(tensors.take(f"{prefix}per_tensor_scale"), np.float32)
    return QTensor(
        data,
        scale,
        name_format(element, (1, attributes["block_size"]), scale, packing),
        global_scale=global_scale,
        layout="128x4" if attributes.get("is_swizzled_scales") else None,
    )


# Each tensor's own description says all that the config does.
_KEYS = ignored(
    *("quant_method", "quant_type", "quant_type_kwargs", "modules_to_not_convert"),
    *("include_input_output_embeddings", "untie_embedding_weights"),
)
FAMILY = Family(_KEYS, lambda *_: None)
